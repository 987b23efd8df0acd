//! Integer rounding, and the way there from floats.

use stridewise::proptest::{ConvCase, Values};
use stridewise::{Affine, ConvElement, Quant, QuantBuffers, Quantized, View, ViewMut, Weights};

use super::tester::{check_forward, check_weights, convs, plain};
use crate::tools::{for_all, rng};

/// The outputs of a layer whose sums are `sums`, on every instruction set.
fn rescaled<T: ConvElement<Filter = i8>>(
    sums: &[T::Bias],
    multipliers: &[i32],
    shifts: &[i32],
) -> Vec<T> {
    let zeros = ConvCase::zeros(plain([1; 4], [sums.len(), 1, 1, 1], 1, 0));
    let (bias, multipliers, shifts) = (sums.to_vec(), multipliers.to_vec(), shifts.to_vec());
    check_forward(&ConvCase { bias, multipliers, shifts, ..zeros })
}

#[test]
fn i8_rounds_twice_and_i16_once() {
    // A quarter of 5 is 1.25, but half of it rounds to 3 and half of that to 2.
    assert_eq!(rescaled::<i8>(&[5, -5, 6, -6, -7], &[1 << 30], &[-1]), [2, -1, 2, -2, -2]);
    assert_eq!(rescaled::<i16>(&[5, -5, 6, -6, -7], &[1 << 30], &[-1]), [1, -1, 2, -1, -2]);
}

#[test]
fn extreme_sums_and_shifts_saturate() {
    assert_eq!(
        rescaled::<i8>(&[1 << 30, -i32::MAX, 1, -1, 0], &[i32::MAX], &[31]),
        [127, -128, 127, -128, 0]
    );
    assert_eq!(
        rescaled::<i16>(&[i64::MAX, -i64::MAX, 1 << 40], &[i32::MAX], &[-31]),
        [32767, -32768, 512]
    );

    let mut rng = rng("rescale");
    let multipliers =
        Vec::from_iter((0..20_000).map(|_| rng.i32(0..) >> rng.choice([0, 0, 9, 15, 30]).unwrap()));
    let shifts = Vec::from_iter((0..20_000).map(|_| rng.i32(-31..=31)));
    let sums = Vec::from_iter((0..20_000).map(|_| rng.i64(-i64::MAX..) >> rng.u32(..64)));
    rescaled::<i16>(&sums, &multipliers, &shifts);
    let sums = Vec::from_iter((0..20_000).map(|_| rng.i32(-i32::MAX..) >> rng.u32(..32)));
    rescaled::<i8>(&sums, &multipliers, &shifts);
}

/// Vector code takes only right shifts.
#[test]
fn right_shifts_round_at_every_half_and_at_the_extremes() {
    let (mut rng, lanes) = (rng("right shifts"), 16 * 32 * 12);
    let panel = |lane: usize| (lane / 16 % 32, lane / 16 / 32 % 6);
    for zero_point in [-128, 0, 127] {
        let shifts = Vec::from_iter((0..lanes).map(|lane| -(panel(lane).0 as i32)));
        let multipliers = Vec::from_iter((0..lanes).map(|lane| match panel(lane) {
            (_, 0 | 1) => 1 << 30,
            (_, 2) => i32::MAX,
            (shift, 3) => (i64::from(i32::MAX) - (1 << shift << rng.u32(..3) << 7)).max(0) as i32,
            _ => rng.i32(1 << 30..),
        }));
        let bias = Vec::from_iter((0..lanes).map(|lane| {
            let near_half = (rng.i64(-300..300) << panel(lane).0) + rng.i64(-2..=2);
            let sum = if rng.u8(..4) == 0 {
                rng.choice([i64::MIN, i64::MAX]).unwrap()
            } else {
                near_half
            };
            sum.clamp(-i64::from(i32::MAX), i32::MAX.into()) as i32
        }));
        let zeros = ConvCase::<i8, 4>::zeros(plain([1; 4], [lanes, 1, 1, 1], 1, 0));
        check_forward(&ConvCase {
            bias,
            multipliers,
            shifts,
            zero_points: [0, zero_point],
            ..zeros
        });
    }
}

/// There is a shorter way if every lane has a usual scale and no sum can be large.
#[test]
fn tame_lanes_round_at_every_half() {
    let (mut rng, lanes) = (rng("tame"), 83);
    let layers =
        [plain([1, 1, 3, 4], [lanes, 1, 1, 4], 1, 0), plain([1, 1, 3, 96], [96, 1, 2, 1], 1, 0)];
    for (layer, shift) in layers.iter().flat_map(|layer| (0..=22).map(move |shift| (layer, shift)))
    {
        for (zero_point, most) in [(-128, 1 << 28), (0, 1 << 28), (127, 1 << 28), (5, 1 << 30)] {
            let lanes = 0..layer.filter_shape[0];
            let multipliers = Vec::from_iter(lanes.clone().map(|lane| match lane % 4 {
                0 | 1 => 1 << 30,
                2 => i32::MAX,
                _ => rng.i32(1 << 30..),
            }));
            let bias = Vec::from_iter(lanes.map(|_| match rng.u8(..8) {
                0 => rng.choice([-most, most]).unwrap(),
                _ => ((rng.i32(-300..300) << shift) + rng.i32(-2..=2)).clamp(-most, most),
            }));
            check_forward(&ConvCase::<i8, 4> {
                bias,
                multipliers,
                shifts: vec![-shift; layer.filter_shape[0]],
                zero_points: [0, zero_point],
                ..ConvCase::zeros(layer.clone())
            });
        }
    }
}

#[test]
fn the_largest_sums_of_tame_lanes_are_right() {
    let ends = [(127, -128, -1 << 28), (-128, 127, 1 << 28)];
    // The sizes are (2²⁸ + taps · 255 · 128) / 2²¹, up to 255. The last sum is no longer tame.
    let sizes = [(4608, 200), (8220, 255), (9000, 255)];
    for ((input, zero_point, bias), (taps, size)) in
        ends.into_iter().flat_map(|end| sizes.map(|size| (end, size)))
    {
        let case = ConvCase::<i8, 2> {
            input: vec![input; taps],
            filter: vec![-128; taps],
            bias: vec![bias],
            zero_points: [zero_point, -zero_point.max(-127)],
            multipliers: vec![1 << 30],
            shifts: vec![-20],
            ..ConvCase::zeros(plain([1, taps], [1, taps], 1, 0))
        };
        let expected: i32 = if bias < 0 { 127 - size } else { size - 127 };
        assert_eq!(check_forward(&case), [expected.min(127) as i8]);
    }
}

#[test]
fn scales_at_the_edges_of_the_multiplier() {
    let plan = plain([1, 1], [1, 1], 1, 0).conv().plan::<i8>();
    let output = |sum: i32, input: f32, filter: f32| {
        let (bias, filter_scales) = ([sum], &[filter]);
        let quant =
            Quant { input: Affine::new(input, 0), filter_scales, output: Affine::new(1.0, 0) };
        let weights = Weights::new(View::new(&[0], [1, 1]), Some(View::new(&bias, [1])));
        check_weights(&plan, &[0], weights.quant(quant))[0]
    };
    // This product is so near 1 that its multiplier rounds up to 2^31.
    assert_eq!(output(100, 1.0 + f32::EPSILON, 1.0 - f32::EPSILON), 100);
    assert_eq!(output(i32::MAX, 2_f32.powi(-16), 2_f32.powi(-16)), 1);
    assert_eq!(output(i32::MAX, 2_f32.powi(-16), 2_f32.powi(-17)), 0);
    assert_eq!(output(-1, f32::MAX, f32::MAX), -128);
}

#[test]
fn the_largest_sum_that_fits_is_right() {
    let case = ConvCase::<i8, 2> {
        input: vec![-128; 65_793],
        filter: vec![-128; 65_793],
        bias: vec![127],
        zero_points: [127, 0],
        shifts: vec![-24],
        ..ConvCase::zeros(plain([1, 65_793], [1, 65_793], 1, 0))
    };
    assert_eq!(check_forward(&case), [64]);
}

#[test]
fn quantizing_rounds_halves_away_and_saturates() {
    let reals = [0.5, -0.5, 1.5, 2.5, 0.499_999_97, -0.0, 1e30, f32::NEG_INFINITY, f32::NAN];
    let (input, mut bytes, mut words) = (View::new(&reals, [9]), [0_u8; 9], [0_i16; 9]);
    Affine::new(1.0, 100).quantize(input, ViewMut::new(&mut bytes, [9])).unwrap();
    Affine::new(1.0, 0).quantize(input, ViewMut::new(&mut words, [9])).unwrap();
    assert_eq!(bytes, [101, 99, 102, 103, 100, 100, 255, 0, 100]);
    assert_eq!(words, [1, -1, 2, 3, 0, 0, 32767, -32768, 0]);
}

#[test]
fn a_range_always_holds_zero() {
    assert_eq!(Affine::from_range::<u8>(5.0, 255.0), Ok(Affine::new(1.0, 0)));
    assert_eq!(Affine::from_range::<i8>(-55.0, 200.0), Ok(Affine::new(1.0, -73)));
    assert_eq!(Affine::from_range::<i8>(-510.0, -2.0), Ok(Affine::new(2.0, 127)));
    assert_eq!(Affine::from_range::<i8>(0.0, 0.0), Ok(Affine::new(1.0, -128)));
    assert!(Affine::from_range::<i16>(f32::MIN, f32::MAX).unwrap().scale.is_finite());
}

fn quantized_layers_follow_the_floats<T: ConvElement<Filter = i8> + Quantized>() {
    for_all(60, convs::<4>(6, 3, 9).cases::<f32>(Values::Fractions), |case, rng| {
        let mut case = ConvCase { clamp: Some([-2.0, f32::INFINITY]), ..case.clone() };
        // Some filters are all but zero, so that only the bias is left.
        let size = if rng.u8(..4) == 0 { 1e-12 } else { 1.0 };
        case.filter.iter_mut().for_each(|weight| *weight *= size);
        case.bias.iter_mut().for_each(|bias| *bias *= 3.0);
        let (plan, expected) = (case.layer.conv().plan::<T>(), case.output().unwrap().values);

        let largest = expected.iter().fold(2.0, |largest, value| value.max(largest));
        let [from, to] = [1.0, largest].map(|most| Affine::from_range::<T>(-most, most).unwrap());
        let into = QuantBuffers {
            filter: &mut vec![0; plan.filter_len()],
            bias: &mut vec![Default::default(); plan.bias_len()],
            filter_scales: &mut vec![0.0; plan.bias_len()],
        };
        let weights = plan.quantize(case.weights(), from, to, into).unwrap();
        let input = Vec::from_iter(case.input.iter().map(|&real| from.integer::<T>(real)));
        for (got, expected) in check_weights(&plan, &input, weights).into_iter().zip(expected) {
            let got = (got.into() - to.zero_point) as f32 * to.scale;
            assert!((got - expected).abs() < 0.02 * largest, "{got} is not {expected}");
        }
    });
}

#[test]
fn trained_weights_survive_quantization() {
    quantized_layers_follow_the_floats::<i8>();
    quantized_layers_follow_the_floats::<i16>();
}
