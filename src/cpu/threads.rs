//! The back end that shares a call among the threads of a rayon pool.

use core::fmt;
use core::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::thread::{self, ThreadId};
use std::vec;
use std::vec::Vec;

use rayon_core::ThreadPool;

use super::crew::Crew;
use super::scratch::Scratch;
use super::workers::Workers;
use crate::arch::{Isa, Simd, WIDER};
use crate::error::Error;
use crate::window::nonzero;

/// The least work that repays a thread that is awake, in nanoseconds.
const LEAST_SHARE: usize = 3_000;

/// The least call that repays waking threads by itself.
const LEAST_TO_WAKE: usize = 50_000;

/// The back end that runs the kernels of [`Cpu`](crate::Cpu) on the threads of a
/// [rayon](https://docs.rs/rayon) pool. It needs the `std` feature.
///
/// Results have the same bits as those of `Cpu` on the same instruction set, whatever the number of
/// threads, and weights that either packs serve both. It allocates and grows its own scratch, so
/// keep one for many calls.
///
/// A call uses at most as many threads as the pool has, and the calling thread is one of them. The
/// others then wait 200 µs for the next call, so the small layers of a network are shared too. They
/// go back to the pool at least every 2 ms, once their call has ended. A small layer on its own never
/// touches the pool, and no call waits for a pool that is busy.
///
/// ```
/// use stridewise::{Conv, Layout, Padding, Threads};
///
/// let conv = Conv::new([1, 64, 64, 32], Layout::NHWC, [32, 1, 1, 32], Layout::OHWI);
/// let plan = conv.padding(Padding::Same).try_plan::<f32>()?;
/// let (input, filter) = (vec![1.0; plan.input_len()], vec![0.5; plan.filter_len()]);
/// let mut output = vec![0.0; plan.output_len()];
///
/// plan.forward(&mut Threads::new(), &input, plan.weights(&filter, None), &mut output)?;
/// assert!(output.iter().all(|&sum| sum == 16.0));
/// # Ok::<(), stridewise::Error>(())
/// ```
pub struct Threads<'p> {
    pool: Option<&'p ThreadPool>,
    scratch: Vec<u8>,
    simd: Simd,
    splits: u64,
    crew: Arc<Crew>,
    /// The thread in whose pool `crew` works, unless that is `pool` or the global one.
    host: Option<ThreadId>,
}

impl<'p> Threads<'p> {
    /// A back end on the pool that each call is made in, or else on rayon's global pool.
    pub fn new() -> Self {
        let simd = super::Cpu::new(&mut []).simd;
        Self { pool: None, scratch: Vec::new(), simd, splits: 0, crew: Arc::default(), host: None }
    }

    /// A back end on `pool`, which is a `rayon::ThreadPool`.
    pub fn in_pool(pool: &'p ThreadPool) -> Self {
        Self { pool: Some(pool), ..Self::new() }
    }

    /// Uses no instruction set later than `limit`.
    #[must_use]
    pub fn limit_isa(self, limit: Isa) -> Self {
        Self { simd: Simd::up_to(limit), ..self }
    }

    /// The instruction set in use.
    pub fn isa(&self) -> Isa {
        self.simd.isa()
    }

    /// How many times it has split work among threads. A call that leaves this number as it was has
    /// run on the calling thread alone.
    pub fn splits(&self) -> u64 {
        self.splits
    }

    fn grow(&mut self, len: usize) {
        if self.scratch.len() < len {
            self.scratch = vec![0; len];
        }
    }

    /// Leaves the crew behind if it may be another pool's. Rayon does not say which pool a call is
    /// made in, but a thread never changes its pool.
    fn follow_caller(&mut self) {
        let is_guest = self.pool.is_none() && rayon_core::current_thread_index().is_some();
        let host = is_guest.then(|| thread::current().id());
        if host != self.host {
            (self.host, self.crew) = (host, Arc::default());
        }
    }

    /// [`Workers::run`], compiled once for each type of part.
    #[inline(never)]
    fn run_parts<P: Send>(
        &mut self,
        threads: usize,
        scratch: usize,
        parts: &mut dyn Iterator<Item = P>,
        work: &(dyn Fn(P, Scratch<'_>) -> Option<()> + Sync),
    ) -> Option<()> {
        let parts: Vec<_> = parts.map(|part| Mutex::new(Some(part))).collect();
        let failed = AtomicBool::new(false);
        self.share(threads, scratch, parts.len(), &|index, scratch| {
            let part = parts.get(index)?.lock().ok()?.take()?;
            if work(part, scratch).is_none() {
                failed.store(true, Ordering::Relaxed);
            }
            Some(())
        });
        (!failed.into_inner()).then_some(())
    }

    /// Has threads `take` each index below `parts`. That returns `None` if another thread was first.
    fn share(
        &mut self,
        threads: usize,
        scratch: usize,
        parts: usize,
        take: &(dyn Fn(usize, Scratch<'_>) -> Option<()> + Sync),
    ) {
        let (threads, scratch) = (nonzero(threads.min(parts)), nonzero(scratch));
        self.grow(threads * scratch);
        self.follow_caller();
        let scratches: Vec<_> =
            self.scratch.chunks_mut(scratch).take(threads).map(Mutex::new).collect();

        // A thread starts on its own share, which its cache is the likeliest to hold from the call
        // before. Then it takes what is left of the others', from their ends.
        let sit = |seat: usize| {
            let Some(Ok(mut scratch)) = scratches.get(seat).map(Mutex::lock) else { return false };
            let mut take = |index| take(index, Scratch::new(&mut scratch));
            let first = seat * parts / threads;
            (first..parts).take(parts.div_ceil(threads)).try_for_each(&mut take);
            for index in (first..parts).chain(0..first).rev() {
                take(index);
            }
            true
        };
        if threads > 1 {
            self.splits += 1;
            let seated = AtomicUsize::new(1);
            let help = || sit(seated.fetch_add(1, Ordering::Relaxed));
            self.crew.run(self.pool, threads - 1, &help, &|| _ = sit(0));
        } else {
            sit(0);
        }
    }
}

impl Default for Threads<'_> {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Threads<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Threads");
        fields.field("pool", &self.pool).field("isa", &self.isa()).finish_non_exhaustive()
    }
}

impl Workers for Threads<'_> {
    #[inline]
    fn simd(&self) -> Simd {
        self.simd
    }

    #[inline]
    fn scratch(&mut self, needed: usize) -> Result<Scratch<'_>, Error> {
        self.grow(needed);
        Ok(Scratch::new(&mut self.scratch))
    }

    #[inline]
    fn threads(&self, nanos: impl FnOnce() -> usize) -> usize {
        // Cores with AVX-512 take half as long over a small layer as the estimates say.
        let (nanos, least) = (nanos(), LEAST_SHARE << u8::from(self.simd.vectors() >= WIDER));
        if nanos < 2 * least || !self.crew.is_in_demand() && nanos < LEAST_TO_WAKE {
            return 1;
        }
        let available =
            self.pool.map_or_else(rayon_core::current_num_threads, ThreadPool::current_num_threads);
        available.min(nanos / least)
    }

    #[inline(always)]
    fn run<P: Send>(
        &mut self,
        threads: usize,
        scratch: usize,
        mut parts: impl Iterator<Item = P>,
        work: impl Fn(P, Scratch<'_>) -> Option<()> + Sync,
    ) -> Option<()> {
        self.run_parts(threads, scratch, &mut parts, &work)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::{Barrier, Condvar};
    use std::time::Duration;

    use rayon_core::ThreadPoolBuilder;

    use super::*;

    #[test]
    fn a_back_end_that_moves_to_another_pool_gets_helpers_there() {
        let [old, new] =
            [2, 2].map(|size| ThreadPoolBuilder::new().num_threads(size).build().unwrap());
        let (threads, both) = (Mutex::new(Threads::new()), Barrier::new(2));
        let outcomes = old.broadcast(|thread| {
            both.wait();
            let met = (thread.index() == 0).then(|| {
                // The other thread is held up, so the helper that this sends for never arrives.
                let threads = &mut *threads.lock().unwrap();
                threads.run(2, 0, 0..2, |_, _| Some(()));
                // To install from this thread would let it be that helper while it waits.
                let moved = || new.install(|| meet_in(&new, threads));
                thread::scope(|scope| scope.spawn(moved).join().unwrap())
            });
            both.wait();
            met
        });
        assert_eq!(outcomes, [Some(Some(())), None]);
    }

    /// Makes a call whose two parts wait for each other, on threads of `pool`.
    fn meet_in(pool: &ThreadPool, threads: &mut Threads) -> Option<()> {
        let (arrived, arrival) = (Mutex::new(0), Condvar::new());
        threads.run(2, 0, 0..2, |_, _| {
            let mut count = arrived.lock().unwrap();
            *count += 1;
            arrival.notify_all();
            let waited =
                arrival.wait_timeout_while(count, Duration::from_secs(20), |count| *count < 2);
            pool.current_thread_index().filter(|_| !waited.unwrap().1.timed_out()).map(drop)
        })
    }
}
