//! From the operators of a file to steps.
//!
//! Shapes are inferred here, as a file with a dynamic batch has placeholders for many of them. An
//! operator on constants, which is what shape arithmetic becomes with the batch fixed, is worked
//! out at once.

mod activation;
mod arithmetic;
mod conv;
mod copy;
mod dilation;
mod logistic;
mod node;
mod pool;
mod shape;
mod tensor;

use crate::file::Model;
use crate::graph::{Graph, Origin, Port, Value};
use crate::names::quoted;
use crate::{Error, Result};
use node::{Lowered, Node, State};

/// The names that an error about an ambiguous name lists.
const LISTED: usize = 8;

/// If the operator `padded` is a convolution that gains by it, a step of its own pads its input.
pub fn graph<'a>(
    model: &'a Model<'a>,
    stop_at: Option<&str>,
    padded: Option<usize>,
) -> Result<Graph> {
    let outputs = match stop_at {
        Some(name) => vec![find(model, name)?],
        None => model.outputs.clone(),
    };
    require!(!outputs.is_empty(), "the model has no output");
    let label = |tensor: usize| quoted(&model.tensors[tensor].name);

    let mut state = State::new(model, padded);
    for &tensor in &model.inputs {
        let label = label(tensor);
        let value =
            state.model_input(tensor).map_err(|error| error.at(format!("input {label}")))?;
        state.graph.inputs.push(Port { label, value });
    }
    for index in needed(model, &outputs) {
        let operator = &model.operators[index];
        let label = label(operator.outputs[0]);
        let place = format!("operator {index} ({}), for the tensor {label}", operator.name);
        let origin = Origin { index, operator: operator.name.clone(), label };
        lower(&mut Node { state: &mut state, operator, origin })
            .map_err(|error| error.at(place))?;
    }
    for tensor in outputs {
        let label = label(tensor);
        let at_output = |error: Error| error.at(format!("output {label}"));
        let value = state.value(tensor).map_err(at_output)?;
        require!(value.buffer().is_some(), "output {label}: it does not depend on any input");
        state.graph.outputs.push(Port { label, value });
    }
    Ok(state.graph)
}

fn lower(node: &mut Node) -> Result<()> {
    // These may stand inside the spelling of a dilated convolution.
    let lowered = match node.operator.name.as_str() {
        "CONV_2D" => conv::dense(node),
        "DEPTHWISE_CONV_2D" => conv::depthwise(node),
        "SPACE_TO_BATCH_ND" => dilation::space_to_batch(node),
        "RESHAPE" => shape::reshape(node),
        "EXPAND_DIMS" => shape::expand_dims(node),
        "SQUEEZE" => shape::squeeze(node),
        _ => lower_plain(node).map(Lowered::Value),
    };
    node.define(lowered?)
}

fn lower_plain(node: &mut Node) -> Result<Value> {
    match node.operator.name.as_str() {
        "TRANSPOSE_CONV" => conv::transposed(node),
        "FULLY_CONNECTED" => conv::fully_connected(node),
        "BATCH_TO_SPACE_ND" => dilation::batch_to_space(node),

        "AVERAGE_POOL_2D" => pool::window(node, pool::AVERAGE),
        "MAX_POOL_2D" => pool::window(node, pool::MAX),
        "MEAN" => pool::mean(node),
        "REDUCE_MAX" => pool::reduce_max(node),

        "ADD" => arithmetic::add(node),
        "SUB" => arithmetic::sub(node),
        "MUL" => arithmetic::mul(node),

        "RELU" => activation::relu(node, [0.0, f32::INFINITY]),
        "RELU6" => activation::relu(node, [0.0, 6.0]),
        "RELU_N1_TO_1" => activation::relu(node, [-1.0, 1.0]),
        "RELU_0_TO_1" => activation::relu(node, [0.0, 1.0]),
        "LEAKY_RELU" => activation::leaky_relu(node),
        "LOGISTIC" => activation::logistic(node),
        "SOFTMAX" => activation::softmax(node),
        "QUANTIZE" | "DEQUANTIZE" => activation::convert(node),

        "PAD" | "PADV2" | "MIRROR_PAD" => copy::pad(node),
        "CONCATENATION" => copy::concatenation(node),
        "PACK" => copy::pack(node),
        "SLICE" => copy::slice(node),
        "STRIDED_SLICE" => copy::strided_slice(node),
        "TILE" => copy::tile(node),
        "TRANSPOSE" => copy::transpose(node),
        "RESIZE_NEAREST_NEIGHBOR" => copy::resize(node),

        "SHAPE" => shape::shape(node),
        "CAST" => shape::cast(node),
        "GATHER" => shape::gather(node),
        "REDUCE_PROD" => shape::product(node),
        "FLOOR_DIV" => shape::combine(node, shape::floor_div),
        "FLOOR_MOD" => shape::combine(node, shape::floor_mod),

        _ => refuse!("this operator is not supported"),
    }
}

/// The operators that `outputs` depend on, in the file's order.
fn needed(model: &Model, outputs: &[usize]) -> Vec<usize> {
    let mut wanted = vec![false; model.tensors.len()];
    outputs.iter().for_each(|&tensor| wanted[tensor] = true);
    let mut needed = Vec::new();
    for (index, operator) in model.operators.iter().enumerate().rev() {
        if operator.outputs.iter().any(|&tensor| wanted[tensor]) {
            operator.inputs.iter().flatten().for_each(|&tensor| wanted[tensor] = true);
            needed.push(index);
        }
    }
    needed.reverse();
    needed
}

/// The computed tensor that has this name, or else the only one whose name contains it.
fn find(model: &Model, name: &str) -> Result<usize> {
    let name_of = |tensor: usize| model.tensors[tensor].name.as_str();
    let computed = model.operators.iter().filter_map(|operator| operator.outputs.first().copied());
    let mut found: Vec<_> = computed.clone().filter(|&tensor| name_of(tensor) == name).collect();
    if found.is_empty() {
        found.extend(computed.clone().filter(|&tensor| name_of(tensor).contains(name)));
    }
    let last = |tensors: &[usize]| {
        let shown = &tensors[tensors.len().saturating_sub(LISTED)..];
        shown.iter().map(|&tensor| format!("\n  {}", quoted(name_of(tensor)))).collect::<String>()
    };
    match found[..] {
        [tensor] => Ok(tensor),
        [] => refuse!(
            "no computed tensor's name contains {name:?}. The last ones are:{}",
            last(&computed.collect::<Vec<_>>())
        ),
        _ => {
            refuse!("{} tensors' names contain {name:?}, among them:{}", found.len(), last(&found))
        }
    }
}
