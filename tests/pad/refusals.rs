//! Each refusal has its full message, and leaves the output untouched.

use stridewise::PadMode::{Constant, Edge, Reflect, Symmetric, Wrap};
use stridewise::{Cpu, Error, Pad, View, ViewMut};

fn refusal<const R: usize>(pad: Pad<i32, R>) -> String {
    pad.try_plan().unwrap_err().to_string()
}

#[test]
fn negative_padding_is_refused() {
    for padding in [[-1, 0], [0, -1], [isize::MIN, isize::MIN]] {
        for new in [Pad::new, Pad::from_output] {
            let pad = new([4, 4], [[0, 0], padding], Constant(0));
            assert_eq!(refusal(pad), "padding must not be negative on axis 1");
        }
    }
}

#[test]
fn padding_too_wide_for_its_mode_is_refused() {
    for (mode, size, padding, message) in [
        (Reflect, 3, 3, "reflect padding of 3 on axis 1 needs a size above that, but got 3"),
        (Reflect, 0, 1, "reflect padding of 1 on axis 1 needs a size above that, but got 0"),
        (
            Symmetric,
            3,
            4,
            "symmetric padding of 4 on axis 1 needs a size of at least that, but got 3",
        ),
        (Edge, 0, 2, "edge padding of 2 on axis 1 needs a size above 0, but got 0"),
        (Wrap, 0, 2, "wrap padding of 2 on axis 1 needs a size above 0, but got 0"),
    ] {
        for pair in [[padding as isize, 0], [0, padding as isize]] {
            assert_eq!(refusal(Pad::new([2, size], [[0, 0], pair], mode)), message);
            assert_eq!(
                refusal(Pad::from_output([2, size + padding], [[0, 0], pair], mode)),
                message
            );
        }
    }
}

#[test]
fn padding_wider_than_the_output_is_refused() {
    assert_eq!(
        refusal(Pad::from_output([4], [[2, 3]], Constant(0))),
        "padding of 5 in all on axis 0 is more than the padded size 4"
    );
}

#[test]
fn sizes_that_overflow_are_refused() {
    let input = "the size of the input is too large for this target";
    let output = "the size of the output is too large for this target";
    let (most, root) = (isize::MAX, 1 << (usize::BITS / 2));
    assert_eq!(refusal(Pad::new([usize::MAX], [[most, most]], Wrap)), input);
    assert_eq!(refusal(Pad::new([1], [[most, 0]], Edge)), output);
    assert_eq!(refusal(Pad::new([2], [[most, most]], Edge)), output);
    assert_eq!(refusal(Pad::new([1, 1], [[root, 0]; 2], Edge)), output);
    assert_eq!(refusal(Pad::from_output([usize::MAX], [[most, most]], Edge)), output);
}

#[test]
#[should_panic(expected = "padding must not be negative on axis 0")]
fn plan_panics_with_the_message() {
    let _ = Pad::new([1], [[-1, 0]], Edge::<u8>).plan();
}

#[test]
fn a_wrong_tensor_is_refused_and_nothing_is_written() {
    type Argument = ([usize; 2], usize);
    let plan = Pad::new([2, 3], [[0, 0], [1, 0]], Edge).plan();
    let (input, output) = (([2, 3], 6), ([2, 4], 8));
    let message = |result: Result<(), Error>, written: Vec<i32>| {
        assert!(written.iter().all(|&value| value == -1));
        result.unwrap_err().to_string()
    };
    let refusals = |input: Argument, output: Argument| {
        let (cpu, mut x, mut y) = (&mut Cpu::new(&mut []), vec![-1; input.1], vec![-1; output.1]);
        let ones = |(shape, len): Argument| View::new(&[1; 9][..len], shape);
        let forward = plan.forward(cpu, ones(input), ViewMut::new(&mut y, output.0));
        let grad = plan.grad_input(cpu, ones(output), ViewMut::new(&mut x, input.0));
        [message(forward, y), message(grad, x)]
    };
    let both = |text: &str| [format!("expected {text}"), format!("expected grad_{text}")];
    assert_eq!(refusals(([3, 2], 6), output), both("input shape to be [2,3], but got [3,2]"));
    assert_eq!(refusals(([3, 3], 9), output), both("input shape to be [2,3], but got [3,3]"));
    assert_eq!(refusals(([2, 3], 5), output), both("input length to be 6, but got 5"));
    assert_eq!(refusals(input, ([4, 2], 8)), both("output shape to be [2,4], but got [4,2]"));
    assert_eq!(refusals(input, ([2, 4], 9)), both("output length to be 8, but got 9"));
}
