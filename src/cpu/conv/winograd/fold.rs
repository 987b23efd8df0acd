//! How an axis is cut into Winograd's tiles.
//!
//! A stride or a dilation of `p` splits an axis into `p` phases, each a plain convolution. Two of the
//! three tensors then hold the tiles of their phases interleaved, and the third serves all phases.

use super::super::nest::Side;
use super::super::segment::{Cursor, Piece};
use crate::arch::winograd::{POINTS, Tiles};
use crate::window::{Axis, max, nonzero};

/// A dim whose window is folded into components. The nest counts tiles along it.
#[derive(Clone, Copy)]
pub struct Fold {
    pub dim: usize,
    /// The dim's axis before it was folded.
    axis: Axis,
    /// Whether it is the taps that are cut into tiles, and not the outputs.
    tiles_taps: bool,
    /// The outputs of a tile.
    outputs: usize,
}

impl Fold {
    /// The fold of `axis`, if it has one.
    pub const fn new(dim: usize, axis: &Axis, tiles_taps: bool) -> Option<Self> {
        let Axis { stride, dilation, input_dilation, window, output, .. } = *axis;
        let spaced = (stride > 1) as u8 + (dilation > 1) as u8 + (input_dilation > 1) as u8;
        let mut fold = Self { dim, axis: *axis, tiles_taps, outputs: 0 };
        let taps = window.div_ceil(fold.period(Side::Filter));
        let outputs = output.div_ceil(fold.period(Side::Output));
        let (few, many) = if tiles_taps { (outputs, taps) } else { (taps, outputs) };
        if spaced > 1 || tiles_taps && input_dilation > 1 || few < 2 || few >= POINTS || many < 2 {
            return None;
        }
        fold.outputs = if tiles_taps { few } else { POINTS + 1 - few };
        Some(fold)
    }

    /// How many phases one tensor has interleaved.
    pub const fn period(&self, side: Side) -> usize {
        let Axis { stride, dilation, input_dilation, .. } = self.axis;
        nonzero(match side {
            Side::Input => max(stride, dilation),
            Side::Filter => max(stride, input_dilation),
            Side::Output => max(dilation, input_dilation),
        })
    }

    /// The elements of one tensor in a tile.
    pub const fn size(&self, side: Side) -> usize {
        match side {
            Side::Input => POINTS,
            Side::Filter => POINTS + 1 - self.outputs,
            Side::Output => self.outputs,
        }
    }

    /// The tensor that is cut into tiles, besides the input.
    const fn cut(&self) -> Side {
        if self.tiles_taps { Side::Filter } else { Side::Output }
    }

    const fn is_cut(&self, side: Side) -> bool {
        matches!(
            (side, self.tiles_taps),
            (Side::Input, _) | (Side::Filter, true) | (Side::Output, false)
        )
    }

    /// How many elements of one tensor's first tile lie before it, and how many it has.
    const fn extent(&self, side: Side) -> (isize, usize) {
        // The outputs are shifted so that those of a tile's phases start at one input.
        let (gap, before) = (nonzero(self.axis.input_dilation) as isize, self.axis.before);
        match side {
            Side::Input => (before.div_euclid(gap), self.axis.input),
            Side::Filter => (0, self.axis.window),
            Side::Output => (gap - 1 - before.rem_euclid(gap), self.axis.output),
        }
    }

    /// What is left of the axis: a place for each phase of each tile.
    pub const fn inner(&self) -> Axis {
        let (cut, (lead, len)) = (self.cut(), self.extent(self.cut()));
        let tiles =
            (lead as usize + len).div_ceil(self.period(cut)).div_ceil(nonzero(self.size(cut)));
        let (windows, outputs) = if self.tiles_taps { (tiles, 1) } else { (1, tiles) };
        Axis {
            input: tiles * self.period(Side::Input),
            window: windows * self.period(Side::Filter),
            output: outputs * self.period(Side::Output),
            before: self.axis.input_dilation as isize - 1,
            ..self.axis
        }
    }

    /// The tiles that `cursor`'s box has of one tensor, and the first of its elements.
    pub fn tiles(&self, side: Side, cursor: &Cursor) -> (Tiles, usize) {
        let (size, period) = (self.size(side), self.period(side));
        if !self.is_cut(side) {
            return (Tiles { count: 1, size, advance: size, period }, 0);
        }
        let span = if self.tiles_taps { cursor.taps } else { cursor.outputs };
        let (advance, places) = (self.size(self.cut()), self.period(self.cut()));
        let tiles = Tiles { count: span.len / places, size, advance, period };
        (tiles, span.start / places * advance * period)
    }

    /// All that packed weights depend on.
    pub fn packing(&self) -> (usize, bool, usize, usize) {
        (self.dim, self.tiles_taps, self.outputs, self.period(Side::Filter))
    }

    /// What `cursor`'s box has of the caller's tensor.
    pub fn piece(&self, side: Side, cursor: &Cursor) -> Piece {
        let ((tiles, first), (lead, len)) = (self.tiles(side, cursor), self.extent(side));
        Piece::within(len, first as isize - lead, tiles.len())
    }
}
