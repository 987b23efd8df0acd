//! Winograd's arithmetic on floats, in the kernels' registers. Left to itself, the compiler mixes
//! the lanes of different rows.

use core::marker::PhantomData;
use core::ops::{Add, Mul, Sub};

use super::generic::{Register, Routine};
use super::{Math, Rows, Simd, Word, native};
use crate::window::nonzero;

const MOST_LANES: usize = 16;

/// A register of floats. Only this module makes one, and only once it has the instruction set.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Floats<V>(V);

impl<V: Register<f32>> Floats<V> {
    /// `self + other * factor`, rounded once where the processor can.
    #[inline(always)]
    pub fn plus(self, other: Self, factor: f32) -> Self {
        // SAFETY: `self` shows that the instruction set is there, and a register is its lanes.
        Self(unsafe {
            V::mul_add(self.0, V::broadcast(&factor), V::load_weights((&raw const other).cast()))
        })
    }
}

impl<V: Register<f32>> Add for Floats<V> {
    type Output = Self;

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        // SAFETY: `self` shows that the instruction set is there.
        Self(unsafe { V::add(self.0, other.0) })
    }
}

impl<V: Register<f32>> Sub for Floats<V> {
    type Output = Self;

    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        self.plus(other, -1.0)
    }
}

impl<V: Register<f32>> Mul<f32> for Floats<V> {
    type Output = Self;

    #[inline(always)]
    fn mul(self, factor: f32) -> Self {
        // Adding −0 changes no number, so this rounds alike whether or not it is fused.
        const { assert!(V::LANES <= MOST_LANES) };
        // SAFETY: `self` shows that the instruction set is there, and the array fills a register.
        Self(unsafe { V::load([-0.0; MOST_LANES].as_ptr()) }).plus(self, factor)
    }
}

/// Makes `OUT` rows of `IN`, a register at a time.
pub trait Transform<const IN: usize, const OUT: usize> {
    fn apply<V: Register<f32>>(rows: [Floats<V>; IN]) -> [Floats<V>; OUT];
}

impl Rows {
    /// As [`combine`](Self::combine), for floats.
    pub fn transform<T: Transform<IN, OUT>, const IN: usize, const OUT: usize>(
        self,
        simd: Simd,
        from: &[Word],
        to: &mut [Word],
    ) -> Option<()> {
        self.lengthened([IN, OUT], from, to, &|rows, from, to| {
            let (wide, lanes) = f32::fit(simd, rows.len);
            let simd = if lanes <= rows.len { wide } else { f32::fit(simd, 1).0 };
            native::dispatch(simd, Transforming::<T, IN, OUT>(rows, from, to, PhantomData))
        })
    }
}

struct Transforming<'a, T, const IN: usize, const OUT: usize>(
    Rows,
    &'a [Word],
    &'a mut [Word],
    PhantomData<T>,
);

impl<T: Transform<IN, OUT>, const IN: usize, const OUT: usize> Routine<f32>
    for Transforming<'_, T, IN, OUT>
{
    #[inline(always)]
    unsafe fn run<V: Register<f32>>(self) -> Option<()> {
        let Self(rows, from, to, _) = self;
        // SAFETY: the caller has the instruction set, and any bytes are floats.
        unsafe {
            V::enable(
                #[inline(always)]
                move || {
                    rows.each(
                        from,
                        to,
                        #[inline(always)]
                        |rows| T::apply::<V>(rows),
                    )
                },
            )
        }
    }
}

/// Adds `bias` to each row of `outputs`, and clamps it. The rows are whole registers of `simd`.
/// Returns whether every sum was finite.
pub fn settle(simd: Simd, outputs: &mut [f32], bias: &[f32], clamp: [f32; 2]) -> bool {
    native::dispatch(simd, Settling { outputs, bias, clamp }).is_some()
}

struct Settling<'a> {
    outputs: &'a mut [f32],
    bias: &'a [f32],
    clamp: [f32; 2],
}

impl Routine<f32> for Settling<'_> {
    #[inline(always)]
    unsafe fn run<V: Register<f32>>(self) -> Option<()> {
        let Self { outputs, bias, clamp: [low, high] } = self;
        // SAFETY: the caller has the instruction set, and each chunk is a register long.
        unsafe {
            V::enable(
                #[inline(always)]
                move || {
                    // Zero times a NaN or an infinity is NaN, which then stays in this sum.
                    let mut poison = Floats(V::zero());
                    for row in outputs.chunks_exact_mut(nonzero(bias.len())) {
                        let mut in_row = Floats(V::zero());
                        for (output, bias) in
                            row.chunks_exact_mut(V::LANES).zip(bias.chunks_exact(V::LANES))
                        {
                            let sums = V::load(output.as_ptr());
                            in_row = in_row.plus(Floats(sums), 0.0);
                            V::store(
                                V::clamp(V::add(sums, V::load(bias.as_ptr())), low, high),
                                output.as_mut_ptr(),
                            );
                        }
                        poison = poison + in_row;
                    }
                    let mut lanes = [0.0; MOST_LANES];
                    V::store(poison.0, lanes.get_mut(..V::LANES)?.as_mut_ptr());
                    (lanes == [0.0; MOST_LANES]).then_some(())
                },
            )
        }
    }
}
