//! Threads: rayon's for the CPU's work, and a few of our own.

pub(crate) use std::thread::{sleep, yield_now};
use std::{
    io,
    sync::{LazyLock, OnceLock},
    thread,
};

use super::process::{PerProcess, Process};

pub(crate) fn cores() -> usize {
    thread::available_parallelism().map_or(1, usize::from)
}

enum Workers {
    /// The caller's rayon pool, or else the global one.
    Ambient,
    /// In a forked child, where the global pool has lost its threads.
    Own(&'static rayon::ThreadPool),
    None,
}

fn workers() -> Workers {
    static OWN: LazyLock<PerProcess<OnceLock<Option<rayon::ThreadPool>>>> =
        LazyLock::new(PerProcess::default);
    if cfg!(web) {
        return Workers::None;
    }
    if !Process::current().is_forked() || rayon::current_thread_index().is_some() {
        return Workers::Ambient;
    }
    let pool = OWN.get_or_init(|| rayon::ThreadPoolBuilder::new().build().ok());
    pool.as_ref().map_or(Workers::None, Workers::Own)
}

/// How many threads may share the CPU's work.
pub(crate) fn worker_count() -> usize {
    match workers() {
        Workers::Ambient => rayon::current_num_threads(),
        Workers::Own(pool) => pool.current_num_threads(),
        Workers::None => 1,
    }
}

/// Offers a task to a worker. It may start late, or never.
pub(super) fn offer(task: impl FnOnce() + Send + 'static) {
    match workers() {
        Workers::Ambient => rayon::spawn(task),
        Workers::Own(pool) => pool.spawn(task),
        Workers::None => {}
    }
}

/// Runs a library that forks and joins with rayon, on a pool that serves nothing else. The workers of any other
/// pool may be waiting for the caller. `work` is told how many threads it has, up to `threads`.
#[cfg(feature = "linalg")]
pub(crate) fn with_private_pool<T: Send>(
    threads: usize,
    work: impl FnOnce(usize) -> T + Send,
) -> T {
    static POOL: LazyLock<PerProcess<OnceLock<Option<rayon::ThreadPool>>>> =
        LazyLock::new(PerProcess::default);
    let build =
        || rayon::ThreadPoolBuilder::new().thread_name(|_| "anygpu-linalg".into()).build().ok();
    let Some(pool) = (threads > 1).then(|| POOL.get_or_init(build).as_ref()).flatten() else {
        return work(1);
    };
    let threads = threads.min(pool.current_num_threads());
    if rayon::current_thread_index().is_none() {
        return pool.install(|| work(threads));
    }
    // While it waited in `install`, a worker would take its own pool's tasks, which may want a lock that it holds.
    thread::scope(|scope| scope.spawn(|| pool.install(|| work(threads))).join())
        .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

/// Starts a thread that nobody joins.
pub(crate) fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    thread::Builder::new().name(name.into()).spawn(work).map(drop)
}

/// Runs recursive work on a stack of this size, whatever the caller's. It gives `None` after a panic.
/// A browser has only the caller's stack.
pub(crate) fn with_stack<T: Send>(
    bytes: usize,
    work: impl FnOnce() -> T + Send,
) -> io::Result<Option<T>> {
    if cfg!(web) {
        return Ok(Some(work()));
    }
    thread::scope(|scope| {
        let builder = thread::Builder::new().name("anygpu-compile".into()).stack_size(bytes);
        Ok(builder.spawn_scoped(scope, work)?.join().ok())
    })
}

/// What the C library gives a thread that does not ask.
pub(crate) fn default_stack_bytes() -> u64 {
    #[cfg(target_os = "linux")]
    {
        let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
        // SAFETY: this only writes the limit.
        if unsafe { libc::getrlimit(libc::RLIMIT_STACK, &mut limit) } == 0
            && limit.rlim_cur != libc::RLIM_INFINITY
        {
            return limit.rlim_cur as _;
        }
    }
    2 << 20
}

/// Lets a browser's event loop run, from within a call. Only tests set it, so that their table can block as elsewhere.
pub(crate) static SUSPEND: OnceLock<fn()> = OnceLock::new();
