//! `Threads` gives the bits of `Cpu`.

use stridewise::proptest::{PadLayer, Pads};
use stridewise::{Summand, View};

use super::tester::modes;
use crate::tools::threads::{Tally, compare};
use crate::tools::{for_all, noise, rng};

fn compare_pad<T: Summand>(tally: &mut Tally, layer: PadLayer<5>) {
    let plan = layer.pad(T::from_f64(7.0)).plan();
    let [input, grad_output] =
        [plan.input_len(), plan.output_len()].map(|len| noise(&mut rng(len), len));
    let (x, dy) =
        (View::new(&input, plan.input_shape()), View::new(&grad_output, plan.output_shape()));
    compare!(tally, layer, dy.shape(), |backend, y| plan.forward(backend, x, y));
    compare!(tally, layer, x.shape(), |backend, dx| plan.grad_input(backend, dy, dx));
}

#[test]
fn pads_and_their_gradients_match() {
    let mut tally = Tally::default();
    for (input_shape, padding) in [
        ([1, 1, 170, 171, 65], [[0, 0], [0, 0], [3, 2], [2, 4], [0, 0]]),
        ([1, 2, 19, 230, 231], [[0, 0], [0, 0], [0, 0], [3, 3], [3, 3]]),
        ([1, 3, 4, 3, 170_000], [[0, 0], [1, 2], [2, 0], [0, 2], [5, 9]]),
        ([1, 1, 1, 1, 2_000_000], [[0, 0], [0, 0], [0, 0], [0, 0], [100, 7]]),
    ] {
        for layer in modes(()).map(|mode| PadLayer { input_shape, padding, mode }) {
            compare_pad::<f32>(&mut tally, layer);
            compare_pad::<i8>(&mut tally, layer);
            #[cfg(feature = "half")]
            compare_pad::<half::f16>(&mut tally, layer);
        }
    }
    tally.assert_all_split();
}

#[test]
fn random_pads_match() {
    let mut tally = Tally::default();
    let pads = Pads { shape: [400; 5], outputs: 2_000_000, ..Pads::ANY };
    for_all(30, pads.layers(), |&layer, _| compare_pad::<f32>(&mut tally, layer));
    tally.assert_many_split();
}
