//! Average pooling.

use core::marker::PhantomData;

use super::PoolElement;
use super::geometry::{Windows, plan_shapes, window_options};
use crate::argument::{Input, Output, Rank};
use crate::backend::{Backend, Memory};
use crate::element::Float;
use crate::error::{Arg, Error};
use crate::window::Axis;

/// Describes average pooling: each output is the mean of a window of the input.
///
/// On every axis, `output[i] = Σₜ input[i·stride + t·dilation − before] / count`. The window spans
/// all `R` axes, so give it a size of 1 on the batch and the channels.
///
/// - `count` is the number of real elements in the window. With
///   [`count_padding`](Self::count_padding) it includes padding, but never the overhang of
///   [`ceil`](Self::ceil) mode.
/// - Floats are summed in [`Float::Sum`], so a mean of `n` elements is within `n` roundings of that
///   type, relative to the mean of their magnitudes.
/// - Integers average their raw values exactly, and round halves away from zero.
///
/// ```
/// use stridewise::{AvgPool, AvgPoolPlan, Cpu, Padding};
///
/// const POOL: AvgPoolPlan<i8, 1> = AvgPool::new([4], [3]).padding(Padding::Same).plan();
///
/// let mut output = [0; POOL.output_len()];
/// let input = &[1, 2, -9, 4];
/// POOL.forward(&mut Cpu::new(&mut []), input, &mut output)?;
/// assert_eq!(output, [2, -2, -1, -3]);
/// # Ok::<(), stridewise::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct AvgPool<'a, const R: usize> {
    windows: Windows<'a, R>,
    count_padding: bool,
}

impl<'a, const R: usize> AvgPool<'a, R> {
    /// A pool with `window` taps on each axis of the input.
    pub const fn new(input_shape: [usize; R], window: [usize; R]) -> Self {
        Self { windows: Windows::new(input_shape, window), count_padding: false }
    }

    window_options!();

    /// Counts padding as zeros in each mean. By default it is left out.
    pub const fn count_padding(mut self, count_padding: bool) -> Self {
        self.count_padding = count_padding;
        self
    }

    /// Checks the options, and works out the output shape.
    ///
    /// # Errors
    ///
    /// An option without `R` entries; a window, stride or dilation of 0; negative padding; a
    /// negative output size; a window that holds no input element; a size too large for the target.
    pub const fn try_plan<T: PoolElement>(self) -> Result<AvgPoolPlan<T, R>, Error> {
        let axes = attempt!(self.windows.place());
        let row_axis = attempt!(self.windows.row_axis());
        let has_many_rows = row_axis < R && axes[row_axis].output > 1;
        Ok(AvgPoolPlan {
            axes,
            row_axis,
            has_many_rows,
            count_padding: self.count_padding,
            element: PhantomData,
        })
    }

    /// As [`try_plan`](Self::try_plan), for a `const`.
    ///
    /// # Panics
    ///
    /// With the message of the error. In a `const`, that fails the build.
    #[track_caller]
    pub const fn plan<T: PoolElement>(self) -> AvgPoolPlan<T, R> {
        match self.try_plan() {
            Ok(plan) => plan,
            Err(error) => error.raise(),
        }
    }
}

/// An [`AvgPool`] that has been checked, for elements of type `T`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct AvgPoolPlan<T, const R: usize> {
    pub(super) axes: [Axis; R],
    pub(super) row_axis: usize,
    /// Whether the whole output has several rows, even where this plan is for a strip of one.
    pub(crate) has_many_rows: bool,
    count_padding: bool,
    element: PhantomData<T>,
}

impl<T, const R: usize> AvgPoolPlan<T, R> {
    plan_shapes!();

    /// Whether padding counts in each mean.
    pub const fn counts_padding(&self) -> bool {
        self.count_padding
    }
}

impl<T: PoolElement, const R: usize> AvgPoolPlan<T, R> {
    /// Writes the mean of each window.
    ///
    /// # Errors
    ///
    /// A tensor whose shape or length is not the plan's.
    pub fn forward<M: Memory>(
        &self,
        backend: &mut impl Backend<T, M>,
        input: impl Input<T, M> + Rank<R>,
        mut output: impl Output<T, M> + Rank<R>,
    ) -> Result<(), Error> {
        let input = input.checked(Arg::Input, &self.input_shape())?;
        let output = output.checked(Arg::Output, &self.output_shape())?;
        backend.avg_pool(self, input, output)
    }
}

impl<T: Float, const R: usize> AvgPoolPlan<T, R> {
    /// Writes the gradient of the input: the sum of `grad_output / count` over the windows that
    /// hold each element, and 0 where none does.
    ///
    /// ```
    /// use stridewise::{AvgPool, Cpu};
    ///
    /// let pool = AvgPool::new([3], [2]).try_plan::<f32>()?;
    /// let (grad_output, mut grad_input) = (&[2.0, 6.0], [0.0; 3]);
    /// pool.grad_input(&mut Cpu::new(&mut []), grad_output, &mut grad_input)?;
    /// assert_eq!(grad_input, [1.0, 4.0, 3.0]);
    /// # Ok::<(), stridewise::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// A tensor whose shape or length is not the plan's.
    pub fn grad_input<M: Memory>(
        &self,
        backend: &mut impl Backend<T, M>,
        grad_output: impl Input<T, M> + Rank<R>,
        mut grad_input: impl Output<T, M> + Rank<R>,
    ) -> Result<(), Error> {
        let grad_output = grad_output.checked(Arg::GradOutput, &self.output_shape())?;
        let grad_input = grad_input.checked(Arg::GradInput, &self.input_shape())?;
        backend.avg_pool_grad(self, grad_output, grad_input)
    }
}
