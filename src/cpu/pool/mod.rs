//! Pooling in any rank and layout, with no scratch.
//!
//! [`patches`] cuts the written tensor into *patches*, in each of which every output has the same
//! taps, so no kernel knows about padding. [`blocks`] cuts a patch into *blocks* of outputs that fit
//! in registers. A kernel in [`max`], [`avg`] or [`avg_grad`] folds the taps of one block, and the
//! other passes of a maximum follow its [`winners`]. Where it pays, [`separable`] splits a forward
//! pass into two stages of such patches, and [`deep`] reads a global average in the order of memory.
//! A pass writes a chunk of its tensor, from a `start` on; [`split`] chooses the chunks.
//! Microcontrollers and tiny tensors have a shorter way for the usual forward passes: [`image`].

mod avg;
mod avg_grad;
mod blocks;
mod deep;
mod image;
mod lanes;
mod leaders;
mod loops;
mod max;
mod patches;
mod saved;
mod separable;
mod split;
mod sums;
mod taps;
mod track;
mod winners;

use core::convert::identity;

use super::workers::Workers;
use crate::error::Error;
use crate::pool::{ArgmaxIndex, AvgPoolPlan, Kernels, MaxPoolPlan, PoolElement};
use crate::{Float, Host};
use image::Image;
use saved::Saved;
use separable::Separable;
use track::Direction::{Backward, Forward};

impl<T, W: Workers> Kernels<T, Host> for W {
    fn max_pool<const R: usize>(
        &mut self,
        plan: &MaxPoolPlan<T, R>,
        input: &[T],
        output: &mut [T],
    ) -> Result<(), Error>
    where
        T: PoolElement,
    {
        if Image::pays(plan.axes(), input.len())
            && let Some(image) = Image::of::<T, R>(plan.axes(), false)
        {
            return image.pool::<T, false>(input, output);
        }
        let (simd, axes) = (self.simd(), plan.axes());
        let stages = Separable::choose::<T>(axes, plan.row_axis());
        let unit = stages.as_ref().map_or(1, Separable::row_len);
        split::patches(self, axes, Forward, unit, output, |start, output| {
            max::forward(simd, axes, stages.as_ref(), input, start, output);
        });
        Ok(())
    }

    fn max_pool_argmax<I: ArgmaxIndex, const R: usize>(
        &mut self,
        plan: &MaxPoolPlan<T, R>,
        input: &[T],
        output: &mut [T],
        argmax: &mut [I],
    ) -> Result<(), Error>
    where
        T: PoolElement,
    {
        let (simd, axes) = (self.simd(), plan.axes());
        split::patches_of_both(self, axes, output, argmax, |start, output, argmax| {
            winners::argmax(simd, axes, input, start, output, argmax);
        });
        saved::count_from_samples(self, plan.sample_lens(), argmax);
        Ok(())
    }

    fn max_pool_grad<const R: usize>(
        &mut self,
        plan: &MaxPoolPlan<T, R>,
        input: &[T],
        grad_output: &[T],
        grad_input: &mut [T],
    ) -> Result<(), Error>
    where
        T: Float,
    {
        let (simd, axes) = (self.simd(), plan.axes());
        let threads = split::threads::<T>(self, axes);
        split::shares(self, threads, grad_input, |start, grad_input| {
            winners::grad_input(simd, axes, input, grad_output, start, grad_input);
        });
        Ok(())
    }

    fn max_pool_grad_argmax<I: ArgmaxIndex, const R: usize>(
        &mut self,
        plan: &MaxPoolPlan<T, R>,
        argmax: &[I],
        grad_output: &[T],
        grad_input: &mut [T],
    ) -> Result<(), Error>
    where
        T: Float,
    {
        let saved = Saved::check(self.simd(), plan.sample_lens(), argmax)?;
        let threads = split::scatter_threads(self, plan.axes(), plan.row_axis(), argmax.len());
        split::shares(self, threads, grad_input, |start, grad_input| {
            saved.scatter(grad_output, start, grad_input);
        });
        Ok(())
    }

    fn max_pool_grad_grad<const R: usize>(
        &mut self,
        plan: &MaxPoolPlan<T, R>,
        input: &[T],
        grad_grad_input: &[T],
        grad_grad_output: &mut [T],
    ) -> Result<(), Error>
    where
        T: Float,
    {
        let (simd, axes) = (self.simd(), plan.axes());
        split::patches(self, axes, Forward, 1, grad_grad_output, |start, output| {
            winners::grad_grad(simd, axes, input, grad_grad_input, start, output);
        });
        Ok(())
    }

    fn max_pool_grad_grad_argmax<I: ArgmaxIndex, const R: usize>(
        &mut self,
        plan: &MaxPoolPlan<T, R>,
        argmax: &[I],
        grad_grad_input: &[T],
        grad_grad_output: &mut [T],
    ) -> Result<(), Error>
    where
        T: Float,
    {
        let saved = Saved::check(self.simd(), plan.sample_lens(), argmax)?;
        let threads = self.threads(|| split::nanos_to_index(argmax.len()));
        self.chunks(threads, grad_grad_output, identity, |start, output| {
            saved.gather(grad_grad_input, start, output);
        });
        Ok(())
    }

    fn avg_pool<const R: usize>(
        &mut self,
        plan: &AvgPoolPlan<T, R>,
        input: &[T],
        output: &mut [T],
    ) -> Result<(), Error>
    where
        T: PoolElement,
    {
        if Image::pays(plan.axes(), input.len())
            && let Some(image) = Image::of::<T, R>(plan.axes(), plan.counts_padding())
        {
            return image.pool::<T, true>(input, output);
        }
        let (simd, stages) = (self.simd(), Separable::choose::<T>(plan.axes(), plan.row_axis()));
        let unit = stages.as_ref().map_or(1, Separable::row_len);
        split::patches(self, plan.axes(), Forward, unit, output, |start, output| {
            avg::forward(simd, plan, stages.as_ref(), input, start, output);
        });
        Ok(())
    }

    fn avg_pool_grad<const R: usize>(
        &mut self,
        plan: &AvgPoolPlan<T, R>,
        grad_output: &[T],
        grad_input: &mut [T],
    ) -> Result<(), Error>
    where
        T: Float,
    {
        let simd = self.simd();
        split::patches(self, plan.axes(), Backward, 1, grad_input, |start, grad_input| {
            avg_grad::grad_input(simd, plan, grad_output, start, grad_input);
        });
        Ok(())
    }
}
