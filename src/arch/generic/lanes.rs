use super::Register;
use crate::arch::{HOSTED, Math};

/// A register in plain Rust, which the compiler vectorises where the build target lets it.
#[repr(transparent)]
pub struct Lanes<A: Math, const N: usize>([A::Acc; N]);

impl<A: Math, const N: usize> Clone for Lanes<A, N> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<A: Math, const N: usize> Copy for Lanes<A, N> {}

impl<A: Math, const N: usize> Register<A> for Lanes<A, N> {
    type Inputs = [A::Inputs; N];
    type Weights = [A::Weights; N];

    const LANES: usize = N;
    const ROWS: [usize; 4] = match (N, HOSTED) {
        (1, _) => [4; 4],
        (_, true) => [4, 4, 0, 0],
        (_, false) => [2, 0, 0, 0],
    };
    /// Taller tiles of integers would take long to compile, for processors that are now rare.
    const DEPTHWISE_ROWS: [usize; 4] = if HOSTED && !A::FLOAT { [2, 2, 0, 0] } else { Self::ROWS };

    #[inline(always)]
    unsafe fn enable<U>(body: impl FnOnce() -> U) -> U {
        body()
    }

    #[inline(always)]
    unsafe fn zero() -> Self {
        Self(bytemuck::Zeroable::zeroed())
    }

    #[inline(always)]
    unsafe fn load(from: *const A::Acc) -> Self {
        // SAFETY: the caller has `N` elements there, and an array is aligned as its elements are.
        Self(unsafe { from.cast::<[A::Acc; N]>().read() })
    }

    #[inline(always)]
    unsafe fn store(sums: Self, to: *mut A::Acc) {
        // SAFETY: as in `load`.
        unsafe { to.cast::<[A::Acc; N]>().write(sums.0) }
    }

    #[inline(always)]
    unsafe fn broadcast(from: *const A::Inputs) -> Self::Inputs {
        // SAFETY: the caller has one element there.
        let input = unsafe { from.read() };
        let mut inputs: Self::Inputs = bytemuck::Zeroable::zeroed();
        unrolled!(lane in 0..N => { inputs[lane] = input });
        inputs
    }

    #[inline(always)]
    unsafe fn load_inputs(from: *const A::Inputs) -> Self::Inputs {
        // SAFETY: as in `load`.
        unsafe { from.cast::<Self::Inputs>().read() }
    }

    #[inline(always)]
    unsafe fn load_weights(from: *const A::Weights) -> Self::Weights {
        // SAFETY: as in `load`.
        unsafe { from.cast::<Self::Weights>().read() }
    }

    #[inline(always)]
    unsafe fn mul_add(mut sums: Self, inputs: Self::Inputs, weights: Self::Weights) -> Self {
        unrolled!(lane in 0..N => { sums.0[lane] = A::add(sums.0[lane], A::multiply(inputs[lane], weights[lane])) });
        sums
    }

    #[inline(always)]
    unsafe fn add(mut sums: Self, other: Self) -> Self {
        unrolled!(lane in 0..N => { sums.0[lane] = A::add(sums.0[lane], other.0[lane]) });
        sums
    }

    #[inline(always)]
    unsafe fn clamp(mut sums: Self, low: A::Acc, high: A::Acc) -> Self {
        unrolled!(lane in 0..N => { if sums.0[lane] < low { sums.0[lane] = low } });
        unrolled!(lane in 0..N => { if sums.0[lane] > high { sums.0[lane] = high } });
        sums
    }
}
