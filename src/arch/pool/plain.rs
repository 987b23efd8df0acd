//! Folds of the two or four lanes of a word, with ordinary instructions.

use core::marker::PhantomData;

use super::folds::{Fold, inverse, larger, pinned};

/// Keeps each lane's maximum at the top of a register. What lies below it cannot change the winner.
#[derive(Clone, Copy)]
pub(super) struct WordMax<T>(PhantomData<T>);

macro_rules! word_max {
    ($($type:ident: $lanes:literal),*) => {$(
        impl Fold for WordMax<$type> {
            type Element = $type;
            type Piece = i32;
            /// The highest lane comes first.
            type State = [i32; $lanes];

            const START: [i32; $lanes] = [i32::MIN; $lanes];

            #[inline(always)]
            fn new(_: usize) -> Self {
                Self(PhantomData)
            }

            #[inline(always)]
            fn first(&mut self, tap: i32) -> Self::State {
                let mut best = Self::START;
                unrolled!(lane in $lanes => best[lane] = tap << (lane as u32 * $type::BITS));
                best
            }

            #[inline(always)]
            fn next(&mut self, mut best: Self::State, mut tap: i32) -> Self::State {
                unrolled!(lane in $lanes => {
                    tap = if lane > 0 { pinned(tap << $type::BITS) } else { tap };
                    best[lane] = larger(best[lane], tap);
                });
                best
            }

            #[inline(always)]
            fn output(&self, best: Self::State) -> i32 {
                let mut word = 0;
                unrolled!(lane in $lanes => {
                    word = word << $type::BITS | best[lane] as u32 >> (32 - $type::BITS)
                });
                word as i32
            }
        }
    )*};
}

word_max!(i8: 4, i16: 2);

/// Sums the four bytes of a word in two registers. It flips their signs to add 128 to each, so that
/// no sum borrows from its neighbour.
#[derive(Clone, Copy)]
pub(super) struct ByteMeans {
    inverse: u32,
    /// Rounds a sum times the inverse to its top byte, and takes the 128 off.
    offset: u32,
}

impl Fold for ByteMeans {
    type Element = i8;
    type Piece = u32;
    /// The sum of the words, and the sums of their odd bytes.
    type State = [u32; 2];

    const START: [u32; 2] = [0; 2];

    #[inline(always)]
    fn new(count: usize) -> Self {
        let inverse = inverse(count, 24);
        Self {
            inverse,
            offset: (1_u32 << 23).wrapping_sub((128 * count as u32).wrapping_mul(inverse)),
        }
    }

    #[inline(always)]
    fn next(&mut self, [all, odd]: [u32; 2], tap: u32) -> [u32; 2] {
        let tap = tap ^ 0x8080_8080;
        [all.wrapping_add(tap), odd + ((tap >> 8) & 0x00FF_00FF)]
    }

    #[inline(always)]
    fn output(&self, [all, odd]: [u32; 2]) -> u32 {
        let even = all.wrapping_sub(odd << 8);
        let mean = |sum: u32| sum.wrapping_mul(self.inverse).wrapping_add(self.offset) >> 24;
        mean(even & 0xFFFF)
            | mean(odd & 0xFFFF) << 8
            | mean(even >> 16) << 16
            | mean(odd >> 16) << 24
    }
}
