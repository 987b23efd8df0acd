//! A copy along two loops that checks its bounds once, for cores with no vector registers.

use super::{Disjoint, Stretch, opaque};

/// Sets `to[b] = convert(from[a])` at each place `[a, b]` of `lines` of `rows`, from `at` on. Steps
/// wrap, so they may be negative.
#[inline(always)]
pub fn copy<S: Copy, D>(
    (from, to): (&[S], &mut Disjoint<'_, D>),
    at: [usize; 2],
    [lines, rows]: [Stretch; 2],
    convert: impl Fn(S) -> D,
) -> Option<()> {
    for (side, len) in [from.len(), to.len()].into_iter().enumerate() {
        Stretch::check(&[lines, rows], side, at[side], len)?;
    }
    let mut line = (from.as_ptr().wrapping_add(at[0]), to.start().wrapping_add(at[1]));
    for _ in 0..lines.count {
        let (mut from, mut to) = line;
        for _ in 0..rows.count {
            // SAFETY: the corners are within both buffers, and this place is between them.
            unsafe { to.write(convert(from.read())) };
            (from, to) = (from.wrapping_add(rows.steps[0]), to.wrapping_add(rows.steps[1]));
        }
        line = (opaque(line.0.wrapping_add(lines.steps[0])), line.1.wrapping_add(lines.steps[1]));
    }
    Some(())
}
