//! Keeps threads out of drivers while the process exits.
//!
//! `exit` runs the static destructors of every loaded library while other threads go on. A driver
//! that compiles with LLVM crashes if it is in use then. So an exit handler waits for the calls in
//! progress, drains the queues, and parks any thread that comes later.

use std::{
    cell::Cell,
    sync::{
        LazyLock, Weak,
        atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    },
    time::Duration,
};

use parking_lot::Mutex;

use super::{clock::Instant, process::PerProcess};

/// Work that has to finish before its driver is torn down.
pub(crate) trait Queue: Send + Sync {
    fn drain(&self);
}

#[derive(Default)]
struct State {
    is_exiting: AtomicBool,
    /// Threads that are inside a driver.
    running: AtomicUsize,
    queues: Mutex<Vec<Weak<dyn Queue>>>,
    registrations: AtomicUsize,
}

static STATE: LazyLock<PerProcess<State>> = LazyLock::new(PerProcess::default);

thread_local! {
    /// Calls that this thread is inside of. The exiting thread counts as inside one for good.
    static DEPTH: Cell<usize> = const { Cell::new(0) };
}

/// A hung driver must not keep the process alive.
const PATIENCE: Duration = Duration::from_secs(10);

/// Holds off the exit for as long as it lives.
pub(crate) struct Running(());

pub(crate) fn enter() -> Running {
    if DEPTH.replace(DEPTH.get() + 1) == 0 {
        watch_this_thread();
        STATE.running.fetch_add(1, SeqCst);
        if STATE.is_exiting.load(SeqCst) {
            STATE.running.fetch_sub(1, SeqCst);
            loop {
                std::thread::sleep(Duration::MAX);
            }
        }
    }
    Running(())
}

impl Drop for Running {
    fn drop(&mut self) {
        if DEPTH.replace(DEPTH.get() - 1) == 1 {
            STATE.running.fetch_sub(1, SeqCst);
        }
    }
}

pub(crate) fn drain_at_exit(queue: Weak<dyn Queue>) {
    let mut queues = STATE.queues.lock();
    queues.retain(|queue| queue.strong_count() > 0);
    queues.push(queue);
    register();
}

/// Handlers run in reverse, and libraries register theirs as they first need them. So this is
/// called again after each step that may have loaded something, a bounded number of times.
pub(crate) fn register() {
    // On Windows the other threads are gone before any library is torn down.
    if cfg!(unix) && STATE.registrations.fetch_add(1, SeqCst) < 256 {
        at_exit(quiesce);
    }
}

#[cfg(web)]
pub(crate) fn at_exit(_: extern "C" fn()) {}

#[cfg(not(web))]
pub(crate) fn at_exit(handler: extern "C" fn()) {
    unsafe extern "C" {
        // SAFETY: this is the C standard's signature, and any handler may be registered.
        safe fn atexit(handler: extern "C" fn()) -> std::ffi::c_int;
    }
    atexit(handler);
}

/// A handler can be too late: a driver's own thread may be in its first compilation, registering
/// destructors after ours. But glibc runs the exiting thread's thread-local destructors before any
/// handler, so the main thread gets one when it first calls a driver.
fn watch_this_thread() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    {
        struct Watch;
        impl Drop for Watch {
            fn drop(&mut self) {
                // SAFETY: these only read ids, which are equal on the main thread.
                if unsafe { libc::syscall(libc::SYS_gettid) == libc::c_long::from(libc::getpid()) }
                {
                    quiesce();
                }
            }
        }
        thread_local!(static WATCH: Watch = const { Watch });
        // It fails only while this thread is ending.
        let _ = WATCH.try_with(|_| ());
    }
}

extern "C" fn quiesce() {
    if STATE.is_exiting.swap(true, SeqCst) {
        return;
    }
    let own = usize::from(DEPTH.replace(DEPTH.get() + 1) > 0);
    if STATE.running.load(SeqCst) == own && STATE.queues.lock().is_empty() {
        return;
    }
    // This thread's locals are gone by now, and drivers need theirs.
    let drain = std::thread::Builder::new().spawn(move || {
        DEPTH.set(1);
        while STATE.running.load(SeqCst) > own {
            std::thread::sleep(Duration::from_millis(1));
        }
        let queues = std::mem::take(&mut *STATE.queues.lock());
        for queue in queues.iter().filter_map(Weak::upgrade) {
            queue.drain();
            std::mem::forget(queue);
        }
    });
    let deadline = Instant::now() + PATIENCE;
    while drain.as_ref().is_ok_and(|drain| !drain.is_finished()) && Instant::now() < deadline {
        std::thread::sleep(Duration::from_micros(100));
    }
}
