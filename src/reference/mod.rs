//! Each operation as the loops of its definition. No code here is shared with the kernels.

mod conv;
mod elementwise;
mod pad;
mod pool;

/// The back end to test against: it follows each operation's definition one element at a time.
///
/// It sums floats in `f64`, needs no scratch and never allocates. It is slow.
///
/// Packing is among the things that it checks, so it takes only plain weights. To test a
/// [`Packed`](crate::Packed) layer, give the weights that it was packed from to its plan.
#[derive(Clone, Copy, Debug, Default)]
pub struct Reference;

/// Every coordinate of `shape`, in row-major order.
fn coordinates<const R: usize>(shape: [usize; R]) -> impl Iterator<Item = [usize; R]> {
    let (mut next, mut done) = ([0; R], shape.contains(&0));
    core::iter::from_fn(
        #[inline]
        move || {
            let at = if done { return None } else { next };
            const_for!(back in 0..R => {
                let axis = R - 1 - back;
                next[axis] += 1;
                if next[axis] < shape[axis] {
                    return Some(at);
                }
                next[axis] = 0;
            });
            done = true;
            Some(at)
        },
    )
}

/// Where the element at coordinate `at` lies in a tensor of `shape`.
#[inline]
fn flat<const R: usize>(at: [usize; R], shape: [usize; R]) -> usize {
    let mut offset = 0;
    const_for!(axis in 0..R => { offset = offset * shape[axis] + at[axis] });
    offset
}
