//! Conversions between tensors and the views of the `ndarray` crate. None copies an element.

use ndarray::{ArrayBase, ArrayView, ArrayViewMut, Dim, Dimension, IxDyn, RawData};

use crate::argument::{Rank, Read, Shaped, Write};
use crate::backend::{Buffer, Host};
use crate::error::{Arg, Error};
use crate::tensor::{self, Tensor, View, ViewMut};

impl<S: RawData, D: Dimension> Shaped for ArrayBase<S, D> {
    fn own_shape(this: &Self) -> Option<&[usize]> {
        Some(this.shape())
    }
}

impl<S: RawData, const R: usize> Rank<R> for ArrayBase<S, Dim<[usize; R]>> where
    Dim<[usize; R]>: Dimension
{
}

impl<S: RawData, const R: usize> Rank<R> for ArrayBase<S, IxDyn> {}

impl<T, D: Dimension> Read<T, Host> for ArrayView<'_, T, D> {
    fn buffer(&self, arg: Arg) -> Result<&[T], Error> {
        self.as_slice().ok_or(Error::NotContiguous { arg })
    }
}

impl<T, D: Dimension> Write<T, Host> for ArrayViewMut<'_, T, D> {
    fn buffer(&mut self, arg: Arg) -> Result<&mut [T], Error> {
        self.as_slice_mut().ok_or(Error::NotContiguous { arg })
    }
}

/// Borrows an array that is contiguous in row-major order. It needs the `ndarray` feature.
///
/// It is for [`Weights`](crate::Weights). A call takes an array's view as it is:
///
/// ```
/// use ndarray::{Array2, array};
/// use stridewise::{Cpu, MaxPool};
///
/// let input = array![[1.0, 5.0, 2.0, 0.0], [3.0, 4.0, 8.0, 8.0]];
/// let pool = MaxPool::new([2, 4], [2, 2]).stride(&[2, 2]).try_plan::<f32>()?;
/// let mut output = Array2::zeros(pool.output_shape());
/// pool.forward(&mut Cpu::new(&mut []), input.view(), output.view_mut())?;
/// assert_eq!(output, array![[5.0, 8.0]]);
/// # Ok::<(), stridewise::Error>(())
/// ```
///
/// # Errors
///
/// The array does not have `R` axes, or is transposed, reversed, broadcast or sliced with gaps.
/// `as_standard_layout` copies such an array. For a convolution it is cheaper to undo a
/// transposition, and to give the order of the axes as a [`Layout`](crate::Layout).
impl<'a, T, D: Dimension, const R: usize> TryFrom<ArrayView<'a, T, D>> for View<'a, T, R> {
    type Error = Error;

    fn try_from(array: ArrayView<'a, T, D>) -> Result<Self, Error> {
        let shape = shape(array.shape())?;
        Ok(Self::new(array.to_slice().ok_or(Error::NotContiguous { arg: Arg::Tensor })?, shape))
    }
}

/// As for a [`View`], to write.
impl<'a, T, D: Dimension, const R: usize> TryFrom<ArrayViewMut<'a, T, D>> for ViewMut<'a, T, R> {
    type Error = Error;

    fn try_from(array: ArrayViewMut<'a, T, D>) -> Result<Self, Error> {
        let shape = shape(array.shape())?;
        Ok(Self::new(array.into_slice().ok_or(Error::NotContiguous { arg: Arg::Tensor })?, shape))
    }
}

/// Views a tensor as an array. It needs the `ndarray` feature.
///
/// ```
/// use ndarray::{ArrayView2, array};
/// use stridewise::View;
///
/// let array = ArrayView2::try_from(View::new(&[1, 2, 3, 4, 5, 6], [2, 3]))?;
/// assert_eq!(array, array![[1, 2, 3], [4, 5, 6]]);
/// # Ok::<(), stridewise::Error>(())
/// ```
///
/// # Errors
///
/// `D` has another number of axes than `R`, or the buffer does not have the length of its shape.
impl<'a, T, D: Dimension, const R: usize> TryFrom<View<'a, T, R>> for ArrayView<'a, T, D> {
    type Error = Error;

    fn try_from(tensor: View<'a, T, R>) -> Result<Self, Error> {
        let (dimension, data) = parts::<_, D, R>(tensor)?;
        Self::from_shape(dimension, data).or(Err(Error::Internal))
    }
}

/// As for an [`ArrayView`], to write.
impl<'a, T, D: Dimension, const R: usize> TryFrom<ViewMut<'a, T, R>> for ArrayViewMut<'a, T, D> {
    type Error = Error;

    fn try_from(tensor: ViewMut<'a, T, R>) -> Result<Self, Error> {
        let (dimension, data) = parts::<_, D, R>(tensor)?;
        Self::from_shape(dimension, data).or(Err(Error::Internal))
    }
}

fn shape<const R: usize>(sizes: &[usize]) -> Result<[usize; R], Error> {
    sizes.try_into().or(Err(Error::Count { arg: Arg::Shape, expected: R, got: sizes.len() }))
}

/// A tensor's shape as a `D`, and its buffer, which has the length of that shape.
fn parts<B: Buffer, D: Dimension, const R: usize>(tensor: Tensor<B, R>) -> Result<(D, B), Error> {
    Error::check_count(Arg::Shape, D::NDIM.unwrap_or(R), R)?;
    let (shape, mut dimension) = (tensor.shape, D::zeros(R));
    for (axis, size) in shape.into_iter().enumerate() {
        dimension[axis] = size;
    }
    tensor::check(Arg::Tensor, &shape, &shape, tensor.data.elements())?;
    Ok((dimension, tensor.data))
}
