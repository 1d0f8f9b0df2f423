//! For this package's own command, tests and benchmarks. It is not API, and may change at any time.

use std::path::Path;

use crate::{
    Api, Device, Kernel, Launch, Result, Tensor,
    device::{enumerate, visible_routes},
    io::{self, Target},
};
pub use crate::{
    doctor::{answer_probe, diagnose_in_children, format_bytes},
    kernel::fields::Number,
    trial::{Trial, fastest},
    tune::Configuration,
};

/// Opens every route of every API, but for those to hidden cards.
pub fn routes() -> impl Iterator<Item = Result<Device>> {
    visible_routes().map(Device::on_route)
}

pub fn routes_of(api: Api) -> impl Iterator<Item = Result<Device>> {
    enumerate(api).routes.iter().map(Device::on_route)
}

pub fn has_vendor_library(device: &Device) -> bool {
    device.engine().backend.has_vendor_library()
}

/// A separate device on the same route, whose products use anygpu's own kernels and never cuBLAS.
pub fn without_vendor_library(device: &Device) -> Result<Device> {
    let own = device.with_limits(device.info().limits)?;
    if let Some(tuning) = own.engine().backend.tuning() {
        tuning.avoid_vendor();
    }
    Ok(own)
}

pub fn bind_as_declared<'a>(
    launch: Launch<'a>,
    name: &'a str,
    tensor: &'a mut Tensor,
) -> Result<Launch<'a>> {
    launch.bind_as_declared(name, tensor)
}

/// Takes a kernel as far as it goes before it runs.
pub fn compile_for_cpu(kernel: &Kernel) -> Result<()> {
    let shader = kernel.shader(&Default::default())?;
    shader.check_limits([1; 3], Device::cpu().info())?;
    crate::backend::cpu::Program::compile(&shader).map(drop)
}

/// Whether bytes load as a tensor file.
pub fn loads(bytes: &[u8]) -> bool {
    io::load_bytes(bytes, &Device::cpu()).is_ok()
}

/// Writes a `.npy` file to standard output.
pub fn print_npy(tensor: &Tensor) -> Result<()> {
    io::write_npy(&mut std::io::stdout().lock(), "standard output", tensor)
}

/// As [`Tensor::load_npy`], but refuses numbers that it would widen.
pub fn load_unchanged(path: &Path, device: &Device) -> Result<Tensor> {
    io::load_one(path, Target { device, widens: false })
}

/// Has the search for NVIDIA's libraries look among these folders of Python packages too. It comes before any device is listed.
pub fn search_python_packages(folders: Vec<std::path::PathBuf>) {
    crate::platform::variables::extend_python_path(folders);
}

/// Whether evaluating or dropping a tensor may take far longer than its own size suggests.
#[inline]
pub fn has_pending_product(tensor: &Tensor) -> bool {
    tensor.has_pending_product()
}

/// Lets calls wait in a browser, by suspending the module with this function.
pub fn wait_by_suspending(suspend: fn()) {
    crate::platform::threads::SUSPEND.get_or_init(|| suspend);
}
