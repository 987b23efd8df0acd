//! The convolution micro-kernel, written once over a [`Register`].
//!
//! It computes a [`Sheet`] of outputs a tile at a time. A tile keeps `ROWS` outputs by `VECTORS`
//! registers of lanes in registers, while it walks the taps:
//!
//! ```text
//! for each run of taps, for each tap in the run
//!     for each row, for each vector
//!         sums[row][vector] += input[row, tap] · weights[tap, vector]
//! ```
//!
//! In a dense convolution the lanes are output features, and one input is broadcast to them all.
//! In a depthwise one they are groups, and each lane has its own input. Weights are packed as
//! `[panel][tap][lane]`, with [`Math::PANEL`] lanes a panel.

mod lanes;
mod sheet;
mod tile;

pub use lanes::Lanes;
pub use sheet::{Multiplying, Sheet, Start, Stretch};

use super::Math;

/// Code that is written once for every register. A target's `dispatch` chooses one.
pub trait Routine<A: Math> {
    /// # Safety
    ///
    /// The processor has `V`'s instruction set.
    unsafe fn run<V: Register<A>>(self) -> Option<()>;
}

/// A register of running sums, and the tile that its instruction set has room for.
///
/// # Safety
///
/// Every method needs the register's instruction set. Those that take a pointer read or write
/// `LANES` elements there, aligned as one element is, except that `broadcast` reads one. A
/// register is laid out as its sums are in memory.
pub trait Register<A: Math>: Copy {
    /// A register of inputs.
    type Inputs: Copy;
    /// A register of weights.
    type Weights: Copy;

    const LANES: usize;
    /// The most rows of a dense tile with 1, 2, 3 and 4 vectors: up to 9, and 0 if there is none.
    /// A sheet with one or two rows takes the widest, as it would otherwise wait for its own sums.
    const ROWS: [usize; 4];
    /// The same where three taps' weights stay in registers beside the sums.
    const DEPTHWISE_ROWS: [usize; 4] = Self::ROWS;

    /// Runs `body`, inlined, with the instruction set enabled.
    unsafe fn enable<U>(body: impl FnOnce() -> U) -> U;

    unsafe fn zero() -> Self;
    unsafe fn load(from: *const A::Acc) -> Self;
    unsafe fn store(sums: Self, to: *mut A::Acc);
    unsafe fn broadcast(from: *const A::Inputs) -> Self::Inputs;
    unsafe fn load_inputs(from: *const A::Inputs) -> Self::Inputs;
    unsafe fn load_weights(from: *const A::Weights) -> Self::Weights;
    unsafe fn mul_add(sums: Self, inputs: Self::Inputs, weights: Self::Weights) -> Self;
    unsafe fn add(sums: Self, other: Self) -> Self;

    /// `sums`, worked out by this point of the program. Or else the compiler may load all of a
    /// tile's inputs before it multiplies any, and spill them.
    #[inline(always)]
    unsafe fn pin(sums: Self) -> Self {
        sums
    }

    /// Clamps floats, and lets NaN through. Integer sums are clamped later, once rescaled.
    #[inline(always)]
    unsafe fn clamp(sums: Self, _low: A::Acc, _high: A::Acc) -> Self {
        sums
    }
}

/// The bytes of `first` and `second` in turn.
#[cfg_attr(target_arch = "x86_64", allow(dead_code, reason = "SSE2 has its own"))]
#[inline(always)]
pub fn interleave(first: [i8; 16], second: [i8; 16]) -> [i8; 32] {
    core::array::from_fn(|index| [first, second][index % 2][index / 2])
}
