//! The kernels for Helium, the vector extension of the Cortex-M55 and M85.
//!
//! Inputs keep their zero point, so that bytes can be multiplied 16 at a time. In the assembly,
//! `{bytes}` is the size of an input.

/// `asm!` that may use `q0` and the loop counter.
macro_rules! helium {
    ($($line:literal),*; $($operands:tt)*) => {
        core::arch::asm!(
            ".cpu cortex-m55", $($line,)* $($operands)*
            out("lr") _, out("d0") _, out("d1") _, options(nostack),
        )
    };
}

/// A function with the `lines` of assembly, which may use `q0` to `q3` and every core register but `sp`.
macro_rules! kernel {
    ($($line:expr),* $(,)? $(; $($operands:tt)*)?) => {
        core::arch::naked_asm!(
            ".cpu cortex-m55", "push {{r4-r11, lr}}", $($line,)* "pop {{r4-r11, pc}}", $($($operands)*)?
        )
    };
}

/// The assembly for inputs of one byte, or else that for two.
macro_rules! by_size {
    ($narrow:expr, $wide:expr) => {
        concat!(".if {bytes} == 1\n", $narrow, "\n.else\n", $wide, "\n.endif\n")
    };
}

/// Loads the next vector of the inputs or the weights at `$from`. `$if` is `t` where that is predicated.
macro_rules! inputs {
    ($if:literal, $to:literal, $from:literal) => {
        by_size!(
            concat!("vldrb", $if, ".u8 ", $to, ", [", $from, "], #16"),
            concat!("vldrh", $if, ".u16 ", $to, ", [", $from, "], #16")
        )
    };
}

macro_rules! weights {
    ($if:literal, $to:literal, $from:literal) => {
        by_size!(
            concat!("vldrb", $if, ".u8 ", $to, ", [", $from, "], #16"),
            concat!("vldrb", $if, ".s16 ", $to, ", [", $from, "], #8")
        )
    };
}

/// Sets `$sum` to the dot product of two vectors, or with `$add` as `a` adds that.
macro_rules! dot {
    ($add:literal, $sum:literal, $x:literal, $w:literal) => {
        by_size!(
            concat!("vmladav", $add, ".s8 ", $sum, ", ", $x, ", ", $w),
            concat!("vmladav", $add, ".s16 ", $sum, ", ", $x, ", ", $w)
        )
    };
}

/// Adds the products of `lr` inputs at `r9` and `$lanes` lanes of weights at `r1`, `r3`, `r5` and `r7`
/// to the register below each.
macro_rules! one_row {
    ($lanes:literal) => {
        concat!(
            by_size!("dlstp.8 lr, lr", "dlstp.16 lr, lr"),
            "9:\n",
            inputs!("", "q0", "r9"),
            weights!("", "q1", "r1"),
            dot!("a", "r0", "q0", "q1"),
            ".if ",
            $lanes,
            " > 1\n",
            weights!("", "q2", "r3"),
            dot!("a", "r2", "q0", "q2"),
            ".endif\n",
            ".if ",
            $lanes,
            " > 2\n",
            weights!("", "q1", "r5"),
            dot!("a", "r4", "q0", "q1"),
            ".endif\n",
            ".if ",
            $lanes,
            " > 3\n",
            weights!("", "q2", "r7"),
            dot!("a", "r6", "q0", "q2"),
            ".endif\n",
            "letp lr, 9b",
        )
    };
}

mod dense;
mod depthwise;
mod rescale;

pub(super) use dense::{
    PANEL, TILING, multiply, multiply_in_place, padded_rows, stage, staged_words,
};
pub(super) use depthwise::{WIDTH, slide, widen};
pub(super) use rescale::{project, rescale};

pub(super) use crate::arch::integer::portable::{lane_place, tames};

pub(super) type Staged = i16;

pub(super) const SUBTRACTS: bool = false;

#[inline(always)]
pub(super) fn fill(words: &mut [i32], value: i32) {
    // SAFETY: the last store is predicated, so exactly the words are written.
    unsafe {
        helium!(
            "vdup.32 q0, {value}; wlstp.32 lr, {len}, 3f",
            "2: vstrw.32 q0, [{to}], #16; letp lr, 2b",
            "3:";
            value = in(reg) value, len = in(reg) words.len(), to = inout(reg) words.as_mut_ptr() => _,
        );
    }
}
