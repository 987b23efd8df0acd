//! Functions of one element.

use stridewise::{Affine, Quantized};

use crate::{Error, Multiplier, check_lengths};

/// Clamps each value to `low..=high`. NaN passes through.
///
/// ```
/// let mut values = [-1.0, 2.0, 7.0];
/// stridewise_ops::clamp(0.0, 6.0, &mut values);
/// assert_eq!(values, [0.0, 2.0, 6.0]);
/// ```
pub fn clamp<T: Copy + PartialOrd>(low: T, high: T, values: &mut [T]) {
    for value in values {
        let raised = if *value < low { low } else { *value };
        *value = if raised > high { high } else { raised };
    }
}

/// Multiplies each negative value by `alpha`.
///
/// ```
/// let mut values = [-4.0, 2.0];
/// stridewise_ops::leaky_relu(0.25, &mut values);
/// assert_eq!(values, [-1.0, 2.0]);
/// ```
pub fn leaky_relu(alpha: f32, values: &mut [f32]) {
    values.iter_mut().filter(|value| **value < 0.0).for_each(|value| *value *= alpha);
}

/// Takes each value `x` to `1 / (1 + e⁻ˣ)`.
///
/// ```
/// let mut values = [-200.0, 0.0, 200.0];
/// stridewise_ops::logistic(&mut values);
/// assert_eq!(values, [0.0, 0.5, 1.0]);
/// ```
pub fn logistic(values: &mut [f32]) {
    values.iter_mut().for_each(|value| *value = sigmoid(*value));
}

/// [`logistic`] for `i16` values with this scale, and outputs with a scale of 2⁻¹⁵. It works in
/// `f32`, and so is closer to the truth than TensorFlow Lite Micro's table.
///
/// ```
/// let mut values = [0, 1000];
/// stridewise_ops::logistic_i16(0.001, &mut values);
/// assert_eq!(values, [16384, 23955]);
/// ```
pub fn logistic_i16(scale: f32, values: &mut [i16]) {
    values.iter_mut().for_each(|value| *value = probability(sigmoid(f32::from(*value) * scale)));
}

fn sigmoid(value: f32) -> f32 {
    1.0 / (1.0 + libm::expf(-value))
}

/// The `i16` with a scale of 2⁻¹⁵ that is nearest to `real`.
pub(crate) fn probability(real: f32) -> i16 {
    Affine::new(1.0 / 32768.0, 0).integer(real)
}

/// Replaces each value with `table[value as u8]`, which serves for any function of an `i8`.
///
/// ```
/// let halves = core::array::from_fn(|index| index as i8 / 2);
/// let mut values = [-8, 9];
/// stridewise_ops::look_up(&halves, &mut values);
/// assert_eq!(values, [-4, 4]);
/// ```
pub fn look_up(table: &[i8; 256], values: &mut [i8]) {
    values.iter_mut().for_each(|value| *value = table[usize::from(*value as u8)]);
}

/// Takes integers from one scale and zero point to another, and saturates them.
///
/// ```
/// use stridewise::Affine;
/// use stridewise_ops::Rescale;
///
/// const TO_SIGNED: Rescale = Rescale::new(Affine::new(0.5, 128), Affine::new(1.0, 0));
/// let mut output = [0_i8; 2];
/// TO_SIGNED.forward(&[0_u8, 138], &mut output)?;
/// assert_eq!(output, [-64, 5]);
/// # Ok::<(), stridewise_ops::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Rescale {
    zero_points: [i32; 2],
    negative: Multiplier,
    positive: Multiplier,
}

impl Rescale {
    /// Keeps the real value.
    pub const fn new(input: Affine, output: Affine) -> Self {
        Self::leaky(input, 1.0, output)
    }

    /// Multiplies negative real values by `alpha`.
    pub const fn leaky(input: Affine, alpha: f32, output: Affine) -> Self {
        let (from, to) = (input.scale as f64, output.scale as f64);
        Self {
            zero_points: [input.zero_point, output.zero_point],
            negative: Multiplier::new(from * alpha as f64 / to),
            positive: Multiplier::new(from / to),
        }
    }

    /// The output for one input.
    #[inline]
    pub fn apply<T: Quantized, U: Quantized>(&self, value: T) -> U {
        let centred = value.into().wrapping_sub(self.zero_points[0]);
        let multiplier = if centred < 0 { self.negative } else { self.positive };
        U::saturate(multiplier.apply(centred).saturating_add(self.zero_points[1]))
    }

    /// Writes the output for each input.
    ///
    /// # Errors
    ///
    /// The lengths differ.
    pub fn forward<T: Quantized, U: Quantized>(
        &self,
        input: &[T],
        output: &mut [U],
    ) -> Result<(), Error> {
        check_lengths(input.len() == output.len())?;
        output.iter_mut().zip(input).for_each(|(to, &from)| *to = self.apply(from));
        Ok(())
    }
}
