//! Pairs the launches that a driver has timed with their names.

use parking_lot::Mutex;

use super::{
    driver::{Driver, DriverResult, MAX_TIMED},
    stream::Stream,
};
use crate::{
    DeviceInfo, Result, TimedLaunch,
    backend::profiler::{Profiler, host_time},
};

pub(super) struct Timing {
    pub profiler: Profiler,
    /// Launches whose times the driver still has. The lock keeps the two in one order.
    untimed: Mutex<Vec<TimedLaunch>>,
}

impl Timing {
    pub fn new(info: &DeviceInfo, has_clock: bool) -> Self {
        Self { profiler: Profiler::new(info, !has_clock), untimed: Mutex::default() }
    }

    pub fn launch(
        &self,
        stream: &Stream,
        kernel: &str,
        bytes: u64,
        launch: impl FnOnce(&dyn Driver, bool) -> DriverResult<()>,
    ) -> Result<()> {
        let mut own = TimedLaunch {
            kernel: kernel.into(),
            start: Default::default(),
            time: Default::default(),
            bytes,
        };
        let mut untimed = self.untimed.lock();
        if stream.capabilities.has_clock {
            stream.call(0, |driver| launch(driver, true))?;
            untimed.push(own);
            return if untimed.len() == MAX_TIMED {
                self.fill_in(stream, &mut untimed)
            } else {
                Ok(())
            };
        }
        stream.call(0, |driver| {
            driver.sync()?;
            own.start = host_time();
            launch(driver, false).and_then(|()| driver.sync())
        })?;
        self.profiler.record(&TimedLaunch { time: host_time() - own.start, ..own });
        Ok(())
    }

    pub fn collect(&self, stream: &Stream) -> Result<()> {
        if self.profiler.is_on() { self.fill_in(stream, &mut self.untimed.lock()) } else { Ok(()) }
    }

    fn fill_in(&self, stream: &Stream, untimed: &mut Vec<TimedLaunch>) -> Result<()> {
        if !untimed.is_empty() {
            for (launch, times) in std::mem::take(untimed)
                .into_iter()
                .zip(stream.call(0, |driver| driver.launch_times())?)
            {
                self.profiler.record(&TimedLaunch {
                    start: times.start,
                    time: times.end.saturating_sub(times.start),
                    ..launch
                });
            }
        }
        Ok(())
    }
}
