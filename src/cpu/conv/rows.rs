//! One set of packed weights under other loops: those of a strip of rows, or of another plan.

use super::nest::{Dim, Fan, Nest};
use super::schedule::{Route, Schedule};
use crate::conv::{ConvElement, ConvGeometry, Operand};
use crate::error::Error;
use crate::window::{Axis, nonzero};

impl<T: ConvElement, const R: usize> Schedule<T, R> {
    /// Puts `strip` in place of the rows of `conv`, which this schedule was made for.
    ///
    /// The boxes keep their sizes. So the scratch suffices, and each sum keeps its order.
    /// Winograd's tiles would read past the strip, so the sums are direct.
    // Out of line, so that its variables have left the stack when the driver runs.
    #[inline(never)]
    pub fn narrow(&mut self, conv: &ConvGeometry<R>, strip: &Axis) -> Result<(), Error> {
        // More rows could make the tasks of two threads overlap.
        let whole = conv.row_axis();
        if strip.input > whole.input || strip.output > whole.output {
            return Err(Error::Internal);
        }
        self.drop_winograd();
        Nest::narrow(&mut self.nest, conv, strip);
        for nest in self.others.iter_mut().flatten() {
            Nest::narrow(nest, conv, strip);
        }
        Ok(())
    }

    /// This schedule for weights that were packed by `packer`, if it can read them.
    pub fn reading(mut self, packer: &Self) -> Option<Self> {
        // A nest's weights are found by passing over those of the nests before it.
        let mut found = true;
        for (ours, theirs) in self.others.iter_mut().zip(&packer.others) {
            found &= match (&*ours, theirs) {
                (Some(ours), Some(theirs)) => packs_like(ours, theirs),
                (ours, theirs) => ours.is_none() && theirs.is_none(),
            };
            *ours = ours.filter(|_| found);
        }
        let folds = |route: &Route<T>| matches!(route, Route::Integer(plan) if plan.folds);
        let alike =
            folds(&self.route) == folds(&packer.route) && packs_like(&self.nest, &packer.nest);
        (self.nest.room.tasks == 0 || alike).then_some(self)
    }
}

impl Nest {
    #[inline(always)]
    fn narrow<const R: usize>(&mut self, conv: &ConvGeometry<R>, strip: &Axis) {
        let Axis { input, before, after, output, .. } = *strip;
        let (in_input, in_output) = (resize(&conv.input, input), resize(&conv.output, output));
        let fans = [&mut self.lanes.steps, &mut self.outer.steps];
        for steps in fans.into_iter().chain(self.dims.iter_mut().map(|dim| &mut dim.steps)) {
            (steps.input, steps.output) = (in_input(steps.input), in_output(steps.output));
        }

        let Some(Dim { axis, steps, margin, .. }) = self.dims.get_mut(self.rows) else {
            return;
        };
        if let Some(Some(margin)) = margin.first_mut() {
            (margin.input, margin.before, axis.output) = (input, before, output);
        } else {
            *axis = Axis { input, before, after, output, ..*axis };
            // A lone whole window needs no rows between its taps, and so no copy takes them along.
            if [output, axis.input_dilation] == [1, 1] && before == 0 && input == axis.reach() {
                steps.input *= axis.dilation;
                (axis.input, axis.dilation) = (axis.window, 1);
            }
        }

        // A mirrored axis is written from its far end.
        let mirrored = self.dims.iter().filter(|dim| (dim.steps.output as isize) < 0);
        self.origin.output = mirrored
            .map(|dim| dim.axis.output.saturating_sub(1) * dim.steps.output.wrapping_neg())
            .sum();
        self.room.tasks = self.count_tasks();
    }
}

/// Whether each weight of a filter is packed to the same place for both.
fn packs_like(ours: &Nest, theirs: &Nest) -> bool {
    let fan = |fan: Fan| (fan.count, fan.steps.filter, fan.channel_step);
    let dim = |dim: &Dim| (dim.axis.window, dim.steps.filter);
    let folds = |nest: &Nest| nest.folds.map(|fold| fold.map(|fold| fold.packing()));
    (ours.depthwise, ours.depth, ours.unbundled, ours.origin.filter, folds(ours))
        == (theirs.depthwise, theirs.depth, theirs.unbundled, theirs.origin.filter, folds(theirs))
        && (fan(ours.lanes), fan(ours.outer)) == (fan(theirs.lanes), fan(theirs.outer))
        && ours.dims.iter().map(dim).eq(theirs.dims.iter().map(dim))
}

/// Takes a step in `tensor` to the same step in a strip of `rows` rows. Only those that pass over
/// all the rows change.
fn resize<const R: usize>(tensor: &Operand<R>, rows: usize) -> impl Fn(usize) -> usize {
    let row = tensor.row_step();
    let (whole, strip) = (row * tensor.size(1, 1), row * nonzero(rows));
    move |step| match (step as isize).unsigned_abs() {
        size if size < whole || whole == 0 => step,
        size => (size / nonzero(whole) * strip).wrapping_mul((step as isize).signum() as usize),
    }
}
