//! Resizing pictures, one axis at a time.

use super::{Tensor, checked_len};
use crate::{DType, Device, Error, Result};

impl Tensor {
    /// Repeats each element along the last axes, as often as `factors` says.
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// assert_eq!(Tensor::from_slice(&[1, 2], &[1, 2], &device)?.upsample_nearest(&[2, 2])?.to_vec::<i32>()?, [1, 1, 2, 2, 1, 1, 2, 2]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn upsample_nearest(&self, factors: &[usize]) -> Result<Self> {
        let Some(first) = self.ndim().checked_sub(factors.len()) else {
            let reason = format!("got factors {factors:?}; give at most one for each axis");
            return Err(Error::shape("upsample_nearest", self.shape(), reason));
        };
        let mut shape = self.layout.shape.clone();
        for (size, factor) in shape[first..].iter_mut().zip(factors) {
            *size = size.saturating_mul(*factor);
        }
        checked_len("upsample_nearest", &shape)?;
        let axes = (first..self.ndim()).zip(factors).rev();
        axes.fold(self.clone(), |x, (axis, &factor)| x.with_repeated_axis(axis + 1, factor))
            .reshape(&shape)
    }

    /// Gives the last axes new sizes by linear interpolation, as PyTorch's `interpolate` does in its
    /// modes `linear`, `bilinear` and `trilinear`. With `align_corners` the centres of the outermost
    /// elements stay in place, and otherwise their outer edges do.
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// let x = Tensor::from_slice(&[0f32, 4.], &[1, 2], &device)?;
    /// assert_eq!(x.resize_bilinear(&[1, 4], false)?.to_vec::<f32>()?, [0., 1., 3., 4.]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn resize_bilinear(&self, sizes: &[usize], align_corners: bool) -> Result<Self> {
        const OP: &str = "resize_bilinear";
        self.check_float(OP)?;
        let first = self.ndim().checked_sub(sizes.len());
        let has_values = |&first: &usize| {
            self.shape()[first..].iter().all(|size| (1..u32::MAX as usize).contains(size))
        };
        let Some(first) = first.filter(has_values) else {
            let reason = format!(
                "got sizes {sizes:?}; give at most one for each axis, and resize only axes of 1 to {} elements",
                u32::MAX - 1
            );
            return Err(Error::shape(OP, self.shape(), reason));
        };
        let device = self.device();
        let wide = self.dtype().wide();
        device
            .engine()
            .check_size(wide, checked_len(OP, &[&self.shape()[..first], sizes].concat())?)?;
        let mut x = self.clone();
        for (axis, &size) in (first..self.ndim()).zip(sizes).rev() {
            if size == x.shape()[axis] {
                continue;
            }
            let last = (x.shape()[axis] - 1) as f64;
            // On the host, since f32 could not tell the places in a long axis apart.
            let numbers = Self::arange(0..size as i64, DType::F64, &Device::cpu())?;
            let places = if align_corners {
                numbers * (last / size.saturating_sub(1).max(1) as f64)
            } else {
                (numbers + 0.5) * ((last + 1.0) / size as f64) - 0.5
            };
            let places = places.clamp(0, last).eval()?;
            let upload = |vector: Self, dtype| {
                Ok::<_, Error>(vector.cast(dtype).to(device)?.along(axis, self.ndim()))
            };
            let below = x.pick(OP, &upload(places.floor(), DType::U32)?, axis)?;
            let above = x.pick(OP, &upload(places.ceil(), DType::U32)?, axis)?;
            let share = upload(&places - places.floor(), wide)?;
            x = below.widened() * (1f64 - &share) + above.widened() * share;
        }
        Ok(x.cast(self.dtype()))
    }
}
