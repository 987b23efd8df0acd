//! The runner itself: it must fail what is wrong, and reach the types and ranks that no case has.

use std::path::Path;

use serde_json::{Value, json};

use super::{check_directory, check_line};

const FLOATS: &[&str] =
    if cfg!(feature = "half") { &["f32", "f64", "f16", "bf16"] } else { &["f32", "f64"] };

/// A tensor whose last axis holds all of `data`.
fn row(dtype: &str, rank: usize, data: &[i32]) -> Value {
    json!({"dtype": dtype, "shape": on_last_axis(rank, 1, data.len()), "data": data})
}

fn on_last_axis<T: Clone>(rank: usize, others: T, last: T) -> Vec<T> {
    let mut entries = vec![others; rank - 1];
    entries.push(last);
    entries
}

fn pool(op: &str, dtype: &str, rank: usize, output: &[i32]) -> Value {
    json!({
        "op": op, "window": on_last_axis(rank, 1, 2),
        "given": {"input": row(dtype, rank, &[1, 7, 3])},
        "expect": {"output": row(dtype, rank, output)},
    })
}

#[track_caller]
fn assert_passes(case: &Value) {
    check_line(&case.to_string()).unwrap_or_else(|error| panic!("{case}: {error}"));
}

#[test]
fn pools_run_in_every_type_and_rank() {
    for dtype in FLOATS.iter().chain(&["i8", "u8", "i16", "i32"]) {
        for rank in 1..=6 {
            assert_passes(&pool("max_pool", dtype, rank, &[7, 7]));
            assert_passes(&pool("avg_pool", dtype, rank, &[4, 5]));
        }
        let scalar = json!({"dtype": dtype, "shape": [], "data": [5]});
        for op in ["max_pool", "avg_pool"] {
            let (given, expect) = (json!({"input": scalar}), json!({"output": scalar}));
            assert_passes(&json!({"op": op, "window": [], "given": given, "expect": expect}));
        }
    }
}

#[test]
fn a_lifted_pool_keeps_its_padding_and_its_samples() {
    let tensor = |dtype, data| json!({"dtype": dtype, "shape": [2, 2], "data": data});
    assert_passes(&json!({
        "op": "max_pool", "window": [1, 2], "padding": [[0, 0], [1, 0]],
        "given": {"input": tensor("i8", [1, 2, 4, 3])},
        "expect": {
            "argmax": tensor("i64", [0, 1, 2, 2]), "argmax_in_sample": tensor("i64", [0, 1, 0, 0]),
        },
    }));
}

#[test]
fn padding_runs_in_every_type_and_rank() {
    for dtype in FLOATS.iter().chain(&["i8", "u8", "i16", "u16", "i32", "u32", "i64", "u64"]) {
        for rank in 1..=6 {
            let row = |data| row(dtype, rank, data);
            assert_passes(&json!({
                "op": "pad", "mode": "constant", "value": 9.0,
                "padding": on_last_axis(rank, [0, 0], [1, 0]),
                "given": {"input": row(&[1, 2]), "grad_output": row(&[3, 4, 5])},
                "expect": {"output": row(&[9, 1, 2]), "grad_input": row(&[4, 5])},
            }));
        }
    }
}

#[test]
fn convolutions_run_in_every_float_and_rank() {
    for dtype in FLOATS {
        for rank in 2..=6 {
            let (row, spatial) = (|data| row(dtype, rank, data), &"0123"[..rank - 2]);
            assert_passes(&json!({
                "op": "conv", "activation": "relu6",
                "input_layout": format!("b{spatial}f"), "filter_layout": format!("o{spatial}i"),
                "given": {"input": row(&[1, 2]), "filter": row(&[3, 4]), "grad_output": row(&[5])},
                "expect": {
                    "output": row(&[6]), "grad_input": row(&[15, 20]), "grad_filter": row(&[5, 10]),
                    "grad_bias": {"dtype": dtype, "shape": [1], "data": [5]},
                },
            }));
        }
    }
}

#[test]
fn a_wrong_or_unknown_thing_fails_the_case() {
    let tensor = || row("f32", 1, &[0, 0, 0]);
    let faults = [
        (&["op"][..], json!("min_pool"), "unknown operation `min_pool`"),
        (&["strides"], json!([1]), "unknown field `strides`"),
        (&["groups"], json!(1), "unknown field `groups`"),
        (&["count_padding"], json!(false), "unknown field `count_padding`"),
        (&["padding"], json!("full"), "padding must be"),
        (&["given", "weights"], tensor(), "unknown variant `weights`"),
        (&["given", "filter"], tensor(), "not given `filter`"),
        (&["given", "input", "strides"], json!([1]), "unknown field `strides`"),
        (&["given", "input", "data"], json!([1, 7]), "has 3 values, not 2"),
        (&["given", "input"], row("i8", 1, &[1, 128, 3]), "128 is no i8"),
        (&["expect"], json!({}), "`expect` is empty"),
        (&["expect", "grad_bias"], tensor(), "does not compute `grad_bias`"),
        (&["expect", "grad_input"], tensor(), "`given` has no `grad_output`"),
        (&["expect", "argmax"], row("i64", 1, &[1, 2]), "expected 2 at 1, but got 1"),
        (&["expect", "output", "dtype"], json!("f64"), "expected f64, but got f32"),
        (&["expect", "output", "shape"], json!([1, 2]), "expected a shape of [1, 2], but got [2]"),
        (&["expect", "output", "data"], json!([7, 7.001]), "at 1, but got 7.0"),
        (&["expect", "output", "data"], json!(["nan", 7]), "expected NaN at 0"),
        (&["expect", "output", "data"], json!(["inf", 7]), "expected inf at 0"),
    ];
    for (path, value, message) in faults {
        let mut case = pool("max_pool", "f32", 1, &[7, 7]);
        *path.iter().fold(&mut case, |json, key| &mut json[key]) = value;
        let error = check_line(&case.to_string()).expect_err(message).to_string();
        assert!(error.contains(message), "{error:?} lacks {message:?}");
    }
    assert!(check_line(r#"{"op":"pad","#).is_err());
}

#[test]
fn a_directory_without_cases_fails() {
    let error = check_directory(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src")).err();
    assert!(error.is_some_and(|error| error.to_string().ends_with("holds no cases")));
}
