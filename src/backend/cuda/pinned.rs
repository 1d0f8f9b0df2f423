//! Pinned host memory, which the device copies to and from while the host goes on.

use std::{collections::VecDeque, sync::Arc};

use parking_lot::Mutex;

use super::{
    api::{DevicePointer, NOT_READY, Opaque, call},
    context::{Context, Resource, address},
};
use crate::backend::gpu::driver::{DriverResult, Fault, STAGE_BYTES, STAGES_AHEAD, Span};

const EVENT_DISABLE_TIMING: u32 = 2;

/// [`STAGE_BYTES`] of memory, and an event that says when the stream is done with it.
pub(super) struct Pinned {
    context: Arc<Context>,
    start: Opaque,
    event: Option<Opaque>,
}

impl Pinned {
    fn new(context: &Arc<Context>) -> DriverResult<Self> {
        let (mut start, mut event) = Default::default();
        context.current(|cuda| {
            // SAFETY: this only writes the address.
            unsafe { call!(cuda, cuMemHostAlloc(&mut start, STAGE_BYTES, 0)) }
        })?;
        let mut pinned = Self { context: context.clone(), start, event: None };
        // SAFETY: this only writes the handle.
        context.current(|cuda| unsafe {
            call!(cuda, cuEventCreate(&mut event, EVENT_DISABLE_TIMING))
        })?;
        pinned.event = Some(event);
        Ok(pinned)
    }

    fn at(&self, offset: usize) -> *mut u8 {
        self.start.as_bytes().wrapping_add(offset)
    }

    /// Marks the end of the copies that use it.
    fn record(&self) -> DriverResult<()> {
        let event = self.event.unwrap_or_default();
        let stream = self.context.stream;
        // SAFETY: both are of this context.
        self.context.current(|cuda| unsafe { call!(cuda, cuEventRecord(event, stream)) })
    }

    fn is_done(&self) -> DriverResult<bool> {
        self.context.current(|cuda| {
            // SAFETY: the event lives as long as `self`.
            match unsafe { (cuda.cuEventQuery)(self.event.unwrap_or_default()) } {
                NOT_READY => Ok(false),
                status => cuda.check("cuEventQuery", status).map(|()| true),
            }
        })
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        self.context.retire(Resource::PinnedMemory(self.start));
        if let Some(event) = self.event {
            self.context.retire(Resource::Event(event));
        }
    }
}

pub(super) struct Transfers {
    context: Arc<Context>,
    uploads: Mutex<Uploads>,
    /// Buffers for reads. One may still be the target of a read that was dropped, which is harmless,
    /// since its next copy is later in the stream.
    idle: Arc<Mutex<Vec<Pinned>>>,
}

#[derive(Default)]
struct Uploads {
    /// Small uploads lie side by side in this.
    open: Option<Pinned>,
    used: usize,
    /// Oldest first.
    sent: VecDeque<Pinned>,
    done: Vec<Pinned>,
}

impl Transfers {
    pub fn new(context: Arc<Context>) -> Self {
        Self { context, uploads: Mutex::default(), idle: Arc::default() }
    }

    /// Gives up the buffers that large reads have left, for the next wait to free.
    pub fn trim(&self) {
        self.idle.lock().truncate(2 * STAGES_AHEAD);
    }

    pub fn start_read(&self, spans: &[Span<'_>]) -> DriverResult<Stage> {
        let idle = self.idle.lock().pop();
        let pinned = idle.map_or_else(|| Pinned::new(&self.context), Ok)?;
        let stream = self.context.stream;
        let mut bytes = 0;
        for span in spans {
            let from = address(span.buffer) + span.bytes.start;
            // SAFETY: both ranges are within their buffers, and a `Pinned` is freed only after a wait.
            self.context.current(|cuda| unsafe {
                call!(cuda, cuMemcpyDtoHAsync_v2(pinned.at(bytes), from, span.len(), stream))
            })?;
            bytes += span.len();
        }
        pinned.record()?;
        Ok(Stage { pinned: Some(pinned), idle: self.idle.clone(), bytes })
    }

    /// Returns the size of the full buffers that the device has yet to get to.
    pub fn upload(&self, to: DevicePointer, bytes: &[u8]) -> DriverResult<u64> {
        let uploads = &mut *self.uploads.lock();
        if let Some(full) = uploads.open.take_if(|_| uploads.used + bytes.len() > STAGE_BYTES) {
            full.record()?;
            uploads.sent.push_back(full);
        }
        while uploads.sent.front().map_or(Ok(false), Pinned::is_done)? {
            uploads.done.extend(uploads.sent.pop_front());
        }
        let open = match &mut uploads.open {
            Some(open) => open,
            none => {
                uploads.used = 0;
                none.insert(uploads.done.pop().map_or_else(|| Pinned::new(&self.context), Ok)?)
            }
        };
        let staged = open.at(uploads.used);
        let stream = self.context.stream;
        uploads.used += bytes.len();
        // SAFETY: that part of the pinned buffer is unused, and stays as it is until its event has
        // passed. The caller's range is within the device's buffer.
        self.context.current(|cuda| unsafe {
            staged.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len());
            call!(cuda, cuMemcpyHtoDAsync_v2(to, staged, bytes.len(), stream))
        })?;
        Ok((uploads.sent.len() * STAGE_BYTES) as u64)
    }
}

pub(super) struct Stage {
    /// It goes back to `idle` when the stage is dropped.
    pinned: Option<Pinned>,
    idle: Arc<Mutex<Vec<Pinned>>>,
    bytes: usize,
}

impl Stage {
    pub fn has_arrived(&self) -> DriverResult<bool> {
        self.pinned().is_done()
    }

    pub fn wait(&self) -> DriverResult<()> {
        let Pinned { context, event, .. } = self.pinned();
        // SAFETY: the event lives as long as the pinned buffer.
        context
            .current(|cuda| unsafe { call!(cuda, cuEventSynchronize(event.unwrap_or_default())) })
    }

    pub fn bytes(&self) -> DriverResult<&[u8]> {
        if !self.has_arrived()? {
            return Err(Fault::Failed("a read was taken before it had arrived".into()));
        }
        // SAFETY: the copies that filled these bytes have ended.
        Ok(unsafe { std::slice::from_raw_parts(self.pinned().at(0), self.bytes) })
    }

    fn pinned(&self) -> &Pinned {
        self.pinned.as_ref().expect("only `drop` takes it")
    }
}

impl Drop for Stage {
    fn drop(&mut self) {
        self.idle.lock().extend(self.pinned.take());
    }
}
