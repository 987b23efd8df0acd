//! How large a box of outputs, lanes and taps is, and how much memory that takes.
//!
//! The sizes depend on the shapes and the build target alone. So every instruction set adds the
//! same terms in the same order, and scratch can be sized in a `const`.

use super::compute::{Acc, Inputs, MathOf};
use super::driver::Work;
use super::nest::{Dim, Nest, Side};
use super::pixels;
use super::segment::Cursor;
use crate::arch::{HOSTED, Lodger, Math, Word};
use crate::conv::ConvElement;
use crate::cpu::scratch::{region, total};
use crate::cpu::walk::Loop;
use crate::window::{Axis, extent, max, min, nonzero};

/// The limits on a box. Those in bytes are for one of Winograd's components.
#[derive(Clone, Copy)]
pub struct Budget {
    pub taps: usize,
    pub runs: usize,
    pub lanes: usize,
    /// Lanes come in multiples of this many bytes, or of a panel.
    pub strip_bytes: usize,
    pub weight_bytes: usize,
    /// For an input that is copied to scratch.
    pub input_bytes: usize,
    /// For sums that are kept in scratch.
    pub sum_bytes: usize,
    /// For an output that later boxes come back to.
    pub cache_bytes: usize,
    /// The outputs that a box may have in any case, to repay fetching its weights.
    pub outputs: usize,
}

impl Budget {
    /// A depthwise tap brings as many inputs as weights, and few outputs read them.
    pub const fn depthwise_taps(&self) -> usize {
        self.taps / 4
    }

    /// Keeps a box in a 512 KiB cache, or in 8 KiB of scratch.
    pub const DIRECT: Self = if HOSTED {
        Self {
            taps: 1152,
            runs: 256,
            lanes: 512,
            strip_bytes: 256,
            weight_bytes: 144 << 10,
            input_bytes: 128 << 10,
            sum_bytes: 128 << 10,
            cache_bytes: 192 << 10,
            outputs: 256,
        }
    } else {
        Self {
            taps: 1280,
            runs: 32,
            lanes: 40,
            strip_bytes: 32,
            weight_bytes: 3072,
            input_bytes: 2112,
            sum_bytes: 1280,
            cache_bytes: usize::MAX,
            outputs: 1,
        }
    };

    /// The least that [`within`](Self::within) is asked for. The driver's own state takes more.
    const LEAST_BYTES: usize = 256;

    /// The same, with about this many `bytes` for each buffer of a packed call.
    const fn within(self, bytes: usize) -> Self {
        Self {
            runs: min(self.runs, bytes / 32),
            lanes: min(self.lanes, bytes / 16),
            input_bytes: bytes,
            sum_bytes: min(self.sum_bytes, bytes),
            outputs: 1,
            ..self
        }
    }
}

/// The lengths of a convolution's buffers.
#[derive(Clone, Copy, bytemuck::Zeroable)]
pub struct Room {
    /// The lanes of every turn of the outer loop, each filled up to whole panels.
    pub lanes: usize,
    /// The taps of a whole window.
    pub window: usize,
    /// The taps of a box.
    pub taps: usize,
    pub runs: usize,
    /// The outputs of a box.
    pub outputs: usize,
    pub tasks: usize,
    pub input: usize,
    pub sums: usize,
    pub spare: usize,
    /// In bytes, as are the next two.
    pub packed: usize,
    pub packed_scratch: usize,
    pub scratch: usize,
}

impl Room {
    pub const NONE: Self = bytemuck::zeroed();
}

/// How many weights `lanes` lanes of `taps` taps take. A microcontroller's last register may read
/// past them.
pub const fn weights_len<T: ConvElement>(lanes: usize, taps: usize) -> usize {
    let slack = if HOSTED || lanes == 0 { 0 } else { <MathOf<T>>::PANEL - 1 };
    lanes.saturating_mul(taps).saturating_add(slack)
}

/// The bytes of `weights` weights, and of the bias, multipliers and shifts of `lanes` lanes.
pub const fn panel_regions<T: ConvElement>(weights: usize, lanes: usize) -> [usize; 4] {
    let scales = region::<i32>(if T::QUANTIZED_BITS.is_some() { lanes } else { 0 });
    [
        region::<<MathOf<T> as Math>::Weights>(weights),
        region::<Acc<T>>(lanes.saturating_mul(<MathOf<T>>::BIASES)),
        scales,
        scales,
    ]
}

impl Nest {
    /// The lanes, filled up to whole panels.
    pub const fn padded_lanes<T: ConvElement>(&self) -> usize {
        self.lanes.count.div_ceil(<MathOf<T>>::PANEL).saturating_mul(<MathOf<T>>::PANEL)
    }

    /// The lanes of one turn that have packed weights.
    pub const fn stored_lanes<T: ConvElement>(&self) -> usize {
        if HOSTED { self.padded_lanes::<T>() } else { self.lanes.count }
    }

    /// The lanes of a depthwise box whose inputs are copied. One register of floats would wait for its sums.
    const fn staged_lanes<T: ConvElement>(&self) -> usize {
        let panels = if HOSTED && <MathOf<T>>::FLOAT { 2 } else { 1 };
        min(panels * <MathOf<T>>::PANEL, nonzero(self.padded_lanes::<T>()))
    }

    /// How many weights are packed whole.
    pub const fn packed_weights<T: ConvElement>(&self) -> usize {
        weights_len::<T>(
            self.stored_lanes::<T>().saturating_mul(self.outer.count),
            self.packed_taps(),
        )
    }

    /// How many weights of a box are packed into scratch.
    pub const fn box_weights<T: ConvElement>(&self) -> usize {
        match self.reads_filter::<T>() {
            true => 0,
            false => weights_len::<T>(
                min(self.box_lanes, self.stored_lanes::<T>()),
                self.component_step(self.room.taps, 1) * self.components(),
            ),
        }
    }

    /// The packed weights of one lane.
    pub const fn packed_taps(&self) -> usize {
        self.component_step(self.room.window, 1).saturating_mul(self.components())
    }

    /// Sets the boxes of a direct sum. Those of integers, whose order changes no bit, shrink until
    /// a packed call takes `scratch_goal` bytes or they are as small as they get.
    pub const fn tile_direct<T: ConvElement>(&mut self, scratch_goal: usize) {
        self.tile::<T>(&Budget::DIRECT);
        if const { T::QUANTIZED_BITS.is_none() } {
            return;
        }
        let mut bytes = Budget::DIRECT.input_bytes;
        while self.room.packed_scratch > scratch_goal && bytes > Budget::LEAST_BYTES {
            bytes = max(min(bytes / 4 * 3, scratch_goal), Budget::LEAST_BYTES);
            const_for!(index in 0..self.dims.len() => {
                (self.dims[index].outputs, self.dims[index].taps) = (1, 1);
            });
            self.tile::<T>(&Budget::DIRECT.within(bytes));
        }
    }

    /// Sets the size of a box, first its taps, then its lanes, then its outputs.
    pub const fn tile<T: ConvElement>(&mut self, budget: &Budget) {
        let (panel, lanes) = (<MathOf<T>>::PANEL, self.padded_lanes::<T>());
        let (weight, sum) = (size_of::<<MathOf<T> as Math>::Weights>(), size_of::<Acc<T>>());
        let in_place = self.in_place::<T>(self.lanes.count.is_multiple_of(<MathOf<T>>::GRAIN));
        let along_pixels = self.pixel_dim().is_some();
        let staged_lanes =
            if self.depthwise && !along_pixels { self.staged_lanes::<T>() } else { 1 };
        let most_inputs = match in_place.input {
            true => usize::MAX,
            false => budget.input_bytes / size_of::<Inputs<T>>() / staged_lanes,
        };

        // Weights that are not packed leave the larger share to the sums.
        let (weight, [weight_bytes, sum_bytes]) = match self.reads_filter::<T>() {
            true => (0, [budget.sum_bytes, budget.weight_bytes]),
            false => (weight, [budget.weight_bytes, budget.sum_bytes]),
        };
        // A microcontroller has no byte to leave idle, and its widest tile is a strip.
        let spare = if HOSTED || !in_place.input { 0 } else { budget.input_bytes };
        let (weight_bytes, strip) = (weight_bytes + spare, max(panel, budget.strip_bytes / sum));
        let narrowest = if HOSTED { panel } else { min(strip, self.lanes.count) };

        // A window gets half the staged inputs, so that a box has room for its neighbours.
        let most_taps = if HOSTED && self.depthwise && weight > 0 {
            budget.depthwise_taps()
        } else {
            budget.taps
        };
        let most_taps = min(most_taps, weight_bytes / nonzero(narrowest * weight));
        let (window, taps, runs) = self.tile_taps(most_taps, budget.runs, most_inputs / 2);

        // The bias, multiplier and shift of a lane share the weights' budget.
        let fit = weight_bytes / nonzero(taps * weight + sum + 8);
        let fit = if in_place.output { fit } else { min(fit, budget.lanes) };
        self.box_lanes = match self.depthwise && !in_place.input {
            _ if along_pixels => panel,
            true => staged_lanes,
            false => min(lanes, balanced(lanes.div_ceil(strip), fit / strip) * strip),
        };

        let all_lanes = nonzero(lanes.saturating_mul(self.outer.count));
        let most_outputs = match in_place.output {
            _ if along_pixels => pixels::MOST_OUTPUTS,
            // Only the regions at the borders come back to these.
            true if HOSTED && self.depthwise && window == taps => {
                4 * budget.cache_bytes / sum / all_lanes
            }
            true => budget.cache_bytes / sum / all_lanes,
            false => sum_bytes / sum / nonzero(self.box_lanes),
        };
        let (outputs, inputs) = self.tile_outputs(max(most_outputs, budget.outputs), most_inputs);

        let components = self.components();
        self.room = Room {
            lanes: all_lanes,
            window,
            taps,
            runs,
            outputs,
            tasks: self.count_tasks(),
            input: if in_place.input {
                0
            } else {
                components * self.component_step(inputs * staged_lanes, panel)
            },
            sums: if in_place.output {
                0
            } else {
                components * self.component_step(outputs * self.box_lanes, panel)
            },
            ..Room::NONE
        };
        self.count_bytes::<T>();
    }

    /// Completes the room of a box with what its way of working adds, and with the totals.
    const fn count_bytes<T: ConvElement>(&mut self) {
        let (components, Room { taps, input, sums, .. }) = (self.components(), self.room);
        if let Some(dim) = self.pixel_dim() {
            self.room.fit_pixels::<T>(self.dims[dim].outputs);
        } else if components > 1 {
            self.room.spare = max(max(input, sums), self.unfolded_taps(taps) * <MathOf<T>>::PANEL);
        } else if self.depthwise && self.depth > 1 {
            // A row of real inputs is at most twice as long as its pairs, in a quarter of the bytes.
            self.room.spare = input;
        }
        let Room { lanes, runs, input, sums, spare, .. } = self.room;
        let work = region::<u8>(Lodger::<Work<T>>::BYTES)
            + region::<Cursor>(self.dims.len())
            + region::<Loop>(self.dims.len() + 1)
            + region::<[usize; 2]>(runs);
        let work = (work.saturating_add(region::<Word>(spare)))
            .saturating_add(region::<Inputs<T>>(input))
            .saturating_add(region::<Acc<T>>(sums));
        self.room.packed_scratch = total(&[work]);
        let [weights, bias, multipliers, shifts] =
            panel_regions::<T>(self.box_weights::<T>(), self.box_lanes);
        self.room.scratch = total(&[work, weights, bias, multipliers, shifts]);
        self.room.packed = total(&panel_regions::<T>(self.packed_weights::<T>(), lanes));
    }

    /// How many boxes of outputs and blocks of lanes there are.
    pub const fn count_tasks(&self) -> usize {
        let mut tasks = self.outer.count * self.blocks();
        const_for!(index in 0..self.dims.len() => { tasks *= self.dims[index].boxes() });
        tasks
    }

    /// Gives each dim as many taps as fit, the innermost first. Returns the taps of the window, and
    /// the taps and runs of a box.
    const fn tile_taps(
        &mut self,
        most_taps: usize,
        most_runs: usize,
        most_inputs: usize,
    ) -> (usize, usize, usize) {
        let (mut window, mut taps, mut runs, mut inputs) = (1, 1, 1, 1);
        let mut index = self.dims.len();
        while index > 0 {
            index -= 1;
            let grain = self.grain(index, Side::Filter);
            let Some((_, [dim, ..])) = self.dims.split_at_mut_checked(index) else { break };
            let fit = most_points(&dim.axis, most_inputs / nonzero(inputs), 0, dim.axis.dilation);
            let fit = min(fit, most_taps / nonzero(taps));
            // The innermost dim with several taps is the run, and the others multiply the runs.
            let repeats_run = taps > 1;
            let fit = if repeats_run { min(fit, most_runs / nonzero(runs)) } else { fit };
            dim.taps = in_grains(dim.axis.window, fit, grain);
            runs *= if repeats_run { dim.taps } else { 1 };
            (window, taps, inputs) =
                (window * dim.axis.window, taps * dim.taps, inputs * hull(dim));
        }
        (window, taps, runs)
    }

    /// Gives each dim as many outputs as fit, the innermost first. Returns the outputs and the
    /// inputs of a box.
    const fn tile_outputs(&mut self, most_outputs: usize, most_inputs: usize) -> (usize, usize) {
        let (mut outputs, mut inputs) = (1, 1);
        const_for!(index in 0..self.dims.len() => { inputs *= hull(&self.dims[index]) });
        let mut index = self.dims.len();
        while index > 0 {
            index -= 1;
            let grain = self.grain(index, Side::Output);
            // Rows of pixels share their inputs, so a box needs several.
            let pixels = matches!(self.pixel_dim(), Some(dim) if dim == index && dim > self.rows);
            let most_outputs = if pixels { 2 * pixels::TILE } else { most_outputs };
            let Some((_, [dim, ..])) = self.dims.split_at_mut_checked(index) else { break };
            let others = nonzero(inputs / nonzero(hull(dim)));
            let reach = extent(dim.taps, dim.axis.dilation) - 1;
            let fit = most_points(&dim.axis, most_inputs / others, reach, dim.axis.stride);
            dim.outputs =
                in_grains(dim.axis.output, min(fit, most_outputs / nonzero(outputs)), grain);
            (outputs, inputs) = (outputs * dim.outputs, others * hull(dim));
        }
        (outputs, inputs)
    }
}

/// The most inputs along `dim` from a box's first tap to its last. It is at least 1.
const fn hull(dim: &Dim) -> usize {
    let distance = extent(dim.outputs, dim.axis.stride) + extent(dim.taps, dim.axis.dilation) - 2;
    min(nonzero(dim.axis.input), distance / nonzero(dim.axis.input_dilation) + 1)
}

/// How many points `step` apart, followed by `reach` more positions, have a hull of `inputs`.
const fn most_points(axis: &Axis, inputs: usize, reach: usize, step: usize) -> usize {
    if inputs >= axis.input {
        return usize::MAX;
    }
    (inputs * axis.input_dilation).saturating_sub(1 + reach) / nonzero(step) + 1
}

/// The size of the fewest equal pieces of at most `most` that cover `whole`. It is at least 1.
pub const fn balanced(whole: usize, most: usize) -> usize {
    if whole <= most {
        nonzero(whole)
    } else {
        whole.div_ceil(nonzero(whole.div_ceil(nonzero(most))))
    }
}

/// As [`balanced`], in multiples of `grain` where `whole` is one.
pub const fn in_grains(whole: usize, most: usize, grain: usize) -> usize {
    let grain = nonzero(min(grain, whole));
    balanced(whole / grain, most / grain) * grain
}
