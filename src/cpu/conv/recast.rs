//! `i8` layers in other arithmetic: products of raw bytes, where the processor has dot products, and
//! Winograd's algorithm on pairs of 16-bit integers.
//!
//! Each bundles the input features in its own way, so it has its own nest and its own packed weights.
//! The same drivers run them, on tensors that are cast to [`Byte`], [`Raw`] or [`Wide`].

use bytemuck::{Pod, Zeroable, try_cast_slice};

use super::compute::{Compute, MathOf};
use super::nest::{Dim, Nest};
use super::pack::Plain;
use crate::arch::{self, Dot, HOSTED, Math, Pairs, Simd, Singles, Sums};
use crate::backend::Sealed;
use crate::conv::{ConvElement, ConvGeometry};
use crate::element::Element;

/// Whether `T` is `i8`, on a host.
pub const fn serves<T: ConvElement>() -> bool {
    HOSTED && matches!(T::QUANTIZED_BITS, Some(8))
}

/// The loops of `conv` for a processor with dot products, if they beat its `direct` ones. A dense
/// layer runs on [`Byte`] and a depthwise one on [`Raw`].
pub const fn plan_dot<const R: usize>(
    conv: &ConvGeometry<R>,
    direct: &Nest,
    scratch_goal: usize,
) -> Option<Nest<[Dim; R]>> {
    match direct.depthwise {
        true if Singles::EXISTS && direct.lanes.steps.input == 1 => {
            Some(plan::<Raw, R>(conv, scratch_goal))
        }
        false if Dot::EXISTS && conv.axes[R - 1].window > <MathOf<i8>>::DEPTH => {
            Some(plan::<Byte, R>(conv, scratch_goal))
        }
        _ => None,
    }
}

const fn plan<T: ConvElement, const R: usize>(
    conv: &ConvGeometry<R>,
    scratch_goal: usize,
) -> Nest<[Dim; R]> {
    let mut planned = Nest::EMPTY;
    planned.lower::<T>(conv, None);
    let nest: &mut Nest = &mut planned;
    nest.add_margins::<T>();
    nest.tile_direct::<T>(scratch_goal);
    planned
}

impl<'a, T: ConvElement> Plain<'a, T> {
    /// The same weights, for a `U` whose filter and bias have the same types.
    #[inline(always)]
    pub fn recast<U: ConvElement>(&self) -> Option<Plain<'a, U>> {
        let (filter, bias) = (try_cast_slice(self.filter).ok()?, try_cast_slice(self.bias).ok()?);
        Some(Plain { filter, bias, scaling: self.scaling })
    }
}

macro_rules! recast {
    ($(#[$doc:meta])* $type:ident in $math:ident { $($items:tt)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd, Pod, Zeroable)]
        #[repr(transparent)]
        pub struct $type(i8);

        impl Sealed for $type {}

        impl Element for $type {
            const LOWEST: Self = Self(i8::MIN);
            const HIGHEST: Self = Self(i8::MAX);

            fn to_f64(self) -> f64 {
                self.0.to_f64()
            }

            fn from_f64(value: f64) -> Self {
                Self(i8::from_f64(value))
            }
        }

        impl ConvElement for $type {
            type Filter = i8;
            type Bias = i32;
            const QUANTIZED_BITS: Option<u32> = i8::QUANTIZED_BITS;
        }

        impl Compute<i8, i32> for $type {
            type Math = $math;

            $($items)*

            #[inline(always)]
            fn weight(weight: i8) -> <$math as Math>::Weight {
                weight.into()
            }

            #[inline(always)]
            fn bias(bias: i32) -> i32 {
                bias
            }

            #[inline(always)]
            fn kernel_clamp(_: [Self; 2]) -> Option<[i32; 2]> {
                None
            }

            fn write(simd: Simd, sums: &mut Sums<'_, i32, Self>) -> Option<()> {
                arch::rescale_i8(simd, &mut sums.cast()?)
            }
        }
    };
}

recast! {
    /// An `i8` that reaches the kernel with its zero point still in it.
    Byte in Dot {
        #[inline(always)]
        fn input(self, _: i32) -> <Dot as Math>::Input {
            Dot::input(self.0)
        }
    }
}

recast! {
    /// An `i8` whose weights are widened too, which leaves them room to be transformed.
    Wide in Pairs {
        #[inline(always)]
        fn input(self, zero_point: i32) -> i16 {
            self.0.input(zero_point)
        }
    }
}

recast! {
    /// An `i8` of a depthwise layer that the kernel reads where it lies.
    Raw in Singles {
        const NATIVE_INPUT: bool = true;

        #[inline(always)]
        fn input(self, _: i32) -> i8 {
            self.0
        }
    }
}
