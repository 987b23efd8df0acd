use core::mem::swap;

use super::{Algorithm, ConvPlan, Layout};
use crate::element::Float;
use crate::error::{Arg, Error};
use crate::tensor;
use crate::window::{Axis, nonzero};

/// The shapes, layouts and windows of a valid convolution, without an element type or a kernel.
///
/// [`Conv::geometry`](crate::Conv::geometry) infers it. The gradients of a convolution are forward
/// convolutions too, and [`grad_input`](Self::grad_input) and [`grad_filter`](Self::grad_filter)
/// describe them.
///
/// ```
/// use stridewise::{Conv, Layout, Padding};
///
/// let conv = Conv::new([8, 3, 32, 32], Layout::NCHW, [5, 5, 3, 16], Layout::HWIO)
///     .output_layout(Layout::NHWC)
///     .stride(&[2, 2])
///     .padding(Padding::Same)
///     .geometry()?;
/// assert_eq!(conv.output_shape(), [8, 16, 16, 16]);
///
/// let back = conv.grad_input();
/// assert_eq!(back.filter_layout(), Layout::parse("01oi"));
/// assert_eq!(back.axes()[0].input_dilation(), 2);
/// assert_eq!(back.axes()[0].padding(), [3, 2]);
/// assert_eq!(back.reversed(), [true, true]);
/// # Ok::<(), stridewise::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ConvGeometry<const R: usize> {
    pub(crate) input: Operand<R>,
    pub(crate) filter: Operand<R>,
    pub(crate) output: Operand<R>,
    pub(crate) groups: usize,
    /// By role. Within a group, the batch is an axis with a window of 1, and the input features
    /// are an axis with one window that covers it.
    pub(crate) axes: [Axis; R],
    /// By role, whether the filter is read backwards.
    pub(crate) reversed: [bool; R],
    /// By role, whether the output is written backwards.
    pub(crate) mirrored: [bool; R],
}

/// One of a convolution's three tensors.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Operand<const R: usize> {
    pub shape: [usize; R],
    pub layout: Layout<R>,
    /// The role, first or last, whose axis is cut into groups.
    pub grouped: usize,
}

impl<const R: usize> Operand<R> {
    /// The size of `role` within one of `groups` groups.
    pub const fn size(&self, role: usize, groups: usize) -> usize {
        let size = self.shape[self.layout.axis(role)];
        if role == self.grouped { size / nonzero(groups) } else { size }
    }

    /// By role, how many elements apart neighbours are.
    pub const fn steps(&self) -> [usize; R] {
        self.layout.by_role(tensor::steps(&self.shape))
    }

    /// How many elements apart groups are.
    pub const fn group_step(&self, groups: usize) -> usize {
        self.size(self.grouped, groups) * tensor::steps(&self.shape)[self.layout.axis(self.grouped)]
    }

    pub const fn len(&self) -> usize {
        tensor::len(&self.shape)
    }

    /// The same tensor with its first and last roles exchanged.
    pub const fn swapped(self) -> Self {
        Self { layout: self.layout.swapped(), grouped: R - 1 - self.grouped, ..self }
    }
}

impl<const R: usize> ConvGeometry<R> {
    /// A geometry with no reversal, given the spatial entries of `axes`.
    pub(super) const fn new(operands: [Operand<R>; 3], groups: usize, axes: [Axis; R]) -> Self {
        let [input, filter, output] = operands;
        let mut conv = Self {
            input,
            filter,
            output,
            groups,
            axes,
            reversed: [false; R],
            mirrored: [false; R],
        };
        conv.set_end_axes();
        conv
    }

    /// Sets the axes of the batch and of the input features.
    const fn set_end_axes(&mut self) {
        let channels = self.input.size(R - 1, self.groups);
        self.axes[0] = Axis::identity(self.input.size(0, self.groups));
        self.axes[R - 1] = Axis { window: channels, output: 1, ..Axis::identity(channels) };
    }

    /// The input's shape.
    pub const fn input_shape(&self) -> [usize; R] {
        self.input.shape
    }

    /// The filter's shape.
    pub const fn filter_shape(&self) -> [usize; R] {
        self.filter.shape
    }

    /// The output's shape.
    pub const fn output_shape(&self) -> [usize; R] {
        self.output.shape
    }

    /// The bias's shape: the size of the output's feature axis.
    pub const fn bias_shape(&self) -> [usize; 1] {
        [self.output.shape[self.output.layout.feature()]]
    }

    /// The input's layout.
    pub const fn input_layout(&self) -> Layout<R> {
        self.input.layout
    }

    /// The filter's layout.
    pub const fn filter_layout(&self) -> Layout<R> {
        self.filter.layout
    }

    /// The output's layout.
    pub const fn output_layout(&self) -> Layout<R> {
        self.output.layout
    }

    /// The number of independent convolutions, whether feature groups or batch groups.
    pub const fn groups(&self) -> usize {
        self.groups
    }

    /// The axis of the input, of the filter and of the output that is cut into groups.
    ///
    /// With feature groups those are the input's features, the filter's output features and the
    /// output's features. With batch groups the first is the input's batch. A transposed
    /// convolution or an input gradient cuts the filter's input features, so lowering one with
    /// several groups to StableHLO takes a reshape of the filter.
    pub const fn group_axes(&self) -> [usize; 3] {
        let Self { input, filter, output, .. } = self;
        [
            input.layout.axis(input.grouped),
            filter.layout.axis(filter.grouped),
            output.layout.axis(output.grouped),
        ]
    }

    /// The sizes, stride, dilations and padding of each spatial axis.
    pub const fn axes(&self) -> &[Axis] {
        spatial(&self.axes)
    }

    /// For each spatial axis, whether the filter is read backwards.
    pub const fn reversed(&self) -> &[bool] {
        spatial(&self.reversed)
    }

    /// For each spatial axis, whether the output is written backwards, as the gradient of a
    /// reversed filter is.
    pub const fn output_reversed(&self) -> &[bool] {
        spatial(&self.mirrored)
    }

    /// The convolution of the output gradient with the filter that gives the input gradient.
    pub const fn grad_input(&self) -> Self {
        let mut conv = *self;
        conv.make_grad_input();
        conv
    }

    /// The convolution of the input with the output gradient that gives the filter gradient. It
    /// sums over the batch, and takes the input's features as its batch.
    pub const fn grad_filter(&self) -> Self {
        let mut conv = *self;
        conv.make_grad_filter();
        conv
    }

    // These two work in place, as a geometry is large for a microcontroller's stack.
    #[inline(never)]
    pub(crate) const fn make_grad_input(&mut self) {
        const_for!(role in 1..R - 1 => {
            let axis = &mut self.axes[role];
            *axis = axis.grad_input();
            if self.mirrored[role] {
                // An input that is read backwards is the mirror image of the whole axis.
                swap(&mut axis.before, &mut axis.after);
            } else {
                self.reversed[role] = !self.reversed[role];
            }
        });
        swap(&mut self.input, &mut self.output);
        self.filter = self.filter.swapped();
        self.set_end_axes();
    }

    #[inline(never)]
    pub(crate) const fn make_grad_filter(&mut self) {
        const_for!(role in 1..R - 1 => { self.axes[role] = self.axes[role].grad_filter() });
        self.input = self.input.swapped();
        (self.filter, self.output) = (self.output.swapped(), self.filter.swapped());
        swap(&mut self.reversed, &mut self.mirrored);
        self.set_end_axes();
    }

    /// A plan that runs this convolution.
    pub const fn plan<T: Float>(&self, algorithm: Algorithm) -> ConvPlan<T, R> {
        ConvPlan::new(*self, algorithm, usize::MAX)
    }

    /// Refuses an output gradient's shape, and explains a wrong spatial size.
    pub(super) const fn check_grad_output(&self, shape: &[usize; R]) -> Result<(), Error> {
        const_for!(role in 1..R - 1 => {
            let size = shape[self.output.layout.axis(role)];
            attempt!(self.axes[role].check_grad_output_on(role - 1, size));
        });
        Error::check_shape(Arg::GradOutput, &self.output.shape, shape)
    }

    /// The output features of one group.
    pub(crate) const fn features(&self) -> usize {
        self.filter.size(0, self.groups)
    }

    /// How far apart groups are on the output's feature axis, and so in the bias.
    pub(crate) const fn channels_per_group(&self) -> usize {
        if self.output.grouped == 0 { 0 } else { self.features() }
    }

    /// Where the weights of an output channel lie in the filter.
    pub(crate) const fn channel_weights(&self, channel: usize) -> ChannelWeights<R> {
        let (features, steps) = (nonzero(self.features()), self.filter.steps());
        let group = channel / features * self.filter.group_step(self.groups);
        let mut sizes = [1; R];
        const_for!(role in 1..R => { sizes[role] = self.axes[role].window });
        let (offset, left) = (group + channel % features * steps[0], tensor::len(&sizes));
        ChannelWeights { offset, left, steps, sizes, at: [0; R] }
    }
}

/// The offsets of one output channel's weights.
pub(crate) struct ChannelWeights<const R: usize> {
    offset: usize,
    left: usize,
    steps: [usize; R],
    sizes: [usize; R],
    at: [usize; R],
}

impl<const R: usize> ChannelWeights<R> {
    pub const fn advance(&mut self) -> Option<usize> {
        if self.left == 0 {
            return None;
        }
        self.left -= 1;
        let offset = self.offset;
        const_for!(back in 0..R => {
            let role = R - 1 - back;
            if self.at[role] + 1 < self.sizes[role] {
                self.at[role] += 1;
                self.offset += self.steps[role];
                break;
            }
            self.offset -= self.at[role] * self.steps[role];
            self.at[role] = 0;
        });
        Some(offset)
    }
}

impl<const R: usize> Iterator for ChannelWeights<R> {
    type Item = usize;

    fn next(&mut self) -> Option<usize> {
        self.advance()
    }
}

/// The entries between the batch's and the features'.
const fn spatial<T>(by_role: &[T]) -> &[T] {
    match by_role {
        [_, spatial @ .., _] => spatial,
        _ => &[],
    }
}
