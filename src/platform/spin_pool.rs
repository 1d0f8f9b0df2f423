//! Keeps a few of rayon's threads awake from one operation to the next.
//!
//! Waking a thread takes longer than many operations do. So a helper stays for a moment after its job,
//! and takes the next one from the same caller. Meanwhile it serves the pool's other tasks, and then it
//! goes back to the pool, where it sleeps.

use std::{
    any::Any,
    cell::Cell,
    panic::{AssertUnwindSafe, catch_unwind, resume_unwind},
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use parking_lot::{Mutex, RwLock};

use super::{clock::Instant, process::Process, threads};

const LINGER: Duration = Duration::from_micros(500);

type Job<'a> = &'a (dyn Fn() + Sync);

#[derive(Default)]
struct SpinPool {
    /// Helpers hold this for reading while they work.
    job: RwLock<Option<Job<'static>>>,
    /// How many more may join it.
    free_slots: AtomicUsize,
    /// Those that are spawned, and have not left.
    helpers: AtomicUsize,
    panic: Mutex<Option<Box<dyn Any + Send>>>,
    process: Process,
}

/// Runs `job` on this thread and on up to `threads - 1` others, and returns when all have ended. It
/// waits for no thread that has not begun.
pub(crate) fn run(threads: usize, job: Job<'_>) {
    thread_local!(static POOL: Cell<Option<Arc<SpinPool>>> = const { Cell::new(None) });
    if threads == 1 {
        return job();
    }
    let kept = POOL.try_with(Cell::take).ok().flatten();
    let pool = kept.filter(|pool| pool.process.is_current()).unwrap_or_default();
    {
        let _guard = JobGuard(&pool);
        // SAFETY: helpers use the job only under the read lock, and the guard takes it back under
        // the write lock before this block is left, also by a panic.
        pool.post(Some(unsafe { std::mem::transmute::<Job<'_>, Job<'static>>(job) }), threads - 1);
        for _ in pool.helpers.fetch_max(threads - 1, Relaxed)..threads - 1 {
            let pool = pool.clone();
            let caller = std::thread::current().id();
            threads::offer(move || {
                // A caller within the pool may come upon its own call for help.
                if std::thread::current().id() != caller {
                    pool.help();
                }
                pool.helpers.fetch_sub(1, Relaxed);
            });
        }
        job();
    }
    if let Some(panic) = pool.panic.lock().take() {
        resume_unwind(panic);
    }
    // It fails only while this thread is ending.
    let _ = POOL.try_with(|own| own.set(Some(pool)));
}

/// Takes the job back, and waits for the helpers that are in it.
struct JobGuard<'a>(&'a SpinPool);

impl Drop for JobGuard<'_> {
    fn drop(&mut self) {
        self.0.free_slots.store(0, Relaxed);
        self.0.post(None, 0);
    }
}

impl SpinPool {
    fn post(&self, job: Option<Job<'static>>, free_slots: usize) {
        // To block at once would put this thread to sleep for the last moments of a helper's task.
        let start = Instant::now();
        while self.job.is_locked() && start.elapsed() < LINGER {
            std::hint::spin_loop();
        }
        *self.job.write() = job;
        self.free_slots.store(free_slots, Relaxed);
    }

    fn help(&self) {
        let mut last_job = Instant::now();
        let mut spins = 0u32;
        while last_job.elapsed() < LINGER {
            if self.free_slots.load(Relaxed) > 0
                && let Some(guard) = self.job.try_read()
                && let Some(job) = *guard
                && self
                    .free_slots
                    .fetch_update(Relaxed, Relaxed, |free_slots| free_slots.checked_sub(1))
                    .is_ok()
            {
                if let Err(panic) = catch_unwind(AssertUnwindSafe(job)) {
                    *self.panic.lock() = Some(panic);
                }
                last_job = Instant::now();
            }
            spins = spins.wrapping_add(1);
            if spins.is_multiple_of(64) {
                rayon::yield_now();
                std::thread::yield_now();
            }
        }
    }
}
