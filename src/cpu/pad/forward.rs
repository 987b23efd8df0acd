//! Padding: for each block of slabs, copy the interior, then fill each axis's padding from the
//! output itself, the innermost axis first.
//!
//! Within a block, an inner axis is filled for all rows alike, even for those in the padding of an
//! outer axis, which overwrites them afterwards. That keeps runs long where rows are short.

use super::axis::{Axis, copies, source};
use super::run::{Run, copy};
use crate::PadMode;
use crate::arch::pool::Loop;
use crate::error::PadKind;
use crate::window::nonzero;

/// The bytes of output in a block, which stays in cache until its padding is filled.
const BLOCK: usize = 24 << 10;

/// The fewest elements in a [`Row`], which takes a call to copy.
const LONG_ROW: usize = 32;

pub(super) struct Forward<'a, T> {
    pub mode: &'a PadMode<T>,
}

impl<T: Copy> Forward<'_, T> {
    /// Pads `slabs` whole slabs of the first axis. They do not depend on each other.
    pub(super) fn slabs(
        &self,
        axes: &[Axis],
        slabs: usize,
        mut input: &[T],
        mut output: &mut [T],
    ) -> Option<()> {
        let most = BLOCK / nonzero(size_of::<T>());
        let (axis, inner) = match axes {
            [axis, inner @ ..] if output.len() > most => (axis, inner),
            _ => {
                self.block(axes, slabs, input, output);
                return Some(());
            }
        };
        let fit = most / nonzero(axis.output_slab());
        let mut left = slabs;
        while left > 0 {
            let count = left.min(nonzero(fit));
            left -= count;
            let source = input.split_off(..count * axis.input_slab())?;
            let block = output.split_off_mut(..count * axis.output_slab())?;
            if fit > 0 || !inner.iter().any(Axis::is_padded) {
                self.block(axes, count, source, block);
            } else {
                let interior = block
                    .get_mut(axis.before * axis.output_step..)?
                    .get_mut(..axis.size * axis.output_step)?;
                self.slabs(inner, axis.size, source, interior);
                self.fill(axis, 1, block);
            }
        }
        Some(())
    }

    fn block(&self, axes: &[Axis], count: usize, input: &[T], output: &mut [T]) {
        let (read, write) =
            axes.first().map_or((1, 1), |axis| (axis.input_slab(), axis.output_slab()));
        let slabs = Run { from: 0, to: 0, len: 1, walk: Loop { count, read, write } };
        let row = axes.last().and_then(|axis| Row::of(axis, self.mode.kind()?));
        copies(axes, None, &slabs, true, &mut |run, _| match &row {
            Some(row) => _ = row.pad_each(run, input, output),
            None => run.apply((&mut *output, input), copy),
        });
        let unfilled = axes.iter().rev().skip(usize::from(row.is_some()));
        for axis in unfilled.filter(|axis| axis.is_padded()) {
            self.fill(axis, output.len() / nonzero(axis.output_slab()), output);
        }
    }

    /// Writes the padding of `axis` in its `count` slabs in `block`.
    #[inline(never)]
    pub(super) fn fill(&self, axis: &Axis, count: usize, block: &mut [T]) {
        let (step, slab) = (axis.output_step, axis.output_slab());
        let walk = Loop { count, read: slab, write: slab };
        if let &PadMode::Constant(value) = self.mode {
            for (start, len) in [(0, axis.before), (axis.before + axis.size, axis.after)] {
                if len > 0 {
                    let run = Run { from: 0, to: start * step, len: len * step, walk };
                    run.apply((&mut *block, &[(); usize::MAX][..]), move |_, ()| value);
                }
            }
        } else if let Some(kind) = self.mode.kind() {
            for run in axis.borders(kind) {
                let run = Run { from: axis.before + run.from, ..run }.scaled(step, step);
                run.repeated(walk).for_each(|run| run.apply(&mut *block, copy));
            }
        }
    }
}

/// A long innermost axis with little padding, which is written while the copy waits for memory.
struct Row {
    before: usize,
    /// The indices `[from, to]` of the padding.
    ends: heapless::Vec<[usize; 2], 8>,
}

impl Row {
    #[inline]
    fn of(&Axis { size, before, after, .. }: &Axis, kind: PadKind) -> Option<Self> {
        let mut ends = heapless::Vec::new();
        if size < LONG_ROW || !(1..=ends.capacity()).contains(&(before + after)) {
            return None;
        }
        for to in (0..before).chain(before + size..before + size + after) {
            ends.push([source(Some(kind), size, before, to)?, to]).ok()?;
        }
        Some(Self { before, ends })
    }

    /// Writes the padded row around each piece of `interiors`.
    fn pad_each<T: Copy>(&self, interiors: &Run, input: &[T], output: &mut [T]) -> Option<()> {
        for (from, to) in interiors.pieces() {
            let input = input.get(from..)?.get(..interiors.len)?;
            let row = output.get_mut(to - self.before..)?;
            row.get_mut(self.before..)?.get_mut(..input.len())?.copy_from_slice(input);
            for &[from, to] in &self.ends {
                *row.get_mut(to)? = *input.get(from)?;
            }
        }
        Some(())
    }
}
