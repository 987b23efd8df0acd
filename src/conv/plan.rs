use core::fmt;

use super::{Algorithm, ConvElement, ConvGeometry, Weights};
use crate::argument::{Input, Output, Rank, Shaped};
use crate::backend::{Backend, Memory, Pass};
use crate::cpu::conv::{Gradient, Schedule};
use crate::element::Float;
use crate::error::{Arg, Error};
use crate::tensor::View;
use crate::window::max;

/// A checked convolution on elements of type `T`, ready to run. [`Conv`](crate::Conv) makes one.
///
/// Every method checks each [tensor](Input), and the scratch, before it writes.
/// Then it overwrites the whole of its last argument.
#[derive(Clone, Copy)]
pub struct ConvPlan<T: ConvElement, const R: usize> {
    pub(crate) geometry: ConvGeometry<R>,
    pub(crate) algorithm: Algorithm,
    pub(crate) schedule: Schedule<T, R>,
}

impl<T: ConvElement, const R: usize> ConvPlan<T, R> {
    pub(super) const fn new(
        geometry: ConvGeometry<R>,
        algorithm: Algorithm,
        scratch_goal: usize,
    ) -> Self {
        let mut plan = Self { geometry, algorithm, schedule: Schedule::EMPTY };
        plan.schedule.lower(&plan.geometry, algorithm, scratch_goal);
        plan
    }

    /// The layouts, windows and padding.
    pub const fn geometry(&self) -> &ConvGeometry<R> {
        &self.geometry
    }

    /// The shape of the input and of its gradient.
    pub const fn input_shape(&self) -> [usize; R] {
        self.geometry.input_shape()
    }

    /// The shape of the filter and of its gradient.
    pub const fn filter_shape(&self) -> [usize; R] {
        self.geometry.filter_shape()
    }

    /// The shape of the bias and of its gradient.
    pub const fn bias_shape(&self) -> [usize; 1] {
        self.geometry.bias_shape()
    }

    /// The shape of the output and of its gradient.
    pub const fn output_shape(&self) -> [usize; R] {
        self.geometry.output_shape()
    }

    /// The number of elements in the input.
    pub const fn input_len(&self) -> usize {
        self.geometry.input.len()
    }

    /// The number of elements in the filter.
    pub const fn filter_len(&self) -> usize {
        self.geometry.filter.len()
    }

    /// The number of elements in the bias, which is the number of output channels.
    pub const fn bias_len(&self) -> usize {
        self.bias_shape()[0]
    }

    /// The number of elements in the output.
    pub const fn output_len(&self) -> usize {
        self.geometry.output.len()
    }

    /// The bytes of scratch that [`Cpu`](crate::Cpu) needs for `pass`. It is a tile, so past a
    /// bound it grows with neither the tensors nor the filter: on a microcontroller, 8 KiB up
    /// to rank 8. There, an integer filter that is not in TensorFlow Lite's order is copied a
    /// channel at a time, and what a channel has past 4,096 weights comes on top.
    pub const fn scratch_len(&self, pass: Pass) -> usize {
        let float = T::QUANTIZED_BITS.is_none();
        match pass {
            Pass::Forward => self.schedule.scratch_len(),
            Pass::GradInput if float => self.gradient_scratch_len(Gradient::Input),
            Pass::GradFilter if float => self.gradient_scratch_len(Gradient::Filter),
            Pass::All => {
                let back =
                    max(self.scratch_len(Pass::GradInput), self.scratch_len(Pass::GradFilter));
                max(self.scratch_len(Pass::Forward), back)
            }
            _ => 0,
        }
    }

    const fn gradient_scratch_len(&self, gradient: Gradient) -> usize {
        let mut schedule = Schedule::EMPTY;
        schedule.lower_gradient(self, gradient);
        schedule.scratch_len()
    }

    /// A filter of [`filter_shape`](Self::filter_shape) and perhaps a bias, as the weights of a call
    /// on the host. That call checks their lengths.
    pub const fn weights<'a>(
        &self,
        filter: &'a [T::Filter],
        bias: Option<&'a [T::Bias]>,
    ) -> Weights<'a, T, R> {
        let bias = match bias {
            Some(bias) => Some(View::new(bias, self.bias_shape())),
            None => None,
        };
        Weights::new(View::new(filter, self.filter_shape()), bias)
    }

    /// Convolves `input` with `weights`. For weights that serve many calls,
    /// [`pack`](Self::pack) them once. [`Conv`](crate::Conv) has an example.
    ///
    /// # Errors
    ///
    /// A wrong shape or length, too little scratch, a clamp whose bounds are out of order, or for
    /// integers a missing or bad quantization or a sum that can overflow.
    pub fn forward<M: Memory>(
        &self,
        backend: &mut impl Backend<T, M>,
        input: impl Input<T, M> + Rank<R>,
        weights: Weights<'_, T, R, M>,
        mut output: impl Output<T, M> + Rank<R>,
    ) -> Result<(), Error> {
        let input = input.checked(Arg::Input, &self.geometry.input.shape)?;
        weights.check(&self.geometry)?;
        let output = output.checked(Arg::Output, &self.geometry.output.shape)?;
        backend.conv_forward(self, input, &weights, output)
    }
}

impl<T: Float, const R: usize> ConvPlan<T, R> {
    /// The gradient of the input: the adjoint of the convolution with `filter`.
    ///
    /// ```
    /// use stridewise::{Conv, Cpu, Layout, Pass};
    ///
    /// let layout = Layout::CHANNELS_LAST;
    /// let plan = Conv::new([1, 3, 1], layout, [1, 2, 1], layout).try_plan::<f32>()?;
    /// let mut scratch = vec![0; plan.scratch_len(Pass::All)];
    /// let cpu = &mut Cpu::new(&mut scratch);
    /// let input = &[1.0, 2.0, 3.0];
    /// let filter = &[5.0, 7.0];
    /// let grad_output = &[1.0, 10.0];
    ///
    /// let (mut dx, mut dw, mut db) = ([0.0; 3], [0.0; 2], [0.0; 1]);
    /// plan.grad_input(cpu, filter, grad_output, &mut dx)?;
    /// plan.grad_filter(cpu, input, grad_output, &mut dw)?;
    /// plan.grad_bias(cpu, grad_output, &mut db)?;
    /// assert_eq!((dx, dw, db), ([5.0, 57.0, 70.0], [21.0, 32.0], [11.0]));
    /// # Ok::<(), stridewise::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// A wrong shape or length, or too little scratch.
    pub fn grad_input<M: Memory>(
        &self,
        backend: &mut impl Backend<T, M>,
        filter: impl Input<T, M> + Rank<R>,
        grad_output: impl Input<T, M> + Rank<R>,
        mut grad_input: impl Output<T, M> + Rank<R>,
    ) -> Result<(), Error> {
        let filter = filter.checked(Arg::Filter, &self.geometry.filter.shape)?;
        let grad_output = self.checked_grad_output(&grad_output)?;
        let grad_input = grad_input.checked(Arg::GradInput, &self.geometry.input.shape)?;
        backend.conv_grad_input(self, filter, grad_output, grad_input)
    }

    /// The gradient of the filter, summed over the batch. See [`grad_input`](Self::grad_input)
    /// for an example.
    ///
    /// # Errors
    ///
    /// A wrong shape or length, or too little scratch.
    pub fn grad_filter<M: Memory>(
        &self,
        backend: &mut impl Backend<T, M>,
        input: impl Input<T, M> + Rank<R>,
        grad_output: impl Input<T, M> + Rank<R>,
        mut grad_filter: impl Output<T, M> + Rank<R>,
    ) -> Result<(), Error> {
        let input = input.checked(Arg::Input, &self.geometry.input.shape)?;
        let grad_output = self.checked_grad_output(&grad_output)?;
        let grad_filter = grad_filter.checked(Arg::GradFilter, &self.geometry.filter.shape)?;
        backend.conv_grad_filter(self, input, grad_output, grad_filter)
    }

    /// The gradient of the bias: the sum of each channel of `grad_output`. See
    /// [`grad_input`](Self::grad_input) for an example.
    ///
    /// # Errors
    ///
    /// A wrong shape or length.
    pub fn grad_bias<M: Memory>(
        &self,
        backend: &mut impl Backend<T, M>,
        grad_output: impl Input<T, M> + Rank<R>,
        mut grad_bias: impl Output<T, M> + Rank<1>,
    ) -> Result<(), Error> {
        let grad_output = self.checked_grad_output(&grad_output)?;
        let grad_bias = grad_bias.checked(Arg::GradBias, &self.bias_shape())?;
        backend.conv_grad_bias(self, grad_output, grad_bias)
    }

    fn checked_grad_output<'a, M: Memory>(
        &self,
        grad_output: &'a impl Input<T, M>,
    ) -> Result<M::Ref<'a, T>, Error> {
        if let Some(Ok(shape)) = Shaped::own_shape(grad_output).map(TryFrom::try_from) {
            self.geometry.check_grad_output(shape)?;
        }
        grad_output.checked(Arg::GradOutput, &self.geometry.output.shape)
    }
}

impl<T: ConvElement, const R: usize> fmt::Debug for ConvPlan<T, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ConvPlan").field("geometry", &self.geometry).finish_non_exhaustive()
    }
}
