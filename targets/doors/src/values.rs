//! What the models' files and the program have in common.

pub const FILTER_SCALE: f32 = 0.01;
pub const BORDER: [[isize; 2]; 4] = [[0, 0], [1, 2], [2, 1], [0, 0]];

/// A weight or an input, in `-16..16`.
pub const fn value(index: usize) -> i8 {
    ((index as u32).wrapping_mul(0x9E37_79B9) >> 24) as i8 >> 3
}
