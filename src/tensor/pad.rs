//! Padding.

use super::{Tensor, checked_len};
use crate::{
    Api, DType, Element, Error, Result,
    layout::{Dims, Layout},
};

/// On the CPU, writing so many elements twice costs more than filling each side of the padding apart.
const MIN_BORDERED: usize = 1 << 15;

/// Where [`Tensor::pad_with`] takes its values from. The examples pad `1 2 3` by two on each side.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum PadMode {
    /// `3 2 1 2 3 2 1`.
    Reflect,
    /// `1 1 1 2 3 3 3`, which PyTorch calls `replicate`.
    Edge,
    /// `2 3 1 2 3 1 2`, which PyTorch calls `circular`.
    Wrap,
}

impl Tensor {
    /// With `value` before and after each axis, as often as that axis's pair says.
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// let x = Tensor::from_vec(vec![1, 2], &[2], &device)?;
    /// assert_eq!(x.pad(&[(1, 2)], 9)?.to_vec::<i32>()?, [9, 1, 2, 9, 9]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn pad(&self, widths: &[(usize, usize)], value: impl Element) -> Result<Self> {
        let shape = self.padded_shape("pad", widths)?;
        let mut padded =
            Self::constant("pad", value.scalar(), &shape, self.dtype(), self.device())?;
        if shape[..] == *self.shape() {
            return Ok(self.clone());
        }
        let is_large = self.len() >= MIN_BORDERED && !padded.is_empty();
        if self.device().info().api == Api::Cpu && is_large && !self.dtype().is_complex() {
            padded = padded.border(widths)?;
        }
        padded.assign(&widths.iter().map(|&(before, _)| before).collect::<Dims>(), self)?;
        Ok(padded)
    }

    /// These values, as far as they are in the padding. The rest is unspecified.
    fn border(&self, widths: &[(usize, usize)]) -> Result<Self> {
        let engine = self.device().engine();
        let mut output = engine.allocate(self.dtype(), self.len())?;
        let mut within = Layout::contiguous(self.shape());
        for (axis, (&size, &(before, after))) in self.shape().iter().zip(widths).enumerate() {
            for slab in [0..before, size - after..size].into_iter().filter(|slab| !slab.is_empty())
            {
                let place = within.clone().slice(axis, slab);
                engine.write(self.with_layout(place.clone()).chain()?, &mut output, place)?;
            }
            within = within.slice(axis, before..size - after);
        }
        Ok(Self::from_storage(output, self.shape(), self.device()))
    }

    pub(crate) fn pad_axis(
        &self,
        axis: usize,
        widths: (usize, usize),
        value: impl Element,
    ) -> Result<Self> {
        self.pad(
            &(0..self.ndim())
                .map(|own| if own == axis { widths } else { (0, 0) })
                .collect::<Vec<_>>(),
            value,
        )
    }

    /// As [`pad`](Self::pad), with the tensor's own values. As in NumPy, the padding may be wider than its axis.
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// let x = Tensor::from_vec(vec![1, 2, 3], &[3], &device)?;
    /// assert_eq!(x.pad_with(&[(2, 1)], PadMode::Reflect)?.to_vec::<i32>()?, [3, 2, 1, 2, 3, 2]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn pad_with(&self, widths: &[(usize, usize)], mode: PadMode) -> Result<Self> {
        const OP: &str = "pad_with";
        let shape = self.padded_shape(OP, widths)?;
        let mut padded = self.clone();
        for (axis, &(before, _)) in widths.iter().enumerate() {
            if shape[axis] == self.shape()[axis] {
                continue;
            }
            let last = self.shape()[axis] as i64 - 1;
            if last < 0 {
                let reason = format!("axis {axis} has no values to repeat; use `pad`");
                return Err(Error::shape(OP, self.shape(), reason));
            }
            let places = Self::counter(OP, &shape[axis..=axis], DType::U8, self.device())?;
            let places = places.cast(DType::I64) - before as i64;
            let sources = match mode {
                PadMode::Reflect => -(places.remainder(2 * last) - last).abs() + last,
                PadMode::Edge => places.clamp(0, last),
                PadMode::Wrap => places.remainder(last + 1),
            };
            padded = padded.pick(OP, &sources.cast(DType::U32).along(axis, self.ndim()), axis)?;
        }
        Ok(padded)
    }

    fn padded_shape(&self, op: &'static str, widths: &[(usize, usize)]) -> Result<Dims> {
        if widths.len() != self.ndim() {
            let reason =
                format!("got {} pairs; give one for each axis, (0, 0) to leave it", widths.len());
            return Err(Error::shape(op, self.shape(), reason));
        }
        let grown = |(size, &(before, after)): (&usize, &(usize, usize))| {
            size.saturating_add(before).saturating_add(after)
        };
        let shape: Dims = self.shape().iter().zip(widths).map(grown).collect();
        self.device().engine().check_size(self.dtype(), checked_len(op, &shape)?)?;
        Ok(shape)
    }
}
