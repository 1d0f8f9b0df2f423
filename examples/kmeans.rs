//! Reduces the colours of a picture by k-means. Nothing is read from the device inside the loop.
//!
//!     cargo run --example kmeans -- photo.png --colours 8

#[path = "support/picture.rs"]
mod picture;
mod support;

use std::{path::PathBuf, process::ExitCode};

use anygpu::{DType, Device, Result, Tensor};
use clap::Parser;

#[derive(Parser)]
struct Options {
    #[command(flatten)]
    adapter: support::Adapter,
    /// A PNG. Without one, a picture is generated
    input: Option<PathBuf>,
    #[arg(long, default_value_t = 8, value_parser = clap::value_parser!(u16).range(1..=256))]
    colours: u16,
    #[arg(long, default_value_t = 20)]
    steps: u32,
    #[arg(short, long, default_value = "kmeans.png")]
    output: PathBuf,
}

/// Waves of red, green and blue.
fn generated(device: &Device) -> Result<Tensor> {
    let x = Tensor::linspace(0.0, 6.0, 256, DType::F32, device)?.reshape(&[256, 1])?;
    let phases = Tensor::linspace(0.0, 4.0, 3, DType::F32, device)?;
    Ok(((&x + &phases).sin() * (x.expand_dims(1)? * 0.7 - phases).cos() + 1.0) * 0.5)
}

/// From each pixel to each colour, squared.
fn distances(pixels: &Tensor, palette: &Tensor) -> Result<Tensor> {
    (pixels.expand_dims(1)? - palette).pow(2).sum(&[2])
}

/// k-means++: each colour is a pixel, drawn by how far it is from those before.
fn first_palette(pixels: &Tensor, colours: u16) -> Result<Tensor> {
    let mut palette = Vec::new();
    let mut gaps = pixels.index_axis(1, 0)?.full_like(4.0)?;
    for seed in 0..colours {
        // A picture may have fewer colours than are asked for.
        let colour = pixels.take(&(&gaps + 1e-9).choice(1, seed.into())?, 0)?;
        gaps = gaps.minimum(distances(pixels, &colour)?.flatten()?);
        palette.push(colour);
    }
    Tensor::concatenate(&palette, 0)
}

/// Moves each colour to the mean of the pixels that are nearest to it, if there are any.
fn improve(palette: &Tensor, pixels: &Tensor) -> Result<Tensor> {
    let labels = distances(pixels, palette)?.argmin(&[1])?;
    let mut sums = palette.zeros_like();
    sums.index_add(&labels, pixels, 0)?;
    let counts = labels.bincount(palette.shape()[0])?.expand_dims(1)?.cast(DType::F32);
    Ok(counts.greater(0).select(sums / &counts, palette))
}

fn main() -> ExitCode {
    let Options { adapter, input, colours, steps, output } = Options::parse();
    adapter.run(|device| {
        println!("device: {device}");
        let mut image = match &input {
            Some(path) => picture::load(path, device)?,
            None => generated(device)?,
        };
        // Any fourth channel is opacity, which stays as it is.
        let pixels = image.slice(2, ..3)?.reshape_signed(&[-1, 3])?.copy()?;
        let mut palette = first_palette(&pixels, colours)?;
        let waits = device.stats().waits;
        for _ in 0..steps {
            palette = improve(&palette, &pixels)?;
        }
        println!("{steps} steps, with {} waits for the device", device.stats().waits - waits);

        let reduced = palette.take(&distances(&pixels, &palette)?.argmin(&[1])?, 0)?;
        let error = (&reduced - &pixels).pow(2).mean_all()?.sqrt().item::<f32>()?;
        println!("{colours} colours, with a root mean square error of {:.1} in 255", 255.0 * error);
        image.assign(&[0; 3], &reduced.reshape(&[image.shape()[0], image.shape()[1], 3])?)?;
        picture::save(&image, &output)
    })
}
