//! The transforms of floats. They evaluate polynomials at 0, ±A, ±B and ∞, and interpolate from there.

use super::transform::POINTS;
use crate::arch::{Floats, Simd, Vector, WORDS};
use crate::window::nonzero;

// Near 1 on either side, these lose about a quarter as much to rounding as the usual 1 and 2.
const A: f32 = 0.625;
const B: f32 = 1.5;
const AA: f32 = A * A;
const BB: f32 = B * B;

/// Adds `bias` to each row of `outputs` and clamps it. Returns whether every sum was finite.
pub fn settle(simd: Simd, outputs: &mut [f32], bias: &[f32], [low, high]: [f32; 2]) -> bool {
    simd.vectorize(
        #[inline(always)]
        move || {
            // Zero times a NaN or an infinity is NaN, which then stays in this sum.
            let mut poison = Vector([0.0; WORDS]);
            for row in outputs.chunks_exact_mut(nonzero(bias.len())) {
                for (output, bias) in row.as_chunks_mut().0.iter_mut().zip(bias.as_chunks().0) {
                    poison = poison + Vector(*output) * 0.0;
                    let sums = Vector(*output) + Vector(*bias);
                    let sums = sums.zip(sums, |sum, _| if sum < low { low } else { sum });
                    *output = sums.zip(sums, |sum, _| if sum > high { high } else { sum }).0;
                }
            }
            poison.0 == [0.0; WORDS]
        },
    )
}

#[inline(always)]
pub fn inputs([d0, d1, d2, d3, d4, d5]: [Floats; POINTS]) -> [Floats; POINTS] {
    let (even_a, odd_a) = (d4 - d2 * BB, (d3 - d1 * BB) * A);
    let (even_b, odd_b) = (d4 - d2 * AA, (d3 - d1 * AA) * B);
    let infinity = d5 - d3 * (AA + BB) + d1 * (AA * BB);
    [
        even_b - d2 * BB + d0 * (AA * BB),
        even_a + odd_a,
        even_a - odd_a,
        even_b + odd_b,
        even_b - odd_b,
        infinity,
    ]
}

#[inline(always)]
pub fn taps<const N: usize>(taps: [Floats; N]) -> [Floats; POINTS] {
    /// The polynomial at `point` and at `-point`, over `divisor`.
    #[inline(always)]
    fn at<const N: usize>(taps: &[Floats; N], point: f32, divisor: f32) -> [Floats; 2] {
        let (mut even, mut odd, square) = (taps[0], taps[1], point * point);
        if let Some(&tap) = taps.get(2) {
            even = even + tap * square;
        }
        if let Some(&tap) = taps.get(3) {
            odd = odd + tap * square;
        }
        if let Some(&tap) = taps.get(4) {
            even = even + tap * (square * square);
        }
        let (even, odd) = (even * (1.0 / divisor), odd * (point / divisor));
        [even + odd, even - odd]
    }
    let [plus_a, minus_a] = at(&taps, A, 2.0 * AA * (AA - BB));
    let [plus_b, minus_b] = at(&taps, B, 2.0 * BB * (BB - AA));
    [taps[0] * (1.0 / (AA * BB)), plus_a, minus_a, plus_b, minus_b, taps[N - 1]]
}

#[inline(always)]
pub fn outputs<const N: usize>(
    [zero, plus_a, minus_a, plus_b, minus_b, infinity]: [Floats; POINTS],
) -> [Floats; N] {
    let (even_a, odd_a, even_b, odd_b) =
        (plus_a + minus_a, plus_a - minus_a, plus_b + minus_b, plus_b - minus_b);
    let mut most = [
        zero + even_a + even_b,
        odd_a * A + odd_b * B,
        even_a * AA + even_b * BB,
        odd_a * (A * AA) + odd_b * (B * BB),
        even_a * (AA * AA) + even_b * (BB * BB),
    ];
    most[N - 1] = most[N - 1] + infinity;
    most.first_chunk().copied().unwrap_or([zero; N])
}
