//! Where a device's time went.

use std::{collections::BTreeMap, fmt, io::Write, path::Path, time::Duration};

use serde_json::json;

use crate::{Error, Result, platform::files};

/// Later launches are in the totals only, which bounds the memory.
const MAX_LAUNCHES: usize = 1_000_000;

/// The kernels that ran on a device during [`Device::profile`](crate::Device::profile). It prints as a
/// table.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Profile {
    /// The device's name and API.
    pub device: String,
    /// By each kernel's name.
    pub kernels: BTreeMap<String, KernelTotals>,
    /// The first million, in order.
    pub launches: Vec<TimedLaunch>,
    /// Whether the GPU has no clock for this, so that the host waited for each launch, and timed that.
    pub is_timed_by_host: bool,
}

/// All the launches of one kernel.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct KernelTotals {
    /// On the device.
    pub time: Duration,
    /// How many there were.
    pub launches: u64,
    /// How many of them the device gave no valid times for. Those are left out of `time`, and of
    /// [`Profile::launches`].
    pub untimed: u64,
    /// As [`Stats::bytes_moved`](crate::Stats::bytes_moved) counts them.
    pub bytes: u64,
}

/// One launch of a kernel.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TimedLaunch {
    /// A built-in kernel's name, or a user's entry point.
    pub kernel: String,
    /// On the device's clock, whose origin is arbitrary.
    pub start: Duration,
    /// How long it ran.
    pub time: Duration,
    /// That it read and wrote.
    pub bytes: u64,
}

impl Profile {
    pub(crate) fn add(&mut self, launch: &TimedLaunch) {
        self.count(launch).time += launch.time;
    }

    pub(crate) fn list(&mut self, launch: &TimedLaunch) {
        if self.launches.len() < MAX_LAUNCHES {
            self.launches.push(launch.clone());
        }
    }

    pub(crate) fn add_untimed(&mut self, launch: &TimedLaunch) {
        self.count(launch).untimed += 1;
    }

    fn count(&mut self, launch: &TimedLaunch) -> &mut KernelTotals {
        let totals = self.kernels.entry(launch.kernel.clone()).or_default();
        totals.launches += 1;
        totals.bytes += launch.bytes;
        totals
    }

    /// Saves the launches in the JSON trace format, which Perfetto opens.
    pub fn save_trace(&self, path: impl AsRef<Path>) -> Result<()> {
        save_traces(std::slice::from_ref(self), path.as_ref())
    }
}

/// Each device is a process of the trace.
pub(crate) fn save_traces(profiles: &[Profile], path: &Path) -> Result<()> {
    let microseconds = |time: Duration| time.as_secs_f64() * 1e6;
    let events = (1..).zip(profiles).flat_map(|(pid, Profile { device, launches, .. })| {
        let origin = launches.iter().map(|launch| launch.start).min().unwrap_or_default();
        let slice = move |TimedLaunch { kernel, start, time, bytes }: &TimedLaunch| {
            json!({"ph": "X", "pid": pid, "tid": pid, "name": kernel, "ts": microseconds(*start - origin), "dur": microseconds(*time), "args": {"bytes": bytes}})
        };
        [json!({"ph": "M", "pid": pid, "name": "process_name", "args": {"name": device}})].into_iter().chain(launches.iter().map(slice))
    });
    let lines: Vec<_> = events.map(|event| event.to_string()).collect();
    let text = format!("{{\"traceEvents\": [\n{}\n]}}\n", lines.join(",\n"));
    files::replace(path, |file| file.write_all(text.as_bytes()))
        .map_err(|error| Error::file(path, error))
}

/// The kernels, from the one that took longest.
impl fmt::Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut kernels = Vec::from_iter(&self.kernels);
        kernels.sort_by_key(|(_, totals)| std::cmp::Reverse(totals.time));
        let all = kernels
            .iter()
            .map(|(_, totals)| totals.time.as_secs_f64())
            .sum::<f64>()
            .max(f64::MIN_POSITIVE);
        writeln!(
            f,
            "{}{}",
            self.device,
            if self.is_timed_by_host { ", timed by the host" } else { "" }
        )?;
        write!(f, "{:24} {:>12} {:>6} {:>10} {:>16}", "kernel", "ms", "%", "launches", "bytes")?;
        kernels.into_iter().try_for_each(
            |(name, KernelTotals { time, launches, untimed, bytes })| {
                let seconds = time.as_secs_f64();
                write!(
                    f,
                    "\n{name:24} {:12.3} {:6.1} {launches:10} {bytes:16}",
                    1e3 * seconds,
                    100.0 * seconds / all
                )?;
                match untimed {
                    0 => Ok(()),
                    _ => write!(f, "  (the device gave no time for {untimed})"),
                }
            },
        )
    }
}
