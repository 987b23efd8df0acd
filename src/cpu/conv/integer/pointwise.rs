//! The drivers for 1x1 and fully connected layers with channels last, which are plain matrix products.

use super::{Job, pieces};
use crate::arch::integer::{Grid, Integer, Line, Product, Tiling, project};
use crate::conv::Ends;
use crate::cpu::conv::segment::Span;
use crate::cpu::scratch::Scratch;
use crate::window::nonzero;

pub fn run<T: Integer>(job: &Job<'_, T>, output: &mut [T], mut scratch: Scratch<'_>) -> Option<()> {
    let (sizes, taps, zero_point) = (job.sizes, job.nest.room.window, job.ends.input_zero_point);
    let room = if Tiling::NATIVE.in_place { [0, 0] } else { [sizes.rows, sizes.taps] };
    let (staged, sums) = (scratch.take(sizes.staged)?, scratch.take(sizes.sums)?);
    let (mut product, features) =
        (Product::new(staged, room, sums, &mut [])?, job.nest.lanes.count);

    for rows in pieces(job.input.len() / nonzero(taps), sizes.rows) {
        let inputs =
            Grid::new(job.input, rows.start * taps, Line::new(rows.len, taps), Line::new(taps, 1))?;
        for lanes in job.blocks() {
            let weights = job.weights(lanes, Span { start: 0, len: taps })?;
            for pass in pieces(taps, sizes.taps) {
                let (inputs, weights) =
                    (inputs.part(pass.start, pass.len)?, weights.part(pass.start, pass.len)?);
                if Tiling::NATIVE.in_place {
                    product.multiply_in_place(inputs, weights)?;
                    continue;
                }
                if lanes.start == 0 || pass.len < taps {
                    product.put([0, 0], 0, inputs.into(), zero_point)?;
                }
                product.multiply(rows.len, weights)?;
            }
            let to = output.get_mut(rows.start * features + lanes.start..)?;
            let (sums, rows) =
                (product.finish(rows.len, lanes.len)?, Line::new(rows.len, features));
            sums.write((0, rows), job.scales_from(lanes.start)?, (to, 1), job.ends.output())?;
        }
    }
    Some(())
}

/// A packed layer with one row, for which nothing repays staging. Returns whether that worked.
pub fn run_one<T: Integer>(input: &[T], packed: &[u8], output: &mut [T], ends: &Ends<T>) -> bool {
    project((input, ends.input_zero_point), packed, (output, ends.output()))
}

impl<'a, T> Job<'a, T> {
    /// The weights of a dense layer, with a row for each lane.
    #[inline(always)]
    pub(super) fn weights(&self, lanes: Span, taps: Span) -> Option<Grid<'a, i8>> {
        let (at, rows) =
            (lanes.start * self.weights_step + taps.start, Line::new(lanes.len, self.weights_step));
        Grid::new(self.weights, at, rows, Line::new(taps.len, 1))
    }
}
