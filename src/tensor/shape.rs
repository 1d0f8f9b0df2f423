//! NumPy's other ways to index and to reshape. All are views, unless `reshape` has to copy.

use std::ops::{Bound, RangeBounds};

use smallvec::SmallVec;

use super::Tensor;
use crate::{
    Error, Result,
    layout::{Dims, inverse, joined},
};

/// Each part takes memory on the host, even if its tensor takes none.
const MAX_PARTS: usize = 1 << 24;

impl Tensor {
    /// NumPy's `x[i, j]`: an entry of each leading axis, without those axes. Negative indices count
    /// from the end.
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// let x = Tensor::from_vec(vec![1, 2, 3, 4], &[2, 2], &device)?;
    /// assert_eq!(x.at(&[-1])?.to_vec::<i32>()?, [3, 4]);
    /// assert_eq!(x.at(&[0, 1])?.item::<i32>()?, 2);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn at(&self, indices: &[isize]) -> Result<Self> {
        if indices.len() > self.ndim() {
            return Err(Error::shape(
                "at",
                self.shape(),
                format!("got indices {indices:?}; give at most one for each axis"),
            ));
        }
        indices.iter().try_fold(self.clone(), |x, &index| x.entry("at", 0, index))
    }

    /// One entry of an axis, without that axis: `x[:, -1]` is `x.index_axis(1, -1)`.
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// let x = Tensor::from_vec(vec![1, 2, 3, 4], &[2, 2], &device)?;
    /// assert_eq!(x.index_axis(1, -1)?.to_vec::<i32>()?, [2, 4]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn index_axis(&self, axis: isize, index: isize) -> Result<Self> {
        self.entry("index_axis", self.axis("index_axis", axis)?, index)
    }

    fn entry(&self, op: &'static str, axis: usize, index: isize) -> Result<Self> {
        let size = self.shape()[axis];
        let from_start =
            if index < 0 { size.checked_add_signed(index) } else { Some(index as usize) };
        let at = from_start.filter(|&at| at < size).ok_or(Error::IndexOutOfRange {
            op,
            index: index as i64,
            size,
        })?;
        Ok(self.part(axis, at..at + 1).without_axes(&[axis]))
    }

    /// As [`slice`](Self::slice), by Python's rules: a negative bound counts from the end, and a
    /// range stops at the ends of the axis.
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// let x = Tensor::from_vec(vec![1, 2, 3], &[3], &device)?;
    /// assert_eq!(x.slice_signed(0, -2..)?.to_vec::<i32>()?, [2, 3]);
    /// assert_eq!(x.slice_signed(0, ..-1)?.to_vec::<i32>()?, [1, 2]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn slice_signed(&self, axis: isize, range: impl RangeBounds<isize>) -> Result<Self> {
        let axis = self.axis("slice_signed", axis)?;
        let size = self.shape()[axis] as isize;
        let before = |bound: isize| if bound < 0 { bound + size } else { bound };
        let edge = |bound: Bound<&isize>, unbounded: isize, is_start: bool| match bound {
            Bound::Included(&bound) => before(bound).saturating_add((!is_start).into()),
            Bound::Excluded(&bound) => before(bound).saturating_add(is_start.into()),
            Bound::Unbounded => unbounded,
        };
        let start = edge(range.start_bound(), 0, true).clamp(0, size);
        let end = edge(range.end_bound(), size, false).clamp(start, size);
        Ok(self.part(axis, start as usize..end as usize))
    }

    /// Every `step`th entry of an axis, from the first: `x[::step]`.
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// let x = Tensor::from_vec(vec![1, 2, 3], &[3], &device)?;
    /// assert_eq!(x.step_by(0, 2)?.to_vec::<i32>()?, [1, 3]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn step_by(&self, axis: isize, step: usize) -> Result<Self> {
        let axis = self.axis("step_by", axis)?;
        if step == 0 {
            return Err(Error::argument("step_by", "the step is 0; use 1 or more"));
        }
        Ok(self.selection(|layout| layout.step_by(axis, step)))
    }

    /// A diagonal of each matrix, in place of the last two axes. 0 is the main one, and 1 the next
    /// above it.
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// let x = Tensor::from_vec(vec![1, 2, 3, 4, 5, 6], &[2, 3], &device)?;
    /// assert_eq!(x.diagonal(1)?.to_vec::<i32>()?, [2, 6]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn diagonal(&self, offset: isize) -> Result<Self> {
        let rows = self.axis("diagonal", -2)?;
        let shifted = rows + usize::from(offset > 0);
        let size = self.shape()[shifted];
        Ok(self.part(shifted, offset.unsigned_abs().min(size)..size).diagonal_of(rows, rows + 1))
    }

    /// Takes the place of the first axis, and the second, later one goes.
    pub(super) fn diagonal_of(&self, first: usize, second: usize) -> Self {
        self.selection(|mut layout| {
            layout.shape[first] = layout.shape[first].min(layout.shape[second]);
            layout.strides[first] += layout.strides[second];
            layout.remove_axis(second)
        })
    }

    /// An axis in `count` equal parts.
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// let x = Tensor::from_vec(vec![1, 2, 3, 4], &[4], &device)?;
    /// assert_eq!(x.split(2, 0)?[1].to_vec::<i32>()?, [3, 4]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn split(&self, count: usize, axis: isize) -> Result<Vec<Self>> {
        let axis = self.axis("split", axis)?;
        let size = self.shape()[axis];
        if count == 0 || !size.is_multiple_of(count) {
            let reason =
                format!("axis {axis} has no {count} equal parts; use `split_at` for unequal ones");
            return Err(Error::shape("split", self.shape(), reason));
        }
        if count > MAX_PARTS {
            let reason = format!(
                "{count} parts are past the limit of {MAX_PARTS}; `slice` those that you need"
            );
            return Err(Error::shape("split", self.shape(), reason));
        }
        Ok((0..count)
            .map(|part| self.part(axis, part * (size / count)..(part + 1) * (size / count)))
            .collect())
    }

    /// An axis in parts, of which each after the first starts at one of `starts`.
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// let x = Tensor::from_vec(vec![1, 2, 3, 4], &[4], &device)?;
    /// assert_eq!(x.split_at(&[1, 3], 0)?[1].to_vec::<i32>()?, [2, 3]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn split_at(&self, starts: &[usize], axis: isize) -> Result<Vec<Self>> {
        let axis = self.axis("split_at", axis)?;
        let edges = [&[0], starts, &self.shape()[axis..=axis]].concat();
        if !edges.is_sorted() {
            let reason =
                format!("got starts {starts:?}; they must ascend, and stay within axis {axis}");
            return Err(Error::shape("split_at", self.shape(), reason));
        }
        Ok(edges.windows(2).map(|edges| self.part(axis, edges[0]..edges[1])).collect())
    }

    /// The entries of an axis, each without that axis. It undoes [`stack`](Self::stack).
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// let x = Tensor::from_vec(vec![1, 2, 3, 4], &[2, 2], &device)?;
    /// assert_eq!(x.unstack(1)?[0].to_vec::<i32>()?, [1, 3]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn unstack(&self, axis: isize) -> Result<Vec<Self>> {
        let resolved = self.axis("unstack", axis)?;
        let parts = match self.shape()[resolved] {
            0 => Vec::new(),
            size => self.split(size, axis)?,
        };
        Ok(parts.into_iter().map(|part| part.without_axes(&[resolved])).collect())
    }

    /// With some axes in new places. The others keep their order.
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// let x = Tensor::zeros(&[2, 3, 4], DType::F32, &device)?;
    /// assert_eq!(x.moveaxis(&[0], &[-1])?.shape(), [3, 4, 2]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn moveaxis(&self, sources: &[isize], destinations: &[isize]) -> Result<Self> {
        const OP: &str = "moveaxis";
        if sources.len() != destinations.len() {
            let reason =
                format!("got axes {sources:?} and places {destinations:?}; give as many of each");
            return Err(Error::shape(OP, self.shape(), reason));
        }
        let with_rest = |axes: Dims| joined([&axes, &self.other_axes(&axes)]);
        let sources = with_rest(self.axes(OP, sources)?);
        let destinations = with_rest(self.axes(OP, destinations)?);
        Ok(self.permuted(sources).permuted(inverse(&destinations)))
    }

    /// With two axes exchanged.
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// let x = Tensor::zeros(&[2, 3, 4], DType::F32, &device)?;
    /// assert_eq!(x.swapaxes(0, -1)?.shape(), [4, 3, 2]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn swapaxes(&self, first: isize, second: isize) -> Result<Self> {
        let mut order: Dims = (0..self.ndim()).collect();
        order.swap(self.axis("swapaxes", first)?, self.axis("swapaxes", second)?);
        Ok(self.permuted(order))
    }

    /// As [`reshape`](Self::reshape), where one size may be -1, for whatever is left.
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// let x = Tensor::zeros(&[2, 3, 4], DType::F32, &device)?;
    /// assert_eq!(x.reshape_signed(&[-1, 4])?.shape(), [6, 4]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn reshape_signed(&self, shape: &[isize]) -> Result<Self> {
        self.reshape(&self.sizes_for("reshape_signed", shape, self.len())?)
    }

    /// All values as a vector, in row-major order.
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// let x = Tensor::from_vec(vec![1, 2, 3, 4], &[2, 2], &device)?;
    /// assert_eq!(x.t().flatten()?.to_vec::<i32>()?, [1, 3, 2, 4]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn flatten(&self) -> Result<Self> {
        self.reshape(&[self.len()])
    }

    /// With the axes from `first` to `last` as one, as PyTorch's `flatten`.
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// let x = Tensor::zeros(&[2, 3, 4], DType::F32, &device)?;
    /// assert_eq!(x.flatten_axes(1, -1)?.shape(), [2, 12]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn flatten_axes(&self, first: isize, last: isize) -> Result<Self> {
        let first = self.axis("flatten_axes", first)?;
        let last = self.axis("flatten_axes", last)?;
        let shape = self.shape();
        if first > last {
            return Err(Error::shape(
                "flatten_axes",
                shape,
                format!("axis {first} comes after axis {last}; swap them"),
            ));
        }
        let len = shape[first..=last].iter().product();
        self.reshape(&joined([&shape[..first], &[len], &shape[last + 1..]]))
    }

    /// With one axis as several, of which one size may be -1.
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// let x = Tensor::zeros(&[2, 12], DType::F32, &device)?;
    /// assert_eq!(x.unflatten(1, &[3, -1])?.shape(), [2, 3, 4]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn unflatten(&self, axis: isize, sizes: &[isize]) -> Result<Self> {
        let axis = self.axis("unflatten", axis)?;
        let shape = self.shape();
        let sizes = self.sizes_for("unflatten", sizes, shape[axis])?;
        self.reshape(&joined([&shape[..axis], &sizes, &shape[axis + 1..]]))
    }

    /// With any -1 replaced, so that their product is `len`.
    fn sizes_for(&self, op: &'static str, sizes: &[isize], len: usize) -> Result<Dims> {
        let known = sizes
            .iter()
            .filter_map(|&size| usize::try_from(size).ok())
            .try_fold(1, usize::checked_mul);
        let negative: SmallVec<[_; 1]> = sizes.iter().filter(|&&size| size < 0).collect();
        let missing = match (&negative[..], known) {
            ([], Some(known)) if known == len => 0,
            ([-1], Some(known @ 1..)) if len.is_multiple_of(known) => len / known,
            _ => {
                let reason = format!(
                    "sizes {sizes:?} do not make {len} elements in one way; at most one may be -1, and none beside it 0"
                );
                return Err(Error::shape(op, self.shape(), reason));
            }
        };
        Ok(sizes.iter().map(|&size| usize::try_from(size).unwrap_or(missing)).collect())
    }
}
