//! Tensors made of others, or of one several times.

use std::borrow::Borrow;

use super::{Side, Tensor, checked_len};
use crate::{
    DType, Error, Result,
    layout::{Dims, Layout},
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
            first.check_compatible(OP, tensor)?;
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
        if first.dtype().is_complex() {
            let parts = tensors.iter().map(|tensor| tensor.borrow().as_reals());
            let parts: Vec<Self> = parts.collect::<Result<_>>()?;
            return Ok(Self::concatenate(&parts, axis as isize)?.paired());
        }
        let engine = first.device().engine();
        let mut output = engine.allocate(first.dtype(), checked_len(OP, &shape)?)?;
        let mut start = 0;
        for tensor in tensors.iter().map(Borrow::borrow) {
            let part = start..start + tensor.shape()[axis];
            start = part.end;
            engine.write(
                tensor.detach().chain()?,
                &mut output,
                Layout::contiguous(&shape).slice(axis, part),
            )?;
        }
        let tensors = || tensors.iter().map(Borrow::<Self>::borrow);
        let joined = Self::from_storage(output, &shape, first.device()).traced_from(tensors());
        tensors().fold(0, |start, tensor| {
            let end = start + tensor.shape()[axis];
            joined.add_gradient(tensor, [], move |g, []| Ok(g.part(axis, start..end)));
            end
        });
        Ok(joined)
    }

    /// Joins tensors of one shape along a new axis.
    pub fn stack(tensors: &[impl Borrow<Self>], axis: isize) -> Result<Self> {
        let first = first_of("stack", tensors)?;
        first.axis_among("stack", axis, first.ndim() + 1)?;
        let expanded = tensors.iter().map(Borrow::borrow).map(|tensor| {
            first.check_compatible("stack", tensor)?;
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

    /// The whole tensor several times along each axis. The counts are for the last axes, and any
    /// more add leading ones.
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// let x = Tensor::from_vec(vec![1, 2], &[2], &device)?;
    /// assert_eq!(x.tile(&[2])?.to_vec::<i32>()?, [1, 2, 1, 2]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn tile(&self, counts: &[usize]) -> Result<Self> {
        let rank = self.ndim().max(counts.len());
        let full = |sizes: &[usize]| [&vec![1; rank - sizes.len()], sizes].concat();
        let (sizes, counts) = (full(self.shape()), full(counts));
        let shape: Dims =
            sizes.iter().zip(&counts).map(|(size, count)| size.saturating_mul(*count)).collect();
        checked_len("tile", &shape)?;
        let mut copies = self.reshape(&sizes)?;
        for (axis, count) in counts.into_iter().enumerate().rev().filter(|&(_, count)| count != 1) {
            copies = copies.with_repeated_axis(axis, count);
        }
        copies.reshape(&shape)
    }

    /// Each entry of an axis several times in a row.
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// let x = Tensor::from_vec(vec![1, 2], &[2], &device)?;
    /// assert_eq!(x.repeat(2, 0)?.to_vec::<i32>()?, [1, 1, 2, 2]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn repeat(&self, count: usize, axis: isize) -> Result<Self> {
        let axis = self.axis("repeat", axis)?;
        let mut shape = Dims::from(self.shape());
        shape[axis] = shape[axis].saturating_mul(count);
        checked_len("repeat", &shape)?;
        self.with_repeated_axis(axis + 1, count).reshape(&shape)
    }

    /// As [`repeat`](Self::repeat), with an integer count for each entry. Their sum decides the result's shape, so
    /// **this waits for the device**.
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// let counts = Tensor::from_vec(vec![2, 0, 1], &[3], &device)?;
    /// assert_eq!(Tensor::from_vec(vec![7, 8, 9], &[3], &device)?.repeat_interleave(&counts, 0)?.to_vec::<i32>()?, [7, 7, 9]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn repeat_interleave(&self, counts: &Self, axis: isize) -> Result<Self> {
        const OP: &str = "repeat_interleave";
        let axis = self.axis(OP, axis)?;
        counts.check_integer(OP)?;
        self.device().check_same(counts.device(), OP)?;
        if counts.shape() != [self.shape()[axis]] {
            let reason = format!(
                "the counts must be a vector as long as axis {axis}; use `repeat` for one count"
            );
            return Err(Error::shapes(OP, self.shape(), counts.shape(), reason));
        }
        if counts.is_empty() {
            return Ok(self.clone());
        }
        let counts = counts.saturated_i64();
        let ends = counts.cumsum(0)?;
        let summary = Self::stack(&[counts.min_all()?, counts.max_all()?, ends.at(&[-1])?], 0)?;
        let [least, most, total] = summary.to_vec::<i64>()?[..] else {
            unreachable!("there are three")
        };
        if least < 0 || most > u32::MAX.into() {
            let reason = format!("the counts run from {least} to {most}; use 0 to {}", u32::MAX);
            return Err(Error::argument(OP, reason));
        }
        let places = Self::counter(OP, &[total as usize], DType::I64, self.device())?;
        let sources = ends.search(OP, &places.cast(DType::I64), Side::Right)?;
        self.pick(OP, &sources.along(axis, self.ndim()), axis)
    }

    /// Moves the entries of an axis on by `shift`. Those that pass one end come in at the other.
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// let x = Tensor::from_vec(vec![1, 2, 3], &[3], &device)?;
    /// assert_eq!(x.roll(1, 0)?.to_vec::<i32>()?, [3, 1, 2]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn roll(&self, shift: isize, axis: isize) -> Result<Self> {
        let size = self.shape()[self.axis("roll", axis)?];
        match shift.checked_rem_euclid(size as isize) {
            None | Some(0) => Ok(self.clone()),
            Some(shift) => {
                let cut = size - shift as usize;
                Self::concatenate(&[self.slice(axis, cut..)?, self.slice(axis, ..cut)?], axis)
            }
        }
    }
}

fn first_of<'a>(op: &'static str, tensors: &'a [impl Borrow<Tensor>]) -> Result<&'a Tensor> {
    tensors
        .first()
        .map(Borrow::borrow)
        .ok_or_else(|| Error::shape(op, &[], "there are no tensors; give at least one"))
}
