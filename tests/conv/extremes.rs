//! Special values, empty and huge tensors, and options up to `usize::MAX`.

use proptest::array::{uniform, uniform2, uniform3, uniform4};
use proptest::prelude::{Strategy, any};
use stridewise::proptest::{ConvCase, ConvLayer, Convs, Values};
use stridewise::{Algorithm, Cpu, Float, Padding, Pass, View, ViewMut};

use super::tester::{check_all, check_forward, check_layer, convs, plain, whole};
use crate::tools::{PERIOD, any_size, assert_repeats, for_all, rng, scaled};

#[test]
fn empty_axes_give_the_bias_and_zero_gradients() {
    let rng = &mut rng("empty");
    for layer in [
        plain([0, 5, 1, 3], [4, 2, 1, 3], 1, 0),
        plain([2, 0, 1, 3], [4, 2, 1, 3], 1, 2),
        plain([2, 5, 1, 0], [4, 2, 1, 0], 1, 0),
        plain([2, 5, 1, 3], [0, 2, 1, 3], 1, 0),
        plain([2, 1, 1, 3], [4, 2, 1, 3], 2, 0),
        plain([0, 1 << 27, 1, 3], [4, 2, 1, 3], 1, 0),
        ConvLayer { groups: usize::MAX, ..plain([2, 5, 1, 0], [0, 2, 1, 0], 1, 0) },
    ] {
        check_layer(rng, &layer);
    }
    let emptiable = Convs {
        batch: 0..=2,
        size: 0..=3,
        input_features: 0..=3,
        output_features: 0..=3,
        ..convs(3, 3, 9)
    };
    for_all(300, emptiable.layers(), |layer, rng| check_layer(rng, layer));
}

#[test]
fn countless_channels_without_weights_answer_at_once() {
    let layer = plain([0, 1, 0], [isize::MAX as usize / 4, 1, 0], 1, 0);
    assert_eq!(check_forward(&ConvCase::<i8, 3>::zeros(layer)), [0_i8; 0]);
}

fn any_padding() -> impl Strategy<Value = [isize; 2]> {
    uniform2(
        (any_size(), any::<bool>())
            .prop_map(|(size, crop)| if crop { !size } else { size } as isize),
    )
}

/// Plans `layer` with each algorithm, and if that is small, checks it. Returns whether it did.
fn is_refused_or_right(rng: &mut fastrand::Rng, layer: &ConvLayer<4>) -> bool {
    let Ok(plan) = layer.conv().try_plan::<f32>() else { return false };
    assert!(plan.scratch_len(Pass::All) < 1 << 20);
    for conv in
        [Algorithm::Auto, Algorithm::Winograd].map(|algorithm| layer.conv().algorithm(algorithm))
    {
        let (real, integer) = (conv.plan::<f32>(), conv.plan::<i8>());
        assert!(real.scratch_len(Pass::All).max(integer.scratch_len(Pass::All)) <= 4 << 20);
    }
    let lens = [plan.input_len(), plan.filter_len(), plan.bias_len(), plan.output_len()];
    lens.iter().all(|&len| len < 500).then(|| check_layer(rng, layer)).is_some()
}

#[test]
fn huge_steps_and_padding_over_a_tiny_tensor_are_refused_or_right() {
    let options = (convs::<4>(3, 3, 2).layers(), 0..2_usize, uniform4(any_size()), any_padding());
    let layers =
        options.prop_map(|(mut layer, axis, [stride, dilation, spread, extra], padding)| {
            (layer.stride[axis], layer.dilation[axis], layer.padding[axis]) =
                (stride, dilation, padding);
            let option = if layer.transposed {
                (&mut layer.output_padding, extra)
            } else {
                (&mut layer.input_dilation, spread)
            };
            option.0[axis] = option.1;
            layer
        });
    let mut checked = 0;
    for_all(8000, layers, |layer, rng| checked += usize::from(is_refused_or_right(rng, layer)));
    assert!(checked > scaled(500), "{checked}");
}

#[test]
fn any_shapes_and_groups_are_refused_or_right() {
    let options =
        (convs::<4>(3, 3, 2).layers(), uniform3((0..10_usize, any_size())), any::<bool>());
    let layers = options.prop_map(|(mut layer, changes, matching)| {
        for (index, size) in changes {
            let groups = [&mut layer.groups, &mut layer.batch_groups];
            *layer
                .input_shape
                .iter_mut()
                .chain(&mut layer.filter_shape)
                .chain(groups)
                .nth(index)
                .unwrap() = size;
        }
        if matching {
            let features = layer.input_shape[layer.layouts[0].feature()];
            layer.filter_shape[layer.layouts[1].feature()] = features / layer.groups.max(1);
        }
        layer
    });
    let mut checked = 0;
    for_all(8000, layers, |layer, rng| checked += usize::from(is_refused_or_right(rng, layer)));
    assert!(checked > scaled(200), "{checked}");
}

#[test]
fn planning_huge_layers_does_not_overflow() {
    let size = (0..5_usize, 0..usize::BITS)
        .prop_map(|(kind, bits)| [1, 3, 8, 1 << bits, 1 << (bits % 12)][kind]);
    let layers = uniform(size).prop_map(
        |[batch, height, width, channels, features, rows, columns, down, across]: [usize; 9]| {
            ConvLayer {
                dilation: vec![down, across],
                named_padding: Some(Padding::Same),
                ..ConvLayer::new(
                    [batch, height, width, channels],
                    [features, rows, columns, channels],
                )
            }
        },
    );
    let mut planned = 0;
    for_all(100_000, layers, |layer, _| {
        let conv = layer.conv().algorithm(Algorithm::Auto);
        if let (Ok(real), Ok(integer)) = (conv.try_plan::<f32>(), conv.try_plan::<i8>()) {
            assert!(real.scratch_len(Pass::All).max(integer.scratch_len(Pass::All)) <= 4 << 20);
            assert!(real.packed_len().min(integer.packed_len()) >= real.filter_len());
            planned += 1;
        }
    });
    assert!(planned > scaled(10_000), "{planned}");
}

#[test]
fn special_values_reach_only_the_outputs_that_read_them() {
    for_all(100, convs::<4>(9, 3, 24).cases::<f32>(Values::Whole), |case, rng| {
        let mut case = ConvCase { clamp: Some([0.0, f32::INFINITY]), ..case.clone() };
        for special in [f32::NAN, f32::INFINITY, f32::NEG_INFINITY, -0.0] {
            let at = rng.usize(..case.input.len());
            case.input[at] = special;
        }
        check_forward(&case);
    });
    for_all(100, convs::<4>(6, 2, 20).cases::<f64>(Values::Special), |case, _| {
        drop(check_forward(case))
    });
    #[cfg(feature = "half")]
    for_all(50, convs::<4>(6, 2, 20).cases::<half::f16>(Values::Special), |case, _| {
        drop(check_forward(case))
    });
}

#[test]
fn subnormal_numbers_are_not_flushed() {
    fn check<T: Float>(least: f64) {
        for_all(30, convs::<4>(6, 3, 20).cases::<T>(Values::Whole), |case, _| {
            let mut case = case.clone();
            for value in case.input.iter_mut().chain(&mut case.bias) {
                *value = T::from_f64(value.to_f64() * least);
            }
            check_all(&case);
        });
    }
    check::<f32>(f32::from_bits(1).into());
    check::<f64>(f64::from_bits(1));
    #[cfg(feature = "half")]
    check::<half::f16>(half::f16::from_bits(1).into());
}

/// Products of the extremes are what saturate a 16-bit step, and overflow a transform.
#[test]
fn integers_at_their_extremes_equal_the_reference() {
    fn check<T: stridewise::ConvElement<Filter = i8>>(count: usize) {
        let layers = Convs {
            stride: 1..=2,
            dilation: 1..=1,
            input_dilation: 1..=1,
            ..convs::<4>(10, 3, 40)
        };
        for_all(count, layers.layers(), |layer, rng| {
            let (mut case, odds) = (whole::<T, 4>(rng, layer), rng.choice([0, 128, 255]).unwrap());
            case.input.fill_with(|| if rng.u8(..) <= odds { T::LOWEST } else { T::HIGHEST });
            case.filter.fill_with(|| if rng.u8(..) < odds.max(128) { i8::MIN } else { i8::MAX });
            case.zero_points[0] = rng.choice([T::LOWEST, T::HIGHEST]).unwrap().to_f64() as i32;
            case.shifts.fill(-rng.i32(10..18));
            check_forward(&case);
        });
    }
    check::<i8>(100);
    check::<i16>(40);
}

#[cfg(target_pointer_width = "64")]
#[test]
#[ignore = "takes 9 GB: run it with --release"]
fn tensors_past_2_to_the_32_elements_are_right() {
    let period = PERIOD * 64 * 16;
    let periods = (1 << 32) / period + 9;
    for filter in [[16, 3, 1, 16], [16, 3, 3, 1]] {
        let [small, huge] = [3, periods].map(|periods| ConvLayer {
            named_padding: Some(Padding::Same),
            ..plain([1, periods * PERIOD, 64, 16], filter, 1, 0)
        });
        let mut case = whole::<i8, 4>(&mut rng("huge"), &small);
        let input = case.input[..period].repeat(periods);
        case.input.copy_from_slice(&input[..3 * period]);

        let plan = huge.conv().algorithm(Algorithm::Auto).plan();
        let (mut scratch, mut output) =
            (vec![0; plan.scratch_len(Pass::Forward)], vec![0; input.len()]);
        let (x, y) =
            (View::new(&input, huge.input_shape), ViewMut::new(&mut output, huge.input_shape));
        plan.forward(&mut Cpu::new(&mut scratch), x, case.weights(), y).unwrap();
        assert_repeats(&output, &case.output().unwrap().values, period);
    }
}
