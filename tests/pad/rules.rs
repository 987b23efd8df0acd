//! Values that follow from the rules, on the reference and on every instruction set.

use stridewise::PadMode::{Constant, Edge, Reflect, Symmetric, Wrap};
use stridewise::{Cpu, Pad, PadPlan, Pass, Reference, View, ViewMut};

use super::tester::{forward, grad, modes};

#[test]
fn each_mode_fills_the_padding_as_documented() {
    let texts = ["..abc..", "aaabccc", "cbabcba", "baabccb", "bcabcab"];
    for (mode, text) in modes(b'.').into_iter().zip(texts) {
        assert_eq!(forward(Pad::new([3], [[2, 2]], mode).plan(), b"abc", 0), text.as_bytes());
    }
}

#[test]
fn the_widest_padding_of_each_mode_is_accepted() {
    assert_eq!(forward(Pad::new([3], [[3, 3]], Symmetric).plan(), b"abc", 0), b"cbaabccba");
    assert_eq!(forward(Pad::new([3], [[7, 8]], Wrap).plan(), b"abc", 0), b"cabcabcabcabcabcab");
    assert_eq!(forward(Pad::new([1], [[2, 3]], Edge).plan(), b"a", 0), b"aaaaaa");
}

#[test]
fn corners_follow_both_axes() {
    let plan = Pad::new([2, 3], [[1, 1], [2, 0]], Reflect).plan();
    assert_eq!(forward(plan, b"abcdef", 0), [*b"fedef", *b"cbabc", *b"fedef", *b"cbabc"].concat());
    assert_eq!(grad(plan, &[1; 20]), [2, 4, 4, 2, 4, 4]);
}

#[test]
fn integer_gradients_wrap() {
    assert_eq!(grad(Pad::new([2], [[1, 0]], Edge).plan(), &[127_i8, 1, 5]), [-128, 5]);
    assert_eq!(grad(Pad::new([1], [[0, 999]], Wrap).plan(), &[u64::MAX; 1000]), [u64::MAX - 999]);
}

#[cfg(feature = "half")]
#[test]
fn gradients_of_16_bit_floats_are_rounded_once() {
    use half::{bf16, f16};
    let plan = Pad::new([1, 1], [[31, 32], [32, 31]], Edge).plan();
    assert_eq!(grad(plan, &[f16::ONE; 4096]), [f16::from_f32(4096.0)]);
    let plan = Pad::new([1], [[500, 523]], Wrap).plan();
    assert_eq!(grad(plan, &[bf16::ONE; 1024]), [bf16::from_f32(1024.0)]);
}

#[test]
fn constant_padding_keeps_its_gradient_out() {
    for rows in [1, 200] {
        let plan = Pad::new([rows, 1], [[0, 0], [1, 1]], Constant(0.0)).plan();
        assert_eq!(grad(plan, &[f32::NAN, 2.0, f32::INFINITY].repeat(rows)), vec![2.0; rows]);
    }
}

#[test]
fn rank_0_and_no_padding_are_copies() {
    let many: Vec<i32> = (1..=6000).collect();
    for mode in modes(9) {
        assert_eq!(forward(Pad::new([], [], mode).plan(), &[4], 0), [4]);
        assert_eq!(grad(Pad::new([], [], mode).plan(), &[4]), [4]);
        let plan = Pad::new([20, 1, 300], [[0, 0]; 3], mode).plan();
        assert_eq!(forward(plan, &many, 0), many);
        assert_eq!(grad(plan, &many), many);
    }
    #[cfg(feature = "half")]
    assert_eq!(grad(Pad::new([], [], Edge).plan(), &[half::f16::PI]), [half::f16::PI]);
}

#[test]
fn an_empty_axis_without_padding_is_never_refused() {
    for mode in modes(9) {
        let plan = Pad::new([0, 3], [[0, 0], [1, 1]], mode).plan();
        assert_eq!(plan.output_shape(), [0, 5]);
        assert_eq!((forward(plan, &[], 0), grad(plan, &[])), (vec![], vec![]));
    }
}

#[test]
fn constant_padding_fills_an_empty_axis() {
    let plan = Pad::new([2, 0], [[0, 1], [1, 1]], Constant(9)).plan();
    assert_eq!((forward(plan, &[], 0), grad(plan, &[1; 6])), (vec![9; 6], vec![]));
}

#[test]
fn huge_shapes_without_bytes_answer_at_once() {
    const WIDE: isize = isize::MAX / 4;
    let plan = Pad::new([1, 0], [[WIDE, WIDE], [0, 0]], Wrap).plan();
    assert_eq!((forward(plan, &[], 0), grad(plan, &[])), (vec![], vec![]));

    const UNITS: PadPlan<(), 1> = Pad::new([1], [[WIDE, WIDE]], Edge).plan();
    let (input, output) = (View::new(&[()], [1]), &mut [(); UNITS.output_len()]);
    let shape = UNITS.output_shape();
    assert_eq!(UNITS.forward(&mut Cpu::new(&mut []), input, ViewMut::new(output, shape)), Ok(()));
    assert_eq!(UNITS.forward(&mut Reference, input, ViewMut::new(output, shape)), Ok(()));
}

#[test]
fn a_plan_is_const_and_can_come_from_the_output() {
    const PLAN: PadPlan<f32, 2> = Pad::from_output([5, 7], [[1, 2], [0, 3]], Symmetric).plan();
    const SIZES: [usize; 3] = [PLAN.input_len(), PLAN.output_len(), PLAN.scratch_len(Pass::All)];
    assert_eq!(SIZES, [8, 35, 0]);
    assert_eq!(PLAN, Pad::new([2, 4], [[1, 2], [0, 3]], Symmetric).plan());
}
