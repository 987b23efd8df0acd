//! Nested loops over offsets, of any depth.

use core::ops::Range;

pub(super) use crate::arch::pool::Loop;
use crate::window::nonzero;

/// A list of loops, the outermost first, that is as short as their steps allow.
pub(super) struct Loops<'a> {
    /// The list is the end of this, from `start` on.
    room: &'a mut [Loop],
    start: usize,
}

impl<'a> Loops<'a> {
    #[inline]
    pub fn new(room: &'a mut [Loop]) -> Self {
        Self { start: room.len(), room }
    }

    /// `loops`, joined where they can be.
    #[inline]
    pub fn of(
        room: &'a mut [Loop],
        loops: impl IntoIterator<Item = Loop, IntoIter: DoubleEndedIterator>,
    ) -> Self {
        let mut joined = Self::new(room);
        loops.into_iter().rev().for_each(|outer| joined.wrap(outer));
        joined
    }

    /// A copy for a kernel to take apart.
    #[inline]
    pub fn copy_in<'b>(&self, room: &'b mut [Loop]) -> Loops<'b> {
        Loops::of(room, self.as_slice().iter().copied())
    }

    /// Adds a loop around the others. It joins the first one if it steps over all of that.
    #[inline]
    pub fn wrap(&mut self, outer: Loop) {
        if outer.count == 1 {
            return;
        }
        if let Some(inner) = self.room.get_mut(self.start)
            && outer.read == inner.read.wrapping_mul(inner.count)
            && outer.write == inner.write.wrapping_mul(inner.count)
        {
            inner.count *= outer.count;
        } else if let Some(slot) = self.room.get_mut(self.start.wrapping_sub(1)) {
            *slot = outer;
            self.start -= 1;
        }
    }

    #[inline]
    pub fn as_slice(&self) -> &[Loop] {
        self.room.get(self.start..).unwrap_or_default()
    }

    #[inline]
    pub fn as_mut_slice(&mut self) -> &mut [Loop] {
        self.room.get_mut(self.start..).unwrap_or_default()
    }

    #[inline]
    pub fn innermost(&self) -> Loop {
        self.as_slice().last().copied().unwrap_or(Loop::ONCE)
    }

    /// Removes the innermost loop.
    #[inline]
    pub fn pop(&mut self) -> Loop {
        let innermost = self.innermost();
        self.room.split_off_last_mut();
        innermost
    }

    /// Removes the innermost loop if it writes neighbours, and else gives one of a single step.
    #[inline]
    pub fn take_neighbours(&mut self) -> Loop {
        if self.innermost().write == 1 { self.pop() } else { Loop::ONCE }
    }

    /// Removes the innermost loop of at least `enough` steps, or else the longest.
    #[inline]
    pub fn take_long(&mut self, enough: usize) -> Loop {
        let mut taken = self.pop();
        for other in self.as_mut_slice().iter_mut().rev() {
            if other.count.min(enough) > taken.count {
                core::mem::swap(other, &mut taken);
            }
        }
        taken
    }
}

/// How many steps `loops` make in all.
#[inline]
pub(super) fn count(loops: &[Loop]) -> usize {
    loops.iter().map(|level| level.count).product()
}

/// The offsets `[read, write]` that `loops` have reached after this many steps.
#[inline]
pub(super) fn locate(loops: &[Loop], mut step: usize) -> [usize; 2] {
    let (mut read, mut write, mut rest) = (0, 0, loops);
    while let [outer @ .., level] = rest
        && step > 0
    {
        let index = take_digit(&mut step, level.count);
        (read, write, rest) = (read + index * level.read, write + index * level.write, outer);
    }
    [read, write]
}

/// The offsets `[read, write]` at each step of `loops`.
#[inline(always)]
pub(super) fn places(loops: &[Loop]) -> impl Iterator<Item = [usize; 2]> {
    (0..count(loops)).map(|step| locate(loops, step))
}

/// Cuts `0..len` into ranges of `most`, or of one if that is 0.
#[inline(always)]
pub(super) fn pieces(len: usize, most: usize) -> impl Iterator<Item = Range<usize>> {
    let mut start = 0;
    core::iter::from_fn(move || {
        let end = len.min(start + nonzero(most));
        (start < len).then(|| core::mem::replace(&mut start, end)..end)
    })
}

/// Removes the lowest digit of `number` in this `base`.
#[inline]
pub(super) fn take_digit(number: &mut usize, base: usize) -> usize {
    let (base, digit) = (nonzero(base), *number);
    *number = if digit < base { 0 } else { digit / base };
    digit - *number * base
}

/// How far the last read offset of `loops` is from the first.
#[inline]
pub(super) fn last_read(loops: &[Loop]) -> usize {
    loops.iter().map(|level| (level.count - 1) * level.read).sum()
}
