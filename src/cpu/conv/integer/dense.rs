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

use super::Job;
use super::blocks::{Blocks, PIECES, Piece};
use crate::arch::integer::{Grid, Grids, Integer, Line, Product, Scale, Tiling, subtracts};
use crate::arch::{Lodger, Stretch};
use crate::cpu::conv::segment::Span;
use crate::cpu::scratch::{Scratch, region};
use crate::window::nonzero;

/// A shorter run of taps does not repay a pass of its own.
const LONG_RUN: usize = 6 * Tiling::NATIVE.depth;

/// The scratch that the driver needs for itself, for inputs of this many bytes.
pub const fn own_bytes(bytes: usize, dims: usize, folds: bool) -> usize {
    region::<u8>(Lodger::<Work<i8>>::BYTES)
        + Blocks::bytes(dims)
        + region::<i32>(shifted_len(bytes, folds))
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

/// How a region is computed. Its taps are runs of consecutive weights.
#[derive(Clone, Copy, bytemuck::Zeroable)]
struct Region {
    first_tap: usize,
    /// In the input.
    run: Line,
    /// The innermost loop from run to run, in the input and among the taps.
    runs: Stretch,
    /// Whether it has taps that it does not read, and whether those are skipped.
    pads: bool,
    skips: bool,
    /// Whether each output reads all its taps in one run, which the kernel needs no copy of.
    in_place: bool,
    /// Whether one pass takes all the taps, and `runs` is their only loop.
    one_pass: bool,
    most_rows: usize,
}

/// Where the driver is. It lies in the scratch, to spare the stack.
struct Work<'s, T> {
    job: &'s Job<'s, T>,
    product: Product<'s, T>,
    blocks: Blocks<'s>,
    region: Region,
    /// 1 if the first staged row is the zero point, whose sums are its share of the others, or else 0.
    first_row: usize,
    shifted: &'s mut [i32],
    rows: usize,
}

pub fn run<T: Integer>(job: &Job<'_, T>, output: &mut [T], scratch: Scratch<'_>) -> Option<()> {
    let mut work = Work::new(job, scratch)?;
    let work = work.get();
    loop {
        let Region { in_place, one_pass, most_rows, .. } = work.enter_region()?;
        while let outputs @ 1.. =
            work.blocks.next_block(most_rows, if in_place { 1 } else { PIECES })
        {
            work.rows = work.first_row + outputs;
            if one_pass && !in_place {
                work.stage_all()?;
            }
            for lanes in job.blocks() {
                if Tiling::NATIVE.in_place && in_place {
                    work.multiply_in_place(lanes)?;
                } else if one_pass {
                    work.multiply(lanes, Span { start: 0, len: job.nest.room.window })?;
                } else {
                    work.stage_and_multiply(lanes)?;
                }
                work.write(lanes, output)?;
            }
        }
        if !work.blocks.next_region() {
            return Some(());
        }
    }
}

impl<'s, T: Integer> Work<'s, T> {
    #[inline(never)]
    fn new<'b: 's>(job: &'s Job<'s, T>, scratch: Scratch<'b>) -> Option<Lodger<'s, Self>> {
        let (sizes, zero_point, scratch): (_, _, &mut Scratch<'s>) =
            (job.sizes, job.ends.input_zero_point, &mut { scratch });
        let (staged, sums) = (scratch.take(sizes.staged)?, scratch.take(sizes.sums)?);
        let mut product =
            Product::new(staged, [sizes.rows, sizes.taps], sums, scratch.take(sizes.wide)?)?;
        let shifted = scratch.take(shifted_len(size_of::<T>(), job.folds))?;
        let first_row = usize::from(!shifted.is_empty() && zero_point != 0);
        if first_row > 0 {
            product.pad(1, zero_point)?;
        }
        let (blocks, region) = (Blocks::take(&job.nest.dims, 1, scratch)?, bytemuck::zeroed());
        let work = Self { job, product, blocks, region, first_row, shifted, rows: 0 };
        Lodger::new(scratch.take(Lodger::<Self>::BYTES)?, work)
    }

    #[inline(never)]
    fn enter_region(&mut self) -> Option<Region> {
        let (job, blocks) = (self.job, &mut self.blocks);
        let (first_tap, window) = (blocks.enter()?, job.nest.room.window);
        let run = blocks.taps.take(|stretch| stretch.steps[1] == 1).unwrap_or(Stretch::ONCE);
        let (run, runs) = (Line::new(run.count, run.steps[0].max(1)), blocks.taps.take_innermost());
        let taps: usize = blocks.cursors.iter().map(|cursor| cursor.segment.taps.count).product();
        let gapped = || blocks.cursors.iter().any(|cursor| cursor.segment.taps.step > 1);
        let may_skip = !job.folds || job.ends.input_zero_point == 0;
        let (pads, skips) =
            (taps < window, may_skip && (gapped() || taps == 0 || run.count >= LONG_RUN));
        let whole_run = run.step == 1 && run.count == window && !pads;
        let in_place = Tiling::NATIVE.in_place && whole_run && self.first_row == 0;

        // A block of whole lines has fewer pieces, which is worth a few rows.
        let room = job.sizes.rows - self.first_row;
        blocks.line = blocks.lines.take_long(room);
        let whole = room / nonzero(blocks.line.count) * blocks.line.count;
        let fewer =
            (self.first_row + whole).is_multiple_of(Tiling::NATIVE.tile) && 4 * whole >= 3 * room;
        let most_rows = if fewer { whole } else { room };
        let one_pass = window <= job.sizes.taps
            && taps > 0
            && taps == run.count * runs.count
            && !(skips && pads);
        self.region = Region { one_pass, first_tap, run, runs, pads, skips, in_place, most_rows };
        Some(self.region)
    }

    #[inline(always)]
    fn stage_all(&mut self) -> Option<()> {
        let Region { first_tap, run, runs, pads, .. } = self.region;
        if pads {
            self.product.pad(self.rows, self.job.ends.input_zero_point)?;
        }
        self.stage(0, run, runs, first_tap)
    }

    #[inline(never)]
    fn stage_and_multiply(&mut self, lanes: Span) -> Option<()> {
        let (job, Region { first_tap, run, runs, pads, skips, .. }) = (self.job, self.region);
        let (window, zero_point) = (job.nest.room.window, job.ends.input_zero_point);
        // The innermost loop of runs that is next, its run, and how many of its taps are staged.
        let (mut at, mut index, mut done) = ([0, first_tap], 0, 0);
        let mut more = !self.blocks.taps.is_empty();
        let (mut tap, together) = (at[1], !skips || runs.steps[1] == run.count);
        let mut pass = Span { start: 0, len: 0 };
        while if skips { more } else { pass.end() < window } {
            pass = Span::piece(if skips { tap } else { pass.end() }, job.sizes.taps, window);
            if pads && !skips {
                self.product.pad(self.rows, zero_point)?;
            }
            let mut filled = pass.start;
            while more && tap < pass.end() && (tap == filled || !skips) {
                let taps = Line { count: (run.count - done).min(pass.end() - tap), ..run };
                // Whole runs go together, as many as the pass has room for.
                let mut count = 1;
                if together && taps.count == run.count {
                    count = (runs.count - index)
                        .min(1 + (pass.end() - tap - run.count) / nonzero(runs.steps[1]));
                }
                let from = at[0] + index * runs.steps[0] + done * run.step;
                self.stage(from, taps, Stretch { count, ..runs }, tap - pass.start)?;
                (filled, done) =
                    (tap + (count - 1) * runs.steps[1] + taps.count, done + taps.count);
                if done == run.count {
                    (done, index) = (0, index + count);
                }
                if index == runs.count {
                    (index, more) = (0, self.blocks.taps.advance(&mut at));
                }
                tap = at[1] + index * runs.steps[1] + done;
            }
            if skips {
                pass.len = filled - pass.start;
            }
            self.multiply(lanes, pass)?;
        }
        Some(())
    }

    /// Stages `runs` of `taps` at `tap`, for each output. They start `from` past its first input.
    #[inline(never)]
    fn stage(&mut self, from: usize, taps: Line, runs: Stretch, tap: usize) -> Option<()> {
        let (job, mut row) = (self.job, self.first_row);
        for &Piece { at: [input, _], span: Span { len: count, .. } } in self.blocks.pieces() {
            let loops = [
                Line::new(runs.count, runs.steps[0]),
                Line::new(count, self.blocks.line.steps[0]),
                taps,
            ];
            let inputs = Grids::new(job.input, input + from, loops)?;
            self.product.put([row, tap], runs.steps[1], inputs, job.ends.input_zero_point)?;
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
        let (job, &Piece { at: [from, _], span: Span { len: count, .. } }) =
            (self.job, self.blocks.pieces().first()?);
        for pass in super::pieces(job.nest.room.window, job.sizes.taps) {
            let rows = Line::new(count, self.blocks.line.steps[0].max(1));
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
        for &Piece { at: [_, at], span: Span { len: count, .. } } in self.blocks.pieces() {
            let to = output.get_mut(at + lanes.start * lane_step..)?;
            sums.write(
                (row, Line::new(count, self.blocks.line.steps[1])),
                scales,
                (to, lane_step),
                job.ends.output(),
            )?;
            row += count;
        }
        Some(())
    }
}
