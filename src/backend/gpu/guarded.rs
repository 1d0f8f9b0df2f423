//! A driver's objects, and what any use of them has to hold.

use parking_lot::{ReentrantMutex, ReentrantMutexGuard};

use crate::platform::{
    exit::{self, Running},
    process::Process,
};

/// All devices of an OpenGL adapter share a context, and wgpu panics if a thread waits for it for a
/// few seconds. So threads wait here.
static SERIAL: ReentrantMutex<()> = ReentrantMutex::new(());

/// Its release is a call like any other.
pub(crate) struct Guarded<T> {
    value: Option<T>,
    /// Whether its driver takes one call at a time.
    pub is_serialized: bool,
    process: Process,
}

pub(crate) struct Entered {
    _serial: Option<ReentrantMutexGuard<'static, ()>>,
    _running: Running,
}

pub(crate) fn enter(is_serialized: bool) -> Entered {
    // In this order, since an exit parks the threads that come late.
    let _running = exit::enter();
    Entered { _serial: is_serialized.then(|| SERIAL.lock()), _running }
}

impl<T> Guarded<T> {
    pub fn new(value: T, is_serialized: bool) -> Self {
        Self { value: Some(value), is_serialized, process: Process::current() }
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
        let value = self.value.take();
        if !self.process.is_current() {
            return std::mem::forget(value);
        }
        let _entered = enter(self.is_serialized);
        // opencl3 panics if a release fails, as it may on a lost device.
        let _ = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| drop(value)));
    }
}
