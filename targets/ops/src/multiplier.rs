//! Scaling an integer by a real number, without floats.

/// A real number as `fraction · 2^(shift − 31)`.
///
/// ```
/// use stridewise_ops::Multiplier;
///
/// assert_eq!([10, -10].map(|value| Multiplier::new(0.25).apply(value)), [3, -3]);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Multiplier {
    fraction: i32,
    /// In `-31..=31`.
    shift: i32,
}

impl Multiplier {
    /// The nearest multiplier to `real`. Below 2⁻³² that is 0.
    pub const fn new(real: f64) -> Self {
        let bits = real.abs().to_bits();
        let mantissa = bits % (1 << 52) + (1 << 52);
        let (fraction, shift) = match ((mantissa >> 21).div_ceil(2), (bits >> 52) as i32 - 1022) {
            (0x8000_0000, shift) => (1 << 30, shift + 1),
            (fraction, shift) => (fraction as i32, shift),
        };
        let fraction = if real < 0.0 { -fraction } else { fraction };
        match shift {
            ..-31 => Self { fraction: 0, shift: 0 },
            -31..=31 => Self { fraction, shift },
            32.. => Self { fraction, shift: 31 },
        }
    }

    /// This divided by `count`, with the truncation of TensorFlow Lite's mean.
    pub(crate) const fn over(self, count: usize) -> Self {
        let Some(bits) = count.checked_ilog2() else { return self };
        let bits = if bits < 31 { bits as i32 } else { 31 };
        let bits = if bits < 31 + self.shift { bits } else { 31 + self.shift };
        let fraction = ((self.fraction as i128) << bits) / count as i128;
        Self { fraction: fraction as i32, shift: self.shift - bits }
    }

    /// Scales `value`. It rounds twice: the product with halves up, and then the shift with halves
    /// away from zero.
    #[inline]
    pub fn apply(self, value: i32) -> i32 {
        let times = |value: i32| ((value as i64 * self.fraction as i64 + (1 << 30)) >> 31) as i32;
        if self.shift >= 0 {
            let widened = i64::from(value) << self.shift;
            return times(widened.clamp(i32::MIN.into(), i32::MAX.into()) as i32);
        }
        let product = times(value);
        let halves = (product - i32::from(product < 0)) >> !self.shift;
        (halves >> 1) + (halves & 1)
    }
}
