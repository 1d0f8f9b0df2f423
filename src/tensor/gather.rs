//! Picking entries of an axis.

use super::{Tensor, checked_len};
use crate::{
    DType, Result,
    layout::Dims,
    op::{Gather, Op, Repeats},
};

impl Tensor {
    /// The entries of an axis at integer indices, whose shape replaces that axis, as NumPy's `take`.
    ///
    /// Negative indices count from the end. So that this need not wait for the device, an index out
    /// of range is an error at the next sync, and at every read of what is computed from the result.
    ///
    /// ```
    /// use anygpu::{DType, Device, Tensor};
    ///
    /// let device = Device::auto();
    /// let table = Tensor::arange(0..6, DType::F32, &device)?.reshape(&[3, 2])?;
    /// let rows = Tensor::from_vec(vec![-1, 0], &[2], &device)?;
    /// assert_eq!(table.take(&rows, 0)?.to_vec::<f32>()?, [4., 5., 0., 1.]);
    /// # Ok::<(), anygpu::Error>(())
    /// ```
    pub fn take(&self, indices: &Self, axis: isize) -> Result<Self> {
        let axis = self.axis("take", axis)?;
        let shape = [&self.shape()[..axis], indices.shape(), &self.shape()[axis + 1..]].concat();
        checked_len("take", &shape)?;
        let positions = self.positions_along("take", indices, axis)?.flatten()?;
        self.pick("take", &positions.along(axis, self.ndim()), axis)?.reshape(&shape)
    }

    /// For each index, the element that it names along an axis, at its own place on the others.
    /// The indices have as many axes as this tensor, and are treated as in [`take`](Self::take).
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// let x = Tensor::from_vec(vec![10, 11, 20, 21], &[2, 2], &device)?;
    /// let columns = Tensor::from_vec(vec![1, 0], &[2, 1], &device)?;
    /// assert_eq!(x.take_along_axis(&columns, 1)?.to_vec::<i32>()?, [11, 20]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn take_along_axis(&self, indices: &Self, axis: isize) -> Result<Self> {
        const OP: &str = "take_along_axis";
        let axis = self.axis(OP, axis)?;
        self.shape_with_indices(OP, indices, axis)?;
        self.pick(OP, &self.positions_along(OP, indices, axis)?, axis)
    }

    /// With some axes reversed. Unlike NumPy's, this is a copy.
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// let x = Tensor::from_vec(vec![1, 2, 3], &[3], &device)?;
    /// assert_eq!(x.flip(&[0])?.to_vec::<i32>()?, [3, 2, 1]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn flip(&self, axes: &[isize]) -> Result<Self> {
        let mut long = self.axes("flip", axes)?.into_iter().filter(|&axis| self.shape()[axis] > 1);
        long.try_fold(self.clone(), |x, axis| {
            let size = x.shape()[axis];
            let backwards =
                -Self::counter("flip", &[size], DType::U8, x.device())? + (size - 1) as u32;
            x.pick("flip", &backwards.along(axis, x.ndim()), axis)
        })
    }

    /// As [`Self::take_along_axis`], at u32 positions that need no check.
    pub(crate) fn pick(&self, op: &'static str, positions: &Self, axis: usize) -> Result<Self> {
        let shape = self.shape_with_indices(op, positions, axis)?;
        if shape.contains(&0) {
            return Ok(Self::zeros(&shape, self.dtype(), self.device())?.flat_in(&[self]));
        }
        if self.is_traced() {
            return self.pick_traced(op, positions, axis, shape);
        }
        if self.dtype().is_complex() {
            return Ok(self.as_reals()?.pick(op, &positions.expand_dims(-1)?, axis)?.paired());
        }
        let gather = Gather {
            source: self.part(axis, 0..1).broadcast_to(&shape)?.stored()?,
            indices: positions.broadcast_to(&shape)?.stored()?,
            size: self.shape()[axis],
            stride: self.layout.strides[axis],
        };
        let what = format_args!("{op} {:?} at {:?}", self.shape(), positions.shape());
        let output = self.device().engine().compute(Op::Gather(&gather), what)?;
        Ok(Self::from_storage(output, &shape, self.device()).with_bounds(self.node.bounds()))
    }

    /// `shape` is the result's.
    fn pick_traced(
        &self,
        op: &'static str,
        positions: &Self,
        axis: usize,
        mut shape: Dims,
    ) -> Result<Self> {
        shape[axis] = self.shape()[axis];
        let source =
            if shape[..] == *self.shape() { self.clone() } else { self.broadcast_to(&shape)? };
        let picked = source.detach().pick(op, positions, axis)?.traced_from([&source]);
        picked.add_owning_rule(&[&source], [positions], move |g, [positions], totals| {
            let g = &g.widened();
            totals.update(0, |total| match positions.len() == positions.shape()[axis] {
                true => total.scatter(op, positions, g, axis, Repeats::Add),
                false => total.scatter_each(op, positions, g, axis, Repeats::Add),
            })
        });
        Ok(picked)
    }
}
