//! Winograd's minimal filtering, along one or two dims.
//!
//! Along a folded dim, `m` outputs of `r` taps read `m + r - 1 = 6` inputs. Transforming the
//! inputs and the taps into six components each leaves one product a component, in place of `m·r`
//! in all. What remains of the convolution is the same nest with one tap a phase along that dim, so
//! the direct driver runs it, once for each component, on the components of each box.
//!
//! A forward pass has few taps and cuts its outputs into tiles. A filter gradient has few outputs
//! and cuts its taps into tiles, which it sums over.

mod boxes;
mod floats;
mod fold;
mod integers;
mod plan;
mod transform;

pub use fold::Fold;
pub use plan::plan;

use super::compute::MathOf;
use super::nest::{Nest, Side};
use crate::arch::winograd::POINTS;
use crate::arch::{HOSTED, Math, Word};
use crate::conv::ConvElement;

/// A third fold would make the weights eight times larger.
pub const MOST_FOLDS: usize = if HOSTED { 2 } else { 0 };

/// Whether `T`'s kernel takes what the transforms give, on a target with room for them: `f32`, or
/// pairs of 16-bit integers.
pub const fn serves<T: ConvElement>() -> bool {
    let (weight, weights) =
        (size_of::<<MathOf<T> as Math>::Weight>(), size_of::<<MathOf<T> as Math>::Weights>());
    HOSTED && weight > 1 && weights == size_of::<Word>()
}

impl Nest {
    #[inline]
    pub const fn fold_of(&self, dim: usize) -> Option<&Fold> {
        const_for!(index in 0..MOST_FOLDS => {
            if let Some(fold) = &self.folds[index] && fold.dim == dim {
                return Some(fold);
            }
        });
        None
    }

    /// How many convolutions the folds leave: 1 for the direct sum.
    #[inline]
    pub const fn components(&self) -> usize {
        let mut components = 1;
        const_for!(index in 0..MOST_FOLDS => {
            components *= if self.folds[index].is_some() { POINTS } else { 1 };
        });
        components
    }

    /// How far apart components of `len` elements lie, of which `line` fill a cache line. The
    /// transforms touch them all at once, so an even number of lines would crowd a few of the cache's sets.
    #[inline]
    pub const fn component_step(&self, len: usize, line: usize) -> usize {
        if self.components() > 1 { (len.div_ceil(line) | 1).saturating_mul(line) } else { len }
    }

    /// The multiples in which boxes may cut the taps or the outputs of `dim`.
    #[inline]
    pub const fn grain(&self, dim: usize, side: Side) -> usize {
        if let Some(fold) = self.fold_of(dim) { fold.period(side) } else { 1 }
    }

    /// The most real taps that `taps` of a component stand for.
    pub const fn unfolded_taps(&self, mut taps: usize) -> usize {
        const_for!(index in 0..MOST_FOLDS => {
            if let Some(fold) = &self.folds[index] {
                taps = taps.saturating_mul(fold.size(Side::Filter));
            }
        });
        taps
    }

    /// The words that it takes to pack a whole panel.
    pub const fn packing_spare(&self) -> usize {
        if self.components() > 1 {
            self.unfolded_taps(self.room.window).saturating_mul(f32::PANEL)
        } else {
            0
        }
    }
}
