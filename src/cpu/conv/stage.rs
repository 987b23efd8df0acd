//! The way into the kernel's buffers and out of them, for tensors that it cannot work on in place.

use super::compute::{Acc, Input, Inputs, MathOf};
use super::driver::{Job, Source};
use super::nest::Side;
use super::pack::{Block, Panels};
use super::place::{Copying, Place};
use super::tiling::Room;
use super::{pairs, recast};
use crate::arch::{Disjoint, Dot, HOSTED, Math, Rescaling, Sheet, Sink, Start, Stretch, Sums};
use crate::conv::ConvElement;

impl<T: ConvElement> Job<'_, T> {
    /// Copies the inputs of `place`'s box to `staged`, densely and in the kernel's type. The last
    /// copy may have been of the `same_box`.
    #[inline(never)]
    pub fn stage(
        &self,
        block: Block,
        same_box: bool,
        place: &mut Place<'_>,
        staged: &mut [Inputs<T>],
    ) -> Option<()> {
        let (nest, simd, zero_point) = (self.nest, self.simd, self.ends.input_zero_point);
        let origin = block.origin(nest).input;
        if const { <MathOf<T>>::DEPTHWISE_ONLY }
            || const { !<MathOf<T>>::DENSE_ONLY } && nest.depthwise
        {
            return self.stage_lanes(block, same_box, place, staged);
        }
        // The weights that pad the last bundle are 0, so its inputs may be anything.
        place.lay_out_kernel(Side::Input, 1);
        place.fill::<T, _, Input<T>>(
            simd,
            (Side::Input, self.input, Some(origin)),
            bytemuck::try_cast_slice_mut(staged).ok()?,
            |place, dense| {
                let mut copy = place.copying(Side::Input, origin, nest.depth, None)?;
                if HOSTED && nest.margins && copy.ragged {
                    dense.get_mut(..copy.len)?.fill(self.padding());
                }
                if const { HOSTED && <MathOf<T>>::DEPTH > 1 }
                    && nest.unbundled == 3
                    && nest.dims.last()?.steps.input == 1
                    && let Some(pixels) = copy.walk.take(|pixels| pixels.steps == [3, 4])
                {
                    copy.walk.take(|channels| channels.steps == [1, 1] && channels.count == 3)?;
                    return copy.walk.visit(copy.at, |[from, to]| {
                        self.stage_colours(
                            self.input.get(from..)?.get(..3 * pixels.count)?,
                            dense.get_mut(to..)?,
                        );
                        Some(())
                    });
                }
                copy.walk
                    .copy(simd, (self.input, dense.into()), copy.at, move |x| x.input(zero_point))
            },
        )
    }

    /// Copies a row of an image with three channels, which the kernel takes as four.
    fn stage_colours(&self, row: &[T], staged: &mut [Input<T>]) {
        let zero_point = self.ends.input_zero_point;
        self.simd.vectorize(
            #[inline(always)]
            move || {
                for (to, &[r, g, b]) in staged.as_chunks_mut().0.iter_mut().zip(row.as_chunks().0) {
                    *to = [r, g, b, b].map(|x| x.input(zero_point));
                }
            },
        );
    }

    /// As [`stage`](Self::stage), where each lane has its own inputs.
    fn stage_lanes(
        &self,
        block: Block,
        same_box: bool,
        place: &mut Place<'_>,
        staged: &mut [Inputs<T>],
    ) -> Option<()> {
        let (nest, simd, zero_point) = (self.nest, self.simd, self.ends.input_zero_point);
        let panel = block.padded::<T>();
        place.lay_out_kernel(Side::Input, panel);
        if const { pairs::serves::<T>() } && nest.depth > 1 {
            return self.stage_pairs(block, place, staged);
        }
        let Copying { mut walk, at, len, ragged } =
            place.copying(Side::Input, block.origin(nest).input, panel, None)?;
        walk.push(block.lanes.len, [nest.lanes.steps.input, 1])?;
        // Idle lanes are still multiplied, and stale bytes may be slow subnormal floats.
        let has_margins = same_box && panel == nest.box_lanes;
        if ragged && !has_margins || block.lanes.len < panel {
            staged.get_mut(..len)?.fill(<MathOf<T>>::alone(self.padding()));
        }
        walk.copy(simd, (self.input, staged.into()), at, move |x| {
            <MathOf<T>>::alone(x.input(zero_point))
        })
    }

    /// The input that adds nothing to a sum. Only a host has raw bytes, for which it is not 0.
    #[inline(always)]
    pub fn padding(&self) -> Input<T> {
        let zero_point = self.ends.input_zero_point;
        if const { HOSTED && !<MathOf<T>>::FLOAT } {
            T::from_f64(zero_point.into()).input(zero_point)
        } else {
            bytemuck::Zeroable::zeroed()
        }
    }

    /// What the kernel adds to, and clamps to, in a box of taps that may be the first or the last.
    pub fn kernel_ends<'p>(
        &self,
        panels: &Panels<'p, T>,
        first: bool,
        last: bool,
    ) -> (Start<'p, Acc<T>>, Option<[Acc<T>; 2]>) {
        let direct = self.nest.components() == 1;
        let start = match first {
            true if direct => Start::Bias(panels.bias),
            true => Start::Zero,
            false => Start::Output,
        };
        (start, self.ends.clamp.filter(|_| last && direct).and_then(T::kernel_clamp))
    }

    /// Runs the kernel. Packed weights know the zero point's share in a sheet that has every tap.
    #[inline(always)]
    pub fn run_kernel(&self, sheet: &mut Sheet<'_, MathOf<T>>) -> Option<()> {
        let Room { lanes, window, .. } = self.nest.room;
        if const { <MathOf<T>>::BIASES > 1 }
            && let (Source::Packed(_), Start::Bias(bias)) = (&self.source, sheet.start)
            && sheet.runs.len() * sheet.taps.count == window
        {
            (sheet.start, sheet.zero_point) = (Start::Bias(bias.get(lanes..)?), Dot::NEUTRAL);
        }
        (self.kernel)(self.simd, sheet)
    }

    /// Whether the kernel takes `block`'s sums to outputs itself.
    pub fn rescales(&self, block: Block, panels: &Panels<'_, T>) -> bool {
        let Room { window, taps, .. } = self.nest.room;
        <MathOf<T>>::RESCALES
            && self.nest.writes_lanes()
            && window <= taps
            && self.is_tame(block, panels)
    }

    /// Whether the sums of `block` suit the short rescaling of `i8`, on a target that has one.
    #[inline(always)]
    fn is_tame(&self, block: Block, panels: &Panels<'_, T>) -> bool {
        if const { !Rescaling::EXISTS || !recast::serves::<T>() } {
            return false;
        }
        let lanes = |all| <[i32]>::get(all, ..block.lanes.len);
        let bias = bytemuck::try_cast_slice(panels.bias).unwrap_or_default();
        let products =
            self.nest.unfolded_taps(self.nest.room.window).saturating_mul(self.nest.depth);
        matches!(
            [panels.multipliers, panels.shifts, bias].map(lanes),
            [Some(multipliers), Some(shifts), Some(bias)] if Rescaling::suits([multipliers, shifts, bias], products)
        )
    }

    /// Has the kernel write the caller's `output`, from `at` on.
    #[inline(always)]
    pub fn sink<'w>(
        &self,
        &Panels { multipliers, shifts, .. }: &Panels<'w, T>,
        output: &'w mut Disjoint<'_, T>,
        at: usize,
    ) -> Option<Sink<'w, Acc<T>>> {
        if const { !<MathOf<T>>::RESCALES } {
            return output.cast()?.after(at).map(Sink::from);
        }
        let (zero_point, clamp) =
            (self.ends.output_zero_point, bytemuck::try_cast(self.clamp()).ok()?);
        let output = output.cast()?.after(at)?;
        Sink::rescaled(Rescaling { output, multipliers, shifts, zero_point, clamp })
    }

    /// Converts the finished sums of `place`'s box into the output.
    pub fn unstage(
        &self,
        block: Block,
        place: &mut Place<'_>,
        panels: &Panels<'_, T>,
        sums: &[Acc<T>],
        output: &mut Disjoint<'_, T>,
    ) -> Option<()> {
        let (origin, lanes) = (block.origin(self.nest).output, self.sum_lanes(block));
        let Copying { walk, at: [to, from], .. } =
            place.copying(Side::Output, origin, lanes, None)?;
        let mut walk = walk.reversed();
        let rows = walk.take_long(4);
        walk.visit([from, to], |at| self.write(sums, at, rows, block, panels, output))
    }

    /// Writes `rows` of `block`'s finished sums to the output. They start `at` a place in each.
    pub fn write(
        &self,
        sums: &[Acc<T>],
        at: [usize; 2],
        rows: Stretch,
        block: Block,
        panels @ &Panels { multipliers, shifts, .. }: &Panels<'_, T>,
        output: &mut Disjoint<'_, T>,
    ) -> Option<()> {
        let (lanes, lane_step, output) =
            (block.lanes.len, self.nest.lanes.steps.output, output.skip(0)?);
        let (zero_point, clamp) = (self.ends.output_zero_point, self.clamp());
        let mut sums = Sums {
            sums,
            multipliers,
            shifts,
            output,
            at,
            rows,
            lanes,
            lane_step,
            zero_point,
            clamp,
            tame: self.is_tame(block, panels),
        };
        T::write(self.simd, &mut sums)
    }

    pub fn clamp(&self) -> [T; 2] {
        self.ends.clamp.unwrap_or([T::LOWEST, T::HIGHEST])
    }
}
