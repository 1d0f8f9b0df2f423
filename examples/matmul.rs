//! Multiplies matrices on the chosen device, and checks the result.
//!
//!     cargo run --example matmul -- --adapter discrete

mod support;

use std::{
    process::ExitCode,
    sync::Mutex,
    time::{Duration, Instant},
};

use anygpu::{DType, Device, Tensor};
use clap::Parser;
use support::{Adapter, Outcome};

anygpu::request_high_performance_gpu!();

#[derive(Parser)]
struct Options {
    #[command(flatten)]
    adapter: Adapter,
    /// The rows and columns of the large matrices
    #[arg(long, default_value_t = 1024, value_parser = clap::value_parser!(u32).range(1..))]
    size: u32,
    /// The dtype of the large matrices
    #[arg(long, value_enum, default_value_t = Precision::F32)]
    dtype: Precision,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Precision {
    F32,
    F16,
    Bf16,
    F64,
}

impl Precision {
    fn dtype(self) -> DType {
        match self {
            Self::F32 => DType::F32,
            Self::F16 => DType::F16,
            Self::Bf16 => DType::BF16,
            Self::F64 => DType::F64,
        }
    }

    fn tolerance(self) -> f64 {
        match self {
            Self::F32 => 1e-5,
            Self::F16 => 1e-3,
            Self::Bf16 => 8e-3,
            Self::F64 => 1e-12,
        }
    }
}

/// The kernel of the latest operation, as the placement log names it.
static KERNEL: Mutex<String> = Mutex::new(String::new());

/// Fills in [`KERNEL`], and passes each record on.
struct Watcher(env_logger::Logger);

impl log::Log for Watcher {
    fn enabled(&self, metadata: &log::Metadata) -> bool {
        metadata.target() == "anygpu" || self.0.enabled(metadata)
    }

    fn log(&self, record: &log::Record) {
        if record.target() == "anygpu"
            && let Some((_, name)) = record.args().to_string().rsplit_once(", kernel ")
            && let Ok(mut kernel) = KERNEL.lock()
        {
            name.clone_into(&mut kernel);
        }
        self.0.log(record);
    }

    fn flush(&self) {}
}

fn main() -> ExitCode {
    let options = Options::parse();
    let logger = support::logger().build();
    log::set_max_level(logger.filter().max(log::LevelFilter::Debug));
    log::set_boxed_logger(Box::new(Watcher(logger))).ok();
    options.adapter.run(|device| {
        println!("device: {device}");
        small(device)?;
        large(device, options.size as usize, options.dtype)
    })
}

fn small(device: &Device) -> Outcome {
    let values = vec![1f32, 2., 3., 4., 5., 6.];
    let a = Tensor::from_vec(values.clone(), &[2, 3], device)?;
    let b = Tensor::from_vec(values, &[3, 2], device)?;
    println!("\n[[1, 2, 3], [4, 5, 6]] x [[1, 2], [3, 4], [5, 6]] =\n{}\n", a.matmul(&b)?);
    Ok(())
}

fn large(device: &Device, size: usize, precision: Precision) -> Outcome {
    let a = Tensor::normal(&[size, size], 1, device)?.cast(precision.dtype()).eval()?;
    let b = Tensor::normal(&[size, size], 2, device)?.cast(precision.dtype()).eval()?;
    // The first product compiles the kernel, so it is not timed.
    let product = a.matmul(&b)?.eval()?;
    println!("kernel: {}", KERNEL.lock().map_err(|error| error.to_string())?);
    let doubles = |x: &Tensor| x.to(&Device::cpu())?.cast(DType::F64).into_vec::<f64>();
    let error = worst_error(&doubles(&a)?, &doubles(&b)?, &doubles(&product)?, size);

    let start = Instant::now();
    let mut seconds = f64::INFINITY;
    while start.elapsed() < Duration::from_millis(500) {
        let run = Instant::now();
        a.matmul(&b)?;
        device.sync()?;
        seconds = seconds.min(run.elapsed().as_secs_f64());
    }
    let gflops = 2e-9 * (size as f64).powi(3) / seconds;
    println!(
        "{size} x {size} x {size} in {}: {:.3} ms, {gflops:.1} GFLOP/s",
        a.dtype(),
        1e3 * seconds
    );
    println!("error against f64: {error:.1e} of the terms' magnitudes");
    if error <= precision.tolerance() {
        Ok(())
    } else {
        Err(format!(
            "that is past the tolerance of {:e}; run `anygpu doctor`",
            precision.tolerance()
        )
        .into())
    }
}

/// Over some 64 rows from all parts of the product, against plain f64 loops.
fn worst_error(a: &[f64], b: &[f64], product: &[f64], size: usize) -> f64 {
    let errors = (0..size).rev().step_by(size.div_ceil(64) | 1).flat_map(|row| {
        let mut sums = vec![0.0; size];
        let mut magnitudes = vec![0.0; size];
        for (&factor, others) in a[row * size..][..size].iter().zip(b.chunks(size)) {
            for (column, &other) in others.iter().enumerate() {
                let term = factor * other;
                sums[column] += term;
                magnitudes[column] += term.abs();
            }
        }
        (0..size).map(move |column| {
            (product[row * size + column] - sums[column]).abs() / magnitudes[column]
        })
    });
    errors.map(f64::abs).max_by(f64::total_cmp).unwrap_or(0.0)
}
