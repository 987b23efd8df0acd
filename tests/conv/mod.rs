//! Convolution through the public API.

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
