//! `Threads` gives the bits of `Cpu`.

use std::sync::Barrier;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use fastrand::Rng;
use stridewise::proptest::Convs;
use stridewise::{
    Affine, Algorithm, Conv, ConvElement, ConvPlan, Cpu, Element, Float, Isa, Layout, Padding,
    Quant, Threads, View, ViewMut, Weights,
};

use super::tester::convs;
use crate::tools::threads::{POOLS, Tally, compare};
use crate::tools::{assert_same_bits, for_all, noise, rng};

type Shape = [usize; 4];

const QUANT: Quant =
    Quant { input: Affine::new(0.05, -11), filter_scales: &[0.005], output: Affine::new(0.5, 3) };

fn nhwc<'a>(input: Shape, filter: Shape) -> Conv<'a, 4> {
    Conv::new(input, Layout::NHWC, filter, Layout::OHWI).padding(Padding::Same)
}

/// Layers with many tasks and with few, whose tensors are used in place and through copies.
fn convolutions() -> [(&'static str, Conv<'static, 4>); 9] {
    let nchw = |input, filter| Conv::new(input, Layout::NCHW, filter, Layout::OIHW);
    let transposed = Conv::transposed([1, 23, 23, 48], Layout::NHWC, [40, 3, 3, 48], Layout::OHWI);
    [
        ("direct", nhwc([1, 29, 31, 32], [64, 3, 3, 32]).algorithm(Algorithm::Direct)),
        ("small image", nhwc([1, 5, 5, 200], [330, 3, 3, 200]).algorithm(Algorithm::Direct)),
        ("stem", nhwc([1, 101, 99, 3], [27, 7, 7, 3]).stride(&[2, 2])),
        ("pointwise", nhwc([1, 10, 10, 768], [192, 1, 1, 768])),
        ("depthwise", nhwc([2, 60, 60, 70], [70, 5, 5, 1]).groups(70)),
        ("grouped", nhwc([1, 30, 30, 72], [66, 3, 3, 24]).groups(3).dilation(&[2, 1])),
        ("channels first", nchw([3, 21, 27, 25], [37, 21, 3, 4]).reverse(&[true, false])),
        ("transposed", transposed.stride(&[2, 2]).algorithm(Algorithm::Direct)),
        ("Winograd", nhwc([1, 30, 27, 64], [80, 3, 3, 64]).algorithm(Algorithm::Winograd)),
    ]
}

fn compare_forward<T: ConvElement>(
    tally: &mut Tally,
    name: &str,
    plan: &ConvPlan<T, 4>,
    input: &[T],
) -> Vec<T> {
    let rng = &mut rng(name);
    let filter = noise(rng, plan.filter_len());
    let bias =
        Vec::from_iter((0..plan.bias_len()).map(|_| Element::from_f64(rng.f64() * 200.0 - 100.0)));
    let bias = View::new(&bias, plan.bias_shape());
    let mut weights = Weights::new(View::new(&filter, plan.filter_shape()), Some(bias));
    if T::QUANTIZED_BITS.is_some() {
        weights = weights.quant(QUANT);
    }
    let (x, shape) = (View::new(input, plan.input_shape()), plan.output_shape());
    let output = compare!(tally, name, shape, |backend, y| plan.forward(backend, x, weights, y));

    let buffer = || vec![0; plan.packed_len()];
    for layer in [
        plan.pack(&mut Cpu::new(&mut []), weights, buffer()).unwrap(),
        plan.pack(&mut Threads::new(), weights, buffer()).unwrap(),
    ] {
        compare!(tally, name, shape, |backend, y| layer.forward(backend, x, y));
    }
    output
}

fn compare_gradients<T: Float>(
    tally: &mut Tally,
    name: &str,
    plan: &ConvPlan<T, 4>,
    grad_output: &[T],
) {
    let rng = &mut rng(name);
    let [input, filter] = [plan.input_len(), plan.filter_len()].map(|len| noise(rng, len));
    let (x, w) = (View::new(&input, plan.input_shape()), View::new(&filter, plan.filter_shape()));
    let dy = View::new(grad_output, plan.output_shape());
    compare!(tally, name, x.shape(), |backend, dx| plan.grad_input(backend, w, dy, dx));
    compare!(tally, name, w.shape(), |backend, dw| plan.grad_filter(backend, x, dy, dw));
}

fn compare_floats(tally: &mut Tally, rng: &mut Rng, name: &str, conv: Conv<4>) {
    let plan = conv.plan::<f32>();
    compare_forward(tally, name, &plan, &noise(rng, plan.input_len()));
    compare_gradients(tally, name, &plan, &noise(rng, plan.output_len()));
}

fn compare_integers(tally: &mut Tally, rng: &mut Rng, name: &str, conv: Conv<4>) {
    let plan = conv.plan::<i8>();
    compare_forward(tally, name, &plan, &noise(rng, plan.input_len()));
}

#[test]
fn float_convolutions_and_their_gradients_match() {
    let mut tally = Tally::default();
    for (name, conv) in convolutions() {
        compare_floats(&mut tally, &mut rng(1), name, conv);
    }
    tally.assert_all_split();
}

#[test]
fn quantized_convolutions_match() {
    let mut tally = Tally::default();
    for (name, conv) in convolutions() {
        compare_integers(&mut tally, &mut rng(2), name, conv);
    }
    tally.assert_all_split();
}

#[test]
fn random_convolutions_match() {
    let mut tally = Tally::default();
    for_all(
        30,
        Convs { size: 24..=64, stride: 1..=2, products: 60_000_000, ..convs(64, 5, 96) }.layers(),
        |layer, rng| {
            let conv = layer.conv().algorithm(
                rng.choice([Algorithm::Direct, Algorithm::Auto, Algorithm::Winograd]).unwrap(),
            );
            compare_floats(&mut tally, rng, "f32", conv);
            compare_integers(&mut tally, rng, "i8", conv);
        },
    );
    tally.assert_many_split();
}

#[test]
fn a_fully_connected_layer_matches() {
    let mut tally = Tally::default();
    compare_floats(
        &mut tally,
        &mut rng(3),
        "fully connected",
        nhwc([1, 1, 1, 4096], [2001, 1, 1, 4096]),
    );
    tally.assert_all_split();
}

#[test]
fn a_nan_that_one_thread_meets_makes_every_sum_direct() {
    let (mut tally, conv) = (Tally::default(), nhwc([1, 30, 27, 64], [80, 3, 3, 64]));
    let [winograd, direct] =
        [Algorithm::Winograd, Algorithm::Direct].map(|with| conv.algorithm(with).plan::<f32>());
    let [mut input, mut grad_output] =
        [direct.input_len(), direct.output_len()].map(|len| noise(&mut rng(len), len));
    let mut outputs = |input: &[f32]| {
        [winograd, direct].map(|plan| compare_forward(&mut tally, "NaN", &plan, input))
    };

    let [fast, slow] = outputs(&input);
    assert!(fast != slow, "Winograd's algorithm did not run");
    (input[50_000], grad_output[60_000]) = (f32::NAN, f32::INFINITY);
    let [fast, slow] = outputs(&input);
    assert_same_bits(&fast, &slow, &"the outputs");
    compare_gradients(&mut tally, "infinity", &winograd, &grad_output);
    tally.assert_all_split();
}

#[test]
fn strips_match() {
    let (mut tally, plan) = (Tally::default(), nhwc([1, 60, 50, 32], [48, 3, 3, 32]).plan::<f32>());
    let (input_shape, shape) = (plan.input_strip_shape(7..44), plan.output_strip_shape(7..44));
    let [input, filter] =
        [input_shape.iter().product(), plan.filter_len()].map(|len| noise(&mut rng(len), len));
    let (x, w) = (View::new(&input, input_shape), View::new(&filter, plan.filter_shape()));
    let weights = Weights::new(w, None).clamp(-5.0, 5.0);
    let layer = plan.pack(&mut Threads::new(), weights, vec![0; plan.packed_len()]).unwrap();
    compare!(tally, "plain", shape, |backend, y| plan.forward_rows(backend, 7..44, x, weights, y));
    compare!(tally, "packed", shape, |backend, y| layer.forward_rows(backend, 7..44, x, y));
    tally.assert_all_split();
}

#[test]
fn bias_gradients_match() {
    let mut tally = Tally::default();
    for (layout, shape) in [(Layout::NHWC, [2, 70, 70, 101]), (Layout::NCHW, [2, 101, 70, 70])] {
        let conv = Conv::new(shape, layout, [101, 1, 1, 1], Layout::OHWI).groups(101);
        let plan = conv.plan::<f32>();
        let grad_output = noise(&mut rng(shape), plan.output_len());
        let dy = View::new(&grad_output, shape);
        compare!(tally, shape, [101], |backend, db| plan.grad_bias(backend, dy, db));
    }
    tally.assert_all_split();
}

/// The output of a layer with this many channels, and how often it was split.
fn convolve(mut threads: Threads, channels: usize) -> (Vec<f32>, u64) {
    let plan = nhwc([1, 16, 16, channels], [channels, 3, 3, channels]).stride(&[1, 2]).plan();
    let [input, filter] =
        [plan.input_len(), plan.filter_len()].map(|len| noise(&mut rng(len), len));
    let (x, w) = (View::new(&input, plan.input_shape()), View::new(&filter, plan.filter_shape()));
    let mut output = vec![0.0; plan.output_len()];
    let y = ViewMut::new(&mut output, plan.output_shape());
    plan.forward(&mut threads, x, Weights::new(w, None), y).unwrap();
    (output, threads.splits())
}

#[test]
fn a_small_layer_stays_on_the_calling_thread() {
    assert_eq!(convolve(Threads::in_pool(&POOLS[3]), 8).1, 0);
}

#[test]
fn empty_and_sparse_layers_stay_on_the_calling_thread() {
    let huge = usize::MAX / 32;
    let (wide, padding) = ([1, huge], [[0, 0], [huge as isize, 0]]);
    let sparse =
        nhwc([1, 1, 2, 1], [1, 1, 2, 1]).dilation(&wide).padding(Padding::Explicit(&padding));
    let empty = nhwc([0, 900, 900, 1], [1, 1, 2, 1]);
    for (conv, expected) in [(sparse, &[4.0, 4.0][..]), (empty, &[])] {
        let (plan, mut threads) = (conv.plan::<f32>(), Threads::in_pool(&POOLS[3]));
        let (twos, mut output) = ([2.0; 2], vec![0.0; plan.output_len()]);
        let x = View::new(&twos[..plan.input_len()], plan.input_shape());
        let weights = Weights::new(View::new(&twos, plan.filter_shape()), None);
        let y = ViewMut::new(&mut output, plan.output_shape());
        plan.forward(&mut threads, x, weights, y).unwrap();
        assert_eq!((&output[..], threads.splits()), (expected, 0));
    }
}

#[test]
fn a_call_does_not_wait_for_a_busy_pool() {
    let pool = rayon_core::ThreadPoolBuilder::new().num_threads(2).build().unwrap();
    let (started, ended) = (Barrier::new(3), Barrier::new(3));
    let (shared, splits) = pool.in_place_scope(|scope| {
        scope.spawn_broadcast(|_, _| {
            started.wait();
            ended.wait();
        });
        started.wait();
        let result = convolve(Threads::in_pool(&pool), 160);
        ended.wait();
        result
    });
    assert!(splits == 1 && shared == convolve(Threads::in_pool(&POOLS[0]), 160).0);
}

#[test]
fn the_pool_gets_its_threads_back_while_calls_keep_coming() {
    let pool = rayon_core::ThreadPoolBuilder::new().num_threads(2).build().unwrap();
    let plan = nhwc([1, 16, 16, 32], [32, 3, 3, 32]).plan::<f32>();
    let (input, filter) = (vec![1.0; plan.input_len()], vec![1.0; plan.filter_len()]);
    let weights = Weights::new(View::new(&filter, plan.filter_shape()), None);
    let (mut output, served) = (vec![0.0; plan.output_len()], AtomicBool::new(false));
    // One thread calls and the other helps, so the job can run only if the helper leaves.
    pool.scope(|scope| {
        let mut threads = Threads::new();
        for call in 0..100_000 {
            let y = ViewMut::new(&mut output, plan.output_shape());
            plan.forward(&mut threads, View::new(&input, plan.input_shape()), weights, y).unwrap();
            match call {
                20 => scope.spawn(|_| served.store(true, Relaxed)),
                _ if served.load(Relaxed) => return,
                _ => {}
            }
        }
        panic!("the helper never left");
    });
}

#[test]
fn new_takes_the_pool_that_it_is_called_in() {
    let [(alone, none), (shared, one)] =
        [&POOLS[0], &POOLS[2]].map(|pool| pool.install(|| convolve(Threads::new(), 160)));
    assert_eq!((none, one), (0, 1));
    assert!(alone == shared && alone == convolve(Threads::default(), 160).0);
}

#[test]
fn every_instruction_set_can_be_chosen() {
    assert_eq!(Threads::new().isa(), Cpu::new(&mut []).isa());
    for isa in Isa::available() {
        let threads = |pool| Threads::in_pool(pool).limit_isa(isa);
        assert_eq!(threads(&POOLS[0]).isa(), isa);
        assert!(convolve(threads(&POOLS[0]), 160).0 == convolve(threads(&POOLS[2]), 160).0);
    }
}
