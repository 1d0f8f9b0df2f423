//! Files of arrays.

use std::{collections::BTreeMap, path::PathBuf};

use anygpu::TensorFile;
use pyo3::{IntoPyObjectExt, prelude::*, pybacked::PyBackedBytes};

use crate::{
    array::Array,
    call::run,
    device::Device,
    table::{Input, Named, Output},
};

#[derive(FromPyObject)]
enum Source {
    Contents(PyBackedBytes),
    Path(PathBuf),
}

/// The array in a `.npy` file, or a dict of those in any other.
#[pyfunction]
fn load(py: Python<'_>, source: Source, device: Device) -> PyResult<Py<PyAny>> {
    let (is_npy, mut named) = run(py, || {
        let mut file = match source {
            Source::Contents(bytes) => TensorFile::from_bytes(&*bytes)?,
            Source::Path(path) => TensorFile::open(path)?,
        };
        let mut named = BTreeMap::new();
        for name in Vec::from_iter(file.tensors().keys().cloned()) {
            let tensor = file.load(&name, &device.0)?;
            named.insert(name, tensor);
        }
        Ok((file.is_npy(), named))
    })?;
    match is_npy {
        true => named.pop_first().map(|(_, tensor)| Array::from(tensor)).into_py_any(py),
        false => named.into_arrays().into_py_any(py),
    }
}

#[pyfunction]
fn save_npy(py: Python<'_>, path: PathBuf, x: Input) -> PyResult<()> {
    run(py, || x.save_npy(path))
}

#[pyfunction]
fn save(py: Python<'_>, path: PathBuf, arrays: Named) -> PyResult<()> {
    run(py, || anygpu::save(path, arrays))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(load, module)?)?;
    module.add_function(wrap_pyfunction!(save_npy, module)?)?;
    module.add_function(wrap_pyfunction!(save, module)?)
}
