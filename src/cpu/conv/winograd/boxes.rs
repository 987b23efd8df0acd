//! Takes a box into the components and out of them: straight from the caller's tensors where their
//! rows allow it, and else through a dense copy.

use core::mem::take;
use core::sync::atomic::Ordering;

use bytemuck::{Pod, try_cast, try_cast_slice, try_cast_slice_mut};

use super::super::compute::{Acc, MathOf};
use super::super::driver::Job;
use super::super::nest::Side;
use super::super::pack::{Block, Panels};
use super::super::place::Place;
use super::transform;
use crate::arch::winograd::{Folding, Gathered, Tiled};
use crate::arch::{Disjoint, Math, Simd, Stretch, WORDS};
use crate::conv::ConvElement;
use crate::cpu::walk::Walk;

/// Where a box's elements are.
#[derive(Clone, Copy)]
enum Source {
    /// In the caller's tensor, which has this origin.
    Tensor(usize),
    /// In the latest dense copy, which has this many elements in a word.
    Dense(usize),
}

impl Place<'_> {
    /// The box's tiles, with `lanes` contiguous words at each place, and the loops that repeat them.
    fn folding(&mut self, side: Side, source: Source, lanes: usize) -> Option<(Folding, Walk<'_>)> {
        let (nest, mut walk) = (self.nest, Walk::new(self.loops));
        let mut axes = [None; 2];
        let mut start = if let Source::Tensor(origin) = source { origin } else { 0 };
        for (index, (cursor, dim)) in self.cursors.iter().zip(&nest.dims).enumerate() {
            let piece = nest.piece(index, side, cursor)?;
            let (first, step) = match source {
                Source::Tensor(_) => (piece.span.start, dim.steps.get(side)),
                Source::Dense(depth) => (piece.lead, cursor.dense_step.checked_div(depth)?),
            };
            let steps = [step, cursor.steps.get(side)];
            start = start.wrapping_add(first.wrapping_mul(step));
            if let Some(fold) = nest.fold_of(index) {
                let tiles = fold.tiles(side, cursor).0;
                axes =
                    [axes[1], Some(Tiled { tiles, lead: piece.lead, len: piece.span.len, steps })];
            } else {
                walk.push(piece.span.len, steps)?;
            }
        }
        // Only inputs have no lanes, and no bias that would tell the words of a row apart.
        let len = match side {
            Side::Input => walk.take(|row| row.steps == [1, 1]).map_or(1, |row| row.count),
            _ => lanes,
        };
        let inner = axes[1]?;
        let rows = walk.take(|rows| rows.steps[1] < inner.steps[1]).unwrap_or(Stretch::ONCE);
        let axes = [axes[0].unwrap_or_else(|| Tiled::flat(walk.take_innermost())), inner];
        let component_step = self.lens.get(side);
        Some((Folding { at: [start, 0], axes, rows, len, component_step }, walk))
    }

    /// Fills the kernel's `buffer` of inputs or weights from `tensor`, where the box has this
    /// `origin` if its lanes are a contiguous panel. `copy` writes the box to a dense buffer.
    #[inline(always)]
    pub fn fill<T: ConvElement, S: Pod, U: Pod>(
        &mut self,
        simd: Simd,
        (side, tensor, origin): (Side, &[S], Option<usize>),
        buffer: &mut [U],
        copy: impl FnOnce(&mut Self, &mut [U]) -> Option<()>,
    ) -> Option<()> {
        if const { !super::serves::<T>() } || self.nest.components() == 1 {
            return copy(self, buffer);
        }
        let (spare, components) = (take(&mut self.spare), try_cast_slice_mut(buffer).ok()?);
        let lanes = <MathOf<T>>::PANEL;
        let (words, (folding, walk)) = if T::NATIVE
            && let Some(origin) = origin
            && let Some(loops) = self.folding(side, Source::Tensor(origin), lanes)
            && loops.0.len >= WORDS
        {
            (try_cast_slice(tensor).ok()?, loops)
        } else {
            copy(self, try_cast_slice_mut(spare).ok()?)?;
            (&*spare, self.folding(side, Source::Dense(<MathOf<T>>::DEPTH), lanes)?)
        };
        let kind = (side, <MathOf<T>>::FLOAT);
        walk.visit(folding.at, |at| {
            transform::spread(simd, kind, &Folding { at, ..folding }, words, components)
        })?;
        self.spare = spare;
        Some(())
    }
}

impl<T: ConvElement> Job<'_, T> {
    /// Turns the `components` of `place`'s box into outputs.
    pub fn unfold(
        &self,
        block: Block,
        place: &mut Place<'_>,
        panels: &Panels<'_, T>,
        components: &[Acc<T>],
        output: &mut Disjoint<'_, T>,
    ) -> Option<()> {
        let (components, bias) =
            (try_cast_slice(components).ok()?, try_cast_slice(panels.bias).ok()?);
        let clamp = match T::kernel_clamp(self.clamp()) {
            Some(clamp) => Some(try_cast(clamp).ok()?),
            None => None,
        };
        let gather = |(folding, walk): (Folding, Walk<'_>), mut tensor: Disjoint<'_, _>| {
            walk.visit(folding.at, |at| {
                let buffers = Gathered { components, bias, tensor: tensor.skip(0)? };
                if !transform::gather(self.simd, &Folding { at, ..folding }, buffers, clamp)? {
                    self.spoiled.store(true, Ordering::Relaxed);
                }
                Some(())
            })
        };
        if T::NATIVE && self.nest.lanes.steps.output == 1 && block.lanes.len >= WORDS {
            let source = Source::Tensor(block.origin(self.nest).output);
            return gather(place.folding(Side::Output, source, block.lanes.len)?, output.cast()?);
        }
        let (spare, lanes) = (take(&mut place.spare), self.sum_lanes(block));
        place.copying(Side::Output, 0, lanes, None)?;
        gather(place.folding(Side::Output, Source::Dense(1), lanes)?, (&mut *spare).into())?;
        self.unstage(block, place, panels, try_cast_slice(spare).ok()?, output)?;
        place.spare = spare;
        Some(())
    }
}
