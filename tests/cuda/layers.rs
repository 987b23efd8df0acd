//! Layers of several tiles against the reference, with the kernels of each kind of chip.

use std::env;
use std::path::PathBuf;

use fastrand::Rng;
use serde::Deserialize;
use serde_json::{Value, json};
use stridewise::{Element, Reference};

use crate::case::{at, compare, same_bits};
use crate::layer::tensor::{Tensor, with_dtype};
use crate::layer::{self, Call, Machine, Result};
use crate::line::{self, Line};
use crate::machine::{Gpu, in_parallel};
use crate::sample;

/// Few multiprocessors make a small layer take the large tiles.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Chip {
    Own,
    Orin,
    Xavier,
    Tf32,
}

fn gpus() -> Result<[Gpu; 4]> {
    Ok([
        Gpu::new(|cuda| cuda)?,
        Gpu::new(|cuda| cuda.limit(87, 1))?,
        Gpu::new(|cuda| cuda.limit(72, 2))?,
        Gpu::new(|cuda| cuda.limit(87, 2).allow_tf32(true))?,
    ])
}

/// Floats that are small whole numbers, so that every sum is exact and maxima tie. Integers take
/// their whole range, but for biases.
fn whole(mut tensor: Tensor) -> Result<Tensor> {
    let is_float = tensor.dtype().is_float();
    with_dtype!(tensor.dtype(), any, T => {
        let most = if is_float { 3 } else { 1 << 15 };
        let range = T::LOWEST.to_f64().max(-most as f64) as i32..=T::HIGHEST.to_f64().min(most as f64) as i32;
        tensor.values_mut().fill_with(|| T::from_f64(fastrand::i32(range.clone()).into()));
    })?;
    Ok(tensor)
}

fn check_call(line: &Line, call: Call, gpu: Gpu) -> Result {
    fastrand::seed(1);
    let layer = line.layer(whole)?;
    let is_packed = call == Call::Forward && line.filter.is_some();
    let plain = if is_packed { Call::ForwardUnpacked } else { call };
    let mut reference = layer.kernel::<u32, _>(plain, Reference, 0)?;
    let [reads, mut writes] = line::operands(&layer, call, &reference, Reference, whole)?;
    writes.iter_mut().for_each(|tensor| tensor.values_mut().fill(0x7F_u8));
    let expected = Reference.run(&mut reference, &mut [], [&reads, &writes])?;
    let mut kernel = layer.kernel::<u32, _>(call, gpu, 0)?;
    for (expected, got) in expected.iter().zip(gpu.run(&mut kernel, &mut [], [&reads, &writes])?) {
        compare(expected, &got, false)?;
    }

    // Only sums that round can show a change of order.
    if line.dtype.is_float() {
        let [reads, writes] = line::operands(&layer, call, &reference, Reference, line::randomize)?;
        let mut run = || gpu.run(&mut kernel, &mut [], [&reads, &writes]);
        same_bits(&run()?, &run()?)?;
    }
    Ok(())
}

fn check(runs: &[(Line, Chip)]) -> Result {
    in_parallel(runs, gpus, |gpus, (line, chip)| {
        line.passes.iter().try_for_each(|&call| {
            let place = format!("{} in {} on {chip:?}: {call}", line.id, line.dtype);
            check_call(line, call, gpus[*chip as usize]).map_err(at(place))
        })
    })?;
    println!("{} layers passed", runs.len());
    Ok(())
}

/// Each line of `layers.jsonl` has `runs`, a list of element types and chips, in place of `dtype`.
/// `STRIDEWISE_LAYERS` names another file, such as a benchmark's.
pub fn listed_layers_equal_the_reference_and_repeat() -> Result {
    let own = || PathBuf::from("tests/cuda/layers.jsonl");
    let mut runs = Vec::new();
    for (_, text) in
        layer::read_lines(&env::var_os("STRIDEWISE_LAYERS").map_or_else(own, PathBuf::from))?
    {
        let mut keys: serde_json::Map<_, _> = serde_json::from_str(&text)?;
        let listed = keys.remove("runs").unwrap_or_else(|| json!([[keys["dtype"], "own"]]));
        for (dtype, chip) in Vec::<(Value, Chip)>::deserialize(listed)? {
            keys.insert("dtype".into(), dtype);
            runs.push((Line::deserialize(&keys)?, chip));
        }
    }
    check(&runs)
}

fn pick<T: Clone>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())].clone()
}

/// A layout of these letters, mostly a usual one, and the shape that has `sizes` in that order.
fn arrange(rng: &mut Rng, [first, last]: [char; 2], sizes: &[usize]) -> (String, Vec<usize>) {
    let rank = sizes.len();
    let mut roles: Vec<_> = (0..rank).collect();
    match rng.u8(..4) {
        0 => roles[1..].rotate_right(1),
        1 => rng.shuffle(&mut roles),
        _ => {}
    }
    let letter = |&role: &usize| match role {
        0 => first,
        _ if role == rank - 1 => last,
        _ => char::from(b'0' + role as u8 - 1),
    };
    (roles.iter().map(letter).collect(), roles.iter().map(|&role| sizes[role]).collect())
}

fn random_conv(rng: &mut Rng) -> Value {
    let (spatial, groups) = (pick(rng, &[0, 1, 1, 2, 2, 2, 3]), pick(rng, &[1, 1, 1, 2, 12, 16]));
    let features: &[_] = if groups > 2 { &[1, 1, 1, 2, 4] } else { &[1, 3, 8, 16, 20, 32] };
    let [inputs, outputs] = [(); 2].map(|()| pick(rng, features));
    let mut each = |choices: &[usize]| (0..spatial).map(|_| pick(rng, choices)).collect::<Vec<_>>();
    let sizes = each([&[1][..], &[24, 61, 140], &[7, 8, 12], &[3, 4, 5]][spatial]);
    let (taps, stride, dilation) =
        (each(&[1, 2, 3, 3, 4]), each(&[1, 1, 2, 3]), each(&[1, 1, 1, 2]));
    let gaps = each(&[1, 1, 1, 1, 2, 3]);
    let batch = pick(rng, if spatial == 0 { &[1, 70, 300] } else { &[1, 2, 4] });
    let (input_layout, input) =
        arrange(rng, ['b', 'f'], &[&[batch], &*sizes, &[inputs * groups]].concat());
    let (filter_layout, filter) =
        arrange(rng, ['o', 'i'], &[&[outputs * groups], &*taps, &[inputs]].concat());
    let output_layout =
        if rng.u8(..4) > 0 { input_layout.clone() } else { arrange(rng, ['b', 'f'], &input).0 };
    let dtype = pick(rng, &["f32", "f32", "f32", "f64", "f16", "bf16", "i8", "i8", "i16"]);
    let passes = ["forward", "grad_input", "grad_filter", "grad_bias"];
    json!({
        "op": "conv", "dtype": dtype, "passes": passes[..if dtype.contains('f') { 4 } else { 1 }],
        "input": input, "input_layout": input_layout, "filter": filter, "filter_layout": filter_layout,
        "output_layout": output_layout, "groups": groups, "padding": "same",
        "stride": stride, "dilation": dilation, "input_dilation": gaps,
    })
}

fn random_pool_or_pad(rng: &mut Rng) -> Value {
    let input: Vec<_> = (0..3).map(|_| pick(rng, &[6, 8, 13, 16, 24])).collect();
    let active: Vec<_> = (0..3).map(|_| usize::from(rng.u8(..3) > 0)).collect();
    let mut each =
        |most: usize| active.iter().map(|on| 1 + on * rng.usize(..most)).collect::<Vec<_>>();
    let (window, stride, before, after) = (each(5), each(3), each(5), each(5));
    let dtype = pick(rng, &["f32", "f32", "f64", "f16", "i8", "i16"]);
    let (op, passes): (_, &[_]) = match (rng.u8(..3), dtype.contains('f')) {
        (0, _) => {
            let padding: Vec<_> = before.iter().zip(after).map(|(a, b)| [a - 1, b - 1]).collect();
            let mode = pick(rng, &["constant", "edge", "reflect", "symmetric", "wrap"]);
            let passes = ["forward", "grad_input"];
            return json!({"op": "pad", "dtype": dtype, "passes": passes, "input": input, "padding": padding, "mode": mode});
        }
        (1, true) => ("max_pool", &["argmax", "grad_input", "grad_with_argmax", "grad_grad"]),
        (1, false) => ("max_pool", &["forward"]),
        // A 16-bit sum of shares can round the other way.
        _ if matches!(dtype, "f32" | "f64") => ("avg_pool", &["forward", "grad_input"]),
        _ => ("avg_pool", &["forward"]),
    };
    json!({"op": op, "dtype": dtype, "passes": passes, "input": input, "window": window, "stride": stride, "padding": "same"})
}

pub fn random_layers_equal_the_reference_and_repeat() -> Result {
    let draw = |seed| {
        let rng = &mut Rng::with_seed(seed);
        let mut keys = if rng.u8(..3) > 0 { random_conv(rng) } else { random_pool_or_pad(rng) };
        keys["id"] = keys.to_string().into();
        Ok((
            Line::deserialize(keys)?,
            pick(rng, &[Chip::Own, Chip::Orin, Chip::Xavier, Chip::Tf32]),
        ))
    };
    check(&sample(0..300)?.into_iter().map(draw).collect::<Result<Vec<_>>>()?)
}
