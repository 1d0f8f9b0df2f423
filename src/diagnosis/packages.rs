//! The commands that install each missing piece, by distribution.

use super::{Vendor, facts::Distribution};

impl Distribution {
    fn install(self, debian: &str, fedora: &str, arch: &str) -> Vec<String> {
        match self {
            Self::Ubuntu | Self::Debian => vec![format!("sudo apt install {debian}")],
            Self::Fedora => vec![format!("sudo dnf install {fedora}")],
            Self::Arch => vec![format!("sudo pacman -S {arch}")],
            Self::Other => Vec::new(),
        }
    }

    pub fn vulkan_loader(self) -> Vec<String> {
        self.install("libvulkan1", "vulkan-loader", "vulkan-icd-loader")
    }

    pub fn kernel_driver(self, vendor: Vendor) -> Vec<String> {
        match (vendor, self) {
            (Vendor::Nvidia, Self::Ubuntu) => vec!["sudo ubuntu-drivers install".into()],
            (Vendor::Nvidia, _) => self.install(
                "linux-headers-generic nvidia-driver",
                "akmod-nvidia xorg-x11-drv-nvidia-cuda",
                "nvidia-open",
            ),
            (Vendor::Amd, _) => vec!["sudo modprobe amdgpu".into()],
            (Vendor::Intel, _) => vec!["sudo modprobe -a i915 xe".into()],
        }
    }

    /// What to know before installing a vendor's kernel driver, with a space after it.
    pub fn caveat(self, vendor: Vendor) -> &'static str {
        match (vendor, self) {
            (Vendor::Nvidia, Self::Debian) => {
                "Enable Debian's contrib and non-free components first. "
            }
            (Vendor::Nvidia, Self::Fedora) => {
                "Enable RPM Fusion first. Cards older than Turing may need a legacy driver. "
            }
            (Vendor::Nvidia, Self::Arch) => {
                "Cards older than Turing need a legacy driver instead. "
            }
            _ => "",
        }
    }

    /// `nvidia_series` is present if NVIDIA's own kernel module is in use, which the libraries must match.
    pub fn vulkan_driver(self, vendor: Vendor, nvidia_series: Option<&str>) -> Vec<String> {
        match (vendor, nvidia_series) {
            (Vendor::Nvidia, Some(series)) if self == Self::Ubuntu => {
                vec![format!("sudo apt install libnvidia-gl-{series}")]
            }
            (Vendor::Nvidia, Some(_)) => {
                self.install("nvidia-vulkan-icd", "xorg-x11-drv-nvidia-libs", "nvidia-utils")
            }
            (Vendor::Nvidia, None) => {
                self.install("mesa-vulkan-drivers", "mesa-vulkan-drivers", "vulkan-nouveau")
            }
            (Vendor::Amd, _) => {
                self.install("mesa-vulkan-drivers", "mesa-vulkan-drivers", "vulkan-radeon")
            }
            (Vendor::Intel, _) => {
                self.install("mesa-vulkan-drivers", "mesa-vulkan-drivers", "vulkan-intel")
            }
        }
    }
}

/// An install command that also mends a package which is there already. pacman's always does.
pub(crate) fn again(install: Vec<String>) -> Vec<String> {
    let again = |command: String| {
        command
            .replace("apt install", "apt install --reinstall")
            .replace("dnf install", "dnf reinstall")
    };
    install.into_iter().map(again).collect()
}

/// NVIDIA's own wheel, which is found without settings. From CUDA 13 its name has no suffix.
pub(crate) fn nvrtc(major: u32) -> Vec<String> {
    vec![if major < 13 {
        format!("pip install nvidia-cuda-nvrtc-cu{major}")
    } else {
        format!("pip install \"nvidia-cuda-nvrtc=={major}.*\"")
    }]
}

/// Makes `auto` take an API.
pub(crate) fn prefer(api: crate::Api) -> Vec<String> {
    vec![if cfg!(windows) {
        format!("$env:ANYGPU_DEVICE = '{api}'")
    } else {
        format!("export ANYGPU_DEVICE={api}")
    }]
}
