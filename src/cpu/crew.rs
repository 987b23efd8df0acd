//! Threads of a rayon pool that stay awake from one call to the next.
//!
//! Waking a thread takes as long as a small layer. A rayon scope would pay that on each call, and
//! wait for its threads even if nothing is left for them to do.

use core::any::Any;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::SeqCst;
use std::boxed::Box;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, RwLock};
use std::thread;
use std::time::{Duration, Instant};

use rayon_core::ThreadPool;

/// How long a thread waits awake: a helper for the next call, and the caller for the last parts.
const PATIENCE: Duration = Duration::from_micros(200);

/// How long a helper takes on further calls. Then the pool's other work gets a turn.
const STAY: Duration = Duration::from_millis(2);

/// A helper's part of a call. It returns whether the call had room for this helper.
type Work<'a> = &'a (dyn Fn() -> bool + Sync);

#[derive(Default)]
pub struct Crew {
    /// The call that is open. A helper holds the lock for as long as it works.
    work: RwLock<Option<Work<'static>>>,
    /// How many calls have been opened.
    calls: AtomicUsize,
    /// The helpers that have been sent for, and have not left.
    helpers: AtomicUsize,
    /// When it was last asked for.
    asked: Mutex<Option<Instant>>,
    /// What a helper panicked with, for the caller.
    panic: Mutex<Option<Box<dyn Any + Send>>>,
}

impl Crew {
    /// Notes a call that helpers could share. Returns whether some are awake, or else calls come so
    /// close together that they would stay awake.
    pub fn is_in_demand(&self) -> bool {
        let before = lock(&self.asked).replace(Instant::now());
        self.helpers.load(SeqCst) > 0 || before.is_some_and(|before| before.elapsed() < PATIENCE)
    }

    /// Runs `own` on this thread. Meanwhile each helper that is awake in time runs `work`. It sends
    /// to `pool` for as many as make `helpers`.
    pub fn run(
        self: &Arc<Self>,
        pool: Option<&ThreadPool>,
        helpers: usize,
        work: Work<'_>,
        own: &dyn Fn(),
    ) {
        let open = Open(self);
        // SAFETY: helpers use `work` only under the lock, and dropping `open` takes it back under
        // the lock before this function returns or unwinds.
        #[expect(unsafe_code, reason = "helpers outlive the call, so no scope can lend it to them")]
        let work = unsafe { core::mem::transmute::<Work<'_>, Work<'static>>(work) };
        *self.work.write().unwrap_or_else(PoisonError::into_inner) = Some(work);
        self.calls.fetch_add(1, SeqCst);
        for _ in self.helpers.fetch_max(helpers, SeqCst)..helpers {
            let crew = Arc::clone(self);
            match pool {
                Some(pool) => pool.spawn(move || crew.serve()),
                None => rayon_core::spawn(move || crew.serve()),
            }
        }
        own();
        drop(open);
        if let Some(panic) = lock(&self.panic).take() {
            resume_unwind(panic);
        }
    }

    /// Helps with each call until none comes, one has no room, or its stay is over. If the first has
    /// ended, the pool is busy or the calls are far apart, so it leaves at once.
    fn serve(&self) {
        let (arrival, mut seen) = (Instant::now(), self.calls.load(SeqCst));
        let mut stays = self.help().unwrap_or(false);
        loop {
            if !(stays && arrival.elapsed() < STAY && wait_for(|| self.calls.load(SeqCst) != seen))
            {
                self.helpers.fetch_sub(1, SeqCst);
                // A call that opened just now may have counted on this helper.
                if self.calls.load(SeqCst) == seen {
                    return;
                }
                self.helpers.fetch_add(1, SeqCst);
            }
            seen = self.calls.load(SeqCst);
            stays = self.help().unwrap_or(true);
        }
    }

    /// Does the work of the open call, if there is one, and returns whether that had room.
    fn help(&self) -> Option<bool> {
        let work = self.work.read().unwrap_or_else(PoisonError::into_inner);
        let had_room = catch_unwind(AssertUnwindSafe((*work)?));
        Some(had_room.map_err(|panic| *lock(&self.panic) = Some(panic)).unwrap_or(false))
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Closes a call when it is dropped, once no helper is at work.
struct Open<'a>(&'a Crew);

impl Drop for Open<'_> {
    fn drop(&mut self) {
        if !wait_for(|| self.0.work.try_write().map(|mut work| *work = None).is_ok()) {
            *self.0.work.write().unwrap_or_else(PoisonError::into_inner) = None;
        }
    }
}

/// Whether `ready` came true within [`PATIENCE`].
fn wait_for(ready: impl Fn() -> bool) -> bool {
    let start = Instant::now();
    while start.elapsed() < PATIENCE {
        for _ in 0..64 {
            if ready() {
                return true;
            }
            core::hint::spin_loop();
        }
        // The thread that it waits for may need this core.
        thread::yield_now();
    }
    false
}
