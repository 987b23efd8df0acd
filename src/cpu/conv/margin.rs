//! Writes padding out in the copy of an input, where that costs less than the regions at its borders.
//!
//! That holds for small dense layers, and for the innermost window of a depthwise input that is
//! copied anyway: every row of outputs then reads the same taps, and slides.

use super::cost::{REGION, products, segments};
use super::nest::{Dim, Nest};
use super::segment::{Piece, Span};
use crate::conv::ConvElement;
use crate::window::{Axis, extent};

/// What it costs to copy an input, in multiply-adds.
const COPY: f32 = 8.0;

/// The most inputs under a window with margins. Its copy then fits a box, so that the taps are cut,
/// and the sums rounded, as they are without one.
pub const MOST_REACH: usize = 4096;

/// What a dim's axis was before it took its padding in.
#[derive(Clone, Copy)]
pub struct Margin {
    pub input: usize,
    pub before: isize,
    /// How many real inputs lie from one of the kernel's to the next.
    pub step: usize,
    /// How many real inputs make one of the kernel's.
    depth: usize,
}

impl Margin {
    /// The real inputs of the kernel's `hull`.
    pub fn piece(&self, hull: Span) -> Piece {
        let room = extent(hull.len, self.step) + self.depth - 1;
        Piece::within(self.input, (hull.start * self.step) as isize - self.before, room)
    }
}

impl Dim {
    pub const fn margin(&self) -> Option<&Margin> {
        if let Some(margin) = self.margin.first() { margin.as_ref() } else { None }
    }

    /// Takes the padding into the axis, with `depth` inputs in each of the kernel's.
    const fn add_margin(&mut self, depth: usize) {
        let (axis, Some(margin)) = (&mut self.axis, self.margin.first_mut()) else { return };
        let step = if axis.stride.is_multiple_of(depth) { depth } else { 1 };
        *margin = Some(Margin { input: axis.input, before: axis.before, step, depth });
        let (stride, dilation) = (axis.stride / step, axis.dilation * depth / step);
        let input = extent(axis.output, stride) + extent(axis.window, dilation) - 1;
        *axis = Axis { input, stride, dilation, before: 0, after: 0, ..*axis };
    }

    const fn has_borders(&self) -> bool {
        self.axis.input_dilation == 1 && self.axis.window > 1 && segments(&self.axis) > 1.0
    }
}

impl Nest {
    /// Gives a margin to each dim where that pays.
    pub const fn add_margins<T: ConvElement>(&mut self) {
        let (staged, along_pixels) = (!self.in_place::<T>(true).input, self.pixel_dim().is_some());
        if along_pixels || !self.depthwise {
            self.margins = along_pixels || self.margins_pay(staged);
            const_for!(index in 0..self.dims.len() => {
                if along_pixels || self.margins && self.dims[index].has_borders() {
                    self.dims[index].add_margin(1);
                }
            });
            return;
        }
        let mut dim = self.dims.len();
        while dim > 1 && self.depth == 1 && self.dims[dim - 1].axis.window <= 1 {
            dim -= 1;
        }
        let axis = &self.dims[dim - 1].axis;
        // Shorter windows have too few outputs at the borders to repay the zeros.
        let worthwhile = staged && axis.window > 3 && axis.input_dilation == 1 && axis.before > 0;
        self.margins = self.depth > 1 || worthwhile && axis.reach() <= 2 * axis.input;
        if self.margins {
            self.dims[dim - 1].add_margin(self.depth);
        }
    }

    /// Whether a dense nest, whose input is `staged` or not, is quicker without borders.
    const fn margins_pay(&self, staged: bool) -> bool {
        let (mut pairs, mut regions, mut inputs, mut reach) = ([1.0; 2], [1.0; 2], 1.0, 1.0);
        const_for!(index in 0..self.dims.len() => {
            let (axis, padded) = (&self.dims[index].axis, self.dims[index].has_borders());
            let (outputs, some, few) = (axis.output as f32, products(axis), segments(axis));
            pairs = [pairs[0] * some, pairs[1] * if padded { outputs * axis.window as f32 } else { some }];
            reach *= axis.reach() as f32;
            regions = [regions[0] * few, regions[1] * if padded { 1.0 } else { few }];
            inputs *= if padded { (outputs - 1.0) * axis.stride as f32 + axis.reach() as f32 } else { axis.input as f32 };
        });
        let copy = if staged { inputs } else { REGION + COPY * inputs };
        let added = (pairs[1] - pairs[0]) * self.lanes.count as f32 + copy;
        reach <= MOST_REACH as f32 && added < REGION * (regions[0] - regions[1])
    }
}
