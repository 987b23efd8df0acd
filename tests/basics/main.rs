//! All that is not a convolution, a pool or a pad, through the public API.

#[path = "../tools/mod.rs"]
mod tools;

mod elementwise;
#[cfg(feature = "half")]
mod halves;
#[cfg(feature = "ndarray")]
mod ndarray;
mod strategies;
mod window;
