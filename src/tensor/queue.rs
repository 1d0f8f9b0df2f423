//! The calls on a device that start its work, which includes a pending product.

use super::product;
use crate::{
    Device, Profile, Result,
    backend::profiler::{Detail, Listener},
};

impl Device {
    /// Starts the queued work, and this thread's pending product, without waiting. Pending elementwise work
    /// is not queued until [`Tensor::eval`](crate::Tensor::eval).
    pub fn flush(&self) -> Result<()> {
        product::queue_latest(self)?;
        self.engine().backend.flush()
    }

    /// Waits for all that [`flush`](Self::flush) starts, and reports any failure in it.
    pub fn sync(&self) -> Result<()> {
        product::queue_latest(self)?;
        self.engine().sync().map_err(|error| error.with_async_form("sync_async"))
    }

    /// As [`sync`](Self::sync), on every target.
    pub async fn sync_async(&self) -> Result<()> {
        product::queue_latest(self)?;
        self.engine().sync_async().await
    }

    /// Runs `work`, and times each kernel that this device runs meanwhile, for any thread.
    ///
    /// It waits for the device before and after. Pending elementwise work counts only once something
    /// evaluates it.
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// let x = Tensor::ones(&[8, 100], DType::F32, &device)?;
    /// let (_, profile) = device.profile(|| x.softmax(-1))?;
    /// assert_eq!(profile.kernels["normalize"].launches, 1);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn profile<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<(T, Profile)> {
        let profiling = self.start_profile()?;
        let value = work();
        let profile = profiling.finish()?;
        Ok((value?, profile))
    }

    /// As [`profile`](Self::profile), for work that is not one closure.
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// let profiling = device.start_profile()?;
    /// Tensor::ones(&[8, 100], DType::F32, &device)?.softmax(-1)?;
    /// assert_eq!(profiling.finish()?.kernels["normalize"].launches, 1);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn start_profile(&self) -> Result<Profiling> {
        self.engine().backend.check_profiling()?;
        self.drain()?;
        let listener = self.engine().backend.profiler().listen(Detail::EachLaunch);
        Ok(Profiling { device: self.clone(), listener })
    }

    /// As [`Self::sync`], but it leaves failed checks for the reads to report.
    fn drain(&self) -> Result<()> {
        product::queue_latest(self)?;
        self.engine().backend.sync()
    }
}

/// Times a device's kernels, from [`Device::start_profile`] until it is finished or dropped.
#[must_use = "dropping it ends the timing"]
pub struct Profiling {
    device: Device,
    listener: Listener,
}

impl Profiling {
    /// Waits for the device, and gives what it has run.
    pub fn finish(self) -> Result<Profile> {
        self.device.drain().map(|()| self.listener.take())
    }
}

impl Drop for Profiling {
    fn drop(&mut self) {
        self.device.engine().backend.profiler().dismiss(&self.listener);
    }
}

impl std::fmt::Debug for Profiling {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Profiling({})", self.device.info())
    }
}
