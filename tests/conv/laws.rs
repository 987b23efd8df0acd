//! Laws that need no reference, so the layers can be larger than it affords.

use stridewise::proptest::{ConvCase, ConvLayer, Convs, Values};
use stridewise::{Layout, Pad, PadMode, View};

use super::tester::{Of, convs, forward, gradient};
use crate::tools::{Rig, assert_derivative, assert_same_bits, dot, for_all, permuted};

type Case = ConvCase<f64, 4>;

/// Linear maps, with a bias.
fn large() -> Convs<4> {
    Convs { clamp: false, products: 10_000_000, ..convs(30, 5, 48) }
}

fn output(case: &Case) -> Vec<f64> {
    forward(Rig::fastest(), &case.layer.conv().plan(), &case.input, case.weights())
}

fn grad(of: Of, case: &Case) -> Vec<f64> {
    gradient(Rig::fastest(), &case.layer.conv().plan(), of, case)
}

#[test]
fn each_gradient_is_the_adjoint() {
    for_all(200, large().cases(Values::Whole), |case: &Case, _| {
        let linear = dot(&case.grad_output, &output(&Case { bias: vec![], ..case.clone() }));
        assert_eq!(dot(&grad(Of::Input, case), &case.input), linear);
        assert_eq!(dot(&grad(Of::Filter, case), &case.filter), linear);
        if !case.bias.is_empty() {
            assert_eq!(
                dot(&grad(Of::Bias, case), &case.bias),
                dot(&case.grad_output, &output(case)) - linear
            );
        }
    });
}

#[test]
fn each_gradient_agrees_with_finite_differences() {
    let small = Convs { clamp: false, ..convs::<4>(8, 3, 12) };
    for_all(100, small.cases(Values::Fractions), |case: &Case, rng| {
        for (of, tensor) in
            [(Of::Input, &case.input), (Of::Filter, &case.filter), (Of::Bias, &case.bias)]
        {
            let with = |values: &[f64]| match of {
                Of::Input => Case { input: values.to_vec(), ..case.clone() },
                Of::Filter => Case { filter: values.to_vec(), ..case.clone() },
                Of::Bias => Case { bias: values.to_vec(), ..case.clone() },
            };
            let grad = |dy: &[f64]| grad(of, &Case { grad_output: dy.to_vec(), ..case.clone() });
            assert_derivative(rng, tensor, &|values| output(&with(values)), &grad);
        }
    });
}

/// The batch, the spatial axes and the features.
fn roles(layout: Layout<4>) -> [usize; 4] {
    [layout.batch(), layout.spatial(0).unwrap(), layout.spatial(1).unwrap(), layout.feature()]
}

#[test]
fn permuting_a_layout_permutes_the_result() {
    for_all(150, large().cases(Values::Whole), |case: &Case, _| {
        let conv = case.layer.conv().geometry().unwrap();
        let shapes = [conv.input_shape(), conv.filter_shape(), conv.output_shape()];
        let last = |tensor: usize, values: &[f64]| {
            permuted(values, &shapes[tensor], &roles(case.layer.layouts[tensor]))
        };
        let twin = Case {
            layer: case.layer.clone().with_layouts([Layout::CHANNELS_LAST; 3]),
            input: last(0, &case.input),
            filter: last(1, &case.filter),
            grad_output: last(2, &case.grad_output),
            ..case.clone()
        };
        assert_same_bits(&last(2, &output(case)), &output(&twin), &"the output");
        for (tensor, of) in [(0, Of::Input), (1, Of::Filter)] {
            assert_same_bits(&last(tensor, &grad(of, case)), &grad(of, &twin), &of);
        }
        assert_same_bits(&grad(Of::Bias, case), &grad(Of::Bias, &twin), &Of::Bias);
    });
}

#[test]
fn a_padded_convolution_is_a_convolution_of_the_padded_input() {
    let convs =
        Convs { padding: 0..=5, input_dilation: 1..=1, transposed: false, clamp: true, ..large() };
    for_all(150, convs.cases(Values::Whole), |case: &Case, _| {
        let (layer, mut padding) = (&case.layer, [[0, 0]; 4]);
        for (index, axis) in layer.conv().geometry().unwrap().axes().iter().enumerate() {
            padding[layer.layouts[0].spatial(index).unwrap()] = axis.padding();
        }
        let pad = Pad::new(layer.input_shape, padding, PadMode::Constant(0.0)).plan();
        let (x, input_shape) = (View::new(&case.input[..], layer.input_shape), pad.output_shape());
        let input = Rig::fastest().write(0, input_shape, |cpu, y| pad.forward(cpu, x, y)).to_vec();
        let layer = ConvLayer {
            input_shape,
            padding: vec![[0, 0]; 2],
            named_padding: None,
            ..layer.clone()
        };
        assert_same_bits(
            &output(&Case { layer, input, ..case.clone() }),
            &output(case),
            &"the output",
        );
    });
}
