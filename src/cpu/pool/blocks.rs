//! Cuts a patch into blocks of `L` outputs, one for each lane of a few vector registers.
//!
//! The lanes lie along one of the patch's loops: the channels when they come last, and otherwise
//! the innermost windowed axis. The last block of a loop overlaps the one before, so there is no
//! scalar tail.

use super::lanes::{DENSE, Every, Lanes, NARROW, Pairs, Spread, Widened};
use super::loops::{self, Loop, last_read, locate};
use super::taps::{Later, Taps};
use super::walk::Patch;
use crate::arch::{Cell, Grid, HOSTED, Simd};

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
        sheet: &Sheet<'_, R, impl Lanes<L>>,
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
    start: [usize; 2],
    rows: Loop,
    /// The loop that the lanes lie along.
    along: Loop,
    reads: R,
    writes: W,
    /// How far the last tap is from the first. Firmware unrolls nothing, and leaves it out.
    reach: usize,
}

impl<R: Copy, W: Copy> Sheet<'_, R, W> {
    /// Calls `visit` with each block and the part of `data` that it reads. All those parts have one
    /// length, so the bounds checks of an unrolled table of taps move out of the loops.
    #[inline(always)]
    pub fn each<T, const L: usize>(
        &self,
        data: &[T],
        mut visit: impl FnMut(Block<R, W>, &[T]) -> Option<()>,
    ) -> Option<()>
    where
        R: Lanes<L>,
        W: Lanes<L>,
    {
        let Self { start, rows, along, reads, writes, reach, .. } = *self;
        let (last, spare) = (along.count.saturating_sub(L), L.saturating_sub(along.count));
        let (lasts, len) =
            ([rows.count.checked_sub(1)?, last], reach + reads.offset(L - 1) + R::TAPS);
        let mut from = Grid::new(start[0], lasts, [rows.read, reads.step(along.read)])?;
        let mut to = Grid::new(start[1], lasts, [rows.write, writes.step(along.write)])?;
        loop {
            let mut next = 0;
            loop {
                let first = last.min(next);
                let (read, write, repeats) =
                    (from.cell(first)?, to.cell(first)?, next - first + spare);
                let window = if HOSTED { read.span(data, len) } else { data.get(read.offset()..) }?;
                visit(Block { read: read.offset(), write, reads, writes, repeats }, window)?;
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

/// The outputs that a kernel computes at once.
#[derive(Clone, Copy)]
pub(super) struct Block<R, W> {
    /// The offset of the first lane's first tap.
    pub read: usize,
    /// The place of the first lane's output.
    pub write: Cell,
    pub reads: R,
    pub writes: W,
    /// How many of the first lanes repeat an output that another lane or block has.
    pub repeats: usize,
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
        run_pairs::<2, 2, K>(simd, patch, kernel);
    } else if const { HOSTED } && halves && line.count.is_multiple_of(3) {
        run_pairs::<3, 1, K>(simd, patch, kernel);
    } else if const { HOSTED } {
        let along = patch.outputs.take_long(NARROW);
        let [reads, writes] = [along.read, along.write].map(|step| Spread::new(along.count, step));
        blocks::<NARROW, 0>(simd, patch, along, reads, writes, kernel);
    }
}

/// Runs `kernel` along a stride of 2, with `TAPS` neighbouring taps in each load. The loop over
/// taps is unrolled where there are `USUAL` loads.
#[inline(always)]
fn run_pairs<const TAPS: usize, const USUAL: usize, K: Kernel>(
    simd: Simd,
    patch: &mut Patch<'_>,
    kernel: &mut K,
) {
    let along = patch.outputs.pop();
    if let Some(line) = patch.taps.as_mut_slice().last_mut() {
        *line = Loop::taps(line.count / TAPS, TAPS);
    }
    let usual = loops::count(patch.taps.as_slice()) == USUAL;
    // Pairs of words part in one step within 128 bits, and in two across them.
    if const { K::WORDS } && usual {
        blocks::<4, USUAL>(simd, patch, along, Pairs::<TAPS>, DENSE, kernel);
    } else if const { !K::WORDS } && usual && along.count >= 16 {
        blocks::<16, USUAL>(simd, patch, along, Pairs::<TAPS>, DENSE, kernel);
    } else {
        blocks::<NARROW, 0>(simd, patch, along, Pairs::<TAPS>, DENSE, kernel);
    }
}

/// Runs `kernel` on every input of `patch`. Lanes that are not dense are windows, each of which
/// covers a few neighbours alike.
pub(super) fn run_backward(simd: Simd, patch: &mut Patch<'_>, kernel: &mut impl Kernel) {
    if run_dense(simd, patch, kernel) {
        return;
    }
    if const { !HOSTED } {
        return singles(simd, patch, kernel);
    }
    let Loop { read, write, .. } = patch.outputs.innermost();
    let width = if [read, write] == [0, 1] { patch.outputs.pop().count } else { 1 };
    let along = patch.outputs.take_long(NARROW);
    let writes = Widened { starts: Spread::new(along.count, along.write), width };
    if along.read != 1 || along.count < NARROW {
        blocks::<NARROW, 0>(
            simd,
            patch,
            along,
            Spread::new(along.count, along.read),
            writes,
            kernel,
        );
    } else if [width, along.write] != [2, 2] {
        blocks::<NARROW, 0>(simd, patch, along, DENSE, writes, kernel);
    } else if along.count >= 16 {
        blocks::<16, 0>(simd, patch, along, DENSE, Every::<2>, kernel);
    } else {
        blocks::<NARROW, 0>(simd, patch, along, DENSE, Every::<2>, kernel);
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
    // Each choice gives the lanes, the unrolled taps, the kernels' `LANE_BYTES` and when it applies.
    macro_rules! first_of {
        ($($lanes:tt, $taps:literal: $bytes:pat if $applies:expr;)*) => {
            $(if const { HOSTED && matches!(K::LANE_BYTES, $bytes) } && count >= $lanes && $applies {
                blocks::<$lanes, $taps>(simd, patch, along, DENSE, DENSE, kernel);
            } else)* {
                blocks::<NARROW, 0>(simd, patch, along, DENSE, DENSE, kernel);
            }
        };
    }
    // The usual windows and their sides are unrolled. A loop needs more registers to pay for it.
    first_of! {
        16, 3: 4 if taps == 3;
        16, 4: 4..=8 if taps == 4;
        16, 5: 4 if taps == 5;
        NARROW, 8: 4 if taps == 8;
        NARROW, 9: 4 if taps == 9;
        64, 4: 1 if taps == 4 && overlap(64) < 32;
        32, 9: 1 if taps == 9;
        64, 0: 1..=2 if overlap(64) <= count / 4;
        32, 0: 1..=8 if overlap(32) <= count / 2;
        16, 0: _ if true;
    }
    true
}

/// Runs `kernel` on the blocks along a loop that has been taken out of the patch. The loop over
/// taps is unrolled if there are `UNROLLED` of them, which may be 0.
#[inline(always)]
fn blocks<const L: usize, const UNROLLED: usize>(
    simd: Simd,
    patch: &mut Patch<'_>,
    along: Loop,
    reads: impl Lanes<L>,
    writes: impl Lanes<L>,
    kernel: &mut impl Kernel,
) {
    let reach = if HOSTED { last_read(patch.taps.as_slice()) } else { 0 };
    each_sheet(patch, &mut |start, &rows, taps| {
        simd.vectorize(
            #[inline(always)]
            || {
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
    each_sheet(patch, &mut |[read, write], rows, starts| {
        simd.vectorize(
            #[inline(always)]
            || {
                let (rows, line, starts) = (*rows, line, starts);
                for row in 0..rows.count {
                    kernel.single(
                        read + row * rows.read,
                        write + row * rows.write,
                        starts,
                        line,
                    )?;
                }
                Some(())
            },
        );
    });
}

/// Calls `visit` to run one of the loops that are left in `patch`, at each step of the others.
/// Firmware saves a stack frame by inlining it.
#[cfg_attr(target_os = "none", inline(always))]
fn each_sheet(patch: &mut Patch<'_>, visit: &mut dyn FnMut([usize; 2], &Loop, Taps<'_>)) {
    let (rows, mut groups) = (patch.outputs.take_long(4), None);
    let (outer, taps) =
        (patch.outputs.as_slice(), patch.table.fill(patch.taps.as_slice(), &mut groups));
    for sheet in 0..loops::count(outer) {
        let [read, write] = locate(outer, sheet);
        visit([patch.read + read, patch.write + write], &rows, taps);
    }
}
