//! The driver for `i8` layers whose last window is three wide, by Winograd's F(2, 3) along it.
//!
//! A row of a block is a pair of outputs, which reads four columns of the input. Each [`Term`] is a
//! product over the channels and the taps of the other window.

use super::blocks::{Blocks, PIECES, Piece};
use super::plan::Sizes;
use super::{Job, pieces};
use crate::arch::integer::{Grids, Integer, Line, Pairs, Term, Tiling};
use crate::arch::{Lodger, Stretch};
use crate::cpu::conv::nest::{Dim, Nest};
use crate::cpu::conv::segment::Span;
use crate::cpu::conv::tiling::balanced;
use crate::cpu::scratch::{Scratch, region};
use crate::window::{Axis, min, nonzero};

/// Whether the driver can run `nest`, and is quicker for it in `budget` bytes.
pub const fn suits(nest: &Nest, budget: usize) -> bool {
    let [outer @ .., columns, channels] = &nest.dims else { return false };
    let (Axis { window, stride, dilation, input_dilation, output, .. }, depth) =
        (columns.axis, channels.axis.window);
    let (mut windowed, mut lines) = (0, 1);
    const_for!(index in 0..outer.len() => {
        (windowed, lines) = (windowed + (outer[index].axis.window > 1) as usize, lines * outer[index].axis.output);
    });
    let slides =
        window == 3 && stride == 1 && dilation == 1 && input_dilation == 1 && windowed <= 1;
    // Twice the sum of the middle terms has to fit as well.
    let deep =
        channels.steps.input == 1 && depth % 4 == 0 && depth >= 12 && nest.room.window <= 1 << 14;
    let wide = (output % 2 == 0 && output >= 4 || output >= 9) && lines * output >= 32;
    slides && deep && wide && nest.room.window >= 3 * 32 && nest.lanes.count >= 12 && budget >= 4608
}

/// The scratch that the driver needs for itself.
pub const fn own_bytes(dims: usize) -> usize {
    region::<u8>(Lodger::<Work<i8>>::BYTES)
        + Blocks::bytes(dims - 2)
        + region::<i8>(Tiling::NATIVE.taps)
}

/// The blocks in `left` bytes. A pass has the channels of some taps, or some of the channels of one.
pub const fn tile(nest: &Nest, left: usize) -> Sizes {
    let [.., channels] = &nest.dims else { return bytemuck::zeroed() };
    let (rows, depth) = (Tiling::NATIVE.rows, nonzero(channels.axis.window));
    let lanes = balanced(nest.lanes.count.div_ceil(2), if left >= 6 << 10 { 9 } else { 6 }) * 2;
    let sums = 2 * Tiling::sums(rows, lanes);
    let quads = left.saturating_sub(4 * sums) / (4 * Tiling::staged_words(1, rows, 4));
    let most = 4 * min(nonzero(quads), Tiling::NATIVE.taps / 4);
    let taps = match depth <= most {
        true => balanced(nest.room.window / 3 / depth, most / depth) * depth,
        false => balanced(depth / 4, most / 4) * 4,
    };
    Sizes { rows, lanes, taps, staged: Tiling::staged_words(1, rows, taps), sums, wide: 0 }
}

/// Where the driver is. It lies in the scratch, to spare the stack.
struct Work<'s, T> {
    job: &'s Job<'s, T>,
    pairs: Pairs<'s>,
    blocks: Blocks<'s>,
    columns: &'s Dim,
    channels: usize,
    /// A column of the zero point, which stands for one outside the input.
    padding: &'s [i8],
    /// The taps of the other window that the region reads, in the input and among all the taps.
    first_tap: usize,
    runs: Stretch,
    rows: usize,
}

pub fn run<T: Integer>(job: &Job<'_, T>, output: &mut [T], scratch: Scratch<'_>) -> Option<()> {
    let mut work = Work::new(job, scratch)?;
    let work = work.get();
    loop {
        work.enter_region()?;
        while let rows @ 1.. = work.blocks.next_block(job.sizes.rows, PIECES) {
            work.rows = rows;
            for lanes in job.blocks() {
                for term in Term::ALL {
                    work.multiply(term, lanes)?;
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
        let [outer @ .., columns, channels] = &job.nest.dims else { return None };
        let (sizes, channels, scratch): (_, _, &mut Scratch<'s>) =
            (job.sizes, channels.axis.window, &mut { scratch });
        let pairs = Pairs::new(scratch.take(sizes.staged)?, sizes.taps, scratch.take(sizes.sums)?)?;
        let padding = scratch.take(sizes.taps)?;
        padding.fill(job.ends.input_zero_point as i8);
        let blocks = Blocks::take(outer, 3 * channels, scratch)?;
        let work = Self {
            job,
            pairs,
            blocks,
            columns,
            channels,
            padding,
            first_tap: 0,
            runs: Stretch::ONCE,
            rows: 0,
        };
        Lodger::new(scratch.take(Lodger::<Self>::BYTES)?, work)
    }

    #[inline(never)]
    fn enter_region(&mut self) -> Option<()> {
        let (blocks, Dim { axis, steps, .. }) = (&mut self.blocks, self.columns);
        (self.first_tap, self.runs) = (blocks.enter()?, blocks.taps.take_innermost());
        self.runs.count *= usize::from(!blocks.taps.is_empty());
        blocks.line =
            Stretch { count: axis.output.div_ceil(2), steps: [0, steps.output.wrapping_mul(2)] };
        Some(())
    }

    #[inline(never)]
    fn multiply(&mut self, term: Term, lanes: Span) -> Option<()> {
        let (job, most) = (self.job, self.job.sizes.taps);
        self.pairs.begin(term, self.rows, lanes.len)?;
        for some in pieces(self.runs.count, nonzero(most / nonzero(self.channels))) {
            for channels in pieces(self.channels, most) {
                self.stage(term, some, channels)?;
                let first = lanes.start * job.weights_step
                    + self.first_tap
                    + some.start * self.runs.steps[1]
                    + channels.start;
                let loops = [
                    Line::new(some.len, self.runs.steps[1]),
                    Line::new(lanes.len, job.weights_step),
                    Line::new(channels.len, 1),
                ];
                self.pairs.multiply(job.weights.get(first..)?, loops, self.channels)?;
            }
        }
        Some(())
    }

    /// Stages the term's inputs for each pair, in `some` of the runs and these `channels`.
    #[inline(never)]
    fn stage(&mut self, term: Term, some: Span, channels: Span) -> Option<()> {
        let (input, Dim { axis, steps, .. }) =
            (bytemuck::try_cast_slice(self.job.input).ok()?, self.columns);
        let (from, taps) =
            (some.start * self.runs.steps[0] + channels.start, Line::new(channels.len, 1));
        let (mut row, runs) = (0, Line::new(some.len, self.runs.steps[0]));
        for &Piece { at: [line, _], span } in self.blocks.pieces() {
            let mut pair = span.start;
            while pair < span.end() {
                // The pairs up to where one of the two columns enters the input, or leaves it.
                let places =
                    term.columns().map(|column| (2 * pair + column) as isize - axis.before);
                let alike = |place: isize| match place < 0 {
                    true => place.unsigned_abs().div_ceil(2),
                    false if (place as usize) < axis.input => {
                        (axis.input - place as usize).div_ceil(2)
                    }
                    false => usize::MAX,
                };
                let count = alike(places[0]).min(alike(places[1])).min(span.end() - pair);
                let column = |place: isize| match usize::try_from(place) {
                    Ok(inside) if inside < axis.input => {
                        let rows = Line::new(count, steps.input.wrapping_mul(2));
                        Grids::new(input, line + from + inside * steps.input, [runs, rows, taps])
                    }
                    _ => Grids::new(
                        self.padding,
                        0,
                        [Line { step: 0, ..runs }, Line::new(count, 0), taps],
                    ),
                };
                self.pairs.put(
                    row,
                    [column(places[0])?, column(places[1])?],
                    self.job.ends.input_zero_point,
                )?;
                (pair, row) = (pair + count, row + count);
            }
        }
        Some(())
    }

    #[inline(never)]
    fn write(&mut self, lanes: Span, output: &mut [T]) -> Option<()> {
        let (job, Dim { axis, steps, .. }) = (self.job, self.columns);
        let (scales, lane_step) = (job.scales_from(lanes.start)?, job.nest.lanes.steps.output);
        for side in 0..2 {
            let (sums, mut row) = (self.pairs.sums(side)?, 0);
            for &Piece { at: [_, at], span } in self.blocks.pieces() {
                // The last pair of an odd line has no second output.
                let count = span.len - usize::from(2 * span.end() - 1 + side > axis.output);
                if count > 0 {
                    let to =
                        output.get_mut(at + side * steps.output + lanes.start * lane_step..)?;
                    sums.write(
                        (row, Line::new(count, steps.output.wrapping_mul(2))),
                        scales,
                        (to, lane_step),
                        job.ends.output(),
                    )?;
                }
                row += span.len;
            }
        }
        Some(())
    }
}
