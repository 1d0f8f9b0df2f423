//! The driver API. cudarc would panic on a missing library or symbol, and cannot load from a path.

use std::{
    ffi::{CStr, c_char, c_int, c_uint, c_void},
    path::Path,
};

use super::{
    library::functions,
    locate::{Loadable, Version},
    search::Component,
};
use crate::backend::gpu::driver::{DriverResult, Fault};

/// A context, stream, event, module, function or library handle, or pinned memory.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(super) struct Opaque(*mut c_void);

// SAFETY: these are names for objects that NVIDIA's libraries let any thread use.
unsafe impl Send for Opaque {}
// SAFETY: as above.
unsafe impl Sync for Opaque {}

impl Opaque {
    pub fn as_bytes(self) -> *mut u8 {
        self.0.cast()
    }
}

impl Default for Opaque {
    fn default() -> Self {
        Self(std::ptr::null_mut())
    }
}

pub(super) type Status = c_int;
pub(super) type DevicePointer = u64;

functions! {
    struct Cuda;
    fn cuInit(c_uint) -> Status;
    fn cuDriverGetVersion(&mut c_int) -> Status;
    fn cuGetErrorName(Status, &mut *const c_char) -> Status;
    fn cuDeviceGetCount(&mut c_int) -> Status;
    fn cuDeviceGet(&mut c_int, c_int) -> Status;
    fn cuDeviceGetName(*mut u8, c_int, c_int) -> Status;
    fn cuDeviceGetPCIBusId(*mut u8, c_int, c_int) -> Status;
    fn cuDeviceGetUuid_v2(&mut [u8; 16], c_int) -> Status;
    fn cuDeviceGetAttribute(&mut c_int, Attribute, c_int) -> Status;
    fn cuDeviceTotalMem_v2(&mut usize, c_int) -> Status;
    fn cuCtxCreate_v2(&mut Opaque, c_uint, c_int) -> Status;
    fn cuCtxDestroy_v2(Opaque) -> Status;
    fn cuCtxPushCurrent_v2(Opaque) -> Status;
    fn cuCtxPopCurrent_v2(&mut Opaque) -> Status;
    fn cuCtxSetLimit(c_int, usize) -> Status;
    fn cuStreamCreate(&mut Opaque, c_uint) -> Status;
    fn cuStreamSynchronize(Opaque) -> Status;
    fn cuStreamQuery(Opaque) -> Status;
    fn cuMemGetInfo_v2(&mut usize, &mut usize) -> Status;
    fn cuMemAlloc_v2(&mut DevicePointer, usize) -> Status;
    fn cuMemFree_v2(DevicePointer) -> Status;
    fn cuMemHostAlloc(&mut Opaque, usize, c_uint) -> Status;
    fn cuMemFreeHost(Opaque) -> Status;
    fn cuEventCreate(&mut Opaque, c_uint) -> Status;
    fn cuEventRecord(Opaque, Opaque) -> Status;
    fn cuEventElapsedTime(&mut f32, Opaque, Opaque) -> Status;
    fn cuEventQuery(Opaque) -> Status;
    fn cuEventSynchronize(Opaque) -> Status;
    fn cuEventDestroy_v2(Opaque) -> Status;
    fn cuMemcpyHtoDAsync_v2(DevicePointer, *const u8, usize, Opaque) -> Status;
    fn cuMemcpyDtoHAsync_v2(*mut u8, DevicePointer, usize, Opaque) -> Status;
    fn cuModuleLoadData(&mut Opaque, *const u8) -> Status;
    fn cuModuleGetFunction(&mut Opaque, Opaque, *const c_char) -> Status;
    fn cuModuleUnload(Opaque) -> Status;
    fn cuFuncGetAttribute(&mut c_int, c_int, Opaque) -> Status;
    fn cuLaunchKernel(Opaque, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, Opaque, *const *const u8, *const *const u8) -> Status;
}

#[derive(Clone, Copy)]
#[repr(C)]
pub(super) enum Attribute {
    MaxThreadsPerBlock = 1,
    MaxBlockDimX = 2,
    MaxBlockDimY = 3,
    MaxBlockDimZ = 4,
    MaxGridDimX = 5,
    MaxGridDimY = 6,
    MaxGridDimZ = 7,
    MaxSharedMemoryPerBlock = 8,
    MultiprocessorCount = 16,
    KernelExecTimeout = 17,
    Integrated = 18,
    MaxThreadsPerMultiprocessor = 39,
    ComputeCapabilityMajor = 75,
    ComputeCapabilityMinor = 76,
}

/// Of a function's attributes, and of a context's limits.
pub(super) const LOCAL_SIZE_BYTES: c_int = 3;
pub(super) const LIMIT_STACK_SIZE: c_int = 0;

pub(super) const NOT_READY: Status = 600;
const OUT_OF_MEMORY: Status = 2;

pub(super) const SYSTEM_NOT_READY: Status = 802;
pub(super) const SYSTEM_DRIVER_MISMATCH: Status = 803;
pub(super) const COMPAT_NOT_SUPPORTED_ON_DEVICE: Status = 804;

/// After these the context is unusable: shutdown, uncorrectable errors of the hardware, a kernel's
/// faults and time-out, a destroyed context, an end put to it by MPS or by an external device, and
/// the unknown error.
const FATAL: [Status; 18] =
    [4, 214, 220, 226, 700, 702, 709, 710, 714, 715, 716, 717, 718, 719, 721, 810, 911, 999];

impl Cuda {
    pub fn check(&self, call: &str, status: Status) -> DriverResult<()> {
        let describe = || {
            let mut name = std::ptr::null();
            // SAFETY: on success the name is a static C string.
            let name = unsafe {
                ((self.cuGetErrorName)(status, &mut name) == 0).then(|| CStr::from_ptr(name))
            };
            format!(
                "{call} gave {} ({status})",
                name.unwrap_or(c"an unknown error").to_string_lossy()
            )
        };
        match status {
            0 => Ok(()),
            OUT_OF_MEMORY => Err(Fault::OutOfMemory),
            _ if FATAL.contains(&status) => {
                Err(Fault::Lost(describe() + ", after which CUDA may need the process restarted"))
            }
            _ => Err(Fault::Failed(describe())),
        }
    }
}

/// Calls a function of a table, and checks its status. It needs an `unsafe` block.
macro_rules! call {
    ($table:expr, $name:ident($($argument:expr),*)) => {
        $table.check(stringify!($name), ($table.$name)($($argument),*))
    };
}
pub(super) use call;

impl Loadable for Cuda {
    const COMPONENT: Component = Component::Driver;

    fn load(path: &Path) -> Result<Self, String> {
        Self::load(path)
    }

    fn path(&self) -> &Path {
        &self.path
    }

    /// The newest CUDA that the driver supports.
    fn version(&self) -> Version {
        let mut version = 0;
        // SAFETY: this only writes the number, and needs no initialisation.
        let version =
            unsafe { call!(self, cuDriverGetVersion(&mut version)) }.map_or(0, |()| version as u32);
        Version { major: version / 1000, minor: version % 1000 / 10 }
    }
}
