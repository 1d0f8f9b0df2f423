//! `anygpu bench --full`: everyday jobs, each against what the device could do at best.

use std::time::Instant;

use anygpu::{Api, Device, DeviceKind, Result, Tensor, internals};
use serde::Serialize;

use super::jobs::{Job, Kind, Work};
use crate::{Outcome, output};

const JOBS: &str = include_str!("jobs.txt");

/// Far more than any cache holds.
const COPY_BYTES: u64 = 256 << 20;

/// Runs are queued back to back for about this long, so that the wait at the end does not count.
const BATCH_SECONDS: f64 = 0.03;

#[derive(Serialize)]
struct Route {
    name: String,
    api: Api,
    kind: DeviceKind,
    copy_gb_per_s: f64,
    jobs: Vec<Row>,
}

#[derive(Serialize)]
struct Row {
    job: String,
    #[serde(flatten)]
    figures: Option<Figures>,
    error: Option<String>,
}

#[derive(Serialize)]
struct Figures {
    microseconds: f64,
    launches: u64,
    bytes_moved: u64,
    fraction_of_copy: Option<f64>,
    fraction_of_cublas: Option<f64>,
}

pub fn run(devices: &[Device], jobs: &[Job], as_json: bool) -> Outcome {
    let all: Vec<Job> = JOBS.lines().map(str::parse).collect::<Result<_, _>>()?;
    let jobs = if jobs.is_empty() { &all } else { jobs };
    // A whole run takes minutes, so each line is shown as it comes.
    let show = |line: String| {
        if !as_json {
            return output::print(line);
        }
        output::note(line);
        Ok(())
    };
    let mut routes = Vec::new();
    for device in devices {
        let (info, bench) = (device.info(), Bench::new(device)?);
        let copy_gb_per_s = 1e-9 * bench.copy_bytes_per_second;
        show(format!("{info} copies {copy_gb_per_s:.1} GB/s"))?;
        show(line(["JOB", "us", "LAUNCHES", "OF COPY", "OF CUBLAS"].map(String::from)))?;
        let mut rows = Vec::new();
        for job in jobs {
            let figures = bench.measure(job).map_err(|error| error.to_string());
            show(text(job, &figures))?;
            rows.push(Row {
                job: job.to_string(),
                error: figures.as_ref().err().cloned(),
                figures: figures.ok(),
            });
        }
        routes.push(Route {
            name: info.name.clone(),
            api: info.api,
            kind: info.kind,
            copy_gb_per_s,
            jobs: rows,
        });
    }
    if as_json {
        output::print_json(&routes)?;
    }
    let first_error = routes.into_iter().flat_map(|route| route.jobs).find_map(|row| row.error);
    first_error.map_or(Ok(()), |error| Err(error.into()))
}

fn line([job, time, launches, of_copy, of_cublas]: [String; 5]) -> String {
    format!("{job:38}{time:>12}{launches:>10}{of_copy:>9}{of_cublas:>11}")
}

fn text(job: &Job, figures: &Result<Figures, String>) -> String {
    let fraction = |value: Option<f64>| value.map_or("-".into(), |value| format!("{value:.2}"));
    match figures {
        Ok(own) => line([
            job.to_string(),
            format!("{:.1}", own.microseconds),
            own.launches.to_string(),
            fraction(own.fraction_of_copy),
            fraction(own.fraction_of_cublas),
        ]),
        Err(error) => format!("{job} failed: {error}"),
    }
}

struct Bench {
    device: Device,
    /// For bare products, which are to show our kernels and not cuBLAS.
    own_kernels: Device,
    /// The same card through CUDA, if it has cuBLAS there.
    cublas: Option<Device>,
    copy_bytes_per_second: f64,
}

impl Bench {
    fn new(device: &Device) -> Result<Self> {
        let info = device.info();
        let is_same_card = |other: &Device| {
            other == device
                || (info.pci_address.is_some() && other.info().pci_address == info.pci_address)
        };
        let cuda =
            info.kind.is_gpu().then(|| internals::routes_of(Api::Cuda)).into_iter().flatten();
        let bytes = COPY_BYTES.min(info.limits.max_buffer_bytes);
        let source = Tensor::uniform(&[bytes as usize / 4], 1, device)?.eval()?;
        let copy: Work = Box::new(move || Ok(&source + 1.0));
        Ok(Self {
            copy_bytes_per_second: 2.0 * bytes as f64 / seconds(&copy, device)?,
            own_kernels: internals::without_vendor_library(device)?,
            cublas: cuda.flatten().filter(is_same_card).find(internals::has_vendor_library),
            device: device.clone(),
        })
    }

    fn measure(&self, job: &Job) -> Result<Figures> {
        let is_product = matches!(job.kind, Kind::Matmul | Kind::MatmulNt);
        let device = if is_product { &self.own_kernels } else { &self.device };
        let work = job.prepare(device)?;
        let own = seconds(&work, device)?;
        let before = device.stats();
        work()?.eval()?;
        let after = device.stats();
        drop(work);
        device.release_memory()?;
        let with_cublas = |device: &Device| {
            let seconds = seconds(&job.prepare(device)?, device)?;
            device.release_memory().map(|()| seconds)
        };
        let cublas = self.cublas.as_ref().filter(|_| is_product).map(with_cublas).transpose()?;
        Ok(Figures {
            microseconds: 1e6 * own,
            launches: after.launches - before.launches,
            bytes_moved: after.bytes_moved - before.bytes_moved,
            fraction_of_copy: job
                .least_bytes()
                .map(|bytes| bytes as f64 / own / self.copy_bytes_per_second),
            fraction_of_cublas: cublas.map(|theirs| theirs / own),
        })
    }
}

/// For one run: the median of five batches, after a first run that compiles. A slow job runs once.
fn seconds(work: &Work, device: &Device) -> Result<f64> {
    let batch = |runs: usize| {
        let start = Instant::now();
        (0..runs).try_for_each(|_| work()?.eval().map(drop))?;
        device.sync().map(|()| start.elapsed().as_secs_f64() / runs as f64)
    };
    let once = batch(1).and_then(|_| batch(1))?;
    if once > 10.0 * BATCH_SECONDS {
        return Ok(once);
    }
    let runs = ((BATCH_SECONDS / once) as usize).clamp(1, 1000);
    let mut times = (0..5).map(|_| batch(runs)).collect::<Result<Vec<_>>>()?;
    times.sort_by(f64::total_cmp);
    Ok(times[2])
}
