//! Fills the registers with neighbouring pixels, where the channels would not fill them or lie far
//! apart: a few output features, or a depthwise layer with its channels first.
//!
//! Each lane of the nest is then convolved on its own by the depthwise kernel, from a padded copy of
//! its input, with each of its weights repeated across a panel.

use core::mem::take;

use bytemuck::{Zeroable, try_cast_slice, try_cast_slice_mut};

use super::compute::{Acc, Inputs, MathOf};
use super::driver::Job;
use super::nest::{Dim, Nest, Side};
use super::pack::{Block, Packs, Panels};
use super::place::{Copying, Place};
use super::segment::Cursor;
use crate::arch::{Disjoint, HOSTED, Math, Sheet, Start, Stretch, Sums};
use crate::conv::{ConvElement, ConvGeometry};
use crate::cpu::walk::Walk;
use crate::window::nonzero;

/// A multiple of the pixels in every instruction set's tile. Rows of sums have room for whole ones.
pub const TILE: usize = 64;
/// The most outputs in a box, so that its sums stay in the first-level cache.
pub const MOST_OUTPUTS: usize = 4096;
/// Narrower images leave too much of each register idle.
const FEWEST_PIXELS: usize = 12;
/// A box must have every tap, so these are the limits on a window and on the inputs under it.
const MOST_TAPS: usize = 288;
const MOST_REACH: usize = 4096;

/// Whether `T` is a float, on a host.
pub const fn serves<T: ConvElement>() -> bool {
    HOSTED && <MathOf<T>>::FLOAT
}

/// Whether `conv` gains, if its image is wide enough. This decides how weights are packed, so it
/// does not look at the image's size.
pub const fn suits<const R: usize>(conv: &ConvGeometry<R>, depthwise: bool) -> bool {
    let (mut taps, mut reach, mut gapless) = (1_usize, 1_usize, true);
    const_for!(role in 0..R => {
        let axis = &conv.axes[role];
        (taps, reach) = (taps.saturating_mul(axis.window), reach.saturating_mul(axis.reach()));
        gapless &= axis.input_dilation == 1;
    });
    // A transposition takes a few taps to repay. After many, it costs less than unaligned loads.
    let (planar, reread) =
        (conv.input.layout.axis(R - 2) == R - 1, taps > 2 * conv.axes[R - 1].window);
    let gains = match depthwise {
        true if conv.groups > 4 => planar && taps <= 25,
        _ => conv.features() <= 4 && (planar || reread),
    };
    R > 2
        && gains
        && gapless
        && conv.axes[R - 2].stride == 1
        && taps <= MOST_TAPS
        && reach <= MOST_REACH
}

/// Whether the image of a `conv` that [`suits`] is wide enough.
pub const fn fills<const R: usize>(conv: &ConvGeometry<R>) -> bool {
    conv.axes[R - 2].output >= FEWEST_PIXELS && conv.input.len() > 0 && conv.filter.len() > 0
}

impl Nest {
    /// How many lanes the kernel's registers are filled from.
    pub const fn kernel_lanes(&self) -> usize {
        match self.dims.last() {
            Some(pixels) if HOSTED && self.along_pixels => pixels.outputs,
            _ => self.lanes.count,
        }
    }
}

impl<T: ConvElement> Job<'_, T> {
    /// Convolves `place`'s box for each lane of `block`, which is at most one panel.
    #[inline(never)]
    pub fn along_pixels(
        &self,
        (block, panels): (Block, &Panels<'_, T>),
        place: &mut Place<'_>,
        (staged, sums): (&mut [Inputs<T>], &mut [Acc<T>]),
        output: &mut Disjoint<'_, T>,
    ) -> Option<()> {
        let (nest, panel) = (self.nest, <MathOf<T>>::PANEL);
        let (spare, packed) = (take(&mut place.spare), try_cast_slice(panels.weights).ok()?);
        let (weights, bias) =
            try_cast_slice_mut(spare).ok()?.split_at_mut_checked(nest.room.window * panel)?;
        place.lay_out_kernel(Side::Input, 1);
        let pitch = place.lay_out_sums(self.width)?;
        // The last register of the last row reads on past the copy.
        staged.get_mut(..place.lens.input + TILE)?.fill(Zeroable::zeroed());

        for lane in 0..block.lanes.len {
            let origin = block.origin(nest).moved(nest.lanes.steps, lane);
            if nest.depthwise || lane == 0 {
                let Copying { walk, at, .. } = place.copying(Side::Input, origin.input, 1, None)?;
                let buffers = (self.input, (&mut *staged).into());
                walk.copy(self.simd, buffers, at, |x| <MathOf<T>>::alone(x.input(0)))?;
            }
            let taps = weights.chunks_exact_mut(panel).zip(packed.chunks_exact(panel));
            for (repeated, packed) in taps {
                <[Acc<T>]>::fill(repeated, *packed.get(lane)?);
            }
            bias.get_mut(..pitch)?.fill(*panels.bias.get(lane)?);
            self.multiply_rows(place, pitch, staged, (try_cast_slice(weights).ok()?, bias), sums)?;
            self.write_rows(place, sums, origin.output, output)?;
        }
        place.spare = spare;
        Some(())
    }

    fn multiply_rows(
        &self,
        place: &mut Place<'_>,
        pitch: usize,
        input: &[Inputs<T>],
        (weights, bias): (&[Packs<T>], &[Acc<T>]),
        sums: &mut [Acc<T>],
    ) -> Option<()> {
        let dims = || place.cursors.iter().zip(&self.nest.dims);
        // The pixels' own taps go outermost, so that a run goes down the rows and can slide.
        let (mut walk, mut count) = (Walk::new(place.loops), 0);
        for (Cursor { steps, .. }, Dim { axis, .. }) in
            dims().next_back().into_iter().chain(dims().take(dims().len() - 1))
        {
            walk.push(axis.window, [axis.dilation * steps.input, steps.filter])?;
        }
        let taps = walk.take_innermost();
        walk.visit([0, 0], |start| {
            *place.runs.get_mut(count)? = start;
            count += 1;
            Some(())
        })?;

        let mut walk = Walk::new(place.loops);
        for (Cursor { steps, outputs, .. }, Dim { axis, .. }) in dims().take(dims().len() - 1) {
            walk.push(outputs.len, [axis.stride.wrapping_mul(steps.input), steps.output])?;
        }
        let (mut rows, lines, mut lanes) = (walk.take_long(4), walk.take_innermost(), pitch);
        if rows.count == 1 {
            // A lone row would use each weight that it loads once, so it is cut into several.
            lanes = pitch.min(4 * self.width);
            rows = Stretch { count: pitch.div_ceil(nonzero(lanes)), steps: [lanes; 2] };
        }
        walk.visit([0, 0], |[from, to]| {
            let mut sheet = Sheet {
                input: input.get(from..)?,
                weights,
                output: sums.get_mut(to..)?.into(),
                start: Start::Bias(bias),
                clamp: self.ends.clamp.and_then(T::kernel_clamp),
                runs: place.runs.get(..count)?,
                taps,
                rows,
                lines,
                lanes,
                panel_step: 0,
                any_order: false,
            };
            (self.kernel)(self.simd, &mut sheet)
        })
    }

    fn write_rows(
        &self,
        place: &mut Place<'_>,
        sums: &[Acc<T>],
        mut start: usize,
        output: &mut Disjoint<'_, T>,
    ) -> Option<()> {
        let (mut walk, mut pixels) = (Walk::new(place.loops), Stretch::ONCE);
        for (cursor, dim) in place.cursors.iter().zip(&self.nest.dims) {
            walk.push(pixels.count, pixels.steps)?;
            pixels = Stretch {
                count: cursor.outputs.len,
                steps: [cursor.steps.output, dim.steps.output],
            };
            start = start.wrapping_add(cursor.outputs.start.wrapping_mul(dim.steps.output));
        }
        let rows = walk.take_long(4);
        walk.visit([0, start], |at| {
            let mut sums = Sums {
                sums,
                multipliers: &[],
                shifts: &[],
                output: output.skip(0)?,
                at,
                rows,
                lanes: pixels.count,
                lane_step: pixels.steps[1],
                zero_point: 0,
                clamp: [T::LOWEST, T::HIGHEST],
            };
            T::write(self.simd, &mut sums)
        })
    }
}

impl Place<'_> {
    /// Lays the box's sums out in rows of whole registers of `width`, and returns their length.
    fn lay_out_sums(&mut self, width: usize) -> Option<usize> {
        let (pixels, outer) = self.cursors.split_last_mut()?;
        let pitch = pixels.outputs.len.next_multiple_of(nonzero(width));
        pixels.steps.output = 1;
        outer.iter_mut().rfold(pitch, |len, cursor| {
            cursor.steps.output = len;
            len * cursor.outputs.len
        });
        Some(pitch)
    }
}
