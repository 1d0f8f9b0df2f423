//! `python -m anygpu doctor`

use std::{ffi::OsString, process::Command, time::Duration};

use anygpu::internals;
use pyo3::prelude::*;

use crate::{call::run, device::as_python};

#[pyclass(frozen, module = "anygpu._core")]
struct Report(anygpu::Report);

#[pymethods]
impl Report {
    /// `program` and its `arguments` start a process that calls `answer_probe`.
    #[new]
    fn new(
        py: Python<'_>,
        program: OsString,
        arguments: Vec<OsString>,
        timeout: Duration,
    ) -> PyResult<Self> {
        let child = || {
            let mut command = Command::new(&program);
            command.args(&arguments);
            command
        };
        run(py, || Ok(internals::diagnose_in_children(&child, timeout))).map(Self)
    }

    fn page(&self, is_coloured: bool) -> String {
        if is_coloured { format!("{:#}", self.0) } else { self.0.to_string() }
    }

    fn data<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        as_python(py, &self.0)
    }
}

#[pyfunction]
fn answer_probe(py: Python<'_>, api: usize, route: Option<usize>) -> PyResult<String> {
    run(py, || internals::answer_probe(api, route))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Report>()?;
    module.add_function(wrap_pyfunction!(answer_probe, module)?)
}
