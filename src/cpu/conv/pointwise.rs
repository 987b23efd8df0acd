//! The driver for packed 1x1 and fully connected layers with channels last.
//!
//! Such a layer is a plain matrix product. It has no regions and no strided copies, so firmware
//! links half as much code for it, and a tiny call starts sooner.

use core::ops::Range;

use super::compute::{Acc, Input, Inputs, MathOf};
use super::driver::{Job, Source};
use super::nest::Nest;
use super::pack::{Block, panel};
use super::segment::Span;
use crate::arch::{Disjoint, HOSTED, Math, Sheet, Stretch};
use crate::conv::ConvElement;
use crate::cpu::scratch::Scratch;

/// Whether [`run`] can run `nest`. On a host it takes only layers of one task, as the general
/// driver converts larger ones faster.
pub const fn suits(nest: &Nest) -> bool {
    is_matrix(nest) && (!HOSTED || nest.room.tasks == 1 && !nest.margins)
}

/// Whether the input and the output are matrices with a row for each pixel, and a box has every tap.
pub const fn is_matrix(nest: &Nest) -> bool {
    let [pixels @ .., channels] = &nest.dims else { return false };
    let (mut input, mut output) = (nest.unbundled, nest.lanes.count);
    let mut dense =
        channels.axis.output == 1 && channels.steps.input == 1 && nest.lanes.steps.output == 1;
    let mut rest = pixels;
    while let [outer @ .., dim] = rest {
        let axis = &dim.axis;
        dense &= axis.window == 1
            && axis.before == 0
            && axis.output == axis.input
            && axis.span() == axis.input;
        dense &= axis.output == 1
            || axis.stride == 1 && dim.steps.input == input && dim.steps.output == output;
        (input, output, rest) =
            (input.wrapping_mul(axis.output), output.wrapping_mul(axis.output), outer);
    }
    let axis = &channels.axis;
    dense &= axis.window == axis.input && axis.reach() == axis.span() && axis.span() == axis.input;
    dense &= axis.before == 0 && channels.taps == axis.window;
    dense && nest.outer.count == 1
}

pub fn run<T: ConvElement>(
    job: &Job<'_, T>,
    _: Range<usize>,
    mut output: Disjoint<'_, T>,
    mut scratch: Scratch<'_>,
) -> Option<()> {
    let (Job { nest, ends, source: Source::Packed(all), .. }, room) = (job, &job.nest.room) else {
        return None;
    };
    let (channels, features, taps) = (nest.unbundled.max(1), nest.lanes.count, room.window);
    let staged: &mut [Inputs<T>] = scratch.take(room.input)?;
    let sums: &mut [Acc<T>] = scratch.take(room.sums)?;

    for (index, pixels) in job.input.chunks((room.outputs * channels).max(1)).enumerate() {
        let (first, rows) = (index * room.outputs, pixels.len() / channels);
        let input = if T::NATIVE {
            bytemuck::try_cast_slice(pixels).ok()?
        } else {
            let to: &mut [Input<T>] = bytemuck::try_cast_slice_mut(staged).ok()?;
            // Rows that their bundles fill are converted as one.
            let len = if HOSTED && channels == taps * nest.depth {
                pixels.len().max(1)
            } else {
                channels
            };
            let zero_point = ends.input_zero_point;
            for (row, from) in pixels.chunks_exact(len).enumerate() {
                let to = to.get_mut(row * taps * nest.depth..)?;
                to.iter_mut().zip(from).for_each(|(to, from)| *to = from.input(zero_point));
            }
            &*staged
        };

        for start in (0..nest.blocks()).map(|block| block * nest.box_lanes) {
            let block = Block { outer: 0, lanes: Span::piece(start, nest.box_lanes, features) };
            let (panels, lanes, at) =
                (all.skip(nest, block)?, block.lanes.len, first * features + start);
            let output_in_place = job.in_place(block).output || job.rescales(block, &panels);
            let (to, step) = match output_in_place {
                true => (job.sink(&panels, &mut output, at)?, features),
                false => ((&mut *sums).into(), block.padded::<T>()),
            };
            let (start, clamp) = job.kernel_ends(&panels, true, true);
            let mut sheet = Sheet {
                input,
                weights: panels.weights,
                output: to,
                start,
                clamp,
                runs: &[[0, 0]],
                taps: Stretch { count: taps, steps: [1, panel::<T>(features)] },
                rows: Stretch { count: rows, steps: [taps, step] },
                lines: Stretch::ONCE,
                lanes,
                panel_step: taps * <MathOf<T>>::PANEL,
                any_order: false,
                zero_point: ends.input_zero_point as i8,
            };
            job.run_kernel(&mut sheet)?;
            if !output_in_place {
                let rows = Stretch { count: rows, steps: [step, features] };
                job.write(sums, [0, at], rows, block, &panels, &mut output)?;
            }
        }
    }
    Some(())
}
