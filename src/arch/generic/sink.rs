//! Where a kernel puts its sums: in memory as they are, or rescaled to `i8` on their way there.

use crate::arch::{Disjoint, HOSTED, native};

/// The right shifts of *tame* lanes, whose multipliers also have all 31 bits. They take half the
/// instructions to rescale, and a trained layer has no others but its dead channels.
const TAME_SHIFTS: core::ops::RangeInclusive<i32> = 1..=20;
const TAME_MULTIPLIER: i32 = 1 << 30;
/// The short rescaling takes sums under this size.
const TAME_SUM: i32 = 1 << 29;

pub struct Sink<'a, Acc> {
    /// From the first output on. It is empty if the sums are rescaled.
    pub sums: Disjoint<'a, Acc>,
    /// A microcontroller has no stack for it.
    rescaling: [Option<Rescaling<'a>>; HOSTED as usize],
}

/// The `i8` outputs of tame lanes. The multipliers and the shifts are padded to whole panels.
pub struct Rescaling<'a> {
    pub output: Disjoint<'a, i8>,
    pub multipliers: &'a [i32],
    pub shifts: &'a [i32],
    pub zero_point: i32,
    pub clamp: [i8; 2],
}

impl Rescaling<'_> {
    /// Whether the target has a short way to rescale tame lanes.
    pub const EXISTS: bool = native::RESCALES;

    /// Whether lanes with these multipliers, shifts and biases are tame, for sums of this many `products`.
    #[inline]
    pub fn suits([multipliers, shifts, bias]: [&[i32]; 3], products: usize) -> bool {
        // A negative number shows what is out of range, so that the loop has no branch.
        let (half, [least, most]) = (TAME_SUM / 2, [*TAME_SHIFTS.start(), *TAME_SHIFTS.end()]);
        let signs = multipliers.iter().zip(shifts).zip(bias).fold(
            0,
            |signs, ((&multiplier, &shift), &bias)| {
                let scale = multiplier.wrapping_sub(TAME_MULTIPLIER)
                    | (-least).wrapping_sub(shift)
                    | shift.wrapping_add(most);
                signs | scale | bias.wrapping_add(half) | half.wrapping_sub(bias)
            },
        );
        signs >= 0 && products < half as usize / (255 * 128)
    }
}

impl<'a, Acc> Sink<'a, Acc> {
    /// Only a kernel whose [`Math::RESCALES`](crate::arch::Math::RESCALES) takes this.
    #[inline(always)]
    pub fn rescaled(rescaling: Rescaling<'a>) -> Option<Self> {
        let mut sink = Self::from(Disjoint::from(&mut [][..]));
        *sink.rescaling.first_mut()? = Some(rescaling);
        Some(sink)
    }

    #[inline(always)]
    pub(in crate::arch) fn rescaling(&self) -> Option<&Rescaling<'a>> {
        self.rescaling.first()?.as_ref()
    }

    /// What follows the first `count` elements, which is `lanes` lanes further on.
    #[inline(always)]
    pub(in crate::arch) fn skip(&mut self, count: usize, lanes: usize) -> Option<Sink<'_, Acc>> {
        let Some(Some(rescaling)) = self.rescaling.first_mut() else {
            return self.sums.skip(count).map(Sink::from);
        };
        Sink::rescaled(Rescaling {
            output: rescaling.output.skip(count)?,
            multipliers: rescaling.multipliers.get(lanes..)?,
            shifts: rescaling.shifts.get(lanes..)?,
            ..*rescaling
        })
    }
}

impl<'a, Acc> From<Disjoint<'a, Acc>> for Sink<'a, Acc> {
    #[inline(always)]
    fn from(sums: Disjoint<'a, Acc>) -> Self {
        Self { sums, rescaling: [const { None }; _] }
    }
}

impl<'a, Acc> From<&'a mut [Acc]> for Sink<'a, Acc> {
    #[inline(always)]
    fn from(sums: &'a mut [Acc]) -> Self {
        Disjoint::from(sums).into()
    }
}
