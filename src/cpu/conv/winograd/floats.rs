//! The transforms of floats. They evaluate polynomials at 0, ±A, ±B and ∞, and interpolate from there.

use super::transform::{Inputs, Outputs, Taps, last};
use crate::arch::Register;
use crate::arch::winograd::{Floats, POINTS, Transform};

// Near 1 on either side, these lose about a quarter as much to rounding as the usual 1 and 2.
const A: f32 = 0.625;
const B: f32 = 1.5;
const AA: f32 = A * A;
const BB: f32 = B * B;

impl Transform<f32> for Inputs {
    type Numbers<V: Register<f32>> = Floats<V>;

    #[inline(always)]
    fn apply<V: Register<f32>>(
        _: usize,
        [d0, d1, d2, d3, d4, d5]: [Floats<V>; POINTS],
    ) -> [Floats<V>; POINTS] {
        let (even_a, odd_a) = (d4.plus(d2, -BB), d3.plus(d1, -BB));
        let (even_b, odd_b) = (d4.plus(d2, -AA), d3.plus(d1, -AA));
        [
            even_b.plus(d2, -BB).plus(d0, AA * BB),
            even_a.plus(odd_a, A),
            even_a.plus(odd_a, -A),
            even_b.plus(odd_b, B),
            even_b.plus(odd_b, -B),
            d5.plus(d3, -(AA + BB)).plus(d1, AA * BB),
        ]
    }
}

/// It fuses no multiply-add, so that every instruction set packs the same weights.
impl Transform<f32> for Taps {
    type Numbers<V: Register<f32>> = Floats<V>;

    #[inline(always)]
    fn apply<V: Register<f32>>(size: usize, taps: [Floats<V>; POINTS]) -> [Floats<V>; POINTS] {
        let [plus_a, minus_a] = evaluate(size, &taps, A, 2.0 * AA * (AA - BB));
        let [plus_b, minus_b] = evaluate(size, &taps, B, 2.0 * BB * (BB - AA));
        [taps[0] * (1.0 / (AA * BB)), plus_a, minus_a, plus_b, minus_b, last(size, &taps)]
    }
}

/// The polynomial of `size` `taps` at `point` and at `-point`, over `divisor`.
#[inline(always)]
fn evaluate<V: Register<f32>>(
    size: usize,
    taps: &[Floats<V>; POINTS],
    point: f32,
    divisor: f32,
) -> [Floats<V>; 2] {
    let (mut even, mut odd, square) = (taps[0], taps[1], point * point);
    if size > 2 {
        even = even + taps[2] * square;
    }
    if size > 3 {
        odd = odd + taps[3] * square;
    }
    if size > 4 {
        even = even + taps[4] * (square * square);
    }
    let (even, odd) = (even * (1.0 / divisor), odd * (point / divisor));
    [even + odd, even - odd]
}

impl Transform<f32> for Outputs {
    type Numbers<V: Register<f32>> = Floats<V>;

    #[inline(always)]
    fn apply<V: Register<f32>>(
        size: usize,
        [zero, plus_a, minus_a, plus_b, minus_b, infinity]: [Floats<V>; POINTS],
    ) -> [Floats<V>; POINTS] {
        let (even_a, odd_a, even_b, odd_b) =
            (plus_a + minus_a, plus_a - minus_a, plus_b + minus_b, plus_b - minus_b);
        let mut outputs = [
            zero + even_a + even_b,
            (odd_a * A).plus(odd_b, B),
            (even_a * AA).plus(even_b, BB),
            (odd_a * (A * AA)).plus(odd_b, B * BB),
            zero,
            zero,
        ];
        match size {
            2 => outputs[1] = outputs[1] + infinity,
            3 => outputs[2] = outputs[2] + infinity,
            4 => outputs[3] = outputs[3] + infinity,
            _ => outputs[4] = (even_a * (AA * AA)).plus(even_b, BB * BB) + infinity,
        }
        outputs
    }
}
