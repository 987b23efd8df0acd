//! Cuts one axis of the written tensor into runs of indices that have the same taps.
//!
//! Going forward, a written index is a window and its taps are the inputs that it holds. Going
//! backward, a written index is an input and its taps are the windows that hold it. Near the ends
//! of the axis, taps are missing. In the *interior* the pattern repeats: one window further on is
//! one output and `stride` inputs further on.

use core::ops::Range;

use crate::arch::HOSTED;
use crate::window::{Axis, nonzero};

/// Which way data flows through the windows.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Direction {
    /// From a tensor shaped like the input to one shaped like the output.
    Forward,
    /// From a tensor shaped like the output to one shaped like the input.
    Backward,
}

/// `width` neighbouring indices with the very same taps, repeated over `periods` windows.
#[derive(Clone, Copy)]
pub(super) struct Run {
    pub start: usize,
    pub width: usize,
    pub periods: usize,
    /// Where the first period ends. Runs up to there share their `periods`.
    period_end: usize,
    pub first_tap: usize,
    pub taps: usize,
}

impl Run {
    /// The whole of an axis of one element.
    pub const SINGLE: Self =
        Self { start: 0, width: 1, periods: 1, period_end: 1, first_tap: 0, taps: 1 };
}

/// How long a run may be: it spans about `tile` elements of the input at most.
#[derive(Clone, Copy)]
pub(super) struct Limit {
    pub tile: usize,
    pub input_step: usize,
}

/// An axis with neither end empty, and the way that it is walked.
#[derive(Clone, Copy)]
pub(super) struct Track<'a> {
    pub axis: &'a Axis,
    pub direction: Direction,
}

impl Track<'_> {
    #[inline]
    pub fn first_run(self, limit: Limit) -> Run {
        let &Axis { input, window, output, .. } = self.axis;
        if window == 1 && output == input && input * limit.input_step <= limit.tile {
            return Run { periods: input, ..Run::SINGLE };
        }
        self.period_at(0, limit)
    }

    /// Moves to the next run. After the last, it goes back to the first and returns `false`.
    #[inline]
    pub fn advance(self, run: &mut Run, limit: Limit) -> bool {
        let Run { start, width, periods, period_end, .. } = *run;
        if start + width < period_end {
            *run = self.run_at(start + width, periods, period_end);
            return true;
        }
        let next = self.end_of(run);
        let more = next < self.lens()[1];
        if more || start > 0 {
            *run = self.period_at(if more { next } else { 0 }, limit);
        }
        more
    }

    /// How many windows from `start` on have the same taps, and then [its inputs](Self::inputs_of).
    #[inline]
    pub fn windows_from(self, start: usize) -> (usize, (usize, usize)) {
        let (axis, stride) = (self.axis, self.stride());
        let first_tap = (start * stride).wrapping_sub(axis.before as usize);
        match axis.input.checked_sub(first_tap).and_then(|rest| rest.checked_sub(axis.reach())) {
            Some(slack) => (slack / stride + 1, (first_tap, axis.window)),
            None => (1, self.inputs_of(start)),
        }
    }

    /// The first of the runs whose periods hold `index`, and where those periods end.
    pub fn seek(self, index: usize, limit: Limit) -> (Run, usize) {
        let mut run = self.first_run(limit);
        while self.end_of(&run) <= index {
            run = self.period_at(self.end_of(&run), limit);
        }
        (run, self.end_of(&run))
    }

    /// Where the last period of `run` ends.
    #[inline(always)]
    fn end_of(self, run: &Run) -> usize {
        run.period_end + (run.periods - 1) * self.period()[1]
    }

    /// Takes a pair for the input and the output to one for what is read and what is written.
    #[inline]
    pub fn orient(self, [input, output]: [usize; 2]) -> [usize; 2] {
        if self.direction == Direction::Forward { [input, output] } else { [output, input] }
    }

    /// The indices read and written from one window to the next.
    #[inline]
    pub fn period(self) -> [usize; 2] {
        self.orient([self.stride(), 1])
    }

    /// The distance between neighbouring taps, in indices.
    #[inline]
    pub fn spacing(self) -> usize {
        let dilation = self.axis.dilation;
        if self.direction == Direction::Forward || dilation == 1 {
            return dilation;
        }
        dilation / nonzero(gcd(self.stride(), dilation))
    }

    /// What this axis adds to the divisor of an average: the size of the run's window going
    /// forward, or of the window that is its tap number `tap` going backward.
    #[inline]
    pub fn window_size(self, run: &Run, tap: usize, count_padding: bool) -> usize {
        let axis = self.axis;
        let window = match self.direction {
            _ if axis.window == 1 => return 1,
            Direction::Forward if !count_padding => return run.taps,
            Direction::Forward => run.start,
            Direction::Backward => run.first_tap + tap * self.spacing(),
        };
        if count_padding { self.padded_size(window) } else { self.inputs_of(window).1 }
    }

    /// The taps of `window` that lie in the input or its padding.
    #[inline]
    pub fn padded_size(self, window: usize) -> usize {
        let axis = self.axis;
        self.taps_before(window, axis.input + (axis.before + axis.after) as usize)
    }

    /// A lone window's stride may be any size, and has no effect.
    #[inline]
    fn stride(self) -> usize {
        nonzero(if self.axis.output > 1 { self.axis.stride } else { 1 })
    }

    #[inline]
    fn lens(self) -> [usize; 2] {
        self.orient([self.axis.input, self.axis.output])
    }

    /// The written indices whose windows all lie inside the input.
    #[inline]
    fn interior(self) -> Range<usize> {
        let (axis, stride) = (self.axis, self.stride());
        let (before, reach) = (axis.before as usize, axis.reach());
        let first = divide(before + stride - 1, stride);
        let end = match (axis.input + before).checked_sub(reach) {
            Some(slack) if slack >= (axis.output - 1) * stride => axis.output,
            Some(slack) => divide(slack, stride) + 1,
            None => 0,
        };
        if self.direction == Direction::Forward {
            return first..end;
        }
        // A lone window has no pattern to repeat.
        if HOSTED && axis.output == 1 {
            return 0..0;
        }
        let start = (first * stride + reach).saturating_sub(stride + before);
        start.min(axis.input)..(end * stride).saturating_sub(before).min(axis.input)
    }

    /// The first run of the period that begins at `start`.
    fn period_at(self, start: usize, Limit { tile, input_step }: Limit) -> Run {
        let ([_, period], interior) = (self.period(), self.interior());
        let left = if interior.contains(&start) { interior.end - start } else { 0 };
        let (periods, period_end) = match divide(left, period) {
            0 if self.direction == Direction::Forward => (1, start + 1),
            0 if start < interior.start => (1, interior.start),
            0 => (1, self.axis.input),
            periods if self.axis.input * input_step <= tile => (periods, start + period),
            periods => {
                let most = divide(tile, self.stride().saturating_mul(input_step));
                (periods.min(nonzero(most)), start + period)
            }
        };
        self.run_at(start, periods, period_end)
    }

    #[inline]
    fn run_at(self, start: usize, periods: usize, period_end: usize) -> Run {
        let ((first_tap, taps), width) = match self.direction {
            Direction::Forward => (self.inputs_of(start), 1),
            Direction::Backward => self.windows_of(start),
        };
        Run { start, width: width.min(period_end - start), periods, period_end, first_tap, taps }
    }

    /// How many taps of `window` lie before `position` of the padded axis.
    #[inline]
    fn taps_before(self, window: usize, position: usize) -> usize {
        let distance = position.saturating_sub(window * self.stride());
        let dilation = self.axis.dilation;
        (if dilation > 1 { distance.div_ceil(dilation) } else { distance }).min(self.axis.window)
    }

    /// The first input that `window` holds, and how many it holds.
    #[inline]
    pub fn inputs_of(self, window: usize) -> (usize, usize) {
        let (axis, before) = (self.axis, self.axis.before as usize);
        let first = self.taps_before(window, before);
        let end = self.taps_before(window, before + axis.input);
        (window * self.stride() + first * axis.dilation - before, end - first)
    }

    /// The first window that holds `input` and how many do; then how many inputs from this one on
    /// are known to have the same windows.
    fn windows_of(self, input: usize) -> ((usize, usize), usize) {
        let (axis, stride) = (self.axis, self.stride());
        let (position, reach) = (input + axis.before as usize, axis.reach());
        let end = axis.output.min(divide(position, stride) + 1);
        let mut first = divide((position + stride).saturating_sub(reach), stride).min(end);
        if axis.dilation > 1 {
            while first < end {
                match (position - first * stride) % axis.dilation {
                    0 => return ((first, (end - first).div_ceil(nonzero(self.spacing()))), 1),
                    miss => first += miss.div_ceil(stride),
                }
            }
            return ((0, 0), 1);
        }
        let next_opens = if end < axis.output { end * stride } else { usize::MAX };
        let first_closes = if first < end { first * stride + reach } else { usize::MAX };
        ((first, end - first), next_opens.min(first_closes) - position)
    }
}

/// Most divisions here are trivial, and a divider takes longer than a small patch.
#[inline]
fn divide(number: usize, divisor: usize) -> usize {
    match divisor {
        0..=2 => number >> (divisor / 2),
        _ if number < divisor => 0,
        _ => number / divisor,
    }
}

fn gcd(mut a: usize, mut b: usize) -> usize {
    while b > 0 {
        (a, b) = (b, a % b);
    }
    a
}
