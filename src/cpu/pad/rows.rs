//! Padding and its gradient one row at a time. Where there are no caches or vectors, this is as
//! quick as runs are, in less code and stack.

use super::axis::source;
use super::run::merge_all;
use crate::arch::pool::{copy, fill, spread};
use crate::error::PadKind;
use crate::{PadMode, PadPlan, Summand};

/// The axes up to the last padded one. Each index of that one stands for `cell` elements.
pub(super) struct Rows<'a> {
    input: &'a [usize],
    before: &'a [usize],
    output: &'a [usize],
    cell: usize,
    kind: Option<PadKind>,
}

impl<'a> Rows<'a> {
    #[inline]
    pub(super) fn new<T, const R: usize>(plan: &'a PadPlan<T, R>) -> Self {
        let (mut input, mut output, mut cell) = (&plan.input[..], &plan.output[..], 1);
        while let ([inputs @ .., size], [outputs @ .., padded]) = (input, output)
            && size == padded
        {
            (input, output, cell) = (inputs, outputs, cell * size);
        }
        Self { input, before: &plan.before, output, cell, kind: plan.mode.kind() }
    }

    #[inline(always)]
    pub(super) fn forward<T: Copy>(&self, mode: &PadMode<T>, input: &[T], output: &mut [T]) {
        if let &PadMode::Constant(value) = mode {
            self.frame(
                self.output.iter().take_while(|&&size| size == 1).count(),
                value,
                input,
                output,
            );
        } else {
            self.walk(0, Some(0), 0, true, &mut |from, to, len, _| {
                match (output.get_mut(to..)?.get_mut(..len)?, input.get(from?..)?) {
                    ([to], [from, ..]) => *to = *from,
                    (to, from) => copy(to, from),
                }
                Some(())
            });
        }
    }

    /// Writes a slab of `axis`, which is not empty, with `value` around it.
    #[inline(never)]
    fn frame<T: Copy>(
        &self,
        axis: usize,
        value: T,
        mut input: &[T],
        mut output: &mut [T],
    ) -> Option<()> {
        let Some(&size) = self.input.get(axis) else {
            copy(output, input);
            return Some(());
        };
        let len = input.len().checked_div(size)?;
        let padded = output.len().checked_div(*self.output.get(axis)?)?;
        let before = self.before.get(axis)? * padded;
        if axis + 1 == self.input.len() {
            fill(output.split_off_mut(..before)?, value);
            copy(output.split_off_mut(..input.len())?, input);
        } else if axis + 2 == self.input.len() {
            let before = before + self.before.get(axis + 1)? * self.cell;
            fill(output.split_off_mut(..before)?, value);
            let rows = output.split_off_mut(..(size - 1) * padded + len)?;
            spread(rows, input, [size, len, padded - len], value)?;
        } else {
            fill(output.split_off_mut(..before)?, value);
            for _ in 0..size {
                self.frame(
                    axis + 1,
                    value,
                    input.split_off(..len)?,
                    output.split_off_mut(..padded)?,
                )?;
            }
        }
        fill(output, value);
        Some(())
    }

    pub(super) fn grad<T: Summand>(&self, grad_output: &[T], totals: &mut [T::Total]) {
        self.walk(0, Some(0), 0, true, &mut |from, to, len, first| {
            let (totals, terms) =
                (totals.get_mut(from?..)?.get_mut(..len)?, grad_output.get(to..)?);
            if first {
                merge(totals, terms, |_, term| term.to_total());
            } else {
                merge(totals, terms, |total, term| T::add_totals(total, term.to_total()));
            }
            Some(())
        });
    }

    /// Visits `(from, to, len, interior)` for each piece of slab `to` of `axis`, which is a copy of
    /// input slab `from`, or constant. An element's copy in the interior comes first.
    fn walk(
        &self,
        axis: usize,
        from: Option<usize>,
        to: usize,
        interior: bool,
        visit: &mut impl FnMut(Option<usize>, usize, usize, bool) -> Option<()>,
    ) {
        let cell = self.cell;
        let (Some(&size), Some(&before), Some(&padded)) =
            (self.input.get(axis), self.before.get(axis), self.output.get(axis))
        else {
            visit(from, to, cell, interior);
            return;
        };
        let (from, to, last) =
            (from.map(|from| from * size), to * padded, axis + 1 == self.input.len());
        if last {
            visit(from.map(|from| from * cell), (to + before) * cell, size * cell, interior);
        } else {
            for index in 0..size {
                self.walk(
                    axis + 1,
                    from.map(|from| from + index),
                    to + before + index,
                    interior,
                    visit,
                );
            }
        }
        for border in 0..padded - size {
            let index = if border < before { border } else { border + size };
            let from = from.and_then(|from| Some(from + source(self.kind, size, before, index)?));
            if last {
                visit(from.map(|from| from * cell), (to + index) * cell, cell, false);
            } else {
                self.walk(axis + 1, from, to + index, false, visit);
            }
        }
    }
}

/// [`merge_all`], without a call for a single element.
#[inline(always)]
fn merge<A: Copy, B: Copy>(to: &mut [A], from: &[B], merge: impl Fn(A, B) -> A) {
    match (to, from) {
        ([to], [from, ..]) => *to = merge(*to, *from),
        (to, from) => merge_all(to, from, merge),
    }
}

/// No hosted target comes here through the public interface.
#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Pad, Reference, View, ViewMut};

    #[test]
    fn rows_match_the_reference() {
        let rng = &mut fastrand::Rng::with_seed(1);
        let values: [i32; 1000] = core::array::from_fn(|_| rng.i32(..));
        let modes = [
            PadMode::Constant(7),
            PadMode::Edge,
            PadMode::Reflect,
            PadMode::Symmetric,
            PadMode::Wrap,
        ];
        for mode in modes.into_iter().cycle().take(1000) {
            let input = [(); 3].map(|()| rng.usize(1..=4));
            let padding = [(); 3].map(|()| [(); 2].map(|()| rng.isize(-3..=3).max(0)));
            let Ok(plan) = Pad::new(input, padding, mode).try_plan() else { continue };
            let (rows, output) = (Rows::new(&plan), plan.output_shape());
            let (x, dy) = (&values[..plan.input_len()], &values[..plan.output_len()]);
            let [mut got, mut expected] = [[-1; 1000]; 2];

            rows.forward(&mode, x, &mut got[..dy.len()]);
            let y = ViewMut::new(&mut expected[..dy.len()], output);
            plan.forward(&mut Reference, View::new(x, input), y).unwrap();
            assert_eq!(got, expected, "{plan:?}");

            rows.grad(dy, &mut got[..x.len()]);
            let dx = ViewMut::new(&mut expected[..x.len()], input);
            plan.grad_input(&mut Reference, View::new(dy, output), dx).unwrap();
            assert_eq!(got, expected, "{plan:?}");
        }
    }
}
