//! The AVX2 and AVX-512 registers of each kind of multiply-add.

use core::arch::asm;
use core::arch::x86_64::*;
use core::convert::identity;

use super::{with_avx2, with_avx512, with_vnni};
use crate::arch::generic::Register;
use crate::arch::shell::{read, register};
use crate::arch::{Dot, Math, Pairs};

/// The registers that this target has for a kind of multiply-add.
pub trait Registers: Math {
    type Avx2: Register<Self>;
    type Avx512: Register<Self>;
}

macro_rules! registers {
    ($($math:ident: $avx2:ident $avx512:ident,)*) => {$(
        impl Registers for $math {
            type Avx2 = $avx2;
            type Avx512 = $avx512;
        }
    )*};
}

registers! {
    f32: __m256 __m512,
    f64: __m256d __m512d,
    i8: __m256i __m512i,
    i16: __m256i __m512i,
    Pairs: __m256i __m512i,
}

/// See [`Register::pin`]. The caller has the instruction set of a `V`.
#[inline(always)]
unsafe fn pin<V: Copy>(sums: V) -> V {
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
        $splat:ident $fma:ident $add:ident $min:ident $max:ident) => {
        register!($math in $register, $enable, $rows or $depthwise_rows {
            broadcast(from: *const $math) = $splat(*from);
            load_inputs(from: *const $math) = read(from);
            load_weights(from: *const $math) = read(from);
            mul_add(sums: Self, x: Self, w: Self) = $fma(x, w, sums);
            add(a: Self, b: Self) = $add(a, b);
            pin(sums: Self) = pin(sums);
            clamp(sums: Self, low: $math, high: $math) = $min($splat(high), $max($splat(low), sums));
        });
    };
}

float!(f32 in __m256, with_avx2, [9, 6, 2, 2] or [5, 5, 2, 2]: _mm256_set1_ps _mm256_fmadd_ps _mm256_add_ps _mm256_min_ps _mm256_max_ps);
float!(f64 in __m256d, with_avx2, [6, 6, 2, 2] or [5, 5, 2, 2]: _mm256_set1_pd _mm256_fmadd_pd _mm256_add_pd _mm256_min_pd _mm256_max_pd);
float!(f32 in __m512, with_avx512, [9, 8, 8, 6] or [8, 8, 2, 2]: _mm512_set1_ps _mm512_fmadd_ps _mm512_add_ps _mm512_min_ps _mm512_max_ps);
float!(f64 in __m512d, with_avx512, [6; 4] or [5, 5, 2, 2]: _mm512_set1_pd _mm512_fmadd_pd _mm512_add_pd _mm512_min_pd _mm512_max_pd);

// The weights of `i8` are widened as they are loaded, and those of `Pairs` are wide already.
macro_rules! pairs {
    ($register:ident, $enable:ident, $rows:tt or $depthwise_rows:tt:
        $splat:ident $widen:ident $madd:ident $add:ident) => {
        pairs!(i8, i8, $widen: $register, $enable, $rows or $depthwise_rows: $splat $madd $add);
        pairs!(Pairs, i16, identity: $register, $enable, [6, 6, 0, 0] or $depthwise_rows: $splat $madd $add);
    };
    ($math:ident, $weight:ident, $widen:ident: $register:ident, $enable:ident,
        $rows:tt or $depthwise_rows:tt: $splat:ident $madd:ident $add:ident) => {
        register!($math in $register, $enable, $rows or $depthwise_rows {
            broadcast(from: *const [i16; 2]) = $splat(read(from));
            load_inputs(from: *const [i16; 2]) = read(from);
            load_weights(from: *const [$weight; 2]) = $widen(read(from));
            mul_add(sums: Self, x: Self, w: Self) = $add(sums, $madd(x, w));
            add(a: Self, b: Self) = $add(a, b);
            pin(sums: Self) = pin(sums);
        });
    };
}

pairs!(__m256i, with_avx2, [6, 6, 2, 2] or [5, 5, 0, 0]: _mm256_set1_epi32 _mm256_cvtepi8_epi16 _mm256_madd_epi16 _mm256_add_epi32);
pairs!(__m512i, with_avx512, [6, 6, 2, 2] or [8; 4]: _mm512_set1_epi32 _mm512_cvtepi8_epi16 _mm512_madd_epi16 _mm512_add_epi32);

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

register!(Dot in __m512i, with_vnni, [8, 8, 8, 6] {
    broadcast(from: *const [u8; 4]) = _mm512_set1_epi32(read(from));
    load_inputs(from: *const [u8; 4]) = read(from);
    load_weights(from: *const [i8; 4]) = read(from);
    mul_add(sums: Self, x: Self, w: Self) = _mm512_dpbusd_epi32(sums, x, w);
    add(a: Self, b: Self) = _mm512_add_epi32(a, b);
});
