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
    time::{Duration, Instant},
};

use parking_lot::{Mutex, RwLock};

const LINGER: Duration = Duration::from_micros(500);

type Job<'a> = &'a (dyn Fn() + Sync);

#[derive(Default)]
struct Crew {
    /// Helpers hold this for reading while they work.
    job: RwLock<Option<Job<'static>>>,
    /// How many more may join it.
    seats: AtomicUsize,
    /// Those that are spawned, and have not left.
    helpers: AtomicUsize,
    panic: Mutex<Option<Box<dyn Any + Send>>>,
}

/// Runs `job` on this thread and on up to `threads - 1` others, and returns when all have ended. It
/// waits for no thread that has not begun.
pub(super) fn run(threads: usize, job: Job<'_>) {
    thread_local!(static CREW: Cell<Option<Arc<Crew>>> = const { Cell::new(None) });
    if threads == 1 {
        return job();
    }
    let crew = CREW.try_with(Cell::take).ok().flatten().unwrap_or_default();
    {
        let _withdrawal = Withdrawal(&crew);
        // SAFETY: helpers use the job only under the read lock, and the withdrawal takes it back under
        // the write lock before this block is left, also by a panic.
        crew.post(Some(unsafe { std::mem::transmute::<Job<'_>, Job<'static>>(job) }), threads - 1);
        for _ in crew.helpers.fetch_max(threads - 1, Relaxed)..threads - 1 {
            let (crew, caller) = (crew.clone(), std::thread::current().id());
            rayon::spawn(move || {
                // A caller within the pool may come upon its own call for help.
                if std::thread::current().id() != caller {
                    crew.help();
                }
                crew.helpers.fetch_sub(1, Relaxed);
            });
        }
        job();
    }
    if let Some(panic) = crew.panic.lock().take() {
        resume_unwind(panic);
    }
    // It fails only while this thread is ending.
    let _ = CREW.try_with(|own| own.set(Some(crew)));
}

struct Withdrawal<'a>(&'a Crew);

impl Drop for Withdrawal<'_> {
    fn drop(&mut self) {
        self.0.seats.store(0, Relaxed);
        self.0.post(None, 0);
    }
}

impl Crew {
    fn post(&self, job: Option<Job<'static>>, seats: usize) {
        // To block at once would put this thread to sleep for the last moments of a helper's task.
        let start = Instant::now();
        while self.job.is_locked() && start.elapsed() < LINGER {
            std::hint::spin_loop();
        }
        *self.job.write() = job;
        self.seats.store(seats, Relaxed);
    }

    fn help(&self) {
        let (mut last_job, mut turns) = (Instant::now(), 0u32);
        while last_job.elapsed() < LINGER {
            if self.seats.load(Relaxed) > 0
                && let Some(guard) = self.job.try_read()
                && let Some(job) = *guard
                && self.seats.fetch_update(Relaxed, Relaxed, |seats| seats.checked_sub(1)).is_ok()
            {
                if let Err(panic) = catch_unwind(AssertUnwindSafe(job)) {
                    *self.panic.lock() = Some(panic);
                }
                last_job = Instant::now();
            }
            turns = turns.wrapping_add(1);
            if turns.is_multiple_of(64) {
                rayon::yield_now();
                std::thread::yield_now();
            }
        }
    }
}
