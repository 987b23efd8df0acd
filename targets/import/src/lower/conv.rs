//! Convolutions. All have rank 4, a fully connected layer too, so that one driver is linked.

use std::iter;

use stridewise::window::{self, Axis};
use stridewise::{Affine, Conv, Layout, Pad, PadMode, Padding};

use super::activation::{self, Bounds};
use super::node::{Lowered, Node, about, check_computable, rank_4};
use super::{copy, dilation, tensor};
use crate::Result;
use crate::graph::{Access, Array, Code, Kind, Origin, Value, affine_code};
use crate::strips::Rows;
use crate::table::{Scalar, Table};

/// A convolution with its weights, for any input.
#[derive(Clone)]
pub struct Convolution {
    stem: &'static str,
    origin: Origin,
    pub window: Window,
    depthwise: bool,
    /// The output's shape, if it is transposed.
    transposed: Option<[usize; 4]>,
    filter_shape: [usize; 4],
    filter: Array,
    bias: Option<Array>,
    /// Empty for floats.
    scales: Vec<f32>,
    input: Affine,
    output: Affine,
    bounds: Bounds,
}

/// Each pair is for the height and the width.
#[derive(Clone, Copy, PartialEq)]
pub struct Window {
    pub stride: [usize; 2],
    pub dilation: [usize; 2],
    pub margin: Margin,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Margin {
    Valid,
    Same,
    Explicit([[isize; 2]; 2]),
}

impl Window {
    pub const PLAIN: Self = Self { stride: [1, 1], dilation: [1, 1], margin: Margin::Valid };

    /// The options of convolutions and of pools all begin with the padding and the strides.
    pub fn read(options: Table) -> Result<Self> {
        let margin = match options.get::<i8>(0)? {
            0 => Margin::Same,
            1 => Margin::Valid,
            code => refuse!("the padding with code {code} is not supported"),
        };
        Ok(Self { stride: height_and_width(options, 1, 0)?, margin, ..Self::PLAIN })
    }

    pub fn padding(&self) -> Padding<'_> {
        match &self.margin {
            Margin::Valid => Padding::Valid,
            Margin::Same => Padding::Same,
            Margin::Explicit(pairs) => Padding::Explicit(pairs),
        }
    }

    /// The builder's call that sets the padding, unless it is the default.
    pub fn padding_code(&self) -> Option<String> {
        match self.margin {
            Margin::Valid => None,
            Margin::Same => Some("padding(Padding::Same)".to_owned()),
            Margin::Explicit(pairs) => Some(format!("padding(Padding::Explicit(&{pairs:?}))")),
        }
    }
}

/// The schema has the width at `field`, and then the height.
pub fn height_and_width(options: Table, field: u16, default: i32) -> Result<[usize; 2]> {
    let size = |field| tensor::size(options.get_or(field, default)?);
    Ok([size(field + 1)?, size(field)?])
}

/// A `const PLAN` of this type, from a builder and its calls.
pub fn plan_code(plan: &str, builder: &str, calls: &[Option<String>]) -> String {
    let calls = calls.iter().flatten().map(String::as_str).chain(iter::once("plan()"));
    let calls: String = calls.map(|call| format!("\n        .{call}")).collect();
    format!("const PLAN: {plan} =\n    {builder}{calls};")
}

/// The statement that calls `layer`, which takes the tensors of `PLAN`.
pub fn forward_code(layer: &str, scratch: &str) -> String {
    format!("{layer}.forward(&mut Cpu::new({scratch}), input, output)?;")
}

pub fn dense(node: &mut Node) -> Result<Lowered> {
    let options = node.options(1);
    windowed(node, "conv", options, 3)
}

pub fn depthwise(node: &mut Node) -> Result<Lowered> {
    let options = node.options(2);
    windowed(node, "depthwise", options, 4)
}

/// The `activation` field of the options is followed by the dilations.
fn windowed(
    node: &mut Node,
    stem: &'static str,
    options: Table,
    activation: u16,
) -> Result<Lowered> {
    let input = node.lowered(0)?;
    let like = match &input {
        Lowered::Value(value) => value,
        Lowered::Batched(batched) => &batched.source,
    };
    let mut conv = Convolution::read(node, stem, like, [1, 2], options.get(activation)?)?;
    let dilation = height_and_width(options, activation + 1, 1)?;
    conv.window = Window { dilation, ..Window::read(options)? };
    match input {
        Lowered::Value(input) => conv.apply(node, input).map(Lowered::Value),
        Lowered::Batched(batched) => dilation::convolve(&batched, conv),
    }
}

pub fn transposed(node: &mut Node) -> Result<Value> {
    let (options, input) = (node.options(49), node.input(2)?);
    let mut conv = Convolution::read(node, "transposed", &input, [1, 3], options.get(3)?)?;
    conv.window = Window::read(options)?;
    conv.transposed = Some(rank_4(&tensor::sizes(&node.exactly(0, 4)?)?)?);
    conv.apply(node, input)
}

pub fn fully_connected(node: &mut Node) -> Result<Value> {
    let (options, input) = (node.options(8), node.input(0)?);
    require!(!options.flag(1)?, "shuffled weights are not supported");
    require!(options.bytes(5)?.is_empty(), "quantization by a `quant_spec` is not supported");
    let conv = Convolution::read(node, "dense", &input, [1, 2], options.get(0)?)?;
    let [units, _, _, features] = conv.filter_shape;
    let rows = input.len() / features;
    let shape = match (options.flag(2)?, &input.shape[..]) {
        (true, [kept @ .., last]) if *last == features => [kept, &[units]].concat(),
        (false, _) if input.len().is_multiple_of(features) => vec![rows, units],
        _ => refuse!("{input} has no rows of the {features} features that the weights take"),
    };
    let output = conv.apply(node, Value { shape: vec![1, 1, rows, features], ..input })?;
    Ok(Value { shape, ..output })
}

impl Convolution {
    /// Reads the weights at these positions among the inputs, for an input that is `like` this.
    fn read(
        node: &mut Node,
        stem: &'static str,
        like: &Value,
        [filter_at, bias_at]: [usize; 2],
        activation: i8,
    ) -> Result<Self> {
        check_computable(like)?;
        let (kind, output) = (like.kind, node.output_affine(like)?);
        let depthwise = stem == "depthwise";
        let channel_axis = if depthwise { 3 } else { 0 };

        let weights = node.weights(filter_at)?;
        let (filter_kind, shape, bytes) = node.state.constant(weights)?;
        let filter_shape = match shape[..] {
            [units, features] if stem == "dense" => [units, 1, 1, features],
            _ if stem == "dense" => refuse!("expected a matrix of weights, but got {shape:?}"),
            _ => rank_4(&shape)?,
        };
        let scales = match (kind, filter_kind) {
            (Kind::F32, Kind::F32) => Vec::new(),
            (Kind::I8 | Kind::I16, Kind::I8) => {
                about(weights, tensor::filter_scales(weights, channel_axis))?
            }
            (Kind::F32, Kind::I8) => refuse!(
                "i8 weights for f32 inputs (dynamic-range quantization) are not supported: \
                 convert with a representative dataset, or with no optimizations"
            ),
            _ => refuse!("{filter_kind} weights for {kind} inputs are not supported"),
        };
        let read_bias = |node: &mut Node| bias(node, bias_at, kind, filter_shape[channel_axis]);
        Ok(Self {
            stem,
            origin: node.origin.clone(),
            window: Window::PLAIN,
            depthwise,
            transposed: None,
            filter_shape,
            filter: Array::new("FILTER", filter_kind, bytes),
            bias: node.has_input(bias_at).then(|| read_bias(node)).transpose()?,
            scales,
            input: like.affine,
            output,
            bounds: activation::fused(activation)?,
        })
    }

    pub fn output_shape(&self, input: [usize; 4]) -> Result<[usize; 4]> {
        let layout = if self.depthwise { Layout::IHWO } else { Layout::OHWI };
        let conv = match self.transposed {
            Some(output) => Conv::transposed(input, Layout::NHWC, self.filter_shape, layout)
                .output_shape(output),
            None => Conv::new(input, Layout::NHWC, self.filter_shape, layout),
        };
        let conv = conv.stride(&self.window.stride).dilation(&self.window.dilation);
        Ok(conv
            .padding(self.window.padding())
            .groups(self.groups(input))
            .geometry()?
            .output_shape())
    }

    /// Adds the step.
    pub fn apply(mut self, node: &mut Node, mut input: Value) -> Result<Value> {
        node.origin = self.origin.clone();
        if node.state.padded == Some(self.origin.index) {
            input = self.pad_first(node, input)?;
        }
        let shape = rank_4(&input.shape)?;
        let output =
            node.state.buffer(input.kind, self.output, self.output_shape(shape)?.into())?;
        let items = format!("{}\n\n{}", self.plan_code(input.kind, shape), self.pack_code(&output));
        let rows = self.rows(&input, &output);
        let mut code = Code::new(items, forward_code("PACKED", "scratch")).with(self.filter);
        code.rows = rows;
        code.tables.extend(self.bias);
        if self.scales.len() > 1 {
            code.tables.push(Array::of("SCALES", &self.scales, f32::to_le_bytes));
        }
        node.unary(self.stem, Access::Convolution, input, output, code)
    }

    /// Moves the padding to a step of its own. Floats and depthwise layers would gain nothing.
    fn pad_first(&mut self, node: &mut Node, input: Value) -> Result<Value> {
        let [rows, columns] = [self.axis(0, &input)?, self.axis(1, &input)?];
        let pairs = [[0, 0], rows.padding(), columns.padding(), [0, 0]];
        let shape = rank_4(&input.shape)?;
        if input.kind == Kind::F32
            || self.groups(shape) > 1
            || pairs.as_flattened().iter().all(|&size| size <= 0)
        {
            return Ok(input);
        }
        let shape = Pad::new(shape, pairs, PadMode::Constant(())).try_plan()?.output_shape();
        let padded = node.state.buffer(input.kind, input.affine, shape.into())?;
        self.window.margin = Margin::Valid;
        let mode = format!("Constant({})", self.input.zero_point);
        copy::pad_step(node, input, &pairs, &mode, padded)
    }

    fn rows(&self, input: &Value, output: &Value) -> Option<Rows> {
        if self.transposed.is_some() || input.shape[0] > 1 {
            return None;
        }
        let axis = self.axis(0, input).ok()?;
        Some(Rows { axis, input_len: input.row_len(), output_len: output.row_len() })
    }

    /// The windows along the height, which is 0, or along the width.
    fn axis(&self, index: usize, input: &Value) -> Result<Axis> {
        let padding = match self.window.padding() {
            Padding::Explicit(pairs) => Padding::Explicit(&pairs[index..=index]),
            padding => padding,
        };
        let axis = window::Window::new(input.shape[1 + index], self.filter_shape[1 + index]);
        let axis = axis.stride(self.window.stride[index]).dilation(self.window.dilation[index]);
        Ok(axis.place(padding)?)
    }

    fn groups(&self, [.., channels]: [usize; 4]) -> usize {
        match self.transposed {
            Some(_) => 1,
            None if self.depthwise => channels,
            None => (channels / self.filter_shape[3]).max(1),
        }
    }

    fn plan_code(&self, kind: Kind, input: [usize; 4]) -> String {
        let (Window { stride, dilation, .. }, groups) = (self.window, self.groups(input));
        let new = if self.transposed.is_some() { "transposed" } else { "new" };
        let (filter, layout) = (self.filter_shape, if self.depthwise { "IHWO" } else { "OHWI" });
        plan_code(
            &format!("ConvPlan<{kind}, 4>"),
            &format!("Conv::{new}({input:?}, Layout::NHWC, {filter:?}, Layout::{layout})"),
            &[
                (stride != [1, 1]).then(|| format!("stride(&{stride:?})")),
                (dilation != [1, 1]).then(|| format!("dilation(&{dilation:?})")),
                self.window.padding_code(),
                (groups != 1).then(|| format!("groups({groups})")),
                self.transposed.map(|shape| format!("output_shape({shape:?})")),
                // Weights that are packed in a `const` use no other, whose scratch a host would add.
                Some("algorithm(Algorithm::Direct)".to_owned()),
                (kind != Kind::F32).then(|| "scratch_goal(SCRATCH_GOAL)".to_owned()),
            ],
        )
    }

    fn pack_code(&self, output: &Value) -> String {
        let bias = self.bias.as_ref().map_or("None", |_| "Some(BIAS)");
        let mut calls = String::new();
        let mut quant = String::new();
        if let [first, others @ ..] = &self.scales[..] {
            let scales = if others.is_empty() { format!("&[{first:?}]") } else { "SCALES".into() };
            let (input, output) = (affine_code(self.input), output.affine_code());
            quant = format!(
                "\
const QUANT: Quant = Quant {{
    input: {input},
    filter_scales: {scales},
    output: {output},
}};

"
            );
            calls += "\n.quant(QUANT)";
        }
        if let Some(bounds) = activation::bounds_code(self.bounds, output) {
            calls += &format!("\n.clamp({bounds})");
        }
        format!(
            "\
{quant}const WEIGHTS: Weights<{kind}, 4> = PLAN.weights(FILTER, {bias}){calls};

#[allow(long_running_const_eval)]
static PACKED: Packed<{kind}, 4, Aligned<{{ PLAN.packed_len() }}>> = PLAN.pack_const(WEIGHTS);",
            kind = output.kind
        )
    }
}

fn bias(node: &mut Node, position: usize, input: Kind, channels: usize) -> Result<Array> {
    let (kind, shape, bytes) = node.state.constant(node.weights(position)?)?;
    let len: usize = shape.iter().product();
    require!(len == channels, "expected a bias for {channels} channels, but got {len}");
    match (input, kind) {
        (Kind::F32, Kind::F32) | (Kind::I8, Kind::I32) | (Kind::I16, Kind::I64) => {
            Ok(Array::new("BIAS", kind, bytes))
        }
        (Kind::I16, Kind::I32) => {
            let wide: Vec<_> = i32::decode_all(&bytes).into_iter().map(i64::from).collect();
            Ok(Array::of("BIAS", &wide, i64::to_le_bytes))
        }
        _ => refuse!("a bias of {kind} for {input} inputs is not supported"),
    }
}
