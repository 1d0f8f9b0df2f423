//! The engine's reads, which bring back the status of deferred checks along with the values.

use std::{
    future::poll_fn,
    slice,
    sync::Arc,
    task::{Poll, Waker},
};

use super::{Engine, PendingRead, ReadAhead, Source};
use crate::{
    Api, DType, Error, Result,
    storage::{Check, Checks, HostBuffer},
};

/// Past this, adding a check waits for them all.
const MAX_UNREPORTED: usize = 1024;

/// A read of a storage's values that has started.
pub(crate) struct Download {
    read: CheckedRead,
    checks: Checks,
    dtype: DType,
}

/// A read of some checks' statuses, and then perhaps of values.
struct CheckedRead {
    pending: Box<dyn PendingRead>,
    open: Vec<Arc<Check>>,
}

impl CheckedRead {
    /// Gives each check its result, and returns the values.
    fn validate(&self, arrived: Vec<HostBuffer>) -> Option<HostBuffer> {
        let mut arrived = arrived.into_iter();
        for (check, status) in self.open.iter().zip(&mut arrived) {
            check.validate(status);
        }
        arrived.next()
    }

    fn wait(mut self) -> Result<()> {
        let arrived = self.pending.wait()?;
        self.validate(arrived);
        Ok(())
    }
}

impl Engine {
    pub fn start_download(&self, source: Source, ahead: ReadAhead) -> Result<Download> {
        self.health()?;
        let checks = source.storage.checks.clone();
        let dtype = source.storage.dtype;
        let values = Some(source).filter(|source| !source.range.is_empty());
        Ok(Download { read: self.start_read(checks.as_slice(), values, ahead)?, checks, dtype })
    }

    /// As [`PendingRead::poll`].
    pub fn poll_download(
        &self,
        download: &mut Download,
        waker: Option<&Waker>,
    ) -> Result<Option<HostBuffer>> {
        let arrived = download.read.pending.poll(waker)?;
        arrived.map(|arrived| self.finish_download(download, arrived)).transpose()
    }

    pub fn wait_for_download(&self, mut download: Download) -> Result<HostBuffer> {
        let arrived = download.read.pending.wait()?;
        self.finish_download(&download, arrived)
    }

    pub fn download(&self, source: Source) -> Result<HostBuffer> {
        self.wait_for_download(self.start_download(source, ReadAhead::Bounded)?)
    }

    pub async fn download_async(&self, source: Source) -> Result<HostBuffer> {
        let mut download = self.start_download(source, ReadAhead::Bounded)?;
        arrival(|waker| self.poll_download(&mut download, Some(waker))).await
    }

    /// Fails if the values that have these checks cannot be trusted.
    pub fn verify(&self, checks: &Checks) -> Result<()> {
        self.health()?;
        self.wait_for_checks(checks.as_slice())?;
        self.report(checks)
    }

    /// The first failure among the results so far. A sync then reports none of these checks.
    pub fn report(&self, checks: &Checks) -> Result<()> {
        if !checks.as_slice().is_empty() {
            self.unreported.lock().retain(|check| !checks.contains(check));
        }
        first_failure(checks.as_slice())
    }

    /// Makes the next sync report a failure, and so every read of a storage that inherits the result.
    pub fn defer(&self, check: Check) -> Result<Checks> {
        let check = Arc::new(check);
        if self.info.api == Api::Cpu {
            self.wait_for_checks(slice::from_ref(&check))?;
            if !check.has_failed() {
                return Ok(Checks::default());
            }
        }
        let mut unreported = self.unreported.lock();
        unreported.push(check.clone());
        if unreported.len() > MAX_UNREPORTED {
            let all = unreported.clone();
            drop(unreported);
            match self.wait_for_checks(&all) {
                // The oldest are then reported only by the reads that depend on them.
                Err(Error::WouldBlock { .. }) => {
                    drop(self.unreported.lock().drain(..MAX_UNREPORTED / 2))
                }
                other => other?,
            }
            let mut is_first = true;
            self.unreported.lock().retain(|check| {
                check.result().is_none() || (check.has_failed() && std::mem::take(&mut is_first))
            });
        }
        Ok(Checks::of(check))
    }

    pub fn sync(&self) -> Result<()> {
        let checks = self.unreported.lock().clone();
        let read = self.start_read(&checks, None, ReadAhead::Bounded)?;
        // Reading any status waits for all that was queued before it.
        if read.open.is_empty() {
            self.backend.sync()?;
        } else {
            read.wait()?;
        }
        self.report_synced(&checks)
    }

    pub async fn sync_async(&self) -> Result<()> {
        let checks = self.unreported.lock().clone();
        let mut read = self.start_read(&checks, None, ReadAhead::Bounded)?;
        if read.open.is_empty() {
            read.pending = self.backend.start_read(Vec::new(), ReadAhead::Bounded)?;
        }
        let arrived = arrival(|waker| read.pending.poll(Some(waker))).await?;
        read.validate(arrived);
        self.report_synced(&checks)
    }

    fn report_synced(&self, checks: &[Arc<Check>]) -> Result<()> {
        self.unreported.lock().retain(|own| !checks.iter().any(|check| Arc::ptr_eq(own, check)));
        first_failure(checks)
    }

    fn wait_for_checks(&self, checks: &[Arc<Check>]) -> Result<()> {
        self.start_read(checks, None, ReadAhead::Bounded)?.wait()
    }

    fn start_read(
        &self,
        checks: &[Arc<Check>],
        values: Option<Source>,
        ahead: ReadAhead,
    ) -> Result<CheckedRead> {
        let open =
            checks.iter().filter_map(|check| Some((check.clone(), Source::whole(check.status()?))));
        let (open, mut sources): (Vec<_>, Vec<_>) = open.unzip();
        sources.extend(values);
        let pending = if sources.is_empty() {
            Box::new(Vec::new())
        } else {
            self.backend.start_read(sources, ahead)?
        };
        Ok(CheckedRead { pending, open })
    }

    fn finish_download(&self, download: &Download, arrived: Vec<HostBuffer>) -> Result<HostBuffer> {
        let values = download.read.validate(arrived);
        self.report(&download.checks)?;
        values.map_or_else(|| HostBuffer::allocate(download.dtype, 0), Ok)
    }
}

/// Awaits what is polled as a [`PendingRead`] is.
async fn arrival<T>(mut poll: impl FnMut(&Waker) -> Result<Option<T>>) -> Result<T> {
    poll_fn(|context| poll(context.waker()).transpose().map_or(Poll::Pending, Poll::Ready)).await
}

fn first_failure(checks: &[Arc<Check>]) -> Result<()> {
    checks.iter().filter_map(|check| check.result()).try_for_each(Clone::clone)
}
