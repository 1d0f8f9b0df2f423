//! A driver's objects, and what any use of them has to hold.

use parking_lot::{ReentrantMutex, ReentrantMutexGuard};

use super::exit::{self, Running};

/// All devices of an OpenGL adapter share a context, and wgpu panics if a thread waits for it for a
/// few seconds. So threads wait here.
static TURNS: ReentrantMutex<()> = ReentrantMutex::new(());

/// Its release is a call like any other.
pub(crate) struct Guarded<T> {
    value: Option<T>,
    /// Whether its driver takes one call at a time.
    pub takes_turns: bool,
}

pub(crate) struct Entered {
    _turn: Option<ReentrantMutexGuard<'static, ()>>,
    _running: Running,
}

pub(crate) fn enter(takes_turns: bool) -> Entered {
    // In this order, since an exit parks the threads that come late.
    let _running = exit::enter();
    Entered { _turn: takes_turns.then(|| TURNS.lock()), _running }
}

impl<T> Guarded<T> {
    pub fn new(value: T, takes_turns: bool) -> Self {
        Self { value: Some(value), takes_turns }
    }
}

impl<T> std::ops::Deref for Guarded<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.value.as_ref().expect("only `drop` takes the value")
    }
}

impl<T> Drop for Guarded<T> {
    fn drop(&mut self) {
        let (_entered, value) = (enter(self.takes_turns), self.value.take());
        // opencl3 panics if a release fails, as it may on a lost device.
        let _ = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| drop(value)));
    }
}

impl<T> std::ops::DerefMut for Guarded<T> {
    fn deref_mut(&mut self) -> &mut T {
        self.value.as_mut().expect("only `drop` takes the value")
    }
}
