//! The stage that keeps a block in scalar registers, and its folds of single elements.

use core::marker::PhantomData;
use core::ptr;

use bytemuck::Pod;

use super::job::{Job, Loop};
use crate::arch::opaque;
use crate::pool::element::Total;

/// Whether a word may be loaded from any address, as long as it is not by `ldm`, `ldrd` or `vldr`.
const UNALIGNED: bool = cfg!(any(dsp, helium));

/// How the taps of a piece become its output.
pub(super) trait Fold: Copy {
    type Element;
    /// What is loaded and stored: an element, or a word of them.
    type Piece: Pod;
    type State: Copy;

    /// The state that no tap has been folded into.
    const START: Self::State;

    /// The fold for a mean over `count` elements.
    fn new(count: usize) -> Self;

    /// As [`next`](Self::next), from the start.
    #[inline(always)]
    fn first(&mut self, tap: Self::Piece) -> Self::State {
        self.next(Self::START, tap)
    }

    fn next(&mut self, state: Self::State, tap: Self::Piece) -> Self::State;

    fn output(&self, state: Self::State) -> Self::Piece;

    /// Whether it has met a value that it cannot fold, so that a later stage must do its work.
    #[inline(always)]
    fn has_failed(&self) -> bool {
        false
    }
}

/// Pools the blocks of `N` pieces, if the core can load those.
#[inline(always)]
pub(super) fn stage<F: Fold, const N: usize, const SIDE: usize>(
    job: &mut Job<'_, F::Element, SIDE>,
) {
    let (width, taps) = (N * lanes::<F>(), job.taps());
    if job.lanes() < width || !(UNALIGNED || lanes::<F>() == 1 || job.is_aligned_for::<F::Piece>())
    {
        return;
    }
    let fold = F::new(job.count());
    job.take(width, &|input, output, line| {
        // Where the count is a constant, so is its inverse.
        let (mut fold, taps) = (if SIDE > 0 { F::new(SIDE * SIDE) } else { fold }, *taps);
        line.each(
            input,
            output,
            #[inline(always)]
            |input, output| {
                // SAFETY: the job's taps and outputs are in bounds, and their alignment has been
                // checked.
                unsafe { block::<F, N, SIDE>(&mut fold, taps, input, output) };
                Some(())
            },
        );
        (!fold.has_failed()).then_some(())
    });
}

const fn lanes<F: Fold>() -> usize {
    size_of::<F::Piece>() / size_of::<F::Element>()
}

/// # Safety
///
/// The core can load `N` pieces from each tap, and store them to `output`.
#[inline(always)]
unsafe fn block<F: Fold, const N: usize, const SIDE: usize>(
    fold: &mut F,
    [rows, columns]: [Loop; 2],
    input: *const F::Element,
    output: *mut F::Element,
) {
    let mut states = [F::START; N];
    macro_rules! see {
        ($tap:expr, $is_first:expr) => {
            unrolled!(index in N => {
                // SAFETY: the caller's promise.
                let piece = unsafe { load::<F>($tap.cast::<F::Piece>().add(index)) };
                let state = &mut states[index];
                *state = if $is_first { fold.first(piece) } else { fold.next(*state, piece) };
            })
        };
    }
    if SIDE > 0 {
        let mut start = input;
        unrolled!(row in SIDE => {
            start = if row > 0 { opaque(start.wrapping_add(rows.read)) } else { start };
            let mut tap = start;
            unrolled!(column in SIDE => {
                tap = if column > 0 { tap.wrapping_add(columns.read) } else { tap };
                tap = if column > 0 && N > 1 { opaque(tap) } else { tap };
                see!(tap, row + column == 0);
            })
        });
    } else {
        rows.each(
            input,
            output,
            #[inline(always)]
            |start, _| {
                columns.each(
                    start,
                    output,
                    #[inline(always)]
                    |tap, _| {
                        see!(tap, false);
                        Some(())
                    },
                )
            },
        );
    }
    unrolled!(index in N => {
        let to = output.cast::<F::Piece>().wrapping_add(index);
        let piece = fold.output(states[index]);
        // SAFETY: the caller's promise.
        unsafe {
            if const { is_aligned::<F>() } { to.write(piece) } else { to.write_unaligned(piece) }
        }
    });
}

const fn is_aligned<F: Fold>() -> bool {
    lanes::<F>() == 1 || !UNALIGNED
}

/// # Safety
///
/// The core can load it.
#[inline(always)]
unsafe fn load<F: Fold>(piece: *const F::Piece) -> F::Piece {
    // SAFETY: the caller's promise.
    unsafe { if const { is_aligned::<F>() } { piece.read() } else { piece.read_unaligned() } }
}

/// `value`, which is computed before any later one. The compiler would otherwise finish one lane
/// at a time, and spill the taps of the others.
#[inline(always)]
pub(super) fn pinned(value: i32) -> i32 {
    opaque(ptr::without_provenance::<u8>(value as usize)).addr() as i32
}

/// The maximum, [`pinned`].
#[inline(always)]
pub(super) fn larger(best: i32, tap: i32) -> i32 {
    core::cfg_select! {
        // The compiler's branches copy both values.
        thumb1 => {
            let mut best = best;
            // SAFETY: this touches only registers and flags.
            unsafe {
                core::arch::asm!(
                    "cmp {0}, {1}", "bge 2f", "mov {0}, {1}", "2:",
                    inout(reg) best, in(reg) tap, options(nomem, nostack),
                );
            }
            best
        }
        _ => { pinned(best.max(tap)) }
    }
}

#[derive(Clone, Copy)]
pub(super) struct IntegerMax<T>(PhantomData<T>);

/// Sums in 32 bits.
#[derive(Clone, Copy)]
pub(super) struct IntegerMean<T> {
    count: i32,
    inverse: i32,
    element: PhantomData<T>,
}

/// `2^bits / count`, rounded to the whole number above.
///
/// A sum times this, rounded at `bits`, is its mean: the excess moves a half away from zero, and
/// takes no other mean to a half as long as `count² · 2^(an element's bits) < 2^bits`.
#[inline(always)]
pub(super) fn inverse(count: usize, bits: u32) -> u32 {
    (1 << bits) / count.max(1) as u32 + 1
}

/// The mean's bits are the top ones of a 32-bit product. An `i16` needs a longer inverse, whose
/// `$low` bits have a product of their own.
macro_rules! integers {
    ($($type:ident: $low:literal low bits, up to $most:literal;)*) => {$(
        impl Fold for IntegerMax<$type> {
            type Element = $type;
            type Piece = $type;
            type State = i32;

            const START: i32 = i32::MIN;

            #[inline(always)]
            fn new(_: usize) -> Self {
                Self(PhantomData)
            }

            #[inline(always)]
            fn first(&mut self, tap: $type) -> i32 {
                tap.into()
            }

            #[inline(always)]
            fn next(&mut self, best: i32, tap: $type) -> i32 {
                larger(best, tap.into())
            }

            #[inline(always)]
            fn output(&self, best: i32) -> $type {
                best as $type
            }
        }

        impl Fold for IntegerMean<$type> {
            type Element = $type;
            type Piece = $type;
            type State = i32;

            const START: i32 = 0;

            #[inline(always)]
            fn new(count: usize) -> Self {
                let inverse = inverse(count, 32 - $type::BITS + $low) as i32;
                Self { count: count as i32, inverse, element: PhantomData }
            }

            #[inline(always)]
            fn next(&mut self, sum: i32, tap: $type) -> i32 {
                pinned(sum + i32::from(tap))
            }

            #[inline(always)]
            fn output(&self, sum: i32) -> $type {
                if self.count > $most {
                    return Total::<$type>::over(sum, self.count) as $type;
                }
                let (high, low) = (self.inverse >> $low, self.inverse & ((1 << $low) - 1));
                let product = sum.wrapping_mul(high).wrapping_add((sum * low) >> $low);
                (product.wrapping_add(1 << (31 - $type::BITS)) >> (32 - $type::BITS)) as $type
            }
        }
    )*};
}

integers! {
    i8: 0 low bits, up to 255;
    i16: 11 low bits, up to 32;
}

/// The rule for a maximum in integers, which needs no floating-point unit.
#[derive(Clone, Copy)]
pub(super) struct RuledMax;

impl Fold for RuledMax {
    type Element = f32;
    type Piece = i32;
    /// The winner's rank, and its bits.
    type State = (i32, i32);

    const START: (i32, i32) = (i32::MIN, 0);

    #[inline(always)]
    fn new(_: usize) -> Self {
        Self
    }

    /// The two zeros have one rank, and every NaN has the highest.
    #[inline(always)]
    fn next(&mut self, best: (i32, i32), bits: i32) -> (i32, i32) {
        let rank = match bits & i32::MAX {
            size if size > f32::INFINITY.to_bits() as i32 => i32::MAX,
            size if bits < 0 => -size,
            size => size,
        };
        if rank > best.0 { (rank, bits) } else { best }
    }

    #[inline(always)]
    fn output(&self, (_, bits): (i32, i32)) -> i32 {
        bits
    }
}

#[derive(Clone, Copy)]
pub(super) struct FloatMean {
    /// Whether `scale` is the exact inverse of the count, and not the count.
    pub multiplies: bool,
    pub scale: f32,
}

impl Fold for FloatMean {
    type Element = f32;
    type Piece = f32;
    type State = f32;

    /// Adding −0 changes no float.
    const START: f32 = -0.0;

    #[inline(always)]
    fn new(count: usize) -> Self {
        let multiplies = count.is_power_of_two();
        Self { multiplies, scale: if multiplies { 1.0 / count as f32 } else { count as f32 } }
    }

    #[inline(always)]
    fn next(&mut self, sum: f32, tap: f32) -> f32 {
        // A soft addition takes dozens of instructions.
        let skips = !cfg!(target_abi = "eabihf") && sum.to_bits() == Self::START.to_bits();
        if skips { tap } else { sum + tap }
    }

    #[inline(always)]
    fn output(&self, sum: f32) -> f32 {
        if self.multiplies { sum * self.scale } else { sum / self.scale }
    }
}
