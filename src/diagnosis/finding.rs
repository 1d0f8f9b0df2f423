//! What a diagnosis finds. These types are also part of the JSON of `anygpu doctor --json`.

use serde::Serialize;

/// A maker of GPUs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Vendor {
    Nvidia,
    Amd,
    Intel,
}

impl Vendor {
    pub(crate) fn is_named_in(self, name: &str) -> bool {
        let words: &[&str] = match self {
            Self::Nvidia => &["nvidia", "geforce", "quadro", "tesla", "nouveau", "nvk"],
            Self::Amd => &["amd", "radeon", "gfx"],
            Self::Intel => &["intel"],
        };
        words.iter().any(|word| name.to_lowercase().contains(word))
    }
}

impl std::fmt::Display for Vendor {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(match self {
            Self::Nvidia => "NVIDIA",
            Self::Amd => "AMD",
            Self::Intel => "Intel",
        })
    }
}

/// One explanation, with its fix.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// Which situation this is.
    pub kind: FindingKind,
    /// Whether it needs attention.
    pub severity: Severity,
    /// What is the matter, in one line.
    pub summary: String,
    /// What to do about it.
    pub advice: String,
    /// Commands that do it, to be pasted in order.
    pub commands: Vec<String>,
}

/// Whether a finding needs attention.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Severity {
    /// A GPU is out of reach, or a route is broken.
    Problem,
    /// Nothing is broken, but this explains what is seen or could make it faster.
    Note,
}

/// The situations that the doctor recognises.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum FindingKind {
    /// A card has no kernel driver.
    NoKernelDriver,
    /// A card is reserved for virtual machines.
    PassedThrough,
    /// The Vulkan loader is not installed.
    NoVulkanLoader,
    /// No Vulkan manifest names the vendor's driver.
    NoVulkanManifest,
    /// A Vulkan manifest names a library that is not there.
    BrokenVulkanManifest,
    /// The only drivers are emulations on the CPU.
    OnlySoftwareDrivers,
    /// A hybrid laptop's discrete GPU is switched off.
    DiscreteGpuOff,
    /// A hybrid laptop's discrete GPU is on, but not offered to this program.
    DiscreteGpuHidden,
    /// This user may not open a card's device file.
    NoPermission,
    /// This is a container that was not given the GPU.
    ContainerWithoutGpu,
    /// This container lacks NVIDIA's `graphics` capability, which Vulkan needs.
    ContainerWithoutGraphics,
    /// This is a hosted notebook on a CPU runtime.
    NotebookWithoutGpu,
    /// This is WSL2, where GPUs come through Windows.
    Wsl,
    /// NVIDIA's kernel module and libraries are of different versions.
    DriverVersionMismatch,
    /// CUDA has no compiler.
    NoNvrtc,
    /// The NVRTC that is installed does not suit the driver or the card.
    UnsuitableNvrtc,
    /// An environment variable hides devices.
    HiddenByVariable,
    /// A driver hung or crashed while it was probed.
    DriverCrashed,
    /// A route failed its self-test.
    SelfTestFailed,
    /// A card is out of reach for none of the known reasons.
    Unexplained,
    /// A device file that CUDA or ROCm needs is not there.
    NoDeviceFile,
    /// AMD's GPU can compute, but no OpenCL driver reaches it.
    NoOpenClDriver,
    /// NVIDIA's fabric manager has not set up the switches between the cards.
    FabricNotReady,
}
