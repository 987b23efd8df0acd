//! Folds of the two or four lanes of a word, with the DSP extension.

use core::arch::asm;
use core::marker::PhantomData;

use crate::arch::pool::folds::{Fold, inverse};

/// The result of an instruction that computes `{0}` from the operands that follow it.
///
/// No block here is `pure`, which keeps them in order, and so the taps out of memory.
macro_rules! compute {
    ($instruction:literal; $($operand:expr),*) => {{
        let result: u32;
        // SAFETY: `cfg(dsp)` says that the core has it, and it touches only registers and flags.
        unsafe {
            asm!(
                ".arch armv7e-m", $instruction,
                lateout(reg) result, $(in(reg) $operand,)* options(nomem, nostack),
            );
        }
        result
    }};
}

#[derive(Clone, Copy)]
pub(super) struct WordMax<T>(PhantomData<T>);

macro_rules! word_max {
    ($($type:ident: $start:literal, $subtract:literal;)*) => {$(
        impl Fold for WordMax<$type> {
            type Element = $type;
            type Piece = u32;
            type State = u32;

            const START: u32 = $start;

            #[inline(always)]
            fn new(_: usize) -> Self {
                Self(PhantomData)
            }

            #[inline(always)]
            fn first(&mut self, tap: u32) -> u32 {
                tap
            }

            #[inline(always)]
            fn next(&mut self, mut best: u32, tap: u32) -> u32 {
                // SAFETY: as in `compute`.
                unsafe {
                    asm!(
                        ".arch armv7e-m",
                        concat!($subtract, " {difference}, {best}, {tap}"),
                        "sel {best}, {best}, {tap}",
                        best = inout(reg) best,
                        tap = in(reg) tap,
                        difference = out(reg) _,
                        options(nomem, nostack),
                    );
                }
                best
            }

            #[inline(always)]
            fn output(&self, best: u32) -> u32 {
                best
            }
        }
    )*};
}

word_max! {
    i8: 0x8080_8080, "ssub8";
    i16: 0x8000_8000, "ssub16";
}

/// Sums the even and the odd bytes of a word in the halves of two registers.
#[derive(Clone, Copy)]
pub(super) struct ByteMeans {
    inverse: u32,
}

impl Fold for ByteMeans {
    type Element = i8;
    type Piece = u32;
    type State = [u32; 2];

    const START: [u32; 2] = [0; 2];

    #[inline(always)]
    fn new(count: usize) -> Self {
        Self { inverse: inverse(count, 24) }
    }

    #[inline(always)]
    fn first(&mut self, tap: u32) -> [u32; 2] {
        [compute!("sxtb16 {0}, {1}"; tap), compute!("sxtb16 {0}, {1}, ror #8"; tap)]
    }

    #[inline(always)]
    fn next(&mut self, [even, odd]: [u32; 2], tap: u32) -> [u32; 2] {
        [
            compute!("sxtab16 {0}, {1}, {2}"; even, tap),
            compute!("sxtab16 {0}, {1}, {2}, ror #8"; odd, tap),
        ]
    }

    #[inline(always)]
    fn output(&self, [even, odd]: [u32; 2]) -> u32 {
        compute!("uxtb16 {0}, {1}, ror #8"; self.means(even)) | self.means(odd) & 0xFF00_FF00
    }
}

impl ByteMeans {
    /// The means of both halves, each in the high byte of its half.
    #[inline(always)]
    fn means(&self, sums: u32) -> u32 {
        let low = compute!("smlawb {0}, {1}, {2}, {3}"; self.inverse, sums, 128);
        let high = compute!("smlawt {0}, {1}, {2}, {3}"; self.inverse, sums, 128);
        compute!("pkhbt {0}, {1}, {2}, lsl #16"; low, high)
    }
}
