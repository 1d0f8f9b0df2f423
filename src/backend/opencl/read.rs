//! A read into host memory, which must outlive the queue's writes to it.

use std::sync::Arc;

use opencl3::{
    command_queue::CommandQueue,
    error_codes::ClError,
    event::{CL_COMPLETE, Event},
    memory::Buffer,
    types::CL_NON_BLOCKING,
};
use parking_lot::Mutex;

use crate::backend::gpu::driver::{DriverResult, Fault, Span};

/// Reads that were dropped before they ended. The queue still writes to their bytes.
#[derive(Default)]
pub(super) struct Abandoned(Mutex<Vec<Transfer>>);

impl Abandoned {
    pub fn free_ended(&self) {
        self.0.lock().retain(|transfer| !matches!(transfer.has_ended(), Ok(true)));
    }
}

impl Drop for Abandoned {
    fn drop(&mut self) {
        for Transfer { bytes, events } in self.0.get_mut().drain(..) {
            if events.iter().try_for_each(Event::wait).is_err() {
                std::mem::forget(bytes);
            }
        }
    }
}

#[derive(Default)]
struct Transfer {
    /// The queue writes to these until all the events have passed.
    bytes: Vec<u8>,
    events: Vec<Event>,
}

impl Transfer {
    fn has_ended(&self) -> Result<bool, ClError> {
        for event in self.events.iter().rev() {
            match event.command_execution_status()?.0 {
                CL_COMPLETE => {}
                error @ ..0 => return Err(ClError(error)),
                _ => return Ok(false),
            }
        }
        Ok(true)
    }
}

pub(super) struct Read {
    transfer: Transfer,
    abandoned: Arc<Abandoned>,
}

impl Read {
    pub fn start(
        queue: &CommandQueue,
        spans: &[Span<'_>],
        abandoned: Arc<Abandoned>,
    ) -> DriverResult<Self> {
        let bytes = bytemuck::allocation::try_zeroed_vec(spans.iter().map(Span::len).sum())
            .map_err(|()| Fault::OutOfMemory)?;
        let mut read = Self { transfer: Transfer { bytes, events: Vec::new() }, abandoned };
        let mut done = 0;
        for span in spans {
            let out = &mut read.transfer.bytes[done..][..span.len()];
            // SAFETY: the bytes are neither read nor freed before the event has passed.
            read.transfer.events.push(unsafe {
                queue.enqueue_read_buffer(
                    span.buffer.get::<Buffer<u8>>(),
                    CL_NON_BLOCKING,
                    span.bytes.start as usize,
                    out,
                    &[],
                )
            }?);
            done += span.len();
        }
        if spans.is_empty() {
            // SAFETY: a marker touches no memory.
            read.transfer.events.push(unsafe { queue.enqueue_marker_with_wait_list(&[]) }?);
        }
        Ok(read)
    }

    pub fn wait(&self) -> Result<(), ClError> {
        self.transfer.events.iter().rev().try_for_each(Event::wait)
    }

    /// What it has brought, once that is all there.
    pub fn bytes(&self) -> Result<Option<&[u8]>, ClError> {
        Ok(self.transfer.has_ended()?.then(|| &self.transfer.bytes[..]))
    }
}

impl Drop for Read {
    fn drop(&mut self) {
        if !matches!(self.transfer.has_ended(), Ok(true)) {
            self.abandoned.0.lock().push(std::mem::take(&mut self.transfer));
        }
    }
}
