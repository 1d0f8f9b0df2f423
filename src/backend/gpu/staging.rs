//! Reads through staging buffers, so that the device fills one while the host empties another.

use std::{collections::VecDeque, ops::Range};

use super::driver::{Download, DriverResult, Handle};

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

    /// Waits for them, and shows what they brought.
    fn finish(&self, stage: Self::Stage, take: impl FnOnce(&[u8])) -> DriverResult<()>;
}

pub(crate) fn read(stages: &impl Stages, downloads: &mut [Download<'_>]) -> DriverResult<()> {
    let plan = plan(downloads);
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

fn end_of(copies: &[StagedCopy<'_>]) -> usize {
    copies.last().map_or(0, |copy| copy.to + copy.bytes())
}

/// The copies into each stage.
fn plan<'a>(downloads: &[Download<'a>]) -> Vec<Vec<StagedCopy<'a>>> {
    let mut stages: Vec<Vec<StagedCopy<'a>>> = Vec::new();
    for (download, &Download { buffer, offset, ref out }) in downloads.iter().enumerate() {
        let mut rest = offset / 4 * 4..(offset + out.len() as u64).next_multiple_of(4);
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
