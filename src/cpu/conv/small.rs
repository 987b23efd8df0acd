//! The driver for a small packed layer on a host: one with its channels last, in one box, and with
//! all its padding in margins.
//!
//! Such a layer is one sheet, which the general driver takes longer to find than to compute.

use core::ops::Range;

use super::compute::{Acc, Input, Inputs, MathOf};
use super::driver::Job;
use super::nest::{Dim, Nest};
use super::pointwise::Patch;
use super::segment::{Piece, Span};
use crate::arch::{Disjoint, Math};
use crate::conv::ConvElement;
use crate::cpu::scratch::Scratch;
use crate::window::{Axis, extent};

/// Whether [`run`] can run the dense `nest`, and so any strip of it.
pub const fn suits(nest: &Nest) -> bool {
    let [outer @ .., down, across, channels] = &nest.dims else { return false };
    let mut one = nest.room.tasks == 1 && nest.room.window <= nest.room.taps;
    const_for!(index in 0..outer.len() => { one &= is_summed(&outer[index]) && outer[index].axis.input == 1 });
    let (features, width) = (nest.lanes.count, across.axis.output);
    let reads = channels.steps.input == 1
        && across.steps.input == nest.unbundled
        && across.axis.dilation == 1;
    let writes = nest.writes_lanes()
        && across.steps.output == features
        && down.steps.output == width * features;
    one && reads
        && writes
        && is_summed(channels)
        && is_inside(down)
        && is_inside(across)
        && down.axis.window <= MOST_RUNS
}

/// The most rows of a window.
const MOST_RUNS: usize = 12;

/// Whether no window reaches outside the input or its margin.
#[inline]
const fn is_inside(Dim { axis, .. }: &Dim) -> bool {
    let plain = axis.input_dilation == 1 && axis.window > 0 && axis.before <= 0;
    plain && covered(axis).saturating_add(axis.before.unsigned_abs()) <= axis.input
}

/// The inputs from the first window's start to the last one's end.
#[inline]
const fn covered(axis: &Axis) -> usize {
    extent(axis.output, axis.stride).saturating_add(axis.reach()) - 1
}

/// Whether its one output reads every input.
const fn is_summed(dim @ Dim { axis, .. }: &Dim) -> bool {
    is_inside(dim) && axis.output == 1 && axis.window == axis.input
}

/// The inputs under the windows of `dim`.
#[inline]
fn piece(dim @ Dim { axis, .. }: &Dim) -> Piece {
    let len = covered(axis);
    match dim.margin() {
        Some(margin) => margin.piece(Span { start: 0, len }),
        None => Piece::within(axis.input, -axis.before, len),
    }
}

pub fn run<T: ConvElement>(
    job: &Job<'_, T>,
    _: Range<usize>,
    mut output: Disjoint<'_, T>,
    mut scratch: Scratch<'_>,
) -> Option<()> {
    let (nest, [.., down, across, channels]) = (job.nest, &job.nest.dims) else { return None };
    let ([rows, columns], bundles) = ([piece(down), piece(across)], channels.axis.window);
    let staged: &mut [Inputs<T>] = scratch.take(nest.room.input)?;
    let sums: &mut [Acc<T>] = scratch.take(nest.room.sums)?;

    let first = rows.span.start * down.steps.input + columns.span.start * across.steps.input;
    let (input, pitch) = if nest.in_place::<T>(true).input {
        (bytemuck::try_cast_slice(job.input.get(first..)?).ok()?, down.steps.input)
    } else {
        let pitch = columns.room * bundles;
        if nest.margins {
            let all =
                bytemuck::try_cast_slice_mut::<_, Input<T>>(staged.get_mut(..rows.room * pitch)?);
            all.ok()?.fill(job.padding());
        }
        for row in 0..if columns.span.len > 0 { rows.span.len } else { 0 } {
            let pixels = job
                .input
                .get(first + row * down.steps.input..)?
                .get(..columns.span.len * nest.unbundled)?;
            job.stage_pixels(
                pixels,
                staged.get_mut((rows.lead + row) * pitch + columns.lead * bundles..)?,
            )?;
        }
        (&*staged, pitch)
    };

    let (taps, mut runs) = (across.axis.window * bundles, [[0; 2]; MOST_RUNS]);
    let runs = runs.get_mut(..down.axis.window)?;
    for (row, run) in runs.iter_mut().enumerate() {
        *run = [row * down.axis.dilation * pitch, row * taps * <MathOf<T>>::PANEL];
    }
    let rows = [across.axis.output, across.axis.stride * bundles];
    let lines = [down.axis.output, down.axis.stride * pitch];
    job.multiply_patch(&Patch { input, runs, taps, rows, lines }, 0, sums, &mut output)
}
