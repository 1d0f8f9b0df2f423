//! A read that nobody waits for.

use opencl3::{
    command_queue::CommandQueue,
    error_codes::ClError,
    event::{CL_COMPLETE, Event},
    memory::Buffer,
    types::CL_NON_BLOCKING,
};

use crate::backend::gpu::driver::{DriverResult, Fault, Span};

pub(super) struct Read {
    /// The queue writes to these until all the events have passed.
    bytes: Vec<u8>,
    events: Vec<Event>,
}

impl Read {
    pub fn start(queue: &CommandQueue, spans: &[Span<'_>]) -> DriverResult<Self> {
        let len = |span: &Span<'_>| (span.bytes.end - span.bytes.start) as usize;
        let bytes = bytemuck::allocation::try_zeroed_vec(spans.iter().map(len).sum())
            .map_err(|()| Fault::OutOfMemory)?;
        let (mut read, mut done) = (Self { bytes, events: Vec::new() }, 0);
        for span in spans {
            let out = &mut read.bytes[done..][..len(span)];
            // SAFETY: the bytes are neither read nor freed before the event has passed.
            read.events.push(unsafe {
                queue.enqueue_read_buffer(
                    span.buffer.get::<Buffer<u8>>(),
                    CL_NON_BLOCKING,
                    span.bytes.start as usize,
                    out,
                    &[],
                )
            }?);
            done += len(span);
        }
        Ok(read)
    }

    pub fn poll(&mut self) -> Result<Option<Vec<u8>>, ClError> {
        while let Some(event) = self.events.last() {
            match event.command_execution_status()?.0 {
                CL_COMPLETE => self.events.pop(),
                error @ ..0 => return Err(ClError(error)),
                _ => return Ok(None),
            };
        }
        Ok(Some(std::mem::take(&mut self.bytes)))
    }
}

impl Drop for Read {
    fn drop(&mut self) {
        if self.events.iter().try_for_each(Event::wait).is_err() {
            std::mem::forget(std::mem::take(&mut self.bytes));
        }
    }
}
