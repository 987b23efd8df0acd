//! What runs a plan, and the memory that it runs on.

use crate::{conv, elementwise, pad, pool};

/// Something that runs plans on elements of type `T` held in the memory `M`: the tuned
/// [`Cpu`](crate::Cpu), its twin `Threads` (with the `std` feature), or the naive
/// [`Reference`](crate::Reference). With the `cuda` feature, `cuda::Cuda` runs them on a GPU.
///
/// The trait is sealed. Take an `&mut impl Backend<f32>` to write code that runs on any of them.
pub trait Backend<T, M: Memory = Host>:
    conv::Kernels<T, M> + pool::Kernels<T, M> + pad::Kernels<T, M> + elementwise::Kernels<T, M>
{
}

impl<T, M: Memory, B> Backend<T, M> for B where
    B: conv::Kernels<T, M> + pool::Kernels<T, M> + pad::Kernels<T, M> + elementwise::Kernels<T, M>
{
}

/// Where a back end's tensors live. It names the buffer types that the back end accepts.
pub trait Memory: Sealed {
    /// A buffer to read.
    type Ref<'a, T: 'a>: Buffer + Copy;
    /// A buffer to write.
    type Mut<'a, T: 'a>: Buffer;

    #[doc(hidden)]
    fn reborrow<'a, 'b, T: 'a + 'b>(buffer: &'a Self::Ref<'b, T>) -> Self::Ref<'a, T>;

    #[doc(hidden)]
    fn reborrow_mut<'a, 'b, T: 'a + 'b>(buffer: &'a mut Self::Mut<'b, T>) -> Self::Mut<'a, T>;
}

/// Ordinary memory, whose buffers are slices.
#[derive(Clone, Copy, Debug)]
pub enum Host {}

impl Sealed for Host {}

impl Memory for Host {
    type Ref<'a, T: 'a> = &'a [T];
    type Mut<'a, T: 'a> = &'a mut [T];

    #[inline(always)]
    fn reborrow<'a, 'b, T: 'a + 'b>(buffer: &'a &'b [T]) -> &'a [T] {
        buffer
    }

    #[inline(always)]
    fn reborrow_mut<'a, 'b, T: 'a + 'b>(buffer: &'a mut &'b mut [T]) -> &'a mut [T] {
        buffer
    }
}

/// A buffer of some [`Memory`].
pub trait Buffer: Sealed {
    /// How many elements it holds.
    fn elements(&self) -> usize;
}

impl<T> Sealed for &[T] {}

impl<T> Buffer for &[T] {
    fn elements(&self) -> usize {
        self.len()
    }
}

impl<T> Sealed for &mut [T] {}

impl<T> Buffer for &mut [T] {
    fn elements(&self) -> usize {
        self.len()
    }
}

/// The call that a plan's `scratch_len` is asked about. A pass that a plan lacks needs none.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Pass {
    /// `forward` and `forward_argmax`.
    Forward,
    /// `grad_input` and `grad_input_argmax`.
    GradInput,
    /// `grad_filter` and `grad_bias`.
    GradFilter,
    /// `grad_grad` and `grad_grad_argmax`.
    GradGrad,
    /// Whichever of the others needs most.
    All,
}

/// Keeps other crates from implementing a public trait.
pub trait Sealed<For = ()> {}
