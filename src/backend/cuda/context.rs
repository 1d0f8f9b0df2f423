//! A context with its one stream, and device memory in it.

use std::{ffi::c_int, sync::Arc};

use super::api::{Cuda, DevicePointer, Opaque, call};
use crate::backend::gpu::driver::{DriverResult, Handle};

const STREAM_NON_BLOCKING: u32 = 1;

/// A context of our own, so that the host's settings of the primary one do not apply, and so that a
/// new one can be tried while tensors of a lost device still hold this.
pub(super) struct Context {
    cuda: &'static Cuda,
    handle: Opaque,
    pub stream: Opaque,
}

impl Context {
    pub fn create(cuda: &'static Cuda, device: c_int) -> DriverResult<Self> {
        let mut handle = Opaque::default();
        // SAFETY: a new context is current, and is popped whether or not its stream could be made.
        unsafe {
            call!(cuda, cuCtxCreate_v2(&mut handle, 0, device))?;
            let mut context = Self { cuda, handle, stream: Opaque::default() };
            let created = call!(cuda, cuStreamCreate(&mut context.stream, STREAM_NON_BLOCKING));
            created.and(call!(cuda, cuCtxPopCurrent_v2(&mut handle))).map(|()| context)
        }
    }

    /// Makes calls with this context current, and then restores the thread's own.
    pub fn current<T>(&self, calls: impl FnOnce(&Cuda) -> DriverResult<T>) -> DriverResult<T> {
        // SAFETY: the context lives as long as `self`.
        unsafe { call!(self.cuda, cuCtxPushCurrent_v2(self.handle)) }?;
        let result = calls(self.cuda);
        // SAFETY: this undoes the push above.
        let popped = unsafe { call!(self.cuda, cuCtxPopCurrent_v2(&mut Opaque::default())) };
        result.and_then(|value| popped.map(|()| value))
    }

    pub fn sync(&self) -> DriverResult<()> {
        // SAFETY: the stream lives as long as its context.
        self.current(|cuda| unsafe { call!(cuda, cuStreamSynchronize(self.stream)) })
    }

    /// Releases something once the stream is done with it. Nobody is there to take an error.
    pub fn release(&self, release: impl FnOnce(&Cuda) -> DriverResult<()>) {
        if let Err(fault) = self.sync().and(self.current(release)) {
            log::debug!(target: "anygpu::cuda", "while releasing: {fault}");
        }
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        let drained = self.sync();
        // SAFETY: all that was made in the context held it, so is gone. The stream goes with it.
        let destroyed = unsafe { call!(self.cuda, cuCtxDestroy_v2(self.handle)) };
        if let Err(fault) = drained.and(destroyed) {
            log::debug!(target: "anygpu::cuda", "while closing: {fault}");
        }
    }
}

pub(super) struct Buffer {
    pub context: Arc<Context>,
    pub address: DevicePointer,
}

impl Drop for Buffer {
    fn drop(&mut self) {
        // SAFETY: the address is from `cuMemAlloc`, and this is its one owner.
        self.context.release(|cuda| unsafe { call!(cuda, cuMemFree_v2(self.address)) });
    }
}

pub(super) fn address(buffer: &Handle) -> DevicePointer {
    buffer.get::<Buffer>().address
}
