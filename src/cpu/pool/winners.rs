//! The passes of max pooling that need to know where each winner lies.
//!
//! A `u32` argmax is written directly. For the others the same kernel fills a tile on the stack, and
//! they follow its offsets as they would a saved argmax.

use core::ops::Range;

use super::blocks::each_single;
use super::lanes::NARROW;
use super::leaders::winner;
use super::loops::{Loop, Loops, pieces, places};
use super::max::values_and_offsets;
use super::patches::{Patch, each_output_patch};
use super::saved::gather;
use super::sums::accumulate;
use crate::arch::{HOSTED, Simd};
use crate::element::Float;
use crate::pool::{ArgmaxIndex, PoolElement};
use crate::window::{Axis, nonzero};

/// The winners in a tile: few enough for what they point to to stay in cache.
const TILE: usize = if HOSTED { 1024 } else { 0 };

/// The indices are the low bits of offsets in the whole input.
pub(super) fn argmax<T: PoolElement, I: ArgmaxIndex, const R: usize>(
    simd: Simd,
    axes: &[Axis; R],
    input: &[T],
    start: usize,
    output: &mut [T],
    argmax: &mut [I],
) {
    let range = start..start + output.len();
    if const { size_of::<I>() == size_of::<u32>() } {
        let offsets = bytemuck::try_cast_slice_mut(argmax).unwrap_or_default();
        return each_output_patch::<T, R>(axes, range, |patch| {
            values_and_offsets(simd, patch, input, output, offsets);
        });
    }
    each_line(simd, axes, input, range, 0..input.len(), &mut |line| {
        let slots = output.get_mut(line.write..)?.iter_mut().zip(argmax.get_mut(line.write..)?);
        for ((output, index), (&value, &offset)) in slots.zip(line.values.iter().zip(line.offsets))
        {
            (*output, *index) = (value, I::wrap(line.reads.start + offset as usize));
        }
        Some(())
    });
}

pub(super) fn grad_input<T: Float, const R: usize>(
    simd: Simd,
    axes: &[Axis; R],
    input: &[T],
    grad_output: &[T],
    start: usize,
    grad_input: &mut [T],
) {
    accumulate(simd, start, grad_input, &mut |sums| {
        each_line(simd, axes, input, 0..grad_output.len(), sums.range(), &mut |line| {
            sums.add(
                line.reads.clone(),
                line.reads.start,
                line.offsets,
                grad_output.get(line.write..)?,
            );
            Some(())
        });
    });
}

pub(super) fn grad_grad<T: Float, const R: usize>(
    simd: Simd,
    axes: &[Axis; R],
    input: &[T],
    source: &[T],
    start: usize,
    output: &mut [T],
) {
    each_line(simd, axes, input, start..start + output.len(), 0..input.len(), &mut |line| {
        gather(source.get(line.reads.start..)?, line.offsets, output.get_mut(line.write..)?);
        Some(())
    });
}

/// The winners of neighbouring outputs.
struct Line<'a, T> {
    /// The offset of the first output in the range that is walked.
    write: usize,
    /// A part of the input that holds the winners. Their `offsets` count from its start.
    reads: Range<usize>,
    values: &'a [T],
    offsets: &'a [u32],
}

type Visit<'a, T> = &'a mut dyn FnMut(&Line<'_, T>) -> Option<()>;

/// Visits a `range` of the output. It may leave out windows that hold none of the `wanted` inputs.
#[inline(always)]
fn each_line<T: PoolElement, const R: usize>(
    simd: Simd,
    axes: &[Axis; R],
    input: &[T],
    range: Range<usize>,
    wanted: Range<usize>,
    visit: Visit<'_, T>,
) {
    let tile = &mut Tile { offsets: [0; TILE], values: [T::default(); TILE] };
    each_output_patch::<T, R>(axes, range, |patch| {
        let reads = patch.reads();
        if reads.end <= wanted.start || reads.start >= wanted.end {
            return;
        }
        if const { HOSTED } && u32::try_from(reads.len()).is_ok() {
            tile.lines(simd, patch, &mut [Loop::ONCE; R], input, visit);
        } else {
            // Firmware has no room for a tile, and these offsets would not fit one.
            each_single(patch, |read, write, starts, line| {
                let (value, tap) = winner(input.get(read..)?, starts, line)?;
                let reads = read + tap..read + tap + 1;
                visit(&Line { write, reads, values: &[value], offsets: &[0] })
            });
        }
    });
}

#[cfg_attr(not(target_os = "none"), repr(C, align(64)))]
struct Tile<T> {
    offsets: [u32; TILE],
    values: [T; TILE],
}

impl<T: PoolElement> Tile<T> {
    /// `tap_room` holds the patch's loops over taps.
    #[inline(never)]
    fn lines(
        &mut self,
        simd: Simd,
        patch: &mut Patch<'_>,
        tap_room: &mut [Loop],
        input: &[T],
        visit: Visit<'_, T>,
    ) -> Option<()> {
        let line = patch.outputs.take_neighbours();
        let rows = patch.outputs.take_long(NARROW);
        let (room, height) = (&mut [Loop::ONCE; 2], TILE / nonzero(line.count));
        for [read, write] in places(patch.outputs.as_slice()) {
            for some in pieces(rows.count, height) {
                for lanes in pieces(line.count, TILE) {
                    let read = patch.read + read + some.start * rows.read + lanes.start * line.read;
                    let write = patch.write + write + some.start * rows.write + lanes.start;
                    let (width, len) = (lanes.len(), some.len() * lanes.len());
                    let outputs = [
                        Loop { count: some.len(), write: width, ..rows },
                        Loop { count: width, ..line },
                    ];
                    let mut piece = Patch {
                        read: 0,
                        write: 0,
                        outputs: Loops::of(room, outputs),
                        taps: patch.taps.copy_in(tap_room),
                        table: patch.table,
                        runs: patch.runs,
                    };
                    let reads = read..read + piece.reads().end;
                    values_and_offsets(
                        simd,
                        &mut piece,
                        input.get(read..)?,
                        &mut self.values,
                        &mut self.offsets,
                    );
                    let width = if rows.write == width { len } else { width };
                    for (row, part) in pieces(len, width).enumerate() {
                        let (values, offsets) =
                            (self.values.get(part.clone())?, self.offsets.get(part)?);
                        visit(&Line {
                            write: write + row * rows.write,
                            reads: reads.clone(),
                            values,
                            offsets,
                        })?;
                    }
                }
            }
        }
        Some(())
    }
}
