//! Estimates of a convolution's work, in multiply-adds, by which a plan chooses how to do it.

use crate::window::{Axis, clip, max};

/// What it costs to find a region and to start the kernel on it.
pub const REGION: f32 = 8000.0;

/// How far the windows reach before the input, and after it.
const fn overhang(axis: &Axis) -> [f32; 2] {
    let last = (axis.output as f32 - 1.0) * axis.stride as f32 + axis.reach() as f32;
    let after = (last - axis.span() as f32 - axis.before as f32).max(0.0);
    [clip(axis.before, usize::MAX) as f32, after]
}

/// About how many pairs of an output and a tap fall inside the input.
pub const fn products(axis: &Axis) -> f32 {
    let (all, area) =
        (axis.output as f32 * axis.window as f32, axis.stride as f32 * axis.dilation as f32);
    let ([before, after], step) = (overhang(axis), max(axis.stride, axis.dilation) as f32);
    // The pairs that fall on padding make a triangle at each end.
    let outside = (before * (before + step) + after * (after + step)) / (2.0 * area);
    (all - outside).max(all / 4.0) / axis.input_dilation as f32
}

/// About how many sets of outputs read different taps.
pub const fn segments(axis: &Axis) -> f32 {
    let ([before, after], step) = (overhang(axis), max(axis.stride, axis.dilation) as f32);
    let borders = ((before + step - 1.0) / step) as usize as f32
        + ((after + step - 1.0) / step) as usize as f32;
    (axis.input_dilation as f32 + borders).min(axis.output as f32)
}
