//! Views as plain data, for a program whose views write through to their tensor.

use super::{Tensor, checked_len};
use crate::{
    Error, Result,
    layout::{Dims, Layout},
};

/// Some elements of a tensor, arranged as a view of it would have them.
///
/// A view of a tensor keeps its values when the tensor is written. A region holds no values, so it names the same
/// elements before and after, and they can be written through it. That is how NumPy's views behave.
///
/// ```
/// # use anygpu::*;
/// # let device = Device::auto();
/// let mut x = Tensor::zeros(&[2, 2], DType::I32, &device)?;
/// let diagonal = Region::whole(x.shape())?.diagonal(0)?;
/// x.assign_region(&diagonal, &[], &Tensor::arange(1..3, DType::I32, &device)?)?;
/// assert_eq!(x.to_vec::<i32>()?, [1, 0, 0, 2]);
/// assert_eq!(x.index_region(&diagonal, &[Subscript::REVERSED])?.to_vec::<i32>()?, [2, 1]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Region {
    /// A negative stride is held as it wraps.
    layout: Layout,
    /// The number of elements in the whole tensor.
    whole: usize,
}

/// An axis of a [`Region`].
#[derive(Clone, Copy)]
pub(super) struct Axis {
    pub size: usize,
    pub stride: isize,
}

impl Axis {
    pub const NEW: Self = Self { size: 1, stride: 0 };
}

impl Region {
    /// All of a tensor of this shape.
    pub fn whole(shape: &[usize]) -> Result<Self> {
        Ok(Self { whole: checked_len("region", shape)?, layout: Layout::contiguous(shape) })
    }

    /// The size of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.layout.shape
    }

    /// The first element's row-major position in the tensor.
    pub fn offset(&self) -> usize {
        self.layout.offset
    }

    /// For each axis, how many row-major positions apart its entries are.
    pub fn strides(&self) -> impl Iterator<Item = isize> {
        self.axes().map(|axis| axis.stride)
    }

    /// Whether broadcasting makes it name some element twice. It then cannot be written.
    pub fn repeats(&self) -> bool {
        self.layout.len() > 0 && self.layout.repeats()
    }

    /// As [`Tensor::permute`].
    pub fn permute(&self, axes: &[usize]) -> Result<Self> {
        let rank = self.layout.rank();
        if axes.len() != rank || !(0..rank).all(|axis| axes.contains(&axis)) {
            let reason = format!("got axes {axes:?}; name each of its {rank} axes once");
            return Err(Error::shape("permute", self.shape(), reason));
        }
        Ok(Self { layout: self.layout.select_axes(axes.iter().copied()), ..*self })
    }

    /// As [`Tensor::broadcast_to`].
    pub fn broadcast_to(&self, shape: &[usize]) -> Result<Self> {
        Ok(Self { layout: super::view::broadcast(&self.layout, shape)?, ..*self })
    }

    /// As [`Tensor::diagonal`].
    pub fn diagonal(&self, offset: isize) -> Result<Self> {
        let mut axes = Vec::from_iter(self.axes());
        let (Some(columns), Some(rows)) = (axes.pop(), axes.pop()) else {
            return Err(Error::shape("diagonal", self.shape(), "it needs two axes or more"));
        };
        let (along, across) = if offset < 0 { (rows, columns) } else { (columns, rows) };
        let skipped = offset.unsigned_abs().min(along.size);
        let size = (along.size - skipped).min(across.size);
        axes.push(Axis { size, stride: rows.stride + columns.stride });
        Ok(self.part(skipped as isize * along.stride, axes))
    }

    /// The same elements in another shape, or `None` where no strides can describe that.
    pub fn reshape(&self, shape: &[usize]) -> Result<Option<Self>> {
        super::view::check_reshape(self.shape(), shape)?;
        if self.layout.len() == 0 {
            return Ok(Some(Self { layout: Layout::contiguous(shape), ..*self }));
        }
        let mut old = self.axes().rev().filter(|axis| axis.size > 1);
        let mut axes = vec![Axis::NEW; shape.len()];
        // Evenly spaced elements, which the next axes are cut from.
        let mut run = Axis::NEW;
        for (axis, &size) in axes.iter_mut().zip(shape).rev() {
            while !run.size.is_multiple_of(size) {
                match old.next() {
                    Some(next) if run.size == 1 => run = next,
                    Some(next) if next.stride == run.stride * run.size as isize => {
                        run.size *= next.size;
                    }
                    _ => return Ok(None),
                }
            }
            *axis = Axis { size, stride: run.stride };
            run = Axis { size: run.size / size, stride: run.stride * size as isize };
        }
        Ok(Some(self.part(0, axes)))
    }

    pub(super) fn axes(&self) -> impl DoubleEndedIterator<Item = Axis> {
        let pairs = self.layout.shape.iter().zip(self.layout.strides.iter());
        pairs.map(|(&size, &stride)| Axis { size, stride: stride as isize })
    }

    /// Other axes, from `shift` positions past the first element.
    pub(super) fn part(&self, shift: isize, axes: impl IntoIterator<Item = Axis>) -> Self {
        let offset = self.layout.offset.wrapping_add_signed(shift);
        let mut layout = Layout { shape: Dims::new(), strides: Dims::new(), offset };
        for Axis { size, stride } in axes {
            layout.shape.push(size);
            layout.strides.push(if size > 1 { stride as usize } else { 0 });
        }
        if layout.shape.contains(&0) {
            layout = Layout::contiguous(&layout.shape);
        }
        Self { layout, ..*self }
    }

    /// Whether it is all of its tensor, in row-major order.
    pub(super) fn is_whole(&self) -> bool {
        self.layout.as_range() == Some(0..self.whole)
    }

    pub(super) fn check_within(&self, op: &'static str, tensor: &Tensor) -> Result<()> {
        if tensor.len() != self.whole {
            let reason = format!("the region is one of a tensor of {} elements", self.whole);
            return Err(Error::shape(op, tensor.shape(), reason));
        }
        Ok(())
    }

    /// The same elements with no negative strides, and the axes that are reversed for that.
    fn ascending(&self) -> (Layout, Vec<isize>) {
        let mut layout = self.layout.clone();
        let mut reversed = Vec::new();
        for (number, Axis { size, stride }) in self.axes().enumerate() {
            if stride < 0 {
                layout.offset -= size.saturating_sub(1) * stride.unsigned_abs();
                layout.strides[number] = stride.unsigned_abs();
                reversed.push(number as isize);
            }
        }
        (layout, reversed)
    }
}

impl Tensor {
    /// A view, but for any reversed axes, which are copied.
    pub(super) fn read_region(&self, region: &Region) -> Result<Self> {
        if region.is_whole() && region.shape() == self.shape() {
            return Ok(self.clone());
        }
        let (mut place, reversed) = region.ascending();
        // The gradient of a selection takes each element once.
        for (size, &stride) in place.shape.iter_mut().zip(&place.strides) {
            if stride == 0 {
                *size = (*size).min(1);
            }
        }
        let mut part = match self.layout.compose(&place) {
            Some(_) => self.selection(|own| own.compose(&place).expect("a dense layout does too")),
            None => self.at_place(&place)?,
        };
        if !reversed.is_empty() {
            part = part.flip(&reversed)?;
        }
        if part.shape() == region.shape() { Ok(part) } else { part.broadcast_to(region.shape()) }
    }

    /// The values have the region's shape.
    pub(super) fn write_region(&mut self, region: &Region, values: &Self) -> Result<()> {
        // Such work is left pending, to fuse with what follows.
        let is_fresh = values.node.is_pending_work() && values.layout.as_range().is_some();
        if is_fresh && region.is_whole() && !self.is_traced() {
            *self = values.reshape(self.shape())?;
            return Ok(());
        }
        let (place, reversed) = region.ascending();
        self.write_at(&place, &values.flip(&reversed)?)
    }
}
