//! What is known about a device, as plain data.

use std::fmt;

use serde::{Deserialize, Serialize};

/// A way to reach a device. The variants are in order of preference.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Api {
    /// NVIDIA's driver API, with NVRTC.
    Cuda,
    /// Vulkan, through wgpu.
    Vulkan,
    /// Metal, through wgpu.
    Metal,
    /// Direct3D 12, through wgpu.
    Dx12,
    /// OpenGL, through wgpu.
    Gl,
    /// A browser's WebGPU, through wgpu.
    WebGpu,
    /// OpenCL 1.2 or later.
    OpenCl,
    /// The native back end, which needs no driver.
    Cpu,
}

impl Api {
    pub(crate) const WGPU: [Self; 5] =
        [Self::Vulkan, Self::Metal, Self::Dx12, Self::Gl, Self::WebGpu];
    pub(crate) const ALL: [Self; 8] = [
        Self::Cuda,
        Self::Vulkan,
        Self::Metal,
        Self::Dx12,
        Self::Gl,
        Self::WebGpu,
        Self::OpenCl,
        Self::Cpu,
    ];
}

impl fmt::Display for Api {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Cuda => "cuda",
            Self::Vulkan => "vulkan",
            Self::Metal => "metal",
            Self::Dx12 => "dx12",
            Self::Gl => "gl",
            Self::WebGpu => "webgpu",
            Self::OpenCl => "opencl",
            Self::Cpu => "cpu",
        })
    }
}

/// What sort of device something is. The variants are in order of rank.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum DeviceKind {
    /// A GPU with its own memory.
    Discrete,
    /// A GPU that shares the host's memory.
    Integrated,
    /// Hardware whose driver does not say which, such as a virtual GPU.
    Other,
    /// The CPU, through the native back end.
    Cpu,
    /// A GPU API emulated on the CPU: lavapipe, WARP, PoCL.
    Software,
}

impl DeviceKind {
    /// Whether this is GPU hardware. A software driver is not.
    pub fn is_gpu(self) -> bool {
        self < Self::Cpu
    }
}

impl fmt::Display for DeviceKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Discrete => "discrete GPU",
            Self::Integrated => "integrated GPU",
            Self::Other => "other GPU",
            Self::Cpu => "native CPU",
            Self::Software => "software driver",
        })
    }
}

/// A description of a device, as one API sees it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct DeviceInfo {
    /// The name that the driver gives.
    pub name: String,
    /// Its sort, which decides its rank.
    pub kind: DeviceKind,
    /// The API in use; in [`devices`](crate::devices), the one that would be tried first.
    pub api: Api,
    /// Every API known to reach this device, best first.
    pub routes: Vec<Api>,
    /// The driver's name and version.
    pub driver: String,
    /// Total memory, where an API tells.
    pub memory_bytes: Option<u64>,
    /// The PCI address, as in `0000:01:00.0`, where an API tells.
    pub pci_address: Option<String>,
    /// A reason for care with this route.
    pub caveat: Option<String>,
    /// The setting of `CUDA_VISIBLE_DEVICES` that hides this card, if one does. It is then chosen only
    /// by its name or by another API's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hidden: Option<String>,
    /// The sizes that this route accepts.
    pub limits: Limits,
    /// How many invocations a kernel's subgroups may have, or `None` if this route has none.
    #[serde(default)]
    pub subgroup_sizes: Option<SubgroupSizes>,
}

/// The range within which a driver chooses each kernel's `subgroup_size`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SubgroupSizes {
    /// The least.
    pub min: u32,
    /// The greatest.
    pub max: u32,
}

impl SubgroupSizes {
    /// Those of CUDA, and of the routes where anygpu forms the subgroups itself.
    pub(crate) const WARP: Self = Self { min: 32, max: 32 };
}

impl DeviceInfo {
    pub(crate) fn new(
        name: &str,
        kind: DeviceKind,
        api: Api,
        driver: &str,
        limits: Limits,
    ) -> Self {
        Self {
            name: name.trim().to_owned(),
            kind,
            api,
            routes: vec![api],
            driver: driver.trim().to_owned(),
            memory_bytes: None,
            pci_address: None,
            caveat: None,
            hidden: None,
            limits,
            subgroup_sizes: matches!(api, Api::Cpu | Api::Cuda | Api::OpenCl)
                .then_some(SubgroupSizes::WARP),
        }
    }
}

impl fmt::Display for DeviceInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.api {
            Api::Cpu => write!(f, "{} [{}]", self.name, self.kind),
            api => write!(f, "{} [{api}, {}]", self.name, self.kind),
        }
    }
}

/// The sizes that a device accepts.
///
/// Built-in operations split their work to fit, so only `max_buffer_bytes` bounds them. The rest
/// bound a user's [`Kernel`](crate::Kernel), whose launch is split where it has too many workgroups.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Limits {
    /// The largest tensor.
    pub max_buffer_bytes: u64,
    /// The most that a kernel sees through one storage binding.
    pub max_binding_bytes: u64,
    /// The largest uniform.
    pub max_uniform_bytes: u64,
    /// Storage bindings in one kernel.
    pub max_bindings: u32,
    /// Workgroups in one launch, along each dimension.
    pub max_workgroups: [u32; 3],
    /// Invocations in one workgroup, along each dimension.
    pub max_workgroup_size: [u32; 3],
    /// Invocations in one workgroup, in all.
    pub max_workgroup_invocations: u32,
    /// Workgroup memory.
    pub max_workgroup_bytes: u32,
}

impl Limits {
    /// Kernels address a binding in 32 bits, some of them signed.
    pub(crate) const ADDRESSABLE_BYTES: u64 = (1 << 31) - 256;

    /// The lower of each pair of limits.
    pub(crate) fn min(&self, other: &Self) -> Self {
        let lower = |a: [u32; 3], b: [u32; 3]| [0, 1, 2].map(|axis| a[axis].min(b[axis]));
        Self {
            max_buffer_bytes: self.max_buffer_bytes.min(other.max_buffer_bytes),
            max_binding_bytes: self.max_binding_bytes.min(other.max_binding_bytes),
            max_uniform_bytes: self.max_uniform_bytes.min(other.max_uniform_bytes),
            max_bindings: self.max_bindings.min(other.max_bindings),
            max_workgroups: lower(self.max_workgroups, other.max_workgroups),
            max_workgroup_size: lower(self.max_workgroup_size, other.max_workgroup_size),
            max_workgroup_invocations: self
                .max_workgroup_invocations
                .min(other.max_workgroup_invocations),
            max_workgroup_bytes: self.max_workgroup_bytes.min(other.max_workgroup_bytes),
        }
    }

    /// Says what is missing, if the built-in operations cannot be split to fit.
    pub(crate) fn check_workable(&self) -> Result<(), String> {
        let is_workable = self.max_binding_bytes >= 1024
            && self.max_bindings >= 4
            && self.max_workgroup_invocations >= 16
            && self.max_workgroup_size[..2].iter().all(|&size| size >= 4)
            && !self.max_workgroups.contains(&0);
        let least = "4 bindings of 1024 bytes, and workgroups of 4x4";
        if is_workable {
            Ok(())
        } else {
            Err(format!("anygpu needs at least {least}, but has {self:?}"))
        }
    }
}

/// Counts of what a device has done since it was opened, over all threads.
///
/// All but `waits` leave out the checks that anygpu makes of a GPU's features, once, at their first use.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Stats {
    /// Kernels launched.
    pub launches: u64,
    /// Kernels compiled. The CPU compiles only users' kernels.
    pub compiles: u64,
    /// Batches of work handed to the driver.
    pub submissions: u64,
    /// Transfers from the host to a GPU.
    pub uploads: u64,
    /// Transfers from a GPU to the host.
    pub downloads: u64,
    /// Copies within the device, such as the one before a kernel writes to shared storage.
    pub copies: u64,
    /// Times that the host waited for a GPU's queue: each read or sync, each stall for room, and each
    /// check of a feature.
    pub waits: u64,
    /// Buffers that a GPU's driver had to allocate, since the pool had none to reuse.
    pub allocations: u64,
    /// Bytes that launches read and wrote, counting each pass over an operand. One of up to 1 MiB
    /// that is only repeated by broadcasting or by tiles stays in the cache, and counts once.
    pub bytes_moved: u64,
    /// Bytes that live tensors hold now.
    pub live_bytes: u64,
    /// Bytes that a GPU's driver has given out now, to live tensors, to the pool, and on CUDA to kernels'
    /// large variables. On the CPU, the bytes of packed copies of weights.
    pub reserved_bytes: u64,
}

/// The search for one of NVIDIA's libraries.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct CudaLibrary {
    /// `CUDA driver`, `NVRTC` or `cuBLAS`.
    pub name: String,
    /// The file in use, if one was found.
    pub path: Option<String>,
    /// Its version.
    pub version: Option<String>,
    /// Each file that was found but will not do, with the reason.
    pub rejected: Vec<String>,
    /// The places that the search covers.
    pub searched: Vec<String>,
}
