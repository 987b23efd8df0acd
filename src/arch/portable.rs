//! Targets with no instruction set of their own here.

pub(super) use super::Math as Registers;
pub use super::generic::interleave;
use super::generic::{Multiplying, Register, Routine, Sheet};
pub(super) use super::rescale::plain_i8 as rescale_i8;
use super::{Dot, HOSTED, Isa, Math, Simd, Singles, USUAL, Vectors};

pub(super) const ISAS: [Isa; 1] = [core::cfg_select! {
    thumb1 => Isa::Thumb1,
    dsp => Isa::Dsp,
    helium => Isa::Helium,
    _ => Isa::Portable,
}];
/// Most vector units multiply 16-bit pairs into 32-bit lanes.
pub(super) const I8_DEPTH: usize = if HOSTED { 2 } else { 1 };
pub(super) const DOT: Option<Isa> = None;
pub(super) const DOT_COST: f32 = 1.0;
pub(super) const SINGLES: bool = false;
pub(super) const RESCALES: bool = false;
pub(super) type DotInput = i8;
pub(super) type DotRegister = <Dot as Math>::Portable;

pub(super) fn runs(isa: Isa) -> bool {
    isa == ISAS[0]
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

pub(super) fn fit<A: Math>(simd: Simd, _: usize) -> (Simd, usize) {
    (simd, if HOSTED { A::Portable::LANES } else { A::GRAIN })
}

#[inline(always)]
pub(super) fn dispatch<A: Math>(_: Simd, routine: impl Routine<A>) -> Option<()> {
    // SAFETY: the portable register needs no instruction set.
    unsafe { routine.run::<A::Portable>() }
}

pub(super) fn dot(simd: Simd, sheet: &mut Sheet<'_, Dot>) -> Option<()> {
    dispatch(simd, Multiplying::<_, false>(sheet))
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
    core::array::from_fn(|column| rows.map(|row| row[column]))
}
