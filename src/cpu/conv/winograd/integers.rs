//! The transforms of `i8`, which are exact. They evaluate polynomials at 0, 1, −1, −2, ½ and ∞.
//!
//! No division is left in them, so each fold multiplies the outputs by 30. Sums may wrap: the odd
//! factor has an inverse modulo 2³², and only the factor 2 costs a bit. The usual points ±2 would
//! cost three.
//!
//! Two folds take an input less its zero point to at most 25,500, which fits 16 bits.

use core::num::Wrapping;

use super::transform::POINTS;
use crate::arch::{Longs, Shorts, Simd};
use crate::window::{max, nonzero};

/// The inverse of 15 modulo 2³².
const FIFTEENTH: i32 = 0xEEEE_EEEF_u32 as i32;

/// The most that transformed taps may be of their largest weight, to fit 16 bits.
pub const MOST_GAIN: usize = 255;

/// The most products in a sum that still fits after the two bits that two folds cost.
pub const MOST_TERMS: usize = (1 << 29) / (255 * 128);

/// How many times larger than their largest weight [`taps`] makes `count` taps, at most.
pub const fn gain(count: usize) -> usize {
    max(max(15, 5 * count), (1 << count) - 1)
}

/// Takes the factor of `folds` folds out of each row of `outputs`, and adds `bias`.
pub fn settle(simd: Simd, outputs: &mut [i32], bias: &[i32], folds: u32) {
    let inverse = FIFTEENTH.wrapping_pow(folds);
    simd.vectorize(
        #[inline(always)]
        move || {
            for row in outputs.chunks_exact_mut(nonzero(bias.len())) {
                let chunks = row.as_chunks_mut::<16>().0.iter_mut().zip(bias.as_chunks::<16>().0);
                for (outputs, bias) in chunks {
                    let mut sums = *outputs;
                    for (sum, &bias) in sums.iter_mut().zip(bias) {
                        *sum = sum.wrapping_mul(inverse).wrapping_shr(folds).wrapping_add(bias);
                    }
                    *outputs = sums;
                }
            }
        },
    );
}

#[inline(always)]
pub fn inputs([d0, d1, d2, d3, d4, d5]: [Shorts; POINTS]) -> [Shorts; POINTS] {
    let (odd, even, [two, three]) = (d3 - d1, d4 - d2, [Wrapping(2), Wrapping(3)]);
    [
        (even + d0 - d2) * two + odd * three,
        (even + odd) * two + (d3 + d2) * three,
        (even - odd) * two + (d3 - d2) * three,
        even * two - odd,
        even + odd * two,
        (d5 - d3 - odd) * two + even * three,
    ]
}

#[inline(always)]
pub fn taps<const N: usize>(taps: [Shorts; N]) -> [Shorts; POINTS] {
    let [mut one, mut minus_one, mut minus_two, mut half] = [taps[0]; 4];
    for (power, &tap) in taps.iter().enumerate().skip(1) {
        one = one + tap;
        minus_one = minus_one + tap * Wrapping((-1_i16).pow(power as u32));
        minus_two = minus_two + tap * Wrapping((-2_i16).pow(power as u32));
        half = half * Wrapping(2) + tap;
    }
    [
        taps[0] * Wrapping(15),
        one * Wrapping(5),
        minus_one * Wrapping(-5),
        minus_two,
        half * Wrapping(-1),
        taps[N - 1] * Wrapping(15),
    ]
}

#[inline(always)]
pub fn outputs<const N: usize>(
    [zero, one, minus_one, minus_two, half, infinity]: [Longs; POINTS],
) -> [Longs; N] {
    let (ones, mut outputs) = ([one + minus_one, one - minus_one], [zero; N]);
    for (power, output) in outputs.iter_mut().enumerate() {
        let (twos, halves) =
            (minus_two * Wrapping(1 << power), half * Wrapping(1 << (N - 1 - power)));
        let sum = ones[power % 2] + halves;
        *output = if power % 2 == 0 { sum + twos } else { sum - twos };
    }
    (outputs[0], outputs[N - 1]) = (outputs[0] + zero, outputs[N - 1] + infinity);
    outputs
}
