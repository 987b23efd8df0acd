//! The choice of a matrix product's tiles, by an estimate of its time. Nothing is timed, so the
//! choice, and with it the order of each sum, depends only on the shapes and the chip.

use std::vec::Vec;

use super::gemm::{Access, Copy};
use super::nest::{Nest, Y, count};
use super::program::Kinds;
use crate::cuda::program::{Chip, Kind};

/// A warp's rows and columns, and how many of its lanes go along the rows.
const ON_LANES: [[usize; 3]; 7] =
    [[64, 32, 8], [32, 32, 4], [64, 16, 8], [32, 16, 8], [64, 8, 16], [64, 4, 32], [16, 16, 4]];
const ON_TENSOR_CORES: [[usize; 3]; 6] =
    [[64, 64, 8], [64, 32, 8], [32, 32, 8], [64, 16, 8], [32, 16, 8], [16, 16, 8]];

/// The most bytes of partial sums.
const MOST_SCRATCH: usize = 32 << 20;
const REGISTERS: usize = 64 * 1024;

/// What each thing costs, from a least-squares fit to some thousands of tilings timed on an H200.
mod cycles {
    // A warp's instructions: a product of matrices, a read of shared memory, finding a tap, starting
    // a copy, and checking that against the padding of one axis.
    pub const MMA: f64 = 11.0;
    pub const READ: f64 = 0.41;
    pub const TAP: f64 = 9.6;
    pub const COPY: f64 = 4.8;
    pub const CHECK: f64 = 2.1;
    // The memory pipeline: a byte and a cache line fetched, a read of shared memory, and a copy.
    pub const BYTE: f64 = 0.0082;
    pub const LINE: f64 = 0.6;
    pub const BANKS: f64 = 1.0;
    pub const REQUEST: f64 = 0.52;
    // A block's ending: a sum, four warps, and a cache line written.
    pub const SUM: f64 = 0.071;
    pub const ENDING: f64 = 40.0;
    pub const STORE: f64 = 1.5;
    // A block with nothing to hide behind: its start, an instruction, a barrier, and a fetch.
    pub const START: f64 = 480.0;
    pub const ALONE: f64 = 0.74;
    pub const BARRIER: f64 = 23.0;
    pub const LATENCY: f64 = 200.0;
    // Adding up splits: the launch, and a partial sum.
    pub const LAUNCH: f64 = 1900.0;
    pub const PARTIAL: f64 = 0.12;
}

#[derive(Clone, Copy, Debug)]
pub struct Tiling {
    pub tensor_cores: bool,
    /// A block's rows and columns.
    pub tile: [usize; 2],
    /// The taps of one stage.
    pub depth: usize,
    /// A block's warps along the rows, the columns and the taps.
    pub warps: [usize; 3],
    pub lanes_m: usize,
    pub stages: usize,
    /// How many blocks share each sum.
    pub splits: usize,
}

impl Tiling {
    pub fn threads(&self) -> usize {
        32 * self.warps.iter().product::<usize>()
    }

    /// A warp's rows, columns and taps.
    fn warp(&self) -> [usize; 3] {
        [self.tile[0] / self.warps[0], self.tile[1] / self.warps[1], self.depth / self.warps[2]]
    }
}

pub struct Problem<'a> {
    pub nest: &'a Nest,
    pub kinds: Kinds,
    pub chip: &'a Chip,
    pub x: Access,
    pub w: Access,
    pub y: Access,
}

impl Problem<'_> {
    pub fn copies(&self, tiling: &Tiling) -> [Copy; 2] {
        let x = Copy::new(self.x, self.kinds.element, tiling.tile[0], tiling);
        [x, Copy::new(self.w, self.kinds.weight, tiling.tile[1], tiling)]
    }

    /// What is added to each line of the tile of sums, against conflicts between banks.
    pub fn sum_padding(&self, tiling: &Tiling) -> usize {
        if !self.y.is_first && (tiling.tensor_cores || tiling.lanes_m == 4) { 8 } else { 4 }
    }

    pub fn shared_memory(&self, tiling: &Tiling) -> usize {
        let ([x, w], [rows, columns]) = (self.copies(tiling), tiling.tile);
        let outer = if self.y.is_first { columns } else { rows };
        let sums = (rows * columns + outer * self.sum_padding(tiling)) * tiling.warps[2];
        (tiling.stages * (x.bytes + w.bytes)).max(sums * self.kinds.sum().size)
    }

    pub fn blocks(&self, tiling: &Tiling) -> usize {
        let Nest { groups, rows, columns, .. } = self.nest;
        let tiles = count(rows).div_ceil(tiling.tile[0]) * columns.size.div_ceil(tiling.tile[1]);
        tiles * groups.size * self.nest.phases() * tiling.splits
    }

    /// About how many registers a thread needs.
    fn registers(&self, tiling: &Tiling) -> usize {
        let ([rows, columns, _], [x, w]) = (tiling.warp(), self.copies(tiling));
        let sums = rows * columns / 32 * self.kinds.sum().size / 4;
        let factors = match tiling.tensor_cores {
            true => (rows + columns) / 2,
            false => 4 * (rows / tiling.lanes_m + columns * tiling.lanes_m / 32),
        };
        let held = |copy: &Copy, kind: Kind| {
            let bytes = copy.width * kind.size;
            let direct = self.chip.is_ampere() && bytes >= 4;
            if direct { 0 } else { copy.turns[0] * copy.turns[1] * bytes.div_ceil(4) }
        };
        let places = x.turns[1] * (2 + self.nest.checked_axes()) + 2 * w.turns[1];
        20 + sums + factors + places + held(&x, self.kinds.element) + held(&w, self.kinds.weight)
    }

    /// How many blocks a multiprocessor holds at once.
    pub fn resident(&self, tiling: &Tiling) -> usize {
        let by_registers = REGISTERS / (tiling.threads() * self.registers(tiling).max(64));
        let by_memory = self.chip.shared_memory / (self.shared_memory(tiling) + 1024);
        let needed = self.blocks(tiling).div_ceil(self.chip.multiprocessors);
        by_registers.min(by_memory).min(needed).max(1)
    }

    fn uses_tensor_cores(&self) -> bool {
        let element = self.kinds.element;
        let narrow = element == Kind::I8 || element.is_float() && element.size == 2;
        self.chip.is_ampere() && (narrow || element == Kind::F32 && self.chip.tf32)
    }

    fn candidates(&self) -> Vec<Tiling> {
        let (tensor_cores, element) = (self.uses_tensor_cores(), self.kinds.element);
        let least_depth = if tensor_cores || element == Kind::I8 { 32 / element.size } else { 8 };
        let shapes: &[_] = if tensor_cores { &ON_TENSOR_CORES } else { &ON_LANES };
        let arrangements = (0..4 * 3 * 4).map(|n| [1 << (n % 4), 1 << (n / 4 % 3), 1 << (n / 12)]);
        let arrangements = arrangements.filter(|[m, n, k]| matches!(m * n * k, 4 | 8));
        let mut found = Vec::new();
        for (&[rows, columns, lanes_m], warps) in
            shapes.iter().flat_map(|shape| arrangements.clone().map(move |warps| (shape, warps)))
        {
            for (steps, stages) in
                [1, 2, 4, 8].into_iter().flat_map(|steps| [(steps, 2), (steps, 3)])
            {
                let depth = steps * least_depth * warps[2];
                let tile = [rows * warps[0], columns * warps[1]];
                let turns = count(&self.nest.taps).div_ceil(depth);
                let too_deep =
                    steps > 1 && depth / 2 >= count(&self.nest.taps) || steps > 4 && !tensor_cores;
                if too_deep || stages > 2 && (turns < 2 || !self.chip.is_ampere()) {
                    continue;
                }
                let whole = Tiling { tensor_cores, tile, depth, warps, lanes_m, stages, splits: 1 };
                if self.shared_memory(&whole) > self.chip.shared_memory
                    || self.registers(&whole) > 240
                {
                    continue;
                }
                let room = MOST_SCRATCH / self.kinds.sum().size / self.nest.lens[Y];
                let filling = [1, 2, 3, 4, 6, 8]
                    .into_iter()
                    .map(|each| each * self.chip.multiprocessors / self.blocks(&whole));
                let mut splits: Vec<_> = filling
                    .chain([1])
                    .map(|splits| turns.div_ceil(turns.div_ceil(splits.min(room).max(1))))
                    .collect();
                splits.sort_unstable();
                splits.dedup();
                found.extend(splits.into_iter().map(|splits| Tiling { splits, ..whole }));
            }
        }
        found
    }

    /// For one stage, the cycles in which a warp issues instructions, and those in which a block
    /// keeps the memory pipeline busy.
    fn stage(&self, tiling: &Tiling) -> [f64; 2] {
        let [rows, columns, depth] = tiling.warp().map(|size| size as f64);
        let (size, [x, w]) = (self.kinds.element.size, self.copies(tiling));
        let (bytes, lanes) = (depth * size as f64, tiling.lanes_m as f64);
        let (products, reads) = if tiling.tensor_cores {
            (rows * columns * bytes / 4096.0 * cycles::MMA, (rows + columns) * bytes / 256.0)
        } else {
            let each = if size == 1 { 0.5 } else { 1.0 };
            let lines = rows / lanes + columns * lanes / 32.0;
            (rows * columns * depth / 32.0 * each, lines * bytes / 16.0)
        };
        let [x_copies, w_copies] = [&x, &w].map(|copy| (copy.turns[0] * copy.turns[1]) as f64);
        let issue = products
            + cycles::READ * reads
            + cycles::TAP * (x.turns[0] + w.turns[0]) as f64
            + cycles::COPY * (x_copies + w_copies)
            + cycles::CHECK * x_copies * self.nest.checked_axes() as f64;

        let [x_lines, w_lines] = [(x, tiling.tile[0]), (w, tiling.tile[1])]
            .map(|(copy, lines)| cache_lines([tiling.depth, lines], copy.k_major, size));
        let memory = cycles::BYTE
            * ((tiling.tile[0] + tiling.tile[1]) * tiling.depth * size) as f64
            + cycles::LINE * (x_lines + w_lines)
            + (tiling.threads() / 32) as f64
                * (cycles::BANKS * reads + cycles::REQUEST * (x_copies + w_copies));
        [issue, memory]
    }

    /// An estimate, in cycles.
    fn time(&self, tiling: &Tiling) -> f64 {
        let ([issue, memory], multiprocessors) = (self.stage(tiling), self.chip.multiprocessors);
        // A multiprocessor issues for four warps at once.
        let rounds = (tiling.threads() / 128) as f64;
        let turns = (self.nest.mean_depth() / (tiling.depth * tiling.splits) as f64).ceil();
        let ending = cycles::SUM * (tiling.tile[0] * tiling.tile[1] * tiling.warps[2]) as f64
            + cycles::ENDING * rounds
            + cycles::STORE * cache_lines(tiling.tile, self.y.is_first, self.kinds.element.size);

        let blocks = self.blocks(tiling).div_ceil(multiprocessors);
        let busy = blocks as f64 * (turns * overlapped(rounds * issue, memory) + ending);
        let stall = cycles::BARRIER + cycles::LATENCY / (tiling.stages - 1) as f64;
        let alone = cycles::START + turns * (cycles::ALONE * issue + stall) + ending;
        let waiting = blocks.div_ceil(self.resident(tiling)) as f64 * alone;
        let partial = (tiling.splits * self.nest.lens[Y]) as f64 / multiprocessors as f64;
        let combining = cycles::LAUNCH + cycles::PARTIAL * partial;
        overlapped(busy, waiting) + if tiling.splits > 1 { combining } else { 0.0 }
    }

    pub fn best_tiling(&self) -> Tiling {
        let timed = self.candidates().into_iter().map(|tiling| (self.time(&tiling), tiling));
        // The smallest tiles fit any GPU.
        let smallest = Tiling {
            tensor_cores: false,
            tile: [32, 32],
            depth: 16,
            warps: [2, 2, 1],
            lanes_m: 4,
            stages: 2,
            splits: 1,
        };
        timed.min_by(|a, b| a.0.total_cmp(&b.0)).map_or(smallest, |(_, tiling)| tiling)
    }
}

/// The cache lines that a tile lies in, if it is contiguous along its first side or else its second.
fn cache_lines([first, second]: [usize; 2], along_first: bool, size: usize) -> f64 {
    let (inner, outer) = if along_first { (first, second) } else { (second, first) };
    (outer * (inner * size).div_ceil(128)) as f64
}

/// The time of two things that partly hide each other.
fn overlapped(a: f64, b: f64) -> f64 {
    // Square roots round alike on every host, which other powers do not.
    let (long, short) = (a.max(b), a.min(b));
    long + 0.68 * short * (short / long).sqrt()
}
