//! Two outputs of a window of three from four products, which is Winograd's F(2, 3).
//!
//! With inputs `d` and weights `g`, and exactly so in integers:
//!
//! ```text
//! even = (d1 + d2)(g0 + g1 + g2)        first  = (even + odd) / 2 + (d0 − d2) g0
//! odd  = (d2 − d1)(g0 − g1 + g2)        second = (even − odd) / 2 + (d3 − d1) g2
//! ```
//!
//! Every factor fits a half, so the tiles are those of any dense layer.

use super::dense::{PANEL, ROWS, TILING, multiply_with, staged_words, widen};
use super::{fill, offsets, padded_rows};
use crate::arch::integer::product::Pass;
use crate::arch::integer::{Grid, Grids, Line, Sums, Tiling};

/// Sums come in multiples of this many.
const QUAD: usize = 4;

#[derive(Clone, Copy, PartialEq)]
pub enum Term {
    Even,
    Odd,
    First,
    Second,
}

impl Term {
    /// In the order that they have to be multiplied in.
    pub const ALL: [Self; 4] = [Self::Even, Self::Odd, Self::First, Self::Second];

    /// The two inputs that it combines.
    #[inline(always)]
    pub fn columns(self) -> [usize; 2] {
        match self {
            Self::Even | Self::Odd => [2, 1],
            Self::First => [0, 2],
            Self::Second => [3, 1],
        }
    }
}

/// Staged inputs, and the sums of the first and of the second outputs of some pairs.
pub struct Pairs<'a> {
    staged: &'a mut [i32],
    room: usize,
    sums: [&'a mut [i32]; 2],
    term: Term,
    rows: usize,
    lanes: usize,
    /// Whether each of the sums holds anything.
    started: [bool; 2],
}

impl<'a> Pairs<'a> {
    /// With `room` for that many taps, if `staged` is as long as that takes.
    #[inline(always)]
    pub fn new(staged: &'a mut [i32], room: usize, sums: &'a mut [i32]) -> Option<Self> {
        (room <= TILING.taps && staged_words(1, ROWS, room) <= staged.len()).then_some(())?;
        let sums = sums.split_at_mut_checked(sums.len() / 2)?.into();
        Some(Self { staged, room, sums, term: Term::Even, rows: 0, lanes: 0, started: [false; 2] })
    }

    /// Turns to `term`, for a block of this size.
    #[inline(never)]
    pub fn begin(&mut self, term: Term, rows: usize, lanes: usize) -> Option<()> {
        ((1..=ROWS).contains(&rows) && lanes <= TILING.lanes).then_some(())?;
        let [first, second] = &mut self.sums;
        let len = Tiling::sums(rows, lanes);
        let (first, second) = (first.get_mut(..len)?, second.get_mut(..len)?);
        match term {
            Term::Even => self.started = [false; 2],
            Term::First if self.started[0] => {
                for (even, odd) in
                    first.as_chunks_mut::<QUAD>().0.iter_mut().zip(second.as_chunks_mut::<QUAD>().0)
                {
                    unrolled!(index in 0..QUAD => {
                        even[index] = even[index].wrapping_add(odd[index]) >> 1;
                        odd[index] = even[index].wrapping_sub(odd[index]);
                    });
                }
            }
            // The region has no taps.
            Term::First => [first, second].into_iter().for_each(|sums| fill(sums, 0)),
            _ => {}
        }
        (self.term, self.rows, self.lanes) = (term, rows, lanes);
        Some(())
    }

    /// Stages the term's combination of two columns from this `row` on, one run after another. The
    /// taps of a run are contiguous, and come in fours.
    #[inline(always)]
    pub fn put(
        &mut self,
        row: usize,
        [first, second]: [Grids<'_, i8>; 2],
        zero_point: i32,
    ) -> Option<()> {
        let (a, b, runs) = (first.first, second.first, first.runs.count);
        let (rows, taps) = (a.rows.count, a.columns.count);
        let alike = second.runs.count == runs && b.rows.count == rows && b.columns.count == taps;
        let fits = rows <= ROWS.checked_sub(row)? && runs.checked_mul(taps)? <= self.room;
        (alike && fits && a.columns.step == 1 && b.columns.step == 1 && taps.is_multiple_of(4))
            .then_some(())?;
        let (flip, offset) = if self.term == Term::Even { (0, 2 * zero_point) } else { (!0, -1) };
        let gaps = [a.rows.step, b.rows.step].map(|step| step.wrapping_sub(taps));
        let args = [flip, offsets(offset) as usize, taps / 4, gaps[0], gaps[1], rows];
        for run in 0..runs {
            // SAFETY: both have the run, with these rows and taps, and those are within the room.
            unsafe {
                let to = self.staged.as_mut_ptr().add(run * taps / 2 * ROWS + row);
                combine_inputs(
                    a.start.add(run * first.runs.step),
                    b.start.add(run * second.runs.step),
                    to,
                    &args,
                );
            }
        }
        Some(())
    }

    /// Adds the products of the staged rows and the term's weights. The `loops` are the runs, the lanes
    /// and the taps of the first of three weights that are `step` apart. Taps come in fours.
    #[inline(never)]
    pub fn multiply(&mut self, weights: &[i8], loops: [Line; 3], step: usize) -> Option<()> {
        let last = Grids::new(weights, step.checked_mul(2)?, loops)?.first;
        let [runs, lanes, Line { count: taps, step: 1 }] = loops else { return None };
        let all = runs.count.checked_mul(taps)?;
        (lanes.count == self.lanes && taps.is_multiple_of(4) && all <= self.room).then_some(())?;

        let (term, side) = (self.term, usize::from(matches!(self.term, Term::Odd | Term::Second)));
        let start = weights.as_ptr().wrapping_add(if term == Term::Second { 2 * step } else { 0 });
        let adds = core::mem::replace(&mut self.started[side], true);
        let pass = Pass {
            rows: self.rows,
            weights: Grid { start, ..last },
            sums: self.sums[side].as_mut_ptr(),
            adds,
        };
        let (flip, offset) = if term == Term::Odd { (!0, -1) } else { (0, 0) };
        let args = [
            flip,
            offsets(offset) as usize,
            taps / 4,
            step,
            runs.step.wrapping_sub(taps),
            runs.count,
        ];
        // SAFETY: the last weight of the last run has been checked, and `begin` has checked the sums.
        unsafe {
            multiply_with(self.staged.as_mut_ptr(), self.room, pass, all, |lanes, to| match term {
                Term::Even | Term::Odd => combine_weights(lanes[0], lanes[1], to, &args),
                Term::First | Term::Second => {
                    for run in 0..runs.count {
                        let at = run * runs.step;
                        widen([lanes[0].add(at), lanes[1].add(at)], taps / 4, to.add(run * taps));
                    }
                }
            });
        }
        Some(())
    }

    /// The sums of the first output of each pair, or of the second.
    #[inline(always)]
    pub fn sums(&self, side: usize) -> Option<Sums<'_, PANEL>> {
        Sums::new(self.sums.get(side)?, &[], self.rows, self.lanes, padded_rows(self.rows) * PANEL)
    }
}

/// Stages `a + b`, or `a − b` as `a + !b + 1`. `args` has what flips `b`, the halves to add, the fours of
/// taps, the gap from each one's row to its next, and the rows.
#[unsafe(naked)]
unsafe extern "C" fn combine_inputs(a: *const i8, b: *const i8, to: *mut i32, args: &[usize; 6]) {
    kernel!(
        "ldm r3, {{r3-r8}}",
        "2: mov r9, r2; lsrs r10, r5, #1; bcs 4f; subs r10, #1",
        ".irp label, 3, 4",
        r"\label: ldr r11, [r0], #4; ldr r12, [r1], #4; eor r12, r3",
        "sxtab16 lr, r4, r11; sxtab16 lr, lr, r12",
        "sxtab16 r11, r4, r11, ror #8; sxtab16 r11, r11, r12, ror #8",
        "str lr, [r9], #{step}; str r11, [r9], #{step}",
        ".endr",
        "subs r10, #1; bpl 3b",
        "add r0, r6; add r1, r7; adds r2, #4",
        "subs r8, #1; bne 2b";
        step = const 4 * ROWS,
    );
}

/// Adds four weights of the lane at `$from` to the halves in `r4`, as an `$even` and an `$odd` pair.
macro_rules! combine {
    ($from:literal, $even:literal, $odd:literal) => {
        concat!(
            concat!(
                "ldr lr, [",
                $from,
                ", r6]; ldr r12, [",
                $from,
                ", r6, lsl #1]; ldr ",
                $odd,
                ", [",
                $from,
                "], #4\n"
            ),
            concat!(
                "eor lr, r3; sxtab16 ",
                $even,
                ", r4, ",
                $odd,
                "; sxtab16 ",
                $odd,
                ", r4, ",
                $odd,
                ", ror #8\n"
            ),
            concat!(
                "sxtab16 ",
                $even,
                ", ",
                $even,
                ", lr; sxtab16 ",
                $odd,
                ", ",
                $odd,
                ", lr, ror #8\n"
            ),
            concat!(
                "sxtab16 ",
                $even,
                ", ",
                $even,
                ", r12; sxtab16 ",
                $odd,
                ", ",
                $odd,
                ", r12, ror #8"
            ),
        )
    };
}

/// Widens `g0 + g1 + g2` of two lanes, or `g0 − g1 + g2`. `args` has what flips `g1`, the halves to add,
/// the fours of taps, the step from `g0` to `g1`, the gap from a run to the next, and the runs.
#[unsafe(naked)]
unsafe extern "C" fn combine_weights(
    first: *const i8,
    second: *const i8,
    to: *mut i32,
    args: &[usize; 6],
) {
    kernel!(
        "ldm r3, {{r3-r8}}; push {{r5, r7}}; mov r7, r8",
        "3:",
        combine!("r0", "r8", "r10"),
        combine!("r1", "r9", "r11"),
        "stm r2!, {{r8-r11}}",
        "subs r5, #1; bne 3b",
        "ldrd r5, r8, [sp]; add r0, r8; add r1, r8",
        "subs r7, #1; bne 3b",
        "add sp, #8",
    );
}
