//! Max and average pooling, through the public API.

mod extremes;
mod kernels;
mod laws;
mod refusals;
mod rows;
mod rules;
mod tester;
#[cfg(feature = "std")]
mod threads;
