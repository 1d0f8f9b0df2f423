//! Spreads tasks over the caller's rayon pool.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::{Mutex, RwLock};

use crate::{
    Error, Result, interrupt,
    platform::{spin_pool, threads},
};

/// How many threads a job deserves, where `per_thread` is the least work worth waking one for.
pub(super) fn threads_for(work: usize, per_thread: usize) -> usize {
    match work / per_thread {
        0 | 1 => 1,
        deserved => deserved.min(threads::worker_count()),
    }
}

/// Runs every task, with one `state` for each thread. The caller takes part, so the first task
/// starts before any other thread has woken.
pub(super) fn for_each<Task, State>(
    threads: usize,
    tasks: impl Iterator<Item = Task> + Send,
    state: impl Fn() -> State + Sync,
    run: impl Fn(&mut State, Task) + Sync,
) {
    let tasks = Mutex::new(tasks);
    let next = || tasks.lock().next();
    spin_pool::run(threads, &|| {
        let mut own = None;
        while let Some(task) = next() {
            run(own.get_or_insert_with(&state), task);
        }
    });
}

/// Tells all of a job's threads that its caller has been interrupted.
#[derive(Default)]
pub(super) struct Stop(AtomicBool);

impl Stop {
    pub fn check(&self) -> Result<()> {
        if interrupt::check().is_err() {
            self.0.store(true, Relaxed);
        }
        if self.0.load(Relaxed) { Err(Error::Interrupted) } else { Ok(()) }
    }
}

/// As [`for_each`], for tasks that may never end. They call [`Stop::check`] now and then, and fail only with its error.
pub(super) fn for_each_until_stopped<Task, State>(
    threads: usize,
    tasks: impl Iterator<Item = Task> + Send,
    stop: &Stop,
    state: impl Fn() -> State + Sync,
    run: impl Fn(&mut State, Task) -> Result<()> + Sync,
) -> Result<()> {
    let tasks = Mutex::new(tasks);
    let next = || tasks.lock().next();
    let busy = RwLock::new(());
    spin_pool::run(threads, &|| {
        let working = busy.read();
        let mut own = None;
        while let Some(task) = next()
            && stop.check().and_then(|()| run(own.get_or_insert_with(&state), task)).is_ok()
        {
        }
        drop((own, working));
        // Only the caller hears of an interruption, so it listens until the others have ended.
        if interrupt::poll_first(|| Ok(!busy.is_locked())).is_err() {
            stop.0.store(true, Relaxed);
        }
    });
    if stop.0.load(Relaxed) { Err(Error::Interrupted) } else { Ok(()) }
}
