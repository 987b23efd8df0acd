//! The gradient of padding, one contiguous part of the input gradient at a time: take the part's
//! copy in the interior, then add its copies in the padding while it is in cache.
//!
//! The parts depend on the shapes alone, and not on each other. Elements that are summed in a wider
//! type keep a part's totals on the stack.

use super::axis::{Axis, axes, copies};
use super::run::{Run, merge_all};
use crate::arch::HOSTED;
use crate::arch::pool::Loop;
use crate::cpu::workers::{Workers, nanos_to_move};
use crate::error::PadKind;
use crate::window::nonzero;
use crate::{PadPlan, Summand};

/// The bytes in a part, which stays in cache until all its copies are added.
const PART: usize = 24 << 10;

/// The totals in a part that is kept on the stack.
const TILE: usize = if HOSTED { 1024 } else { 16 };

pub(super) struct Grad<'a, T> {
    pub kind: Option<PadKind>,
    pub grad_output: &'a [T],
}

impl<T: Summand> Grad<'_, T> {
    /// For elements that are their own totals.
    pub(super) fn in_place<const R: usize>(
        &self,
        workers: &mut impl Workers,
        plan: &PadPlan<T, R>,
        totals: &mut [T::Total],
    ) {
        let most = PART / nonzero(size_of::<T>());
        each_chunk(workers, plan, most, totals, |axes, chunk| {
            each_part(axes, most, chunk, |axes, part| self.sum(axes, part));
        });
    }

    /// For elements that are summed in a wider type and rounded once.
    pub(super) fn widened<const R: usize>(
        &self,
        workers: &mut impl Workers,
        plan: &PadPlan<T, R>,
        grad_input: &mut [T],
    ) {
        each_chunk(workers, plan, TILE, grad_input, |axes, chunk| {
            let mut tile = [T::Total::default(); TILE];
            each_part(axes, TILE, chunk, |axes, part| {
                self.sum(axes, &mut tile);
                merge_all(part, &tile, |_, total| T::from_total(total));
            });
        });
    }

    fn sum(&self, axes: &[Axis], totals: &mut [T::Total]) {
        let whole = Run { from: 0, to: 0, len: 1, walk: Loop::ONCE };
        copies(axes, self.kind, &whole, true, &mut |run, first| {
            let (run, ends) = (run.transposed(), (&mut *totals, self.grad_output));
            if first {
                run.apply(ends, |_, term: T| term.to_total());
            } else {
                run.apply(ends, |total, term: T| T::add_totals(total, term.to_total()));
            }
        });
    }
}

/// Hands the threads chunks of whole parts, each with axes that start at its first part.
#[inline(always)]
fn each_chunk<T: Copy, U: Send, const R: usize>(
    workers: &mut impl Workers,
    plan: &PadPlan<T, R>,
    most: usize,
    input: &mut [U],
    visit: impl Fn(&mut [Axis], &mut [U]) + Sync,
) {
    let threads =
        workers.threads(|| nanos_to_move::<T>(plan.output_len().saturating_add(input.len())));
    let mut room = [Axis::default(); R];
    let whole = axes(plan, &mut room);
    if threads <= 1 {
        return visit(whole, input);
    }
    let first = |axis: &Axis, offset: usize| {
        let index = offset / nonzero(axis.input_step) % nonzero(axis.size);
        index - index % width(axis, most)
    };
    let cut = |offset| whole.iter().map(|axis| first(axis, offset) * axis.input_step).sum();
    workers.chunks(threads, input, cut, |offset, chunk| {
        let mut room = [Axis::default(); R];
        for (own, axis) in room.iter_mut().zip(&*whole) {
            *own = Axis { start: first(axis, offset), ..*axis };
        }
        visit(room.get_mut(..whole.len()).unwrap_or_default(), chunk);
    });
}

/// The indices of `axis` in a part of at most `most` elements.
#[inline(always)]
fn width(axis: &Axis, most: usize) -> usize {
    nonzero(most / nonzero(axis.input_step))
}

/// Cuts `input` into parts of at most `most` elements, and visits each with `axes` narrowed to it.
#[inline(always)]
fn each_part<U>(
    axes: &mut [Axis],
    most: usize,
    mut input: &mut [U],
    mut visit: impl FnMut(&[Axis], &mut [U]),
) {
    if axes.first().is_none_or(|axis| axis.input_slab() <= most) {
        return visit(axes, input);
    }
    axes.iter_mut().for_each(|axis| axis.end = axis.size.min(axis.start + width(axis, most)));
    while let Some(part) =
        input.split_off_mut(..axes.iter().map(|axis| axis.end - axis.start).product())
    {
        visit(axes, part);
        for axis in axes.iter_mut().rev().filter(|axis| axis.input_slab() > most) {
            axis.start = if axis.end < axis.size { axis.end } else { 0 };
            axis.end = axis.size.min(axis.start + width(axis, most));
            if axis.start > 0 {
                break;
            }
        }
    }
}
