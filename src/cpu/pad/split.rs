//! Padding on several threads. Unlike every other operation, it takes elements that may not be
//! `Send` or `Sync`, so here the two back ends part ways.

use super::axis::{Axis, axes};
use super::forward::Forward;
use super::{forward, grad};
use crate::cpu::Threads;
use crate::cpu::workers::{Workers, nanos_to_move};
use crate::pad::Kernels;
use crate::window::nonzero;
use crate::{Error, Host, PadPlan, Summand};

impl<T: Send + Sync> Kernels<T, Host> for Threads<'_> {
    fn pad<const R: usize>(
        &mut self,
        plan: &PadPlan<T, R>,
        input: &[T],
        output: &mut [T],
    ) -> Result<(), Error>
    where
        T: Copy,
    {
        if input.is_empty()
            || count_threads::<T>(self, input.len().saturating_add(output.len())) <= 1
        {
            forward(plan, input, output);
            return Ok(());
        }
        let forward = Forward { mode: &plan.mode };
        slab::<T, R>(self, &forward, axes(plan, &mut [Axis::default(); R]), input, output)
            .ok_or(Error::Internal)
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

/// The threads for reading and writing `len` elements.
fn count_threads<T>(workers: &Threads<'_>, len: usize) -> usize {
    workers.threads(|| nanos_to_move::<T>(len))
}

/// Pads one slab of the first axis. The threads share its interior, and then the calling thread
/// fills its padding.
fn slab<T: Copy + Send + Sync, const R: usize>(
    workers: &mut Threads<'_>,
    forward: &Forward<'_, T>,
    axes: &[Axis],
    input: &[T],
    output: &mut [T],
) -> Option<()> {
    let Some((axis, inner)) = axes.split_first() else {
        return forward.slabs(axes, 1, input, output);
    };
    let (threads, step) =
        (count_threads::<T>(workers, input.len() + output.len()), nonzero(axis.output_step));
    let interior = output.get_mut(axis.before * step..)?.get_mut(..axis.size * step)?;
    let uneven = axis.size < 2 * threads && !axis.size.is_multiple_of(threads);
    if uneven && count_threads::<T>(workers, axis.input_step + step) >= threads.min(axis.size) {
        for (input, output) in input.chunks(nonzero(axis.input_step)).zip(interior.chunks_mut(step))
        {
            slab::<T, R>(workers, forward, inner, input, output)?;
        }
    } else {
        workers.chunks(
            threads,
            interior,
            |offset| offset - offset % step,
            |offset, output| {
                let (first, size) = (offset / step, output.len() / step);
                let mut own = [Axis { size, before: 0, after: 0, end: size, ..*axis }; R];
                own.iter_mut().skip(1).zip(inner).for_each(|(own, axis)| *own = *axis);
                let input = input.get(first * axis.input_step..(first + size) * axis.input_step);
                if let Some((own, input)) = own.get(..axes.len()).zip(input) {
                    forward.slabs(own, 1, input, output);
                }
            },
        );
    }
    forward.fill(axis, 1, output);
    Some(())
}
