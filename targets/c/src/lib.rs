//! stridewise for C. `include/stridewise.h` is generated from this crate by `./make-header`, so the
//! doc comments of exported items are written for C callers.
//!
//! Each function goes through a [`call::Call`], which turns C's pointers into checked slices, and
//! then runs the crate's public API in the one rank [`RANK`].
#![cfg_attr(target_os = "none", no_std)]
#![expect(clippy::missing_safety_doc, reason = "the header states one contract for all functions")]

mod axes;
mod call;
pub mod conv;
pub mod elementwise;
pub mod pad;
#[cfg(target_os = "none")]
mod panic;
pub mod plan;
pub mod pool;
pub mod status;
pub mod weights;

pub use axes::*;
pub use call::Context;

/// The rank that every kernel is compiled for. Lower ranks get axes of size 1.
const RANK: usize = if cfg!(any(feature = "rank-5", not(target_os = "none"))) { 5 } else { 4 };
