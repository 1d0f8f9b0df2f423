//! Devices.

use std::{path::PathBuf, sync::LazyLock};

use anygpu::{Api, Selector};
use pyo3::{exceptions::PyValueError, prelude::*};

use crate::call::run;

/// Where values go on their way to NumPy. Choosing it anew each time would fill the log.
pub static HOST: LazyLock<anygpu::Device> = LazyLock::new(anygpu::Device::cpu);

/// One opened route to a device.
///
/// `Device(selector)` is a requirement, and `Device.prefer(selector)` a preference. A selector is `auto`, `gpu`,
/// `discrete`, `integrated`, `cpu`, an API's name, any of those with an index (`cuda:1`), or `name:TEXT`.
/// Within `with device:` it is the default for new arrays.
#[pyclass(frozen, eq, hash, from_py_object, module = "anygpu")]
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Device(pub anygpu::Device);

#[pymethods]
impl Device {
    #[new]
    #[pyo3(signature = (selector = "auto"))]
    fn new(py: Python<'_>, selector: &str) -> PyResult<Self> {
        run(py, || anygpu::Device::require(selector.parse()?)).map(Self)
    }

    /// The best match, or else the best device there is, with a `FallbackWarning`.
    #[staticmethod]
    #[pyo3(signature = (selector = "auto"))]
    fn prefer(py: Python<'_>, selector: &str) -> PyResult<Self> {
        run(py, || selector.parse().map(anygpu::Device::prefer)).map(Self)
    }

    /// The name that its driver gives.
    #[getter]
    fn name(&self) -> &str {
        &self.0.info().name
    }

    /// The API in use: `cuda`, `vulkan`, `metal`, `dx12`, `gl`, `opencl` or `cpu`.
    #[getter]
    fn api(&self) -> String {
        self.0.info().api.to_string()
    }

    /// Whether it is GPU hardware. A software driver is not.
    #[getter]
    fn is_gpu(&self) -> bool {
        self.0.info().kind.is_gpu()
    }

    /// Why it was chosen.
    #[getter]
    fn reason(&self) -> &str {
        &self.0.selection().reason
    }

    /// A selector that chooses it again on this machine.
    #[getter]
    fn selector(&self) -> String {
        let selection = self.0.selection();
        let is_named = selection.requested != Selector::Auto && selection.fallback.is_none();
        match is_named && self.0.info().api != Api::Cpu {
            true => selection.requested.to_string(),
            false => self.api(),
        }
    }

    fn _info<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        as_python(py, self.0.info())
    }

    fn _stats<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        as_python(py, &self.0.stats())
    }

    /// Waits for the queued work, and raises any error in it. Pending elementwise work needs `eval` first.
    fn sync(&self, py: Python<'_>) -> PyResult<()> {
        run(py, || self.0.sync())
    }

    /// Holds its arrays, and the buffers kept for reuse, to a number of bytes in all. `None` lifts the limit.
    fn set_memory_limit(&self, py: Python<'_>, limit: Option<u64>) -> PyResult<()> {
        run(py, || self.0.set_memory_limit(limit))
    }

    /// Gives back the buffers that are kept for reuse, so that other programs can have the memory.
    fn release_memory(&self, py: Python<'_>) -> PyResult<()> {
        run(py, || self.0.release_memory())
    }

    fn __str__(&self) -> String {
        self.0.to_string()
    }

    fn __repr__(&self) -> String {
        format!("{:?}", self.0)
    }
}

/// Plain data as dicts and lists.
pub fn as_python<'py>(
    py: Python<'py>,
    data: &impl serde::Serialize,
) -> PyResult<Bound<'py, PyAny>> {
    let json =
        serde_json::to_string(data).map_err(|error| PyValueError::new_err(error.to_string()))?;
    py.import("json")?.call_method1("loads", (json,))
}

#[pyfunction]
fn devices(py: Python<'_>) -> PyResult<Bound<'_, PyAny>> {
    as_python(py, &run(py, || Ok(anygpu::devices()))?)
}

/// Whether there is a GPU that some API reaches. A software driver does not count.
#[pyfunction]
fn has_gpu(py: Python<'_>) -> PyResult<bool> {
    run(py, || Ok(anygpu::has_gpu()))
}

#[pyfunction]
fn search_packages(folders: Vec<PathBuf>) {
    anygpu::internals::search_python_packages(folders);
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Device>()?;
    module.add_function(wrap_pyfunction!(devices, module)?)?;
    module.add_function(wrap_pyfunction!(has_gpu, module)?)?;
    module.add_function(wrap_pyfunction!(search_packages, module)?)
}
