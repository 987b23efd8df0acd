//! Turns a line of JSON into calls of the public API, for the conformance runner and the benchmark.
//!
//! The rank and the element type are known only at run time here. Each pair of them costs one
//! instantiation of a small function that makes a [`Kernel`]; everything else is written once.

mod conv;
pub mod description;
mod pad;
mod pool;
pub mod tensor;

use std::ops::{Deref, DerefMut};
use std::path::Path;
use std::{fmt, fs};

use serde::Deserialize;
use stridewise::{ArgmaxIndex, Backend, ConvElement, ConvPlan, Cpu, Isa};

use description::Description;
use tensor::{Bytes, Dtype, Store, Tensor, Value, with_dtype};

pub type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

/// The lines of a file that are not blank, each after its `path:number`.
pub fn read_lines(path: &Path) -> Result<Vec<(String, String)>> {
    let name = path.display();
    let text = fs::read_to_string(path).map_err(|error| format!("{name}: {error}"))?;
    let lines = text.lines().zip(1..).filter(|(line, _)| !line.trim().is_empty());
    Ok(lines.map(|(line, number)| (format!("{name}:{number}"), line.to_owned())).collect())
}

/// What a [`Kernel`] runs on: a back end, and the memory that it works in.
pub trait Machine: Copy + 'static {
    type Store: Store;

    fn lend<T: Value>(
        self,
        scratch: &mut [u8],
    ) -> impl DerefMut<Target: Backend<T, <Self::Store as Store>::Memory> + Sized>;

    fn packed_len<T: ConvElement, const R: usize>(self, plan: &ConvPlan<T, R>) -> usize;

    fn upload(self, bytes: &Bytes) -> Result<Self::Store>;

    fn download(self, store: &Self::Store) -> Result<Bytes>;

    fn place(self, tensor: &Tensor) -> Result<Tensor<Self::Store>> {
        tensor.copied(|bytes| self.upload(bytes))
    }

    /// Runs `kernel` on copies of `reads` and `writes`, and returns what it wrote.
    fn run(
        self,
        kernel: &mut Kernel<'_, Self::Store>,
        scratch: &mut [u8],
        [reads, writes]: [&[Tensor]; 2],
    ) -> Result<Vec<Tensor>> {
        let place =
            |all: &[Tensor]| all.iter().map(|one| self.place(one)).collect::<Result<Vec<_>>>();
        let (reads, mut writes) = (place(reads)?, place(writes)?);
        (kernel.run)(scratch, &reads, &mut writes)?;
        writes.iter().map(|tensor| tensor.copied(|store| self.download(store))).collect()
    }
}

impl<E: Engine> Machine for E {
    type Store = Bytes;

    fn lend<T: Value>(self, scratch: &mut [u8]) -> impl DerefMut<Target: Backend<T> + Sized> {
        self.backend(scratch)
    }

    fn packed_len<T: ConvElement, const R: usize>(self, plan: &ConvPlan<T, R>) -> usize {
        plan.packed_len()
    }

    fn upload(self, bytes: &Bytes) -> Result<Bytes> {
        Ok(bytes.clone())
    }

    fn download(self, store: &Bytes) -> Result<Bytes> {
        self.upload(store)
    }
}

/// Lends a back end on the host.
pub trait Engine: Copy + 'static {
    fn backend<T: Value>(self, scratch: &mut [u8]) -> impl DerefMut<Target: Backend<T> + Sized>;
}

impl Engine for Isa {
    fn backend<T: Value>(self, scratch: &mut [u8]) -> impl DerefMut<Target: Backend<T> + Sized> {
        Owned(Cpu::new(scratch).limit_isa(self))
    }
}

/// A back end that is made for one call.
pub struct Owned<B>(pub B);

impl<B> Deref for Owned<B> {
    type Target = B;

    fn deref(&self) -> &B {
        &self.0
    }
}

impl<B> DerefMut for Owned<B> {
    fn deref_mut(&mut self) -> &mut B {
        &mut self.0
    }
}

/// A method of a plan, under its name in a list of layers.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq)]
#[serde(rename_all = "snake_case")]
pub enum Call {
    /// A convolution's weights are packed beforehand.
    Forward,
    /// A convolution in one call, from its plain weights.
    ForwardUnpacked,
    GradInput,
    GradFilter,
    GradBias,
    Argmax,
    GradWithArgmax,
    GradGrad,
    GradGradWithArgmax,
}

/// A tensor's part in a call, under its name in a case.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Eq, PartialOrd, Ord)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Input,
    Filter,
    Bias,
    Output,
    Argmax,
    ArgmaxInSample,
    GradOutput,
    GradInput,
    GradFilter,
    GradBias,
    GradGradInput,
    GradGradOutput,
}

/// An operation with its element type, its input's shape and its weights.
pub struct Layer {
    pub description: Description,
    pub dtype: Dtype,
    pub input_shape: Vec<usize>,
    pub filter: Option<Tensor>,
    pub bias: Option<Tensor>,
}

/// Takes the scratch, the tensors to read and the tensors to write.
type Run<'a, S> = dyn FnMut(&mut [u8], &[Tensor<S>], &mut [Tensor<S>]) -> Result + 'a;

/// One call of a layer, planned and ready to run on the tensors of its [`Layer::signature`].
pub struct Kernel<'a, S = Bytes> {
    output_shape: Vec<usize>,
    pub scratch_len: usize,
    pub run: Box<Run<'a, S>>,
}

impl<'a, S> Kernel<'a, S> {
    fn new(
        output_shape: &[usize],
        scratch_len: usize,
        run: impl FnMut(&mut [u8], &[Tensor<S>], &mut [Tensor<S>]) -> Result + 'a,
    ) -> Self {
        Self { output_shape: output_shape.to_vec(), scratch_len, run: Box::new(run) }
    }
}

/// Evaluates `$make` with `T` as the layer's element and `R` as its rank.
///
/// With `lifted`, that is so for `f32` alone. The other types all run in the highest rank, behind
/// leading axes of size 1, to keep the build short.
macro_rules! instantiate {
    ($layer:expr, floats $(+ $integer:ident)*, lifted, $make:expr) => {
        if $layer.dtype == Dtype::F32 {
            type T = f32;
            instantiate!($layer, [0 1 2 3 4 5 6], $make)
        } else {
            with_dtype!($layer.dtype, floats $(+ $integer)*, T => instantiate!(6, $make))?
        }
    };
    ($layer:expr, floats $(+ $integer:ident)*, ranks $ranks:tt, $make:expr) => {
        with_dtype!($layer.dtype, floats $(+ $integer)*, T => instantiate!($layer, $ranks, $make))?
    };
    ($layer:expr, [$($rank:literal)*], $make:expr) => {
        match $layer.input_shape.len() {
            $($rank => instantiate!($rank, $make),)*
            rank => Err(format!("an input of rank {rank} is not supported here").into()),
        }
    };
    ($rank:literal, $make:expr) => {{
        const R: usize = $rank;
        if T::BUILT { $make } else { Err("STRIDEWISE_DTYPE left this type out".into()) }
    }};
}

impl Layer {
    /// Plans `call`. An argmax has elements of type `I`, and counts from `argmax_from_axis`.
    pub fn kernel<I: Value + ArgmaxIndex, E: Machine>(
        &self,
        call: Call,
        engine: E,
        argmax_from_axis: usize,
    ) -> Result<Kernel<'_, E::Store>> {
        use Call::*;
        match (&self.description, call) {
            (Description::Conv(options), Forward | ForwardUnpacked) => instantiate!(
                self, floats + i8 + i16, ranks [2 3 4 5 6],
                conv::forward::<T, E, R>(self, options, call, engine)
            ),
            (Description::Conv(options), GradInput | GradFilter | GradBias) => instantiate!(
                self, floats, ranks [2 3 4 5 6],
                conv::gradient::<T, E, R>(self, options, call, engine)
            ),
            (Description::MaxPool(options), Forward | Argmax) => instantiate!(
                self,
                floats + i8 + u8 + i16 + i32,
                lifted,
                pool::max::<T, I, E, R>(self, options, argmax_from_axis, engine)
            ),
            (
                Description::MaxPool(options),
                GradInput | GradWithArgmax | GradGrad | GradGradWithArgmax,
            ) => instantiate!(
                self,
                floats,
                lifted,
                pool::max_gradient::<T, I, E, R>(self, options, argmax_from_axis, call, engine)
            ),
            (Description::AvgPool(options), Forward) => instantiate!(
                self,
                floats + i8 + u8 + i16 + i32,
                lifted,
                pool::avg::<T, E, R>(self, options, engine)
            ),
            (Description::AvgPool(options), GradInput) => instantiate!(
                self,
                floats,
                lifted,
                pool::avg_gradient::<T, E, R>(self, options, engine)
            ),
            (Description::Pad(options), Forward | GradInput) => instantiate!(
                self,
                floats + i8 + u8 + i16 + u16 + i32 + u32 + i64 + u64,
                lifted,
                pad::kernel::<T, E, R>(self, options, call, engine)
            ),
            _ => Err("this operation has no such pass".into()),
        }
    }

    /// The tensors that `call` reads besides the weights, and those that it writes, in order.
    pub fn signature(&self, call: Call) -> (&'static [Role], &'static [Role]) {
        use Role::*;
        let is_max_pool = matches!(self.description, Description::MaxPool(_));
        match call {
            Call::Forward | Call::ForwardUnpacked => (&[Input], &[Output]),
            Call::GradInput if is_max_pool => (&[Input, Output, GradOutput], &[GradInput]),
            Call::GradInput => (&[GradOutput], &[GradInput]),
            Call::GradFilter => (&[Input, GradOutput], &[GradFilter]),
            Call::GradBias => (&[GradOutput], &[GradBias]),
            Call::Argmax => (&[Input], &[Output, Argmax]),
            Call::GradWithArgmax => (&[Argmax, GradOutput], &[GradInput]),
            Call::GradGrad => (&[Input, Output, GradGradInput], &[GradGradOutput]),
            Call::GradGradWithArgmax => (&[Argmax, GradGradInput], &[GradGradOutput]),
        }
    }

    /// A tensor of zeros that can play `role` in `kernel`, whose argmax type is `I`.
    pub fn tensor<I: Value>(&self, kernel: &Kernel<'_, impl Store>, role: Role) -> Result<Tensor> {
        use Role::*;
        let output_shape =
            &kernel.output_shape[kernel.output_shape.len() - self.input_shape.len()..];
        match (role, &self.description) {
            (Input | GradInput | GradGradInput, _) => Tensor::zeros(self.dtype, &self.input_shape),
            (Argmax | ArgmaxInSample, _) => Tensor::zeros(I::DTYPE, output_shape),
            (GradFilter, _) => Tensor::zeros(self.dtype, self.filter()?.shape()),
            (GradBias, Description::Conv(options)) => {
                Tensor::zeros(self.dtype, &[options.output_channels(self.filter()?.shape())?])
            }
            _ => Tensor::zeros(self.dtype, output_shape),
        }
    }

    fn filter(&self) -> Result<&Tensor> {
        Ok(self.filter.as_ref().ok_or("a convolution needs a filter")?)
    }

    /// `entries`, which has one for each axis of the input, [lifted](lift) to rank `R`.
    #[inline(never)]
    fn per_axis<T: Copy, const R: usize>(
        &self,
        name: &str,
        entries: &[T],
        fill: T,
    ) -> Result<[T; R]> {
        let (rank, got) = (self.input_shape.len(), entries.len());
        if got != rank {
            return Err(format!("expected {name} to have {rank} entries, but got {got}").into());
        }
        lift(entries, fill)
    }
}

/// `entries` after as many `fill`s as it takes to make `R`.
fn lift<T: Copy, const R: usize>(entries: &[T], fill: T) -> Result<[T; R]> {
    let mut lifted = [fill; R];
    let added = R.checked_sub(entries.len()).ok_or("a tensor has too many axes")?;
    lifted[added..].copy_from_slice(entries);
    Ok(lifted)
}

/// Writes the name of a variant as the files spell it: `GradInput` as `grad_input`.
fn snake_case(variant: &dyn fmt::Debug, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    format!("{variant:?}").char_indices().try_for_each(|(at, letter)| {
        let gap = if at > 0 && letter.is_uppercase() { "_" } else { "" };
        write!(f, "{gap}{}", letter.to_lowercase())
    })
}

macro_rules! display_in_snake_case {
    ($($type:ty),*) => {$(
        impl fmt::Display for $type {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                snake_case(self, f)
            }
        }
    )*};
}

display_in_snake_case!(Call, Role, Dtype);
