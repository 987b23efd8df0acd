//! Convolution through the public API.

#[path = "../tools/mod.rs"]
mod tools;

mod extremes;
mod geometry;
mod isas;
mod kernels;
mod laws;
mod packing;
mod quantized;
mod refusals;
mod streams;
mod strips;
mod tester;
#[cfg(feature = "std")]
mod threads;
mod winograd;
