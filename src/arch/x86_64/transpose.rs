//! Transposes squares of words: 4 by 4 in SSE2, 8 by 8 in AVX2 and 16 by 16 in AVX-512.

use core::arch::x86_64::*;

use super::{vectors, with_avx2, with_avx512};
use crate::arch::shell::read;
use crate::arch::transpose::Words;
use crate::arch::{Simd, USUAL, WIDER, opaque};

/// Transposes the squares of 4 by 4 that lie side by side in four registers.
macro_rules! in_quarters {
    ($rows:expr, $low:ident $high:ident $low_pairs:ident $high_pairs:ident) => {{
        let [a, b, c, d] = $rows;
        let ([a, b], [c, d]) = ([$low(a, b), $high(a, b)], [$low(c, d), $high(c, d)]);
        [$low_pairs(a, c), $high_pairs(a, c), $low_pairs(b, d), $high_pairs(b, d)]
    }};
}

#[inline(always)]
pub fn transpose(rows: [[u32; 4]; 4]) -> [[u32; 4]; 4] {
    let rows: [__m128i; 4] = bytemuck::must_cast(rows);
    // SAFETY: this module is compiled only where SSE2 is part of the target.
    bytemuck::must_cast(unsafe {
        in_quarters!(rows, _mm_unpacklo_epi32 _mm_unpackhi_epi32 _mm_unpacklo_epi64 _mm_unpackhi_epi64)
    })
}

/// Transposes `words` in squares larger than 4 by 4, and returns `false` if none fits.
///
/// # Safety
///
/// The rectangle is within both of its buffers.
pub unsafe fn transpose_wide(simd: Simd, words: &Words) -> bool {
    // SAFETY: a `Simd` holds only an instruction set that passed `runs`, and the squares fit.
    unsafe {
        match words.rows.min(words.columns) {
            16.. if vectors(simd) >= WIDER => with_avx512(
                #[inline(always)]
                || {
                    cover(
                        words,
                        #[inline(always)]
                        |rows| sixteen(rows),
                    )
                },
            ),
            8.. if vectors(simd) >= USUAL => with_avx2(
                #[inline(always)]
                || {
                    cover(
                        words,
                        #[inline(always)]
                        |rows| eight(rows),
                    )
                },
            ),
            _ => return false,
        }
    }
    true
}

/// Has `turn` transpose squares of `N` registers that cover `words`, which is no smaller. The last
/// on each side overlaps the one before.
#[inline(always)]
#[expect(unused_assignments, reason = "a pointer also steps past the last unrolled row")]
unsafe fn cover<V: Copy, const N: usize>(words: &Words, turn: impl Fn([V; N]) -> [V; N]) {
    let Words { from, to, steps: [from_row, to_row], rows, columns } = *words;
    let corners = |len: usize| (0..len.div_ceil(N)).map(move |index| (N * index).min(len - N));
    // The buffer whose rows are further apart is passed through in order.
    let down = from_row <= to_row;
    for outer in corners(if down { columns } else { rows }) {
        for inner in corners(if down { rows } else { columns }) {
            let [row, column] = if down { [inner, outer] } else { [outer, inner] };
            // SAFETY: the square is inside the rectangle, and a register may be all zeros.
            unsafe {
                let (mut from, mut to) =
                    (from.add(row * from_row + column), to.add(column * to_row + row));
                let mut square: [V; N] = core::mem::zeroed();
                unrolled!(row in 0..N, 16 => {
                    square[row] = read(from);
                    from = opaque(from.wrapping_add(from_row));
                });
                let square = turn(square);
                unrolled!(row in 0..N, 16 => {
                    to.cast::<V>().write_unaligned(square[row]);
                    to = opaque(to.wrapping_add(to_row)).cast_mut();
                });
            }
        }
    }
}

#[inline(always)]
unsafe fn eight(rows: [__m256i; 8]) -> [__m256i; 8] {
    let (mut fours, mut columns): ([[__m256i; 4]; 2], _) = (bytemuck::must_cast(rows), rows);
    // SAFETY: the caller has AVX2.
    unsafe {
        for four in &mut fours {
            *four = in_quarters!(*four, _mm256_unpacklo_epi32 _mm256_unpackhi_epi32 _mm256_unpacklo_epi64 _mm256_unpackhi_epi64);
        }
        for index in 0..4 {
            let (a, b) = (fours[0][index], fours[1][index]);
            columns[index] = _mm256_permute2x128_si256::<0x20>(a, b);
            columns[index + 4] = _mm256_permute2x128_si256::<0x31>(a, b);
        }
    }
    columns
}

#[inline(always)]
unsafe fn sixteen(rows: [__m512i; 16]) -> [__m512i; 16] {
    let (mut fours, mut columns): ([[__m512i; 4]; 4], _) = (bytemuck::must_cast(rows), rows);
    // SAFETY: the caller has AVX-512.
    unsafe {
        for four in &mut fours {
            *four = in_quarters!(*four, _mm512_unpacklo_epi32 _mm512_unpackhi_epi32 _mm512_unpacklo_epi64 _mm512_unpackhi_epi64);
        }
        for index in 0..4 {
            let mut quarters = [fours[0][index], fours[1][index], fours[2][index], fours[3][index]];
            for _ in 0..2 {
                let [a, b, c, d] = quarters;
                quarters = [
                    _mm512_shuffle_i32x4::<0x88>(a, b),
                    _mm512_shuffle_i32x4::<0x88>(c, d),
                    _mm512_shuffle_i32x4::<0xDD>(a, b),
                    _mm512_shuffle_i32x4::<0xDD>(c, d),
                ];
            }
            [columns[index], columns[index + 4], columns[index + 8], columns[index + 12]] =
                quarters;
        }
    }
    columns
}
