//! What the importer reads and refuses. `.ci/models` builds the modules, and checks their outputs.

mod modules;
mod refusals;
mod writer;

use std::fs;

use stridewise_import::Import;
use writer::{INT8, Model};

const ADD: i32 = 0;
const CONV_2D: i32 = 3;
const RELU6: i32 = 21;
const RESHAPE: i32 = 22;
const NO_OPTIONS: (u8, &[i32]) = (0, &[]);

/// A file that `make_models.py` converted.
fn converted(name: &str) -> Vec<u8> {
    fs::read(format!("{}/tests/{name}.tflite", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

fn source(bytes: Vec<u8>) -> String {
    Import::from_bytes(bytes).module().unwrap().source().to_owned()
}

/// Adds a 1×1 convolution. Its filter and its output are the last tensors.
fn pointwise(model: &mut Model, input: i32, [from, to]: [i32; 2]) -> i32 {
    let filter = model.tensor(INT8, &[to, 1, 1, from], &vec![1; (from * to) as usize]);
    model.apply(CONV_2D, &[input, filter, -1], (1, &[0, 1, 1]))
}

/// The input, the filter and the output are the tensors 0, 1 and 2.
fn one_convolution() -> Model {
    let mut model = Model::new(INT8, &[1, 4, 4, 2]);
    pointwise(&mut model, 0, [2, 3]);
    model
}
