//! Plain buffers in place of views.

use stridewise::{Affine, Conv, Error, Layout, Pad, PadMode, Reference, View, ViewMut, axpby};

fn refusal(result: Result<(), Error>) -> String {
    result.unwrap_err().to_string()
}

#[test]
fn any_buffer_of_the_right_length_serves() {
    let pad = Pad::new([1, 2], [[0, 0], [1, 0]], PadMode::Constant(9)).plan();
    let (mut array, mut vec, mut boxed) = ([0; 3], vec![0; 4], Box::<[i8]>::from([0; 3]));
    pad.forward(&mut Reference, &vec![1, 2], &mut array).unwrap();
    pad.forward(&mut Reference, &array[..2], &mut vec[1..]).unwrap();
    pad.forward(&mut Reference, View::new(&[3, 4], [1, 2]), &mut boxed).unwrap();
    assert_eq!((array, &vec[..], &boxed[..]), ([9, 1, 2], &[0, 9, 9, 1][..], &[9, 3, 4][..]));
}

#[test]
fn a_view_beside_a_plain_buffer_still_has_its_shape_checked() {
    let pad = Pad::new([1, 2], [[0, 0], [1, 0]], PadMode::Edge).plan();
    assert_eq!(
        refusal(pad.forward(&mut Reference, View::new(&[1, 2], [2, 1]), &mut [0; 3])),
        "expected input shape to be [1,2], but got [2,1]"
    );
    assert_eq!(
        refusal(pad.forward(&mut Reference, &[1, 2], ViewMut::new(&mut [0; 3], [3, 1]))),
        "expected output shape to be [1,3], but got [3,1]"
    );
}

#[test]
fn a_buffer_of_another_length_is_named_and_nothing_is_written() {
    let layout = Layout::CHANNELS_LAST;
    let plan = Conv::new([1, 3, 1], layout, [1, 2, 1], layout).plan::<f32>();
    let (ones, mut room) = ([1.0; 4], [7.0; 4]);
    let mut forward = |[input, filter, bias, output]: [usize; 4]| {
        let weights = plan.weights(&ones[..filter], Some(&ones[..bias]));
        refusal(plan.forward(&mut Reference, &ones[..input], weights, &mut room[..output]))
    };
    assert_eq!(forward([4, 2, 1, 2]), "expected input length to be 3, but got 4");
    assert_eq!(forward([3, 1, 1, 2]), "expected filter length to be 2, but got 1");
    assert_eq!(forward([3, 2, 0, 2]), "expected bias length to be 1, but got 0");
    assert_eq!(forward([3, 2, 1, 3]), "expected output length to be 2, but got 3");
    assert_eq!(
        refusal(plan.grad_input(&mut Reference, &ones[..2], &ones, &mut room[..3])),
        "expected grad_output length to be 2, but got 4"
    );
    assert_eq!(
        refusal(plan.forward_rows(
            &mut Reference,
            1..2,
            &ones[..3],
            plan.weights(&ones[..2], None),
            &mut room[..1]
        )),
        "expected input length to be 2, but got 3"
    );
    assert_eq!(room, [7.0; 4]);
}

#[test]
fn the_tensors_of_an_element_wise_step_must_suit_each_other() {
    let (x, mut y) = ([1.0_f32, 2.0], [7.0; 3]);
    let message = "expected y length to be 2, but got 3";
    assert_eq!(refusal(axpby(&mut Reference, 1.0, &x, 1.0, &mut y)), message);
    assert_eq!(refusal(axpby(&mut Reference, 1.0, View::new(&x, [2, 1]), 1.0, &mut y)), message);
    assert_eq!(
        refusal(axpby(&mut Reference, 1.0, &x, 1.0, ViewMut::new(&mut y, [3]))),
        "expected x length to be 3, but got 2"
    );
    assert_eq!(
        refusal(Affine::new(1.0, 0).dequantize(&[1_i8; 4], &mut y)),
        "expected output length to be 4, but got 3"
    );
    axpby(&mut Reference, 2.0, &x, 1.0, ViewMut::new(&mut y[..2], [1, 2])).unwrap();
    assert_eq!(y, [9.0, 11.0, 7.0]);
}
