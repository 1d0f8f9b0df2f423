//! What elementwise operations accept: tensors and scalars.

use super::{
    Tensor,
    absent::stays_absent,
    checked_len, complex,
    graph::{Edge, Operands, Source},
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
            Value::Scalar(scalar) => Self::filled(op, scalar, &[], self.dtype(), self.device()),
        }
    }

    /// As [`Self::coerce`], for arithmetic.
    pub(super) fn term(&self, op: &'static str, operand: impl Operand) -> Result<Self> {
        match operand.into_value() {
            Value::Scalar(scalar) if !self.dtype().is_complex() => {
                let constant = Source::Constant(self.term_bits(op, scalar)?);
                Ok(Self::pending(constant, &[], self.dtype(), self.device()))
            }
            other => self.coerce(op, other),
        }
    }

    /// Arithmetic on 16-bit floats is done in f32, so a scalar keeps that precision: in f16, 1e5 would be infinite.
    fn term_bits(&self, op: &'static str, scalar: Scalar) -> Result<u64> {
        scalar.bits(op, if self.dtype().is_float() { self.dtype().wide() } else { self.dtype() })
    }

    /// Records arithmetic on this tensor and another operand.
    pub(super) fn combine(&self, primitive: Primitive, other: impl Operand) -> Result<Self> {
        self.combine_with(primitive, &other.into_value())
    }

    fn combine_with(&self, primitive: Primitive, other: &Value) -> Result<Self> {
        let (op, dtype) = (primitive.name(), self.dtype());
        match *other {
            Value::Tensor(ref other) => {
                self.check_compatible(op, other)?;
                Self::record(op, primitive, &[self, other], dtype)
            }
            // Their rules take tensors.
            Value::Scalar(scalar) if self.is_traced() || self.is_absent() || dtype.is_complex() => {
                Self::record(op, primitive, &[self, &self.term(op, Value::Scalar(scalar))?], dtype)
            }
            Value::Scalar(scalar) => {
                let scalar = Edge::Scalar(self.term_bits(op, scalar)?, dtype);
                Ok(Self::link(primitive, &[self], Some(scalar), dtype))
            }
        }
    }

    /// Records a primitive of operands on one device, broadcasting them.
    pub(super) fn record(
        op: &'static str,
        primitive: Primitive,
        operands: &[&Self],
        dtype: DType,
    ) -> Result<Self> {
        let last = operands[operands.len() - 1];
        if last.dtype().is_complex() && !complex::has_rule(primitive) {
            last.check_real(op)?;
        }
        if operands[1..].iter().all(|other| other.shape().iter().eq(operands[0].shape())) {
            return Ok(Self::apply(primitive, operands, dtype));
        }
        let shape = Self::common_shape(op, operands.iter().map(|operand| operand.shape()))?;
        let stretch = |operand: &Self| {
            if operand.layout.shape == shape {
                return operand.clone();
            }
            let layout = operand.layout.broadcast(&shape).expect("that is their common shape");
            operand.with_layout(layout).with_identity_gradient(operand)
        };
        Ok(match *operands {
            [a, b] => Self::apply(primitive, &[&stretch(a), &stretch(b)], dtype),
            [a, b, c] => Self::apply(primitive, &[&stretch(a), &stretch(b), &stretch(c)], dtype),
            _ => unreachable!("a single operand has one shape"),
        })
    }

    /// Of operands with one shape.
    fn apply(primitive: Primitive, operands: &[&Self], dtype: DType) -> Self {
        let is_complex = dtype.is_complex() || operands[0].dtype().is_complex();
        let result = match stays_absent(primitive, operands) {
            true if !(is_complex && operands.iter().any(|operand| operand.is_traced())) => {
                Self::absent(operands[0].shape(), dtype, operands[0].device())
            }
            _ if is_complex => return complex::apply(primitive, operands, dtype),
            _ => Self::link(primitive, operands, None, dtype),
        };
        match operands.iter().any(|operand| operand.is_traced()) {
            true => result.with_derivative(primitive, operands),
            false => result,
        }
    }

    /// Adds a node to the graph. It will lie in memory as a pending product does, or else as the first
    /// whole operand. So work on a transposed tensor, or on a convolution's result, transposes nothing.
    fn link(primitive: Primitive, operands: &[&Self], last: Option<Edge>, dtype: DType) -> Self {
        let (first, device) = (&operands[0].layout, operands[0].device());
        let mut edges = Operands::new();
        for Self { node, layout, .. } in operands {
            edges.push(Edge::to(node, layout));
        }
        let has_views = edges.iter().any(|edge| matches!(edge, Edge::Node(_, Some(_))));
        if let Some(last) = last {
            edges.push(last);
        }
        let Some(order) = has_views.then(|| memory_order(operands)).flatten() else {
            return Self::pending(Source::Apply(primitive, edges), &first.shape, dtype, device);
        };
        for (edge, Self { node, layout, .. }) in edges.iter_mut().zip(operands) {
            *edge = Edge::to(node, &layout.select_axes(order.iter().copied()));
        }
        let shape = first.select_axes(order.iter().copied()).shape;
        Self::pending(Source::Apply(primitive, edges), &shape, dtype, device)
            .permuted(inverse(&order))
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
        Self::apply(primitive, &[self], dtype)
    }
}

/// That of the operand whose layout the result takes, unless it is row-major.
fn memory_order(operands: &[&Tensor]) -> Option<Dims> {
    let whole = || operands.iter().filter(|x| !x.node.is_constant() && !x.layout.repeats());
    let leader = whole().find(|x| x.node.size().has_product).or_else(|| whole().next());
    leader?.layout.other_memory_order()
}

/// Panics at the line of the user's call.
#[track_caller]
pub(super) fn or_panic(result: Result<Tensor>) -> Tensor {
    match result {
        Ok(tensor) => tensor,
        Err(error) => panic!("{error}"),
    }
}
