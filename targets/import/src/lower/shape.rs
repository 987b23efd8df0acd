//! Operators that leave no step: changes of shape, and arithmetic on sizes.

use std::rc::Rc;

use super::arithmetic::broadcast_shape;
use super::copy::element;
use super::dilation::Batched;
use super::node::{Lowered, Node};
use super::tensor;
use crate::Result;
use crate::graph::{Data, Kind, Value};

pub fn reshape(node: &mut Node) -> Result<Lowered> {
    let input = node.lowered(0)?;
    // Old files have the shape in the options.
    let wanted = match node.has_input(1) {
        true => node.integers(1)?,
        false => node.options(17).numbers::<i32>(0)?.into_iter().map(i64::from).collect(),
    };
    let sizes = wanted.iter().map(|&size| if size == -1 { Ok(1) } else { tensor::size(size) });
    let mut shape = sizes.collect::<Result<Vec<_>>>()?;
    let (known, len) =
        (tensor::byte_len(Kind::I8, &shape)?, input.shape().iter().product::<usize>());
    if let Some(open) = wanted.iter().position(|&size| size == -1) {
        shape[open] = len / known.max(1);
    }
    let fits = shape.iter().product::<usize>() == len;
    require!(fits, "{:?} cannot be reshaped to {wanted:?}", input.shape());
    with_shape(node, input, shape)
}

pub fn expand_dims(node: &mut Node) -> Result<Lowered> {
    let input = node.lowered(0)?;
    let mut shape = input.shape().to_vec();
    shape.insert(tensor::axis(node.exactly(1, 1)?[0], shape.len() + 1)?, 1);
    with_shape(node, input, shape)
}

pub fn squeeze(node: &mut Node) -> Result<Lowered> {
    let (input, numbers) = (node.lowered(0)?, node.options(30).numbers::<i32>(0)?);
    let sizes = input.shape();
    let mut dropped: Vec<_> = sizes.iter().map(|&size| numbers.is_empty() && size == 1).collect();
    for number in numbers {
        let axis = tensor::axis(number.into(), sizes.len())?;
        require!(sizes[axis] == 1, "axis {number} of {sizes:?} cannot be dropped");
        dropped[axis] = true;
    }
    let shape =
        sizes.iter().zip(dropped).filter_map(|(&size, gone)| (!gone).then_some(size)).collect();
    with_shape(node, input, shape)
}

fn with_shape(node: &Node, input: Lowered, shape: Vec<usize>) -> Result<Lowered> {
    tensor::byte_len(Kind::I8, &shape)?;
    Ok(match input {
        Lowered::Value(input) => {
            node.check_unscaled(&input)?;
            Lowered::Value(Value { shape, affine: node.output_affine(&input)?, ..input })
        }
        Lowered::Batched(input) => {
            let mut input = Batched::clone(&input);
            input.shape = shape;
            Lowered::Batched(Rc::new(input))
        }
    })
}

pub fn shape(node: &mut Node) -> Result<Value> {
    let sizes: Vec<_> = node.lowered(0)?.shape().iter().map(|&size| size as i64).collect();
    constant(node, vec![sizes.len()], &sizes)
}

pub fn cast(node: &mut Node) -> Result<Value> {
    let (shape, integers) = operand(node, 0)?;
    constant(node, shape, &integers)
}

pub fn gather(node: &mut Node) -> Result<Value> {
    let (sizes, (shape, indices)) = (vector(node)?, operand(node, 1)?);
    let picked = indices.into_iter().map(|index| Ok(sizes[element(index, sizes.len())?]));
    constant(node, shape, &picked.collect::<Result<Vec<_>>>()?)
}

pub fn product(node: &mut Node) -> Result<Value> {
    let product = vector(node)?.into_iter().fold(1, i64::saturating_mul);
    tensor::axis(node.exactly(1, 1)?[0], 1)?;
    constant(node, Vec::from_iter(node.options(27).flag(0)?.then_some(1)), &[product])
}

/// An operation on two tensors of sizes that have one shape, or of which one has one element.
pub fn combine(node: &mut Node, operation: fn(i64, i64) -> Option<i64>) -> Result<Value> {
    let (left, right) = (operand(node, 0)?.1, operand(node, 1)?.1);
    let shape = broadcast_shape(&node.input(0)?, &node.input(1)?)?;
    let len = shape.iter().product();
    let simple = [&left, &right].iter().all(|side| side.len() == len || side.len() == 1);
    require!(simple, "sizes are broadcast along some of their axes, which is not supported");
    let pairs = left.iter().cycle().zip(right.iter().cycle()).take(len);
    let Some(results) = pairs.map(|(&a, &b)| operation(a, b)).collect::<Option<Vec<_>>>() else {
        refuse!("it divides by 0")
    };
    constant(node, shape, &results)
}

pub fn floor_div(a: i64, b: i64) -> Option<i64> {
    (a * b.signum()).checked_div_euclid(b.abs())
}

pub fn floor_mod(a: i64, b: i64) -> Option<i64> {
    Some(a - b * floor_div(a, b)?)
}

/// The shape and the elements of an input that is known at import.
fn operand(node: &mut Node, position: usize) -> Result<(Vec<usize>, Vec<i64>)> {
    let value = node.input(position)?;
    require!(value.kind.is_wide(), "this operator is supported only on shapes, not on {value}");
    Ok((value.shape, node.integers(position)?))
}

fn vector(node: &mut Node) -> Result<Vec<i64>> {
    let (shape, integers) = operand(node, 0)?;
    require!(shape.len() == 1, "this operator is supported only on shapes, not on {shape:?}");
    Ok(integers)
}

/// The output, with these elements.
fn constant(node: &Node, shape: Vec<usize>, integers: &[i64]) -> Result<Value> {
    let (kind, affine) = node.output_type()?;
    require!(kind.is_wide(), "a size of type {kind} is not supported");
    require!(integers.iter().all(|&size| i32::try_from(size).is_ok()), "a size overflows 32 bits");
    let bytes = integers.iter().flat_map(|size| size.to_le_bytes().into_iter().take(kind.size()));
    Ok(Value { kind, shape, affine, data: Data::Constant(bytes.collect()) })
}
