//! `softmax(x)ᵢ = exp(β·xᵢ) / Σⱼ exp(β·xⱼ)`, over each row of `classes` values.

use core::slice::ChunksMut;

use crate::activation::probability;
use crate::{Error, check_lengths};

/// Takes each row `x` of `classes` values to `exp(beta·xᵢ) / Σⱼ exp(beta·xⱼ)`, for a `beta` that is
/// not negative.
///
/// ```
/// let mut values = [5.0, 5.0, 0.0, 900.0];
/// stridewise_ops::softmax(2, 1.0, &mut values)?;
/// assert_eq!(values, [0.5, 0.5, 0.0, 1.0]);
/// # Ok::<(), stridewise_ops::Error>(())
/// ```
///
/// # Errors
///
/// The values are no whole number of rows.
pub fn softmax(classes: usize, beta: f32, values: &mut [f32]) -> Result<(), Error> {
    for row in rows(classes, values)? {
        let top = row.iter().fold(f32::MIN, |top, &value| top.max(value));
        row.iter_mut().for_each(|value| *value = libm::expf((*value - top) * beta));
        let sum: f32 = row.iter().sum();
        row.iter_mut().for_each(|value| *value /= sum);
    }
    Ok(())
}

/// [`softmax`] for `i8`, with outputs that have a scale of 1/256 and a zero point of −128.
///
/// `weights[d]` is in proportion to the exponential of a value that is `d` steps below the largest
/// of its row, and those past the end are 0. None may exceed 2²³, nor a row's sum 2³². Results are
/// then within one step of TensorFlow Lite Micro's.
///
/// ```
/// // Each step halves the weight.
/// let mut values = [7, 6, 6, -100];
/// stridewise_ops::softmax_i8(4, &[4, 2, 1], &mut values)?;
/// assert_eq!(values, [0, -64, -64, -128]);
/// # Ok::<(), stridewise_ops::Error>(())
/// ```
///
/// # Errors
///
/// The values are no whole number of rows.
pub fn softmax_i8(classes: usize, weights: &[u32], values: &mut [i8]) -> Result<(), Error> {
    for row in rows(classes, values)? {
        let top = row.iter().fold(i8::MIN, |top, &value| top.max(value));
        let weight = |value: i8| weights.get(usize::from(top.abs_diff(value))).map_or(0, |&w| w);
        let sum = row.iter().fold(0_u32, |sum, &value| sum.wrapping_add(weight(value))).max(1);
        for value in row {
            let share = (weight(*value) << 8).wrapping_add(sum / 2) / sum;
            *value = (share.min(255) as i32 - 128) as i8;
        }
    }
    Ok(())
}

/// [`softmax`] for `i16`, with outputs that have a scale of 2⁻¹⁵. `step` is `beta` times the scale
/// of the input. It works in `f32`, and so is closer to the truth than TensorFlow Lite Micro's
/// tables.
///
/// ```
/// let mut values = [1000, 0];
/// stridewise_ops::softmax_i16(2, 0.001, &mut values)?;
/// assert_eq!(values, [23955, 8813]);
/// # Ok::<(), stridewise_ops::Error>(())
/// ```
///
/// # Errors
///
/// The values are no whole number of rows.
pub fn softmax_i16(classes: usize, step: f32, values: &mut [i16]) -> Result<(), Error> {
    for row in rows(classes, values)? {
        let top = row.iter().fold(i16::MIN, |top, &value| top.max(value));
        let weight = |value: i16| libm::expf(-step * f32::from(top.abs_diff(value)));
        let sum: f32 = row.iter().map(|&value| weight(value)).sum();
        row.iter_mut().for_each(|value| *value = probability(weight(*value) / sum));
    }
    Ok(())
}

#[inline]
fn rows<T>(classes: usize, values: &mut [T]) -> Result<ChunksMut<'_, T>, Error> {
    check_lengths(values.len().is_multiple_of(classes))?;
    Ok(values.chunks_mut(classes.max(1)))
}
