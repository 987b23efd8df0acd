//! Writes each layer as a model of its own, and imports that.

#[path = "src/values.rs"]
mod values;
#[expect(dead_code, reason = "the importer's tests write more")]
#[path = "../import/tests/import/writer.rs"]
mod writer;

use stridewise_import::{Error, Import};

use values::{BORDER, FILTER_SCALE, value};
use writer::{FLOAT32, INT8, Model};

fn conv(is_float: bool, input: [i32; 4], is_depthwise: bool, filter: [i32; 4]) -> Model {
    let weights = (0..filter.iter().product::<i32>() as usize).map(value);
    let (element, bytes): (_, Vec<_>) = match is_float {
        true => (FLOAT32, weights.flat_map(|weight| f32::from(weight).to_le_bytes()).collect()),
        false => (INT8, weights.map(i8::cast_unsigned).collect()),
    };
    let mut model = Model::new(element, &input);
    let filter = model.tensor(element, &filter, &bytes);
    model.tensors[filter as usize].scales = vec![FILTER_SCALE];
    let (code, options) = if is_depthwise { (4, 2) } else { (3, 1) };
    model.apply(code, &[0, filter, -1], (options, &[0, 1, 1]));
    model
}

fn pool(is_max: bool, input: [i32; 4], side: i32) -> Model {
    let mut model = Model::new(INT8, &input);
    model.apply(if is_max { 17 } else { 1 }, &[0], (5, &[1, 2, 2, side, side]));
    model
}

fn pad(input: [i32; 4]) -> Model {
    let mut model = Model::new(INT8, &input);
    let border = model.integers(BORDER.map(|pair| pair.map(|size| size as i32)).as_flattened());
    model.tensors[border as usize].shape = vec![4, 2];
    model.apply(34, &[0, border], (0, &[]));
    model
}

fn main() -> Result<(), Error> {
    println!("cargo::rerun-if-changed=build.rs");
    if std::env::var("CARGO_CFG_TARGET_OS").is_ok_and(|os| os == "none") {
        println!("cargo::rustc-link-arg=-Tlink.x");
    }
    let import = |name, model: Model| Import::from_bytes(model.bytes()).build(name);
    macro_rules! conv {
        ($name:ident, $type:ty, $input:expr, $layout:ident $filter:expr) => {
            let (is_float, is_depthwise) = (size_of::<$type>() == 4, stringify!($layout) == "IHWO");
            import(stringify!($name), conv(is_float, $input, is_depthwise, $filter))?
        };
    }
    macro_rules! pool {
        ($name:ident, $builder:ident, $input:expr, $side:expr) => {
            import(stringify!($name), pool(stringify!($builder) == "MaxPool", $input, $side))?
        };
    }
    macro_rules! pad {
        ($name:ident, $input:expr) => {
            import(stringify!($name), pad($input))?
        };
    }
    include!("src/layers.rs");
    Ok(())
}
