//! The kernels in plain Rust, for cores with scalar registers only.
//!
//! Inputs are staged as words, `[tile][tap][row]`. The functions that take pointers are safe where
//! their callers in this folder say so.

use core::marker::PhantomData;

use super::product::{Pass, Tiling};
use super::projection::Projection;
use super::slider::Slide;
use super::sums::{Output, Rescale};
use super::{Grid, Integer, Line, convert};
use crate::arch::rescale::first_rounding;
use crate::arch::{Stretch, opaque};

/// A widened input or weight.
pub(super) type Staged = i32;

pub(super) const SUBTRACTS: bool = true;
/// The lanes whose sums lie together.
pub(super) const PANEL: usize = 2;
/// The lanes of a depthwise kernel.
pub(super) const WIDTH: usize = 4;
const TILE: usize = 4;

pub(super) const TILING: Tiling = Tiling {
    tile: TILE,
    enough_rows: 8,
    rows: 64,
    lanes: 64,
    depth: 1,
    taps: 256,
    in_place: false,
};

/// The rows that have sums when `rows` are wanted.
pub(super) const fn padded_rows(rows: usize) -> usize {
    rows.next_multiple_of(TILE)
}

pub(super) const fn staged_words(_bytes: usize, rows: usize, taps: usize) -> usize {
    padded_rows(rows) * taps
}

/// Where a lane is in a depthwise cell.
pub(super) const fn lane_place(lane: usize) -> usize {
    lane
}

/// Whether [`rescale`] is exact for `i8` sums up to `largest` and a shift to the `right`.
pub(super) const fn tames(largest: u64, _multiplier: i32, right: i32) -> bool {
    largest.saturating_add(1 << (right - 1)) >> 31 == 0
}

#[inline(never)]
pub(super) fn fill(words: &mut [i32], value: i32) {
    let (quads, rest) = words.as_chunks_mut::<4>();
    quads.iter_mut().for_each(|quad| *quad = [value; 4]);
    rest.iter_mut().for_each(|word| *word = value);
}

/// Stages `runs` of `inputs` from the row and the tap `at` on, where there is room for `room` taps.
#[inline(never)]
pub(super) unsafe fn stage<T: Integer>(
    inputs: Grid<'_, T>,
    runs: Stretch,
    offset: i32,
    staged: *mut i32,
    [first, tap]: [usize; 2],
    room: usize,
) {
    let (mut from, taps) = (inputs.start, inputs.columns);
    for row in first..first + inputs.rows.count {
        let (mut run, mut to) =
            (from, staged.wrapping_add((row / TILE * room + tap) * TILE + row % TILE));
        for _ in 0..runs.count {
            // SAFETY: the run is one of the inputs', and is within the room.
            unsafe { stage_run(run, to, offset, &taps) };
            (run, to) = (run.wrapping_add(runs.steps[0]), to.wrapping_add(runs.steps[1] * TILE));
        }
        from = from.wrapping_add(inputs.rows.step);
    }
}

// Out of line, so that its loop has the registers to itself.
#[inline(never)]
unsafe fn stage_run<T: Integer>(from: *const T, to: *mut i32, offset: i32, taps: &Line) {
    let grid = Grid { start: from, rows: Line::new(1, 0), columns: *taps, slice: PhantomData };
    // SAFETY: the caller has the taps and their places.
    unsafe { convert(grid, offset, to, [0, TILE]) }
}

#[inline(never)]
pub(super) unsafe fn multiply<T>(staged: *mut T, room: usize, pass: Pass<'_>) {
    let staged = staged.cast::<i32>();
    let Pass { rows, weights, sums, adds } = pass;
    let mut sums = sums.cast::<[[i32; PANEL]; TILE]>();
    for panel in 0..weights.rows.count.div_ceil(PANEL) {
        let lanes = pair(weights, panel);
        for tile in 0..rows.div_ceil(TILE) {
            // SAFETY: the tile is staged and has its sums, and both lanes have their weights.
            unsafe {
                let inputs = staged.add(tile * room * TILE).cast::<[i32; TILE]>();
                let mut tile = if adds { sums.read() } else { [[0; PANEL]; TILE] };
                for tap in 0..weights.columns.count {
                    let inputs = opaque(inputs.add(tap)).read();
                    let weights = [lanes[0].add(tap).read(), lanes[1].add(tap).read()];
                    unrolled!(row in 0..TILE => {
                        unrolled!(lane in 0..PANEL => { mul_add(&mut tile[row][lane], inputs[row], weights[lane].into()) });
                    });
                }
                sums.write(tile);
                sums = sums.add(1);
            }
        }
    }
}

/// The weights of the two lanes of `panel`. A lone last lane stands for both.
#[inline(always)]
pub(super) fn pair(weights: Grid<'_, i8>, panel: usize) -> [*const i8; 2] {
    let Line { count, step } = weights.rows;
    let first = weights.start.wrapping_add(2 * panel * step);
    [first, first.wrapping_add(if 2 * panel + 1 < count { step } else { 0 })]
}

// Packing has checked that no sum overflows, but the rows that pad a tile hold anything.
#[inline(always)]
pub(super) fn mul_add(sum: &mut i32, input: i32, weight: i32) {
    *sum = sum.wrapping_add(input.wrapping_mul(weight));
}

pub(super) unsafe fn multiply_in_place<T>(_: Grid<'_, T>, _: Pass<'_>) -> Option<()> {
    None
}

#[inline(always)]
pub(super) unsafe fn project<T: Integer>(args: &Projection<T>, offset: i32) -> bool {
    // SAFETY: the input and both lanes have these taps.
    unsafe { args.by_pairs(|lanes| dot(args.input, offset, lanes, 0..args.taps, [0; 2])) }
}

/// Adds the products at `taps` to the `sums` of two lanes.
#[inline(always)]
pub(super) unsafe fn dot<T: Integer>(
    input: *const T,
    offset: i32,
    lanes: [*const i8; 2],
    taps: core::ops::Range<usize>,
    mut sums: [i32; 2],
) -> [i32; 2] {
    for tap in taps {
        // SAFETY: the caller has these taps.
        unsafe {
            let input = opaque(input.add(tap)).read().into() - offset;
            mul_add(&mut sums[0], input, lanes[0].add(tap).read().into());
            mul_add(&mut sums[1], input, lanes[1].add(tap).read().into());
        }
    }
    sums
}

/// Copies the contiguous lanes of `rows`, less `offset`, to consecutive cells, for each of `lines`.
#[inline(never)]
pub(super) unsafe fn widen<T: Integer>(
    from: *const T,
    rows: Line,
    lines: &Stretch,
    offset: i32,
    to: *mut i32,
) {
    for line in 0..lines.count {
        let mut from = from.wrapping_add(line * lines.steps[0]);
        let mut to = to.cast::<[i32; WIDTH]>().wrapping_add(line * lines.steps[1]);
        for _ in 0..rows.count {
            // SAFETY: the row has a cell's lanes, and a cell.
            unsafe {
                unrolled!(lane in 0..WIDTH => { (*to)[lane] = from.add(lane).read().into() - offset });
            }
            (from, to) = (opaque(from.wrapping_add(rows.step)), to.wrapping_add(1));
        }
    }
}

#[inline(never)]
pub(super) unsafe fn slide(slide: &Slide<'_>) {
    let [input, weights] = [slide.input, slide.weights].map(<*const _>::cast::<[i32; WIDTH]>);
    let mut to = slide.sums.cast::<[i32; WIDTH]>();
    for line in 0..slide.lines.count {
        for row in 0..slide.rows.count {
            // SAFETY: every tap of the window is staged and has weights, and the window has sums.
            unsafe {
                let first = input.add(line * slide.lines.step + row * slide.rows.step);
                let mut sums = [0; WIDTH];
                for (index, &tap) in slide.taps.iter().enumerate() {
                    let (inputs, weights) = (&*opaque(first.byte_add(tap)), &*weights.add(index));
                    unrolled!(lane in 0..WIDTH => { mul_add(&mut sums[lane], inputs[lane], weights[lane]) });
                }
                to.write(sums);
                to = to.add(1);
            }
        }
    }
}

/// Writes the tame lanes, and returns whether that was all.
#[inline(never)]
pub(super) unsafe fn rescale<T: Integer, const STEP: usize>(args: &Rescale<T>) -> bool {
    let (Output { zero_point, low, high }, rows) = (args.output, args.rows);
    let (low, high) = (low - zero_point, high - zero_point);
    let column = |mut sums: *const i32, &[bias, multiplier, shift]: &[i32; 3], mut to: *mut T| {
        let right = (-shift - i32::from(T::WIDE)) & 31;
        for _ in 0..rows.count {
            // SAFETY: each row has a sum.
            let sum = unsafe { sums.read() }.wrapping_add(bias);
            let product = match T::WIDE {
                true => short_high_word(sum, multiplier),
                // Less one where it is negative, a half rounds away from zero.
                false => first_rounding(sum, multiplier) + (sum >> 31),
            };
            let scaled = (product + (1_u32 << right >> 1) as i32) >> right;
            // SAFETY: each row has an output.
            unsafe { to.write(T::wrap(scaled.max(low).min(high) + zero_point)) };
            (sums, to) = (opaque(sums.wrapping_add(STEP)), to.wrapping_add(rows.step));
        }
    };
    // SAFETY: the arguments have been checked.
    unsafe { args.tame_lanes(column) }
}

/// The high word of a product with a `multiplier` whose low half is 0.
#[inline(always)]
fn short_high_word(value: i32, multiplier: i32) -> i32 {
    match cfg!(thumb1) {
        true => {
            (value >> 16) * (multiplier >> 16) + (((value & 0xFFFF) * (multiplier >> 16)) >> 16)
        }
        false => ((i64::from(value) * i64::from(multiplier)) >> 32) as i32,
    }
}
