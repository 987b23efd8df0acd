//! AArch64: NEON, which is part of the target, and its dot products, chosen at run time.

mod registers;
mod rescale;

use core::arch::aarch64::{int32x4_t, uint32x4_t, vzip1q_u32, vzip2q_u32};

pub(super) use registers::Registers;

pub use super::generic::interleave;
use super::generic::{Multiplying, Register, Routine, Sheet};
use super::{Dot, Isa, Simd, Singles, Sums, USUAL, Vectors};

pub(super) const ISAS: [Isa; 3] = [Isa::Portable, Isa::Neon, Isa::NeonDot];
/// `smlal` adds one product to each lane.
pub(super) const I8_DEPTH: usize = 1;
pub(super) const DOT: Option<Isa> = Some(Isa::NeonDot);
/// `sdot` makes four times the products of `smlal`.
pub(super) const DOT_COST: f32 = 0.25;
pub(super) const SINGLES: bool = false;
pub(super) const RESCALES: bool = false;
pub(super) type DotInput = i8;
pub(super) type DotRegister = int32x4_t;

cpufeatures::new!(has_dot, "dotprod");

#[inline]
pub(super) fn runs(isa: Isa) -> bool {
    match isa {
        Isa::Portable | Isa::Neon => true,
        Isa::NeonDot => has_dot::get(),
        _ => false,
    }
}

#[inline(always)]
pub(super) fn vectorize<U>(_: Simd, body: impl FnOnce() -> U) -> U {
    body()
}

#[inline(always)]
pub(super) fn vectors(_: Simd) -> Vectors {
    USUAL
}

#[inline(always)]
pub(super) fn vectorize_for<const LEAST: Vectors, const MOST: Vectors, U>(
    _: Simd,
    body: impl FnOnce() -> Option<U>,
) -> Option<U> {
    body()
}

#[target_feature(enable = "neon")]
fn with_neon<U>(body: impl FnOnce() -> U) -> U {
    body()
}

#[target_feature(enable = "dotprod")]
fn with_dot<U>(body: impl FnOnce() -> U) -> U {
    body()
}

pub(super) fn fit<A: Registers>(simd: Simd, _: usize) -> (Simd, usize) {
    (simd, if simd.0 == Isa::Portable { A::Portable::LANES } else { A::Neon::LANES })
}

#[inline(always)]
pub(super) fn dispatch<A: Registers>(simd: Simd, routine: impl Routine<A>) -> Option<()> {
    // SAFETY: this module is compiled only where NEON is part of the target.
    unsafe {
        match simd.0 {
            Isa::Portable => routine.run::<A::Portable>(),
            _ => routine.run::<A::Neon>(),
        }
    }
}

pub(super) fn dot(simd: Simd, sheet: &mut Sheet<'_, Dot>) -> Option<()> {
    // SAFETY: a `Simd` holds only an instruction set that passed `runs`.
    unsafe {
        match simd.0 {
            Isa::NeonDot => Multiplying::<_, false>(sheet).run::<DotRegister>(),
            // See `Dot::runs_on`.
            _ => None,
        }
    }
}

pub(super) fn singles(_: Simd, _: &mut Sheet<'_, Singles>) -> Option<()> {
    None
}

#[inline(always)]
pub(super) unsafe fn transpose_wide(_: Simd, _: &super::transpose::Words) -> bool {
    false
}

#[inline(always)]
pub(super) fn transpose(rows: [[u32; 4]; 4]) -> [[u32; 4]; 4] {
    // SAFETY: as in `dispatch`.
    let shuffle = |[a, b, c, d]: [uint32x4_t; 4]| unsafe {
        [vzip1q_u32(a, c), vzip2q_u32(a, c), vzip1q_u32(b, d), vzip2q_u32(b, d)]
    };
    bytemuck::must_cast(shuffle(shuffle(bytemuck::must_cast(rows))))
}

pub(super) fn rescale_i8(simd: Simd, sums: &mut Sums<'_, i32, i8>) -> Option<()> {
    if simd.0 == Isa::Portable {
        return super::rescale::plain_i8(simd, sums);
    }
    // SAFETY: as in `dispatch`.
    unsafe { rescale::rescale_i8(sums) }
}
