//! What an imported module says about itself.

use core::ops::Range;

use bytemuck::Pod;
use stridewise::Affine;

use crate::Error;

/// An imported model, for code that reports on models or runs any of them.
///
/// A firmware that only calls the module's `run` does not link this.
#[derive(Clone, Copy, Debug)]
pub struct Model {
    /// The tensors to fill before each run.
    pub inputs: &'static [Port],
    /// The tensors that a run leaves.
    pub outputs: &'static [Port],
    /// The steps of a run, in order.
    pub layers: &'static [Layer],
    /// The bytes of arena that a run needs.
    pub arena_len: usize,
    /// Runs every layer.
    pub run: fn(&mut [u8]) -> Result<(), Error>,
}

/// An input or an output of a model.
#[derive(Clone, Debug, PartialEq)]
pub struct Port {
    /// The type of its elements.
    pub kind: Kind,
    /// The size of each axis.
    pub shape: &'static [usize],
    /// What its integers mean. Floats have a scale of 1.
    pub affine: Affine,
    /// Where it lies in the arena.
    pub bytes: Range<usize>,
}

/// The type of a [`Port`]'s elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// `f32`
    F32,
    /// `i8`
    I8,
    /// `u8`
    U8,
    /// `i16`
    I16,
}

/// A step of a model, and the memory that it takes on the build target.
#[derive(Clone, Debug)]
pub struct Layer {
    /// What it does and the number of its operator in the file, such as `conv_3`.
    pub name: &'static str,
    /// The bytes of its scratch and of every tensor that is alive while it runs.
    pub ram: usize,
    /// The bytes of its weights and tables, without code.
    pub flash: usize,
    /// Where its scratch lies in the arena.
    pub scratch: Range<usize>,
    /// Runs it on the arena, after the layers before it.
    pub run: fn(&mut [u8]) -> Result<(), Error>,
}

impl Layer {
    /// The bytes of arena that `layers` need, if their tensors alone take `tensors`.
    pub const fn arena_len(mut layers: &[Self], tensors: usize) -> usize {
        let mut len = tensors;
        while let [layer, rest @ ..] = layers {
            len = if layer.scratch.end > len { layer.scratch.end } else { len };
            layers = rest;
        }
        len
    }
}

/// The array that these little-endian bytes spell. If the sizes differ, the build fails.
///
/// ```
/// const BIAS: [i16; 2] = stridewise_ops::from_bytes([1, 0, 0, 1]);
/// assert_eq!(BIAS, [1, 256]);
/// ```
pub const fn from_bytes<T: Pod, const N: usize>(bytes: [u8; N]) -> T {
    const { assert!(cfg!(target_endian = "little"), "imported weights are little-endian") };
    bytemuck::must_cast(bytes)
}
