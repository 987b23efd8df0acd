//! The logistic function of an `i8`, with every rounding that TensorFlow Lite Micro makes.
//!
//! Numbers are fractions with 31 bits after the point, unless their name says how many.

use stridewise_ops::Multiplier;

/// The function at `steps · scale`, with a scale of 1/256 and a zero point of −128.
pub fn of(steps: i32, scale: f32) -> i8 {
    // Inputs saturate at 15 over the power of two above the scale.
    let above = f64::from(scale).log2().floor() + 1.0;
    if f64::from(steps.abs()) >= (15.0 / above.exp2()).floor() {
        return if steps > 0 { i8::MAX } else { i8::MIN };
    }
    let x_27 = i64::from(Multiplier::new(f64::from(scale) * f64::from(1 << 27)).apply(steps));
    let share = match x_27 {
        0 => fraction(0.5),
        1.. => over_one_plus(exp_of_minus(x_27)),
        ..0 => ONE - over_one_plus(exp_of_minus(-x_27)),
    };
    (shrink(share, 23) - 128).min(127) as i8
}

const ONE: i64 = i32::MAX as i64;

/// A series about −⅛ serves for the part below a quarter, and a factor for each higher bit.
fn exp_of_minus(x_27: i64) -> i64 {
    let quarters = (x_27 - 1) >> 25;
    let x = fraction(0.125) - ((x_27 - (quarters << 25)) << 4);
    let square = times(x, x);
    let higher = times(shrink(times(square, square), 2) + times(square, x), fraction(1.0 / 3.0));
    let centre = fraction((-0.125_f64).exp());
    let series = centre + times(centre, x + shrink(higher + square, 1));
    let factor = |bit| fraction((-0.25 * f64::from(1 << bit)).exp());
    (0..6).filter(|bit| quarters >> bit & 1 == 1).map(factor).fold(series, times)
}

/// `1 / (1 + x)`, by three of Newton's steps towards the inverse of half the divisor.
fn over_one_plus(x: i64) -> i64 {
    let half = (x + ONE + 1) / 2;
    let mut inverse_29 = fraction(12.0 / 17.0) + times(half, fraction(-8.0 / 17.0));
    for _ in 0..3 {
        inverse_29 += times(inverse_29, (1 << 29) - times(half, inverse_29)) << 2;
    }
    (inverse_29 << 1).min(ONE)
}

fn fraction(real: f64) -> i64 {
    (real * 2_f64.powi(31)).round() as i64
}

fn times(a: i64, b: i64) -> i64 {
    (a * b + (1 << 30)) >> 31
}

/// `value / 2^bits`, with halves away from zero.
fn shrink(value: i64, bits: u32) -> i64 {
    value.signum() * ((value.abs() + (1 << (bits - 1))) >> bits)
}
