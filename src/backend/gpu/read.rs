//! A read from a GPU. It goes in stages, so that the device fills one while the host empties another.

use std::{collections::VecDeque, ops::Range, sync::Arc, task::Waker};

use super::{
    driver::{Handle, STAGE_BYTES, STAGES_AHEAD, Span},
    memory::{Allocator, handle},
    stream::Stream,
};
use crate::{
    Result,
    backend::{PendingRead, ReadAhead, Source},
    storage::HostBuffer,
};

pub(super) struct Read {
    /// Oldest first. They go before the stream, whose driver they may need.
    started: VecDeque<StartedStage>,
    unstarted: VecDeque<Stage>,
    /// Kept until every stage has started.
    sources: Vec<Source>,
    /// Where in its buffer each source starts, in bytes.
    offsets: Vec<usize>,
    values: Vec<HostBuffer>,
    ahead: ReadAhead,
    /// How many the stream had queued when this started.
    launches: u64,
    allocator: Arc<Allocator>,
    stream: Arc<Stream>,
}

/// What one staging buffer brings, side by side.
type Stage = Vec<Words>;

/// Whole words of a source's buffer.
struct Words {
    source: usize,
    bytes: Range<usize>,
}

struct StartedStage {
    stage: Stage,
    read: Arc<Handle>,
}

fn stage_bytes(stage: &Stage) -> usize {
    stage.iter().map(|words| words.bytes.len()).sum()
}

fn plan(sources: &[Source]) -> VecDeque<Stage> {
    let mut stages = VecDeque::from([Stage::new()]);
    let mut room = STAGE_BYTES;
    for (source, bytes) in sources.iter().map(|source| source.part().bytes()).enumerate() {
        let mut rest = bytes.start / 4 * 4..bytes.end.next_multiple_of(4);
        while !rest.is_empty() {
            if room == 0 {
                stages.push_back(Stage::new());
                room = STAGE_BYTES;
            }
            let len = rest.len().min(room);
            let last = stages.len() - 1;
            stages[last].push(Words { source, bytes: rest.start..rest.start + len });
            rest.start += len;
            room -= len;
        }
    }
    stages
}

impl Read {
    pub fn start(
        stream: &Arc<Stream>,
        allocator: &Arc<Allocator>,
        sources: Vec<Source>,
        ahead: ReadAhead,
    ) -> Result<Self> {
        let room = |source: &Source| HostBuffer::allocate(source.storage.dtype, source.range.len());
        let mut read = Self {
            started: VecDeque::new(),
            unstarted: plan(&sources),
            offsets: sources.iter().map(|source| source.part().bytes().start).collect(),
            values: sources.iter().map(room).collect::<Result<_>>()?,
            sources,
            ahead,
            launches: stream.counters.launches.get(),
            allocator: allocator.clone(),
            stream: stream.clone(),
        };
        stream.end_batch();
        read.start_stages()?;
        Ok(read)
    }

    fn start_stages(&mut self) -> Result<()> {
        while (self.ahead == ReadAhead::All || self.started.len() < STAGES_AHEAD)
            && let Some(stage) = self.unstarted.pop_front()
        {
            self.stream.poll_for_room()?;
            let span = |Words { source, bytes }: &Words| Span {
                buffer: handle(self.sources[*source].storage.lease()),
                bytes: bytes.start as u64..bytes.end as u64,
            };
            let spans: Vec<_> = stage.iter().map(span).collect();
            let start =
                || self.stream.call(stage_bytes(&stage) as u64, |driver| driver.start_read(&spans));
            let read = Arc::new(self.allocator.retrying(start)?);
            self.started.push_back(StartedStage { stage, read });
        }
        if self.unstarted.is_empty() {
            self.sources.clear();
        }
        Ok(())
    }

    /// Copies out the oldest stage, which has arrived, and starts another in its place.
    fn finish_stage(&mut self) -> Result<()> {
        let Some(StartedStage { stage, read }) = self.started.pop_front() else { return Ok(()) };
        let mut copy_out = |mut staged: &[u8]| {
            for Words { source, bytes } in &stage {
                let offset = self.offsets[*source];
                let values = self.values[*source].bytes_mut();
                let wanted = bytes.start.max(offset)..bytes.end.min(offset + values.len());
                values[wanted.start - offset..wanted.end - offset]
                    .copy_from_slice(&staged[wanted.start - bytes.start..wanted.end - bytes.start]);
                staged = &staged[bytes.len()..];
            }
        };
        self.stream.call(0, |driver| driver.finish_read(&read, &mut copy_out))?;
        drop(read);
        self.stream.note_ended(self.launches);
        self.start_stages()
    }
}

impl PendingRead for Read {
    fn poll(&mut self, waker: Option<&Waker>) -> Result<Option<Vec<HostBuffer>>> {
        while let Some(StartedStage { read, .. }) = self.started.front() {
            if !self.stream.call(0, |driver| driver.poll_read(read))? {
                if let Some(waker) = waker {
                    self.stream.wake_after(read, waker)?;
                }
                return Ok(None);
            }
            self.finish_stage()?;
        }
        Ok(Some(std::mem::take(&mut self.values)))
    }

    fn wait(&mut self) -> Result<Vec<HostBuffer>> {
        self.stream.count_wait();
        while let Some(StartedStage { read, .. }) = self.started.front() {
            self.stream.wait_for_read(read)?;
            self.finish_stage()?;
        }
        self.stream.after_wait()?;
        Ok(std::mem::take(&mut self.values))
    }
}
