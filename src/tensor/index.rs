//! Joining tensors, and picking from one.

use std::borrow::Borrow;

use super::{Tensor, checked_len};
use crate::{
    DType, Error, Result,
    layout::{Dims, Layout},
    op::{Gather, Op, Reduction},
    storage::Check,
};

impl Tensor {
    /// Joins tensors along an axis. Their other axes are equal.
    ///
    /// ```
    /// use anygpu::{DType, Device, Tensor};
    ///
    /// let x = Tensor::arange(0..2, DType::I32, &Device::auto())?;
    /// assert_eq!(Tensor::concatenate(&[&x, &(&x + 5)], 0)?.to_vec::<i32>()?, [0, 1, 5, 6]);
    /// # Ok::<(), anygpu::Error>(())
    /// ```
    pub fn concatenate(tensors: &[impl Borrow<Self>], axis: isize) -> Result<Self> {
        const OP: &str = "concatenate";
        let first = first_of(OP, tensors)?;
        let axis = first.axis(OP, axis)?;
        let mut shape = Dims::from(first.shape());
        shape[axis] = 0;
        for tensor in tensors.iter().map(Borrow::borrow) {
            first.check_alike(OP, tensor)?;
            if tensor.ndim() != shape.len()
                || (0..shape.len())
                    .any(|other| other != axis && tensor.shape()[other] != shape[other])
            {
                return Err(Error::shapes(
                    OP,
                    first.shape(),
                    tensor.shape(),
                    format!("only axis {axis} may differ; reshape one, or join along another"),
                ));
            }
            shape[axis] = shape[axis].saturating_add(tensor.shape()[axis]);
        }
        let engine = first.device().engine();
        let mut output = engine.allocate(first.dtype(), checked_len(OP, &shape)?)?;
        let mut start = 0;
        for tensor in tensors.iter().map(Borrow::borrow) {
            let part = start..start + tensor.shape()[axis];
            start = part.end;
            engine.write(
                tensor.chain()?,
                &mut output,
                Layout::contiguous(&shape).slice(axis, part),
            )?;
        }
        Ok(Self::from_storage(output, &shape, first.device()))
    }

    /// Joins tensors of one shape along a new axis.
    pub fn stack(tensors: &[impl Borrow<Self>], axis: isize) -> Result<Self> {
        let first = first_of("stack", tensors)?;
        first.axis_among("stack", axis, first.ndim() + 1)?;
        let expanded = tensors.iter().map(Borrow::borrow).map(|tensor| {
            first.check_alike("stack", tensor)?;
            if tensor.shape() != first.shape() {
                return Err(Error::shapes(
                    "stack",
                    first.shape(),
                    tensor.shape(),
                    "they must be equal; use `concatenate` to join along an axis",
                ));
            }
            tensor.expand_dims(axis)
        });
        Self::concatenate(&expanded.collect::<Result<Vec<_>>>()?, axis)
    }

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
        self.device().check_same(indices.device(), "take")?;
        if indices.dtype().is_float() || indices.dtype() == DType::Bool {
            return Err(Error::dtype(
                "take",
                indices.dtype(),
                "indices must be integers; convert with `cast(DType::I64)`",
            ));
        }
        let axis = self.axis("take", axis)?;
        let (before, size, after) =
            (&self.shape()[..axis], self.shape()[axis], &self.shape()[axis + 1..]);
        let shape = [before, indices.shape(), after].concat();
        checked_len("take", &shape)?;
        if indices.is_empty() {
            return Self::zeros(&shape, self.dtype(), self.device());
        }
        if !(1..=u32::MAX as usize).contains(&size) {
            return Err(Error::shape(
                "take",
                self.shape(),
                format!("axis {axis} has {size} entries to take from; it needs 1 to {}", u32::MAX),
            ));
        }

        // Both kernels below read these, and each converts them for itself.
        let given = indices.reshape(&[indices.len()])?.eval()?;
        let long = given.cast(DType::I64);
        let from_start = long.less(0).select(&long + size as i64, &long).cast(DType::U32);
        let source = self.reshape(&[before.iter().product(), size, after.iter().product()])?;
        let gather = Gather { source: source.stored()?, indices: from_start.stored()? };
        let engine = self.device().engine();
        let what = format_args!("take {:?} at {:?}", self.shape(), indices.shape());
        let mut output = engine.compute(Op::Gather(&gather), what)?;
        output.checks.inherit(&engine.defer(given.check_indices(size)?)?);
        Ok(Self::from_storage(output, &shape, self.device()))
    }

    /// Finds on the device whether all of a vector is in `-size..size`, so that one number is read.
    fn check_indices(&self, size: usize) -> Result<Check> {
        // Wrapping moves the valid indices to the bottom of i64, and every other above them.
        let (valid, shift) = (-(size as i64)..size as i64, i64::MIN + size as i64);
        let shifted = self.cast(DType::I64) + shift;
        let greatest = shifted.reduce("check of indices", Reduction::Max, &[0], DType::I64)?;
        Ok(Check::new(greatest.stored()?.storage, move |values| {
            match values.into_vec::<i64>()[0].wrapping_sub(shift) {
                index if valid.contains(&index) => Ok(()),
                index => Err(Error::IndexOutOfRange { index, size }),
            }
        }))
    }
}

fn first_of<'a>(op: &'static str, tensors: &'a [impl Borrow<Tensor>]) -> Result<&'a Tensor> {
    tensors
        .first()
        .map(Borrow::borrow)
        .ok_or_else(|| Error::shape(op, &[], "there are no tensors; give at least one"))
}
