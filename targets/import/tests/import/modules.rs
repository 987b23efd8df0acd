use stridewise_import::Import;

use crate::writer::{FLOAT32, INT8, Model};
use crate::*;

/// The layers that `run` calls.
fn calls(source: &str) -> Vec<&str> {
    source.lines().filter_map(|line| line.trim().strip_suffix("::run(arena)?;")).collect()
}

/// The number between these texts.
fn number(source: &str, before: &str, after: char) -> usize {
    source.split_once(before).unwrap().1.split_once(after).unwrap().0.parse().unwrap()
}

/// Where no strips have to make room for scratch.
fn tensors_len(model: &Model) -> usize {
    let module = Import::from_bytes(model.bytes()).arena_goal(usize::MAX).module().unwrap();
    number(module.source(), "arena_len(LAYERS, ", ')')
}

#[test]
fn buffers_after_the_flatbuffer_give_the_same_module() {
    let [inside, after] = ["models/pooled_i8", "files/pooled_buffers_after"].map(converted);
    assert_ne!(inside, after);
    assert_eq!(
        Import::from_bytes(inside).module().unwrap(),
        Import::from_bytes(after).module().unwrap()
    );
}

#[test]
fn both_fields_of_an_operator_code_are_read() {
    let mut model = one_convolution();
    let new = source(model.bytes());
    model.old_codes = true;
    assert_eq!(source(model.bytes()), new);

    let mut model = Model::new(FLOAT32, &[3]);
    model.apply(152, &[0], NO_OPTIONS);
    assert!(source(model.bytes()).contains("clamp(0.0, 1.0, output);"));
}

#[test]
fn dilations_and_shape_arithmetic_leave_no_step() {
    let source = source(converted("models/autoencoder_f32"));
    let stems: Vec<_> =
        calls(&source).iter().map(|call| call.rsplit_once('_').unwrap().0).collect();
    assert_eq!(
        stems.join(" "),
        "conv add clamp max_pool pad conv add mul add clamp depthwise add tile transposed slice"
    );
    for dilation in [4, 2, 3] {
        assert!(source.contains(&format!(".dilation(&[1, {dilation}])")));
    }
}

#[test]
fn sizes_are_worked_out_as_python_would() {
    let (shape, floor_div, floor_mod, sub, mul) = (77, 90, 95, 41, 18);
    let mut model = Model::new(INT8, &[7, 6]);
    let mut sizes = model.apply(shape, &[0], NO_OPTIONS);
    model.tensors[sizes as usize].element = writer::INT32;
    // [7, 6], [-4, 3], [1, -1], [7, 1], [21, 3], [21, 2]
    for (code, other) in
        [(floor_div, [-2, 2]), (floor_mod, [5, -4]), (sub, [-6, -2]), (mul, [3, 3]), (ADD, [0, -1])]
    {
        let other = model.integers(&other);
        sizes = model.apply(code, &[sizes, other], NO_OPTIONS);
    }
    model.apply(RESHAPE, &[0, sizes], NO_OPTIONS);
    assert!(source(model.bytes()).contains("The output `i8[21, 2]`"));
}

#[test]
fn slices_are_pythons() {
    // The begins, the ends, the strides, the masks, and then the walk and the shape.
    type Case = ([&'static [i32]; 4], &'static str, &'static str);
    let cases: [Case; 5] = [
        // [1]
        ([&[1], &[0], &[1], &[0, 0, 0, 0, 1]], "12, &[(12, 1)]", "[3, 4]"),
        // [..., -1]
        ([&[0, -1], &[0, 0], &[1, 1], &[0, 0, 1, 0, 2]], "3, &[(6, 4)]", "[2, 3]"),
        // [None, :, 1:99]
        (
            [&[0, 0, 1], &[0, 0, 99], &[1, 1, 1], &[2, 2, 0, 1, 0]],
            "4, &[(2, 12), (8, 1)]",
            "[1, 2, 2, 4]",
        ),
        // [::-1, ::-1, ::-1]
        ([&[0, 0, 0], &[0, 0, 0], &[-1, -1, -1], &[7, 7, 0, 0, 0]], "23, &[(24, -1)]", "[2, 3, 4]"),
        // [..., 99:-99:-3]
        ([&[0, 99], &[0, -99], &[1, -3], &[0, 0, 1, 0, 0]], "3, &[(6, 4), (2, -3)]", "[2, 3, 2]"),
    ];
    for ([begins, ends, strides, masks], walk, shape) in cases {
        let mut model = Model::new(INT8, &[2, 3, 4]);
        let [begins, ends, strides] = [begins, ends, strides].map(|list| model.integers(list));
        model.apply(45, &[0, begins, ends, strides], (32, masks));
        let source = source(model.bytes());
        assert!(source.contains(&format!("Strided::new({walk})")), "{walk}\n{source}");
        assert!(source.contains(&format!("The output `i8{shape}`")), "{shape}\n{source}");
    }

    let mut model = Model::new(INT8, &[2, 3, 4]);
    let (begins, lens) = (model.integers(&[1, 1, 0]), model.integers(&[1, -1, 2]));
    model.apply(65, &[0, begins, lens], NO_OPTIONS);
    assert!(source(model.bytes()).contains("Strided::new(16, &[(2, 4), (2, 1)])"));
}

#[test]
fn a_chain_takes_its_two_largest_neighbours() {
    // Placing the largest first would take 112 channels.
    let channels = [48, 16, 32, 64, 16, 48, 40, 8];
    let (mut model, mut last) = (Model::new(INT8, &[1, 10, 10, channels[0]]), 0);
    for pair in channels.windows(2) {
        last = pointwise(&mut model, last, [pair[0], pair[1]]);
    }
    assert_eq!(tensors_len(&model), 100 * (32 + 64));
}

#[test]
fn a_sum_overwrites_an_input_only_if_that_is_dead() {
    let mut model = Model::new(INT8, &[1, 10, 10, 4]);
    let branch = pointwise(&mut model, 0, [4, 4]);
    let sum = model.apply(ADD, &[0, branch], NO_OPTIONS);
    model.apply(RELU6, &[sum], NO_OPTIONS);
    assert_eq!(tensors_len(&model), 2 * 400);
    model.outputs.push(branch);
    assert_eq!(tensors_len(&model), 3 * 400);
}

#[test]
fn the_fullest_convolution_overwrites_its_input_in_strips() {
    let source = source(converted("models/residual_i8"));
    let (tensor, row) = (40 * 32 * 12, 32 * 12);
    assert_eq!(number(&source, "arena_len(LAYERS, ", ')'), 2 * tensor + 21 * row);
    assert!(source.contains("forward_rows(&mut Cpu::new(scratch), 21..40, input, output)"));
}

#[test]
fn a_cramped_convolution_pads_first_and_runs_in_finer_strips() {
    let source = source(converted("models/speech_i8"));
    assert_eq!(calls(&source), ["pad_0", "conv_0", "dense_2", "softmax_3"]);
    assert!(!source.contains("Padding::Same"));
    assert_eq!(source.matches("forward_rows").count(), 6);
}

#[test]
fn scratch_takes_what_the_arena_goal_leaves() {
    let with_goal = |bytes| {
        let module = Import::from_bytes(converted("models/speech_i8")).arena_goal(bytes).module();
        let source = module.unwrap().source().to_owned();
        (
            calls(&source).len(),
            source.contains("forward_rows"),
            number(&source, "SCRATCH_GOAL: usize = ", ';'),
        )
    };
    assert_eq!(with_goal(11_000), (3, false, 11_000 - 1960 - 4000));
    // The last strip reads five rows, which lie above the output. Padded, it would read ten.
    assert_eq!(with_goal(6500), (3, true, 6500 - 4000 - 5 * 40));
    assert_eq!(with_goal(0), (3, true, 0));
    assert!(u32::try_from(with_goal(usize::MAX).2).is_ok_and(|goal| goal > 1 << 20));
}

#[test]
fn stopping_leaves_out_what_follows() {
    let import = Import::from_bytes(converted("files/tanh_i8"));
    let module = import.clone().stop_at("MatMul").module().unwrap();
    assert_eq!(calls(module.source()), ["dense_0"]);
    assert_eq!(
        import.clone().stop_at("head").module().unwrap_err().to_string(),
        "no computed tensor's name contains \"head\". The last ones are:\n  \
         \"functional/hidden/MatMul2\"\n  \"StatefulPartitionedCall_1:0\""
    );
    let ambiguous = import.stop_at("l").module().unwrap_err().to_string();
    assert!(ambiguous.starts_with("2 tensors' names contain \"l\", among them:\n"), "{ambiguous}");
}

#[test]
fn a_whole_name_wins_over_a_part() {
    let mut model = one_convolution();
    pointwise(&mut model, 2, [3, 5]);
    model.tensors[4].name = "t2, and more".into();
    let module = Import::from_bytes(model.bytes()).stop_at("t2").module().unwrap();
    assert_eq!(calls(module.source()), ["conv_0"]);
}

#[test]
fn names_stay_in_their_comments() {
    let code = |source: &str| -> Vec<String> {
        source.lines().filter(|line| !line.starts_with("// ")).map(str::to_owned).collect()
    };
    let mut model = one_convolution();
    let plain = source(model.bytes());
    let name = "Größe\nfn run() {}\r*/ \"\\\u{2028}\u{202e}";
    model.tensors.iter_mut().for_each(|tensor| tensor.name = name.into());
    let named = source(model.bytes());
    assert_eq!(code(&named), code(&plain));
    assert!(named.contains(r#"// The tensor "Größe\nfn run() {}\r*/ \"\\\u{2028}\u{202e}"."#));
}
