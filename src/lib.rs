//! Convolution, pooling and padding in any rank and layout, with their gradients. The crate is
//! `no_std`, never allocates, and works on your slices.
//!
//! Describe an operation, plan it once, and run the plan on a back end:
//!
//! ```
//! use stridewise::{Conv, Cpu, Layout, MaxPool, Pass};
//!
//! let conv = Conv::new([1, 4, 4, 1], Layout::NHWC, [1, 3, 3, 1], Layout::OHWI).try_plan::<f32>()?;
//! let pool = MaxPool::new(conv.output_shape(), [1, 2, 2, 1]).try_plan::<f32>()?;
//! let mut scratch = vec![0; conv.scratch_len(Pass::Forward)];
//! let cpu = &mut Cpu::new(&mut scratch);
//!
//! let image: Vec<f32> = (0..16_u8).map(f32::from).collect();
//! let (mut sums, mut largest) = (vec![0.0; conv.output_len()], vec![0.0; pool.output_len()]);
//! conv.forward(cpu, &image, conv.weights(&[1.0; 9], None), &mut sums)?;
//! pool.forward(cpu, &sums, &mut largest)?;
//! assert_eq!(largest, [90.0]);
//! # Ok::<(), stridewise::Error>(())
//! ```
//!
//! Every builder is `const`. With `plan()` in place of `try_plan()`, a bad shape fails the build, and
//! every length is a constant.
//!
//! | To | See |
//! |---|---|
//! | describe an operation | [`Conv`] with its [`Layout`]s, [`MaxPool`], [`AvgPool`], [`Pad`] |
//! | run it, or its gradients | [`ConvPlan`], [`MaxPoolPlan`], [`AvgPoolPlan`], [`PadPlan`] |
//! | pass a tensor | [`Input`], [`Output`], [`Weights`] |
//! | choose what runs it | [`Cpu`]; `Threads` with the `std` feature; `cuda::Cuda` with `cuda`; [`Backend`] for any |
//! | prepare weights once, or at compile time into flash | [`ConvPlan::pack`], [`ConvPlan::pack_const`] |
//! | use integers | [`Affine`], [`Quant`], [`ConvPlan::quantize`] |
//! | work in little memory | [`ConvPlan::forward_rows`], [`Stream`] |
//! | complete a training step | [`clamp_grad`], [`axpby`] |
//! | test a kernel of your own | [`Reference`]; `proptest` with the feature of that name |
//! | work out sizes | [`window`] |
//!
//! The package's `README.md` lists the features, the speeds and the limits, and its `docs` folder has
//! the manual.
#![no_std]
#![cfg_attr(docsrs, feature(doc_cfg))]
#![deny(missing_docs, unsafe_code)]

#[cfg(any(feature = "std", feature = "proptest"))]
extern crate std;

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;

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
mod argument;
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
pub use argument::{Input, Output, Rank};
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
