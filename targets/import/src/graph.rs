//! A model as steps of Rust code that read and write buffers.

use std::fmt;
use std::rc::Rc;

use stridewise::Affine;

use crate::strips::Rows;

/// The type of a tensor's elements. The wide integers are for constants only.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    F32,
    I8,
    U8,
    I16,
    I32,
    I64,
}

impl Kind {
    pub fn size(self) -> usize {
        match self {
            Self::I8 | Self::U8 => 1,
            Self::I16 => 2,
            Self::F32 | Self::I32 => 4,
            Self::I64 => 8,
        }
    }

    /// The lowest and the highest value of a quantized type.
    pub fn range(self) -> Option<[i32; 2]> {
        match self {
            Self::I8 => Some([-128, 127]),
            Self::U8 => Some([0, 255]),
            Self::I16 => Some([-32768, 32767]),
            Self::F32 | Self::I32 | Self::I64 => None,
        }
    }

    pub fn is_wide(self) -> bool {
        matches!(self, Self::I32 | Self::I64)
    }
}

/// The Rust type.
impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

#[derive(Clone)]
pub struct Value {
    pub kind: Kind,
    pub shape: Vec<usize>,
    /// A scale of 1 unless the kind is quantized.
    pub affine: Affine,
    pub data: Data,
}

#[derive(Clone)]
pub enum Data {
    /// Little-endian bytes that are known at import.
    Constant(Rc<[u8]>),
    /// An index into [`Graph::buffers`]. Tensors that are reshapes of each other share one.
    Buffer(usize),
}

impl Value {
    pub fn len(&self) -> usize {
        self.shape.iter().product()
    }

    /// The bytes of one row of an image.
    pub fn row_len(&self) -> usize {
        self.kind.size() * self.shape[2..].iter().product::<usize>()
    }

    pub fn buffer(&self) -> Option<usize> {
        match self.data {
            Data::Buffer(index) => Some(index),
            Data::Constant(_) => None,
        }
    }

    pub fn constant(&self) -> Option<&Rc<[u8]>> {
        match &self.data {
            Data::Constant(bytes) => Some(bytes),
            Data::Buffer(_) => None,
        }
    }

    /// The Rust expression for its scale and zero point.
    pub fn affine_code(&self) -> String {
        affine_code(self.affine)
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{:?}", self.kind, self.shape)
    }
}

pub fn affine_code(Affine { scale, zero_point }: Affine) -> String {
    format!("Affine::new({scale:?}, {zero_point})")
}

/// The Rust expression for a float.
pub fn float_code(value: f32) -> String {
    match value {
        f32::INFINITY => "f32::INFINITY".to_owned(),
        f32::NEG_INFINITY => "f32::NEG_INFINITY".to_owned(),
        _ if value.is_nan() => "f32::NAN".to_owned(),
        _ => format!("{value:?}"),
    }
}

#[derive(Default)]
pub struct Graph {
    /// The bytes of each tensor that exists at run time.
    pub buffers: Vec<usize>,
    pub steps: Vec<Step>,
    pub inputs: Vec<Port>,
    pub outputs: Vec<Port>,
}

/// An input or an output, which is in a buffer.
pub struct Port {
    /// Its name in the file, quoted.
    pub label: String,
    pub value: Value,
}

/// An operator of the file.
#[derive(Clone)]
pub struct Origin {
    pub index: usize,
    pub operator: String,
    /// The name of its output, quoted.
    pub label: String,
}

pub struct Step {
    /// What it does, in one word that no other step of its operator has.
    pub stem: &'static str,
    pub origin: Origin,
    pub access: Access,
    /// Each with the name that the code has for it: in capitals if it is a constant.
    pub inputs: Vec<(String, Value)>,
    pub output: Value,
    pub code: Code,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    /// It reads its inputs, and writes `output`.
    Separate,
    /// It finds its first input in `output`, and changes it there.
    InPlace,
    /// It has one input, and also takes the `scratch` of its `PLAN`, which for integers names a
    /// `SCRATCH_GOAL`. Its tables become `PACKED`.
    Convolution,
}

#[derive(Clone, Default)]
pub struct Code {
    pub tables: Vec<Array>,
    /// Rust items, which may name the tables.
    pub items: String,
    /// Rust statements, which may name the items, the inputs and `output`.
    pub call: String,
    /// Those of a convolution that can also run in strips, in less memory.
    pub rows: Option<Rows>,
}

impl Code {
    pub fn new(items: impl Into<String>, call: impl Into<String>) -> Self {
        Self { items: items.into(), call: call.into(), ..Self::default() }
    }

    pub fn call(call: impl Into<String>) -> Self {
        Self::new("", call)
    }

    pub fn with(mut self, table: Array) -> Self {
        self.tables.push(table);
        self
    }
}

/// A constant that the module includes from a file.
#[derive(Clone)]
pub struct Array {
    pub name: String,
    /// The Rust type of its elements.
    pub element: String,
    pub len: usize,
    pub bytes: Rc<[u8]>,
}

impl Array {
    pub fn new(name: &str, kind: Kind, bytes: Rc<[u8]>) -> Self {
        let len = bytes.len() / kind.size();
        Self { name: name.to_owned(), element: kind.to_string(), len, bytes }
    }

    /// `encode` is the element's `to_le_bytes`.
    pub fn of<T: Copy, const N: usize>(name: &str, values: &[T], encode: fn(T) -> [u8; N]) -> Self {
        Self {
            name: name.to_owned(),
            element: std::any::type_name::<T>().to_owned(),
            len: values.len(),
            bytes: values.iter().copied().flat_map(encode).collect(),
        }
    }
}
