//! Strips of rows equal the whole.

use std::ops::Range;

use fastrand::Rng;
use stridewise::proptest::{ConvLayer, Convs, Expected, Values};
use stridewise::{
    Algorithm, Conv, ConvElement, ConvPlan, Cpu, Layout, Padding, Pass, Reference, View, ViewMut,
    Weights,
};

use super::tester::{convs, forward, forward_packed, fractions, pack, plain};
use crate::tools::{
    Rig, assert_refused, assert_refuses_bad_strips, assert_same_bits, cut, for_all, noise, ranges,
    rng, scaled,
};

fn check_plan<T: ConvElement, const R: usize>(
    rng: &mut Rng,
    plan: &ConvPlan<T, R>,
    input: &[T],
    weights: Weights<T, R>,
) {
    let (geometry, from, to) = (plan.geometry(), plan.input_shape(), plan.output_shape());
    let [input_axis, output_axis] = [geometry.input_layout(), geometry.output_layout()]
        .map(|layout| layout.spatial(0).unwrap());
    let ranges = ranges(rng, to[output_axis]);

    type Run<'a, T, const R: usize> = dyn Fn(Range<usize>, View<T, R>, [usize; R]) -> Vec<T> + 'a;
    let check = |rig: Rig, whole: &[T], run: &Run<T, R>| {
        for rows in ranges.iter().map(|rows| || rows.clone()) {
            let strip = rig.place(&cut(input, &from, input_axis, plan.input_rows(rows())));
            let x = View::new(&strip[..], plan.input_strip_shape(rows()));
            let got = run(rows(), x, plan.output_strip_shape(rows()));
            assert_same_bits(&got, &cut(whole, &to, output_axis, rows()), &(rows(), rig, plan));
        }
    };
    for rig in Rig::all() {
        check(rig, &forward(rig, plan, input, weights), &|rows, x, shape| {
            let scratch = plan.scratch_len(Pass::Forward);
            rig.write(scratch, shape, |cpu, y| plan.forward_rows(cpu, rows, x, weights, y)).to_vec()
        });
        let layer = pack(rig, plan, weights);
        check(rig, &forward_packed(rig, &layer, input), &|rows, x, shape| {
            let scratch = plan.packed_scratch_len();
            rig.write(scratch, shape, |cpu, y| layer.forward_rows(cpu, rows, x, y)).to_vec()
        });
    }
    if plan.output_len() * plan.filter_len() < 100_000 {
        let whole = Expected::written_by(to, |y| {
            plan.forward(&mut Reference, View::new(input, from), weights, y)
        });
        check(Rig::fastest(), &whole.unwrap().values, &|rows, x, shape| {
            let strip = Expected::written_by(shape, |y| {
                plan.forward_rows(&mut Reference, rows, x, weights, y)
            });
            strip.unwrap().values
        });
    }
}

fn check_layer<T: ConvElement, const R: usize>(rng: &mut Rng, layer: &ConvLayer<R>) {
    let case = fractions::<T, R>(rng, layer);
    // No algorithm changes an integer.
    let algorithm = if T::QUANTIZED_BITS.is_some() && rng.bool() {
        Algorithm::Winograd
    } else {
        Algorithm::Direct
    };
    check_plan(rng, &layer.conv().algorithm(algorithm).plan(), &case.input, case.weights());
}

fn check_convs<T: ConvElement, const R: usize>(count: usize, convs: Convs<R>) {
    for_all(count, convs.layers(), |layer, rng| check_layer::<T, R>(rng, layer));
}

#[test]
fn strips_of_float_convolutions_have_the_bits_of_the_whole() {
    check_convs::<f32, 3>(300, convs(60, 9, 24));
    check_convs::<f32, 4>(300, convs(12, 4, 24));
    check_convs::<f32, 6>(60, convs(4, 3, 8));
}

#[test]
fn strips_of_integer_convolutions_equal_the_whole() {
    check_convs::<i8, 3>(100, convs(60, 9, 24));
    check_convs::<i8, 4>(150, convs(12, 4, 24));
    check_convs::<i16, 4>(60, convs(12, 4, 24));
}

#[test]
fn strips_keep_the_order_of_sums_that_span_several_boxes() {
    let rng = &mut rng(1);
    for (input, filter) in [
        ([1, 7, 5, 300], [20, 3, 3, 300]),
        ([1, 40, 90, 3], [3, 33, 41, 1]),
        ([2, 70, 60, 5], [7, 3, 3, 5]),
    ] {
        check_layer::<f32, 4>(rng, &plain(input, filter, 1, 1));
    }
}

#[test]
fn strips_of_a_winograd_plan_are_summed_directly() {
    let layer = plain([1, 12, 12, 16], [16, 3, 3, 16], 1, 1);
    let [direct, winograd] =
        [Algorithm::Direct, Algorithm::Winograd].map(|kind| layer.conv().algorithm(kind).plan());
    assert!(winograd.packed_len() > direct.packed_len());
    let case = fractions::<f32, 4>(&mut rng("winograd"), &layer);
    let x = View::new(&case.input[..], layer.input_shape);
    for rig in Rig::all() {
        let (packed, scratch) =
            (pack(rig, &winograd, case.weights()), winograd.packed_scratch_len());
        let got = rig.write(scratch, x.shape(), |cpu, y| packed.forward_rows(cpu, 0..12, x, y));
        assert_same_bits(&got, &forward(rig, &direct, &case.input, case.weights()), &rig);
    }
}

/// In a strip of one row the channels are neighbours, though in the whole input they are not.
#[test]
fn strips_of_one_row_of_a_channels_first_depthwise_layer() {
    let (rng, layout) = (&mut rng(10), Layout::CHANNELS_FIRST);
    for groups in [16, 19] {
        let conv = Conv::new([1, groups, 8], layout, [groups, 1, 4], layout).groups(groups);
        let plan = conv.padding(Padding::Causal).plan::<f32>();
        let (input, filter) = (noise::<f32>(rng, groups), noise::<f32>(rng, 4 * groups));
        let expected = Vec::from_iter(input.iter().zip(filter.chunks(4)).map(|(x, w)| x * w[3]));
        let weights = Weights::new(View::new(&filter, plan.filter_shape()), None);
        let (x, scratch) = (View::new(&input[..], [1, groups, 1]), plan.scratch_len(Pass::Forward));
        for rig in Rig::all() {
            let output =
                rig.write(scratch, x.shape(), |cpu, y| plan.forward_rows(cpu, 0..1, x, weights, y));
            assert_eq!(*output, expected);
        }
    }
}

#[test]
fn strips_of_pointwise_convolutions() {
    let rng = &mut rng(9);
    for (input, features) in [([1, 9, 5, 8], 16), ([3, 6, 2, 7], 5), ([2, 1, 4, 3], 70)] {
        let layer = plain(input, [features, 1, 1, input[3]], 1, 0);
        check_layer::<f32, 4>(rng, &layer);
        check_layer::<i8, 4>(rng, &layer);
    }
}

#[test]
fn strips_of_the_convolutions_that_gradients_are() {
    let mut mirrored = 0;
    for_all(100, convs::<4>(12, 4, 24).layers(), |layer, rng| {
        let geometry = layer.conv().geometry().unwrap();
        mirrored += usize::from(geometry.grad_filter().output_reversed()[0]);
        for back in [geometry.grad_filter(), geometry.grad_input()] {
            let plan = back.plan::<f32>(Algorithm::Direct);
            let lens = [plan.input_len(), plan.filter_len(), plan.bias_len()];
            let [input, filter, bias] = lens.map(|len| Values::Fractions.tensor(len, rng.u64(..)));
            let bias = Some(View::new(&bias[..], plan.bias_shape()));
            check_plan(
                rng,
                &plan,
                &input,
                Weights::new(View::new(&filter, plan.filter_shape()), bias),
            );
        }
    });
    assert!(mirrored >= scaled(10));
}

#[test]
fn strips_of_empty_tensors_and_of_padding_alone() {
    for input in [[0, 4, 2], [1, 0, 2], [1, 4, 0], [2, 1, 2]] {
        let layer = plain(input, [3, 2, input[2]], 1, 5);
        check_layer::<f32, 3>(&mut rng(input), &layer);
        assert!(layer.conv().plan::<f32>().input_rows(0..3).is_empty());
    }
}

#[test]
fn huge_steps_over_a_tiny_tensor() {
    let (rng, [stride, dilation, input_dilation]) =
        (&mut rng("huge"), [(); 3].map(|()| vec![usize::MAX]));
    check_layer::<f32, 3>(
        rng,
        &ConvLayer { stride, dilation, input_dilation, ..ConvLayer::new([2, 1, 3], [2, 1, 3]) },
    );
    let far = isize::MAX / 16;
    let layer = plain([2, 3, 3], [2, 2, 3], far as usize, far);
    let plan = layer.conv().plan::<f32>();
    assert_eq!([0..1, 1..2, 2..3].map(|rows| plan.input_rows(rows)), [0..0, 0..2, 3..3]);
    check_layer::<f32, 3>(rng, &layer);
}

#[test]
fn input_rows_are_those_that_the_windows_reach() {
    const DOWN: ConvPlan<f32, 4> =
        Conv::new([2, 3, 9, 8], Layout::NCHW, [4, 3, 3, 3], Layout::OIHW)
            .output_layout(Layout::NHWC)
            .stride(&[2, 2])
            .padding(Padding::Same)
            .plan();
    const ROWS: [Range<usize>; 3] =
        [DOWN.input_rows(0..1), DOWN.input_rows(1..3), DOWN.input_rows(4..99)];
    assert_eq!(ROWS, [0..2, 1..6, 7..9]);
    assert_eq!(const { DOWN.input_strip_shape(1..3) }, [2, 3, 5, 8]);
    assert_eq!(const { DOWN.output_strip_shape(3..99) }, [2, 2, 4, 4]);

    let layout = Layout::CHANNELS_LAST;
    let up = Conv::transposed([1, 5, 1], layout, [1, 3, 1], layout).stride(&[2]).plan::<f32>();
    assert_eq!(
        [0..2, 2..3, 3..4, 10..11].map(|rows| up.input_rows(rows)),
        [0..1, 0..2, 1..2, 4..5]
    );
}

#[test]
fn bad_ranges_and_strips_are_refused() {
    let plan = plain([1, 6, 1], [1, 3, 1], 1, 0).conv().plan::<f32>();
    let weights = Weights::new(View::new(&[1.0; 3], [1, 3, 1]), None);
    let (layer, mut scratch) =
        (pack(Rig::fastest(), &plan, weights), vec![0; plan.scratch_len(Pass::Forward)]);
    let cpu = &mut Cpu::new(&mut scratch);
    assert_refuses_bad_strips(|rows, x, y| plan.forward_rows(cpu, rows, x, weights, y));
    assert_refuses_bad_strips(|rows, x, y| layer.forward_rows(cpu, rows, x, y));
}

#[test]
fn a_layer_without_a_row_axis_is_refused() {
    let dense = plain([1, 1], [1, 1], 1, 0).conv().plan::<f32>();
    let (one, cpu) = (View::new(&[1.0], [1, 1]), &mut Cpu::new(&mut []));
    assert_refused(
        dense.forward_rows(
            cpu,
            0..1,
            one,
            Weights::new(one, None),
            ViewMut::new(&mut [0.0], [1, 1]),
        ),
        "this operation, element type or back end takes no rows",
    );
}
