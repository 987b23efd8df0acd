//! What a kernel is asked to pool, and the loops that all its stages share.

use core::marker::PhantomData;
use core::mem::swap;

/// A loop that advances one offset in the tensor that is read, and one in the tensor that is
/// written.
#[derive(Clone, Copy)]
pub(crate) struct Loop {
    pub count: usize,
    pub read: usize,
    pub write: usize,
}

impl Loop {
    pub const ONCE: Self = Self { count: 1, read: 0, write: 0 };

    /// A loop over taps, which all serve the same output.
    pub const fn taps(count: usize, read: usize) -> Self {
        Self { count, read, write: 0 }
    }
}

/// Outputs whose taps lie at the same distances from their first. Outer loops come first.
pub(crate) struct Sheet {
    pub outputs: [Loop; 2],
    /// How many neighbouring outputs, with neighbouring taps, each step of those loops has.
    pub lanes: usize,
    pub taps: [Loop; 2],
    /// What a mean divides by: at least the number of taps.
    pub count: usize,
}

/// Pools a line of blocks, given the first one's first tap and its output, and a loop that is not
/// empty. It fails if it meets a value that it cannot pool.
type Line<'a, T> = &'a dyn Fn(*const T, *mut T, &Loop) -> Option<()>;

/// The lanes of a sheet that are still to be pooled. All their taps and outputs are in bounds, and
/// no loop is empty. Unless `SIDE` is 0, the windows are whole squares with that side.
#[derive(Clone)]
pub(crate) struct Job<'a, T, const SIDE: usize> {
    input: *const T,
    output: *mut T,
    lanes: usize,
    sheet: &'a Sheet,
    tensors: PhantomData<&'a mut [T]>,
}

impl<'a, T, const SIDE: usize> Job<'a, T, SIDE> {
    #[inline(always)]
    pub(super) fn new(sheet: &'a Sheet, input: &'a [T], output: &'a mut [T]) -> Option<Self> {
        if SIDE > 0 && !sheet.has_side(SIDE) {
            return None;
        }
        sheet.check(input.len(), output.len())?;
        let (input, output) = (input.as_ptr(), output.as_mut_ptr());
        Some(Self { input, output, lanes: sheet.lanes, sheet, tensors: PhantomData })
    }

    #[inline(always)]
    pub(super) fn lanes(&self) -> usize {
        self.lanes
    }

    #[inline(always)]
    pub(super) fn taps(&self) -> &'a [Loop; 2] {
        &self.sheet.taps
    }

    /// What a mean divides by.
    #[inline(always)]
    pub(super) fn count(&self) -> usize {
        if SIDE > 0 { SIDE * SIDE } else { self.sheet.count }
    }

    /// Whether the first lane of every tap and output is aligned for a `P`.
    #[inline(always)]
    pub(super) fn is_aligned_for<P>(&self) -> bool {
        let Sheet { outputs: [a, b], taps: [c, d], .. } = self.sheet;
        let steps = a.read | a.write | b.read | b.write | c.read | d.read;
        let bits = steps.wrapping_mul(size_of::<T>()) | self.input.addr() | self.output.addr();
        bits.is_multiple_of(align_of::<P>())
    }

    /// Takes every whole block of `width` lanes, in lines along the longest loop. If a `line`
    /// fails, they are all left for the next stage.
    #[inline(never)]
    pub(super) fn take(&mut self, width: usize, line: Line<'_, T>) -> Option<()> {
        let count = self.lanes.checked_div(width).filter(|&count| count > 0)?;
        let [mut outer, mut middle] = self.sheet.outputs.each_ref();
        let mut inner = &Loop { count, read: width, write: width };
        if middle.count > inner.count {
            swap(&mut middle, &mut inner);
        }
        if outer.count > inner.count {
            swap(&mut outer, &mut inner);
        }
        outer.each(
            self.input,
            self.output,
            #[inline(always)]
            |input, output| {
                middle.each(
                    input,
                    output,
                    #[inline(always)]
                    |input, output| line(input, output, inner),
                )
            },
        )?;
        let done = count * width;
        (self.input, self.output) = (self.input.wrapping_add(done), self.output.wrapping_add(done));
        self.lanes -= done;
        Some(())
    }
}

impl Sheet {
    #[inline(always)]
    pub(super) fn has_side(&self, side: usize) -> bool {
        self.taps[0].count == side && self.taps[1].count == side && self.count == side * side
    }

    /// Makes one row of the taps, if they are evenly spaced.
    #[inline(always)]
    pub(super) fn join_rows(&mut self) {
        let [rows, columns] = &mut self.taps;
        if columns.count == 1 {
            columns.read = rows.read;
        }
        if rows.read == columns.read.wrapping_mul(columns.count) {
            (rows.count, columns.count) = (1, rows.count * columns.count);
        }
    }

    #[inline(never)]
    fn check(&self, input_len: usize, output_len: usize) -> Option<()> {
        let (mut read, mut write) = (self.lanes, self.lanes);
        for level in [&self.outputs[0], &self.outputs[1], &self.taps[0], &self.taps[1]] {
            if level.count != 1 {
                let last = level.count.checked_sub(1)?;
                read = read.checked_add(last.checked_mul(level.read)?)?;
                write = write.checked_add(last.checked_mul(level.write)?)?;
            }
        }
        (read <= input_len && write <= output_len).then_some(())
    }
}

impl Loop {
    /// Visits each step of a loop that is not empty, until that fails.
    #[inline(always)]
    pub(super) fn each<T>(
        mut self,
        mut input: *const T,
        mut output: *mut T,
        mut visit: impl FnMut(*const T, *mut T) -> Option<()>,
    ) -> Option<()> {
        loop {
            visit(input, output)?;
            (input, output) = (input.wrapping_add(self.read), output.wrapping_add(self.write));
            self.count -= 1;
            if self.count == 0 {
                return Some(());
            }
        }
    }
}
