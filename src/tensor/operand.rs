//! What elementwise operations accept: tensors and scalars.

use super::{
    Tensor,
    absent::stays_absent,
    checked_len,
    graph::{Operands, Source},
};
use crate::{
    DType, Element, Error, Result,
    dtype::Scalar,
    layout::{Dims, broadcast_shapes, inverse},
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
    pub(super) fn coerce(&self, op: &'static str, operand: impl Operand) -> Result<Self> {
        match operand.into_value() {
            Value::Tensor(tensor) => self.check_compatible(op, &tensor).map(|()| tensor),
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
            other => self.coerce(op, other),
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
            *operand = operand.broadcast_to(&shape)?;
        }
        Ok(Self::apply(primitive, operands, dtype))
    }

    /// Of operands with one shape. The result will lie in memory as a pending product does, or else as the
    /// first whole operand. So work on a transposed tensor, or on a convolution's result, transposes nothing.
    fn apply(primitive: Primitive, mut operands: Operands, dtype: DType) -> Self {
        if operands.iter().any(Self::is_traced) {
            let plain = Self::apply(primitive, operands.iter().map(Self::detach).collect(), dtype);
            return plain.with_derivative(primitive, &operands);
        }
        if stays_absent(primitive, &operands) {
            return Self::absent(operands[0].shape(), dtype, operands[0].device());
        }
        let whole = || operands.iter().filter(|x| !x.node.is_constant() && !x.layout.repeats());
        let leader = whole().find(|x| x.node.size().has_product).or_else(|| whole().next());
        let order = leader.and_then(|leader| leader.layout.other_memory_order());
        if let Some(order) = &order {
            for operand in &mut operands {
                *operand = operand.permuted(order.iter().copied());
            }
        }
        let shape = Dims::from_slice(operands[0].shape());
        let device = operands[0].device().clone();
        let result = Self::pending(Source::Apply(primitive, operands), &shape, dtype, &device);
        match order {
            Some(order) => result.permuted(inverse(&order)),
            None => result,
        }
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
        Self::apply(primitive, Operands::from_iter([self.clone()]), dtype)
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
