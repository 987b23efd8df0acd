//! Winograd's minimal filtering, along one or two dims.
//!
//! Along a folded dim, `m` outputs of `r` taps read `m + r - 1 = 6` inputs. Transforming the
//! inputs and the taps into six components each leaves one product a component, in place of `m·r`
//! in all. What remains of the convolution is the same nest with one tap a phase along that dim, so
//! the direct driver runs it, once for each component, on boxes that are transformed in scratch.
//!
//! A forward pass has few taps and cuts its outputs into tiles. A filter gradient has few outputs
//! and cuts its taps into tiles, which it sums over.

mod floats;
mod fold;
mod integers;
mod plan;
mod transform;

use bytemuck::{Pod, try_cast, try_cast_slice, try_cast_slice_mut};

pub use fold::Fold;
pub use plan::plan;

use super::compute::{Acc, MathOf};
use super::nest::{Nest, Side};
use super::place::Place;
use crate::arch::{self, HOSTED, Math, Simd, Word};
use crate::conv::ConvElement;
use transform::{POINTS, Transforms};

/// A third fold would make the weights eight times larger.
pub const MOST_FOLDS: usize = if HOSTED { 2 } else { 0 };

/// Whether `T`'s kernel takes what the transforms give, on a target with room for them: `f32`, or
/// pairs of 16-bit integers.
pub const fn serves<T: ConvElement>() -> bool {
    let (weight, weights) =
        (size_of::<<MathOf<T> as Math>::Weight>(), size_of::<<MathOf<T> as Math>::Weights>());
    HOSTED && weight > 1 && weights == size_of::<Word>()
}

fn transforms<T: ConvElement>() -> &'static Transforms {
    if const { <MathOf<T>>::FLOAT } { &transform::FLOATS } else { &transform::INTEGERS }
}

impl Nest {
    pub const fn fold_of(&self, dim: usize) -> Option<&Fold> {
        const_for!(index in 0..MOST_FOLDS => {
            if let Some(fold) = &self.folds[index] && fold.dim == dim {
                return Some(fold);
            }
        });
        None
    }

    /// How many convolutions the folds leave: 1 for the direct sum.
    pub const fn components(&self) -> usize {
        let mut components = 1;
        const_for!(index in 0..MOST_FOLDS => {
            components *= if self.folds[index].is_some() { POINTS } else { 1 };
        });
        components
    }

    /// The multiples in which boxes may cut the taps or the outputs of `dim`.
    pub const fn grain(&self, dim: usize, side: Side) -> usize {
        if let Some(fold) = self.fold_of(dim) { fold.period(side) } else { 1 }
    }

    /// The words that it takes to transform a whole panel.
    pub const fn packing_spare(&self) -> usize {
        if self.components() > 1 { self.packed_taps().saturating_mul(f32::PANEL) } else { 0 }
    }
}

impl Place<'_> {
    /// Fills the kernel's `buffer` of inputs or weights. `copy` writes the caller's elements to a
    /// dense buffer and returns its length, and the folds then transform them.
    #[inline(always)]
    pub fn fill<T: ConvElement, U: Pod>(
        &mut self,
        simd: Simd,
        side: Side,
        buffer: &mut [U],
        copy: impl FnOnce(&mut Self, &mut [U]) -> Option<usize>,
    ) -> Option<()> {
        if const { !serves::<T>() } {
            return copy(self, buffer).map(drop);
        }
        let spare = core::mem::take(&mut self.spare);
        // Each pass changes buffers, and the last must end in the kernel's.
        let (mut from, mut to) = (try_cast_slice_mut(buffer).ok()?, &mut *spare);
        if self.nest.components() == POINTS {
            (from, to) = (to, from);
        }
        let depth = <MathOf<T>>::DEPTH;
        let mut len = copy(self, try_cast_slice_mut(from).ok()?)? / depth;
        for fold in self.nest.folds.iter().flatten() {
            let cursor = self.cursors.get(fold.dim)?;
            let (tiles, inner) = (fold.tiles(side, cursor).0, cursor.dense_step / depth);
            len = (transforms::<T>().spread)(simd, side, tiles, inner, from.get(..len)?, to)?;
            (from, to) = (to, from);
        }
        self.spare = spare;
        Some(())
    }
}

/// Turns the components in `sums` into outputs with their bias, laid out as `place`'s latest copy.
/// Floats are clamped too. Returns the outputs, and whether all were finite.
pub fn finish<'a, T: ConvElement>(
    simd: Simd,
    place: &Place<'_>,
    sums: &'a mut [Acc<T>],
    spare: &'a mut [Word],
    bias: &[Acc<T>],
    clamp: [T; 2],
) -> Option<(&'a mut [Acc<T>], bool)> {
    let (mut len, mut from, mut to) = (sums.len(), try_cast_slice_mut(sums).ok()?, spare);
    let folds = place.nest.folds.iter().flatten();
    for fold in folds.clone().rev() {
        let cursor = place.cursors.get(fold.dim)?;
        let (tiles, _) = fold.tiles(Side::Output, cursor);
        len = (transforms::<T>().gather)(simd, tiles, cursor.dense_step, from.get(..len)?, to)?;
        (from, to) = (to, from);
    }
    let outputs = from.get_mut(..len)?;
    let finite = match T::kernel_clamp(clamp) {
        Some(clamp) => {
            let (outputs, bias) = (try_cast_slice_mut(outputs).ok()?, try_cast_slice(bias).ok()?);
            arch::settle(simd, outputs, bias, try_cast(clamp).ok()?)
        }
        None => {
            let (outputs, bias) = (try_cast_slice_mut(outputs).ok()?, try_cast_slice(bias).ok()?);
            integers::settle(simd, outputs, bias, folds.count() as u32);
            true
        }
    };
    Some((try_cast_slice_mut(outputs).ok()?, finite))
}
