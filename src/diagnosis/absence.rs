//! Shows from files alone that a Linux PC has no GPU, which spares loading its software drivers.
//! Anything unfamiliar counts as a possible GPU.

use super::{Case, Facts, System};

/// The starts of the names under `/dev` through which drivers reach GPUs.
const DEVICE_FILES: [&str; 5] = ["dri", "dxg", "kfd", "nvidia", "accel"];
/// These reach hardware only through such files. Other drivers may use the network.
const KNOWN_DRIVERS: [&str; 4] = ["libvulkan_", "libEGL_mesa.", "libRusticlOpenCL.", "libpocl."];
/// The starts of variables that load other drivers, or point known ones elsewhere.
const VARIABLES: [&str; 13] = [
    "VK_",
    "VN_",
    "OCL_",
    "OPENCL_",
    "POCL_",
    "EGL_",
    "__EGL_",
    "LIBGL_",
    "MESA_",
    "GALLIUM_",
    "RUSTICL_",
    "WGPU_",
    "LD_PRELOAD",
];
/// A copy of one of these outside the system's folders has its own list of drivers.
const LOADERS: [&str; 4] = ["libvulkan.so", "libOpenCL.so", "libEGL.so", "libcuda.so"];

fn starts_with_any(name: &str, starts: &[&str]) -> bool {
    starts.iter().any(|start| name.starts_with(start))
}

impl System {
    pub fn rules_out_gpu(&self, facts: &Facts) -> bool {
        let device_files = self.list("/dev");
        let mut drivers = (facts.manifests.iter().map(|manifest| manifest.library.clone()))
            .chain(self.files_in("/etc/OpenCL/vendors").into_iter().map(|path| self.read(&path)))
            .chain(self.egl_drivers());
        let mut private_libraries =
            self.variable_list("LD_LIBRARY_PATH").flat_map(|folder| self.list(&folder));
        let diagnoses = Case { facts, devices: &[], problems: &[] }.diagnose();
        facts.cards.is_empty()
            && !facts.has_cuda_library
            && facts.wsl.is_none()
            && !device_files.is_empty()
            && !device_files.iter().any(|name| starts_with_any(name, &DEVICE_FILES))
            && !self.variables.keys().any(|name| starts_with_any(name, &VARIABLES))
            && !private_libraries.any(|name| starts_with_any(&name, &LOADERS))
            && drivers.all(|path| {
                starts_with_any(path.rsplit('/').next().unwrap_or(&path), &KNOWN_DRIVERS)
            })
            && diagnoses.iter().all(|diagnosis| diagnosis.hides.is_none())
    }

    /// Their manifests have the form of Vulkan's.
    fn egl_drivers(&self) -> impl Iterator<Item = String> {
        let folders = ["/etc/glvnd/egl_vendor.d", "/usr/share/glvnd/egl_vendor.d"];
        let paths = folders.into_iter().flat_map(|folder| self.files_in(folder));
        paths.filter_map(|path| Some(self.manifest(path, &[])?.library))
    }
}
