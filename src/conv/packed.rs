//! Weights that are rearranged once for the kernels: at run time, or at compile time into flash.

use core::fmt;
use core::ops::{Deref, DerefMut};

use super::{ConvElement, ConvPlan, Ends, Weights};
use crate::argument::{Input, Output, Rank};
use crate::backend::{Backend, Buffer, Host, Memory, Sealed};
use crate::error::{Arg, Error};
use crate::tensor;

/// A convolution together with its packed weights, which are held in the buffer `B`.
///
/// The bytes are no file format: their layout changes with the build target and between releases.
/// Store the plain weights, and pack them when the program starts or is compiled.
#[derive(Clone)]
pub struct Packed<T: ConvElement, const R: usize, B> {
    pub(crate) plan: ConvPlan<T, R>,
    pub(crate) ends: Ends<T>,
    pub(crate) buffer: B,
    /// Where the weights start in the buffer.
    pub(crate) start: usize,
}

impl<T: ConvElement, const R: usize, B> Packed<T, R, B> {
    /// The plan that the weights were packed for.
    pub const fn plan(&self) -> &ConvPlan<T, R> {
        &self.plan
    }

    /// Convolves `input`, with the same result as [`ConvPlan::forward`]. It needs
    /// [`ConvPlan::packed_scratch_len`] bytes of scratch.
    ///
    /// # Errors
    ///
    /// A wrong shape or length, too little scratch, the [`Reference`](crate::Reference) back end, or a
    /// buffer that holds its bytes inline and has moved to another alignment.
    pub fn forward<M: Memory>(
        &self,
        backend: &mut impl Backend<T, M>,
        input: impl Input<T, M> + Rank<R>,
        mut output: impl Output<T, M> + Rank<R>,
    ) -> Result<(), Error>
    where
        B: Storage<M>,
    {
        let input = input.checked(Arg::Input, &self.plan.geometry.input.shape)?;
        let output = output.checked(Arg::Output, &self.plan.geometry.output.shape)?;
        backend.conv_packed(self, input, output)
    }

    /// A layer that runs `plan` on these weights, which it borrows. The batch, the image size, the
    /// strides and the padding may all differ.
    ///
    /// ```
    /// use stridewise::{Conv, Cpu, Layout};
    ///
    /// let layout = Layout::CHANNELS_LAST;
    /// let plan = |len| Conv::new([1, len, 1], layout, [1, 2, 1], layout).try_plan::<f32>();
    /// let (short, long) = (plan(2)?, plan(4)?);
    /// let mut scratch = vec![0; long.packed_scratch_len()];
    /// let cpu = &mut Cpu::new(&mut scratch);
    /// let weights = short.weights(&[1.0, 10.0], None);
    /// let layer = short.pack(cpu, weights, vec![0; short.packed_len()])?;
    ///
    /// let (input, mut output) = (&[1.0, 2.0, 3.0, 4.0], [0.0; 3]);
    /// layer.with_plan(&long)?.forward(cpu, input, &mut output)?;
    /// assert_eq!(output, [21.0, 32.0, 43.0]);
    /// # Ok::<(), stridewise::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// A plan with another filter shape, or one that packs its weights in another way, as other
    /// layouts, groups, dilations or reversal may, and as a plan with an empty tensor does.
    pub fn with_plan<M: Memory>(
        &self,
        plan: &ConvPlan<T, R>,
    ) -> Result<Packed<T, R, M::Ref<'_, u8>>, Error>
    where
        B: Storage<M>,
    {
        Error::check_shape(Arg::Filter, &self.plan.filter_shape(), &plan.filter_shape())?;
        let schedule = plan.schedule.reading(&self.plan.schedule).ok_or(Error::PackedLayout)?;
        let plan = ConvPlan { schedule, ..*plan };
        Ok(Packed { plan, ends: self.ends, buffer: self.buffer.bytes(), start: self.start })
    }
}

impl<T: ConvElement, const R: usize, B> fmt::Debug for Packed<T, R, B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Packed").field("plan", &self.plan).finish_non_exhaustive()
    }
}

impl<T: ConvElement, const R: usize> ConvPlan<T, R> {
    /// The bytes that packed weights take on the host, at any alignment.
    pub const fn packed_len(&self) -> usize {
        self.schedule.packed_len()
    }

    /// The bytes of scratch that [`Cpu`](crate::Cpu) needs for [`Packed::forward`].
    pub const fn packed_scratch_len(&self) -> usize {
        self.schedule.packed_scratch_len()
    }

    /// Packs `weights` into `buffer`, which has at least [`packed_len`](Self::packed_len) bytes.
    /// It needs no scratch.
    ///
    /// ```
    /// use stridewise::{Conv, Cpu, Layout};
    ///
    /// let layout = Layout::CHANNELS_LAST;
    /// let plan = Conv::new([1, 3, 1], layout, [1, 2, 1], layout).try_plan::<f32>()?;
    /// let mut scratch = vec![0; plan.packed_scratch_len()];
    /// let cpu = &mut Cpu::new(&mut scratch);
    ///
    /// let weights = plan.weights(&[1.0, 10.0], None);
    /// let layer = plan.pack(cpu, weights, vec![0; plan.packed_len()])?;
    ///
    /// let mut output = [0.0; 2];
    /// layer.forward(cpu, &[1.0, 2.0, 3.0], &mut output)?;
    /// assert_eq!(output, [21.0, 32.0]);
    /// # Ok::<(), stridewise::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// What [`forward`](Self::forward) refuses in weights, a buffer that is too short, or the
    /// [`Reference`](crate::Reference) back end.
    pub fn pack<M: Memory, B: StorageMut<M>>(
        &self,
        backend: &mut impl Backend<T, M>,
        weights: Weights<'_, T, R, M>,
        mut buffer: B,
    ) -> Result<Packed<T, R, B>, Error> {
        weights.check(&self.geometry)?;
        Error::check_room(Arg::Packed, backend.conv_packed_len(self), buffer.bytes().elements())?;
        let start = backend.conv_pack(self, &weights, buffer.bytes_mut())?;
        Ok(Packed { plan: *self, ends: weights.ends(), buffer, start })
    }

    /// The checks of [`pack`](Self::pack) that a `const fn` can make for any element.
    const fn check_const(&self, weights: &Weights<'_, T, R>, room: usize) -> Result<(), Error> {
        let (filter, channels) = (&weights.filter, self.bias_shape());
        attempt!(tensor::check(
            Arg::Filter,
            &self.filter_shape(),
            &filter.shape,
            filter.data.len()
        ));
        if let Some(bias) = &weights.bias {
            attempt!(tensor::check(Arg::Bias, &channels, &bias.shape, bias.data.len()));
        }
        attempt!(weights.scaling.check(T::QUANTIZED_BITS, channels[0]));
        Error::check_room(Arg::Packed, self.packed_len(), room)
    }
}

/// Stamps `pack_const` for each type, as a `const fn` cannot call a trait.
macro_rules! pack_const {
    ($($(#[$doc:meta])* $type:ty $(, $widen:ident)? $(: $check_sums:ident)?;)*) => {$(
        impl<const R: usize> ConvPlan<$type, R> {
            /// As [`pack`](Self::pack), at compile time, so that a `static` layer lies in flash.
            /// `N` is at least [`packed_len`](Self::packed_len). The layer uses the direct algorithm.
            $(#[$doc])*
            ///
            /// # Panics
            ///
            /// With the message of the error that `pack` would return; that fails the build.
            #[track_caller]
            pub const fn pack_const<const N: usize>(
                &self,
                weights: Weights<'_, $type, R>,
            ) -> Packed<$type, R, Aligned<N>> {
                if let Err(error) = self.check_const(&weights, N) {
                    error.raise();
                }
                if !matches!(weights.clamp, Some([low, high]) if low$(.$widen())? <= high$(.$widen())?)
                    && weights.clamp.is_some()
                {
                    Error::Clamp.raise();
                }
                $(if let Err(error) = weights.$check_sums(&self.geometry) {
                    error.raise();
                })?
                let mut buffer = Aligned([0; N]);
                self.schedule.pack_const(&weights, &mut buffer.0);
                let mut plan = *self;
                plan.schedule.drop_winograd();
                Packed { plan, ends: weights.ends(), buffer, start: 0 }
            }
        }
    )*};
}

pack_const! {
    ///
    /// ```
    /// use stridewise::{Affine, Aligned, Conv, ConvPlan, Cpu, Layout, Packed, Quant};
    ///
    /// const PLAN: ConvPlan<i8, 4> = Conv::new([1, 1, 3, 1], Layout::NHWC, [1, 1, 2, 1], Layout::OHWI).plan();
    /// const QUANT: Quant = Quant { input: Affine::new(1.0, 0), filter_scales: &[0.5], output: Affine::new(1.0, 0) };
    /// static LAYER: Packed<i8, 4, Aligned<{ PLAN.packed_len() }>> =
    ///     PLAN.pack_const(PLAN.weights(&[2, 20], None).quant(QUANT));
    ///
    /// let (mut scratch, mut output) = ([0; PLAN.packed_scratch_len()], [0; PLAN.output_len()]);
    /// LAYER.forward(&mut Cpu::new(&mut scratch), &[1, 2, 3], &mut output)?;
    /// assert_eq!(output, [21, 32]);
    /// # Ok::<(), stridewise::Error>(())
    /// ```
    i8: check_sums;
    i16: check_sums;
    f32;
    f64;
}

#[cfg(feature = "half")]
pack_const! {
    half::f16, to_f32_const;
    half::bf16, to_f32_const;
}

/// Bytes that keep their alignment when they move, which a bare array does not.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(any(target_pointer_width = "64", not(target_os = "none")), repr(align(64)))]
#[repr(C, align(8))]
pub struct Aligned<const N: usize>(pub [u8; N]);

const _: () = assert!(align_of::<Aligned<0>>() == crate::cpu::scratch::ALIGN);

impl<const N: usize> Deref for Aligned<N> {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl<const N: usize> DerefMut for Aligned<N> {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.0
    }
}

/// A buffer of packed weights in the memory `M`. On the host that is anything that points to
/// bytes, such as `&mut [u8]`, `&mut [u8; N]` or `Vec<u8>`, and [`Aligned`].
pub trait Storage<M: Memory = Host>: Sealed<M> {
    /// The bytes, to read.
    fn bytes(&self) -> M::Ref<'_, u8>;
}

/// A [`Storage`] that weights can be packed into.
pub trait StorageMut<M: Memory = Host>: Storage<M> {
    /// The bytes, to write.
    fn bytes_mut(&mut self) -> M::Mut<'_, u8>;
}

impl<B: Deref<Target: AsRef<[u8]>>> Sealed<Host> for B {}

impl<B: Deref<Target: AsRef<[u8]>>> Storage for B {
    fn bytes(&self) -> &[u8] {
        (**self).as_ref()
    }
}

impl<B: DerefMut<Target: AsRef<[u8]> + AsMut<[u8]>>> StorageMut for B {
    fn bytes_mut(&mut self) -> &mut [u8] {
        (**self).as_mut()
    }
}
