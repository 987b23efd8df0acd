//! Which driver runs an integer layer, and how large its blocks are.

use super::{Driver, Shortcut, pack};
use crate::arch::integer::{Product, Scale, Slider, Tiling, subtracts};
use crate::conv::{ConvElement, ConvGeometry};
use crate::cpu::conv::nest::{Dim, Nest};
use crate::cpu::conv::pointwise;
use crate::cpu::conv::tiling::balanced;
use crate::cpu::scratch::{ALIGN, region, total};
use crate::window::{Axis, extent, min, nonzero};

/// What a call with plain weights may spend on the scales and the copy of a block of lanes.
const PLAIN_BYTES: usize = 2560;
/// It copies one lane at least. Past this much, that comes on top of the budget.
const MOST_PLAIN_BYTES: usize = (4 << 10) + 32;
const PLAIN_DEPTHWISE_BYTES: usize = 768;
/// What one depthwise window may take. A layer with a larger one is run as a dense one.
const WINDOW_BYTES: usize = 4 << 10;

/// The most dims along which a depthwise box reads more than one place.
const FRAME_DIMS: usize = 3;

const CELL_BYTES: usize = 4 * Slider::<i8>::CELL_WORDS;
const CELL_LANES: usize = Slider::<i8>::LANES;

#[derive(Clone, Copy)]
pub struct Plan<T> {
    pub(super) driver: Driver<T>,
    pub(super) shortcut: Option<Shortcut<T>>,
    pub(super) packed: Sizes,
    /// With plain weights, whose scales take some of the scratch.
    pub(super) plain: Sizes,
    /// How many lanes of plain weights a driver is given at once.
    pub(super) plain_lanes: usize,
    /// The step of the weights, if the filter has them in the packed order.
    pub(super) filter_step: Option<usize>,
    /// Whether packing takes the share of the input's zero point off the bias.
    pub folds: bool,
}

/// The most that a block has, and the elements of its buffers.
#[derive(Clone, Copy, bytemuck::Zeroable)]
pub struct Sizes {
    pub rows: usize,
    pub lanes: usize,
    /// In one pass of the kernel.
    pub taps: usize,
    pub staged: usize,
    pub sums: usize,
    pub wide: usize,
}

impl Sizes {
    pub const fn bytes(&self) -> usize {
        region::<i32>(self.staged) + region::<i32>(self.sums) + region::<i64>(self.wide)
    }
}

/// Whether the depthwise driver suits `conv`, whose lanes are then the groups.
pub const fn slides<const R: usize>(conv: &ConvGeometry<R>) -> bool {
    let (mut taps, mut cells, mut windowed) = (1_usize, 1_usize, 0);
    const_for!(role in 0..R => {
        let Axis { window, dilation, .. } = conv.axes[role];
        (taps, windowed) = (taps.saturating_mul(window), windowed + (window > 1) as usize);
        cells = cells.saturating_mul(extent(window, dilation));
    });
    let (features, channels) = (conv.features(), conv.axes[R - 1].window);
    let narrow = (features == 1 || channels == 1) && conv.groups > min(features, 3);
    narrow
        && conv.input.len() > 0
        && taps > 0
        && windowed <= FRAME_DIMS
        && cells.saturating_add(taps) <= WINDOW_BYTES / (CELL_BYTES + 4)
}

impl<T: ConvElement> Plan<T> {
    /// The plan of a layer with no outputs, if this module serves `T`.
    pub const EMPTY: Option<Self> = match T::INTEGER {
        Some(_) => Some(Self {
            driver: |_, _, _| Some(()),
            shortcut: None,
            packed: bytemuck::zeroed(),
            plain: bytemuck::zeroed(),
            plain_lanes: 0,
            filter_step: None,
            folds: false,
        }),
        None => None,
    };

    /// Plans `nest` and fills in its room. It aims for `budget` bytes of scratch, at any alignment.
    pub const fn fit(&mut self, nest: &mut Nest, transposed: bool, budget: usize) {
        let Some(drivers) = T::INTEGER else { return };
        let (bytes, lanes, budget) =
            (size_of::<T>(), nest.lanes.count, budget.saturating_sub(ALIGN));
        let (mut taps, mut outputs) = (1, 1);
        const_for!(index in 0..nest.dims.len() => {
            let dim = &mut nest.dims[index];
            (dim.taps, taps, outputs) = (dim.axis.window, taps * dim.axis.window, outputs * dim.axis.output);
        });
        (nest.room.window, nest.room.lanes, nest.room.tasks) = (taps, lanes * nest.outer.count, 1);
        // A transposed layer skips taps at any stride but 1, and so needs the share of only some weights.
        let skips = transposed && bytes == 1 && !nest.depthwise;
        self.folds = !subtracts(bytes) && !skips;
        self.filter_step = filter_step(nest);

        let copied = if self.filter_step.is_some() { 0 } else { taps };
        let (allowed, most) = match nest.depthwise {
            true => (PLAIN_DEPTHWISE_BYTES, usize::MAX),
            false => (PLAIN_BYTES, Tiling::NATIVE.lanes),
        };
        let fit = min(most, allowed / nonzero(copied.saturating_add(4 * Scale::words(bytes))));
        self.plain_lanes = min(lanes, if fit >= 8 { fit / 8 * 8 } else { nonzero(fit) });
        let plain =
            region::<i32>(self.plain_lanes * Scale::words(bytes))
                .saturating_add(region::<u8>(self.plain_lanes * copied));

        let (way, dims) =
            (Way::of(nest, bytes, self.folds, budget.saturating_sub(plain)), nest.dims.len());
        let own;
        (self.driver, own) = match way {
            Way::Depthwise => (drivers.depthwise, super::depthwise::own_bytes(dims, taps)),
            Way::Dense => (drivers.dense, super::dense::own_bytes(bytes, dims, self.folds)),
            Way::Pointwise => (drivers.pointwise, 0),
            #[cfg(dsp)]
            Way::Winograd => (drivers.winograd, super::winograd::own_bytes(dims)),
        };
        if matches!(way, Way::Pointwise) && outputs == 1 {
            self.shortcut = Some(drivers.fully_connected);
        }
        let left = budget.saturating_sub(own);
        let beside_plain = left.saturating_sub(min(plain, MOST_PLAIN_BYTES));
        self.plain = way.tile(nest, bytes, [outputs, self.plain_lanes, taps], beside_plain);
        self.packed = match way {
            // Its boxes are in the nest, which both kinds of call share.
            Way::Depthwise => self.plain,
            _ => way.tile(nest, bytes, [outputs, lanes, taps], left),
        };
        nest.room.packed = total(&[region::<u8>(pack::packed_bytes(nest, bytes))]);
        nest.room.packed_scratch = total(&[own, self.packed.bytes()]);
        nest.room.scratch = total(&[own, self.plain.bytes(), plain]);
    }
}

/// Which driver runs a layer.
#[derive(Clone, Copy)]
enum Way {
    Depthwise,
    Dense,
    Pointwise,
    #[cfg(dsp)]
    Winograd,
}

impl Way {
    /// The quickest for `nest`, on inputs of this many `bytes`, in `budget` bytes of scratch.
    #[cfg_attr(not(dsp), expect(unused_variables))]
    const fn of(nest: &Nest, bytes: usize, folds: bool, budget: usize) -> Self {
        if nest.depthwise {
            return Self::Depthwise;
        }
        #[cfg(dsp)]
        if bytes == 1 && super::winograd::suits(nest, budget) {
            return Self::Winograd;
        }
        // The pointwise drivers cannot work out the zero point's share.
        let matrix = (folds || subtracts(bytes))
            && nest.room.window > 0
            && (bytes == 1 || nest.room.window <= Product::<i16>::NARROW_TAPS)
            && pointwise::is_matrix(nest);
        if matrix { Self::Pointwise } else { Self::Dense }
    }

    /// The blocks of a `shape` of outputs, lanes and taps, in `left` bytes.
    const fn tile(self, nest: &mut Nest, bytes: usize, shape: [usize; 3], left: usize) -> Sizes {
        match self {
            Self::Depthwise => tile_depthwise(nest, left),
            Self::Dense => tile_dense(bytes, shape, true, left),
            Self::Pointwise => tile_dense(bytes, shape, !Tiling::NATIVE.in_place, left),
            #[cfg(dsp)]
            Self::Winograd => super::winograd::tile(nest, left),
        }
    }
}

/// The step between lanes, or in a depthwise layer between taps, if the filter is in the packed order.
const fn filter_step(nest: &Nest) -> Option<usize> {
    // The step between taps, and the one that the next dim out has if they are evenly spaced.
    let (mut tap, mut next, mut dims) = (1, None, &nest.dims);
    while let [outer @ .., dim] = dims {
        if dim.axis.window > 1 {
            match next {
                None => tap = dim.steps.filter,
                Some(step) if step == dim.steps.filter => {}
                Some(_) => return None,
            }
            next = Some(dim.steps.filter.wrapping_mul(dim.axis.window));
        }
        dims = outer;
    }
    let lane = nest.lanes.steps.filter;
    let (inner, outer) = if nest.depthwise { (lane, tap) } else { (tap, lane) };
    if inner == 1 && nest.origin.filter == 0 { Some(outer) } else { None }
}

/// The blocks of a dense layer with these outputs, lanes and taps, in `left` bytes.
const fn tile_dense(
    bytes: usize,
    [outputs, lanes, taps]: [usize; 3],
    stages: bool,
    left: usize,
) -> Sizes {
    let native = Tiling::NATIVE;
    let lanes = min(lanes, balanced(lanes.div_ceil(4), native.lanes / 4) * 4);
    let wide = bytes > 1 && taps > Product::<i16>::NARROW_TAPS;
    // One row more may hold the zero point, for its share of the sums.
    let most_rows = min(native.rows, (outputs + 1).next_multiple_of(native.tile));
    let mut sizes = Sizes { rows: min(native.enough_rows, most_rows), lanes, ..bytemuck::zeroed() };
    let (groups, mut most) = (taps.div_ceil(native.depth), native.taps / native.depth);

    // The longest pass that fits, and then as many rows as do.
    loop {
        sizes = resized(
            sizes,
            bytes,
            [sizes.rows, balanced(groups, most) * native.depth],
            stages,
            wide,
        );
        match sizes.bytes() <= left {
            true => break,
            false if most > 1 + 32 / native.depth => most = most * 7 / 8,
            // Short passes are slow, so from here on the larger buffer gives way.
            false if most > 1 && sizes.staged > sizes.sums + 2 * sizes.wide => most = most * 7 / 8,
            false if sizes.rows > 2 * native.tile => sizes.rows -= native.tile,
            false if sizes.lanes > 4 => sizes.lanes = sizes.lanes.div_ceil(8) * 4,
            false => break,
        }
    }
    while sizes.rows < most_rows {
        let taller = resized(sizes, bytes, [sizes.rows + native.tile, sizes.taps], stages, wide);
        if taller.bytes() > left {
            break;
        }
        sizes = taller;
    }
    sizes
}

const fn resized(
    sizes: Sizes,
    bytes: usize,
    [rows, taps]: [usize; 2],
    stages: bool,
    wide: bool,
) -> Sizes {
    let staged = if stages { Tiling::staged_words(bytes, rows, taps) } else { 0 };
    let sums = Tiling::sums(rows, sizes.lanes);
    Sizes { rows, taps, staged, sums, wide: if wide { sums } else { 0 }, ..sizes }
}

/// The places of a padded input that the box of `dim` reads.
pub const fn cells(dim: &Dim) -> usize {
    extent(dim.outputs, dim.axis.stride) + extent(dim.axis.window, dim.axis.dilation) - 1
}

/// Gives the two innermost dims that have outputs as many as fit in `left` bytes.
const fn tile_depthwise(nest: &mut Nest, left: usize) -> Sizes {
    let (left, mut staged, mut outputs) = (left.saturating_sub(2 * ALIGN), 1, 1);
    let mut free = FRAME_DIMS;
    const_for!(index in 0..nest.dims.len() => {
        staged *= cells(&nest.dims[index]);
        free -= (nest.dims[index].axis.window > 1) as usize;
    });
    let (mut dims, mut spare) = (&mut nest.dims, 2);
    while spare > 0
        && let [outer @ .., dim] = dims
    {
        let others = staged / nonzero(cells(dim));
        let used = staged * CELL_BYTES + outputs * 4 * CELL_LANES;
        let each = (others * CELL_BYTES)
            .saturating_mul(dim.axis.stride)
            .saturating_add(outputs * 4 * CELL_LANES);
        if free > 0 || dim.axis.window > 1 {
            dim.outputs = balanced(dim.axis.output, 1 + left.saturating_sub(used) / nonzero(each));
            free -= (dim.outputs > 1 && dim.axis.window == 1) as usize;
        }
        (staged, outputs) = (others * cells(dim), outputs * dim.outputs);
        spare -= (dim.axis.output > 1) as usize;
        dims = outer;
    }
    Sizes { staged: staged * CELL_BYTES / 4, sums: outputs * CELL_LANES, ..bytemuck::zeroed() }
}
