//! What a call takes for a tensor, and the check of each against its plan.

use core::hint::cold_path;

use crate::backend::{Buffer, Host, Memory};
use crate::error::{Arg, Error};
use crate::tensor::{self, In, Out, Tensor};

/// A tensor that a call reads, with elements of type `T` in the memory `M`.
///
/// | Pass | The call checks |
/// |---|---|
/// | `&values`: a slice, an array, a `Vec`, or anything else that is `AsRef<[T]>` | the length |
/// | a [`View`](crate::View), which is a slice and a shape | the shape too |
/// | an `ndarray::ArrayView`, with the `ndarray` feature | the shape, and that it is contiguous |
/// | on a GPU, `&buffer`, a `cuda::DeviceSlice`, or `buffer.view(shape)` | as for a slice or a view |
///
/// A plan knows its shapes, so a slice is enough. A view suits a tensor whose shape comes from
/// elsewhere, such as a file or a camera:
///
/// ```
/// use stridewise::{Cpu, MaxPool, View};
///
/// let (pool, cpu) = (MaxPool::new([2, 3], [2, 2]).try_plan::<i8>()?, &mut Cpu::new(&mut []));
/// let (input, mut output) = ([1, 2, 3, 4, 5, 6], [0; 2]);
/// pool.forward(cpu, &input, &mut output)?;
/// assert_eq!(output, [5, 6]);
///
/// let error = pool.forward(cpu, View::new(&input, [3, 2]), &mut output).unwrap_err();
/// assert_eq!(error.to_string(), "expected input shape to be [2,3], but got [3,2]");
/// # Ok::<(), stridewise::Error>(())
/// ```
///
/// The trait is sealed.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is no tensor of `{T}` that this back end can read",
    note = "pass `&values`, with a slice, an array or a `Vec` of `{T}`, or on a GPU a buffer"
)]
pub trait Input<T, M: Memory = Host>: Read<T, M> {}

#[diagnostic::do_not_recommend]
impl<T, M: Memory, A: Read<T, M>> Input<T, M> for A {}

/// A tensor that a call writes: as an [`Input`], with `&mut values` or a
/// [`ViewMut`](crate::ViewMut).
///
/// A variable that is a `&mut [T]` moves into the call. To use it again, pass `&mut *values`.
///
/// The trait is sealed.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is no tensor of `{T}` that this back end can write",
    note = "pass `&mut values`, with a slice, an array or a `Vec` of `{T}`, or on a GPU a buffer"
)]
pub trait Output<T, M: Memory = Host>: Write<T, M> {}

#[diagnostic::do_not_recommend]
impl<T, M: Memory, A: Write<T, M>> Output<T, M> for A {}

/// An [`Input`] or [`Output`] that can have `R` axes: a view of that rank, or a buffer with no shape.
///
/// ```compile_fail,E0277
/// use stridewise::{Cpu, MaxPool, View};
///
/// let pool = MaxPool::new([2, 3], [2, 2]).plan::<i8>();
/// pool.forward(&mut Cpu::new(&mut []), View::new(&[0; 6], [6]), &mut [0; 2]);
/// ```
///
/// The trait is sealed.
#[diagnostic::on_unimplemented(message = "`{Self}` is no tensor of the plan's {R} axes")]
pub trait Rank<const R: usize>: Shaped {}

impl<B: ?Sized, const R: usize> Rank<R> for &B {}

impl<B: ?Sized, const R: usize> Rank<R> for &mut B {}

impl<B, const R: usize> Rank<R> for Tensor<B, R> {}

/// The shape that an argument came with, if any.
pub trait Shaped {
    /// It is no method, as one on a `&mut` would find the impl for references.
    #[inline(always)]
    fn own_shape(_: &Self) -> Option<&[usize]> {
        None
    }
}

pub trait Read<T, M: Memory>: Shaped {
    fn buffer(&self, arg: Arg) -> Result<M::Ref<'_, T>, Error>;

    /// The buffer, once it is known to suit this `shape` of a plan.
    #[inline(always)]
    fn checked<const R: usize>(
        &self,
        arg: Arg,
        shape: &[usize; R],
    ) -> Result<M::Ref<'_, T>, Error> {
        let len = planned_len(Self::own_shape(self), arg, shape)?;
        with_len(self.buffer(arg)?, arg, len)
    }
}

/// As [`Read`].
pub trait Write<T, M: Memory>: Shaped {
    fn buffer(&mut self, arg: Arg) -> Result<M::Mut<'_, T>, Error>;

    #[inline(always)]
    fn checked<const R: usize>(
        &mut self,
        arg: Arg,
        shape: &[usize; R],
    ) -> Result<M::Mut<'_, T>, Error> {
        let len = planned_len(Self::own_shape(self), arg, shape)?;
        with_len(self.buffer(arg)?, arg, len)
    }
}

impl<B: ?Sized> Shaped for &B {}

impl<T, B: AsRef<[T]> + ?Sized> Read<T, Host> for &B {
    #[inline(always)]
    fn buffer(&self, _: Arg) -> Result<&[T], Error> {
        Ok((**self).as_ref())
    }
}

impl<B: ?Sized> Shaped for &mut B {}

impl<T, B: AsMut<[T]> + ?Sized> Write<T, Host> for &mut B {
    #[inline(always)]
    fn buffer(&mut self, _: Arg) -> Result<&mut [T], Error> {
        Ok((**self).as_mut())
    }
}

impl<B, const R: usize> Shaped for Tensor<B, R> {
    #[inline(always)]
    fn own_shape(this: &Self) -> Option<&[usize]> {
        Some(&this.shape)
    }
}

impl<T, M: Memory, const R: usize> Read<T, M> for In<'_, M, T, R> {
    #[inline(always)]
    fn buffer(&self, _: Arg) -> Result<M::Ref<'_, T>, Error> {
        Ok(M::reborrow(&self.data))
    }
}

impl<T, M: Memory, const R: usize> Write<T, M> for Out<'_, M, T, R> {
    #[inline(always)]
    fn buffer(&mut self, _: Arg) -> Result<M::Mut<'_, T>, Error> {
        Ok(M::reborrow_mut(&mut self.data))
    }
}

/// The length of a plan's `shape`, unless the argument has another of its `own`.
#[inline(always)]
fn planned_len<const R: usize>(
    own: Option<&[usize]>,
    arg: Arg,
    shape: &[usize; R],
) -> Result<usize, Error> {
    let own = own.unwrap_or(shape);
    let Ok(own) = <[usize; R]>::try_from(own) else { return Err(Error::shape(arg, shape, own)) };
    if own.iter().zip(shape).all(|(got, wanted)| got == wanted) {
        return Ok(tensor::len(&own));
    }
    // A copy is lent, so that the argument can stay in registers.
    Err(Error::shape(arg, shape, &{ own }))
}

#[inline(always)]
fn with_len<B: Buffer>(buffer: B, arg: Arg, expected: usize) -> Result<B, Error> {
    let got = buffer.elements();
    if got == expected {
        return Ok(buffer);
    }
    cold_path();
    Err(Error::Length { arg, expected, got })
}

/// The buffers of an element-wise step, which has no plan: its tensors must suit each other.
#[inline(always)]
#[expect(clippy::type_complexity, reason = "it is a pair of buffers")]
pub(crate) fn matching<'a, T, U, M: Memory>(
    (input, input_arg): (&'a impl Read<T, M>, Arg),
    (output, output_arg): (&'a mut impl Write<U, M>, Arg),
) -> Result<(M::Ref<'a, T>, M::Mut<'a, U>), Error> {
    let buffer = input.buffer(input_arg)?;
    let output_shape = Shaped::own_shape(&*output);
    if let Some(shape) = Shaped::own_shape(input).or(output_shape) {
        with_len(buffer, input_arg, tensor::checked_len(input_arg, shape)?)?;
        Error::check_shape(output_arg, shape, output_shape.unwrap_or(shape))?;
    }
    Ok((buffer, with_len(output.buffer(output_arg)?, output_arg, buffer.elements())?))
}
