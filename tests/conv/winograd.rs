//! Winograd's algorithm against the direct sum, which the other tests hold to the reference.

use fastrand::Rng;
use stridewise::proptest::{ConvCase, ConvLayer, Convs, Expected, Tolerance, Values};
use stridewise::{Algorithm, Float};

use super::tester::{
    Of, convs, forward, forward_packed, fractions, gradient, in_both_orders, pack, plain, whole,
    with_weights,
};
use crate::tools::{Rig, assert_matches, assert_same_bits, for_all, rng, scaled};

/// The documented bound on the error, as a share of the result's largest magnitude.
const BOUND: f64 = 2e-5;

/// The output, which packing must not change, or a gradient.
fn run<T: Float, const R: usize>(
    rig: Rig,
    case: &ConvCase<T, R>,
    algorithm: Algorithm,
    pass: Option<Of>,
) -> Vec<T> {
    let plan = case.layer.conv().algorithm(algorithm).plan();
    let Some(of) = pass else {
        return with_weights(rig, case, |weights| {
            let output = forward(rig, &plan, &case.input, weights);
            let packed = forward_packed(rig, &pack(rig, &plan, weights), &case.input);
            assert_same_bits(&packed, &output, &("packed", rig, &case.layer));
            output
        });
    };
    gradient(rig, &plan, of, case)
}

const PASSES: [Option<Of>; 3] = [None, Some(Of::Input), Some(Of::Filter)];

/// Compares every pass, and returns for each whether the two algorithms rounded differently.
fn check<T: Float, const R: usize>(
    rng: &mut Rng,
    layer: &ConvLayer<R>,
    algorithm: Algorithm,
    bound: f64,
) -> [bool; 3] {
    let case = ConvCase { clamp: Some([T::from_f64(-1.0), T::HIGHEST]), ..fractions(rng, layer) };
    let conv = layer.conv().geometry().unwrap();
    let mut shapes = [conv.output_shape(), conv.input_shape(), conv.filter_shape()].into_iter();
    PASSES.map(|pass| {
        let values = run(Rig::fastest(), &case, Algorithm::Direct, pass);
        let largest = values.iter().fold(1.0, |largest, value| value.to_f64().abs().max(largest));
        let (expected, mut differs) =
            (Expected { shape: shapes.next().unwrap().to_vec(), values }, false);
        for rig in Rig::all() {
            let got = run(rig, &case, algorithm, pass);
            assert_matches(
                &got,
                &expected,
                Tolerance::Absolute(bound * largest),
                &(pass, rig, layer),
            );
            differs = got != expected.values;
        }
        differs
    })
}

/// Layers of any size, most of them without the steps that rule the algorithm out.
fn for_all_layers<const R: usize>(
    count: usize,
    convs: Convs<R>,
    mut test: impl FnMut(&ConvLayer<R>, &mut Rng),
) {
    let convs = Convs { products: 30_000_000, ..convs };
    for_all(count / 4, convs.layers(), &mut test);
    for_all(
        count - count / 4,
        Convs { stride: 1..=2, input_dilation: 1..=1, ..convs }.layers(),
        &mut test,
    );
}

fn check_random<T: Float, const R: usize>(count: usize, convs: Convs<R>, bound: f64) {
    let mut used = [0; 3];
    for_all_layers(count, convs, |layer, rng| {
        let differs = check::<T, R>(rng, layer, Algorithm::Winograd, bound);
        used = [0, 1, 2].map(|pass| used[pass] + usize::from(differs[pass]));
    });
    assert!(
        used.iter().all(|&used| used >= scaled(count) / 25),
        "too few cases reach it: {used:?}"
    );
}

#[test]
fn any_layout_and_option_stays_within_the_bound() {
    check_random::<f32, 3>(400, convs(90, 5, 80), BOUND);
    check_random::<f32, 4>(300, convs(24, 5, 40), BOUND);
    check_random::<f32, 6>(50, Convs { size: 3..=8, ..convs(8, 3, 17) }, BOUND);
}

#[cfg(feature = "half")]
#[test]
fn halves_are_off_by_at_most_their_last_bit() {
    check_random::<half::f16, 4>(100, convs(24, 5, 40), 1e-3);
}

fn check_integers<const R: usize>(case: &ConvCase<i8, R>) {
    let plan = |algorithm| case.layer.conv().algorithm(algorithm).plan();
    let expected = forward(Rig::fastest(), &plan(Algorithm::Direct), &case.input, case.weights());
    for (rig, algorithm) in
        Rig::each_isa().flat_map(|rig| [(rig, Algorithm::Auto), (rig, Algorithm::Winograd)])
    {
        let (plan, what) = (plan(algorithm), (rig, algorithm, &case.layer));
        assert_same_bits(&forward(rig, &plan, &case.input, case.weights()), &expected, &what);
        assert_same_bits(
            &forward_packed(rig, &pack(rig, &plan, case.weights()), &case.input),
            &expected,
            &what,
        );
    }
}

#[test]
fn no_algorithm_changes_an_integer() {
    for_all_layers(100, convs::<3>(90, 5, 80), |layer, rng| check_integers(&whole(rng, layer)));
    for_all_layers(200, convs::<4>(30, 5, 72), |layer, rng| check_integers(&whole(rng, layer)));
}

/// The transforms work in 16 bits, and each fold costs the sums one of their 32.
#[test]
fn integers_are_exact_at_the_limits_of_the_transforms() {
    let extreme = |high: bool| if high { i8::MAX } else { i8::MIN };
    // A channel has the same pattern of signs along both axes, which gives the largest components.
    let pattern = |size: usize, at: usize| {
        let (pixel, channel) = (at / 128, at % 128);
        extreme(
            (channel >> (pixel % size) ^ channel >> (pixel / size % size) ^ channel >> 6) & 1 == 1,
        )
    };
    for (window, zero_point) in [(3, -128), (3, 127), (4, -128), (5, 127)] {
        let layer = plain([1, 6, 6, 128], [16, window, window, 128], 1, 0);
        let mut case = ConvCase { clamp: None, ..whole(&mut rng("signs"), &layer) };
        case.input = (0..case.input.len()).map(|at| pattern(6, at)).collect();
        case.filter = (0..case.filter.len()).map(|at| pattern(window, at)).collect();
        case.zero_points = [zero_point, 0];
        case.shifts.fill(-18);
        check_integers(&case);
    }
    // The longest sum that it takes, and one that would wrap.
    for (channels, transformed) in [(1827, true), (1830, false)] {
        let layer = plain([1, 6, 6, channels], [8, 3, 3, channels], 1, 0);
        let mut case = ConvCase { clamp: None, ..whole(&mut rng("sums"), &layer) };
        case.input.fill(i8::MAX);
        case.filter.fill(i8::MIN);
        case.zero_points = [-128, 0];
        case.shifts.fill(-23);
        check_integers(&case);
        let len = |algorithm| layer.conv().algorithm(algorithm).plan::<i8>().packed_len();
        assert_eq!(len(Algorithm::Winograd) > len(Algorithm::Direct), transformed);
    }
}

#[test]
fn strides_and_gaps_are_folded_in_phases() {
    let rng = &mut rng("phases");
    let layers = [
        plain([1, 40, 43, 3], [24, 7, 7, 3], 2, 3),
        plain([2, 25, 31, 16], [16, 6, 5, 16], 3, 1),
        ConvLayer { input_dilation: vec![2, 3], ..plain([1, 14, 15, 16], [16, 4, 7, 16], 1, 2) },
    ];
    for layer in layers.into_iter().flat_map(in_both_orders) {
        assert!(check::<f32, 4>(rng, &layer, Algorithm::Winograd, BOUND)[0], "{layer:?}");
        check_integers(&whole(rng, &layer));
    }
    for layer in [
        plain([1, 112, 112, 3], [64, 7, 7, 3], 2, 3),
        plain([1, 56, 56, 64], [128, 3, 3, 64], 2, 1),
    ] {
        check::<f32, 4>(rng, &layer, Algorithm::Auto, BOUND);
    }
}

#[test]
fn resnet_layers_choose_it_and_stay_within_the_bound() {
    let rng = &mut rng("resnet");
    for (size, channels) in [(56, 64), (28, 128), (14, 256)] {
        let layer = plain([1, size, size, channels], [channels, 3, 3, channels], 1, 1);
        assert_eq!(check::<f32, 4>(rng, &layer, Algorithm::Auto, BOUND), [true; 3], "{size}");
    }
    check_integers(&whole(rng, &plain([1, 14, 14, 128], [128, 3, 3, 128], 1, 1)));
}

#[test]
fn layers_of_several_boxes_stay_within_the_bound() {
    let rng = &mut rng("boxes");
    let layers = [
        plain([1, 9, 10, 301], [70, 3, 3, 301], 1, 1),
        plain([2, 7, 310, 9], [9, 3, 5, 9], 1, 2),
        ConvLayer { dilation: vec![5, 3], ..plain([1, 50, 130, 8], [20, 3, 3, 8], 1, 4) },
    ];
    for layer in layers.into_iter().flat_map(in_both_orders) {
        assert_eq!(
            check::<f32, 4>(rng, &layer, Algorithm::Winograd, BOUND),
            [true; 3],
            "{layer:?}"
        );
        check_integers(&whole(rng, &layer));
    }
}

#[test]
fn special_values_and_overflow_give_the_direct_result() {
    let layer = plain([1, 14, 14, 16], [16, 3, 3, 16], 1, 1);
    for special in [f32::NAN, f32::INFINITY, f32::NEG_INFINITY, f32::MAX] {
        let mut case = ConvCase {
            clamp: Some([0.0, 6.0]),
            ..ConvCase::random(layer.clone(), Values::Fractions, 3)
        };
        (case.input[(5 * 14 + 5) * 16], case.grad_output[(5 * 14 + 5) * 16]) = (special, special);
        for (rig, pass) in Rig::all().flat_map(|rig| PASSES.map(|pass| (rig, pass))) {
            let [got, expected] =
                [Algorithm::Winograd, Algorithm::Direct].map(|with| run(rig, &case, with, pass));
            assert_same_bits(&got, &expected, &(special, pass, rig));
        }
    }
}
