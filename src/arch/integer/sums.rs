//! Finished sums, and their way into the output.

use super::{Grid, Integer, Line, native};
use crate::arch::rescale::{round_once, round_twice, short_multiplier};

/// What takes one lane's sums to outputs. An `i8` lane keeps only the first three words.
///
/// A *tame* lane is one that the core's short sequence rescales exactly. Nearly all are.
#[derive(Clone, Copy)]
pub struct Scale(pub [i32; 4]);

/// What is added to the shift of a lane that is not tame. That of a tame one is negative.
const UNTAME: i32 = 64;

impl Scale {
    /// The words that are kept for inputs of this many bytes.
    pub const fn words(bytes: usize) -> usize {
        2 + bytes
    }

    /// The scale of a lane whose weights have at most the total magnitude `weight`.
    pub const fn new(bytes: usize, bias: i64, weight: u64, multiplier: i32, shift: i32) -> Self {
        let farthest = if bytes == 1 { 255 } else { 1 << 15 };
        let largest = bias.unsigned_abs().saturating_add(weight.saturating_mul(farthest));
        let (multiplier, tame) = match bytes {
            1 => (multiplier, shift < 0 && native::tames(largest, multiplier, -shift)),
            _ => (short_multiplier(multiplier) << 16, shift < -1 && largest >> 31 == 0),
        };
        Self([
            bias as i32,
            multiplier,
            if tame { shift } else { shift + UNTAME },
            (bias >> 32) as i32,
        ])
    }
}

/// The zero point and the clamp of an output.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Output {
    pub zero_point: i32,
    pub low: i32,
    pub high: i32,
}

/// The arguments of a kernel that rescales.
#[repr(C)]
pub(super) struct Rescale<T> {
    pub sums: *const i32,
    pub panel_step: usize,
    pub scales: *const i32,
    pub to: *mut T,
    pub rows: Line,
    pub lanes: Line,
    pub output: Output,
}

/// The sums of some rows and lanes. Those of a row and a panel of lanes lie together, and `STEP`
/// before the next row's.
pub struct Sums<'a, const STEP: usize> {
    sums: &'a [i32],
    /// The whole sums, if 32 bits may not hold them.
    wide: &'a [i64],
    rows: usize,
    lanes: usize,
    panel_step: usize,
}

impl<'a, const STEP: usize> Sums<'a, STEP> {
    #[inline(always)]
    pub(super) fn new(
        sums: &'a [i32],
        wide: &'a [i64],
        rows: usize,
        lanes: usize,
        panel_step: usize,
    ) -> Option<Self> {
        let panels = Line::new(lanes.div_ceil(native::PANEL), panel_step);
        Grid::new(sums, native::PANEL - 1, panels, Line::new(rows, STEP))?;
        Some(Self { sums, wide, rows, lanes, panel_step })
    }

    /// Copies `scales` to `shifted`, less the sums of the first row.
    pub fn take_first_row<T: Integer>(&self, scales: &[i32], shifted: &mut [i32]) -> Option<()> {
        let words = Scale::words(size_of::<T>());
        for (lane, (to, from)) in shifted
            .chunks_exact_mut(words)
            .zip(scales.chunks_exact(words))
            .take(self.lanes)
            .enumerate()
        {
            to.iter_mut().zip(from).for_each(|(to, from)| *to = *from);
            let bias = to.first_mut()?;
            *bias = bias.wrapping_sub(*self.sums.get(lane_place(lane, self.panel_step))?);
        }
        Some(())
    }

    /// Writes the `rows` from `first` on to `to`, where lanes are `lane_step` apart.
    #[inline(always)]
    pub fn write<T: Integer>(
        &self,
        (first, rows): (usize, Line),
        scales: &[i32],
        (to, lane_step): (&mut [T], usize),
        output: Output,
    ) -> Option<()> {
        let lanes = Line::new(self.lanes, lane_step);
        Grid::new(to, 0, rows, lanes)?;
        let scaled = self.lanes <= scales.len() / Scale::words(size_of::<T>());
        (scaled && rows.count <= self.rows.checked_sub(first)?).then_some(())?;
        let (sums, panel_step) = (self.sums.as_ptr().wrapping_add(first * STEP), self.panel_step);
        let (scales, to) = (scales.as_ptr(), to.as_mut_ptr());
        let rescale = Rescale { sums, panel_step, scales, to, rows, lanes, output };
        // SAFETY: `new` has checked the sums, and the scales and the outputs have just been.
        unsafe { rescale.run::<STEP>(self.wide.get(first * STEP..).unwrap_or_default()) };
        Some(())
    }
}

/// Where the sum of `lane` is in its row.
#[inline(always)]
pub(super) fn lane_place(lane: usize, panel_step: usize) -> usize {
    lane / native::PANEL * panel_step + (lane & (native::PANEL - 1))
}

impl<T: Integer> Rescale<T> {
    /// Writes the outputs. Lanes that are not tame read the `wide` sums, if there are any.
    ///
    /// # Safety
    ///
    /// Each lane has a scale, and in each row a sum and an output.
    #[inline(always)]
    pub(super) unsafe fn run<const STEP: usize>(&self, wide: &[i64]) {
        // SAFETY: the promise is the same.
        unsafe {
            if !native::rescale::<T, STEP>(self) {
                self.untame_lanes(STEP, wide);
            }
        }
    }

    /// Calls `column` with the sums, the first three words of the scale and the outputs of each tame
    /// lane, and returns whether all were.
    ///
    /// # Safety
    ///
    /// As for [`run`](Self::run).
    #[inline(always)]
    pub(super) unsafe fn tame_lanes(
        &self,
        mut column: impl FnMut(*const i32, &[i32; 3], *mut T),
    ) -> bool {
        let (mut scales, mut to, mut all) = (self.scales, self.to, true);
        for lane in 0..self.lanes.count {
            // SAFETY: each lane has a scale.
            let scale = unsafe { &*scales.cast::<[i32; 3]>() };
            match scale[2] < 0 {
                true => {
                    column(self.sums.wrapping_add(lane_place(lane, self.panel_step)), scale, to)
                }
                false => all = false,
            }
            scales = scales.wrapping_add(Scale::words(size_of::<T>()));
            to = to.wrapping_add(self.lanes.step);
        }
        all
    }

    /// Rescales the lanes that are not tame, by the definition.
    ///
    /// # Safety
    ///
    /// As for [`run`](Self::run).
    #[inline(never)]
    unsafe fn untame_lanes(&self, step: usize, wide: &[i64]) {
        let Output { zero_point, low, high } = self.output;
        let (low, high) = (low - zero_point, high - zero_point);
        for lane in 0..self.lanes.count {
            let scale = self.scales.wrapping_add(lane * Scale::words(size_of::<T>()));
            // SAFETY: each lane has a scale.
            let [bias, multiplier, shift] = unsafe { scale.cast::<[i32; 3]>().read() };
            if shift < 0 {
                continue;
            }
            let shift = shift - UNTAME;
            let (mut at, mut to) =
                (lane_place(lane, self.panel_step), self.to.wrapping_add(lane * self.lanes.step));
            for _ in 0..self.rows.count {
                // SAFETY: each row has a sum and an output, and the scale of an `i16` has four words.
                unsafe {
                    let sum = self.sums.add(at).read();
                    let scaled = if T::WIDE {
                        let bias = i64::from(scale.add(3).read()) << 32 | i64::from(bias as u32);
                        let sum = wide.get(at).map_or(sum.into(), |&sum| sum).wrapping_add(bias);
                        round_once(sum, multiplier, shift).max(low.into()).min(high.into()) as i32
                    } else {
                        round_twice(sum.wrapping_add(bias), multiplier, shift).max(low).min(high)
                    };
                    to.write(T::wrap(scaled + zero_point));
                }
                (at, to) = (at + step, to.wrapping_add(self.rows.step));
            }
        }
    }
}
