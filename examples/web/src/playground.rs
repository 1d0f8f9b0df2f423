//! A visitor's kernel, which draws a frame at a time.

use std::{cell::Cell, time::Duration};

use anygpu::{CheckOptions, DType, Device, Error, Kernel, Tensor, interruptible};
use wasm_bindgen::prelude::*;
use web_time::Instant;

use crate::{Result, Target};

/// A kernel is tried on so small a picture before a GPU gets it, since nothing can stop it there.
const TRIAL_SIDE: u32 = 16;
/// The checker is slow, and a race between workgroups needs only a few of them.
const CHECKED_SIDE: u32 = 64;
const PATIENCE: Duration = Duration::from_secs(2);

#[wasm_bindgen]
pub struct Animation {
    kernel: Kernel,
    side: u32,
    /// Those of the last frame.
    pixels: Tensor,
    frames: u32,
}

#[wasm_bindgen]
impl Animation {
    /// Of square frames.
    #[wasm_bindgen(constructor)]
    pub fn new(source: &str, side: u32, target: &Target) -> Result<Animation> {
        let kernel = Kernel::new(source)?;
        Self::blank(&kernel, TRIAL_SIDE, &Device::cpu())?.draw(0.0, None)?;
        Self::blank(&kernel, side, &target.0)
    }

    /// Runs two frames under the checker, whose first finding is the error.
    pub fn check(source: &str) -> Result<()> {
        let mut animation = Self::blank(&Kernel::new(source)?, CHECKED_SIDE, &Device::cpu())?;
        let options = CheckOptions::default().nans().max_loop_steps(100_000);
        [0.0, 1.0].into_iter().try_for_each(|time| animation.draw(time, Some(options)))
    }

    /// The next frame's bytes: red, green, blue and alpha.
    pub async fn frame(&mut self, time: f32) -> Result<Vec<u8>> {
        self.draw(time, None)?;
        Ok(self.pixels.view(DType::U8)?.to_vec_async()?.await?)
    }
}

impl Animation {
    fn blank(kernel: &Kernel, side: u32, device: &Device) -> Result<Self> {
        let pixels = Tensor::zeros(&[side as usize; 2], DType::U32, device)?;
        Ok(Self { kernel: kernel.clone(), side, pixels, frames: 0 })
    }

    fn draw(&mut self, time: f32, check: Option<CheckOptions>) -> Result<()> {
        let has = |name| self.kernel.variable(name).is_some();
        let mut launch = self.kernel.launch().on(self.pixels.device());
        if has("previous") {
            launch = launch.read("previous", &self.pixels);
        }
        if has("frame") {
            launch = launch
                .field("frame.side", self.side)
                .field("frame.time", time)
                .field("frame.number", self.frames);
        }
        if let Some(options) = check {
            launch = launch.check_with(options);
        }
        let launch = launch.output("pixels", self.pixels.shape(), DType::U32);
        let patience = if check.is_some() { 5 * PATIENCE } else { PATIENCE };
        self.pixels =
            within(patience, || launch.grid([self.side as usize, self.side as usize, 1]))?;
        self.frames += 1;
        Ok(())
    }
}

/// Stops a kernel on the CPU that takes longer than this.
fn within<T>(patience: Duration, work: impl FnOnce() -> anygpu::Result<T>) -> Result<T> {
    thread_local!(static DEADLINE: Cell<Option<Instant>> = const { Cell::new(None) });
    DEADLINE.set(Some(Instant::now() + patience));
    match interruptible(|| DEADLINE.get().is_some_and(|deadline| Instant::now() > deadline), work) {
        Err(Error::Interrupted) => Err(JsError::new(&format!(
            "the kernel was stopped after {} seconds; look for a loop that does not end",
            patience.as_secs()
        ))),
        other => Ok(other?),
    }
}
