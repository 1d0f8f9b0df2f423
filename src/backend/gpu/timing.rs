//! Pairs the launches that a driver has timed with their names.

use std::{ops::Range, time::Duration};

use parking_lot::Mutex;

use super::{
    driver::{Driver, DriverResult, MAX_TIMED},
    stream::Stream,
};
use crate::{
    DeviceInfo, Result, TimedLaunch, backend::profiler::Profiler, platform::clock::host_time,
    profile::current_label,
};

pub(super) struct Timing {
    pub profiler: Profiler,
    /// The lock keeps these and the driver's in one order.
    queued: Mutex<Queued>,
}

#[derive(Default)]
struct Queued {
    /// Those whose times the driver still has.
    launches: Vec<TimedLaunch>,
    /// Of those that it has given.
    latest_start: Duration,
}

impl Timing {
    pub fn new(info: &DeviceInfo, has_clock: bool) -> Self {
        Self { profiler: Profiler::new(info, !has_clock), queued: Mutex::default() }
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
            label: current_label(),
            start: Default::default(),
            time: Default::default(),
            bytes,
        };
        let mut queued = self.queued.lock();
        if stream.capabilities.has_clock {
            stream.call(0, |driver| launch(driver, true))?;
            queued.launches.push(own);
            if queued.launches.len() == MAX_TIMED {
                stream.count_wait();
                self.fill_in(stream, &mut queued)?;
            }
            return Ok(());
        }
        stream.count_wait();
        stream.call(0, |driver| {
            driver.sync()?;
            own.start = host_time();
            launch(driver, false).and_then(|()| driver.sync())
        })?;
        self.profiler.record(&TimedLaunch { time: host_time() - own.start, ..own });
        Ok(())
    }

    pub fn collect(&self, stream: &Stream) -> Result<()> {
        if self.profiler.is_on() { self.fill_in(stream, &mut self.queued.lock()) } else { Ok(()) }
    }

    fn fill_in(&self, stream: &Stream, queued: &mut Queued) -> Result<()> {
        if queued.launches.is_empty() {
            return Ok(());
        }
        let launches = std::mem::take(&mut queued.launches);
        let all_times = stream.call(0, |driver| driver.launch_times())?;
        let earliest = queued.latest_start;
        // It may go back, since a device's clock wraps.
        let starts = all_times.iter().map(|times| times.start).filter(|start| !start.is_zero());
        queued.latest_start = starts.max().unwrap_or(earliest);
        for (launch, times) in launches.into_iter().zip(all_times) {
            if is_believable(&times, earliest) {
                self.profiler.record(&TimedLaunch {
                    start: times.start,
                    time: times.end - times.start,
                    ..launch
                });
            } else {
                self.profiler.record_untimed(&launch);
            }
        }
        Ok(())
    }
}

/// A timestamp that was never written is zero, or left over from an earlier batch, whose last launch
/// started at `earliest`.
fn is_believable(times: &Range<Duration>, earliest: Duration) -> bool {
    earliest < times.start && times.start <= times.end
}
