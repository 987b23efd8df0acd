//! Sums, differences and products, with NumPy's broadcasting.

use super::copy::{self, Walk};
use super::node::{Node, check_computable, named};
use super::{activation, shape};
use crate::Result;
use crate::graph::{Access, Code, Kind, Value};

pub fn add(node: &mut Node) -> Result<Value> {
    binary(node, Operation::Add, 11)
}

pub fn sub(node: &mut Node) -> Result<Value> {
    binary(node, Operation::Sub, 28)
}

pub fn mul(node: &mut Node) -> Result<Value> {
    binary(node, Operation::Mul, 21)
}

#[derive(Clone, Copy)]
enum Operation {
    Add,
    Sub,
    Mul,
}

fn binary(node: &mut Node, operation: Operation, options: u8) -> Result<Value> {
    let (left, right, activation) = (node.input(0)?, node.input(1)?, node.options(options).get(0)?);
    if left.kind.is_wide() && activation == 0 {
        return shape::combine(
            node,
            match operation {
                Operation::Add => i64::checked_add,
                Operation::Sub => i64::checked_sub,
                Operation::Mul => i64::checked_mul,
            },
        );
    }
    check_computable(&left)?;
    require!(left.kind == right.kind, "its inputs {left} and {right} differ in type");
    let shape = broadcast_shape(&left, &right)?;
    let output = node.output_like(&left, &shape)?;

    // The result replaces one input: best one that is as large, and the newer, which may be dead.
    let merit = |value: &Value| (value.buffer().is_some(), value.len(), value.buffer());
    let swapped = merit(&right) > merit(&left);
    let (first, other) = if swapped { (right, left) } else { (left, right) };
    require!(first.buffer().is_some(), "both inputs are constants, which is not supported");
    let first = copy::gather(node, "broadcast", Walk::broadcast(&first, &shape), first, &shape)?;

    let walk = format!("const WALK: Strided = {};", Walk::broadcast(&other, &shape).code());
    let scales = format!("[{}, {}]", first.affine_code(), other.affine_code());
    let (stem, float, signs) = match operation {
        Operation::Add => ("add", "a + b", Some([1, 1])),
        Operation::Sub if swapped => ("sub", "b - a", Some([-1, 1])),
        Operation::Sub => ("sub", "a - b", Some([1, -1])),
        Operation::Mul => ("mul", "a * b", None),
    };
    let (other, kind, to) = (named("other", other), output.kind, output.affine_code());
    let code = match signs {
        _ if kind == Kind::F32 => {
            Code::new(walk, format!("WALK.update({}, output, |a, b| {float})?;", other.0))
        }
        Some(signs) => Code::new(
            format!(
                "{walk}\nconst SUM: Add<{kind}> = Add::new(\n    {scales},\n    {signs:?},\n    {to},\n);"
            ),
            format!("SUM.forward(&WALK, {}, output)?;", other.0),
        ),
        None => Code::new(
            format!("{walk}\nconst PRODUCT: Mul = Mul::new(\n    {scales},\n    {to},\n);"),
            format!("PRODUCT.forward(&WALK, {}, output)?;", other.0),
        ),
    };
    let output =
        node.step(stem, Access::InPlace, vec![named("input", first), other], output, code)?;
    activation::clamp(node, output, activation::fused(activation)?)
}

pub fn broadcast_shape(left: &Value, right: &Value) -> Result<Vec<usize>> {
    let size = |value: &Value, back| value.shape.iter().nth_back(back).copied().unwrap_or(1);
    let common = |back| match (size(left, back), size(right, back)) {
        (1, size) | (size, 1) => Ok(size),
        (size, other) if size == other => Ok(size),
        _ => refuse!("{left} and {right} do not broadcast"),
    };
    (0..left.shape.len().max(right.shape.len())).rev().map(common).collect()
}
