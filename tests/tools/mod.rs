//! What the tests of the operations share.
#![allow(dead_code, unused_imports, unused_macros, reason = "each program uses a part")]

mod allocations;
mod cases;
mod guarded;
mod huge;
mod laws;
mod rig;
mod rows;
#[cfg(feature = "std")]
pub mod threads;

// Its comparisons hinder the inference of types. So they do in every program, and not only in `all`.
use serde_json as _;

pub use cases::{any_size, for_all, noise, rng, scaled};
pub use guarded::{End, Guarded};
pub use huge::{PERIOD, assert_repeats};
pub use laws::{assert_derivative, dot, permuted};
pub use rig::{Rig, assert_matches, assert_refused, assert_same_bits, poisoned};
pub use rows::{
    Timing, assert_cannot_stream, assert_refuses_bad_strips, check_stream, cut, ranges,
};
