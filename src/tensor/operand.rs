//! What elementwise operations accept: tensors and scalars.

use super::{
    Tensor, checked_len,
    graph::{Operands, Source},
};
use crate::{
    DType, Element, Error, Result,
    dtype::Scalar,
    layout::{Dims, broadcast_shapes},
    op::Primitive,
};

/// A tensor, a reference to one, or a scalar, which takes the other operand's dtype.
pub trait Operand: IntoValue {}

/// Not exported, which seals [`Operand`].
pub trait IntoValue {
    fn into_value(self) -> Value;
}

pub enum Value {
    Tensor(Tensor),
    Scalar(Scalar),
}

impl<T: IntoValue> Operand for T {}

impl IntoValue for Tensor {
    fn into_value(self) -> Value {
        Value::Tensor(self)
    }
}

impl IntoValue for &Tensor {
    fn into_value(self) -> Value {
        Value::Tensor(self.clone())
    }
}

impl<T: Element> IntoValue for T {
    fn into_value(self) -> Value {
        Value::Scalar(self.scalar())
    }
}

impl IntoValue for Value {
    fn into_value(self) -> Value {
        self
    }
}

impl Tensor {
    /// An operand as a tensor with this one's dtype and device.
    pub(super) fn alike(&self, op: &'static str, operand: impl Operand) -> Result<Self> {
        match operand.into_value() {
            Value::Tensor(tensor) => self.check_alike(op, &tensor).map(|()| tensor),
            Value::Scalar(scalar) => Ok(Self::pending(
                Source::Constant(scalar.bits(op, self.dtype())?),
                &[],
                self.dtype(),
                self.device(),
            )),
        }
    }

    /// As [`Self::alike`], for arithmetic. That is done in f32 for 16-bit floats, so a scalar keeps
    /// that precision: in f16, 1e5 would be infinite.
    pub(super) fn term(&self, op: &'static str, operand: impl Operand) -> Result<Self> {
        match operand.into_value() {
            Value::Scalar(scalar) if self.dtype().is_float() => Ok(Self::pending(
                Source::Constant(scalar.bits(op, self.dtype().wide())?),
                &[],
                self.dtype(),
                self.device(),
            )),
            other => self.alike(op, other),
        }
    }

    /// Records a primitive of operands on one device, broadcasting them.
    pub(super) fn record(
        op: &'static str,
        primitive: Primitive,
        operands: impl IntoIterator<Item = Self>,
        dtype: DType,
    ) -> Result<Self> {
        let mut operands: Operands = operands.into_iter().collect();
        let shape = Self::common_shape(op, operands.iter().map(Self::shape))?;
        for operand in operands.iter_mut().filter(|operand| operand.layout.shape != shape) {
            operand.layout =
                operand.layout.broadcast(&shape).expect("the shape covers every operand");
        }
        let device = operands[0].device().clone();
        Ok(Self::pending(Source::Apply(primitive, operands), &shape, dtype, &device))
    }

    pub(super) fn common_shape<'a>(
        op: &'static str,
        shapes: impl IntoIterator<Item = &'a [usize]>,
    ) -> Result<Dims> {
        let reason = "from the last axis back, sizes must be equal or 1; use `reshape` or `expand_dims` to line them up";
        let shape = shapes.into_iter().try_fold(Dims::new(), |shape, next| {
            broadcast_shapes(&shape, next).ok_or_else(|| Error::shapes(op, &shape, next, reason))
        })?;
        checked_len(op, &shape).map(|_| shape)
    }

    /// Records a primitive of this tensor alone.
    pub(super) fn map(&self, primitive: Primitive, dtype: DType) -> Self {
        Self::pending(
            Source::Apply(primitive, Operands::from_iter([self.clone()])),
            self.shape(),
            dtype,
            self.device(),
        )
    }
}

/// Panics at the line of the user's call.
#[track_caller]
pub(super) fn or_panic(result: Result<Tensor>) -> Tensor {
    match result {
        Ok(tensor) => tensor,
        Err(error) => panic!("{error}"),
    }
}
