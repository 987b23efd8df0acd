//! Activations, and changes of type. Any function of one `i8` becomes a table.

use stridewise::Affine;
use stridewise_ops::Rescale;

use super::node::{Node, check_computable};
use crate::Result;
use crate::graph::{Access, Array, Code, Kind, Value, affine_code, float_code};

/// The real numbers that an activation clamps to.
pub type Bounds = [f32; 2];

const UNBOUNDED: Bounds = [f32::NEG_INFINITY, f32::INFINITY];

/// The activation that an operator's options name.
pub fn fused(code: i8) -> Result<Bounds> {
    match code {
        0 => Ok(UNBOUNDED),
        1 => Ok([0.0, f32::INFINITY]),
        2 => Ok([-1.0, 1.0]),
        3 => Ok([0.0, 6.0]),
        4 => refuse!("the fused activation TANH is not supported"),
        5 => refuse!("the fused activation SIGN_BIT is not supported"),
        _ => refuse!("the fused activation with code {code} is not supported"),
    }
}

/// The two arguments that clamp `value` to `bounds`, unless that would change nothing.
pub fn bounds_code(bounds: Bounds, value: &Value) -> Option<String> {
    let Some(range @ [lowest, highest]) = value.kind.range() else {
        return (bounds != UNBOUNDED).then(|| bounds.map(float_code).join(", "));
    };
    let integer = |real| i32::from(value.affine.integer::<i16>(real)).clamp(lowest, highest);
    let [low, high] = bounds.map(integer);
    ([low, high] != range).then(|| format!("{low}, {high}"))
}

/// Adds a step that clamps `value`, if that can change it.
pub fn clamp(node: &mut Node, value: Value, bounds: Bounds) -> Result<Value> {
    match bounds_code(bounds, &value) {
        Some(bounds) => {
            node.in_place("clamp", value, Code::call(format!("clamp({bounds}, output);")))
        }
        None => Ok(value),
    }
}

pub fn relu(node: &mut Node, bounds: Bounds) -> Result<Value> {
    let input = node.input(0)?;
    check_computable(&input)?;
    if input.affine == node.output_affine(&input)? {
        return clamp(node, input, bounds);
    }
    rescale(node, "relu", input, 1.0, bounds)
}

pub fn leaky_relu(node: &mut Node) -> Result<Value> {
    let (input, alpha) = (node.input(0)?, node.options(75).get::<f32>(0)?);
    check_computable(&input)?;
    require!(alpha.is_finite(), "its alpha is {alpha}");
    if input.kind == Kind::F32 {
        return node.in_place(
            "leaky_relu",
            input,
            Code::call(format!("leaky_relu({alpha:?}, output);")),
        );
    }
    rescale(node, "leaky_relu", input, alpha, UNBOUNDED)
}

/// A leaky ReLU of integers, and then a clamp.
fn rescale(
    node: &mut Node,
    stem: &'static str,
    input: Value,
    alpha: f32,
    bounds: Bounds,
) -> Result<Value> {
    let to = node.output_affine(&input)?;
    if input.kind == Kind::I8 {
        let rescale = Rescale::leaky(input.affine, alpha, to);
        let [low, high] = bounds.map(|real| to.integer::<i8>(real));
        return look_up(node, stem, input, |value| rescale.apply::<_, i8>(value).clamp(low, high));
    }
    let (from, to) = (input.affine_code(), affine_code(to));
    let code = Code::new(
        format!("const RESCALE: Rescale =\n    Rescale::leaky({from}, {alpha:?}, {to});"),
        "output.iter_mut().for_each(|value| *value = RESCALE.apply(*value));",
    );
    let output = node.in_place(stem, input, code)?;
    clamp(node, output, bounds)
}

fn look_up(
    node: &mut Node,
    stem: &'static str,
    input: Value,
    function: impl Fn(i8) -> i8,
) -> Result<Value> {
    let table: Vec<_> = (0..=u8::MAX).map(|index| function(index as i8)).collect();
    let table = Array::of("TABLE", &table, i8::to_le_bytes);
    node.in_place(stem, input, Code::call("look_up(TABLE, output);").with(table))
}

pub fn logistic(node: &mut Node) -> Result<Value> {
    let input = probabilities_of(node)?;
    let Affine { scale, zero_point } = input.affine;
    let call = match input.kind {
        Kind::I8 => {
            let logistic = |value| super::logistic::of(i32::from(value) - zero_point, scale);
            return look_up(node, "logistic", input, logistic);
        }
        Kind::I16 => format!("logistic_i16({scale:?}, output);"),
        _ => "logistic(output);".to_owned(),
    };
    node.in_place("logistic", input, Code::call(call))
}

pub fn softmax(node: &mut Node) -> Result<Value> {
    let (input, beta) = (probabilities_of(node)?, node.options(9).get::<f32>(0)?);
    let (classes, step) = (input.shape.last().copied().unwrap_or(1), beta * input.affine.scale);
    require!(step.is_finite() && beta >= 0.0, "its beta is {beta}");
    let code =
        match input.kind {
            Kind::I8 => {
                let most = f64::from((u32::MAX / classes.max(512) as u32).min(1 << 23));
                let weight =
                    |below: u8| (most * (-f64::from(step) * f64::from(below)).exp()).round() as u32;
                let weights: Vec<_> =
                    (0..=u8::MAX).map(weight).take_while(|&weight| weight > 0).collect();
                Code::call(format!("softmax_i8({classes}, EXPONENTIALS, output)?;"))
                    .with(Array::of("EXPONENTIALS", &weights, u32::to_le_bytes))
            }
            Kind::I16 => Code::call(format!("softmax_i16({classes}, {step:?}, output)?;")),
            _ => Code::call(format!("softmax({classes}, {beta:?}, output)?;")),
        };
    node.in_place("softmax", input, code)
}

/// The input of an operator whose outputs are in `0..=1`, for which each type has one quantization.
fn probabilities_of(node: &mut Node) -> Result<Value> {
    let input = node.input(0)?;
    check_computable(&input)?;
    let (got, expected) = match (node.output_affine(&input)?, input.kind) {
        (got, Kind::I8) => (got, Affine::new(1.0 / 256.0, -128)),
        (got, Kind::I16) => (got, Affine::new(1.0 / 32768.0, 0)),
        _ => return Ok(input),
    };
    require!(
        got.zero_point == expected.zero_point && (got.scale / expected.scale - 1.0).abs() < 1e-3,
        "expected the output to have {expected:?}, but got {got:?}"
    );
    Ok(input)
}

/// `QUANTIZE` and `DEQUANTIZE`.
pub fn convert(node: &mut Node) -> Result<Value> {
    let (input, (kind, affine)) = (node.input(0)?, node.output_type()?);
    require!(
        input.buffer().is_some(),
        "weights that are converted at run time are not supported: convert to integers or to f32"
    );
    let (from, to) = (input.affine_code(), affine_code(affine));
    let through_affine = |stem, affine| {
        (
            stem,
            Code::new(
                format!("const AFFINE: Affine = {affine};"),
                format!("AFFINE.{stem}(input, output)?;"),
            ),
        )
    };
    let (stem, code) = match (input.kind, kind) {
        (Kind::F32, Kind::F32) => refuse!("from f32 to f32 is not supported"),
        (Kind::F32, _) => through_affine("quantize", to),
        (_, Kind::F32) => through_affine("dequantize", from),
        (Kind::I8, Kind::I8) => {
            return rescale(node, "rescale", input, 1.0, UNBOUNDED);
        }
        _ => {
            let items = format!("const RESCALE: Rescale =\n    Rescale::new({from}, {to});");
            ("rescale", Code::new(items, "RESCALE.forward(input, output)?;"))
        }
    };
    let output = node.state.buffer(kind, affine, input.shape.clone())?;
    node.unary(stem, Access::Separate, input, output, code)
}
