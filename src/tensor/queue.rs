//! The calls on a device that start its work, which includes a pending product.

use super::product;
use crate::{
    Device, Profile, Result,
    backend::profiler::{Detail, Listener, Profiler},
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
        self.engine().sync()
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
        /// Stops the timing, also after an error or a panic.
        struct Session<'a>(&'a Profiler, Listener);
        impl Drop for Session<'_> {
            fn drop(&mut self) {
                self.0.dismiss(&self.1);
            }
        }
        let backend = &self.engine().backend;
        let wait = || product::queue_latest(self).and_then(|()| backend.sync());
        wait()?;
        let session = Session(backend.profiler(), backend.profiler().listen(Detail::EachLaunch));
        let value = work();
        wait()?;
        Ok((value?, session.1.take()))
    }
}
