//! What the lowering of an operator reads and adds to.

use std::rc::Rc;

use stridewise::Affine;

use super::dilation::Batched;
use super::tensor;
use crate::file::{Model, Operator, Tensor};
use crate::graph::{Access, Code, Data, Graph, Kind, Origin, Step, Value};
use crate::names::quoted;
use crate::table::{Scalar, Table};
use crate::{MAX_FILE_LEN, Result};

/// The most elements of a tensor that is computed at import, and of one that holds parameters.
pub const MAX_FOLDED: usize = 1024;

/// What a tensor of the file has become.
#[derive(Clone)]
pub enum Lowered {
    Value(Value),
    Batched(Rc<Batched>),
}

impl Lowered {
    pub fn shape(&self) -> &[usize] {
        match self {
            Self::Value(value) => &value.shape,
            Self::Batched(batched) => &batched.shape,
        }
    }
}

pub struct State<'a> {
    model: &'a Model<'a>,
    tensors: Vec<Option<Lowered>>,
    /// The bytes of constants so far. Shared buffers make them more than the file has.
    constants_len: usize,
    /// The convolution to pad the input of beforehand.
    pub padded: Option<usize>,
    pub graph: Graph,
}

impl<'a> State<'a> {
    pub fn new(model: &'a Model<'a>, padded: Option<usize>) -> Self {
        let tensors = vec![None; model.tensors.len()];
        Self { model, tensors, constants_len: 0, padded, graph: Graph::default() }
    }

    pub fn model_input(&mut self, index: usize) -> Result<Value> {
        let tensor = &self.model.tensors[index];
        require!(self.tensors[index].is_none(), "it is listed twice");
        let kind = tensor::kind(tensor)?;
        let value =
            self.buffer(kind, tensor::affine(tensor, kind)?, tensor::input_shape(tensor)?)?;
        self.tensors[index] = Some(Lowered::Value(value.clone()));
        Ok(value)
    }

    pub fn value(&mut self, index: usize) -> Result<Value> {
        match self.lowered(index)? {
            Lowered::Value(value) => Ok(value),
            Lowered::Batched(_) => refuse!("{}", Batched::ONLY_USE),
        }
    }

    /// A new tensor in the arena.
    pub fn buffer(&mut self, kind: Kind, affine: Affine, shape: Vec<usize>) -> Result<Value> {
        require!(!kind.is_wide(), "{kind} is supported only for constants and shapes");
        let len = tensor::byte_len(kind, &shape)?;
        require!(len > 0, "{kind}{shape:?} is empty, which is not supported");
        self.graph.buffers.push(len);
        Ok(Value { kind, shape, affine, data: Data::Buffer(self.graph.buffers.len() - 1) })
    }

    /// Counts `len` more bytes of constants.
    pub fn spend(&mut self, len: usize) -> Result<()> {
        self.constants_len += len;
        require!(
            self.constants_len <= MAX_FILE_LEN,
            "the weights and tables are past the limit of {MAX_FILE_LEN} bytes"
        );
        Ok(())
    }

    fn lowered(&mut self, index: usize) -> Result<Lowered> {
        if let Some(lowered) = &self.tensors[index] {
            return Ok(lowered.clone());
        }
        let tensor = &self.model.tensors[index];
        let (kind, shape, bytes) = self.constant(tensor)?;
        let affine = about(tensor, tensor::affine(tensor, kind))?;
        Ok(Lowered::Value(Value { kind, shape, affine, data: Data::Constant(bytes) }))
    }

    pub fn constant(&mut self, tensor: &Tensor) -> Result<(Kind, Vec<usize>, Rc<[u8]>)> {
        let kind = about(tensor, tensor::kind(tensor))?;
        let shape = about(tensor, tensor::constant_shape(tensor, kind))?;
        self.spend(tensor.data.len())?;
        Ok((kind, shape, tensor.data.into()))
    }
}

/// Names `tensor` in an error.
pub fn about<T>(tensor: &Tensor, result: Result<T>) -> Result<T> {
    result.map_err(|error| error.at(format!("tensor {}", quoted(&tensor.name))))
}

/// An operator that is being lowered.
pub struct Node<'s, 'a> {
    pub state: &'s mut State<'a>,
    pub operator: &'a Operator<'a>,
    pub origin: Origin,
}

impl<'a> Node<'_, 'a> {
    pub fn options(&self, member: u8) -> Table<'a> {
        self.operator.options(member)
    }

    pub fn has_input(&self, position: usize) -> bool {
        self.input_index(position).is_ok()
    }

    /// An input, even between `SPACE_TO_BATCH_ND` and `BATCH_TO_SPACE_ND`.
    pub fn lowered(&mut self, position: usize) -> Result<Lowered> {
        self.state.lowered(self.input_index(position)?)
    }

    pub fn input(&mut self, position: usize) -> Result<Value> {
        self.state.value(self.input_index(position)?)
    }

    /// What the file says of an input that has to be a constant of its own.
    pub fn weights(&self, position: usize) -> Result<&'a Tensor<'a>> {
        let tensor = &self.state.model.tensors[self.input_index(position)?];
        require!(!tensor.data.is_empty(), "its weights {} are no constant", quoted(&tensor.name));
        Ok(tensor)
    }

    /// An input that holds sizes or indices. They saturate at 32 bits.
    pub fn integers(&mut self, position: usize) -> Result<Vec<i64>> {
        let value = self.input(position)?;
        let wide = match (value.kind, value.constant()) {
            (_, Some(_)) if value.len() > MAX_FOLDED => refuse!("input {position} is too long"),
            (Kind::I32, Some(bytes)) => i32::decode_all(bytes).into_iter().map(i64::from).collect(),
            (Kind::I64, Some(bytes)) => i64::decode_all(bytes),
            _ => refuse!("input {position} is {value}, but only constant integers are supported"),
        };
        Ok(wide.into_iter().map(|number| number.clamp(i32::MIN.into(), i32::MAX.into())).collect())
    }

    /// An input that holds `len` integers.
    pub fn exactly(&mut self, position: usize, len: usize) -> Result<Vec<i64>> {
        let integers = self.integers(position)?;
        let got = integers.len();
        require!(got == len, "expected input {position} to hold {len} integers, but got {got}");
        Ok(integers)
    }

    /// The type, the scale and the zero point that the file gives the output.
    pub fn output_type(&self) -> Result<(Kind, Affine)> {
        let tensor = self.output_tensor();
        let kind = tensor::kind(tensor)?;
        Ok((kind, tensor::affine(tensor, kind)?))
    }

    /// The output's scale and zero point, once it is known to have the type of `input`.
    pub fn output_affine(&self, input: &Value) -> Result<Affine> {
        let (kind, affine) = self.output_type()?;
        require!(kind == input.kind, "from {} to {kind} is not supported", input.kind);
        Ok(affine)
    }

    /// Refuses an operator that only moves integers, if their meaning changes on the way.
    pub fn check_unscaled(&self, input: &Value) -> Result<()> {
        let (from, to) = (input.affine, self.output_affine(input)?);
        require!(
            from.zero_point == to.zero_point && (from.scale / to.scale - 1.0).abs() < 1e-4,
            "it cannot rescale, but an input has {from:?} and the output {to:?}"
        );
        Ok(())
    }

    /// A new tensor for the output, with the type of `input`.
    pub fn output_like(&mut self, input: &Value, shape: &[usize]) -> Result<Value> {
        let affine = self.output_affine(input)?;
        self.state.buffer(input.kind, affine, shape.to_vec())
    }

    /// Adds a step that reads `input` and writes `output`, which it returns.
    pub fn unary(
        &mut self,
        stem: &'static str,
        access: Access,
        input: Value,
        output: Value,
        code: Code,
    ) -> Result<Value> {
        require!(input.buffer().is_some(), "its input is a constant, which is not supported");
        self.step(stem, access, vec![("input".to_owned(), input)], output, code)
    }

    /// Adds a step that changes `input` into the output.
    pub fn in_place(&mut self, stem: &'static str, input: Value, code: Code) -> Result<Value> {
        let output = self.output_like(&input, &input.shape)?;
        self.unary(stem, Access::InPlace, input, output, code)
    }

    pub fn step(
        &mut self,
        stem: &'static str,
        access: Access,
        inputs: Vec<(String, Value)>,
        output: Value,
        code: Code,
    ) -> Result<Value> {
        let origin = self.origin.clone();
        self.state.graph.steps.push(Step {
            stem,
            origin,
            access,
            inputs,
            output: output.clone(),
            code,
        });
        Ok(output)
    }

    /// Gives the operator's output its value.
    pub fn define(&mut self, lowered: Lowered) -> Result<()> {
        let outputs = &self.operator.outputs;
        require!(outputs.len() == 1, "expected one output, but got {}", outputs.len());
        tensor::check_shape(self.output_tensor(), lowered.shape())?;
        let before = self.state.tensors[outputs[0]].replace(lowered);
        require!(before.is_none(), "that tensor is written twice");
        Ok(())
    }

    fn input_index(&self, position: usize) -> Result<usize> {
        let Some(&Some(index)) = self.operator.inputs.get(position) else {
            refuse!("input {position} is missing")
        };
        Ok(index)
    }

    fn output_tensor(&self) -> &'a Tensor<'a> {
        &self.state.model.tensors[self.operator.outputs[0]]
    }
}

/// `value` with the name that a step's code has for it.
pub fn named(name: &str, value: Value) -> (String, Value) {
    (if value.buffer().is_some() { name.to_owned() } else { name.to_uppercase() }, value)
}

/// Refuses a type that the computing operators do not take.
pub fn check_computable(value: &Value) -> Result<()> {
    let kind = value.kind;
    require!(
        matches!(kind, Kind::F32 | Kind::I8 | Kind::I16),
        "the type {kind} is not supported here: convert the model to i8, i16 or f32"
    );
    Ok(())
}

/// The shape of an image or a filter.
pub fn rank_4(shape: &[usize]) -> Result<[usize; 4]> {
    let Ok(shape) = shape.try_into() else { refuse!("expected four axes, but got {shape:?}") };
    Ok(shape)
}
