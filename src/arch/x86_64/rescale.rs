//! The `i8` rescaling in AVX2 and AVX-512. The compiler finds neither its multiply nor its narrowing.

use core::arch::x86_64::*;

use bytemuck::must_cast;

use super::registers::pin;
use crate::arch::generic::sink::{TAME_MULTIPLIER, TAME_SHIFTS, TAME_SUM};
use crate::arch::rescale::plain_i8;
use crate::arch::shell::read;
use crate::arch::{Isa, Rescaling, Simd, Sums, opaque};

pub fn rescale_i8(simd: Simd, sums: &mut Sums<'_, i32, i8>) -> Option<()> {
    // A positive shift means outputs finer than the sums, which trained layers hardly have.
    let signs =
        sums.shifts.get(..sums.lanes)?.iter().fold(0, |all, &shift| all | shift.wrapping_neg());
    // SAFETY: a `Simd` holds only an instruction set that passed `runs`.
    unsafe {
        match simd.0 {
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

/// The scales of 16 tame lanes.
///
/// Both roundings are one shift of the product's bits from the 30th on. The first adds 1 to those.
/// The second adds half a step, and takes 2 off a negative number. The zero point joins them.
#[derive(Clone, Copy)]
struct Tame {
    multipliers: [__m512i; 2],
    /// For sums that are not negative, and for those that are.
    offsets: [__m512i; 2],
    shift: __m512i,
}

impl Tame {
    #[inline]
    #[target_feature(enable = "avx512f")]
    fn new(multipliers: __m512i, shifts: __m512i, zero_point: i32) -> Self {
        let (one, right) = (_mm512_set1_epi32(1), _mm512_abs_epi32(shifts));
        let offset = _mm512_sllv_epi32(_mm512_set1_epi32(2 * zero_point + 1), right);
        Self {
            multipliers: [multipliers, _mm512_shuffle_epi32::<0xF5>(multipliers)],
            offsets: [_mm512_add_epi32(offset, one), _mm512_sub_epi32(offset, one)],
            shift: _mm512_add_epi32(right, one),
        }
    }

    /// The outputs of `sums` that are under `TAME_SUM`, before they are clamped.
    #[inline]
    #[target_feature(enable = "avx512bw")]
    fn rescale(&self, sums: __m512i) -> __m512i {
        let sums = _mm512_slli_epi32::<2>(sums);
        let even = multiply_even_512(sums, self.multipliers[0]);
        let odd = multiply_even_512(_mm512_shuffle_epi32::<0xF5>(sums), self.multipliers[1]);
        let top = tops(even, odd);
        let negative = _mm512_srai_epi32::<31>(sums);
        let offset = _mm512_ternarylogic_epi32::<0xCA>(negative, self.offsets[1], self.offsets[0]);
        _mm512_srav_epi32(_mm512_add_epi32(top, offset), self.shift)
    }
}

#[inline]
#[target_feature(enable = "avx512f")]
fn narrow(outputs: __m512i, [low, high]: [i8; 2]) -> __m128i {
    _mm_min_epi8(
        _mm_max_epi8(_mm512_cvtsepi32_epi8(outputs), _mm_set1_epi8(low)),
        _mm_set1_epi8(high),
    )
}

/// See [`Register::rescale`](crate::arch::Register::rescale).
#[inline(always)]
#[expect(unused_assignments, reason = "the pointer also steps past the last unrolled row")]
pub unsafe fn write_tile<const ROWS: usize, const VECTORS: usize>(
    mut tile: [[__m512i; VECTORS]; ROWS],
    &Rescaling { ref output, multipliers, shifts, zero_point, clamp }: &Rescaling<'_>,
    [lane, lanes]: [usize; 2],
    [at, step]: [usize; 2],
) {
    // SAFETY: the caller has AVX-512, scales for the tile, and `lanes` outputs in each row.
    unsafe {
        unrolled!(vector in 0..VECTORS => {
            let (multipliers, shifts) = (multipliers.as_ptr().add(lane + 16 * vector), shifts.as_ptr().add(lane + 16 * vector));
            let scales = Tame::new(read(multipliers), read(shifts), zero_point);
            // One register at a time, or else the compiler starts on all and spills them.
            unrolled!(row in 0..ROWS => { tile[row][vector] = pin(scales.rescale(pin(tile[row][vector]))) });
        });
        let (mut to, mask) = (output.start().add(at), u64::MAX >> (64 - lanes.min(16 * VECTORS)));
        unrolled!(row in 0..ROWS => {
            match *tile[row].as_slice() {
                [a] => _mm_mask_storeu_epi8(to, mask as u16, narrow(a, clamp)),
                [a, b] => _mm256_mask_storeu_epi8(to, mask as u32, _mm512_castsi512_si256(narrow_four([a, b, a, b], clamp))),
                [a, b, c, ..] => _mm512_mask_storeu_epi8(to, mask, narrow_four([a, b, c, tile[row][VECTORS - 1]], clamp)),
                [] => {}
            }
            to = opaque(to.wrapping_add(step)).cast_mut();
        });
    }
}

#[inline]
#[target_feature(enable = "avx512bw")]
fn narrow_four([a, b, c, d]: [__m512i; 4], [low, high]: [i8; 2]) -> __m512i {
    let bytes = _mm512_packs_epi16(_mm512_packs_epi32(a, b), _mm512_packs_epi32(c, d));
    let bytes =
        _mm512_min_epi8(_mm512_max_epi8(bytes, _mm512_set1_epi8(low)), _mm512_set1_epi8(high));
    // Packing works within each quarter of a register.
    _mm512_permutexvar_epi32(
        must_cast([0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15]),
        bytes,
    )
}

/// The odd lanes of `even` and `odd`, in turn. The compiler would take a slower permutation.
#[inline]
#[target_feature(enable = "avx512bw")]
fn tops(even: __m512i, mut odd: __m512i) -> __m512i {
    // SAFETY: the instruction is this feature's, and touches only its operands.
    unsafe {
        core::arch::asm!(
            "vpshufd {0} {{{2}}}, {1}, 0xF5", inout(zmm_reg) odd, in(zmm_reg) even, in(kreg) 0x5555_5555,
            options(pure, nomem, nostack, preserves_flags),
        );
    }
    odd
}

/// As [`in_avx2`]. Panels that are tame take the short way.
#[target_feature(enable = "avx512bw")]
fn in_avx512(sums: &mut Sums<'_, i32, i8>) -> Option<()> {
    let Sums { zero_point, clamp, .. } = *sums;
    let splat = |value| _mm512_set1_epi32(value);
    sums.write::<16, _>(
        |multipliers, shifts| {
            let (multipliers, shifts) = (must_cast(multipliers), must_cast(shifts));
            let tame = _mm512_cmpge_epi32_mask(multipliers, splat(TAME_MULTIPLIER))
                & _mm512_cmple_epi32_mask(shifts, splat(-TAME_SHIFTS.start()))
                & _mm512_cmpge_epi32_mask(shifts, splat(-TAME_SHIFTS.end()));
            // The lanes that pad a panel multiply by 0, so any shift will do.
            let idle = _mm512_cmpeq_epi32_mask(multipliers, splat(0));
            let shifts = _mm512_mask_set1_epi32(shifts, idle, -1);
            (
                Tame::new(multipliers, shifts, zero_point),
                _mm512_abs_epi32(shifts),
                tame | idle == u16::MAX,
            )
        },
        |(scales, shift, tame), sums| {
            let sums = must_cast(*sums);
            if *tame {
                let sums =
                    _mm512_min_epi32(_mm512_max_epi32(sums, splat(-TAME_SUM)), splat(TAME_SUM - 1));
                return must_cast(narrow(scales.rescale(sums), clamp));
            }
            let product = |sums, multipliers| {
                _mm512_add_epi64(multiply_even_512(sums, multipliers), _mm512_set1_epi64(1 << 30))
            };
            let even = product(sums, scales.multipliers[0]);
            let odd = product(_mm512_shuffle_epi32::<0xF5>(sums), scales.multipliers[1]);
            let top = _mm512_mask_blend_epi32(
                0xAAAA,
                _mm512_srli_epi64::<31>(even),
                _mm512_add_epi64(odd, odd),
            );
            let half = _mm512_srli_epi32::<1>(_mm512_sllv_epi32(splat(1), *shift));
            let size = _mm512_srlv_epi32(_mm512_add_epi32(_mm512_abs_epi32(top), half), *shift);
            let (size, negative) =
                (_mm512_min_epu32(size, splat(256)), _mm512_cmplt_epi32_mask(top, splat(0)));
            let above = _mm512_add_epi32(splat(zero_point), size);
            must_cast(narrow(
                _mm512_mask_sub_epi32(above, negative, splat(zero_point), size),
                clamp,
            ))
        },
    )
}

macro_rules! multiply_even {
    ($($name:ident: $type:ident, $class:ident, $feature:literal;)*) => {$(
        /// `mul_epi32`, which the compiler turns into three multiplies once it has hoisted a factor.
        #[inline]
        #[target_feature(enable = $feature)]
        fn $name(a: $type, b: $type) -> $type {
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
