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

mod cover;
mod lanes;
mod sheet;
mod sink;
mod tile;

pub use cover::Multiplying;
pub use lanes::Lanes;
pub use sheet::{Sheet, Start, Stretch};
pub use sink::{Rescaling, Sink};
pub use tile::SHARED_ROWS;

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

    /// Whether `load_some` and the like touch only the lanes that they are asked for.
    const MASKS: bool = false;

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

    /// As `load`, `load_inputs` and `store`, for the lanes that have their bit in `mask`.
    #[inline(always)]
    unsafe fn load_some(from: *const A::Acc, _mask: u16) -> Self {
        // SAFETY: without `MASKS`, the caller has a whole register there.
        unsafe { Self::load(from) }
    }

    #[inline(always)]
    unsafe fn load_some_inputs(from: *const A::Inputs, _mask: u16) -> Self::Inputs {
        // SAFETY: as above.
        unsafe { Self::load_inputs(from) }
    }

    #[inline(always)]
    unsafe fn store_some(sums: Self, to: *mut A::Acc, _mask: u16) {
        // SAFETY: as above.
        unsafe { Self::store(sums, to) }
    }

    /// `sums`, worked out by this point of the program. Or else the compiler may load all of a
    /// tile's inputs before it multiplies any, and spill them.
    #[inline(always)]
    unsafe fn pin(sums: Self) -> Self {
        sums
    }

    /// `inputs` less their zero point, where they are loaded with it.
    #[inline(always)]
    unsafe fn centre(inputs: Self::Inputs, _zero_point: i8) -> Self::Inputs {
        inputs
    }

    /// Writes up to `lanes` outputs of each row of `tile`. They are those of `rescaling` from `lane`
    /// on, and the rows start at `at` and are `step` apart. A [`Math`] that `RESCALES` replaces it.
    #[inline(always)]
    unsafe fn rescale<const ROWS: usize, const VECTORS: usize>(
        _tile: [[Self; VECTORS]; ROWS],
        _rescaling: &Rescaling<'_>,
        [_lane, _lanes]: [usize; 2],
        [_at, _step]: [usize; 2],
    ) {
        const { assert!(!A::RESCALES) };
    }

    /// Adds the 16-bit halves of the lanes. This and the next three wrap, and only registers of
    /// [`Pairs`](super::Pairs) need them, for Winograd's transforms.
    #[inline(always)]
    unsafe fn add_halves(a: Self, b: Self) -> Self {
        // SAFETY: a register is laid out as its sums are.
        unsafe { zip(a, b, i16::wrapping_add) }
    }

    #[inline(always)]
    unsafe fn halves_times(a: Self, factor: i16) -> Self {
        // SAFETY: as above.
        unsafe { zip(a, a, |a: i16, _| a.wrapping_mul(factor)) }
    }

    #[inline(always)]
    unsafe fn times(a: Self, factor: i32) -> Self {
        // SAFETY: as above.
        unsafe { zip(a, a, |a: i32, _| a.wrapping_mul(factor)) }
    }

    #[inline(always)]
    unsafe fn shift_right(a: Self, bits: i32) -> Self {
        // SAFETY: as above.
        unsafe { zip(a, a, |a: i32, _| a.wrapping_shr(bits as u32)) }
    }

    /// Clamps floats, and lets NaN through. Integer sums are clamped later, once rescaled.
    #[inline(always)]
    unsafe fn clamp(sums: Self, _low: A::Acc, _high: A::Acc) -> Self {
        sums
    }
}

/// Combines each `E` of `a` with that of `b`.
///
/// # Safety
///
/// A `V` is an array of `E`s, and at least as aligned.
#[inline(always)]
unsafe fn zip<V, E: Copy>(mut a: V, b: V, combine: impl Fn(E, E) -> E) -> V {
    for index in 0..size_of::<V>() / size_of::<E>() {
        // SAFETY: the index is within both.
        unsafe {
            let (a, b) =
                ((&raw mut a).cast::<E>().add(index), (&raw const b).cast::<E>().add(index));
            *a = combine(*a, *b);
        }
    }
    a
}

/// The bytes of `first` and `second` in turn.
#[cfg_attr(target_arch = "x86_64", allow(dead_code, reason = "SSE2 has its own"))]
#[inline(always)]
pub fn interleave(first: [i8; 16], second: [i8; 16]) -> [i8; 32] {
    core::array::from_fn(|index| [first, second][index % 2][index / 2])
}
