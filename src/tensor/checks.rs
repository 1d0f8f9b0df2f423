//! Deferred checks, as tensors carry them.

use std::{fmt, ops::RangeInclusive};

use parking_lot::Mutex;

use super::Tensor;
use crate::{
    DType, Device, Error, Result,
    backend::{Download, ReadAhead, Source},
    layout::Layout,
    op::View,
    storage::{Check, Checks},
};

impl Tensor {
    /// Gives now any error that reading this tensor would give for an index out of range or a singular matrix.
    /// **It waits for the device**, unless no such check is open.
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// let x = Tensor::arange(0..3, DType::I32, &device)?;
    /// assert!(x.take(&(&x + 1), 0)?.verify().is_err());
    /// # Ok::<(), Error>(())
    /// ```
    pub fn verify(&self) -> Result<()> {
        self.device()
            .engine()
            .verify(&self.checks())
            .map_err(|error| error.with_async_form("sync_async"))
    }

    /// This tensor, whose values and all that come of them stand only if the status is `valid`, as
    /// in [`Check`]. The status is read along with them, so nothing waits here.
    pub(crate) fn with_check(
        mut self,
        status: &Self,
        valid: &[RangeInclusive<i64>],
        explain: impl Fn(&[i64]) -> Error + Send + Sync + 'static,
    ) -> Result<Self> {
        let check = Check::new(status.stored()?.storage, valid, explain);
        let checks = self.device().engine().defer(check)?;
        self.storage_mut()?.checks.inherit(&checks);
        Ok(self)
    }

    /// Whether reading it is already known to be an error.
    pub(crate) fn has_failed_check(&self) -> bool {
        self.checks().as_slice().iter().any(|check| check.has_failed())
    }
}

/// Lets an update through only if some checks pass, and decides that on the device. A bad batch then
/// spoils no weights, and nothing waits for the result.
pub(crate) struct Gate {
    checks: Checks,
    /// A bool scalar, which carries the checks.
    passes: Tensor,
    /// Brings the result, once it has been asked for.
    download: Mutex<Option<Download>>,
}

impl Gate {
    /// For the checks that some tensors carry, unless all of those have passed. It is an error if one
    /// is known to have failed.
    pub fn of<'a>(tensors: impl IntoIterator<Item = &'a Tensor>) -> Result<Option<Self>> {
        let tensors = Vec::from_iter(tensors);
        let Some(device) = tensors.first().map(|x| x.device()) else { return Ok(None) };
        if tensors.iter().any(|x| x.device() != device) {
            // A result can reach another device only through the host.
            for x in tensors.iter().filter(|x| !x.checks().as_slice().is_empty()) {
                x.device().engine().verify(&x.detach().stored()?.storage.checks)?;
            }
            return Ok(None);
        }
        let mut checks = Checks::default();
        for x in &tensors {
            checks.inherit(&x.checks());
        }
        let mut conditions = Vec::new();
        for check in checks.as_slice() {
            if let Some(storage) = check.status() {
                let layout = Layout::contiguous(&[storage.len]);
                let status = Tensor::from_view(View { storage, layout }, device);
                conditions.push(is_valid(&status, &check.valid)?);
            } else if check.has_failed() {
                device.engine().report(&checks)?;
            }
        }
        let Some(mut passes) = conditions.into_iter().reduce(|a, b| a & b) else { return Ok(None) };
        passes.storage_mut()?.checks.inherit(&checks);
        Ok(Some(Self { checks, passes, download: Mutex::default() }))
    }

    /// `new` if the checks pass, and otherwise `old`. It is pending, and is for [`Self::clear`] once stored.
    pub fn choose(&self, new: &Tensor, old: &Tensor) -> Result<Tensor> {
        self.passes.try_select(new, old)
    }

    /// Makes a chosen tensor readable whatever the result. It keeps the checks of the old values.
    pub fn clear(chosen: &mut Tensor, old: &Tensor) -> Result<()> {
        chosen.storage_mut()?.checks = old.checks();
        Ok(())
    }

    /// Whether the checks have passed, if that is known.
    pub fn result(&self) -> Option<bool> {
        let checks = self.checks.as_slice();
        if checks.iter().any(|check| check.has_failed()) {
            return Some(false);
        }
        checks.iter().all(|check| check.has_passed()).then_some(true)
    }

    /// Starts to read the result.
    pub fn ask(&self) -> Result<()> {
        let source = Source { storage: self.passes.stored()?.storage, range: 0..0 };
        let download = self.passes.device().engine().start_download(source, ReadAhead::All)?;
        *self.download.lock() = Some(download);
        Ok(())
    }

    /// Whether the result has arrived, or the error of a failure. It never waits.
    pub fn poll(&self) -> Result<bool> {
        let engine = self.passes.device().engine();
        let mut download = self.download.lock();
        if let Some(mut started) = download.take().filter(|_| self.result().is_none())
            && engine.poll_download(&mut started, None)?.is_none()
        {
            *download = Some(started);
            return Ok(false);
        }
        engine.report(&self.checks).map(|()| true)
    }

    pub fn device(&self) -> &Device {
        self.passes.device()
    }
}

impl fmt::Debug for Gate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Gate").field("result", &self.result()).finish()
    }
}

fn is_valid(status: &Tensor, valid: &[RangeInclusive<i64>]) -> Result<Tensor> {
    let mut all = Tensor::ones(&[], DType::Bool, status.device())?;
    for (values, range) in status.cast(DType::I64).split(valid.len(), 0)?.iter().zip(valid) {
        all = all
            & (values.greater_equal(*range.start()) & values.less_equal(*range.end())).all_all()?;
    }
    Ok(all)
}
