//! `Threads` gives the bits of `Cpu`.

use fastrand::Rng;
use stridewise::proptest::{PoolLayer, Pools};
use stridewise::{Cpu, Float, PoolElement, View, ViewMut};

use super::tester::same;
use crate::tools::threads::{Tally, compare};
use crate::tools::{for_all, noise, rng};

/// Pools that are cut along each of their axes.
fn layers() -> [PoolLayer<4>; 5] {
    [
        [[1, 181, 179, 96], [1, 3, 3, 1], [1, 2, 2, 1], [1; 4]],
        [[3, 67, 113, 111], [1, 1, 3, 3], [1, 1, 2, 2], [1; 4]],
        [[1, 2, 901, 700], [1, 1, 2, 4], [1, 1, 1, 2], [1, 1, 2, 1]],
        [[1, 3, 20_001, 20], [1, 2, 5, 1], [1, 1, 1, 1], [1; 4]],
        [[70, 30, 40, 41], [3, 2, 2, 2], [2, 3, 1, 1], [1; 4]],
    ]
    .map(|[shape, window, stride, dilation]| {
        // An argmax need not count over the leading axes without a window.
        let argmax_from_axis = window.iter().take_while(|&&size| size == 1).count();
        same(PoolLayer { dilation, argmax_from_axis, ..PoolLayer::new(shape, window, stride) })
    })
}

fn compare_forward<T: PoolElement>(tally: &mut Tally, rng: &mut Rng, layer: PoolLayer<4>) {
    let (max, avg) = (layer.max_pool().plan(), layer.avg_pool().plan());
    let (input, shape) = (noise::<T>(rng, max.input_len()), max.output_shape());
    let x = View::new(&input, layer.input_shape);
    compare!(tally, layer, shape, |backend, y| avg.forward(backend, x, y));

    let output = compare!(tally, layer, shape, |backend, y| max.forward(backend, x, y));
    let argmax: Vec<u32> = compare!(tally, layer, shape, |backend, argmax| {
        max.forward_argmax(backend, x, ViewMut::new(&mut output.clone(), shape), argmax)
    });
    let beside_argmax = compare!(tally, layer, shape, |backend, y| {
        max.forward_argmax(backend, x, y, ViewMut::new(&mut argmax.clone(), shape))
    });
    assert!(beside_argmax == output);
}

fn compare_gradients<T: Float>(tally: &mut Tally, rng: &mut Rng, layer: PoolLayer<4>) {
    let (max, avg) = (layer.max_pool().plan::<T>(), layer.avg_pool().plan());
    let (shape, small) = (layer.input_shape, max.output_shape());
    let [input, ddx, grad_output] =
        [max.input_len(), max.input_len(), max.output_len()].map(|len| noise(rng, len));
    let (x, ddx, dy) =
        (View::new(&input, shape), View::new(&ddx, shape), View::new(&grad_output, small));
    compare!(tally, layer, shape, |backend, dx| avg.grad_input(backend, dy, dx));

    let (mut output, mut argmax) = (grad_output.clone(), vec![0_u32; max.output_len()]);
    let (y, indices) = (ViewMut::new(&mut output, small), ViewMut::new(&mut argmax, small));
    max.forward_argmax(&mut Cpu::new(&mut []), x, y, indices).unwrap();
    let (y, argmax) = (View::new(&output, small), View::new(&argmax, small));
    compare!(tally, layer, shape, |backend, dx| max.grad_input(backend, x, y, dy, dx));
    compare!(tally, layer, shape, |backend, dx| max.grad_input_argmax(backend, argmax, dy, dx));
    compare!(tally, layer, small, |backend, ddy| max.grad_grad(backend, x, y, ddx, ddy));
    compare!(tally, layer, small, |backend, ddy| max.grad_grad_argmax(backend, argmax, ddx, ddy));
}

#[test]
fn pools_match() {
    let (mut tally, rng) = (Tally::default(), &mut rng(1));
    for layer in layers() {
        compare_forward::<f32>(&mut tally, rng, layer);
        compare_forward::<i8>(&mut tally, rng, layer);
    }
    tally.assert_all_split();
}

#[test]
fn pool_gradients_match() {
    let (mut tally, rng) = (Tally::default(), &mut rng(2));
    for layer in layers() {
        compare_gradients::<f32>(&mut tally, rng, layer);
        #[cfg(feature = "half")]
        compare_gradients::<half::f16>(&mut tally, rng, layer);
    }
    tally.assert_all_split();
}

#[test]
fn random_pools_match() {
    let mut tally = Tally::default();
    for_all(
        12,
        Pools { shape: [4, 60, 60, 60], window: 1..=4, stride: 1..=3, ..Pools::ANY }.layers(),
        |&layer, rng| {
            compare_forward::<f32>(&mut tally, rng, layer);
            compare_gradients::<f32>(&mut tally, rng, layer);
        },
    );
    tally.assert_many_split();
}
