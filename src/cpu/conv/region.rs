//! The regions of a box, which are the outputs that read the same taps, as sheets for the kernel.

use bytemuck::{Pod, Zeroable};

use super::nest::{Dim, Steps};
use super::place::Place;
use super::segment::{Cursor, shared_taps};
use crate::arch::Stretch;
use crate::cpu::walk::Walk;

/// The region that the cursors' segments make, and the sheet of it that is next.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Region {
    /// Where the sheet starts.
    pub at: Steps,
    /// How many of the place's runs it has.
    pub runs: usize,
    pub taps: Stretch,
    pub rows: Stretch,
    pub lines: Stretch,
    /// How many of the place's loops lead from sheet to sheet.
    depth: usize,
}

impl Place<'_> {
    /// Moves to the first sheet of the box.
    #[inline(never)]
    pub fn first_sheet(&mut self) -> Option<()> {
        for (cursor, dim) in self.cursors.iter_mut().zip(&self.nest.dims) {
            cursor.rewind(&dim.axis);
        }
        self.enter_region()
    }

    /// Moves to the next sheet, and returns whether there was one.
    #[inline(never)]
    pub fn next_sheet(&mut self) -> Option<bool> {
        let Region { at, depth, .. } = &mut self.region;
        let mut next = [at.input, at.output];
        if Walk::new(self.loops).resumed(*depth).advance(&mut next) {
            [at.input, at.output] = next;
            return Some(true);
        }
        if !self.advance(|cursor, dim| cursor.advance(&dim.axis)) {
            return Some(false);
        }
        self.enter_region().map(|()| true)
    }

    fn enter_region(&mut self) -> Option<()> {
        let (mut walk, region) = (Walk::new(self.loops), &mut self.region);
        region.at = region_taps(self.cursors, self.origin, &mut walk)?;
        (region.taps, region.runs) = (walk.take_innermost(), 0);
        walk.visit([0, 0], |start| {
            *self.runs.get_mut(region.runs)? = start;
            region.runs += 1;
            Some(())
        })?;

        let mut walk = Walk::new(self.loops);
        region_outputs(self.cursors, &mut walk)?;
        // Four rows are enough to keep the multipliers busy.
        (region.rows, region.lines, region.depth) =
            (walk.take_long(4), walk.take_innermost(), walk.depth());
        Some(())
    }

    /// The first dim from `first` on at which the box is better cut before it is split into regions,
    /// and the two taps to cut it at.
    ///
    /// In a narrow filter gradient each output reads other taps, which leaves tiles of few rows. So
    /// the taps that all the outputs of a long window read go on their own.
    pub fn cuts(&self, first: usize) -> Option<(usize, [usize; 2])> {
        let long = |dim: &Dim| dim.axis.output > 2 && dim.axis.window > 2 * dim.axis.output;
        self.nest.is_narrow_gradient().then_some(())?;
        let (index, dim) =
            self.nest.dims.iter().enumerate().skip(first).find(|(_, dim)| long(dim))?;
        Some((index, shared_taps(&dim.axis)))
    }
}

/// Makes `walk` the taps of the cursors' region, in the input and the weights. Returns where the
/// region starts, counted from `at`.
pub fn region_taps(cursors: &[Cursor], mut at: Steps, walk: &mut Walk<'_>) -> Option<Steps> {
    for Cursor { steps, segment, .. } in cursors {
        let taps = segment.taps;
        let input_step = taps.input_step.wrapping_mul(steps.input);
        walk.push(taps.count, [input_step, taps.step.wrapping_mul(steps.filter)])?;
        at.input = at.input.wrapping_add(segment.input.wrapping_mul(steps.input));
        at.filter = at.filter.wrapping_add(taps.first.wrapping_mul(steps.filter));
        at.output = at.output.wrapping_add(segment.outputs.first.wrapping_mul(steps.output));
    }
    Some(at)
}

/// Makes `walk` the outputs of the cursors' region, in the input and the output.
pub fn region_outputs(cursors: &[Cursor], walk: &mut Walk<'_>) -> Option<()> {
    for Cursor { steps, segment, .. } in cursors {
        let outputs = segment.outputs;
        let input_step = outputs.input_step.wrapping_mul(steps.input);
        walk.push(outputs.count, [input_step, outputs.step.wrapping_mul(steps.output)])?;
    }
    Some(())
}
