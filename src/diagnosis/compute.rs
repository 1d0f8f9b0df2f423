//! Judges the device files that CUDA and ROCm need. A sandbox may have those, and no PCI bus.

use super::{Case, Diagnosis, FindingKind as Kind, Vendor, problem};
use crate::{Api, DeviceKind};

impl Case<'_> {
    pub(super) fn without_uvm(&self) -> Option<Diagnosis> {
        let has_cuda =
            self.gpus().any(|device| device.routes.contains(&Api::Cuda)) || self.lacks_nvrtc();
        if !self.facts.has_nvidia_control
            || self.facts.has_nvidia_uvm
            || has_cuda
            || !self.facts.has_cuda_library
        {
            return None;
        }
        let (advice, command) = match self.facts.in_container {
            true => (
                "Start the container with it.",
                "docker run --gpus all --device /dev/nvidia-uvm IMAGE",
            ),
            false => ("Load its module, and create the file.", "sudo nvidia-modprobe -u -c=0"),
        };
        let diagnosis = problem(
            Kind::NoDeviceFile,
            "there is no /dev/nvidia-uvm, which CUDA needs",
            advice,
            vec![command.into()],
        );
        Some(
            diagnosis
                .note_if(self.has_gpu_of(Vendor::Nvidia))
                .hiding(DeviceKind::Discrete)
                .about(Api::Cuda),
        )
    }

    /// For AMD's accelerators, and for a GPU of which only `/dev/kfd` tells.
    pub(super) fn without_rocm(&self) -> Option<Diagnosis> {
        let cards = &self.facts.cards;
        let file = &self.facts.amd_compute_file;
        let has_accelerator = cards.iter().any(|card| {
            card.vendor == Vendor::Amd
                && card.is_accelerator
                && card.driver.as_deref() == Some("amdgpu")
        });
        if self.has_gpu_of(Vendor::Amd)
            || !(has_accelerator || (cards.is_empty() && file.is_some()))
        {
            return None;
        }
        let diagnosis = match file {
            None => {
                let advice = "In a container, start it with the file. Elsewhere, `sudo dmesg` says why amdgpu made none.";
                let command = "docker run --device /dev/kfd --device /dev/dri IMAGE";
                problem(
                    Kind::NoDeviceFile,
                    "there is no /dev/kfd, which AMD's accelerators need",
                    advice,
                    vec![command.into()],
                )
            }
            Some(file) if !file.is_usable => self.no_permission(file),
            Some(_) => problem(
                Kind::NoOpenClDriver,
                "/dev/kfd shows an AMD GPU, but no driver here reaches it",
                "Install ROCm's OpenCL runtime: rocm-opencl-icd on Debian and Ubuntu, rocm-opencl on Fedora, rocm-opencl-runtime on Arch.",
                Vec::new(),
            ),
        };
        Some(diagnosis.note_if(self.gpus().next().is_some()).hiding(DeviceKind::Discrete))
    }

    fn has_gpu_of(&self, vendor: Vendor) -> bool {
        self.gpus().any(|device| vendor.is_named_in(&format!("{} {}", device.name, device.driver)))
    }
}
