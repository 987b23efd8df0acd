//! The kinds of multiply-add that convolutions are made of.

use bytemuck::Pod;

use super::generic::{Lanes, Multiplying, Register, Routine};
use super::{HOSTED, Multiply, Sheet, Simd, native};

/// One kind of multiply-add, named after the element that it serves.
pub trait Math: Sized + 'static {
    /// An input, less its zero point.
    type Input: Pod + Sync;
    /// A weight.
    type Weight: Pod + Sync;
    /// The `DEPTH` inputs that one step multiplies.
    type Inputs: Pod + Sync;
    /// The `DEPTH` weights that one step multiplies.
    type Weights: Pod + Sync;
    /// A running sum.
    type Acc: Pod + PartialOrd + Sync;
    /// The register of the portable kernels.
    type Portable: Register<Self>;

    /// Whether the sums are floats, which the kernel clamps.
    const FLOAT: bool = size_of::<Self::Weight>() == size_of::<Self::Acc>();
    /// How many products one step adds to a sum.
    const DEPTH: usize = size_of::<Self::Inputs>() / size_of::<Self::Input>();
    /// How many lanes of weights are packed side by side. It is the same for every instruction set
    /// of a target, so they all run the same packed weights.
    const PANEL: usize = (if HOSTED { 64 } else { 16 }) / size_of::<Self::Acc>();

    /// A multiple of this many lanes is read and written where it lies, on every instruction set.
    const GRAIN: usize = match HOSTED {
        true => Self::PANEL,
        false if cfg!(helium) && size_of::<Self::Weight>() == 4 => 1,
        false => <Self::Portable as Register<Self>>::LANES,
    };

    /// The kernel whose lanes share each input.
    const DENSE: Multiply<Self>;
    /// The kernel whose lanes each have their own input.
    const DEPTHWISE: Multiply<Self>;
    /// Whether no depthwise layer is ever given to it.
    const DENSE_ONLY: bool = false;
    /// Whether no dense one is.
    const DEPTHWISE_ONLY: bool = false;
    /// How many biases a lane has packed. The second is that of [`Dot::centre`](super::Dot::centre).
    const BIASES: usize = 1;
    /// Whether its kernel can rescale the sums too. See [`Sink`](super::Sink).
    const RESCALES: bool = false;
    /// Whether it has a dense tile of one register whose rows share their inputs.
    const SHARES_INPUTS: bool = false;

    /// See [`fit`](super::fit).
    fn fit(simd: Simd, lanes: usize) -> (Simd, usize);

    /// Whether the register that `simd` multiplies in has [`Register::MASKS`].
    #[inline(always)]
    fn masks(_simd: Simd) -> bool {
        false
    }

    /// `input`, followed by zeros.
    #[inline(always)]
    fn alone(input: Self::Input) -> Self::Inputs {
        let mut inputs = [bytemuck::Zeroable::zeroed()];
        if let Ok([first, ..]) = bytemuck::try_cast_slice_mut(&mut inputs) {
            *first = input;
        }
        inputs[0]
    }

    fn add(a: Self::Acc, b: Self::Acc) -> Self::Acc;

    fn multiply(inputs: Self::Inputs, weights: Self::Weights) -> Self::Acc;
}

/// The kernels are not generic, so they are compiled once, with this crate and its profile. Those of
/// the rarer `f64` and `i16` would double that build, so a host leaves them to the crates that use them.
macro_rules! kernels {
    (f64) => { kernels!(f64, deferred: not(target_os = "none")); };
    (i16) => { kernels!(i16, deferred: not(target_os = "none")); };
    ($type:ident) => { kernels!($type, deferred: any()); };
    ($type:ident, deferred: $deferred:meta) => {
        kernels!($type: DENSE, false, deferred: $deferred);
        kernels!($type: DEPTHWISE, true, deferred: $deferred);

        #[inline]
        fn fit(simd: Simd, lanes: usize) -> (Simd, usize) {
            native::fit::<Self>(simd, lanes)
        }
    };
    ($type:ident: $name:ident, $depthwise:literal, deferred: $deferred:meta) => {
        const $name: Multiply<Self> = {
            #[cfg_attr($deferred, inline)]
            #[cfg_attr(not($deferred), inline(never))]
            fn multiply(simd: Simd, sheet: &mut Sheet<'_, $type>) -> Option<()> {
                #[cfg(helium)]
                if const { <$type>::FLOAT && size_of::<<$type as Math>::Acc>() == 4 } {
                    return super::helium::multiply::<$type, $depthwise>(sheet);
                }
                native::dispatch(simd, Multiplying::<_, $depthwise>(sheet))
            }
            multiply
        };
    };
}

/// Succeeds on a register with masks.
struct Masking;

impl<A: Math> Routine<A> for Masking {
    #[inline(always)]
    unsafe fn run<V: Register<A>>(self) -> Option<()> {
        V::MASKS.then_some(())
    }
}

macro_rules! floats {
    ($($type:ident: $lanes:tt, $add:path, $multiply:path),*) => {$(
        impl Math for $type {
            type Input = Self;
            type Weight = Self;
            type Inputs = Self;
            type Weights = Self;
            type Acc = Self;
            type Portable = Lanes<Self, $lanes>;

            kernels!($type);

            #[inline(always)]
            fn masks(simd: Simd) -> bool {
                native::dispatch::<Self>(simd, Masking).is_some()
            }

            #[inline(always)]
            fn add(a: Self, b: Self) -> Self {
                $add(a, b)
            }

            #[inline(always)]
            fn multiply(input: Self, weight: Self) -> Self {
                $multiply(input, weight)
            }
        }
    )*};
}

/// The 32 scalar registers of a microcontroller's floating-point unit hold a tile of single lanes.
const F32_LANES: usize = if cfg!(all(dsp, target_abi = "eabihf")) { 1 } else { 4 };

#[cfg(not(thumb1))]
floats!(f32: { F32_LANES }, core::ops::Add::add, core::ops::Mul::mul);
#[cfg(thumb1)]
floats!(f32: { F32_LANES }, super::soft_float::add, super::soft_float::multiply);
floats!(f64: 2, core::ops::Add::add, core::ops::Mul::mul);

// Packing has checked that no sum overflows, but the lanes that pad a panel hold anything.
macro_rules! integers {
    ($($type:ident: [$input:ident; $depth:expr] => [$acc:ident; $lanes:expr]),*) => {$(
        impl Math for $type {
            type Input = $input;
            type Weight = i8;
            type Inputs = [$input; $depth];
            type Weights = [i8; $depth];
            type Acc = $acc;
            type Portable = Lanes<Self, $lanes>;

            kernels!($type);

            #[inline(always)]
            fn add(a: $acc, b: $acc) -> $acc {
                a.wrapping_add(b)
            }

            #[inline(always)]
            fn multiply(inputs: Self::Inputs, weights: Self::Weights) -> $acc {
                (inputs.iter().zip(&weights)).map(|(&x, &w)| $acc::from(x) * $acc::from(w)).sum()
            }
        }
    )*};
}

integers!(
    i8: [i16; native::I8_DEPTH] => [i32; 4],
    i16: [i32; 1] => [i64; 2]
);

/// Products of two pairs of 16-bit integers, which Winograd's transforms make of an `i8` layer.
pub enum Pairs {}

impl Math for Pairs {
    type Input = i16;
    type Weight = i16;
    type Inputs = [i16; 2];
    type Weights = [i16; 2];
    type Acc = i32;
    type Portable = Lanes<Self, 4>;

    kernels!(Pairs: DENSE, false, deferred: any());
    /// Depthwise layers are not transformed.
    const DEPTHWISE: Multiply<Self> = |_, _| None;
    const DENSE_ONLY: bool = true;

    #[inline]
    fn fit(simd: Simd, lanes: usize) -> (Simd, usize) {
        native::fit::<Self>(simd, lanes)
    }

    #[inline(always)]
    fn add(a: i32, b: i32) -> i32 {
        a.wrapping_add(b)
    }

    #[inline(always)]
    fn multiply([a, b]: [i16; 2], [c, d]: [i16; 2]) -> i32 {
        Self::add(i32::from(a) * i32::from(c), i32::from(b) * i32::from(d))
    }
}

/// Products of single bytes, which the kernel widens. So a depthwise `i8` layer is read where it lies.
pub enum Singles {}

impl Singles {
    /// Whether the processors that run [`Dot`](super::Dot) run this too.
    pub const EXISTS: bool = native::SINGLES;
}

impl Math for Singles {
    type Input = i8;
    type Weight = i8;
    type Inputs = i8;
    type Weights = i8;
    type Acc = i32;
    type Portable = Lanes<Self, 4>;

    /// A dense layer has features to bundle.
    const DENSE: Multiply<Self> = |_, _| None;
    const DEPTHWISE: Multiply<Self> = native::singles;
    const DEPTHWISE_ONLY: bool = true;
    const RESCALES: bool = native::RESCALES;

    #[inline]
    fn fit(simd: Simd, _: usize) -> (Simd, usize) {
        (simd, Self::PANEL)
    }

    #[inline(always)]
    fn add(a: i32, b: i32) -> i32 {
        a.wrapping_add(b)
    }

    #[inline(always)]
    fn multiply(input: i8, weight: i8) -> i32 {
        i32::from(input) * i32::from(weight)
    }
}
