//! Masks: what they select, and some that are often wanted.

use super::{
    Tensor,
    indices::{NOWHERE, Negatives},
};
use crate::{
    DType, Error, Result,
    op::{Reduction, Repeats, SearchKind},
};

impl Tensor {
    /// The row-major i64 positions of the elements that are not zero. Their number decides the
    /// result's shape, so **this waits for the device**.
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// let x = Tensor::from_vec(vec![0, 5, 0, 7], &[4], &device)?;
    /// assert_eq!(x.flatnonzero()?.to_vec::<i64>()?, [1, 3]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn flatnonzero(&self) -> Result<Self> {
        const OP: &str = "nonzero";
        let all = Self::counter(OP, &[self.len()], DType::U8, self.device())?;
        let mask = self.cast(DType::Bool).flatten()?.eval()?;
        let count = mask.cast(DType::U32).reduce(OP, Reduction::Sum, &[0], DType::U32)?;
        let count = count.item::<u32>()? as usize;
        if let Some(found) = mask.arg_search(OP, SearchKind::Nonzero { count })? {
            return Ok(found);
        }
        let mut found = Self::zeros(&[count], DType::U32, self.device())?;
        if count > 0 {
            let places = mask.select(mask.cast(DType::U32).scan(OP, 0, None)? - 1, NOWHERE);
            found.scatter(OP, &places, &all, 0, Repeats::Absent)?;
        }
        Ok(found.cast(DType::I64))
    }

    /// For each axis, the i64 indices of the elements that are not zero. **This waits for the device.**
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// let x = Tensor::from_vec(vec![0, 5, 7, 0], &[2, 2], &device)?;
    /// let indices = x.nonzero()?;
    /// assert_eq!([indices[0].to_vec::<i64>()?, indices[1].to_vec()?], [[0, 1], [1, 0]]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn nonzero(&self) -> Result<Vec<Self>> {
        self.axis("nonzero", 0)?;
        let flat = self.flatnonzero()?;
        if self.ndim() == 1 {
            return Ok(vec![flat]);
        }
        let index = |axis: usize| {
            let stride = self.shape()[axis + 1..].iter().product::<usize>() as u32;
            let whole = flat.cast(DType::U32).floor_divide(stride);
            if axis == 0 { whole } else { whole.remainder(self.shape()[axis] as u32) }
                .cast(DType::I64)
        };
        Ok((0..self.ndim()).map(index).collect())
    }

    /// NumPy's `x[mask]`: the entries where a bool mask over the leading axes holds, along one new
    /// axis. **This waits for the device.**
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// let x = Tensor::from_vec(vec![4, -1, 6], &[3], &device)?;
    /// assert_eq!(x.extract(&x.greater(0))?.to_vec::<i32>()?, [4, 6]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn extract(&self, mask: &Self) -> Result<Self> {
        let Some(rest) = self.shape().strip_prefix(mask.shape()) else {
            let reason =
                "the mask must have the shape of the leading axes; use `compress` for another axis";
            return Err(Error::shapes("extract", self.shape(), mask.shape(), reason));
        };
        self.reshape(&[&[mask.len()], rest].concat())?.masked("extract", mask, 0)
    }

    /// The entries of an axis where a bool vector holds. **This waits for the device.**
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// let x = Tensor::from_vec(vec![1, 2, 3, 4], &[2, 2], &device)?;
    /// assert_eq!(x.compress(&Tensor::from_vec(vec![false, true], &[2], &device)?, 1)?.to_vec::<i32>()?, [2, 4]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn compress(&self, mask: &Self, axis: isize) -> Result<Self> {
        let axis = self.axis("compress", axis)?;
        if mask.shape() != [self.shape()[axis]] {
            let reason = format!("the mask must be a vector as long as axis {axis}");
            return Err(Error::shapes("compress", self.shape(), mask.shape(), reason));
        }
        self.masked("compress", mask, axis)
    }

    fn masked(&self, op: &'static str, mask: &Self, axis: usize) -> Result<Self> {
        self.device().check_same(mask.device(), op)?;
        if mask.dtype() != DType::Bool {
            return Err(Error::dtype(
                op,
                mask.dtype(),
                "the mask must be bool; use `take` for indices",
            ));
        }
        self.pick(op, &mask.flatnonzero()?.cast(DType::U32).along(axis, self.ndim()), axis)
    }

    /// Each matrix with zeros above a diagonal: 0 is the main one, and 1 the next above it.
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// let x = Tensor::from_vec(vec![1, 2, 3, 4], &[2, 2], &device)?;
    /// assert_eq!(x.tril(0)?.to_vec::<i32>()?, [1, 0, 3, 4]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn tril(&self, diagonal: isize) -> Result<Self> {
        Ok(self.diagonals("tril", diagonal)?.less_equal(0).select(self, 0))
    }

    /// Each matrix with zeros below a diagonal, which is counted as in [`tril`](Self::tril).
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// let x = Tensor::from_vec(vec![1, 2, 3, 4], &[2, 2], &device)?;
    /// assert_eq!(x.triu(1)?.to_vec::<i32>()?, [0, 2, 0, 0]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn triu(&self, diagonal: isize) -> Result<Self> {
        Ok(self.diagonals("triu", diagonal)?.greater_equal(0).select(self, 0))
    }

    /// How far each element of a matrix is above a diagonal.
    pub(super) fn diagonals(&self, op: &'static str, diagonal: isize) -> Result<Self> {
        let rows = self.axis(op, -2)?;
        let matrix = &self.shape()[rows..];
        let reach = (matrix[0] + matrix[1]) as i64;
        let dtype = if reach < 1 << 30 { DType::I32 } else { DType::I64 };
        let index = |axis: usize| {
            let counter = Self::counter(op, &matrix[axis..=axis], DType::U8, self.device())?;
            Ok(counter.along(axis, 2).broadcast_to(matrix)?.cast(dtype))
        };
        Ok(index(1)? - index(0)? - (diagonal as i64).clamp(-reach, reach))
    }

    /// With a new last axis of `classes` entries, which is 1 at each of these labels and 0 elsewhere.
    /// A label outside `0..classes` is an error, as an index is in [`take`](Self::take).
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// let labels = Tensor::from_vec(vec![2, 0], &[2], &device)?;
    /// assert_eq!(labels.one_hot(3, DType::F32)?.to_vec::<f32>()?, [0., 0., 1., 1., 0., 0.]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn one_hot(&self, classes: usize, dtype: DType) -> Result<Self> {
        let labels = self.positions("one_hot", classes, Negatives::Refused)?.expand_dims(-1)?;
        Ok(labels
            .try_equal(Self::counter("one_hot", &[classes], dtype, self.device())?)?
            .cast(dtype))
    }
}
