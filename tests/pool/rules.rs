//! Values that follow from the rules, on the reference and on every instruction set.

use stridewise::proptest::PoolLayer;
use stridewise::{Cpu, Error, Isa, PoolElement, Reference, View, ViewMut};

use crate::tools::{for_all, poisoned};

/// Evaluates `$body` with each back end.
macro_rules! on_each_backend {
    (|$backend:ident| $body:expr) => {{
        let $backend = &mut Reference;
        $body;
        for isa in Isa::available() {
            let $backend = &mut Cpu::new(&mut []).limit_isa(isa);
            $body;
        }
    }};
}

#[track_caller]
fn assert_means<T: PoolElement, const R: usize>(layer: PoolLayer<R>, input: &[T], expected: &[T]) {
    let plan = layer.avg_pool().plan::<T>();
    on_each_backend!(|backend| {
        let mut output = poisoned(expected.len());
        let out = ViewMut::new(&mut output, plan.output_shape());
        plan.forward(backend, View::new(input, layer.input_shape), out).unwrap();
        assert_eq!(output, expected);
    });
}

/// Pools a 2x2 window in each of `channels` channels, and checks the winner's index and bits.
#[track_caller]
fn assert_winner(window: [f32; 4], winner: usize) {
    for channels in [1, 3, 8, 40] {
        let plan = PoolLayer::new([2, 2, channels], [2, 2, 1], [1; 3]).max_pool().plan::<f32>();
        let input: Vec<_> = window.iter().flat_map(|&value| vec![value; channels]).collect();
        on_each_backend!(|backend| {
            let (mut output, mut argmax) = (poisoned::<f32>(channels), poisoned::<u32>(channels));
            let (x, shape) = (View::new(&input, plan.input_shape()), plan.output_shape());
            let (y, indices) = (ViewMut::new(&mut output, shape), ViewMut::new(&mut argmax, shape));
            plan.forward_argmax(backend, x, y, indices).unwrap();
            assert!(output.iter().all(|value| value.to_bits() == window[winner].to_bits()));
            assert!(
                argmax.iter().map(|&at| at as usize).eq(winner * channels..(winner + 1) * channels)
            );
        });
    }
}

#[test]
fn the_first_maximum_in_row_major_order_wins() {
    assert_winner([1.0, 5.0, 5.0, 2.0], 1);
    assert_winner([-1.0, -0.0, 0.0, -2.0], 1);
    assert_winner([-1.0, 0.0, -0.0, -2.0], 1);
}

#[test]
fn infinities_are_ordinary_values() {
    assert_winner([f32::NEG_INFINITY; 4], 0);
    assert_winner([f32::NEG_INFINITY, 1.0, f32::INFINITY, f32::INFINITY], 2);
}

#[test]
fn the_first_nan_wins_and_keeps_its_payload() {
    let marked = f32::from_bits(f32::NAN.to_bits() | 7);
    assert_winner([f32::INFINITY, marked, f32::NAN, 1.0], 1);
    assert_winner([marked, 9.0, 1.0, f32::NAN], 0);
}

#[test]
fn zeros_and_nans_win_in_row_major_order_in_a_separable_window() {
    let plan = PoolLayer::new([3, 4, 64], [3, 3, 1], [1; 3]).max_pool().plan::<f32>();
    for (first, second) in [(0.0, -0.0), (-0.0, 0.0), (f32::NAN, -f32::NAN)] {
        // The second lies in an earlier column.
        let mut input = [[[-1.0; 64]; 4]; 3];
        (input[0][2], input[1][1]) = ([first; 64], [second; 64]);
        let input = View::new(input.as_flattened().as_flattened(), plan.input_shape());
        on_each_backend!(|backend| {
            let mut output = poisoned::<f32>(128);
            plan.forward(backend, input, ViewMut::new(&mut output, plan.output_shape())).unwrap();
            assert!(output.iter().all(|value| value.to_bits() == first.to_bits()));
        });
    }
}

#[test]
fn padding_never_wins() {
    let plan =
        PoolLayer { padding: [[1, 1]], ..PoolLayer::new([2], [2], [1]) }.max_pool().plan::<i8>();
    on_each_backend!(|backend| {
        let (mut output, mut argmax) = ([0; 3], [9_u32; 3]);
        let (y, indices) = (ViewMut::new(&mut output[..], [3]), ViewMut::new(&mut argmax[..], [3]));
        plan.forward_argmax(backend, View::new(&[-128, -5], [2]), y, indices).unwrap();
        assert_eq!((output, argmax), ([-128, -5, -5], [0, 1, 1]));
    });
}

#[test]
fn counted_padding_leaves_out_the_overhang_of_ceil_mode() {
    let layer = PoolLayer { padding: [[1, 1]], ceil: true, ..PoolLayer::new([4], [3], [2]) };
    let input = [6.0_f32, 12.0, 18.0, 24.0];
    assert_means(layer, &input, &[9.0, 18.0, 24.0]);
    assert_means(PoolLayer { count_padding: true, ..layer }, &input, &[6.0, 18.0, 12.0]);
}

#[test]
fn integer_means_round_halves_away_from_zero() {
    assert_means::<i8, 1>(
        PoolLayer::new([8], [2], [2]),
        &[1, 2, -1, -2, 0, -1, 127, 126],
        &[2, -2, -1, 127],
    );
}

/// Short windows are scaled by a float, which is least accurate on the largest sums.
#[test]
fn integer_means_are_exact_next_to_the_extremes() {
    fn check<T: PoolElement>(len: usize) {
        for (end, step) in [(T::LOWEST.to_f64(), 1.0), (T::HIGHEST.to_f64(), -1.0)] {
            let moved = [len / 2 - 1, len / 2, len / 2 + 1];
            let row =
                |at| moved.map(|moved| T::from_f64(if at < moved { end + step } else { end }));
            let input: Vec<_> = (0..len).flat_map(row).collect();
            let means = moved.map(|moved| end + step * moved as f64 / len as f64);
            let expected = means.map(|mean| T::from_f64(mean.round()));
            assert_means(PoolLayer::new([len, 3], [len, 1], [1; 2]), &input, &expected);
        }
    }
    (2..40).for_each(check::<i16>);
    (2..40).chain(4090..4100).for_each(check::<u8>);
    (2..40).chain(8186..8196).for_each(check::<i8>);
}

#[test]
fn integer_sums_do_not_overflow() {
    fn extremes<T: PoolElement>(len: usize) {
        let input = [T::LOWEST, T::HIGHEST].repeat(len);
        assert_means(PoolLayer::new([len, 2], [len, 1], [1; 2]), &input, &[T::LOWEST, T::HIGHEST]);
    }
    extremes::<i32>(3);
    // On either side of the longest window that is summed in 32 bits, and far past it.
    [65_533, 65_535, 70_000].into_iter().for_each(extremes::<i16>);
}

#[cfg(feature = "half")]
#[test]
fn halves_are_summed_in_f32() {
    // Adding 1 to 256 changes nothing in a `bf16`.
    let [zero, one, total] = [0.0, 1.0, 1536.0].map(half::bf16::from_f32);
    assert_means(PoolLayer::new([1536], [1536], [1]), &[one; 1536], &[one]);

    let plan = PoolLayer::new([1536], [1], [1]).max_pool().plan();
    on_each_backend!(|backend| {
        let (argmax, ones) = (View::new(&[5_u32; 1536][..], [1536]), [one; 1536]);
        let mut grad = poisoned(1536);
        let out = ViewMut::new(&mut grad, [1536]);
        plan.grad_input_argmax(backend, argmax, View::new(&ones, [1536]), out).unwrap();
        assert!(grad.iter().enumerate().all(|(at, &g)| g == if at == 5 { total } else { zero }));
    });
}

#[test]
fn a_window_is_empty_exactly_when_every_tap_misses_the_input() {
    let sizes = (1..=6_isize, 1..=6_isize, 1..=14_isize, 1..=14_isize);
    for_all(100_000, sizes, |&(n, k, s, d), rng| {
        let [before, after] = [(); 2].map(|()| rng.isize(0..=(k - 1) * d + 1));
        let starts = (-before..n + after - (k - 1) * d).step_by(s as usize);
        let misses = |start| (0..k).all(|tap| !(0..n).contains(&(start + tap * d)));
        let mut layer = PoolLayer::new([n as usize], [k as usize], [s as usize]);
        (layer.dilation, layer.padding) = ([d as usize], [[before, after]]);
        let refused = layer.max_pool().try_plan::<f32>() == Err(Error::EmptyWindow { axis: 0 });
        assert_eq!(refused, starts.into_iter().any(misses), "{layer:?}");
    });
}
