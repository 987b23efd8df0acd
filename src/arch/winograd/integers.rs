//! Winograd's arithmetic on wrapping integers, in arrays that the compiler keeps in one register.

use core::num::Wrapping;
use core::ops::{Add, Mul, Sub};

use super::{Folding, Gathered, POINTS, WORDS, Word};
use crate::arch::{OLDER, Simd, USUAL, WIDER};

#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Integers<E, const N: usize>([Wrapping<E>; N]);

impl<E: Copy, const N: usize> Integers<E, N> {
    #[inline(always)]
    fn zip(mut self, other: Self, combine: impl Fn(Wrapping<E>, Wrapping<E>) -> Wrapping<E>) -> Self {
        for (a, b) in self.0.iter_mut().zip(other.0) {
            *a = combine(*a, b);
        }
        self
    }
}

impl<E: Copy, const N: usize> Add for Integers<E, N>
where
    Wrapping<E>: Add<Output = Wrapping<E>>,
{
    type Output = Self;

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        self.zip(other, |a, b| a + b)
    }
}

impl<E: Copy, const N: usize> Sub for Integers<E, N>
where
    Wrapping<E>: Sub<Output = Wrapping<E>>,
{
    type Output = Self;

    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        self.zip(other, |a, b| a - b)
    }
}

impl<E: Copy, const N: usize> Mul<E> for Integers<E, N>
where
    Wrapping<E>: Mul<Output = Wrapping<E>>,
{
    type Output = Self;

    #[inline(always)]
    fn mul(self, factor: E) -> Self {
        self.zip(Self([Wrapping(factor); N]), |a, b| a * b)
    }
}

/// Takes the `size` elements of a tile along one axis to its components, or the other way.
pub trait IntegerTransform<E> {
    fn apply<const N: usize>(
        size: usize,
        values: [Integers<E, N>; POINTS],
    ) -> [Integers<E, N>; POINTS];
}

/// Runs `$body` with `$lanes` elements of `$type` in the widest registers that `$folding`'s rows fill.
macro_rules! in_registers {
    ($folding:ident, $simd:ident, $lanes:ident of $type:ident, $body:expr) => {
        if $simd.vectors() >= WIDER && $folding.len >= 2 * WORDS {
            const $lanes: usize = 2 * WORDS * size_of::<Word>() / size_of::<$type>();
            $simd.vectorize_for::<WIDER, WIDER, _>(
                #[inline(always)]
                || $body,
            )
        } else {
            const $lanes: usize = WORDS * size_of::<Word>() / size_of::<$type>();
            $simd.vectorize_for::<OLDER, USUAL, _>(
                #[inline(always)]
                || $body,
            )
        }
    };
}

impl Folding {
    /// Fills `components` from `tensor`, or returns `None` if it reaches outside either.
    pub fn spread_integers<T: IntegerTransform<i16>>(
        &self,
        simd: Simd,
        tensor: &[Word],
        components: &mut [Word],
    ) -> Option<()> {
        self.lengthened(tensor, components, &|folding, tensor, components| {
            // SAFETY: any bytes are integers.
            in_registers!(folding, simd, LANES of i16, unsafe {
                folding.spread(tensor, components, #[inline(always)] |size, values| T::apply::<LANES>(size, values))
            })
        })
    }

    /// Writes the tensor, with each sum times `factor` and shifted right by `shift`, plus its bias.
    pub fn gather_integers<T: IntegerTransform<i32>>(
        &self,
        simd: Simd,
        buffers: Gathered<'_>,
        (factor, shift): (i32, usize),
    ) -> Option<()> {
        // SAFETY: any bytes are integers.
        in_registers!(self, simd, LANES of i32, unsafe {
            self.gather(
                buffers,
                #[inline(always)] |size, values| T::apply::<LANES>(size, values),
                #[inline(always)] |sums, bias| (sums * factor).zip(bias, |sum, bias| (sum >> shift) + bias),
            )
        })
    }
}
