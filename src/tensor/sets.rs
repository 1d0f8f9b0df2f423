//! A tensor's values as a set. The two zeros are one value, and a NaN equals nothing.

use super::{Side, Tensor};
use crate::{DType, Result, op::Repeats};

/// What [`Tensor::unique_all`] finds. All but the values are i64.
#[derive(Clone, Debug)]
pub struct Unique {
    /// The distinct values, in ascending order.
    pub values: Tensor,
    /// The row-major position at which each first occurs.
    pub indices: Tensor,
    /// For each element of the tensor, the index of its value.
    pub inverse_indices: Tensor,
    /// How often each occurs.
    pub counts: Tensor,
}

impl Tensor {
    /// The distinct values in ascending order, and then every NaN. **This waits for the device.**
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// assert_eq!(Tensor::from_vec(vec![3, 1, 3], &[3], &device)?.unique()?.to_vec::<i32>()?, [1, 3]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn unique(&self) -> Result<Self> {
        let sorted = self.flatten()?.sorted(0)?;
        sorted.extract(&sorted.run_starts()?)
    }

    /// As [`unique`](Self::unique), with where and how often each value occurs.
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// let unique = Tensor::from_vec(vec![3, 1, 3], &[3], &device)?.unique_all()?;
    /// assert_eq!(unique.counts.to_vec::<i64>()?, [1, 2]);
    /// assert_eq!(unique.inverse_indices.to_vec::<i64>()?, [1, 0, 1]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn unique_all(&self) -> Result<Unique> {
        const OP: &str = "unique_all";
        let all = self.flatten()?.eval()?;
        let order = all.ascending_order(OP, all.len())?;
        let is_start = all.detach().pick(OP, &order, 0)?.run_starts()?;
        let starts = is_start.flatnonzero()?;
        let indices = order.pick(OP, &starts.cast(DType::U32), 0)?;
        let mut inverse = Self::zeros(all.shape(), DType::I64, all.device())?;
        inverse.scatter(OP, &order, &(is_start.cumsum(0)? - 1), 0, Repeats::Absent)?;
        Ok(Unique {
            values: all.pick(OP, &indices, 0)?,
            indices: indices.cast(DType::I64),
            inverse_indices: inverse.reshape(self.shape())?,
            counts: starts.pad_axis(0, (0, 1), all.len() as i64)?.diff(1, 0)?,
        })
    }

    /// Whether each element is among the values of another tensor, of any shape.
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// let wanted = Tensor::from_vec(vec![4, 2], &[2], &device)?;
    /// assert_eq!(Tensor::from_vec(vec![1, 2, 4], &[3], &device)?.isin(&wanted)?.to_vec::<bool>()?, [false, true, true]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn isin(&self, values: &Self) -> Result<Self> {
        const OP: &str = "isin";
        self.check_compatible(OP, values)?;
        if values.is_empty() {
            return Self::zeros(self.shape(), DType::Bool, self.device());
        }
        let sorted = values.detach().flatten()?.sorted(0)?;
        let all = self.detach().flatten()?.eval()?;
        let places = sorted.search(OP, &all, Side::Left)?.minimum(sorted.len() as u32 - 1);
        sorted.pick(OP, &places, 0)?.equal(all).reshape(self.shape())
    }

    /// Whether each entry of a vector differs from the one before it. The first does.
    fn run_starts(&self) -> Result<Self> {
        let Some(last) = self.len().checked_sub(1) else { return Ok(self.cast(DType::Bool)) };
        self.part(0, 1..last + 1).not_equal(self.part(0, 0..last)).pad_axis(0, (1, 0), true)
    }
}
