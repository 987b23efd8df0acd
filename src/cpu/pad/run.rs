//! Runs of equally spaced pieces, and the kernel that moves one.
//!
//! The kernel picks a width once for the whole run. A short piece is then two overlapping moves of
//! that width, with no loop and no call, so rows of three elements are as cheap as they can be.

use core::array::from_fn;
use core::ops::Range;

use crate::arch::HOSTED;
use crate::arch::pool::Loop;

/// The step back by one. All steps and offsets wrap.
pub(super) const BACK: usize = usize::MAX;

/// Pieces of `len` elements, one for each step of `walk`. The first goes from `from` to `to`.
#[derive(Clone, Copy)]
pub struct Run {
    pub from: usize,
    pub to: usize,
    pub len: usize,
    pub walk: Loop,
}

impl Run {
    /// The offsets `(from, to)` of each piece.
    #[inline(always)]
    pub(super) fn pieces(self) -> impl Iterator<Item = (usize, usize)> {
        let Loop { count, read, write } = self.walk;
        (0..count).map(move |piece| {
            let from = self.from.wrapping_add(piece.wrapping_mul(read));
            (from, self.to.wrapping_add(piece.wrapping_mul(write)))
        })
    }

    /// The run that goes the other way, as a gradient does.
    #[inline]
    pub(super) fn transposed(self) -> Self {
        let Loop { count, read, write } = self.walk;
        let walk = Loop { count, read: write, write: read };
        Self { from: self.to, to: self.from, len: self.len, walk }
    }

    /// The run of elements that this run of indices stands for, on an axis with these steps.
    /// `len` is scaled like the destination.
    #[inline]
    pub(super) fn scaled(self, from: usize, to: usize) -> Self {
        let Loop { count, read, write } = self.walk;
        let (read, write) = (read.wrapping_mul(from), write.wrapping_mul(to));
        let walk = Loop { count, read, write };
        Self { from: self.from * from, to: self.to * to, len: self.len * to, walk }
    }

    /// This run at each step of `outer`, as few runs: the two loops become one where they join up,
    /// and otherwise the longer is left to the kernel.
    #[inline(always)]
    pub fn repeated(self, outer: Loop) -> impl Iterator<Item = Self> {
        let Loop { count, read, write } = self.walk;
        let joins =
            outer.read == read.wrapping_mul(count) && outer.write == write.wrapping_mul(count);
        let (outer, walk) = if joins {
            (Loop::ONCE, Loop { count: count * outer.count, ..self.walk })
        } else if outer.count > count {
            (self.walk, outer)
        } else {
            (outer, self.walk)
        };
        Self { walk: outer, ..self }.pieces().map(move |(from, to)| Self { from, to, walk, ..self })
    }

    /// Sets each element of the destination to `merge(itself, its source)`.
    ///
    /// Memory limits it, so it is compiled for no instruction set but the build target's.
    #[cfg_attr(not(target_os = "none"), inline(never))]
    pub fn apply<A: Copy, B: Copy>(
        &self,
        mut ends: impl Ends<A, B>,
        merge: impl Fn(A, B) -> A + Copy,
    ) {
        let (run, ends) = (*self, &mut ends);
        let fits = |width: usize| size_of::<A>() <= WIDEST / width;
        match run.len {
            _ if !HOSTED => run.long(ends, merge),
            1 => run.singles(ends, merge),
            2..=4 if fits(2) => run.short::<2, _, _>(ends, merge),
            5..=8 if fits(4) => run.short::<4, _, _>(ends, merge),
            9..=16 if fits(8) => run.short::<8, _, _>(ends, merge),
            17..=32 if fits(16) => run.short::<16, _, _>(ends, merge),
            33..=64 if fits(32) => run.short::<32, _, _>(ends, merge),
            _ => run.long(ends, merge),
        };
    }

    #[inline(always)]
    fn long<A: Copy, B: Copy>(
        self,
        ends: &mut impl Ends<A, B>,
        merge: impl Fn(A, B) -> A + Copy,
    ) -> Option<()> {
        for (from, to) in self.pieces() {
            let (to, from) = ends.both(span(to, self.len), span(from, self.len))?;
            merge_all(to, from, merge);
        }
        Some(())
    }

    /// Pieces of `N` to `2·N` elements. Both halves are read before either is written, so the
    /// elements that they share are merged once.
    #[inline(always)]
    fn short<const N: usize, A: Copy, B: Copy>(
        self,
        ends: &mut impl Ends<A, B>,
        merge: impl Fn(A, B) -> A,
    ) -> Option<()> {
        for (from, to) in self.pieces() {
            let (to, from) = ends.both(span(to, self.len), span(from, self.len))?;
            let (first, last) = (*from.first_chunk::<N>()?, *from.last_chunk::<N>()?);
            let (head, tail) = (*to.first_chunk::<N>()?, *to.last_chunk::<N>()?);
            *to.first_chunk_mut::<N>()? = from_fn(|lane| merge(head[lane], first[lane]));
            *to.last_chunk_mut::<N>()? = from_fn(|lane| merge(tail[lane], last[lane]));
        }
        Some(())
    }

    /// Pieces of one element. Many that lie side by side are one loop over slices.
    #[inline(always)]
    fn singles<A: Copy, B: Copy>(
        self,
        ends: &mut impl Ends<A, B>,
        merge: impl Fn(A, B) -> A,
    ) -> Option<()> {
        let Loop { count, read, write } = self.walk;
        let covered = |first: usize, step: usize| match step {
            0 => span(first, 1),
            1 => span(first, count),
            _ => span(first.wrapping_sub(count).wrapping_add(1), count),
        };
        if !matches!((write, read), (1, BACK | 0) | (BACK | 0, 1)) {
            for (from, to) in self.pieces() {
                let ([to], &[from]) = ends.both(span(to, 1), span(from, 1))? else { return None };
                *to = merge(*to, from);
            }
            return Some(());
        }
        match ends.both(covered(self.to, write), covered(self.from, read))? {
            (to, &[from]) => to.iter_mut().for_each(|to| *to = merge(*to, from)),
            ([to], from) => *to = from.iter().fold(*to, |to, &from| merge(to, from)),
            (to, from) => {
                for (to, &from) in to.iter_mut().zip(from.iter().rev()) {
                    *to = merge(*to, from);
                }
            }
        }
        Some(())
    }
}

/// The most bytes in one of a short piece's two moves. Longer ones are quicker by `memcpy`.
const WIDEST: usize = 64;

/// As a function of its own, this knows that the slices are apart, so a copy becomes `memcpy`.
#[inline(never)]
pub(super) fn merge_all<A: Copy, B: Copy>(to: &mut [A], from: &[B], merge: impl Fn(A, B) -> A) {
    for (to, &from) in to.iter_mut().zip(from) {
        *to = merge(*to, from);
    }
}

/// The merge that overwrites.
#[inline(always)]
pub fn copy<T>(_: T, source: T) -> T {
    source
}

#[inline(always)]
fn span(start: usize, len: usize) -> Range<usize> {
    start..start.wrapping_add(len)
}

/// The destination and the source of a run: a pair of slices, or one slice that holds both.
pub trait Ends<A, B> {
    fn both(&mut self, to: Range<usize>, from: Range<usize>) -> Option<(&mut [A], &[B])>;
}

impl<A, B> Ends<A, B> for (&mut [A], &[B]) {
    #[inline(always)]
    fn both(&mut self, to: Range<usize>, from: Range<usize>) -> Option<(&mut [A], &[B])> {
        Some((self.0.get_mut(to)?, self.1.get(from)?))
    }
}

impl<A> Ends<A, A> for &mut [A] {
    #[inline(always)]
    fn both(&mut self, to: Range<usize>, from: Range<usize>) -> Option<(&mut [A], &[A])> {
        let [to, from] = self.get_disjoint_mut([to, from]).ok()?;
        Some((to, from))
    }
}
