//! Trains one network on any number of processes, each of which takes a share of every batch.
//!
//!     cargo build --example data_parallel --features mpi
//!     mpirun -n 3 target/debug/examples/data_parallel --steps 100 --save weights.safetensors

mod support;

use std::{num::NonZeroU64, path::PathBuf, process::ExitCode, time::Instant};

use anygpu::{Device, Group, Parameters, Result, Tensor, nn::Linear, optim::Sgd, value_and_grad};
use clap::Parser;
use support::Outcome;

const INPUTS: usize = 32;
const OUTPUTS: usize = 4;

#[derive(Parser)]
struct Options {
    #[command(flatten)]
    adapter: support::Adapter,
    #[arg(long, default_value = "100")]
    steps: NonZeroU64,
    /// Where rank 0 keeps the weights
    #[arg(long, default_value = "data_parallel.safetensors", value_name = "FILE")]
    save: PathBuf,
    #[arg(long, default_value = "20", value_name = "STEPS")]
    save_every: NonZeroU64,
    /// The width of the two hidden layers
    #[arg(long, default_value_t = 128)]
    hidden: usize,
    /// The rows of a step, over all ranks
    #[arg(long, default_value_t = 256)]
    batch: usize,
}

fn main() -> ExitCode {
    let options = Options::parse();
    options.adapter.run_in_group(|group, device| train(&options, group, device))
}

fn train(options: &Options, group: &Group, device: &Device) -> Outcome {
    let Options { hidden, batch, .. } = *options;
    if batch < group.size() {
        return Err(format!(
            "--batch is {batch}; give at least a row to each of {} ranks",
            group.size()
        )
        .into());
    }
    let layers = [
        Linear::new(INPUTS, hidden, 0, device)?,
        Linear::new(hidden, hidden, 1, device)?,
        Linear::new(hidden, OUTPUTS, 2, device)?,
    ];
    // Devices round random numbers differently.
    let mut layers = group.broadcast(&layers, 0)?;
    let mut optimizer = Sgd::new(0.05).momentum(0.9);
    let own_rows = group.rank() * batch / group.size()..(group.rank() + 1) * batch / group.size();
    // Shares may be uneven. So weighted, the mean of the ranks' losses is that of the whole batch.
    let weight = group.size() as f64 / (batch * OUTPUTS) as f64;
    let teacher =
        (Tensor::normal(&[INPUTS, OUTPUTS], 0, device)? / (INPUTS as f64).sqrt()).eval()?;

    let mut since = Instant::now();
    let mut reported = 0;
    for step in 1..=options.steps.get() {
        let x =
            Tensor::normal(&[batch, INPUTS], step, device)?.slice(0, own_rows.clone())?.copy()?;
        let y = x.matmul(&teacher)?.sin();
        let own = value_and_grad(&layers, |layers| {
            Ok((predict(layers, &x)? - &y).pow(2).sum_all()? * weight)
        })?;
        let (loss, gradients) = group.average(&own)?;
        optimizer.step(&mut layers, &gradients)?;

        if group.rank() == 0 && (step % options.save_every == 0 || step == options.steps.get()) {
            let milliseconds = 1e3 * since.elapsed().as_secs_f64() / (step - reported) as f64;
            layers.save_parameters(&options.save)?;
            println!("step {step}: loss {:.5}, {milliseconds:.1} ms a step", loss.item::<f32>()?);
            (since, reported) = (Instant::now(), step);
        }
    }
    // So that all fail if the last save did.
    Ok(group.barrier()?)
}

fn predict([first, second, last]: &[Linear; 3], x: &Tensor) -> Result<Tensor> {
    last.forward(&second.forward(&first.forward(x)?.tanh())?.tanh())
}
