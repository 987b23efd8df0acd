//! The tests in one program. Nearly all their time goes to compiling kernels, and the conformance
//! cases use the same ones as the others.

#[cfg(feature = "proptest")]
mod basics;
mod conformance;
#[cfg(feature = "proptest")]
mod conv;
#[cfg(feature = "proptest")]
mod pad;
#[cfg(feature = "proptest")]
mod pool;
#[cfg(feature = "proptest")]
mod tools;

use conformance::layer;
