//! Cuts tensors into strips and signals into pieces.

use std::fmt::Debug;
use std::ops::Range;

use fastrand::Rng;
use proptest::sample::select;
use proptest::strategy::{Just, Strategy};
use stridewise::{Cpu, Element, Error, Stream, Streamable, View, ViewMut};

use super::{Rig, assert_refused, assert_same_bits, poisoned};

/// `rows` of `axis` of a tensor.
pub fn cut<T: Copy>(data: &[T], shape: &[usize], axis: usize, rows: Range<usize>) -> Vec<T> {
    let row: usize = shape[axis + 1..].iter().product();
    let planes = data.chunks((shape[axis] * row).max(1));
    planes.flat_map(|plane| &plane[rows.start * row..rows.end * row]).copied().collect()
}

/// Ranges that cover `0..rows`, some of them empty, and then all of it.
pub fn ranges(rng: &mut Rng, rows: usize) -> Vec<Range<usize>> {
    let mut ends = Vec::from_iter((0..4).map(|_| rng.usize(..=rows)));
    ends.extend([0, rows.min(1), rows.saturating_sub(1), rows]);
    ends.sort_unstable();
    ends.windows(2).map(|pair| pair[0]..pair[1]).chain(Some(0..rows)).collect()
}

/// A window along time, and the rows of a block and of a signal.
#[derive(Clone, Copy, Debug)]
pub struct Timing {
    pub taps: usize,
    pub stride: usize,
    pub dilation: usize,
    pub reach: usize,
    pub block: usize,
    pub signal: usize,
}

impl Timing {
    pub fn any(most_taps: usize) -> impl Strategy<Value = Self> {
        let step = |most: usize| Just(1).boxed().prop_union((1..=most).boxed());
        let parts = (1..=most_taps, step(9), step(4), select(vec![0, 1, 5, 40]), 1..150_usize);
        parts.prop_map(|(taps, stride, dilation, spare, more)| {
            let reach = (taps - 1) * dilation + 1;
            Self { taps, stride, dilation, reach, block: reach + spare, signal: reach + more }
        })
    }
}

/// Streams `signal`, whose rows have `row` elements, in random pieces: twice, with a reset between.
pub fn check_stream<T: Element>(
    rng: &mut Rng,
    (rig, scratch): (Rig, usize),
    layer: impl Streamable<Element = T> + Debug,
    (signal, row): (&[T], usize),
    whole: &[T],
) {
    let mut stream = Stream::<_, 4096>::new(layer);
    for _ in 0..2 {
        let (mut rest, mut outputs, most) =
            (signal, Vec::new(), rng.choice([1, 3, 20, 1000]).unwrap());
        while !rest.is_empty() {
            let piece =
                rig.place(rest.split_off(..rest.len().min(rng.usize(..=most) * row)).unwrap());
            let len = stream.output_len(piece.len()).unwrap();
            let mut room = rig.place(&poisoned(len + rng.usize(..3)));
            assert_eq!(
                rig.call(scratch, |cpu| Ok(stream.push(cpu, &piece, &mut room)?.len())),
                len
            );
            outputs.extend_from_slice(&room[..len]);
            assert_eq!(room[len..], poisoned(room.len() - len), "the unused room");
        }
        assert_same_bits(&outputs, whole, &(rig, &stream));
        stream.reset();
    }
}

/// `run` is the `forward_rows` of a window of 3 over `[1, 6, 1]`.
#[expect(clippy::reversed_empty_ranges, reason = "that is the refusal")]
pub fn assert_refuses_bad_strips(
    mut run: impl FnMut(Range<usize>, View<f32, 3>, ViewMut<f32, 3>) -> Result<(), Error>,
) {
    for (rows, [input_rows, input_len, output_rows], message) in [
        (3..5, [4, 4, 2], "expected a range of rows within 0..4, but got 3..5"),
        (2..1, [4, 4, 2], "expected a range of rows within 0..4, but got 2..1"),
        (1..3, [6, 6, 2], "expected input shape to be [1,4,1], but got [1,6,1]"),
        (1..3, [4, 6, 2], "expected input length to be 4, but got 6"),
        (1..3, [4, 4, 4], "expected output shape to be [1,2,1], but got [1,4,1]"),
    ] {
        let (x, mut y) =
            (View::new(&[1.0; 6][..input_len], [1, input_rows, 1]), poisoned(output_rows));
        assert_refused(run(rows, x, ViewMut::new(&mut y, [1, output_rows, 1])), message);
        assert_eq!(y, poisoned::<f32>(output_rows));
    }
}

#[track_caller]
pub fn assert_cannot_stream(layer: impl Streamable<Element = f32>, message: &str) {
    let mut stream = Stream::<_, 16>::new(layer);
    assert_refused(stream.output_len(0), message);
    assert_refused(stream.push(&mut Cpu::new(&mut []), &[], &mut []), message);
}
