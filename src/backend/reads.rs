//! The one kind of read, which is started and then polled or waited for.

use std::{ops::Range, sync::Arc, task::Waker};

use super::{Backend, Part};
use crate::{
    Result, interrupt,
    storage::{HostBuffer, Storage},
};

/// Some elements to read. Holding their storage keeps it from being written or reused.
pub(crate) struct Source {
    pub storage: Arc<Storage>,
    pub range: Range<usize>,
}

impl Source {
    pub fn whole(storage: Arc<Storage>) -> Self {
        Self { range: 0..storage.len, storage }
    }

    pub fn part(&self) -> Part<'_> {
        Part { storage: &self.storage, range: self.range.clone() }
    }
}

/// How much of a large read is on its way at a time.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum ReadAhead {
    /// It then arrives however rarely it is polled, and lets go of its sources at once.
    All,
    /// That bounds the staging memory of a read that is waited for.
    Bounded,
}

/// Values on their way to the host.
pub(crate) trait PendingRead: Send + Sync {
    /// Gives the values once, when they are all there. Otherwise it will wake `waker` when there is
    /// reason to ask again. It never waits.
    fn poll(&mut self, waker: Option<&Waker>) -> Result<Option<Vec<HostBuffer>>>;

    fn wait(&mut self) -> Result<Vec<HostBuffer>>;
}

/// Values that are on the host already.
impl PendingRead for Vec<HostBuffer> {
    fn poll(&mut self, _: Option<&Waker>) -> Result<Option<Vec<HostBuffer>>> {
        self.wait().map(Some)
    }

    fn wait(&mut self) -> Result<Vec<HostBuffer>> {
        Ok(std::mem::take(self))
    }
}

/// Reads a storage and waits for it, with no regard to its checks. Nothing interrupts it.
pub(super) fn read_whole(
    backend: &dyn Backend,
    storage: impl Into<Arc<Storage>>,
) -> Result<HostBuffer> {
    let sources = vec![Source::whole(storage.into())];
    interrupt::shielded(|| Ok(backend.start_read(sources, ReadAhead::Bounded)?.wait()?.remove(0)))
}
