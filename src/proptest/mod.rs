//! Strategies for [proptest](https://docs.rs/proptest), to test your own kernels against
//! [`Reference`](crate::Reference). It needs the `proptest` feature.
//!
//! | Limits | Draw a valid | Which with its tensors is a |
//! |---|---|---|
//! | [`Convs`] | [`ConvLayer`] | [`ConvCase`] |
//! | [`Pools`] | [`PoolLayer`] | [`PoolCase`] |
//! | [`Pads`] | [`PadLayer`] | [`PadCase`] |
//!
//! A case gives the reference's result of each pass as an [`Expected`], which reports the first wrong
//! coordinate in yours. A failing case shrinks in its sizes, options and values, and prints as the
//! expression that makes it.
//!
//! ```
//! use proptest::proptest;
//! use stridewise::proptest::{Pools, Tolerance, Values};
//!
//! fn max_of_pairs(signal: &[i8]) -> Vec<i8> {
//!     signal.chunks_exact(2).map(|pair| pair[0].max(pair[1])).collect()
//! }
//!
//! let pools = Pools { shape: [50], pooled: [true], window: 2..=2, stride: 2..=2, ..Pools::PLAIN };
//! proptest!(|(case in pools.cases::<i8>(Values::Special))| {
//!     case.max()?.compare(&max_of_pairs(&case.input), Tolerance::Bits)?;
//! });
//! ```

mod choices;
mod conv;
mod expected;
mod literal;
mod pad;
mod pool;
mod values;

pub use conv::{ConvCase, ConvLayer, Convs};
pub use expected::{Expected, Mismatch, Tolerance};
pub use pad::{PadCase, PadLayer, Pads};
pub use pool::{PoolCase, PoolLayer, Pools};
pub use values::Values;
