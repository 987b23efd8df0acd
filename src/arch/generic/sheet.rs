//! The safe description of a kernel's work, its bounds check, and its division into tiles.

use bytemuck::{Pod, Zeroable};

use super::tile::{self, Reading, SHARED_ROWS, Series};
use super::{Register, Routine, Sink};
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
    pub(in crate::arch) fn check(loops: &[Self], side: usize, start: usize, len: usize) -> Option<()> {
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
    fn phases(&self) -> Option<usize> {
        let (row, tap) = (self.rows.steps[0], self.taps.steps[0]);
        let phases = (tap > row && self.rows.count >= 6).then(|| tap.checked_div(row))??;
        (phases * row == tap && phases <= self.rows.count / 3).then_some(phases)
    }

    /// Every `period`th row from `first` on.
    fn every(&mut self, first: usize, period: usize) -> Option<Sheet<'_, A>> {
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
    pub(in crate::arch) fn strip(&mut self, first: usize, count: usize, depthwise: bool) -> Option<Sheet<'_, A>> {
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
    pub(in crate::arch) fn in_bounds(&self, [lanes, touched]: [usize; 2], depthwise: bool) -> Option<bool> {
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

/// Computes a sheet, or returns `None` if it reaches outside a buffer.
pub struct Multiplying<'a, 's, A: Math, const DEPTHWISE: bool>(pub &'a mut Sheet<'s, A>);

impl<A: Math, const DEPTHWISE: bool> Routine<A> for Multiplying<'_, '_, A, DEPTHWISE> {
    #[inline(always)]
    unsafe fn run<V: Register<A>>(self) -> Option<()> {
        // SAFETY: the caller has the instruction set.
        unsafe { multiply::<A, V, DEPTHWISE>(self.0) }
    }
}

/// # Safety
///
/// The processor has `V`'s instruction set.
unsafe fn multiply<A: Math, V: Register<A>, const DEPTHWISE: bool>(
    sheet: &mut Sheet<'_, A>,
) -> Option<()> {
    if const { HOSTED && DEPTHWISE }
        && let Some(phases) = sheet.phases()
    {
        // SAFETY: the caller has the instruction set.
        return (0..phases).try_for_each(|phase| unsafe {
            multiply::<A, V, DEPTHWISE>(&mut sheet.every(phase, phases)?)
        });
    }
    let (vectors, whole) = (sheet.lanes.div_ceil(V::LANES), sheet.lanes / V::LANES * V::LANES);
    if const { V::MASKS && DEPTHWISE } && vectors > 1 && whole < sheet.lanes {
        // Only the tiles that are one register wide have masks.
        // SAFETY: the caller has the instruction set.
        return [0, whole].into_iter().try_for_each(|first| unsafe {
            multiply::<A, V, DEPTHWISE>(&mut sheet.strip(first, whole, true)?)
        });
    }
    let lanes = vectors.checked_mul(V::LANES)?;
    sheet.in_bounds([lanes, if V::MASKS { sheet.lanes } else { lanes }], DEPTHWISE)?.then_some(())?;
    let Sheet { rows, lines, taps, .. } = *sheet;
    if const { A::SHARES_INPUTS && !DEPTHWISE }
        && vectors == 1
        && rows.steps[0] == taps.steps[0]
        && rows.count >= SHARED_ROWS
    {
        let (input, count) = (sheet.input.as_ptr(), rows.count / SHARED_ROWS);
        let series = Series { input, output: 0, lane: 0, count, across: false, repeats: [lines; _], run_steps: [None; _] };
        // SAFETY: the tiles are the first rows of the sheet, and `in_bounds` has passed for it.
        unsafe { tile::shared::<A, V>()(sheet, &series) };
        if rows.count == count * SHARED_ROWS {
            return Some(());
        }
        // SAFETY: the caller has the instruction set.
        return unsafe { multiply::<A, V, DEPTHWISE>(&mut sheet.every(count * SHARED_ROWS, 1)?) };
    }
    let sheet = &*sheet;
    let reading = Reading::new(DEPTHWISE, rows.steps[0], taps.steps[0]);
    let run_steps = [if const { HOSTED && DEPTHWISE } { tile::run_steps(sheet) } else { None }; _];

    // This is for the gradient of a 3×3 filter, which then reads each of its tensors once.
    if const { HOSTED && DEPTHWISE && A::FLOAT }
        && [rows.count, lines.count] == [3, 3]
        && taps.count > 3
        && let Some(tiles) = tile::stacked::<A, V>(reading)
    {
        for lane in (0..vectors).map(|vector| vector * V::LANES) {
            let (input, repeats) = (sheet.input.as_ptr(), [Stretch::ONCE; _]);
            let series =
                Series { input, output: 0, lane, count: 1, across: false, repeats, run_steps };
            // SAFETY: the tiles cover the sheet once, and `in_bounds` has passed for it.
            unsafe { tiles(sheet, &series) };
        }
        return Some(());
    }

    let mut wide = match rows.count {
        ..=2 => const { tile::most_vectors::<A, V>(DEPTHWISE, 2) },
        _ => const { tile::most_vectors::<A, V>(DEPTHWISE, 3) },
    };
    if const { HOSTED && V::LANES == A::PANEL } {
        // A narrow strip at the end would make little of each input.
        wide = vectors.div_ceil(nonzero(vectors.div_ceil(wide)));
    } else if HOSTED {
        wide = wide.min(vectors.next_power_of_two());
    }

    // Tiles of even height: a short one at the end could not hide the multiply-add's latency.
    let tallest = const { tile::most_rows::<A, V>(DEPTHWISE) };
    let tiles = rows.count.div_ceil(nonzero(*tallest.get(if HOSTED { wide - 1 } else { 0 })?));
    let height = rows.count.div_ceil(nonzero(tiles));
    let tall = rows.count - tiles * height.saturating_sub(1);
    let short = height.saturating_sub(1);
    let bands =
        || {
            (0..2).map(move |band| {
                if band == 0 { (0, height, tall) } else { (tall * height, short, tiles - tall) }
            })
        };

    let run = |[line, row, vector]: [usize; 3],
               [height, width]: [usize; 2],
               count,
               across,
               repeats: Stretch| {
        let at = |side: usize| {
            line.wrapping_mul(lines.steps[side]).wrapping_add(row.wrapping_mul(rows.steps[side]))
        };
        let (input, output) =
            (sheet.input.as_ptr().wrapping_add(at(0)), at(1));
        if count > 0 && repeats.count > 0 {
            let series = Series {
                input,
                output,
                lane: vector * V::LANES,
                count,
                across,
                repeats: [repeats; _],
                run_steps,
            };
            // SAFETY: the loops below cover the sheet once, and `in_bounds` has passed for it.
            unsafe { tile::pick::<A, V, DEPTHWISE>(height, width, reading)(sheet, &series) };
        }
    };

    // Going across all the lanes touches the input and the output in memory order. Going down
    // keeps one strip of weights in the cache, which matters when they do not all fit.
    let (strips, rest) = (vectors / nonzero(wide), vectors % nonzero(wide));
    let weight_bytes =
        (taps.count * sheet.runs.len()).saturating_mul(sheet.lanes * size_of::<A::Weights>());
    // Whole cache lines of a depthwise strip stay too, for the next line of outputs to read again.
    let line_bytes =
        (rows.count * sheet.runs.len()).saturating_mul(sheet.lanes * size_of::<A::Inputs>());
    let rereads = DEPTHWISE && V::LANES == A::PANEL && lines.count > 1 && line_bytes > 40 << 10;
    if HOSTED
        && !rereads
        && (wide * V::LANES).is_multiple_of(A::PANEL)
        && strips >= 3
        && weight_bytes <= 24 << 10
    {
        for line in 0..lines.count {
            for (first, height, count) in bands() {
                let down =
                    Stretch { count, steps: rows.steps.map(|step| step.wrapping_mul(height)) };
                run([line, first, 0], [height, wide], strips, true, down);
                run([line, first, vectors - rest], [height, rest], rest.min(1), true, down);
            }
        }
        return Some(());
    }
    for vector in (0..vectors.div_ceil(nonzero(wide))).map(|strip| strip * wide) {
        for line in 0..if HOSTED { 1 } else { lines.count } {
            for (row, height, count) in bands() {
                let repeats = if HOSTED { lines } else { Stretch::ONCE };
                run(
                    [line, row, vector],
                    [height, (vectors - vector).min(wide)],
                    count,
                    false,
                    repeats,
                );
            }
        }
    }
    Some(())
}
