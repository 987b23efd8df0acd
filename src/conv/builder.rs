use super::{ConvElement, ConvGeometry, ConvPlan, Layout, Operand};
use crate::error::{Arg, Error};
use crate::tensor;
use crate::window::{Axis, Padding, PerAxis, Window};

/// How a convolution's sums are worked out. It changes only how floats round.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Algorithm {
    /// Whichever is expected to be faster, judging by the shapes alone.
    #[default]
    Auto,
    /// Each product of floats is made and added. Sums of small whole numbers are exact.
    Direct,
    /// Winograd's minimal filtering wherever it applies, and the direct sum elsewhere.
    ///
    /// It applies on hosts, to `i8` and to floats that are summed in `f32`, in layers with more than a
    /// few input and output features a group. It takes up to two axes on which each phase of a stride or
    /// of an input dilation has 2 to 5 taps. It makes up to four times fewer multiplications, and needs
    /// up to 4 MiB of scratch and packed weights that are several times larger. Floats round more, and
    /// integers are exact. For `i8` weights that are not packed, a processor with dot products of bytes
    /// uses those instead.
    Winograd,
}

/// Describes a convolution of tensors of rank `R`, which have `R - 2` spatial axes.
///
/// It is StableHLO's `convolution`, a cross-correlation. Within each group,
///
/// ```text
/// output[b, p, o] = bias[o] + Σ input[b, p·stride + t·dilation − before, i] · filter[o, t, i]
/// ```
///
/// over the taps `t` and input features `i`, where the input is 0 in its padding and in the gaps
/// of its dilation. A depthwise convolution is one with as many [`groups`](Self::groups) as input
/// features. Per-axis options take one entry for each spatial axis.
///
/// ```
/// use stridewise::{Conv, ConvPlan, Cpu, Layout, Pass};
///
/// // The difference of neighbours along a signal.
/// const PLAN: ConvPlan<f32, 3> =
///     Conv::new([1, 4, 1], Layout::CHANNELS_LAST, [1, 2, 1], Layout::CHANNELS_LAST).plan();
///
/// let (mut scratch, mut output) = ([0; PLAN.scratch_len(Pass::Forward)], [0.0; 3]);
/// let weights = PLAN.weights(&[-1.0, 1.0], None);
/// PLAN.forward(&mut Cpu::new(&mut scratch), &[1.0, 4.0, 9.0, 16.0], weights, &mut output)?;
/// assert_eq!(output, [3.0, 5.0, 7.0]);
/// # Ok::<(), stridewise::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Conv<'a, const R: usize> {
    input: [usize; R],
    input_layout: Layout<R>,
    filter: [usize; R],
    filter_layout: Layout<R>,
    output: Option<[usize; R]>,
    output_layout: Layout<R>,
    stride: PerAxis<'a>,
    dilation: PerAxis<'a>,
    input_dilation: PerAxis<'a>,
    padding: Padding<'a>,
    output_padding: Option<&'a [usize]>,
    reverse: Option<&'a [bool]>,
    groups: usize,
    batch_groups: usize,
    transposed: bool,
    algorithm: Algorithm,
    scratch_goal: usize,
}

impl<'a, const R: usize> Conv<'a, R> {
    /// A convolution with one group, a stride of 1 and no padding, whose output has the input's
    /// layout. Shapes are in memory order.
    pub const fn new(
        input_shape: [usize; R],
        input_layout: Layout<R>,
        filter_shape: [usize; R],
        filter_layout: Layout<R>,
    ) -> Self {
        Self {
            input: input_shape,
            input_layout,
            filter: filter_shape,
            filter_layout,
            output: None,
            output_layout: input_layout,
            stride: PerAxis(None),
            dilation: PerAxis(None),
            input_dilation: PerAxis(None),
            padding: Padding::Valid,
            output_padding: None,
            reverse: None,
            groups: 1,
            batch_groups: 1,
            transposed: false,
            algorithm: Algorithm::Auto,
            scratch_goal: usize::MAX,
        }
    }

    /// A transposed convolution: the input gradient of the convolution with the same options that
    /// takes this one's output to its input.
    ///
    /// The filter's `i` axis spans all input features, and its `o` axis the output features of one
    /// group. Each output size is `(input − 1)·stride + reach − before − after`, or `input·stride`
    /// with `Same` padding, unless [`output_padding`](Self::output_padding) or
    /// [`output_shape`](Self::output_shape) says otherwise. It takes no input dilation and no
    /// batch groups.
    ///
    /// ```
    /// use stridewise::{Conv, Layout, Padding};
    ///
    /// let up = Conv::transposed([1, 8, 16, 16], Layout::NCHW, [8, 4, 3, 3], Layout::IOHW)
    ///     .stride(&[2, 2])
    ///     .padding(Padding::Explicit(&[[1, 1], [1, 1]]))
    ///     .output_padding(&[1, 1])
    ///     .try_plan::<f32>()?;
    /// assert_eq!(up.output_shape(), [1, 4, 32, 32]);
    /// # Ok::<(), stridewise::Error>(())
    /// ```
    pub const fn transposed(
        input_shape: [usize; R],
        input_layout: Layout<R>,
        filter_shape: [usize; R],
        filter_layout: Layout<R>,
    ) -> Self {
        Self {
            transposed: true,
            ..Self::new(input_shape, input_layout, filter_shape, filter_layout)
        }
    }

    /// Sets the distance between neighbouring windows.
    pub const fn stride(self, stride: &'a [usize]) -> Self {
        Self { stride: PerAxis(Some(stride)), ..self }
    }

    /// Sets the distance between neighbouring taps.
    pub const fn dilation(self, dilation: &'a [usize]) -> Self {
        Self { dilation: PerAxis(Some(dilation)), ..self }
    }

    /// Spreads the input this far apart, with zeros between.
    pub const fn input_dilation(self, input_dilation: &'a [usize]) -> Self {
        Self { input_dilation: PerAxis(Some(input_dilation)), ..self }
    }

    /// Sets the padding, which is zero, or the input's zero point.
    pub const fn padding(self, padding: Padding<'a>) -> Self {
        Self { padding, ..self }
    }

    /// Reads the filter backwards along the chosen axes.
    pub const fn reverse(self, reverse: &'a [bool]) -> Self {
        Self { reverse: Some(reverse), ..self }
    }

    /// Cuts the input and output features into groups that do not see each other.
    pub const fn groups(self, groups: usize) -> Self {
        Self { groups, ..self }
    }

    /// Cuts the input's batch and the output features into groups that do not see each other.
    pub const fn batch_groups(self, batch_groups: usize) -> Self {
        Self { batch_groups, ..self }
    }

    /// Sets the output's layout.
    pub const fn output_layout(self, output_layout: Layout<R>) -> Self {
        Self { output_layout, ..self }
    }

    /// Lengthens a transposed convolution's output at the end of each axis, as in PyTorch.
    pub const fn output_padding(self, output_padding: &'a [usize]) -> Self {
        Self { output_padding: Some(output_padding), ..self }
    }

    /// Chooses a transposed convolution's output shape, as in TensorFlow. Where the other options
    /// fix the shape already, it must agree with them.
    pub const fn output_shape(self, output_shape: [usize; R]) -> Self {
        Self { output: Some(output_shape), ..self }
    }

    /// Chooses how the sums of the convolution and of its gradients are worked out.
    pub const fn algorithm(self, algorithm: Algorithm) -> Self {
        Self { algorithm, ..self }
    }

    /// Has an integer layer aim for at most this many bytes of scratch. No result changes, and
    /// floats take no notice. Smaller blocks are slower, and the smallest take 1 to 4 KiB, so ask
    /// the plan what it needs.
    ///
    /// A microcontroller aims for 8 KiB in any case. On a host, the goal is for packed weights
    /// and the [direct](Algorithm::Direct) algorithm.
    ///
    /// ```
    /// use stridewise::{Algorithm, Conv, Layout};
    ///
    /// let conv = Conv::new([1, 49, 40, 1], Layout::NHWC, [8, 10, 8, 1], Layout::OHWI);
    /// let conv = conv.algorithm(Algorithm::Direct);
    /// assert!(conv.plan::<i8>().packed_scratch_len() > 3000);
    /// assert!(conv.scratch_goal(3000).plan::<i8>().packed_scratch_len() <= 3000);
    /// ```
    pub const fn scratch_goal(self, bytes: usize) -> Self {
        Self { scratch_goal: bytes, ..self }
    }

    /// Plans the convolution, for use in a `const`.
    ///
    /// # Panics
    ///
    /// With the message of the error that [`try_plan`](Self::try_plan) would return. In a `const`,
    /// that fails the build:
    ///
    /// ```compile_fail,E0080
    /// use stridewise::{Conv, ConvPlan, Layout};
    ///
    /// // error: expected filter shape to be [64,10,4,1], but got [64,10,4,3]
    /// const PLAN: ConvPlan<i8, 4> =
    ///     Conv::new([1, 49, 10, 1], Layout::NHWC, [64, 10, 4, 3], Layout::OHWI).plan();
    /// # let _ = PLAN;
    /// ```
    #[track_caller]
    pub const fn plan<T: ConvElement>(&self) -> ConvPlan<T, R> {
        match self.try_plan() {
            Ok(plan) => plan,
            Err(error) => error.raise(),
        }
    }

    /// Checks the description and chooses the kernels.
    ///
    /// # Errors
    ///
    /// Those of [`geometry`](Self::geometry).
    pub const fn try_plan<T: ConvElement>(&self) -> Result<ConvPlan<T, R>, Error> {
        Ok(ConvPlan::new(attempt!(self.geometry()), self.algorithm, self.scratch_goal))
    }

    /// Checks the description, and infers the output shape and the padding.
    ///
    /// # Errors
    ///
    /// A bad layout, an option with the wrong number of entries or a 0 in it, groups that do not
    /// divide what they cut, a filter whose input features do not match, a negative output size,
    /// or sizes too large for the target.
    pub const fn geometry(&self) -> Result<ConvGeometry<R>, Error> {
        attempt!(self.check_options());
        let (input, filter, groups) = attempt!(self.grouped());
        let mut axes = [Axis::identity(0); R];
        let mut sizes = [input.size(0, groups); R];
        const_for!(role in 1..R - 1 => {
            axes[role] = attempt!(self.axis(role - 1, input.size(role, 1), filter.size(role, 1)));
            sizes[role] = axes[role].output;
        });
        let Some(features) = filter.size(0, groups).checked_mul(groups) else {
            return Err(Error::Overflow { arg: Arg::Output });
        };
        sizes[R - 1] = features;

        let layout = self.output_layout;
        let output = Operand { shape: layout.by_axis(sizes), layout, grouped: R - 1 };
        attempt!(tensor::checked_len(Arg::Output, &output.shape));
        if let Some(given) = &self.output {
            attempt!(Error::check_shape(Arg::Output, &output.shape, given));
        }
        let mut geometry = ConvGeometry::new([input, filter, output], groups, axes);
        const_for!(role in 1..R - 1 => {
            let asked = matches!(self.reverse, Some(axes) if role - 1 < axes.len() && axes[role - 1]);
            geometry.reversed[role] = asked != self.transposed;
        });
        Ok(geometry)
    }

    const fn check_options(&self) -> Result<(), Error> {
        attempt!(self.input_layout.check(Arg::Input));
        attempt!(self.filter_layout.check(Arg::Filter));
        attempt!(self.output_layout.check(Arg::Output));
        attempt!(tensor::checked_len(Arg::Input, &self.input));
        attempt!(tensor::checked_len(Arg::Filter, &self.filter));
        attempt!(self.stride.check_count(Arg::Stride, R - 2));
        attempt!(self.dilation.check_count(Arg::Dilation, R - 2));
        attempt!(self.input_dilation.check_count(Arg::InputDilation, R - 2));
        attempt!(PerAxis(self.output_padding).check_count(Arg::OutputPadding, R - 2));
        attempt!(self.padding.check_count(R - 2));
        match self.reverse {
            Some(reverse) => Error::check_count(Arg::Reverse, R - 2, reverse.len()),
            None => Ok(()),
        }
    }

    /// The input, the filter and the number of groups that they are cut into.
    const fn grouped(&self) -> Result<(Operand<R>, Operand<R>, usize), Error> {
        let (arg, groups, of, grouped) = match (self.groups, self.batch_groups) {
            (0, _) => return Err(Error::NoGroups { arg: Arg::Groups }),
            (_, 0) => return Err(Error::NoGroups { arg: Arg::BatchGroups }),
            (groups, 1) => (Arg::Groups, groups, Arg::InputChannels, R - 1),
            _ if self.transposed => return Err(Error::Unsupported { arg: Arg::BatchGroups }),
            (1, groups) => (Arg::BatchGroups, groups, Arg::Batch, 0),
            (groups, batch_groups) => return Err(Error::BothGroups { groups, batch_groups }),
        };
        let input = Operand { shape: self.input, layout: self.input_layout, grouped };
        let size = input.size(grouped, 1);
        if !size.is_multiple_of(groups) {
            return Err(Error::Indivisible { arg, groups, of, size });
        }

        let grouped = if self.transposed { R - 1 } else { 0 };
        let filter = Operand { shape: self.filter, layout: self.filter_layout, grouped };
        let mut expected = filter.shape;
        expected[filter.layout.feature()] =
            input.size(R - 1, if self.transposed { 1 } else { groups });
        attempt!(Error::check_shape(Arg::Filter, &expected, &filter.shape));
        let size = filter.size(grouped, 1);
        if !size.is_multiple_of(groups) {
            return Err(Error::Indivisible { arg, groups, of: Arg::OutputChannels, size });
        }
        Ok((input, filter, groups))
    }

    /// The spatial axis `index`, which has `input` elements and `taps` taps.
    const fn axis(&self, index: usize, input: usize, taps: usize) -> Result<Axis, Error> {
        let window = Window::new(input, taps)
            .stride(self.stride.on(index))
            .dilation(self.dilation.on(index));
        let extra = match self.output_padding {
            Some(_) => PerAxis(self.output_padding).on(index),
            None => 0,
        };
        if !self.transposed {
            if extra != 0 {
                return Err(Error::Unsupported { arg: Arg::OutputPadding });
            }
            return window
                .input_dilation(self.input_dilation.on(index))
                .place_on(index, self.padding);
        }
        if self.input_dilation.on(index) != 1 {
            return Err(Error::Unsupported { arg: Arg::InputDilation });
        }
        let size = match (&self.output, self.output_padding) {
            (Some(shape), None) => Some(shape[self.output_layout.axis(index + 1)]),
            _ => None,
        };
        Ok(attempt!(window.place_backward(index, self.padding, size, extra)).grad_input())
    }
}
