//! The driver for any integer layer.
//!
//! ```text
//! for each region of outputs that read the same taps
//!     for each block of its outputs, and of the lanes
//!         for each pass over some taps: stage what each output reads as a row, and multiply
//!         rescale the sums into the output
//! ```
//!
//! Taps that fall on padding are either skipped, which ends a pass, or staged as the zero point.

use bytemuck::{Pod, Zeroable};

use super::Job;
use crate::arch::Stretch;
use crate::arch::integer::{Grid, Integer, Line, Product, Scale, Tiling, subtracts};
use crate::cpu::conv::nest::Steps;
use crate::cpu::conv::region::{region_outputs, region_taps};
use crate::cpu::conv::segment::{Cursor, Span};
use crate::cpu::scratch::{Scratch, region};
use crate::cpu::walk::{Loop, Walk};
use crate::window::nonzero;

/// The most pieces of lines in a block.
const PIECES: usize = 8;
/// A shorter run of taps does not repay a pass of its own.
const LONG_RUN: usize = 6 * Tiling::NATIVE.depth;

/// The scratch that the driver needs for itself, for inputs of this many bytes.
pub const fn own_bytes(bytes: usize, folds: bool) -> usize {
    region::<Piece>(PIECES) + region::<i32>(shifted_len(bytes, folds))
}

/// The words of the scales that a block of lanes has once its share of the zero point is known. Only
/// a layer that has not taken that off otherwise needs them.
const fn shifted_len(bytes: usize, folds: bool) -> usize {
    if subtracts(bytes) || bytes > 1 || folds {
        0
    } else {
        Tiling::NATIVE.lanes * Scale::words(bytes)
    }
}

/// Evenly spaced outputs, and where the first is in the input and in the output.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Piece {
    at: [usize; 2],
    count: usize,
}

/// The taps that a region reads, as runs of consecutive weights.
struct Runs<'s> {
    /// From run to run, in the input and among the taps: the innermost loop, and the others.
    next: Stretch,
    walk: Walk<'s>,
    first_tap: usize,
    /// In the input.
    run: Line,
    /// Whether the other taps are skipped, and else whether there are any.
    skips: bool,
    pads: bool,
}

struct Work<'a, 's, T> {
    job: &'a Job<'a, T>,
    product: Product<'s, T>,
    /// 1 if the first staged row is the zero point, whose sums are its share of the others, or else 0.
    first_row: usize,
    shifted: &'s mut [i32],
    /// The outputs of the block, and how far apart they are in the input and in the output.
    pieces: &'s mut [Piece],
    used: usize,
    rows: usize,
    steps: [usize; 2],
    /// The taps that are staged, if one pass took them all.
    staged: Option<Span>,
}

pub fn run<T: Integer>(job: &Job<'_, T>, output: &mut [T], mut scratch: Scratch<'_>) -> Option<()> {
    let (dims, mut work) = (&job.nest.dims, Work::new(job, &mut scratch)?);
    let cursors: &mut [Cursor] = scratch.take(dims.len()).ok()?;
    let (tap_loops, output_loops) =
        (scratch.take(dims.len()).ok()?, scratch.take(dims.len()).ok()?);
    let mut filter = 1;
    for (cursor, dim) in cursors.iter_mut().zip(dims).rev() {
        cursor.outputs = Span { start: 0, len: dim.axis.output };
        cursor.taps = Span { start: 0, len: dim.axis.window };
        (cursor.steps, filter) = (Steps { filter, ..dim.steps }, filter * dim.axis.window);
        cursor.rewind(&dim.axis);
    }
    loop {
        work.region(cursors, tap_loops, output_loops, output)?;
        if !cursors.iter_mut().zip(dims).rev().any(|(cursor, dim)| cursor.advance(&dim.axis)) {
            return Some(());
        }
    }
}

impl<'a, 's, T: Integer> Work<'a, 's, T> {
    #[inline(always)]
    fn new(job: &'a Job<'a, T>, scratch: &mut Scratch<'s>) -> Option<Self> {
        let (sizes, zero_point) = (job.sizes, job.ends.input_zero_point);
        let (staged, sums) = (scratch.take(sizes.staged).ok()?, scratch.take(sizes.sums).ok()?);
        let mut product =
            Product::new(staged, [sizes.rows, sizes.taps], sums, scratch.take(sizes.wide).ok()?)?;
        let shifted = scratch.take(shifted_len(size_of::<T>(), job.folds)).ok()?;
        let shares = !shifted.is_empty() && zero_point != 0;
        if shares {
            product.pad(1, zero_point)?;
        }
        Some(Self {
            job,
            product,
            first_row: shares.into(),
            shifted,
            pieces: scratch.take(PIECES).ok()?,
            used: 0,
            rows: 0,
            steps: [0; 2],
            staged: None,
        })
    }

    #[inline(always)]
    fn region(
        &mut self,
        cursors: &[Cursor],
        tap_loops: &mut [Loop],
        output_loops: &mut [Loop],
        output: &mut [T],
    ) -> Option<()> {
        let (job, mut walk, mut lines) = (self.job, Walk::new(tap_loops), Walk::new(output_loops));
        let at = region_taps(cursors, Steps::ZERO, &mut walk)?;
        let run = walk.take(|stretch| stretch.steps[1] == 1).unwrap_or(Stretch::ONCE);
        let taps: usize = cursors.iter().map(|cursor| cursor.segment.taps.count).product();
        let gapped = cursors.iter().any(|cursor| cursor.segment.taps.step > 1);
        let may_skip = !job.folds || job.ends.input_zero_point == 0;
        let skips = may_skip && (gapped || taps == 0 || run.count >= LONG_RUN);
        let (run, pads) = (Line::new(run.count, run.steps[0].max(1)), taps < job.nest.room.window);
        let runs =
            &mut Runs { next: walk.take_innermost(), walk, first_tap: at.filter, run, skips, pads };

        region_outputs(cursors, &mut lines)?;
        let line = lines.take_long(job.sizes.rows);
        // Where each output reads all its taps in one run, the kernel may need no copy of them.
        let in_place = Tiling::NATIVE.in_place
            && run.step == 1
            && run.count == job.nest.room.window
            && !pads
            && self.first_row == 0;
        // A block of whole lines has fewer pieces, which is worth a few rows.
        let whole = job.sizes.rows / nonzero(line.count) * line.count;
        let fewer = self.first_row == 0
            && whole % Tiling::NATIVE.tile == 0
            && 4 * whole >= 3 * job.sizes.rows;
        let most_rows = if fewer { whole } else { job.sizes.rows };
        let most_pieces = if in_place { 1 } else { PIECES };
        let (mut start, mut done, mut more) = ([at.input, at.output], 0, true);
        self.steps = line.steps;
        while more {
            (self.used, self.rows, self.staged) = (0, self.first_row, None);
            while more && self.rows < most_rows && self.used < most_pieces {
                let count = (line.count - done).min(most_rows - self.rows);
                let at = [0, 1]
                    .map(|side| start[side].wrapping_add(done.wrapping_mul(line.steps[side])));
                *self.pieces.get_mut(self.used)? = Piece { at, count };
                (self.used, self.rows, done) = (self.used + 1, self.rows + count, done + count);
                if done == line.count {
                    (done, more) = (0, lines.advance(&mut start));
                }
            }
            for lanes in job.blocks() {
                match self.staged {
                    _ if in_place => self.multiply_in_place(lanes)?,
                    Some(taps) => self.multiply(lanes, taps)?,
                    None => self.stage_and_multiply(lanes, runs)?,
                }
                self.write(lanes, output)?;
            }
        }
        Some(())
    }

    #[inline(never)]
    fn stage_and_multiply(&mut self, lanes: Span, runs: &mut Runs<'_>) -> Option<()> {
        let (job, run) = (self.job, runs.run);
        let (window, zero_point) = (job.nest.room.window, job.ends.input_zero_point);
        // The innermost loop of runs that is next, its run, and how many of its taps are staged.
        let (mut at, mut index, mut done) = ([0, runs.first_tap], 0, 0);
        let (next, mut more) = (runs.next, !runs.walk.is_empty());
        let (mut tap, together) = (at[1], !runs.skips || next.steps[1] == run.count);
        let (mut pass, mut passes) = (Span { start: 0, len: 0 }, 0);
        while if runs.skips { more } else { pass.end() < window } {
            pass = Span::piece(if runs.skips { tap } else { pass.end() }, job.sizes.taps, window);
            if runs.pads && !runs.skips {
                self.product.pad(self.rows, zero_point)?;
            }
            let mut filled = pass.start;
            while more && tap < pass.end() && (tap == filled || !runs.skips) {
                let taps = Line { count: (run.count - done).min(pass.end() - tap), ..run };
                // Whole runs go together, as many as the pass has room for.
                let mut count = 1;
                if together && taps.count == run.count {
                    count = (next.count - index)
                        .min(1 + (pass.end() - tap - run.count) / nonzero(next.steps[1]));
                }
                let from = at[0] + index * next.steps[0] + done * run.step;
                self.stage(from, taps, Stretch { count, ..next }, tap - pass.start)?;
                (filled, done) =
                    (tap + (count - 1) * next.steps[1] + taps.count, done + taps.count);
                if done == run.count {
                    (done, index) = (0, index + count);
                }
                if index == next.count {
                    (index, more) = (0, runs.walk.advance(&mut at));
                }
                tap = at[1] + index * next.steps[1] + done;
            }
            if runs.skips {
                pass.len = filled - pass.start;
            }
            self.multiply(lanes, pass)?;
            passes += 1;
        }
        self.staged = (passes == 1).then_some(pass);
        Some(())
    }

    /// Stages `runs` of `taps` at `tap`, for each output. They start `from` past its first input.
    #[inline(never)]
    fn stage(&mut self, from: usize, taps: Line, runs: Stretch, tap: usize) -> Option<()> {
        let (job, mut row) = (self.job, self.first_row);
        for &Piece { at: [input, _], count } in self.pieces.get(..self.used)? {
            let (input, shape) =
                ((job.input, input + from), [Line::new(count, self.steps[0]), taps]);
            self.product.put_runs([row, tap], input, (shape, runs), job.ends.input_zero_point)?;
            row += count;
        }
        Some(())
    }

    #[inline(never)]
    fn multiply(&mut self, lanes: Span, taps: Span) -> Option<()> {
        self.product.multiply(self.rows, self.job.weights(lanes, taps)?)
    }

    #[inline(never)]
    fn multiply_in_place(&mut self, lanes: Span) -> Option<()> {
        let (job, &Piece { at: [from, _], count }) = (self.job, self.pieces.first()?);
        for pass in super::pieces(job.nest.room.window, job.sizes.taps) {
            let rows = Line::new(count, self.steps[0].max(1));
            let inputs = Grid::new(job.input, from + pass.start, rows, Line::new(pass.len, 1))?;
            self.product.multiply_in_place(inputs, job.weights(lanes, pass)?)?;
        }
        Some(())
    }

    #[inline(never)]
    fn write(&mut self, lanes: Span, output: &mut [T]) -> Option<()> {
        let (job, mut row, lane_step) =
            (self.job, self.first_row, self.job.nest.lanes.steps.output);
        let (sums, mut scales) =
            (self.product.finish(self.rows, lanes.len)?, job.scales_from(lanes.start)?);
        if const { shifted_len(size_of::<T>(), false) > 0 } && row > 0 {
            sums.take_first_row::<T>(scales, self.shifted)?;
            scales = self.shifted;
        }
        for &Piece { at: [_, at], count } in self.pieces.get(..self.used)? {
            let to = output.get_mut(at + lanes.start * lane_step..)?;
            sums.write(
                (row, Line::new(count, self.steps[1])),
                scales,
                (to, lane_step),
                job.ends.output(),
            )?;
            row += count;
        }
        Some(())
    }
}
