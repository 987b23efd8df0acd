//! Fills the registers with neighbouring pixels, where the channels would not fill them or lie far
//! apart: a few output features, or a depthwise layer with its channels first.
//!
//! Each lane of the nest is then convolved on its own by the depthwise kernel, from a padded copy of
//! its input, with each of its weights repeated across a panel.

use core::mem::take;

use bytemuck::{Zeroable, try_cast_slice, try_cast_slice_mut};

use super::compute::{Acc, Inputs, MathOf};
use super::driver::Job;
use super::margin::MOST_REACH;
use super::nest::{Dim, Nest, Side};
use super::pack::{Block, Packs, Panels};
use super::place::Place;
use super::segment::Cursor;
use super::tiling::{Budget, Room};
use crate::arch::{Disjoint, HOSTED, Math, Sheet, Start, Stretch, Sums, Word};
use crate::conv::{ConvElement, ConvGeometry, Layout};
use crate::cpu::walk::Walk;
use crate::window::{Axis, nonzero};

/// A multiple of the pixels in every instruction set's tile. Rows of sums have room for whole ones.
pub const TILE: usize = 64;
/// The most outputs in a box, so that its sums stay in the first-level cache.
pub const MOST_OUTPUTS: usize = 4096;
/// Narrower images leave too much of each register idle.
const FEWEST_PIXELS: usize = 12;
/// With fewer pixels than this, a channel does not repay its own start.
const SMALL_PLANE: usize = 1024;
/// A box must have every tap, and this many fit any.
const MOST_TAPS: usize = Budget::DIRECT.depthwise_taps();

/// Whether `T` is a float, on a host.
pub const fn serves<T: ConvElement>() -> bool {
    HOSTED && <MathOf<T>>::FLOAT
}

/// The dim of the pixels, if `conv` gains by them. `order` gives the place of each role among the dims.
pub const fn dim<T: ConvElement, const R: usize>(
    conv: &ConvGeometry<R>,
    order: &Layout<R>,
    depthwise: bool,
) -> Option<usize> {
    let (mut taps, mut reach, mut plane, mut gapless) = (1_usize, 1_usize, 1_usize, true);
    const_for!(role in 0..R => {
        let axis = &conv.axes[role];
        (taps, reach) = (taps.saturating_mul(axis.window), reach.saturating_mul(axis.reach()));
        plane = plane.saturating_mul(if role > 0 { axis.output } else { 1 });
        gapless &= axis.input_dilation == 1;
    });
    let (Axis { stride, output, .. }, dim) = (conv.axes[R - 2], order.axis(R - 2));
    let (planar, reread) =
        (conv.input.layout.axis(R - 2) == R - 1, taps > 2 * conv.axes[R - 1].window);
    // Only words are transposed in whole registers. After many taps, any transposition costs less
    // than unaligned loads.
    let turns_fast =
        size_of::<T>() == size_of::<Word>() && conv.groups >= 12 && plane < SMALL_PLANE;
    let gains = match depthwise {
        true if conv.groups > 4 => planar && taps <= 25 && !turns_fast,
        // Many groups with channels last would each scatter their few features over the output.
        _ => conv.features() <= 4 && (planar || reread && conv.groups <= 16),
    };
    let innermost = R > 2 && (dim == R - 1 || dim == R - 2 && order.axis(R - 1) == R - 1);
    let wide =
        stride == 1 && output >= FEWEST_PIXELS && conv.input.len() > 0 && conv.filter.len() > 0;
    let fits = gapless && taps <= MOST_TAPS && reach <= MOST_REACH;
    if gains && innermost && wide && fits { Some(dim) } else { None }
}

impl Nest {
    /// The dim whose pixels fill the registers, if the lanes do not.
    pub const fn pixel_dim(&self) -> Option<usize> {
        if let Some(&dim) = self.pixels.first() { dim } else { None }
    }

    /// How many lanes or pixels the kernel's registers are filled from.
    pub fn kernel_lanes(&self) -> usize {
        self.pixel_dim()
            .and_then(|dim| self.dims.get(dim))
            .map_or(self.lanes.count, |dim| dim.outputs)
    }
}

impl Room {
    /// Makes this the room for a box with rows of `row` pixels. The spare words hold a lane's
    /// repeated weights and bias.
    pub const fn fit_pixels<T: ConvElement>(&mut self, row: usize) {
        let pitch = row.next_multiple_of(TILE);
        (self.input, self.sums) = (self.input + TILE, self.outputs / nonzero(row) * pitch);
        self.spare =
            (self.window * <MathOf<T>>::PANEL + pitch) * size_of::<Acc<T>>() / size_of::<Word>();
        self.runs = self.taps;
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
        let (len, pitch) = place.lay_out_rows(self.width)?;
        let in_place = self.writes_rows(place);
        // The last register of the last row reads on past the copy.
        staged.get_mut(..len + TILE)?.fill(Zeroable::zeroed());

        for lane in 0..block.lanes.len {
            let origin = block.origin(nest).moved(nest.lanes.steps, lane);
            if nest.depthwise || lane == 0 {
                self.stage_rows(place, origin.input, staged)?;
            }
            let taps = weights.chunks_exact_mut(panel).zip(packed.chunks_exact(panel));
            for (repeated, packed) in taps {
                <[Acc<T>]>::fill(repeated, *packed.get(lane)?);
            }
            bias.get_mut(..pitch)?.fill(*panels.bias.get(lane)?);
            let (lane, start) =
                ((try_cast_slice(weights).ok()?, &*bias), place.first_output(origin.output));
            if let Some(pixels) = in_place {
                place.use_tensor(Side::Output, origin);
                self.multiply_rows(place, pixels, staged, lane, output.cast()?.after(start)?)?;
            } else {
                self.multiply_rows(place, pitch, staged, lane, (&mut *sums).into())?;
                self.write_rows(place, sums, start, output)?;
            }
        }
        place.spare = spare;
        Some(())
    }

    /// The pixels of a row, if the kernel can write the box's rows to the output.
    fn writes_rows(&self, place: &Place<'_>) -> Option<usize> {
        let (nest, dim) = (self.nest, self.nest.pixel_dim()?);
        let pixels = place.cursors.get(dim)?.outputs.len;
        let forwards = nest.dims.get(dim)?.steps.output == 1 && nest.origin.output == 0;
        let lone =
            place.cursors.iter().map(|cursor| cursor.outputs.len).product::<usize>() == pixels;
        // A register that is not full makes a tile of its own, which short rows cannot afford.
        let whole =
            pixels.is_multiple_of(self.width) || pixels > 2 * self.width && self.is_whole(pixels);
        (T::NATIVE && forwards && !lone && whole).then_some(pixels)
    }

    fn stage_rows(
        &self,
        place: &mut Place<'_>,
        origin: usize,
        staged: &mut [Inputs<T>],
    ) -> Option<()> {
        let mut at = [origin, 0];
        let (mut walk, pixels) = place.rows(|&Cursor { piece, steps, .. }, dim| {
            at = [at[0] + piece.span.start * dim.steps.input, at[1] + piece.lead * steps.input];
            Stretch { count: piece.span.len, steps: [dim.steps.input, steps.input] }
        })?;
        walk.push(pixels.count, pixels.steps)?;
        walk.copy(self.simd, (self.input, staged.into()), at, |x| <MathOf<T>>::alone(x.input(0)))
    }

    fn multiply_rows(
        &self,
        place: &mut Place<'_>,
        pitch: usize,
        input: &[Inputs<T>],
        (weights, bias): (&[Packs<T>], &[Acc<T>]),
        mut sums: Disjoint<'_, Acc<T>>,
    ) -> Option<()> {
        let runs = take(&mut place.runs);
        let (mut walk, mut count) = (place.taps_down_rows()?, 0);
        let taps = walk.take_innermost();
        walk.visit([0, 0], |start| {
            *runs.get_mut(count)? = start;
            count += 1;
            Some(())
        })?;

        let (mut walk, _) = place.rows(|Cursor { outputs, steps, .. }, dim| Stretch {
            count: outputs.len,
            steps: [dim.axis.stride.wrapping_mul(steps.input), steps.output],
        })?;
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
                output: sums.skip(to)?.into(),
                start: Start::Bias(bias),
                clamp: self.ends.clamp.and_then(T::kernel_clamp),
                runs: runs.get(..count)?,
                taps,
                rows,
                lines,
                lanes,
                panel_step: 0,
                any_order: false,
                zero_point: 0,
            };
            (self.kernel)(self.simd, &mut sheet)
        })?;
        place.runs = runs;
        Some(())
    }

    fn write_rows(
        &self,
        place: &mut Place<'_>,
        sums: &[Acc<T>],
        start: usize,
        output: &mut Disjoint<'_, T>,
    ) -> Option<()> {
        let (mut walk, pixels) = place.rows(|Cursor { outputs, steps, .. }, dim| Stretch {
            count: outputs.len,
            steps: [steps.output, dim.steps.output],
        })?;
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
                tame: false,
            };
            T::write(self.simd, &mut sums)
        })
    }
}

impl Place<'_> {
    /// Lays the box's inputs and sums out in rows of pixels, the sums in whole registers of `width`.
    /// Returns the length of all the inputs, and of a row of sums.
    fn lay_out_rows(&mut self, width: usize) -> Option<(usize, usize)> {
        let pixels = self.nest.pixel_dim()?;
        let pitch = self.cursors.get(pixels)?.outputs.len.next_multiple_of(nonzero(width));
        let others = (0..self.cursors.len()).rev().filter(|&index| index != pixels);
        let (mut inputs, mut sums) = (1, 1);
        for index in [pixels].into_iter().chain(others) {
            let (cursor, dim) = (self.cursors.get_mut(index)?, self.nest.dims.get(index)?);
            cursor.piece = dim.margin()?.piece(cursor.span(Side::Input, &dim.axis));
            (cursor.steps.input, cursor.steps.output) = (inputs, sums);
            inputs *= cursor.piece.room;
            sums *= if index == pixels { pitch } else { cursor.outputs.len };
        }
        Some((inputs, pitch))
    }

    /// Where the box starts in an output with this `origin`.
    fn first_output(&self, origin: usize) -> usize {
        let starts = self.cursors.iter().zip(&self.nest.dims);
        starts.fold(origin, |at, (cursor, dim)| {
            at.wrapping_add(cursor.outputs.start.wrapping_mul(dim.steps.output))
        })
    }

    /// The loops from row to row and the loop along a row, of those that `each` dim makes.
    fn rows(
        &mut self,
        mut each: impl FnMut(&Cursor, &Dim) -> Stretch,
    ) -> Option<(Walk<'_>, Stretch)> {
        let (mut walk, mut pixels) = (Walk::new(self.loops), Stretch::ONCE);
        for (index, (cursor, dim)) in self.cursors.iter().zip(&self.nest.dims).enumerate() {
            match each(cursor, dim) {
                stretch if Some(index) == self.nest.pixel_dim() => pixels = stretch,
                Stretch { count, steps } => walk.push(count, steps)?,
            }
        }
        Some((walk, pixels))
    }

    /// The taps, in the inputs and the weights. Those down an image's rows go last, so that they
    /// slide. A signal keeps the usual order, and so a stream's bits do not depend on its buffer.
    fn taps_down_rows(&mut self) -> Option<Walk<'_>> {
        let down = self
            .nest
            .pixel_dim()
            .filter(|&pixels| pixels > self.nest.rows)
            .map(|pixels| pixels - 1);
        let mut walk = Walk::new(self.loops);
        for index in (0..self.cursors.len()).filter(|&index| Some(index) != down).chain(down) {
            let (steps, axis) = (self.cursors.get(index)?.steps, &self.nest.dims.get(index)?.axis);
            walk.push(axis.window, [axis.dilation * steps.input, steps.filter])?;
        }
        Some(walk)
    }
}
