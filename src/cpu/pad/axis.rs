//! Which inputs go to which outputs, by index and as runs.
//!
//! A slab of an axis is the whole of that axis, with all the axes inside it.

use super::run::{BACK, Run};
use crate::PadPlan;
use crate::arch::pool::Loop;
use crate::error::PadKind;
use crate::window::nonzero;

/// The input that output `index` of an axis is copied from. Constant padding has no `kind`.
#[inline(always)]
pub(super) fn source(
    kind: Option<PadKind>,
    size: usize,
    before: usize,
    index: usize,
) -> Option<usize> {
    let gap = match index.checked_sub(before) {
        Some(inside) if inside < size => return Some(inside),
        Some(past) => past - size,
        None => before - 1 - index,
    };
    let (depth, from_far_end) = match kind? {
        PadKind::Edge => (0, false),
        PadKind::Symmetric => (gap, false),
        PadKind::Reflect => (gap + 1, false),
        PadKind::Wrap => (gap % nonzero(size), true),
    };
    Some(if (index < before) == from_far_end { size - 1 - depth } else { depth })
}

#[derive(Clone, Copy, Default)]
pub(super) struct Axis {
    pub size: usize,
    pub before: usize,
    pub after: usize,
    pub input_step: usize,
    pub output_step: usize,
    /// The input indices `start..end` that [`copies`] is about: at first, all.
    pub start: usize,
    pub end: usize,
}

/// The axes of `plan`, in `room`. Unpadded neighbours become one axis.
#[inline]
pub(super) fn axes<'a, T, const R: usize>(
    plan: &PadPlan<T, R>,
    room: &'a mut [Axis; R],
) -> &'a mut [Axis] {
    let (mut first, mut input_step, mut output_step) = (R, 1, 1);
    const_for!(back in 0..R => {
        let index = R - 1 - back;
        let (size, before, padded) = (plan.input[index], plan.before[index], plan.output[index]);
        match room.get_mut(first) {
            Some(inner) if size == padded && (size == 1 || !inner.is_padded()) => {
                inner.size *= size;
                inner.end = inner.size;
            }
            _ => {
                first = first.wrapping_sub(1);
                let after = padded - size - before;
                if let Some(axis) = room.get_mut(first) {
                    *axis = Axis { size, before, after, input_step, output_step, start: 0, end: size };
                }
            }
        }
        (input_step, output_step) = (input_step * size, output_step * padded);
    });
    room.get_mut(first..).unwrap_or_default()
}

impl Axis {
    #[inline]
    pub(super) fn is_padded(&self) -> bool {
        self.before > 0 || self.after > 0
    }

    #[inline]
    pub(super) fn input_slab(&self) -> usize {
        self.size * self.input_step
    }

    #[inline]
    pub(super) fn output_slab(&self) -> usize {
        (self.before + self.size + self.after) * self.output_step
    }

    /// The run of indices from the input to the interior of the output.
    #[inline]
    fn interior(&self) -> Run {
        Run { from: 0, to: self.before, len: self.size, walk: Loop::ONCE }
    }

    /// The runs of indices from the input to the padding.
    #[inline(always)]
    pub(super) fn borders(&self, kind: PadKind) -> impl Iterator<Item = Run> {
        let Self { size, before, after, .. } = *self;
        let end = before + size;
        let sides = if kind == PadKind::Wrap { 4 } else { 2 };
        (0..sides).filter_map(move |side| {
            let (from, to, len, count, read) = match (kind, side) {
                (PadKind::Edge, 0) => (0, 0, 1, before, 0),
                (PadKind::Edge, _) => (size - 1, end, 1, after, 0),
                (PadKind::Reflect, 0) => (before, 0, 1, before, BACK),
                (PadKind::Reflect, _) => (size.wrapping_sub(2), end, 1, after, BACK),
                (PadKind::Symmetric, 0) => (before.wrapping_sub(1), 0, 1, before, BACK),
                (PadKind::Symmetric, _) => (size - 1, end, 1, after, BACK),
                // Whole rounds lie next to the interior, and a part of one beyond them.
                (PadKind::Wrap, 0) => {
                    (size - before % nonzero(size), 0, before % nonzero(size), 1, 0)
                }
                (PadKind::Wrap, 1) => (0, before % nonzero(size), size, before / nonzero(size), 0),
                (PadKind::Wrap, 2) => (0, end, size, after / nonzero(size), 0),
                (PadKind::Wrap, _) => {
                    (0, end + after - after % nonzero(size), after % nonzero(size), 1, 0)
                }
            };
            let walk = Loop { count, read, write: len };
            (len > 0 && count > 0).then_some(Run { from, to, len, walk })
        })
    }

    /// The part of a run of indices that reads `start..end`, with its source counted from `start`.
    #[inline(always)]
    fn clipped(&self, run: Run) -> Option<Run> {
        if run.walk.read == BACK {
            let from = run.from.min(self.end - 1).checked_sub(self.start)?;
            let skipped = run.from - self.start - from;
            let count = run.walk.count.saturating_sub(skipped).min(from + 1);
            (count > 0).then_some(Run {
                from,
                to: run.to + skipped,
                walk: Loop { count, ..run.walk },
                ..run
            })
        } else {
            let (start, end) = (run.from.max(self.start), self.end.min(run.from + run.len));
            let (from, to) = (start - self.start, run.to + (start - run.from));
            (start < end).then(|| Run { from, to, len: end - start, ..run })
        }
    }
}

/// Visits the runs from a part of the input to its copies in the output: in the interior, and with
/// a `kind` in the padding too. An element's copy in the interior comes first, flagged as such.
///
/// `slabs` leads to the slabs of the first axis. Runs cut across the part, so it must fit the cache.
pub(super) fn copies(
    axes: &[Axis],
    kind: Option<PadKind>,
    slabs: &Run,
    interior: bool,
    visit: &mut impl FnMut(&Run, bool),
) {
    let [axis, inner @ ..] = axes else { return visit(slabs, interior) };
    let (read, write) = (axis.input_step, axis.output_step);
    let contiguous =
        inner.iter().all(|axis| !axis.is_padded() && axis.end - axis.start == axis.size);
    let mut borders = kind.filter(|_| axis.is_padded()).map(|kind| axis.borders(kind));
    let mut next = Some((axis.interior(), interior));
    while let Some((indices, interior)) = next {
        if let Some(indices) = axis.clipped(indices) {
            let mut run = indices.scaled(read, write);
            run.from = run.from.wrapping_add(slabs.from);
            run.to += slabs.to;
            for run in run.repeated(slabs.walk) {
                if contiguous {
                    visit(&run, interior);
                } else {
                    let walk = Loop { count: indices.len, read, write };
                    for slabs in (Run { walk, ..run }).repeated(run.walk) {
                        copies(inner, kind, &slabs, interior, visit);
                    }
                }
            }
        }
        next = borders.as_mut().and_then(Iterator::next).map(|run| (run, false));
    }
}
