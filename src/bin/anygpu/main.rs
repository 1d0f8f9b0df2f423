//! The `anygpu` command.

mod assignment;
mod bench;
mod devices;
mod doctor;
mod infer;
mod matmul;
mod output;
mod run;
mod tune;

use std::{io, process::ExitCode};

use anygpu::{Device, Selector};
use clap::{Args, Parser, Subcommand};

anygpu::request_high_performance_gpu!();

/// Runs WGSL kernels, ONNX models and matrix products on whichever GPU this machine has, or on the CPU.
#[derive(Parser)]
#[command(version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// List the devices, best first
    Devices(Format),
    /// Test every route, and explain why a GPU is not being used
    Doctor(doctor::Options),
    /// Multiply the arrays in two files
    Matmul(matmul::Options),
    /// Run a WGSL kernel on arrays in files
    Run(run::Options),
    /// Run an ONNX model on arrays in files, or describe it
    Infer(infer::Options),
    /// Measure every route
    Bench(bench::Options),
    /// Search for the fastest matmul tiles, and keep them
    Tune(tune::Options),
    #[command(hide = true)]
    Probe(doctor::Question),
}

#[derive(Args)]
struct Format {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Args)]
struct Adapter {
    /// The device to prefer: auto, gpu, discrete, integrated, cpu, wgpu, vulkan, metal, dx12, gl,
    /// cuda or opencl, any of those with an index (cuda:1), or name:TEXT
    #[arg(long, value_name = "SELECTOR")]
    adapter: Option<Selector>,
    /// Fail, rather than use another device
    #[arg(long)]
    strict: bool,
}

impl Adapter {
    /// Opens the device, and says which it is.
    fn open(&self) -> Outcome<Device> {
        let selector = self.adapter.clone().unwrap_or_default();
        let device =
            if self.strict { Device::require(selector)? } else { Device::prefer(selector) };
        output::note(format_args!("device: {device}"));
        Ok(device)
    }
}

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;

fn main() -> ExitCode {
    let command = Cli::parse().command;
    env_logger::Builder::new()
        .parse_filters("off,anygpu=warn")
        .parse_default_env()
        .format_target(false)
        .init();
    let outcome = match command {
        Command::Devices(format) => devices::run(&format),
        Command::Doctor(options) => doctor::run(&options),
        Command::Matmul(options) => matmul::run(&options),
        Command::Run(options) => run::run(&options),
        Command::Infer(options) => infer::run(&options),
        Command::Bench(options) => bench::run(&options),
        Command::Tune(options) => tune::run(&options),
        Command::Probe(question) => doctor::answer(&question),
    };
    match outcome {
        // Whoever was reading has seen enough.
        Err(error)
            if error
                .downcast_ref::<io::Error>()
                .is_none_or(|error| error.kind() != io::ErrorKind::BrokenPipe) =>
        {
            output::note(format_args!("error: {error}"));
            ExitCode::FAILURE
        }
        _ => ExitCode::SUCCESS,
    }
}
