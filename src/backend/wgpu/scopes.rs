//! Calls to wgpu that say when they fail.
//!
//! A native back end answers an error scope at once. Where the answer comes later, it is a deferred
//! check: no read arrives before it, and a failure ends the device, since work has built on it by then.

use std::{
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, Wake, Waker},
};

use parking_lot::Mutex;
use wgpu::{BufferUsages, ErrorFilter};

use crate::backend::gpu::driver::{DriverResult, Fault};

type Answer = Pin<Box<dyn Future<Output = Option<wgpu::Error>> + Send>>;

/// A device, and its error scopes that have yet to be answered.
#[derive(Clone)]
pub(super) struct ScopedDevice {
    device: wgpu::Device,
    unanswered: Arc<Mutex<Vec<Answer>>>,
    pub tasks: Arc<Tasks>,
}

/// Those that await a read, where no thread can wait on their behalf. Any answer wakes them all.
#[derive(Default)]
pub(super) struct Tasks(Mutex<Vec<Waker>>);

impl Tasks {
    pub fn add(&self, waker: &Waker) {
        let mut all = self.0.lock();
        if !all.iter().any(|known| known.will_wake(waker)) {
            all.push(waker.clone());
        }
    }
}

impl Wake for Tasks {
    fn wake(self: Arc<Self>) {
        let all = std::mem::take(&mut *self.0.lock());
        for waker in all {
            waker.wake();
        }
    }
}

impl std::ops::Deref for ScopedDevice {
    type Target = wgpu::Device;

    fn deref(&self) -> &wgpu::Device {
        &self.device
    }
}

fn ask(answer: &mut Answer, waker: &Waker) -> Poll<Option<Fault>> {
    let fault = |error| match error {
        wgpu::Error::OutOfMemory { .. } => Fault::OutOfMemory,
        error => Fault::Failed(error.to_string().split_whitespace().collect::<Vec<_>>().join(" ")),
    };
    answer.as_mut().poll(&mut Context::from_waker(waker)).map(|error| error.map(fault))
}

impl ScopedDevice {
    pub fn new(device: wgpu::Device) -> Self {
        Self { device, unanswered: Arc::default(), tasks: Arc::default() }
    }

    /// The same device through a new handle. A handle lists its buffers, and scans the list as each
    /// is dropped.
    pub fn with_own_handle(&self) -> Self {
        #[cfg(not(web))]
        if let Some(core) = self.device.as_core() {
            return Self { device: wgpu::Device::from_core(core), ..self.clone() };
        }
        self.clone()
    }

    /// Runs calls whose errors would otherwise go to the device's handler. Scopes are thread-local.
    pub fn scoped<T>(&self, calls: impl FnOnce() -> T) -> DriverResult<T> {
        let filters = [ErrorFilter::Validation, ErrorFilter::Internal, ErrorFilter::OutOfMemory];
        let scopes = filters.map(|filter| self.push_error_scope(filter));
        let value = calls();
        let mut first = None;
        for scope in scopes.into_iter().rev() {
            first = first.or(self.answer_or_defer(Box::pin(scope.pop())));
        }
        match first {
            Some(fault) => Err(fault),
            None if opengl_ran_out(self) => Err(Fault::OutOfMemory),
            None => Ok(value),
        }
    }

    pub fn answer_or_defer(&self, mut answer: Answer) -> Option<Fault> {
        match ask(&mut answer, Waker::noop()) {
            Poll::Ready(fault) => fault,
            Poll::Pending => {
                self.unanswered.lock().push(answer);
                None
            }
        }
    }

    /// Whether every scope so far has been answered.
    pub fn poll_scopes(&self) -> DriverResult<bool> {
        let mut unanswered = self.unanswered.lock();
        let mut first = None;
        let waker = Waker::from(self.tasks.clone());
        unanswered.retain_mut(|answer| match ask(answer, &waker) {
            Poll::Ready(fault) => {
                first = first.take().or(fault);
                false
            }
            Poll::Pending => true,
        });
        match first {
            Some(fault) => Err(Fault::Lost(format!("an earlier call failed: {fault}"))),
            None => Ok(unanswered.is_empty()),
        }
    }

    /// One for uploads is mapped already.
    pub fn try_create_buffer(&self, size: u64, usage: BufferUsages) -> DriverResult<wgpu::Buffer> {
        let create = |mapped_at_creation| {
            let descriptor =
                wgpu::BufferDescriptor { label: Some("anygpu"), size, usage, mapped_at_creation };
            self.scoped(|| self.create_buffer(&descriptor))
        };
        let is_mapped = usage.contains(BufferUsages::MAP_WRITE);
        // To map a buffer that OpenGL has refused loses the device.
        if is_mapped && self.adapter_info().backend == wgpu::Backend::Gl {
            create(false)?;
        }
        create(is_mapped)
    }
}

/// wgpu never asks OpenGL for its errors, and goes on with buffers that have no memory.
#[cfg(any(windows, target_os = "linux"))]
fn opengl_ran_out(device: &wgpu::Device) -> bool {
    use glow::HasContext;
    // SAFETY: nothing of the device's is changed or destroyed.
    let Some(device) = (unsafe { device.as_hal::<wgpu::hal::api::Gles>() }) else { return false };
    let context = device.context().lock();
    // SAFETY: the lock makes the context current. It has a flag for each of its few errors.
    let errors = std::iter::repeat_with(|| unsafe { context.get_error() }).take(8);
    errors
        .take_while(|&error| error != glow::NO_ERROR)
        .filter(|&error| error == glow::OUT_OF_MEMORY)
        .count()
        > 0
}

#[cfg(not(any(windows, target_os = "linux")))]
fn opengl_ran_out(_: &wgpu::Device) -> bool {
    false
}
