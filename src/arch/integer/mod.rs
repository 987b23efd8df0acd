//! The integer convolution kernels of microcontrollers, behind checks of their bounds.
//!
//! A [`Product`] multiplies rows of inputs by a [`Grid`] of weights, and a [`Slider`] slides a
//! depthwise window. Both leave 32-bit [`Sums`], which are then rescaled into the output.

// Each of these has the same items. The others take from `portable` what they do not improve on.
#[cfg(dsp)]
#[path = "../dsp/integer/mod.rs"]
mod native;
#[cfg(helium)]
#[path = "../helium/integer/mod.rs"]
mod native;
#[cfg(thumb1)]
#[path = "../thumb1/integer.rs"]
mod native;
#[cfg(not(any(thumb1, dsp, helium)))]
use portable as native;

#[cfg_attr(any(thumb1, dsp, helium), allow(dead_code))]
mod portable;
mod product;
mod projection;
mod slider;
mod sums;

use core::marker::PhantomData;

use bytemuck::Pod;
#[cfg(dsp)]
pub use native::{Pairs, Term};
pub use product::{Product, Tiling};
pub use projection::project;
pub use slider::{Frame, Slider};
pub use sums::{Output, Scale, Sums};

/// A quantized element.
pub trait Integer: Pod + Into<i32> {
    /// Whether it is `i16`.
    const WIDE: bool = size_of::<Self>() == 2;

    /// The low bits of `value`.
    fn wrap(value: i32) -> Self;
}

macro_rules! integers {
    ($($type:ident)*) => {$(
        impl Integer for $type {
            #[inline(always)]
            fn wrap(value: i32) -> Self {
                value as Self
            }
        }
    )*};
}

integers!(i8 i16 i32);

/// Whether staging takes the zero point off inputs of this many bytes. Where it does not, packing
/// takes the zero point's share off the bias.
pub const fn subtracts(bytes: usize) -> bool {
    native::SUBTRACTS && bytes == 1
}

/// `count` places, `step` elements apart.
#[derive(Clone, Copy, bytemuck::Zeroable)]
#[repr(C)]
pub struct Line {
    pub count: usize,
    pub step: usize,
}

impl Line {
    #[inline(always)]
    pub const fn new(count: usize, step: usize) -> Self {
        Self { count, step }
    }

    /// The bytes from just past this line to one that is `step` elements of `size` bytes after it.
    #[cfg(any(dsp, helium))]
    #[inline(always)]
    fn gap(self, step: usize, size: usize) -> usize {
        step.wrapping_sub(self.count.wrapping_mul(self.step)).wrapping_mul(size)
    }

    /// How far the last place is from the first. There is no answer for an empty line.
    #[inline(always)]
    fn length(self) -> Option<usize> {
        let last = self.count.checked_sub(1)?;
        // Without a long multiply the full check is a library call.
        if cfg!(thumb1) && (last | self.step) >> 16 == 0 {
            return Some(last * self.step);
        }
        last.checked_mul(self.step)
    }
}

/// At least one row of at least one element, all of which are in one slice.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Grid<'a, T> {
    start: *const T,
    rows: Line,
    columns: Line,
    slice: PhantomData<&'a [T]>,
}

impl<'a, T> Grid<'a, T> {
    /// The grid whose first element is `slice[at]`, if it has one and fits.
    #[inline(always)]
    pub fn new(slice: &'a [T], at: usize, rows: Line, columns: Line) -> Option<Self> {
        let last = rows.length()?.checked_add(columns.length()?)?;
        let start = slice.get(at..).filter(|rest| last < rest.len())?.as_ptr();
        Some(Self { start, rows, columns, slice: PhantomData })
    }

    /// The same rows, with only the columns from `first` on, and at most `most` of them.
    #[inline(always)]
    pub fn part(self, first: usize, most: usize) -> Option<Self> {
        let count = self.columns.count.checked_sub(first)?.min(most);
        let start = self.start.wrapping_add(first * self.columns.step);
        (count > 0).then_some(Self { start, columns: Line { count, ..self.columns }, ..self })
    }
}

/// Some evenly spaced `runs` of a grid, all of which are in one slice.
#[derive(Clone, Copy)]
pub struct Grids<'a, T> {
    first: Grid<'a, T>,
    runs: Line,
}

impl<'a, T> Grids<'a, T> {
    /// As [`Grid::new`].
    #[inline(always)]
    pub fn new(slice: &'a [T], at: usize, [runs, rows, columns]: [Line; 3]) -> Option<Self> {
        let last = Grid::new(slice, at.checked_add(runs.length()?)?, rows, columns)?;
        Some(Self { first: Grid { start: slice.as_ptr().wrapping_add(at), ..last }, runs })
    }
}

impl<'a, T> From<Grid<'a, T>> for Grids<'a, T> {
    #[inline(always)]
    fn from(first: Grid<'a, T>) -> Self {
        Self { first, runs: Line::new(1, 0) }
    }
}

/// Copies `from`, less `offset`, to places that are `steps` apart along its rows and its columns.
///
/// # Safety
///
/// Those places can be written.
#[inline(always)]
unsafe fn convert<T: Integer, U: Integer>(
    from: Grid<'_, T>,
    offset: i32,
    to: *mut U,
    steps: [usize; 2],
) {
    let (mut from_row, mut to_row) = (from.start, to);
    for _ in 0..from.rows.count {
        let (mut source, mut to) = (from_row, to_row);
        let end = to.wrapping_add(from.columns.count * steps[1]);
        loop {
            // SAFETY: the source is in the grid, and the caller vouches for the place.
            unsafe { to.write(U::wrap(source.read().into() - offset)) };
            // Unrolled, this loop has more addresses than the core has registers.
            source = super::opaque(source.wrapping_add(from.columns.step));
            to = to.wrapping_add(steps[1]);
            if to == end {
                break;
            }
        }
        (from_row, to_row) = (from_row.wrapping_add(from.rows.step), to_row.wrapping_add(steps[0]));
    }
}

/// Fills `words` with `value`s of the type `U`.
#[inline(always)]
fn fill<U: Integer>(words: &mut [i32], value: i32) {
    native::fill(
        words,
        match size_of::<U>() {
            1 => (value & 0xFF).wrapping_mul(0x0101_0101),
            2 => (value & 0xFFFF).wrapping_mul(0x1_0001),
            _ => value,
        },
    );
}
