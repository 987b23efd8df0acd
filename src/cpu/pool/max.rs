//! Max pooling: one kernel finds the winners, and each pass says what to do with them.

use super::blocks::{self, Block, Kernel, Sheet};
use super::lanes::{DENSE, Lanes, NARROW, for_lanes, lanes_of, settle_in};
use super::leaders::{Leaders, Probe, is_nan_or_negative_zero, winner, winner_along};
use super::loops::{Loop, last_read};
use super::separable::{Separable, Stages};
use super::sums::{Sums, accumulate};
use super::taps::{Later, Taps};
use super::track::{Run, Track};
use super::walk::{Patch, each_output_patch};
use crate::arch::{Cell, HOSTED, Simd};
use crate::element::Float;
use crate::pool::{ArgmaxIndex, PoolElement};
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
        && stages.run::<T, T>(range.clone(), &mut Staged { simd, input, output }).is_some()
    {
        return;
    }
    let mut max = Max::new(input, Values { output });
    each_output_patch::<T, R>(axes, range, |patch| max.run(simd, patch));
}

/// The indices are the low bits of offsets in the whole input.
pub(super) fn forward_argmax<T: PoolElement, I: ArgmaxIndex, const R: usize>(
    simd: Simd,
    axes: &[Axis; R],
    input: &[T],
    start: usize,
    output: &mut [T],
    argmax: &mut [I],
) {
    let range = start..start + output.len();
    let mut max = Max::new(input, Indices { output, argmax });
    each_output_patch::<T, R>(axes, range, |patch| max.run(simd, patch));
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
        let mut max = Max::new(input, Scatter { grad_output, sums });
        each_output_patch::<T, R>(axes, 0..grad_output.len(), |patch| {
            if max.pass.sums.open(patch.read..patch.read_end()) {
                max.run(simd, patch);
            }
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
    let range = start..start + output.len();
    let mut max = Max::new(input, Gather { source, output });
    each_output_patch::<T, R>(axes, range, |patch| max.run(simd, patch));
}

/// The forward pass in two stages.
struct Staged<'a, T> {
    simd: Simd,
    input: &'a [T],
    output: &'a mut [T],
}

impl<T: PoolElement> Stages<T> for Staged<'_, T> {
    /// The stages see a window's taps column by column. The order shows only in which NaN wins, or
    /// which zero, so it fails on a NaN or a −0.
    fn fold_rows(&mut self, patch: &mut Patch<'_>, tile: &mut [T]) -> Option<()> {
        Max::new(self.input, Values { output: tile }).run(self.simd, patch);
        let is_odd = |&value: &T| u32::from(is_nan_or_negative_zero(value));
        let plain = T::INTEGER
            || self.simd.vectorize(
                #[inline(always)]
                || tile.iter().map(is_odd).sum::<u32>() == 0,
            );
        plain.then_some(())
    }

    fn pool_along(&mut self, patch: &mut Patch<'_>, _: (Track<'_>, &Run), tile: &[T]) {
        Max::new(tile, Values { output: self.output }).run(self.simd, patch);
    }
}

/// What a pass does with the winners of a block. Only one that is to `LOCATE` them gets positions.
trait Outcome<T: PoolElement, const LOCATE: bool> {
    /// Whether taking a block again undoes what was taken before.
    const OVERWRITES: bool = true;

    /// A copy of the references, which the compiler knows that no store changes.
    fn local(&mut self) -> impl Outcome<T, LOCATE>;

    /// A lane's `position` is the distance of its winner from its first tap.
    fn take<const L: usize>(
        &mut self,
        block: Block<impl Lanes<L>, impl Lanes<L>>,
        value: impl Fn(usize) -> T,
        position: impl Fn(usize) -> u32,
    ) -> Option<()>;

    #[inline(always)]
    fn take_leaders<const L: usize>(
        &mut self,
        block: Block<impl Lanes<L>, impl Lanes<L>>,
        leaders: &Leaders<T, L, LOCATE>,
    ) -> Option<()> {
        self.take(
            block,
            #[inline(always)]
            |lane| leaders.value(lane),
            #[inline(always)]
            |lane| leaders.position(lane),
        )
    }

    #[inline(always)]
    fn take_one(&mut self, read: usize, write: usize, (value, tap): (T, usize)) -> Option<()> {
        let block = Block {
            read: read + tap,
            write: Cell::at(write),
            reads: DENSE,
            writes: DENSE,
            repeats: 0,
        };
        self.take::<1>(block, |_| value, |_| 0)
    }
}

struct Max<'a, T, P, const LOCATE: bool> {
    input: &'a [T],
    pass: P,
    /// Whether a `u32` holds the position of every tap of the patch, as lanes need.
    near: bool,
}

impl<'a, T: PoolElement, P: Outcome<T, LOCATE>, const LOCATE: bool> Max<'a, T, P, LOCATE> {
    fn new(input: &'a [T], pass: P) -> Self {
        Self { input, pass, near: true }
    }

    fn run(&mut self, simd: Simd, patch: &mut Patch<'_>) {
        self.near = u32::try_from(last_read(patch.taps.as_slice())).is_ok();
        if self.near {
            blocks::run_forward(simd, patch, self);
        } else {
            blocks::singles(simd, patch, self);
        }
    }

    #[inline(never)]
    fn take_winner(
        &mut self,
        read: usize,
        write: usize,
        starts: Taps<'_>,
        line: Loop,
    ) -> Option<()> {
        self.pass.take_one(read, write, winner(self.input.get(read..)?, starts, line)?)
    }
}

/// Takes a block that may hold NaN.
#[cold]
#[inline(never)]
fn take_by_rule<T: PoolElement, R: Lanes<L>, const L: usize, const LOCATE: bool>(
    input: &[T],
    mut pass: impl Outcome<T, LOCATE>,
    block: Block<R, impl Lanes<L>>,
    taps: Taps<'_>,
) -> Option<()> {
    (block.repeats..L).try_for_each(|lane| {
        let read = block.read + block.reads.offset(lane);
        let found = winner(input.get(read..)?, taps, Loop::taps(R::TAPS, 1))?;
        pass.take_one(read, block.write.offset() + block.writes.offset(lane), found)
    })
}

impl<T: PoolElement, P: Outcome<T, LOCATE>, const LOCATE: bool> Kernel for Max<'_, T, P, LOCATE> {
    const LANE_BYTES: usize = size_of::<T>() + if LOCATE { size_of::<u32>() } else { 0 };
    const WORDS: bool = size_of::<T>() == 4 && !LOCATE;

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn sheet<R: Lanes<L>, Q: Later, const L: usize>(
        &mut self,
        sheet: &Sheet<'_, R, impl Lanes<L>>,
        taps: Q,
    ) -> Option<()> {
        // Firmware has no registers for copies, and its lanes follow the rule themselves.
        if const { !HOSTED } {
            return sheet.each(
                self.input,
                #[inline(always)]
                |block, window| {
                    let probe = &mut Probe::default();
                    self.pass.take_leaders(block, &Leaders::find(window, block.reads, taps, probe)?)
                },
            );
        }
        let (input, mut probe, mut pass) = (self.input, Probe::default(), self.pass.local());
        sheet.each(
            input,
            #[inline(always)]
            |block, window| {
                let leaders = Leaders::<T, L, LOCATE>::find(window, block.reads, taps, &mut probe)?;
                if const { !P::OVERWRITES } && !core::mem::take(&mut probe).is_clear::<T>() {
                    // A new block, or else the usual one is kept in memory for this call.
                    let block = Block { write: Cell::at(block.write.offset()), ..block };
                    return take_by_rule(input, pass.local(), block, sheet.taps);
                }
                pass.take_leaders(block, &leaders)
            },
        )?;
        if const { P::OVERWRITES } && !probe.is_clear::<T>() {
            sheet.each(input, |block, _| take_by_rule(input, pass.local(), block, sheet.taps))?;
        }
        Some(())
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn single(&mut self, read: usize, write: usize, starts: Taps<'_>, line: Loop) -> Option<()> {
        if const { HOSTED } && self.near && line.read == 1 && line.count >= NARROW {
            let (window, len) = (self.input.get(read..)?, line.count);
            // Wide lanes take long to bring together, the more so for wide elements.
            let found = if len >= 32 * size_of::<T>() {
                winner_along::<T, 32, LOCATE>(window, starts, len)
            } else {
                winner_along::<T, NARROW, LOCATE>(window, starts, len)
            };
            if let Some(found) = found {
                return self.pass.take_one(read, write, found);
            }
        }
        self.take_winner(read, write, starts, line)
    }
}

/// Gives the offset of each lane's winner in the input.
#[inline(always)]
fn offsets<const L: usize>(
    block: Block<impl Lanes<L>, impl Lanes<L>>,
    position: impl Fn(usize) -> u32,
) -> impl Fn(usize) -> usize {
    #[inline(always)]
    move |lane| block.read + block.reads.offset(lane) + position(lane) as usize
}

struct Values<'a, T> {
    output: &'a mut [T],
}

impl<T: PoolElement> Outcome<T, false> for Values<'_, T> {
    #[inline(always)]
    fn local(&mut self) -> impl Outcome<T, false> {
        Values { output: self.output }
    }

    #[inline(always)]
    fn take<const L: usize>(
        &mut self,
        block: Block<impl Lanes<L>, impl Lanes<L>>,
        value: impl Fn(usize) -> T,
        _: impl Fn(usize) -> u32,
    ) -> Option<()> {
        block.writes.store(self.output, block.write, value)
    }
}

struct Indices<'a, T, I> {
    output: &'a mut [T],
    argmax: &'a mut [I],
}

impl<T: PoolElement, I: ArgmaxIndex> Outcome<T, true> for Indices<'_, T, I> {
    #[inline(always)]
    fn local(&mut self) -> impl Outcome<T, true> {
        Indices { output: self.output, argmax: self.argmax }
    }

    #[inline(always)]
    fn take<const L: usize>(
        &mut self,
        block: Block<impl Lanes<L>, impl Lanes<L>>,
        value: impl Fn(usize) -> T,
        position: impl Fn(usize) -> u32,
    ) -> Option<()> {
        block.writes.store(self.output, block.write, value)?;
        if const { size_of::<I>() == size_of::<u32>() } {
            // The same low bits, which the compiler would otherwise add up in 64-bit lanes.
            let first = |lane| (block.read as u32).wrapping_add(block.reads.offset(lane) as u32);
            let index = |lane| I::wrap(first(lane).wrapping_add(position(lane)) as usize);
            return block.writes.store(self.argmax, block.write, index);
        }
        let offset = offsets(block, position);
        block.writes.store(self.argmax, block.write, |lane| I::wrap(offset(lane)))
    }
}

struct Gather<'a, T> {
    source: &'a [T],
    output: &'a mut [T],
}

impl<T: Float> Outcome<T, true> for Gather<'_, T> {
    #[inline(always)]
    fn local(&mut self) -> impl Outcome<T, true> {
        Gather { source: self.source, output: self.output }
    }

    #[inline(always)]
    fn take<const L: usize>(
        &mut self,
        block: Block<impl Lanes<L>, impl Lanes<L>>,
        _: impl Fn(usize) -> T,
        position: impl Fn(usize) -> u32,
    ) -> Option<()> {
        let (source, room) = (self.source.get(block.read..)?, &mut [0; L]);
        let offset = offsets(Block { read: 0, ..block }, lanes_of(settle_in(room, position)));
        let read = |lane| source.get(offset(lane)).copied().unwrap_or_default();
        block.writes.store(self.output, block.write, read)
    }
}

struct Scatter<'a, 's, T: Float> {
    grad_output: &'a [T],
    sums: &'a mut Sums<'s, T::Sum>,
}

impl<T: Float> Outcome<T, true> for Scatter<'_, '_, T> {
    const OVERWRITES: bool = false;

    #[inline(always)]
    fn local(&mut self) -> impl Outcome<T, true> {
        Scatter { grad_output: self.grad_output, sums: self.sums }
    }

    #[inline(always)]
    fn take<const L: usize>(
        &mut self,
        block: Block<impl Lanes<L>, impl Lanes<L>>,
        _: impl Fn(usize) -> T,
        position: impl Fn(usize) -> u32,
    ) -> Option<()> {
        let grad = block.writes.load(self.grad_output, block.write.offset())?;
        let room = &mut [0; L];
        let (offset, mut add) =
            (offsets(block, lanes_of(settle_in(room, position))), self.sums.adder());
        let mut add = |lane| add(offset(lane), grad(lane).widen());
        if HOSTED && block.repeats == 0 {
            for_lanes!(lane in L => { add(lane) });
        } else {
            (block.repeats..L).for_each(add);
        }
        Some(())
    }
}
