//! Replaces a few rows of numbers by linear combinations of them, as Winograd's transforms do.

use core::num::Wrapping;
use core::ops::{Add, Mul, Sub};

use bytemuck::Pod;

use super::{Simd, Stretch};

/// Four bytes of a row: a float, a sum, or a pair of 16-bit integers.
pub type Word = u32;

/// The fewest words that are combined at once.
pub const WORDS: usize = 8;

/// The most rows in a set.
const MOST_ROWS: usize = 6;

/// Integers that the compiler keeps in one register.
#[derive(Clone, Copy)]
pub struct Vector<E, const N: usize>(pub [E; N]);

pub type Shorts = Vector<Wrapping<i16>, { 2 * WORDS }>;
pub type Longs = Vector<Wrapping<i32>, WORDS>;

impl<E: Copy, const N: usize> Vector<E, N> {
    #[inline(always)]
    fn zip(mut self, other: Self, combine: impl Fn(E, E) -> E) -> Self {
        for (a, b) in self.0.iter_mut().zip(other.0) {
            *a = combine(*a, b);
        }
        self
    }
}

impl<E: Copy + Add<Output = E>, const N: usize> Add for Vector<E, N> {
    type Output = Self;

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        self.zip(other, |a, b| a + b)
    }
}

impl<E: Copy + Sub<Output = E>, const N: usize> Sub for Vector<E, N> {
    type Output = Self;

    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        self.zip(other, |a, b| a - b)
    }
}

impl<E: Copy + Mul<Output = E>, const N: usize> Mul<E> for Vector<E, N> {
    type Output = Self;

    #[inline(always)]
    fn mul(self, factor: E) -> Self {
        self.zip(Self([factor; N]), |a, b| a * b)
    }
}

/// Sets of rows in a source and in a target: `outer` times `sets` of them.
#[derive(Clone, Copy)]
pub struct Rows {
    pub outer: Stretch,
    pub sets: Stretch,
    /// Between the rows of one set.
    pub steps: [usize; 2],
    /// The contiguous words of a row.
    pub len: usize,
}

/// Writes rows of a target from those of a source.
type Combine<'a> = &'a dyn Fn(Rows, &[Word], &mut [Word]) -> Option<()>;

impl Rows {
    /// Where the last of `count` rows a set ends in buffer `side`.
    fn end(&self, side: usize, count: usize) -> Option<usize> {
        let rows = Stretch { count, steps: self.steps };
        [self.outer, self.sets, rows]
            .iter()
            .try_fold(self.len, |end, each| end.checked_add(each.length(side)?))
    }

    /// Writes each set of `OUT` rows of `to` from a set of `IN` rows of `from`, or returns `None` if
    /// they reach outside a buffer.
    #[inline(always)]
    pub fn combine<E: Pod, const N: usize, const IN: usize, const OUT: usize>(
        self,
        simd: Simd,
        from: &[Word],
        to: &mut [Word],
        combine: impl Fn([Vector<E, N>; IN]) -> [Vector<E, N>; OUT] + Copy,
    ) -> Option<()> {
        self.lengthened([IN, OUT], from, to, &|rows, from, to| {
            // SAFETY: any bytes are integers.
            simd.vectorize(
                #[inline(always)]
                || unsafe { rows.each(from, to, combine) },
            )
        })
    }

    /// Calls `combine` on rows of at least [`WORDS`]. Shorter ones are padded, a set at a time.
    pub(super) fn lengthened(
        self,
        [inputs, outputs]: [usize; 2],
        from: &[Word],
        to: &mut [Word],
        combine: Combine<'_>,
    ) -> Option<()> {
        if from.is_empty() {
            return Some(());
        }
        if self.len >= WORDS {
            return combine(self, from, to);
        }
        let set = Self { outer: Stretch::ONCE, sets: Stretch::ONCE, steps: [WORDS; 2], len: WORDS };
        let [mut padded, mut combined] = [[[0; WORDS]; MOST_ROWS]; 2];
        for index in 0..self.outer.count {
            for nth in 0..self.sets.count {
                let row = |side: usize, row: usize| {
                    let start = self.start(side, index, nth) + row * self.steps[side];
                    start..start + self.len
                };
                for (at, words) in padded.iter_mut().enumerate().take(inputs) {
                    words.iter_mut().zip(from.get(row(0, at))?).for_each(|(to, from)| *to = *from);
                }
                combine(set, padded.as_flattened(), combined.as_flattened_mut())?;
                for (at, words) in combined.iter().enumerate().take(outputs) {
                    to.get_mut(row(1, at))?
                        .iter_mut()
                        .zip(words)
                        .for_each(|(to, from)| *to = *from);
                }
            }
        }
        Some(())
    }

    #[inline(always)]
    fn start(&self, side: usize, index: usize, set: usize) -> usize {
        index * self.outer.steps[side] + set * self.sets.steps[side]
    }

    /// Combines a `V` of each row at a time. It returns `None` if the rows are shorter than that.
    ///
    /// # Safety
    ///
    /// Any bytes are a `V`.
    #[inline(always)]
    pub(super) unsafe fn each<V: Copy, const IN: usize, const OUT: usize>(
        self,
        from: &[Word],
        to: &mut [Word],
        combine: impl Fn([V; IN]) -> [V; OUT],
    ) -> Option<()> {
        const { assert!(IN <= MOST_ROWS && OUT <= MOST_ROWS) };
        const { assert!(size_of::<V>() > 0 && size_of::<V>().is_multiple_of(size_of::<Word>())) };
        let words = size_of::<V>() / size_of::<Word>();
        let last = self.len.checked_sub(words)?;
        (self.end(0, IN)? <= from.len() && self.end(1, OUT)? <= to.len()).then_some(())?;
        let (from, to, steps) = (from.as_ptr(), to.as_mut_ptr(), self.steps);
        for index in 0..self.outer.count {
            for set in 0..self.sets.count {
                let (source, target, mut at) =
                    (self.start(0, index, set), self.start(1, index, set), 0);
                loop {
                    // SAFETY: `at` is at most `last`, so these end by `end(0, IN)` and `end(1, OUT)`.
                    unsafe {
                        let (from, to) = (from.add(source + at), to.add(target + at));
                        let mut rows = [from.cast::<V>().read_unaligned(); IN];
                        unrolled!(row in 0..IN => { rows[row] = from.add(row * steps[0]).cast::<V>().read_unaligned() });
                        let rows = combine(rows);
                        unrolled!(row in 0..OUT => { to.add(row * steps[1]).cast::<V>().write_unaligned(rows[row]) });
                    }
                    if at == last {
                        break;
                    }
                    // The last vector overlaps the one before.
                    at = last.min(at + words);
                }
            }
        }
        Some(())
    }
}
