//! Where the driver is: which box it works on, and how that box lies in the kernel's buffers.

use super::nest::{Dim, Nest, Side, Steps};
use super::pack::panel;
use super::region::Region;
use super::segment::{Cursor, Piece, Span};
use crate::arch::{HOSTED, Math, Word};
use crate::conv::ConvElement;
use crate::cpu::scratch::Scratch;
use crate::cpu::walk::{Loop, Walk};
use crate::window::nonzero;

pub struct Place<'s> {
    pub nest: &'s Nest,
    /// One for each dim.
    pub cursors: &'s mut [Cursor],
    /// Where index 0 of every dim would be in the kernel's buffers.
    pub origin: Steps,
    /// How long each of the kernel's buffers is: for the weights the step between panels, and with
    /// Winograd's algorithm one component.
    pub lens: Steps,
    pub region: Region,
    pub loops: &'s mut [Loop],
    pub runs: &'s mut [[usize; 2]],
    /// For a copy that takes more than one pass.
    pub spare: &'s mut [Word],
}

impl<'s> Place<'s> {
    /// The first box of taps, on weights that are packed whole.
    pub fn take<T: ConvElement>(nest: &'s Nest, scratch: &mut Scratch<'s>) -> Option<Self> {
        let (cursors, loops) = (scratch.take(nest.dims.len())?, scratch.take(nest.dims.len() + 1)?);
        let mut place = Self::whole(nest, cursors, loops);
        place.lay_out_kernel(Side::Filter, panel::<T>(nest.lanes.count));
        for (cursor, dim) in place.cursors.iter_mut().zip(&nest.dims) {
            cursor.taps = Span::piece(0, dim.taps, dim.axis.window);
        }
        (place.runs, place.spare) = (scratch.take(nest.room.runs)?, scratch.take(nest.room.spare)?);
        Some(place)
    }

    /// A box with every tap.
    pub fn whole(nest: &'s Nest, cursors: &'s mut [Cursor], loops: &'s mut [Loop]) -> Self {
        for (cursor, dim) in cursors.iter_mut().zip(&nest.dims) {
            cursor.taps = Span { start: 0, len: dim.axis.window };
        }
        Self {
            nest,
            cursors,
            origin: Steps::ZERO,
            lens: Steps::ZERO,
            region: bytemuck::Zeroable::zeroed(),
            loops,
            runs: &mut [],
            spare: &mut [],
        }
    }

    /// Moves to the box of outputs with this number.
    pub fn select_outputs(&mut self, mut index: usize) {
        let dims = self.cursors.iter_mut().zip(&self.nest.dims);
        for (place, (cursor, dim)) in dims.enumerate().rev() {
            let (mut nth, mut boxes) = (0, 1);
            if index > 0 || HOSTED && dim.outputs < dim.axis.output {
                boxes = nonzero(dim.boxes());
                (index, nth) = (index / boxes, index % boxes);
            }
            cursor.outputs = match HOSTED && boxes > 1 {
                true => {
                    Span::share(nth, boxes, dim.axis.output, self.nest.grain(place, Side::Output))
                }
                false => Span::piece(nth * dim.outputs, dim.outputs, dim.axis.output),
            };
        }
    }

    /// Moves to the next box of taps, or back to the first with `false`.
    #[inline(never)]
    pub fn next_taps(&mut self) -> bool {
        self.advance(|cursor, dim| cursor.taps.advance(dim.taps, dim.axis.window))
    }

    pub fn at_first_taps(&self) -> bool {
        self.cursors.iter().all(|cursor| cursor.taps.start == 0)
    }

    pub fn at_last_taps(&self) -> bool {
        self.cursors
            .iter()
            .zip(&self.nest.dims)
            .all(|(cursor, dim)| cursor.taps.end() == dim.axis.window)
    }

    /// Turns an odometer whose digits `next` advances, and returns `false` once it has gone round.
    #[inline(always)]
    pub fn advance(&mut self, next: impl Fn(&mut Cursor, &Dim) -> bool) -> bool {
        self.cursors.iter_mut().zip(&self.nest.dims).rev().any(|(cursor, dim)| next(cursor, dim))
    }

    /// Has the kernel work on one of the caller's tensors, from its `origin` on.
    pub fn use_tensor(&mut self, side: Side, origin: Steps) {
        *self.origin.of(side) = origin.get(side);
        for (cursor, dim) in self.cursors.iter_mut().zip(&self.nest.dims) {
            *cursor.steps.of(side) = dim.steps.get(side);
        }
    }

    /// Lays the box of one of the kernel's buffers out densely, with `innermost` elements at each
    /// place.
    pub fn lay_out_kernel(&mut self, side: Side, innermost: usize) {
        let (mut origin, mut len) = (0_usize, innermost);
        for (cursor, dim) in self.cursors.iter_mut().zip(&self.nest.dims).rev() {
            let span = cursor.span(side, &dim.axis);
            *cursor.steps.of(side) = len;
            (origin, len) = (origin.wrapping_sub(span.start.wrapping_mul(len)), len * span.len);
        }
        (*self.origin.of(side), *self.lens.of(side)) =
            (origin, self.nest.component_step(len, f32::PANEL));
    }

    /// The loops that copy the box between the caller's tensor, where it has this `origin`, and a
    /// dense buffer with `innermost` elements at each place.
    ///
    /// Of each bundle of taps they take the one numbered `part`, or with `None` all.
    pub fn copying(
        &mut self,
        side: Side,
        origin: usize,
        innermost: usize,
        part: Option<usize>,
    ) -> Option<Copying<'_>> {
        let nest = self.nest;
        let (mut len, mut ragged) = (innermost, false);
        for (index, cursor) in self.cursors.iter_mut().enumerate().rev() {
            let piece = nest.piece(index, side, cursor)?;
            (cursor.piece, cursor.dense_step) = (piece, len);
            (len, ragged) = (len * piece.room, ragged || piece.room > piece.span.len);
        }

        let bundled = match side {
            Side::Input => !nest.depthwise,
            Side::Filter => true,
            Side::Output => false,
        } && HOSTED
            && nest.depth > 1;
        let (mut at, mut walk) = ([origin, 0], Walk::new(self.loops));
        for (index, (cursor, dim)) in self.cursors.iter().zip(&nest.dims).enumerate() {
            let (mut span, mut step) = (cursor.piece.span, cursor.dense_step);
            let mut source_step = dim.steps.get(side);
            at[1] += cursor.piece.lead * step;
            if bundled && index + 1 == nest.dims.len() {
                let start = span.start * nest.depth + part.unwrap_or(0);
                let taps = nest.unbundled.min(span.end() * nest.depth).saturating_sub(start);
                at[0] = at[0].wrapping_add(start.wrapping_mul(source_step));
                span = Span { start: 0, len: taps };
                match part {
                    Some(_) => {
                        (span.len, source_step) =
                            (taps.div_ceil(nest.depth), source_step.wrapping_mul(nest.depth))
                    }
                    None => step = 1,
                }
            }
            at[0] = at[0].wrapping_add(span.start.wrapping_mul(source_step));
            walk.push(span.len, [source_step, step])?;
        }
        Some(Copying { walk, at, len, ragged })
    }
}

impl Nest {
    /// What `cursor`'s box has of one of the caller's tensors along dim `index`.
    #[inline(always)]
    pub fn piece(&self, index: usize, side: Side, cursor: &Cursor) -> Option<Piece> {
        let dim = self.dims.get(index)?;
        Some(match (self.fold_of(index), dim.margin(), side) {
            (Some(fold), ..) => fold.piece(side, cursor),
            (_, Some(margin), Side::Input) => margin.piece(cursor.span(side, &dim.axis)),
            _ => cursor.span(side, &dim.axis).into(),
        })
    }
}

/// The loops of a copy, with the caller's tensor first and the dense buffer second.
pub struct Copying<'a> {
    pub walk: Walk<'a>,
    pub at: [usize; 2],
    /// The length of the dense buffer.
    pub len: usize,
    /// Whether the copy leaves gaps in the dense buffer.
    pub ragged: bool,
}
