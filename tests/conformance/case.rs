//! One case: its tensors, the calls that it leads to, and the comparison of their results.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::ops::DerefMut;
use std::path::{Path, PathBuf};
use std::{env, fs};

use serde::Deserialize;
use serde_json::Map;
use stridewise::{ArgmaxIndex, Backend, Element, Isa, Reference};

use crate::layer::description::Description;
use crate::layer::tensor::{Bytes, Dtype, Tensor, Value, with_dtype};
use crate::layer::{self, Call, Engine, Layer, Machine, Owned, Result, Role};

/// How far a float may be off, as a share of the largest finite magnitude in its tensor.
const TOLERANCE: f64 = 1e-4;

/// What the outputs and the scratch are filled with, and how far past a cache line the scratch
/// starts. `0xFF` makes NaNs; the second byte shows an unwritten element that the first would match.
const POISONS: [(u8, usize); 2] = [(0xFF, 0), (0x5A, 1)];

type Tensors = BTreeMap<Role, Tensor>;

#[derive(Deserialize)]
struct Line {
    given: Tensors,
    expect: Tensors,
    #[serde(flatten)]
    keys: Map<String, serde_json::Value>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct JsonTensor {
    dtype: Dtype,
    shape: Vec<usize>,
    data: Vec<serde_json::Value>,
}

impl JsonTensor {
    fn parse(&self) -> Result<Tensor> {
        let len = self.shape.iter().fold(1_usize, |len, &size| len.saturating_mul(size));
        if len != self.data.len() {
            let got = self.data.len();
            return Err(format!("a shape of {:?} has {len} values, not {got}", self.shape).into());
        }
        let mut tensor = Tensor::zeros(self.dtype, &self.shape)?;
        with_dtype!(self.dtype, any, T => {
            for (value, json) in tensor.values_mut().iter_mut().zip(&self.data) {
                *value = T::parse(json)?;
            }
        })?;
        Ok(tensor)
    }
}

impl<'de> Deserialize<'de> for Tensor {
    fn deserialize<D: serde::Deserializer<'de>>(json: D) -> std::result::Result<Self, D::Error> {
        JsonTensor::deserialize(json)?.parse().map_err(serde::de::Error::custom)
    }
}

/// The directory that `STRIDEWISE_CASES` names, or else that of the cases beside this file.
pub fn directory() -> PathBuf {
    let own = || PathBuf::from("tests/conformance/cases");
    env::var_os("STRIDEWISE_CASES").map_or_else(own, PathBuf::from)
}

/// Every case in `directory`, each after its place and its id.
pub fn read_directory(directory: &Path) -> Result<Vec<(String, String)>> {
    let name = directory.display();
    let entries = fs::read_dir(directory).map_err(|error| format!("{name}: {error}"))?;
    let mut paths = entries.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "jsonl"));
    paths.sort();

    let mut cases = Vec::new();
    for path in paths {
        for (place, line) in layer::read_lines(&path)? {
            let json: serde_json::Value = serde_json::from_str(&line).unwrap_or_default();
            cases.push((format!("{place} ({})", json["id"].as_str().unwrap_or("no id")), line));
        }
    }
    if cases.is_empty() { Err(format!("{name} holds no cases").into()) } else { Ok(cases) }
}

impl Engine for Reference {
    fn backend<T: Value>(self, _: &mut [u8]) -> impl DerefMut<Target: Backend<T> + Sized> {
        Owned(self)
    }
}

pub struct Case {
    layer: Layer,
    given: Tensors,
    expect: Tensors,
}

impl Case {
    pub fn parse(line: &str) -> Result<Self> {
        let Line { mut given, expect, mut keys } = serde_json::from_str(line)?;
        keys.retain(|key, _| !["id", "source", "report", "fault"].contains(&key.as_str()));
        let description = Description::parse(keys)?;
        let is_conv = matches!(description, Description::Conv(_));
        let [filter, bias] =
            [Role::Filter, Role::Bias].map(|role| is_conv.then(|| given.remove(&role)).flatten());
        let input = given.get(&Role::Input).ok_or("`given` has no `input`")?;
        let (dtype, input_shape) = (input.dtype(), input.shape().to_vec());
        let layer = Layer { description, dtype, input_shape, filter, bias };
        let case = Self { layer, given, expect };
        case.check_roles()?;
        Ok(case)
    }

    /// Runs the case on the reference and on every instruction set.
    pub fn check(&self) -> Result {
        // The reference takes no packed weights.
        let is_conv = matches!(self.layer.description, Description::Conv(_));
        let unpacked = self.calls().iter().filter(|&&call| !is_conv || call != Call::Forward);
        self.check_on(Reference, &unpacked.copied().collect::<Vec<_>>())
            .map_err(at("reference"))?;
        Isa::available().try_for_each(|isa| self.check_on(isa, self.calls()).map_err(at(isa)))
    }

    /// The calls that the operation has, the forward ones first.
    pub fn calls(&self) -> &'static [Call] {
        use Call::*;
        match self.layer.description {
            Description::Conv(_) => &[ForwardUnpacked, Forward, GradInput, GradFilter, GradBias],
            Description::MaxPool(_) => {
                &[Forward, Argmax, GradInput, GradWithArgmax, GradGrad, GradGradWithArgmax]
            }
            Description::AvgPool(_) | Description::Pad(_) => &[Forward, GradInput],
        }
    }

    /// Refuses a tensor that no call would look at.
    fn check_roles(&self) -> Result {
        let signatures = || self.calls().iter().map(|&call| self.layer.signature(call));
        for &role in self.given.keys() {
            let read = signatures().any(|(reads, _)| reads.contains(&role));
            if !read || matches!(role, Role::Output | Role::Argmax) {
                return Err(format!("this operation is not given `{role}`").into());
            }
        }
        for &role in self.expect.keys() {
            let written = if role == Role::ArgmaxInSample { Role::Argmax } else { role };
            if !signatures().any(|(_, writes)| writes.contains(&written)) {
                return Err(format!("this operation does not compute `{role}`").into());
            }
        }
        if self.expect.is_empty() { Err("`expect` is empty".into()) } else { Ok(()) }
    }

    pub fn check_on(&self, engine: impl Machine, calls: &[Call]) -> Result {
        self.check_calls::<u32>(engine, calls, Role::Argmax)?;
        if calls.contains(&Call::Argmax) {
            self.check_calls::<i64>(engine, calls, Role::Argmax).map_err(at("i64 indices"))?;
        }
        if self.expect.contains_key(&Role::ArgmaxInSample) {
            let role = Role::ArgmaxInSample;
            self.check_calls::<u32>(engine, calls, role).map_err(at(role))?;
            self.check_calls::<i64>(engine, calls, role).map_err(at(role))?;
        }
        Ok(())
    }

    /// Runs the forward calls, and each gradient that is expected. `argmax` is the kind of index.
    fn check_calls<I: Value + ArgmaxIndex>(
        &self,
        engine: impl Machine,
        calls: &[Call],
        argmax: Role,
    ) -> Result {
        let mut known = self.given.clone();
        for &call in calls {
            let result = self.layer.signature(call).1[0];
            if result == Role::Output || self.expect.contains_key(&result) {
                self.check_call::<I>(engine, call, argmax, &mut known).map_err(at(call))?;
            }
        }
        Ok(())
    }

    /// Runs `call` on tensors from `known`, compares what it writes, and adds that to `known`.
    fn check_call<I: Value + ArgmaxIndex>(
        &self,
        engine: impl Machine,
        call: Call,
        argmax: Role,
        known: &mut Tensors,
    ) -> Result {
        let from_axis = usize::from(argmax == Role::ArgmaxInSample);
        let mut kernel = self.layer.kernel::<I, _>(call, engine, from_axis)?;
        let (reads, writes) = self.layer.signature(call);
        let find = |&role| {
            let tensor = known.get(&role).ok_or(format!("`given` has no `{role}`"))?;
            check_shapes(&self.layer.tensor::<I>(&kernel, role)?, tensor).map_err(at(role))?;
            Ok(tensor.clone())
        };
        let inputs = reads.iter().map(find).collect::<Result<Vec<_>>>()?;
        let outputs = writes.iter().map(|&role| self.layer.tensor::<I>(&kernel, role));
        let mut outputs = outputs.collect::<Result<Vec<_>>>()?;

        let mut earlier: Option<Vec<Tensor>> = None;
        for (poison, offset) in POISONS {
            let mut scratch = Bytes::filled(poison, offset + kernel.scratch_len)?;
            outputs.iter_mut().for_each(|output| output.values_mut().fill(poison));
            outputs = engine.run(&mut kernel, &mut scratch[offset..], [&inputs, &outputs])?;
            for (&role, output) in writes.iter().zip(&outputs) {
                let role = if role == Role::Argmax { argmax } else { role };
                if let Some(expected) = self.expect.get(&role) {
                    compare(expected, output, role == argmax).map_err(at(role))?;
                }
            }
            earlier
                .replace(outputs.clone())
                .map_or(Ok(()), |earlier| same_bits(&earlier, &outputs))?;
        }
        known.extend(writes.iter().copied().zip(outputs));
        Ok(())
    }
}

/// Refuses two runs of a call that differ.
pub fn same_bits(first: &[Tensor], second: &[Tensor]) -> Result {
    let same = first.iter().zip(second).all(|(a, b)| a.values::<u8>() == b.values::<u8>());
    if same { Ok(()) } else { Err("a second run gave other bits".into()) }
}

/// Says where an error arose.
pub fn at(
    place: impl Display,
) -> impl FnOnce(Box<dyn std::error::Error>) -> Box<dyn std::error::Error> {
    move |error| format!("{place}: {error}").into()
}

/// A number that is exact for every element type.
#[derive(Clone, Copy, PartialEq)]
enum Number {
    Integer(i128),
    Float(f64),
}

impl Display for Number {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Integer(value) => value.fmt(f),
            Self::Float(value) => write!(f, "{value:?}"),
        }
    }
}

fn numbers(tensor: &Tensor) -> Result<Vec<Number>> {
    let dtype = tensor.dtype();
    if dtype.is_float() {
        with_dtype!(dtype, floats, T => {
            tensor.values::<T>().iter().map(|value| Number::Float(value.to_f64())).collect()
        })
    } else {
        with_dtype!(dtype, [i8, u8, i16, u16, i32, u32, i64, u64], T => {
            tensor.values::<T>().iter().map(|&value| Number::Integer(value.into())).collect()
        })
    }
}

fn check_shapes(expected: &Tensor, got: &Tensor) -> Result {
    match (expected.shape(), got.shape()) {
        (expected, got) if expected == got => Ok(()),
        (expected, got) => Err(format!("expected a shape of {expected:?}, but got {got:?}").into()),
    }
}

/// Indices may be of any integer type; other tensors must be of the expected one.
pub fn compare(expected: &Tensor, got: &Tensor, indices: bool) -> Result {
    check_shapes(expected, got)?;
    if expected.dtype() != got.dtype() && !indices {
        return Err(format!("expected {}, but got {}", expected.dtype(), got.dtype()).into());
    }
    let expected = numbers(expected)?;
    let largest = expected.iter().fold(0.0, |largest, number| match number {
        Number::Float(value) if value.is_finite() => value.abs().max(largest),
        _ => largest,
    });
    for (index, (expected, got)) in expected.into_iter().zip(numbers(got)?).enumerate() {
        let close = matches!((expected, got), (Number::Float(a), Number::Float(b))
            if (a - b).abs() <= TOLERANCE * largest || a.is_nan() && b.is_nan());
        if !close && expected != got {
            return Err(format!("expected {expected} at {index}, but got {got}").into());
        }
    }
    Ok(())
}
