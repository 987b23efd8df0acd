//! The transforms of `i8`, which are exact. They evaluate polynomials at 0, 1, −1, −2, ½ and ∞.
//!
//! No division is left in them, so each fold multiplies the outputs by 30. Sums may wrap: the odd
//! factor has an inverse modulo 2³², and only the factor 2 costs a bit. The usual points ±2 would
//! cost three.
//!
//! Two folds take an input less its zero point to at most 25,500, which fits 16 bits.

use super::transform::{Inputs, Outputs, Taps, last};
use crate::arch::winograd::{Longs, POINTS, Shorts, Transform};
use crate::arch::{Pairs, Register};
use crate::window::max;

/// The inverse of 15 modulo 2³².
const FIFTEENTH: i32 = 0xEEEE_EEEF_u32 as i32;

/// The most that transformed taps may be of their largest weight, to fit 16 bits.
pub const MOST_GAIN: usize = 255;

/// The most products in a sum that still fits after the two bits that two folds cost.
pub const MOST_TERMS: usize = (1 << 29) / (255 * 128);

/// How many times larger than their largest weight [`Taps`] makes `count` taps, at most.
pub const fn gain(count: usize) -> usize {
    max(max(15, 5 * count), (1 << count) - 1)
}

/// The multiplier and the right shift that take the factor of `folds` folds out of a sum.
pub const fn inverse(folds: u32) -> [i32; 2] {
    [FIFTEENTH.wrapping_pow(folds), folds as i32]
}

impl Transform<Pairs> for Inputs {
    type Numbers<V: Register<Pairs>> = Shorts<V>;

    #[inline(always)]
    fn apply<V: Register<Pairs>>(
        _: usize,
        [d0, d1, d2, d3, d4, d5]: [Shorts<V>; POINTS],
    ) -> [Shorts<V>; POINTS] {
        let (odd, even) = (d3 - d1, d4 - d2);
        [
            (even + d0 - d2) * 2 + odd * 3,
            (even + odd) * 2 + (d3 + d2) * 3,
            (even - odd) * 2 + (d3 - d2) * 3,
            even * 2 - odd,
            even + odd * 2,
            (d5 - d3 - odd) * 2 + even * 3,
        ]
    }
}

impl Transform<Pairs> for Taps {
    type Numbers<V: Register<Pairs>> = Shorts<V>;

    #[inline(always)]
    fn apply<V: Register<Pairs>>(size: usize, taps: [Shorts<V>; POINTS]) -> [Shorts<V>; POINTS] {
        // The taps past `size` are zeros, so only the powers of ½ depend on it.
        let [a, b, c, d, e, _] = taps;
        let (even, odd) = (a + c + e, b + d);
        let minus_two = a + (c + e * 4) * 4 - (b + d * 4) * 2;
        let half = match size {
            2 => a * 2 + b,
            3 => a * 4 + b * 2 + c,
            4 => a * 8 + b * 4 + c * 2 + d,
            _ => a * 16 + b * 8 + c * 4 + d * 2 + e,
        };
        [a * 15, (even + odd) * 5, (odd - even) * 5, minus_two, half * -1, last(size, &taps) * 15]
    }
}

impl Transform<Pairs> for Outputs {
    type Numbers<V: Register<Pairs>> = Longs<V>;

    #[inline(always)]
    fn apply<V: Register<Pairs>>(
        size: usize,
        [zero, one, minus_one, minus_two, half, infinity]: [Longs<V>; POINTS],
    ) -> [Longs<V>; POINTS] {
        let (even, odd) = (one + minus_one, one - minus_one);
        let [a, b, c, d] = [
            zero + even + minus_two,
            odd - minus_two * 2,
            even + minus_two * 4,
            odd - minus_two * 8,
        ];
        let end = half + infinity;
        match size {
            2 => [a + half * 2, b + end, zero, zero, zero, zero],
            3 => [a + half * 4, b + half * 2, c + end, zero, zero, zero],
            4 => [a + half * 8, b + half * 4, c + half * 2, d + end, zero, zero],
            _ => {
                let e = even + minus_two * 16 + end;
                [a + half * 16, b + half * 8, c + half * 4, d + half * 2, e, zero]
            }
        }
    }
}
