//! What the drivers ask of a back end: an instruction set, scratch, and perhaps more threads.
//!
//! A driver cuts only the tensor that it writes, never a sum, and only where the cut changes the
//! order of no sum. So results do not depend on the threads.

use core::iter;
use core::ops::Range;

use super::Cpu;
use super::scratch::Scratch;
use crate::arch::Simd;
use crate::error::Error;
use crate::window::nonzero;

/// Finer ranges than this many for each thread would not even out the threads' shares any further.
pub const FINEST: usize = 16;

/// The threads that run a call. The provided methods are those of the calling thread alone.
pub trait Workers {
    fn simd(&self) -> Simd;

    /// The calling thread's scratch, if it has the `needed` bytes that the plan reported.
    fn scratch(&mut self, needed: usize) -> Result<Scratch<'_>, Error>;

    /// The first `bytes` of the scratch, and a back end that works in the rest.
    #[inline(always)]
    fn lend(&mut self, _bytes: usize) -> Option<(&mut [u8], Cpu<'_>)> {
        None
    }

    /// How many threads repay work that would take a fast core about `nanos` nanoseconds.
    #[inline(always)]
    fn threads(&self, _nanos: impl FnOnce() -> usize) -> usize {
        1
    }

    /// Does `work` on each of `parts`, on at most `threads` threads with `scratch` bytes each.
    /// Returns `None` if any part did.
    fn run<P: Send>(
        &mut self,
        _threads: usize,
        scratch: usize,
        mut parts: impl Iterator<Item = P>,
        work: impl Fn(P, Scratch<'_>) -> Option<()> + Sync,
    ) -> Option<()> {
        parts.try_for_each(|part| work(part, self.scratch(scratch).ok()?))
    }

    /// Does `work` on chunks that cover `output`, each with its offset. `cut` is as in [`ranges`].
    #[inline(always)]
    fn chunks<U: Send>(
        &mut self,
        threads: usize,
        mut output: &mut [U],
        cut: impl Fn(usize) -> usize,
        work: impl Fn(usize, &mut [U]) + Sync,
    ) {
        if threads <= 1 {
            return work(0, output);
        }
        let chunks = ranges(output.len(), threads, FINEST, cut)
            .map_while(move |range| Some((range.start, output.split_off_mut(..range.len())?)));
        self.run(threads, 0, chunks, |(start, chunk), _| {
            work(start, chunk);
            Some(())
        });
    }
}

/// Cuts `0..len` into a share for each of `threads` threads, and each share into ranges that halve,
/// down to the share over `fineness`. So the threads finish together even if one starts late.
///
/// `cut` rounds an index down to where a range may start.
pub fn ranges(
    len: usize,
    threads: usize,
    fineness: usize,
    cut: impl Fn(usize) -> usize,
) -> impl Iterator<Item = Range<usize>> {
    let (mut start, mut goal, share) = (0, 0, nonzero(len.div_ceil(threads)));
    iter::from_fn(move || {
        while goal < len {
            let left = share - goal % share;
            goal += if left / 2 < share.div_ceil(fineness) { left } else { left / 2 };
            let end = if goal < len { cut(goal) } else { len };
            if end > start {
                return Some(core::mem::replace(&mut start, end)..end);
            }
        }
        None
    })
}

/// The nanoseconds in which a fast core reads or writes `len` elements that are in its caches.
#[inline(always)]
pub fn nanos_to_move<T>(len: usize) -> usize {
    len.saturating_mul(size_of::<T>()) / 32
}
