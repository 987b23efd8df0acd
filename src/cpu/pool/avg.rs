//! Average pooling. Its gradient gathers too: each input sums the windows that hold it.

use core::convert::identity;

use super::blocks::{self, Kernel, Sheet};
use super::deep;
use super::lanes::{Lanes, NARROW, for_lanes, lanes_of, settle};
use super::loops::{Loop, Loops, count, locate, take_digit};
use super::separable::{Separable, Stages};
use super::taps::{Later, Taps};
use super::track::{Run, Track};
use super::walk::{Patch, Runs, each_input_patch, each_output_patch};
use crate::arch::{HOSTED, Simd};
use crate::cpu::pad::run::{self as pad, Walk};
use crate::element::{Element, Float, Real};
use crate::pool::element::Total;
use crate::pool::{AvgPoolPlan, PoolElement};
use crate::window::Axis;

/// Firmware keeps this frame off the stack of a pool that takes the shorter way.
#[cfg_attr(target_os = "none", inline(never))]
pub(super) fn forward<T: PoolElement, const R: usize>(
    simd: Simd,
    plan: &AvgPoolPlan<T, R>,
    stages: Option<&Separable<'_, R>>,
    input: &[T],
    start: usize,
    output: &mut [T],
) {
    let count_padding = plan.counts_padding();
    if const { HOSTED }
        && let Some(stages) = stages
        && fits::<T>(plan.axes().iter().map(Axis::window))
    {
        let range = start..start + output.len();
        stages.run::<T, T::Total>(range, &mut Staged { simd, input, output, count_padding });
        return;
    }
    let split_from = shortest_split(plan);
    each_output_patch::<T, R>(plan.axes(), start..start + output.len(), |patch| {
        let sizes = patch.runs.iter().map(|(track, run)| track.window_size(run, 0, count_padding));
        if const { !T::INTEGER } || fits::<T>(sizes.clone()) {
            let scale = Scale::<T, T::Total>::over(sizes);
            if const { HOSTED } && deep::suits(patch) {
                deep::run(simd, patch, input, scale, output);
            } else {
                blocks::run_forward(simd, patch, &mut Mean { input, output, scale, split_from });
            }
        } else {
            let scale = Scale::<T, T::LongTotal>::over(sizes);
            blocks::singles(simd, patch, &mut Mean { input, output, scale, split_from });
        }
    });
}

/// Whether a `T::Total` holds the sum of a window of these `sizes`.
#[inline]
fn fits<T: PoolElement>(sizes: impl Iterator<Item = usize>) -> bool {
    !T::INTEGER || sizes.fold(1, usize::saturating_mul) < <T::Total as Total<T>>::MOST
}

/// The forward pass in two stages, each of which sums in order.
struct Staged<'a, T> {
    simd: Simd,
    input: &'a [T],
    output: &'a mut [T],
    count_padding: bool,
}

impl<T: PoolElement> Stages<T::Total> for Staged<'_, T> {
    fn fold_rows(&mut self, patch: &mut Patch<'_>, tile: &mut [T::Total]) -> Option<()> {
        let scale = Scale::<T::Total, T::Total>::Whole;
        let mut sum = Mean { input: self.input, output: tile, scale, split_from: usize::MAX };
        blocks::run_forward(self.simd, patch, &mut sum);
        Some(())
    }

    fn pool_along(&mut self, patch: &mut Patch<'_>, last: (Track<'_>, &Run), tile: &[T::Total]) {
        let runs = patch.runs.iter().chain([last]);
        let sizes = runs.map(|(track, run)| track.window_size(run, 0, self.count_padding));
        let scale = Scale::<T, T::Total>::over(sizes);
        let mut mean = Mean { input: tile, output: self.output, scale, split_from: usize::MAX };
        blocks::run_forward(self.simd, patch, &mut mean);
    }
}

/// Floats in a shorter line are always summed in order.
pub(super) const SHORTEST_SPLIT: usize = 2 * NARROW;

/// The fewest neighbouring taps that a lone window sums in lanes.
///
/// A block sums each window in order. So that a float's bits do not depend on how many rows a call
/// computes, lanes take only lines that no strip sums in a block, or cuts in another way.
fn shortest_split<T: PoolElement, const R: usize>(plan: &AvgPoolPlan<T, R>) -> usize {
    if const { T::INTEGER || !HOSTED } {
        return NARROW;
    }
    let Some((outer, [rows, inner @ ..])) = plan.axes().split_at_checked(plan.row_axis()) else {
        return usize::MAX;
    };
    let slides = match inner.iter().rfind(|axis| axis.input > 1) {
        Some(axis) => axis.stride == 1 && axis.output > 1,
        None => rows.stride == 1 && plan.has_many_rows,
    };
    if slides || outer.iter().any(|axis| axis.window > 1) { usize::MAX } else { SHORTEST_SPLIT }
}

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
            share_and_copy::<T, R>(simd, patch, grad_input, share);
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
    simd: Simd,
    patch: &mut Patch<'_>,
    grad_input: &mut [T],
    share: impl Fn(&mut Patch<'_>, &mut [T]),
) {
    let copies = |level: &Loop| level.read == 0 && level.write > 1;
    let (all, mut room) = (patch.outputs.as_slice(), [[Loop::ONCE; 2]; R]);
    let firsts =
        Loops::of(room.as_flattened_mut(), all.iter().filter(|level| !copies(level)).copied());
    let mut tap_room = [Loop::ONCE; R];
    let taps = Loops::of(&mut tap_room, patch.taps.as_slice().iter().copied());
    share(&mut Patch { outputs: firsts, taps, table: patch.table, ..*patch }, grad_input);
    for (depth, level) in all.iter().enumerate().rev().filter(|(_, level)| copies(level)) {
        let written = all.iter().enumerate().filter(|&(at, level)| at > depth || !copies(level));
        let mut written = Loops::of(
            room.as_flattened_mut(),
            written.map(|(_, &level)| Loop { read: 0, ..level }),
        );
        let len = if written.innermost().write == 1 { written.pop().count } else { 1 };
        let Loop { count: rows, write: step, .. } = written.take_long(16);
        for sheet in 0..count(written.as_slice()) {
            let from = patch.write + locate(written.as_slice(), sheet)[1];
            let walk = Walk { count: level.count - 1, from_step: 0, to_step: level.write };
            let run = pad::Run { from, to: from + level.write, len, walk };
            for run in run.repeated(Walk { count: rows, from_step: step, to_step: step }) {
                run.apply(simd, &mut *grad_input, pad::copy);
            }
        }
    }
}

/// Sums the taps of the lanes that start at `read`. `weigh` gives what to do with a tap's terms.
#[inline(always)]
fn sum<T: Element, S: Total<T>, R: Lanes<L>, W: Fn(S) -> S, const L: usize>(
    sums: &mut [S; L],
    (window, reads): (&[T], R),
    taps: impl Later,
    mut weigh: impl FnMut() -> W,
) -> Option<()> {
    let (value, weighed) = (reads.load(window, 0)?, weigh());
    for_lanes!(lane in L => { sums[lane] = plus_rest::<T, S, R, L>(weighed(S::of(value(lane))), &value, lane) });
    taps.each_later(
        #[inline(always)]
        |tap| {
            let (value, weighed) = (reads.load(window, tap)?, weigh());
            for_lanes!(lane in L => {
                let sum = sums[lane] + weighed(S::of(value(lane)));
                sums[lane] = plus_rest::<T, S, R, L>(sum, &value, lane);
            });
            Some(())
        },
    )
}

/// Adds the taps of `lane` that a load holds after its first. Such taps are never weighed.
#[inline(always)]
fn plus_rest<T, S: Total<T>, R: Lanes<L>, const L: usize>(
    sum: S,
    value: &impl Fn(usize) -> T,
    lane: usize,
) -> S {
    let sum = if const { R::TAPS > 1 } { sum + S::of(value(L + lane)) } else { sum };
    if const { R::TAPS > 2 } { sum + S::of(value(2 * L + lane)) } else { sum }
}

/// What turns a sum of `S` into an output of `T`.
#[derive(Clone, Copy)]
pub(super) enum Scale<T, S: Total<T>> {
    Whole,
    Times(S::Inverse),
    Over(S),
}

impl<T: Copy, S: Total<T>> Scale<T, S> {
    /// Divides by the product of `sizes`.
    fn over(sizes: impl Iterator<Item = usize> + Clone) -> Self {
        let count = S::product(sizes.clone());
        count.inverse(sizes).map_or(Self::Over(count), Self::Times)
    }

    #[inline(always)]
    fn apply<const L: usize>(self, sums: &mut [S; L]) {
        match self {
            Self::Times(inverse) if S::INVERTS => {
                for_lanes!(lane in L => { sums[lane] = sums[lane].times(inverse) })
            }
            Self::Over(count) => for_lanes!(lane in L => { sums[lane] = sums[lane].over(count) }),
            _ => {}
        }
    }
}

/// Sums windows of `F` in `S`, and scales them to `T`.
struct Mean<'a, F, T, S: Total<T>> {
    input: &'a [F],
    output: &'a mut [T],
    scale: Scale<T, S>,
    split_from: usize,
}

impl<F: Element, T: Element, S: Total<F> + Total<T>> Mean<'_, F, T, S> {
    #[inline(always)]
    fn scaled<R: Lanes<L>, const L: usize>(
        &mut self,
        sheet: &Sheet<'_, R, impl Lanes<L>>,
        taps: impl Later,
        scale: Scale<T, S>,
    ) -> Option<()> {
        let output = &mut *self.output;
        sheet.each(
            self.input,
            #[inline(always)]
            |block, window| {
                let mut sums = [S::default(); L];
                sum(&mut sums, (window, block.reads), taps, || identity)?;
                scale.apply(&mut sums);
                block.writes.store(
                    output,
                    block.write,
                    #[inline(always)]
                    |lane| lanes_of(&sums)(lane).element(),
                )
            },
        )
    }
}

impl<F: Element, T: Element, S: Total<F> + Total<T>> Kernel for Mean<'_, F, T, S> {
    const LANE_BYTES: usize = size_of::<S>();
    const WORDS: bool = size_of::<F>() == 4 && size_of::<S>() == 4;

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn sheet<R: Lanes<L>, P: Later, const L: usize>(
        &mut self,
        sheet: &Sheet<'_, R, impl Lanes<L>>,
        taps: P,
    ) -> Option<()> {
        // A short block cannot afford to choose its scale.
        match self.scale {
            Scale::Whole if P::UNROLLED => self.scaled(sheet, taps, Scale::Whole),
            Scale::Times(inverse) if P::UNROLLED => self.scaled(sheet, taps, Scale::Times(inverse)),
            scale => self.scaled(sheet, taps, scale),
        }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn single(&mut self, read: usize, write: usize, starts: Taps<'_>, line: Loop) -> Option<()> {
        let window = self.input.get(read..)?;
        let splits = HOSTED && line.read == 1 && line.count >= self.split_from;
        let in_lanes = if splits { line.count / NARROW * NARROW } else { 0 };
        // Adding −0 changes no float, so this is the sum that starts from its first tap.
        let nothing = S::of(F::from_f64(-0.0));
        let (mut sums, mut total) = ([nothing; NARROW], nothing);
        starts.each(
            #[inline(always)]
            |start| {
                for chunk in window.get(start..)?.get(..in_lanes)?.as_chunks::<NARROW>().0 {
                    for_lanes!(lane in NARROW => { sums[lane] = sums[lane] + S::of(chunk[lane]) });
                }
                for tap in in_lanes..line.count {
                    total = total + S::of(*window.get(start + tap * line.read)?);
                }
                Some(())
            },
        )?;
        if in_lanes > 0 {
            let sum = lanes_of(&sums);
            let halves: [S; NARROW / 2] = settle(|lane| sum(lane) + sum(lane + NARROW / 2));
            total = halves.into_iter().fold(total, S::add);
        }
        self.scale.apply(core::array::from_mut(&mut total));
        *self.output.get_mut(write)? = total.element();
        Some(())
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
    let width = if patch.outputs.innermost().write == 1 { patch.outputs.pop().count } else { 1 };
    let outputs = patch.outputs.as_slice();
    for start in (0..count(outputs)).map(|step| patch.write + locate(outputs, step)[1]) {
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
        sheet: &Sheet<'_, R, impl Lanes<L>>,
        taps: P,
    ) -> Option<()> {
        let (grad_input, scale, weights) = (&mut *self.grad_input, self.scale, &self.weights);
        sheet.each(
            self.grad_output,
            #[inline(always)]
            |block, window| {
                let (mut sums, lanes, mut tap) = ([T::Sum::default(); L], (window, block.reads), 0);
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
                block.writes.store(
                    grad_input,
                    block.write,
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
