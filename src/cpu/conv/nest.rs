//! A convolution as strided loops, from which layouts, groups and reversal have disappeared.

use bytemuck::{Pod, Zeroable};

use super::compute::MathOf;
use super::margin::Margin;
use super::tiling::Room;
use super::winograd::{Fold, MOST_FOLDS};
use super::{integer, pairs, pixels};
use crate::arch::{HOSTED, Math};
use crate::conv::{ConvElement, ConvGeometry, Layout};
use crate::window::{Axis, min, nonzero};

/// One of the three tensors.
#[derive(Clone, Copy)]
pub enum Side {
    Input,
    Filter,
    Output,
}

/// Whether the kernel reads the caller's input, and writes the caller's output, where they are.
#[derive(Clone, Copy)]
pub struct InPlace {
    pub input: bool,
    pub output: bool,
}

/// The gradient that a nest works out.
#[derive(Clone, Copy)]
pub enum Gradient {
    Input,
    Filter,
}

/// An offset or a step in each of the three tensors. They wrap, so a step may be negative.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Steps {
    pub input: usize,
    pub filter: usize,
    pub output: usize,
}

impl Steps {
    pub const ZERO: Self = Self { input: 0, filter: 0, output: 0 };

    pub fn of(&mut self, side: Side) -> &mut usize {
        match side {
            Side::Input => &mut self.input,
            Side::Filter => &mut self.filter,
            Side::Output => &mut self.output,
        }
    }

    pub fn get(mut self, side: Side) -> usize {
        *self.of(side)
    }

    /// These offsets, moved by `count` of `steps`.
    pub const fn moved(self, steps: Self, count: usize) -> Self {
        Self {
            input: self.input.wrapping_add(steps.input.wrapping_mul(count)),
            filter: self.filter.wrapping_add(steps.filter.wrapping_mul(count)),
            output: self.output.wrapping_add(steps.output.wrapping_mul(count)),
        }
    }
}

/// An axis that a window slides along: the batch, a spatial axis or the input features.
#[derive(Clone, Copy)]
pub struct Dim {
    pub axis: Axis,
    pub steps: Steps,
    /// The most outputs in a box.
    pub outputs: usize,
    /// The most taps in a box.
    pub taps: usize,
    /// A microcontroller has no room for one.
    pub margin: [Option<Margin>; HOSTED as usize],
}

impl Dim {
    const fn new(axis: Axis, steps: Steps) -> Self {
        Self { axis, steps, outputs: 1, taps: 1, margin: [None; _] }
    }

    /// How many boxes the outputs make.
    pub const fn boxes(&self) -> usize {
        self.axis.output.div_ceil(nonzero(self.outputs))
    }
}

/// The groups, or the output features of a group: a loop in which no window slides.
#[derive(Clone, Copy)]
pub struct Fan {
    pub count: usize,
    pub steps: Steps,
    /// The step in the bias and the scales.
    pub channel_step: usize,
}

/// The loops of a convolution. Drivers take a `Nest<[Dim]>`, so they are compiled for no rank.
#[derive(Clone, Copy)]
pub struct Nest<Dims: ?Sized = [Dim]> {
    /// The loop that fills a register: the groups if `depthwise`, and else the features.
    pub lanes: Fan,
    /// The other of the two.
    pub outer: Fan,
    pub depthwise: bool,
    /// See [`pixel_dim`](Nest::pixel_dim). A microcontroller has none.
    pub pixels: [Option<usize>; HOSTED as usize],
    pub gradient: Option<Gradient>,
    /// Where the first element of each tensor is.
    pub origin: Steps,
    /// How many real taps are bundled into one of the last dim, whose steps are those of a real one.
    pub depth: usize,
    /// How many taps the last dim had before they were bundled by `depth`.
    pub unbundled: usize,
    /// The most lanes in a box.
    pub box_lanes: usize,
    pub room: Room,
    /// The dim of the first spatial axis.
    pub rows: usize,
    /// Whether some dim has a margin.
    pub margins: bool,
    /// Whether its folds make it quicker than the dot products of bytes, once its weights are packed.
    pub beats_dot: bool,
    /// The dims that Winograd's algorithm folds, the outermost first.
    pub folds: [Option<Fold>; MOST_FOLDS],
    /// In the order of the sum and of packed weights.
    pub dims: Dims,
}

impl Nest {
    /// The index of a lane's bias and scale.
    pub const fn channel(&self, outer: usize, lane: usize) -> usize {
        outer * self.outer.channel_step + lane * self.lanes.channel_step
    }

    /// The filter offset of the first tap in `row`, a row being the taps of the last dim.
    pub const fn row_offset(&self, mut row: usize) -> usize {
        let (mut offset, [outer @ .., _]) = (0_usize, &self.dims) else { return 0 };
        let mut dims = outer;
        while let [outer @ .., dim] = dims {
            let window = nonzero(dim.axis.window);
            offset = offset.wrapping_add((row % window).wrapping_mul(dim.steps.filter));
            (row, dims) = (row / window, outer);
        }
        offset
    }

    /// How many blocks the lanes make.
    pub const fn blocks(&self) -> usize {
        self.lanes.count.div_ceil(nonzero(self.box_lanes))
    }

    /// Whether the kernel reads a filter where it is. A microcontroller has no cache to pack for,
    /// and a host does not pack what few outputs read.
    pub const fn reads_filter<T: ConvElement>(&self) -> bool {
        let whole = self.lanes.count.is_multiple_of(<MathOf<T>>::PANEL);
        let pays = !HOSTED || self.is_narrow_gradient() && self.pixel_dim().is_none();
        pays && T::NATIVE && whole && self.lanes.steps.filter == 1 && self.origin.filter == 0
    }

    /// Whether the filter is made of the bundles that are packed. Its steps are then whole bundles.
    pub fn has_whole_bundles(&self) -> bool {
        let neighbours = self.dims.last().is_some_and(|dim| dim.steps.filter == 1);
        self.depth > 1
            && neighbours
            && self.unbundled > 0
            && self.unbundled.is_multiple_of(self.depth)
    }

    /// Whether this is the gradient of a filter with too few input features to fill a tile's rows.
    #[inline]
    pub const fn is_narrow_gradient(&self) -> bool {
        if !HOSTED || !matches!(self.gradient, Some(Gradient::Filter)) {
            return false;
        }
        let mut features = 1_usize;
        const_for!(index in 0..self.dims.len() => {
            let axis = &self.dims[index].axis;
            features = features.saturating_mul(if axis.window == 1 { axis.output } else { 1 });
        });
        features <= 4
    }

    /// What needs no copy, given whether the lanes fill `whole` registers.
    pub const fn in_place<T: ConvElement>(&self, whole: bool) -> InPlace {
        let direct = self.components() == 1 && self.pixel_dim().is_none();
        let lanes = !self.depthwise || whole && self.lanes.steps.input == 1;
        let input = T::NATIVE_INPUT && direct && lanes && !(HOSTED && self.margins);
        InPlace { input, output: T::NATIVE && direct && whole && self.writes_lanes() }
    }

    /// Whether a register of lanes can be stored to the output.
    pub const fn writes_lanes(&self) -> bool {
        // Only a mirrored output starts past 0, and kernels do not write backwards.
        self.lanes.steps.output == 1 && self.origin.output == 0
    }
}

impl<const R: usize> Nest<[Dim; R]> {
    pub const EMPTY: Self = {
        let fan = Fan { count: 0, steps: Steps::ZERO, channel_step: 0 };
        Self {
            lanes: fan,
            outer: fan,
            depthwise: false,
            pixels: [None; _],
            gradient: None,
            origin: Steps::ZERO,
            depth: 1,
            unbundled: 0,
            box_lanes: 1,
            room: Room::NONE,
            rows: 0,
            margins: false,
            beats_dot: false,
            folds: [None; MOST_FOLDS],
            dims: [Dim::new(Axis::identity(0), Steps::ZERO); R],
        }
    };

    /// Makes an [`EMPTY`](Self::EMPTY) nest the loops of `conv`, not yet cut into boxes. `order`
    /// gives the place of each role among the dims; without it they take the order that suits the
    /// direct sum.
    pub const fn lower<T: ConvElement>(
        &mut self,
        conv: &ConvGeometry<R>,
        order: Option<Layout<R>>,
    ) {
        let (input, filter, output) =
            (conv.input.steps(), conv.filter.steps(), conv.output.steps());
        let features = Fan {
            count: conv.features(),
            steps: Steps { input: 0, filter: filter[0], output: output[R - 1] },
            channel_step: 1,
        };
        let groups = Fan {
            count: conv.groups,
            steps: Steps {
                input: conv.input.group_step(conv.groups),
                filter: conv.filter.group_step(conv.groups),
                output: conv.output.group_step(conv.groups),
            },
            channel_step: conv.channels_per_group(),
        };
        // So few features would leave most of a register idle.
        let few = features.count == 1 || features.count < <MathOf<T>>::PANEL / 4;
        let depthwise = match integer::serves::<T>() {
            true => integer::slides(conv),
            false => few && groups.count > features.count,
        };
        let depth = if !depthwise || pairs::suits::<T, R>(conv) { <MathOf<T>>::DEPTH } else { 1 };
        let direct = order.is_none();
        let order = match order {
            Some(order) => order,
            None if depthwise && depth > 1 => Layout::CHANNELS_FIRST,
            None if integer::serves::<T>() => conv.input.layout.with_features_last(),
            None => sum_order(conv, depth),
        };
        if pixels::serves::<T>() && direct {
            self.pixels = [pixels::dim::<T, R>(conv, &order, depthwise); _];
        }
        (self.lanes, self.outer) = if depthwise { (groups, features) } else { (features, groups) };
        (self.depthwise, self.depth, self.rows) = (depthwise, depth, order.axis(1));

        let no_terms = conv.input.len() == 0 || conv.filter.len() == 0;
        const_for!(role in 0..R => {
            let mut axis = simplified(conv.axes[role]);
            if no_terms {
                axis = Axis { window: 0, output: axis.output, ..Axis::identity(0) };
            }
            let mut steps = Steps { input: input[role], filter: filter[role], output: output[role] };
            if conv.reversed[role] {
                self.origin.filter += axis.window.saturating_sub(1) * steps.filter;
                steps.filter = steps.filter.wrapping_neg();
            }
            if conv.mirrored[role] {
                self.origin.output += axis.output.saturating_sub(1) * steps.output;
                steps.output = steps.output.wrapping_neg();
            }
            self.dims[order.axis(role)] = Dim::new(axis, steps);
        });
        let last = &mut self.dims[R - 1].axis;
        self.unbundled = last.window;
        if depth > 1 {
            last.window = last.window.div_ceil(depth);
            last.input = if depthwise { last.input } else { last.window };
        }
    }
}

/// The place of each role among the dims. They follow the input's memory order, but the input
/// features go last where they are bundled or where the innermost window makes short runs.
const fn sum_order<const R: usize>(conv: &ConvGeometry<R>, depth: usize) -> Layout<R> {
    let layout = conv.input.layout;
    let mut windows = [1; R];
    const_for!(role in 0..R => { windows[layout.axis(role)] = conv.axes[role].window });
    // A filter gradient's batch is the input's features, which often come last and have no window.
    let innermost = if layout.batch() == R - 1 { windows[R - 2] } else { windows[R - 1] };
    let short = innermost < min(conv.axes[R - 1].window, 4);
    if short || depth > 1 { layout.with_features_last() } else { layout }
}

/// The same axis with a 1 for each distance that is never stepped, and so may be huge.
const fn simplified(axis: Axis) -> Axis {
    Axis {
        stride: if axis.output > 1 { axis.stride } else { 1 },
        dilation: if axis.window > 1 { axis.dilation } else { 1 },
        input_dilation: if axis.input > 1 { axis.input_dilation } else { 1 },
        ..axis
    }
}
