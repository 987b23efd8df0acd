//! Runs a layer that a line of JSON describes, with shapes that are known only at run time.
//!
//! The line is a layer to time, which has shapes, or a conformance case, which has tensors. Each
//! pass runs on `Cpu`, with poisoned outputs and exactly the scratch that the plan asks for. It must
//! agree with `Reference`, and with whatever the case expects.

mod conv;
mod keys;
mod pad;
mod pool;
mod trial;

use core::fmt;

use stridewise::Error;

use crate::json::Json;
use crate::memory::Arena;
use keys::Keys;
use trial::Tensors;

/// A pass that is about to run on `Cpu`.
pub struct Call<'a> {
    pub name: &'static str,
    pub scratch_len: usize,
    pub packed_len: usize,
    /// Makes the call, and nothing else.
    pub work: &'a mut dyn FnMut(),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Passes {
    /// With packed weights, and aligned tensors.
    Forward,
    /// The same, and of an `f32` convolution the one-call path and the two large gradients.
    Training,
    /// With tensors that have only the alignment of their elements.
    All,
}

pub struct Layer<'a> {
    keys: Keys<'a>,
    tensors: Tensors<'a>,
    passes: Passes,
    /// Does each call's work, at least once.
    meter: &'a mut dyn FnMut(Call),
    /// Whether these bytes, which a pass wrote, are known to agree with the reference.
    pub is_known: &'a dyn Fn(&[u8]) -> bool,
}

impl<'a> Layer<'a> {
    pub fn new(
        line: &'a str,
        arena: Arena<'a>,
        passes: Passes,
        meter: &'a mut dyn FnMut(Call),
    ) -> Self {
        let keys = Keys(Json(line));
        Self {
            keys,
            tensors: Tensors::new(keys, arena, passes),
            passes,
            meter,
            is_known: &|_| false,
        }
    }

    /// The rank of the input.
    pub fn rank(&self) -> usize {
        self.keys.0.get(self.keys.input_shape()).map_or(0, |shape| shape.scalars().count())
    }

    /// Runs a layer of `f32`, `i8` or `i16` whose input has rank `R`.
    pub fn run<const R: usize>(mut self) -> Result<'a> {
        self.keys.check_known()?;
        let layer = &mut self;
        let dtype = layer.keys.text(layer.keys.either("dtype", "given.input.dtype"))?;
        match (layer.keys.text("op")?, dtype) {
            ("conv" | "conv_transpose", "f32") => conv::float::<R>(layer),
            ("conv" | "conv_transpose", "i8") => conv::forward::<i8, R>(layer).map(drop),
            ("conv" | "conv_transpose", "i16") => conv::forward::<i16, R>(layer).map(drop),
            ("max_pool", "f32") => pool::max_float::<R>(layer),
            ("max_pool", "i8") => pool::max::<i8, R>(layer).map(drop),
            ("max_pool", "i16") => pool::max::<i16, R>(layer).map(drop),
            ("avg_pool", "f32") => pool::avg_float::<R>(layer),
            ("avg_pool", "i8") => pool::avg::<i8, R>(layer).map(drop),
            ("avg_pool", "i16") => pool::avg::<i16, R>(layer).map(drop),
            ("pad", "f32") => pad::run::<f32, R>(layer),
            ("pad", "i8") => pad::run::<i8, R>(layer),
            ("pad", "i16") => pad::run::<i16, R>(layer),
            (_, "f32" | "i8" | "i16") => Err(Failure::Value("op")),
            _ => Err(Failure::Value("dtype")),
        }
    }
}

pub type Result<'a, T = ()> = core::result::Result<T, Failure<'a>>;

pub enum Failure<'a> {
    UnknownKey(&'a str),
    /// This key is missing, or its value is bad.
    Value(&'a str),
    Rank(usize),
    OutOfMemory,
    Refused(Error),
    Differs {
        pass: &'static str,
        from: &'static str,
        index: usize,
    },
}

impl From<Error> for Failure<'_> {
    fn from(error: Error) -> Self {
        Self::Refused(error)
    }
}

impl fmt::Display for Failure<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::UnknownKey(key) => write!(f, "unknown key `{key}`"),
            Self::Value(key) => {
                write!(f, "`{key}` is missing, or has a value that is not supported")
            }
            Self::Rank(rank) => write!(f, "an input of rank {rank} is not supported here"),
            Self::OutOfMemory => f.write_str("the tensors do not fit in RAM"),
            Self::Refused(error) => error.fmt(f),
            Self::Differs { pass, from, index } => {
                write!(f, "{pass} differs from {from} at element {index}")
            }
        }
    }
}
