//! Convolution on the CPU. Both gradients are forward convolutions, so one driver runs them all.
//!
//! [`nest`] turns a geometry into strided loops, and [`tiling`] cuts them into boxes that fit the
//! scratch. For each box, [`driver`] has the weights packed by [`pack`] and the inputs copied by
//! [`stage`] where that is needed; [`region`] then hands the micro-kernel the outputs that read the
//! same taps. [`winograd`] transforms the same boxes on their way in and out, and [`split`]
//! shares them out among threads. Integers on a microcontroller go from the nest to [`integer`].

mod bias;
mod compute;
mod cost;
mod driver;
mod integer;
mod margin;
mod nest;
mod pack;
mod pack_const;
mod pairs;
mod pixels;
mod place;
mod pointwise;
mod recast;
mod region;
mod rows;
mod schedule;
mod segment;
mod split;
mod stage;
mod tiling;
mod winograd;

use core::sync::atomic::AtomicBool;

use bytemuck::cast_slice_mut;

pub use compute::Compute;
pub(crate) use nest::Gradient;
pub(crate) use schedule::Schedule;

use super::scratch::{ALIGN, Scratch};
use super::workers::Workers;
use crate::arch::{self, Dot, HOSTED, Lodger, Multiply};
use crate::backend::Host;
use crate::conv::{ConvElement, ConvPlan, Ends, Kernels, Packed, Storage, Weights};
use crate::element::Float;
use crate::error::Error;
use crate::window::Axis;
use compute::MathOf;
use driver::{Driver, Job, Source};
use nest::{Dim, Nest};
use pack::Plain;
use recast::{Byte, Wide};
use schedule::Route;

/// Runs the body on a copy of a schedule. A microcontroller keeps the copy in scratch, unless that is
/// so short that the call will be refused. It is a macro as the two ways have different workers.
macro_rules! with_copy {
    ($workers:ident, $original:expr, |$inner:ident, $copy:ident| $body:block) => {
        if const { !HOSTED }
            && let Some((bytes, mut rest)) = $workers.lend(Schedule::<T, R>::LODGED_BYTES)
        {
            let mut lodger = Lodger::new(bytes, *$original).ok_or(Error::Internal)?;
            let ($inner, $copy): (_, &mut Schedule<T, R>) = (&mut rest, lodger.get());
            $body
        } else {
            in_own_frame(move || {
                let ($inner, $copy): (_, &mut Schedule<T, R>) = ($workers, &mut { *$original });
                $body
            })
        }
    };
}

#[inline(never)]
fn in_own_frame<U>(body: impl FnOnce() -> U) -> U {
    body()
}

impl<T, W: Workers> Kernels<T, Host> for W {
    fn conv_forward<const R: usize>(
        &mut self,
        plan: &ConvPlan<T, R>,
        input: &[T],
        weights: &Weights<'_, T, R>,
        output: &mut [T],
    ) -> Result<(), Error>
    where
        T: ConvElement,
    {
        T::check_sums(weights, &plan.geometry)?;
        convolve_plain(self, &plan.schedule, input, &Plain::new(weights), weights.ends(), output)
    }

    fn conv_pack<const R: usize>(
        &mut self,
        plan: &ConvPlan<T, R>,
        weights: &Weights<'_, T, R>,
        buffer: &mut [u8],
    ) -> Result<usize, Error>
    where
        T: ConvElement,
    {
        T::check_sums(weights, &plan.geometry)?;
        let start = (buffer.as_ptr().addr().wrapping_neg() % ALIGN).min(buffer.len());
        let (plain, mut buffer) = (Plain::new(weights), Scratch::new(buffer));
        if const { integer::serves::<T>() } {
            return integer::pack(&plan.schedule, &plain, buffer).map(|()| start);
        }
        let (schedule, simd) = (&plan.schedule, self.simd());
        let mut pack = || {
            plain.pack_whole(Some(&schedule.nest), simd, &mut buffer)?;
            if const { recast::serves::<T>() } {
                plain.recast::<Byte>().pack_whole(schedule.dot(), simd, &mut buffer)?;
                plain.recast::<Wide>().pack_whole(schedule.winograd(), simd, &mut buffer)
            } else {
                plain.pack_whole(schedule.winograd(), simd, &mut buffer)
            }
        };
        pack().ok_or(Error::Internal)?;
        Ok(start)
    }

    fn conv_packed<const R: usize>(
        &mut self,
        layer: &Packed<T, R, impl Storage>,
        input: &[T],
        output: &mut [T],
    ) -> Result<(), Error>
    where
        T: ConvElement,
    {
        convolve_packed(self, &layer.plan.schedule, layer, input, output)
    }

    fn conv_forward_strip<const R: usize>(
        &mut self,
        plan: &ConvPlan<T, R>,
        strip: &Axis,
        input: &[T],
        weights: &Weights<'_, T, R>,
        output: &mut [T],
    ) -> Result<(), Error>
    where
        T: ConvElement,
    {
        T::check_sums(weights, &plan.geometry)?;
        with_copy!(self, &plan.schedule, |workers, schedule| {
            schedule.narrow(&plan.geometry, strip)?;
            convolve_plain(workers, schedule, input, &Plain::new(weights), weights.ends(), output)
        })
    }

    fn conv_packed_strip<const R: usize>(
        &mut self,
        layer: &Packed<T, R, impl Storage>,
        strip: &Axis,
        input: &[T],
        output: &mut [T],
    ) -> Result<(), Error>
    where
        T: ConvElement,
    {
        with_copy!(self, &layer.plan.schedule, |workers, schedule| {
            schedule.narrow(&layer.plan.geometry, strip)?;
            convolve_packed(workers, schedule, layer, input, output)
        })
    }

    fn conv_grad_input<const R: usize>(
        &mut self,
        plan: &ConvPlan<T, R>,
        filter: &[T],
        grad_output: &[T],
        grad_input: &mut [T],
    ) -> Result<(), Error>
    where
        T: Float,
    {
        gradient(self, plan, Gradient::Input, grad_output, filter, grad_input)
    }

    fn conv_grad_filter<const R: usize>(
        &mut self,
        plan: &ConvPlan<T, R>,
        input: &[T],
        grad_output: &[T],
        grad_filter: &mut [T],
    ) -> Result<(), Error>
    where
        T: Float,
    {
        gradient(self, plan, Gradient::Filter, input, grad_output, grad_filter)
    }

    fn conv_grad_bias<const R: usize>(
        &mut self,
        plan: &ConvPlan<T, R>,
        grad_output: &[T],
        grad_bias: &mut [T],
    ) -> Result<(), Error>
    where
        T: Float,
    {
        bias::sum_channels(self, grad_output, plan.geometry.output.steps()[R - 1], grad_bias);
        Ok(())
    }
}

/// What the nests of a call have in common.
struct Call<'a, T: ConvElement> {
    kernel: Multiply<MathOf<T>>,
    input: &'a [T],
    ends: Ends<T>,
    scratch: usize,
}

/// Convolves `input` with `filter` into a gradient of `plan`.
#[cfg_attr(target_os = "none", inline(always))]
fn gradient<T: Float, const R: usize>(
    workers: &mut impl Workers,
    plan: &ConvPlan<T, R>,
    gradient: Gradient,
    input: &[T],
    filter: &[T],
    output: &mut [T],
) -> Result<(), Error> {
    with_copy!(workers, &Schedule::EMPTY, |workers, schedule| {
        schedule.lower_gradient(plan, gradient);
        convolve_plain(workers, schedule, input, &Plain::linear(filter), Ends::NONE, output)
    })
}

/// Convolves with weights that are packed into scratch, a box at a time.
#[cfg_attr(target_os = "none", inline(always))]
fn convolve_plain<T: ConvElement, const R: usize>(
    workers: &mut impl Workers,
    schedule: &Schedule<T, R>,
    input: &[T],
    weights: &Plain<'_, T>,
    ends: Ends<T>,
    output: &mut [T],
) -> Result<(), Error> {
    if const { integer::serves::<T>() } {
        let scratch = workers.scratch(schedule.scratch_len())?;
        return integer::convolve_plain(schedule, input, weights, &ends, output, scratch);
    }
    let Route::Boxes { kernel, .. } = schedule.route else { return Err(Error::Internal) };
    let call = Call { kernel, input, ends, scratch: schedule.scratch_len() };
    if const { recast::serves::<T>() } {
        if let Some(nest) = schedule.dot().filter(|_| Dot::runs_on(workers.simd())) {
            let (weights, output) = (weights.recast::<Byte>(), cast_slice_mut(output));
            return run(
                workers,
                &call.recast(),
                nest,
                Job::general,
                Source::plain(&weights),
                output,
            )
            .map(drop);
        }
        if let Some(nest) = schedule.winograd() {
            let (weights, output) = (weights.recast::<Wide>(), cast_slice_mut(output));
            return run(
                workers,
                &call.recast(),
                nest,
                Job::general,
                Source::plain(&weights),
                output,
            )
            .map(drop);
        }
    } else if let Some(nest) = schedule.winograd()
        && run(workers, &call, nest, Job::general, Source::plain(weights), output)?
    {
        return Ok(());
    }
    run(workers, &call, &schedule.nest, Job::general, Source::plain(weights), output).map(drop)
}

/// Runs every task of `nest`, and returns whether the output stands. It does not where
/// Winograd's algorithm met a NaN or an infinity, which it spreads over a whole tile.
#[inline(always)]
fn run<T: ConvElement, const R: usize>(
    workers: &mut impl Workers,
    call: &Call<'_, T>,
    nest: &Nest<[Dim; R]>,
    driver: Driver<T>,
    source: Source<'_, T>,
    output: &mut [T],
) -> Result<bool, Error> {
    let Call { kernel, input, ends, scratch } = *call;
    let (simd, width) = arch::fit::<MathOf<T>>(workers.simd(), Nest::kernel_lanes(nest));
    let job =
        Job { nest, kernel, simd, width, input, source, ends, spoiled: AtomicBool::new(false) };
    let threads = workers.threads(|| split::nanos(&job, output.len()));
    if threads > 1 {
        return split::run(workers, threads, *nest, job, scratch, output);
    }
    let scratch = workers.scratch(scratch)?;
    if !output.is_empty() {
        driver(&job, 0..nest.room.tasks, output.into(), scratch).ok_or(Error::Internal)?;
    }
    Ok(!job.spoiled.into_inner())
}

/// Convolves with the weights of `layer`, whose own schedule packs them alike.
#[inline]
fn convolve_packed<T: ConvElement, const R: usize>(
    workers: &mut impl Workers,
    schedule: &Schedule<T, R>,
    layer: &Packed<T, R, impl Storage>,
    input: &[T],
    output: &mut [T],
) -> Result<(), Error> {
    let mut bytes = layer.buffer.bytes().get(layer.start..).ok_or(Error::Misaligned)?;
    if const { integer::serves::<T>() } {
        return integer::convolve_packed(workers, schedule, (input, &layer.ends), bytes, output);
    }
    let Route::Boxes { kernel, packed_driver } = schedule.route else {
        return Err(Error::Internal);
    };
    let direct = Source::packed(&schedule.nest, &mut bytes)?;
    let call = Call { kernel, input, ends: layer.ends, scratch: schedule.packed_scratch_len() };
    if const { recast::serves::<T>() } {
        if let Some(nest) = schedule.dot() {
            let source = Source::<Byte>::packed(nest, &mut bytes)?;
            if Dot::runs_on(workers.simd()) {
                let driver = if pointwise::suits(nest) { pointwise::run } else { Job::general };
                return run(workers, &call.recast(), nest, driver, source, cast_slice_mut(output))
                    .map(drop);
            }
        }
        if let Some(nest) = schedule.winograd() {
            let (source, output) =
                (Source::<Wide>::packed(nest, &mut bytes)?, cast_slice_mut(output));
            return run(workers, &call.recast(), nest, Job::general, source, output).map(drop);
        }
    } else if let Some(nest) = schedule.winograd()
        && run(workers, &call, nest, Job::general, Source::packed(nest, &mut bytes)?, output)?
    {
        return Ok(());
    }
    run(workers, &call, &schedule.nest, packed_driver, direct, output).map(drop)
}
