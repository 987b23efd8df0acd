//! Runs a transform along one dim of a dense buffer.
//!
//! Tiles lie in a buffer as `[outer][element][inner]`, and their components as
//! `[component][outer][tile][inner]`.

use super::super::nest::Side;
use super::{floats, integers};
use crate::arch::{Rows, Simd, Stretch, Word};
use crate::window::nonzero;

pub const POINTS: usize = 6;

/// `count` tiles of `size` elements, each `advance` after the last, in `period` interleaved sets.
#[derive(Clone, Copy)]
pub struct Tiles {
    pub count: usize,
    pub size: usize,
    pub advance: usize,
    pub period: usize,
}

impl Tiles {
    /// The elements that they cover.
    pub fn len(&self) -> usize {
        (self.count.saturating_sub(1) * self.advance + self.size) * self.period
    }

    /// The rows of the elements and of the components, for `outer` turns.
    fn rows(&self, outer: usize, inner: usize) -> Rows {
        // Interleaved tiles lie side by side, so they count as part of a row.
        let len = self.period * inner;
        Rows {
            outer: Stretch { count: outer, steps: [self.len() * inner, self.count * len] },
            sets: Stretch { count: self.count, steps: [self.advance * len, len] },
            steps: [len, outer * self.count * len],
            len,
        }
    }
}

/// Runs a transform that is sure to be inlined, which a function passed by name is not.
macro_rules! run {
    ($rows:ident, $($argument:ident),*: $floats:ident<$in:tt, $out:tt>, $integers:ident) => {
        if const { FLOAT } {
            $rows.transform::<floats::$floats, $in, $out>($($argument),*)
        } else {
            $rows.combine::<_, _, $in, $out>($($argument,)* #[inline(always)] |values| integers::$integers(values))
        }
    };
}

type Spread = fn(Simd, Side, Tiles, usize, &[Word], &mut [Word]) -> Option<usize>;
type Gather = fn(Simd, Tiles, usize, &[Word], &mut [Word]) -> Option<usize>;

/// The transforms of one kind of number. They are not generic, so they are compiled with this crate.
pub struct Transforms {
    pub spread: Spread,
    pub gather: Gather,
}

pub static FLOATS: Transforms = Transforms { spread: spread::<true>, gather: gather::<true> };
pub static INTEGERS: Transforms = Transforms { spread: spread::<false>, gather: gather::<false> };

/// Transforms the tiles of inputs or taps in `from` into components, and returns their length.
fn spread<const FLOAT: bool>(
    simd: Simd,
    side: Side,
    tiles: Tiles,
    inner: usize,
    from: &[Word],
    to: &mut [Word],
) -> Option<usize> {
    let rows = tiles.rows(from.len() / nonzero(tiles.len() * inner), inner);
    match (side, tiles.size) {
        (Side::Input, _) => run!(rows, simd, from, to: Inputs<POINTS, POINTS>, inputs),
        (_, 2) => run!(rows, simd, from, to: Taps<2, POINTS>, taps),
        (_, 3) => run!(rows, simd, from, to: Taps<3, POINTS>, taps),
        (_, 4) => run!(rows, simd, from, to: Taps<4, POINTS>, taps),
        _ => run!(rows, simd, from, to: Taps<5, POINTS>, taps),
    }?;
    Some(POINTS * rows.steps[1])
}

/// Transforms the components in `from` into tiles of outputs, and returns their length.
fn gather<const FLOAT: bool>(
    simd: Simd,
    tiles: Tiles,
    inner: usize,
    from: &[Word],
    to: &mut [Word],
) -> Option<usize> {
    let mut rows =
        tiles.rows(from.len() / nonzero(POINTS * tiles.count * tiles.period * inner), inner);
    for steps in [&mut rows.outer.steps, &mut rows.sets.steps, &mut rows.steps] {
        steps.reverse();
    }
    match tiles.size {
        2 => run!(rows, simd, from, to: Outputs<POINTS, 2>, outputs),
        3 => run!(rows, simd, from, to: Outputs<POINTS, 3>, outputs),
        4 => run!(rows, simd, from, to: Outputs<POINTS, 4>, outputs),
        _ => run!(rows, simd, from, to: Outputs<POINTS, 5>, outputs),
    }?;
    Some(rows.outer.count * rows.outer.steps[1])
}
