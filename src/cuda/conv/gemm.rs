//! How `gemm.cu` moves a nest's tensors through shared memory.

use std::format;
use std::vec::Vec;

use super::nest::{Dim, Nest, W, X, Y, count};
use super::program::Kinds;
use super::tiling::{Problem, Tiling};
use crate::cuda::program::{Chip, Kind, Launch, Program};

/// The better of two directions to go through a tensor in.
#[derive(Clone, Copy)]
pub struct Access {
    /// Whether it is the first of the two.
    pub is_first: bool,
    /// The elements of one access.
    pub width: usize,
}

impl Access {
    /// Takes the wider accesses, or else the direction in which a warp touches fewer sectors.
    fn new(nest: &Nest, of: usize, kind: Kind, most: usize, directions: [&[Dim]; 2]) -> Self {
        let merit = |dims: &[Dim]| {
            let offset = |mut turn: usize| {
                dims.iter().fold(0_isize, |offset, dim| {
                    let index = turn % dim.size;
                    turn /= dim.size;
                    offset.wrapping_add(dim.steps[of].wrapping_mul(index as isize))
                })
            };
            let turns = count(dims).min(32);
            let mut sectors: Vec<_> =
                (0..turns).map(|turn| offset(turn).div_euclid((32 / kind.size) as isize)).collect();
            sectors.sort_unstable();
            sectors.dedup();
            (nest.width(dims, of, most), 32 * turns / sectors.len())
        };
        let [first, second] = directions.map(merit);
        Self { is_first: first >= second, width: first.max(second).0 }
    }
}

/// The `Copy` of `base.cu`.
pub struct Copy {
    pub width: usize,
    across_k: usize,
    pitch: usize,
    k_fastest: bool,
    pub k_major: bool,
    /// The bytes of a tile in shared memory.
    pub bytes: usize,
    /// How many taps, and how many lines, each thread copies.
    pub turns: [usize; 2],
}

impl Copy {
    /// `access` is along the sum first, and along the `lines` second.
    pub fn new(access: Access, kind: Kind, lines: usize, tiling: &Tiling) -> Self {
        let (depth, threads, k_fastest) = (tiling.depth, tiling.threads(), access.is_first);
        // Integer products take neighbouring taps in one word.
        let k_major = k_fastest || !kind.is_float();
        let (width, across_k, pitch, packs);
        if k_major {
            width = if k_fastest { access.width.min(depth) } else { 1 };
            packs = [depth / width, lines];
            // With an odd number of vectors a line, eight lines fill the banks.
            pitch = depth + kind.per_vector();
        } else {
            width = access.width.min(lines);
            packs = [depth, lines / width];
            pitch = lines + if tiling.tensor_cores { 8 } else { kind.per_vector() };
        }
        if k_fastest {
            across_k = (threads / lines).max(8).min(packs[0]);
        } else {
            across_k = (threads / packs[1].min(32)).min(packs[0]);
        }
        let bytes = pitch * if k_major { lines } else { depth } * kind.size;
        let turns = [packs[0] / across_k, packs[1].div_ceil(threads / across_k)];
        Self { width, across_k, pitch, k_fastest, k_major, bytes, turns }
    }

    fn declare(&self, name: &str, program: &mut Program) {
        let Self { width, across_k, pitch, k_fastest, k_major, .. } = self;
        let fields = format!("{width}, {across_k}, {pitch}, {k_fastest}, {k_major}");
        program.code(&format!("constexpr Copy {name} = {{{fields}}};\n"));
    }
}

pub fn program(nest: &Nest, kinds: Kinds, chip: &Chip) -> Program {
    let (Kinds { element, weight, .. }, columns) = (kinds, &[nest.columns][..]);
    let problem = Problem {
        nest,
        kinds,
        chip,
        x: Access::new(nest, X, element, element.per_vector(), [&nest.taps, &nest.rows]),
        w: Access::new(nest, W, weight, weight.per_vector(), [&nest.taps, columns]),
        y: Access::new(nest, Y, element, element.per_vector().min(8), [&nest.rows, columns]),
    };
    let tiling = problem.best_tiling();
    let Tiling { tile: [rows, columns], warps, splits, .. } = tiling;
    let inner = if problem.y.is_first { rows } else { columns };

    let mut program = kinds.program(nest, splits);
    for (name, dims, of) in [
        ("X_ROWS", &nest.rows, X),
        ("X_TAPS", &nest.taps, X),
        ("W_TAPS", &nest.taps, W),
        ("Y_ROWS", &nest.rows, Y),
    ] {
        program.table("Dim", name, nest.joined(dims, of));
    }
    program.flags(&[
        ("TENSOR_CORES", tiling.tensor_cores),
        ("ASYNC", chip.is_ampere()),
        ("ROWS_INNER", problem.y.is_first),
    ]);
    program.ints(&[
        ("BM", rows),
        ("BN", columns),
        ("BK", tiling.depth),
        ("WARPS_M", warps[0]),
        ("WARPS_N", warps[1]),
        ("SLICES", warps[2]),
        ("LANES_M", tiling.lanes_m),
        ("STAGES", tiling.stages),
        ("Y_WIDTH", problem.y.width.min(inner)),
        ("SUM_PITCH", inner + problem.sum_padding(&tiling)),
    ]);
    let [x, w] = problem.copies(&tiling);
    x.declare("COPY_X", &mut program);
    w.declare("COPY_W", &mut program);
    program.code(include_str!("../kernels/gemm.cu"));
    program.launches.push(Launch {
        shared: problem.shared_memory(&tiling),
        resident: problem.resident(&tiling),
        ..Launch::new("gemm", problem.blocks(&tiling), tiling.threads())
    });
    kinds.combine(&mut program, nest.lens[Y], splits, chip);
    program
}
