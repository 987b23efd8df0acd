//! Laws that need no reference, so the layers can be larger than it affords.

use stridewise::View;
use stridewise::proptest::{PadCase, PadLayer, Pads, Values};

use crate::tools::{Rig, assert_derivative, assert_same_bits, dot, for_all, permuted};

const LARGE: Pads<3> = Pads { shape: [2000; 3], padding: [60; 3], outputs: 100_000, ..Pads::ANY };

/// With a constant of 0, every mode is linear.
fn forward(layer: &PadLayer<3>, input: &[f64]) -> Vec<f64> {
    let (plan, x) = (layer.pad(0.0).plan(), View::new(input, layer.input_shape));
    Rig::fastest().write(0, plan.output_shape(), |cpu, y| plan.forward(cpu, x, y)).to_vec()
}

fn grad(layer: &PadLayer<3>, grad_output: &[f64]) -> Vec<f64> {
    let plan = layer.pad(0.0).plan();
    let dy = View::new(grad_output, plan.output_shape());
    Rig::fastest().write(0, layer.input_shape, |cpu, dx| plan.grad_input(cpu, dy, dx)).to_vec()
}

#[test]
fn the_gradient_is_the_adjoint() {
    for_all(200, LARGE.cases(Values::Whole), |PadCase { layer, input, grad_output, .. }, _| {
        assert_eq!(dot(&forward(layer, input), grad_output), dot(input, &grad(layer, grad_output)));
    });
}

#[test]
fn the_gradient_agrees_with_finite_differences() {
    for_all(100, Pads::ANY.cases(Values::Fractions), |PadCase { layer, input, .. }, rng| {
        assert_derivative(rng, input, &|x| forward(layer, x), &|dy| grad(layer, dy));
    });
}

#[test]
fn permuting_the_axes_permutes_the_result() {
    for_all(
        100,
        LARGE.cases::<f64>(Values::Whole),
        |PadCase { layer, input, grad_output, .. }, rng| {
            let (mut order, from, to) =
                ([0, 1, 2], layer.input_shape, layer.pad(()).plan().output_shape());
            rng.shuffle(&mut order);
            let twin = PadLayer {
                input_shape: order.map(|axis| from[axis]),
                padding: order.map(|axis| layer.padding[axis]),
                ..*layer
            };
            let output = forward(&twin, &permuted(input, &from, &order));
            assert_same_bits(&output, &permuted(&forward(layer, input), &to, &order), &order);
            let grad_input = grad(&twin, &permuted(grad_output, &to, &order));
            assert!(grad_input == permuted(&grad(layer, grad_output), &from, &order), "{order:?}");
        },
    );
}
