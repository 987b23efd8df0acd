//! Subnormal numbers, empty and huge tensors, and options up to `usize::MAX`.

use proptest::array::{uniform2, uniform3, uniform4};
use proptest::strategy::Strategy;
use stridewise::proptest::{PoolCase, PoolLayer, Pools, Values};
use stridewise::{Cpu, View, ViewMut};

use super::tester::{check_f32, check_forward, filled, same};
use crate::tools::{PERIOD, any_size, assert_refused, assert_repeats, for_all, rng, scaled};

#[test]
fn subnormal_numbers_are_not_flushed() {
    let pools = Pools { shape: [1, 5, 5, 40], window: 1..=4, ..Pools::ANY };
    for_all(100, pools.cases::<f32>(Values::Whole), |case, _| {
        let input = case.input.iter().map(|value| value * f32::from_bits(1)).collect();
        check_forward::<f32, u32, 4>(&PoolCase { input, ..case.clone() });
    });
}

#[test]
fn empty_tensors_match() {
    for layer in [
        PoolLayer::new([0, 4, 4, 3], [1, 2, 2, 1], [1; 4]),
        same(PoolLayer::new([2, 0, 4, 3], [1, 2, 2, 1], [1; 4])),
        PoolLayer::new([2, 4, 4, 0], [1, 2, 2, 1], [1; 4]),
        PoolLayer::new([2, 1, 4, 3], [1, 2, 2, 1], [1; 4]),
        same(PoolLayer::new([0, 1 << 28, 1, 1], [1, 3, 1, 1], [1; 4])),
    ] {
        assert_eq!(layer.max_pool().plan::<f32>().output_len(), 0);
        check_f32(&mut rng("empty"), layer);
    }
}

/// Checks each layer that can be planned and is small, and returns how many were.
fn count_refused_or_right(
    count: usize,
    layers: impl Strategy<Value = PoolLayer<4>> + 'static,
) -> usize {
    let mut checked = 0;
    for_all(count, layers, |&layer, rng| {
        let layer = PoolLayer { argmax_from_axis: 0, ..layer };
        let plan = layer.max_pool().try_plan::<f32>();
        assert_eq!(plan.err(), layer.avg_pool().try_plan::<f32>().err());
        if plan.is_ok_and(|plan| plan.input_len().max(plan.output_len()) < 100) {
            check_f32(rng, layer);
            check_forward::<i8, u32, 4>(&filled(rng, layer));
            check_forward::<i32, u32, 4>(&filled(rng, layer));
            checked += 1;
        }
    });
    checked
}

fn tiny() -> impl Strategy<Value = PoolLayer<4>> {
    Pools { shape: [1, 3, 2, 2], window: 1..=2, ..Pools::ANY }.layers()
}

#[test]
fn huge_windows_over_a_tiny_tensor_are_refused_or_right() {
    let options = (tiny(), 1..4_usize, uniform3(any_size()), uniform2(any_size()));
    let layers = options.prop_map(|(mut layer, axis, [window, stride, dilation], padding)| {
        (layer.window[axis], layer.stride[axis], layer.dilation[axis]) = (window, stride, dilation);
        layer.padding[axis] = padding.map(|size| size.wrapping_sub(1) as isize);
        layer
    });
    let checked = count_refused_or_right(15_000, layers);
    assert!(checked > scaled(1000), "{checked}");
}

#[test]
fn any_shape_is_refused_or_right() {
    let layers = (tiny(), uniform4(any_size()))
        .prop_map(|(layer, input_shape)| PoolLayer { input_shape, ..layer });
    let checked = count_refused_or_right(3000, layers);
    assert!(checked > scaled(100), "{checked}");
}

#[cfg(target_pointer_width = "64")]
#[test]
#[ignore = "takes 9 GB: run it with --release"]
fn tensors_past_2_to_the_32_elements_are_right() {
    let (cpu, period) = (&mut Cpu::new(&mut []), PERIOD * 64 * 16);
    let layer =
        |periods, window, stride| PoolLayer::new([1, periods * PERIOD, 64, 16], window, stride);
    let periods = (1 << 32) / period + 9;
    let [small, huge] = [3, periods].map(|periods| same(layer(periods, [1, 3, 2, 1], [1; 4])));
    let mut case = PoolCase::<i8, 4>::random(small, Values::Whole, 1);
    let input = case.input[..period].repeat(periods);
    case.input.copy_from_slice(&input[..3 * period]);

    let (x, mut output) = (View::new(&input[..], huge.input_shape), vec![0; input.len()]);
    huge.max_pool().plan().forward(cpu, x, ViewMut::new(&mut output, x.shape())).unwrap();
    assert_repeats(&output, &case.max().unwrap().values, period);
    huge.avg_pool().plan().forward(cpu, x, ViewMut::new(&mut output, x.shape())).unwrap();
    assert_repeats(&output, &case.avg().unwrap().values, period);

    // One window a period, so each one's winners lie a period after the last's.
    let sparse = |periods| layer(periods, [1, 5, 64, 1], [1, PERIOD, 1, 1]);
    let first = PoolCase { layer: sparse(3), ..case }.argmax::<i64>().unwrap().values;
    let winner = |at: usize| first[at % 16] + (at / 16 * period) as i64;
    for (periods, fits) in [(periods - 9, true), (periods, false)] {
        let (plan, len) = (sparse(periods).max_pool().plan(), periods * 16);
        let (x, shape) =
            (View::new(&input[..periods * period], plan.input_shape()), plan.output_shape());
        let (y, mut wide, mut narrow) = (&mut output[..len], vec![0_i64; len], vec![0_u32; len]);
        plan.forward_argmax(cpu, x, ViewMut::new(y, shape), ViewMut::new(&mut wide[..], shape))
            .unwrap();
        assert!(wide.iter().copied().eq((0..len).map(winner)));
        let result = plan.forward_argmax(
            cpu,
            x,
            ViewMut::new(y, shape),
            ViewMut::new(&mut narrow[..], shape),
        );
        if fits {
            assert!(result.is_ok() && narrow.into_iter().map(i64::from).eq(wide));
        } else {
            assert_refused(
                result,
                &format!("the argmax type is too narrow to index {} elements", input.len()),
            );
        }
    }
}
