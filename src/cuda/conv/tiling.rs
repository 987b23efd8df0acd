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
                let filling =
                    (1..=4).map(|each| each * self.chip.multiprocessors / self.blocks(&whole));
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

    /// An estimate, in cycles.
    fn time(&self, tiling: &Tiling) -> f64 {
        let ([rows, columns, depth], [x, w]) =
            (tiling.warp().map(|size| size as f64), self.copies(tiling));
        let (size, warps) = (self.kinds.element.size as f64, (tiling.threads() / 32) as f64);
        // A warp's instructions for one stage, and the cycles that it keeps shared memory busy.
        let (products, reads) = if tiling.tensor_cores {
            let words = depth * size / 32.0;
            (rows * columns / 128.0 * words * 3.5, (rows + columns) / 4.0 * words)
        } else {
            let lanes = tiling.lanes_m as f64;
            let products = rows * columns * depth / 32.0 * if size == 1.0 { 0.5 } else { 1.0 };
            (products, (rows / lanes + columns * lanes / 32.0) * depth * size / 16.0 * 2.0)
        };
        let checks = self.nest.checked_axes() as f64;
        let copying =
            |copy: &Copy, each: f64| copy.turns[0] as f64 * (12.0 + copy.turns[1] as f64 * each);
        let issue =
            products + reads / 2.0 + copying(&x, 5.0 + 2.0 * checks) + copying(&w, 4.0) + 20.0;
        let fetched = ((tiling.tile[0] + tiling.tile[1]) * tiling.depth) as f64 * size;
        let stage = (warps * issue / 4.0).max(warps * reads + fetched / 64.0).max(fetched / 32.0);

        let turns = (self.nest.mean_depth() / (tiling.depth * tiling.splits) as f64).ceil();
        let ending = warps / 4.0 * (rows * columns / 32.0 * 8.0 + 150.0);
        let each = self.blocks(tiling).div_ceil(self.chip.multiprocessors) as f64;
        let resident = self.resident(tiling) as f64;
        let alone = turns * (1.5 * issue).max(600.0 / (tiling.stages - 1) as f64) + 1200.0;
        let busy = each * (turns * stage + ending);
        let waiting = (each / resident).ceil() * (alone + ending);
        let partial = (tiling.splits * self.nest.lens[Y] * self.kinds.sum().size) as f64;
        let combining = 2500.0 + partial / 12.0 / self.chip.multiprocessors as f64;
        busy.hypot(waiting) + if tiling.splits > 1 { combining } else { 0.0 }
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
