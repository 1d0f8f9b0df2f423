//! Two shear layers roll up into vortices, in a spectral simulation of two-dimensional flow. It saves the
//! vorticity as a picture.
//!
//!     cargo run --example fluid --features fft

#[path = "support/picture.rs"]
mod picture;
mod support;

use std::{f64::consts::TAU, path::PathBuf, process::ExitCode, time::Instant};

use anygpu::{DType, Device, Result, Tensor, fft};
use clap::Parser;

#[derive(Parser)]
struct Options {
    #[command(flatten)]
    adapter: support::Adapter,
    /// The points along each side
    #[arg(long, default_value_t = 192, value_parser = clap::value_parser!(u32).range(8..))]
    size: u32,
    /// The default is enough for the layers to roll up
    #[arg(long)]
    steps: Option<u32>,
    #[arg(short, long, default_value = "fluid.png")]
    output: PathBuf,
}

/// The last two axes are y and x.
const PLANE: [isize; 2] = [-2, -1];

/// The Navier-Stokes equations on a periodic square of side 2 pi. The state is the spectrum of the vorticity.
struct Flow {
    size: usize,
    /// What gives the spectra of the velocity, along x and y, and of the vorticity's gradient.
    to_velocity: Tensor,
    to_gradient: Tensor,
    /// The frequencies that a product does not alias: two thirds of those along each axis.
    is_resolved: Tensor,
    /// The rate at which viscosity damps each frequency.
    damping: Tensor,
}

impl Flow {
    fn new(size: usize, device: &Device) -> Result<Self> {
        let spacing = 1.0 / size as f64;
        let kx = fft::rfftfreq(size, spacing, DType::F32, device)?;
        let ky = fft::fftfreq(size, spacing, DType::F32, device)?.expand_dims(1)?;
        let squared = kx.square() + ky.square();
        // A derivative is a product with i k.
        let [dx, dy] = [&kx, &ky].map(|k| Tensor::complex(&squared.zeros_like(), k));
        let (dx, dy) = (dx?, dy?);
        let to_stream = squared.maximum(1).reciprocal().cast(DType::C64);
        // Enough to smooth what the grid cannot hold.
        let viscosity = 16.0 / (size * size) as f64;
        Ok(Self {
            size,
            to_velocity: Tensor::stack(&[&dy * &to_stream, -&dx * &to_stream], 0)?,
            to_gradient: Tensor::stack(&[dx, dy], 0)?,
            is_resolved: kx.abs().maximum(ky.abs()).less(size as f64 / 3.0).eval()?,
            damping: (squared * viscosity).cast(DType::C64).eval()?,
        })
    }

    fn on_grid(&self, spectrum: &Tensor) -> Result<Tensor> {
        fft::irfft(spectrum, fft::Options::along(&PLANE).lengths(&[self.size; 2]))
    }

    /// Two thin layers between opposed streams, and a ripple across them.
    fn start(&self, device: &Device) -> Result<Tensor> {
        let x = Tensor::arange(0..self.size as i64, DType::F32, device)? * (TAU / self.size as f64);
        let y = x.expand_dims(1)?;
        let layer = |middle: f64| ((&y - middle) * 6).cosh().pow(-2) * 6;
        let vorticity = layer(0.75 * TAU) - layer(0.25 * TAU) + (&x * 2).cos() * 0.2;
        Ok(self.is_resolved.select(fft::rfft(&vorticity, PLANE)?, 0))
    }

    fn rate(&self, vorticity: &Tensor) -> Result<Tensor> {
        let velocity = self.on_grid(&(&self.to_velocity * vorticity))?;
        let gradient = self.on_grid(&(&self.to_gradient * vorticity))?;
        let advection = fft::rfft(&velocity.vecdot(&gradient, 0)?, PLANE)?;
        Ok(self.is_resolved.select(-advection - &self.damping * vorticity, 0))
    }

    /// By the classical Runge-Kutta method.
    fn step(&self, vorticity: &Tensor, time: f64) -> Result<Tensor> {
        let first = self.rate(vorticity)?.eval()?;
        let second = self.rate(&(vorticity + &first * (time / 2.0)))?.eval()?;
        let third = self.rate(&(vorticity + &second * (time / 2.0)))?.eval()?;
        let fourth = self.rate(&(vorticity + &third * time))?;
        (vorticity + (first + (second + third) * 2 + fourth) * (time / 6.0)).eval()
    }

    fn energy(&self, vorticity: &Tensor) -> Result<f32> {
        self.on_grid(&(&self.to_velocity * vorticity))?.square().mean_all()?.item()
    }
}

/// Red for one sense of rotation, and blue for the other.
fn colours(vorticity: &Tensor) -> Result<Tensor> {
    let share = vorticity / vorticity.abs().max_all()?;
    Ok(1f32 - Tensor::stack(&[(-&share).relu(), share.abs(), share.relu()], -1)?)
}

fn main() -> ExitCode {
    let Options { adapter, size, steps, output } = Options::parse();
    adapter.run(|device| {
        println!("device: {device}");
        let (start, steps) = (Instant::now(), steps.unwrap_or(size.saturating_mul(2)));
        let flow = Flow::new(size as usize, device)?;
        let mut vorticity = flow.start(device)?;
        println!("energy {} at the start", flow.energy(&vorticity)?);
        for _ in 0..steps {
            vorticity = flow.step(&vorticity, 3.0 / f64::from(size))?;
        }
        let energy = flow.energy(&vorticity)?;
        println!("energy {energy} after {steps} steps, in {:.2?}", start.elapsed());
        picture::save(&colours(&flow.on_grid(&vorticity)?)?, &output)
    })
}
