//! Every instruction set against the reference.

use stridewise::proptest::{ConvCase, ConvLayer, Convs, Values};
use stridewise::{Algorithm, Conv, ConvElement, Cpu, Float, Layout, Pass, View, ViewMut};

use super::tester::{
    Of, check_all, check_forward, check_layer, check_weights, convs, forward, gradient,
    in_both_orders, plain, whole, with_weights,
};
use crate::tools::{Rig, assert_same_bits, for_all, poisoned, rng};

fn floats<T: Float, const R: usize>(count: usize, convs: &Convs<R>) {
    for_all(count, convs.cases::<T>(Values::Whole), |case, _| check_all(case));
}

fn integers<T: ConvElement, const R: usize>(count: usize, convs: &Convs<R>) {
    for_all(count, convs.cases::<T>(Values::Whole), |case, _| drop(check_forward(case)));
}

fn both<const R: usize>(count: usize, convs: Convs<R>) {
    floats::<f32, R>(count, &convs);
    integers::<i8, R>(count, &convs);
}

#[test]
fn fully_connected_layers_equal_the_reference() {
    both::<2>(100, convs(1, 1, 150));
}

#[test]
fn one_spatial_axis_equals_the_reference() {
    both::<3>(500, convs(40, 8, 72));
}

#[test]
fn two_spatial_axes_equal_the_reference() {
    both::<4>(400, convs(14, 5, 40));
}

#[test]
fn four_spatial_axes_equal_the_reference() {
    both::<6>(60, convs(4, 3, 17));
}

/// Ranks share their kernels, so these types are compiled for one: with windows, rows and neither.
#[test]
fn the_other_types_equal_the_reference() {
    for (count, convs) in
        [(150, convs::<4>(14, 5, 40)), (60, convs(40, 8, 72)), (30, convs(1, 1, 150))]
    {
        integers::<i16, 4>(count, &convs);
        floats::<f64, 4>(count, &convs);
        #[cfg(feature = "half")]
        floats::<half::f16, 4>(count, &convs);
        #[cfg(feature = "half")]
        floats::<half::bf16, 4>(count / 2, &convs);
    }
}

/// Random options seldom make the layers that networks have, and that the fast paths are for.
#[test]
fn common_layers_equal_the_reference() {
    for layout in [Layout::CHANNELS_LAST, Layout::CHANNELS_FIRST] {
        let dense = Convs {
            batch: 1..=2,
            size: 1..=30,
            window: 1..=5,
            stride: 1..=2,
            padding: 0..=2,
            input_features: 1..=40,
            output_features: 1..=40,
            layouts: Some([layout; 3]),
            named_padding: true,
            transposed: true,
            bias: true,
            clamp: true,
            products: 500_000,
            ..Convs::PLAIN
        };
        let depthwise = Convs {
            groups: 2..=70,
            input_features: 1..=1,
            output_features: 1..=1,
            ..dense.clone()
        };
        both::<4>(30, Convs { window: 3..=3, input_features: 8..=40, ..dense.clone() });
        both::<4>(30, Convs { window: 1..=1, padding: 0..=0, ..dense.clone() });
        both::<4>(30, dense);
        both::<4>(60, depthwise);
    }
}

/// Their registers hold neighbouring pixels.
#[test]
fn layers_with_few_output_features_equal_the_reference() {
    let few = Convs {
        stride: 1..=1,
        input_dilation: 1..=1,
        output_features: 1..=4,
        ..convs::<4>(50, 4, 6)
    };
    both::<4>(60, few);
}

#[test]
fn large_layers_along_pixels_equal_the_reference() {
    let rng = &mut rng("pixels");
    for layer in [
        plain([1, 1, 9000, 1], [1, 1, 31, 1], 1, 0),
        plain([2, 45, 150, 32], [3, 3, 3, 32], 1, 1),
        plain([1, 20, 24, 37], [37, 3, 3, 1], 1, 1),
        ConvLayer { dilation: vec![2, 3], ..plain([1, 30, 30, 32], [32, 3, 3, 1], 1, 3) },
    ] {
        in_both_orders(layer).iter().for_each(|layer| check_layer(rng, layer));
    }
}

/// Only some layouts make such a layer a product of matrices.
#[test]
fn pointwise_layers_in_any_layout_equal_the_reference() {
    both::<4>(
        300,
        Convs { padding: 0..=0, stride: 1..=2, input_dilation: 1..=1, ..convs(3, 1, 20) },
    );
}

/// Packed, they have a driver of their own unless they have borders.
#[test]
fn small_layers_with_channels_last_equal_the_reference() {
    fn check<const R: usize>(rng: &mut fastrand::Rng) {
        let (mut input, mut filter) = ([1; R], [1; R]);
        let channels = rng.usize(1..=9);
        (input[R - 1], filter[R - 1], filter[0]) = (channels, channels, rng.usize(1..=20));
        for axis in (R - 3).max(1)..R - 1 {
            (input[axis], filter[axis]) = (rng.usize(5..=8), rng.usize(1..=3));
        }
        input[0] = if R == 3 { rng.usize(1..=3) } else { 1 };
        let mut layer = plain(input, filter, rng.usize(1..=2), 0);
        for padding in layer.padding.iter_mut().skip(R.saturating_sub(4)) {
            *padding = [rng.isize(-1..=2), rng.isize(-1..=2)];
        }
        check_forward::<f32, R>(&whole(rng, &layer));
        check_forward::<i8, R>(&whole(rng, &layer));
    }
    let rng = &mut rng("small");
    for _ in 0..100 {
        check::<3>(rng);
        check::<4>(rng);
    }
}

/// Each outgrows a box in taps, runs, lanes, staged inputs or outputs, in some pass.
#[test]
fn layers_of_several_boxes_equal_the_reference() {
    let rng = &mut rng("boxes");
    let dilated = |layer| ConvLayer { dilation: vec![3, 400], ..layer };
    let spread = |layer| ConvLayer { input_dilation: vec![2, 3], ..layer };
    for layer in [
        plain([1, 3, 4, 301], [130, 3, 3, 301], 1, 1),
        plain([2, 1, 2, 2601], [5, 1, 1, 2601], 1, 0),
        plain([2, 50, 45, 3], [17, 2, 2, 3], 1, 1),
        plain([1, 40, 38, 32], [3, 3, 3, 32], 2, 1),
        plain([1, 60, 50, 20], [20, 3, 3, 1], 1, 1),
        plain([2, 30, 40, 32], [32, 5, 5, 1], 2, 2),
        plain([1, 302, 3, 2], [2, 300, 2, 2], 1, 1),
        plain([1, 2, 3, 1400], [1400, 2, 2, 1], 1, 0),
        dilated(plain([1, 4, 900, 40], [2, 2, 3, 40], 1, 0)),
        spread(plain([1, 20, 30, 5], [16, 3, 4, 5], 1, 2)),
    ] {
        in_both_orders(layer).iter().for_each(|layer| check_layer(rng, layer));
    }
}

/// The rigs start scratch and packed weights at two alignments, and this at all the others.
#[test]
fn scratch_and_packed_weights_may_have_any_alignment() {
    fn check<T: ConvElement>(layer: &ConvLayer<4>) {
        let (case, plan) = (whole::<T, 4>(&mut rng("alignment"), layer), layer.conv().plan::<T>());
        let (expected, x) = (check_forward(&case), View::new(&case.input[..], layer.input_shape));
        for offset in 0..64 {
            let lens =
                [plan.scratch_len(Pass::Forward), plan.packed_scratch_len(), plan.packed_len()];
            let [mut scratch, mut less, mut packed] = lens.map(|len| vec![0xFF; offset + len]);
            let [mut first, mut second] = [(); 2].map(|()| poisoned(plan.output_len()));
            let cpu = &mut Cpu::new(&mut scratch[offset..]);
            plan.forward(cpu, x, case.weights(), ViewMut::new(&mut first, plan.output_shape()))
                .unwrap();
            let cpu = &mut Cpu::new(&mut less[offset..]);
            let packed = plan.pack(cpu, case.weights(), &mut packed[offset..]).unwrap();
            packed.forward(cpu, x, ViewMut::new(&mut second, plan.output_shape())).unwrap();
            [first, second]
                .iter()
                .for_each(|got| assert_same_bits(got, &expected, &(offset, layer)));
        }
    }
    for layer in in_both_orders(plain([1, 5, 6, 7], [9, 3, 3, 7], 1, 1)) {
        check::<f32>(&layer);
        check::<i8>(&layer);
    }
}

#[test]
fn direct_sums_of_fractions_stay_within_the_bound() {
    for_all(100, convs::<4>(14, 5, 40).cases::<f32>(Values::Fractions), |case, _| {
        let sizes = |values: &[f32]| values.iter().map(|value| value.abs()).collect();
        let [input, filter, bias] =
            [&case.input, &case.filter, &case.bias].map(|values| sizes(values));
        let magnitudes =
            ConvCase { input, filter, bias, clamp: None, ..case.clone() }.output().unwrap().values;
        let (plan, expected) = (case.layer.conv().plan(), case.output().unwrap().values);
        let share = (plan.filter_len() / plan.bias_len() + 1) as f32 * f32::EPSILON;
        for rig in Rig::each_isa() {
            for (at, got) in
                forward(rig, &plan, &case.input, case.weights()).into_iter().enumerate()
            {
                let error = (got - expected[at]).abs();
                assert!(
                    error <= share * magnitudes[at],
                    "element {at} is off by {error} on {rig:?}"
                );
            }
        }
    });
}

#[test]
fn long_sums_of_one_sign_stay_accurate() {
    let layer = plain([1, 4_000_000, 1], [1, 1, 1], 1, 0);
    let (plan, input, grad_output) =
        (layer.conv().plan::<f32>(), vec![1.0; 4_000_000], vec![0.1; 4_000_000]);
    let case = ConvCase { input, grad_output, ..ConvCase::zeros(layer) };
    for of in [Of::Filter, Of::Bias] {
        let sum = gradient(Rig::fastest(), &plan, of, &case)[0];
        assert!((sum / 400_000.0 - 1.0).abs() < 1e-4, "{of:?} {sum}");
    }
}

#[test]
fn scratch_is_a_tile_however_large_the_layer() {
    for (channels, groups, window) in [(1023, 1, 31), (1023, 1, 3), (1023, 1023, 31), (1, 1, 31)] {
        for layer in in_both_orders(plain(
            [4, 300, 300, channels],
            [1023, window, window, channels / groups],
            1,
            0,
        )) {
            let most = |conv: Conv<4>| {
                conv.plan::<f32>()
                    .scratch_len(Pass::All)
                    .max(conv.plan::<i8>().scratch_len(Pass::All))
            };
            let chosen = layer.conv().algorithm(Algorithm::Auto);
            assert!(most(layer.conv()) <= 512 << 10);
            assert!(most(chosen) <= 4 << 20);
        }
    }
}

#[test]
fn a_scratch_goal_is_met_and_changes_no_integer() {
    for_all(100, convs::<4>(20, 8, 72).cases::<i8>(Values::Whole), |case, rng| {
        let goal = [0, 4 << 10, 16 << 10][rng.usize(..3)];
        let plan = case.layer.conv().algorithm(Algorithm::Direct).scratch_goal(goal).plan();
        assert!(plan.packed_scratch_len() <= goal.max(4 << 10));
        with_weights(Rig::all().next().unwrap(), case, |weights| {
            check_weights(&plan, &case.input, weights)
        });
    });
}

#[test]
fn scratch_for_all_passes_is_that_of_the_neediest() {
    for_all(200, Convs { products: usize::MAX, ..convs::<4>(40, 5, 72) }.layers(), |layer, _| {
        let plan = layer.conv().algorithm(Algorithm::Auto).plan::<f32>();
        let each =
            [Pass::Forward, Pass::GradInput, Pass::GradFilter].map(|pass| plan.scratch_len(pass));
        assert_eq!(each.into_iter().max(), Some(plan.scratch_len(Pass::All)));
        let integer = layer.conv().plan::<i8>();
        let lacking = [
            plan.scratch_len(Pass::GradGrad),
            integer.scratch_len(Pass::GradInput),
            integer.scratch_len(Pass::GradFilter),
        ];
        assert_eq!(lacking, [0; 3]);
    });
}
