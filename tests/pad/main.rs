//! Padding and its gradient, through the public API.

#[path = "../tools/mod.rs"]
mod tools;

mod kernels;
mod laws;
mod refusals;
mod rules;
mod tester;
#[cfg(feature = "std")]
mod threads;
