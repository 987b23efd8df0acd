//! The wide stages of cores without vectors: several registers a block, and where it pays several
//! lanes a register.

use super::folds::{FloatMean, Fold, IntegerMean, pinned, stage};
use super::job::Job;
use super::packed::{ByteMeans, WordMax};

/// The most taps whose bytes are summed in the halves of a word, and have an exact inverse.
const MOST_BYTES: usize = 255;

#[inline(always)]
pub(super) fn max_i8<const SIDE: usize>(job: &mut Job<'_, i8, SIDE>) {
    if cfg!(dsp) {
        stage::<WordMax<i8>, 4, SIDE>(job);
    }
    stage::<WordMax<i8>, 1, SIDE>(job);
}

#[inline(always)]
pub(super) fn max_i16<const SIDE: usize>(job: &mut Job<'_, i16, SIDE>) {
    if cfg!(dsp) {
        stage::<WordMax<i16>, 4, SIDE>(job);
        stage::<WordMax<i16>, 1, SIDE>(job);
    } else {
        stage::<WordMax<i16>, 2, SIDE>(job);
    }
}

#[inline(always)]
pub(super) fn max_f32<const SIDE: usize>(job: &mut Job<'_, f32, SIDE>) {
    if cfg!(target_abi = "eabihf") {
        stage::<ProbedMax, 4, SIDE>(job);
        stage::<ProbedMax, 1, SIDE>(job);
    }
}

#[inline(always)]
pub(super) fn mean_i8<const SIDE: usize>(job: &mut Job<'_, i8, SIDE>) {
    // Without the DSP extension, a sum is taken to have a bias from each of `count` taps.
    let [rows, columns] = job.taps();
    if job.count() <= MOST_BYTES && (cfg!(dsp) || job.count() == rows.count * columns.count) {
        if !cfg!(thumb1) {
            stage::<ByteMeans, 4, SIDE>(job);
        }
        stage::<ByteMeans, 1, SIDE>(job);
    }
}

#[inline(always)]
pub(super) fn long_mean_i8(job: &mut Job<'_, i8, 0>) {
    if job.count() > MOST_BYTES {
        stage::<IntegerMean<i8>, 4, 0>(job);
    }
}

#[inline(always)]
pub(super) fn mean_i16<const SIDE: usize>(job: &mut Job<'_, i16, SIDE>) {
    if !cfg!(thumb1) {
        stage::<HalfMeans, 4, SIDE>(job);
    }
    stage::<HalfMeans, 1, SIDE>(job);
}

/// Its sums have 32 bits in any case.
#[inline(always)]
pub(super) fn long_mean_i16(_: &mut Job<'_, i16, 0>) {}

#[inline(always)]
pub(super) fn mean_f32<const SIDE: usize>(job: &mut Job<'_, f32, SIDE>) {
    if cfg!(target_abi = "eabihf") {
        stage::<FloatMean, 4, SIDE>(job);
    }
}

/// Only compares, and sums the taps to learn whether one was NaN.
#[derive(Clone, Copy)]
struct ProbedMax(f32);

impl Fold for ProbedMax {
    type Element = f32;
    type Piece = f32;
    type State = f32;

    const START: f32 = f32::NEG_INFINITY;

    #[inline(always)]
    fn new(_: usize) -> Self {
        Self(0.0)
    }

    /// A NaN here needs no probe: nothing is larger, so it keeps the lead.
    #[inline(always)]
    fn first(&mut self, tap: f32) -> f32 {
        tap
    }

    #[inline(always)]
    fn next(&mut self, best: f32, tap: f32) -> f32 {
        self.0 += tap;
        if tap > best { tap } else { best }
    }

    #[inline(always)]
    fn output(&self, best: f32) -> f32 {
        best
    }

    #[inline(always)]
    fn has_failed(&self) -> bool {
        self.0.is_nan()
    }
}

/// Sums the halves of a word in a register each.
#[derive(Clone, Copy)]
struct HalfMeans(IntegerMean<i16>);

impl Fold for HalfMeans {
    type Element = i16;
    type Piece = i32;
    type State = [i32; 2];

    const START: [i32; 2] = [0; 2];

    #[inline(always)]
    fn new(count: usize) -> Self {
        Self(IntegerMean::new(count))
    }

    #[inline(always)]
    fn next(&mut self, [low, high]: [i32; 2], tap: i32) -> [i32; 2] {
        [pinned(low + i32::from(tap as i16)), pinned(high + (tap >> 16))]
    }

    #[inline(always)]
    fn output(&self, [low, high]: [i32; 2]) -> i32 {
        i32::from(self.0.output(low) as u16) | i32::from(self.0.output(high)) << 16
    }
}
