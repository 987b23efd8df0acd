//! Convolution on the CPU. Both gradients are forward convolutions, so one driver runs them all.
//!
//! [`nest`] turns a geometry into strided loops, and [`tiling`] cuts them into boxes that fit the
//! scratch. [`call`] picks among the nests of a [`schedule`], of which [`recast`] plans those in
//! other arithmetic. For each box, [`driver`] has the weights packed by [`pack`] and the inputs copied
//! by [`stage`] where that is needed; [`region`] then hands the micro-kernel the outputs that read the
//! same taps. [`winograd`] transforms the same boxes on their way in and out, and [`split`] shares
//! them out among threads. [`pointwise`] and [`small`] are shorter drivers for layers of one region.
//! Integers on a microcontroller go from the nest to [`integer`].

mod bias;
mod call;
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
mod small;
mod split;
mod stage;
mod tiling;
mod winograd;

pub use compute::Compute;
pub(crate) use nest::Gradient;
pub(crate) use schedule::Schedule;

use super::scratch::{ALIGN, Scratch};
use super::workers::Workers;
use crate::arch::{HOSTED, Lodger, Singles};
use crate::backend::Host;
use crate::conv::{ConvElement, ConvPlan, Ends, Kernels, Packed, Storage, Weights};
use crate::element::Float;
use crate::error::Error;
use crate::window::Axis;
use call::{convolve_packed, convolve_plain};
use pack::Plain;
use recast::{Byte, Raw, Wide};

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
                if const { Singles::EXISTS } && schedule.nest.depthwise {
                    return plain.recast::<Raw>()?.pack_whole(schedule.dot(), simd, &mut buffer);
                }
                plain.recast::<Byte>()?.pack_whole(schedule.dot(), simd, &mut buffer)?;
                plain.recast::<Wide>()?.pack_whole(schedule.winograd(), simd, &mut buffer)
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
