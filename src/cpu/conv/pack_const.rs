//! The layout of [`pack`](super::pack), written at compile time.

use super::compute::{Acc, MathOf};
use super::integer::{Biases, Unpacked};
use super::nest::Nest;
use super::pack::panel;
use super::recast::{Byte, Raw};
use super::schedule::{Route, Schedule};
use super::tiling::panel_regions;
use crate::arch::{Dot, Math};
use crate::conv::Weights;
use crate::cpu::scratch::ALIGN;

/// Writes the bytes of `value` as element `index` of the region at `start`.
const fn put<const N: usize>(buffer: &mut [u8], start: usize, index: usize, value: [u8; N]) {
    let (_, rest) = buffer.split_at_mut(start + index * N);
    *rest.first_chunk_mut().expect("the buffer's length was checked") = value;
}

/// Packs `weights` for a `nest` of `$type`. It is a macro, as a `const fn` cannot call a trait.
macro_rules! pack_nest {
    ($type:ty $(, $widen:ident)?: $nest:expr, $weights:expr, $buffer:expr) => {{
        let (nest, weights, buffer): (&Nest, _, &mut [u8]) = ($nest, $weights, $buffer);
        let panel = panel::<$type>(nest.lanes.count);
        const DEPTH: usize = <MathOf<$type>>::DEPTH;
        let last = &nest.dims[nest.dims.len() - 1];
        let (window, bundles) = (nest.room.window, last.axis.window);
        let [bias_at, bias_bytes, scale_bytes, _] = panel_regions::<$type>(nest.packed_weights::<$type>(), nest.room.lanes);
        let (multipliers_at, shifts_at) = (bias_at + bias_bytes, bias_at + bias_bytes + scale_bytes);

        const_for!(index in 0..nest.outer.count * nest.lanes.count => {
            let (outer, lane) = (index / nest.lanes.count, index % nest.lanes.count);
            let (slot, channel) = (outer * nest.padded_lanes::<$type>() + lane, nest.channel(outer, lane));
            if let Some(bias) = &weights.bias {
                let bias: Acc<$type> = bias.data[channel]$(.$widen())?;
                put(buffer, bias_at, slot, bias.to_ne_bytes());
            }
            if scale_bytes > 0 {
                let (multiplier, shift) = weights.scaling.fixed_point(channel);
                put(buffer, multipliers_at, slot, multiplier.to_ne_bytes());
                put(buffer, shifts_at, slot, shift.to_ne_bytes());
            }
            let origin = nest.origin.moved(nest.outer.steps, outer).moved(nest.lanes.steps, lane).filter;
            let stored = outer * nest.stored_lanes::<$type>() + lane;
            const_for!(row in 0..window / crate::window::nonzero(bundles) => {
                let mut from = origin.wrapping_add(nest.row_offset(row));
                let first = (stored / panel * window + row * bundles) * panel + stored % panel;
                const_for!(tap in 0..nest.unbundled => {
                    let to = (first + tap / nest.depth * panel) * DEPTH + tap % nest.depth;
                    put(buffer, 0, to, weights.filter.data[from]$(.$widen())?.to_ne_bytes());
                    from = from.wrapping_add(last.steps.filter);
                });
            });
        });
        if <MathOf<$type>>::BIASES > 1 {
            let (packed, rest) = buffer.split_at_mut(bias_at);
            let (bias, centred) = rest.split_at_mut(bias_bytes).0.split_at_mut(bias_bytes / 2);
            Dot::centre(weights.scaling.zero_points()[0] as i8, window, [packed, bias], centred);
        }
    }};
}

macro_rules! pack_const {
    ($($type:ty $(, $widen:ident)? $(=> $bias:ident)? $(: $dense:ty | $depthwise:ty)?;)*) => {$(
        impl<const R: usize> Schedule<$type, R> {
            /// Packs checked `weights` into an aligned `buffer` of zeros.
            pub const fn pack_const(&self, weights: &Weights<'_, $type, R>, buffer: &mut [u8]) {
                $(if let Route::Integer(plan) = &self.route {
                    let bias = match weights.bias {
                        Some(bias) => bias.data,
                        None => &[],
                    };
                    let source = Unpacked { filter: weights.filter.data, bias: Biases::$bias(bias), scaling: &weights.scaling };
                    return source.pack_whole(&self.nest, plan.folds, buffer);
                })?
                pack_nest!($type $(, $widen)?: &self.nest, weights, buffer);
                // Not `self.dot()`: where that is always `None`, optimising this crashes rustc 1.95.
                $(if let [Some(nest), ..] = self.others.as_slice() {
                    let (_, rest) = buffer.split_at_mut(self.nest.room.packed - (ALIGN - 1));
                    match nest.depthwise {
                        true => pack_nest!($depthwise: nest, weights, rest),
                        false => pack_nest!($dense: nest, weights, rest),
                    }
                })?
            }
        }
    )*};
}

pack_const!(i8 => Narrow: Byte | Raw; i16 => Wide; f32; f64;);
#[cfg(feature = "half")]
pack_const!(half::f16, to_f32_const; half::bf16, to_f32_const;);
