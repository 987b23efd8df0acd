//! Every instruction set against the reference.

use std::fmt::Debug;

use proptest::array::{uniform2, uniform3};
use proptest::sample::select;
use proptest::strategy::Strategy;
use stridewise::PadMode::{self, Reflect, Symmetric};
use stridewise::proptest::{PadCase, PadLayer, Pads, Values};
use stridewise::{Cpu, Summand, View, ViewMut};

use super::tester::{check, forward, modes};
use crate::tools::{PERIOD, any_size, assert_repeats, for_all, rng, scaled};

fn check_random<T: Summand, const R: usize>(count: usize) {
    for outputs in [50, 2000, 15_000] {
        let pads = Pads::<R> { shape: [9000; R], padding: [40; R], outputs, ..Pads::ANY };
        for_all(count, pads.cases::<T>(Values::Special), |case, _| check(case));
    }
}

fn check_layer<T: Summand>(input_shape: [usize; 3], padding: [[isize; 2]; 3], mode: PadMode<()>) {
    let layer = PadLayer { input_shape, padding, mode };
    check(&PadCase::<T, 3>::random(layer, Values::Whole, rng(input_shape).u64(..)));
}

#[test]
fn random_f32_shapes_match_the_reference() {
    check_random::<f32, 1>(30);
    check_random::<f32, 2>(30);
    check_random::<f32, 3>(60);
    check_random::<f32, 5>(30);
}

#[test]
fn random_shapes_of_other_widths_match_the_reference() {
    check_random::<i8, 3>(40);
    check_random::<i8, 5>(10);
    check_random::<u16, 3>(20);
    check_random::<f64, 3>(40);
}

#[cfg(feature = "half")]
#[test]
fn random_16_bit_float_shapes_match_the_reference() {
    check_random::<half::f16, 3>(30);
    check_random::<half::f16, 5>(10);
    check_random::<half::bf16, 3>(20);
}

#[test]
fn pieces_of_every_short_length_match_the_reference() {
    for (len, mode) in (1..70).zip(modes(()).into_iter().cycle()) {
        check_layer::<f32>([30, 4, len], [[0, 0], [2, 3], [0, 0]], mode);
        check_layer::<i8>([1, 130, len], [[0, 0], [0, 0], [1, 1]], Symmetric);
    }
}

#[test]
fn long_rows_with_little_padding_match_the_reference() {
    for mode in modes(()) {
        for (len, ends) in [(31, [1, 1]), (32, [0, 1]), (33, [5, 3]), (33, [5, 4]), (700, [2, 0])] {
            check_layer::<f32>([3, 9, len], [[0, 1], [2, 1], ends], mode);
        }
    }
}

#[test]
fn padding_wider_than_a_block_matches_the_reference() {
    for mode in modes(()) {
        check_layer::<f64>([1, 1, 1700], [[0, 0], [0, 0], [1650, 60]], mode);
        check_layer::<f64>([1, 3, 1600], [[0, 0], [2, 1], [0, 0]], mode);
        check_layer::<f64>([1, 40, 50], [[0, 0], [39, 38], [0, 3]], mode);
    }
}

#[test]
fn subnormal_gradients_are_not_flushed() {
    for_all(50, Pads::<3>::ANY.cases::<f32>(Values::Whole), |case, _| {
        let grad_output = case.grad_output.iter().map(|value| value * f32::from_bits(1)).collect();
        check(&PadCase { grad_output, ..case.clone() });
    });
}

#[test]
fn any_copy_element_is_padded() {
    fn check_element<T: Copy + PartialEq + Debug>(make: impl Fn(usize) -> T) {
        for outputs in [50, 2000] {
            for_all(12, Pads::<3> { outputs, ..Pads::ANY }.layers(), |layer, _| {
                let plan = layer.pad(make(1)).plan();
                forward(plan, &Vec::from_iter((1..=plan.input_len()).map(&make)), make(0));
            });
        }
    }
    check_element(|n| (n > 0).then_some(n % 3 == 0));
    check_element(|n| (n as f32, n as u8));
    check_element(|n| [n as u8, (n >> 8) as u8, 3]);
    check_element(|n| [n; 25]);
    check_element(std::ptr::without_provenance::<u8>);
}

#[test]
fn any_shape_and_padding_is_refused_or_right() {
    let amount =
        (any_size(), 0..3).prop_map(|(size, kind)| if kind == 0 { size as isize } else { 0 });
    let options = (uniform3(any_size()), uniform3(uniform2(amount)), select(modes(()).to_vec()));
    let layers =
        options.prop_map(|(input_shape, padding, mode)| PadLayer { input_shape, padding, mode });
    let mut checked = 0;
    for_all(20_000, layers, |&layer, rng| {
        let Ok(plan) = layer.pad(()).try_plan() else { return };
        assert_eq!(
            stridewise::Pad::from_output(plan.output_shape(), layer.padding, layer.mode).try_plan(),
            Ok(plan)
        );
        if plan.output_len() < 500 {
            check(&PadCase::<f32, 3>::random(layer, Values::Whole, rng.u64(..)));
            checked += 1;
        }
    });
    assert!(checked > scaled(500), "{checked}");
}

#[cfg(target_pointer_width = "64")]
#[test]
#[ignore = "takes 9 GB: run it with --release"]
fn tensors_past_2_to_the_32_elements_are_right() {
    let (cpu, [period, padded]) =
        (&mut Cpu::new(&mut []), [64, 67].map(|width| PERIOD * width * 16));
    let periods = (1 << 32) / period + 9;
    let [small, huge] = [3, periods].map(|periods| PadLayer {
        input_shape: [periods * PERIOD, 64, 16],
        padding: [[2, 3], [1, 2], [0, 0]],
        mode: Reflect,
    });
    let (plan, mut case) = (huge.pad(0).plan(), PadCase::<i8, 3>::random(small, Values::Whole, 1));
    let mut input = case.input[..period].repeat(periods);
    case.input.copy_from_slice(&input[..3 * period]);

    let (from, to, mut output) =
        (plan.input_shape(), plan.output_shape(), vec![0; plan.output_len()]);
    plan.forward(cpu, View::new(&input, from), ViewMut::new(&mut output, to)).unwrap();
    case.grad_output = case.output().unwrap().values;
    assert_repeats(&output, &case.grad_output, padded);
    plan.grad_input(cpu, View::new(&output, to), ViewMut::new(&mut input, from)).unwrap();
    assert_repeats(&input, &case.grad_input().unwrap().values, period);
}
