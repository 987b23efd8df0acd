//! The gradient of average pooling. It gathers: each input sums the windows that hold it.

use core::convert::identity;

use super::avg::sum;
use super::blocks::{self, Kernel, Sheet};
use super::lanes::{Lanes, Store, for_lanes, lanes_of};
use super::loops::{Loop, Loops, count, places, take_digit};
use super::patches::{Patch, Runs, each_input_patch};
use super::taps::{Later, Taps};
use crate::arch::{HOSTED, Simd};
use crate::cpu::pad::run as pad;
use crate::element::{Float, Real};
use crate::pool::AvgPoolPlan;

pub(super) fn grad_input<T: Float, const R: usize>(
    simd: Simd,
    plan: &AvgPoolPlan<T, R>,
    grad_output: &[T],
    start: usize,
    grad_input: &mut [T],
) {
    if grad_output.is_empty() {
        grad_input.fill(T::default());
    }
    each_input_patch::<T, R>(plan.axes(), start..start + grad_input.len(), |patch| {
        let share = |patch: &mut Patch<'_>, grad_input: &mut [T]| {
            share_out(simd, patch, plan.counts_padding(), grad_output, grad_input);
        };
        if const { HOSTED } && count(patch.outputs.as_slice()) >= FEWEST_COPIED {
            share_and_copy::<T, R>(patch, grad_input, share);
        } else {
            share(patch, grad_input);
        }
    });
}

/// The fewest inputs in a patch that repay setting up copies.
const FEWEST_COPIED: usize = 1024;

/// Inputs that lie in the same windows have the same gradient. This has `share` write the first of
/// each, and copies it to the rest. A kernel repeats it for neighbours itself.
fn share_and_copy<T: Float, const R: usize>(
    patch: &mut Patch<'_>,
    grad_input: &mut [T],
    share: impl Fn(&mut Patch<'_>, &mut [T]),
) {
    let copies = |level: &Loop| level.read == 0 && level.write > 1;
    let (all, mut room) = (patch.outputs.as_slice(), [[Loop::ONCE; 2]; R]);
    let firsts =
        Loops::of(room.as_flattened_mut(), all.iter().filter(|level| !copies(level)).copied());
    let mut tap_room = [Loop::ONCE; R];
    let taps = patch.taps.copy_in(&mut tap_room);
    share(&mut Patch { outputs: firsts, taps, table: patch.table, ..*patch }, grad_input);
    for (depth, level) in all.iter().enumerate().rev().filter(|(_, level)| copies(level)) {
        let written = all.iter().enumerate().filter(|&(at, level)| at > depth || !copies(level));
        let mut written = Loops::of(
            room.as_flattened_mut(),
            written.map(|(_, &level)| Loop { read: 0, ..level }),
        );
        let len = written.take_neighbours().count;
        let Loop { count: rows, write: step, .. } = written.take_long(16);
        for from in places(written.as_slice()).map(|[_, write]| patch.write + write) {
            let walk = Loop { count: level.count - 1, read: 0, write: level.write };
            let run = pad::Run { from, to: from + level.write, len, walk };
            for run in run.repeated(Loop { count: rows, read: step, write: step }) {
                run.apply(&mut *grad_input, pad::copy);
            }
        }
    }
}

/// The weights that a patch works out once, and not for every block.
const KEPT_WEIGHTS: usize = if HOSTED { 128 } else { 4 };

/// Writes the gradient of one patch of the input.
fn share_out<T: Float>(
    simd: Simd,
    patch: &mut Patch<'_>,
    count_padding: bool,
    grad_output: &[T],
    grad_input: &mut [T],
) {
    let (runs, taps) = (patch.runs, count(patch.taps.as_slice()));
    if taps == 0 {
        return clear(patch, grad_input);
    }
    let (mut weights, mut kept) = (Weights { runs, count_padding, kept: &[] }, None);
    let scale = weights.common();
    if scale.is_none() {
        let kept = kept.insert([T::Sum::default(); KEPT_WEIGHTS]);
        kept.iter_mut().zip(0..taps).for_each(|(weight, tap)| *weight = weights.work_out(tap));
        weights.kept = kept;
    }
    blocks::run_backward(simd, patch, &mut Shares { grad_output, grad_input, scale, weights });
}

#[inline(never)]
fn clear<T: Float>(patch: &mut Patch<'_>, grad_input: &mut [T]) {
    let width = patch.outputs.take_neighbours().count;
    for start in places(patch.outputs.as_slice()).map(|[_, write]| patch.write + write) {
        grad_input.get_mut(start..start + width).unwrap_or_default().fill(T::default());
    }
}

/// One over the size of each window that holds a patch of the input.
#[derive(Clone, Copy)]
struct Weights<'a, S> {
    runs: &'a Runs<'a>,
    count_padding: bool,
    kept: &'a [S],
}

impl<S: Real> Weights<'_, S> {
    #[inline(always)]
    fn of(&self, tap: usize) -> S {
        self.kept.get(tap).copied().unwrap_or_else(|| self.work_out(tap))
    }

    /// The weight of every tap, if they are the same.
    #[inline(never)]
    fn common(&self) -> Option<S> {
        let even = self.runs.iter().all(|(track, run)| {
            let size = |tap| track.window_size(run, tap, self.count_padding);
            (1..run.taps).all(|tap| size(tap) == size(0))
        });
        even.then(|| self.work_out(0))
    }

    #[cold]
    #[inline(never)]
    fn work_out(&self, mut tap: usize) -> S {
        let mut size = S::from_count(1);
        for (track, run) in self.runs.iter().filter(|(track, _)| track.axis.window > 1) {
            let index = take_digit(&mut tap, run.taps);
            size = size * S::from_count(track.window_size(run, index, self.count_padding));
        }
        S::from_count(1) / size
    }
}

/// Sums the output gradients of the windows that hold an input, each over its window's size.
struct Shares<'a, T: Float> {
    grad_output: &'a [T],
    grad_input: &'a mut [T],
    /// The weight of every tap, if they are the same.
    scale: Option<T::Sum>,
    weights: Weights<'a, T::Sum>,
}

impl<T: Float> Kernel for Shares<'_, T> {
    const LANE_BYTES: usize = size_of::<T::Sum>();
    const WORDS: bool = size_of::<T>() == 4;

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn sheet<R: Lanes<L>, P: Later, const L: usize>(
        &mut self,
        sheet: &Sheet<'_, R, impl Store<L>>,
        taps: P,
    ) -> Option<()> {
        let (grad_input, scale, weights) = (&mut *self.grad_input, self.scale, &self.weights);
        sheet.each(
            self.grad_output,
            #[inline(always)]
            |window, _, write| {
                let (mut sums, lanes, mut tap) = ([T::Sum::default(); L], (window, sheet.reads), 0);
                if let Some(scale) = scale {
                    sum(&mut sums, lanes, taps, || identity)?;
                    for_lanes!(lane in L => { sums[lane] = sums[lane] * scale });
                } else {
                    sum(
                        &mut sums,
                        lanes,
                        taps,
                        #[inline(always)]
                        || {
                            let weight = weights.of(tap);
                            tap += 1;
                            move |term| term * weight
                        },
                    )?;
                }
                sheet.writes.store(
                    grad_input,
                    write,
                    #[inline(always)]
                    |lane| T::narrow(lanes_of(&sums)(lane)),
                )
            },
        )
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn single(&mut self, read: usize, write: usize, starts: Taps<'_>, line: Loop) -> Option<()> {
        let (mut sum, mut tap) = (T::Sum::default(), 0);
        starts.each(|start| {
            for step in 0..line.count {
                let grad = self.grad_output.get(read + start + step * line.read)?.widen();
                sum += grad * self.scale.unwrap_or_else(|| self.weights.of(tap));
                tap += 1;
            }
            Some(())
        })?;
        *self.grad_input.get_mut(write)? = T::narrow(sum);
        Some(())
    }
}
