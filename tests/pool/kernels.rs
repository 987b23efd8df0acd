//! Every instruction set against the reference.

use fastrand::Rng;
use stridewise::proptest::{PoolCase, PoolLayer, Pools, Values};
use stridewise::{ArgmaxIndex, Float, PoolElement};

use super::tester::{check_all, check_f32, check_forward, filled, same};
use crate::tools::{for_all, rng};

/// Sizes on either side of each lane count.
const EDGES: [usize; 15] = [1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 33, 64, 67];

/// Random layers, those that networks have, and each kind of block at each edge.
fn sweep<T: PoolElement>(count: usize, mut test: impl FnMut(&PoolCase<T, 4>, &mut Rng)) {
    for shape in [[2, 6, 6, 9], [1, 1, 7, 40], [1, 4, 4, 35], [1, 1, 1, 150], [9, 9, 2, 3]] {
        for_all(count / 5, Pools { shape, ..Pools::ANY }.cases(Values::Special), &mut test);
    }
    for (shape, pooled) in
        [([1, 9, 9, 70], [false, true, true, false]), ([1, 3, 9, 70], [false, false, true, true])]
    {
        let common =
            Pools { shape, pooled, window: 2..=3, stride: 1..=2, dilation: 1..=1, ..Pools::ANY };
        for_all(count / 10, common.cases(Values::Special), &mut test);
    }
    let rng = &mut rng(std::any::type_name::<T>());
    for n in EDGES {
        for layer in [
            same(PoolLayer::new([1, 3, 3, n], [1, 2, 3, 1], [1, 2, 2, 1])),
            same(PoolLayer::new([1, 2, 2, n], [1, 1, 2, 3], [1; 4])),
            PoolLayer::new([1, 2, 2, 2 * n], [1, 1, 2, 2], [1, 1, 2, 2]),
            PoolLayer::new([1, 1, 3, 2 * n + 1], [1, 1, 3, 3], [1, 1, 2, 2]),
            PoolLayer::new([1, 1, n, 6], [1, 1, 1, 3], [1, 1, 1, 3]),
            PoolLayer::new([1, 2, 1, n], [1, 1, 1, n], [1; 4]),
            PoolLayer::new([1, 1, 2, n + 1], [1, 1, 2, n], [1; 4]),
            PoolLayer::new([2, 2, 4, n], [2, 2, 2, 1], [1, 2, 2, 1]),
            PoolLayer::new([1, 1, 2, 4 * n], [1, 1, 1, 4 * n], [1; 4]),
        ] {
            test(&filled(rng, layer), rng);
        }
    }
}

fn floats<T: Float, I: ArgmaxIndex>(count: usize, share: f64) {
    sweep(count, |case, rng| check_all::<T, I, 4>(rng, case, share));
}

fn integers<T: PoolElement>() {
    sweep(100, |case, _| drop(check_forward::<T, u32, 4>(case)));
}

#[test]
fn f32_matches() {
    floats::<f32, u32>(500, 1e-6);
}

#[test]
fn f64_matches() {
    floats::<f64, i64>(100, 1e-14);
}

#[cfg(feature = "half")]
#[test]
fn halves_match() {
    floats::<half::f16, u32>(60, 1e-3);
    floats::<half::bf16, u32>(60, 8e-3);
}

#[test]
fn integers_match() {
    integers::<i8>();
    integers::<u8>();
    integers::<i16>();
    integers::<i32>();
}

#[test]
fn other_ranks_match() {
    fn check<const R: usize>(count: usize, shape: [usize; R]) {
        let cases = Pools { shape, ..Pools::ANY }.cases(Values::Special);
        for_all(count, cases, |case, rng| check_all::<f32, u32, R>(rng, case, 1e-6));
    }
    check(1, []);
    check(1000, [30]);
    check(30, [2, 3, 3, 2, 3, 9]);
}

/// Inputs of several tiles, cut on an outer axis and on the windowed one.
fn large_layers() -> [PoolLayer<4>; 3] {
    [
        PoolLayer {
            argmax_from_axis: 1,
            ..PoolLayer::new([3, 7, 1, 6800], [1, 3, 1, 1], [1, 2, 1, 1])
        },
        PoolLayer::new([1, 1, 1, 144_001], [1, 1, 1, 3], [1, 1, 1, 2]),
        PoolLayer::new([1, 132, 33, 33], [1, 2, 2, 1], [1, 5, 5, 1]),
    ]
    .map(same)
}

#[test]
fn tensors_of_several_tiles_match() {
    let rng = &mut rng("tiles");
    large_layers().into_iter().for_each(|layer| check_f32(rng, layer));
}

#[cfg(feature = "half")]
#[test]
fn half_gradients_of_several_ranges_match() {
    let rng = &mut rng("ranges");
    for layer in large_layers() {
        let case = filled(rng, layer);
        check_all::<half::f16, u32, 4>(rng, &case, 1e-3);
    }
}

/// Pools of two stages: whole rows, and rows that are cut into windows and into channels.
#[test]
fn separable_windows_match() {
    let rng = &mut rng("separable");
    for (input, window, stride, dilation) in [
        ([2, 6, 9, 17], [1, 5, 3, 1], [1; 4], 1),
        ([1, 4, 25, 300], [1, 4, 5, 1], [1, 1, 2, 1], 1),
        ([1, 40, 30, 24], [1, 5, 5, 1], [1; 4], 1),
        ([2, 7, 7, 24], [1, 7, 7, 1], [1; 4], 1),
        ([1, 3, 2500, 3], [1, 3, 3, 1], [1, 2, 2, 1], 2),
        ([3, 20, 9, 35], [1, 1, 4, 3], [1, 1, 2, 2], 1),
        ([3, 4, 5, 35], [1, 2, 3, 4], [1, 1, 1, 3], 1),
    ] {
        for round in 0..3 {
            let mut layer = PoolLayer::new(input, window, stride);
            (layer.dilation[2], layer.count_padding) = (dilation, round == 0);
            let layer =
                if round % 2 == 0 { same(layer) } else { PoolLayer { ceil: true, ..layer } };
            check_forward::<f32, u32, 4>(&filled(rng, layer));
            check_forward::<i8, u32, 4>(&filled(rng, layer));
        }
    }
}

/// Rows that are cut into strips, and winners that fill several tiles, by rows and along one.
#[test]
fn long_rows_match() {
    let rng = &mut rng("strips");
    for (input, window, stride) in [
        ([1, 6, 72, 45], [1, 3, 3, 1], [1; 4]),
        ([1, 1, 5, 2050], [1, 1, 3, 3], [1; 4]),
        ([1, 3, 41, 90], [1, 1, 3, 3], [1, 1, 2, 2]),
    ] {
        let layer = same(PoolLayer::new(input, window, stride));
        check_f32(rng, layer);
        check_forward::<i8, i64, 4>(&filled(rng, layer));
    }
}

/// Whole groups of taps and some left over, on part of a line of sums and on several.
#[test]
fn global_pools_of_many_channels_match() {
    let rng = &mut rng("deep");
    for [height, width, channels] in [[7, 7, 256], [4, 4, 515], [3, 5, 1100]] {
        let layer = PoolLayer::new([2, height, width, channels], [1, height, width, 1], [1; 4]);
        check_f32(rng, layer);
        check_forward::<i8, u32, 4>(&filled(rng, layer));
    }
}

/// Patches that are large enough to copy the gradient of one input to the others of its windows.
#[test]
fn gradients_that_repeat_match() {
    let rng = &mut rng("copies");
    for (input, window, stride) in [
        ([2, 24, 24, 3], [1, 4, 4, 1], [1, 4, 4, 1]),
        ([1, 40, 41, 9], [1, 5, 2, 1], [1, 3, 5, 1]),
        ([1, 9, 19, 37], [1, 1, 2, 2], [1, 1, 2, 2]),
        ([6, 12, 9, 12], [3, 2, 3, 4], [3, 2, 3, 4]),
    ] {
        let layer = PoolLayer::new(input, window, stride);
        check_f32(rng, layer);
        check_f32(rng, same(layer));
    }
}

#[test]
fn inputs_in_hundreds_of_uneven_windows_match() {
    let (rng, layer) =
        (&mut rng("uneven"), same(PoolLayer::new([1, 13, 13, 1], [1, 13, 13, 1], [1; 4])));
    assert_eq!(layer.avg_pool().plan::<f32>().output_shape(), layer.input_shape);
    let case = PoolCase::random(layer, Values::Whole, rng.u64(..));
    check_all::<f32, u32, 4>(rng, &case, 1e-5);
}
