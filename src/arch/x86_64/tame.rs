//! The short rescaling of tame `i8` lanes: of sums in memory, and of a tile's in their registers.

use core::arch::x86_64::*;

use bytemuck::must_cast;

use super::registers::pin;
use super::rescale::{multiply_even_256, multiply_even_512, narrow};
use crate::arch::shell::read;
use crate::arch::{Rescaling, Sums, opaque};

/// The scales of a register of tame lanes.
///
/// Both roundings are one shift of the product's bits from the 30th on. The first adds 1 to those.
/// The second adds half a step, and takes 2 off a negative number. The zero point joins them.
#[derive(Clone, Copy)]
struct Tame<V> {
    /// In the even lanes, those of the even sums and those of the odd.
    multipliers: [V; 2],
    /// For sums that are not negative, and for those that are.
    offsets: [V; 2],
    shift: V,
}

impl Tame<__m512i> {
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

    /// The outputs of `sums` that are under 2²⁹, before they are clamped.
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
        unrolled!(vector in 0..VECTORS, 4 => {
            let lane = lane + 16 * vector;
            let scales = Tame::new(read(multipliers.as_ptr().add(lane)), read(shifts.as_ptr().add(lane)), zero_point);
            rescale_column(&mut tile, vector, &scales);
        });
        let (mut to, mask) = (output.start().add(at), u64::MAX >> (64 - lanes.min(16 * VECTORS)));
        unrolled!(row in 0..ROWS, 16 => {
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

/// One register at a time, or else the compiler starts on all and spills them.
#[inline(always)]
unsafe fn rescale_column<const ROWS: usize, const VECTORS: usize>(
    tile: &mut [[__m512i; VECTORS]; ROWS],
    vector: usize,
    scales: &Tame<__m512i>,
) {
    unrolled!(row in 0..ROWS, 16 => {
        // SAFETY: the caller has AVX-512.
        tile[row][vector] = unsafe { pin(scales.rescale(pin(tile[row][vector]))) };
    });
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

#[target_feature(enable = "avx512bw")]
pub fn in_avx512(sums: &mut Sums<'_, i32, i8>) -> Option<()> {
    let Sums { zero_point, clamp, .. } = *sums;
    sums.write::<16, _>(
        |multipliers, shifts| Tame::new(must_cast(multipliers), must_cast(shifts), zero_point),
        |scales, sums| must_cast(narrow(scales.rescale(must_cast(*sums)), clamp)),
    )
}

/// As [`Tame`]. One shuffle gathers the tops of the products, with the middle two of each four swapped.
#[target_feature(enable = "avx2")]
pub fn in_avx2(sums: &mut Sums<'_, i32, i8>) -> Option<()> {
    let (one, odd_zero) = (_mm256_set1_epi32(1), _mm256_set1_epi32(2 * sums.zero_point + 1));
    let (low, high) = (_mm_set1_epi8(sums.clamp[0]), _mm_set1_epi8(sums.clamp[1]));
    let order = must_cast::<[u8; 16], _>([0, 2, 1, 3, 8, 10, 9, 11, 4, 6, 5, 7, 12, 14, 13, 15]);
    let scales = |multipliers: __m256i, shifts: __m256i| {
        let right = _mm256_shuffle_epi32::<0xD8>(_mm256_abs_epi32(shifts));
        let offset = _mm256_sllv_epi32(odd_zero, right);
        Tame {
            multipliers: [multipliers, _mm256_shuffle_epi32::<0xF5>(multipliers)],
            offsets: [_mm256_add_epi32(offset, one), _mm256_sub_epi32(offset, one)],
            shift: _mm256_add_epi32(right, one),
        }
    };
    let rescale = |sums: __m256i, Tame { multipliers, offsets, shift }: &Tame<__m256i>| {
        let sums = _mm256_slli_epi32::<2>(sums);
        let even = multiply_even_256(sums, multipliers[0]);
        let odd = multiply_even_256(_mm256_shuffle_epi32::<0xF5>(sums), multipliers[1]);
        let top = _mm256_shuffle_ps::<0xDD>(must_cast(even), must_cast(odd));
        let offset = _mm256_blendv_ps(must_cast(offsets[0]), must_cast(offsets[1]), top);
        _mm256_srav_epi32(_mm256_add_epi32(must_cast(top), must_cast(offset)), *shift)
    };
    sums.write::<16, _>(
        |multipliers, shifts| {
            let [multipliers, shifts]: [[__m256i; 2]; 2] = must_cast([multipliers, shifts]);
            [scales(multipliers[0], shifts[0]), scales(multipliers[1], shifts[1])]
        },
        |scales, sums| {
            let [a, b]: [__m256i; 2] = must_cast(*sums);
            let [front, back]: [__m128i; 2] =
                must_cast(_mm256_packs_epi32(rescale(a, &scales[0]), rescale(b, &scales[1])));
            let bytes = _mm_shuffle_epi8(_mm_packs_epi16(front, back), order);
            must_cast(_mm_min_epi8(_mm_max_epi8(bytes, low), high))
        },
    )
}
