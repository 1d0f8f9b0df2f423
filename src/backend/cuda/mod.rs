//! NVIDIA GPUs through the driver API, NVRTC and cuBLAS, all found and loaded at run time.

mod api;
mod clock;
mod context;
mod cublas;
mod driver;
mod library;
mod locate;
mod nvrtc;
mod pinned;
mod search;

use std::{
    ffi::{CStr, c_int},
    sync::LazyLock,
};

use self::{
    api::{Attribute, Cuda, call},
    cublas::Cublas,
    driver::CudaDriver,
    locate::{Loadable, Locator, Version},
    nvrtc::Nvrtc,
};
use super::{
    Enumeration, Problem, ProblemKind, Route,
    gpu::{self, driver::DriverResult},
};
use crate::{Api, CudaLibrary, DeviceInfo, DeviceKind, Limits};

static DRIVER: LazyLock<Locator<Cuda>> = LazyLock::new(Locator::new);
static NVRTC: LazyLock<Locator<Nvrtc>> = LazyLock::new(Locator::new);
static CUBLAS: LazyLock<Locator<Cublas>> = LazyLock::new(Locator::new);

/// CUDA 13 dropped the cards before Turing.
fn newest_major(capability: Version) -> u32 {
    if capability < (Version { major: 7, minor: 5 }) { 12 } else { u32::MAX }
}

/// The first toolkit with code for Hopper and for Blackwell.
fn oldest_version(capability: Version) -> Version {
    match capability.major {
        10.. => Version { major: 12, minor: 8 },
        9 => Version { major: 11, minor: 11 },
        _ => Version { major: 11, minor: 0 },
    }
}

pub(crate) fn enumerate() -> Enumeration {
    match cards() {
        Err(problem) => Enumeration { routes: Vec::new(), problems: vec![problem] },
        Ok(cards) => cards.into_iter().fold(Enumeration::default(), |mut found, card| {
            match card.map_err(|fault| Problem::other(fault.to_string())).and_then(Card::route) {
                Ok(route) => found.routes.push(route.into()),
                Err(problem) => found.problems.push(problem),
            }
            found
        }),
    }
}

/// What was found of each library, or where it was looked for. This loads cuBLAS.
pub(crate) fn libraries() -> Vec<CudaLibrary> {
    match cards().ok().and_then(|cards| cards.into_iter().flatten().next()) {
        Some(card) => drop(card.cublas()),
        None => drop((NVRTC.find(|_| Ok(())), CUBLAS.find(|_| Ok(())))),
    }
    vec![DRIVER.report(), NVRTC.report(), CUBLAS.report()]
}

fn cards() -> Result<Vec<DriverResult<Card>>, Problem> {
    let absent = |rejected: Vec<String>| {
        Problem::other(
            rejected
                .into_iter()
                .next()
                .unwrap_or_else(|| "NVIDIA's driver library was not found".into()),
        )
    };
    let (cuda, ()) = DRIVER.find(|_| Ok(())).map_err(absent)?;
    // SAFETY: this is the first call, and its flags must be 0.
    let status = unsafe { (cuda.cuInit)(0) };
    let kind = match status {
        api::SYSTEM_NOT_READY => ProblemKind::FabricNotReady,
        api::SYSTEM_DRIVER_MISMATCH => ProblemKind::DriverMismatch,
        api::COMPAT_NOT_SUPPORTED_ON_DEVICE => ProblemKind::ForwardCompatibility,
        _ => ProblemKind::Other,
    };
    let mut count = 0;
    // SAFETY: this only writes the number.
    let counted = cuda
        .check("cuInit", status)
        .and_then(|()| unsafe { call!(cuda, cuDeviceGetCount(&mut count)) });
    counted.map_err(|fault| Problem::new(kind, fault.to_string()))?;
    Ok((0..count).map(|ordinal| Card::new(cuda, ordinal)).collect())
}

#[derive(Clone, Copy)]
struct Card {
    cuda: &'static Cuda,
    device: c_int,
    capability: Version,
}

impl Card {
    fn new(cuda: &'static Cuda, ordinal: c_int) -> DriverResult<Self> {
        let mut card = Self { cuda, device: 0, capability: Version { major: 0, minor: 0 } };
        // SAFETY: this only writes the number.
        unsafe { call!(cuda, cuDeviceGet(&mut card.device, ordinal)) }?;
        card.capability = Version {
            major: card.attribute(Attribute::ComputeCapabilityMajor)?,
            minor: card.attribute(Attribute::ComputeCapabilityMinor)?,
        };
        Ok(card)
    }

    fn attribute(self, attribute: Attribute) -> DriverResult<u32> {
        let mut value = 0;
        // SAFETY: this only writes the number.
        unsafe { call!(self.cuda, cuDeviceGetAttribute(&mut value, attribute, self.device)) }
            .map(|()| value as u32)
    }

    fn describe(self) -> DriverResult<(DeviceInfo, [u8; 16])> {
        use Attribute::*;
        let mut name = [0; 256];
        let mut address = [0; 32];
        let mut uuid = [0; 16];
        let mut memory = 0;
        // SAFETY: each call is told the size of what it writes to.
        unsafe {
            call!(self.cuda, cuDeviceGetName(name.as_mut_ptr(), name.len() as c_int, self.device))?;
            call!(self.cuda, cuDeviceGetUuid_v2(&mut uuid, self.device))?;
            call!(self.cuda, cuDeviceTotalMem_v2(&mut memory, self.device))?;
        }
        // SAFETY: as above. A GPU that is part of its processor may have no address.
        let has_address = unsafe {
            call!(
                self.cuda,
                cuDeviceGetPCIBusId(address.as_mut_ptr(), address.len() as c_int, self.device)
            )
        }
        .is_ok();
        let text = |bytes: &[u8]| {
            CStr::from_bytes_until_nul(bytes).unwrap_or_default().to_string_lossy().into_owned()
        };
        let limits = Limits {
            max_buffer_bytes: memory as u64 / 256 * 256,
            max_binding_bytes: Limits::ADDRESSABLE_BYTES,
            max_uniform_bytes: 64 << 10,
            max_bindings: 64,
            max_workgroups: [
                self.attribute(MaxGridDimX)?,
                self.attribute(MaxGridDimY)?,
                self.attribute(MaxGridDimZ)?,
            ],
            max_workgroup_size: [
                self.attribute(MaxBlockDimX)?,
                self.attribute(MaxBlockDimY)?,
                self.attribute(MaxBlockDimZ)?,
            ],
            max_workgroup_invocations: self.attribute(MaxThreadsPerBlock)?,
            max_workgroup_bytes: self.attribute(MaxSharedMemoryPerBlock)?,
        };
        let kind = if self.attribute(Integrated)? == 0 {
            DeviceKind::Discrete
        } else {
            DeviceKind::Integrated
        };
        let driver =
            format!("CUDA {}, compute capability {}", self.cuda.version(), self.capability);
        let mut info = DeviceInfo::new(&text(&name), kind, Api::Cuda, &driver, limits);
        info.memory_bytes = Some(memory as u64);
        info.pci_address = has_address.then(|| text(&address).to_lowercase());
        Ok((info, uuid))
    }

    /// A card that nothing can compile for is no route. Other APIs may still reach it.
    fn route(self) -> Result<Route, Problem> {
        let (info, uuid) = self.describe().map_err(|fault| Problem::other(fault.to_string()))?;
        let driver = self.cuda.version();
        let for_cubins = NVRTC.find(|nvrtc| nvrtc.cubin_target(driver, self.capability));
        let found =
            for_cubins.or_else(|_| NVRTC.find(|nvrtc| nvrtc.ptx_target(driver, self.capability)));
        let (nvrtc, target) = found.map_err(|rejected| {
            let why = if rejected.is_empty() { "none was found".into() } else { rejected.join("; ") };
            let message = format!("there is no usable NVRTC for {}: {why}", info.name);
            log::info!(target: "anygpu::cuda", "{message}; the card can only be reached through wgpu or OpenCL");
            let wanted = driver.major.min(newest_major(self.capability));
            let kind = ProblemKind::NoNvrtc { wanted, found_unsuitable: !rejected.is_empty() };
            Problem { kind, message, pci_address: info.pci_address.clone() }
        })?;
        let name = info.name.clone();
        let mut route = gpu::route(info, move || CudaDriver::open(self, &name, nvrtc, target));
        route.uuid = Some(uuid);
        Ok(route)
    }

    fn cublas(self) -> Option<&'static Cublas> {
        let found = CUBLAS.find(|cublas| cublas.suits(self.cuda.version(), self.capability)).inspect_err(|rejected| {
            let level = if rejected.is_empty() { log::Level::Info } else { log::Level::Warn };
            log::log!(target: "anygpu::cuda", level, "matmul uses anygpu's own kernel, since no usable cuBLAS was found. {}", rejected.join("; "));
        });
        found.ok().map(|(cublas, ())| cublas)
    }
}
