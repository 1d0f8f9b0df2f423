//! The gradient of a parameter that has no path to the loss. It reads as zeros, but optimisers skip it.

use std::sync::Arc;

use super::{
    Tensor,
    graph::{Source, State},
};
use crate::{DType, Device, op::Primitive};

/// Of a node that was made as zeros, and has not been written since.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Zeros {
    Plain,
    Absent,
}

impl Tensor {
    /// Whether this is the gradient of a parameter that the loss does not depend on, which PyTorch
    /// gives as `None`. It reads as zeros, and optimisers leave its parameter alone.
    ///
    /// It stays absent when it is scaled, clamped, cast or moved, and when it is added to another
    /// absent gradient or to a tensor from [`zeros`](Self::zeros) or [`zeros_like`](Self::zeros_like).
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// let x = Tensor::ones(&[2], DType::F32, &device)?;
    /// let (_, (zero, unused)) = value_and_grad(&(x.clone(), x), |(a, _)| (a * 0.0).sum_all())?;
    /// assert!(!zero.is_absent() && (unused / 4).is_absent());
    /// # Ok::<(), Error>(())
    /// ```
    pub fn is_absent(&self) -> bool {
        self.node.zeros == Some(Zeros::Absent)
    }

    pub(crate) fn absent(shape: &[usize], dtype: DType, device: &Device) -> Self {
        Self::pending(Source::Constant(0), shape, dtype, device).marked(Some(Zeros::Absent))
    }

    pub(crate) fn absent_like(&self) -> Self {
        Self::absent(self.shape(), self.dtype(), self.device())
    }

    /// A gradient that is truly zero, so that no sum with it is absent.
    pub(crate) fn zero_gradient(&self) -> Self {
        self.zeros_like().marked(None)
    }

    pub(crate) fn is_known_zero(&self) -> bool {
        self.node.zeros.is_some()
    }

    fn marked(mut self, zeros: Option<Zeros>) -> Self {
        Arc::get_mut(&mut self.node).expect("it is new").zeros = zeros;
        self
    }

    /// Its one value, if it is a pending constant of floats.
    fn constant_float(&self) -> Option<f64> {
        let State::Pending(pending) = self.node.state() else { return None };
        match (&pending.source, self.dtype().real().wide()) {
            (&Source::Constant(bits), DType::F32) => Some(f32::from_bits(bits as u32).into()),
            (&Source::Constant(bits), DType::F64) => Some(f64::from_bits(bits)),
            _ => None,
        }
    }
}

/// Whether a primitive's result is an absent gradient.
pub(super) fn stays_absent(primitive: Primitive, operands: &[&Tensor]) -> bool {
    use Primitive::*;
    if !operands.iter().any(|x| x.is_absent()) {
        return false;
    }
    let each_is = |bound: fn(f64) -> bool| {
        operands.iter().all(|x| x.is_known_zero() || x.constant_float().is_some_and(bound))
    };
    match primitive {
        Cast | Neg | Mul => true,
        Div => operands[0].is_absent(),
        Add | Sub => operands.iter().all(|x| x.is_known_zero()),
        Select => operands[1..].iter().all(|x| x.is_known_zero()),
        Maximum => each_is(|value| value <= 0.0),
        Minimum => each_is(|value| value >= 0.0),
        _ => false,
    }
}
