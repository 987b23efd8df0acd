//! Takes integer sums to outputs, with TensorFlow Lite Micro's rounding.

use bytemuck::Pod;

use super::{Disjoint, HOSTED, Math, Simd, Stretch, native};

/// Rows of finished sums, and where their outputs go.
pub struct Sums<'a, Acc, T> {
    /// Each row is padded to whole panels, as are the multipliers and the shifts.
    pub sums: &'a [Acc],
    pub multipliers: &'a [i32],
    pub shifts: &'a [i32],
    pub output: Disjoint<'a, T>,
    /// Where the first row starts in the sums and in the output.
    pub at: [usize; 2],
    pub rows: Stretch,
    pub lanes: usize,
    /// How far apart lanes are in the output.
    pub lane_step: usize,
    pub zero_point: i32,
    pub clamp: [T; 2],
    /// Whether they are known to suit the short rescaling. See [`Rescaling::suits`](super::Rescaling::suits).
    pub tame: bool,
}

impl<Acc: Copy, T: Copy> Sums<'_, Acc, T> {
    /// The same sums, for outputs of a type with the same size and alignment.
    #[inline(always)]
    pub fn cast<U: Pod>(&mut self) -> Option<Sums<'_, Acc, U>>
    where
        T: Pod,
    {
        let Self { sums, multipliers, shifts, at, rows, lanes, lane_step, zero_point, .. } = *self;
        let (output, clamp) = (self.output.cast()?, bytemuck::try_cast(self.clamp).ok()?);
        Some(Sums {
            sums,
            multipliers,
            shifts,
            output,
            at,
            rows,
            lanes,
            lane_step,
            zero_point,
            clamp,
            tame: self.tame,
        })
    }

    /// Writes the outputs `N` lanes at a time. `prepare` takes those lanes' multipliers and shifts
    /// to what `convert` needs, so that it stays in registers for all the rows.
    #[inline(always)]
    pub(super) fn write<const N: usize, P>(
        &mut self,
        prepare: impl Fn([i32; N], [i32; N]) -> P,
        convert: impl Fn(&P, &[Acc; N]) -> [T; N],
    ) -> Option<()> {
        let Self { sums, rows, lanes, lane_step, .. } = *self;
        let mut output = self.output.skip(0)?;
        for first in (0..lanes.div_ceil(N)).map(|index| index * N) {
            let scales = prepare(
                *self.multipliers.get(first..)?.first_chunk()?,
                *self.shifts.get(first..)?.first_chunk()?,
            );
            let (mut from, mut to) =
                (self.at[0] + first, self.at[1].wrapping_add(first.wrapping_mul(lane_step)));
            if HOSTED
                && lane_step == 1
                && lanes - first >= N
                && let loops = [rows, Stretch { count: N, steps: [1; 2] }]
                && Stretch::check(&loops, 0, from, sums.len()).is_some()
                && Stretch::check(&loops, 1, to, output.len()).is_some()
            {
                let (mut from, mut to) =
                    (sums.as_ptr().wrapping_add(from), output.start().wrapping_add(to));
                for _ in 0..rows.count {
                    // SAFETY: every row has been checked.
                    unsafe { *to.cast() = convert(&scales, &*from.cast()) };
                    (from, to) = (from.wrapping_add(rows.steps[0]), to.wrapping_add(rows.steps[1]));
                }
                continue;
            }
            for _ in 0..rows.count {
                let values = convert(&scales, sums.get(from..)?.first_chunk()?);
                if N == 1 || lane_step == 1 && lanes - first >= N {
                    *output.slice(to, N)?.first_chunk_mut()? = values;
                } else {
                    scatter(values, lanes - first, &mut output, [to, lane_step])?;
                }
                (from, to) = (from + rows.steps[0], to.wrapping_add(rows.steps[1]));
            }
        }
        Some(())
    }
}

#[inline(always)]
fn scatter<T: Copy, const N: usize>(
    values: [T; N],
    count: usize,
    output: &mut Disjoint<'_, T>,
    [start, step]: [usize; 2],
) -> Option<()> {
    if HOSTED && step == 1 && count >= 4 {
        const { assert!(N <= 16) };
        let (values, output) = (values.get(..count.min(N))?, output.slice(start, count.min(N))?);
        return if count >= 8 {
            ends::<T, 8>(values, output)
        } else {
            ends::<T, 4>(values, output)
        };
    }
    for (lane, &value) in values.iter().take(count).enumerate() {
        *output.slice(start.wrapping_add(lane.wrapping_mul(step)), 1)?.first_mut()? = value;
    }
    Some(())
}

/// Copies the first `N` elements and the last.
#[inline(always)]
fn ends<T: Copy, const N: usize>(from: &[T], to: &mut [T]) -> Option<()> {
    *to.first_chunk_mut::<N>()? = *from.first_chunk()?;
    *to.last_chunk_mut::<N>()? = *from.last_chunk()?;
    Some(())
}

macro_rules! rescale {
    ($($name:ident: $type:ident by $round:ident;)*) => {$(
        /// In plain Rust. Without vector registers it takes one lane at a time.
        pub fn $name(simd: Simd, sums: &mut Sums<'_, <$type as Math>::Acc, $type>) -> Option<()> {
            type Acc = <$type as Math>::Acc;
            const N: usize = if HOSTED { <$type as Math>::PANEL } else { 1 };
            let zero_point = Acc::from(sums.zero_point);
            let (low, high) = (Acc::from(sums.clamp[0]) - zero_point, Acc::from(sums.clamp[1]) - zero_point);
            simd.vectorize(
                #[inline(always)]
                || {
                    sums.write::<N, _>(
                        |multipliers, shifts| (multipliers, shifts),
                        #[inline(always)]
                        |(multipliers, shifts), sums| {
                            let mut outputs = [0; N];
                            for (lane, output) in outputs.iter_mut().enumerate() {
                                let scaled = $round(sums[lane], multipliers[lane], shifts[lane]);
                                *output = (scaled.max(low).min(high) + zero_point) as $type;
                            }
                            outputs
                        },
                    )
                },
            )
        }
    )*};
}

rescale! {
    plain_i8: i8 by round_twice;
    rescale_i16: i16 by round_once;
}

/// Writes `i8` outputs, or returns `None` if they reach outside a buffer.
pub fn rescale_i8(simd: Simd, sums: &mut Sums<'_, i32, i8>) -> Option<()> {
    native::rescale_i8(simd, sums)
}

/// A saturating left shift, a rounding multiply, then a right shift with halves away from zero.
#[inline(always)]
pub(super) fn round_twice(sum: i32, multiplier: i32, shift: i32) -> i32 {
    let (left, right) = (shift.max(0) & 31, (-shift).max(0) & 31);
    let shifted = if sum << left >> left == sum { sum << left } else { (sum >> 31) ^ i32::MAX };
    let high = first_rounding(shifted, multiplier);
    let size = ((high.unsigned_abs() + (1 << right >> 1)) >> right) as i32;
    if high < 0 { -size } else { size }
}

/// A multiply by the top 16 bits of the multiplier, and one rounding shift.
#[inline(always)]
pub(super) fn round_once(sum: i64, multiplier: i32, shift: i32) -> i64 {
    // Past these limits any multiplier but 0 saturates the output, and within them nothing overflows.
    let limit = if shift < 15 { 1 << 62 } else { 1 << 31 };
    let short = short_multiplier(multiplier).into();
    let product = sum.saturating_mul(short).max(-limit).min(limit);
    let (left, right) = ((shift - 15).max(0) & 31, (15 - shift).max(0) & 63);
    ((product << left) + (1 << right >> 1)) >> right
}

#[inline(always)]
pub(super) fn first_rounding(sum: i32, multiplier: i32) -> i32 {
    ((i64::from(sum) * i64::from(multiplier) + (1 << 30)) >> 31) as i32
}

/// The top 16 bits of a multiplier, rounded.
#[inline(always)]
pub(super) const fn short_multiplier(multiplier: i32) -> i32 {
    multiplier.saturating_add(1 << 15) >> 16
}
