//! All that is not a convolution, a pool or a pad, through the public API.

mod arguments;
mod elementwise;
#[cfg(feature = "half")]
mod halves;
#[cfg(feature = "ndarray")]
mod ndarray;
mod strategies;
mod window;
