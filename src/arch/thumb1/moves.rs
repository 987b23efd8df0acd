//! Copies and fills with `ldm` and `stm`. A core with the DSP extension has more registers for them.

use core::arch::asm;

use crate::arch::pool::moves::Word;

/// Assembly that repeats lines, which move `$size` bytes, while that many are `{left}`. It
/// jumps to the label 9 if that leaves none.
macro_rules! steps {
    ($size:literal: $($line:literal),*) => {
        concat!(
            "subs {left}, #", $size, "\nblo 3f\n2:\n", $($line, "\n",)*
            "subs {left}, #", $size, "\nbhs 2b\n3:\nadds {left}, #", $size, "\nbeq 9f",
        )
    };
}

#[inline(always)]
pub unsafe fn copy<T>(mut to: *mut T, mut from: *const T, len: usize) -> (*mut T, *const T) {
    /// Runs the `$aligned` steps only if both pointers are, and ends with single bytes.
    macro_rules! copy {
        ([$($aligned:expr),*], [$($any:expr),*], $($register:tt)*) => {
            asm!(
                "movs r0, {to}", "orrs r0, {from}", "lsls r0, r0, #30", "bne 4f",
                $($aligned,)*
                "4:",
                $($any,)*
                "2:", "ldrb r0, [{from}]", "strb r0, [{to}]",
                "adds {from}, #1", "adds {to}, #1",
                "subs {left}, #1", "bne 2b",
                "9:",
                to = inout(reg) to, from = inout(reg) from,
                left = inout(reg) len * size_of::<T>() => _,
                $(out($register) _,)* options(nostack),
            )
        };
    }
    // SAFETY: no step runs past the last byte.
    #[cfg(thumb1)]
    unsafe {
        copy!(
            [
                steps!(64:
                    ".rept 4", "ldm {from}!, {{r0-r3}}", "stm {to}!, {{r0-r3}}", ".endr"),
                steps!(16: "ldm {from}!, {{r0-r3}}", "stm {to}!, {{r0-r3}}"),
                steps!(4: "ldm {from}!, {{r0}}", "stm {to}!, {{r0}}")
            ],
            [steps!(8:
                ".irp at, 0, 1, 2, 3, 4, 5, 6, 7",
                "ldrb r0, [{from}, #\\at]", "strb r0, [{to}, #\\at]", ".endr",
                "adds {from}, #8", "adds {to}, #8")],
            "r0" "r1" "r2" "r3"
        );
    }
    // With eight registers, `ldm` and `stm` take the cycles of single loads and stores.
    // SAFETY: no step runs past the last byte.
    #[cfg(dsp)]
    unsafe {
        copy!(
            [steps!(64:
                "ldm {from}!, {{r0-r5, r8, r12}}", "stm {to}!, {{r0-r5, r8, r12}}",
                "ldm {from}!, {{r0-r5, r8, r12}}", "stm {to}!, {{r0-r5, r8, r12}}")],
            [
                steps!(32:
                    "ldr r1, [{from}, #4]", "ldr r2, [{from}, #8]",
                    "ldr r3, [{from}, #12]", "ldr r4, [{from}, #16]",
                    "ldr r5, [{from}, #20]", "ldr r8, [{from}, #24]",
                    "ldr r12, [{from}, #28]", "ldr r0, [{from}], #32",
                    "str r1, [{to}, #4]", "str r2, [{to}, #8]",
                    "str r3, [{to}, #12]", "str r4, [{to}, #16]",
                    "str r5, [{to}, #20]", "str r8, [{to}, #24]",
                    "str r12, [{to}, #28]", "str r0, [{to}], #32"),
                steps!(4: "ldr r0, [{from}], #4", "str r0, [{to}], #4")
            ],
            "r0" "r1" "r2" "r3" "r4" "r5" "r8" "r12"
        );
    }
    (to, from)
}

#[inline(always)]
pub unsafe fn fill<T>(mut to: *mut T, len: usize, word: Word) -> *mut T {
    // SAFETY: no step runs past the last byte, and words are stored only where they are
    // aligned.
    unsafe {
        asm!(
            "b 5f",
            // Single elements, before the first whole word and after the last.
            "4:",
            ".if {size} == 1", "strb {word}, [{to}]", ".else", "strh {word}, [{to}]", ".endif",
            "adds {to}, #{size}", "subs {left}, #{size}",
            "5:",
            "cmp {left}, #0", "beq 9f",
            "lsls {low}, {to}, #30", "bne 4b",
            steps!(16:
                "str {word}, [{to}]", "str {word}, [{to}, #4]",
                "str {word}, [{to}, #8]", "str {word}, [{to}, #12]",
                "adds {to}, #16"),
            steps!(4: "str {word}, [{to}]", "adds {to}, #4"),
            "b 4b",
            "9:",
            size = const size_of::<T>(), to = inout(reg) to,
            left = inout(reg) len * size_of::<T>() => _,
            word = in(reg) word, low = out(reg) _, options(nostack),
        );
    }
    to
}
