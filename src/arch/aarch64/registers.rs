//! The NEON registers of each kind of multiply-add. A tile's sums take 24 of the 32.

use core::arch::aarch64::*;
use core::arch::asm;

use Operand::{Each, One};

use super::{with_dot, with_neon};
use crate::arch::generic::Register;
use crate::arch::shell::{read, register};
use crate::arch::{Dot, Math, Pairs};

/// The register that this target has for a kind of multiply-add.
pub trait Registers: Math {
    type Neon: Register<Self>;
}

macro_rules! registers {
    ($($math:ident: $neon:ident),*) => {$(
        impl Registers for $math {
            type Neon = $neon;
        }
    )*};
}

// Integers widen each half of their operands into a register of sums.
registers!(f32: float32x4_t, f64: float64x2_t, i8: int32x4x2_t, i16: int64x2x2_t, Pairs: int32x4x2_t);

/// The inputs of a multiply-add. A tile uses one variant throughout, so no branch is compiled.
///
/// Filling a register with one input would take a turn of a vector pipe, and NEON can multiply by
/// a single lane instead.
#[derive(Clone, Copy)]
pub enum Operand<Scalar, Vector> {
    One(Scalar),
    Each(Vector),
}

/// `sums` after one instruction. The compiler has no stable `sdot`, and does not reliably keep
/// a lone input in a lane.
macro_rules! accumulate {
    ($instruction:literal, $sums:expr, $w:expr, $class:ident $x:expr $(, $flags:ident)?) => {{
        let mut sums = $sums;
        asm!($instruction, inout(vreg) sums, in(vreg) $w, in($class) $x, options(pure, nomem, nostack $(, $flags)?));
        sums
    }};
}

// `fmax` and `fmin` return NaN when either operand is one.
macro_rules! float {
    ($math:ident in $register:ident: $by_lane:literal $splat:ident $fma:ident $add:ident $min:ident $max:ident) => {
        register!($math in $register, with_neon, [6; 4] or [3; 4], Operand<$math, Self>, Self {
            broadcast(from: *const $math) -> Self::Inputs = One(*from);
            load_inputs(from: *const $math) -> Self::Inputs = Each(read(from));
            load_weights(from: *const $math) = read(from);
            mul_add(sums: Self, x: Self::Inputs, w: Self) = match x {
                One(x) => accumulate!($by_lane, sums, w, vreg x),
                Each(x) => $fma(sums, w, x),
            };
            add(a: Self, b: Self) = $add(a, b);
            clamp(sums: Self, low: $math, high: $math) = $min($splat(high), $max($splat(low), sums));
        });
    };
}

float!(f32 in float32x4_t: "fmla {:v}.4s, {:v}.4s, {:v}.s[0]" vdupq_n_f32 vfmaq_f32 vaddq_f32 vminq_f32 vmaxq_f32);
float!(f64 in float64x2_t: "fmla {:v}.2d, {:v}.2d, {:v}.d[0]" vdupq_n_f64 vfmaq_f64 vaddq_f64 vminq_f64 vmaxq_f64);

register!(i8 in int32x4x2_t, with_neon, [6, 6, 2, 2] or [5, 5, 2, 2], Operand<i16, int16x8_t>, int16x8_t {
    broadcast(from: *const [i16; 1]) -> Self::Inputs = One(read(from));
    load_inputs(from: *const [i16; 1]) -> Self::Inputs = Each(read(from));
    load_weights(from: *const [i8; 1]) -> int16x8_t = vmovl_s8(read(from));
    mul_add(sums: Self, x: Self::Inputs, w: int16x8_t) = match x {
        One(x) => Self(
            accumulate!("smlal {:v}.4s, {:v}.4h, {:v}.h[0]", sums.0, w, vreg_low16 x, preserves_flags),
            accumulate!("smlal2 {:v}.4s, {:v}.8h, {:v}.h[0]", sums.1, w, vreg_low16 x, preserves_flags),
        ),
        Each(x) => widening_add(sums, x, w),
    };
    add(a: Self, b: Self) = Self(vaddq_s32(a.0, b.0), vaddq_s32(a.1, b.1));
});

// Loading parts the first halves of the pairs from the second.
register!(Pairs in int32x4x2_t, with_neon, [6, 6, 2, 2] or [5, 5, 2, 2], Operand<i32, int16x8x2_t>, int16x8x2_t {
    broadcast(from: *const [i16; 2]) -> Self::Inputs = One(read(from));
    load_inputs(from: *const [i16; 2]) -> Self::Inputs = Each(vld2q_s16(from.cast()));
    load_weights(from: *const [i16; 2]) -> int16x8x2_t = vld2q_s16(from.cast());
    mul_add(sums: Self, x: Self::Inputs, w: int16x8x2_t) = match x {
        One(x) => {
            let low = accumulate!("smlal {:v}.4s, {:v}.4h, {:v}.h[0]", sums.0, w.0, vreg_low16 x, preserves_flags);
            let high = accumulate!("smlal2 {:v}.4s, {:v}.8h, {:v}.h[0]", sums.1, w.0, vreg_low16 x, preserves_flags);
            Self(
                accumulate!("smlal {:v}.4s, {:v}.4h, {:v}.h[1]", low, w.1, vreg_low16 x, preserves_flags),
                accumulate!("smlal2 {:v}.4s, {:v}.8h, {:v}.h[1]", high, w.1, vreg_low16 x, preserves_flags),
            )
        }
        Each(x) => widening_add(widening_add(sums, x.0, w.0), x.1, w.1),
    };
    add(a: Self, b: Self) = Self(vaddq_s32(a.0, b.0), vaddq_s32(a.1, b.1));
    add_halves(a: Self, b: Self) = whole(vaddq_s16(halves(a).0, halves(b).0), vaddq_s16(halves(a).1, halves(b).1));
    halves_times(a: Self, factor: i16) = whole(vmulq_n_s16(halves(a).0, factor), vmulq_n_s16(halves(a).1, factor));
    times(a: Self, factor: i32) = Self(vmulq_n_s32(a.0, factor), vmulq_n_s32(a.1, factor));
    shift_right(a: Self, bits: i32) = Self(vshlq_s32(a.0, vdupq_n_s32(-bits)), vshlq_s32(a.1, vdupq_n_s32(-bits)));
});

#[inline(always)]
fn halves(lanes: int32x4x2_t) -> int16x8x2_t {
    bytemuck::must_cast(lanes)
}

#[inline(always)]
fn whole(front: int16x8_t, back: int16x8_t) -> int32x4x2_t {
    bytemuck::must_cast([front, back])
}

#[inline]
#[target_feature(enable = "neon")]
fn widening_add(sums: int32x4x2_t, x: int16x8_t, w: int16x8_t) -> int32x4x2_t {
    int32x4x2_t(vmlal_s16(sums.0, vget_low_s16(w), vget_low_s16(x)), vmlal_high_s16(sums.1, w, x))
}

register!(i16 in int64x2x2_t, with_neon, [6, 6, 2, 2] or [5, 5, 2, 2], Operand<i32, int32x4_t>, int32x4_t {
    broadcast(from: *const [i32; 1]) -> Self::Inputs = One(read(from));
    load_inputs(from: *const [i32; 1]) -> Self::Inputs = Each(read(from));
    load_weights(from: *const [i8; 1]) -> int32x4_t =
        vmovl_s16(vget_low_s16(vmovl_s8(vreinterpret_s8_s32(vdup_n_s32(read(from))))));
    mul_add(sums: Self, x: Self::Inputs, w: int32x4_t) = match x {
        One(x) => Self(
            accumulate!("smlal {:v}.2d, {:v}.2s, {:v}.s[0]", sums.0, w, vreg x, preserves_flags),
            accumulate!("smlal2 {:v}.2d, {:v}.4s, {:v}.s[0]", sums.1, w, vreg x, preserves_flags),
        ),
        Each(x) => Self(vmlal_s32(sums.0, vget_low_s32(w), vget_low_s32(x)), vmlal_high_s32(sums.1, w, x)),
    };
    add(a: Self, b: Self) = Self(vaddq_s64(a.0, b.0), vaddq_s64(a.1, b.1));
});

register!(Dot in int32x4_t, with_dot, [6; 4], Operand<i32, Self>, Self {
    broadcast(from: *const [i8; 4]) -> Self::Inputs = One(read(from));
    load_inputs(from: *const [i8; 4]) -> Self::Inputs = Each(read(from));
    load_weights(from: *const [i8; 4]) = read(from);
    mul_add(sums: Self, x: Self::Inputs, w: Self) = sdot(sums, x, w);
    add(a: Self, b: Self) = vaddq_s32(a, b);
});

#[inline]
#[target_feature(enable = "dotprod")]
fn sdot(sums: int32x4_t, x: Operand<i32, int32x4_t>, w: int32x4_t) -> int32x4_t {
    // SAFETY: the instruction is `dotprod`'s, and touches only its operands.
    unsafe {
        match x {
            One(x) => {
                accumulate!("sdot {:v}.4s, {:v}.16b, {:v}.4b[0]", sums, w, vreg x, preserves_flags)
            }
            Each(x) => {
                accumulate!("sdot {:v}.4s, {:v}.16b, {:v}.16b", sums, w, vreg x, preserves_flags)
            }
        }
    }
}
