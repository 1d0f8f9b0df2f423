//! `anygpu._core`, which the Python package is written over. `anygpu/_core.pyi` has its types and docstrings.
#![warn(clippy::undocumented_unsafe_blocks)]

mod array;
mod base;
mod call;
mod device;
mod dlpack;
mod doctor;
mod dtype;
mod elementwise;
mod errors;
mod files;
mod fork;
mod functions;
mod gradients;
mod kernel;
mod logging;
mod memory;
mod methods;
mod nn;
mod numerics;
mod onnx;
mod operand;
mod optim;
mod profile;
mod promotion;
mod subscripts;
mod table;

use pyo3::prelude::*;

// `fork.rs` counts on the GIL.
#[pymodule(gil_used = true)]
fn _core(module: &Bound<'_, PyModule>) -> PyResult<()> {
    logging::install();
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add_class::<array::Array>()?;
    module.add_class::<kernel::Kernel>()?;
    module.add_class::<onnx::Model>()?;
    module.add_class::<optim::Optimizer>()?;
    module.add_class::<profile::Profiling>()?;
    device::register(module)?;
    dlpack::register(module)?;
    doctor::register(module)?;
    dtype::register(module)?;
    elementwise::register(module)?;
    files::register(module)?;
    fork::register(module)?;
    functions::register(module)?;
    gradients::register(module)?;
    memory::register(module)?;
    nn::register(module)?;
    numerics::register(module)
}
