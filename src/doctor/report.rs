//! What the doctor reports. These types are also the JSON of `anygpu doctor --json`.

use serde::{Deserialize, Serialize};

use crate::{Api, CudaLibrary, DeviceKind, Finding, Limits, Vendor};

/// The GPUs in a machine, those that each API reaches, and an explanation of every gap.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// Every device that some API reaches, best first.
    pub devices: Vec<DeviceReport>,
    /// What [`Device::auto`](crate::Device::auto) takes.
    pub auto: AutoChoice,
    /// The GPUs on the PCI bus. Only Linux shows them.
    pub cards: Vec<Card>,
    /// The APIs, platforms and devices that were of no use.
    pub unavailable: Vec<Unavailable>,
    /// NVIDIA's libraries, found or not.
    pub cuda_libraries: Vec<CudaLibrary>,
    /// Problems first, then notes.
    pub findings: Vec<Finding>,
}

/// A device and its routes.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct DeviceReport {
    /// The name that its best route gives.
    pub name: String,
    /// Its sort, which decides its rank.
    pub kind: DeviceKind,
    /// Where an API tells.
    pub pci_address: Option<String>,
    /// Total memory, where an API tells.
    pub memory_bytes: Option<u64>,
    /// Free memory, where a route was tested and its API tells.
    pub free_bytes: Option<u64>,
    /// As [`DeviceInfo::hidden`](crate::DeviceInfo::hidden). A hidden card is not tested.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hidden: Option<String>,
    /// Best first.
    pub routes: Vec<RouteReport>,
}

/// One way to a device.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct RouteReport {
    /// The API.
    pub api: Api,
    /// The driver's name and version.
    pub driver: String,
    /// A reason for care.
    pub caveat: Option<String>,
    /// The sizes that it accepts.
    pub limits: Limits,
    /// Present in the command's report. [`diagnose`](crate::diagnose) opens no device.
    pub self_test: Option<SelfTest>,
}

/// The outcome of a small matmul, checked against an f64 reference.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SelfTest {
    /// Whether it ran and was right.
    pub passed: bool,
    /// Its speed, if it passed.
    pub gflops: Option<f64>,
    /// What went wrong, if it did not.
    pub error: Option<String>,
}

/// The device that is taken when none is asked for.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct AutoChoice {
    /// The device's name.
    pub name: String,
    /// The route to it.
    pub api: Api,
    /// Why that one.
    pub reason: String,
}

/// A GPU on the PCI bus.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Card {
    /// As in `0000:01:00.0`.
    pub pci_address: String,
    /// Who made it.
    pub vendor: Vendor,
    /// The kernel driver that is bound to it.
    pub kernel_driver: Option<String>,
    /// Whether any API reaches it.
    pub reached: bool,
}

/// Why an API, or a part of it, gave no device.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Unavailable {
    /// The API.
    pub api: Api,
    /// What it said.
    pub reason: String,
}
