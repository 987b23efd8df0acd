//! The safe description of a kernel's work and its bounds check.

use bytemuck::{Pod, Zeroable};

use super::Sink;
use crate::arch::{HOSTED, Math};
use crate::window::nonzero;

/// `count` evenly spaced places in two buffers at once.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Stretch {
    pub count: usize,
    pub steps: [usize; 2],
}

impl Stretch {
    pub const ONCE: Self = Self { count: 1, steps: [0, 0] };

    /// How far the last place is from the first in buffer `side`.
    pub(in crate::arch) fn length(&self, side: usize) -> Option<usize> {
        self.count.checked_sub(1)?.checked_mul(*self.steps.get(side)?)
    }

    /// The place `count` steps after `at`. Steps wrap, so they may be negative.
    #[inline(always)]
    pub fn stepped(&self, [a, b]: [usize; 2], count: usize) -> [usize; 2] {
        let [x, y] = self.steps;
        [a.wrapping_add(x.wrapping_mul(count)), b.wrapping_add(y.wrapping_mul(count))]
    }

    /// Checks that nested `loops`, from `start` on, stay within the `len` elements of buffer `side`.
    #[inline(always)]
    pub(in crate::arch) fn check(
        loops: &[Self],
        side: usize,
        start: usize,
        len: usize,
    ) -> Option<()> {
        let (mut first, mut last) = (start, start);
        for Self { count, steps } in loops {
            let step = *steps.get(side)? as isize;
            let length = count.checked_sub(1)?.checked_mul(step.unsigned_abs())?;
            match step < 0 {
                true => first = first.checked_sub(length)?,
                false => last = last.checked_add(length)?,
            }
        }
        (last < len).then_some(())
    }
}

/// What the products of a sheet are added to.
#[derive(Clone, Copy)]
pub enum Start<'a, Acc> {
    Zero,
    /// A value for each lane.
    Bias(&'a [Acc]),
    /// What the output holds.
    Output,
}

/// Outputs that all read the same taps: `lines` of `rows`, each with `lanes` contiguous lanes.
///
/// Lanes are read and written in whole registers, so every buffer needs room for that many. A
/// register with masks needs it only in the bias and the weights.
pub struct Sheet<'a, A: Math> {
    /// From the first output's first tap on.
    pub input: &'a [A::Inputs],
    /// From the first panel's first tap on.
    pub weights: &'a [A::Weights],
    pub output: Sink<'a, A::Acc>,
    pub start: Start<'a, A::Acc>,
    pub clamp: Option<[A::Acc; 2]>,
    /// Where each run of taps starts, in the input and in the weights.
    pub runs: &'a [[usize; 2]],
    /// The taps of one run, in the input and in the weights.
    pub taps: Stretch,
    /// In the input and in the output.
    pub rows: Stretch,
    /// In the input and in the output.
    pub lines: Stretch,
    pub lanes: usize,
    /// How far apart panels are in the weights. A microcontroller has only one.
    pub panel_step: usize,
    /// Whether the taps may be added in any order. Forward passes have one, so that they agree.
    pub any_order: bool,
    /// What a kernel that reads raw bytes takes off each.
    pub zero_point: i8,
}

impl<A: Math> Sheet<'_, A> {
    /// How many rows apart dilated taps are, if rows that far apart are enough to share their inputs.
    #[inline(always)]
    pub(super) fn phases(&self) -> Option<usize> {
        let (row, tap) = (self.rows.steps[0], self.taps.steps[0]);
        let phases = (tap > row && self.rows.count >= 6).then(|| tap.checked_div(row))??;
        (phases * row == tap && phases <= self.rows.count / 3).then_some(phases)
    }

    /// Every `period`th row from `first` on.
    pub(super) fn every(&mut self, first: usize, period: usize) -> Option<Sheet<'_, A>> {
        let Stretch { count, steps } = self.rows;
        Some(Sheet {
            input: self.input.get(first * steps[0]..).unwrap_or_default(),
            output: self.output.skip(first * steps[1], 0)?,
            rows: Stretch {
                count: (count - first).div_ceil(nonzero(period)),
                steps: steps.map(|step| step * period),
            },
            ..*self
        })
    }

    /// Up to `count` lanes from `first` on, which starts a panel.
    #[inline(always)]
    pub(in crate::arch) fn strip(
        &mut self,
        first: usize,
        count: usize,
        depthwise: bool,
    ) -> Option<Sheet<'_, A>> {
        Some(Sheet {
            input: self.input.get(if depthwise { first } else { 0 }..).unwrap_or_default(),
            weights: self.weights.get(first / A::PANEL * self.panel_step..).unwrap_or_default(),
            output: self.output.skip(first, first)?,
            start: match self.start {
                Start::Bias(bias) => Start::Bias(bias.get(first..)?),
                start => start,
            },
            lanes: count.min(self.lanes.checked_sub(first)?),
            ..*self
        })
    }

    /// Whether everything that tiles touch is inside its buffer. They read the bias and the weights
    /// of `lanes` lanes, and `touched` lanes of the input and the output.
    #[cfg_attr(target_os = "none", inline(never))]
    pub(in crate::arch) fn in_bounds(
        &self,
        [lanes, touched]: [usize; 2],
        depthwise: bool,
    ) -> Option<bool> {
        let (last_lane, last_touched) = (lanes.checked_sub(1)?, touched.checked_sub(1)?);
        let spread = |side| self.rows.length(side)?.checked_add(self.lines.length(side)?);
        let outputs = match self.output.rescaling() {
            // Only the real lanes are written, and there are no earlier sums to read.
            Some(rescaling) => {
                spread(1)?.checked_add(self.lanes)? <= rescaling.output.len()
                    && lanes <= rescaling.multipliers.len().min(rescaling.shifts.len())
                    && A::RESCALES
                    && !matches!(self.start, Start::Output)
            }
            None => spread(1)?.checked_add(last_touched)? < self.output.sums.len(),
        };
        let ends = outputs && !matches!(self.start, Start::Bias(bias) if bias.len() <= last_lane);
        if self.runs.is_empty() {
            return Some(ends);
        }
        let [input, weight] =
            (self.runs.iter()).fold([0, 0], |[a, b], &[x, w]| [x.max(a), w.max(b)]);
        let input = (input.checked_add(self.taps.length(0)?)?.checked_add(spread(0)?)?)
            .checked_add(if depthwise { last_touched } else { 0 })?;
        let weight = weight.checked_add(self.taps.length(1)?)?.checked_add(match HOSTED {
            true => {
                (last_lane / A::PANEL).checked_mul(self.panel_step)?.checked_add(A::PANEL - 1)?
            }
            false => last_lane,
        })?;
        Some(ends && input < self.input.len() && weight < self.weights.len())
    }
}
