//! Dot products of four raw bytes, which some processors add to a sum in one instruction.
//!
//! An input less its zero point does not fit in a byte, so the zero point's share is taken off the
//! sum instead: `Σ (x − z)·w = Σ x·w − Σ z·w`. Either sum may overflow, but both wrap, and packing
//! has checked that their difference fits. Packed weights have the share of a whole window ready.

use super::generic::{Lanes, Register, SHARED_ROWS};
use super::native::{self, DotInput};
use super::{Math, Multiply, Sheet, Simd, Start, Stretch};
use crate::window::nonzero;

/// The multiply-add of dense `i8` layers, where the processor has it.
pub enum Dot {}

impl Math for Dot {
    type Input = DotInput;
    type Weight = i8;
    type Inputs = [DotInput; 4];
    type Weights = [i8; 4];
    type Acc = i32;
    type Portable = Lanes<Self, 4>;

    const DENSE: Multiply<Self> = Self::multiply_less;
    /// A depthwise layer has no four features to bundle.
    const DEPTHWISE: Multiply<Self> = |_, _| None;
    const DENSE_ONLY: bool = true;
    const BIASES: usize = 2;
    const RESCALES: bool = native::RESCALES;
    const SHARES_INPUTS: bool =
        Self::EXISTS && size_of::<native::DotRegister>() == Self::PANEL * size_of::<i32>();

    #[inline]
    fn fit(simd: Simd, _: usize) -> (Simd, usize) {
        (simd, <native::DotRegister as Register<Self>>::LANES)
    }

    #[inline(always)]
    fn add(a: i32, b: i32) -> i32 {
        a.wrapping_add(b)
    }

    #[inline(always)]
    fn multiply(inputs: Self::Inputs, weights: Self::Weights) -> i32 {
        inputs.iter().zip(&weights).map(|(&x, &w)| i32::from(x) * i32::from(w)).sum()
    }
}

/// How many lanes get their share at a time. The kernel then finds their weights in the cache.
const STRIP: usize = 4 * Dot::PANEL;

impl Dot {
    /// Whether some processor of this target has the instruction.
    pub const EXISTS: bool = native::DOT.is_some();

    /// The zero point that has no share.
    pub const NEUTRAL: i8 = if DotInput::MIN == 0 { i8::MIN } else { 0 };

    /// What a layer costs, as a share of what it costs in [`Pairs`](super::Pairs).
    pub const SHARE_OF_PAIRS: f32 = native::DOT_COST;

    #[inline]
    pub fn runs_on(simd: Simd) -> bool {
        Some(simd.0) == native::DOT
    }

    /// `value` as the instruction takes it: 128 more, if that is unsigned.
    #[inline(always)]
    pub const fn input(value: i8) -> DotInput {
        value.wrapping_sub(Self::NEUTRAL) as DotInput
    }

    /// Writes `centred`: each lane's `bias` less the share of all its `window` taps. The buffers are
    /// the bytes of packed panels.
    pub const fn centre(
        zero_point: i8,
        window: usize,
        [mut weights, mut bias]: [&[u8]; 2],
        mut centred: &mut [u8],
    ) {
        const TAP: usize = Dot::PANEL * Dot::DEPTH;
        while let Some((panel, rest)) = centred.split_first_chunk_mut::<TAP>() {
            let mut sums = [0_i32; Self::PANEL];
            const_for!(_tap in 0..window => {
                let Some((tap, rest)) = weights.split_first_chunk::<TAP>() else { return };
                const_for!(lane in 0..Self::PANEL => {
                    let [a, b, c, d] = tap.as_chunks().0[lane];
                    sums[lane] = sums[lane].wrapping_add(a as i8 as i32 + b as i8 as i32 + c as i8 as i32 + d as i8 as i32);
                });
                weights = rest;
            });
            const_for!(lane in 0..Self::PANEL => {
                let Some((own, rest)) = bias.split_first_chunk() else { return };
                let share = sums[lane].wrapping_mul(Self::input(zero_point) as i32);
                panel.as_chunks_mut().0[lane] = i32::from_ne_bytes(*own).wrapping_sub(share).to_ne_bytes();
                bias = rest;
            });
            centred = rest;
        }
    }

    /// Computes `sheet` as if its zero point had been taken off each input.
    fn multiply_less(simd: Simd, sheet: &mut Sheet<'_, Self>) -> Option<()> {
        let zero_point = Self::input(sheet.zero_point);
        if zero_point == 0 || sheet.runs.is_empty() {
            return multiply(simd, sheet);
        }
        // A narrow strip at the end would make little of each input.
        let strips = sheet.lanes.div_ceil(STRIP);
        let width = sheet.lanes.div_ceil(nonzero(strips)).next_multiple_of(Self::PANEL);
        for first in (0..strips).map(|strip| strip * width) {
            let mut offsets = [0; STRIP];
            let mut strip = sheet.strip(first, width, false)?;
            let share = share(simd, zero_point, &strip)?;
            if let Start::Output = strip.start {
                subtract_from_rows(&mut strip, &share)?;
            } else {
                if let Start::Bias(bias) = strip.start {
                    offsets.iter_mut().zip(bias).for_each(|(offset, &bias)| *offset = bias);
                }
                subtract(&mut offsets, &share);
                strip.start = Start::Bias(&offsets);
            }
            multiply(simd, &mut strip)?;
        }
        Some(())
    }
}

/// Runs the kernel. With one register of lanes it would load an input for each product, which is
/// slower than to multiply. So runs over neighbouring pixels are cut into one for each bundle of
/// features, whose inputs the rows share. Integers may be added in any order.
fn multiply(simd: Simd, sheet: &mut Sheet<'_, Dot>) -> Option<()> {
    const MOST_RUNS: usize = 48;
    let (Stretch { count, steps: [input_step, weight_step] }, bundles) =
        (sheet.taps, sheet.rows.steps[0]);
    let runs = sheet.runs.len().saturating_mul(bundles);
    let narrow = Dot::SHARES_INPUTS && sheet.lanes <= Dot::PANEL && sheet.rows.count >= SHARED_ROWS;
    if !(narrow
        && input_step == 1
        && runs <= MOST_RUNS
        && bundles < count
        && count.is_multiple_of(bundles))
    {
        return native::dot(simd, sheet);
    }
    let mut starts = [[0; 2]; MOST_RUNS];
    for (starts, &[input, weights]) in starts.chunks_exact_mut(nonzero(bundles)).zip(sheet.runs) {
        for (bundle, start) in starts.iter_mut().enumerate() {
            *start = [input + bundle, weights + bundle * weight_step];
        }
    }
    let taps = Stretch { count: count / nonzero(bundles), steps: [bundles, bundles * weight_step] };
    native::dot(
        simd,
        &mut Sheet { runs: starts.get(..runs)?, taps, output: sheet.output.skip(0, 0)?, ..*sheet },
    )
}

/// The sums of one output whose every input is `zero_point`. Padding is skipped and not read, so
/// they depend on the sheet's taps.
fn share(simd: Simd, zero_point: DotInput, sheet: &Sheet<'_, Dot>) -> Option<[i32; STRIP]> {
    const BATCH: usize = 8;
    let mut share = [0; STRIP];
    for batch in sheet.runs.chunks(BATCH) {
        let mut runs = [[0; 2]; BATCH];
        runs.iter_mut().zip(batch).for_each(|(run, &[_, weights])| *run = [0, weights]);
        let mut row = Sheet {
            input: &[[zero_point; 4]],
            output: share.as_mut_slice().into(),
            start: Start::Output,
            runs: runs.get(..batch.len())?,
            taps: Stretch { count: sheet.taps.count, steps: [0, sheet.taps.steps[1]] },
            rows: Stretch::ONCE,
            lines: Stretch::ONCE,
            ..*sheet
        };
        native::dot(simd, &mut row)?;
    }
    Some(share)
}

fn subtract_from_rows(sheet: &mut Sheet<'_, Dot>, share: &[i32]) -> Option<()> {
    let Sheet { rows, lines, lanes, .. } = *sheet;
    for line in 0..lines.count {
        for row in 0..rows.count {
            subtract(
                sheet.output.sums.slice(line * lines.steps[1] + row * rows.steps[1], lanes)?,
                share,
            );
        }
    }
    Some(())
}

fn subtract(sums: &mut [i32], share: &[i32]) {
    sums.iter_mut().zip(share).for_each(|(sum, &share)| *sum = sum.wrapping_sub(share));
}
