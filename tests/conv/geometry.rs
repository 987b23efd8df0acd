//! Shape inference, and the forward convolutions that equal the gradients.

use stridewise::proptest::{Expected, Tolerance, Values};
use stridewise::{Algorithm, Conv, ConvGeometry, Layout, Padding, Reference, View, Weights};

use super::tester::{check_weights, convs};
use crate::tools::{assert_matches, for_all};

fn forward<const R: usize>(conv: &ConvGeometry<R>, input: &[f32], filter: &[f32]) -> Vec<f32> {
    let weights = Weights::new(View::new(filter, conv.filter_shape()), None);
    check_weights(&conv.plan(Algorithm::Direct), input, weights)
}

#[test]
fn gradients_are_forward_convolutions_and_so_are_theirs() {
    for_all(60, convs::<4>(6, 3, 9).layers(), |layer, rng| {
        let first = layer.conv().geometry().unwrap();
        for conv in [first, first.grad_input(), first.grad_filter()] {
            let plan = conv.plan::<f32>(Algorithm::Direct);
            let lens = [plan.input_len(), plan.filter_len(), plan.output_len()];
            let [x, w, dy] = lens.map(|len| Values::Whole.tensor(len, rng.u64(..)));
            let (input, filter) =
                (View::new(&x, plan.input_shape()), View::new(&w, plan.filter_shape()));
            let (grad, slow) = (View::new(&dy, plan.output_shape()), &mut Reference);
            let dx =
                Expected::written_by(input.shape(), |dx| plan.grad_input(slow, filter, grad, dx));
            let dw =
                Expected::written_by(filter.shape(), |dw| plan.grad_filter(slow, input, grad, dw));
            assert_matches(
                &forward(&conv.grad_input(), &dy, &w),
                &dx.unwrap(),
                Tolerance::Bits,
                &conv,
            );
            assert_matches(
                &forward(&conv.grad_filter(), &x, &dy),
                &dw.unwrap(),
                Tolerance::Bits,
                &conv,
            );
        }
    });
}

/// What a compiler does: describe the gradient again from what the geometry tells it.
#[test]
fn a_gradient_can_be_rebuilt_from_its_public_parts() {
    let conv = Conv::new([4, 9, 8, 6], Layout::NHWC, [3, 2, 6, 10], Layout::HWIO)
        .stride(&[2, 3])
        .dilation(&[2, 1])
        .padding(Padding::Same);
    let plain = conv.geometry().unwrap();
    let grouped = Conv::new([4, 9, 8, 6], Layout::NHWC, [3, 2, 3, 10], Layout::HWIO).groups(2);
    let grouped = grouped.geometry().unwrap().grad_filter();
    assert_eq!(grouped.group_axes()[0], grouped.input_layout().batch());

    for back in [plain.grad_input(), plain.grad_filter(), grouped] {
        let [a, b] = back.axes() else { panic!("two spatial axes") };
        let (stride, dilation) = ([a.stride(), b.stride()], [a.dilation(), b.dilation()]);
        let (spread, padding) =
            ([a.input_dilation(), b.input_dilation()], [a.padding(), b.padding()]);
        let rebuilt = Conv::new(
            back.input_shape(),
            back.input_layout(),
            back.filter_shape(),
            back.filter_layout(),
        )
        .output_layout(back.output_layout())
        .stride(&stride)
        .dilation(&dilation)
        .input_dilation(&spread)
        .padding(Padding::Explicit(&padding))
        .reverse(back.reversed())
        .batch_groups(back.groups());
        let rebuilt = rebuilt.geometry().unwrap();
        assert_eq!(rebuilt.output_shape(), back.output_shape());
        let [input, filter] = [back.input_shape(), back.filter_shape()]
            .map(|shape| Values::Whole.tensor(shape.iter().product(), 2));
        assert_eq!(forward(&rebuilt, &input, &filter), forward(&back, &input, &filter));
    }
}

#[test]
fn shapes_are_inferred_in_a_const_with_three_layouts() {
    const CONV: Conv<5> = Conv::new(
        [7, 2, 9, 3, 8],
        Layout::parse("1b2f0"),
        [3, 4, 1, 2, 5],
        Layout::from_axes(4, 0, &[1, 2, 3]),
    )
    .output_layout(Layout::parse("f210b"))
    .stride(&[2, 1, 3]);
    const SHAPE: [usize; 5] = CONV.plan::<f32>().output_shape();
    assert_eq!(SHAPE, [5, 3, 7, 3, 2]);
}

#[test]
fn a_transposed_size_follows_pytorch_and_tensorflow() {
    let layout = Layout::CHANNELS_LAST;
    let conv = Conv::transposed([1, 5, 2], layout, [3, 4, 2], layout).stride(&[3]);
    let size = |conv: Conv<3>| conv.geometry().unwrap().output_shape()[1];
    assert_eq!(size(conv), 16);
    assert_eq!(
        size(conv.dilation(&[2]).padding(Padding::Explicit(&[[1, 2]])).output_padding(&[2])),
        18
    );
    assert_eq!(size(conv.padding(Padding::Same)), 15);
    assert_eq!(size(conv.padding(Padding::Same).output_shape([1, 13, 3])), 13);
    assert_eq!(size(conv.output_shape([1, 18, 3])), 18);
    assert_eq!(size(conv.output_padding(&[1]).output_shape([1, 17, 3])), 17);
}
