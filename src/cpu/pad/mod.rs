//! Padding and its gradient.
//!
//! [`axis`] describes both as runs of equally spaced pieces, [`run`] has the one kernel that moves
//! such a run, and [`forward`] and [`grad`] order the runs so that each block is in cache. Tiny
//! tensors would not repay that work and use a [`table`]; microcontrollers go by [`rows`].

mod axis;
mod forward;
mod grad;
mod rows;
pub(super) mod run;
#[cfg(feature = "std")]
mod split;
mod table;

use super::Cpu;
use super::workers::Workers;
use crate::arch::HOSTED;
use crate::pad::Kernels;
use crate::{Error, Host, PadMode, PadPlan, Summand};
use axis::{Axis, axes};
use forward::Forward;
use grad::Grad;
use rows::Rows;
use table::TINY;

impl<T> Kernels<T, Host> for Cpu<'_> {
    fn pad<const R: usize>(
        &mut self,
        plan: &PadPlan<T, R>,
        input: &[T],
        output: &mut [T],
    ) -> Result<(), Error>
    where
        T: Copy,
    {
        forward(plan, input, output);
        Ok(())
    }

    fn pad_grad_input<const R: usize>(
        &mut self,
        plan: &PadPlan<T, R>,
        grad_output: &[T],
        grad_input: &mut [T],
    ) -> Result<(), Error>
    where
        T: Summand,
    {
        grad(self, plan, grad_output, grad_input);
        Ok(())
    }
}

/// Pads on the calling thread, so `T` need not be `Send` or `Sync`.
#[inline(always)]
fn forward<T: Copy, const R: usize>(plan: &PadPlan<T, R>, input: &[T], output: &mut [T]) {
    if let (&PadMode::Constant(value), []) = (&plan.mode, input) {
        output.fill(value);
    } else if !HOSTED {
        Rows::new(plan).forward(&plan.mode, input, output);
    } else if output.len() <= TINY {
        table::forward(plan, input, output);
    } else {
        let forward = Forward { mode: &plan.mode };
        forward.slabs(axes(plan, &mut [Axis::default(); R]), 1, input, output);
    }
}

#[inline(always)]
fn grad<T: Summand, const R: usize>(
    workers: &mut impl Workers,
    plan: &PadPlan<T, R>,
    grad_output: &[T],
    grad_input: &mut [T],
) {
    let grad = Grad { kind: plan.mode.kind(), grad_output };
    let widens = size_of::<T>() < size_of::<T::Total>();
    if HOSTED && grad_output.len() <= TINY {
        table::grad(plan, grad_output, grad_input);
    } else if widens {
        grad.widened(workers, plan, grad_input);
    } else if let Ok(totals) = bytemuck::try_cast_slice_mut(grad_input) {
        if HOSTED {
            grad.in_place(workers, plan, totals);
        } else {
            Rows::new(plan).grad(grad_output, totals);
        }
    }
}
