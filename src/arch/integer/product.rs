//! A block of a matrix product: rows of inputs by lanes of weights, over taps.

use core::marker::PhantomData;

use super::{Grid, Grids, Integer, Line, Sums, fill, native, subtracts};
use crate::arch::Stretch;

/// What suits a core's kernel. Each size is the most that a block should have.
pub struct Tiling {
    /// The rows that the kernel takes at once.
    pub tile: usize,
    /// Fewer rows than these do not repay fetching the weights.
    pub enough_rows: usize,
    pub rows: usize,
    pub lanes: usize,
    /// The taps that the kernel takes at once, of `i8` inputs.
    pub depth: usize,
    pub taps: usize,
    /// Whether the kernel can read inputs where they are.
    pub in_place: bool,
}

impl Tiling {
    pub const NATIVE: Self = native::TILING;

    /// The words that hold `rows` rows of `taps` inputs with this many bytes.
    pub const fn staged_words(bytes: usize, rows: usize, taps: usize) -> usize {
        native::staged_words(bytes, rows, taps)
    }

    /// The sums of `rows` rows and `lanes` lanes.
    pub const fn sums(rows: usize, lanes: usize) -> usize {
        native::padded_rows(rows) * lanes.next_multiple_of(native::PANEL)
    }
}

/// The arguments of one pass of a kernel.
#[derive(Clone, Copy)]
pub(super) struct Pass<'a> {
    pub rows: usize,
    /// A row for each lane, with contiguous taps.
    pub weights: Grid<'a, i8>,
    /// As `[panel][padded row][lane]`.
    pub sums: *mut i32,
    /// Whether the products are added to what the sums hold.
    pub adds: bool,
}

/// Staged inputs, in the order that the kernel reads them, and the sums that they go into.
pub struct Product<'a, T> {
    staged: &'a mut [i32],
    /// The rows and the taps that `staged` has room for.
    room: [usize; 2],
    sums: &'a mut [i32],
    /// Where `sums` are emptied into before they could overflow, if they can.
    wide: &'a mut [i64],
    /// How many taps `sums` hold.
    taps: usize,
    spilled: bool,
    element: PhantomData<T>,
}

impl<'a, T: Integer> Product<'a, T> {
    /// The most products of an `i16` and an `i8` that 32 bits are sure to hold.
    pub const NARROW_TAPS: usize = 511;

    /// A product with room to stage `rows` of `taps`, if `staged` is as long as that takes.
    #[inline(always)]
    pub fn new(
        staged: &'a mut [i32],
        [rows, taps]: [usize; 2],
        sums: &'a mut [i32],
        wide: &'a mut [i64],
    ) -> Option<Self> {
        let fits = rows <= native::TILING.rows
            && taps <= native::TILING.taps
            && staged.len() >= Tiling::staged_words(size_of::<T>(), rows, taps);
        let (room, element) = ([rows, taps], PhantomData);
        fits.then_some(Self { staged, room, sums, wide, taps: 0, spilled: false, element })
    }

    /// Stages the zero point as every input of the first `rows` rows.
    pub fn pad(&mut self, rows: usize, zero_point: i32) -> Option<()> {
        let words = Tiling::staged_words(size_of::<T>(), rows.min(self.room[0]), self.room[1]);
        let value = if subtracts(size_of::<T>()) { 0 } else { zero_point };
        match native::TILING.in_place {
            true => fill::<T>(self.staged.get_mut(..words)?, value),
            false => fill::<native::Staged>(self.staged.get_mut(..words)?, value),
        }
        Some(())
    }

    /// Stages `inputs` from the row and the tap `at` on, with each run `step` taps after the last.
    #[inline(always)]
    pub fn put(
        &mut self,
        at: [usize; 2],
        step: usize,
        inputs: Grids<'_, T>,
        zero_point: i32,
    ) -> Option<()> {
        let (first, runs) =
            (inputs.first, Stretch { count: inputs.runs.count, steps: [inputs.runs.step, step] });
        let fits = first.rows.count <= self.room[0].checked_sub(at[0])?
            && first.columns.count
                <= self.room[1].checked_sub(at[1])?.checked_sub(runs.length(1)?)?;
        let offset = if subtracts(size_of::<T>()) { zero_point } else { 0 };
        // SAFETY: the runs fit the room, which `new` checked against the buffer.
        fits.then(|| unsafe {
            native::stage(first, runs, offset, self.staged.as_mut_ptr(), at, self.room[1]);
        })
    }

    /// Adds the products of the first `rows` staged rows and `weights`, which has a row for each lane.
    #[inline(always)]
    pub fn multiply(&mut self, rows: usize, weights: Grid<'_, i8>) -> Option<()> {
        (rows <= self.room[0] && weights.columns.count <= self.room[1]).then_some(())?;
        let pass = self.pass(rows, weights)?;
        // SAFETY: the inputs are within the room, and `pass` has checked the rest.
        unsafe { native::multiply::<T>(self.staged.as_mut_ptr().cast(), self.room[1], pass) };
        Some(())
    }

    /// As [`multiply`](Self::multiply), for inputs that are not staged, on a core that can.
    #[inline(always)]
    pub fn multiply_in_place(&mut self, inputs: Grid<'_, T>, weights: Grid<'_, i8>) -> Option<()> {
        let Line { count, step } = inputs.columns;
        (step == 1 && count == weights.columns.count && count <= native::TILING.taps)
            .then_some(())?;
        let pass = self.pass(inputs.rows.count, weights)?;
        // SAFETY: the inputs have the taps of the weights, and `pass` has checked the rest.
        unsafe { native::multiply_in_place(inputs, pass) }
    }

    #[inline(always)]
    fn pass<'w>(&mut self, rows: usize, weights: Grid<'w, i8>) -> Option<Pass<'w>> {
        let (lanes, Line { count: taps, step }) = (weights.rows.count, weights.columns);
        let sized = (1..=native::TILING.rows).contains(&rows) && lanes <= native::TILING.lanes;
        (sized && step == 1 && Tiling::sums(rows, lanes) <= self.sums.len()).then_some(())?;
        if T::WIDE && self.taps + taps > Self::NARROW_TAPS {
            self.spill(Tiling::sums(rows, lanes))?;
        }
        let adds = self.taps > 0;
        self.taps += taps;
        Some(Pass { rows, weights, sums: self.sums.as_mut_ptr(), adds })
    }

    /// Moves the first `len` sums to the wide ones.
    #[inline(never)]
    fn spill(&mut self, len: usize) -> Option<()> {
        let pairs = self.wide.get_mut(..len)?.iter_mut().zip(&*self.sums);
        match self.spilled {
            true => pairs.for_each(|(wide, &sum)| *wide = wide.wrapping_add(sum.into())),
            false => pairs.for_each(|(wide, &sum)| *wide = sum.into()),
        }
        (self.taps, self.spilled) = (0, true);
        Some(())
    }

    /// The sums of `rows` by `lanes`. The next multiplication starts new ones.
    #[inline(always)]
    pub fn finish(&mut self, rows: usize, lanes: usize) -> Option<Sums<'_, { native::PANEL }>> {
        let len = Tiling::sums(rows, lanes);
        if core::mem::take(&mut self.taps) == 0 {
            native::fill(self.sums.get_mut(..len)?, 0);
        }
        let mut wide: &[i64] = &[];
        if T::WIDE && core::mem::take(&mut self.spilled) {
            for (wide, sum) in self.wide.get_mut(..len)?.iter_mut().zip(&mut *self.sums) {
                *wide = wide.wrapping_add((*sum).into());
                *sum = *wide as i32;
            }
            wide = self.wide;
        }
        Sums::new(self.sums, wide, rows, lanes, native::padded_rows(rows) * native::PANEL)
    }
}
