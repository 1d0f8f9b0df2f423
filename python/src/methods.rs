//! The native methods of arrays. `anygpu/_methods.py` adds the others.
#![allow(unsafe_op_in_unsafe_fn, reason = "PyO3's own code trips it within a macro")]

use anygpu::{Complex32, Complex64, DType, Tensor, bf16, f16};
use pyo3::{
    IntoPyObjectExt,
    basic::CompareOp,
    exceptions::{PyTypeError, PyValueError},
    prelude::*,
    types::PyTuple,
};

use crate::{
    array::{Array, Part},
    call::{is_brief, run, run_sized},
    device::Device,
    dtype::Dtype,
    elementwise,
    errors::OrRaise,
    promotion::Binary,
    subscripts,
};

type Object<'py> = Bound<'py, PyAny>;

fn operate<'py>(function: Binary, lhs: &Object<'py>, rhs: &Object<'py>) -> PyResult<Object<'py>> {
    match function.call(lhs, rhs)? {
        Some(result) => result.into_bound_py_any(lhs.py()),
        None => Ok(lhs.py().NotImplemented().into_bound(lhs.py())),
    }
}

/// A class has just one block of methods, so this wraps that.
macro_rules! with_operators {
    ($($FUNCTION:ident: $plain:ident $reflected:ident $in_place:ident),*; impl Array { $($others:tt)* }) => {
        #[pymethods]
        impl Array {
            $(
                fn $plain<'py>(own: &Bound<'py, Self>, other: &Object<'py>) -> PyResult<Object<'py>> {
                    operate(elementwise::$FUNCTION, own, other)
                }

                fn $reflected<'py>(own: &Bound<'py, Self>, other: &Object<'py>) -> PyResult<Object<'py>> {
                    operate(elementwise::$FUNCTION, other, own)
                }

                fn $in_place(&self, other: &Object<'_>) -> PyResult<()> {
                    elementwise::$FUNCTION.call_in_place(self, other)
                }
            )*
            $($others)*
        }
    };
}

with_operators! {
    ADD: __add__ __radd__ __iadd__,
    SUBTRACT: __sub__ __rsub__ __isub__,
    MULTIPLY: __mul__ __rmul__ __imul__,
    DIVIDE: __truediv__ __rtruediv__ __itruediv__,
    FLOOR_DIVIDE: __floordiv__ __rfloordiv__ __ifloordiv__,
    REMAINDER: __mod__ __rmod__ __imod__,
    AND: __and__ __rand__ __iand__,
    OR: __or__ __ror__ __ior__,
    XOR: __xor__ __rxor__ __ixor__,
    LEFT_SHIFT: __lshift__ __rlshift__ __ilshift__,
    RIGHT_SHIFT: __rshift__ __rrshift__ __irshift__;

    impl Array {
        fn __pow__<'py>(own: &Bound<'py, Self>, other: &Object<'py>, modulus: Option<&Object<'py>>) -> PyResult<Object<'py>> {
            refuse_modulus(modulus).and_then(|()| operate(elementwise::POW, own, other))
        }

        fn __rpow__<'py>(own: &Bound<'py, Self>, other: &Object<'py>, modulus: Option<&Object<'py>>) -> PyResult<Object<'py>> {
            refuse_modulus(modulus).and_then(|()| operate(elementwise::POW, other, own))
        }

        fn __ipow__(&self, other: &Object<'_>, _modulus: Option<&Object<'_>>) -> PyResult<()> {
            elementwise::POW.call_in_place(self, other)
        }

        fn __richcmp__<'py>(own: &Bound<'py, Self>, other: &Object<'py>, comparison: CompareOp) -> PyResult<Object<'py>> {
            let function = match comparison {
                CompareOp::Eq => elementwise::EQUAL,
                CompareOp::Ne => elementwise::NOT_EQUAL,
                CompareOp::Lt => elementwise::LESS,
                CompareOp::Le => elementwise::LESS_EQUAL,
                CompareOp::Gt => elementwise::GREATER,
                CompareOp::Ge => elementwise::GREATER_EQUAL,
            };
            operate(function, own, other)
        }

        fn __neg__(own: &Bound<'_, Self>) -> PyResult<Self> {
            elementwise::negative(own)
        }

        fn __pos__(own: &Bound<'_, Self>) -> PyResult<Self> {
            elementwise::positive(own)
        }

        fn __abs__(own: &Bound<'_, Self>) -> PyResult<Self> {
            elementwise::abs(own)
        }

        fn __invert__(own: &Bound<'_, Self>) -> PyResult<Self> {
            elementwise::bitwise_invert(own)
        }

        fn __getitem__(&self, key: &Object<'_>) -> PyResult<Self> {
            subscripts::get(self, key)
        }

        fn __setitem__(&self, key: &Object<'_>, values: &Object<'_>) -> PyResult<()> {
            subscripts::set(self, key, values)
        }

        /// The size of each axis.
        #[getter(shape)]
        fn shape_tuple<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
            PyTuple::new(py, self.shape())
        }

        /// The number of axes.
        #[getter]
        fn ndim(&self) -> usize {
            self.shape().len()
        }

        /// The number of elements.
        #[getter]
        fn size(&self) -> usize {
            self.len()
        }

        /// The type of the elements.
        #[getter(dtype)]
        fn dtype_object(&self) -> Dtype {
            Dtype(self.dtype())
        }

        /// Where the values are, and where operations on them run.
        #[getter(device)]
        fn device_object(&self) -> Device {
            Device(self.device().clone())
        }

        /// Starts its pending work now, and returns the array. `device.sync()` waits for that.
        fn eval<'py>(own: Bound<'py, Self>) -> PyResult<Bound<'py, Self>> {
            let tensor = own.get().tensor(own.py())?;
            run_sized(own.py(), is_brief(&tensor), move || tensor.eval().map(drop)).map(|()| own)
        }

        /// The same values in an array of their own. Memory is shared until one of the two is written.
        fn copy(&self, py: Python<'_>) -> PyResult<Self> {
            let tensor = self.tensor(py)?;
            if self.is_small_part() { run(py, || tensor.copy()) } else { Ok(tensor) }.map(Self::from)
        }

        /// The value of an array that has just one, as a Python number. This waits for the device.
        fn item<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
            if self.len() != 1 {
                let reason = format!("the array has {} elements, not one; reduce it, or use `tolist`", self.len());
                return Err(PyValueError::new_err(reason));
            }
            item(py, &self.tensor(py)?)
        }

        fn _permuted(&self, py: Python<'_>, axes: Vec<usize>) -> PyResult<Self> {
            Ok(self.view(self.region.permute(&axes).or_raise(py)?))
        }

        fn _broadcast(&self, py: Python<'_>, shape: Vec<usize>) -> PyResult<Self> {
            let region = self.region.broadcast_to(&shape).or_raise(py)?;
            Ok(Self { is_read_only: self.is_read_only || region.repeats(), ..self.view(region) })
        }

        fn _diagonal(&self, py: Python<'_>, offset: isize) -> PyResult<Self> {
            Ok(self.view(self.region.diagonal(offset).or_raise(py)?))
        }

        /// `None` if it cannot be a view.
        fn _reshaped(&self, py: Python<'_>, shape: Vec<usize>) -> PyResult<Option<Self>> {
            let Some(region) = self.region.reshape(&shape).or_raise(py)? else { return Ok(None) };
            self.make_base_contiguous(py).map(|()| Some(self.view(region)))
        }

        /// It is complex.
        fn _part(&self, is_real: bool) -> Self {
            Self { part: Some(if is_real { Part::Real } else { Part::Imaginary }), ..self.view(self.region.clone()) }
        }

        fn _read_only(&self) -> Self {
            Self { is_read_only: true, ..self.clone() }
        }
    }
}

fn refuse_modulus(modulus: Option<&Object<'_>>) -> PyResult<()> {
    modulus.map_or(Ok(()), |_| Err(PyTypeError::new_err("arrays have no `pow` with a modulus")))
}

fn item<'py>(py: Python<'py>, x: &Tensor) -> PyResult<Object<'py>> {
    macro_rules! convert {
        ($($dtype:ident: $T:ty => $Python:ty),*) => {
            match x.dtype() {
                $(DType::$dtype => <$Python>::from(run_sized(py, is_brief(x), || x.item::<$T>())?).into_bound_py_any(py),)*
                other => Err(PyTypeError::new_err(format!("Python has no number for {other}"))),
            }
        };
    }
    convert!(
        F32: f32 => f64, F64: f64 => f64, F16: f16 => f64, BF16: bf16 => f64, Bool: bool => bool,
        I8: i8 => i64, I16: i16 => i64, I32: i32 => i64, I64: i64 => i64,
        U8: u8 => u64, U16: u16 => u64, U32: u32 => u64, U64: u64 => u64,
        C64: Complex32 => Complex32, C128: Complex64 => Complex64
    )
}
