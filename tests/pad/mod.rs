//! Padding and its gradient, through the public API.

mod kernels;
mod laws;
mod refusals;
mod rules;
mod tester;
#[cfg(feature = "std")]
mod threads;
