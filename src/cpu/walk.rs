//! Nested loops of any depth over two buffers, and the strided copy that is made of them.

use bytemuck::{Pod, Zeroable};

use crate::arch::{self, Disjoint, HOSTED, Simd, Stretch};

/// One of the loops of a [`Walk`].
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Loop {
    stretch: Stretch,
    index: usize,
}

/// Nested loops, the outermost first. Steps wrap, so they may be negative.
pub struct Walk<'a> {
    loops: &'a mut [Loop],
    depth: usize,
    empty: bool,
}

impl<'a> Walk<'a> {
    /// A walk with room for as many loops as there are in `room`. It visits one place.
    #[inline]
    pub fn new(room: &'a mut [Loop]) -> Self {
        Self { loops: room, depth: 0, empty: false }
    }

    /// Takes all its loops out.
    pub fn clear(&mut self) {
        (self.depth, self.empty) = (0, false);
    }

    /// Adds a loop inside the others, or lengthens the innermost if the two line up.
    #[inline]
    pub fn push(&mut self, count: usize, steps: [usize; 2]) -> Option<()> {
        self.empty |= count == 0;
        if count <= 1 {
            return Some(());
        }
        let whole = [steps[0].wrapping_mul(count), steps[1].wrapping_mul(count)];
        match self.open().last_mut() {
            Some(Loop { stretch: outer, .. })
                if outer.steps[0] == whole[0] && outer.steps[1] == whole[1] =>
            {
                *outer = Stretch { count: outer.count * count, steps };
            }
            _ => {
                *self.loops.get_mut(self.depth)? =
                    Loop { stretch: Stretch { count, steps }, index: 0 };
                self.depth += 1;
            }
        }
        Some(())
    }

    /// Whether some loop has no steps, so that it visits no place.
    pub fn is_empty(&self) -> bool {
        self.empty
    }

    /// How many loops it has.
    pub fn depth(&self) -> usize {
        self.depth
    }

    /// The walk of `depth` loops that was last in this one's room, at the place that it had reached.
    pub fn resumed(self, depth: usize) -> Self {
        Self { depth, ..self }
    }

    /// The same walk with its two buffers exchanged.
    pub fn reversed(mut self) -> Self {
        self.open().iter_mut().for_each(|each| each.stretch.steps.reverse());
        self
    }

    /// The same walk over elements that are `size` times as large. Its steps are multiples of that.
    #[inline(always)]
    pub fn in_units(mut self, size: usize) -> Self {
        for each in self.open() {
            each.stretch.steps =
                each.stretch.steps.map(|step| (step as isize / size as isize) as usize);
        }
        self
    }

    /// Takes out the innermost loop that is `wanted`, for the caller to run.
    #[inline]
    pub fn take(&mut self, wanted: impl Fn(&Stretch) -> bool) -> Option<Stretch> {
        let mut stretches = self.open().iter_mut().map(|each| &mut each.stretch);
        let found = stretches.rfind(|stretch| stretch.count > 1 && wanted(stretch))?;
        let found = core::mem::replace(found, Stretch::ONCE);
        self.depth -= usize::from(self.open().last().is_some_and(|last| last.stretch.count == 1));
        Some(found)
    }

    #[inline]
    pub fn take_innermost(&mut self) -> Stretch {
        self.take(|_| true).unwrap_or(Stretch::ONCE)
    }

    /// Takes out the innermost loop of at least `enough` steps, or else the longest.
    #[inline]
    pub fn take_long(&mut self, enough: usize) -> Stretch {
        let longest = self.open().iter().fold(0, |longest, each| each.stretch.count.max(longest));
        self.take(|stretch| stretch.count >= enough.min(longest)).unwrap_or(Stretch::ONCE)
    }

    /// Its loops, after as many of one step as make them `N`, if there are no more than that.
    #[inline]
    pub fn stretches<const N: usize>(mut self) -> Option<[Stretch; N]> {
        let mut stretches = [Stretch::ONCE; N];
        let last = stretches.get_mut(N.checked_sub(self.depth)?..)?;
        last.iter_mut().zip(self.open()).for_each(|(to, each)| *to = each.stretch);
        stretches.first_mut()?.count *= usize::from(!self.empty);
        Some(stretches)
    }

    /// Visits each place from `at` on, and stops at the first `None`.
    #[inline(always)]
    pub fn visit(
        mut self,
        mut at: [usize; 2],
        mut visit: impl FnMut([usize; 2]) -> Option<()>,
    ) -> Option<()> {
        if !self.empty {
            loop {
                visit(at)?;
                if !self.advance(&mut at) {
                    break;
                }
            }
        }
        Some(())
    }

    /// Moves `at` to the next place, or back to the first with `false`.
    #[inline]
    pub fn advance(&mut self, at: &mut [usize; 2]) -> bool {
        for Loop { stretch, index } in self.open().iter_mut().rev() {
            if *index + 1 < stretch.count {
                *index += 1;
                *at = stretch.stepped(*at, 1);
                return true;
            }
            *at = stretch.stepped(*at, core::mem::take(index).wrapping_neg());
        }
        false
    }

    #[inline]
    fn open(&mut self) -> &mut [Loop] {
        self.loops.get_mut(..self.depth).unwrap_or_default()
    }

    /// Sets `to[b] = convert(from[a])` at each place `[a, b]` from `at` on. Between two types of four
    /// bytes, `convert` changes no bit.
    #[inline(never)]
    pub fn copy<S: Pod, D: Pod>(
        mut self,
        simd: Simd,
        (from, mut to): (&[S], Disjoint<'_, D>),
        at: [usize; 2],
        convert: impl Fn(S) -> D + Copy,
    ) -> Option<()> {
        if HOSTED && let Some(row) = self.take(|row| row.steps == [1, 1] && row.count >= 4) {
            let rows = self.take_innermost();
            return simd.vectorize(
                #[inline(always)]
                move || {
                    self.visit(
                        at,
                        #[inline(always)]
                        |at| copy_rows(from, &mut to, at, rows, row.count, convert),
                    )
                },
            );
        }
        let contiguous = |side: usize| {
            move |row: &Stretch| {
                row.steps.get(side) == Some(&1)
                    && row.count >= 4
                    && row.steps.iter().all(|&step| step as isize > 0)
            }
        };
        if const { HOSTED && size_of::<D>() == 4 }
            && (0..2).all(|side| self.open().iter().any(|each| contiguous(side)(&each.stretch)))
        {
            let sides = [self.take(contiguous(0))?, self.take(contiguous(1))?];
            return self.visit(at, |[a, b]| {
                arch::transpose(simd, from.get(a..)?, to.skip(b)?, sides, convert)
            });
        }
        let rows = self.take_long(16);
        let loops = [self.take_innermost(), rows];
        self.visit(at, |at| arch::strided::copy((from, &mut to), at, loops, convert))
    }
}

/// Copies `rows` of `len` contiguous elements, at least four.
#[inline(always)]
fn copy_rows<S: Copy, D: Pod>(
    from: &[S],
    to: &mut Disjoint<'_, D>,
    at: [usize; 2],
    rows: Stretch,
    len: usize,
    convert: impl Fn(S) -> D + Copy,
) -> Option<()> {
    macro_rules! in_pieces {
        ($size:literal) => {
            for row in 0..rows.count {
                let [a, b] = rows.stepped(at, row);
                pieces::<S, D, $size>(from.get(a..)?.get(..len)?, to.slice(b, len)?, convert)?;
            }
        };
    }
    // Within an arm the compiler knows how many pieces there are, and a short row has no loop.
    match len {
        ..8 => in_pieces!(4),
        8..16 => in_pieces!(8),
        16..32 => in_pieces!(16),
        _ => in_pieces!(16),
    }
    Some(())
}

/// Copies a row in pieces of `N`, of which the last overlaps the one before. Rows are too short
/// for the compiler's own vector loop.
#[inline(always)]
fn pieces<S: Copy, D: Pod, const N: usize>(
    from: &[S],
    to: &mut [D],
    convert: impl Fn(S) -> D + Copy,
) -> Option<()> {
    for (from, to) in from.as_chunks::<N>().0.iter().zip(to.as_chunks_mut().0) {
        *to = converted(*from, convert);
    }
    if !from.len().is_multiple_of(N) {
        *to.last_chunk_mut::<N>()? = converted(*from.last_chunk()?, convert);
    }
    Some(())
}

/// `array::map`, which is not always inlined.
#[inline(always)]
fn converted<S: Copy, D: Pod, const N: usize>(from: [S; N], convert: impl Fn(S) -> D) -> [D; N] {
    let mut to = [D::zeroed(); N];
    for (to, from) in to.iter_mut().zip(from) {
        *to = convert(from);
    }
    to
}
