//! Winograd's arithmetic on wrapping integers, in the kernels' registers.

use core::marker::PhantomData;
use core::ops::{Add, Mul, Sub};

use super::{Folding, Gathered, Numbers, Transform};
use crate::arch::generic::{Register, Routine};
use crate::arch::{Pairs, Simd, native};

macro_rules! integers {
    ($($(#[$doc:meta])* $name:ident of $type:ident: $add:ident, $times:ident;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy)]
        #[repr(transparent)]
        pub struct $name<V>(V);

        impl<V: Register<Pairs>> Add for $name<V> {
            type Output = Self;

            #[inline(always)]
            fn add(self, other: Self) -> Self {
                // SAFETY: `self` shows that the instruction set is there.
                Self(unsafe { V::$add(self.0, other.0) })
            }
        }

        impl<V: Register<Pairs>> Sub for $name<V> {
            type Output = Self;

            #[inline(always)]
            fn sub(self, other: Self) -> Self {
                self + other * -1
            }
        }

        impl<V: Register<Pairs>> Mul<$type> for $name<V> {
            type Output = Self;

            #[inline(always)]
            fn mul(self, factor: $type) -> Self {
                // SAFETY: as above.
                Self(unsafe { V::$times(self.0, factor) })
            }
        }

        impl<V> Numbers<V> for $name<V> {
            #[inline(always)]
            unsafe fn new(register: V) -> Self {
                Self(register)
            }

            #[inline(always)]
            fn register(self) -> V {
                self.0
            }
        }
    )*};
}

integers! {
    /// A register of inputs or weights.
    Shorts of i16: add_halves, halves_times;
    /// The same of sums.
    Longs of i32: add, times;
}

impl Folding {
    /// Writes the tensor, with each sum times `factor` and shifted right by `shift`, plus its bias.
    pub fn gather_integers<T: Transform<Pairs>>(
        &self,
        simd: Simd,
        buffers: Gathered<'_>,
        [factor, shift]: [i32; 2],
    ) -> Option<()> {
        native::dispatch(
            self.fit::<Pairs>(simd),
            Gathering::<T>(self, buffers, [factor, shift], PhantomData),
        )
    }
}

struct Gathering<'a, 'b, T>(&'a Folding, Gathered<'b>, [i32; 2], PhantomData<T>);

impl<T: Transform<Pairs>> Routine<Pairs> for Gathering<'_, '_, T> {
    #[inline(always)]
    unsafe fn run<V: Register<Pairs>>(self) -> Option<()> {
        let Self(folding, buffers, [factor, shift], _) = self;
        // SAFETY: the caller has the instruction set.
        unsafe {
            V::enable(
                #[inline(always)]
                move || {
                    folding.gather::<Pairs, V, T>(
                        buffers,
                        #[inline(always)]
                        |sums, bias| V::add(V::shift_right(V::times(sums, factor), shift), bias),
                    )
                },
            )
        }
    }
}
