//! Each refusal has its full message, and leaves the output untouched.

use stridewise::proptest::PoolLayer;
use stridewise::{
    AvgPool, Backend, Cpu, Error, MaxPool, MaxPoolPlan, Padding, Reference, View, ViewMut,
};

use super::tester::same;
use crate::tools::poisoned;

#[track_caller]
fn assert_unplanned<const R: usize>(layer: PoolLayer<R>, message: &str) {
    assert_eq!(layer.max_pool().try_plan::<f32>().unwrap_err().to_string(), message);
    assert_eq!(layer.avg_pool().try_plan::<f32>().unwrap_err().to_string(), message);
}

#[test]
fn bad_windows_are_not_planned() {
    let layer = PoolLayer::new([4, 4], [2, 2], [1, 1]);
    assert_unplanned(PoolLayer { window: [2, 0], ..layer }, "window must not be 0 on axis 1");
    assert_unplanned(PoolLayer { stride: [0, 1], ..layer }, "stride must not be 0 on axis 0");
    assert_unplanned(PoolLayer { dilation: [1, 0], ..layer }, "dilation must not be 0 on axis 1");
    assert_unplanned(
        PoolLayer { window: [2, 6], ..layer },
        "the output size is negative on axis 1 (input size 4, window reach 6, stride 1)",
    );
    for pair in [[-1, 0], [0, -1]] {
        let message = "padding must not be negative on axis 1";
        assert_unplanned(PoolLayer { padding: [[0, 0], pair], ..layer }, message);
    }
}

#[test]
fn windows_of_nothing_but_padding_are_not_planned() {
    let layer = PoolLayer::new([4, 4], [2, 2], [1, 1]);
    let message = "a window holds no input element on axis 1";
    assert_unplanned(PoolLayer { padding: [[0, 0], [2, 0]], ..layer }, message);
    assert_unplanned(PoolLayer { padding: [[0, 0], [0, 2]], ..layer }, message);
    assert_unplanned(
        PoolLayer { input_shape: [4, 0], padding: [[0, 0], [1, 1]], ..layer },
        message,
    );
    assert_unplanned(PoolLayer { dilation: [1, 5], padding: [[0, 0], [2, 2]], ..layer }, message);
}

#[test]
fn sizes_too_large_for_the_target_are_not_planned() {
    let (layer, large) = (PoolLayer::new([4, 4], [2, 2], [1, 1]), 1 << (usize::BITS / 2));
    let message = |arg| format!("the size of the {arg} is too large for this target");
    assert_unplanned(PoolLayer { input_shape: [large; 2], ..layer }, &message("input"));
    assert_unplanned(PoolLayer { dilation: [usize::MAX; 2], ..layer }, &message("window"));
    assert_unplanned(PoolLayer { padding: [[isize::MAX; 2]; 2], ..layer }, &message("padding"));
    let padding = [[large as isize - 1; 2]; 2];
    assert_unplanned(PoolLayer { window: [large; 2], padding, ..layer }, &message("output"));
}

#[test]
fn options_need_an_entry_for_every_axis() {
    let (max, avg) = (MaxPool::new([4, 4], [2, 2]), AvgPool::new([4, 4], [2, 2]));
    for (error, arg, got) in [
        (max.stride(&[2]).try_plan::<f32>().unwrap_err(), "stride", 1),
        (avg.dilation(&[1; 3]).try_plan::<f32>().unwrap_err(), "dilation", 3),
        (max.padding(Padding::Explicit(&[])).try_plan::<f32>().unwrap_err(), "padding", 0),
    ] {
        let message = format!("expected the number of {arg} entries to be 2, but got {got}");
        assert_eq!(error.to_string(), message);
    }
}

#[test]
fn an_argmax_covers_every_pooled_axis() {
    let error = |layer, argmax_from_axis| {
        PoolLayer { argmax_from_axis, ..layer }
            .max_pool()
            .try_plan::<f32>()
            .unwrap_err()
            .to_string()
    };
    let omitted = "argmax_from_axis leaves out the pooling on axis 1";
    assert_eq!(error(same(PoolLayer::new([4; 3], [1, 3, 3], [1; 3])), 2), omitted);
    assert_eq!(error(PoolLayer::new([4; 3], [1, 1, 3], [1, 2, 1]), 2), omitted);
    assert_eq!(
        error(PoolLayer::new([4; 3], [1; 3], [1; 3]), 3),
        "expected argmax_from_axis to be below the rank 3, but got 3"
    );
}

#[test]
#[should_panic(expected = "window must not be 0 on axis 0")]
fn plan_panics_with_the_message() {
    let _ = AvgPool::new([4], [0]).plan::<f32>();
}

#[cfg(target_pointer_width = "64")]
#[test]
fn a_narrow_index_type_is_refused() {
    let error = |len| {
        let plan = MaxPool::new([len], [len]).plan::<f32>();
        let (y, argmax) = (ViewMut::new(&mut [][..], [1]), ViewMut::<u32, 1>::new(&mut [], [1]));
        plan.forward_argmax(&mut Reference, View::new(&[], [len]), y, argmax)
            .unwrap_err()
            .to_string()
    };
    assert_eq!(error((1 << 32) + 1), "the argmax type is too narrow to index 4294967297 elements");
    assert_eq!(error(1 << 32), "expected input length to be 4294967296, but got 0");
}

/// Every pass, and its arguments in order.
const PASSES: [(&str, &[&str]); 8] = [
    ("max", &["input", "output"]),
    ("max argmax", &["input", "output", "argmax"]),
    ("max grad", &["orig_input", "orig_output", "grad_output", "grad_input"]),
    ("max grad argmax", &["argmax", "grad_output", "grad_input"]),
    ("max grad grad", &["orig_input", "orig_output", "grad_grad_input", "grad_grad_output"]),
    ("max grad grad argmax", &["argmax", "grad_grad_input", "grad_grad_output"]),
    ("avg", &["input", "output"]),
    ("avg grad", &["grad_output", "grad_input"]),
];

/// Runs a pass on tensors whose shape and length `describe` gives by name, expecting a refusal.
fn refusal<const R: usize>(
    b: &mut impl Backend<f32>,
    layer: &PoolLayer<R>,
    (pass, args): (&str, &[&str]),
    describe: impl Fn(&str) -> ([usize; R], usize),
) -> Error {
    let (max, avg) = (layer.max_pool().plan::<f32>(), layer.avg_pool().plan::<f32>());
    let (zeros, mut floats, mut indices) = ([0.0; 256], poisoned(256), poisoned::<i64>(256));
    let read = |arg: usize| View::new(&zeros[..describe(args[arg]).1], describe(args[arg]).0);
    let (shape, len) = describe(args.iter().rfind(|&&arg| arg != "argmax").unwrap());
    let out = ViewMut::new(&mut floats[..len], shape);
    let (shape, len) = describe("argmax");
    let (saved, argmax) =
        (View::new(&[0_i64; 256][..len], shape), ViewMut::new(&mut indices[..len], shape));
    let result = match pass {
        "max" => max.forward(b, read(0), out),
        "max argmax" => max.forward_argmax(b, read(0), out, argmax),
        "max grad" => max.grad_input(b, read(0), read(1), read(2), out),
        "max grad argmax" => max.grad_input_argmax(b, saved, read(1), out),
        "max grad grad" => max.grad_grad(b, read(0), read(1), read(2), out),
        "max grad grad argmax" => max.grad_grad_argmax(b, saved, read(1), out),
        "avg" => avg.forward(b, read(0), out),
        _ => avg.grad_input(b, read(0), out),
    };
    assert_eq!((floats, indices), (poisoned(256), poisoned(256)), "{pass} wrote something");
    result.unwrap_err()
}

/// Spoils each argument of each pass in turn: by its shape alone, then by its length alone.
fn assert_every_argument_is_checked<const R: usize>(layer: PoolLayer<R>, output: [usize; R]) {
    let right = |arg: &str| {
        let shape = if arg.ends_with("input") { layer.input_shape } else { output };
        (shape, shape.iter().product::<usize>())
    };
    let text = |shape: [usize; R]| format!("{shape:?}").replace(' ', "");
    for pass in PASSES {
        for &arg in pass.1 {
            let (shape, len) = right(arg);
            let mut turned = shape;
            turned.reverse();
            let (expected, got) = (text(shape), text(turned));
            for (wrong, message) in [
                ((turned, len), format!("expected {arg} shape to be {expected}, but got {got}")),
                (
                    (shape, len - 1),
                    format!("expected {arg} length to be {len}, but got {}", len - 1),
                ),
                (
                    (shape, len + 1),
                    format!("expected {arg} length to be {len}, but got {}", len + 1),
                ),
            ] {
                let describe = |name: &str| if name == arg { wrong } else { right(name) };
                let cpu = &mut Cpu::new(&mut []);
                assert_eq!(refusal(cpu, &layer, pass, describe).to_string(), message);
                assert_eq!(refusal(&mut Reference, &layer, pass, describe).to_string(), message);
            }
        }
    }
}

#[test]
fn every_argument_is_checked_in_2d() {
    assert_every_argument_is_checked(
        PoolLayer::new([1, 4, 6, 2], [1, 2, 2, 1], [1, 2, 2, 1]),
        [1, 2, 3, 2],
    );
}

#[test]
fn every_argument_is_checked_in_3d() {
    let layer = PoolLayer::new([1, 2, 4, 6, 2], [1, 2, 2, 2, 1], [1, 2, 2, 2, 1]);
    assert_every_argument_is_checked(layer, [1, 1, 2, 3, 2]);
}

#[test]
fn a_wrong_orig_output_gives_both_shapes() {
    let layer = PoolLayer::new([1; 4], [1; 4], [1; 4]);
    let describe = |arg: &str| if arg == "orig_output" { ([1, 1, 1, 2], 2) } else { ([1; 4], 1) };
    assert_eq!(
        refusal(&mut Cpu::new(&mut []), &layer, PASSES[2], describe).to_string(),
        "expected orig_output shape to be [1,1,1,1], but got [1,1,1,2]"
    );
}

#[test]
fn an_argmax_value_outside_the_input_is_refused() {
    fn check(b: &mut impl Backend<f32>, plan: MaxPoolPlan<f32, 2>, value: i64, len: usize) {
        let (argmax, mut floats) = ([0, 1, value, 99], poisoned(8));
        let (argmax, i, o) = (View::new(&argmax[..], [2, 2]), [2, 4], [2, 2]);
        let errors = [
            plan.grad_input_argmax(
                b,
                argmax,
                View::new(&[1.0; 4], o),
                ViewMut::new(&mut floats, i),
            ),
            plan.grad_grad_argmax(
                b,
                argmax,
                View::new(&[1.0; 8], i),
                ViewMut::new(&mut floats[..4], o),
            ),
        ];
        for error in errors.map(Result::unwrap_err) {
            assert_eq!(error.to_string(), format!("argmax value {value} is outside 0..{len}"));
        }
        assert_eq!(floats, poisoned::<f32>(8));
    }
    for (from, value, len) in [(0, 8, 8), (0, -1, 8), (0, 1 << 32, 8), (0, i64::MIN, 8), (1, 4, 4)]
    {
        let plan = MaxPool::new([2, 4], [1, 2]).stride(&[1, 2]).argmax_from_axis(from).plan();
        check(&mut Cpu::new(&mut []), plan, value, len);
        check(&mut Reference, plan, value, len);
    }
}
