//! Tables of functions that take arrays and plain values, and call the library without the GIL.

use std::{collections::BTreeMap, ops::Deref};

use anygpu::Tensor;
use pyo3::prelude::*;

use crate::array::Array;

/// The values of an argument that is an array.
pub struct Input(pub Tensor);

impl FromPyObject<'_, '_> for Input {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        object.cast::<Array>()?.get().tensor(object.py()).map(Self)
    }
}

impl Deref for Input {
    type Target = Tensor;

    fn deref(&self) -> &Tensor {
        &self.0
    }
}

impl std::borrow::Borrow<Tensor> for Input {
    fn borrow(&self) -> &Tensor {
        &self.0
    }
}

/// What a function in a table gives.
pub trait Output: Send {
    type Arrays: for<'py> IntoPyObject<'py>;

    fn into_arrays(self) -> Self::Arrays;
}

impl Output for Tensor {
    type Arrays = Array;

    fn into_arrays(self) -> Array {
        self.into()
    }
}

impl<const N: usize> Output for [Tensor; N] {
    type Arrays = [Array; N];

    fn into_arrays(self) -> Self::Arrays {
        self.map(Array::from)
    }
}

impl Output for Vec<Tensor> {
    type Arrays = Vec<Array>;

    fn into_arrays(self) -> Self::Arrays {
        self.into_iter().map(Array::from).collect()
    }
}

/// Defines some functions, and `register`, which adds them to a module.
macro_rules! table {
    ($($name:ident($($argument:ident: $T:ty),*) = $body:expr;)*) => {
        $(
            #[pyfunction]
            #[allow(clippy::too_many_arguments, reason = "they are those of the Python function")]
            fn $name<'py>(py: Python<'py>, $($argument: $T),*) -> PyResult<Bound<'py, PyAny>> {
                let output = $crate::call::run(py, move || $body)?;
                pyo3::IntoPyObjectExt::into_bound_py_any($crate::table::Output::into_arrays(output), py)
            }
        )*

        pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
            $(module.add_function(wrap_pyfunction!($name, module)?)?;)*
            Ok(())
        }
    };
}
pub(crate) use table;

/// Defines an argument that is one of a few words in Python, and a value of an enum here.
macro_rules! words {
    ($Name:ident($T:ty) { $($word:literal => $value:expr),* $(,)? }) => {
        struct $Name($T);

        impl FromPyObject<'_, '_> for $Name {
            type Error = PyErr;

            fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
                match &*object.str()?.to_cow()? {
                    $($word => Ok(Self($value)),)*
                    other => Err(pyo3::exceptions::PyValueError::new_err(
                        format!("got {other:?}; use one of {:?}", [$($word),*]),
                    )),
                }
            }
        }
    };
}
pub(crate) use words;

/// Arrays by name.
pub type Named = BTreeMap<String, Input>;

pub fn named_tensors(named: Named) -> BTreeMap<String, Tensor> {
    named.into_iter().map(|(name, input)| (name, input.0)).collect()
}

impl Output for BTreeMap<String, Tensor> {
    type Arrays = BTreeMap<String, Array>;

    fn into_arrays(self) -> Self::Arrays {
        self.into_iter().map(|(name, tensor)| (name, tensor.into())).collect()
    }
}
