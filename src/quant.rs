//! Scales and zero points, and the conversion of tensors between floats and integers.

use crate::argument::{Input, Output, matching};
use crate::element::Element;
use crate::error::{Arg, Error};
use crate::window::nonzero;

/// An integer that stands for a real number: `i8`, `u8` or `i16`.
pub trait Quantized: Element + Into<i32> {
    /// The value nearest to `value`.
    fn saturate(value: i32) -> Self;
}

macro_rules! quantized {
    ($($type:ident)*) => {$(
        impl Quantized for $type {
            #[inline(always)]
            fn saturate(value: i32) -> Self {
                value.clamp(Self::MIN.into(), Self::MAX.into()) as Self
            }
        }
    )*};
}

quantized!(i8 u8 i16);

/// What a tensor's integers mean: `real = scale · (integer − zero_point)`.
///
/// ```
/// use stridewise::Affine;
///
/// let affine = Affine::from_range::<i8>(0.0, 25.5)?;
/// assert_eq!(affine, Affine::new(0.1, -128));
///
/// let mut bytes = [0_i8; 3];
/// affine.quantize(&[1.0, 99.0, f32::NAN], &mut bytes)?;
/// assert_eq!(bytes, [-118, 127, -128]);
///
/// let mut reals = [0.0; 3];
/// affine.dequantize(&bytes, &mut reals)?;
/// assert_eq!(reals, [1.0, 25.5, 0.0]);
/// # Ok::<(), stridewise::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[repr(C)]
pub struct Affine {
    /// The real distance between neighbouring integers.
    pub scale: f32,
    /// The integer that stands for 0.
    pub zero_point: i32,
}

impl Affine {
    /// A scale and a zero point, as a model file gives them.
    pub const fn new(scale: f32, zero_point: i32) -> Self {
        Self { scale, zero_point }
    }

    /// The mapping that spreads `T`'s values over a range that holds `a`, `b` and 0.
    ///
    /// # Errors
    ///
    /// A bound is not finite.
    pub fn from_range<T: Quantized>(a: f32, b: f32) -> Result<Self, Error> {
        if !a.is_finite() || !b.is_finite() {
            return Err(Error::NotFinite { arg: Arg::Range });
        }
        let (low, high) = (a.min(b).min(0.0), a.max(b).max(0.0));
        let (lowest, highest) = (T::LOWEST.into(), T::HIGHEST.into());
        // Halved first, so that the difference cannot overflow.
        let scale = (high * 0.5 - low * 0.5) / ((highest - lowest) as f32 * 0.5);
        let scale = if low == high { 1.0 } else { scale.max(f32::MIN_POSITIVE) };
        Ok(Self { scale, zero_point: T::saturate(lowest - round(low / scale)).into() })
    }

    /// Writes the integer nearest to each float. Halves round away from zero, values beyond the
    /// type saturate, and NaN becomes the zero point.
    ///
    /// # Errors
    ///
    /// The lengths or the shapes differ, the scale is not finite and positive, or the zero point is
    /// outside `T`.
    pub fn quantize<T: Quantized>(
        self,
        input: impl Input<f32>,
        output: impl Output<T>,
    ) -> Result<(), Error> {
        self.check_for::<T>(Arg::Output)?;
        convert(input, output, |real| self.integer(real))
    }

    /// Writes the float that each integer stands for.
    ///
    /// # Errors
    ///
    /// As for [`quantize`](Self::quantize).
    pub fn dequantize<T: Quantized>(
        self,
        input: impl Input<T>,
        output: impl Output<f32>,
    ) -> Result<(), Error> {
        self.check_for::<T>(Arg::Input)?;
        convert(input, output, |integer| (integer.into() - self.zero_point) as f32 * self.scale)
    }

    /// The integer that [`quantize`](Self::quantize) gives for one value, such as a clamp's bound.
    #[inline(always)]
    pub fn integer<T: Quantized>(self, real: f32) -> T {
        T::saturate(round(real / self.scale).saturating_add(self.zero_point))
    }

    pub(crate) fn check_for<T: Quantized>(self, arg: Arg) -> Result<(), Error> {
        check_scale(arg, self.scale)?;
        check_zero_point(arg, self.zero_point, T::LOWEST.into(), T::HIGHEST.into())
    }
}

/// The quantization of a convolution, as the scales and zero points that a model file holds.
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Quant<'a> {
    /// What the input's integers mean.
    pub input: Affine,
    /// The scale of each output channel's weights, or one for them all. Their zero point is 0.
    pub filter_scales: &'a [f32],
    /// What the output's integers mean.
    pub output: Affine,
}

/// The quantization of a convolution, as the fixed-point multipliers that CMSIS-NN takes. A sum is
/// scaled by `multiplier · 2^(shift − 31)`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Requant<'a> {
    /// The input that stands for 0. CMSIS-NN's `input_offset` is its negative.
    pub input_zero_point: i32,
    /// The multiplier of each output channel, or one for them all. None is negative.
    pub multipliers: &'a [i32],
    /// The shift that goes with each multiplier, in `-31..=31`.
    pub shifts: &'a [i32],
    /// The output that stands for 0.
    pub output_zero_point: i32,
}

/// The multiplier and shift that stand for `input · filter / output` in `f64`. All are positive and
/// finite. It works in integers, as a microcontroller takes a thousand instructions for the floats.
///
/// A shift above 31 is lowered to that, where every sum but 0 saturates already.
pub(crate) const fn fixed_point(input: f32, filter: f32, output: f32) -> (i32, i32) {
    /// How many bits a step of the long division takes. The divisor has 24.
    const STEP: u32 = usize::BITS - 24;
    let (input, filter, output) = (Binary::of(input), Binary::of(filter), Binary::of(output));
    // The product has 48 bits, and 32 zeros follow it.
    let mut dividend = (input.digits as u64 * filter.digits as u64) << 16;
    let (divisor, mut rest, mut quotient) = (nonzero(output.digits as usize), 0, 0_u64);
    const_for!(_step in 0..80 / STEP => {
        let part = rest << STEP | (dividend >> (64 - STEP)) as usize;
        (quotient, rest) = (quotient << STEP | (part / divisor) as u64, part % divisor);
        dividend <<= STEP;
    });
    // It is rounded twice: to the 53 bits of an `f64`, which is never a tie, and then to 31.
    let zeros = quotient.leading_zeros();
    let rounded = ((quotient.wrapping_shl(zeros) >> 10) + 1 + (1 << 22)) >> 23;
    let carry = rounded >> 31;
    let shift = input.power + filter.power - output.power + 32 - zeros as i32 + carry as i32;
    match shift {
        ..-31 => (0, 0),
        _ => ((rounded >> carry) as i32, if shift > 31 { 31 } else { shift }),
    }
}

/// A positive float as `digits · 2^power`, where the highest of the 24 digits is set.
struct Binary {
    digits: u32,
    power: i32,
}

impl Binary {
    const fn of(value: f32) -> Self {
        let (biased, fraction) = (value.to_bits() >> 23, value.to_bits() & 0x7F_FFFF);
        if biased > 0 {
            return Self { digits: fraction | 1 << 23, power: biased as i32 - 150 };
        }
        let gap = fraction.leading_zeros() - 8;
        Self { digits: fraction << gap, power: -149 - gap as i32 }
    }
}

pub(crate) const fn check_scale(arg: Arg, scale: f32) -> Result<(), Error> {
    if scale.is_finite() && scale > 0.0 { Ok(()) } else { Err(Error::Scale { arg }) }
}

pub(crate) const fn check_zero_point(
    arg: Arg,
    value: i32,
    low: i32,
    high: i32,
) -> Result<(), Error> {
    if low <= value && value <= high { Ok(()) } else { Err(Error::ZeroPoint { arg, value }) }
}

/// The nearest integer, with halves away from zero. It saturates, and takes NaN to 0.
#[inline(always)]
pub(crate) fn round(value: f32) -> i32 {
    // The largest float below a half: adding a whole half would round 0.49999997 up.
    (value + 0.5_f32.next_down().copysign(value)) as i32
}

fn convert<T: Copy, U>(
    input: impl Input<T>,
    mut output: impl Output<U>,
    convert: impl Fn(T) -> U,
) -> Result<(), Error> {
    let (input, output) = matching((&input, Arg::Input), (&mut output, Arg::Output))?;
    for (to, &from) in output.iter_mut().zip(input) {
        *to = convert(from);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::fixed_point;

    /// As the semantics give it.
    fn in_floats(input: f32, filter: f32, output: f32) -> (i32, i32) {
        let (mut fraction, mut shift) =
            (f64::from(input) * f64::from(filter) / f64::from(output), 0);
        while !(0.5..1.0).contains(&fraction) {
            (fraction, shift) = if fraction < 0.5 {
                (fraction * 2.0, shift - 1)
            } else {
                (fraction / 2.0, shift + 1)
            };
        }
        let multiplier = (fraction * f64::from(1_u32 << 31) + 0.5) as u32;
        let (multiplier, shift) =
            if multiplier == 1 << 31 { (1 << 30, shift + 1) } else { (multiplier, shift) };
        if shift < -31 { (0, 0) } else { (multiplier as i32, shift.min(31)) }
    }

    fn check(input: f32, filter: f32, output: f32) {
        let expected = in_floats(input, filter, output);
        assert_eq!(
            fixed_point(input, filter, output),
            expected,
            "{input:e} · {filter:e} / {output:e}"
        );
    }

    #[test]
    fn multipliers_are_those_of_f64() {
        let edges = [
            1e-45,
            3e-41,
            f32::MIN_POSITIVE,
            1.0_f32.next_down(),
            1.0,
            1.0_f32.next_up(),
            3.0,
            f32::MAX,
        ];
        for input in edges {
            for filter in edges {
                edges.into_iter().for_each(|output| check(input, filter, output));
            }
        }
        let mut random = fastrand::Rng::with_seed(1);
        for range in [1..f32::MAX.to_bits(), 1e-4_f32.to_bits()..1e2_f32.to_bits()] {
            let mut scale = || f32::from_bits(random.u32(range.clone()));
            (0..50_000).for_each(|_| check(scale(), scale(), scale()));
        }
    }

    #[test]
    fn a_scale_that_f64_rounds_up_to_a_half_goes_up_again() {
        let cases = [
            ([15_929_817.0, 10_440_450.0, 16_700_629.0], 1_274_697_535),
            ([12_226_601.0, 9_568_663.0, 12_856_893.0], 1_164_745_227),
            ([12_299_117.0, 11_257_992.0, 16_706_957.0], 2_121_668_259),
        ];
        for ([input, filter, output], multiplier) in cases {
            assert_eq!(fixed_point(input, filter, output).0, multiplier);
            check(input, filter, output);
        }
    }
}
