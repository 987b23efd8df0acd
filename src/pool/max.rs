//! Max pooling.

use core::marker::PhantomData;

use super::geometry::{Windows, plan_shapes, window_options};
use super::{ArgmaxIndex, PoolElement};
use crate::argument::{Input, Output, Rank};
use crate::backend::{Backend, Memory};
use crate::element::Float;
use crate::error::{Arg, Error};
use crate::window::Axis;

/// Describes max pooling: each output is the largest element of a window of the input.
///
/// On every axis, `output[i] = maxₜ input[i·stride + t·dilation − before]`. The window spans all
/// `R` axes, so give it a size of 1 on the batch and the channels.
///
/// One rule picks a window's *winner* for the output, the argmax and both gradients:
///
/// - The first maximum in row-major order wins. −0 and +0 tie, and −∞ is an ordinary value.
/// - NaN wins over everything, the first NaN first.
/// - Padding never wins.
///
/// ```
/// use stridewise::{Cpu, MaxPool, MaxPoolPlan};
///
/// const POOL: MaxPoolPlan<f32, 2> = MaxPool::new([2, 4], [2, 2]).stride(&[2, 2]).plan();
///
/// let input = &[1.0, 5.0, 2.0, 0.0, 3.0, 4.0, 8.0, 8.0];
/// let mut output = [0.0; POOL.output_len()];
/// POOL.forward(&mut Cpu::new(&mut []), input, &mut output)?;
/// assert_eq!(output, [5.0, 8.0]);
/// # Ok::<(), stridewise::Error>(())
/// ```
///
/// A `const` plan that would be refused fails the build:
///
/// ```compile_fail,E0080
/// use stridewise::{MaxPool, MaxPoolPlan};
///
/// // "window must not be 0 on axis 1"
/// const POOL: MaxPoolPlan<f32, 2> = MaxPool::new([2, 4], [2, 0]).plan();
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct MaxPool<'a, const R: usize> {
    windows: Windows<'a, R>,
    argmax_from_axis: usize,
}

impl<'a, const R: usize> MaxPool<'a, R> {
    /// A pool with `window` taps on each axis of the input.
    pub const fn new(input_shape: [usize; R], window: [usize; R]) -> Self {
        Self { windows: Windows::new(input_shape, window), argmax_from_axis: 0 }
    }

    window_options!();

    /// Makes an argmax a flat index over the axes from `axis` on: 0 for the whole input (the
    /// default), 1 for one sample as in TensorFlow, 2 for one NCHW plane as in PyTorch.
    ///
    /// The axes before it must not be pooled, as the index does not tell them apart.
    pub const fn argmax_from_axis(mut self, axis: usize) -> Self {
        self.argmax_from_axis = axis;
        self
    }

    /// Checks the options, and works out the output shape.
    ///
    /// # Errors
    ///
    /// An option without `R` entries; a window, stride or dilation of 0; negative padding; a
    /// negative output size; a window that holds no input element; a size too large for the target;
    /// an [`argmax_from_axis`](Self::argmax_from_axis) beyond the rank or after a pooled axis.
    pub const fn try_plan<T: PoolElement>(self) -> Result<MaxPoolPlan<T, R>, Error> {
        let (axes, from) = (attempt!(self.windows.place()), self.argmax_from_axis);
        if from >= R && from > 0 {
            return Err(Error::AxisOutOfRange { arg: Arg::ArgmaxFromAxis, axis: from, rank: R });
        }
        const_for!(index in 0..R => {
            let Axis { input, window, output, .. } = axes[index];
            if index < from && (window > 1 || output != input) {
                return Err(Error::ArgmaxOmitsAxis { axis: index as u32 });
            }
        });
        let row_axis = attempt!(self.windows.row_axis());
        Ok(MaxPoolPlan { axes, row_axis, argmax_from_axis: from, element: PhantomData })
    }

    /// As [`try_plan`](Self::try_plan), for a `const`.
    ///
    /// # Panics
    ///
    /// With the message of the error. In a `const`, that fails the build.
    #[track_caller]
    pub const fn plan<T: PoolElement>(self) -> MaxPoolPlan<T, R> {
        match self.try_plan() {
            Ok(plan) => plan,
            Err(error) => error.raise(),
        }
    }
}

/// A [`MaxPool`] that has been checked, for elements of type `T`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct MaxPoolPlan<T, const R: usize> {
    pub(super) axes: [Axis; R],
    pub(super) row_axis: usize,
    argmax_from_axis: usize,
    element: PhantomData<T>,
}

impl<T, const R: usize> MaxPoolPlan<T, R> {
    plan_shapes!();

    /// The lengths of a sample of the input and of the output: the part that an argmax indexes.
    pub(crate) fn sample_lens(&self) -> [usize; 2] {
        let axes = self.axes.iter().skip(self.argmax_from_axis);
        axes.fold([1, 1], |[input, output], axis| [input * axis.input, output * axis.output])
    }

    fn check_index<I: ArgmaxIndex>(&self) -> Result<(), Error> {
        let [len, _] = self.sample_lens();
        if len as u64 > I::LAST + 1 { Err(Error::IndexTooNarrow { len }) } else { Ok(()) }
    }
}

impl<T: PoolElement, const R: usize> MaxPoolPlan<T, R> {
    /// Writes the winner of each window.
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
        backend.max_pool(self, input, output)
    }

    /// Writes the winner of each window, and its flat index in the input.
    ///
    /// ```
    /// use stridewise::{Cpu, MaxPool};
    ///
    /// let (pool, cpu) = (MaxPool::new([4], [2]).try_plan::<f32>()?, &mut Cpu::new(&mut []));
    /// let (mut output, mut argmax) = ([0.0; 3], [0_u32; 3]);
    /// pool.forward_argmax(cpu, &[1.0, 7.0, 7.0, 2.0], &mut output, &mut argmax)?;
    /// assert_eq!((output, argmax), ([7.0; 3], [1, 1, 2]));
    ///
    /// // The saved indices stand in for the input in both gradients.
    /// let (grad_output, mut grad) = (&[1.0, 2.0, 4.0], [0.0; 4]);
    /// pool.grad_input_argmax(cpu, &argmax, grad_output, &mut grad)?;
    /// assert_eq!(grad, [0.0, 3.0, 4.0, 0.0]);
    /// pool.grad_grad_argmax(cpu, &argmax, &grad, &mut output)?;
    /// assert_eq!(output, [3.0, 3.0, 4.0]);
    /// # Ok::<(), stridewise::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// A tensor whose shape or length is not the plan's; an index type too narrow for the input.
    pub fn forward_argmax<I: ArgmaxIndex, M: Memory>(
        &self,
        backend: &mut impl Backend<T, M>,
        input: impl Input<T, M> + Rank<R>,
        mut output: impl Output<T, M> + Rank<R>,
        mut argmax: impl Output<I, M> + Rank<R>,
    ) -> Result<(), Error> {
        self.check_index::<I>()?;
        let input = input.checked(Arg::Input, &self.input_shape())?;
        let output = output.checked(Arg::Output, &self.output_shape())?;
        let argmax = argmax.checked(Arg::Argmax, &self.output_shape())?;
        backend.max_pool_argmax::<I, R>(self, input, output, argmax)
    }
}

impl<T: Float, const R: usize> MaxPoolPlan<T, R> {
    /// Writes the gradient of the input: each output gradient goes to its window's winner, adding
    /// up where windows overlap, and every other element gets 0.
    ///
    /// The winners are found again from `orig_input`. The values of `orig_output` are not used.
    ///
    /// ```
    /// use stridewise::{Cpu, MaxPool};
    ///
    /// let (pool, cpu) = (MaxPool::new([4], [2]).try_plan::<f32>()?, &mut Cpu::new(&mut []));
    /// let (input, output) = (&[1.0, 7.0, 7.0, 2.0], &[7.0; 3]);
    /// let (grad_output, mut grad) = (&[1.0, 2.0, 4.0], [0.0; 4]);
    /// pool.grad_input(cpu, input, output, grad_output, &mut grad)?;
    /// assert_eq!(grad, [0.0, 3.0, 4.0, 0.0]);
    ///
    /// let mut second = [0.0; 3];
    /// pool.grad_grad(cpu, input, output, &grad, &mut second)?;
    /// assert_eq!(second, [3.0, 3.0, 4.0]);
    /// # Ok::<(), stridewise::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// A tensor whose shape or length is not the plan's.
    pub fn grad_input<M: Memory>(
        &self,
        backend: &mut impl Backend<T, M>,
        orig_input: impl Input<T, M> + Rank<R>,
        orig_output: impl Input<T, M> + Rank<R>,
        grad_output: impl Input<T, M> + Rank<R>,
        mut grad_input: impl Output<T, M> + Rank<R>,
    ) -> Result<(), Error> {
        let input = orig_input.checked(Arg::OrigInput, &self.input_shape())?;
        orig_output.checked(Arg::OrigOutput, &self.output_shape())?;
        let grad_output = grad_output.checked(Arg::GradOutput, &self.output_shape())?;
        let grad_input = grad_input.checked(Arg::GradInput, &self.input_shape())?;
        backend.max_pool_grad(self, input, grad_output, grad_input)
    }

    /// As [`grad_input`](Self::grad_input), with the winners that
    /// [`forward_argmax`](Self::forward_argmax) saved. An index may name any element of the input,
    /// inside its window or not.
    ///
    /// # Errors
    ///
    /// A tensor whose shape or length is not the plan's; an index type too narrow for the input; an
    /// index outside the input.
    pub fn grad_input_argmax<I: ArgmaxIndex, M: Memory>(
        &self,
        backend: &mut impl Backend<T, M>,
        argmax: impl Input<I, M> + Rank<R>,
        grad_output: impl Input<T, M> + Rank<R>,
        mut grad_input: impl Output<T, M> + Rank<R>,
    ) -> Result<(), Error> {
        self.check_index::<I>()?;
        let argmax = argmax.checked(Arg::Argmax, &self.output_shape())?;
        let grad_output = grad_output.checked(Arg::GradOutput, &self.output_shape())?;
        let grad_input = grad_input.checked(Arg::GradInput, &self.input_shape())?;
        backend.max_pool_grad_argmax::<I, R>(self, argmax, grad_output, grad_input)
    }

    /// Writes the second gradient, which is the adjoint of [`grad_input`](Self::grad_input): each
    /// output is `grad_grad_input`, a tensor shaped like the input, read at its window's winner.
    ///
    /// # Errors
    ///
    /// A tensor whose shape or length is not the plan's.
    pub fn grad_grad<M: Memory>(
        &self,
        backend: &mut impl Backend<T, M>,
        orig_input: impl Input<T, M> + Rank<R>,
        orig_output: impl Input<T, M> + Rank<R>,
        grad_grad_input: impl Input<T, M> + Rank<R>,
        mut grad_grad_output: impl Output<T, M> + Rank<R>,
    ) -> Result<(), Error> {
        let input = orig_input.checked(Arg::OrigInput, &self.input_shape())?;
        orig_output.checked(Arg::OrigOutput, &self.output_shape())?;
        let source = grad_grad_input.checked(Arg::GradGradInput, &self.input_shape())?;
        let target = grad_grad_output.checked(Arg::GradGradOutput, &self.output_shape())?;
        backend.max_pool_grad_grad(self, input, source, target)
    }

    /// As [`grad_grad`](Self::grad_grad), with the winners that
    /// [`forward_argmax`](Self::forward_argmax) saved.
    ///
    /// # Errors
    ///
    /// A tensor whose shape or length is not the plan's; an index type too narrow for the input; an
    /// index outside the input.
    pub fn grad_grad_argmax<I: ArgmaxIndex, M: Memory>(
        &self,
        backend: &mut impl Backend<T, M>,
        argmax: impl Input<I, M> + Rank<R>,
        grad_grad_input: impl Input<T, M> + Rank<R>,
        mut grad_grad_output: impl Output<T, M> + Rank<R>,
    ) -> Result<(), Error> {
        self.check_index::<I>()?;
        let argmax = argmax.checked(Arg::Argmax, &self.output_shape())?;
        let source = grad_grad_input.checked(Arg::GradGradInput, &self.input_shape())?;
        let target = grad_grad_output.checked(Arg::GradGradOutput, &self.output_shape())?;
        backend.max_pool_grad_grad_argmax::<I, R>(self, argmax, source, target)
    }
}
