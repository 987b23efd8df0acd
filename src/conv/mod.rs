//! Convolution: the builder, the geometry that it works out, and the plan that checks each call.

mod builder;
mod element;
mod geometry;
mod layout;
mod packed;
mod plan;
mod quantize;
mod rows;
mod weights;

pub use builder::{Algorithm, Conv};
pub use element::ConvElement;
pub use geometry::ConvGeometry;
pub(crate) use geometry::Operand;
pub use layout::Layout;
pub use packed::{Aligned, Packed, Storage, StorageMut};
pub use plan::ConvPlan;
pub use quantize::QuantBuffers;
pub use weights::Weights;
pub(crate) use weights::{Ends, Scaling};

use crate::backend::Memory;
use crate::element::Float;
use crate::error::Error;
use crate::window::Axis;

/// What a back end does for convolutions. The plan has checked every shape, length and scale.
pub trait Kernels<T, M: Memory> {
    fn conv_forward<const R: usize>(
        &mut self,
        plan: &ConvPlan<T, R>,
        input: M::Ref<'_, T>,
        weights: &Weights<'_, T, R, M>,
        output: M::Mut<'_, T>,
    ) -> Result<(), Error>
    where
        T: ConvElement;

    /// The bytes that `conv_pack` needs.
    #[inline(always)]
    fn conv_packed_len<const R: usize>(&self, plan: &ConvPlan<T, R>) -> usize
    where
        T: ConvElement,
    {
        plan.packed_len()
    }

    /// Packs `weights` into `buffer`, and returns the offset at which they start.
    fn conv_pack<const R: usize>(
        &mut self,
        plan: &ConvPlan<T, R>,
        weights: &Weights<'_, T, R, M>,
        buffer: M::Mut<'_, u8>,
    ) -> Result<usize, Error>
    where
        T: ConvElement;

    fn conv_packed<const R: usize>(
        &mut self,
        layer: &Packed<T, R, impl Storage<M>>,
        input: M::Ref<'_, T>,
        output: M::Mut<'_, T>,
    ) -> Result<(), Error>
    where
        T: ConvElement;

    /// As `conv_forward`, with `strip` in place of the first spatial axis. It has that axis's
    /// window, and no more inputs or outputs.
    fn conv_forward_strip<const R: usize>(
        &mut self,
        plan: &ConvPlan<T, R>,
        strip: &Axis,
        input: M::Ref<'_, T>,
        weights: &Weights<'_, T, R, M>,
        output: M::Mut<'_, T>,
    ) -> Result<(), Error>
    where
        T: ConvElement;

    fn conv_packed_strip<const R: usize>(
        &mut self,
        layer: &Packed<T, R, impl Storage<M>>,
        strip: &Axis,
        input: M::Ref<'_, T>,
        output: M::Mut<'_, T>,
    ) -> Result<(), Error>
    where
        T: ConvElement;

    fn conv_grad_input<const R: usize>(
        &mut self,
        plan: &ConvPlan<T, R>,
        filter: M::Ref<'_, T>,
        grad_output: M::Ref<'_, T>,
        grad_input: M::Mut<'_, T>,
    ) -> Result<(), Error>
    where
        T: Float;

    fn conv_grad_filter<const R: usize>(
        &mut self,
        plan: &ConvPlan<T, R>,
        input: M::Ref<'_, T>,
        grad_output: M::Ref<'_, T>,
        grad_filter: M::Mut<'_, T>,
    ) -> Result<(), Error>
    where
        T: Float;

    fn conv_grad_bias<const R: usize>(
        &mut self,
        plan: &ConvPlan<T, R>,
        grad_output: M::Ref<'_, T>,
        grad_bias: M::Mut<'_, T>,
    ) -> Result<(), Error>
    where
        T: Float;
}
