#![doc = include_str!("../README.md")]
#![no_std]
#![deny(missing_docs, unsafe_code)]

#[cfg(any(feature = "std", feature = "proptest"))]
extern crate std;

/// `?` for a `const fn`.
macro_rules! attempt {
    ($result:expr) => {
        match $result {
            Ok(value) => value,
            Err(error) => return Err(error),
        }
    };
}

/// `for` over a range, for a `const fn`.
macro_rules! const_for {
    ($index:ident in $range:expr => $body:block) => {{
        let mut rest = $range;
        while rest.start < rest.end {
            let $index = rest.start;
            rest.start += 1;
            $body
        }
    }};
}

mod arch;
mod backend;
mod conv;
mod cpu;
#[cfg(feature = "cuda")]
pub mod cuda;
mod element;
mod elementwise;
pub mod error;
#[cfg(feature = "defmt")]
mod logging;
#[cfg(feature = "ndarray")]
mod ndarray;
mod pad;
mod pool;
#[cfg(feature = "proptest")]
pub mod proptest;
mod quant;
mod reference;
mod stream;
mod tensor;
pub mod window;

pub use arch::Isa;
pub use backend::{Backend, Buffer, Host, Memory, Pass};
pub use conv::{
    Algorithm, Aligned, Conv, ConvElement, ConvGeometry, ConvPlan, Layout, Packed, QuantBuffers,
    Storage, StorageMut, Weights,
};
pub use cpu::Cpu;
#[cfg(feature = "std")]
pub use cpu::Threads;
pub use element::{Element, Float};
pub use elementwise::{axpby, clamp_grad};
pub use error::Error;
pub use pad::{Pad, PadMode, PadPlan, Summand};
pub use pool::{ArgmaxIndex, AvgPool, AvgPoolPlan, MaxPool, MaxPoolPlan, PoolElement};
pub use quant::{Affine, Quant, Quantized, Requant};
pub use reference::Reference;
pub use stream::{Stream, Streamable};
pub use tensor::{In, Out, Tensor, View, ViewMut};
pub use window::Padding;
