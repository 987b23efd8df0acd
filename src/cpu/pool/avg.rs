//! Average pooling.

use core::convert::identity;

use super::blocks::{self, Kernel, Sheet};
use super::deep;
use super::lanes::{Lanes, NARROW, Store, for_lanes, lanes_of, settle};
use super::loops::Loop;
use super::patches::each_output_patch;
use super::separable::{Separable, Stages};
use super::taps::{Later, Taps};
use crate::arch::{HOSTED, Simd};
use crate::element::Element;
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
        // Each stage sums in order.
        let split_from = usize::MAX;
        let pass = &mut Stages {
            fold_rows: &|patch, output| {
                let scale = Scale::<T::Total, T::Total>::Whole;
                blocks::run_dense_or_singly(
                    simd,
                    patch,
                    &mut Mean { input, output, scale, split_from },
                );
                Some(())
            },
            pool_along: &mut |patch, last, input| {
                let runs = patch.runs.iter().chain([last]);
                let sizes = runs.map(|(track, run)| track.window_size(run, 0, count_padding));
                let scale = Scale::<T, T::Total>::over(sizes);
                blocks::run_forward(simd, patch, &mut Mean { input, output, scale, split_from });
            },
        };
        stages.run::<T, T::Total>(range, pass);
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

/// Sums the taps of the lanes that start at `read`. `weigh` gives what to do with a tap's terms.
#[inline(always)]
pub(super) fn sum<T: Element, S: Total<T>, R: Lanes<L>, W: Fn(S) -> S, const L: usize>(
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
        sheet: &Sheet<'_, R, impl Store<L>>,
        taps: impl Later,
        scale: Scale<T, S>,
    ) -> Option<()> {
        let output = &mut *self.output;
        sheet.each(
            self.input,
            #[inline(always)]
            |window, _, write| {
                let mut sums = [S::default(); L];
                sum(&mut sums, (window, sheet.reads), taps, || identity)?;
                scale.apply(&mut sums);
                sheet.writes.store(
                    output,
                    write,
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
        sheet: &Sheet<'_, R, impl Store<L>>,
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
