//! Random tensors. Each element is a function of the seed and its position, through Threefry-2x32.

use std::f64::consts::TAU;

use super::Tensor;
use crate::{DType, Device, Result, op::Primitive};

impl Tensor {
    /// f32 values spread evenly over `[0, 1)`. A seed gives the same bits on every device.
    ///
    /// ```
    /// use anygpu::{Device, Tensor};
    ///
    /// let here = Tensor::uniform(&[3], 7, &Device::auto())?.to_vec::<f32>()?;
    /// assert_eq!(here, Tensor::uniform(&[3], 7, &Device::cpu())?.to_vec::<f32>()?);
    /// # Ok::<(), anygpu::Error>(())
    /// ```
    pub fn uniform(shape: &[usize], seed: u64, device: &Device) -> Result<Self> {
        Self::counter("uniform", shape, DType::F32, device)?.fraction(Primitive::RandomLow, seed)
    }

    /// f32 values from the standard normal distribution. A seed gives the same values on every
    /// device, to within the tolerance of `log` and `cos`.
    pub fn normal(shape: &[usize], seed: u64, device: &Device) -> Result<Self> {
        let positions = Self::counter("normal", shape, DType::F32, device)?;
        // Box and Muller's transform.
        let radius = ((1f64 - positions.fraction(Primitive::RandomLow, seed)?).log() * -2.0).sqrt();
        Ok(radius * (positions.fraction(Primitive::RandomHigh, seed)? * TAU).cos())
    }

    /// The low 24 bits of a random word, which is all that an f32 below 1 can hold evenly.
    fn fraction(&self, word: Primitive, seed: u64) -> Result<Self> {
        let operands = [
            self.clone(),
            self.alike("random", seed as u32)?,
            self.alike("random", (seed >> 32) as u32)?,
        ];
        Ok((Self::record("random", word, operands, DType::U32)? * 256).cast(DType::F32)
            * 0.5f64.powi(32))
    }
}
