//! Parts of slices for inner loops, where `get` would take two comparisons each.

use core::{ptr, slice};

use super::{HOSTED, opaque};

/// `len` elements from `at`, or the last `len` if `at` is too large. Unlike a branch, that check is
/// hoisted out of a loop in which only the address of `data` changes.
#[inline(always)]
pub fn nearest_span<T>(data: &[T], at: usize, len: usize) -> Option<&[T]> {
    let at = at.min(data.len().checked_sub(len)?);
    // SAFETY: `at + len` is at most the length.
    Some(unsafe { data.get_unchecked(at..at + len) })
}

/// The offsets that a loop over rows and a loop along them reach.
#[derive(Clone, Copy)]
pub struct Grid {
    start: usize,
    lasts: [usize; 2],
    steps: [usize; 2],
    /// Firmware has no register for it, and checks each cell.
    furthest: usize,
}

impl Grid {
    /// The loops take `steps` from `start`, up to their `lasts` indices. It fails on an overflow.
    #[inline(always)]
    pub fn new(start: usize, lasts: [usize; 2], steps: [usize; 2]) -> Option<Self> {
        if !HOSTED {
            return Some(Self { start, lasts, steps, furthest: 0 });
        }
        let reach = lasts[0].checked_mul(steps[0])?.checked_add(lasts[1].checked_mul(steps[1])?)?;
        Some(Self { start, lasts, steps, furthest: start.checked_add(reach)? })
    }

    /// The place in the first row after `index` steps, if a row has that many.
    #[inline(always)]
    pub fn cell(&self, index: usize) -> Option<Cell> {
        let Self { start, lasts: [_, last], steps: [_, step], furthest } = *self;
        let offset = (index <= last).then(|| start + index * step)?;
        Some(Cell { offset, furthest: if HOSTED { furthest } else { offset } })
    }

    /// Drops the first row, unless it is the last.
    #[inline(always)]
    pub fn advance(&mut self) -> Option<()> {
        self.lasts[0] = self.lasts[0].checked_sub(1)?;
        self.start += self.steps[0];
        Some(())
    }
}

/// An offset in a [`Grid`]. Its spans check the furthest offset there, which is the same on every
/// turn, so the check moves out of the loops.
#[derive(Clone, Copy)]
pub struct Cell {
    offset: usize,
    furthest: usize,
}

impl Cell {
    #[inline(always)]
    pub fn offset(self) -> usize {
        self.offset
    }

    /// `len` elements from here.
    #[inline(always)]
    pub fn span<T>(self, data: &[T], len: usize) -> Option<&[T]> {
        let first = self.first(data, len)?;
        // SAFETY: `first` has checked the range.
        Some(unsafe { slice::from_raw_parts(first, len) })
    }

    /// As [`span`](Self::span), to write to.
    #[inline(always)]
    pub fn span_mut<T>(self, data: &mut [T], len: usize) -> Option<&mut [T]> {
        let first = self.first(ptr::from_mut(data), len)?;
        // SAFETY: `first` has checked the range, and its pointer comes from a mutable one.
        Some(unsafe { slice::from_raw_parts_mut(first.cast_mut(), len) })
    }

    /// Where the span starts in `data`, which is a slice, if it fits. A host hides where that came
    /// from, or else the compiler gives a block's accesses several bases and narrows its vectors.
    #[inline(always)]
    fn first<T>(self, data: *const [T], len: usize) -> Option<*const T> {
        (self.furthest <= data.len().checked_sub(len)?).then(|| {
            // SAFETY: the offset is at most `furthest`, whose range has just been checked, and
            // `opaque` gives back its pointer.
            unsafe {
                let first = data.cast::<T>().add(self.offset);
                let first = if HOSTED { opaque(first) } else { first };
                core::hint::assert_unchecked(!first.is_null());
                first
            }
        })
    }
}
