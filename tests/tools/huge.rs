//! Tensors too large for the reference. Their rows repeat, so their results do.

/// The rows that repeat. It is a prime, so an offset that wraps at a power of two reads other values.
pub const PERIOD: usize = 251;

/// `small` is the result for three periods, and `huge` for more: the middle one must repeat.
#[track_caller]
pub fn assert_repeats(huge: &[i8], small: &[i8], period: usize) {
    let (head, rest) = small.split_at(period);
    let (middle, tail) = rest.split_at(period);
    assert!(huge.starts_with(head) && huge.ends_with(tail), "an end is wrong");
    let inner = &huge[period..huge.len() - tail.len()];
    assert_eq!(inner.chunks(period).position(|chunk| chunk != middle), None, "a period is wrong");
}
