//! The `i8` rescaling in AVX2 and AVX-512. The compiler finds neither its multiply nor its narrowing.

use core::arch::x86_64::*;

use bytemuck::must_cast;

use super::tame;
use crate::arch::rescale::plain_i8;
use crate::arch::{Isa, Simd, Sums};

pub fn rescale_i8(simd: Simd, sums: &mut Sums<'_, i32, i8>) -> Option<()> {
    // A positive shift means outputs finer than the sums, which trained layers hardly have.
    let signs =
        sums.shifts.get(..sums.lanes)?.iter().fold(0, |all, &shift| all | shift.wrapping_neg());
    // SAFETY: a `Simd` holds only an instruction set that passed `runs`.
    unsafe {
        match simd.0 {
            Isa::Avx2 if sums.tame => tame::in_avx2(sums),
            Isa::Avx512 | Isa::Avx512Vnni if sums.tame => tame::in_avx512(sums),
            Isa::Avx2 if signs >= 0 => in_avx2(sums),
            Isa::Avx512 | Isa::Avx512Vnni if signs >= 0 => in_avx512(sums),
            _ => plain_i8(simd, sums),
        }
    }
}

/// The scales of a register's lanes.
#[derive(Clone, Copy)]
struct Scales<V> {
    even: V,
    odd: V,
    shift: V,
    half: V,
}

/// As `round_twice`, for shifts that are not positive.
#[target_feature(enable = "avx2")]
fn in_avx2(sums: &mut Sums<'_, i32, i8>) -> Option<()> {
    let (zero_point, nudge) =
        (_mm256_set1_epi16(sums.zero_point as i16), _mm256_set1_epi64x(1 << 30));
    let (low, high) = (_mm_set1_epi8(sums.clamp[0]), _mm_set1_epi8(sums.clamp[1]));
    let scales = |even: __m256i, shifts: __m256i| {
        let shift = _mm256_abs_epi32(shifts);
        let half = _mm256_srli_epi32::<1>(_mm256_sllv_epi32(_mm256_set1_epi32(1), shift));
        Scales { even, odd: _mm256_srli_epi64::<32>(even), shift, half }
    };
    let round = |sums: __m256i, scales: &Scales<_>| {
        let even = _mm256_add_epi64(multiply_even_256(sums, scales.even), nudge);
        let odd = _mm256_add_epi64(
            multiply_even_256(_mm256_shuffle_epi32::<0xF5>(sums), scales.odd),
            nudge,
        );
        let high =
            _mm256_blend_epi32::<0xAA>(_mm256_srli_epi64::<31>(even), _mm256_add_epi64(odd, odd));
        let size =
            _mm256_srlv_epi32(_mm256_add_epi32(_mm256_abs_epi32(high), scales.half), scales.shift);
        _mm256_sign_epi32(size, high)
    };
    sums.write::<16, _>(
        |multipliers, shifts| {
            let (multipliers, shifts): ([__m256i; 2], [__m256i; 2]) =
                (must_cast(multipliers), must_cast(shifts));
            [scales(multipliers[0], shifts[0]), scales(multipliers[1], shifts[1])]
        },
        |scales, sums| {
            let [a, b]: [__m256i; 2] = must_cast(*sums);
            let words = _mm256_packs_epi32(round(a, &scales[0]), round(b, &scales[1]));
            let words = _mm256_adds_epi16(words, zero_point);
            let bytes = _mm_packs_epi16(
                _mm256_castsi256_si128(words),
                _mm256_extracti128_si256::<1>(words),
            );
            // Packing works within each half of a register, which leaves the middle quarters swapped.
            must_cast(_mm_min_epi8(_mm_max_epi8(_mm_shuffle_epi32::<0xD8>(bytes), low), high))
        },
    )
}

/// The same. Trained layers need it for their dead channels, whose shifts and biases are huge.
#[target_feature(enable = "avx512f")]
fn in_avx512(sums: &mut Sums<'_, i32, i8>) -> Option<()> {
    let (zero_point, clamp) = (_mm512_set1_epi32(sums.zero_point), sums.clamp);
    let product = |sums, multipliers| {
        _mm512_add_epi64(multiply_even_512(sums, multipliers), _mm512_set1_epi64(1 << 30))
    };
    sums.write::<16, _>(
        |multipliers, shifts| {
            let (even, shift) = (must_cast(multipliers), _mm512_abs_epi32(must_cast(shifts)));
            let half = _mm512_srli_epi32::<1>(_mm512_sllv_epi32(_mm512_set1_epi32(1), shift));
            Scales { even, odd: _mm512_srli_epi64::<32>(even), shift, half }
        },
        |scales, sums| {
            let sums = must_cast(*sums);
            let (even, odd) = (
                product(sums, scales.even),
                product(_mm512_shuffle_epi32::<0xF5>(sums), scales.odd),
            );
            let top = _mm512_mask_blend_epi32(
                0xAAAA,
                _mm512_srli_epi64::<31>(even),
                _mm512_add_epi64(odd, odd),
            );
            let size = _mm512_srlv_epi32(
                _mm512_add_epi32(_mm512_abs_epi32(top), scales.half),
                scales.shift,
            );
            let size = _mm512_min_epu32(size, _mm512_set1_epi32(256));
            let (above, negative) = (
                _mm512_add_epi32(zero_point, size),
                _mm512_cmplt_epi32_mask(top, _mm512_setzero_si512()),
            );
            must_cast(narrow(_mm512_mask_sub_epi32(above, negative, zero_point, size), clamp))
        },
    )
}

#[inline]
#[target_feature(enable = "avx512f")]
pub fn narrow(outputs: __m512i, [low, high]: [i8; 2]) -> __m128i {
    _mm_min_epi8(
        _mm_max_epi8(_mm512_cvtsepi32_epi8(outputs), _mm_set1_epi8(low)),
        _mm_set1_epi8(high),
    )
}

macro_rules! multiply_even {
    ($($name:ident: $type:ident, $class:ident, $feature:literal;)*) => {$(
        /// `mul_epi32`, which the compiler turns into three multiplies once it has hoisted a factor.
        #[inline]
        #[target_feature(enable = $feature)]
        pub fn $name(a: $type, b: $type) -> $type {
            let product;
            // SAFETY: the instruction is this feature's, and touches only its operands.
            unsafe {
                core::arch::asm!(
                    "vpmuldq {}, {}, {}", lateout($class) product, in($class) a, in($class) b,
                    options(pure, nomem, nostack, preserves_flags),
                );
            }
            product
        }
    )*};
}

multiply_even! {
    multiply_even_256: __m256i, ymm_reg, "avx2";
    multiply_even_512: __m512i, zmm_reg, "avx512f";
}
