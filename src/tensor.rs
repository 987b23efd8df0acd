//! A buffer with a shape.

use crate::backend::Memory;
use crate::error::{Arg, Error};

/// A dense, row-major tensor of rank `R` in the buffer `B`.
///
/// A call takes one in place of a plain buffer, and then checks its shape too: see
/// [`Input`](crate::Input). Making one cannot fail, so that the call's error names the argument.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Tensor<B, const R: usize> {
    pub(crate) data: B,
    pub(crate) shape: [usize; R],
}

/// A tensor to read, in a slice.
pub type View<'a, T, const R: usize> = Tensor<&'a [T], R>;

/// A tensor to write, in a slice.
pub type ViewMut<'a, T, const R: usize> = Tensor<&'a mut [T], R>;

/// A tensor to read, in the memory `M`: a [`View`] on the host.
pub type In<'a, M, T, const R: usize> = Tensor<<M as Memory>::Ref<'a, T>, R>;

/// A tensor to write, in the memory `M`: a [`ViewMut`] on the host.
pub type Out<'a, M, T, const R: usize> = Tensor<<M as Memory>::Mut<'a, T>, R>;

impl<B, const R: usize> Tensor<B, R> {
    /// Gives `data` a shape. The last axis is the one that is contiguous in memory.
    pub const fn new(data: B, shape: [usize; R]) -> Self {
        Self { data, shape }
    }

    /// The size of each axis.
    pub const fn shape(&self) -> [usize; R] {
        self.shape
    }

    /// The buffer, without the shape.
    pub fn into_buffer(self) -> B {
        self.data
    }
}

/// Refuses a tensor that does not have the `expected` shape, or the length of that shape.
pub(crate) const fn check(
    arg: Arg,
    expected: &[usize],
    shape: &[usize],
    got: usize,
) -> Result<(), Error> {
    attempt!(Error::check_shape(arg, expected, shape));
    let expected = attempt!(checked_len(arg, expected));
    if got == expected { Ok(()) } else { Err(Error::Length { arg, expected, got }) }
}

/// The number of elements in `shape`.
///
/// The product of the sizes that are not 0 must fit an `isize`, even in an empty tensor, so that
/// every step and offset in a shape that passed fits one too.
pub(crate) const fn checked_len(arg: Arg, shape: &[usize]) -> Result<usize, Error> {
    let (mut product, mut empty) = (1_usize, false);
    const_for!(axis in 0..shape.len() => {
        match product.checked_mul(shape[axis]) {
            Some(0) => empty = true,
            Some(next) if next <= isize::MAX as usize => product = next,
            _ => return Err(Error::Overflow { arg }),
        }
    });
    Ok(if empty { 0 } else { product })
}

/// The number of elements in a shape that has passed [`checked_len`].
pub(crate) const fn len(shape: &[usize]) -> usize {
    let mut product = 1;
    const_for!(axis in 0..shape.len() => { product *= shape[axis] });
    product
}

/// How many elements apart neighbours are on each axis of a shape that has passed [`checked_len`].
pub(crate) const fn steps<const R: usize>(shape: &[usize; R]) -> [usize; R] {
    let (mut steps, mut step) = ([0; R], 1);
    const_for!(back in 0..R => {
        steps[R - 1 - back] = step;
        step *= shape[R - 1 - back];
    });
    steps
}
