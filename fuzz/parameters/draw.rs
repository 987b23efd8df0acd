//! Parameters from bytes. Zeros give the plainest, so a short input is a simple case.

use core::array::from_fn;
use core::ops::Range;

use stridewise::{Affine, Layout, Padding};

use super::Source;

/// Past the widths of registers, and as many input features as Winograd's algorithm needs.
const SMALL: [usize; 16] = [1, 2, 3, 1, 2, 3, 1, 4, 1, 2, 5, 1, 8, 9, 17, 1];

pub struct Draw<S> {
    pub(super) source: S,
    /// Of 256 numbers, how many are extreme.
    wildness: u8,
    /// Extreme numbers lie near this and its multiples, so that they can cancel.
    huge: usize,
}

impl<S: Source> Draw<S> {
    pub fn new(source: S) -> Self {
        let mut draw = Self { source, wildness: 0, huge: 0 };
        draw.wildness = draw.pick(&[0, 16, 32, 64, 128]);
        // The limit on a span is an eighth of `usize::MAX`.
        let any = draw.below(usize::BITS as usize);
        let shift = draw.pick(&[0, 1, 2, 3, 3, 4, 4, 5, usize::BITS as usize / 2, any, any, any]);
        draw.huge = if draw.one_in(4) { draw.word() } else { usize::MAX } >> shift;
        draw
    }

    pub(super) fn below(&mut self, end: usize) -> usize {
        usize::from(self.source.byte()) % end
    }

    pub(super) fn one_in(&mut self, count: usize) -> bool {
        self.below(count) == count - 1
    }

    pub(super) fn pick<T: Copy>(&mut self, values: &[T]) -> T {
        values[self.below(values.len())]
    }

    pub(super) fn word(&mut self) -> usize {
        usize::from_le_bytes(from_fn(|_| self.source.byte()))
    }

    pub(super) fn is_wild(&mut self) -> bool {
        !self.source.byte() < self.wildness
    }

    fn extreme(&mut self) -> usize {
        let near = self.pick(&[self.huge, self.huge, self.huge / 2, self.huge.wrapping_mul(2), 0]);
        near.wrapping_add_signed(self.pick(&[0, 0, 1, 1, -1, 2, -2, 3]))
    }

    pub(super) fn size(&mut self) -> usize {
        if self.is_wild() { self.extreme() } else { self.pick(&SMALL) }
    }

    pub(super) fn sizes<const R: usize>(&mut self) -> [usize; R] {
        from_fn(|_| self.size())
    }

    /// Strides or dilations.
    pub(super) fn steps<const R: usize>(&mut self) -> [usize; R] {
        from_fn(|_| if self.is_wild() { self.extreme() } else { self.pick(&[1, 1, 1, 2, 1, 3]) })
    }

    /// Amounts of padding.
    pub(super) fn pairs<const R: usize>(&mut self) -> [[isize; 2]; R] {
        let mut amount = || {
            let size = if self.is_wild() { self.extreme() } else { self.pick(&[0, 1, 0, 2, 0, 4]) };
            (size as isize).wrapping_mul(if self.one_in(10) { -1 } else { 1 })
        };
        from_fn(|_| [amount(), amount()])
    }

    pub(super) fn padding<'a>(&mut self, pairs: &'a [[isize; 2]]) -> Padding<'a> {
        use Padding::*;
        self.pick(&[Same, Valid, SameLower, Causal, Explicit(pairs), Explicit(pairs)])
    }

    /// `entries`, or now and then too few.
    pub(super) fn most_of<'a, T>(&mut self, entries: &'a [T]) -> &'a [T] {
        &entries[usize::from(self.one_in(128)).min(entries.len())..]
    }

    /// A few rows near either end of `count`, or else any range.
    pub(super) fn rows(&mut self, count: usize) -> Range<usize> {
        let (gap, len) = (self.size().wrapping_sub(1), self.below(4));
        let start = self.pick(&[gap, count.wrapping_sub(len).wrapping_sub(gap)]);
        start..if self.is_wild() { self.extreme() } else { start.wrapping_add(len) }
    }

    pub(super) fn layout(&mut self) -> Layout<4> {
        let mut axes = [0, 1, 2, 3];
        if self.one_in(2) {
            (1..4).for_each(|last| axes.swap(last, self.below(last + 1)));
        }
        Layout::from_axes(axes[0], axes[3], &axes[1..3])
    }

    pub(super) fn float(&mut self) -> f32 {
        let ends = [0.0, -1.0, 1e-45, f32::MIN_POSITIVE, f32::MAX, f32::INFINITY, f32::NAN];
        match (self.is_wild(), self.one_in(2)) {
            (false, _) => self.pick(&[1.0, 0.5, 0.1, 3.0, 20.0]),
            (true, false) => f32::from_bits(self.word() as u32),
            (true, true) => self.pick(&ends),
        }
    }

    pub(super) fn integer(&mut self) -> i32 {
        if self.is_wild() { self.extreme() as i32 } else { (self.source.byte() as i8).into() }
    }

    pub(super) fn affine(&mut self) -> Affine {
        Affine::new(self.float(), self.integer())
    }
}
