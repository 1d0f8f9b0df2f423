//! Diffuses heat over a plate with a WGSL kernel, and saves the result as a picture.
//!
//!     cargo run --example heat

#[path = "../support/picture.rs"]
mod picture;
mod plate;
#[path = "../support/mod.rs"]
mod support;

use std::{collections::VecDeque, path::PathBuf, process::ExitCode, time::Instant};

use anygpu::{Device, Kernel, Reading, Tensor};
use clap::Parser;

#[derive(Parser)]
struct Options {
    #[command(flatten)]
    adapter: support::Adapter,
    /// The cells along each side
    #[arg(long, default_value_t = 128, value_parser = clap::value_parser!(u32).range(3..))]
    size: u32,
    #[arg(long, default_value_t = 2000)]
    steps: u32,
    #[arg(short, long, default_value = "heat.png")]
    output: PathBuf,
    /// Also saves eight frames of the run, side by side
    #[arg(long, value_name = "FILE")]
    film: Option<PathBuf>,
}

const FRAMES: u32 = 8;

/// Collects frames while the simulation goes on.
#[derive(Default)]
struct Camera {
    on_their_way: VecDeque<Reading<f32>>,
    frames: Vec<Vec<f32>>,
}

impl Camera {
    /// Takes what has arrived, and never waits.
    fn collect(&mut self) -> anygpu::Result<()> {
        while let Some(reading) = self.on_their_way.front_mut()
            && let Some(frame) = reading.try_take()?
        {
            self.frames.push(frame);
            self.on_their_way.pop_front();
        }
        Ok(())
    }

    fn film(mut self, side: usize) -> anygpu::Result<Tensor> {
        for reading in self.on_their_way {
            self.frames.push(reading.wait()?);
        }
        let count = self.frames.len();
        let frames = Tensor::from_vec(self.frames.concat(), &[count, side, side], &Device::cpu())?;
        frames.permute(&[1, 0, 2])?.reshape(&[side, count * side])
    }
}

fn main() -> ExitCode {
    let Options { adapter, size, steps, output, film } = Options::parse();
    adapter.run(|device| {
        println!("device: {device}");
        let start = Instant::now();
        let kernel = Kernel::new(plate::SOURCE)?;
        let mut camera = Camera::default();
        let temperatures = plate::simulate(&kernel, size, steps, device, |step, plate| {
            if (steps - 1 - step).is_multiple_of(steps.div_ceil(FRAMES)) {
                camera.on_their_way.push_back(plate.to_vec_async()?);
            }
            camera.collect()
        })?;
        let early = camera.frames.len();
        device.sync()?;
        println!("{steps} steps in {:.2?}; {early} frames arrived meanwhile", start.elapsed());
        if let Some(path) = film {
            picture::save(&camera.film(size as usize)?, &path)?;
        }
        picture::save(&temperatures, &output)
    })
}
