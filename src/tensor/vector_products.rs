//! NumPy's products other than `matmul`, and the trace.

use super::Tensor;
use crate::{Error, Result, layout::joined};

impl Tensor {
    /// NumPy's `dot`. For vectors and matrices it is [`matmul`](Self::matmul). With more axes it pairs every
    /// matrix of one with every matrix of the other, and with none it multiplies.
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// let x = Tensor::from_vec(vec![1f32, 2., 3.], &[3], &device)?;
    /// assert_eq!(x.dot(&x)?.item::<f32>()?, 14.);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn dot(&self, other: &Self) -> Result<Self> {
        if self.ndim() == 0 || other.ndim() == 0 {
            return self.contract("dot", other, &[], &[]);
        }
        self.contract("dot", other, &[self.ndim() - 1], &[other.ndim().saturating_sub(2)])
    }

    /// The sums of products over pairs of axes. The result has this tensor's remaining axes, and then the other's.
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// let x = Tensor::ones(&[2, 3, 4], DType::F32, &device)?;
    /// let y = Tensor::ones(&[4, 5, 3], DType::F32, &device)?;
    /// assert_eq!(x.tensordot(&y, &[1, 2], &[2, 0])?.shape(), [2, 5]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn tensordot(&self, other: &Self, axes: &[isize], other_axes: &[isize]) -> Result<Self> {
        const OP: &str = "tensordot";
        self.contract(OP, other, &self.axes(OP, axes)?, &other.axes(OP, other_axes)?)
    }

    fn contract(
        &self,
        op: &'static str,
        other: &Self,
        axes: &[usize],
        other_axes: &[usize],
    ) -> Result<Self> {
        self.check_compatible(op, other)?;
        if self.sizes(axes) != other.sizes(other_axes) {
            let reason = format!(
                "axes {axes:?} of the first must have the sizes of axes {other_axes:?} of the second; transpose or reshape one"
            );
            return Err(Error::shapes(op, self.shape(), other.shape(), reason));
        }
        let (rows, columns) = (self.other_axes(axes), other.other_axes(other_axes));
        let product =
            self.as_matrix(&rows, axes)?.matmul(&other.as_matrix(other_axes, &columns)?)?;
        product.reshape(&joined([&self.sizes(&rows), &other.sizes(&columns)]))
    }

    /// The matrix of each element times each of the other's. Both are flattened first.
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// let x = Tensor::from_vec(vec![1, 2], &[2], &device)?;
    /// assert_eq!(x.outer(&(&x * 10))?.to_vec::<i32>()?, [10, 20, 20, 40]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn outer(&self, other: &Self) -> Result<Self> {
        self.check_number("outer")?;
        self.check_compatible("outer", other)?;
        self.reshape(&[self.len(), 1])?.try_mul(other.flatten()?)
    }

    /// The dot products of the vectors along an axis, with this tensor's conjugated. The other axes broadcast.
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// let x = Tensor::from_vec(vec![1, 2, 3, 4], &[2, 2], &device)?;
    /// assert_eq!(x.vecdot(&x, -1)?.to_vec::<i32>()?, [5, 25]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn vecdot(&self, other: &Self, axis: isize) -> Result<Self> {
        let [a, b] = self.vectors("vecdot", other, axis)?;
        Ok((a.conj() * b).sum(&[-1])?.cast(self.dtype()))
    }

    /// The cross products of the vectors along an axis of size 3. The other axes broadcast.
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// let (x, y) = (Tensor::from_vec(vec![1, 0, 0], &[3], &device)?, Tensor::from_vec(vec![0, 1, 0], &[3], &device)?);
    /// assert_eq!(x.cross(&y, -1)?.to_vec::<i32>()?, [0, 0, 1]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn cross(&self, other: &Self, axis: isize) -> Result<Self> {
        let [a, b] = self.vectors("cross", other, axis)?;
        let size = a.shape()[a.ndim() - 1];
        if size != 3 {
            let reason = format!(
                "axis {axis} has size {size}; choose one of size 3, or `pad` it with zeros"
            );
            return Err(Error::shapes("cross", self.shape(), other.shape(), reason));
        }
        let (a, b) = (a.unstack(-1)?, b.unstack(-1)?);
        let component = |[i, j]: [usize; 2]| (&a[i] * &b[j] - &a[j] * &b[i]).cast(self.dtype());
        Self::stack(&[[1, 2], [2, 0], [0, 1]].map(component), axis)
    }

    /// Both operands with one shape, in the wide dtype, and with their vectors along the last axis.
    fn vectors(&self, op: &'static str, other: &Self, axis: isize) -> Result<[Self; 2]> {
        self.check_number(op)?;
        self.check_compatible(op, other)?;
        let rows = |x: &Self| Ok(x.moved(x.axis(op, axis)?, x.ndim() - 1).widened());
        let (a, b) = (rows(self)?, rows(other)?);
        if a.shape().last() != b.shape().last() {
            let reason =
                format!("axis {axis} must have one size in both; choose another, or reshape one");
            return Err(Error::shapes(op, self.shape(), other.shape(), reason));
        }
        let shape = Self::common_shape(op, [a.shape(), b.shape()])?;
        Ok([a.broadcast_to(&shape)?, b.broadcast_to(&shape)?])
    }

    /// The sum of a [`diagonal`](Self::diagonal) of each matrix, with the dtype of [`sum`](Self::sum).
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// let x = Tensor::from_vec(vec![1f32, 2., 3., 4.], &[2, 2], &device)?;
    /// assert_eq!(x.trace(0)?.item::<f32>()?, 5.);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn trace(&self, offset: isize) -> Result<Self> {
        self.axis("trace", -2)?;
        self.diagonal(offset)?.sum(&[-1])
    }
}
