//! Cuts the written tensor into patches: one run on every axis.
//!
//! Patches come in the order of memory and are small enough to stay in cache together, so their
//! borders cost no second pass over the input. They depend on the shape alone, and no two write
//! the same element.
//!
//! Set-up is kept out of line, here and in [`taps`](super::taps), so that its stack is free again
//! before a kernel runs.

use core::ops::Range;

use super::loops::{Loop, Loops, last_read};
use super::taps::Table;
use super::track::Direction::{self, Backward, Forward};
use super::track::{Limit, Run, Track};
use crate::arch::HOSTED;
use crate::window::{Axis, nonzero};

/// About how many inputs a patch spans: part of a small second-level cache.
const fn tile<T>() -> usize {
    (if HOSTED { 256 << 10 } else { usize::MAX }) / size_of::<T>()
}

/// Written elements whose taps lie at the same distances from their first.
pub(super) struct Patch<'a> {
    /// The offset of the first element's first tap.
    pub read: usize,
    /// The offset of the first element in the range that is walked.
    pub write: usize,
    pub outputs: Loops<'a>,
    /// The taps, in row-major order. Inputs that no window holds have a loop of no steps.
    pub taps: Loops<'a>,
    pub table: &'a mut Table,
    pub runs: &'a Runs<'a>,
}

/// The run that a patch has on each axis.
pub(super) struct Runs<'a> {
    axes: &'a [Axis],
    direction: Direction,
    runs: &'a [Run],
}

impl<'a> Runs<'a> {
    /// Each axis with its run, the innermost first.
    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = (Track<'a>, &'a Run)> + Clone + use<'a> {
        let direction = self.direction;
        self.axes.iter().rev().map(move |axis| Track { axis, direction }).zip(self.runs)
    }
}

impl Patch<'_> {
    /// Turns the runs into offsets and loops.
    #[inline(never)]
    fn find_loops(&mut self) {
        let mut steps = [1, 1];
        for (track, run) in self.runs.iter() {
            let ([read, write], period) = (track.orient(steps), track.period());
            self.read += run.first_tap * read;
            self.write += run.start * write;
            // A step may wrap only where its loop runs once.
            self.taps.wrap(Loop::taps(run.taps, track.spacing().wrapping_mul(read)));
            self.outputs.wrap(Loop { count: run.width, read: 0, write });
            let (read, write) = (period[0].wrapping_mul(read), period[1].wrapping_mul(write));
            self.outputs.wrap(Loop { count: run.periods, read, write });
            steps = [steps[0] * track.axis.input, steps[1] * track.axis.output];
        }
    }

    /// The offsets from the first tap of the first element to the last of the last.
    #[inline]
    pub fn reads(&self) -> Range<usize> {
        let last = last_read(self.outputs.as_slice()) + last_read(self.taps.as_slice());
        self.read..self.read + last + 1
    }
}

/// Calls `visit` on each patch in a `range` of the output of a pool over elements of type `T`. The
/// range lies between two [`cut`]s.
#[inline]
pub(super) fn each_output_patch<T, const R: usize>(
    axes: &[Axis; R],
    range: Range<usize>,
    mut visit: impl FnMut(&mut Patch<'_>),
) {
    let (runs, room) = (&mut [Run::SINGLE; R], &mut [[Loop::ONCE; 2]; R]);
    walk(axes, Forward, tile::<T>(), range, runs, room.as_flattened_mut(), &mut visit);
}

/// Calls `visit` on each patch in a `range` of the input, unless the output is empty.
#[inline]
pub(super) fn each_input_patch<T, const R: usize>(
    axes: &[Axis; R],
    range: Range<usize>,
    mut visit: impl FnMut(&mut Patch<'_>),
) {
    let (runs, room) = (&mut [Run::SINGLE; R], &mut [[Loop::ONCE; 3]; R]);
    walk(axes, Backward, tile::<T>(), range, runs, room.as_flattened_mut(), &mut visit);
}

/// Rounds an `offset` in the written tensor down to one that no patch straddles.
pub(super) fn cut<T, const R: usize>(
    axes: &[Axis; R],
    direction: Direction,
    offset: usize,
) -> usize {
    seek(axes, direction, &mut [Run::SINGLE; R], tile::<T>(), offset)
}

/// Moves `runs` on from the first patch to the first after the [`cut`] of `offset`, which it returns.
fn seek(
    axes: &[Axis],
    direction: Direction,
    runs: &mut [Run],
    tile: usize,
    offset: usize,
) -> usize {
    let (mut start, mut inner) = (0, axes);
    for run in runs.iter_mut().rev() {
        let Some(axis) = inner.split_off_first() else { break };
        let track = Track { axis, direction };
        let steps = inner.iter().fold([1, 1], |[a, b], axis| [a * axis.input, b * axis.output]);
        let (limit, [_, step]) = (Limit { tile, input_step: steps[0] }, track.orient(steps));
        let end;
        (*run, end) = track.seek((offset - start) / nonzero(step), limit);
        start += run.start * step;
        // Under several indices, the patches of the inner axes are interleaved.
        if end - run.start > 1 {
            break;
        }
    }
    start
}

/// For each axis, `room` has a loop over taps, one over periods and, going backward, one over a width.
fn walk(
    axes: &[Axis],
    direction: Direction,
    tile: usize,
    range: Range<usize>,
    runs: &mut [Run],
    room: &mut [Loop],
    visit: &mut dyn FnMut(&mut Patch<'_>),
) {
    let Some((tap_room, output_room)) = room.split_at_mut_checked(axes.len()) else { return };
    let table = &mut Table::new();
    let mut more = axes.iter().all(|axis| axis.output > 0)
        && !any_run(axes, direction, runs, tile, |track, run, limit| {
            *run = track.first_run(limit);
            false
        });
    if HOSTED && range.start > 0 {
        seek(axes, direction, runs, tile, range.start);
    }
    while more {
        let (outputs, taps) = (Loops::new(output_room), Loops::new(tap_room));
        let mut patch = Patch {
            read: 0,
            write: 0,
            outputs,
            taps,
            table,
            runs: &Runs { axes, direction, runs },
        };
        patch.find_loops();
        if HOSTED {
            if patch.write >= range.end {
                return;
            }
            patch.write -= range.start;
        }
        visit(&mut patch);
        more = any_run(axes, direction, runs, tile, Track::advance);
    }
}

/// Calls `change` on the run of each axis, the innermost first, until it returns `true`.
#[inline(never)]
fn any_run<'a>(
    axes: &'a [Axis],
    direction: Direction,
    runs: &mut [Run],
    tile: usize,
    change: impl Fn(Track<'a>, &mut Run, Limit) -> bool,
) -> bool {
    let mut input_step = 1;
    for (axis, run) in axes.iter().rev().zip(runs) {
        if change(Track { axis, direction }, run, Limit { tile, input_step }) {
            return true;
        }
        input_step *= axis.input;
    }
    false
}
