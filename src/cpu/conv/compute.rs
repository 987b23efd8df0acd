//! How each element type enters and leaves the micro-kernel's arithmetic.

use bytemuck::Zeroable;

use super::integer;
use crate::arch::{self, Math, Simd, Sums};
use crate::cpu::walk::{Loop, Walk};
use crate::element::Float;

pub type Input<T> = <MathOf<T> as Math>::Input;
pub type Inputs<T> = <MathOf<T> as Math>::Inputs;
pub type Acc<T> = <MathOf<T> as Math>::Acc;
pub type MathOf<T> = <T as Compute<
    <T as crate::conv::ConvElement>::Filter,
    <T as crate::conv::ConvElement>::Bias,
>>::Math;

/// The conversions of an element whose filter and bias have these types.
pub trait Compute<Filter, Bias>: Sized {
    type Math: Math;

    /// Whether the kernel reads and writes this very type.
    const NATIVE: bool = size_of::<Self>() == size_of::<<Self::Math as Math>::Acc>();

    /// Whether the kernel reads it as it is, whatever it writes.
    const NATIVE_INPUT: bool = Self::NATIVE;

    /// The drivers that take the place of the general one, for integers on a microcontroller.
    const INTEGER: Option<integer::Drivers<Self>> = None;

    fn input(self, zero_point: i32) -> <Self::Math as Math>::Input;

    fn weight(weight: Filter) -> <Self::Math as Math>::Weight;

    fn bias(bias: Bias) -> <Self::Math as Math>::Acc;

    /// The clamp for the kernel to apply. Integers are clamped later, once they are rescaled.
    fn kernel_clamp(clamp: [Self; 2]) -> Option<[<Self::Math as Math>::Acc; 2]>;

    /// Writes finished sums to the output, or returns `None` if they reach outside a buffer.
    fn write(simd: Simd, sums: &mut Sums<'_, <Self::Math as Math>::Acc, Self>) -> Option<()>;
}

impl<T: Float> Compute<T, T> for T {
    type Math = T::Sum;

    #[inline(always)]
    fn input(self, _: i32) -> T::Sum {
        self.widen()
    }

    #[inline(always)]
    fn weight(weight: T) -> T::Sum {
        weight.widen()
    }

    #[inline(always)]
    fn bias(bias: T) -> T::Sum {
        bias.widen()
    }

    #[inline(always)]
    fn kernel_clamp([low, high]: [T; 2]) -> Option<[T::Sum; 2]> {
        Some([low.widen(), high.widen()])
    }

    fn write(simd: Simd, sums: &mut Sums<'_, T::Sum, T>) -> Option<()> {
        let mut loops = [Loop::zeroed(); 2];
        let mut walk = Walk::new(&mut loops);
        walk.push(sums.rows.count, sums.rows.steps)?;
        walk.push(sums.lanes, [1, sums.lane_step])?;
        walk.copy(
            simd,
            (sums.sums, sums.output.skip(0)?),
            sums.at,
            #[inline(always)]
            |sum| T::narrow(sum),
        )
    }
}

macro_rules! integers {
    ($($type:ident: $input:ident, $acc:ident, $rescale:ident;)*) => {$(
        impl Compute<i8, $acc> for $type {
            type Math = Self;

            const INTEGER: Option<integer::Drivers<Self>> = integer::Drivers::NATIVE;

            #[inline(always)]
            fn input(self, zero_point: i32) -> $input {
                $input::from(self) - zero_point as $input
            }

            #[inline(always)]
            fn weight(weight: i8) -> i8 {
                weight
            }

            #[inline(always)]
            fn bias(bias: $acc) -> $acc {
                bias
            }

            #[inline(always)]
            fn kernel_clamp(_: [Self; 2]) -> Option<[$acc; 2]> {
                None
            }

            fn write(simd: Simd, sums: &mut Sums<'_, $acc, Self>) -> Option<()> {
                arch::$rescale(simd, sums)
            }
        }
    )*};
}

integers! {
    i8: i16, i32, rescale_i8;
    i16: i32, i64, rescale_i16;
}
