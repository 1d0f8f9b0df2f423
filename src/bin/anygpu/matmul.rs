//! `anygpu matmul`

use std::path::PathBuf;

use anygpu::Tensor;

use crate::{
    Adapter, Outcome,
    output::{self, Progress},
};

/// Past this many multiplications a product is taken in bands, so that there is progress to show.
const LONG_WORK: u64 = 1 << 32;
const BANDS: usize = 16;

#[derive(clap::Args)]
pub struct Options {
    /// The left array: a .npy file, or a .npz or safetensors file that holds one
    a: PathBuf,
    /// The right array
    b: PathBuf,
    /// Where to save the product: as .npy, unless the name ends in .npz or .safetensors. `-` is standard output
    #[arg(short, long)]
    output: PathBuf,
    #[command(flatten)]
    adapter: Adapter,
}

pub fn run(options: &Options) -> Outcome {
    let device = options.adapter.open()?;
    let a = Tensor::load_npy(&options.a, &device)?;
    let b = Tensor::load_npy(&options.b, &device)?;
    if a.dtype() != b.dtype() {
        let first = options.a.display();
        let second = options.b.display();
        return Err(format!(
            "{first} is {} but {second} is {}; give both one dtype, as with `astype(np.float32)`",
            a.dtype(),
            b.dtype()
        )
        .into());
    }
    output::save(&multiply(&a, &b)?, "product", &options.output)
}

fn multiply(a: &Tensor, b: &Tensor) -> anygpu::Result<Tensor> {
    let (&[.., rows, _], &[.., _, columns]) = (a.shape(), b.shape()) else {
        return a.matmul(b);
    };
    let work = (a.len() as u64)
        .saturating_mul(columns as u64)
        .max((b.len() as u64).saturating_mul(rows as u64));
    let Some(no_rows) = a.slice(-2, ..0)?.matmul(b).ok().filter(|_| work >= LONG_WORK) else {
        // A mismatch is best reported with the whole shapes.
        return a.matmul(b);
    };
    // Zeros take no memory, but a result that is too large is refused now, before any band.
    let shape = [&no_rows.shape()[..no_rows.ndim() - 2], &[rows, columns]].concat();
    Tensor::zeros(&shape, a.dtype(), a.device())?;
    let height = rows.div_ceil(BANDS).next_multiple_of(if rows < 4096 { 32 } else { 128 });
    let mut progress = Progress::new("multiplying");
    let mut bands = Vec::new();
    for top in (0..rows).step_by(height) {
        progress.show(top as f64 / rows as f64);
        bands.push(a.slice(-2, top..rows.min(top + height))?.matmul(b)?);
        a.device().sync()?;
    }
    Tensor::concatenate(&bands, -2)
}
