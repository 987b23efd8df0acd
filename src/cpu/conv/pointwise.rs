//! The driver for packed 1x1 and fully connected layers with channels last.
//!
//! Such a layer is a plain matrix product. It has no regions and no strided copies, so firmware
//! links half as much code for it, and a tiny call starts sooner. [`small`](super::small) takes the
//! same steps for a larger window.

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
    let (nest, room) = (job.nest, &job.nest.room);
    let (channels, taps) = (nest.unbundled.max(1), room.window);
    let staged: &mut [Inputs<T>] = scratch.take(room.input)?;
    let sums: &mut [Acc<T>] = scratch.take(room.sums)?;

    for (index, pixels) in job.input.chunks((room.outputs * channels).max(1)).enumerate() {
        let input = if T::NATIVE {
            bytemuck::try_cast_slice(pixels).ok()?
        } else {
            job.stage_pixels(pixels, staged)?;
            &*staged
        };
        let rows = [pixels.len() / channels, taps];
        let patch = Patch { input, runs: &[[0, 0]], taps, rows, lines: [1, 0] };
        job.multiply_patch(&patch, index * room.outputs, sums, &mut output)?;
    }
    Some(())
}

/// Neighbouring pixels of an output with its channels last, which all read every tap.
pub struct Patch<'a, T: ConvElement> {
    pub input: &'a [Inputs<T>],
    /// As in a [`Sheet`]. Each run has `taps` neighbouring inputs.
    pub runs: &'a [[usize; 2]],
    pub taps: usize,
    /// How many there are, and their step in the input.
    pub rows: [usize; 2],
    pub lines: [usize; 2],
}

impl<T: ConvElement> Job<'_, T> {
    /// Copies neighbouring `pixels` of the input to `staged`, each in whole bundles.
    #[inline(always)]
    pub fn stage_pixels(&self, pixels: &[T], staged: &mut [Inputs<T>]) -> Option<()> {
        let to: &mut [Input<T>] = bytemuck::try_cast_slice_mut(staged).ok()?;
        let (channels, zero_point) = (self.nest.unbundled.max(1), self.ends.input_zero_point);
        let step = channels.next_multiple_of(<MathOf<T>>::DEPTH);
        let convert = {
            #[inline(always)]
            move |from: &[T], to: &mut [Input<T>]| {
                to.iter_mut().zip(from).for_each(|(to, from)| *to = from.input(zero_point));
            }
        };
        if HOSTED && channels == step {
            // Wider vectors repay their call only on long rows.
            match pixels.len() {
                ..256 => convert(pixels, to),
                _ => self.simd.vectorize(
                    #[inline(always)]
                    move || convert(pixels, to),
                ),
            }
            return Some(());
        }
        for (index, from) in pixels.chunks_exact(channels).enumerate() {
            convert(from, to.get_mut(index * step..)?);
        }
        Some(())
    }

    /// Writes a patch to the output, from its pixel number `first` on. The weights are packed.
    #[inline(always)]
    pub fn multiply_patch(
        &self,
        &Patch { input, runs, taps, rows, lines }: &Patch<'_, T>,
        first: usize,
        sums: &mut [Acc<T>],
        output: &mut Disjoint<'_, T>,
    ) -> Option<()> {
        let (Source::Packed(all), nest) = (&self.source, self.nest) else { return None };
        let features = nest.lanes.count;
        for start in (0..nest.blocks()).map(|block| block * nest.box_lanes) {
            let block = Block { outer: 0, lanes: Span::piece(start, nest.box_lanes, features) };
            let (panels, at) = (all.skip(nest, block)?, first * features + start);
            let in_place = self.in_place(block).output || self.rescales(block, &panels);
            let (to, step) = match in_place {
                true => (self.sink(&panels, output, at)?, features),
                false => ((&mut *sums).into(), block.padded::<T>()),
            };
            let outputs = Stretch { count: rows[0] * lines[0], steps: [step, features] };
            let mut lines = Stretch {
                count: lines[0],
                steps: [lines[1], if HOSTED { rows[0] * step } else { 0 }],
            };
            let mut rows = Stretch { count: rows[0], steps: [rows[1], step] };
            // A tile's rows are those that keep the multipliers busy.
            if HOSTED && rows.count < lines.count.min(6) {
                (rows, lines) = (lines, rows);
            }
            let (start, clamp) = self.kernel_ends(&panels, true, true);
            self.run_kernel(&mut Sheet {
                input,
                weights: panels.weights,
                output: to,
                start,
                clamp,
                runs,
                taps: Stretch { count: taps, steps: [1, panel::<T>(features)] },
                rows,
                lines,
                lanes: block.lanes.len,
                panel_step: nest.room.window * <MathOf<T>>::PANEL,
                any_order: false,
                zero_point: self.ends.input_zero_point as i8,
            })?;
            if !in_place {
                self.write(sums, [0, at], outputs, block, &panels, output)?;
            }
        }
        Some(())
    }
}
