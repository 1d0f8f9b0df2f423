//! The simulation: two buffers that swap roles, and a uniform that changes at every step.

use anygpu::{DType, Device, Kernel, Result, Tensor};

pub const SOURCE: &str = include_str!("heat.wgsl");

/// `Step` in the kernel.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Step {
    spot: [f32; 2],
    size: u32,
    rate: f32,
}

impl Step {
    /// The hot spot goes round the plate.
    pub fn new(number: u32, size: u32) -> Self {
        let (sine, cosine) = (number as f32 * 0.005).sin_cos();
        Self { spot: [0.5 + 0.25 * cosine, 0.5 + 0.25 * sine], size, rate: 0.9 }
    }
}

/// The temperatures after some steps. `watch` sees each step's number and result.
pub fn simulate(
    kernel: &Kernel,
    size: u32,
    steps: u32,
    device: &Device,
    mut watch: impl FnMut(u32, &Tensor) -> Result<()>,
) -> Result<Tensor> {
    let side = size as usize;
    let cold = || Tensor::zeros(&[side, side], DType::F32, device);
    let mut before = cold()?;
    let mut after = cold()?;
    for number in 0..steps {
        let now = Step::new(number, size);
        kernel
            .launch()
            .read("before", &before)
            .write("after", &mut after)
            .uniform("now", &now)
            .grid([side, side, 1])?;
        std::mem::swap(&mut before, &mut after);
        watch(number, &before)?;
    }
    Ok(before)
}
