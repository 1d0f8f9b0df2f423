//! Where a device's time went.

use std::{
    cell::RefCell, collections::BTreeMap, fmt, io::Write, path::Path, sync::Arc, time::Duration,
};

use serde_json::json;

use crate::{Error, Result, platform::files};

/// Later launches are in the totals only, which bounds the memory.
const MAX_LAUNCHES: usize = 1_000_000;

/// A table of labels ends after so many.
const MAX_PRINTED_LABELS: usize = 40;

pub(crate) type Label = Option<Arc<str>>;

thread_local!(static LABEL: RefCell<Label> = const { RefCell::new(None) });

/// Names the kernels that this thread launches during `work`, for [`Profile::labels`]. The innermost label counts.
///
/// A product or a convolution keeps the label that it was called under. Pending elementwise work gets that of the kernel
/// that it runs in.
///
/// ```
/// # use anygpu::*;
/// # let device = Device::auto();
/// let x = Tensor::ones(&[8, 100], DType::F32, &device)?;
/// let (_, profile) = device.profile(|| with_label("head", || x.softmax(-1)))?;
/// assert_eq!(profile.labels["head"].launches, 1);
/// # Ok::<(), Error>(())
/// ```
pub fn with_label<T>(label: impl Into<Arc<str>>, work: impl FnOnce() -> T) -> T {
    under_label(Some(label.into()), work)
}

pub(crate) fn under_label<T>(label: Label, work: impl FnOnce() -> T) -> T {
    /// Puts the outer label back, also after a panic.
    struct Outer(Label);
    impl Drop for Outer {
        fn drop(&mut self) {
            swap_label(self.0.take());
        }
    }
    let _outer = Outer(swap_label(label));
    work()
}

/// A thread that is ending has none.
fn swap_label(label: Label) -> Label {
    LABEL.try_with(|own| own.replace(label)).ok().flatten()
}

pub(crate) fn current_label() -> Label {
    LABEL.try_with(|own| own.borrow().clone()).ok().flatten()
}

/// The kernels that ran on a device during [`Device::profile`](crate::Device::profile). It prints as a
/// table.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Profile {
    /// The device's name and API.
    pub device: String,
    /// By each kernel's name.
    pub kernels: BTreeMap<String, KernelTotals>,
    /// By each name from [`with_label`]. An ONNX model gives those of its nodes.
    pub labels: BTreeMap<String, KernelTotals>,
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
    /// From [`with_label`].
    pub label: Option<Arc<str>>,
    /// On the device's clock, whose origin is arbitrary.
    pub start: Duration,
    /// How long it ran.
    pub time: Duration,
    /// That it read and wrote.
    pub bytes: u64,
}

impl Profile {
    pub(crate) fn add(&mut self, launch: &TimedLaunch) {
        self.count(launch, Some(launch.time));
    }

    pub(crate) fn list(&mut self, launch: &TimedLaunch) {
        if self.launches.len() < MAX_LAUNCHES {
            self.launches.push(launch.clone());
        }
    }

    pub(crate) fn add_untimed(&mut self, launch: &TimedLaunch) {
        self.count(launch, None);
    }

    fn count(&mut self, launch: &TimedLaunch, time: Option<Duration>) {
        let of_kernel = self.kernels.entry(launch.kernel.clone()).or_default();
        let of_label =
            launch.label.as_ref().map(|label| self.labels.entry(label.to_string()).or_default());
        for totals in [of_kernel].into_iter().chain(of_label) {
            totals.launches += 1;
            totals.bytes += launch.bytes;
            totals.time += time.unwrap_or_default();
            totals.untimed += u64::from(time.is_none());
        }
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
        let slice = move |TimedLaunch { kernel, label, start, time, bytes }: &TimedLaunch| {
            let name = label.as_ref().map_or(kernel.clone(), |label| format!("{kernel} in {label}"));
            json!({"ph": "X", "pid": pid, "tid": pid, "name": name, "ts": microseconds(*start - origin), "dur": microseconds(*time), "args": {"bytes": bytes}})
        };
        [json!({"ph": "M", "pid": pid, "name": "process_name", "args": {"name": device}})].into_iter().chain(launches.iter().map(slice))
    });
    let lines: Vec<_> = events.map(|event| event.to_string()).collect();
    let text = format!("{{\"traceEvents\": [\n{}\n]}}\n", lines.join(",\n"));
    files::replace(path, |file| file.write_all(text.as_bytes()))
        .map_err(|error| Error::file(path, error))
}

/// The kernels, from the one that took longest, and then any labels.
impl fmt::Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let all: Duration = self.kernels.values().map(|totals| totals.time).sum();
        let note = if self.is_timed_by_host { ", timed by the host" } else { "" };
        writeln!(f, "{}{note}", self.device)?;
        write_table(f, "kernel", &self.kernels, usize::MAX, all)?;
        if !self.labels.is_empty() {
            f.write_str("\n\n")?;
            write_table(f, "label", &self.labels, MAX_PRINTED_LABELS, all)?;
        }
        Ok(())
    }
}

fn write_table(
    f: &mut fmt::Formatter<'_>,
    title: &str,
    named: &BTreeMap<String, KernelTotals>,
    max_rows: usize,
    all: Duration,
) -> fmt::Result {
    let mut rows = Vec::from_iter(named);
    rows.sort_by_key(|(_, totals)| std::cmp::Reverse(totals.time));
    rows.truncate(max_rows);
    let width = rows.iter().map(|(name, _)| name.chars().count()).max().unwrap_or(0).clamp(24, 80);
    write!(f, "{title:width$} {:>12} {:>6} {:>10} {:>16}", "ms", "%", "launches", "bytes")?;
    for (name, KernelTotals { time, launches, untimed, bytes }) in rows {
        let milliseconds = 1e3 * time.as_secs_f64();
        let percent = 100.0 * time.as_secs_f64() / all.as_secs_f64().max(f64::MIN_POSITIVE);
        write!(f, "\n{name:width$} {milliseconds:12.3} {percent:6.1} {launches:10} {bytes:16}")?;
        if *untimed > 0 {
            write!(f, "  (the device gave no time for {untimed})")?;
        }
    }
    if named.len() > max_rows {
        write!(f, "\nand {} more", named.len() - max_rows)?;
    }
    Ok(())
}
