//! Cuts a patch into blocks of `L` outputs, one for each lane of a few vector registers.
//!
//! The lanes lie along one of the patch's loops: the channels when they come last, and otherwise
//! the innermost windowed axis. The last block of a loop overlaps the one before, so there is no
//! scalar tail.

use super::lanes::{DENSE, Every, Lanes, NARROW, Pairs, Spread, Store};
use super::loops::{self, Loop, last_read, places};
use super::patches::Patch;
use super::taps::{Later, Taps};
use crate::arch::{Cell, Grid, HOSTED, OLDER, Simd, USUAL, Vectors, WIDER};
use crate::window::nonzero;

/// The lanes in a strip of a long row. The last strip has up to twice as many.
const STRIP: usize = 1024;

/// Folds the taps of outputs. A method fails only on an offset outside a tensor, which no patch has.
///
/// A debug build does not inline the methods: it would gain no vectors, and compile each of them
/// once for every instruction set.
pub(super) trait Kernel {
    /// The size of the running values that it keeps for each lane.
    const LANE_BYTES: usize;
    /// Whether those, and the elements that it reads, are 4 bytes.
    const WORDS: bool;

    fn sheet<R: Lanes<L>, P: Later, const L: usize>(
        &mut self,
        sheet: &Sheet<'_, R, impl Store<L>>,
        taps: P,
    ) -> Option<()>;

    /// Computes one output, whose taps are a `line` from each of `starts`.
    fn single(&mut self, read: usize, write: usize, starts: Taps<'_>, line: Loop) -> Option<()>;
}

/// Rows of blocks.
#[derive(Clone, Copy)]
pub(super) struct Sheet<'a, R, W> {
    /// For rare work: the kernel's own copy must not escape to memory.
    pub taps: Taps<'a>,
    pub start: [usize; 2],
    pub rows: Loop,
    /// The loop that the lanes lie along.
    pub along: Loop,
    pub reads: R,
    pub writes: W,
    /// How far the last tap is from the first. Firmware unrolls nothing, and leaves it out.
    reach: usize,
}

impl<R: Copy, W: Copy> Sheet<'_, R, W> {
    /// Calls `visit` with the part of `data` that each block reads, the offset of that, and where the
    /// block writes. All those parts have one length, so the bounds checks of an unrolled table of
    /// taps move out of the loops.
    #[inline(always)]
    pub fn each<T, const L: usize>(
        &self,
        data: &[T],
        mut visit: impl FnMut(&[T], usize, Cell) -> Option<()>,
    ) -> Option<()>
    where
        R: Lanes<L>,
        W: Lanes<L>,
    {
        let Self { start, rows, along, reads, writes, reach, .. } = *self;
        let last = along.count.saturating_sub(L);
        let (lasts, len) =
            ([rows.count.checked_sub(1)?, last], reach + reads.offset(L - 1) + R::TAPS);
        let mut from = Grid::new(start[0], lasts, [rows.read, reads.step(along.read)])?;
        let mut to = Grid::new(start[1], lasts, [rows.write, writes.step(along.write)])?;
        loop {
            let mut next = 0;
            loop {
                let first = last.min(next);
                let (read, write) = (from.cell(first)?, to.cell(first)?);
                let window = if HOSTED { read.span(data, len) } else { data.get(read.offset()..) }?;
                visit(window, read.offset(), write)?;
                next += L;
                if next >= along.count {
                    break;
                }
            }
            if from.advance().and(to.advance()).is_none() {
                return Some(());
            }
        }
    }
}

/// Runs `kernel` on every window of `patch`.
pub(super) fn run_forward<K: Kernel>(simd: Simd, patch: &mut Patch<'_>, kernel: &mut K) {
    if run_dense(simd, patch, kernel) {
        return;
    }
    let (Loop { count, read, write }, line) = (patch.outputs.innermost(), patch.taps.innermost());
    let halves = [read, write, line.read] == [2, 1, 1] && count >= NARROW;
    if const { !HOSTED } || count == 1 || (line.read == 1 && line.count >= 2 * NARROW) {
        singles(simd, patch, kernel);
    } else if const { HOSTED } && halves && line.count.is_multiple_of(2) {
        run_pairs::<2, K>(simd, patch, kernel);
    } else if const { HOSTED } && halves && line.count.is_multiple_of(3) {
        run_pairs::<3, K>(simd, patch, kernel);
    } else if const { HOSTED } {
        let along = patch.outputs.take_long(NARROW);
        let [reads, writes] =
            [along.read, along.write].map(|step| Spread::new(along.count, step, 1));
        blocks::<NARROW, 0, OLDER, USUAL>(simd, patch, along, reads, writes, kernel);
    }
}

/// Runs `kernel` along a stride of 2, with `TAPS` neighbouring taps in each load. The loop over
/// taps is unrolled where there are as many loads, as in a square window.
#[inline(always)]
fn run_pairs<const TAPS: usize, K: Kernel>(simd: Simd, patch: &mut Patch<'_>, kernel: &mut K) {
    let along = patch.outputs.pop();
    if let Some(line) = patch.taps.as_mut_slice().last_mut() {
        *line = Loop::taps(line.count / TAPS, TAPS);
    }
    let square = simd.vectors() >= USUAL && loops::count(patch.taps.as_slice()) == TAPS;
    if const { K::WORDS } && square {
        blocks::<NARROW, TAPS, USUAL, USUAL>(simd, patch, along, Pairs::<TAPS>, DENSE, kernel);
    } else if const { !K::WORDS && (TAPS == 2 || K::LANE_BYTES <= 4) }
        && square
        && along.count >= 16
    {
        blocks::<16, TAPS, USUAL, WIDER>(simd, patch, along, Pairs::<TAPS>, DENSE, kernel);
    } else {
        blocks::<NARROW, 0, OLDER, USUAL>(simd, patch, along, Pairs::<TAPS>, DENSE, kernel);
    }
}

/// Runs `kernel` on every input of `patch`. Lanes that are not dense are windows, each of which
/// covers a few neighbours alike.
pub(super) fn run_backward(simd: Simd, patch: &mut Patch<'_>, kernel: &mut impl Kernel) {
    if const { !HOSTED } {
        return run_dense_or_singly(simd, patch, kernel);
    }
    if run_dense(simd, patch, kernel) {
        return;
    }
    let Loop { read, write, .. } = patch.outputs.innermost();
    let width = if [read, write] == [0, 1] { patch.outputs.pop().count } else { 1 };
    let along = patch.outputs.take_long(NARROW);
    let (reads, writes) =
        (Spread::new(along.count, along.read, 1), Spread::new(along.count, along.write, width));
    if along.read != 1 || along.count < NARROW {
        blocks::<NARROW, 0, OLDER, USUAL>(simd, patch, along, reads, writes, kernel);
    } else if [width, along.write] != [2, 2] {
        blocks::<NARROW, 0, OLDER, USUAL>(simd, patch, along, DENSE, writes, kernel);
    } else if simd.vectors() >= USUAL && along.count >= 16 {
        blocks::<16, 0, USUAL, WIDER>(simd, patch, along, DENSE, Every::<2>, kernel);
    } else {
        blocks::<NARROW, 0, OLDER, USUAL>(simd, patch, along, DENSE, Every::<2>, kernel);
    }
}

/// Compiles the fewest blocks, for patches that are nearly always dense.
#[inline(always)]
pub(super) fn run_dense_or_singly(simd: Simd, patch: &mut Patch<'_>, kernel: &mut impl Kernel) {
    if !run_dense(simd, patch, kernel) {
        singles(simd, patch, kernel);
    }
}

/// Runs `kernel` in the widest blocks that fit, if enough outputs and their taps are neighbours.
fn run_dense<K: Kernel>(simd: Simd, patch: &mut Patch<'_>, kernel: &mut K) -> bool {
    let Loop { count, read, write } = patch.outputs.innermost();
    if [read, write] != [1, 1] || count < NARROW {
        return false;
    }
    let (along, taps) = (patch.outputs.pop(), loops::count(patch.taps.as_slice()));
    let overlap = |lanes| count.wrapping_neg() % lanes;
    // Each choice gives the lanes, the unrolled taps, the vectors and kernels that have it, and
    // when it applies.
    macro_rules! first_of {
        ($($lanes:tt, $taps:literal, $least:ident..=$most:ident: $kernels:expr, $applies:expr;)*) => {
            $(if const { HOSTED && $kernels } && ($least..).contains(&simd.vectors()) && count >= $lanes && $applies {
                blocks::<$lanes, $taps, $least, $most>(simd, patch, along, DENSE, DENSE, kernel);
            } else)* {
                blocks::<NARROW, 0, OLDER, USUAL>(simd, patch, along, DENSE, DENSE, kernel);
            }
        };
    }
    // The usual windows and their sides are unrolled. A loop needs more registers to pay for it.
    first_of! {
        16, 3, USUAL..=WIDER: K::LANE_BYTES == 4, taps == 3;
        16, 4, USUAL..=WIDER: matches!(K::LANE_BYTES, 4..=8), taps == 4;
        16, 5, USUAL..=WIDER: K::LANE_BYTES == 4, taps == 5;
        16, 9, WIDER..=WIDER: K::WORDS, taps == 9 && overlap(16) <= count / 4;
        NARROW, 9, USUAL..=USUAL: K::WORDS, taps == 9;
        64, 0, USUAL..=WIDER: K::LANE_BYTES <= 2, overlap(64) <= count / 4;
        32, 0, USUAL..=WIDER: K::LANE_BYTES <= 8, overlap(32) <= count / 2;
        16, 0, OLDER..=USUAL: true, true;
    }
    true
}

/// Runs `kernel` on the blocks along a loop that has been taken out of the patch. The loop over
/// taps is unrolled if there are `UNROLLED` of them, which may be 0. It is compiled for the
/// vectors from `LEAST` to `MOST`.
#[inline(always)]
fn blocks<const L: usize, const UNROLLED: usize, const LEAST: Vectors, const MOST: Vectors>(
    simd: Simd,
    patch: &mut Patch<'_>,
    along: Loop,
    reads: impl Lanes<L>,
    writes: impl Store<L>,
    kernel: &mut impl Kernel,
) {
    debug_assert!(simd.vectors() >= LEAST);
    let reach = if HOSTED { last_read(patch.taps.as_slice()) } else { 0 };
    each_sheet(patch, &along, &mut |start, &rows, count, taps| {
        simd.vectorize_for::<LEAST, MOST, _>(
            #[inline(always)]
            || {
                let along = if HOSTED { Loop { count, ..along } } else { along };
                let sheet = Sheet { taps, start, rows, along, reads, writes, reach };
                if const { UNROLLED > 0 } {
                    kernel.sheet(&sheet, taps.first::<UNROLLED>()?)
                } else {
                    kernel.sheet(&sheet, taps)
                }
            },
        );
    });
}

/// Runs `kernel` on one output at a time.
pub(super) fn singles(simd: Simd, patch: &mut Patch<'_>, kernel: &mut impl Kernel) {
    let line = patch.taps.pop();
    each_sheet(patch, &Loop::ONCE, &mut |start, rows, _, starts| {
        simd.vectorize_for::<OLDER, USUAL, _>(
            #[inline(always)]
            || {
                // Copies, which stay in registers.
                let (line, starts) = (line, starts);
                each_row(
                    start,
                    *rows,
                    #[inline(always)]
                    |read, write| kernel.single(read, write, starts, line),
                )
            },
        );
    });
}

/// Calls `visit` as [`singles`] calls [`Kernel::single`], in code for no instruction set.
#[inline(always)]
pub(super) fn each_single(
    patch: &mut Patch<'_>,
    mut visit: impl FnMut(usize, usize, Taps<'_>, Loop) -> Option<()>,
) {
    let line = patch.taps.pop();
    each_sheet(patch, &Loop::ONCE, &mut |start, rows, _, starts| {
        each_row(start, *rows, |read, write| visit(read, write, starts, line));
    });
}

#[inline(always)]
fn each_row(
    [read, write]: [usize; 2],
    rows: Loop,
    mut visit: impl FnMut(usize, usize) -> Option<()>,
) -> Option<()> {
    for row in 0..rows.count {
        visit(read + row * rows.read, write + row * rows.write)?;
    }
    Some(())
}

/// Takes a sheet's start, its rows, the lanes in each of those, and its taps.
type Visit<'a> = &'a mut dyn FnMut([usize; 2], &Loop, usize, Taps<'_>);

/// Calls `visit` to run one of the loops that are left in `patch` and the one `along` its rows, at
/// each step of the others. Firmware saves a stack frame by inlining it.
#[cfg_attr(target_os = "none", inline(always))]
fn each_sheet(patch: &mut Patch<'_>, along: &Loop, visit: Visit<'_>) {
    let (rows, mut groups) = (patch.outputs.take_long(4), None);
    let (outer, taps) =
        (patch.outputs.as_slice(), patch.table.fill(patch.taps.as_slice(), &mut groups));
    // Where three rows read the same inputs, strips keep those in the first-level cache.
    let shared = HOSTED
        && along.read == 1
        && rows.count > 2
        && last_read(patch.taps.as_slice()) / 2 >= rows.read;
    let strips = if shared { nonzero(along.count / STRIP) } else { 1 };
    for [read, write] in places(outer) {
        let (mut start, mut left) = ([patch.read + read, patch.write + write], along.count);
        for _ in 1..strips {
            visit(start, &rows, STRIP, taps);
            (start, left) = ([start[0] + STRIP, start[1] + STRIP * along.write], left - STRIP);
        }
        visit(start, &rows, left, taps);
    }
}
