//! The operators that models put between convolutions, and the arena that imported models run in.
//!
//! `stridewise-import` writes modules that call this crate. Like stridewise it is `no_std`, never
//! allocates and never panics. Tensors are flat slices, and an operator whose output is like its
//! input works in place.
//!
//! Integers round as in TensorFlow Lite Micro, unless an operator says otherwise.
#![no_std]
#![deny(missing_docs)]
#![forbid(unsafe_code)]

mod activation;
mod arena;
mod arithmetic;
mod copy;
mod mean;
mod model;
mod multiplier;
mod softmax;

use core::fmt;

pub use activation::{Rescale, clamp, leaky_relu, logistic, logistic_i16, look_up};
pub use arena::{ALIGN, Others, Slot, check_arena, with_scratch};
pub use arithmetic::{Add, Mul};
pub use copy::{Resize, Strided, concatenate};
pub use mean::Mean;
pub use model::{Kind, Layer, Model, Port, from_bytes};
pub use multiplier::Multiplier;
pub use softmax::{softmax, softmax_i8, softmax_i16};

/// All that an imported module names.
pub mod prelude {
    pub use stridewise::{
        Affine, Algorithm, Aligned, AvgPool, AvgPoolPlan, Conv, ConvPlan, Cpu, Layout, MaxPool,
        MaxPoolPlan, Packed, Pad, PadMode, PadPlan, Padding, Quant, Weights,
    };

    pub use crate::*;
}

/// Why a call was refused. It has written nothing.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Error {
    /// The arena is too short.
    ShortArena {
        /// The bytes that the call needs.
        needed: usize,
        /// The bytes that it was given.
        got: usize,
    },
    /// The arena does not start at a multiple of [`ALIGN`].
    MisalignedArena,
    /// Two slots that a layer uses at once share bytes.
    Overlap,
    /// A slice does not have the length that the operator's description gives it.
    Length,
    /// A kernel of stridewise refused.
    Kernel(stridewise::Error),
}

impl From<stridewise::Error> for Error {
    fn from(error: stridewise::Error) -> Self {
        Self::Kernel(error)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::ShortArena { needed, got } => {
                write!(f, "expected an arena of at least {needed} bytes, but got {got}")
            }
            Self::MisalignedArena => write!(f, "the arena must be aligned to {ALIGN} bytes"),
            Self::Overlap => f.write_str("two slots of the arena overlap"),
            Self::Length => f.write_str("a tensor's length does not fit the operator"),
            Self::Kernel(error) => error.fmt(f),
        }
    }
}

impl core::error::Error for Error {}

/// Refuses lengths that do not fit.
fn check_lengths(fit: bool) -> Result<(), Error> {
    if fit { Ok(()) } else { Err(Error::Length) }
}

/// The product of `sizes`, unless it overflows.
fn product(sizes: impl IntoIterator<Item = usize>) -> Option<usize> {
    sizes.into_iter().try_fold(1, usize::checked_mul)
}
