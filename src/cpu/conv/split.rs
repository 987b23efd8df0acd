//! Shares a convolution's tasks among threads, with smaller boxes where that evens out the shares.
//!
//! A box with fewer outputs or lanes needs no more scratch, and its sums keep their order.

use core::convert::identity;

use super::compute::{Acc, Inputs, MathOf};
use super::driver::{Job, Source};
use super::nest::{Dim, Nest, Side};
use super::tiling::in_grains;
use crate::arch::{Disjoint, Math};
use crate::conv::ConvElement;
use crate::cpu::workers::{FINEST, Workers, nanos_to_move, ranges};
use crate::error::Error;
use crate::window::{extent, nonzero};

/// The multiply-adds of whole registers that a fast core does in a nanosecond.
const REGISTERS_PER_NANO: f32 = 4.0;

/// With fewer products than this, even the estimate would add noticeably to a call.
const TINY: usize = 1 << 16;

/// The part of its time that a thread may spend on starting further ranges of tasks.
const RESTARTS: f32 = 0.03;

/// By how much of a task one thread ends after the others, even if their shares are equal.
const STRAGGLE: f32 = 0.1;

// What a task spends besides multiplying, in multiply-adds.
const START: f32 = 10_000.0;
const READ_INPUT: f32 = 2.0;
const STAGE_INPUT: f32 = 12.0;
const READ_WEIGHT: f32 = 4.0;
const PACK_WEIGHT: f32 = 16.0;

/// About how long a fast core takes for `job`, which writes `outputs` elements.
pub fn nanos<T: ConvElement>(job: &Job<'_, T>, outputs: usize) -> usize {
    let (nest, width) = (job.nest, job.width);
    if outputs.saturating_mul(nest.packed_taps()) < TINY {
        return 0;
    }
    let lanes = if nest.pixel_dim().is_some() {
        nest.lanes.count * nest.outer.count
    } else {
        nest.room.lanes
    };
    let sums = lanes as f32 * nest.components() as f32;
    let products = nest.dims.iter().fold(sums, |all, dim| all * products(dim, dim.axis.output));
    let multiply = (products / (width as f32 * REGISTERS_PER_NANO)) as usize;
    let weights = nest.room.lanes.saturating_mul(nest.packed_taps());
    let moves = nanos_to_move::<Inputs<T>>(job.input.len()) / nest.depth
        + nanos_to_move::<Acc<T>>(outputs)
        + nanos_to_move::<<MathOf<T> as Math>::Weights>(weights);
    multiply.saturating_add(moves)
}

/// Runs `job`, whose loops are `nest`, on `threads` threads. Returns whether the output stands.
pub fn run<T: ConvElement, const R: usize>(
    workers: &mut impl Workers,
    threads: usize,
    mut nest: Nest<[Dim; R]>,
    job: Job<'_, T>,
    scratch: usize,
    output: &mut [T],
) -> Result<bool, Error> {
    let costs = Costs::new(&job, threads);
    costs.shrink(&mut nest);
    let tasks = ranges(nest.room.tasks, threads, costs.fineness(&nest), identity);
    let job = Job { nest: &nest, ..job };
    // SAFETY: each output belongs to one task, and each task to one range.
    #[expect(unsafe_code, reason = "tasks write interleaved tiles, which no slice can split off")]
    let parts = unsafe { Disjoint::from(output).share(tasks) };
    let done = workers.run(threads, scratch, parts, |(tasks, output), scratch| {
        Job::general(&job, tasks, output, scratch)
    });
    done.ok_or(Error::Internal)?;
    Ok(!job.spoiled.into_inner())
}

/// About how many pairs of a tap and one of `outputs` outputs fall on an input.
fn products(Dim { axis, .. }: &Dim, outputs: usize) -> f32 {
    outputs as f32 * (axis.window as f32 / axis.input_dilation as f32).min(axis.input as f32)
}

/// What the choice of boxes depends on.
struct Costs {
    threads: usize,
    panel: usize,
    width: usize,
    /// Of each input and each weight, or 0 where they are read in place.
    stage: f32,
    pack: f32,
}

impl Costs {
    fn new<T: ConvElement>(job: &Job<'_, T>, threads: usize) -> Self {
        let in_place = job.nest.in_place::<T>(job.is_whole(job.nest.lanes.count));
        let stage = if in_place.input { 0.0 } else { STAGE_INPUT };
        let pack = if let Source::Packed(_) = job.source { 0.0 } else { PACK_WEIGHT };
        Self { threads, panel: <MathOf<T>>::PANEL, width: job.width, stage, pack }
    }

    /// Shortens one side of the box after another, for as long as the threads then end sooner.
    fn shrink(&self, nest: &mut Nest) {
        while nest.room.tasks < FINEST * self.threads {
            let (mut least, mut best) = (self.estimate(nest).0, None);
            // The inner dims of a narrow gradient only just fill a tile.
            let dims = if nest.is_narrow_gradient() { nest.rows + 1 } else { nest.dims.len() };
            for index in (0..dims).chain([nest.dims.len()]) {
                let (size, whole, grain) = self.side(nest, index);
                let old = *size;
                for most in [old - 1, old / 2] {
                    let new = in_grains(whole, most, grain).min(old);
                    *self.side(nest, index).0 = new;
                    let duration = self.estimate(nest).0;
                    if duration < least {
                        (least, best) = (duration, Some((index, new)));
                    }
                }
                *self.side(nest, index).0 = old;
            }
            let Some((index, new)) = best else { return };
            *self.side(nest, index).0 = new;
            nest.room.tasks = nest.count_tasks();
        }
    }

    /// A box's outputs along dim `index`, or past the last dim its lanes; then how many there are in
    /// all, and the multiples in which they are cut.
    fn side<'n>(&self, nest: &'n mut Nest, index: usize) -> (&'n mut usize, usize, usize) {
        let grain = nest.grain(index, Side::Output);
        match nest.dims.get_mut(index) {
            Some(dim) => (&mut dim.outputs, dim.axis.output, grain),
            None => {
                (&mut nest.box_lanes, nest.lanes.count.next_multiple_of(self.panel), self.panel)
            }
        }
    }

    /// When the last thread ends, and what a thread does again at the start of each of its ranges.
    /// Both are in multiply-adds of one of Winograd's components.
    fn estimate(&self, nest: &Nest) -> (f32, f32) {
        let lanes = nest.box_lanes as f32;
        // A narrow box makes less use of each input that it loads.
        let mut multiply = lanes + self.width as f32 / 4.0;
        let mut inputs = if nest.depthwise { lanes } else { 1.0 };
        for dim @ Dim { axis, outputs, .. } in &nest.dims {
            let hull = (extent(*outputs, axis.stride) + axis.reach()).saturating_sub(1);
            multiply *= products(dim, *outputs);
            inputs *= hull.div_ceil(nonzero(axis.input_dilation)).min(axis.input) as f32;
        }
        let weights = lanes * nest.room.window as f32;
        let task = START + multiply + READ_INPUT * inputs + READ_WEIGHT * weights;
        let (stage, pack) = (self.stage * inputs, self.pack * weights);

        // With one box of taps, a task keeps the inputs or the weights of the one before.
        let (rounds, blocks) = (nest.count_tasks().div_ceil(self.threads), nest.blocks());
        let keeps = nest.room.window <= nest.room.taps;
        let (mut stagings, mut packings, mut restart) = (rounds, rounds, 0.0);
        if keeps && blocks > 1 && !nest.depthwise {
            (stagings, restart) = (rounds.div_ceil(blocks), stage);
        } else if keeps && blocks * nest.outer.count == 1 {
            (packings, restart) = (1, pack);
        }
        let copies = stage * stagings as f32 + pack * packings as f32;
        (task * (rounds as f32 + STRAGGLE) + copies, restart)
    }

    /// How fine the ranges of tasks may be before restarting takes more than a little of the time.
    fn fineness(&self, nest: &Nest) -> usize {
        let (duration, restart) = self.estimate(nest);
        ((duration * RESTARTS / (START + restart)) as usize).clamp(1, FINEST)
    }
}
