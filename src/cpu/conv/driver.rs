//! The loops around the micro-kernel.
//!
//! ```text
//! for each task: a box of outputs and a block of lanes
//!     for each box of taps
//!         copy the inputs to scratch, unless the kernel can read them where they are
//!         pack the weights, unless they are packed already
//!         for each region of outputs that read the same taps: call the kernel
//!     convert the sums into the output, unless the kernel wrote them there
//! ```
//!
//! Tasks write different outputs, and do not depend on each other. Each step is kept out of line, so
//! that the stack holds the variables of one at a time.

use core::ops::Range;
use core::sync::atomic::AtomicBool;

use super::compute::{Acc, Inputs, MathOf};
use super::nest::{InPlace, Nest, Side};
use super::pack::{Block, Panels, PanelsMut, Plain};
use super::place::Place;
use super::region::Region;
use super::segment::Span;
use super::{pixels, winograd};
use crate::arch::{Disjoint, HOSTED, Lodger, Math, Multiply, Sheet, Simd, WORDS};
use crate::conv::{ConvElement, Ends};
use crate::cpu::scratch::Scratch;
use crate::window::nonzero;

/// [`Plain::prepare`]. It comes as a pointer so that firmware with packed weights links no packer.
type Pack<T> = fn(&Plain<'_, T>, Simd, Block, &mut Place<'_>, &mut PanelsMut<'_, T>) -> Option<()>;

pub enum Source<'a, T: ConvElement> {
    Packed(Panels<'a, T>),
    Plain(Plain<'a, T>, Pack<T>),
}

/// Runs some of a job's tasks. It returns `None` if a bounds check fails.
pub type Driver<T> = fn(&Job<'_, T>, Range<usize>, Disjoint<'_, T>, Scratch<'_>) -> Option<()>;

/// One call of a convolution.
pub struct Job<'a, T: ConvElement> {
    pub nest: &'a Nest,
    pub kernel: Multiply<MathOf<T>>,
    pub simd: Simd,
    /// The lanes of one of `simd`'s registers.
    pub width: usize,
    pub input: &'a [T],
    pub source: Source<'a, T>,
    pub ends: Ends<T>,
    /// Set where Winograd's algorithm has given a sum that is not finite.
    pub spoiled: AtomicBool,
}

/// The scratch of a job, and which task it is at. This lies in the scratch too.
pub struct Work<'s, T: ConvElement> {
    place: Place<'s>,
    block: Block,
    staged: &'s mut [Inputs<T>],
    sums: &'s mut [Acc<T>],
    panels: PanelsMut<'s, T>,
    in_place: InPlace,
    /// Whether the kernel's taps are the first of their sums, and whether they are the last.
    first_taps: bool,
    last_taps: bool,
    /// Whether the last task had the same box, and the block of lanes before this one.
    same_box: bool,
    /// Whether the last task left in `panels` what this one reads.
    same_weights: bool,
}

impl<T: ConvElement> Job<'_, T> {
    /// The [`Driver`] for any convolution.
    pub fn general(
        job: &Job<'_, T>,
        tasks: Range<usize>,
        mut output: Disjoint<'_, T>,
        scratch: Scratch<'_>,
    ) -> Option<()> {
        let mut work = job.work(scratch)?;
        let work = work.get();
        for task in tasks.clone() {
            job.select(task, task > tasks.start, work);
            if const { pixels::serves::<T>() } && job.nest.pixel_dim().is_some() {
                job.load_weights(work)?;
                let lanes = (work.block, &job.panels(work.block, &work.panels)?);
                job.along_pixels(lanes, &mut work.place, (work.staged, work.sums), &mut output)?;
                continue;
            }
            loop {
                job.load(work)?;
                job.multiply(0, work, &mut output)?;
                if !work.place.next_taps() {
                    break;
                }
            }
            job.finish(work, &mut output)?;
        }
        Some(())
    }

    #[inline(never)]
    fn work<'s>(&'s self, mut scratch: Scratch<'s>) -> Option<Lodger<'s, Work<'s, T>>> {
        let (nest, room) = (self.nest, &self.nest.room);
        let [weights, lanes] = match self.source {
            Source::Plain(..) => [nest.box_weights::<T>(), nest.box_lanes],
            Source::Packed(_) => [0, 0],
        };
        let bytes = scratch.take(Lodger::<Work<T>>::BYTES)?;
        let work = Work {
            place: Place::take::<T>(nest, &mut scratch)?,
            block: Block { outer: 0, lanes: Span { start: 0, len: 0 } },
            staged: scratch.take(room.input)?,
            sums: scratch.take(room.sums)?,
            panels: PanelsMut::take(&mut scratch, weights, lanes)?,
            in_place: InPlace { input: false, output: false },
            first_taps: true,
            last_taps: true,
            same_box: false,
            same_weights: false,
        };
        Lodger::new(bytes, work)
    }

    /// Moves `work` to `task`, which `follows` the one before it or else is the first.
    #[inline(never)]
    fn select(&self, task: usize, follows: bool, work: &mut Work<'_, T>) {
        let (nest, place) = (self.nest, &mut work.place);
        let (blocks, outers) = (nonzero(nest.blocks()), nonzero(nest.outer.count));
        let (turn, start) = (task / blocks, task % blocks * nest.box_lanes);
        let block = Block {
            outer: turn % outers,
            lanes: Span::piece(start, nest.box_lanes, nest.lanes.count),
        };
        place.select_outputs(turn / outers);

        let in_place = self.in_place(block);
        if in_place.input {
            place.use_tensor(Side::Input, block.origin(nest));
        }
        match in_place.output {
            true => place.use_tensor(Side::Output, block.origin(nest)),
            false => place.lay_out_kernel(Side::Output, self.sum_lanes(block)),
        }
        let follows = follows && nest.room.window <= nest.room.taps;
        work.same_box = follows && start > 0;
        work.same_weights = follows && blocks * outers == 1;
        (work.block, work.in_place) = (block, in_place);
    }

    /// Gets the inputs and the weights of `work`'s box of taps ready for the kernel.
    #[inline(never)]
    fn load(&self, work: &mut Work<'_, T>) -> Option<()> {
        let (block, place) = (work.block, &mut work.place);
        (work.first_taps, work.last_taps) = (place.at_first_taps(), place.at_last_taps());
        if !work.in_place.input && (self.nest.depthwise || !work.same_box) {
            self.stage(block, work.same_box, place, work.staged)?;
        }
        self.load_weights(work)?;
        if const { <MathOf<T>>::RESCALES }
            && self.rescales(block, &self.panels(block, &work.panels)?)
        {
            work.in_place.output = true;
            work.place.use_tensor(Side::Output, block.origin(self.nest));
        }
        Some(())
    }

    #[inline(always)]
    fn load_weights(&self, work: &mut Work<'_, T>) -> Option<()> {
        match &self.source {
            Source::Plain(plain, pack) if !work.same_weights => {
                pack(plain, self.simd, work.block, &mut work.place, &mut work.panels)
            }
            _ => Some(()),
        }
    }

    /// Runs the kernel on `work`'s box, in up to three parts along each dim from `first` on.
    #[cfg_attr(target_os = "none", inline(always))]
    fn multiply(
        &self,
        first: usize,
        work: &mut Work<'_, T>,
        output: &mut Disjoint<'_, T>,
    ) -> Option<()> {
        let Some((dim, cuts)) = (if const { HOSTED } { work.place.cuts(first) } else { None })
        else {
            return self.sheets(work, output);
        };
        let taps = work.place.cursors.get(dim)?.taps;
        let mut start = taps.start;
        for end in cuts.into_iter().chain([usize::MAX]).map(|cut| cut.min(taps.end())) {
            if end > start {
                work.place.cursors.get_mut(dim)?.taps = Span { start, len: end - start };
                self.multiply(dim + 1, work, output)?;
                (work.first_taps, start) = (false, end);
            }
        }
        work.place.cursors.get_mut(dim)?.taps = taps;
        Some(())
    }

    #[cfg_attr(target_os = "none", inline(always))]
    fn sheets(&self, work: &mut Work<'_, T>, output: &mut Disjoint<'_, T>) -> Option<()> {
        work.place.first_sheet()?;
        loop {
            // Without taps there is still the bias to write, or the clamp to apply.
            if work.place.region.runs > 0
                || work.first_taps
                || work.last_taps && self.ends.clamp.is_some()
            {
                for component in 0..self.nest.components() {
                    self.run_kernel(self.sheet(work, output, component).as_mut()?)?;
                }
            }
            if !work.place.next_sheet()? {
                return Some(());
            }
        }
    }

    /// The sheet that `work` is at, in one of Winograd's components.
    #[cfg_attr(target_os = "none", inline(never))]
    fn sheet<'w>(
        &'w self,
        work: &'w mut Work<'_, T>,
        output: &'w mut Disjoint<'_, T>,
        component: usize,
    ) -> Option<Sheet<'w, MathOf<T>>> {
        let (block, in_place) = (work.block, work.in_place);
        let (Region { at, runs, taps, rows, lines, .. }, components) =
            (work.place.region, self.nest.components());
        let (at, panels) =
            (at.moved(work.place.lens, component), self.panels(block, &work.panels)?);
        let (start, clamp) = self.kernel_ends(&panels, work.first_taps, work.last_taps);
        let input =
            if in_place.input { bytemuck::try_cast_slice(self.input).ok()? } else { &*work.staged };
        let output = match in_place.output {
            true => self.sink(&panels, output, at.output)?,
            false => work.sums.get_mut(at.output..)?.into(),
        };
        Some(Sheet {
            // A region without taps has no place in the input or the weights.
            input: input.get(at.input..).unwrap_or_default(),
            weights: panels.weights.get(at.filter..).unwrap_or_default(),
            output,
            start,
            clamp,
            runs: work.place.runs.get(..runs)?,
            taps,
            rows,
            lines,
            lanes: if components > 1 { self.sum_lanes(block) } else { block.lanes.len },
            panel_step: work.place.lens.filter * components,
            any_order: self.nest.gradient.is_some() && self.nest.lanes.count == 1,
            zero_point: self.ends.input_zero_point as i8,
        })
    }

    #[inline(never)]
    fn finish(&self, work: &mut Work<'_, T>, output: &mut Disjoint<'_, T>) -> Option<()> {
        if work.in_place.output {
            return Some(());
        }
        let (block, panels) = (work.block, self.panels(work.block, &work.panels)?);
        if const { winograd::serves::<T>() } && self.nest.components() > 1 {
            return self.unfold(block, &mut work.place, &panels, work.sums, output);
        }
        self.unstage(block, &mut work.place, &panels, work.sums, output)
    }

    /// The packed weights of `block`: those given, or else the `own` ones in scratch.
    fn panels<'p>(&'p self, block: Block, own: &'p PanelsMut<'_, T>) -> Option<Panels<'p, T>> {
        match &self.source {
            Source::Packed(all) => all.skip(self.nest, block),
            Source::Plain(plain, _) if self.nest.reads_filter::<T>() => Some(Panels {
                weights: bytemuck::try_cast_slice(plain.filter).ok()?,
                ..own.shared()
            }),
            Source::Plain(..) => Some(own.shared()),
        }
    }

    pub fn in_place(&self, block: Block) -> InPlace {
        self.nest.in_place::<T>(self.is_whole(block.lanes.len))
    }

    /// Whether the kernel touches no more than `lanes` lanes of its input and its output.
    pub fn is_whole(&self, lanes: usize) -> bool {
        lanes.is_multiple_of(self.width) || <MathOf<T>>::masks(self.simd)
    }

    /// The lanes of a row of sums in scratch. Winograd's transforms read them all, so floats there
    /// are no more than the kernel can be made to write at little cost. Integers are rescaled in panels.
    pub fn sum_lanes(&self, block: Block) -> usize {
        match self.nest.components() > 1 && T::QUANTIZED_BITS.is_none() {
            true => block.lanes.len.next_multiple_of(self.width.max(WORDS)),
            false => block.padded::<T>(),
        }
    }
}
