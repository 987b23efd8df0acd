//! Dilated convolutions, as TensorFlow spells them when the batch is dynamic.
//!
//! `SPACE_TO_BATCH_ND` pads the input and deals it out into a batch, a plain convolution runs on
//! that, and `BATCH_TO_SPACE_ND` interleaves and crops the results. In one dimension, reshapes add
//! and drop an axis around the convolution. All of it becomes one step, at the last operator.

use std::rc::Rc;

use super::conv::{Convolution, Margin, Window};
use super::node::{Lowered, Node, rank_4};
use super::tensor;
use crate::Result;
use crate::graph::Value;

/// A tensor between the two operators, which never exists at run time.
#[derive(Clone)]
pub struct Batched {
    /// The shape that it would have.
    pub shape: Vec<usize>,
    /// The input of `SPACE_TO_BATCH_ND`.
    pub source: Value,
    /// The dilation and the padding of each spatial axis of the source.
    axes: Vec<(usize, [i64; 2])>,
    /// The shape that the last operator other than a reshape gave.
    made: Vec<usize>,
    /// The convolution, and the axis of size 1 that it has beyond the source's.
    conv: Option<(Convolution, Option<usize>)>,
}

impl Batched {
    pub const ONLY_USE: &str = "SPACE_TO_BATCH_ND and BATCH_TO_SPACE_ND are supported only around \
        one convolution with no stride, dilation or padding of its own";
}

pub fn space_to_batch(node: &mut Node) -> Result<Lowered> {
    let source = node.input(0)?;
    node.check_unscaled(&source)?;
    require!(matches!(source.shape.len(), 3 | 4), "{}", Batched::ONLY_USE);
    let (axes, mut shape) = (read_axes(node, source.shape.len() - 2)?, source.shape.clone());
    for (axis, &(block, [before, after])) in (1..).zip(&axes) {
        let padded = shape[axis] + tensor::size(before)? + tensor::size(after)?;
        require!(padded.is_multiple_of(block), "blocks of {block} do not divide the size {padded}");
        (shape[0], shape[axis]) = (shape[0].saturating_mul(block), padded / block);
    }
    tensor::byte_len(source.kind, &shape)?;
    Ok(Lowered::Batched(Rc::new(Batched { made: shape.clone(), shape, source, axes, conv: None })))
}

pub fn convolve(batched: &Batched, conv: Convolution) -> Result<Lowered> {
    let added = [None, Some(1), Some(2)]
        .into_iter()
        .find(|&added| with_axis(&batched.made, added, 1) == batched.shape);
    let (Some(added), None, Window::PLAIN) = (added, &batched.conv, conv.window) else {
        refuse!("{}", Batched::ONLY_USE)
    };
    let shape = conv.output_shape(rank_4(&batched.shape)?)?.to_vec();
    tensor::byte_len(batched.source.kind, &shape)?;
    let (made, conv) = (shape.clone(), Some((conv, added)));
    Ok(Lowered::Batched(Rc::new(Batched { shape, made, conv, ..batched.clone() })))
}

pub fn batch_to_space(node: &mut Node) -> Result<Value> {
    let Lowered::Batched(batched) = node.lowered(0)? else { refuse!("{}", Batched::ONLY_USE) };
    let Batched { shape, source, axes, made, conv: Some((mut conv, added)) } = (*batched).clone()
    else {
        refuse!("{}", Batched::ONLY_USE)
    };
    let crops = read_axes(node, axes.len())?;
    let same_blocks = axes.iter().zip(&crops).all(|(pad, crop)| pad.0 == crop.0);
    require!(same_blocks && with_axis(&shape, added, 1) == made, "{}", Batched::ONLY_USE);

    // What is padded and then cropped need not be computed.
    let net = axes.iter().zip(&crops).map(|(&(block, pad), (_, crop))| {
        (block, [0, 1].map(|side| (pad[side] - crop[side]) as isize))
    });
    let net = with_axis(&net.collect::<Vec<_>>(), added.map(|axis| axis - 1), (1, [0, 0]));
    conv.window.dilation = [net[0].0, net[1].0];
    conv.window.margin = Margin::Explicit([net[0].1, net[1].1]);
    let input = Value { shape: with_axis(&source.shape, added, 1), ..source };
    let mut output = conv.apply(node, input)?;
    node.check_unscaled(&output)?;
    if let Some(axis) = added {
        output.shape.remove(axis);
    }
    Ok(output)
}

/// The block size, and the padding or the crop, of each spatial axis.
fn read_axes(node: &mut Node, count: usize) -> Result<Vec<(usize, [i64; 2])>> {
    let (blocks, pairs) = (tensor::sizes(&node.exactly(1, count)?)?, node.exactly(2, 2 * count)?);
    tensor::sizes(&pairs)?;
    Ok(blocks.into_iter().zip(pairs.as_chunks().0.iter().copied()).collect())
}

fn with_axis<T: Copy>(items: &[T], axis: Option<usize>, item: T) -> Vec<T> {
    match axis.and_then(|axis| items.split_at_checked(axis)) {
        Some((before, after)) => [before, &[item], after].concat(),
        None => items.to_vec(),
    }
}
