//! Runs the first layers of MLPerf Tiny's visual-wake-words network a row at a time, with the image
//! fetched by a callback, and compares bytes and memory with running them one after another.
#![no_std]
#![no_main]

use core::ops::Range;

use firmware::memory::Arena;
use firmware::println;
use stridewise::{Affine, Aligned, Conv, ConvPlan, Cpu, Error, Layout, Packed, Padding, Quant};

/// A packed layer, whatever the size of its weights.
trait Layer {
    fn plan(&self) -> &ConvPlan<i8, 4>;
    fn whole(&self, cpu: &mut Cpu, input: &[i8], output: &mut [i8]) -> Result<(), Error>;
    fn row(&self, cpu: &mut Cpu, row: usize, input: &[i8], output: &mut [i8]) -> Result<(), Error>;
}

impl<const N: usize> Layer for Packed<i8, 4, Aligned<N>> {
    fn plan(&self) -> &ConvPlan<i8, 4> {
        self.plan()
    }

    fn whole(&self, cpu: &mut Cpu, input: &[i8], output: &mut [i8]) -> Result<(), Error> {
        self.forward(cpu, input, output)
    }

    fn row(&self, cpu: &mut Cpu, row: usize, input: &[i8], output: &mut [i8]) -> Result<(), Error> {
        self.forward_rows(cpu, row..row + 1, input, output)
    }
}

/// A layer in flash with a ReLU, and weights that stand in for trained ones.
macro_rules! layer {
    ($input:expr, $filter:expr, $layout:ident, groups $groups:expr, stride $stride:expr) => {{
        const PLAN: ConvPlan<i8, 4> = Conv::new($input, Layout::NHWC, $filter, Layout::$layout)
            .groups($groups)
            .stride(&[$stride; 2])
            .padding(Padding::Same)
            .scratch_goal(4 << 10)
            .plan();
        const FILTER: [i8; PLAN.filter_len()] = noise();
        // This keeps the values at about one size from layer to layer.
        const SCALE: f32 = 0.018 / (PLAN.filter_len() / PLAN.bias_len()).isqrt() as f32;
        const VALUES: Affine = Affine::new(1.0, -100);
        static LAYER: Packed<i8, 4, Aligned<{ PLAN.packed_len() }>> = PLAN.pack_const(
            PLAN.weights(&FILTER, None)
                .quant(Quant { input: VALUES, filter_scales: &[SCALE], output: VALUES })
                .clamp(-100, 127),
        );
        &LAYER
    }};
}

const DEPTH: usize = 8;
const LAYERS: [&dyn Layer; DEPTH] = [
    layer!([1, 96, 96, 3], [8, 3, 3, 3], OHWI, groups 1, stride 2),
    layer!([1, 48, 48, 8], [1, 3, 3, 8], IHWO, groups 8, stride 1),
    layer!([1, 48, 48, 8], [16, 1, 1, 8], OHWI, groups 1, stride 1),
    layer!([1, 48, 48, 16], [1, 3, 3, 16], IHWO, groups 16, stride 2),
    layer!([1, 24, 24, 16], [32, 1, 1, 16], OHWI, groups 1, stride 1),
    layer!([1, 24, 24, 32], [1, 3, 3, 32], IHWO, groups 32, stride 1),
    layer!([1, 24, 24, 32], [32, 1, 1, 32], OHWI, groups 1, stride 1),
    layer!([1, 24, 24, 32], [1, 3, 3, 32], IHWO, groups 32, stride 2),
];

/// Writes one row of the image.
type Fetch<'a> = dyn FnMut(usize, &mut [i8]) + 'a;

/// A layer, and the rows of its input that are at hand.
struct Stage<'a> {
    layer: &'a dyn Layer,
    strip: &'a mut [i8],
    held: Range<usize>,
}

/// Writes `row` of the last stage's output. Rows are asked for in order, so each is made once.
fn pull(
    cpu: &mut Cpu,
    fetch: &mut Fetch,
    stages: &mut [Stage],
    row: usize,
    output: &mut [i8],
) -> Result<(), Error> {
    let [earlier @ .., Stage { layer, strip, held }] = stages else {
        fetch(row, output);
        return Ok(());
    };
    let (needed, len) =
        (layer.plan().input_rows(row..row + 1), row_len(layer.plan().input_shape()));
    let kept = held.end.saturating_sub(needed.start);
    strip.copy_within((held.len() - kept) * len..held.len() * len, 0);
    for (row, slot) in needed.clone().zip(strip.chunks_mut(len)).skip(kept) {
        pull(cpu, fetch, earlier, row, slot)?;
    }
    *held = needed;
    layer.row(cpu, row, &strip[..held.len() * len], output)
}

/// Runs the first `N` layers a row at a time. Returns the bytes that their strips take.
fn in_strips<const N: usize>(
    arena: &mut Arena,
    cpu: &mut Cpu,
    fetch: &mut Fetch,
    output: &mut [i8],
) -> Result<usize, Error> {
    let mut stages: [Stage; N] = core::array::from_fn(|index| {
        // The second row's window is the first that padding does not cut.
        let shape = LAYERS[index].plan().input_strip_shape(1..2);
        Stage { layer: LAYERS[index], strip: take(arena, shape.iter().product()), held: 0..0 }
    });
    let len = row_len(LAYERS[N - 1].plan().output_shape());
    for (row, output) in output.chunks_mut(len).enumerate() {
        pull(cpu, fetch, &mut stages, row, output)?;
    }
    Ok(stages.iter().map(|stage| stage.strip.len()).sum())
}

/// Runs `layers` one after another. Returns the last output.
fn layer_by_layer<'a>(
    arena: &mut Arena<'a>,
    cpu: &mut Cpu,
    layers: &[&dyn Layer],
) -> Result<&'a [i8], Error> {
    let first = layers[0].plan();
    let mut input = take(arena, first.input_len());
    for (row, pixels) in input.chunks_mut(row_len(first.input_shape())).enumerate() {
        camera(row, pixels);
    }
    for layer in layers {
        let output = take(arena, layer.plan().output_len());
        layer.whole(cpu, input, output)?;
        input = output;
    }
    Ok(input)
}

/// What some layers need, in bytes.
struct Memory {
    /// The strips and the scratch.
    working: usize,
    last_output: usize,
    /// Layer by layer: the largest input and output, and the scratch.
    peak: usize,
}

/// Runs the first `N` layers in both ways.
fn compare<const N: usize>(arena: &mut Arena) -> Result<Memory, Error> {
    let plans = LAYERS[..N].iter().map(|layer| layer.plan());
    let scratch = plans.clone().map(ConvPlan::packed_scratch_len).fold(0, usize::max);
    let tensors = plans.map(|plan| plan.input_len() + plan.output_len()).fold(0, usize::max);
    let cpu = &mut Cpu::new(take(arena, scratch));

    let expected = layer_by_layer(arena, cpu, &LAYERS[..N])?;
    let (output, mut fetched) = (take(arena, expected.len()), 0);
    let fetch = &mut |row, pixels: &mut [i8]| {
        assert_eq!(row, fetched, "each row is fetched once");
        fetched += 1;
        camera(row, pixels);
    };
    let strips = in_strips::<N>(arena, cpu, fetch, output)?;
    assert!(output == expected, "the strips gave other bytes");
    let values = (i8::MIN..=i8::MAX).filter(|value| expected.contains(value)).count();
    assert!(values > 50, "an output of {values} different values proves little");

    let (last, peak) = (output.len(), tensors + scratch);
    let total = strips + scratch + last;
    println!("{N} layers, the same bytes out: {total} bytes, {}% of {peak}", total * 100 / peak);
    println!("  {strips} of strips, {scratch} of scratch and {last} of output");
    Ok(Memory { working: strips + scratch, last_output: last, peak })
}

firmware::main!(run);

fn run() -> Result<(), Error> {
    let mut arena = Arena::free_ram();
    // The sixth layer's output is a third of the peak's two tensors all by itself, so the total
    // falls under a third of the peak only two layers on.
    let six = compare::<6>(&mut arena.scope())?;
    assert!(six.working <= six.peak / 4);
    let eight = compare::<DEPTH>(&mut arena.scope())?;
    assert!(eight.working + eight.last_output <= eight.peak / 3);
    Ok(())
}

fn camera(row: usize, pixels: &mut [i8]) {
    let start = row * pixels.len();
    pixels.iter_mut().zip(start..).for_each(|(pixel, index)| *pixel = hash(index));
}

const fn noise<const N: usize>() -> [i8; N] {
    let (mut values, mut index) = ([0; N], 0);
    while index < N {
        values[index] = hash(N + index);
        index += 1;
    }
    values
}

const fn hash(index: usize) -> i8 {
    let mixed = (index as u32).wrapping_mul(0x9E37_79B9);
    ((mixed ^ mixed >> 15).wrapping_mul(0x85EB_CA6B) >> 24) as i8
}

fn row_len([_, _, width, channels]: [usize; 4]) -> usize {
    width * channels
}

fn take<'a, T: bytemuck::Pod>(arena: &mut Arena<'a>, len: usize) -> &'a mut [T] {
    arena.take(len, 0, 0x55).expect("the board has too little RAM")
}
