//! Other views of the same values.

use std::ops::{Bound, Range, RangeBounds};

use super::{Tensor, checked_len};
use crate::{
    DType, Error, Result,
    layout::{Dims, Layout, inverse},
};

impl Tensor {
    /// The same row-major values in another shape. As in NumPy, this copies only where no strides
    /// can describe the result, as after most permutations.
    pub fn reshape(&self, shape: &[usize]) -> Result<Self> {
        check_reshape(self.shape(), shape)?;
        match self.layout.compose(&Layout::contiguous(shape)) {
            Some(layout) => Ok(self.regrouped(layout)),
            None => self.contiguous()?.reshape(shape),
        }
    }

    /// The axes in another order: the result's axis `i` is this tensor's `axes[i]`.
    pub fn permute(&self, axes: &[isize]) -> Result<Self> {
        if axes.len() != self.ndim() {
            return Err(Error::shape(
                "permute",
                self.shape(),
                format!("got axes {axes:?}; name each of its {} axes once", self.ndim()),
            ));
        }
        Ok(self.permuted(self.axes("permute", axes)?))
    }

    /// The transpose of each matrix: the last two axes swapped. With fewer axes, the same tensor.
    #[must_use]
    pub fn t(&self) -> Self {
        match self.ndim().checked_sub(2) {
            Some(rows) => self.permuted((0..rows).chain([rows + 1, rows])),
            None => self.clone(),
        }
    }

    /// A part of one axis.
    ///
    /// ```
    /// use anygpu::{DType, Device, Tensor};
    ///
    /// let x = Tensor::arange(0..6, DType::I32, &Device::auto())?.reshape(&[2, 3])?;
    /// assert_eq!(x.slice(-1, 1..)?.to_vec::<i32>()?, [1, 2, 4, 5]);
    /// # Ok::<(), anygpu::Error>(())
    /// ```
    pub fn slice(&self, axis: isize, range: impl RangeBounds<usize>) -> Result<Self> {
        let axis = self.axis("slice", axis)?;
        let size = self.shape()[axis];
        let start = match range.start_bound() {
            Bound::Included(&start) => start,
            Bound::Excluded(&start) => start.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(&end) => end.saturating_add(1),
            Bound::Excluded(&end) => end,
            Bound::Unbounded => size,
        };
        if start > end || end > size {
            return Err(Error::shape(
                "slice",
                self.shape(),
                format!("{start}..{end} is not a range of axis {axis}; stay within 0..{size}"),
            ));
        }
        Ok(self.part(axis, start..end))
    }

    /// Repeats axes of size 1, and adds leading axes, to give `shape`.
    pub fn broadcast_to(&self, shape: &[usize]) -> Result<Self> {
        Ok(self.with_layout(broadcast(&self.layout, shape)?).with_identity_gradient(self))
    }

    /// Without an axis of size 1.
    pub fn squeeze(&self, axis: isize) -> Result<Self> {
        let axis = self.axis("squeeze", axis)?;
        match self.shape()[axis] {
            1 => Ok(self.without_axes(&[axis])),
            size => Err(Error::shape(
                "squeeze",
                self.shape(),
                format!("axis {axis} has size {size}, not 1; `slice` it first"),
            )),
        }
    }

    /// With a new axis of size 1, which is the result's axis `axis`.
    pub fn expand_dims(&self, axis: isize) -> Result<Self> {
        let axis = self.axis_among("expand_dims", axis, self.ndim() + 1)?;
        let layout = self.layout.clone().insert_axis(axis, 1, 0);
        checked_len("expand_dims", &layout.shape).map(|_| self.regrouped(layout))
    }

    /// The same tensor with its values in row-major order in memory, copied only if they are not.
    pub fn contiguous(&self) -> Result<Self> {
        if self.layout.as_range().is_some() {
            return Ok(self.clone());
        }
        self.copy()
    }

    /// The same values in row-major storage of their own. A small part of a large tensor then no
    /// longer keeps all of it alive. To change a tensor and keep the old one, `clone` is enough.
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// let first = Tensor::arange(0..1000, DType::I32, &device)?.slice(0, ..2)?.copy()?;
    /// assert_eq!(first.to_vec::<i32>()?, [0, 1]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn copy(&self) -> Result<Self> {
        if self.is_absent() {
            return Ok(self.absent_like().with_identity_gradient(self));
        }
        Ok(self.detach().fresh_copy()?.with_identity_gradient(self))
    }

    /// In storage that nothing else sees. It is not traced.
    pub(super) fn fresh_copy(&self) -> Result<Self> {
        if self.dtype().is_complex() {
            let parts = self.device().engine().copy(self.as_reals()?.stored()?)?;
            return Ok(Self::from_storage_of(self.dtype(), parts, self.shape(), self.device()));
        }
        let engine = self.device().engine();
        let storage = match self.node.storage() {
            Some(_) => engine.copy(self.stored()?)?,
            None => engine.elementwise(self.chain()?)?,
        };
        Ok(Self::from_storage(storage, self.shape(), self.device()))
    }

    /// A copy of the same bits as another dtype, as NumPy's `view`. If their sizes differ, the last
    /// axis grows or shrinks.
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// let x = Tensor::from_vec(vec![1f32], &[1], &device)?;
    /// assert_eq!(x.view(DType::U32)?.to_vec::<u32>()?, [0x3f80_0000]);
    /// assert_eq!(x.view(DType::U8)?.to_vec::<u8>()?, [0, 0, 0x80, 0x3f]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn view(&self, dtype: DType) -> Result<Self> {
        if dtype == self.dtype() {
            return Ok(self.clone());
        }
        if dtype == DType::Bool {
            return Err(Error::dtype("view", dtype, "not every byte is a bool; use `cast`"));
        }
        let mut shape = self.layout.shape.clone();
        if dtype.size() != self.dtype().size() {
            let last = &mut shape[self.axis("view", -1)?];
            let bytes = *last * self.dtype().size();
            if !bytes.is_multiple_of(dtype.size()) {
                let reason = format!(
                    "its last axis has {bytes} bytes, which is no whole number of {dtype}; `pad` it"
                );
                return Err(Error::shape("view", self.shape(), reason));
            }
            *last = bytes / dtype.size();
        }
        checked_len("view", &shape)?;
        // Integers have no gradient to lose.
        let source = if dtype.is_inexact() { self.clone() } else { self.detach() };
        let bits = self.device().engine().elementwise(source.as_reals()?.chain()?)?;
        Ok(Self::from_storage_of(dtype, bits.relabelled(dtype.real())?, &shape, self.device()))
    }

    /// A view of the same elements in the same order.
    fn regrouped(&self, layout: Layout) -> Self {
        if !self.is_traced() {
            return self.with_layout(layout);
        }
        let shape = self.layout.shape.clone();
        let view = self.with_layout(layout).traced_from([self]);
        view.add_owning_rule(&[self], [], move |g, [], totals| totals.add(0, || g.reshape(&shape)));
        view
    }

    pub(super) fn permuted(&self, order: impl IntoIterator<Item = usize>) -> Self {
        let order: Dims = order.into_iter().collect();
        let view = self.with_layout(self.layout.select_axes(order.iter().copied()));
        view.with_gradient(self, [], move |g, []| Ok(g.permuted(inverse(&order))))
    }

    /// A view of some of the elements, each once and in their order. `choose` finds them in any layout.
    pub(super) fn selection(&self, choose: impl Fn(Layout) -> Layout) -> Self {
        let view = self.with_layout(choose(self.layout.clone()));
        if !self.is_traced() {
            return view;
        }
        let view = view.traced_from([self]);
        let place = choose(Layout::contiguous(self.shape()));
        view.add_owning_rule(&[self], [], move |g, [], totals| {
            totals.update(0, |total| total.add_at(&place, &g))
        });
        view
    }

    /// The elements that a place has among a row-major copy of these.
    pub(super) fn at_place(&self, place: &Layout) -> Result<Self> {
        let within =
            |dense: Layout| Layout { offset: dense.offset + place.offset, ..place.clone() };
        Ok(self.contiguous()?.selection(within))
    }

    /// They have size 1.
    pub(super) fn without_axes(&self, axes: &[usize]) -> Self {
        self.regrouped(
            self.layout.select_axes((0..self.ndim()).filter(|axis| !axes.contains(axis))),
        )
    }

    /// As [`Self::slice`], of a range that is known to fit.
    pub(crate) fn part(&self, axis: usize, range: Range<usize>) -> Self {
        self.selection(|layout| layout.slice(axis, range.clone()))
    }

    pub(crate) fn moved(&self, from: usize, to: usize) -> Self {
        let mut order: Dims = (0..self.ndim()).filter(|&axis| axis != from).collect();
        order.insert(to, from);
        self.permuted(order)
    }

    /// A vector as one axis among `rank`, the others of size 1.
    pub(super) fn along(&self, axis: usize, rank: usize) -> Self {
        let layout = (1..rank).fold(self.layout.clone(), |layout, _| layout.insert_axis(1, 1, 0));
        self.regrouped(layout).moved(0, axis)
    }

    /// With a new axis, along which all is the same.
    pub(super) fn with_repeated_axis(&self, axis: usize, size: usize) -> Self {
        let view = self.with_layout(self.layout.clone().insert_axis(axis, size, 0));
        view.with_gradient(self, [], move |g, []| g.sum(&[axis as isize]))
    }

    /// With size 1 where it is broadcast. It is not empty.
    pub(super) fn without_repeats(&self) -> Self {
        let repeated = (0..self.ndim()).filter(|&axis| self.layout.strides[axis] == 0);
        repeated.fold(self.clone(), |x, axis| x.part(axis, 0..1))
    }
}

pub(super) fn check_reshape(old: &[usize], new: &[usize]) -> Result<()> {
    let [before, after] = [old.iter().product(), checked_len("reshape", new)?];
    if before != after {
        let reason = format!("they have {before} and {after} elements; make those equal");
        return Err(Error::shapes("reshape", old, new, reason));
    }
    Ok(())
}

pub(super) fn broadcast(layout: &Layout, shape: &[usize]) -> Result<Layout> {
    checked_len("broadcast_to", shape)?;
    let reason = "from the last axis back, each size must stay or grow from 1; use `expand_dims` to line them up";
    layout
        .broadcast(shape)
        .ok_or_else(|| Error::shapes("broadcast_to", &layout.shape, shape, reason))
}
