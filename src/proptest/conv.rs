//! Convolutions.

use core::array::from_fn;
use core::fmt;
use core::ops::RangeInclusive;
use std::string::String;
use std::vec::Vec;
use std::{format, vec};

use fastrand::Rng;
use proptest::strategy::Strategy;

use super::choices::{Built, Choices};
use super::literal::{self, Fields, fields, list, named_padding, numbers, plain, tensor};
use super::{Expected, Values};
use crate::{
    Algorithm, Conv, ConvElement, ConvPlan, Error, Float, Layout, Padding, Reference, Requant,
    View, Weights,
};

/// The convolutions of rank `R` to draw. Start from [`PLAIN`](Self::PLAIN) and allow what your kernel
/// can do, or from [`ANY`](Self::ANY). Each number shrinks to the start of its range, and padding to 0.
///
/// ```
/// use proptest::{prop_assert_eq, proptest};
/// use stridewise::proptest::{Convs, Values};
///
/// let depthwise_3x3 = Convs::<4> {
///     window: 3..=3,
///     groups: 1..=32,
///     input_features: 1..=1,
///     output_features: 1..=1,
///     ..Convs::PLAIN
/// };
/// proptest!(|(case in depthwise_3x3.cases::<f32>(Values::Whole))| {
///     prop_assert_eq!(case.filter.len(), 9 * case.layer.groups);
/// });
/// ```
#[derive(Clone, Debug)]
pub struct Convs<const R: usize> {
    /// The output's batch.
    pub batch: RangeInclusive<usize>,
    /// The input's size on each spatial axis.
    pub size: RangeInclusive<usize>,
    /// The filter's size on each spatial axis.
    pub window: RangeInclusive<usize>,
    /// The number of groups.
    pub groups: RangeInclusive<usize>,
    /// The input features of one group.
    pub input_features: RangeInclusive<usize>,
    /// The output features of one group.
    pub output_features: RangeInclusive<usize>,
    /// The stride on each spatial axis.
    pub stride: RangeInclusive<usize>,
    /// The dilation on each spatial axis.
    pub dilation: RangeInclusive<usize>,
    /// The input dilation on each spatial axis.
    pub input_dilation: RangeInclusive<usize>,
    /// The padding at each end of each spatial axis.
    pub padding: RangeInclusive<isize>,
    /// The layouts of the input, the filter and the output, or `None` for any.
    pub layouts: Option<[Layout<R>; 3]>,
    /// Whether some layers name their padding.
    pub named_padding: bool,
    /// Whether some layers read their filter backwards.
    pub reverse: bool,
    /// Whether some layers group their batch in place of their features.
    pub batch_groups: bool,
    /// Whether some layers are transposed.
    pub transposed: bool,
    /// Whether some cases have a bias.
    pub bias: bool,
    /// Whether some cases have a clamp.
    pub clamp: bool,
    /// About the most products in a layer, which is what the reference takes its time for.
    pub products: usize,
}

impl<const R: usize> Convs<R> {
    /// Small layers with channels last and no option at all.
    pub const PLAIN: Self = Self {
        batch: 1..=3,
        size: 1..=12,
        window: 1..=4,
        groups: 1..=1,
        input_features: 1..=20,
        output_features: 1..=20,
        stride: 1..=1,
        dilation: 1..=1,
        input_dilation: 1..=1,
        padding: 0..=0,
        layouts: Some([Layout::CHANNELS_LAST; 3]),
        named_padding: false,
        reverse: false,
        batch_groups: false,
        transposed: false,
        bias: false,
        clamp: false,
        products: 50_000,
    };

    /// Small layers with every option.
    pub const ANY: Self = Self {
        groups: 1..=20,
        stride: 1..=4,
        dilation: 1..=4,
        input_dilation: 1..=4,
        padding: -1..=3,
        layouts: None,
        named_padding: true,
        reverse: true,
        batch_groups: true,
        transposed: true,
        bias: true,
        clamp: true,
        ..Self::PLAIN
    };

    /// Valid layers within these limits.
    pub fn layers(&self) -> impl Strategy<Value = ConvLayer<R>> + Clone + use<R> {
        let limits = self.clone();
        Built::by(move |choices| limits.draw(choices))
    }

    /// The same with their tensors.
    pub fn cases<T: ConvElement>(
        &self,
        values: Values,
    ) -> impl Strategy<Value = ConvCase<T, R>> + Clone + use<T, R> {
        let limits = self.clone();
        Built::by(move |choices| {
            let layer = limits.draw(choices)?;
            Some(ConvCase::draw(choices, layer, values, [limits.bias, limits.clamp]))
        })
    }

    fn draw(&self, choices: &mut Choices) -> Option<ConvLayer<R>> {
        let [groups, inputs, outputs] = self.draw_features(choices);
        let transposed = choices.flag(self.transposed, 6);
        let by_batch = choices.flag(self.batch_groups && !transposed && groups < 6, 3);
        let [groups, batch_groups] = if by_batch { [1, groups] } else { [groups, 1] };

        let mut layer =
            ConvLayer { groups, batch_groups, transposed, ..ConvLayer::new([0; R], [0; R]) };
        let (input, filter) = (&mut layer.input_shape, &mut layer.filter_shape);
        (input[0], input[R - 1]) = (choices.any(&self.batch) * batch_groups, inputs * groups);
        (filter[0], filter[R - 1]) = match transposed {
            true => (outputs, inputs * groups),
            false => (outputs * groups * batch_groups, inputs),
        };
        let odds = choices.rng.choice([1, 8, 8, 8]).unwrap_or(1);
        for axis in 0..R - 2 {
            // The size is the room that the window has to move in, so that the two shrink together.
            filter[axis + 1] = choices.any(&self.window);
            let size = choices.rng.usize(self.size.clone());
            let short =
                choices.near(&(0..=filter[axis + 1]), filter[axis + 1].saturating_sub(size));
            let room = choices.near(&(0..=*self.size.end()), size.saturating_sub(filter[axis + 1]));
            input[axis + 1] =
                (filter[axis + 1] + room - short).clamp(*self.size.start(), *self.size.end());
            layer.stride[axis] = choices.rarely(&self.stride, odds.min(3));
            layer.dilation[axis] = choices.rarely(&self.dilation, odds.min(6));
            let [spread, extra] = [
                choices.rarely(&self.input_dilation, odds),
                choices.rarely(&(0..=layer.stride[axis].saturating_sub(1)), 2),
            ];
            (layer.input_dilation[axis], layer.output_padding[axis]) =
                if transposed { (1, extra) } else { (spread, 0) };
            layer.padding[axis] = from_fn(|_| choices.signed(&self.padding));
            layer.reverse[axis] = choices.flag(self.reverse, 4);
        }
        layer.named_padding = choices.named_padding(self.named_padding, 4);
        let layer = layer.with_layouts(self.layouts.unwrap_or_else(|| draw_layouts(choices)));

        let conv = layer.conv().geometry().ok()?;
        let places = conv.output.len() / conv.bias_shape()[0].max(1);
        let products = places.max(conv.input.len() / 8).saturating_mul(conv.filter.len());
        (products <= self.products).then_some(layer)
    }

    /// The groups, and each one's input and output features: depthwise, grouped or dense.
    fn draw_features(&self, choices: &mut Choices) -> [usize; 3] {
        let (ranges, rng) =
            ([&self.groups, &self.input_features, &self.output_features], &mut choices.rng);
        // Kernels have other paths for whole vectors.
        let [groups, inputs, outputs] = ranges
            .map(|range| rng.usize(range.clone()).next_multiple_of(if rng.bool() { 8 } else { 1 }));
        let proposals = match rng.u8(if *self.groups.end() > 1 { 0..8 } else { 4..8 }) {
            0 | 1 => [groups, 1, 1],
            2 => [groups, rng.usize(1..4), rng.usize(1..4)],
            3 => [rng.usize(2..4), inputs.div_ceil(2), outputs.div_ceil(2)],
            4 => [1, rng.usize(1..4), outputs],
            _ => [1, inputs, outputs],
        };
        from_fn(|index| choices.near(ranges[index], proposals[index]))
    }
}

fn draw_layouts<const R: usize>(choices: &mut Choices) -> [Layout<R>; 3] {
    match choices.any(&(0..=2)) {
        0 => [Layout::CHANNELS_LAST; 3],
        1 => [Layout::CHANNELS_FIRST; 3],
        _ => from_fn(|_| {
            let mut axes: [usize; R] = from_fn(|axis| axis);
            (0..R - 1).for_each(|role| axes.swap(role, choices.any(&(role..=R - 1))));
            Layout::from_axes(axes[0], axes[R - 1], &axes[1..R - 1])
        }),
    }
}

/// The options of a [`Conv`], to read and to change. Each list has an entry for each spatial axis.
#[derive(Clone, PartialEq, Eq)]
pub struct ConvLayer<const R: usize> {
    /// In memory order.
    pub input_shape: [usize; R],
    /// In memory order.
    pub filter_shape: [usize; R],
    /// Those of the input, the filter and the output.
    pub layouts: [Layout<R>; 3],
    /// See [`Conv::stride`].
    pub stride: Vec<usize>,
    /// See [`Conv::dilation`].
    pub dilation: Vec<usize>,
    /// See [`Conv::input_dilation`].
    pub input_dilation: Vec<usize>,
    /// The padding before and after.
    pub padding: Vec<[isize; 2]>,
    /// Takes the place of `padding`.
    pub named_padding: Option<Padding<'static>>,
    /// See [`Conv::output_padding`].
    pub output_padding: Vec<usize>,
    /// See [`Conv::reverse`].
    pub reverse: Vec<bool>,
    /// See [`Conv::groups`].
    pub groups: usize,
    /// See [`Conv::batch_groups`].
    pub batch_groups: usize,
    /// See [`Conv::transposed`].
    pub transposed: bool,
}

impl<const R: usize> ConvLayer<R> {
    /// A layer with channels last and no option.
    pub fn new(input_shape: [usize; R], filter_shape: [usize; R]) -> Self {
        Self {
            input_shape,
            filter_shape,
            layouts: [Layout::CHANNELS_LAST; 3],
            stride: vec![1; R - 2],
            dilation: vec![1; R - 2],
            input_dilation: vec![1; R - 2],
            padding: vec![[0, 0]; R - 2],
            named_padding: None,
            output_padding: vec![0; R - 2],
            reverse: vec![false; R - 2],
            groups: 1,
            batch_groups: 1,
            transposed: false,
        }
    }

    /// The same convolution in other layouts, with the shapes rearranged to suit.
    #[must_use]
    pub fn with_layouts(self, layouts: [Layout<R>; 3]) -> Self {
        let input_shape = layouts[0].by_axis(self.layouts[0].by_role(self.input_shape));
        let filter_shape = layouts[1].by_axis(self.layouts[1].by_role(self.filter_shape));
        Self { input_shape, filter_shape, layouts, ..self }
    }

    /// Its builder, with the direct algorithm, whose sums of whole numbers are exact.
    pub fn conv(&self) -> Conv<'_, R> {
        let new = if self.transposed { Conv::transposed } else { Conv::new };
        new(self.input_shape, self.layouts[0], self.filter_shape, self.layouts[1])
            .algorithm(Algorithm::Direct)
            .output_layout(self.layouts[2])
            .stride(&self.stride)
            .dilation(&self.dilation)
            .input_dilation(&self.input_dilation)
            .padding(self.named_padding.unwrap_or(Padding::Explicit(&self.padding)))
            .output_padding(&self.output_padding)
            .reverse(&self.reverse)
            .groups(self.groups)
            .batch_groups(self.batch_groups)
    }

    /// The lengths of the input, the filter, the bias and the output, or zeros if it is not valid.
    fn lens(&self) -> [usize; 4] {
        self.conv().geometry().map_or([0; 4], |conv| {
            [conv.input.len(), conv.filter.len(), conv.bias_shape()[0], conv.output.len()]
        })
    }

    fn fields(&self) -> Fields {
        fields!(self => layouts: layouts, stride: list, dilation: list, input_dilation: list,
            padding: list, named_padding: named_padding, output_padding: list, reverse: list,
            groups: plain, batch_groups: plain, transposed: plain)
    }
}

fn layouts<const R: usize>(layouts: &[Layout<R>; 3]) -> String {
    let [input, filter, output] =
        [(0, ['b', 'f']), (1, ['o', 'i']), (2, ['b', 'f'])].map(|(index, ends)| {
            let letters = layouts[index].by_axis(from_fn(|role| role)).map(|role| match role {
                0 => ends[0],
                _ if role == R - 1 => ends[1],
                _ => char::from_digit(role as u32 - 1, 36).unwrap_or('?'),
            });
            String::from_iter(letters)
        });
    format!("[{input:?}, {filter:?}, {output:?}].map(Layout::parse)")
}

impl<const R: usize> fmt::Debug for ConvLayer<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (input, filter) = (self.input_shape, self.filter_shape);
        let fields = [self.fields(), Self::new(input, filter).fields()];
        literal::write(
            f,
            "ConvLayer",
            fields,
            format_args!("ConvLayer::new({input:?}, {filter:?})"),
        )
    }
}

/// A convolution with its tensors. Its methods give the reference's results, or the error of a case
/// that has been changed into an invalid one.
#[derive(Clone)]
pub struct ConvCase<T: ConvElement, const R: usize> {
    /// The shapes and options.
    pub layer: ConvLayer<R>,
    /// The only tensor with special values, as kernels may differ on those in the others.
    pub input: Vec<T>,
    /// The weights.
    pub filter: Vec<T::Filter>,
    /// One for each output channel, or empty for no bias.
    pub bias: Vec<T::Bias>,
    /// The lowest and the highest output.
    pub clamp: Option<[T; 2]>,
    /// For integers, the zero points of the input and of the output.
    pub zero_points: [i32; 2],
    /// For integers: see [`Requant::multipliers`].
    pub multipliers: Vec<i32>,
    /// For integers: see [`Requant::shifts`].
    pub shifts: Vec<i32>,
    /// For the gradients of floats, and empty for integers.
    pub grad_output: Vec<T>,
}

impl<T: ConvElement, const R: usize> ConvCase<T, R> {
    /// `layer` with tensors of zeros, no bias, no clamp and a scale of 1.
    pub fn zeros(layer: ConvLayer<R>) -> Self {
        let [input, filter, _, output] = layer.lens();
        Self {
            layer,
            input: vec![T::default(); input],
            filter: vec![Default::default(); filter],
            bias: Vec::new(),
            clamp: None,
            zero_points: [0, 0],
            multipliers: vec![1 << 30],
            shifts: vec![1],
            grad_output: vec![T::default(); if T::QUANTIZED_BITS.is_some() { 0 } else { output }],
        }
    }

    /// `layer` with tensors, and perhaps a bias and a clamp, that follow from `seed`.
    pub fn random(layer: ConvLayer<R>, values: Values, seed: u64) -> Self {
        Self::draw(&mut Choices::random(seed), layer, values, [true; 2])
    }

    fn draw(
        choices: &mut Choices,
        layer: ConvLayer<R>,
        values: Values,
        [bias, clamp]: [bool; 2],
    ) -> Self {
        let ([.., channels, _], mut case) = (layer.lens(), Self::zeros(layer));
        let finite = if values == Values::Special { Values::Whole } else { values };
        let biases = if choices.flag(bias, 2) { channels } else { 0 };
        let bounds = match T::QUANTIZED_BITS {
            Some(8) => [-100.0, 110.0],
            Some(_) => [-20_000.0, 30_000.0],
            None if values == Values::Fractions => [-1.0, 2.0],
            None => [-20.0, 70.0],
        };
        case.clamp = choices.flag(clamp, 3).then(|| bounds.map(T::from_f64));
        case.input = values.draw(choices, case.input.len(), 4);
        case.filter = finite.draw(choices, case.filter.len(), 4);
        case.grad_output = finite.draw(choices, case.grad_output.len(), 4);
        let Some(bits) = T::QUANTIZED_BITS else {
            return Self { bias: finite.draw(choices, biases, 16), ..case };
        };

        let half = 1 << (bits - 1);
        case.bias = finite.draw_multiples(choices, biases, 128 * half as u64, 1.0);
        case.zero_points = from_fn(|_| choices.signed(&(-half..=half - 1)) as i32);
        // Random scales keep most outputs off the bounds, and they shrink to 1.
        let scales = if choices.flag(channels > 0, 2) { channels } else { 1 };
        let (fraction, shift) =
            (|rng: &mut Rng| rng.u64(..1 << 30), |rng: &mut Rng| rng.u64(9..=13));
        case.multipliers = choices.many(scales, (1 << 30) - 1, fraction, |n| (1 << 30) + n as i32);
        case.shifts = choices.many(scales, 13, shift, |n| 1 - n as i32);
        case
    }

    /// The filter with its bias, clamp and quantization.
    pub fn weights(&self) -> Weights<'_, T, R> {
        let bias = (!self.bias.is_empty()).then_some(View::new(&self.bias[..], [self.bias.len()]));
        let mut weights = Weights::new(View::new(&self.filter, self.layer.filter_shape), bias);
        weights.clamp = self.clamp;
        let ([input_zero_point, output_zero_point], multipliers, shifts) =
            (self.zero_points, &self.multipliers, &self.shifts);
        let requant = Requant { input_zero_point, multipliers, shifts, output_zero_point };
        if T::QUANTIZED_BITS.is_some() { weights.requant(requant) } else { weights }
    }

    /// The result of [`ConvPlan::forward`].
    pub fn output(&self) -> Result<Expected<T>, Error> {
        let (plan, input) = (self.plan()?, View::new(&self.input, self.layer.input_shape));
        Expected::written_by(plan.output_shape(), |y| {
            plan.forward(&mut Reference, input, self.weights(), y)
        })
    }

    fn plan(&self) -> Result<ConvPlan<T, R>, Error> {
        self.layer.conv().try_plan()
    }

    fn fields(&self) -> Fields {
        fields!(self => input: tensor::<T>, filter: tensor::<T>, bias: tensor::<T>,
            clamp: numbers::<T>, zero_points: plain, multipliers: list, shifts: list,
            grad_output: tensor::<T>)
    }
}

impl<T: Float, const R: usize> ConvCase<T, R> {
    /// The result of [`ConvPlan::grad_input`].
    pub fn grad_input(&self) -> Result<Expected<T>, Error> {
        let (plan, w) = (self.plan()?, View::new(&self.filter, self.layer.filter_shape));
        let dy = View::new(&self.grad_output, plan.output_shape());
        Expected::written_by(plan.input_shape(), |dx| plan.grad_input(&mut Reference, w, dy, dx))
    }

    /// The result of [`ConvPlan::grad_filter`].
    pub fn grad_filter(&self) -> Result<Expected<T>, Error> {
        let (plan, x) = (self.plan()?, View::new(&self.input, self.layer.input_shape));
        let dy = View::new(&self.grad_output, plan.output_shape());
        Expected::written_by(plan.filter_shape(), |dw| plan.grad_filter(&mut Reference, x, dy, dw))
    }

    /// The result of [`ConvPlan::grad_bias`].
    pub fn grad_bias(&self) -> Result<Expected<T>, Error> {
        let plan = self.plan()?;
        let dy = View::new(&self.grad_output, plan.output_shape());
        Expected::written_by(plan.bias_shape(), |db| plan.grad_bias(&mut Reference, dy, db))
    }
}

impl<T: ConvElement, const R: usize> fmt::Debug for ConvCase<T, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let fields = [self.fields(), Self::zeros(self.layer.clone()).fields()];
        literal::write(f, "ConvCase", fields, format_args!("ConvCase::zeros({:?})", self.layer))
    }
}
