//! `anygpu bench`

mod full;
mod gpt2;
mod jobs;
mod models;

use std::time::Duration;

use anygpu::{Api, DType, Device, DeviceKind, Tensor, internals::Trial};
use serde::Serialize;

use crate::{
    Adapter, Format, Outcome,
    output::{self, Progress},
};

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    format: Format,
    /// The matrices' size. By default it grows until a product takes long enough to time
    #[arg(long, value_parser = clap::value_parser!(u16).range(1..))]
    size: Option<u16>,
    /// Time everyday jobs, each against the device's copy bandwidth or cuBLAS. Software drivers
    /// would take hours, so they are measured only if named
    #[arg(long, conflicts_with = "size")]
    full: bool,
    /// A job for --full, in place of the usual ones, as in "softmax f32 128x1000"
    #[arg(long, requires = "full")]
    job: Vec<jobs::Job>,
    #[command(flatten)]
    adapter: Adapter,
}

#[derive(Serialize)]
struct Row {
    name: String,
    api: Api,
    kind: DeviceKind,
    #[serde(flatten)]
    figures: Option<Figures>,
    error: Option<String>,
}

#[derive(Serialize)]
struct Figures {
    matmul_size: usize,
    matmul_f32_gflops: f64,
    matmul_f16_gflops: f64,
    bandwidth_gb_per_s: f64,
    /// The native CPU has no transfers.
    upload_gb_per_s: Option<f64>,
    download_gb_per_s: Option<f64>,
    launch_microseconds: f64,
}

const EACH: Duration = Duration::from_millis(300);

pub fn run(options: &Options) -> Outcome {
    let devices = match options.adapter.adapter {
        Some(_) => vec![options.adapter.open()?],
        None => anygpu::internals::routes()
            .filter_map(|route| route.inspect_err(|error| log::warn!("{error}")).ok())
            .filter(|device| !(options.full && device.info().kind == DeviceKind::Software))
            .collect(),
    };
    if options.full {
        return full::run(&devices, &options.job, options.format.json);
    }
    let mut rows = Vec::new();
    let mut progress = Progress::new("measuring");
    for device in &devices {
        progress.show(rows.len() as f64 / devices.len() as f64);
        let info = device.info();
        let figures = measure(device, options.size);
        rows.push(Row {
            name: info.name.clone(),
            api: info.api,
            kind: info.kind,
            error: figures.as_ref().err().map(ToString::to_string),
            figures: figures.ok(),
        });
    }
    drop(progress);
    if options.format.json { output::print_json(&rows) } else { output::print(text(&rows)) }?;
    rows.into_iter().find_map(|row| row.error).map_or(Ok(()), |error| Err(error.into()))
}

fn text(rows: &[Row]) -> String {
    let titles = [
        ["ROUTE", "DEVICE", "MATMUL", "F32", "F16", "MEMORY", "UP", "DOWN", "LAUNCH"],
        ["", "", "size", "GFLOP/s", "GFLOP/s", "GB/s", "GB/s", "GB/s", "us"],
    ];
    let mut table: Vec<_> = titles.iter().map(|titles| titles.map(String::from).to_vec()).collect();
    for row in rows {
        let name: String = row.name.chars().take(30).collect();
        let mut cells = vec![
            row.api.to_string(),
            if row.kind == DeviceKind::Software { format!("{name}*") } else { name },
        ];
        match &row.figures {
            Some(own) => {
                let figures = [
                    Some(own.matmul_f32_gflops),
                    Some(own.matmul_f16_gflops),
                    Some(own.bandwidth_gb_per_s),
                    own.upload_gb_per_s,
                    own.download_gb_per_s,
                    Some(own.launch_microseconds),
                ];
                cells.push(own.matmul_size.to_string());
                cells.extend(
                    figures
                        .map(|figure| figure.map_or("-".into(), |figure| format!("{figure:.1}"))),
                );
            }
            None => cells.push("failed".into()),
        }
        table.push(cells);
    }
    let has_software = rows.iter().any(|row| row.kind == DeviceKind::Software);
    output::table(&table)
        + if has_software {
            "\n* A software driver. Its figures predict nothing about GPUs."
        } else {
            ""
        }
}

fn measure(device: &Device, size: Option<u16>) -> anygpu::Result<Figures> {
    let single = match size {
        Some(size) => Trial::new(size.into(), DType::F32, device)?,
        None => Trial::sized_for(device, Duration::from_millis(20))?,
    };
    let seconds =
        |work: &dyn Fn() -> anygpu::Result<Tensor>| fastest(|| work().and_then(|_| device.sync()));
    let (len, cpu) = (1 << 24, Device::cpu());
    let gigabytes = 4e-9 * len as f64;
    let on_host = Tensor::uniform(&[len], 1, &cpu)?.eval()?;
    let large = on_host.to(device)?;
    let small = Tensor::zeros(&[16], DType::F32, device)?.eval()?;
    let transfer = |from: &Tensor, to: &Device| {
        (*device != cpu)
            .then(|| seconds(&|| from.to(to)).map(|seconds| gigabytes / seconds))
            .transpose()
    };
    Ok(Figures {
        matmul_size: single.size(),
        matmul_f32_gflops: single.gflops(EACH)?,
        matmul_f16_gflops: Trial::new(single.size(), DType::F16, device)?.gflops(EACH)?,
        bandwidth_gb_per_s: 2.0 * gigabytes / seconds(&|| (&large + 1.0).eval())?,
        upload_gb_per_s: transfer(&on_host, device)?,
        download_gb_per_s: transfer(&large, &cpu)?,
        launch_microseconds: 1e3
            * seconds(&|| (0..1000).try_fold(small.clone(), |x, _| (x + 1.0).eval()))?,
    })
}

fn fastest(work: impl Fn() -> anygpu::Result<()>) -> anygpu::Result<f64> {
    anygpu::internals::fastest(EACH, work).map(|duration| duration.as_secs_f64())
}
