//! The checks on what a file says of a tensor.

use stridewise::Affine;

use crate::file::Tensor;
use crate::graph::Kind;
use crate::{MAX_ARENA_LEN, Result};

pub const MAX_RANK: usize = 8;

pub fn kind(tensor: &Tensor) -> Result<Kind> {
    if let Some(oddity) = tensor.oddity {
        refuse!("it is {oddity}, which is not supported");
    }
    Ok(match tensor.element.as_str() {
        "FLOAT32" => Kind::F32,
        "INT8" => Kind::I8,
        "UINT8" => Kind::U8,
        "INT16" => Kind::I16,
        "INT32" => Kind::I32,
        "INT64" => Kind::I64,
        other => refuse!("its type {other} is not supported"),
    })
}

/// The one scale and zero point of a tensor of this kind.
pub fn affine(tensor: &Tensor, kind: Kind) -> Result<Affine> {
    let Some([low, high]) = kind.range() else { return Ok(Affine::new(1.0, 0)) };
    let (&[scale], &[zero_point]) = (&tensor.scales[..], &tensor.zero_points[..]) else {
        let (scales, zero_points) = (tensor.scales.len(), tensor.zero_points.len());
        refuse!("it needs one scale and one zero point, but has {scales} and {zero_points}")
    };
    check_scale(scale)?;
    let allowed = if kind == Kind::I16 { 0..=0 } else { low.into()..=high.into() };
    require!(allowed.contains(&zero_point), "its zero point {zero_point} is outside {allowed:?}");
    Ok(Affine::new(scale, zero_point as i32))
}

/// The scales of an integer filter, whose output channels are on `axis`.
pub fn filter_scales(tensor: &Tensor, axis: usize) -> Result<Vec<f32>> {
    let Tensor { scales, quantized_axis, .. } = tensor;
    let per_channel = *quantized_axis == axis as i32 && tensor.shape[axis] == scales.len() as i32;
    require!(
        per_channel || scales.len() == 1,
        "it has {} scales along axis {quantized_axis}, but needs one, or {} along axis {axis}",
        scales.len(),
        tensor.shape[axis]
    );
    require!(tensor.zero_points.iter().all(|&zero| zero == 0), "a filter's zero point must be 0");
    scales.iter().try_for_each(|&scale| check_scale(scale))?;
    Ok(scales.clone())
}

fn check_scale(scale: f32) -> Result<()> {
    require!(scale.is_finite() && scale > 0.0, "its scale {scale} is not finite and positive");
    Ok(())
}

/// The shape of a model's input, with a batch of 1 where that is left open.
pub fn input_shape(tensor: &Tensor) -> Result<Vec<usize>> {
    let size = |(axis, &size)| match (axis, size) {
        (0, -1) => Ok(1),
        (_, -1) => refuse!("its size on axis {axis} is dynamic: convert it with a fixed size"),
        _ => self::size(size),
    };
    tensor.shape.iter().enumerate().map(size).collect()
}

/// The shape of a constant, which its data must fill.
pub fn constant_shape(tensor: &Tensor, kind: Kind) -> Result<Vec<usize>> {
    let shape = sizes(&tensor.shape)?;
    let (needed, got) = (byte_len(kind, &shape)?, tensor.data.len());
    require!(got > 0 || needed == 0, "it is no constant, and no earlier operator writes it");
    require!(got == needed, "{kind}{shape:?} takes {needed} bytes, but its buffer has {got}");
    Ok(shape)
}

/// Refuses an inferred `shape` that the file contradicts.
pub fn check_shape(tensor: &Tensor, shape: &[usize]) -> Result<()> {
    let said = &tensor.shape;
    let agrees = |(&said, &size): (&i32, &usize)| said == -1 || said as usize == size;
    require!(
        said.is_empty() || said.len() == shape.len() && said.iter().zip(shape).all(agrees),
        "the output's shape is {shape:?}, but the file says {:?}",
        &said[..said.len().min(MAX_RANK)]
    );
    Ok(())
}

/// The bytes of a tensor. Once this has passed, no product of its sizes overflows.
pub fn byte_len(kind: Kind, shape: &[usize]) -> Result<usize> {
    let rank = shape.len();
    require!(rank <= MAX_RANK, "a tensor has {rank} axes, and the limit is {MAX_RANK}");
    let most = shape.iter().fold(kind.size(), |len, &size| len.saturating_mul(size.max(1)));
    require!(most <= MAX_ARENA_LEN, "{kind}{shape:?} is past the limit of {MAX_ARENA_LEN} bytes");
    Ok(if shape.contains(&0) { 0 } else { most })
}

pub fn size(size: impl Into<i64>) -> Result<usize> {
    let size = size.into();
    let Ok(size) = size.try_into() else { refuse!("the size {size} is negative") };
    Ok(size)
}

pub fn sizes(sizes: &[impl Into<i64> + Copy]) -> Result<Vec<usize>> {
    sizes.iter().copied().map(size).collect()
}

/// The axis that `number` names, which counts from the end if it is negative.
pub fn axis(number: i64, rank: usize) -> Result<usize> {
    let axis = if number < 0 { number + rank as i64 } else { number };
    require!((0..rank as i64).contains(&axis), "a tensor of rank {rank} has no axis {number}");
    Ok(axis as usize)
}
