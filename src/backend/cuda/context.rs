//! A context with its one stream, and device memory in it.

use std::{ffi::c_int, sync::Arc};

use parking_lot::Mutex;

use super::api::{Cuda, DevicePointer, NOT_READY, Opaque, call};
use crate::backend::gpu::driver::{DriverResult, Handle};

const STREAM_NON_BLOCKING: u32 = 1;

/// A context of our own, so that the host's settings of the primary one do not apply, and so that a
/// new one can be tried while tensors of a lost device still hold this.
pub(super) struct Context {
    cuda: &'static Cuda,
    handle: Opaque,
    pub stream: Opaque,
    /// Freeing one waits for the whole stream, so they stay here until it is empty anyway.
    retired: Mutex<Vec<Resource>>,
}

/// Something of a context's that queued work may be using.
pub(super) enum Resource {
    Memory(DevicePointer),
    PinnedMemory(Opaque),
    Module(Opaque),
    Event(Opaque),
}

impl Context {
    pub fn create(cuda: &'static Cuda, device: c_int) -> DriverResult<Self> {
        let mut handle = Opaque::default();
        // SAFETY: a new context is current, and is popped whether or not its stream could be made.
        unsafe {
            call!(cuda, cuCtxCreate_v2(&mut handle, 0, device))?;
            let mut context =
                Self { cuda, handle, stream: Opaque::default(), retired: Mutex::default() };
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
        let retired = std::mem::take(&mut *self.retired.lock());
        // SAFETY: the stream lives as long as its context.
        let synced = self.current(|cuda| unsafe { call!(cuda, cuStreamSynchronize(self.stream)) });
        self.free(retired);
        synced
    }

    /// Starts the queued work, and says whether it has all ended. On Windows the driver holds launches
    /// back until something asks about them.
    pub fn start(&self) -> DriverResult<bool> {
        // SAFETY: the stream lives as long as its context.
        self.current(|cuda| match unsafe { (cuda.cuStreamQuery)(self.stream) } {
            NOT_READY => Ok(false),
            status => cuda.check("cuStreamQuery", status).map(|()| true),
        })
    }

    /// As [`Self::start`], and frees what is retired if that takes no wait.
    pub fn flush(&self) -> DriverResult<()> {
        let mut retired = self.retired.lock();
        if self.start()? {
            self.free(std::mem::take(&mut retired));
        }
        Ok(())
    }

    /// The caller was its one owner.
    pub fn retire(&self, resource: Resource) {
        self.retired.lock().push(resource);
    }

    /// Nobody is there to take an error.
    fn free(&self, resources: Vec<Resource>) {
        for resource in resources {
            // SAFETY: its owner has given it up, and the stream is done with it, or is lost.
            let freed = self.current(|cuda| unsafe {
                match resource {
                    Resource::Memory(address) => call!(cuda, cuMemFree_v2(address)),
                    Resource::PinnedMemory(start) => call!(cuda, cuMemFreeHost(start)),
                    Resource::Module(module) => call!(cuda, cuModuleUnload(module)),
                    Resource::Event(event) => call!(cuda, cuEventDestroy_v2(event)),
                }
            });
            if let Err(fault) = freed {
                log::debug!(target: "anygpu::cuda", "while releasing: {fault}");
            }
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
        self.context.retire(Resource::Memory(self.address));
    }
}

pub(super) fn address(buffer: &Handle) -> DevicePointer {
    buffer.get::<Buffer>().address
}
