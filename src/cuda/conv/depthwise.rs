//! How `depthwise.cu` deals a nest to its threads.

use core::cmp::Reverse;
use std::format;
use std::vec::Vec;

use super::nest::{Dim, Nest, W, X, Y, count};
use super::program::Kinds;
use crate::cuda::or_filler;
use crate::cuda::program::{Chip, Indices, Launch, Program, unrolled};

/// A sum of more taps than this is shared among threads. So is one of a tenth as many, if the
/// outputs are too few to fill the chip.
const SHORT_SUM: usize = 256;
/// The registers that a thread may use.
const REGISTERS: usize = 128;
/// The most inputs along a side that a patch's outputs, or its taps, may lie over.
const LONGEST_REACH: usize = 32;
const MOST_STAGED_BYTES: usize = 32 * 1024;

/// The size of the equal parts, of at most `most`, that cover `size` in the fewest steps.
fn balanced(size: usize, most: usize) -> usize {
    size.div_ceil(size.div_ceil(most.max(1)))
}

/// A spatial axis, of which a thread takes so many outputs and taps at a time.
#[derive(Clone, Copy)]
struct Side {
    axis: Option<usize>,
    step: isize,
    row: Dim,
    tap: Dim,
    outputs: usize,
    taps: usize,
}

impl Side {
    const NONE: Self =
        Self { axis: None, step: 0, row: Dim::ONCE, tap: Dim::ONCE, outputs: 1, taps: 1 };

    /// The axes, best first: those whose windows overlap, and then those that leave the contiguous
    /// one to neighbouring threads.
    fn all(nest: &Nest) -> Vec<Self> {
        let side = |axis| {
            let find = |dims: &[Dim]| dims.iter().copied().find(|dim| dim.axis == Some(axis));
            let [row, tap] = [&nest.rows, &nest.taps].map(|dims| find(dims).unwrap_or(Dim::ONCE));
            Self { axis: Some(axis), step: nest.windows[axis].step, row, tap, ..Self::NONE }
        };
        let mut sides: Vec<_> = (0..nest.windows.len()).map(side).collect();
        sides.sort_by_key(|side| {
            (
                Reverse((side.overlaps(), side.row.size * side.tap.size > 1, side.step > 1)),
                side.step,
            )
        });
        sides
    }

    fn overlaps(&self) -> bool {
        self.row.size > 1 && self.tap.size > 1
    }

    /// This side with at most so many outputs and taps.
    fn up_to(self, outputs: usize, taps: usize) -> Self {
        let fit = |dim: Dim, most: usize| {
            balanced(dim.size, most.min(1 + LONGEST_REACH / dim.moves.max(1)))
        };
        Self { outputs: fit(self.row, outputs), taps: fit(self.tap, taps), ..self }
    }

    /// How far neighbouring outputs, and neighbouring taps, are apart.
    fn moves(&self) -> [usize; 2] {
        [(self.row, self.outputs), (self.tap, self.taps)]
            .map(|(dim, count)| if count > 1 { dim.moves } else { 1 })
    }

    /// Makes the loops of `nest` along this side step by whole patches.
    fn coarsen(&self, nest: &mut Nest) {
        for (dims, unit) in [(&mut nest.rows, self.outputs), (&mut nest.taps, self.taps)] {
            let own = dims.iter_mut().filter(|dim| dim.axis.is_some() && dim.axis == self.axis);
            own.for_each(|dim| *dim = dim.by(unit));
        }
    }

    fn declare(&self, name: &str, program: &mut Program) {
        let (Self { outputs, taps, .. }, [stride, dilation]) = (self, self.moves());
        let axis = self.axis.map_or(-1, |axis| axis as isize);
        let steps =
            Indices([self.step, self.tap.steps[W], self.row.steps[Y]].map(|step| step as usize));
        let fields = format!("{axis}, {outputs}, {taps}, {stride}, {dilation}, {steps}");
        program.code(&format!("constexpr Side {name} = {{{fields}}};\n"));
    }
}

/// What one thread computes: `width` channels of a patch of outputs.
struct Patch {
    width: usize,
    inner: Side,
    outer: Side,
}

impl Patch {
    fn new(nest: &Nest, is_long: bool, kinds: Kinds, chip: &Chip) -> Self {
        let sides = Side::all(nest);
        let vector = if nest.columns.size == 1 { kinds.sum().per_vector() } else { 1 };
        let mut width = nest.width(&[nest.groups], X, vector);
        let mut inner = sides[0].up_to(8, 8);
        // Long windows share more inputs among outputs than among channels, for the same registers.
        if inner.taps > 4 {
            width = width.min(2);
        } else if !is_long {
            inner = inner.up_to(4, 8);
        }
        // Reuse comes second to having enough threads.
        let shares = if is_long { count(&nest.taps).div_ceil(8 * inner.taps) } else { 1 };
        let threads = |each: usize| nest.lens[Y].saturating_mul(shares) / each;
        while threads(inner.outputs * width) < chip.threads() / 4 {
            if !is_long && inner.outputs > width.min(2) {
                inner = inner.up_to(inner.outputs.div_ceil(2), 8);
            } else if width > 1 {
                width /= 2;
            } else {
                break;
            }
        }
        let has_room = !is_long && threads(2 * inner.outputs * width) >= chip.threads() / 6;
        let second = sides.get(1).filter(|side| has_room && side.overlaps() && side.row.moves == 1);
        let outer = second.map_or(Side::NONE, |side| side.up_to(2, 8));
        Self { width, inner, outer }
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
    let depth = count(&nest.taps);
    let is_long =
        depth > if nest.lens[Y] < chip.threads() / 8 { SHORT_SUM / 10 } else { SHORT_SUM };
    let Patch { width, inner, outer } = Patch::new(&nest, is_long, kinds, chip);
    let [w_width, y_width] = [W, Y].map(|of| nest.width(&[nest.groups], of, width));
    inner.coarsen(&mut nest);
    outer.coarsen(&mut nest);
    let lanes = [nest.columns, nest.groups.by(width)];
    let lanes = or_filler(lanes.into_iter().filter(|dim| dim.size * dim.unit > 1), Dim::ONCE);

    let (lane_count, row_count, tap_count) = (count(&lanes), count(&nest.rows), count(&nest.taps));
    let total = lane_count * row_count * nest.phases();
    let Block { sizes: [block_lanes, block_rows, slices], apart } =
        Block::new([&lanes, &nest.rows, &nest.taps], is_long, total, chip);
    let (threads, patch_taps) = (block_lanes * block_rows * slices, inner.taps * outer.taps);
    let blocks = lane_count.div_ceil(block_lanes) * row_count.div_ceil(block_rows) * nest.phases();
    let wanted = (2 * chip.threads() / (blocks * threads)).max(1);
    let turns = tap_count.div_ceil(slices * wanted).max((24 / patch_taps).min(8));
    let splits = if is_long { tap_count.div_ceil(slices * turns) } else { 1 };

    // Weights that neighbouring threads would fetch from different cache lines go through shared memory.
    let (sum, pitch) = (kinds.sum().size, block_lanes * width + width);
    let staged_bytes = tap_count * patch_taps * pitch * sum;
    let scattered = apart[0] == 1 && block_lanes > 1 && lanes[0].steps[W] != 1;
    let unweighted = nest.lens[W] == 0;
    let staged =
        scattered && !is_long && !unweighted && depth > 1 && staged_bytes <= MOST_STAGED_BYTES;

    let mut program = kinds.program(&nest, splits);
    for (name, dims) in [("LANES", &lanes), ("ROWS", &nest.rows), ("TAPS", &nest.taps)] {
        program.table("Dim", name, dims);
    }
    inner.declare("INNER", &mut program);
    outer.declare("OUTER", &mut program);
    program.flags(&[("STAGED", staged), ("UNWEIGHTED", unweighted)]);
    let taps_unrolled =
        if is_long { 16.min(8 * patch_taps) } else { unrolled(tap_count * patch_taps) };
    program.ints(&[
        ("WIDTH", width),
        ("W_WIDTH", w_width),
        ("Y_WIDTH", y_width),
        ("BLOCK_LANES", block_lanes),
        ("BLOCK_ROWS", block_rows),
        ("SLICES", slices),
        ("LANES_APART", apart[0]),
        ("ROWS_APART", apart[1]),
        ("SLICES_APART", apart[2]),
        ("STAGE_PITCH", pitch),
        ("UNROLLED", (taps_unrolled / patch_taps).max(1)),
    ]);
    program.indices(&[("LANE_COUNT", lane_count)]);
    program.code(include_str!("../kernels/depthwise.cu"));
    let shared = match (staged, slices) {
        (true, _) => staged_bytes,
        (false, 1) => 0,
        (false, _) => threads * inner.outputs * outer.outputs * width * sum,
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
