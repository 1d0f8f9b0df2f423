//! Several tensors as views of one shape.

use std::borrow::Borrow;

use super::{Tensor, checked_len};
use crate::{Error, Result, layout::Dims};

/// Which axis of a [`Tensor::meshgrid`] each vector runs along.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Indexing {
    /// As in a picture: the first along axis 1, and the second along axis 0. It is NumPy's default.
    Xy,
    /// As in a matrix: each along the axis of its own number.
    Ij,
}

impl Tensor {
    /// Each tensor, broadcast to the shape that they have together.
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// let column = Tensor::zeros(&[2, 1], DType::F32, &device)?;
    /// let row = Tensor::zeros(&[3], DType::I32, &device)?;
    /// assert_eq!(Tensor::broadcast_arrays(&[column, row])?[1].shape(), [2, 3]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn broadcast_arrays(tensors: &[impl Borrow<Self>]) -> Result<Vec<Self>> {
        let tensors = || tensors.iter().map(Borrow::<Self>::borrow);
        let shape = Self::common_shape("broadcast_arrays", tensors().map(Self::shape))?;
        tensors().map(|tensor| tensor.broadcast_to(&shape)).collect()
    }

    /// The shape that some shapes broadcast to.
    ///
    /// ```
    /// assert_eq!(anygpu::Tensor::broadcast_shapes(&[&[2, 1], &[3]])?, [2, 3]);
    /// # Ok::<(), anygpu::Error>(())
    /// ```
    pub fn broadcast_shapes(shapes: &[&[usize]]) -> Result<Vec<usize>> {
        Ok(Self::common_shape("broadcast_shapes", shapes.iter().copied())?.to_vec())
    }

    /// For each vector, its coordinate at every point of the grid that they span.
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// let (x, y) = (Tensor::from_vec(vec![1, 2, 3], &[3], &device)?, Tensor::from_vec(vec![8, 9], &[2], &device)?);
    /// let grid = Tensor::meshgrid(&[x, y], Indexing::Xy)?;
    /// assert_eq!(grid[1].to_vec::<i32>()?, [8, 8, 8, 9, 9, 9]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn meshgrid(vectors: &[impl Borrow<Self>], indexing: Indexing) -> Result<Vec<Self>> {
        let rank = vectors.len();
        let vectors = || vectors.iter().map(Borrow::<Self>::borrow);
        if let Some(other) = vectors().find(|vector| vector.ndim() != 1) {
            return Err(Error::shape(
                "meshgrid",
                other.shape(),
                "it needs vectors; `flatten` this",
            ));
        }
        let mut shape: Dims = vectors().map(Self::len).collect();
        let mut axes: Dims = (0..rank).collect();
        if indexing == Indexing::Xy && rank > 1 {
            shape.swap(0, 1);
            axes.swap(0, 1);
        }
        checked_len("meshgrid", &shape)?;
        vectors()
            .zip(axes)
            .map(|(vector, axis)| vector.along(axis, rank).broadcast_to(&shape))
            .collect()
    }
}
