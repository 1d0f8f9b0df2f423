//! The library's errors as Python's own kinds.

use std::io::{self, ErrorKind};

use anygpu::Error;
use pyo3::{
    exceptions::{PyIndexError, PyMemoryError, PyRuntimeError, PyTypeError, PyValueError},
    import_exception,
    prelude::*,
};

import_exception!(numpy.linalg, LinAlgError);
import_exception!(anygpu._errors, NoDeviceError);

pub fn to_python(py: Python<'_>, error: &Error) -> PyErr {
    let reword =
        || py.import("anygpu._errors")?.call_method1("reword", (error.to_string(),))?.extract();
    reword().map_or_else(|failure| failure, |message| of_kind(error, message))
}

fn of_kind(error: &Error, message: String) -> PyErr {
    match error {
        Error::IndexOutOfRange { .. } | Error::InvalidShape { op: "index", .. } => {
            PyIndexError::new_err(message)
        }
        Error::ShapeMismatch { .. }
        | Error::InvalidShape { .. }
        | Error::InvalidArgument { .. }
        | Error::DeviceMismatch { .. }
        | Error::InvalidSelector { .. }
        | Error::Kernel { .. }
        | Error::Unsupported { .. }
        | Error::File { kind: ErrorKind::InvalidData | ErrorKind::InvalidInput, .. } => {
            PyValueError::new_err(message)
        }
        Error::DTypeMismatch { .. } | Error::UnsupportedDType { .. } => {
            PyTypeError::new_err(message)
        }
        Error::OutOfMemory { .. } => PyMemoryError::new_err(message),
        Error::Matrix { .. } => LinAlgError::new_err(message),
        Error::NoDevice { .. } => NoDeviceError::new_err(message),
        Error::File { kind, .. } => io::Error::new(*kind, message).into(),
        Error::Node { cause, .. } => of_kind(cause, message),
        _ => PyRuntimeError::new_err(message),
    }
}

/// For the result of a call that only checks and computes shapes.
pub trait OrRaise<T> {
    fn or_raise(self, py: Python<'_>) -> PyResult<T>;
}

impl<T> OrRaise<T> for anygpu::Result<T> {
    fn or_raise(self, py: Python<'_>) -> PyResult<T> {
        self.map_err(|error| to_python(py, &error))
    }
}
