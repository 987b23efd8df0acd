//! The offsets of a patch's taps, as a table, so that a kernel has one loop whatever the rank.

use core::hint::cold_path;

use heapless::Vec;

use super::loops::{Loop, count, locate};
use crate::arch::HOSTED;
use crate::window::nonzero;

const CAPACITY: usize = if HOSTED { 64 } else { 9 };

/// Room for the table of a [`Taps`].
pub(super) struct Table(Vec<usize, CAPACITY>);

/// The distance of each tap from the first, in row-major order.
#[derive(Clone, Copy)]
pub(super) struct Taps<'a> {
    table: &'a [usize],
    groups: Option<&'a Groups<'a>>,
}

/// How a window too large for the table is visited: in groups, each of which is the table, or the
/// start of it, from another base.
pub(super) struct Groups<'a> {
    count: usize,
    /// The innermost loop that the table does not hold whole, and how many of its steps it holds.
    cut: &'a Loop,
    held: usize,
    /// The loops outside `cut`.
    outer: &'a [Loop],
}

impl Table {
    #[inline]
    pub fn new() -> Self {
        Self(Vec::new())
    }

    /// Lists the steps of `loops`. It keeps their `groups` too, if they need any.
    #[inline(never)]
    pub fn fill<'a>(
        &'a mut self,
        loops: &'a [Loop],
        groups: &'a mut Option<Groups<'a>>,
    ) -> Taps<'a> {
        let (mut len, mut rest) = (1, loops);
        // The table has room for every `push`.
        self.0.clear();
        _ = self.0.push(0);
        while let [outer @ .., cut] = rest
            && groups.is_none()
        {
            let mut held = cut.count;
            if held > CAPACITY || held * len > CAPACITY {
                held = nonzero(CAPACITY / nonzero(len));
                let count = count(outer) * cut.count.div_ceil(held);
                *groups = Some(Groups { count, cut, held, outer });
            }
            for at in len..len * held {
                let earlier = self.0.get(at - len).copied().unwrap_or_default();
                _ = self.0.push(earlier + cut.read);
            }
            (len, rest) = (len * held, outer);
        }
        Taps { table: &self.0, groups: groups.as_ref() }
    }
}

/// The taps of a block, in a loop or unrolled.
pub(super) trait Later: Copy {
    const UNROLLED: bool;

    /// Calls `visit` with each distance but the first, which is 0, until it fails.
    fn each_later(self, visit: impl FnMut(usize) -> Option<()>) -> Option<()>;
}

impl<const N: usize> Later for [usize; N] {
    const UNROLLED: bool = true;

    #[inline(always)]
    fn each_later(self, mut visit: impl FnMut(usize) -> Option<()>) -> Option<()> {
        // The compiler would unroll a loop only after it has looked for vectors.
        macro_rules! unrolled {
            ($($tap:literal)*) => {$(if const { $tap < N } { visit(*self.get($tap)?)? })*};
        }
        const { assert!(N <= 9) };
        unrolled!(1 2 3 4 5 6 7 8);
        Some(())
    }
}

impl Later for Taps<'_> {
    const UNROLLED: bool = false;

    #[inline(always)]
    fn each_later(self, mut visit: impl FnMut(usize) -> Option<()>) -> Option<()> {
        for &tap in self.table.get(1..).unwrap_or_default() {
            visit(tap)?;
        }
        if self.groups.is_some() {
            cold_path();
            self.each_from_group(1, visit)?;
        }
        Some(())
    }
}

impl Taps<'_> {
    #[inline(always)]
    pub fn first<const N: usize>(self) -> Option<[usize; N]> {
        self.table.first_chunk().copied()
    }

    /// Calls `visit` with each distance, until it fails.
    #[inline(always)]
    pub fn each(self, visit: impl FnMut(usize) -> Option<()>) -> Option<()> {
        self.each_from_group(0, visit)
    }

    #[inline(always)]
    fn each_from_group(
        self,
        first: usize,
        mut visit: impl FnMut(usize) -> Option<()>,
    ) -> Option<()> {
        for group in first..self.groups.map_or(1, |groups| groups.count) {
            let (base, len) = match self.groups {
                Some(groups) => groups.locate(group, self.table.len()),
                None => (0, self.table.len()),
            };
            for &tap in self.table.get(..len)? {
                visit(base + tap)?;
            }
        }
        Some(())
    }
}

impl Groups<'_> {
    /// The base of `group`, and how much of a table of `len` entries it has.
    #[cold]
    #[inline(never)]
    fn locate(&self, group: usize, len: usize) -> (usize, usize) {
        let held = nonzero(self.held);
        let per_cut = nonzero(self.cut.count.div_ceil(held));
        let ([base, _], step) = (locate(self.outer, group / per_cut), group % per_cut * held);
        (base + step * self.cut.read, len / held * held.min(self.cut.count - step))
    }
}
