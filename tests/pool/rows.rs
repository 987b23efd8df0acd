//! Strips of rows and streams equal the whole.

use stridewise::proptest::{PoolLayer, Pools};
use stridewise::{AvgPool, Cpu, MaxPool, Padding, PoolElement, Stream, View, ViewMut};

use crate::tools::{
    Rig, Timing, assert_cannot_stream, assert_refused, assert_refuses_bad_strips, assert_same_bits,
    check_stream, cut, for_all, noise, ranges,
};

fn check_strips<T: PoolElement, const R: usize>(count: usize, shape: [usize; R], window: usize) {
    let pools =
        Pools { shape, window: 1..=window, stride: 1..=3, padding: 0..=window, ..Pools::ANY };
    for_all(count, (pools.layers(), 0..R), |&(layer, axis), rng| {
        let (from, input) =
            (layer.input_shape, noise::<T>(rng, layer.input_shape.iter().product()));
        macro_rules! check {
            ($pool:expr) => {
                let plan = $pool.row_axis(axis).plan::<T>();
                let (to, ranges) = (plan.output_shape(), ranges(rng, plan.output_shape()[axis]));
                for rig in Rig::each_isa() {
                    let whole =
                        rig.write(0, to, |cpu, y| plan.forward(cpu, View::new(&input, from), y));
                    for rows in ranges.iter().map(|rows| || rows.clone()) {
                        let strip = rig.place(&cut(&input, &from, axis, plan.input_rows(rows())));
                        let x = View::new(&strip[..], plan.input_strip_shape(rows()));
                        let got = rig.write(0, plan.output_strip_shape(rows()), |cpu, y| {
                            plan.forward_rows(cpu, rows(), x, y)
                        });
                        assert_same_bits(
                            &got,
                            &cut(&whole, &to, axis, rows()),
                            &(stringify!($pool), rows(), rig),
                        );
                    }
                }
            };
        }
        check!(layer.max_pool());
        check!(layer.avg_pool());
    });
}

#[test]
fn strips_of_float_pools_have_the_bits_of_the_whole() {
    check_strips::<f32, 1>(1000, [200], 40);
    check_strips::<f32, 4>(2000, [1, 1, 50, 50], 24);
    check_strips::<f32, 4>(400, [10; 4], 4);
    // Large enough for two stages.
    check_strips::<f32, 4>(40, [16; 4], 5);
}

#[test]
fn strips_of_integer_pools_equal_the_whole() {
    check_strips::<i8, 4>(300, [1, 1, 50, 50], 20);
    check_strips::<i8, 4>(200, [10; 4], 4);
}

fn check_streams<T: PoolElement>(count: usize) {
    for_all(
        count,
        Timing::any(20),
        |&Timing { taps, stride, dilation, block, signal, .. }, rng| {
            let (row, count_padding) = (rng.choice([1, 1, 3, 8, 17]).unwrap(), rng.bool());
            let named_padding = rng.choice([Padding::Causal, Padding::Valid]);
            let layers = [block, signal].map(|rows| PoolLayer {
                dilation: [dilation, 1, 1, 1],
                named_padding,
                count_padding,
                ..PoolLayer::new([rows, 1, 1, row], [taps, 1, 1, 1], [stride, 1, 1, 1])
            });
            let input = noise::<T>(rng, signal * row);
            macro_rules! check {
                ($pool:ident) => {
                    let [block, whole] = layers.map(|layer| layer.$pool().plan::<T>());
                    let x = View::new(&input[..], whole.input_shape());
                    for rig in Rig::each_isa() {
                        let expected =
                            rig.write(0, whole.output_shape(), |cpu, y| whole.forward(cpu, x, y));
                        check_stream(rng, (rig, 0), block, (&input, row), &expected);
                    }
                };
            }
            check!(max_pool);
            check!(avg_pool);
        },
    );
}

#[test]
fn integer_pools_stream() {
    check_streams::<i8>(300);
}

#[test]
fn float_pools_stream() {
    check_streams::<f32>(1000);
}

#[test]
fn bad_ranges_and_strips_are_refused() {
    let (layer, cpu) = (PoolLayer::new([1, 6, 1], [1, 3, 1], [1; 3]), &mut Cpu::new(&mut []));
    assert_refuses_bad_strips(|rows, x, y| layer.max_pool().plan().forward_rows(cpu, rows, x, y));
    assert_refuses_bad_strips(|rows, x, y| layer.avg_pool().plan().forward_rows(cpu, rows, x, y));
}

#[test]
fn a_layer_without_a_row_axis_is_refused() {
    let (scalar, cpu) = (MaxPool::new([], []).plan::<f32>(), &mut Cpu::new(&mut []));
    assert_refused(
        scalar.forward_rows(cpu, 0..1, View::new(&[1.0], []), ViewMut::new(&mut [0.0], [])),
        "this operation, element type or back end takes no rows",
    );
    assert_refused(
        AvgPool::new([4, 4], [2, 2]).row_axis(2).try_plan::<f32>(),
        "expected row_axis to be below the rank 2, but got 2",
    );
}

#[test]
fn layers_that_cannot_stream_are_refused() {
    assert_cannot_stream(
        MaxPool::new([2, 8, 1], [1, 2, 1]).plan(),
        "a stream cannot run a layer that has an axis of several elements before its rows",
    );
    assert_cannot_stream(
        AvgPool::new([], []).plan(),
        "a stream cannot run a layer that has no rows of input or of output",
    );
}

#[test]
fn a_pools_rows_are_its_first_pooled_axis_unless_named() {
    let pool = |window| MaxPool::new([2, 6, 6, 6], window);
    assert_eq!(pool([1, 2, 2, 1]).plan::<i8>().row_axis(), 1);
    assert_eq!(pool([1, 1, 2, 2]).plan::<i8>().row_axis(), 2);
    assert_eq!(pool([1, 1, 2, 2]).stride(&[1, 2, 1, 1]).plan::<i8>().row_axis(), 1);
    assert_eq!(pool([1; 4]).plan::<i8>().row_axis(), 0);
    assert_eq!(pool([1, 1, 2, 1]).row_axis(1).plan::<i8>().output_strip_shape(1..3), [2, 2, 5, 6]);
}

#[test]
fn a_huge_stride_skips_rows_at_no_cost() {
    let plan = PoolLayer::new([2, 1, 1, 1], [2, 1, 1, 1], [isize::MAX as usize / 4, 1, 1, 1])
        .max_pool()
        .plan::<i8>();
    let (mut stream, cpu) = (Stream::<_, 2>::new(plan), &mut Cpu::new(&mut []));
    assert_eq!(stream.push(cpu, &[1, 2, 3], &mut [0]).unwrap(), [2]);
    let silence = vec![0; 1 << 20];
    for _ in 0..100 {
        assert_eq!(stream.push(cpu, &silence, &mut []).unwrap(), [0_i8; 0]);
    }
}
