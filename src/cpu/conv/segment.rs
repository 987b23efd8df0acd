//! Cuts the outputs of one axis into segments that read the same taps.
//!
//! Padding and the gaps of a dilated input are never read: a tap that would fall there is not part
//! of the segment. With input dilation, outputs fall into phases, each with its own share of the
//! taps; within a phase, a segment ends where a tap enters or leaves the input.

use bytemuck::{Pod, Zeroable};

use super::nest::{Side, Steps};
use crate::arch::HOSTED;
use crate::window::{Axis, clip, nonzero};

/// `len` consecutive indices from `start` on.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Span {
    pub start: usize,
    pub len: usize,
}

impl Span {
    /// At most `len` indices from `start` on, within `0..whole`.
    pub fn piece(start: usize, len: usize, whole: usize) -> Self {
        Self { start, len: len.min(whole.saturating_sub(start)) }
    }

    /// The `nth` of `count` spans that cover `0..whole` in multiples of `grain`. The longer ones are
    /// spread among the shorter, so that threads which take equally many have equal work.
    pub fn share(nth: usize, count: usize, whole: usize, grain: usize) -> Self {
        let grains = (whole / nonzero(grain)) as u128;
        let edge = |nth: usize| (nth as u128 * grains / nonzero(count) as u128) as usize * grain;
        Self { start: edge(nth), len: edge(nth + 1) - edge(nth) }
    }

    pub fn end(self) -> usize {
        self.start + self.len
    }

    /// Moves to the next [`piece`](Self::piece) of `0..whole`, or back to the first with `false`.
    pub fn advance(&mut self, len: usize, whole: usize) -> bool {
        let start = if self.end() < whole { self.end() } else { 0 };
        *self = Self::piece(start, len, whole);
        start > 0
    }
}

/// The part of a caller's tensor that a box has along one dim, and its room in a dense copy.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Piece {
    pub span: Span,
    /// The zeros before it.
    pub lead: usize,
    /// Its length with the zeros around it.
    pub room: usize,
}

impl Piece {
    /// The `room` indices from `first` on, of which those in `0..size` exist.
    pub fn within(size: usize, first: isize, room: usize) -> Self {
        let (start, end) = (clip(first, size), clip(first + room as isize, size));
        Self { span: Span { start, len: end - start }, lead: clip(-first, room), room }
    }
}

impl From<Span> for Piece {
    fn from(span: Span) -> Self {
        Self { span, lead: 0, room: span.len }
    }
}

/// Evenly spaced outputs or taps, and how far the input moves from each to the next.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Series {
    pub first: usize,
    pub count: usize,
    pub step: usize,
    pub input_step: usize,
}

/// Outputs that all read the same taps, which may be none.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Segment {
    pub outputs: Series,
    pub taps: Series,
    /// What the first output reads through the first tap.
    pub input: usize,
    /// The first output of this segment's phase.
    phase: usize,
}

/// Where the driver is along one dim.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Cursor {
    /// The outputs of the box.
    pub outputs: Span,
    /// The taps of the box.
    pub taps: Span,
    /// The steps in the buffers that the kernel is given, which may be copies in scratch.
    pub steps: Steps,
    pub segment: Segment,
    /// What the latest copy to or from scratch moved, and its step there.
    pub piece: Piece,
    pub dense_step: usize,
}

impl Cursor {
    /// What the box has of one tensor.
    #[cfg_attr(not(target_os = "none"), inline)]
    pub fn span(&self, side: Side, axis: &Axis) -> Span {
        match side {
            Side::Input => self.hull(axis),
            Side::Filter => self.taps,
            Side::Output => self.outputs,
        }
    }

    /// The inputs from the box's first tap to its last.
    fn hull(&self, axis: &Axis) -> Span {
        let Some(last_tap) = self.taps.end().checked_sub(1) else { return Span::zeroed() };
        let first_from = |position| ceil_div(clip(position, axis.span()), axis.input_dilation);
        let start = first_from(position(axis, self.outputs.start, self.taps.start));
        let end = first_from(position(axis, self.outputs.end() - 1, last_tap) + 1);
        Span { start, len: end - start }
    }

    /// Moves to the box's first segment.
    pub fn rewind(&mut self, axis: &Axis) {
        self.segment.phase = self.outputs.start;
        self.seek(axis, self.outputs.start);
    }

    /// Moves to the next segment, or back to the first with `false`.
    pub fn advance(&mut self, axis: &Axis) -> bool {
        let Segment { outputs, phase, .. } = self.segment;
        let next = outputs.first + outputs.count * outputs.step;
        if next < self.outputs.end() {
            self.seek(axis, next);
        } else if phase + 1 < self.outputs.end().min(self.outputs.start + outputs.step) {
            self.segment.phase += 1;
            self.seek(axis, phase + 1);
        } else {
            if outputs.first != self.outputs.start {
                self.rewind(axis);
            }
            return false;
        }
        true
    }

    /// Moves to the segment that starts at `output`.
    fn seek(&mut self, axis: &Axis, output: usize) {
        // Most dims have no border in most boxes.
        if HOSTED && axis.input_dilation == 1 && self.taps.len > 0 {
            let (first, last) = (
                position(axis, output, self.taps.start),
                position(axis, self.outputs.end() - 1, self.taps.end() - 1),
            );
            if first >= 0 && last < axis.input as isize {
                let outputs = series(output, self.outputs.end(), axis.stride, 1);
                let taps = series(self.taps.start, self.taps.end(), axis.dilation, 1);
                self.segment =
                    Segment { outputs, taps, input: first as usize, phase: self.segment.phase };
                return;
            }
        }
        let gap = nonzero(axis.input_dilation);
        let mut outputs = series(output, self.outputs.end(), axis.stride, gap);
        let mut taps = series(self.taps.start, self.taps.end(), axis.dilation, gap);
        let mut input = position(axis, output, taps.first);
        if gap > 1 {
            // The first tap that lands on an input rather than in a gap.
            let candidates = taps.first..self.taps.end().min(taps.first + taps.step);
            let lands =
                |&tap: &usize| position(axis, output, tap).unsigned_abs().is_multiple_of(gap);
            let first = candidates.into_iter().find(lands).unwrap_or(self.taps.end());
            taps = series(first, self.taps.end(), axis.dilation, gap);
            if taps.count > 0 {
                let position = position(axis, output, first);
                input = (position.unsigned_abs() / gap) as isize * position.signum();
            }
        }

        // How many taps lie before the input starts, and before it ends.
        let taps_before =
            |edge: isize| ceil_div(clip(edge - input, usize::MAX), taps.input_step).min(taps.count);
        let (skipped, reached) = (taps_before(0), taps_before(axis.input as isize));
        for (edge, before) in [(0, skipped), (axis.input as isize, reached)] {
            if let Some(nearest) = before.checked_sub(1) {
                let distance = (edge - input) as usize - nearest * taps.input_step;
                outputs.count = outputs.count.min(ceil_div(distance, outputs.input_step));
            }
        }
        let input = (input as usize).wrapping_add(skipped * taps.input_step);
        let taps =
            Series { first: taps.first + skipped * taps.step, count: reached - skipped, ..taps };
        self.segment = Segment { outputs, taps, input, phase: self.segment.phase };
    }
}

/// The start and the end of the taps that fall on padding for no output.
pub fn shared_taps(axis: &Axis) -> [usize; 2] {
    let room = axis.span() as isize - position(axis, axis.output.saturating_sub(1), 0);
    [axis.before, room].map(|distance| ceil_div(clip(distance, usize::MAX), axis.dilation))
}

/// Where `tap` of `output` lies in the dilated input.
pub fn position(axis: &Axis, output: usize, tap: usize) -> isize {
    (output * axis.stride + tap * axis.dilation) as isize - axis.before
}

/// Those of the points `first..end`, `distance` apart, that lie a multiple of `gap` from the first.
fn series(first: usize, end: usize, distance: usize, gap: usize) -> Series {
    if gap == 1 {
        return Series { first, count: end - first, step: 1, input_step: distance };
    }
    let (mut common, mut rest) = (gap, distance);
    while rest > 0 {
        (common, rest) = (rest, common % rest);
    }
    let step = gap / nonzero(common);
    Series {
        first,
        count: ceil_div(end - first, step),
        step,
        input_step: distance / nonzero(common),
    }
}

/// Most divisors here are 1, and a division is slow or missing on a microcontroller.
fn ceil_div(value: usize, divisor: usize) -> usize {
    if divisor <= 1 { value } else { value.div_ceil(divisor) }
}
