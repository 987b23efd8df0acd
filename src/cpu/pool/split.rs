//! Cuts the tensor that a pool writes into chunks for threads.
//!
//! The order of a sum depends on the shape of its patch, so every chunk has the patches of the whole.

use super::patches::cut;
use super::track::Direction;
use crate::cpu::workers::{FINEST, Workers, nanos_to_move, ranges};
use crate::window::{Axis, nonzero};

/// The threads for a pass over the windows of `axes`.
#[inline(always)]
pub(super) fn threads<T>(workers: &impl Workers, axes: &[Axis]) -> usize {
    let taps = |axis: &Axis| axis.output.saturating_mul(axis.window.min(axis.input));
    // Most taps come from the first-level cache, and narrow ones are no quicker than 16-bit ones.
    workers.threads(|| {
        nanos_to_move::<u8>(
            axes.iter().map(taps).fold(size_of::<T>().max(2), usize::saturating_mul),
        ) / 2
    })
}

/// The nanoseconds in which a fast core follows `len` saved indices.
#[inline(always)]
pub(super) fn nanos_to_index(len: usize) -> usize {
    len / 2
}

/// Does `work` on chunks of whole patches, and of whole multiples of `unit`, which is the size of
/// some last axes.
#[inline(always)]
pub(super) fn patches<T: Send, const R: usize>(
    workers: &mut impl Workers,
    axes: &[Axis; R],
    direction: Direction,
    unit: usize,
    written: &mut [T],
    work: impl Fn(usize, &mut [T]) + Sync,
) {
    let threads = threads::<T>(workers, axes);
    workers.chunks(
        threads,
        written,
        |at| cut::<T, R>(axes, direction, at - at % nonzero(unit)),
        work,
    );
}

/// As [`patches`], for an output and its argmax.
#[inline(always)]
pub(super) fn patches_of_both<T: Send, I: Send, const R: usize>(
    workers: &mut impl Workers,
    axes: &[Axis; R],
    mut output: &mut [T],
    mut argmax: &mut [I],
    work: impl Fn(usize, &mut [T], &mut [I]) + Sync,
) {
    let threads = threads::<T>(workers, axes);
    if threads <= 1 {
        return work(0, output, argmax);
    }
    let ranges =
        ranges(output.len(), threads, FINEST, |at| cut::<T, R>(axes, Direction::Forward, at));
    let chunks = ranges.map_while(move |range| {
        let len = range.len();
        Some((range.start, output.split_off_mut(..len)?, argmax.split_off_mut(..len)?))
    });
    workers.run(threads, 0, chunks, |(start, output, argmax), _| {
        work(start, output, argmax);
        Some(())
    });
}

/// The threads for a scatter through `len` saved indices. Both neighbours go through the windows
/// that lie across a cut, so a short one is cut only where those are few.
#[inline(always)]
pub(super) fn scatter_threads(
    workers: &impl Workers,
    axes: &[Axis],
    row_axis: usize,
    len: usize,
) -> usize {
    const SHORT: usize = 100_000;
    let nanos = nanos_to_index(len);
    let threads = workers.threads(|| nanos);
    if threads <= 1 || nanos >= SHORT {
        return threads;
    }
    let rows = axes.iter().take(row_axis + 1).map(|axis| axis.input).fold(1, usize::saturating_mul);
    let overlap = axes.get(row_axis).map_or(0, |axis| axis.reach().saturating_sub(axis.stride));
    (rows / 4).checked_div(overlap).map_or(threads, |shares| threads.min(nonzero(shares)))
}

/// Does `work` on one chunk for each thread. That suits a gradient that is scattered, where each
/// chunk has to look through all the terms for its own.
#[inline(always)]
pub(super) fn shares<T: Send>(
    workers: &mut impl Workers,
    threads: usize,
    grad_input: &mut [T],
    work: impl Fn(usize, &mut [T]) + Sync,
) {
    if threads <= 1 {
        return work(0, grad_input);
    }
    let share = nonzero(grad_input.len().div_ceil(threads));
    workers.run(threads, 0, grad_input.chunks_mut(share).enumerate(), |(index, chunk), _| {
        work(index * share, chunk);
        Some(())
    });
}
