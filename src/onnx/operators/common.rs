//! What many operators need.

pub(super) use super::{
    super::{
        attributes::Attributes,
        call::{Call, as_size},
        value::{Value, bad_input},
    },
    ANY, Built, Operator, binary, formula, many, one, operator, unary, values,
};
pub(super) use crate::{DType, Device, Error, Result, Tensor};

pub(super) fn bad_shape(x: &Tensor, reason: impl Into<String>) -> Error {
    Error::shape("bad input", x.shape(), reason)
}

/// The sizes of a tensor that must have `N` axes.
pub(super) fn sizes_of<const N: usize>(x: &Tensor) -> Result<[usize; N]> {
    x.shape().try_into().map_err(|_| bad_shape(x, format!("it needs {N} axes")))
}

pub(super) fn check_shape(x: &Tensor, role: &str, shape: &[usize]) -> Result<()> {
    if x.shape() == shape { Ok(()) } else { Err(bad_shape(x, format!("{role} must be {shape:?}"))) }
}

/// Of `[batch, channels, sizes..]`.
pub(super) fn spatial_sizes(x: &Tensor) -> Result<&[usize]> {
    x.shape().get(2..).ok_or_else(|| bad_shape(x, "it must be [batch, channels, sizes..]"))
}

/// Counted from the start.
pub(super) fn axis_among(axis: isize, rank: usize) -> Result<usize> {
    let resolved = if axis < 0 { rank.checked_add_signed(axis) } else { Some(axis as usize) };
    resolved
        .filter(|&axis| axis < rank)
        .ok_or_else(|| bad_input(format!("axis {axis} is out of range for {rank} axes")))
}

pub(super) fn axis_of(x: &Tensor, axis: isize) -> Result<usize> {
    axis_among(axis, x.ndim())
}

pub(super) fn size_along(x: &Tensor, axis: isize) -> Result<usize> {
    Ok(x.shape()[axis_of(x, axis)?])
}

pub(super) fn axes_from(first: usize, x: &Tensor) -> Vec<isize> {
    (first as isize..x.ndim() as isize).collect()
}

/// It saturates, and no tensor is that large.
pub(super) fn product(sizes: &[usize]) -> usize {
    sizes.iter().fold(1, |all, &size| all.saturating_mul(size))
}

/// Before anything of this size is made on the host.
pub(super) fn check_size(shape: &[usize], dtype: DType, device: &Device) -> Result<()> {
    Tensor::zeros(shape, dtype, device).map(drop)
}

/// A vector, as it broadcasts along one of some axes.
pub(super) fn along(vector: &Tensor, axis: usize, rank: usize) -> Result<Tensor> {
    let mut shape = vec![1; rank];
    shape[axis] = vector.len();
    vector.reshape(&shape)
}

/// `0..len`, as i64.
pub(super) fn counter(len: usize, device: &Device) -> Result<Tensor> {
    Tensor::arange(0..len.try_into().unwrap_or(i64::MAX), DType::I64, device)
}

/// With 16-bit floats as f32.
pub(super) fn widened(x: &Tensor) -> Tensor {
    if matches!(x.dtype(), DType::F16 | DType::BF16) { x.cast(DType::F32) } else { x.clone() }
}

/// With the last axis as heads and their features.
pub(super) fn split_heads(x: &Tensor, heads: usize) -> Result<Tensor> {
    let [batch, tokens, all] = sizes_of(x)?;
    x.reshape(&[batch, tokens, heads, all / heads])
}

/// Integers that were an attribute until some opset, and have been an input since.
pub(super) enum Ints {
    Attribute(Option<Vec<i64>>),
    Input(usize),
}

impl Ints {
    /// Of an operator that had one input until then.
    pub fn new(node: &mut Attributes<'_>, name: &'static str, position: usize, since: i64) -> Self {
        if node.is_before(since, 1) {
            Self::Attribute(node.ints(name))
        } else {
            Self::Input(position)
        }
    }

    pub fn get(&self, call: &Call<'_, '_>) -> Result<Option<Vec<i64>>> {
        match self {
            Self::Attribute(ints) => Ok(ints.clone()),
            Self::Input(position) => call.optional(*position, Call::list),
        }
    }

    pub fn required(&self, call: &Call<'_, '_>, name: &str) -> Result<Vec<i64>> {
        self.get(call)?.ok_or_else(|| bad_input(format!("it has no `{name}`")))
    }

    pub fn axes(&self, call: &Call<'_, '_>) -> Result<Option<Vec<isize>>> {
        Ok(self.get(call)?.map(|axes| axes.into_iter().map(as_axis).collect()))
    }
}

/// Where an isize is narrower, what it cannot hold stays out of range.
pub(super) fn as_axis(axis: i64) -> isize {
    axis.try_into().unwrap_or(isize::MAX)
}
