//! How `depthwise.cu` deals a nest to its threads.

use std::vec::Vec;

use super::nest::{Dim, Nest, W, X, Y, count};
use super::program::Kinds;
use crate::cuda::or_filler;
use crate::cuda::program::{Chip, Launch, Program, unrolled};

/// A sum of more taps than this is shared among threads. So is one of a tenth as many, if the
/// outputs are too few to fill the chip.
const SHORT_SUM: usize = 256;
/// The registers that a thread may use.
const REGISTERS: usize = 128;
/// The most inputs along the axis that a thread's outputs and taps may lie over.
const LONGEST_SPAN: usize = 64;
const MOST_STAGED_BYTES: usize = 32 * 1024;

/// The size of the equal parts, of at most `most`, that cover `size` in the fewest steps.
fn balanced(size: usize, most: usize) -> usize {
    size.div_ceil(size.div_ceil(most.max(1)))
}

fn on_axis(dims: &[Dim], axis: usize) -> Dim {
    dims.iter().copied().find(|dim| dim.axis == Some(axis)).unwrap_or(Dim::ONCE)
}

/// The axis that a thread runs along: one whose windows overlap, and that leaves the contiguous
/// one to neighbouring threads.
fn run_axis(nest: &Nest) -> usize {
    let merit = |&axis: &usize| {
        let (rows, taps) = (on_axis(&nest.rows, axis), on_axis(&nest.taps, axis));
        let step = nest.windows[axis].step;
        (rows.size > 1 && taps.size > 1, rows.size > 1 || taps.size > 1, step > 1, -step)
    };
    (0..nest.windows.len()).max_by_key(merit).unwrap_or(0)
}

/// What one thread computes: `width` channels of `run` outputs, `chunk` taps at a time.
struct Tile {
    width: usize,
    run: usize,
    chunk: usize,
}

impl Tile {
    fn new(nest: &Nest, [rows, taps]: [Dim; 2], is_long: bool, kinds: Kinds, chip: &Chip) -> Self {
        let vector = if nest.columns.size == 1 { kinds.element.per_vector().min(4) } else { 1 };
        let mut width = nest.width(&[nest.groups], X, vector);
        let fitting = |dim: Dim, most: usize| {
            balanced(dim.size, most.min(1 + LONGEST_SPAN / 2 / dim.moves.max(1)))
        };
        let (mut run, chunk) = (fitting(rows, 8), fitting(taps, 8));
        // The inputs under a long chunk would fill the registers.
        if run * rows.moves + chunk * taps.moves > 15 {
            width = width.min(2);
        }
        // Reuse comes second to having enough threads.
        let work = if is_long {
            nest.lens[Y].saturating_mul(count(&nest.taps)) / chunk / 16
        } else {
            nest.lens[Y]
        };
        while work / (run * width) < chip.threads() / 4 && run * width > 1 {
            if width == 1 && is_long {
                break;
            } else if width == 1 || run > 2 && !is_long {
                run = balanced(rows.size, run.div_ceil(2));
            } else {
                width /= 2;
            }
        }
        Self { width, run, chunk }
    }
}

/// The threads of a block along the lanes, the rows and the slices of the taps.
struct Block {
    sizes: [usize; 3],
    /// How far apart the numbers of neighbouring threads are, along each.
    apart: [usize; 3],
}

impl Block {
    /// Neighbouring threads take the loops with the smallest steps through the input.
    fn new(loops: [&[Dim]; 3], is_long: bool, total: usize, chip: &Chip) -> Self {
        let counts = loops.map(count);
        // A small job takes large blocks that each make whole sums, which spares it a second launch.
        let is_small = total.saturating_mul(counts[2]) <= chip.threads();
        let threads = match (is_long, is_small) {
            (true, true) => 512,
            (true, false) => 256,
            (false, _) => 128,
        };
        let mut order = [0, 1, 2];
        order.sort_by_key(|&at| (counts[at] == 1, loops[at][0].steps[X].unsigned_abs(), 2 - at));
        let mut sizes = [1; 3];
        if order[0] == 0 {
            // A cache line of lanes, or a few more where that leaves none over.
            sizes[0] =
                (8..=16).find(|lanes| counts[0] % lanes == 0).unwrap_or(balanced(counts[0], 16));
        }
        let most_rows = match (is_long, is_small) {
            (true, true) => 1,
            (true, false) if total < chip.threads() => 8,
            _ => threads / sizes[0],
        };
        sizes[1] = balanced(counts[1], most_rows);
        if is_long {
            if order[0] == 2 {
                sizes[1] = sizes[1].min(threads / 32);
            }
            let room = (threads / (sizes[0] * sizes[1])).max(1);
            sizes[2] = 1 << room.min(counts[2].next_power_of_two()).ilog2();
        } else {
            sizes[0] = sizes[0].max(balanced(counts[0], threads / sizes[1]));
        }
        let (mut apart, mut next) = ([1; 3], 1);
        for at in order {
            (apart[at], next) = (next, next * sizes[at]);
        }
        Self { sizes, apart }
    }
}

pub fn program(mut nest: Nest, kinds: Kinds, chip: &Chip) -> Program {
    let along = run_axis(&nest);
    let (rows, taps) = (on_axis(&nest.rows, along), on_axis(&nest.taps, along));
    let depth = count(&nest.taps);
    let is_long =
        depth > if nest.lens[Y] < chip.threads() / 8 { SHORT_SUM / 10 } else { SHORT_SUM };
    let Tile { width, run, chunk } = Tile::new(&nest, [rows, taps], is_long, kinds, chip);
    let [w_width, y_width] = [W, Y].map(|of| nest.width(&[nest.groups], of, width));

    for (dims, unit) in [(&mut nest.rows, run), (&mut nest.taps, chunk)] {
        dims.iter_mut().filter(|dim| dim.axis == Some(along)).for_each(|dim| *dim = dim.by(unit));
    }
    let lanes: Vec<_> = or_filler(
        [nest.columns, nest.groups.by(width)].into_iter().filter(|dim| dim.size * dim.unit > 1),
        Dim::ONCE,
    );

    let (lane_count, row_count, tap_count) = (count(&lanes), count(&nest.rows), count(&nest.taps));
    let total = lane_count * row_count * nest.phases();
    let Block { sizes: [block_lanes, block_rows, slices], apart } =
        Block::new([&lanes, &nest.rows, &nest.taps], is_long, total, chip);
    let threads = block_lanes * block_rows * slices;
    let blocks = lane_count.div_ceil(block_lanes) * row_count.div_ceil(block_rows) * nest.phases();
    let wanted = if is_long { 2 * chip.threads() / (blocks * threads) } else { 1 };
    let turns = tap_count.div_ceil(slices * wanted.max(1)).max((24 / chunk).min(8));
    let splits = if is_long { tap_count.div_ceil(slices * turns) } else { 1 };

    // Weights that neighbouring threads would fetch from different cache lines go through shared memory.
    let (sum, pitch) = (kinds.sum().size, block_lanes * width + width);
    let staged_bytes = tap_count * chunk * pitch * sum;
    let scattered = apart[0] == 1 && block_lanes > 1 && lanes[0].steps[W] != 1;
    let unweighted = nest.lens[W] == 0;
    let staged =
        scattered && !is_long && !unweighted && depth > 1 && staged_bytes <= MOST_STAGED_BYTES;

    let mut program = kinds.program(&nest, splits);
    for (name, dims) in [("LANES", &lanes), ("ROWS", &nest.rows), ("TAPS", &nest.taps)] {
        program.table("Dim", name, dims);
    }
    program.flags(&[("STAGED", staged), ("UNWEIGHTED", unweighted)]);
    let moves = |dim: Dim, count: usize| if count > 1 { dim.moves } else { 0 };
    program.ints(&[
        ("ALONG", along),
        ("WIDTH", width),
        ("W_WIDTH", w_width),
        ("Y_WIDTH", y_width),
        ("RUN", run),
        ("RUN_MOVES", moves(rows, run)),
        ("CHUNK", chunk),
        ("CHUNK_MOVES", moves(taps, chunk)),
        ("BLOCK_LANES", block_lanes),
        ("BLOCK_ROWS", block_rows),
        ("SLICES", slices),
        ("LANES_APART", apart[0]),
        ("ROWS_APART", apart[1]),
        ("SLICES_APART", apart[2]),
        ("STAGE_PITCH", pitch),
        (
            "UNROLLED",
            if is_long { (16 / chunk).min(8) } else { unrolled(tap_count * chunk).div_ceil(chunk) },
        ),
    ]);
    program.indices(&[
        ("LANE_COUNT", lane_count),
        ("RUN_Y", rows.steps[Y] as usize),
        ("CHUNK_W", taps.steps[W] as usize),
    ]);
    program.code(include_str!("../kernels/depthwise.cu"));
    let shared = match (staged, slices) {
        (true, _) => staged_bytes,
        (false, 1) => 0,
        (false, _) => threads * run * width * sum,
    };
    let resident = (64 * 1024 / REGISTERS / threads.next_multiple_of(32)).min(16);
    program.launches.push(Launch {
        shared,
        resident,
        ..Launch::new("depthwise", blocks * splits, threads)
    });
    kinds.combine(&mut program, nest.lens[Y], splits, chip);
    program
}
