//! The driver for depthwise integer layers.
//!
//! ```text
//! for each box of outputs, and each few lanes
//!     copy the box's inputs into a padded frame, and slide the window over it
//!     rescale the sums into the output
//! ```
//!
//! The frame has one layout for every box, so its padding is written only when that moves.

use super::Job;
use super::plan::cells;
use crate::arch::integer::{Frame, Grid, Integer, Line, Slider};
use crate::arch::{Lodger, Stretch};
use crate::cpu::conv::nest::{Dim, Side, Steps};
use crate::cpu::conv::segment::{Cursor, Piece, Span, position};
use crate::cpu::scratch::{Scratch, region};
use crate::cpu::walk::{Loop, Walk};

/// Where the driver is. It lies in the scratch, to spare the stack.
struct Work<'s, T> {
    job: &'s Job<'s, T>,
    slider: Slider<'s, T>,
    cursors: &'s mut [Cursor],
    loops: &'s mut [Loop],
    weights: Grid<'s, i8>,
    frame: Frame,
}

/// The scratch that the driver needs for itself.
pub const fn own_bytes(dims: usize, taps: usize) -> usize {
    let weights = region::<i32>(taps * Slider::<i8>::CELL_WORDS);
    region::<u8>(Lodger::<Work<i8>>::BYTES)
        + region::<Cursor>(dims)
        + region::<Loop>(dims)
        + region::<usize>(taps)
        + weights
}

pub fn run<T: Integer>(job: &Job<'_, T>, output: &mut [T], scratch: Scratch<'_>) -> Option<()> {
    let mut work = work(job, scratch)?;
    loop {
        let Work { job, slider, cursors, loops, weights, frame } = work.get();
        let dims = &job.nest.dims;
        if place_inputs(dims, cursors) {
            slider.pad(job.ends.input_zero_point)?;
        }
        let to = output.get_mut(describe(job, cursors, loops, frame)?..)?;
        let input = (job.input, job.ends.input_zero_point);
        slider.convolve(frame, input, (weights, job.scales), (to, job.ends.output()))?;
        let mut boxes = cursors.iter_mut().zip(dims).rev();
        if !boxes.any(|(cursor, dim)| cursor.outputs.advance(dim.outputs, dim.axis.output)) {
            return Some(());
        }
    }
}

#[inline(never)]
fn work<'s, 'b: 's, T: Integer>(
    job: &'s Job<'s, T>,
    scratch: Scratch<'b>,
) -> Option<Lodger<'s, Work<'s, T>>> {
    let (dims, sizes, taps) = (&job.nest.dims, job.sizes, job.nest.room.window);
    let scratch: &mut Scratch<'s> = &mut { scratch };
    let cursors: &mut [Cursor] = scratch.take(dims.len())?;
    let (loops, places) = (scratch.take(dims.len())?, scratch.take(taps)?);
    lay_out(dims, cursors, loops, places)?;
    let (staged, sums) = (scratch.take(sizes.staged)?, scratch.take(sizes.sums)?);
    let slider = Slider::new(staged, scratch.take(taps * Slider::<T>::CELL_WORDS)?, sums, places)?;
    let weights =
        Grid::new(job.weights, 0, Line::new(taps, job.weights_step), Line::new(job.lanes, 1))?;
    let work = Work { job, slider, cursors, loops, weights, frame: bytemuck::zeroed() };
    Lodger::new(scratch.take(Lodger::<Work<T>>::BYTES)?, work)
}

/// Moves the cursors to the first box, and writes where each tap is in the frame.
#[inline(never)]
fn lay_out(
    dims: &[Dim],
    cursors: &mut [Cursor],
    loops: &mut [Loop],
    places: &mut [usize],
) -> Option<()> {
    let mut step = 1;
    for (cursor, dim) in cursors.iter_mut().zip(dims).rev() {
        cursor.outputs = Span::piece(0, dim.outputs, dim.axis.output);
        cursor.taps = Span { start: 0, len: dim.axis.window };
        (cursor.piece.room, cursor.dense_step, step) = (0, step, step * cells(dim));
    }
    let (mut walk, mut places) = (Walk::new(loops), places.iter_mut());
    for (cursor, dim) in cursors.iter().zip(dims) {
        walk.push(dim.axis.window, [cursor.dense_step * dim.axis.dilation, 0])?;
    }
    walk.visit([0, 0], |[at, _]| places.next().map(|place| *place = at))
}

/// Works out which inputs the box reads, and where they go. Returns whether it reads padding where
/// the last box may have left something else.
#[inline(never)]
fn place_inputs(dims: &[Dim], cursors: &mut [Cursor]) -> bool {
    let (mut moved, mut padded) = (false, false);
    for (cursor, dim) in cursors.iter_mut().zip(dims) {
        let (axis, last) = (&dim.axis, cursor.piece);
        let span = cursor.span(Side::Input, axis);
        let lead =
            (span.start * axis.input_dilation)
                .wrapping_sub(position(axis, cursor.outputs.start, 0) as usize);
        let room = cells(&Dim { outputs: cursor.outputs.len, ..*dim });
        cursor.piece = Piece { span, lead, room };
        moved |= (lead, span.len, room) != (last.lead, last.span.len, last.room);
        padded |= span.len < room;
    }
    moved && padded
}

/// Makes `frame` the cursors' box, and returns where that starts in the output.
#[inline(never)]
fn describe<T>(
    job: &Job<'_, T>,
    cursors: &[Cursor],
    loops: &mut [Loop],
    frame: &mut Frame,
) -> Option<usize> {
    let (mut walk, mut to, dims) = (Walk::new(loops), 0, &job.nest.dims);
    for (Cursor { outputs, dense_step, .. }, Dim { axis, steps, .. }) in cursors.iter().zip(dims) {
        walk.push(outputs.len, [dense_step.wrapping_mul(axis.stride), steps.output])?;
        to += outputs.start * steps.output;
    }
    let outputs = walk.stretches()?;

    let (mut walk, mut from) = (Walk::new(loops), [0_usize; 2]);
    for (Cursor { piece, dense_step, .. }, Dim { axis, steps, .. }) in cursors.iter().zip(dims) {
        walk.push(piece.span.len, [steps.input, dense_step.wrapping_mul(axis.input_dilation)])?;
        from[0] = from[0].wrapping_add(piece.span.start.wrapping_mul(steps.input));
        from[1] = from[1].wrapping_add(piece.lead.wrapping_mul(*dense_step));
    }
    let Steps { input, output, .. } = job.nest.lanes.steps;
    let lanes = Stretch { count: job.lanes, steps: [input, output] };
    *frame = Frame { from, inputs: walk.stretches()?, outputs, lanes };
    Some(to)
}
