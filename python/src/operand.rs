//! What operators take: arrays, Python's numbers, and what `asarray` takes.

use anygpu::{Complex64, DType, Tensor};
use pyo3::{
    exceptions::{PyOverflowError, PyTypeError},
    prelude::*,
    sync::PyOnceLock,
    types::{PyBool, PyComplex, PyFloat, PyInt},
};

use crate::{
    array::Array,
    device::Device,
    dtype::{self, Dtype, Kind},
};

/// A Python number. It has a kind, but takes its dtype from the array beside it.
#[derive(Clone, Copy)]
pub enum Number {
    Bool(bool),
    Integer(i128),
    /// An integer past i128, which only floats hold.
    Huge(f64),
    Float(f64),
    Complex(Complex64),
}

impl Number {
    pub fn of(object: &Bound<'_, PyAny>) -> PyResult<Option<Self>> {
        Ok(Some(if let Ok(float) = object.cast::<PyFloat>() {
            Self::Float(float.value())
        } else if let Ok(truth) = object.cast::<PyBool>() {
            Self::Bool(truth.is_true())
        } else if object.is_instance_of::<PyInt>() {
            let whole = object.extract::<i64>().map(i128::from).or_else(|_| object.extract());
            whole.map(Self::Integer).or_else(|_| object.extract().map(Self::Huge))?
        } else if object.is_instance_of::<PyComplex>() {
            Self::Complex(object.extract()?)
        } else {
            return Ok(None);
        }))
    }

    pub fn kind(self) -> Kind {
        match self {
            Self::Bool(_) => Kind::Bool,
            Self::Integer(_) | Self::Huge(_) => Kind::Integer,
            Self::Float(_) => Kind::Float,
            Self::Complex(_) => Kind::Complex,
        }
    }

    fn as_complex(self) -> Complex64 {
        match self {
            Self::Bool(truth) => f64::from(truth).into(),
            Self::Integer(whole) => (whole as f64).into(),
            Self::Huge(float) | Self::Float(float) => float.into(),
            Self::Complex(complex) => complex,
        }
    }

    /// Its whole part, which saturates.
    pub fn truncated(self) -> i128 {
        if let Self::Integer(whole) = self { whole } else { self.as_complex().re as i128 }
    }

    /// As NumPy converts it when it is written to an array.
    pub fn to(self, dtype: DType) -> PyResult<Scalar> {
        let name = || dtype::name(dtype);
        let complex = self.as_complex();
        if dtype == DType::Bool {
            return Ok(Scalar::Signed((complex != Complex64::ZERO).into()));
        }
        if self.kind() == Kind::Complex {
            let refusal = || {
                PyTypeError::new_err(format!(
                    "{} cannot hold {complex}; take its `real` part",
                    name()
                ))
            };
            return dtype.is_complex().then_some(Scalar::Complex(complex)).ok_or_else(refusal);
        }
        let Some(range) = dtype.integer_range() else { return Ok(Scalar::Float(complex.re)) };
        let whole = self.truncated();
        if complex.re.is_nan() || !range.contains(&whole) {
            let shown = if let Self::Integer(_) = self {
                whole.to_string()
            } else {
                format!("{:e}", complex.re)
            };
            let message = format!(
                "{shown} is out of bounds for {}; use `astype` for a dtype that holds it",
                name()
            );
            return Err(PyOverflowError::new_err(message));
        }
        Ok(i64::try_from(whole).map_or(Scalar::Unsigned(whole as u64), Scalar::Signed))
    }
}

impl FromPyObject<'_, '_> for Number {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        Self::of(&object)?
            .ok_or_else(|| PyTypeError::new_err(format!("{} is not a number", object.get_type())))
    }
}

/// A number that its dtype is known to hold.
#[derive(Clone, Copy)]
pub enum Scalar {
    Signed(i64),
    Unsigned(u64),
    Float(f64),
    Complex(Complex64),
}

/// Evaluates `$body` with `$value` as the Rust number in a [`Scalar`].
macro_rules! with_scalar {
    ($scalar:expr, $value:ident => $body:expr) => {
        match $scalar {
            $crate::operand::Scalar::Signed($value) => $body,
            $crate::operand::Scalar::Unsigned($value) => $body,
            $crate::operand::Scalar::Float($value) => $body,
            $crate::operand::Scalar::Complex($value) => $body,
        }
    };
}
pub(crate) use with_scalar;

impl Scalar {
    pub fn full_like(self, x: &Tensor) -> anygpu::Result<Tensor> {
        with_scalar!(self, value => x.full_like(value))
    }
}

pub enum Operand {
    Tensor(Tensor),
    Number(Number),
}

impl Operand {
    /// `None` if it is nothing that arrays are made of. Lists join an array of this device and dtype.
    pub fn of(
        object: &Bound<'_, PyAny>,
        device: &anygpu::Device,
        dtype: DType,
    ) -> PyResult<Option<Self>> {
        static CONVERT: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
        if let Some(plain) = Self::plain(object)? {
            return Ok(Some(plain));
        }
        let convert = CONVERT.import(object.py(), "anygpu._convert", "as_operand")?;
        Self::plain(&convert.call1((object, Device(device.clone()), Dtype(dtype)))?)
    }

    #[inline]
    fn plain(object: &Bound<'_, PyAny>) -> PyResult<Option<Self>> {
        match object.cast_exact::<Array>() {
            Ok(array) => array.get().tensor(object.py()).map(|tensor| Some(Self::Tensor(tensor))),
            Err(_) => Ok(Number::of(object)?.map(Self::Number)),
        }
    }

    /// As [`Self::of`], where there is no other way to go on.
    pub fn required(
        object: &Bound<'_, PyAny>,
        device: &anygpu::Device,
        dtype: DType,
    ) -> PyResult<Self> {
        Self::of(object, device, dtype)?.ok_or_else(|| {
            PyTypeError::new_err(format!(
                "expected an array or a number, but got {}",
                object.get_type()
            ))
        })
    }
}

/// An array's values, or those that `asarray` would give.
#[inline]
pub fn tensor_of(object: &Bound<'_, PyAny>) -> PyResult<Tensor> {
    let py = object.py();
    if let Ok(array) = object.cast_exact::<Array>() {
        return array.get().tensor(py);
    }
    py.import("anygpu._convert")?
        .call_method1("asarray", (object,))?
        .cast::<Array>()?
        .get()
        .tensor(py)
}
