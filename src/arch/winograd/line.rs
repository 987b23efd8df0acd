//! The elements of a tile along one axis, to and from registers.
#![expect(unused_assignments, reason = "a pointer also steps past the last unrolled element")]

use super::{POINTS, Word};
use crate::arch::opaque;

/// A bit for each element that is read or written.
pub type Present = u32;
pub const ALL: Present = (1 << POINTS) - 1;

/// Where the first element is, the bytes from each to the next, and which are present.
///
/// To read or write it there must be a `V` at each of those, and any bytes must be a `V`.
#[derive(Clone, Copy)]
pub struct Line(pub *const Word, pub usize, pub Present);

impl Line {
    /// A column of a square `tile` of `V`s.
    #[inline(always)]
    pub fn column<V>(tile: *mut Word, column: usize) -> Self {
        Self(tile.wrapping_byte_add(column * POINTS * size_of::<V>()), size_of::<V>(), ALL)
    }

    /// A row of the same.
    #[inline(always)]
    pub fn row<V>(tile: *mut Word, row: usize, present: Present) -> Self {
        Self(tile.wrapping_byte_add(row * size_of::<V>()), POINTS * size_of::<V>(), present)
    }

    /// Moves it by `bytes`. Left to itself, the compiler keeps a pointer for each element, and spills them.
    #[inline(always)]
    pub fn shift(&mut self, bytes: usize) {
        self.0 = opaque(self.0.wrapping_byte_add(bytes));
    }

    /// Elements that are not present are zeros.
    #[inline(always)]
    pub unsafe fn read<V: Copy>(self) -> [V; POINTS] {
        let Self(from, step, present) = self;
        // SAFETY: see `Line`.
        unsafe {
            let mut values: [V; POINTS] = core::mem::zeroed();
            let at =
                |element: usize| from.wrapping_byte_add(step.wrapping_mul(element)).cast::<V>();
            if present == ALL {
                unrolled!(element in 0..POINTS => { values[element] = at(element).read_unaligned() });
                return values;
            }
            unrolled!(element in 0..POINTS => {
                if present >> element & 1 == 1 {
                    values[element] = at(element).read_unaligned();
                }
            });
            values
        }
    }

    #[inline(always)]
    pub unsafe fn write<V: Copy>(self, values: [V; POINTS]) {
        // SAFETY: see `Line`.
        unsafe { self.write_with(values, core::convert::identity) }
    }

    #[inline(always)]
    pub unsafe fn write_with<V: Copy>(self, values: [V; POINTS], mut convert: impl FnMut(V) -> V) {
        let Self(mut to, step, present) = self;
        unrolled!(element in 0..POINTS => {
            if present >> element & 1 == 1 {
                // SAFETY: see `Line`.
                unsafe { to.cast::<V>().cast_mut().write_unaligned(convert(values[element])) };
            }
            to = to.wrapping_byte_add(step);
        });
    }
}
