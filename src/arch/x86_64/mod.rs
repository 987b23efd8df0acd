//! x86-64: AVX2, AVX-512 and VNNI, chosen at run time.

mod registers;
mod rescale;
mod tame;
mod transpose;

use core::arch::x86_64::{__m512i, _mm_unpackhi_epi8, _mm_unpacklo_epi8};

use avx2::with_avx2;
use avx512::{with_avx512, with_vnni};
use baseline::with_baseline;
pub(super) use registers::Registers;
pub(super) use rescale::rescale_i8;
pub(super) use transpose::{transpose, transpose_wide};

use super::generic::{Multiplying, Register, Routine, Sheet};
use super::{Dot, Isa, OLDER, Simd, Singles, USUAL, Vectors, WIDER};

pub(super) const ISAS: [Isa; 4] = [Isa::Portable, Isa::Avx2, Isa::Avx512, Isa::Avx512Vnni];
/// `vpmaddwd` multiplies 16-bit pairs into 32-bit lanes.
pub(super) const I8_DEPTH: usize = 2;
pub(super) const DOT: Option<Isa> = Some(Isa::Avx512Vnni);
/// `vpdpbusd` makes twice the products of `vpdpwssd`, and a tie goes to it.
pub(super) const DOT_COST: f32 = 0.48;
/// Whether `singles` is a kernel, for the processors of `DOT`.
pub(super) const SINGLES: bool = true;
/// Whether tame lanes have a short rescaling, which that and `dot` do themselves.
pub(super) const RESCALES: bool = true;
/// `vpdpbusd` multiplies unsigned bytes by signed ones.
pub(super) type DotInput = u8;
pub(super) type DotRegister = __m512i;

cpufeatures::new!(has_avx2, "avx2", "fma");
cpufeatures::new!(has_avx512, "avx2", "fma", "avx512f", "avx512bw", "avx512dq", "avx512vl");
cpufeatures::new!(has_vnni, "avx512vnni");

#[inline]
pub(super) fn runs(isa: Isa) -> bool {
    match isa {
        Isa::Portable => true,
        Isa::Avx2 => has_avx2::get(),
        Isa::Avx512 => has_avx512::get(),
        Isa::Avx512Vnni => has_vnni::get() && has_avx512::get(),
        _ => false,
    }
}

#[inline(always)]
pub(super) fn vectorize<U>(simd: Simd, body: impl FnOnce() -> U) -> U {
    match simd.0 {
        // SAFETY: a `Simd` holds only an instruction set that passed `runs`.
        Isa::Avx2 => unsafe { with_avx2(body) },
        // SAFETY: as above.
        Isa::Avx512 | Isa::Avx512Vnni => unsafe { with_avx512(body) },
        _ => with_baseline(body),
    }
}

#[inline(always)]
pub(super) fn vectors(simd: Simd) -> Vectors {
    match simd.0 {
        Isa::Avx2 => USUAL,
        Isa::Avx512 | Isa::Avx512Vnni => WIDER,
        _ => OLDER,
    }
}

#[inline(always)]
pub(super) fn vectorize_for<const LEAST: Vectors, const MOST: Vectors, U>(
    simd: Simd,
    body: impl FnOnce() -> Option<U>,
) -> Option<U> {
    if const { MOST >= WIDER } && vectors(simd) >= WIDER {
        // SAFETY: a `Simd` holds only an instruction set that passed `runs`.
        unsafe { with_avx512(body) }
    } else if const { LEAST <= USUAL } && vectors(simd) >= USUAL {
        // SAFETY: as above, and AVX-512 passes only with AVX2.
        unsafe { with_avx2(body) }
    } else if const { LEAST == OLDER } {
        with_baseline(body)
    } else {
        None
    }
}

// rustc compiles modules side by side, and these functions' instances are most of a build.
mod baseline {
    #[inline(never)]
    pub fn with_baseline<U>(body: impl FnOnce() -> U) -> U {
        body()
    }
}

mod avx2 {
    #[target_feature(enable = "avx2,fma")]
    pub fn with_avx2<U>(body: impl FnOnce() -> U) -> U {
        body()
    }
}

mod avx512 {
    #[target_feature(enable = "avx2,fma,avx512f,avx512bw,avx512dq,avx512vl")]
    pub fn with_avx512<U>(body: impl FnOnce() -> U) -> U {
        body()
    }

    #[target_feature(enable = "avx2,fma,avx512f,avx512bw,avx512dq,avx512vl,avx512vnni")]
    pub fn with_vnni<U>(body: impl FnOnce() -> U) -> U {
        body()
    }
}

pub(super) fn fit<A: Registers>(simd: Simd, lanes: usize) -> (Simd, usize) {
    let half = A::Avx2::LANES;
    match simd.0 {
        Isa::Avx512 | Isa::Avx512Vnni if lanes > half && simd.0 >= A::WIDE => {
            (simd, A::Avx512::LANES)
        }
        // Every processor that passes for AVX-512 has AVX2, and the two round alike.
        Isa::Avx2 | Isa::Avx512 | Isa::Avx512Vnni => (Simd(Isa::Avx2), half),
        _ => (simd, A::Portable::LANES),
    }
}

#[inline(always)]
pub(super) fn dispatch<A: Registers>(simd: Simd, routine: impl Routine<A>) -> Option<()> {
    // SAFETY: a `Simd` holds only an instruction set that passed `runs`.
    unsafe {
        match simd.0 {
            Isa::Avx512 | Isa::Avx512Vnni if simd.0 >= A::WIDE => routine.run::<A::Avx512>(),
            Isa::Avx2 | Isa::Avx512 | Isa::Avx512Vnni => routine.run::<A::Avx2>(),
            _ => routine.run::<A::Portable>(),
        }
    }
}

pub(super) fn dot(simd: Simd, sheet: &mut Sheet<'_, Dot>) -> Option<()> {
    // SAFETY: a `Simd` holds only an instruction set that passed `runs`.
    Dot::runs_on(simd).then(|| unsafe { Multiplying::<_, false>(sheet).run::<DotRegister>() })?
}

pub(super) fn singles(simd: Simd, sheet: &mut Sheet<'_, Singles>) -> Option<()> {
    // SAFETY: as in `dot`.
    Dot::runs_on(simd).then(|| unsafe { Multiplying::<_, true>(sheet).run::<DotRegister>() })?
}

#[inline(always)]
pub fn interleave(first: [i8; 16], second: [i8; 16]) -> [i8; 32] {
    let (first, second) = (bytemuck::must_cast(first), bytemuck::must_cast(second));
    // SAFETY: this module is compiled only where SSE2 is part of the target, and the `asm!` block is empty.
    unsafe {
        let (mut low, mut high) =
            (_mm_unpacklo_epi8(first, second), _mm_unpackhi_epi8(first, second));
        // Or else the compiler widens the bytes first, which takes three times the shuffles.
        core::arch::asm!(
            "/* {0} {1} */", inout(xmm_reg) low, inout(xmm_reg) high,
            options(pure, nomem, nostack, preserves_flags),
        );
        bytemuck::must_cast([low, high])
    }
}
