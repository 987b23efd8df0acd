//! Operators that move elements. On constants, most run at import.

use std::iter;

use stridewise::{Pad, PadMode};
use stridewise_ops::{Strided, concatenate};

use super::activation;
use super::conv::{forward_code, plan_code};
use super::node::{MAX_FOLDED, Node, named, rank_4};
use super::tensor::{self, MAX_RANK};
use crate::Result;
use crate::graph::{Access, Array, Code, Data, Kind, Value, float_code};
use crate::table::Scalar;

/// The arguments of a [`Strided`].
#[derive(Default)]
pub struct Walk {
    start: usize,
    axes: Vec<(usize, isize)>,
}

impl Walk {
    /// Each element of `input` for every element of `shape` that it is broadcast to.
    pub fn broadcast(input: &Value, shape: &[usize]) -> Self {
        let steps = axes(input).into_iter().map(|(size, step)| if size == 1 { 0 } else { step });
        let steps = iter::repeat_n(0, shape.len() - input.shape.len()).chain(steps);
        Self { start: 0, axes: shape.iter().copied().zip(steps).collect() }
    }

    pub fn code(&self) -> String {
        format!("Strided::new({}, &{:?})", self.start, self.merged())
    }

    /// The same walk in the fewest axes.
    fn merged(&self) -> Vec<(usize, isize)> {
        let mut merged: Vec<(usize, isize)> = Vec::new();
        for &(size, step) in self.axes.iter().filter(|(size, _)| *size != 1) {
            match merged.last_mut() {
                Some(outer) if outer.1 == step * size as isize => *outer = (outer.0 * size, step),
                _ => merged.push((size, step)),
            }
        }
        merged
    }
}

/// The size and the step of each axis of a dense tensor.
fn axes(value: &Value) -> Vec<(usize, isize)> {
    let step = |axis: usize| value.shape[axis + 1..].iter().product::<usize>() as isize;
    value.shape.iter().enumerate().map(|(axis, &size)| (size, step(axis))).collect()
}

/// The elements of `input` that `walk` visits, as a tensor of this shape with the input's scale.
pub fn gather(
    node: &mut Node,
    stem: &'static str,
    walk: Walk,
    input: Value,
    shape: &[usize],
) -> Result<Value> {
    let (size, shape) = (input.kind.size(), shape.to_vec());
    tensor::byte_len(input.kind, &shape)?;
    let in_order = matches!(walk.merged()[..], [] | [(_, 1)]);
    if in_order && shape.iter().product::<usize>() == input.len() {
        return Ok(Value { shape, ..input });
    }
    if let Some(bytes) = input.constant() {
        let axes = walk.axes.iter().map(|&(count, step)| (count, step * size as isize));
        let axes: Vec<_> = axes.chain([(size, 1)]).collect();
        return fold(&input, shape, |output| {
            Strided::new(walk.start * size, &axes).copy(bytes, output)
        });
    }
    let output = node.state.buffer(input.kind, input.affine, shape)?;
    let code =
        Code::new(format!("const WALK: Strided = {};", walk.code()), "WALK.copy(input, output)?;");
    node.unary(stem, Access::Separate, input, output, code)
}

/// A constant that is `like` another, whose bytes `fill` writes.
fn fold(
    like: &Value,
    shape: Vec<usize>,
    fill: impl FnOnce(&mut [u8]) -> Result<(), stridewise_ops::Error>,
) -> Result<Value> {
    let len = tensor::byte_len(like.kind, &shape)?;
    require!(
        len / like.kind.size() <= MAX_FOLDED,
        "it would compute a constant of more than {MAX_FOLDED} elements, which is not supported"
    );
    let mut bytes = vec![0; len];
    fill(&mut bytes)?;
    Ok(Value { shape, data: Data::Constant(bytes.into()), ..*like })
}

/// The first input, whose integers the output has too.
fn source(node: &mut Node) -> Result<Value> {
    let input = node.input(0)?;
    node.check_unscaled(&input)?;
    Ok(Value { affine: node.output_affine(&input)?, ..input })
}

pub fn tile(node: &mut Node) -> Result<Value> {
    let input = source(node)?;
    let repeats = tensor::sizes(&node.exactly(1, input.shape.len())?)?;
    let shape: Vec<_> =
        input.shape.iter().zip(&repeats).map(|(size, times)| size * times).collect();
    let axes = repeats.into_iter().zip(axes(&input)).flat_map(|(times, axis)| [(times, 0), axis]);
    gather(node, "tile", Walk { start: 0, axes: axes.collect() }, input, &shape)
}

pub fn transpose(node: &mut Node) -> Result<Value> {
    let input = source(node)?;
    let (rank, numbers) = (input.shape.len(), node.exactly(1, input.shape.len())?);
    let order: Vec<_> =
        numbers.iter().map(|&number| tensor::axis(number, rank)).collect::<Result<_>>()?;
    require!((0..rank).all(|axis| order.contains(&axis)), "{numbers:?} is no permutation");
    permute(node, input, &order)
}

pub fn permute(node: &mut Node, input: Value, order: &[usize]) -> Result<Value> {
    let all = axes(&input);
    let (shape, axes): (Vec<_>, _) = order.iter().map(|&axis| (all[axis].0, all[axis])).unzip();
    gather(node, "transpose", Walk { start: 0, axes }, input, &shape)
}

pub fn slice(node: &mut Node) -> Result<Value> {
    let input = source(node)?;
    let (begins, lens) = (node.exactly(1, input.shape.len())?, node.exactly(2, input.shape.len())?);
    let (mut walk, mut shape) = (Walk::default(), Vec::new());
    for ((size, step), (begin, len)) in axes(&input).into_iter().zip(begins.into_iter().zip(lens)) {
        let begin = tensor::size(begin)?;
        let len = if len == -1 { size.saturating_sub(begin) } else { tensor::size(len)? };
        require!(begin + len <= size, "{len} elements from {begin} on are outside the size {size}");
        walk.start += begin * step as usize;
        walk.axes.push((len, step));
        shape.push(len);
    }
    gather(node, "slice", walk, input, &shape)
}

/// Python's indexing. Each mask has a bit for each index.
pub fn strided_slice(node: &mut Node) -> Result<Value> {
    let (input, options, begins) = (source(node)?, node.options(32), node.integers(1)?);
    let count = begins.len();
    require!(count <= 2 * MAX_RANK, "it has {count} indices, which is too many");
    let (ends, strides) = (node.exactly(2, count)?, node.exactly(3, count)?);
    require!(!options.flag(5)?, "ends that are offsets are not supported");
    let masks = [0, 1, 2, 3, 4].map(|field| options.get::<i32>(field));
    let masks = masks.into_iter().collect::<Result<Vec<_>>>()?;
    let bits = |index: usize| [0, 1, 2, 3, 4].map(|mask| masks[mask] >> index & 1 == 1);
    let takes_axis = |&index: &usize| matches!(bits(index), [_, _, false, false, _]);

    let (mut rest, mut walk, mut shape) = (axes(&input).into_iter(), Walk::default(), Vec::new());
    // An ellipsis is implied at the end.
    for index in 0..=count {
        let [from_start, to_end, ellipsis, new_axis, single] = bits(index);
        if ellipsis || index == count {
            let skipped = rest.len().saturating_sub((index + 1..count).filter(takes_axis).count());
            for axis in rest.by_ref().take(skipped) {
                walk.axes.push(axis);
                shape.push(axis.0);
            }
        } else if new_axis {
            shape.push(1);
        } else {
            let Some((size, step)) = rest.next() else { refuse!("{input} has too few axes") };
            let begin = (!from_start).then_some(begins[index]);
            let (first, len) = match single {
                true => (element(begin.unwrap_or(0), size)?, 1),
                false => span(size, begin, (!to_end).then_some(ends[index]), strides[index])?,
            };
            walk.start += first * step as usize;
            walk.axes.push((len, if len > 1 { step * strides[index] as isize } else { 0 }));
            shape.extend((!single).then_some(len));
        }
    }
    gather(node, "slice", walk, input, &shape)
}

/// The element that `index` names, which counts from the end if it is negative.
pub fn element(index: i64, size: usize) -> Result<usize> {
    let Ok(element) = tensor::axis(index, size) else {
        refuse!("the index {index} is outside the size {size}")
    };
    Ok(element)
}

/// The first element of `begin:end:stride`, and how many it has.
fn span(size: usize, begin: Option<i64>, end: Option<i64>, stride: i64) -> Result<(usize, usize)> {
    require!(stride != 0, "a stride is 0");
    let size = size as i64;
    let (from, to) = if stride > 0 { (0, size) } else { (size - 1, -1) };
    let resolve =
        |index: i64| (index + if index < 0 { size } else { 0 }).clamp(from.min(to), from.max(to));
    let (begin, end) = (begin.map_or(from, resolve), end.map_or(to, resolve));
    let distance = ((end - begin) * stride.signum()).max(0) as usize;
    Ok((begin.max(0) as usize, distance.div_ceil(stride.unsigned_abs() as usize)))
}

pub fn concatenation(node: &mut Node) -> Result<Value> {
    let (options, inputs) = (node.options(10), all_inputs(node)?);
    let axis = tensor::axis(options.get::<i32>(0)?.into(), inputs[0].shape.len())?;
    let output = join(node, inputs, axis)?;
    activation::clamp(node, output, activation::fused(options.get(1)?)?)
}

pub fn pack(node: &mut Node) -> Result<Value> {
    let (number, mut inputs) = (node.options(59).get::<i32>(1)?, all_inputs(node)?);
    let axis = tensor::axis(number.into(), inputs[0].shape.len() + 1)?;
    inputs.iter_mut().for_each(|input| input.shape.insert(axis.min(input.shape.len()), 1));
    join(node, inputs, axis)
}

/// One input at least.
fn all_inputs(node: &mut Node) -> Result<Vec<Value>> {
    let count = node.operator.inputs.len();
    require!(count <= MAX_FOLDED, "it has {count} inputs, and the limit is {MAX_FOLDED}");
    (0..count.max(1)).map(|position| node.input(position)).collect()
}

fn join(node: &mut Node, inputs: Vec<Value>, axis: usize) -> Result<Value> {
    let first = inputs[0].clone();
    let mut shape = first.shape.clone();
    shape[axis] = 0;
    for input in &inputs {
        node.check_unscaled(input)?;
        let agrees = |other: usize| other == axis || input.shape[other] == first.shape[other];
        let fits = input.shape.len() == shape.len() && (0..shape.len()).all(agrees);
        require!(fits, "{first} and {input} cannot be joined along axis {axis}");
        shape[axis] += input.shape[axis];
    }
    let rows: usize = shape[..axis].iter().product();
    let constants = inputs.iter().map(|input| input.constant().map(|bytes| &bytes[..]));
    if let Some(parts) = constants.collect::<Option<Vec<_>>>() {
        return fold(&first, shape, |output| concatenate(rows, &parts, output));
    }
    let output = node.output_like(&first, &shape)?;
    let name = |(index, input)| named(&format!("input_{index}"), input);
    let inputs: Vec<_> = inputs.into_iter().enumerate().map(name).collect();
    let names: Vec<_> = inputs.iter().map(|(name, _)| name.as_str()).collect();
    let call = format!("concatenate({rows}, &[{}], output)?;", names.join(", "));
    node.step("concatenate", Access::Separate, inputs, output, Code::call(call))
}

pub fn pad(node: &mut Node) -> Result<Value> {
    let input = source(node)?;
    let rank = input.shape.len();
    let pairs: Vec<_> = node.exactly(1, 2 * rank)?.into_iter().map(|size| size as isize).collect();
    let pairs = pairs.as_chunks::<2>().0;
    let (mode, mode_code) = match (node.operator.name.as_str(), node.options(77).flag(0)?) {
        ("MIRROR_PAD", false) => (PadMode::Reflect, "Reflect".to_owned()),
        ("MIRROR_PAD", true) => (PadMode::Symmetric, "Symmetric".to_owned()),
        _ => (PadMode::Constant(()), format!("Constant({})", filler_code(node, &input)?)),
    };

    let (mut sizes, mut padding) = ([1; MAX_RANK], [[0; 2]; MAX_RANK]);
    sizes[..rank].copy_from_slice(&input.shape);
    padding[..rank].copy_from_slice(pairs);
    let shape = Pad::new(sizes, padding, mode).try_plan()?.output_shape();
    let output = node.output_like(&input, &shape[..rank])?;
    pad_step(node, input, pairs, &mode_code, output)
}

/// Adds the step that pads `input` into `output`. `mode` spells a `PadMode`.
pub fn pad_step(
    node: &mut Node,
    input: Value,
    pairs: &[[isize; 2]],
    mode: &str,
    output: Value,
) -> Result<Value> {
    let plan = plan_code(
        &format!("PadPlan<{}, {}>", input.kind, pairs.len()),
        &format!("Pad::new({:?}, {pairs:?}, PadMode::{mode})", input.shape),
        &[],
    );
    node.unary(
        "pad",
        Access::Separate,
        input,
        output,
        Code::new(plan, forward_code("PLAN", "&mut []")),
    )
}

/// The value that pads `input`.
fn filler_code(node: &mut Node, input: &Value) -> Result<String> {
    if !node.has_input(2) {
        let integer = input.kind.range().map(|_| input.affine.zero_point.to_string());
        return Ok(integer.unwrap_or_else(|| float_code(0.0)));
    }
    let filler = node.input(2)?;
    require!(filler.kind == input.kind, "it pads {input} with {filler}");
    node.check_unscaled(&filler)?;
    match (filler.constant().filter(|_| filler.len() == 1), filler.kind) {
        (Some(bytes), Kind::F32) => Ok(float_code(f32::decode(bytes))),
        (Some(bytes), Kind::I8) => Ok(i8::decode(bytes).to_string()),
        (Some(bytes), Kind::U8) => Ok(u8::decode(bytes).to_string()),
        (Some(bytes), Kind::I16) => Ok(i16::decode(bytes).to_string()),
        _ => refuse!("it pads with {filler}, but only one constant is supported"),
    }
}

pub fn resize(node: &mut Node) -> Result<Value> {
    let (input, options) = (source(node)?, node.options(74));
    let (corners, centres) = (options.flag(0)?, options.flag(1)?);
    let shape @ [batch, height, width, channels] = rank_4(&input.shape)?;
    let to = tensor::sizes(&node.exactly(1, 2)?)?;
    let output = node.output_like(&input, &[batch, to[0], to[1], channels])?;
    node.state.spend((to[0] + to[1]) * size_of::<u32>())?;

    // In `f32`, whose rounding decides some of TensorFlow Lite's choices.
    let sources = |name, from: usize, to: usize| {
        let lost = usize::from(corners && to > 1);
        let scale = from.saturating_sub(lost) as f32 / (to - lost) as f32;
        let source = |index: usize| {
            let place = (index as f32 + if centres { 0.5 } else { 0.0 }) * scale;
            (if corners { place.round() } else { place } as u32).min(from.saturating_sub(1) as u32)
        };
        Array::of(name, &(0..to).map(source).collect::<Vec<_>>(), u32::to_le_bytes)
    };
    let items = format!(
        "const RESIZE: Resize =\n    Resize {{ input_shape: {shape:?}, rows: ROWS, columns: COLUMNS }};"
    );
    let code = Code::new(items, "RESIZE.forward(input, output)?;");
    let code = code.with(sources("ROWS", height, to[0])).with(sources("COLUMNS", width, to[1]));
    node.unary("resize", Access::Separate, input, output, code)
}
