//! Chooses the dims to fold, by an estimate of the cost in multiply-adds.

use super::super::compute::MathOf;
use super::super::cost::{products, segments};
use super::super::nest::{Dim, Nest, Side};
use super::super::tiling::Budget;
use super::{Fold, MOST_FOLDS, integers};
use crate::arch::winograd::POINTS;
use crate::arch::{Dot, Math, WORDS};
use crate::conv::{Algorithm, ConvElement, ConvGeometry, Layout};
use crate::window::{Axis, max, min, nonzero};

/// What it costs to load and store one element of a component, and again to take it through a fold.
const PASS: f32 = 2.5;
/// What the direct sum pays to pack a weight. Like Winograd's, it counts half, as a plan also serves
/// weights that are packed beforehand.
const PACK: f32 = 4.0;
/// What it costs to start the kernel on one component of a box.
const CALL: f32 = 1500.0;
/// With fewer outputs than this for each weight, the kernel waits for the weights.
const FEWEST_OUTPUTS: f32 = 12.0;
/// With fewer outputs than this in a region, it waits for its own sums too.
const FEWEST_ROWS: f32 = 6.0;
/// More weights than this, in all the components, outgrow the last cache and come at half the speed.
const MOST_CACHED: f32 = 3e6;
/// The estimate is rough, so it must win by a margin.
const MARGIN: f32 = 0.93;
/// A box holds at least one of each interleaved tile, so a wide dilation makes it large. Past this
/// many tiles, or this many bytes, it is not worth it.
const MOST_INTERLEAVED: usize = 2048;
const MOST_SCRATCH: usize = 4 << 20;

/// The folded loops of `conv`, if `algorithm` calls for them.
pub const fn plan<T: ConvElement, const R: usize>(
    conv: &ConvGeometry<R>,
    algorithm: Algorithm,
) -> Option<Nest<[Dim; R]>> {
    let float = <MathOf<T>>::FLOAT;
    let direct = match algorithm {
        Algorithm::Direct => return None,
        Algorithm::Auto => direct_cost::<T, R>(conv),
        Algorithm::Winograd => f32::INFINITY,
    };
    let mut least = MARGIN * direct;
    let terms = conv.filter.len() / nonzero(conv.bias_shape()[0]);
    // Two folds save at most three quarters, which a small layer spends on starting.
    if least < 32.0 * CALL || conv.input.len() == 0 || !float && terms > integers::MOST_TERMS {
        return None;
    }
    // Transforms run along the innermost dim, so that is the one of the input's features.
    let tiles_taps = float && tiles_taps(conv);
    let order = if tiles_taps { Layout::CHANNELS_LAST.swapped() } else { Layout::CHANNELS_LAST };
    let (mut folded, mut best) = (Nest::EMPTY, None);
    folded.lower::<T>(conv, Some(order));

    let (mut folds, mut interleaved, mut gain, mut row) = (0, 1_usize, 1, 1_usize);
    const_for!(back in 2..R => {
        row = row.saturating_mul(folded.dims[R - back + 1].axis.input);
        let dim = &mut folded.dims[R - back];
        let Some(fold) = Fold::new(R - back, &dim.axis, tiles_taps) else { continue };
        if row < WORDS {
            continue;
        }
        interleaved = interleaved.saturating_mul(max(fold.period(Side::Input), fold.period(Side::Output)));
        gain *= if float { 1 } else { integers::gain(fold.size(Side::Filter)) };
        if folds == MOST_FOLDS || interleaved > MOST_INTERLEAVED || gain > integers::MOST_GAIN {
            break;
        }
        dim.axis = fold.inner();
        folds += 1;
        folded.folds[MOST_FOLDS - folds] = Some(fold);

        let mut candidate = folded;
        let nest: &mut Nest = &mut candidate;
        nest.tile::<T>(&budget(nest.components(), tiles_taps));
        let cost = cost::<T>(nest, folds);
        // Fewer input features would not fill the transforms' widest registers.
        nest.beats_dot = cost < Dot::SHARE_OF_PAIRS * direct && (conv.axes[R - 1].window >= 4 * WORDS || direct.is_infinite());
        if nest.room.scratch <= MOST_SCRATCH && (cost < least || matches!(algorithm, Algorithm::Winograd)) {
            (least, best) = (cost, Some(candidate));
        }
    });
    best
}

/// Whether the windows are longer than the outputs, as a filter gradient's are.
const fn tiles_taps<const R: usize>(conv: &ConvGeometry<R>) -> bool {
    let mut long = false;
    const_for!(role in 1..R - 1 => {
        let Axis { window, output, dilation, .. } = conv.axes[role];
        long |= window >= POINTS && window > output && output.div_ceil(nonzero(dilation)) < POINTS;
    });
    long
}

/// Boxes that outgrow the second-level cache rather than transform anything again and again.
const fn budget(components: usize, tiles_taps: bool) -> Budget {
    let (components, twice) = (nonzero(components), components > POINTS);
    let (taps, outputs) = match (tiles_taps, twice) {
        (false, false) => (1152, 48),
        (false, true) => (256, 64),
        (true, false) => (256, 256),
        (true, true) => (64, 128),
    };
    Budget {
        taps,
        lanes: 64,
        strip_bytes: 128,
        weight_bytes: (700 << 10) / components,
        input_bytes: (1200 << 10) / components,
        sum_bytes: (if twice { 192 } else { 384 } << 10) / components,
        outputs,
        ..Budget::DIRECT
    }
}

/// What one step of the kernel costs for `lanes` lanes.
const fn step<T: ConvElement>(lanes: usize) -> f32 {
    // A single register makes little of each input, and a pair of products takes two instructions.
    let lanes =
        if lanes <= WORDS { 1.5 * WORDS as f32 } else { (lanes.div_ceil(WORDS) * WORDS) as f32 };
    if <MathOf<T>>::FLOAT { lanes } else { 1.5 * lanes }
}

const fn direct_cost<T: ConvElement, const R: usize>(conv: &ConvGeometry<R>) -> f32 {
    let (mut pairs, mut window) = (1.0, 1.0);
    const_for!(role in 0..R => {
        pairs *= products(&conv.axes[role]);
        window *= conv.axes[role].window as f32;
    });
    let features = conv.axes[R - 1].window;
    let bundles = features.div_ceil(<MathOf<T>>::DEPTH) as f32 / nonzero(features) as f32;
    conv.groups as f32 * bundles * step::<T>(conv.features()) * (pairs + PACK * window)
}

const fn cost<T: ConvElement>(nest: &Nest, folds: usize) -> f32 {
    let (mut outputs, mut inputs, mut pairs, mut boxes, mut tap_boxes) = (1.0, 1.0, 1.0, 1.0, 1.0);
    let mut regions = 1.0;
    const_for!(index in 0..nest.dims.len() => {
        let dim = &nest.dims[index];
        regions *= (segments(&dim.axis) + dim.boxes() as f32 - 1.0).max(dim.boxes() as f32 * dim.axis.input_dilation as f32);
        outputs *= dim.axis.output as f32;
        pairs *= products(&dim.axis);
        boxes *= dim.boxes() as f32;
        tap_boxes *= dim.axis.window.div_ceil(nonzero(dim.taps)) as f32;
        // Boxes that share inputs each transform them.
        let overlap = min(dim.axis.window, dim.axis.output) - 1;
        inputs *= dim.axis.input as f32 + overlap as f32 * (dim.boxes() - 1) as f32;
    });
    let (lanes, blocks) = (nest.lanes.count.next_multiple_of(WORDS) as f32, nest.blocks() as f32);
    let weights = nest.room.window as f32 * lanes;
    let wait = if weights * nest.components() as f32 > MOST_CACHED {
        2.0 * FEWEST_OUTPUTS
    } else {
        FEWEST_OUTPUTS
    };
    let pairs = pairs * (FEWEST_ROWS * regions / outputs).max(1.0);
    let multiply = (pairs * step::<T>(nest.lanes.count)).max(weights * boxes * wait);
    let (input_rounds, weight_rounds) = match tap_boxes > 1.0 {
        true => (blocks, boxes),
        false => (1.0, if blocks > 1.0 { boxes } else { 1.0 }),
    };
    // Weights that are packed beforehand cost nothing, and a plan serves both kinds of call.
    let moved = inputs * input_rounds + outputs * lanes + weights * weight_rounds / 2.0;
    let component =
        multiply + PASS * (folds + 1) as f32 * moved + CALL * regions * blocks * tap_boxes;
    component * nest.components() as f32 * nest.outer.count as f32
}
