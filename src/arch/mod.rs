//! Instruction sets, and the micro-kernels that are compiled for each.
//!
//! Each has one folder: `x86_64`, `aarch64`, `thumb1`, `dsp` and `helium`. A Cortex-M's files are
//! mounted in the module whose kernels they replace.
#![allow(unsafe_code)]

/// A loop that is unrolled at any `opt-level`, so what it indexes stays in registers. It has at most
/// nine turns, or the number given. Each possible turn costs compile time, so do not nest them.
macro_rules! unrolled {
    ($index:ident in 0..$count:ident => $body:block) => {
        unrolled!($index in [0 1 2 3 4 5 6 7 8] below $count, 9 => $body)
    };
    ($index:ident in 0..$count:ident, 4 => $body:block) => {
        unrolled!($index in [0 1 2 3] below $count, 4 => $body)
    };
    ($index:ident in 0..$count:ident, 16 => $body:block) => {
        unrolled!($index in [0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15] below $count, 16 => $body)
    };
    ($index:ident in [$($turn:literal)*] below $count:ident, $most:literal => $body:block) => {{
        const { assert!($count <= $most) };
        $(if const { $turn < $count } {
            let $index = const { $turn % $count };
            $body
        })*
    }};
}

mod append;
mod disjoint;
mod dot;
mod generic;
#[cfg(helium)]
#[path = "helium/floats/mod.rs"]
mod helium;
pub(crate) mod integer;
mod lodger;
mod math;
pub(crate) mod pool;
mod rescale;
#[cfg(any(
    all(target_arch = "x86_64", target_feature = "sse2"),
    all(target_arch = "aarch64", target_feature = "neon", target_endian = "little"),
))]
mod shell;
#[cfg(any(thumb1, test))]
#[path = "thumb1/soft_float.rs"]
mod soft_float;
mod spans;
pub(crate) mod strided;
mod transpose;
pub(crate) mod winograd;

// Each of these has the same items, which are all that the rest of the crate needs of a target.
#[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
#[path = "x86_64/mod.rs"]
mod native;
#[cfg(all(target_arch = "aarch64", target_feature = "neon", target_endian = "little"))]
#[path = "aarch64/mod.rs"]
mod native;
#[cfg(not(any(
    all(target_arch = "x86_64", target_feature = "sse2"),
    all(target_arch = "aarch64", target_feature = "neon", target_endian = "little"),
)))]
#[path = "portable.rs"]
mod native;

use core::fmt;

pub(crate) use append::append;
pub(crate) use disjoint::Disjoint;
pub(crate) use dot::Dot;
pub(crate) use generic::{Register, Rescaling, Sheet, Sink, Start, Stretch};
pub(crate) use lodger::Lodger;
pub(crate) use math::{Math, Pairs, Singles};
pub(crate) use native::interleave;
pub(crate) use rescale::{Sums, rescale_i8, rescale_i16};
pub(crate) use spans::{Cell, Grid, nearest_span};
pub(crate) use transpose::transpose;
pub(crate) use winograd::{WORDS, Word};

/// Whether the target has caches and vector registers. Where it has not, memory is scarce, so
/// tiles are small.
pub(crate) const HOSTED: bool = cfg!(any(target_pointer_width = "64", not(target_os = "none")));

/// An instruction set that [`Cpu`](crate::Cpu) has kernels for. Of those that one processor runs,
/// later ones are faster.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Isa {
    /// Plain Rust, compiled for the build target.
    Portable,
    /// x86-64 with AVX2 and FMA.
    Avx2,
    /// x86-64 with AVX-512 F, BW, DQ and VL.
    Avx512,
    /// As `Avx512`, with VNNI's dot products of bytes.
    Avx512Vnni,
    /// AArch64 with NEON.
    Neon,
    /// As `Neon`, with the dot products of bytes that Armv8.2 added.
    NeonDot,
    /// A Cortex-M0 or M23: Thumb-1 assembly. A Cortex-M's kernels are chosen when the crate is built,
    /// so it has one instruction set.
    Thumb1,
    /// A Cortex-M with the DSP extension.
    Dsp,
    /// A Cortex-M with Helium.
    Helium,
}

impl Isa {
    /// Every instruction set that this processor runs, the slowest first.
    pub fn available() -> impl DoubleEndedIterator<Item = Self> {
        native::ISAS.into_iter().filter(|&isa| native::runs(isa))
    }
}

impl fmt::Display for Isa {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Portable => "portable",
            Self::Avx2 => "AVX2+FMA",
            Self::Avx512 => "AVX-512",
            Self::Avx512Vnni => "AVX-512+VNNI",
            Self::Neon => "NEON",
            Self::NeonDot => "NEON+dotprod",
            Self::Thumb1 => "Thumb-1",
            Self::Dsp => "DSP",
            Self::Helium => "Helium",
        })
    }
}

/// An instruction set, with the proof that this processor runs it.
#[derive(Clone, Copy, Debug)]
pub struct Simd(Isa);

impl Simd {
    /// The fastest instruction set of this processor.
    #[inline]
    pub(crate) fn fastest() -> Self {
        Self(Isa::available().next_back().unwrap_or(native::ISAS[0]))
    }

    /// The fastest instruction set of this processor that is no later than `limit`, or else its slowest.
    #[inline]
    pub(crate) fn up_to(limit: Isa) -> Self {
        Self(Isa::available().rfind(|&isa| isa <= limit).unwrap_or(native::ISAS[0]))
    }

    pub(crate) fn isa(self) -> Isa {
        self.0
    }

    /// Runs `body` with the compiler free to use this instruction set.
    ///
    /// That holds only for code that is inlined, so mark the closure and all that it calls
    /// `#[inline(always)]`. Each is compiled once for every instruction set: keep it to one loop nest.
    #[inline(always)]
    pub(crate) fn vectorize<U>(self, body: impl FnOnce() -> U) -> U {
        native::vectorize(self, body)
    }

    /// How wide its vectors are, for the target.
    #[inline(always)]
    pub(crate) fn vectors(self) -> Vectors {
        native::vectors(self)
    }

    /// As [`vectorize`](Self::vectorize), with `body` compiled only for the [`Vectors`] from `LEAST`
    /// to `MOST`. Wider ones run the last copy, and narrower ones fail.
    #[inline(always)]
    pub(crate) fn vectorize_for<const LEAST: Vectors, const MOST: Vectors, U>(
        self,
        body: impl FnOnce() -> Option<U>,
    ) -> Option<U> {
        native::vectorize_for::<LEAST, MOST, U>(self, body)
    }
}

/// A rank among a target's vectors. It is a number, as a `const` parameter cannot be an enum.
pub(crate) type Vectors = u8;
/// Those of a few old processors, which do not repay the compiling of specialised loops: SSE2's.
pub(crate) const OLDER: Vectors = 0;
/// Those that nearly every processor of the target has: on x86-64, AVX2's.
pub(crate) const USUAL: Vectors = 1;
/// AVX-512's.
pub(crate) const WIDER: Vectors = 2;

/// A convolution micro-kernel. It returns `None` if the sheet reaches outside a buffer.
pub(crate) type Multiply<A> = fn(Simd, &mut Sheet<'_, A>) -> Option<()>;

/// The instruction set to multiply `lanes` lanes with, and how many lanes its registers have.
pub(crate) fn fit<A: Math>(simd: Simd, lanes: usize) -> (Simd, usize) {
    A::fit(simd, lanes)
}

/// `pointer`, with its origin hidden from the optimiser.
///
/// That keeps a chain of additions from becoming a register for each address, and keeps loads from
/// being hoisted until the sums spill.
#[inline(always)]
fn opaque<T>(pointer: *const T) -> *const T {
    #[cfg(any(
        target_arch = "x86_64",
        target_arch = "aarch64",
        target_arch = "arm",
        target_arch = "riscv32"
    ))]
    let pointer = {
        let mut pointer = pointer;
        // SAFETY: the block is empty.
        #[expect(clippy::pointers_in_nomem_asm_block, reason = "the block does not follow it")]
        unsafe {
            core::arch::asm!("/* {0} */", inout(reg) pointer, options(nomem, nostack, preserves_flags))
        };
        pointer
    };
    pointer
}

/// As [`opaque`], for a number.
#[inline(always)]
fn hidden(number: usize) -> usize {
    opaque(core::ptr::without_provenance::<u8>(number)).addr()
}
