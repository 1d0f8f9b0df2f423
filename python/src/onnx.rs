//! ONNX models.

use std::{collections::BTreeMap, path::PathBuf};

use anygpu::{
    Error, Parameters,
    onnx::{self, Port, Size},
};
use pyo3::{IntoPyObjectExt, prelude::*};

use crate::{
    array::Array,
    call::run,
    device::Device,
    dtype::Dtype,
    table::{Named, Output},
};

#[pyclass(frozen, module = "anygpu._core")]
pub struct Model(onnx::Model);

fn port<'py>(py: Python<'py>, port: &Port) -> PyResult<Bound<'py, PyAny>> {
    let size = |size: &Size| match size {
        Size::Fixed(size) => size.into_py_any(py),
        Size::Named(name) => name.into_py_any(py),
        _ => Ok(py.None()),
    };
    let shape =
        port.shape.as_ref().map(|shape| shape.iter().map(size).collect::<PyResult<Vec<_>>>());
    let shape = shape.transpose()?.map(|sizes| pyo3::types::PyTuple::new(py, sizes)).transpose()?;
    let fields = (&port.name, port.dtype.map(Dtype), shape, port.is_optional);
    py.import("anygpu.onnx")?.call_method1("Port", fields)
}

#[pymethods]
impl Model {
    #[staticmethod]
    fn load(py: Python<'_>, path: PathBuf, device: Device) -> PyResult<Self> {
        run(py, || onnx::Model::load(path, &device.0)).map(Self)
    }

    #[staticmethod]
    fn from_bytes(py: Python<'_>, contents: &[u8], device: Device) -> PyResult<Self> {
        run(py, || onnx::Model::from_bytes(contents, &device.0)).map(Self)
    }

    fn inputs<'py>(&self, py: Python<'py>) -> PyResult<Vec<Bound<'py, PyAny>>> {
        self.0.summary().inputs.iter().map(|own| port(py, own)).collect()
    }

    fn outputs<'py>(&self, py: Python<'py>) -> PyResult<Vec<Bound<'py, PyAny>>> {
        self.0.summary().outputs.iter().map(|own| port(py, own)).collect()
    }

    fn metadata(&self) -> &BTreeMap<String, String> {
        &self.0.summary().metadata
    }

    fn weights(&self) -> BTreeMap<String, Array> {
        self.0.named_tensors().into_arrays()
    }

    fn with_weights(&self, py: Python<'_>, mut weights: Named) -> PyResult<Self> {
        const OP: &str = "with_weights";
        run(py, || {
            let model = self.0.map_tensors(|name, old| match weights.remove(name) {
                None => Ok(old.clone()),
                Some(new)
                    if new.shape() == old.shape()
                        && new.dtype() == old.dtype()
                        && new.device() == old.device() =>
                {
                    Ok(new.0)
                }
                Some(new) => Err(Error::argument(
                    OP,
                    format!("`{name}` is {old:?}, but is given {:?}", new.0),
                )),
            })?;
            match weights.keys().next() {
                Some(name) => Err(Error::argument(
                    OP,
                    format!("there is no weight `{name}`; `weights()` has them all"),
                )),
                None => Ok(Self(model)),
            }
        })
    }

    fn run(&self, py: Python<'_>, inputs: Named) -> PyResult<BTreeMap<String, Array>> {
        run(py, || self.0.run(inputs)).map(Output::into_arrays)
    }
}
