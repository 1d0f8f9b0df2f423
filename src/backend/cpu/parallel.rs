//! Spreads tasks over the caller's rayon pool.

use parking_lot::Mutex;

use crate::platform::{spin_pool, threads};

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
