//! Finds the winners of windows.
//!
//! [`beats`] is the rule. Without NaN it is a plain `>`, one vector instruction, so lanes use that
//! and watch for NaN with a [`Probe`]. Windows that may hold one are left to the rule.
//! Without vectors a probe gains nothing, so there the lanes follow the rule themselves. So do those
//! of 16-bit floats, which compare their [`rank`]s.

use bytemuck::try_cast;

use super::lanes::{DENSE, Lanes, NARROW, for_lanes, lanes_of, settle};
use super::loops::Loop;
use super::taps::{Later, Taps};
use crate::arch::HOSTED;
use crate::element::Element;
use crate::pool::PoolElement;
use crate::window::min;

/// Whether `next` takes a window from `best`, which came before it.
#[inline(always)]
fn beats<T: PoolElement>(next: T, best: T) -> bool {
    if const { is_ranked::<T>() } {
        return rank(next) > rank(best);
    }
    next > best || (is_nan(next) && !is_nan(best))
}

#[inline(always)]
#[expect(clippy::eq_op, reason = "only NaN differs from itself")]
fn is_nan<T: Element>(value: T) -> bool {
    value != value
}

const fn is_ranked<T: PoolElement>() -> bool {
    !T::INTEGER && size_of::<T>() == size_of::<i16>()
}

const fn is_probed<T: PoolElement>() -> bool {
    HOSTED && !T::INTEGER && !is_ranked::<T>()
}

/// The place of a 16-bit float in the order of the rule: the zeros share one, and so do the NaNs.
#[inline(always)]
fn rank<T: Element>(value: T) -> i16 {
    let bits = |value| try_cast::<T, i16>(value).unwrap_or_default();
    let magnitude = bits(value) & i16::MAX;
    let signed = if bits(value) < 0 { -magnitude } else { magnitude };
    if magnitude > bits(T::HIGHEST) { i16::MAX } else { signed }
}

/// Whether `value` can tie with other bits, so that the order of the taps shows.
#[inline(always)]
pub(super) fn is_nan_or_negative_zero<T: PoolElement>(value: T) -> bool {
    let nan = if const { is_ranked::<T>() } { rank(value) == i16::MAX } else { is_nan(value) };
    nan | (bytemuck::bytes_of(&value) == bytemuck::bytes_of(&T::from_f64(-0.0)))
}

/// The winner of a `line` from each of `starts` and its position in `window`, by the rule alone.
#[inline(never)]
pub(super) fn winner<T: PoolElement>(
    window: &[T],
    starts: Taps<'_>,
    line: Loop,
) -> Option<(T, usize)> {
    let mut best = (*window.first()?, 0);
    starts.each(|start| {
        for tap in (0..line.count).map(|step| start + step * line.read) {
            let next = *window.get(tap)?;
            if beats(next, best.0) {
                best = (next, tap);
            }
        }
        Some(())
    })?;
    Some(best)
}

/// As [`winner`], with `L` lanes along lines of at least as many neighbours. It fails where the rule
/// is needed. Unless it is to `LOCATE` the winner, the position may be wrong.
#[inline(always)]
pub(super) fn winner_along<T: PoolElement, const L: usize, const LOCATE: bool>(
    window: &[T],
    starts: Taps<'_>,
    len: usize,
) -> Option<(T, usize)> {
    let first = &lanes_of(window.first_chunk::<L>()?);
    if !LOCATE {
        // Values that tie have equal bits, but for zeros and NaNs.
        let best = Leaders::<T, L, false>::start(first).along(window, starts, len)?;
        if T::INTEGER || !(best == T::default() || is_nan(best)) {
            return Some((best, 0));
        }
    }
    let mut leaders = Leaders::<T, L, true>::start(first);
    let best = leaders.along(window, starts, len)?;
    let taps: [u32; L] = settle(
        #[inline(always)]
        |lane| {
            let tap = leaders.position(lane) + lane as u32;
            if exceeds(best, leaders.value(lane)) { u32::MAX } else { tap }
        },
    );
    let tap = taps.iter().fold(u32::MAX, |first, &tap| first.min(tap)) as usize;
    Some((*window.get(tap)?, tap))
}

/// As [`beats`], where a [`Probe`] takes care of NaN.
#[inline(always)]
fn exceeds<T: PoolElement>(next: T, best: T) -> bool {
    if const { is_probed::<T>() } { next > best } else { beats(next, best) }
}

/// The lanes of a [`Probe`]: one AVX-512 register.
const PROBED: usize = if HOSTED { 16 } else { NARROW };

/// Notes whether any value that it is shown is NaN.
#[derive(Default)]
pub(super) struct Probe([u32; PROBED]);

impl Probe {
    /// One comparison serves two registers: those of two taps, or the halves of a wider tap.
    #[inline(always)]
    fn see<T: Element, const L: usize>(&mut self, values: &[T; L], others: &[T; L]) {
        let value = |lane| lanes_of(if lane < L { values } else { others })(lane);
        const_for!(pair in 0..const { L.div_ceil(2 * PROBED) } => {
            for_lanes!(lane in min(L, PROBED) => {
                let first = 2 * PROBED * pair + lane;
                let nan = is_nan(value(first)) | is_nan(value(first + const { min(L, PROBED) }));
                self.0[lane] |= if nan { u32::MAX } else { 0 };
            });
        });
    }

    /// Whether the leaders that it has watched are the winners.
    #[inline(always)]
    pub fn is_clear<T: PoolElement>(&self) -> bool {
        !is_probed::<T>() || settle(lanes_of(&self.0)) == [0; PROBED]
    }
}

/// The largest value that each lane has seen, and the distance of its first tap with that value.
pub(super) struct Leaders<T: PoolElement, const L: usize, const LOCATE: bool> {
    values: [T; L],
    /// Their low bits, kept up only to `LOCATE` the winners.
    positions: [u32; L],
    /// Values that fill one register, and wait to be probed with the next.
    unprobed: Option<[T; L]>,
}

impl<T: PoolElement, const L: usize, const LOCATE: bool> Leaders<T, L, LOCATE> {
    /// The leaders of the first tap. A NaN there needs no probe: nothing is larger, so it keeps the lead.
    #[inline(always)]
    fn start(value: &impl Fn(usize) -> T) -> Self {
        let mut leaders = Self { values: [T::default(); L], positions: [0; L], unprobed: None };
        for_lanes!(lane in L => { leaders.values[lane] = value(lane) });
        leaders
    }

    /// The leaders of the lanes whose first taps start `window`.
    #[inline(always)]
    pub fn find<R: Lanes<L>, P: Later>(
        window: &[T],
        reads: R,
        taps: P,
        probe: &mut Probe,
    ) -> Option<Self> {
        let first = reads.load(window, 0)?;
        let mut leaders = Self::start(&first);
        leaders.see_rest::<R>(&first, 0, probe);
        if !P::UNROLLED {
            leaders.flush(probe);
        }
        taps.each_later(
            #[inline(always)]
            |tap| {
                let value = reads.load(window, tap)?;
                leaders.see(&value, 0, tap, probe);
                leaders.see_rest::<R>(&value, tap, probe);
                if !P::UNROLLED {
                    leaders.flush(probe);
                }
                Some(())
            },
        )?;
        leaders.flush(probe);
        Some(leaders)
    }

    /// Folds in a line of `len` neighbours from each of `starts`, and gives the largest of all the
    /// lanes. It fails if the probe does, or a position would not fit.
    #[inline(always)]
    fn along(&mut self, window: &[T], starts: Taps<'_>, len: usize) -> Option<T> {
        let probe = &mut Probe::default();
        starts.each(
            #[inline(always)]
            |start| {
                let line = window.get(start..)?.get(..len)?;
                u32::try_from(start + len).ok()?;
                for chunk in 0..len.div_ceil(L) {
                    let at = (chunk * L).min(len.checked_sub(L)?);
                    self.see(&Lanes::<L>::load(DENSE, line, at)?, 0, start + at, probe);
                    self.flush(probe);
                }
                Some(())
            },
        )?;
        let larger = |best, next| if exceeds(next, best) { next } else { best };
        let values: [T; L] = settle(lanes_of(&self.values));
        let mut few = *values.first_chunk::<NARROW>()?;
        for more in values.as_chunks::<NARROW>().0.iter().skip(1) {
            for_lanes!(lane in NARROW => { few[lane] = larger(few[lane], more[lane]) });
        }
        let best = settle::<T, NARROW>(lanes_of(&few)).into_iter().reduce(larger)?;
        probe.is_clear::<T>().then_some(best)
    }

    /// Folds in the taps that a load holds after its first.
    #[inline(always)]
    fn see_rest<R: Lanes<L>>(
        &mut self,
        value: &impl Fn(usize) -> T,
        tap: usize,
        probe: &mut Probe,
    ) {
        if const { R::TAPS > 1 } {
            self.see(value, L, tap + 1, probe);
        }
        if const { R::TAPS > 2 } {
            self.see(value, 2 * L, tap + 2, probe);
        }
    }

    /// Folds in the tap whose lanes begin at `value(from)`.
    #[inline(always)]
    fn see(&mut self, value: &impl Fn(usize) -> T, from: usize, tap: usize, probe: &mut Probe) {
        let mut seen = [T::default(); L];
        for_lanes!(lane in L => {
            let (next, best, position) = (value(from + lane), self.values[lane], self.positions[lane]);
            let wins = exceeds(next, best);
            if LOCATE {
                self.positions[lane] = if wins { tap as u32 } else { position };
            }
            (seen[lane], self.values[lane]) = (next, if wins { next } else { best });
        });
        if const { is_probed::<T>() } {
            match self.unprobed.take() {
                None if L <= PROBED => self.unprobed = Some(seen),
                earlier => probe.see(&seen, &earlier.unwrap_or(seen)),
            }
        }
    }

    #[inline(always)]
    fn flush(&mut self, probe: &mut Probe) {
        if let Some(values) = self.unprobed.take() {
            probe.see(&values, &values);
        }
    }

    #[inline(always)]
    pub fn value(&self, lane: usize) -> T {
        lanes_of(&self.values)(lane)
    }

    #[inline(always)]
    pub fn position(&self, lane: usize) -> u32 {
        lanes_of(&self.positions)(lane)
    }
}
