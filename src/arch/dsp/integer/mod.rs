//! The kernels for the DSP extension of the Cortex-M4, M7 and M33, which multiplies pairs of halves.
//!
//! `sxtb16` widens the even or the odd bytes of a word, so four neighbours are always held as the
//! pairs (0, 2) and (1, 3).

/// `asm!` with the extension, which `thumbv8m.main` does not have by itself.
macro_rules! dsp {
    ($($arguments:tt)*) => { core::arch::asm!(env!("STRIDEWISE_ENABLE_DSP"), $($arguments)*) };
}

/// A function with the `lines` of assembly, which may use every register but `sp`.
macro_rules! kernel {
    ($($line:expr),* $(,)? $(; $($operands:tt)*)?) => {
        core::arch::naked_asm!(
            env!("STRIDEWISE_ENABLE_DSP"), "push {{r4-r11, lr}}", $($line,)* "pop {{r4-r11, pc}}", $($($operands)*)?
        )
    };
}

/// Loads four inputs of `{bytes}` bytes from `$from` as an `$even` and an `$odd` pair, and moves on by
/// four. Bytes get the halves of `$offsets` added; halves spoil that register.
macro_rules! load_pairs {
    ($from:literal, $even:literal, $odd:literal) => {
        load_pairs!($from, $even, $odd, "{offsets}")
    };
    ($from:literal, $even:literal, $odd:literal, $offsets:literal) => {
        concat!(
            ".if {bytes} == 1\n",
            concat!("ldr ", $odd, ", [", $from, "], #4\n"),
            concat!("sxtab16 ", $even, ", ", $offsets, ", ", $odd, "\n"),
            concat!("sxtab16 ", $odd, ", ", $offsets, ", ", $odd, ", ror #8\n"),
            ".else\n",
            concat!("ldr ", $offsets, ", [", $from, "], #4; ldr ", $odd, ", [", $from, "], #4\n"),
            concat!("pkhbt ", $even, ", ", $offsets, ", ", $odd, ", lsl #16\n"),
            concat!("pkhtb ", $odd, ", ", $odd, ", ", $offsets, ", asr #16\n"),
            ".endif",
        )
    };
}

mod dense;
mod depthwise;
mod pairs;
mod projection;
mod rescale;

pub(super) use dense::{PANEL, TILING, multiply, stage, staged_words};
pub(super) use depthwise::{WIDTH, lane_place, slide, widen};
pub use pairs::{Pairs, Term};
pub(super) use projection::project;
pub(super) use rescale::{rescale, tames};

pub(super) use crate::arch::integer::portable::{SUBTRACTS, fill, multiply_in_place, padded_rows};

pub(super) type Staged = i16;

/// What `sxtab16` adds to take `offset` off both halves.
#[inline(always)]
fn offsets(offset: i32) -> i32 {
    (-offset & 0xFFFF).wrapping_mul(0x1_0001)
}
