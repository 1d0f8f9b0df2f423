//! NVIDIA's run-time compiler.

use std::{
    ffi::{CStr, CString, c_char, c_int},
    path::Path,
    ptr,
};

use super::{
    api::{Opaque, Status, call},
    library::functions,
    locate::{Loadable, Version},
    search::Component,
};
use crate::{
    backend::gpu::driver::{DriverResult, Fault},
    platform::files::cache::Entry,
};

functions! {
    struct Functions;
    fn nvrtcVersion(&mut c_int, &mut c_int) -> Status;
    fn nvrtcGetErrorString(Status) -> *const c_char;
    fn nvrtcGetNumSupportedArchs(&mut c_int) -> Status;
    fn nvrtcGetSupportedArchs(*mut c_int) -> Status;
    fn nvrtcCreateProgram(&mut Opaque, *const c_char, *const c_char, c_int, *const *const c_char, *const *const c_char) -> Status;
    fn nvrtcCompileProgram(Opaque, c_int, *const *const c_char) -> Status;
    fn nvrtcGetProgramLogSize(Opaque, &mut usize) -> Status;
    fn nvrtcGetProgramLog(Opaque, *mut u8) -> Status;
    fn nvrtcGetCUBINSize(Opaque, &mut usize) -> Status;
    fn nvrtcGetCUBIN(Opaque, *mut u8) -> Status;
    fn nvrtcGetPTXSize(Opaque, &mut usize) -> Status;
    fn nvrtcGetPTX(Opaque, *mut u8) -> Status;
    fn nvrtcDestroyProgram(&mut Opaque) -> Status;
}

impl Functions {
    fn check(&self, call: &str, status: Status) -> DriverResult<()> {
        if status == 0 {
            return Ok(());
        }
        // SAFETY: every status has a static string, even an unknown one.
        let name = unsafe { CStr::from_ptr((self.nvrtcGetErrorString)(status)) };
        Err(Fault::Failed(format!("{call} gave {}", name.to_string_lossy())))
    }
}

pub(super) struct Nvrtc {
    functions: Functions,
    version: Version,
    /// As in `sm_86`.
    architectures: Vec<u32>,
}

/// What kernels are compiled to.
#[derive(Clone, Copy)]
pub(super) struct Target {
    /// As in `sm_86`.
    pub architecture: u32,
    /// PTX is for a card that NVRTC does not know. The driver compiles the rest of the way.
    is_ptx: bool,
}

impl Loadable for Nvrtc {
    const COMPONENT: Component = Component::Nvrtc;

    fn load(path: &Path) -> Result<Self, String> {
        let functions = Functions::load(path)?;
        let mut major = 0;
        let mut minor = 0;
        let mut count = 0;
        let mut architectures = Vec::new();
        // SAFETY: these only write numbers, and the list has room for as many as NVRTC counted.
        let queried = (|| unsafe {
            call!(functions, nvrtcVersion(&mut major, &mut minor))?;
            call!(functions, nvrtcGetNumSupportedArchs(&mut count))?;
            architectures.resize(count.max(0) as usize, 0u32);
            call!(functions, nvrtcGetSupportedArchs(architectures.as_mut_ptr().cast()))
        })();
        queried.map_err(|fault| fault.to_string())?;
        Ok(Self {
            functions,
            version: Version { major: major as u32, minor: minor as u32 },
            architectures,
        })
    }

    fn path(&self) -> &Path {
        &self.functions.path
    }

    fn version(&self) -> Version {
        self.version
    }
}

impl Nvrtc {
    /// Machine code for a card, or why this NVRTC cannot make it.
    ///
    /// A cubin loads on any driver of at least its major version, which PTX would not, and runs on
    /// any card of its own major and at least its minor capability. Tegra chips share code with no other.
    pub fn cubin_target(&self, driver: Version, capability: Version) -> Result<Target, String> {
        const TEGRA: [u32; 6] = [53, 62, 72, 87, 101, 110];
        if self.version.major > driver.major {
            return Err(format!("too new for a driver with CUDA {driver}"));
        }
        let card = 10 * capability.major + capability.minor;
        let runs = |target: u32| {
            target >= 10 * capability.major
                && (target == card || !(TEGRA.contains(&target) || TEGRA.contains(&card)))
        };
        self.newest(capability, runs).map(|architecture| Target { architecture, is_ptx: false })
    }

    /// PTX runs on any later card, but loads only on a driver that is as new as its compiler.
    pub fn ptx_target(&self, driver: Version, capability: Version) -> Result<Target, String> {
        if self.version > driver {
            return Err(format!("too new for a driver with CUDA {driver}"));
        }
        self.newest(capability, |_| true).map(|architecture| Target { architecture, is_ptx: true })
    }

    /// The newest architecture that suits, and is no newer than the card.
    fn newest(&self, capability: Version, suits: impl Fn(u32) -> bool) -> Result<u32, String> {
        let card = 10 * capability.major + capability.minor;
        let older = self.architectures.iter().copied().filter(|&target| target <= card);
        let age = if older.clone().next().is_none() { "new" } else { "old" };
        let newest = older.filter(|&target| suits(target)).max();
        newest.ok_or_else(|| format!("too {age} for a card of compute capability {capability}"))
    }

    /// The cubin or the PTX, from the disk cache if it is there.
    pub fn compile(&self, source: &str, target: Target) -> DriverResult<Vec<u8>> {
        let kind = if target.is_ptx { "compute" } else { "sm" };
        let option = format!("--gpu-architecture={kind}_{}\0", target.architecture);
        let entry = Entry::new(
            "cubin",
            &[
                source.as_bytes(),
                option.as_bytes(),
                self.path().as_os_str().as_encoded_bytes(),
                self.version.to_string().as_bytes(),
            ],
        );
        if let Some(cubin) = entry.read() {
            return Ok(cubin);
        }
        let nvrtc = &self.functions;
        let mut program = Opaque::default();
        let source = CString::new(source).map_err(|error| Fault::Failed(error.to_string()))?;
        // SAFETY: the strings end in zeros and outlive the calls, and the program is destroyed last.
        let cubin = unsafe {
            call!(
                nvrtc,
                nvrtcCreateProgram(
                    &mut program,
                    source.as_ptr(),
                    c"kernel.cu".as_ptr(),
                    0,
                    ptr::null(),
                    ptr::null()
                )
            )?;
            let compiled = call!(nvrtc, nvrtcCompileProgram(program, 1, &option.as_ptr().cast()));
            let output = match compiled {
                Ok(()) if target.is_ptx => {
                    self.output(program, nvrtc.nvrtcGetPTXSize, nvrtc.nvrtcGetPTX)
                }
                Ok(()) => self.output(program, nvrtc.nvrtcGetCUBINSize, nvrtc.nvrtcGetCUBIN),
                Err(fault) => self
                    .output(program, nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog)
                    .and_then(|log| {
                        let log = String::from_utf8_lossy(&log);
                        Err(Fault::Failed(format!(
                            "{fault} (ANYGPU_DUMP=DIR keeps the source): {}",
                            log.trim_end_matches('\0')
                        )))
                    }),
            };
            call!(nvrtc, nvrtcDestroyProgram(&mut program)).and(output)?
        };
        if let Err(error) = entry.write(&cubin) {
            log::debug!(target: "anygpu::cuda", "cannot cache a cubin: {error}");
        }
        Ok(cubin)
    }

    /// # Safety
    ///
    /// The program is live, and `size` gives the length of what `get` writes.
    unsafe fn output(
        &self,
        program: Opaque,
        size: unsafe extern "C" fn(Opaque, &mut usize) -> Status,
        get: unsafe extern "C" fn(Opaque, *mut u8) -> Status,
    ) -> DriverResult<Vec<u8>> {
        let mut len = 0;
        // SAFETY: as the caller promises.
        unsafe {
            self.functions.check("asking for a program's output", size(program, &mut len))?;
            let mut bytes = vec![0; len];
            self.functions
                .check("fetching a program's output", get(program, bytes.as_mut_ptr()))
                .map(|()| bytes)
        }
    }
}
