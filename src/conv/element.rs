use super::{ConvGeometry, Weights};
use crate::cpu::conv::Compute;
use crate::element::{Element, Float};
use crate::error::Error;

/// An element that can be convolved: a [`Float`], or a quantized `i8` or `i16`.
///
/// | Input and output | Filter | Bias |
/// |---|---|---|
/// | a float | the same | the same |
/// | `i8` | `i8` | `i32` |
/// | `i16` | `i8` | `i64` |
pub trait ConvElement: Element + Compute<Self::Filter, Self::Bias> {
    /// The type of the filter's weights.
    type Filter: Element;
    /// The type of the bias, which for integers is also that of the sum.
    type Bias: Element;
    /// The bits of a quantized integer; `None` for a float.
    const QUANTIZED_BITS: Option<u32>;

    /// Refuses integer weights whose sum some input would overflow.
    #[doc(hidden)]
    fn check_sums<const R: usize>(
        _: &Weights<'_, Self, R>,
        _: &ConvGeometry<R>,
    ) -> Result<(), Error> {
        Ok(())
    }

    /// An integer bias, without the rounding of [`Element::to_f64`].
    #[doc(hidden)]
    fn exact_bias(bias: Self::Bias) -> i64 {
        bias.to_f64() as i64
    }

    /// An integer input and weight, without the floats that a microcontroller would have to emulate.
    #[doc(hidden)]
    fn exact_factors(input: Self, weight: Self::Filter) -> [i64; 2] {
        [input.to_f64() as i64, weight.to_f64() as i64]
    }
}

impl<T: Float> ConvElement for T {
    type Filter = T;
    type Bias = T;
    const QUANTIZED_BITS: Option<u32> = None;
}

macro_rules! quantized {
    ($($type:ident: $bias:ident),*) => {$(
        impl ConvElement for $type {
            type Filter = i8;
            type Bias = $bias;
            const QUANTIZED_BITS: Option<u32> = Some(Self::BITS);

            fn check_sums<const R: usize>(
                weights: &Weights<'_, Self, R>,
                geometry: &ConvGeometry<R>,
            ) -> Result<(), Error> {
                weights.check_sums(geometry)
            }

            fn exact_bias(bias: $bias) -> i64 {
                bias.into()
            }

            #[inline]
            fn exact_factors(input: Self, weight: i8) -> [i64; 2] {
                [input.into(), weight.into()]
            }
        }
    )*};
}

quantized!(i8: i32, i16: i64);
