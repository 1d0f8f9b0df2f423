//! Reads through staging buffers, so that the device fills one while the host empties another.

use std::{collections::VecDeque, ops::Range};

use super::driver::{Download, DriverResult, Handle, Span};

/// The most in one staging buffer.
pub(crate) const STAGE_BYTES: usize = 4 << 20;

/// How many are on their way at a time.
pub(crate) const STAGES_AHEAD: usize = 3;

/// Whole words of a buffer that are to be copied into a stage.
pub(crate) struct StagedCopy<'a> {
    pub buffer: &'a Handle,
    pub from: Range<u64>,
    /// Where in the stage.
    pub to: usize,
    download: usize,
}

impl StagedCopy<'_> {
    pub fn bytes(&self) -> usize {
        (self.from.end - self.from.start) as usize
    }
}

pub(crate) trait Stages {
    type Stage;

    /// Queues copies that take up the first `bytes` of a stage.
    fn start(
        &self,
        copies: &[StagedCopy<'_>],
        bytes: usize,
        is_last: bool,
    ) -> DriverResult<Self::Stage>;

    /// Whether [`Self::finish`] would return at once, of a stage that was not started as the last.
    fn is_done(&self, stage: &Self::Stage) -> DriverResult<bool>;

    /// Waits for them, and shows what they brought.
    fn finish(&self, stage: Self::Stage, take: impl FnOnce(&[u8])) -> DriverResult<()>;
}

pub(crate) fn read(stages: &impl Stages, downloads: &mut [Download<'_>]) -> DriverResult<()> {
    let plan =
        plan(downloads.iter().map(|own| Span::around(own.buffer, own.offset, own.out.len())));
    let (mut unstarted, mut started) = (plan.iter(), VecDeque::new());
    loop {
        while started.len() < STAGES_AHEAD
            && let Some(copies) = unstarted.next()
        {
            started
                .push_back((copies, stages.start(copies, end_of(copies), unstarted.len() == 0)?));
        }
        let Some((copies, stage)) = started.pop_front() else { return Ok(()) };
        stages.finish(stage, |staged| {
            for copy in copies {
                let Download { offset, out, .. } = &mut downloads[copy.download];
                let wanted =
                    copy.from.start.max(*offset)..copy.from.end.min(*offset + out.len() as u64);
                let from = &staged[copy.to + (wanted.start - copy.from.start) as usize..];
                let out =
                    &mut out[(wanted.start - *offset) as usize..(wanted.end - *offset) as usize];
                out.copy_from_slice(&from[..out.len()]);
            }
        })?;
    }
}

/// A read that nobody waits for. All its stages are on their way at once.
pub(crate) struct Started<Stage> {
    stages: VecDeque<Stage>,
    lens: VecDeque<usize>,
    arrived: Vec<u8>,
}

impl<Stage> Started<Stage> {
    pub fn new(stages: &impl Stages<Stage = Stage>, spans: &[Span<'_>]) -> DriverResult<Self> {
        let plan = plan(spans.iter().cloned());
        Ok(Self {
            stages: plan
                .iter()
                .map(|copies| stages.start(copies, end_of(copies), false))
                .collect::<DriverResult<_>>()?,
            lens: plan.iter().map(|copies| end_of(copies)).collect(),
            arrived: Vec::new(),
        })
    }

    pub fn poll(&mut self, stages: &impl Stages<Stage = Stage>) -> DriverResult<Option<Vec<u8>>> {
        while self.stages.front().map_or(Ok(false), |stage| stages.is_done(stage))?
            && let Some((stage, len)) = self.stages.pop_front().zip(self.lens.pop_front())
        {
            stages.finish(stage, |staged| self.arrived.extend_from_slice(&staged[..len]))?;
        }
        Ok(self.stages.is_empty().then(|| std::mem::take(&mut self.arrived)))
    }
}

fn end_of(copies: &[StagedCopy<'_>]) -> usize {
    copies.last().map_or(0, |copy| copy.to + copy.bytes())
}

/// The copies into each stage.
fn plan<'a>(spans: impl Iterator<Item = Span<'a>>) -> Vec<Vec<StagedCopy<'a>>> {
    let mut stages: Vec<Vec<StagedCopy<'a>>> = Vec::new();
    for (download, Span { buffer, bytes: mut rest }) in spans.enumerate() {
        while !rest.is_empty() {
            let mut copies =
                stages.pop_if(|copies| end_of(copies) < STAGE_BYTES).unwrap_or_default();
            let to = end_of(&copies);
            let end = rest.end.min(rest.start + (STAGE_BYTES - to) as u64);
            copies.push(StagedCopy { buffer, from: rest.start..end, to, download });
            stages.push(copies);
            rest.start = end;
        }
    }
    stages
}
