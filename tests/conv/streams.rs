//! Streams equal the layer over the whole signal, however it is cut.

use fastrand::Rng;
use proptest::sample::select;
use stridewise::proptest::{ConvLayer, PoolCase, PoolLayer};
use stridewise::{
    Conv, ConvElement, Cpu, Layout, Packed, Padding, Reference, Stream, View, Weights,
};

use super::tester::{forward, fractions, pack, plain, whole};
use crate::tools::{
    Rig, Timing, assert_cannot_stream, assert_refused, assert_same_bits, check_stream, for_all,
    noise, rng,
};

fn check_conv<T: ConvElement>(rng: &mut Rng, [block, whole]: [ConvLayer<4>; 2]) {
    let case = fractions::<T, 4>(rng, &whole);
    let signal = (&case.input[..], case.input.len() / whole.input_shape[1]);
    let [block, whole] = [block, whole].map(|layer| layer.conv().plan());
    for rig in Rig::each_isa() {
        let expected = forward(rig, &whole, &case.input, case.weights());
        let layer = pack(rig, &block, case.weights());
        check_stream(rng, (rig, block.packed_scratch_len()), layer, signal, &expected);
    }
}

fn check_convs<T: ConvElement>(count: usize) {
    let widths =
        vec![[1, 1, 1], [1, 3, 16], [1, 16, 5], [3, 1, 1], [16, 1, 1], [5, 1, 2], [2, 4, 8]];
    for_all(
        count,
        (Timing::any(7), select(widths)),
        |&(timing, [groups, channels, features]), rng| {
            let Timing { taps, stride, dilation, reach, block, signal } = timing;
            // Now and then the padding crops the signal, or holds whole windows.
            let before = rng.isize(-2..2 * reach as isize + 3);
            let names = [Some(Padding::Causal), Some(Padding::Causal), Some(Padding::Valid), None];
            let (named_padding, spare) =
                (rng.choice(names).unwrap(), if before < 0 { 2 } else { 0 });
            let layers = [block + spare, signal + spare].map(|rows| ConvLayer {
                dilation: vec![dilation, 1],
                padding: vec![[before, 0], [0, 0]],
                named_padding,
                ..plain(
                    [1, rows, 1, groups * channels],
                    [groups * features, taps, 1, channels],
                    stride,
                    0,
                )
            });
            check_conv::<T>(rng, layers);
        },
    );
}

#[test]
fn convolutions_stream() {
    check_convs::<f32>(400);
    check_convs::<i8>(200);
    check_convs::<i16>(100);
}

#[test]
fn images_stream_a_row_at_a_time() {
    let layers = [6, 49].map(|rows| ConvLayer {
        padding: vec![[4, 0], [1, 1]],
        ..plain([1, rows, 10, 2], [8, 5, 4, 2], 2, 0)
    });
    check_conv::<f32>(&mut rng("images"), layers);
}

/// The whole signal fills its registers with samples, and a short buffer with features.
#[test]
fn a_short_buffer_rounds_as_the_whole_signal_does() {
    let layers = [8, 200]
        .map(|rows| ConvLayer { padding: vec![[2, 0]], ..plain([1, rows, 2], [1, 3, 2], 1, 0) });
    let [short, long] = layers.each_ref().map(|layer| layer.conv().plan::<f32>());
    let case = fractions::<f32, 3>(&mut rng("short"), &layers[1]);
    for rig in Rig::all() {
        let got = forward(rig, &short, &case.input[..short.input_len()], case.weights());
        assert_same_bits(
            &got,
            &forward(rig, &long, &case.input, case.weights())[..got.len()],
            &rig,
        );
    }
}

#[test]
fn causal_padding_ends_each_window_on_its_own_row() {
    let layer = plain([1, 10, 1], [1, 3, 1], 3, 0);
    let geometry = layer.conv().dilation(&[2]).padding(Padding::Causal).geometry().unwrap();
    let axis = geometry.axes()[0];
    assert_eq!((axis.padding(), axis.output()), ([4, 0], 4));
    assert_eq!([0..1, 1..2, 3..4].map(|windows| axis.reads(windows)), [0..1, 0..4, 5..10]);
}

#[test]
fn streams_chain() {
    let conv = |rows| ConvLayer {
        named_padding: Some(Padding::Causal),
        ..plain([1, rows, 3], [8, 5, 3], 2, 0)
    };
    let pool = |rows| PoolLayer::new([1, rows, 8], [1, 3, 1], [1, 3, 1]);
    let case = whole::<i8, 3>(&mut rng("chain"), &conv(300));
    let between = PoolCase { input: case.output().unwrap().values, ..PoolCase::zeros(pool(150)) };

    let layer = pack(Rig::fastest(), &conv(12).conv().plan(), case.weights());
    let mut scratch = vec![0; layer.plan().packed_scratch_len()];
    let cpu = &mut Cpu::new(&mut scratch);
    let (mut first, mut second) =
        (Stream::<_, 36>::new(&layer), Stream::<_, 48>::new(pool(6).max_pool().plan()));
    let (mut features, mut room, mut got) = ([0; 4 * 8], [0; 2 * 8], Vec::new());
    for piece in case.input.chunks(7 * 3) {
        let features = first.push(cpu, piece, &mut features).unwrap();
        got.extend_from_slice(second.push(cpu, features, &mut room).unwrap());
    }
    assert_eq!(got, between.max().unwrap().values);
}

/// A layer whose weights are all 1.
fn ones(conv: Conv<'_, 3>) -> Packed<f32, 3, Vec<u8>> {
    let plan = conv.plan();
    let filter = vec![1.0; plan.filter_len()];
    let weights = Weights::new(View::new(&filter, plan.filter_shape()), None);
    plan.pack(&mut Cpu::new(&mut []), weights, vec![0; plan.packed_len()]).unwrap()
}

#[test]
fn a_refused_push_changes_nothing() {
    for stride in [1, 5] {
        let layer = ones(plain([1, 4, 2], [1, 3, 2], stride, 0).conv());
        let needed = layer.plan().packed_scratch_len();
        let mut scratch = vec![0; needed];
        let cpu = &mut Cpu::new(&mut scratch);
        let (mut tried, mut spared) = (Stream::<_, 8>::new(&layer), Stream::<_, 8>::new(&layer));
        let (rng, room) = (&mut rng("refused"), &mut [7.0; 9]);
        for _ in 0..200 {
            let other = noise(rng, 16);
            let len = tried.output_len(16).unwrap();
            assert_refused(
                tried.push(cpu, &other, &mut room[..len - 1]),
                &format!("expected room for {len} elements in the output, but got {}", len - 1),
            );
            assert_refused(
                tried.push(cpu, &other[..15], room),
                "expected input length to be a multiple of 2, but got 15",
            );
            assert_refused(
                tried.push(&mut Cpu::new(&mut []), &other, room),
                &format!("expected at least {needed} bytes of scratch, but got 0"),
            );
            assert_refused(
                tried.push(&mut Reference, &other, room),
                "Reference takes no packed weights: give the plain ones to the plan",
            );
            assert_eq!(*room, [7.0; 9]);

            let rows = rng.usize(..6);
            let piece = noise(rng, 2 * rows);
            assert_eq!(
                tried.push(cpu, &piece, &mut [0.0; 9]),
                spared.push(cpu, &piece, &mut [0.0; 9])
            );
        }
    }
}

#[test]
fn layers_that_cannot_stream_are_refused() {
    let conv = |input, layout| Conv::new(input, layout, [2, 3, 2], Layout::CHANNELS_LAST);
    let simple = conv([1, 8, 2], Layout::CHANNELS_LAST);

    let message =
        "a stream cannot run a layer that has an axis of several elements before its rows";
    assert_cannot_stream(ones(conv([2, 4, 2], Layout::CHANNELS_LAST)), message);
    assert_cannot_stream(ones(conv([1, 2, 8], Layout::CHANNELS_FIRST)), message);
    assert_cannot_stream(ones(simple.output_layout(Layout::CHANNELS_FIRST)), message);

    let message = "a stream cannot run a layer that has no rows of input or of output";
    assert_cannot_stream(ones(conv([0, 8, 2], Layout::CHANNELS_LAST)), message);
    assert_cannot_stream(ones(conv([1, 2, 2], Layout::CHANNELS_LAST)), message);

    assert_cannot_stream(
        ones(simple.dilation(&[4]).padding(Padding::Causal)),
        "a stream cannot run a layer that has fewer input rows than a window reaches over",
    );
    assert_cannot_stream(
        ones(simple.input_dilation(&[2])),
        "a stream cannot run a layer that dilates its input or writes its rows backwards",
    );
    assert_cannot_stream(
        ones(simple.stride(&[usize::MAX])),
        "the size of the stride is too large for this target",
    );
    assert_cannot_stream(
        ones(conv([1, 9, 2], Layout::CHANNELS_LAST)),
        "expected room for 18 elements in the stream's buffer, but got 16",
    );
    assert_refused(
        Stream::<_, 8>::new(ones(plain([1, 8, 1], [2, 1, 1], 1, 0).conv())).output_len(usize::MAX),
        "the size of the output is too large for this target",
    );
}
