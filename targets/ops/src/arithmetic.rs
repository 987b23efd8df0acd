//! Sums and products of quantized tensors. For floats, [`Strided::update`] is all that it takes.

use core::marker::PhantomData;

use stridewise::{Affine, Quantized};

use crate::{Error, Multiplier, Strided};

/// `a = ±a ± b` for `i8` or `i16` tensors that each have their own scale and zero point.
///
/// Both terms are brought to a common, finer scale and rounded, and their sum is rounded to the
/// output's scale and saturated.
///
/// ```
/// use stridewise::Affine;
/// use stridewise_ops::{Add, Strided};
///
/// const ADD: Add<i8> = Add::new([Affine::new(1.0, 0), Affine::new(0.5, 10)], [1, 1], Affine::new(1.0, 0));
/// let mut values = [1, 2, 127];
/// ADD.forward(&Strided::new(0, &[(3, 1)]), &[12, 13, 14], &mut values)?;
/// assert_eq!(values, [2, 4, 127]);
/// # Ok::<(), stridewise_ops::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Add<T> {
    terms: [Term; 2],
    multiplier: Multiplier,
    zero_point: i32,
    estimate: Estimate,
    element: PhantomData<T>,
}

#[derive(Clone, Copy, Debug)]
struct Term {
    zero_point: i32,
    multiplier: Multiplier,
    sign: i32,
}

impl<T: Quantized> Add<T> {
    /// The bits that the common scale adds.
    const FINER: u32 = if size_of::<T>() == 1 { 20 } else { 15 };

    /// The sum of `inputs`, where one with a negative entry in `signs` is subtracted.
    pub const fn new(inputs: [Affine; 2], signs: [i8; 2], output: Affine) -> Self {
        let common = 2.0 * inputs[0].scale.max(inputs[1].scale) as f64;
        let terms =
            [Term::new(inputs[0], signs[0], common), Term::new(inputs[1], signs[1], common)];
        Self {
            terms,
            multiplier: Multiplier::new(common / ((1 << Self::FINER) as f64 * output.scale as f64)),
            zero_point: output.zero_point,
            estimate: Estimate::new(inputs, [terms[0].sign, terms[1].sign], output),
            element: PhantomData,
        }
    }

    /// Combines `values`, the first input, with the elements of `other` that `walk` gives them.
    ///
    /// # Errors
    ///
    /// Those of [`Strided::copy`].
    #[inline(never)]
    pub fn forward(&self, walk: &Strided, other: &[T], values: &mut [T]) -> Result<(), Error> {
        let estimate = self.estimate;
        walk.update(other, values, move |a, b| {
            let quick = if size_of::<T>() == 1 { estimate.of(a.into(), b.into()) } else { None };
            quick.map_or_else(|| self.exact(a, b), T::saturate)
        })
    }

    #[cold]
    #[inline(never)]
    fn exact(&self, a: T, b: T) -> T {
        let term = |term: &Term, value: T| {
            let finer = value.into().wrapping_sub(term.zero_point) << Self::FINER;
            term.multiplier.apply(finer).wrapping_mul(term.sign)
        };
        let sum = term(&self.terms[0], a).wrapping_add(term(&self.terms[1], b));
        T::saturate(self.multiplier.apply(sum).saturating_add(self.zero_point))
    }
}

impl Term {
    const fn new(input: Affine, sign: i8, common: f64) -> Self {
        let multiplier = Multiplier::new(input.scale as f64 / common);
        Self { zero_point: input.zero_point, multiplier, sign: if sign < 0 { -1 } else { 1 } }
    }
}

/// A sum of bytes in two 32-bit multiply-adds, in place of three 64-bit products and six roundings.
///
/// It has `BITS` bits of fraction, and is within `MARGIN` of the last of them from what the exact
/// steps round at the end: its weights are off by at most ½ each, times 255, and those steps by
/// less than 64. So both round alike, except within `MARGIN` of a tie.
#[derive(Clone, Copy, Debug)]
struct Estimate {
    weights: [i32; 2],
    offset: i32,
}

impl Estimate {
    const BITS: u32 = 18;
    const MARGIN: i32 = 512;

    const fn new([a, b]: [Affine; 2], signs: [i32; 2], output: Affine) -> Self {
        let ratios = [a.scale as f64 / output.scale as f64, b.scale as f64 / output.scale as f64];
        if ratios[0].abs() + ratios[1].abs() > 31.0 {
            // The sum could overflow. This makes every pair a tie.
            return Self { weights: [0, 0], offset: 0 };
        }
        let one = (1 << Self::BITS) as f64;
        let weights =
            [(ratios[0] * one + 0.5) as i32 * signs[0], (ratios[1] * one + 0.5) as i32 * signs[1]];
        let offset = (output.zero_point as f64 + 0.5) * one + Self::MARGIN as f64
            - a.zero_point as f64 * weights[0] as f64
            - b.zero_point as f64 * weights[1] as f64;
        Self { weights, offset: offset as i32 }
    }

    /// The rounded sum, unless it is too near a tie to tell.
    #[inline(always)]
    fn of(self, a: i32, b: i32) -> Option<i32> {
        let sum = self.offset.wrapping_add(a * self.weights[0]).wrapping_add(b * self.weights[1]);
        (sum & ((1 << Self::BITS) - 2 * Self::MARGIN) != 0).then_some(sum >> Self::BITS)
    }
}

/// `a = a · b` for `i8` or `i16` tensors that each have their own scale and zero point. The product
/// is rounded to the output's scale and saturated.
///
/// ```
/// use stridewise::Affine;
/// use stridewise_ops::{Mul, Strided};
///
/// const MUL: Mul = Mul::new([Affine::new(1.0, 0), Affine::new(0.5, 10)], Affine::new(1.0, 0));
/// let mut values = [2_i8, 4, 127];
/// MUL.forward(&Strided::new(0, &[(3, 0)]), &[13], &mut values)?;
/// assert_eq!(values, [3, 6, 127]);
/// # Ok::<(), stridewise_ops::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Mul {
    zero_points: [i32; 3],
    multiplier: Multiplier,
}

impl Mul {
    /// The product of `inputs`.
    pub const fn new([a, b]: [Affine; 2], output: Affine) -> Self {
        let multiplier = Multiplier::new(a.scale as f64 * b.scale as f64 / output.scale as f64);
        Self { zero_points: [a.zero_point, b.zero_point, output.zero_point], multiplier }
    }

    /// Multiplies `values`, the first input, by the elements of `other` that `walk` gives them.
    ///
    /// # Errors
    ///
    /// Those of [`Strided::copy`].
    #[inline(never)]
    pub fn forward<T: Quantized>(
        &self,
        walk: &Strided,
        other: &[T],
        values: &mut [T],
    ) -> Result<(), Error> {
        let Self { zero_points: [a_zero, b_zero, zero_point], multiplier } = *self;
        walk.update(other, values, move |a, b| {
            let product = a.into().wrapping_sub(a_zero).wrapping_mul(b.into().wrapping_sub(b_zero));
            T::saturate(multiplier.apply(product).saturating_add(zero_point))
        })
    }
}
