//! The types that pools compute on, and the types that name a winner.

use core::ops::Add;

use crate::arch::HOSTED;
use crate::element::{Element, Float, Real};

/// An element that can be pooled: any [`Float`], or `i8`, `u8`, `i16` or `i32`.
///
/// Gradients exist for the floats alone.
pub trait PoolElement: Element + Arithmetic {}

impl<T: Element + Arithmetic> PoolElement for T {}

/// How a pool computes on an element.
pub trait Arithmetic: Copy {
    const INTEGER: bool;

    /// What windows are summed in, up to its [`Total::MOST`] elements.
    type Total: Total<Self> + Subtotal;
    /// What any window can be summed in.
    type LongTotal: Total<Self>;
}

/// A sum of elements of type `T`.
pub trait Total<T>: Copy + Default + Add<Output = Self> {
    /// The largest count that a mean can be taken over.
    const MOST: usize;

    /// What a sum is multiplied by in place of a division.
    type Inverse: Copy;
    /// Whether any count has one. Firmware divides integers, as it may have no floats.
    const INVERTS: bool;

    fn of(value: T) -> Self;

    /// The product of a window's `sizes` on each axis. With padding, it may not fit a `usize`.
    fn product(sizes: impl Iterator<Item = usize>) -> Self;

    /// The inverse of this product of `sizes`, if [`times`](Self::times) that gives the same
    /// element as [`over`](Self::over) this.
    fn inverse(self, sizes: impl Iterator<Item = usize>) -> Option<Self::Inverse>;

    fn over(self, count: Self) -> Self;

    fn times(self, inverse: Self::Inverse) -> Self;

    /// A mean as an element.
    fn element(self) -> T;
}

/// A sum that can be stored, and summed further.
pub trait Subtotal: Element + Total<Self> {}

impl<S: Element + Total<S>> Subtotal for S {}

impl<T: Float> Arithmetic for T {
    const INTEGER: bool = false;

    type Total = T::Sum;
    type LongTotal = T::Sum;
}

impl<T: Float<Sum = S>, S: Real> Total<T> for S {
    const MOST: usize = usize::MAX;

    type Inverse = S;
    const INVERTS: bool = true;

    #[inline(always)]
    fn of(value: T) -> S {
        value.widen()
    }

    fn product(sizes: impl Iterator<Item = usize>) -> S {
        sizes.fold(S::from_count(1), |product, size| product * S::from_count(size))
    }

    fn inverse(self, mut sizes: impl Iterator<Item = usize>) -> Option<S> {
        sizes.all(usize::is_power_of_two).then(|| S::from_count(1) / self)
    }

    #[inline(always)]
    fn over(self, count: S) -> S {
        self / count
    }

    #[inline(always)]
    fn times(self, inverse: S) -> S {
        self * inverse
    }

    #[inline(always)]
    fn element(self) -> T {
        T::narrow(self)
    }
}

/// Adding this rounds a small `f32` to a whole number, which is left in the low bits.
const ROUNDER: f32 = (3 << 22) as f32;

macro_rules! integer_totals {
    ($($sum:ident: $($type:ident)*;)*) => {$($(
        impl Total<$type> for $sum {
            // Rounding adds half of the count to the sum's magnitude.
            const MOST: usize = {
                let most = Self::MAX as u128 / ($type::MAX as u128 + 2);
                if most < usize::MAX as u128 { most as usize } else { usize::MAX }
            };

            type Inverse = f32;
            const INVERTS: bool = HOSTED;

            #[inline(always)]
            fn of(value: $type) -> Self {
                value as Self
            }

            fn product(sizes: impl Iterator<Item = usize>) -> Self {
                sizes.fold(1, |product, size| product.saturating_mul(size as Self))
            }

            // With its two roundings, a product comes out too large by 1 to 3 parts in 2²³. That
            // moves a half away from zero, but takes no other mean of a sum below 2²⁰ to a half.
            fn inverse(self, _: impl Iterator<Item = usize>) -> Option<f32> {
                (HOSTED && self < const { ((1 << 20) / ($type::MAX as u128 + 1)) as Self })
                    .then(|| (1.0 + 2.0 * f32::EPSILON) / self as f32)
            }

            #[inline(always)]
            fn over(self, count: Self) -> Self {
                (if self < 0 { self - count / 2 } else { self + count / 2 }) / count.max(1)
            }

            #[inline(always)]
            fn times(self, inverse: f32) -> Self {
                let rounded = (self as i32 as f32 * inverse + ROUNDER).to_bits();
                rounded.wrapping_sub(ROUNDER.to_bits()) as i32 as Self
            }

            #[inline(always)]
            fn element(self) -> $type {
                self as $type
            }
        }
    )*)*};
}

integer_totals! {
    i32: i8 u8 i16 i32;
    i64: i8 u8 i16 i32 i64;
    i128: i32;
}

/// Holds the sum of as many `i32` as the target can address.
#[cfg(target_pointer_width = "64")]
type LongestTotal = i128;
#[cfg(not(target_pointer_width = "64"))]
type LongestTotal = i64;

macro_rules! integers {
    ($($type:ident: $total:ident, $long:ident;)*) => {$(
        impl Arithmetic for $type {
            const INTEGER: bool = true;

            type Total = $total;
            type LongTotal = $long;
        }
    )*};
}

// An `i64` holds the sum of 2⁴⁸ `i16`, which is more than a machine's memory.
integers! {
    i8: i32, i64;
    u8: i32, i64;
    i16: i32, i64;
    i32: i64, LongestTotal;
}

/// The element of an argmax tensor: `u32` or `i64`.
pub trait ArgmaxIndex: Element + Index {}

impl ArgmaxIndex for u32 {}
impl ArgmaxIndex for i64 {}

/// Conversions between an argmax value and an offset.
pub trait Index: Copy + Into<i64> {
    /// The largest value.
    const LAST: u64;

    /// The same bits without a sign, so that a negative value is above every offset.
    type Unsigned: Ord + Default + Into<u64>;

    fn unsigned(self) -> Self::Unsigned;

    /// The low bits of `offset`.
    fn wrap(offset: usize) -> Self;

    /// The offset that a value within the input stands for.
    fn offset(self) -> usize;
}

macro_rules! indices {
    ($($type:ident: $unsigned:ident),*) => {$(
        impl Index for $type {
            const LAST: u64 = Self::MAX as u64;

            type Unsigned = $unsigned;

            #[inline(always)]
            fn unsigned(self) -> $unsigned {
                self as $unsigned
            }

            #[inline(always)]
            fn wrap(offset: usize) -> Self {
                offset as Self
            }

            #[inline(always)]
            fn offset(self) -> usize {
                self as usize
            }
        }
    )*};
}

indices!(u32: u32, i64: u64);
