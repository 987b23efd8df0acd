//! The packed weights of an integer layer, written alike at run time and at compile time.
//!
//! First come the [`Scale`]s as `[outer][lane]`. The weights follow with no padding, as
//! `[outer][lane][tap]`, or in a depthwise layer as `[outer][tap][lane]`. Those are the orders of
//! TensorFlow Lite's filters, so a call with such a filter reads it where it is.

use crate::arch::integer::Scale;
use crate::conv::{ConvElement, Scaling};
use crate::cpu::conv::nest::Nest;
use crate::cpu::conv::pack::{Block, Plain};
use crate::cpu::conv::segment::Span;
use crate::window::nonzero;

/// The bias of an `i8` layer or of an `i16` one. It is empty if there is none.
#[derive(Clone, Copy)]
pub enum Biases<'a> {
    Narrow(&'a [i32]),
    Wide(&'a [i64]),
}

/// The caller's weights, in a form that a `const fn` can read.
pub struct Unpacked<'a> {
    pub filter: &'a [i8],
    pub bias: Biases<'a>,
    pub scaling: &'a Scaling<'a>,
}

/// The bytes that the scales and the weights take, for inputs of this many `bytes`.
pub const fn packed_bytes(nest: &Nest, bytes: usize) -> usize {
    nest.room.lanes.saturating_mul(nest.room.window.saturating_add(4 * Scale::words(bytes)))
}

/// Runs the body on each weight of a lane, with the number of its tap.
macro_rules! each_weight {
    ($source:ident, $nest:ident, $origin:expr, |$tap:ident, $weight:ident| $body:block) => {
        if let [.., last] = &$nest.dims {
            let (origin, run, step): (usize, _, _) = ($origin, last.axis.window, last.steps.filter);
            let (filter, mut $tap, mut row) = ($source.filter, 0, 0);
            while $tap < $nest.room.window {
                let (mut from, end) =
                    (origin.wrapping_add($nest.row_offset(row)), $tap + nonzero(run));
                while $tap < end {
                    let $weight = if from < filter.len() { filter[from] } else { 0 };
                    $body(from, $tap) = (from.wrapping_add(step), $tap + 1);
                }
                row += 1;
            }
        }
    };
}

impl<'a> Unpacked<'a> {
    #[inline(always)]
    pub(super) fn new<T: ConvElement>(plain: &Plain<'a, T>) -> Option<Self> {
        let bias = match size_of::<T>() {
            1 => Biases::Narrow(bytemuck::try_cast_slice(plain.bias).ok()?),
            _ => Biases::Wide(bytemuck::try_cast_slice(plain.bias).ok()?),
        };
        Some(Self {
            filter: bytemuck::try_cast_slice(plain.filter).ok()?,
            bias,
            scaling: plain.scaling,
        })
    }

    /// The size of an input.
    const fn bytes(&self) -> usize {
        if let Biases::Narrow(_) = self.bias { 1 } else { 2 }
    }

    /// Packs every lane into `buffer`, which has [`packed_bytes`].
    pub const fn pack_whole(&self, nest: &Nest, folds: bool, buffer: &mut [u8]) {
        let (lanes, scale) =
            (Span { start: 0, len: nest.lanes.count }, 4 * Scale::words(self.bytes()));
        const_for!(outer in 0..nest.outer.count => {
            let (block, first) = (Block { outer, lanes }, outer * lanes.len);
            self.pack_scales(nest, block, folds, after(buffer, first * scale));
            let at = nest.room.lanes * scale + first * nest.room.window;
            self.pack_weights(nest, block, after(buffer, at));
        });
    }

    /// Writes the weights of `block`. Returns how far apart its lanes are, or its taps if it is depthwise.
    #[inline(never)]
    pub(super) const fn pack_weights(&self, nest: &Nest, block: Block, to: &mut [u8]) -> usize {
        let (lanes, taps) = (block.lanes.len, nest.room.window);
        let (lane_step, tap_step) = if nest.depthwise { (1, lanes) } else { (taps, 1) };
        const_for!(lane in 0..lanes => {
            let to = after(to, lane * lane_step);
            each_weight!(self, nest, block.origin(nest).moved(nest.lanes.steps, lane).filter, |tap, weight| {
                if tap * tap_step < to.len() {
                    to[tap * tap_step] = weight as u8;
                }
            });
        });
        lane_step * tap_step
    }

    /// Writes the scales of `block`. If it `folds`, the input's zero point times the weights is taken
    /// off the bias, and the kernel multiplies inputs as they are.
    #[inline(never)]
    pub(super) const fn pack_scales(
        &self,
        nest: &Nest,
        block: Block,
        folds: bool,
        mut to: &mut [u8],
    ) {
        let (bytes, [zero_point, _]) = (self.bytes(), self.scaling.zero_points());
        const_for!(lane in 0..block.lanes.len => {
            let channel = nest.channel(block.outer, block.lanes.start + lane);
            let mut bias = match self.bias {
                Biases::Narrow(bias) if channel < bias.len() => bias[channel] as i64,
                Biases::Wide(bias) if channel < bias.len() => bias[channel],
                _ => 0,
            };
            // The weights are read only if the share needs them, or if the bound is too loose without.
            let (mut sum, mut magnitude) = (0_i64, 128 * nest.room.window as u64);
            if folds && zero_point != 0 || magnitude << (8 * bytes) > 1 << 31 {
                magnitude = 0;
                each_weight!(self, nest, block.origin(nest).moved(nest.lanes.steps, lane).filter, |tap, weight| {
                    (sum, magnitude) = (sum + weight as i64, magnitude + weight.unsigned_abs() as u64);
                });
            }
            if folds {
                bias = bias.wrapping_sub(sum.wrapping_mul(zero_point as i64));
            }
            let (multiplier, shift) = self.scaling.fixed_point(channel);
            let Scale(words) = Scale::new(bytes, bias, magnitude, multiplier, shift);
            const_for!(index in 0..Scale::words(bytes) => {
                let Some((word, rest)) = to.split_first_chunk_mut() else { return };
                (*word, to) = (words[index % 4].to_ne_bytes(), rest);
            });
        });
    }
}

/// All that follows the first `count` bytes.
const fn after(bytes: &mut [u8], count: usize) -> &mut [u8] {
    match bytes.split_at_mut_checked(count) {
        Some((_, rest)) => rest,
        None => &mut [],
    }
}
