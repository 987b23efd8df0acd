//! One row of inputs times a matrix of weights, which is a fully connected layer.

use super::sums::{Output, Rescale, Scale};
use super::{Integer, Line, native, subtracts};
use crate::arch::opaque;

/// The arguments of a kernel. There is at least one tap and one lane.
#[repr(C)]
pub(super) struct Projection<T> {
    pub weights: *const i8,
    pub scales: *const i32,
    pub to: *mut T,
    pub taps: usize,
    pub output: Output,
    pub lanes: usize,
    pub input: *const T,
}

/// Writes `to` from `input` and the `packed` scales and weights, and returns whether it could. It
/// needs no scratch, and may leave a layer with a lane that is not tame to a [`Product`](super::Product).
#[inline(always)]
pub fn project<T: Integer>(
    (input, zero_point): (&[T], i32),
    packed: &[u8],
    (to, output): (&mut [T], Output),
) -> bool {
    let (taps, lanes, scale) = (input.len(), to.len(), 4 * Scale::words(size_of::<T>()));
    let scales = packed.as_ptr().cast::<i32>();
    let fits = lanes.checked_mul(taps + scale).is_some_and(|len| len <= packed.len());
    let weights = scales.cast::<i8>().wrapping_add(lanes.wrapping_mul(scale));
    let (input, to) = (input.as_ptr(), to.as_mut_ptr());
    let args = Projection { weights, scales, to, lanes, taps, output, input };
    let offset = if subtracts(size_of::<T>()) { zero_point } else { 0 };
    // SAFETY: each lane has a scale, weights and an output, and the scales are aligned.
    fits && taps > 0
        && lanes > 0
        && scales.is_aligned()
        && unsafe { native::project(&args, offset) }
}

impl<T: Integer> Projection<T> {
    /// Writes the outputs, given the sums that `dot` returns for the weights of two lanes.
    ///
    /// # Safety
    ///
    /// The pointers and the sizes are those that [`project`] has checked.
    #[inline(always)]
    pub(super) unsafe fn by_pairs(&self, dot: impl Fn([*const i8; 2]) -> [i32; 2]) -> bool {
        const LANES: usize = 16;
        let (mut sums, mut lane) = ([core::mem::MaybeUninit::<[i32; 2]>::uninit(); LANES / 2], 0);
        let (mut first, last) =
            (self.weights, self.weights.wrapping_add((self.lanes - 1) * self.taps));
        while lane < self.lanes {
            let (lanes, mut to) = (Line::new(LANES.min(self.lanes - lane), 1), sums.as_mut_ptr());
            let end = first.wrapping_add(lanes.count * self.taps);
            while first < end {
                let second = first.wrapping_add(self.taps);
                // SAFETY: there is room for the sums of these lanes. A lone last one stands for both.
                unsafe { (*to).write(dot([first, second.min(last)])) };
                (first, to) = (opaque(second.wrapping_add(self.taps)), to.wrapping_add(1));
            }
            let rescale = Rescale {
                sums: sums.as_ptr().cast(),
                panel_step: native::PANEL,
                scales: self.scales.wrapping_add(lane * Scale::words(size_of::<T>())),
                to: self.to.wrapping_add(lane),
                rows: Line::new(1, 0),
                lanes,
                output: self.output,
            };
            // SAFETY: each of these lanes has had its sum written.
            unsafe { rescale.run::<{ native::PANEL }>(&[]) };
            lane += LANES;
        }
        true
    }
}
