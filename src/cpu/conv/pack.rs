//! Rearranges weights for the micro-kernel: a box of them into scratch, or all of them for keeps.
//!
//! A packed buffer has four regions: the weights as `[outer][panel][tap][lane][depth]`, then the
//! bias, the multipliers and the shifts as `[outer][lane]`. Lanes are padded with zeros to whole
//! panels. The last two regions are empty for floats, and dot products have a second bias after the
//! first. On a microcontroller all the lanes of a block make one panel of weights, so that no flash
//! goes to padding.

use core::convert::identity;

use bytemuck::{Zeroable, try_cast_slice, try_cast_slice_mut};

use super::compute::{Acc, MathOf};
use super::nest::{Dim, Nest, Side, Steps};
use super::place::Place;
use super::segment::{Cursor, Span};
use super::tiling::panel_regions;
use crate::arch::{Dot, HOSTED, Math, Simd};
use crate::conv::{ConvElement, Scaling, Weights};
use crate::cpu::scratch::Scratch;
use crate::cpu::walk::Loop;
use crate::window::nonzero;

pub type Packs<T> = <MathOf<T> as Math>::Weights;

/// Packed lanes, to read.
pub struct Panels<'a, T: ConvElement> {
    pub weights: &'a [Packs<T>],
    pub bias: &'a [Acc<T>],
    pub multipliers: &'a [i32],
    pub shifts: &'a [i32],
}

impl<'a, T: ConvElement> Panels<'a, T> {
    /// Splits all the lanes of `nest` off `bytes`, or returns `None` if those are misaligned.
    pub fn read(nest: &Nest, bytes: &mut &'a [u8]) -> Option<Self> {
        fn cast<U: bytemuck::Pod>(bytes: Option<&[u8]>) -> Option<&[U]> {
            if bytes?.is_empty() { Some(&[]) } else { try_cast_slice(bytes?).ok() }
        }
        let [weights, bias, multipliers, shifts] =
            panel_regions::<T>(nest.packed_weights::<T>(), nest.room.lanes);
        Some(Self {
            weights: cast(bytes.split_off(..weights))?,
            bias: cast(bytes.split_off(..bias))?,
            multipliers: cast(bytes.split_off(..multipliers))?,
            shifts: cast(bytes.split_off(..shifts))?,
        })
    }

    /// Those from `block` on, of weights that are packed whole.
    pub fn skip(&self, nest: &Nest, block: Block) -> Option<Self> {
        let [weight, lane] = block.first_packed::<T>(nest);
        Some(Self {
            weights: self.weights.get(weight..)?,
            bias: self.bias.get(lane..)?,
            multipliers: self.multipliers.get(lane..).unwrap_or_default(),
            shifts: self.shifts.get(lane..).unwrap_or_default(),
        })
    }
}

/// Room for packed lanes.
pub struct PanelsMut<'a, T: ConvElement> {
    weights: &'a mut [Packs<T>],
    bias: &'a mut [Acc<T>],
    multipliers: &'a mut [i32],
    shifts: &'a mut [i32],
}

impl<'a, T: ConvElement> PanelsMut<'a, T> {
    pub fn take(scratch: &mut Scratch<'a>, weights: usize, lanes: usize) -> Option<Self> {
        let scales = if T::QUANTIZED_BITS.is_some() { lanes } else { 0 };
        Some(Self {
            weights: scratch.take(weights)?,
            bias: scratch.take(lanes * <MathOf<T>>::BIASES)?,
            multipliers: scratch.take(scales)?,
            shifts: scratch.take(scales)?,
        })
    }

    /// Those from `block` on, of weights that are packed whole.
    fn skip(&mut self, nest: &Nest, block: Block) -> Option<PanelsMut<'_, T>> {
        let [weight, lane] = block.first_packed::<T>(nest);
        Some(PanelsMut {
            weights: self.weights.get_mut(weight..)?,
            bias: self.bias.get_mut(lane..)?,
            multipliers: self.multipliers.get_mut(lane..).unwrap_or_default(),
            shifts: self.shifts.get_mut(lane..).unwrap_or_default(),
        })
    }

    pub fn shared(&self) -> Panels<'_, T> {
        Panels {
            weights: self.weights,
            bias: self.bias,
            multipliers: self.multipliers,
            shifts: self.shifts,
        }
    }
}

/// How many of `lanes` lanes have their weights side by side.
pub const fn panel<T: ConvElement>(lanes: usize) -> usize {
    if HOSTED { <MathOf<T>>::PANEL } else { nonzero(lanes) }
}

/// Whether several weights make a bundle as they are.
const fn bundles_bytes<T: ConvElement>() -> bool {
    <MathOf<T>>::DEPTH > 1 && size_of::<<MathOf<T> as Math>::Weight>() == 1
}

/// Some lanes of one turn of the outer loop.
#[derive(Clone, Copy)]
pub struct Block {
    pub outer: usize,
    pub lanes: Span,
}

impl Block {
    /// The lanes, filled up to whole panels.
    pub fn padded<T: ConvElement>(self) -> usize {
        self.lanes.len.div_ceil(<MathOf<T>>::PANEL) * <MathOf<T>>::PANEL
    }

    /// The block's first weight and its first lane, among those that are packed whole.
    fn first_packed<T: ConvElement>(self, nest: &Nest) -> [usize; 2] {
        let (taps, start) = (nest.packed_taps(), self.lanes.start);
        let turn = self.outer * nest.stored_lanes::<T>() * taps;
        [
            turn + if HOSTED { start * taps } else { start },
            self.outer * nest.padded_lanes::<T>() + start,
        ]
    }

    /// Where the block starts in the caller's tensors.
    pub const fn origin(self, nest: &Nest) -> Steps {
        nest.origin.moved(nest.outer.steps, self.outer).moved(nest.lanes.steps, self.lanes.start)
    }
}

/// The caller's weights, without their rank.
#[derive(Clone, Copy)]
pub struct Plain<'a, T: ConvElement> {
    pub filter: &'a [T::Filter],
    pub bias: &'a [T::Bias],
    pub scaling: &'a Scaling<'a>,
}

impl<'a, T: ConvElement> Plain<'a, T> {
    pub fn new<const R: usize>(weights: &'a Weights<'_, T, R>) -> Self {
        let bias = weights.bias.map_or(&[][..], |bias| bias.data);
        Self { filter: weights.filter.data, bias, scaling: &weights.scaling }
    }

    /// A filter with no bias and no scales.
    pub fn linear(filter: &'a [T::Filter]) -> Self {
        Self { filter, bias: &[], scaling: &Scaling::None }
    }

    /// As [`pack`](Self::pack), but it leaves the filter where it is if the kernel can read it there.
    pub fn prepare(
        &self,
        simd: Simd,
        block: Block,
        place: &mut Place<'_>,
        to: &mut PanelsMut<'_, T>,
    ) -> Option<()> {
        if !place.nest.reads_filter::<T>() {
            return self.pack(simd, block, place, to);
        }
        place.use_tensor(Side::Filter, block.origin(place.nest));
        if HOSTED {
            place.lens.filter = <MathOf<T>>::PANEL;
        }
        if place.at_first_taps() { self.pack_ends(place.nest, block, to) } else { Some(()) }
    }

    /// Packs the taps of `place`'s box for `block`, and lays the place's weights out to match.
    fn pack(
        &self,
        simd: Simd,
        block: Block,
        place: &mut Place<'_>,
        to: &mut PanelsMut<'_, T>,
    ) -> Option<()> {
        let (nest, panel) = (place.nest, panel::<T>(block.lanes.len));
        if place.at_first_taps() {
            self.pack_ends(nest, block, to)?;
        }
        place.lay_out_kernel(Side::Filter, panel);
        let panel_len = place.lens.filter * nest.components();

        for index in 0..block.lanes.len.div_ceil(panel) {
            let lanes = panel.min(block.lanes.len - index * panel);
            let origin = block.origin(nest).moved(nest.lanes.steps, index * panel).filter;
            let packs = to.weights.get_mut(index * panel_len..)?.get_mut(..panel_len)?;
            let contiguous = lanes == panel && nest.lanes.steps.filter == 1;
            place.fill::<T, _, _>(
                simd,
                (Side::Filter, self.filter, contiguous.then_some(origin)),
                try_cast_slice_mut(packs).ok()?,
                |place, dense| self.copy_panel(simd, place, (origin, lanes, panel), dense),
            )?;
        }
        if !HOSTED {
            // The last register reads on past the panel, and stale bytes may be slow subnormal floats.
            let after = to.weights.get_mut(panel_len..)?.iter_mut();
            after.take(<MathOf<T>>::PANEL - 1).for_each(|weight| *weight = Zeroable::zeroed());
        }
        Some(())
    }

    /// Copies the box's taps for `lanes` lanes from `origin` on to a `dense` buffer of `panel` lanes.
    #[inline(always)]
    fn copy_panel(
        &self,
        simd: Simd,
        place: &mut Place<'_>,
        (origin, lanes, panel): (usize, usize, usize),
        dense: &mut [<MathOf<T> as Math>::Weight],
    ) -> Option<()> {
        let (nest, depth) = (place.nest, <MathOf<T>>::DEPTH);
        let whole = const { bundles_bytes::<T>() } && nest.has_whole_bundles();
        // Each pass writes one weight of every bundle, unless they are copied whole.
        for part in 0..if whole { 1 } else { nest.depth } {
            let mut copy = place.copying(Side::Filter, origin, panel * depth, Some(part))?;
            if part == 0 && (lanes < panel || depth > 1 && !whole) {
                dense.get_mut(..copy.len)?.fill(Zeroable::zeroed());
            }
            copy.walk.push(lanes, [nest.lanes.steps.filter, depth])?;
            if const { bundles_bytes::<T>() } && whole {
                let (from, to): (&[Packs<T>], &mut [Packs<T>]) =
                    (try_cast_slice(self.filter).ok()?, try_cast_slice_mut(dense).ok()?);
                let at = copy.at.map(|at| at / depth);
                copy.walk.in_units(depth).copy(simd, (from, to.into()), at, identity)?;
            } else {
                let at = [copy.at[0], copy.at[1] + part];
                copy.walk.copy(simd, (self.filter, (&mut *dense).into()), at, T::weight)?;
            }
        }
        Some(())
    }

    /// Writes the bias, multiplier and shift of each lane.
    fn pack_ends(&self, nest: &Nest, block: Block, to: &mut PanelsMut<'_, T>) -> Option<()> {
        for lane in 0..block.padded::<T>() {
            let channel = (lane < block.lanes.len)
                .then(|| nest.channel(block.outer, block.lanes.start + lane));
            let bias = channel.and_then(|channel| self.bias.get(channel));
            *to.bias.get_mut(lane)? = bias.map_or(Zeroable::zeroed(), |&bias| T::bias(bias));
            if T::QUANTIZED_BITS.is_some() {
                let (multiplier, shift) =
                    channel.map_or((0, 0), |channel| self.scaling.fixed_point(channel));
                *to.multipliers.get_mut(lane)? = multiplier;
                *to.shifts.get_mut(lane)? = shift;
            }
        }
        Some(())
    }

    /// Packs every lane and tap of `nest`, if there is one, into the next regions of `buffer`.
    pub fn pack_whole<const R: usize>(
        &self,
        nest: Option<&Nest<[Dim; R]>>,
        simd: Simd,
        buffer: &mut Scratch<'_>,
    ) -> Option<()> {
        let Some(nest) = nest else { return Some(()) };
        let nest: &Nest = nest;
        let mut panels = PanelsMut::take(buffer, nest.packed_weights::<T>(), nest.room.lanes)?;
        // The lanes need one loop more than there are dims.
        let (mut cursors, mut loops) = ([Cursor::zeroed(); R], [[Loop::zeroed(); R]; 2]);
        let mut place = Place::whole(nest, &mut cursors, loops.as_flattened_mut());
        place.spare = buffer.take(nest.packing_spare())?;
        for outer in 0..nest.outer.count {
            let block = Block { outer, lanes: Span { start: 0, len: nest.lanes.count } };
            self.pack(simd, block, &mut place, &mut panels.skip(nest, block)?)?;
        }
        if const { <MathOf<T>>::BIASES > 1 } {
            let (bias, centred) = panels.bias.split_at_mut_checked(nest.room.lanes)?;
            let sources = [try_cast_slice(panels.weights).ok()?, try_cast_slice(bias).ok()?];
            let zero_point = self.scaling.zero_points()[0] as i8;
            Dot::centre(zero_point, nest.room.window, sources, try_cast_slice_mut(centred).ok()?);
        }
        Some(())
    }
}
