//! A read from a GPU that nobody waits for.

use std::{ops::Range, sync::Arc};

use super::{
    driver::{Handle, Span},
    memory::handle,
    stream::Stream,
};
use crate::{
    DType, Result,
    backend::{Arrival, Part},
    storage::HostBuffer,
};

pub(super) struct Read {
    /// It goes before the stream, whose driver it may need.
    started: Handle,
    /// Where each part's values lie among the bytes that arrive.
    parts: Vec<(DType, Range<usize>)>,
    /// How many the stream had queued when it started.
    launches: u64,
    stream: Arc<Stream>,
}

impl Read {
    pub fn start(stream: &Arc<Stream>, parts: &[Part<'_>]) -> Result<Self> {
        let (mut spans, mut places, mut end) = (Vec::new(), Vec::new(), 0);
        for part in parts {
            let bytes = part.bytes();
            spans.push(Span::around(handle(part.storage.lease()), bytes.start as u64, bytes.len()));
            let start = end + bytes.start % 4;
            places.push((part.storage.dtype, start..start + bytes.len()));
            end = (start + bytes.len()).next_multiple_of(4);
        }
        let started = stream.call(end as u64, |driver| driver.start_read(&spans))?;
        stream.flush()?;
        Ok(Self {
            started,
            parts: places,
            launches: stream.counters.launches.get(),
            stream: stream.clone(),
        })
    }
}

impl Arrival for Read {
    fn poll(&mut self) -> Result<Option<Vec<HostBuffer>>> {
        let Some(bytes) = self.stream.call(0, |driver| driver.poll_read(&mut self.started))? else {
            return Ok(None);
        };
        self.stream.note_ended(self.launches);
        self.parts
            .iter()
            .map(|(dtype, place)| HostBuffer::from_bytes(*dtype, &bytes[place.clone()]))
            .collect::<Result<_>>()
            .map(Some)
    }
}
