//! The AVX2 and AVX-512 registers of each kind of multiply-add.

use core::arch::asm;
use core::arch::x86_64::*;

use super::tame::write_tile;
use super::{with_avx2, with_avx512, with_vnni};
use crate::arch::generic::Register;
use crate::arch::shell::{read, register};
use crate::arch::{Dot, Isa, Math, Pairs, Rescaling, Singles};

/// The registers that this target has for a kind of multiply-add.
pub trait Registers: Math {
    type Avx2: Register<Self>;
    type Avx512: Register<Self>;
    /// The first instruction set that has `Avx512`.
    const WIDE: Isa;
}

macro_rules! registers {
    ($($math:ident: $avx2:ident $avx512:ident from $wide:ident,)*) => {$(
        impl Registers for $math {
            type Avx2 = $avx2;
            type Avx512 = $avx512;
            const WIDE: Isa = Isa::$wide;
        }
    )*};
}

registers! {
    f32: __m256 __m512 from Avx512,
    f64: __m256d __m512d from Avx512,
    i8: __m256i __m512i from Avx512,
    i16: __m256i __m512i from Avx512,
    Pairs: __m256i __m512i from Avx512Vnni,
}

/// See [`Register::pin`]. The caller has the instruction set of a `V`.
#[inline(always)]
pub unsafe fn pin<V: Copy>(sums: V) -> V {
    macro_rules! through {
        ($type:ident, $class:ident, $feature:literal) => {{
            #[inline]
            #[target_feature(enable = $feature)]
            fn through(mut sums: $type) -> $type {
                // SAFETY: the block is empty.
                unsafe { asm!("/* {0} */", inout($class) sums, options(nomem, nostack, preserves_flags)) };
                sums
            }
            // SAFETY: `V` is a register of this size, and the caller has its instruction set.
            unsafe { read(&through(read(&sums))) }
        }};
    }
    match size_of::<V>() {
        64 => through!(__m512, zmm_reg, "avx512f"),
        _ => through!(__m256, ymm_reg, "avx"),
    }
}

// `max` and `min` return their second operand when either is NaN, so the sum goes second.
macro_rules! float {
    ($math:ident in $register:ident, $enable:ident, $rows:tt or $depthwise_rows:tt:
        $splat:ident $fma:ident $add:ident $min:ident $max:ident $(, masks $masks:literal $load:ident $store:ident)?) => {
        register!($math in $register, $enable, $rows or $depthwise_rows $(masks $masks)? {
            broadcast(from: *const $math) = $splat(*from);
            load_inputs(from: *const $math) = read(from);
            load_weights(from: *const $math) = read(from);
            mul_add(sums: Self, x: Self, w: Self) = $fma(x, w, sums);
            add(a: Self, b: Self) = $add(a, b);
            pin(sums: Self) = pin(sums);
            clamp(sums: Self, low: $math, high: $math) = $min($splat(high), $max($splat(low), sums));
            $(load_some(from: *const $math, mask: u16) = $load(mask as _, from);
            load_some_inputs(from: *const $math, mask: u16) = $load(mask as _, from);
            store_some(sums: Self, to: *mut $math, mask: u16) -> () = $store(to, mask as _, sums);)?
        });
    };
}

float!(f32 in __m256, with_avx2, [9, 6, 2, 2] or [5, 5, 2, 2]: _mm256_set1_ps _mm256_fmadd_ps _mm256_add_ps _mm256_min_ps _mm256_max_ps);
float!(f64 in __m256d, with_avx2, [6, 6, 2, 2] or [5, 5, 2, 2]: _mm256_set1_pd _mm256_fmadd_pd _mm256_add_pd _mm256_min_pd _mm256_max_pd);
float!(f32 in __m512, with_avx512, [9, 8, 8, 6] or [8, 8, 2, 2]: _mm512_set1_ps _mm512_fmadd_ps _mm512_add_ps _mm512_min_ps _mm512_max_ps,
    masks true _mm512_maskz_loadu_ps _mm512_mask_storeu_ps);
float!(f64 in __m512d, with_avx512, [6; 4] or [5, 5, 2, 2]: _mm512_set1_pd _mm512_fmadd_pd _mm512_add_pd _mm512_min_pd _mm512_max_pd,
    masks true _mm512_maskz_loadu_pd _mm512_mask_storeu_pd);

// The weights of `i8` are widened as they are loaded.
macro_rules! bytes {
    ($register:ident, $enable:ident, $rows:tt or $depthwise_rows:tt:
        $splat:ident $widen:ident $madd:ident $add:ident) => {
        register!(i8 in $register, $enable, $rows or $depthwise_rows {
            broadcast(from: *const [i16; 2]) = $splat(read(from));
            load_inputs(from: *const [i16; 2]) = read(from);
            load_weights(from: *const [i8; 2]) = $widen(read(from));
            mul_add(sums: Self, x: Self, w: Self) = $add(sums, $madd(x, w));
            add(a: Self, b: Self) = $add(a, b);
            pin(sums: Self) = pin(sums);
        });
    };
}

bytes!(__m256i, with_avx2, [6, 6, 2, 2] or [5, 5, 0, 0]: _mm256_set1_epi32 _mm256_cvtepi8_epi16 _mm256_madd_epi16 _mm256_add_epi32);
bytes!(__m512i, with_avx512, [6, 6, 2, 2] or [8; 4]: _mm512_set1_epi32 _mm512_cvtepi8_epi16 _mm512_madd_epi16 _mm512_add_epi32);

macro_rules! pairs {
    ($register:ident, $enable:ident, $rows:tt, $mul_add:expr,
        $splat:ident $splat_halves:ident $add:ident $add_halves:ident $mul:ident $mul_halves:ident $shift:ident) => {
        register!(Pairs in $register, $enable, $rows {
            broadcast(from: *const [i16; 2]) = $splat(read(from));
            load_inputs(from: *const [i16; 2]) = read(from);
            load_weights(from: *const [i16; 2]) = read(from);
            mul_add(sums: Self, x: Self, w: Self) = $mul_add(sums, x, w);
            add(a: Self, b: Self) = $add(a, b);
            add_halves(a: Self, b: Self) = $add_halves(a, b);
            times(a: Self, factor: i32) = $mul(a, $splat(factor));
            halves_times(a: Self, factor: i16) = $mul_halves(a, $splat_halves(factor));
            shift_right(a: Self, bits: i32) = $shift(a, $splat(bits));
        });
    };
}

pairs!(__m256i, with_avx2, [6, 6, 0, 0], add_pairs_256,
    _mm256_set1_epi32 _mm256_set1_epi16 _mm256_add_epi32 _mm256_add_epi16 _mm256_mullo_epi32 _mm256_mullo_epi16 _mm256_srav_epi32);
pairs!(__m512i, with_vnni, [8, 8, 0, 0], add_pairs_512,
    _mm512_set1_epi32 _mm512_set1_epi16 _mm512_add_epi32 _mm512_add_epi16 _mm512_mullo_epi32 _mm512_mullo_epi16 _mm512_srav_epi32);

#[inline]
#[target_feature(enable = "avx2")]
fn add_pairs_256(sums: __m256i, x: __m256i, w: __m256i) -> __m256i {
    _mm256_add_epi32(sums, _mm256_madd_epi16(x, w))
}

/// `dpwssd_epi32`, which the compiler splits in two to shorten a chain that is not the limit here.
#[inline]
#[target_feature(enable = "avx512vnni")]
fn add_pairs_512(mut sums: __m512i, x: __m512i, w: __m512i) -> __m512i {
    // SAFETY: the instruction is this feature's, and touches only its operands.
    unsafe {
        asm!(
            "vpdpwssd {}, {}, {}", inout(zmm_reg) sums, in(zmm_reg) x, in(zmm_reg) w,
            options(pure, nomem, nostack, preserves_flags),
        );
    }
    sums
}

register!(i16 in __m256i, with_avx2, [6, 6, 2, 2] or [5, 5, 2, 2] {
    broadcast(from: *const [i32; 1]) = _mm256_set1_epi32(read(from));
    load_inputs(from: *const [i32; 1]) = _mm256_cvtepi32_epi64(read(from));
    load_weights(from: *const [i8; 1]) = _mm256_cvtepi8_epi64(_mm_cvtsi32_si128(read(from)));
    mul_add(sums: Self, x: Self, w: Self) = _mm256_add_epi64(sums, _mm256_mul_epi32(x, w));
    add(a: Self, b: Self) = _mm256_add_epi64(a, b);
});

register!(i16 in __m512i, with_avx512, [6; 4] or [4; 4] {
    broadcast(from: *const [i32; 1]) = _mm512_set1_epi32(read(from));
    load_inputs(from: *const [i32; 1]) = _mm512_cvtepi32_epi64(read(from));
    load_weights(from: *const [i8; 1]) = _mm512_cvtepi8_epi64(_mm_cvtsi64_si128(read(from)));
    mul_add(sums: Self, x: Self, w: Self) = _mm512_add_epi64(sums, _mm512_mul_epi32(x, w));
    add(a: Self, b: Self) = _mm512_add_epi64(a, b);
});

/// A register of VNNI that rescales its own sums.
macro_rules! rescaling {
    ($math:ident, $rows:tt { $($methods:tt)* }) => {
        register!($math in __m512i, with_vnni, $rows {
            $($methods)*
            add(a: Self, b: Self) = _mm512_add_epi32(a, b);
            rescale[const ROWS: usize, const VECTORS: usize](tile: [[Self; VECTORS]; ROWS], rescaling: &Rescaling<'_>, lanes: [usize; 2], rows: [usize; 2]) -> () =
                write_tile(tile, rescaling, lanes, rows);
        });
    };
}

rescaling!(Dot, [8, 8, 8, 6] {
    broadcast(from: *const [u8; 4]) = _mm512_set1_epi32(read(from));
    load_inputs(from: *const [u8; 4]) = read(from);
    load_weights(from: *const [i8; 4]) = read(from);
    mul_add(sums: Self, x: Self, w: Self) = _mm512_dpbusd_epi32(sums, x, w);
    pin(sums: Self) = pin(sums);
});

// `centre` also clears the upper half of each lane, so that a pair is one product.
rescaling!(Singles, [8, 8, 0, 0] {
    broadcast(from: *const i8) = _mm512_set1_epi32((*from).into());
    load_inputs(from: *const i8) = _mm512_cvtepi8_epi32(read(from));
    centre(x: Self, zero_point: i8) = subtract_low_halves(x, _mm512_set1_epi16(zero_point.into()));
    load_weights(from: *const i8) = _mm512_cvtepi8_epi32(read(from));
    mul_add(sums: Self, x: Self, w: Self) = add_pairs_512(sums, x, w);
    pin(sums: Self) = pin(sums);
});

/// `maskz_sub_epi16` of every other half, which the compiler makes two instructions.
#[inline]
#[target_feature(enable = "avx512bw")]
fn subtract_low_halves(mut a: __m512i, b: __m512i) -> __m512i {
    // SAFETY: the instruction is this feature's, and touches only its operands.
    unsafe {
        asm!(
            "vpsubw {0} {{{2}}}{{z}}, {0}, {1}", inout(zmm_reg) a, in(zmm_reg) b, in(kreg) 0x5555_5555,
            options(pure, nomem, nostack, preserves_flags),
        );
    }
    a
}
