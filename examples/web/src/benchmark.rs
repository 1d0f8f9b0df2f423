//! The speed and the error of a matrix product.

use anygpu::Tensor;
use wasm_bindgen::prelude::*;
use web_time::Instant;

use crate::{Result, Target};

/// A browser's clock is coarse, so each timing takes at least this long.
const MIN_SECONDS: f64 = 0.2;
const CHECKED_ROWS: usize = 8;

#[wasm_bindgen]
pub struct Measurement {
    /// Of one product.
    pub seconds: f64,
    pub gflops: f64,
    /// The largest, relative to the sum of its terms' magnitudes.
    pub error: f64,
}

/// Of square f32 matrices.
#[wasm_bindgen]
pub async fn measure_matmul(target: &Target, size: usize) -> Result<Measurement> {
    let device = &target.0;
    let a = Tensor::normal(&[size, size], 1, device)?.eval()?;
    let b = Tensor::normal(&[size, size], 2, device)?.eval()?;
    let error = largest_error(&a, &b, &a.matmul(&b)?).await?;
    let mut count = 1;
    loop {
        let start = Instant::now();
        for _ in 0..count {
            a.matmul(&b)?.eval()?;
        }
        device.sync_async().await?;
        let elapsed = start.elapsed().as_secs_f64();
        if elapsed >= MIN_SECONDS {
            let seconds = elapsed / f64::from(count);
            return Ok(Measurement {
                seconds,
                gflops: 2.0 * (size as f64).powi(3) / seconds / 1e9,
                error,
            });
        }
        count *= 2;
    }
}

/// Of some rows, against plain loops in f64.
async fn largest_error(a: &Tensor, b: &Tensor, product: &Tensor) -> Result<f64> {
    let size = a.shape()[0];
    let step = size.div_ceil(CHECKED_ROWS);
    let rows = a.step_by(0, step)?.to_vec_async::<f32>()?.await?;
    let found = product.step_by(0, step)?.to_vec_async::<f32>()?.await?;
    let columns = b.t().to_vec_async::<f32>()?.await?;
    let pairs =
        rows.chunks(size).flat_map(|row| columns.chunks(size).map(move |column| (row, column)));
    let errors = pairs.zip(found).map(|((row, column), found)| {
        let terms = || row.iter().zip(column).map(|(&x, &y)| f64::from(x) * f64::from(y));
        (terms().sum::<f64>() - f64::from(found)).abs() / terms().map(f64::abs).sum::<f64>()
    });
    // A NaN counts as the largest.
    Ok(errors.max_by(f64::total_cmp).unwrap_or_default())
}
