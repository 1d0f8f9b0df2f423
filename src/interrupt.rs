//! Ends waits early, as on Ctrl-C.

use std::{cell::Cell, time::Duration};

use crate::{
    Error, Result,
    platform::{clock::Instant, threads},
};

/// How often the program is asked whether to stop.
const PERIOD: Duration = Duration::from_millis(50);

/// A shorter wait never sleeps, since waking would add much to it.
const SPIN: Duration = Duration::from_millis(1);

#[derive(Clone, Copy)]
struct Watch {
    should_stop: fn() -> bool,
    /// When it was last asked, or else when the first wait began.
    asked: Option<Instant>,
    has_stopped: bool,
}

thread_local!(static WATCH: Cell<Option<Watch>> = const { Cell::new(None) });

/// Runs `work`, and calls `should_stop` every 50 ms while this thread waits for a device or runs a
/// [`Kernel`](crate::Kernel) on the CPU. Once that returns true, such calls give [`Error::Interrupted`].
///
/// A GPU goes on with the work that it has been given, and its results can be read later. A kernel on the CPU
/// stops where it is, so the tensors that it writes are left partly written.
///
/// ```
/// # use anygpu::*;
/// let endless = Kernel::new("
///     @group(0) @binding(0) var<storage, read_write> x: array<u32>;
///     @compute @workgroup_size(1) fn main() { while x[0] == 0u { x[1] += 1u; } }
/// ")?;
/// let launch = endless.launch().on(&Device::cpu()).output("x", &[2], DType::U32);
/// assert!(matches!(interruptible(|| true, || launch.elements(1)), Err(Error::Interrupted)));
/// # Ok::<(), Error>(())
/// ```
pub fn interruptible<T>(should_stop: fn() -> bool, work: impl FnOnce() -> T) -> T {
    under(Some(Watch { should_stop, asked: None, has_stopped: false }), work)
}

/// For work whose failure would be remembered as the device's.
pub(crate) fn shielded<T>(work: impl FnOnce() -> T) -> T {
    under(None, work)
}

fn under<T>(watch: Option<Watch>, work: impl FnOnce() -> T) -> T {
    /// Puts the outer one back, also after a panic.
    struct Outer(Option<Watch>);
    impl Drop for Outer {
        fn drop(&mut self) {
            WATCH.set(self.0);
        }
    }
    let _outer = Outer(WATCH.replace(watch));
    work()
}

/// Whether this thread is within [`interruptible`].
pub(crate) fn is_possible() -> bool {
    WATCH.get().is_some()
}

/// Fails if the program wants this thread to stop.
pub(crate) fn check() -> Result<()> {
    let Some(mut watch) = WATCH.get() else { return Ok(()) };
    let now = Instant::now();
    if !watch.has_stopped && now - *watch.asked.get_or_insert(now) >= PERIOD {
        watch.asked = Some(now);
        watch.has_stopped = (watch.should_stop)();
    }
    WATCH.set(Some(watch));
    if watch.has_stopped { Err(Error::Interrupted) } else { Ok(()) }
}

/// Goes before a wait that nothing can end. If this thread can be interrupted, it polls until that wait will be short.
pub(crate) fn poll_first(mut is_done: impl FnMut() -> Result<bool>) -> Result<()> {
    if !is_possible() {
        return Ok(());
    }
    let start = Instant::now();
    while !is_done()? {
        check()?;
        match start.elapsed() {
            waited if waited < SPIN => threads::yield_now(),
            waited => threads::sleep((waited / 64).min(PERIOD)),
        }
    }
    Ok(())
}
