//! Pools, and reductions over whole axes.

use stridewise::MaxPool;

use super::conv::{Window, forward_code, height_and_width, plan_code};
use super::copy::permute;
use super::node::{Node, check_computable, rank_4};
use super::{activation, tensor};
use crate::Result;
use crate::graph::{Access, Code, Kind, Value};

/// The stem of a pool's steps, and its builder.
pub struct Pool(&'static str, &'static str);

pub const AVERAGE: Pool = Pool("avg_pool", "AvgPool");
pub const MAX: Pool = Pool("max_pool", "MaxPool");

pub fn window(node: &mut Node, pool: Pool) -> Result<Value> {
    let (options, input) = (node.options(5), node.input(0)?);
    let output =
        apply(node, pool, input, height_and_width(options, 3, 0)?, Window::read(options)?)?;
    activation::clamp(node, output, activation::fused(options.get(5)?)?)
}

fn apply(
    node: &mut Node,
    Pool(stem, builder): Pool,
    input: Value,
    size: [usize; 2],
    window: Window,
) -> Result<Value> {
    check_computable(&input)?;
    node.check_unscaled(&input)?;
    let shape = rank_4(&input.shape)?;
    let [size, stride] = [size, window.stride].map(|[height, width]| [1, height, width, 1]);
    // Both pools place their windows alike.
    let pool = MaxPool::new(shape, size).stride(&stride).padding(window.padding());
    let output = node.output_like(&input, &pool.try_plan::<f32>()?.output_shape())?;
    let plan = plan_code(
        &format!("{builder}Plan<{}, 4>", input.kind),
        &format!("{builder}::new({shape:?}, {size:?})"),
        &[Some(format!("stride(&{stride:?})")), window.padding_code()],
    );
    node.unary(
        stem,
        Access::Separate,
        input,
        output,
        Code::new(plan, forward_code("PLAN", "&mut []")),
    )
}

pub fn reduce_max(node: &mut Node) -> Result<Value> {
    let (input, [rows, count, columns], shape) = reduction(node)?;
    let input = Value { shape: vec![rows, count, 1, columns], ..input };
    Ok(Value { shape, ..apply(node, MAX, input, [count, 1], Window::PLAIN)? })
}

pub fn mean(node: &mut Node) -> Result<Value> {
    let (input, sizes @ [_, count, _], shape) = reduction(node)?;
    let output = node.output_like(&input, &shape)?;
    let code = if input.kind == Kind::F32 {
        Code::new(
            format!("const MEAN: Mean = Mean::new({sizes:?});"),
            "MEAN.forward(input, output)?;",
        )
    } else {
        let most = if input.kind == Kind::I8 { 1 << 23 } else { 1 << 16 };
        require!(count < most, "a sum of {count} elements could overflow 32 bits");
        let (from, to) = (input.affine_code(), output.affine_code());
        Code::new(
            format!("const MEAN: Mean = Mean::new({sizes:?})\n    .quant({from}, {to});"),
            "MEAN.forward_quantized(input, output)?;",
        )
    };
    node.unary("mean", Access::Separate, input, output, code)
}

/// The input with the axes to reduce side by side; the products of the sizes before, among and
/// after those; and the output's shape.
fn reduction(node: &mut Node) -> Result<(Value, [usize; 3], Vec<usize>)> {
    let (input, keep) = (node.input(0)?, node.options(27).flag(0)?);
    check_computable(&input)?;
    let mut reduced = vec![false; input.shape.len()];
    for number in node.integers(1)? {
        reduced[tensor::axis(number, input.shape.len())?] = true;
    }
    let kept =
        |(&size, &reduced): (&usize, &bool)| if reduced { keep.then_some(1) } else { Some(size) };
    let shape = input.shape.iter().zip(&reduced).filter_map(kept).collect();

    let first = reduced.iter().position(|&reduced| reduced).unwrap_or(0);
    let group = |axis: usize| {
        if reduced[axis] {
            1
        } else if axis < first {
            0
        } else {
            2
        }
    };
    let (mut order, mut sizes) = (Vec::from_iter(0..reduced.len()), [1; 3]);
    order.sort_by_key(|&axis| group(axis));
    order.iter().for_each(|&axis| sizes[group(axis)] *= input.shape[axis]);
    Ok((permute(node, input, &order)?, sizes, shape))
}
