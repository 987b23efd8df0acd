//! Pools in two stages, through a tile on the stack.
//!
//! A *row* is the last pooled axis with the channels that follow it. The first stage folds the rows
//! that a window spans into one, so its lanes are dense in every layout. The second pools along that
//! row, and neighbouring windows share its columns. Both are patches for the ordinary kernels.

use core::ops::Range;

use super::lanes::NARROW;
use super::loops::{Loop, Loops, pieces, places};
use super::patches::{Patch, Runs, each_output_patch};
use super::taps::Table;
use super::track::{Direction, Limit, Run, Track};
use crate::arch::HOSTED;
use crate::cpu::scratch::{ALIGN, Scratch};
use crate::element::Element;
use crate::window::{Axis, nonzero};

/// Most of a first-level cache.
const TILE_BYTES: usize = 28 << 10;
/// The longest reach along a row, at which a tile of any type still holds [`NARROW`] channels.
const LONGEST: usize = TILE_BYTES / size_of::<u64>() / NARROW;
/// The fewest inputs for each index of the row axis that repay setting up a tile.
const SMALLEST: usize = 256;

/// What a pass does with a tile of `S`.
pub(super) struct Stages<'a, S> {
    /// Folds a patch of the input into the tile, or fails if the pass has to be done directly.
    pub fold_rows: &'a dyn Fn(&mut Patch<'_>, &mut [S]) -> Option<()>,
    /// Pools a patch of the tile into the output. The patch's own runs leave out this last one.
    pub pool_along: &'a mut dyn FnMut(&mut Patch<'_>, LastRun<'_>, &[S]),
}

pub(super) type LastRun<'a> = (Track<'a>, &'a Run);

/// A pool that is quicker in two stages.
pub(super) struct Separable<'a, const R: usize> {
    outer: &'a [Axis],
    last: &'a Axis,
    channels: usize,
}

impl<'a, const R: usize> Separable<'a, R> {
    /// The stages change the order of a sum, so the choice ignores the length of the `row_axis`,
    /// which strips cut.
    #[inline(always)]
    pub fn choose<T>(axes: &'a [Axis; R], row_axis: usize) -> Option<Self> {
        if const { !HOSTED } {
            return None;
        }
        let (before, [_, after @ ..]) = axes.split_at_checked(row_axis)? else { return None };
        let product = |axes: &[Axis], of: fn(&Axis) -> usize| {
            axes.iter().map(of).fold(1, usize::saturating_mul)
        };
        let inputs = |axes| product(axes, Axis::input);
        if inputs(before).saturating_mul(inputs(after)) < SMALLEST {
            return None;
        }
        let index = axes.iter().rposition(|axis| axis.window > 1 || axis.stride > 1)?;
        let (outer, [last, inner @ ..]) = axes.split_at_checked(index)? else { return None };
        let (height, channels) = (product(outer, Axis::window), inputs(inner));
        let stride = if last.output > 1 { last.stride } else { 1 };
        let fits = row_axis < index
            && (stride..=LONGEST).contains(&last.reach())
            && height > 1
            && axes.iter().all(|axis| axis.output > 0);
        let pays = || match (channels, stride, last.window) {
            // A lone window shares no columns, so it gains only where it is short of lanes.
            (1 | 32.., ..) if last.output == 1 => false,
            (1, 2, 2) => false,
            // Blocks of words have these windows unrolled.
            (1, 2, 3) | (_, 1, 3) if height == 3 && size_of::<T>() == 4 => false,
            (..NARROW, 2.., _) => true,
            // The loads for each output, where a store costs two.
            (.., window) => {
                height.saturating_mul(window.saturating_sub(stride)) > 2 * stride + window
            }
        };
        (fits && pays()).then_some(Self { outer, last, channels })
    }

    /// The outputs of a row. A range of the output starts and ends on a row.
    pub fn row_len(&self) -> usize {
        nonzero(self.last.output * self.channels)
    }

    /// Computes a `range` of the output of a pool over elements of type `T`.
    #[inline(never)]
    pub fn run<T, S: Element>(
        &self,
        range: Range<usize>,
        stages: &mut Stages<'_, S>,
    ) -> Option<()> {
        let bytes = &mut [0; TILE_BYTES + ALIGN];
        let tile = Scratch::new(bytes).take(TILE_BYTES / size_of::<S>())?;
        // The walk sees each row as one output, whose tap is the row's first input.
        let (mut axes, row) = ([Axis::identity(1); R], self.last.input * self.channels);
        let row = Axis { input: row, stride: row, ..Axis::identity(1) };
        axes.iter_mut().zip(self.outer.iter().chain([&row])).for_each(|(to, from)| *to = *from);
        let mut done = Some(());
        each_output_patch::<T, R>(
            &axes,
            range.start / self.row_len()..range.end / self.row_len(),
            |patch| {
                done = done.and_then(|()| self.run_rows(patch, tile, stages));
            },
        );
        done
    }

    /// Cuts a patch of rows into pieces that fit the tile.
    fn run_rows<S>(
        &self,
        patch: &mut Patch<'_>,
        tile: &mut [S],
        stages: &mut Stages<'_, S>,
    ) -> Option<()> {
        let (&Self { last, channels, .. }, reach) = (self, self.last.reach());
        let (lanes, windows) = if last.input * channels <= tile.len() {
            (channels, last.output)
        } else {
            // Pieces of four reaches fold few columns twice.
            let lanes = (tile.len() / nonzero(4 * reach) / 64 * 64).max(NARROW).min(channels);
            (lanes, (tile.len() / nonzero(lanes) - reach) / nonzero(last.stride) + 1)
        };
        let rows = patch.outputs.take_long(16);
        for [read, write] in places(patch.outputs.as_slice()) {
            for some in pieces(rows.count, tile.len() / nonzero(last.input * channels)) {
                let read = patch.read + read + some.start * rows.read;
                let write = (patch.write + write + some.start * rows.write) * self.row_len();
                let rows = Loop { count: some.len(), write: rows.write * self.row_len(), ..rows };
                for windows in pieces(last.output, windows) {
                    let read = read + last.reads(windows.clone()).start * channels;
                    let (write, axis) = (write + windows.start * channels, last.strip(windows));
                    for lanes in pieces(channels, lanes) {
                        let start = [read + lanes.start, write + lanes.start];
                        let piece =
                            Piece { start, rows, axis: &axis, lanes: lanes.len(), channels };
                        piece.run::<S, R>(&patch.taps, patch.table, patch.runs, tile, stages)?;
                    }
                }
            }
        }
        Some(())
    }
}

/// `rows` of the windows on `axis`, each over `lanes` of the `channels`.
struct Piece<'a> {
    start: [usize; 2],
    rows: Loop,
    axis: &'a Axis,
    lanes: usize,
    channels: usize,
}

impl Piece<'_> {
    fn run<S, const R: usize>(
        &self,
        column: &Loops<'_>,
        table: &mut Table,
        runs: &Runs<'_>,
        tile: &mut [S],
        stages: &mut Stages<'_, S>,
    ) -> Option<()> {
        let &Self { start: [read, write], rows, axis, lanes, channels } = self;
        let (width, dense) = (axis.input * lanes, Loop { count: lanes, read: 1, write: 1 });
        let tile = tile.get_mut(..rows.count * width)?;
        let (outputs, taps) = (&mut [Loop::ONCE; 3], &mut [Loop::ONCE; R]);

        let columns = Loop { count: axis.input, read: channels, write: lanes };
        let mut fold = Patch {
            read,
            write: 0,
            outputs: Loops::of(outputs, [Loop { write: width, ..rows }, columns, dense]),
            taps: column.copy_in(taps),
            table,
            runs,
        };
        (stages.fold_rows)(&mut fold, tile)?;

        let track = Track { axis, direction: Direction::Forward };
        let limit = Limit { tile: usize::MAX, input_step: 1 };
        let mut run = track.first_run(limit);
        loop {
            // A step may wrap only where its loop runs once.
            let windows =
                Loop { count: run.periods, read: axis.stride.wrapping_mul(lanes), write: channels };
            let mut pool = Patch {
                read: run.first_tap * lanes,
                write: write + run.start * channels,
                outputs: Loops::of(outputs, [Loop { read: width, ..rows }, windows, dense]),
                taps: Loops::of(taps, [Loop::taps(run.taps, axis.dilation.wrapping_mul(lanes))]),
                table,
                runs,
            };
            (stages.pool_along)(&mut pool, (track, &run), tile);
            if !track.advance(&mut run, limit) {
                return Some(());
            }
        }
    }
}
