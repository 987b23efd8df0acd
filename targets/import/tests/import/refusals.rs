use stridewise_import::{Import, MAX_FILE_LEN, MAX_OPERATORS, MAX_PORTS};

use crate::writer::{FLOAT32, INT8, INT32, Model, UINT8};
use crate::*;

fn refusal(bytes: Vec<u8>) -> String {
    Import::from_bytes(bytes).module().map(drop).unwrap_err().to_string()
}

#[test]
fn what_the_converter_writes_and_we_lack_is_named() {
    let cases = [
        (
            "tanh_i8",
            "operator 1 (TANH), for the tensor \"StatefulPartitionedCall_1:0\": this operator is not supported",
        ),
        (
            "tanh_dynamic_range",
            "operator 0 (FULLY_CONNECTED), for the tensor \"functional/hidden/MatMul2\": i8 weights for f32 \
             inputs (dynamic-range quantization) are not supported: convert with a representative \
             dataset, or with no optimizations",
        ),
        (
            "tanh_f16",
            "operator 0 (DEQUANTIZE), for the tensor \"functional/hidden/MatMul2\": tensor \
             \"functional/hidden/MatMul1\": its type FLOAT16 is not supported",
        ),
    ];
    for (name, message) in cases {
        assert_eq!(refusal(converted(&format!("files/{name}"))), message);
    }
}

#[test]
fn a_bad_convolution_is_refused() {
    type Case = (fn(&mut Model), &'static str);
    let cases: [Case; 17] = [
        (
            |model| model.tensors[1].zero_points = vec![3],
            "tensor \"t1\": a filter's zero point must be 0",
        ),
        (
            |model| model.tensors[1].scales = vec![1.0; 2],
            "tensor \"t1\": it has 2 scales along axis 0, but needs one, or 3 along axis 0",
        ),
        (
            |model| model.tensors[1].scales = vec![f32::NAN],
            "tensor \"t1\": its scale NaN is not finite and positive",
        ),
        (
            |model| model.tensors[1].data.push(0),
            "tensor \"t1\": i8[3, 1, 1, 2] takes 6 bytes, but its buffer has 7",
        ),
        (|model| model.tensors[1].data.clear(), "its weights \"t1\" are no constant"),
        (|model| model.tensors[1].element = 17, "tensor \"t1\": its type INT4 is not supported"),
        (
            |model| model.tensors[1].variable = true,
            "tensor \"t1\": it is a variable, which is not supported",
        ),
        (
            |model| model.tensors[0].shape[3] = 1,
            "expected filter shape to be [3,1,1,1], but got [3,1,1,2]",
        ),
        (|model| model.tensors[0].shape.truncate(3), "expected four axes, but got [1, 4, 4]"),
        (
            |model| model.tensors[0].element = UINT8,
            "the type u8 is not supported here: convert the model to i8, i16 or f32",
        ),
        (|model| model.tensors[2].element = FLOAT32, "from i8 to f32 is not supported"),
        (
            |model| model.tensors[2].shape = vec![1, 4, 4, 2],
            "the output's shape is [1, 4, 4, 3], but the file says [1, 4, 4, 2]",
        ),
        (
            |model| model.tensors[2].zero_points = vec![128],
            "its zero point 128 is outside -128..=127",
        ),
        (|model| model.operators[0].options.1[1] = 0, "stride must not be 0 on axis 1"),
        (
            |model| model.operators[0].options.1.push(4),
            "the fused activation TANH is not supported",
        ),
        (|model| model.operators[0].inputs.truncate(1), "input 1 is missing"),
        (
            |model| model.operators[0].inputs[2] = model.integers(&[1, 2]),
            "expected a bias for 3 channels, but got 2",
        ),
    ];
    for (spoil, message) in cases {
        let mut model = one_convolution();
        spoil(&mut model);
        assert_eq!(
            refusal(model.bytes()),
            format!("operator 0 (CONV_2D), for the tensor \"t2\": {message}")
        );
    }
}

#[test]
fn a_fully_connected_layer_with_its_own_quantization_is_refused() {
    let mut model = Model::new(INT8, &[1, 2]);
    let weights = model.tensor(INT8, &[3, 2], &[1; 6]);
    model.apply(9, &[0, weights], (8, &[0; 5]));
    model.operators[0].option_bytes = Some(Vec::new());
    assert!(Import::from_bytes(model.bytes()).module().is_ok());
    model.operators[0].option_bytes = Some(vec![1]);
    assert_eq!(
        refusal(model.bytes()),
        "operator 0 (FULLY_CONNECTED), for the tensor \"t2\": quantization by a `quant_spec` is not supported"
    );
}

#[test]
fn a_bad_graph_is_refused() {
    type Case = (fn(&mut Model), &'static str);
    let cases: [Case; 11] = [
        (
            |model| model.tensors[0].signature = vec![-1, -1, 4, 2],
            "input \"t0\": its size on axis 1 is dynamic: convert it with a fixed size",
        ),
        (
            |model| model.tensors[0].shape = vec![1, 65536, 65536, 2],
            "input \"t0\": i8[1, 65536, 65536, 2] is past the limit of 268435456 bytes",
        ),
        (
            |model| model.tensors[0].shape[1] = 0,
            "input \"t0\": i8[1, 0, 4, 2] is empty, which is not supported",
        ),
        (
            |model| model.tensors[0].scales.clear(),
            "input \"t0\": it needs one scale and one zero point, but has 0 and 1",
        ),
        (
            |model| model.tensors[0].element = INT32,
            "input \"t0\": i32 is supported only for constants and shapes",
        ),
        (|model| model.outputs.clear(), "the model has no output"),
        (|model| model.outputs = vec![1], "output \"t1\": it does not depend on any input"),
        (|model| model.outputs = vec![3], "the file is corrupt: it names tensor 3, but has 3"),
        (
            |model| model.operators[0].inputs[0] = 2,
            "operator 0 (CONV_2D), for the tensor \"t2\": tensor \"t2\": it is no constant, and no earlier operator writes it",
        ),
        (
            |model| model.operators[0].code = 999,
            "operator 0 (code 999), for the tensor \"t2\": this operator is not supported",
        ),
        (
            |model| (model.operators[0].code, model.operators[0].custom) = (32, "Flex\nErf".into()),
            "operator 0 (CUSTOM \"Flex\\nErf\"), for the tensor \"t2\": this operator is not supported",
        ),
    ];
    for (spoil, message) in cases {
        let mut model = one_convolution();
        spoil(&mut model);
        assert_eq!(refusal(model.bytes()), message);
    }
}

#[test]
fn space_to_batch_is_only_for_dilation() {
    let mut model = Model::new(INT8, &[1, 8, 2]);
    let (blocks, padding) = (model.integers(&[2]), model.integers(&[0, 0]));
    let batched = model.apply(38, &[0, blocks, padding], NO_OPTIONS);
    model.apply(RELU6, &[batched], NO_OPTIONS);
    assert_eq!(
        refusal(model.bytes()),
        "operator 1 (RELU6), for the tensor \"t4\": SPACE_TO_BATCH_ND and BATCH_TO_SPACE_ND are \
         supported only around one convolution with no stride, dilation or padding of its own"
    );
}

#[test]
fn the_limits_are_where_they_are_said_to_be() {
    let (mut model, mut last) = (Model::new(INT8, &[1, 2, 2, 1]), 0);
    for _ in 0..MAX_OPERATORS {
        last = pointwise(&mut model, last, [1, 1]);
    }
    assert!(Import::from_bytes(model.bytes()).module().is_ok());
    model.apply(RELU6, &[last], NO_OPTIONS);
    assert_eq!(refusal(model.bytes()), "the model has 4097 operators, and the limit is 4096");

    let model = Model { outputs: vec![2; MAX_PORTS], ..one_convolution() };
    assert_eq!(
        refusal(model.bytes()),
        "the model has 257 inputs and outputs, and the limit is 256"
    );

    let mut bytes = one_convolution().bytes();
    bytes.resize(MAX_FILE_LEN + 1, 0);
    assert_eq!(refusal(bytes), "the file is past the limit of 67108864 bytes");
}

#[test]
fn shared_weights_count_each_time() {
    let mut model = Model::new(INT8, &[1, 1, 1, 1024]);
    let mut last = pointwise(&mut model, 0, [1024, 1024]);
    for _ in 0..64 {
        last = model.apply(CONV_2D, &[last, 1], (1, &[0, 1, 1]));
    }
    assert_eq!(
        refusal(model.bytes()),
        "operator 64 (CONV_2D), for the tensor \"t66\": the weights and tables are past the limit of 67108864 bytes"
    );
}

#[test]
fn other_files_are_refused() {
    for bytes in [&b""[..], b"version https://git-lfs", b"PK\x03\x04 a Keras archive"] {
        assert_eq!(refusal(bytes.to_vec()), "not a .tflite file: it lacks the mark `TFL3`");
    }
    let missing = Import::open("no/such.tflite").map(drop).unwrap_err().to_string();
    assert!(missing.starts_with("no/such.tflite: "), "{missing}");
}

#[test]
fn a_truncated_file_is_refused_unless_only_padding_is_lost() {
    for name in ["models/pooled_i8", "files/pooled_buffers_after"] {
        let bytes = converted(name);
        let whole = Import::from_bytes(bytes.clone()).module().unwrap();
        for len in 8..bytes.len() {
            match Import::from_bytes(&bytes[..len]).module() {
                Ok(module) => {
                    assert!(module == whole && bytes.len() - len < 32, "{name} cut to {len}")
                }
                Err(error) => {
                    assert!(error.to_string().starts_with("the file is truncated or corrupt: "))
                }
            }
        }
    }
}

/// `STRIDEWISE_ROUNDS` sets the number of files that are tried for each model.
#[test]
fn a_damaged_file_causes_no_panic() {
    let rounds = std::env::var("STRIDEWISE_ROUNDS").map_or(1000, |rounds| rounds.parse().unwrap());
    let (mut random, mut refused) = (fastrand::Rng::with_seed(1), 0);
    for name in ["autoencoder_i8", "branches_i8", "classifier_i16", "segmenter_f32"] {
        let original = converted(&format!("models/{name}"));
        for _ in 0..rounds {
            let mut bytes = original.clone();
            let words = bytes.as_chunks_mut::<4>().0;
            for _ in 0..random.usize(1..4) {
                let word = &mut words[random.usize(..words.len())];
                let near = i32::from_le_bytes(*word).wrapping_add(random.i32(-4..5));
                let values =
                    [near, near, 0, 1, -1, random.i32(0..64), i32::MAX, i32::MIN, random.i32(..)];
                *word = random.choice(values).unwrap().to_le_bytes();
            }
            refused += usize::from(Import::from_bytes(bytes).module().is_err());
        }
    }
    assert!(refused > rounds && refused < 4 * rounds, "{refused} were refused");
}
