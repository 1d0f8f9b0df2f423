//! NumPy's subscripts, and which elements a list of them names.

use std::ops::{Range, RangeFrom, RangeFull, RangeTo};

use super::{
    Region, Tensor, checked_len,
    indices::{NOWHERE, Negatives},
    region::Axis,
};
use crate::{DType, Device, Error, Result, layout::Dims};

pub(super) const OP: &str = "index";

/// One of the entries between the brackets of NumPy's `x[..]`, for [`Tensor::index`]. Integers, ranges and tensors
/// convert to it.
#[derive(Clone, Debug)]
pub enum Subscript {
    /// One entry of an axis, without that axis. A negative index counts from the end.
    At(isize),
    /// `start:stop:step`, by Python's rules.
    Slice {
        /// By default the first entry, or the last if the step is negative.
        start: Option<isize>,
        /// By default it goes on to the other end.
        stop: Option<isize>,
        /// Not zero.
        step: isize,
    },
    /// A new axis of size 1.
    NewAxis,
    /// All the axes that no other subscript takes.
    Ellipsis,
    /// Integers that name entries of an axis, or a bool mask over as many axes as it has.
    Tensor(Tensor),
}

impl Subscript {
    /// `::-1`.
    pub const REVERSED: Self = Self::Slice { start: None, stop: None, step: -1 };

    /// How many of a tensor's axes it takes.
    fn rank(&self) -> usize {
        match self {
            Self::NewAxis | Self::Ellipsis => 0,
            Self::Tensor(mask) if mask.dtype() == DType::Bool => mask.ndim(),
            _ => 1,
        }
    }
}

macro_rules! conversions {
    ($(|$x:pat_param, $T:ty| $subscript:expr;)*) => {$(
        impl From<$T> for Subscript {
            fn from($x: $T) -> Self {
                $subscript
            }
        }
    )*};
}

conversions! {
    |index, isize| Self::At(index);
    |tensor, &Tensor| Self::Tensor(tensor.clone());
    |_, RangeFull| Self::Slice { start: None, stop: None, step: 1 };
    |range, Range<isize>| Self::Slice { start: Some(range.start), stop: Some(range.end), step: 1 };
    |range, RangeFrom<isize>| Self::Slice { start: Some(range.start), stop: None, step: 1 };
    |range, RangeTo<isize>| Self::Slice { start: None, stop: Some(range.end), step: 1 };
}

/// What some subscripts name.
pub(super) struct Selection<'a> {
    /// The axes that no tensor indexes.
    pub rest: Region,
    pub picks: Vec<Pick<'a>>,
    /// Where among the other axes the tensors' own go.
    pub place: usize,
}

/// A tensor among the subscripts, and the axes that it takes.
pub(super) struct Pick<'a> {
    pub tensor: &'a Tensor,
    pub axes: Vec<Axis>,
}

/// Checked u32 positions along an axis.
pub(super) struct Positions {
    pub tensor: Tensor,
    pub axis: Axis,
}

impl Region {
    /// As [`Tensor::index`], or `None` if there is a tensor among the subscripts, since no strides describe what it picks.
    pub fn index(&self, subscripts: &[Subscript]) -> Result<Option<Self>> {
        let selection = self.select(subscripts)?;
        Ok(selection.picks.is_empty().then_some(selection.rest))
    }

    pub(super) fn select<'a>(&self, subscripts: &'a [Subscript]) -> Result<Selection<'a>> {
        let taken: usize = subscripts.iter().map(Subscript::rank).sum();
        let Some(untaken) = self.shape().len().checked_sub(taken) else {
            return Err(self.refusal(format!("the subscripts are for {taken} axes; give fewer")));
        };
        if subscripts.iter().filter(|own| matches!(own, Subscript::Ellipsis)).count() > 1 {
            return Err(self.refusal("there is more than one ellipsis; keep one"));
        }
        let mut axes = self.axes();
        let mut next = || axes.next().expect("they have been counted");
        let mut rest = smallvec::SmallVec::<[Axis; 5]>::new();
        let mut picks = Vec::new();
        let mut shift = 0;
        let mut place = None;
        let mut follows_pick = false;
        for subscript in subscripts {
            // Beside a tensor, NumPy takes an integer for another. Their axes go first if they are not all neighbours.
            let is_pick = matches!(subscript, Subscript::At(_) | Subscript::Tensor(_));
            if is_pick && !follows_pick {
                place = Some(if place.is_some() { 0 } else { rest.len() });
            }
            follows_pick = is_pick;
            match *subscript {
                Subscript::At(index) => shift += next().distance_to(index)?,
                Subscript::Slice { step: 0, .. } => {
                    return Err(Error::argument(OP, "a slice's step cannot be zero"));
                }
                Subscript::Slice { start, stop, step } => {
                    let axis = next();
                    let (first, sliced) = axis.slice(start, stop, step);
                    shift += first * axis.stride;
                    rest.push(sliced);
                }
                Subscript::NewAxis => rest.push(Axis::NEW),
                Subscript::Ellipsis => rest.extend((0..untaken).map(|_| next())),
                Subscript::Tensor(ref tensor) => {
                    let mut axes = Vec::from_iter((0..subscript.rank()).map(|_| next()));
                    if tensor.dtype() == DType::Bool {
                        // An empty axis of a mask fits any.
                        for (axis, _) in
                            axes.iter_mut().zip(tensor.shape()).filter(|(_, size)| **size == 0)
                        {
                            axis.size = 0;
                        }
                    }
                    self.check_pick(tensor, &axes)?;
                    picks.push(Pick { tensor, axes });
                }
            }
        }
        rest.extend(axes);
        let rest = self.part(shift, rest);
        checked_len(OP, rest.shape())?;
        Ok(Selection { rest, picks, place: place.unwrap_or(0) })
    }

    fn check_pick(&self, tensor: &Tensor, axes: &[Axis]) -> Result<()> {
        let sizes = Vec::from_iter(axes.iter().map(|axis| axis.size));
        match tensor.dtype() {
            DType::Bool if tensor.shape() != sizes => Err(self.refusal(format!(
                "a mask of shape {:?} lies over axes of sizes {sizes:?}; make those equal",
                tensor.shape()
            ))),
            dtype if dtype.is_inexact() => Err(self.refusal(format!(
                "indices must be integers or bools, not {dtype}; convert with `cast(DType::I64)`"
            ))),
            _ => Ok(()),
        }
    }

    fn refusal(&self, reason: impl Into<String>) -> Error {
        Error::shape(OP, self.shape(), reason)
    }
}

impl Axis {
    fn distance_to(self, index: isize) -> Result<isize> {
        let size = self.size as isize;
        if !(-size..size).contains(&index) {
            return Err(Error::IndexOutOfRange { op: OP, index: index as i64, size: self.size });
        }
        Ok(index.rem_euclid(size) * self.stride)
    }

    /// The first entry that a slice takes, and the axis of them all.
    fn slice(self, start: Option<isize>, stop: Option<isize>, step: isize) -> (isize, Self) {
        let size = self.size as isize;
        let [from, to] = if step > 0 { [0, size] } else { [size - 1, -1] };
        let within = |bound: isize| {
            if bound < 0 { bound + size } else { bound }.clamp(from.min(to), from.max(to))
        };
        let start = start.map_or(from, within);
        let span = (stop.map_or(to, within) - start) * step.signum();
        let size = (span.max(0) as usize).div_ceil(step.unsigned_abs());
        // With one entry the step may be too long to multiply.
        (start, Self { size, stride: if size > 1 { self.stride * step } else { 0 } })
    }
}

impl Selection<'_> {
    /// The other axes, with one more at the tensors' place.
    pub fn with_axis(&self, axis: Axis) -> Region {
        let mut axes = Vec::from_iter(self.rest.axes());
        axes.insert(self.place, axis);
        self.rest.part(0, axes)
    }

    /// For each axis that a tensor indexes. A mask's wait for the device.
    pub fn positions(&self, device: &Device) -> Result<Vec<Positions>> {
        let mut all = Vec::new();
        for Pick { tensor, axes } in &self.picks {
            device.check_same(tensor.device(), OP)?;
            if tensor.dtype() != DType::Bool {
                all.push(Positions::checked(tensor, axes[0])?);
                continue;
            }
            let merged = self.rest.part(0, axes.iter().copied()).reshape(&[tensor.len()])?;
            let (indices, axes) = match merged {
                Some(merged) => (vec![tensor.flatnonzero()?], merged.axes().collect()),
                None => (tensor.nonzero()?, axes.clone()),
            };
            for (indices, axis) in indices.iter().zip(axes) {
                all.push(Positions { tensor: indices.cast(DType::U32), axis });
            }
        }
        Ok(all)
    }

    /// The result's.
    pub fn shape(&self, positions: &[Positions]) -> Result<Dims> {
        let shapes = || positions.iter().map(|own| own.tensor.shape());
        let common = Tensor::common_shape(OP, shapes()).map_err(|_| {
            let shapes = Vec::from_iter(shapes());
            self.rest.refusal(format!("indices of shapes {shapes:?} do not broadcast together"))
        })?;
        let (before, after) = self.rest.shape().split_at(self.place);
        let shape = crate::layout::joined([before, &common, after]);
        checked_len(OP, &shape).map(|_| shape)
    }

    /// The row-major position in `whole` of each element of the result, which has this shape and is not empty.
    pub fn flat_positions(
        &self,
        positions: &[Positions],
        shape: &[usize],
        whole: &Tensor,
    ) -> Result<Tensor> {
        // It has a limit to check, and then sums that wrap give the right positions.
        Tensor::counter(OP, whole.shape(), whole.dtype(), whole.device())?;
        let mut flat = Tensor::full(&[], self.rest.offset() as u32, whole.device())?;
        let followed_by =
            |x: &Tensor, axes: usize| x.reshape(&[x.shape(), &vec![1; axes]].concat());
        let after = self.rest.shape().len() - self.place;
        for Positions { tensor, axis } in positions {
            flat = &flat + followed_by(tensor, after)? * axis.stride as u32;
        }
        let picked = shape.len() - self.rest.shape().len();
        for (number, Axis { size, stride }) in self.rest.axes().enumerate() {
            let later = self.rest.shape().len() - 1 - number;
            let later = if number < self.place { later + picked } else { later };
            let entries = Tensor::counter(OP, &[size], DType::U8, whole.device())?;
            flat = &flat + followed_by(&entries, later)? * stride as u32;
        }
        // An index out of range is an error by now, and must still name an element.
        flat.minimum((whole.len() - 1) as u32).flatten()
    }
}

impl Positions {
    fn checked(indices: &Tensor, axis: Axis) -> Result<Self> {
        if !indices.is_empty() && !(1..=NOWHERE as usize).contains(&axis.size) {
            let reason =
                format!("an axis has {} entries to index; it needs 1 to {NOWHERE}", axis.size);
            return Err(Error::shape(OP, indices.shape(), reason));
        }
        Ok(Self { tensor: indices.positions(OP, axis.size, Negatives::FromEnd)?, axis })
    }
}
