//! Brings the operands of an elementwise function to one dtype, and applies it.

use anygpu::{DType, Error, Tensor};
use pyo3::{
    exceptions::{PyTypeError, PyValueError},
    prelude::*,
};

use crate::{
    array::Array,
    call::{is_brief, run_sized},
    dtype::{self, Kind},
    operand::{Number, Operand, Scalar, tensor_of},
};

/// The dtype that a function computes in, given that of its operands.
#[derive(Clone, Copy, PartialEq)]
pub enum Domain {
    Same,
    /// Integers and bools become float32.
    Inexact,
    Truth,
    /// As `Same`, but two bools give whether the result is not zero.
    Arithmetic,
    /// As `Same`, but the exponent of an integer may not be a negative number.
    Power,
    /// As `Same`, but an integer array may be compared with any number.
    Order,
}

impl Domain {
    pub fn dtype(self, promoted: DType) -> DType {
        match self {
            Self::Inexact if !promoted.is_inexact() => DType::F32,
            Self::Truth => DType::Bool,
            _ => promoted,
        }
    }
}

pub enum Value {
    Tensor(Tensor),
    Scalar(Scalar),
}

#[derive(Clone, Copy)]
pub struct Binary {
    pub domain: Domain,
    pub function: fn(&Tensor, Value) -> anygpu::Result<Tensor>,
}

/// A binary function, ready to be applied to a tensor.
struct Partial {
    function: Binary,
    other: Value,
    /// Whether the other operand is the left one.
    is_reflected: bool,
    dtype: DType,
}

impl Binary {
    /// `None` if an operand is nothing that arrays are made of.
    pub fn call(self, lhs: &Bound<'_, PyAny>, rhs: &Bound<'_, PyAny>) -> PyResult<Option<Array>> {
        let is_reflected = !lhs.is_exact_instance_of::<Array>()
            && (rhs.is_exact_instance_of::<Array>() || Number::of(lhs)?.is_some());
        let [own, other] = if is_reflected { [rhs, lhs] } else { [lhs, rhs] };
        let own = tensor_of(own)?;
        let Some(other) = Operand::of(other, own.device(), own.dtype())? else { return Ok(None) };
        let partial = self.with_other(own.dtype(), other, is_reflected)?;
        run_sized(lhs.py(), partial.is_brief() && is_brief(&own), || partial.apply(own))
            .map(|result| Some(result.into()))
    }

    pub fn call_in_place(self, own: &Array, other: &Bound<'_, PyAny>) -> PyResult<()> {
        let py = other.py();
        let other = Operand::required(other, own.device(), own.dtype())?;
        let partial = self.with_other(own.dtype(), other, false)?;
        check_kind(partial.dtype, own.dtype())?;
        own.update(py, partial.is_brief(), |whole, region| {
            let result = partial.apply(whole.index_region(region, &[])?)?;
            if result.shape() != region.shape() {
                let reason =
                    "the result would be larger than the left operand; use the plain operator";
                return Err(Error::shapes("assign", region.shape(), result.shape(), reason));
            }
            whole.assign_region(region, &[], &result.cast(whole.dtype()))
        })
    }

    #[inline]
    fn with_other(self, own: DType, other: Operand, is_reflected: bool) -> PyResult<Partial> {
        let (dtype, other) = match other {
            Operand::Tensor(other) => {
                (self.domain.dtype(own.promote(other.dtype())), Value::Tensor(other))
            }
            Operand::Number(number) => {
                let (number, dtype) = self.settle(number, own, is_reflected)?;
                (dtype, Value::Scalar(number.to(dtype)?))
            }
        };
        Ok(Partial { function: self, other, is_reflected, dtype })
    }

    /// The number to use beside an array, and the dtype to compute in.
    fn settle(self, number: Number, own: DType, is_reflected: bool) -> PyResult<(Number, DType)> {
        let dtype = self.domain.dtype(number.kind().beside(own));
        let whole = number.truncated();
        if self.domain == Domain::Power && dtype.is_integer() && !is_reflected && whole < 0 {
            let reason = format!("integers have no power {whole}; convert with `astype(float32)`");
            return Err(PyValueError::new_err(reason));
        }
        let is_whole = match number {
            Number::Float(float) => float.fract() == 0.0,
            _ => number.kind() == Kind::Integer,
        };
        let integers = Kind::Integer.beside(own);
        Ok(match integers.integer_range().filter(|_| self.domain == Domain::Order && is_whole) {
            Some(range) if range.contains(&whole) => (Number::Integer(whole), integers),
            // It lies to one side of them all, as that infinity does.
            Some(_) => (Number::Float(f64::INFINITY.copysign(whole as f64)), DType::F32),
            None => (number, dtype),
        })
    }
}

impl Partial {
    fn is_brief(&self) -> bool {
        if let Value::Tensor(other) = &self.other { is_brief(other) } else { true }
    }

    #[inline]
    fn apply(self, own: Tensor) -> anygpu::Result<Tensor> {
        let Binary { domain, function } = self.function;
        let are_bools = domain == Domain::Arithmetic && self.dtype == DType::Bool;
        let dtype = if are_bools { DType::U8 } else { self.dtype };
        let cast = |x: Tensor| if x.dtype() == dtype { x } else { x.cast(dtype) };
        let own = cast(own);
        let result = match (self.other, self.is_reflected) {
            (Value::Tensor(other), false) => function(&own, Value::Tensor(cast(other))),
            (Value::Tensor(other), true) => function(&cast(other), Value::Tensor(own)),
            (Value::Scalar(other), true) => function(&other.full_like(&own)?, Value::Tensor(own)),
            (other, false) => function(&own, other),
        }?;
        Ok(if are_bools { result.cast(DType::Bool) } else { result })
    }
}

/// As in NumPy, an operator in place may round its result, but not change its kind.
fn check_kind(result: DType, own: DType) -> PyResult<()> {
    if Kind::of(result) > Kind::of(own) {
        let [result, own] = [result, own].map(dtype::name);
        let reason =
            format!("a result of {result} cannot be stored in {own}; use the plain operator");
        return Err(PyTypeError::new_err(reason));
    }
    Ok(())
}
