//! Winograd's arithmetic on floats, in the kernels' registers. Left to itself, the compiler mixes
//! the lanes of different rows.

use core::marker::PhantomData;
use core::ops::{Add, Mul, Sub};

use super::{Folding, Gathered, Numbers, Transform};
use crate::arch::generic::{Register, Routine};
use crate::arch::{Simd, native};

const MOST_LANES: usize = 16;

/// A register of floats.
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

impl<V> Numbers<V> for Floats<V> {
    #[inline(always)]
    unsafe fn new(register: V) -> Self {
        Self(register)
    }

    #[inline(always)]
    fn register(self) -> V {
        self.0
    }
}

impl Folding {
    /// Writes the tensor with its bias, and clamps it. Returns whether every sum was finite.
    pub fn gather_floats<T: Transform<f32>>(
        &self,
        simd: Simd,
        buffers: Gathered<'_>,
        clamp: [f32; 2],
    ) -> Option<bool> {
        let mut finite = false;
        let routine = Gathering::<T>(self, buffers, clamp, &mut finite, PhantomData);
        native::dispatch(self.fit::<f32>(simd), routine).map(|()| finite)
    }
}

struct Gathering<'a, 'b, T>(&'a Folding, Gathered<'b>, [f32; 2], &'a mut bool, PhantomData<T>);

impl<T: Transform<f32>> Routine<f32> for Gathering<'_, '_, T> {
    #[inline(always)]
    unsafe fn run<V: Register<f32>>(self) -> Option<()> {
        let Self(folding, buffers, [low, high], finite, _) = self;
        // SAFETY: the caller has the instruction set.
        unsafe {
            V::enable(
                #[inline(always)]
                move || {
                    // Zero times a NaN or an infinity is NaN, which then stays in this sum.
                    let mut poison = Floats(V::zero());
                    folding.gather::<f32, V, T>(
                        buffers,
                        #[inline(always)]
                        |sums, bias| {
                            poison = poison.plus(Floats(sums), 0.0);
                            V::clamp(V::add(sums, bias), low, high)
                        },
                    )?;
                    let mut lanes = [0.0; MOST_LANES];
                    V::store(poison.0, lanes.get_mut(..V::LANES)?.as_mut_ptr());
                    *finite = lanes == [0.0; MOST_LANES];
                    Some(())
                },
            )
        }
    }
}
