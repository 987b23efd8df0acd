//! Chooses a transform, by the tensor and the kind of number.

use super::super::nest::Side;
use super::integers;
use crate::arch::winograd::{Folding, Gathered, POINTS};
use crate::arch::{Pairs, Simd, Word};

pub struct Inputs;
pub struct Taps;
pub struct Outputs;

/// The last of `size` taps. An index that is not constant would move them all to the stack.
#[inline(always)]
pub fn last<V: Copy>(size: usize, taps: &[V; POINTS]) -> V {
    match size {
        2 => taps[1],
        3 => taps[2],
        4 => taps[3],
        _ => taps[4],
    }
}

/// Fills `components` from the inputs or the taps in `tensor`.
// Neither this nor `gather` is generic, so the transforms are compiled with this crate.
#[inline(never)]
pub fn spread(
    simd: Simd,
    (side, float): (Side, bool),
    folding: &Folding,
    tensor: &[Word],
    components: &mut [Word],
) -> Option<()> {
    match (side, float) {
        (Side::Input, true) => folding.spread::<f32, Inputs>(simd, tensor, components),
        (Side::Input, false) => folding.spread::<Pairs, Inputs>(simd, tensor, components),
        (_, true) => folding.spread::<f32, Taps>(simd, tensor, components),
        (_, false) => folding.spread::<Pairs, Taps>(simd, tensor, components),
    }
}

/// Writes outputs, which are floats if they have a `clamp`. Returns whether all were finite, as
/// integers are.
#[inline(never)]
pub fn gather(
    simd: Simd,
    folding: &Folding,
    buffers: Gathered<'_>,
    clamp: Option<[f32; 2]>,
) -> Option<bool> {
    let inverse = integers::inverse(if folding.is_flat() { 1 } else { 2 });
    match clamp {
        Some(clamp) => folding.gather_floats::<Outputs>(simd, buffers, clamp),
        None => folding.gather_integers::<Outputs>(simd, buffers, inverse).map(|()| true),
    }
}
