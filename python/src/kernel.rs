//! Users' kernels.

use std::path::PathBuf;

use anygpu::{CheckOptions, Launch, Tensor, VariableKind, internals::Number as Field};
use pyo3::{exceptions::PyTypeError, prelude::*};

use crate::{array::Array, call::run, device::Device, operand::Number, table::Input};

#[pyclass(frozen, module = "anygpu._core")]
pub struct Kernel(anygpu::Kernel);

/// What `anygpu/_kernel.py` has sorted out of a call.
#[derive(FromPyObject)]
struct Arguments<'py> {
    size: Size,
    reads: Vec<(String, Input)>,
    writes: Vec<(String, Bound<'py, Array>)>,
    fields: Vec<(String, Vec<Number>)>,
    overrides: Vec<(String, f64)>,
    entry: Option<String>,
    check: Option<Check>,
    device: Option<Device>,
}

#[derive(FromPyObject)]
enum Size {
    Grid { elements: [usize; 3] },
    Workgroups { workgroups: [u32; 3] },
    Stored(Input),
}

#[derive(FromPyObject)]
struct Check {
    nans: bool,
    max_loop_steps: u64,
}

#[pymethods]
impl Kernel {
    #[staticmethod]
    fn parse(py: Python<'_>, source: &str) -> PyResult<Self> {
        run(py, || anygpu::Kernel::new(source)).map(Self)
    }

    #[staticmethod]
    fn read(py: Python<'_>, paths: Vec<PathBuf>) -> PyResult<Self> {
        run(py, || anygpu::Kernel::from_files(paths)).map(Self)
    }

    fn named(&self, name: &str) -> Self {
        Self(self.0.clone().named(name))
    }

    fn variable(&self, name: &str) -> Option<&'static str> {
        self.0.variable(name).map(|kind| match kind {
            VariableKind::Read => "read",
            VariableKind::Write => "write",
            VariableKind::Uniform => "uniform",
            VariableKind::Override => "override",
        })
    }

    fn launch(&self, py: Python<'_>, mut arguments: Arguments<'_>) -> PyResult<()> {
        // Views go first, since they are copied from bases that may be bound too. One order of locks avoids deadlock.
        arguments.writes.sort_by_key(|(_, array)| {
            (!array.get().is_view, std::sync::Arc::as_ptr(&array.get().base))
        });
        let mut launch = self.0.launch();
        for (name, values) in &arguments.reads {
            launch = launch.read(name, values);
        }
        for (path, numbers) in &arguments.fields {
            let numbers = numbers.iter().map(|&number| field(path, number));
            launch = launch.field(path, &numbers.collect::<PyResult<Vec<_>>>()?[..]);
        }
        for (name, value) in &arguments.overrides {
            launch = launch.set(name, *value);
        }
        if let Some(entry) = &arguments.entry {
            launch = launch.entry(entry);
        }
        if let Some(Check { nans, max_loop_steps }) = arguments.check {
            let options = CheckOptions::default().max_loop_steps(max_loop_steps);
            launch = launch.check_with(if nans { options.nans() } else { options });
        }
        if let Some(device) = &arguments.device {
            launch = launch.on(&device.0);
        }
        write_and_run(py, launch, &arguments.writes, &arguments.size)
    }
}

fn field(path: &str, number: Number) -> PyResult<Field> {
    match number {
        Number::Bool(_) | Number::Integer(_) => Ok(Field::Whole(number.truncated())),
        Number::Huge(float) | Number::Float(float) => Ok(Field::Float(float)),
        Number::Complex(_) => Err(PyTypeError::new_err(format!(
            "`{path}` is given a complex number; give its two parts"
        ))),
    }
}

/// Takes hold of each array that is written, in turn, and then launches.
fn write_and_run(
    py: Python<'_>,
    launch: Launch<'_>,
    writes: &[(String, Bound<'_, Array>)],
    size: &Size,
) -> PyResult<()> {
    if let [(name, array), others @ ..] = writes {
        let bind =
            |tensor: &mut Tensor| write_and_run(py, launch.write(name, tensor), others, size);
        return array.get().edit(py, bind);
    }
    run(py, || match size {
        Size::Grid { elements } => launch.grid(*elements),
        Size::Workgroups { workgroups } => launch.workgroups(*workgroups),
        Size::Stored(counts) => launch.workgroups_from(counts),
    })
}
