//! The back end that shares a call among the threads of a rayon pool.

use core::fmt;
use core::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::vec;
use std::vec::Vec;

use rayon_core::ThreadPool;

use super::crew::Crew;
use super::scratch::Scratch;
use super::workers::Workers;
use crate::arch::{Isa, Simd};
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
/// use stridewise::{Conv, Layout, Padding, Threads, View, ViewMut, Weights};
///
/// let conv = Conv::new([1, 64, 64, 32], Layout::NHWC, [32, 1, 1, 32], Layout::OHWI);
/// let plan = conv.padding(Padding::Same).try_plan::<f32>()?;
/// let (input, filter) = (vec![1.0; plan.input_len()], vec![0.5; plan.filter_len()]);
/// let mut output = vec![0.0; plan.output_len()];
///
/// plan.forward(
///     &mut Threads::new(),
///     View::new(&input, plan.input_shape()),
///     Weights::new(View::new(&filter, plan.filter_shape()), None),
///     ViewMut::new(&mut output, plan.output_shape()),
/// )?;
/// assert!(output.iter().all(|&sum| sum == 16.0));
/// # Ok::<(), stridewise::Error>(())
/// ```
pub struct Threads<'p> {
    pool: Option<&'p ThreadPool>,
    scratch: Vec<u8>,
    simd: Simd,
    splits: u64,
    crew: Arc<Crew>,
}

impl<'p> Threads<'p> {
    /// A back end on the pool that each call is made in, or else on rayon's global pool.
    pub fn new() -> Self {
        let simd = super::Cpu::new(&mut []).simd;
        Self { pool: None, scratch: Vec::new(), simd, splits: 0, crew: Arc::default() }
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
        let nanos = nanos();
        if nanos < 2 * LEAST_SHARE || !self.crew.is_in_demand() && nanos < LEAST_TO_WAKE {
            return 1;
        }
        let available =
            self.pool.map_or_else(rayon_core::current_num_threads, ThreadPool::current_num_threads);
        available.min(nanos / LEAST_SHARE)
    }

    fn run<P: Send>(
        &mut self,
        threads: usize,
        scratch: usize,
        parts: impl Iterator<Item = P>,
        work: impl Fn(P, Scratch<'_>) -> Option<()> + Sync,
    ) -> Option<()> {
        let parts: Vec<_> = parts.map(|part| Mutex::new(Some(part))).collect();
        let (threads, scratch) = (nonzero(threads.min(parts.len())), nonzero(scratch));
        self.grow(threads * scratch);
        let scratches: Vec<_> =
            self.scratch.chunks_mut(scratch).take(threads).map(Mutex::new).collect();

        // A thread starts on its own share, which its cache is the likeliest to hold from the call
        // before. Then it takes what is left of the others', from their ends.
        let (seated, failed) = (AtomicUsize::new(1), AtomicBool::new(false));
        let sit = |seat: usize| {
            let Some(Ok(mut scratch)) = scratches.get(seat).map(Mutex::lock) else { return false };
            let (before, own) = parts.split_at(seat * parts.len() / threads);
            let take = |part: &Mutex<Option<P>>| part.lock().ok()?.take();
            let others = own.iter().chain(before).rev().filter_map(take);
            for part in own.iter().take(parts.len().div_ceil(threads)).map_while(take).chain(others)
            {
                if work(part, Scratch::new(&mut scratch)).is_none() {
                    failed.store(true, Ordering::Relaxed);
                }
            }
            true
        };
        if threads > 1 {
            self.splits += 1;
            self.crew.run(
                self.pool,
                threads - 1,
                &|| sit(seated.fetch_add(1, Ordering::Relaxed)),
                || _ = sit(0),
            );
        } else {
            sit(0);
        }
        (!failed.into_inner()).then_some(())
    }
}
