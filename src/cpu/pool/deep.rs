//! The means of windows with many taps, each a long line of channels, as in a global pool.
//!
//! A block would go through those in long strides, which caches follow badly. Here a few taps at a
//! time are added to a line of sums, so memory is read in order. The sums keep the order of a block.

use super::avg::Scale;
use super::loops::{Loop, places};
use super::patches::Patch;
use crate::arch::Simd;
use crate::element::Element;
use crate::pool::element::Total;

/// The lanes in a line of sums.
const LANES: usize = 512;
/// The taps that are added at a time. With the sums, they fill the ways of a first-level cache.
const GROUP: usize = 7;

#[repr(align(64))]
struct Line<S>([S; LANES]);

pub(super) fn suits(patch: &Patch<'_>) -> bool {
    let Loop { count: lanes, read, write } = patch.outputs.innermost();
    [read, write] == [1, 1]
        && lanes >= LANES / 2
        && matches!(patch.taps.as_slice(), [taps] if taps.count > 2 * GROUP && taps.read >= lanes)
}

#[inline(never)]
pub(super) fn run<T: Element, S: Total<T>>(
    simd: Simd,
    patch: &mut Patch<'_>,
    input: &[T],
    scale: Scale<T, S>,
    output: &mut [T],
) -> Option<()> {
    let (lanes, taps, outer) =
        (patch.outputs.pop().count, patch.taps.pop(), patch.outputs.as_slice());
    for [read, write] in places(outer) {
        let output = output.get_mut(patch.write + write..)?.get_mut(..lanes)?;
        for (line, output) in output.chunks_mut(LANES).enumerate() {
            let input = input.get(patch.read + read + line * LANES..)?;
            simd.vectorize(
                #[inline(always)]
                || means(input, taps, scale, output),
            )?;
        }
    }
    Some(())
}

#[inline(always)]
fn means<T: Element, S: Total<T>>(
    input: &[T],
    taps: Loop,
    scale: Scale<T, S>,
    output: &mut [T],
) -> Option<()> {
    // Adding to −0 changes no float.
    let (line, len) = (&mut Line([S::of(T::from_f64(-0.0)); LANES]), output.len());
    let (sums, odd) = (line.0.get_mut(..len)?, taps.count % GROUP);
    let tap = |index: usize| input.get(index * taps.read..)?.get(..len);
    for index in 0..odd {
        sums.iter_mut().zip(tap(index)?).for_each(|(sum, &value)| *sum = *sum + S::of(value));
    }
    for first in (0..taps.count / GROUP).map(|group| odd + group * GROUP) {
        let mut group = [tap(first)?; GROUP];
        const_for!(index in 1..GROUP => { group[index] = tap(first + index)? });
        let add = |sum, lane: usize| {
            group
                .iter()
                .fold(sum, |sum, tap| sum + S::of(tap.get(lane).copied().unwrap_or_default()))
        };
        if first + GROUP < taps.count {
            (0..len).zip(&mut *sums).for_each(|(lane, sum)| *sum = add(*sum, lane));
            continue;
        }
        // Here the divisions overlap with the wait for memory.
        let means = (0..len).zip(&*sums).map(|(lane, &sum)| add(sum, lane)).zip(&mut *output);
        match scale {
            Scale::Over(count) => means.for_each(|(sum, mean)| *mean = sum.over(count).element()),
            Scale::Times(inverse) => {
                means.for_each(|(sum, mean)| *mean = sum.times(inverse).element())
            }
            Scale::Whole => means.for_each(|(sum, mean)| *mean = sum.element()),
        }
    }
    Some(())
}
