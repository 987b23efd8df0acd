//! What the test programs share. There is one program for each operation, so that no kernel is
//! compiled twice.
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

pub use cases::{any_size, for_all, noise, rng, scaled};
pub use guarded::{End, Guarded};
pub use huge::{PERIOD, assert_repeats};
pub use laws::{assert_derivative, dot, permuted};
pub use rig::{Rig, assert_matches, assert_refused, assert_same_bits, poisoned};
pub use rows::{
    Timing, assert_cannot_stream, assert_refuses_bad_strips, check_stream, cut, ranges,
};
