//! Laws that need no reference, so the layers can be larger than it affords.

use std::array::from_fn;

use fastrand::Rng;
use stridewise::View;
use stridewise::proptest::{Expected, PoolCase, PoolLayer, Pools, Tolerance, Values};

use crate::tools::{Rig, assert_derivative, assert_matches, dot, for_all, permuted};

#[derive(Clone, Copy, Debug)]
enum Pool {
    Max,
    Avg,
}

fn forward(pool: Pool, layer: &PoolLayer<4>, input: &[f64]) -> Vec<f64> {
    let (max, avg) = (layer.max_pool().plan(), layer.avg_pool().plan());
    let x = View::new(input, layer.input_shape);
    let output = Rig::fastest().write(0, max.output_shape(), |cpu, y| match pool {
        Pool::Max => max.forward(cpu, x, y),
        Pool::Avg => avg.forward(cpu, x, y),
    });
    output.to_vec()
}

fn grad(pool: Pool, layer: &PoolLayer<4>, input: &[f64], grad_output: &[f64]) -> Vec<f64> {
    let (max, avg) = (layer.max_pool().plan(), layer.avg_pool().plan());
    let (x, dy) = (View::new(input, layer.input_shape), View::new(grad_output, max.output_shape()));
    let grad_input = Rig::fastest().write(0, x.shape(), |cpu, dx| match pool {
        Pool::Max => max.grad_input(cpu, x, dy, dy, dx),
        Pool::Avg => avg.grad_input(cpu, dy, dx),
    });
    grad_input.to_vec()
}

fn grad_grad(case: &PoolCase<f64, 4>) -> Vec<f64> {
    let max = case.layer.max_pool().plan();
    let [x, ddx] = [&case.input, &case.grad_grad_input]
        .map(|values| View::new(&values[..], max.input_shape()));
    let y = View::new(&case.grad_output[..], max.output_shape());
    Rig::fastest().write(0, y.shape(), |cpu, ddy| max.grad_grad(cpu, x, y, ddx, ddy)).to_vec()
}

fn for_all_cases(count: usize, mut test: impl FnMut(&PoolCase<f64, 4>, &mut Rng)) {
    for shape in [[3, 20, 20, 24], [2, 5, 24, 70]] {
        let pools = Pools { shape, window: 1..=7, ..Pools::ANY };
        for_all(count / 2, pools.cases(Values::Whole), &mut test);
    }
}

/// Different whole numbers, so that no small step changes a winner.
fn distinct(rng: &mut Rng, len: usize) -> Vec<f64> {
    let mut values = Vec::from_iter((0..len).map(|value| value as f64));
    rng.shuffle(&mut values);
    values
}

#[test]
fn each_gradient_is_the_adjoint() {
    for_all_cases(200, |PoolCase { layer, input, grad_output, .. }, _| {
        for (pool, bound) in [(Pool::Max, 0.0), (Pool::Avg, 1e-11 * input.len() as f64)] {
            let there = dot(grad_output, &forward(pool, layer, input));
            let back = dot(&grad(pool, layer, input, grad_output), input);
            assert!((there - back).abs() <= bound, "{pool:?} gives {there} and {back}");
        }
    });
}

#[test]
fn each_gradient_agrees_with_finite_differences() {
    let pools = Pools { shape: [2, 5, 5, 6], ..Pools::ANY };
    for_all(200, pools.layers(), |layer, rng| {
        let input = distinct(rng, layer.input_shape.iter().product());
        for pool in [Pool::Max, Pool::Avg] {
            assert_derivative(rng, &input, &|x| forward(pool, layer, x), &|dy| {
                grad(pool, layer, &input, dy)
            });
        }
    });
}

#[test]
fn the_second_gradient_is_the_adjoint_of_the_first_and_the_slope_of_the_output() {
    for_all_cases(150, |case @ PoolCase { layer, input, grad_output, grad_grad_input }, rng| {
        let first = grad(Pool::Max, layer, input, grad_output);
        assert_eq!(dot(&grad_grad(case), grad_output), dot(&first, grad_grad_input));

        let case = PoolCase { input: distinct(rng, input.len()), ..case.clone() };
        let moved =
            Vec::from_iter(case.input.iter().zip(grad_grad_input).map(|(x, ddx)| x + ddx / 256.0));
        let [from, to] = [&case.input, &moved].map(|input| forward(Pool::Max, layer, input));
        assert!(from.iter().zip(to).map(|(from, to)| (to - from) * 256.0).eq(grad_grad(&case)));
    });
}

#[test]
fn permuting_the_axes_permutes_the_result() {
    for_all_cases(150, |PoolCase { layer, input, grad_output, .. }, rng| {
        let (input, mut order) = (distinct(rng, input.len()), [0, 1, 2, 3]);
        rng.shuffle(&mut order);
        let [input_shape, window, stride, dilation] =
            [layer.input_shape, layer.window, layer.stride, layer.dilation]
                .map(|sizes| order.map(|axis| sizes[axis]));
        let padding = from_fn(|axis| layer.padding[order[axis]]);
        let twin = PoolLayer {
            input_shape,
            window,
            stride,
            dilation,
            padding,
            argmax_from_axis: 0,
            ..*layer
        };

        let (from, to) = (layer.input_shape, layer.max_pool().plan::<f64>().output_shape());
        let (x, dy) = (permuted(&input, &from, &order), permuted(grad_output, &to, &order));
        let expect = |values: Vec<f64>, shape: [usize; 4]| Expected {
            shape: order.map(|axis| shape[axis]).to_vec(),
            values: permuted(&values, &shape, &order),
        };
        for (pool, tolerance) in
            [(Pool::Max, Tolerance::Bits), (Pool::Avg, Tolerance::Absolute(1e-10))]
        {
            let output = expect(forward(pool, layer, &input), to);
            assert_matches(&forward(pool, &twin, &x), &output, Tolerance::Bits, &(pool, order));
            let grad_input = expect(grad(pool, layer, &input, grad_output), from);
            assert_matches(&grad(pool, &twin, &x, &dy), &grad_input, tolerance, &(pool, order));
        }
    });
}
