//! Integer convolutions on a microcontroller.
//!
//! With no cache to block for and a few kilobytes of scratch, what counts is the instructions around
//! the kernel. So the same nest and regions run under short drivers, of which [`plan`] picks one:
//! [`dense`] for any layer, and [`depthwise`], [`pointwise`] and `winograd` for those that they suit.
//! Each is given one turn of the outer loop, and lanes whose weights lie as [`pack`] describes.

mod blocks;
mod dense;
mod depthwise;
mod pack;
mod plan;
mod pointwise;
#[cfg(dsp)]
mod winograd;

pub use pack::{Biases, Unpacked};
use plan::Sizes;
pub use plan::{Plan, slides};

use super::nest::Nest;
use super::pack::{Block, Plain};
use super::schedule::{Route, Schedule};
use super::segment::Span;
use crate::arch::HOSTED;
use crate::arch::integer::{Integer, Output, Scale};
use crate::conv::{ConvElement, Ends};
use crate::cpu::scratch::Scratch;
use crate::cpu::workers::Workers;
use crate::error::Error;
use crate::window::nonzero;

pub const fn serves<T: ConvElement>() -> bool {
    T::INTEGER.is_some()
}

/// Writes a job's lanes, from the start of the output on. It returns `None` if a bounds check fails.
type Driver<T> = fn(&Job<'_, T>, &mut [T], Scratch<'_>) -> Option<()>;

/// Writes the whole output from the input and the packed bytes, if it can, with no scratch.
type Shortcut<T> = fn(&[T], &[u8], &mut [T], &Ends<T>) -> bool;

/// Every driver of an element, for a `const fn` to choose from.
pub struct Drivers<T> {
    dense: Driver<T>,
    depthwise: Driver<T>,
    pointwise: Driver<T>,
    fully_connected: Shortcut<T>,
    #[cfg(dsp)]
    winograd: Driver<T>,
}

impl<T: Integer> Drivers<T> {
    pub const NATIVE: Option<Self> = match HOSTED {
        true => None,
        false => Some(Self {
            dense: dense::run,
            depthwise: depthwise::run,
            pointwise: pointwise::run,
            fully_connected: pointwise::run_one,
            #[cfg(dsp)]
            winograd: if T::WIDE { dense::run } else { winograd::run },
        }),
    };
}

/// Some lanes of one turn of the outer loop.
pub struct Job<'a, T> {
    nest: &'a Nest,
    sizes: &'a Sizes,
    ends: &'a Ends<T>,
    /// Whether the scales' bias lacks the share of the input's zero point.
    folds: bool,
    /// From the first lane's first input on.
    input: &'a [T],
    lanes: usize,
    weights: &'a [i8],
    /// How far apart the weights of lanes are, or in a depthwise layer those of taps.
    weights_step: usize,
    scales: &'a [i32],
}

impl<T: Integer> Ends<T> {
    #[inline(always)]
    fn output(&self) -> Output {
        let highest = (1 << (8 * size_of::<T>() - 1)) - 1;
        let (low, high) =
            self.clamp.map_or((!highest, highest), |[low, high]| (low.into(), high.into()));
        Output { zero_point: self.output_zero_point, low, high }
    }
}

impl<'a, T: Integer> Job<'a, T> {
    #[inline(always)]
    fn scales_from(&self, lane: usize) -> Option<&'a [i32]> {
        self.scales.get(lane * Scale::words(size_of::<T>())..)
    }

    /// The blocks of lanes that the sums have room for.
    #[inline(always)]
    fn blocks(&self) -> impl Iterator<Item = Span> + use<T> {
        pieces(self.lanes, self.sizes.lanes)
    }
}

/// Cuts `0..whole` into pieces of at most `most`.
#[inline(always)]
fn pieces(whole: usize, most: usize) -> impl Iterator<Item = Span> {
    let mut start = 0;
    core::iter::from_fn(move || {
        let piece = Span::piece(start, most, whole);
        start = piece.end();
        (piece.len > 0).then_some(piece)
    })
}

/// Packs all of `weights` into `buffer`.
pub fn pack<T: ConvElement, const R: usize>(
    schedule: &Schedule<T, R>,
    weights: &Plain<'_, T>,
    mut buffer: Scratch<'_>,
) -> Result<(), Error> {
    let (nest, Route::Integer(plan)) = (&schedule.nest, &schedule.route) else {
        return Err(Error::Internal);
    };
    let buffer = buffer.take(pack::packed_bytes(nest, size_of::<T>())).ok_or(Error::Internal)?;
    Unpacked::new(weights).ok_or(Error::Internal)?.pack_whole(nest, plan.folds, buffer);
    Ok(())
}

#[inline(always)]
pub fn convolve_packed<T: ConvElement, const R: usize>(
    workers: &mut impl Workers,
    schedule: &Schedule<T, R>,
    (input, ends): (&[T], &Ends<T>),
    packed: &[u8],
    output: &mut [T],
) -> Result<(), Error> {
    let Route::Integer(plan) = &schedule.route else { return Err(Error::Internal) };
    workers.scratch(schedule.packed_scratch_len())?;
    if plan.shortcut.is_some_and(|shortcut| shortcut(input, packed, output, ends))
        || output.is_empty()
    {
        return Ok(());
    }
    run_packed((&schedule.nest, plan), (input, ends), packed, output, workers.scratch(0)?)
}

#[inline(never)]
fn run_packed<T>(
    (nest, plan): (&Nest, &Plan<T>),
    (input, ends): (&[T], &Ends<T>),
    packed: &[u8],
    output: &mut [T],
    mut scratch: Scratch<'_>,
) -> Result<(), Error> {
    let (lanes, words) = (nest.lanes.count, Scale::words(size_of::<T>()));
    let (scales, weights) =
        packed.split_at_checked(4 * words * nest.room.lanes).ok_or(Error::Internal)?;
    let mut job = Job {
        nest,
        sizes: &plan.packed,
        ends,
        folds: plan.folds,
        input,
        lanes,
        weights: bytemuck::must_cast_slice(weights),
        weights_step: if nest.depthwise { lanes } else { nest.room.window },
        scales: bytemuck::try_cast_slice(scales).or(Err(Error::Misaligned))?,
    };
    let (mut output, mut turns) = (output, nest.outer.count);
    loop {
        (plan.driver)(&job, output, scratch.reborrow()).ok_or(Error::Internal)?;
        turns -= 1;
        if turns == 0 {
            return Ok(());
        }
        job.input = job.input.get(nest.outer.steps.input..).unwrap_or_default();
        job.weights = job.weights.get(lanes * nest.room.window..).unwrap_or_default();
        job.scales = job.scales.get(lanes * words..).unwrap_or_default();
        output = output.get_mut(nest.outer.steps.output..).unwrap_or_default();
    }
}

/// Works out the scales of a block of lanes at a time. It also copies the block's weights, unless
/// the filter has them in the packed order already.
#[inline(always)]
pub fn convolve_plain<T: ConvElement, const R: usize>(
    schedule: &Schedule<T, R>,
    input: &[T],
    weights: &Plain<'_, T>,
    ends: &Ends<T>,
    output: &mut [T],
    mut scratch: Scratch<'_>,
) -> Result<(), Error> {
    let (nest, Route::Integer(plan)): (&Nest, _) = (&schedule.nest, &schedule.route) else {
        return Err(Error::Internal);
    };
    if output.is_empty() {
        return Ok(());
    }
    let source = Unpacked::new(weights).ok_or(Error::Internal)?;
    let (most, words) = (nonzero(plan.plain_lanes), Scale::words(size_of::<T>()));
    let scales: &mut [i32] = scratch.take(most * words).ok_or(Error::Internal)?;
    let copy = scratch
        .take(if plan.filter_step.is_some() { 0 } else { most * nest.room.window })
        .ok_or(Error::Internal)?;
    for outer in 0..nest.outer.count {
        for lanes in pieces(nest.lanes.count, most) {
            let (block, bytes) = (Block { outer, lanes }, bytemuck::must_cast_slice_mut(scales));
            let origin = block.origin(nest);
            let (weights, weights_step) = match plan.filter_step {
                Some(step) => (source.filter.get(origin.filter..).unwrap_or_default(), step),
                None => {
                    let step = source.pack_weights(nest, block, copy);
                    (bytemuck::must_cast_slice(copy), step)
                }
            };
            source.pack_scales(nest, block, plan.folds, bytes);
            let input = input.get(origin.input..).unwrap_or_default();
            let (sizes, folds, lanes) = (&plan.plain, plan.folds, lanes.len);
            let job = Job { nest, sizes, ends, folds, input, lanes, weights, weights_step, scales };
            let output = output.get_mut(origin.output..).unwrap_or_default();
            (plan.driver)(&job, output, scratch.reborrow()).ok_or(Error::Internal)?;
        }
    }
    Ok(())
}
