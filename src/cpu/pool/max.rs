//! Max pooling: one kernel finds the winners, and writes their values and perhaps their offsets.

use super::blocks::{self, Kernel, Sheet};
use super::lanes::{Lanes, NARROW, Store};
use super::leaders::{Leaders, Probe, is_nan_or_negative_zero, winner, winner_along};
use super::loops::{Loop, places};
use super::patches::{Patch, each_output_patch};
use super::separable::{Separable, Stages};
use super::taps::{Later, Taps};
use crate::arch::{HOSTED, Simd};
use crate::pool::PoolElement;
use crate::window::Axis;

/// Firmware keeps this frame off the stack of a pool that takes the shorter way.
#[cfg_attr(target_os = "none", inline(never))]
pub(super) fn forward<T: PoolElement, const R: usize>(
    simd: Simd,
    axes: &[Axis; R],
    stages: Option<&Separable<'_, R>>,
    input: &[T],
    start: usize,
    output: &mut [T],
) {
    let range = start..start + output.len();
    if const { HOSTED }
        && let Some(stages) = stages
    {
        let fold_rows =
            &|patch: &mut Patch<'_>, tile: &mut [T]| fold_rows(simd, patch, input, tile);
        let pass = &mut Stages {
            fold_rows,
            pool_along: &mut |patch, _, tile| values(simd, patch, tile, output),
        };
        if stages.run::<T, T>(range.clone(), pass).is_some() {
            return;
        }
    }
    each_output_patch::<T, R>(axes, range, |patch| values(simd, patch, input, output));
}

fn values<T: PoolElement>(simd: Simd, patch: &mut Patch<'_>, input: &[T], output: &mut [T]) {
    blocks::run_forward(simd, patch, &mut Max::<T, false> { input, output, offsets: &mut [] });
}

/// Also writes the low bits of each winner's offset in `input`.
pub(super) fn values_and_offsets<T: PoolElement>(
    simd: Simd,
    patch: &mut Patch<'_>,
    input: &[T],
    output: &mut [T],
    offsets: &mut [u32],
) {
    blocks::run_forward(simd, patch, &mut Max::<T, true> { input, output, offsets });
}

/// The stages see a window's taps column by column. The order shows only in which NaN wins, or
/// which zero, so the first fails on a NaN or a −0.
fn fold_rows<T: PoolElement>(
    simd: Simd,
    patch: &mut Patch<'_>,
    input: &[T],
    tile: &mut [T],
) -> Option<()> {
    values(simd, patch, input, tile);
    let is_odd = |&value: &T| u32::from(is_nan_or_negative_zero(value));
    let plain = T::INTEGER
        || simd.vectorize(
            #[inline(always)]
            || tile.iter().map(is_odd).sum::<u32>() == 0,
        );
    plain.then_some(())
}

struct Max<'a, T, const LOCATE: bool> {
    input: &'a [T],
    output: &'a mut [T],
    /// Written only to `LOCATE` the winners.
    offsets: &'a mut [u32],
}

impl<T: PoolElement, const LOCATE: bool> Max<'_, T, LOCATE> {
    #[inline(always)]
    fn write(&mut self, read: usize, write: usize, (value, tap): (T, usize)) -> Option<()> {
        *self.output.get_mut(write)? = value;
        if LOCATE {
            *self.offsets.get_mut(write)? = (read + tap) as u32;
        }
        Some(())
    }

    #[cfg_attr(not(target_os = "none"), inline(never))]
    #[cfg_attr(target_os = "none", inline(always))]
    fn by_rule(&mut self, read: usize, write: usize, starts: Taps<'_>, line: Loop) -> Option<()> {
        self.write(read, write, winner(self.input.get(read..)?, starts, line)?)
    }

    /// Writes a sheet that may hold NaN again.
    #[cold]
    #[inline(never)]
    fn all_by_rule(
        &mut self,
        [read, write]: [usize; 2],
        outputs: [Loop; 2],
        starts: Taps<'_>,
        line: Loop,
    ) -> Option<()> {
        places(&outputs).try_for_each(|at| self.by_rule(read + at[0], write + at[1], starts, line))
    }
}

impl<T: PoolElement, const LOCATE: bool> Kernel for Max<'_, T, LOCATE> {
    const LANE_BYTES: usize = size_of::<T>() + if LOCATE { size_of::<u32>() } else { 0 };
    const WORDS: bool = size_of::<T>() == 4 && !LOCATE;

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn sheet<R: Lanes<L>, P: Later, const L: usize>(
        &mut self,
        sheet: &Sheet<'_, R, impl Store<L>>,
        taps: P,
    ) -> Option<()> {
        let (output, offsets, mut probe) =
            (&mut *self.output, &mut *self.offsets, Probe::default());
        let Sheet { reads, writes, .. } = *sheet;
        sheet.each(
            self.input,
            #[inline(always)]
            |window, read, write| {
                let leaders = Leaders::<T, L, LOCATE>::find(window, reads, taps, &mut probe)?;
                writes.store(
                    output,
                    write,
                    #[inline(always)]
                    |lane| leaders.value(lane),
                )?;
                if const { LOCATE } {
                    let first = |lane| (read as u32).wrapping_add(reads.offset(lane) as u32);
                    writes.store(
                        offsets,
                        write,
                        #[inline(always)]
                        |lane| first(lane).wrapping_add(leaders.position(lane)),
                    )?;
                }
                Some(())
            },
        )?;
        if probe.is_clear::<T>() {
            return Some(());
        }
        self.all_by_rule(sheet.start, [sheet.rows, sheet.along], sheet.taps, Loop::taps(R::TAPS, 1))
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn single(&mut self, read: usize, write: usize, starts: Taps<'_>, line: Loop) -> Option<()> {
        if const { HOSTED } && line.read == 1 && line.count >= NARROW {
            let (window, len) = (self.input.get(read..)?, line.count);
            // Wide lanes take long to bring together, the more so for wide elements.
            let found = if len >= 32 * size_of::<T>() {
                winner_along::<T, 32, LOCATE>(window, starts, len)
            } else {
                winner_along::<T, NARROW, LOCATE>(window, starts, len)
            };
            if let Some(found) = found {
                return self.write(read, write, found);
            }
        }
        self.by_rule(read, write, starts, line)
    }
}
