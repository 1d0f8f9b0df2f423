//! A timed matrix product whose result is checked, for the doctor, the tuner and the benchmark.

use std::time::Duration;

use crate::{DType, Device, Error, Result, Tensor, platform::clock::Instant};

/// Square operands with random values.
pub struct Trial {
    size: usize,
    lhs: Tensor,
    rhs: Tensor,
    /// For each row of the product, its dot product with [`weight`], and the scale of that sum.
    expected: Vec<[f64; 2]>,
}

/// Irregular, so that no misplaced element cancels out.
fn weight(column: usize) -> f64 {
    1.0 + (column * column % 31) as f64 / 31.0
}

impl Trial {
    /// Freivalds' method checks every element of the product in the time that reading it takes.
    pub fn new(size: usize, dtype: DType, device: &Device) -> Result<Self> {
        let [lhs, rhs] = [1, 2].map(|seed| {
            Tensor::uniform(&[size, size], seed, &Device::cpu())
                .map(|values| (values - 0.5).cast(dtype))
        });
        let (lhs, rhs) = (lhs?, rhs?);
        let weighted = multiply(&rhs, &(0..size).map(weight).collect::<Vec<_>>())?;
        let expected = multiply(&lhs, &weighted.iter().map(|[sum, _]| *sum).collect::<Vec<_>>())?;
        Ok(Self { size, lhs: lhs.to(device)?, rhs: rhs.to(device)?, expected })
    }

    /// The speed in GFLOP/s at the first size for which a product takes `long_enough`.
    pub fn growing(device: &Device, long_enough: Duration) -> Result<f64> {
        let trial = Self::sized_for(device, long_enough)?;
        trial.gflops(4 * long_enough)
    }

    /// The smallest of a few sizes at which a product takes `long_enough`, or else the largest.
    pub fn sized_for(device: &Device, long_enough: Duration) -> Result<Self> {
        let mut trial = Self::new(64, DType::F32, device)?;
        while trial.size < 4096
            && 16 * trial.size.pow(2) as u64 <= device.info().limits.max_buffer_bytes
            && trial.fastest(Duration::ZERO)? < long_enough
        {
            trial = Self::new(2 * trial.size, DType::F32, device)?;
        }
        Ok(trial)
    }

    /// The rows and columns of each operand.
    pub fn size(&self) -> usize {
        self.size
    }

    /// Checks the product, and then gives the best speed seen in about `duration`.
    pub fn gflops(&self, duration: Duration) -> Result<f64> {
        let product = self.lhs.matmul(&self.rhs)?;
        let tolerance = if product.dtype().size() == 2 { 2e-3 } else { 1e-5 };
        let found = multiply(&product, &(0..self.size).map(weight).collect::<Vec<_>>())?;
        let is_right = |row: &usize| {
            (found[*row][0] - self.expected[*row][0]).abs() <= tolerance * self.expected[*row][1]
        };
        if let Some(row) = (0..self.size).find(|row| !is_right(row)) {
            let reason = format!(
                "row {row} of a product is wrong: its weighted sum is {}, not {}",
                found[row][0], self.expected[row][0]
            );
            return Err(Error::Driver { device: product.device().info().to_string(), reason });
        }
        Ok(2e-9 * (self.size as f64).powi(3) / self.fastest(duration)?.as_secs_f64())
    }

    fn fastest(&self, duration: Duration) -> Result<Duration> {
        fastest(duration, || self.lhs.matmul(&self.rhs)?.device().sync())
    }
}

/// The shortest time that `work` takes in about `duration`. It runs at least twice, since the first
/// run may compile.
pub fn fastest(duration: Duration, work: impl Fn() -> Result<()>) -> Result<Duration> {
    let start = Instant::now();
    let mut fastest = Duration::MAX;
    let mut runs = 0;
    while runs < 2 || start.elapsed() < duration {
        let run = Instant::now();
        work()?;
        (fastest, runs) = (fastest.min(run.elapsed()), runs + 1);
    }
    Ok(fastest)
}

/// For each row, its dot product with a vector, and the sum of the terms' magnitudes.
fn multiply(matrix: &Tensor, vector: &[f64]) -> Result<Vec<[f64; 2]>> {
    let values = matrix.to(&Device::cpu())?.cast(DType::F32).into_vec::<f32>()?;
    let row_sums = |row: &[f32]| {
        row.iter()
            .zip(vector)
            .map(|(&a, b)| f64::from(a) * b)
            .fold([0.0; 2], |[sum, scale], term| [sum + term, scale + term.abs()])
    };
    Ok(values.chunks(vector.len()).map(row_sums).collect())
}
