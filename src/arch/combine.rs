//! Replaces a few rows of numbers by linear combinations of them, as Winograd's transforms do.

use core::num::Wrapping;
use core::ops::{Add, Mul, Sub};

use bytemuck::{Pod, must_cast};

use super::{Simd, Stretch};

/// Four bytes of a row: a float, a sum, or a pair of 16-bit integers.
pub type Word = u32;

/// The words that are combined at once.
pub const WORDS: usize = 8;

/// Numbers that the compiler keeps in one register.
#[derive(Clone, Copy)]
pub struct Vector<E, const N: usize>(pub [E; N]);

pub type Floats = Vector<f32, WORDS>;
pub type Shorts = Vector<Wrapping<i16>, { 2 * WORDS }>;
pub type Longs = Vector<Wrapping<i32>, WORDS>;

impl<E: Copy, const N: usize> Vector<E, N> {
    #[inline(always)]
    pub fn zip(mut self, other: Self, combine: impl Fn(E, E) -> E) -> Self {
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
        combine: impl Fn([Vector<E, N>; IN]) -> [Vector<E, N>; OUT],
    ) -> Option<()> {
        const { assert!(size_of::<[E; N]>() == size_of::<[Word; WORDS]>() && align_of::<E>() <= 4) };
        if from.is_empty() {
            return Some(());
        }
        let Some(last) = self.len.checked_sub(WORDS) else {
            return self.combine_short(from, to, &combine);
        };
        (self.end(0, IN)? <= from.len() && self.end(1, OUT)? <= to.len()).then_some(())?;
        let (from, to, Self { outer, sets, steps, .. }) = (from.as_ptr(), to.as_mut_ptr(), self);
        simd.vectorize(
            #[inline(always)]
            move || {
                for index in 0..outer.count {
                    for set in 0..sets.count {
                        let start =
                            |side: usize| index * outer.steps[side] + set * sets.steps[side];
                        let (source, target, mut at) = (start(0), start(1), 0);
                        loop {
                            let mut rows = [Vector([E::zeroed(); N]); IN];
                            for (row, values) in rows.iter_mut().enumerate() {
                                // SAFETY: `at` is at most `last`, so this ends by `end(0, IN)`.
                                values.0 =
                                    unsafe { *from.add(source + at + row * steps[0]).cast() };
                            }
                            for (row, values) in combine(rows).iter().enumerate() {
                                // SAFETY: likewise, by `end(1, OUT)`.
                                unsafe { *to.add(target + at + row * steps[1]).cast() = values.0 };
                            }
                            if at == last {
                                break;
                            }
                            // The last vector overlaps the one before.
                            at = last.min(at + WORDS);
                        }
                    }
                }
            },
        );
        Some(())
    }

    /// As [`combine`](Self::combine), for rows shorter than a vector.
    #[cold]
    fn combine_short<E: Pod, const N: usize, const IN: usize, const OUT: usize>(
        self,
        from: &[Word],
        to: &mut [Word],
        combine: &impl Fn([Vector<E, N>; IN]) -> [Vector<E, N>; OUT],
    ) -> Option<()> {
        for index in 0..self.outer.count {
            for set in 0..self.sets.count {
                let start = |side: usize, row: usize| {
                    index * self.outer.steps[side]
                        + set * self.sets.steps[side]
                        + row * self.steps[side]
                };
                let mut rows = [[0; WORDS]; IN];
                for (row, words) in rows.iter_mut().enumerate() {
                    let from = from.get(start(0, row)..)?.get(..self.len)?;
                    words.iter_mut().zip(from).for_each(|(to, from)| *to = *from);
                }
                let rows = combine(rows.map(|words| Vector(must_cast(words))));
                for (row, values) in rows.iter().enumerate() {
                    let words: [Word; WORDS] = must_cast(values.0);
                    let to = to.get_mut(start(1, row)..)?.get_mut(..self.len)?;
                    to.iter_mut().zip(words).for_each(|(to, from)| *to = from);
                }
            }
        }
        Some(())
    }
}
