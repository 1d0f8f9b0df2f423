//! Users' indices: counted from the start, and checked on the device.

use std::ops::RangeInclusive;

use super::{Tensor, checked_len};
use crate::{
    DType, Error, Result,
    layout::{Dims, broadcast_shapes},
    op::{Primitive, Reduction},
};

/// The position that no axis has.
pub(super) const NOWHERE: u32 = u32::MAX;

/// What a negative index means.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Negatives {
    FromEnd,
    Refused,
}

impl Tensor {
    /// Indices into one of this tensor's axes, as [`Self::positions`].
    pub(super) fn positions_along(
        &self,
        op: &'static str,
        indices: &Self,
        axis: usize,
    ) -> Result<Self> {
        self.device().check_same(indices.device(), op)?;
        let size = self.shape()[axis];
        if !indices.is_empty() && !(1..=NOWHERE as usize).contains(&size) {
            let reason =
                format!("axis {axis} has {size} entries to index; it needs 1 to {NOWHERE}");
            return Err(Error::shape(op, self.shape(), reason));
        }
        indices.positions(op, size, Negatives::FromEnd)
    }

    /// These indices as u32, or [`NOWHERE`] if out of range. That is an error in all that uses them.
    pub(super) fn positions(
        &self,
        op: &'static str,
        size: usize,
        negatives: Negatives,
    ) -> Result<Self> {
        if !self.dtype().is_integer() {
            return Err(Error::dtype(
                op,
                self.dtype(),
                "indices must be integers; convert with `cast(DType::I64)`",
            ));
        }
        if self.is_empty() {
            return Ok(self.cast(DType::U32));
        }
        let bound = u32::try_from(size)
            .map_err(|_| Error::argument(op, format!("{size} is past the limit of {NOWHERE}")))?;
        if self
            .node
            .bounds()
            .is_some_and(|known| *known.start() >= 0 && *known.end() < bound.into())
        {
            return Ok(self.cast(DType::U32));
        }
        // Both kernels below read these, and each converts them for itself.
        let given = self.without_repeats().eval()?;
        let operands = [&Self::full(&[], bound, self.device())?, &given.saturated_i64()];
        let positions = Self::record(op, Primitive::Position, &operands, DType::U32)?.eval()?;

        // Wrapping moves the valid indices to the bottom of i64, and every other above them.
        let valid =
            if negatives == Negatives::FromEnd { -i64::from(bound) } else { 0 }..bound.into();
        let shift = i64::MIN - valid.start;
        let all: Vec<_> = (0..self.ndim()).collect();
        let greatest = (given.saturated_i64() + shift).reduce(
            "check of indices",
            Reduction::Max,
            &all,
            DType::I64,
        )?;
        // An axis of size 0 has no valid index, and this range is then empty.
        let last = valid.end.wrapping_add(shift).checked_sub(1);
        let shifted = last.map_or(RangeInclusive::new(1, 0), |last| i64::MIN..=last);
        let checked = positions.with_check(&greatest, &[shifted], move |status| {
            let index = status[0].wrapping_sub(shift);
            match negatives {
                Negatives::FromEnd => Error::IndexOutOfRange { op, index, size },
                Negatives::Refused => Error::argument(
                    op,
                    format!("the value {index} is out of range; use 0..{size}, or a larger count"),
                ),
            }
        })?;
        checked.broadcast_to(self.shape())
    }

    /// The shape of this tensor and its indices together. The other axes broadcast.
    pub(super) fn shape_with_indices(
        &self,
        op: &'static str,
        indices: &Self,
        axis: usize,
    ) -> Result<Dims> {
        let mut own = self.layout.shape.clone();
        own[axis] = 1;
        let shape =
            broadcast_shapes(&own, indices.shape()).filter(|_| indices.ndim() == self.ndim());
        let reason = format!(
            "the indices need as many axes, which but for axis {axis} must broadcast; use `expand_dims`"
        );
        let shape =
            shape.ok_or_else(|| Error::shapes(op, self.shape(), indices.shape(), reason))?;
        checked_len(op, &shape).map(|_| shape)
    }
}
