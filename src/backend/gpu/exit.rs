//! Keeps threads out of drivers while the process exits.
//!
//! `exit` runs the static destructors of every loaded library while other threads go on. A driver
//! that compiles with LLVM crashes if it is in use then. So an exit handler waits for the calls in
//! progress, drains the queues, and parks any thread that comes later.

use std::{
    cell::Cell,
    sync::{
        Weak,
        atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    },
    time::{Duration, Instant},
};

use parking_lot::Mutex;

/// Work that has to finish before its driver is torn down.
pub(super) trait Queue: Send + Sync {
    fn drain(&self);
}

static EXITING: AtomicBool = AtomicBool::new(false);
static RUNNING: AtomicUsize = AtomicUsize::new(0);
static STREAMS: Mutex<Vec<Weak<dyn Queue>>> = Mutex::new(Vec::new());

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
        RUNNING.fetch_add(1, SeqCst);
        if EXITING.load(SeqCst) {
            RUNNING.fetch_sub(1, SeqCst);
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
            RUNNING.fetch_sub(1, SeqCst);
        }
    }
}

pub(super) fn drain_at_exit(stream: Weak<dyn Queue>) {
    let mut streams = STREAMS.lock();
    streams.retain(|stream| stream.strong_count() > 0);
    streams.push(stream);
    register();
}

/// Handlers run in reverse, and libraries register theirs as they first need them. So this is
/// called again after each step that may have loaded something, a bounded number of times.
pub(crate) fn register() {
    static REGISTERED: AtomicUsize = AtomicUsize::new(0);
    // On Windows the other threads are gone before any library is torn down.
    if cfg!(unix) && REGISTERED.fetch_add(1, SeqCst) < 256 {
        at_exit(quiesce);
    }
}

pub(crate) fn at_exit(handler: extern "C" fn()) {
    unsafe extern "C" {
        // SAFETY: this is the C standard's signature, and any handler may be registered.
        safe fn atexit(handler: extern "C" fn()) -> std::ffi::c_int;
    }
    atexit(handler);
}

/// A handler can be too late: a driver's own thread may be in its first compilation, registering
/// destructors after ours. But glibc runs the exiting thread's thread-local destructors before any
/// handler, so the main thread is given one as the program starts.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[used]
// SAFETY: the section holds pointers to functions that take nothing.
#[unsafe(link_section = ".init_array")]
static WATCH_MAIN_THREAD: extern "C" fn() = {
    struct Watch;
    impl Drop for Watch {
        fn drop(&mut self) {
            quiesce();
        }
    }
    thread_local!(static WATCH: Watch = const { Watch });
    extern "C" fn watch() {
        // SAFETY: these only read ids. They differ if another thread loads us as a library.
        if unsafe { libc::syscall(libc::SYS_gettid) == libc::c_long::from(libc::getpid()) } {
            WATCH.with(|_| ());
        }
    }
    watch
};

extern "C" fn quiesce() {
    if EXITING.swap(true, SeqCst) {
        return;
    }
    let own = usize::from(DEPTH.replace(DEPTH.get() + 1) > 0);
    if RUNNING.load(SeqCst) == own && STREAMS.lock().is_empty() {
        return;
    }
    // This thread's locals are gone by now, and drivers need theirs.
    let drain = std::thread::Builder::new().spawn(move || {
        DEPTH.set(1);
        while RUNNING.load(SeqCst) > own {
            std::thread::sleep(Duration::from_millis(1));
        }
        let streams = std::mem::take(&mut *STREAMS.lock());
        for stream in streams.iter().filter_map(Weak::upgrade) {
            stream.drain();
            std::mem::forget(stream);
        }
    });
    let deadline = Instant::now() + PATIENCE;
    while drain.as_ref().is_ok_and(|drain| !drain.is_finished()) && Instant::now() < deadline {
        std::thread::sleep(Duration::from_micros(100));
    }
}
