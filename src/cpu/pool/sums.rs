//! The target of a gradient that is scattered: sums for one range of the input.

use core::ops::Range;

use bytemuck::pod_align_to_mut;

use crate::arch::{HOSTED, Simd};
use crate::element::{Float, Real};
use crate::pool::ArgmaxIndex;

/// The sums that fit on the stack.
const STACKED: usize = if HOSTED { 1024 } else { 16 };

/// The sums of a range of the input. Terms for other elements are dropped, so a sum has the same
/// terms in the same order wherever the ranges are cut.
pub(super) struct Sums<'a, S> {
    start: usize,
    sums: &'a mut [S],
    /// How many have been set to 0. That happens just ahead of the terms, so they hit the cache.
    cleared: usize,
}

impl<S: Real> Sums<'_, S> {
    #[inline(always)]
    pub fn range(&self) -> Range<usize> {
        self.start..self.start + self.sums.len()
    }

    /// Adds each of `terms` at `base` plus its index. Those offsets all lie `within` a range.
    #[inline(always)]
    pub fn add<T: Float<Sum = S>>(
        &mut self,
        within: Range<usize>,
        base: usize,
        indices: &[impl ArgmaxIndex],
        terms: &[T],
    ) {
        if within.end <= self.start || within.start >= self.range().end {
            return;
        }
        self.clear_to(within.end - self.start);
        let (base, sums) = (base.wrapping_sub(self.start), &mut *self.sums);
        for (index, term) in indices.iter().zip(terms) {
            if let Some(sum) = sums.get_mut(base.wrapping_add(index.offset())) {
                *sum += term.widen();
            }
        }
    }

    fn clear_to(&mut self, end: usize) {
        let end = end.min(self.sums.len());
        if let Some(fresh) = self.sums.get_mut(self.cleared..end) {
            fresh.fill(S::default());
            self.cleared = end;
        }
    }
}

/// Overwrites `grad`, which is the input from `start` on, with the sums of what `scatter` adds.
///
/// A 16-bit float has sums of twice its size. They are kept in the part of `grad` that is still to
/// be written, so each call of `scatter` finishes half of what is left, and no scratch is needed.
pub(super) fn accumulate<T: Float>(
    simd: Simd,
    mut start: usize,
    mut grad: &mut [T],
    scatter: &mut dyn FnMut(&mut Sums<'_, T::Sum>),
) {
    let mut sum_range = |start, sums: &mut [T::Sum]| {
        let mut sums = Sums { start, sums, cleared: 0 };
        scatter(&mut sums);
        sums.clear_to(usize::MAX);
    };
    if const { size_of::<T>() == size_of::<T::Sum>() } {
        return sum_range(start, pod_align_to_mut(grad).1);
    }
    let mut stacked = [T::Sum::default(); STACKED];
    while grad.len() > STACKED {
        let len = pod_align_to_mut::<T, T::Sum>(grad).1.len();
        sum_range(start, pod_align_to_mut(grad).1);
        // An element overwrites only sums that come no later than its own.
        for at in (0..len.div_ceil(STACKED)).map(|chunk| chunk * STACKED) {
            let sums = pod_align_to_mut::<T, T::Sum>(grad).1.get(at..).unwrap_or_default();
            stacked.iter_mut().zip(sums).for_each(|(copy, &sum)| *copy = sum);
            narrow(simd, &stacked, grad.get_mut(at..len).unwrap_or_default());
        }
        (start, grad) = (start + len, grad.get_mut(len..).unwrap_or_default());
    }
    sum_range(start, stacked.get_mut(..grad.len()).unwrap_or_default());
    narrow(simd, &stacked, grad);
}

fn narrow<T: Float>(simd: Simd, sums: &[T::Sum], grad: &mut [T]) {
    simd.vectorize(
        #[inline(always)]
        || grad.iter_mut().zip(sums).for_each(|(grad, &sum)| *grad = T::narrow(sum)),
    );
}
