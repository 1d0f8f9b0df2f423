//! Judges facts. A rule speaks only where there is a gap to explain, so a healthy machine hears none.

use super::{
    Finding, FindingKind as Kind, Severity, Vendor,
    facts::{DeviceFile, Facts, PciCard, Wsl},
    packages,
};
use crate::{
    Api, DeviceInfo, DeviceKind,
    backend::{Problem, ProblemKind},
};

/// What the system says, and what the APIs did.
pub(crate) struct Case<'a> {
    pub facts: &'a Facts,
    pub devices: &'a [DeviceInfo],
    pub problems: &'a [(Api, Problem)],
}

/// A finding, with what selection needs to know to quote it.
pub(crate) struct Diagnosis {
    pub finding: Finding,
    /// The sort of GPU that it keeps out of reach.
    pub hides: Option<DeviceKind>,
    /// The API that it is about, if only one.
    pub api: Option<Api>,
}

pub(crate) fn problem(
    kind: Kind,
    summary: impl Into<String>,
    advice: impl Into<String>,
    commands: Vec<String>,
) -> Diagnosis {
    Diagnosis {
        finding: Finding {
            kind,
            severity: Severity::Problem,
            summary: summary.into(),
            advice: advice.into(),
            commands,
        },
        hides: None,
        api: None,
    }
}

impl Diagnosis {
    pub(super) fn note_if(mut self, is_harmless: bool) -> Self {
        if is_harmless {
            self.finding.severity = Severity::Note;
        }
        self
    }

    pub(super) fn hiding(self, kind: DeviceKind) -> Self {
        Self { hides: (self.finding.severity == Severity::Problem).then_some(kind), ..self }
    }

    pub(super) fn about(self, api: Api) -> Self {
        Self { api: Some(api), ..self }
    }
}

fn commands<const N: usize>(commands: [&str; N]) -> Vec<String> {
    commands.map(String::from).into()
}

impl Case<'_> {
    /// Problems first, each explanation once.
    pub fn diagnose(&self) -> Vec<Diagnosis> {
        let mut diagnoses: Vec<Diagnosis> =
            self.switched_off().into_iter().chain(self.hosted()).collect();
        diagnoses.extend(self.without_uvm());
        let is_explained = !diagnoses.is_empty()
            || self.problems.iter().any(|(_, problem)| problem.kind == ProblemKind::FabricNotReady);
        diagnoses.extend(self.without_rocm().into_iter().chain(self.named_manifests()));
        diagnoses.extend(
            self.problems.iter().filter_map(|(api, problem)| self.api_problem(*api, problem)),
        );
        for card in &self.facts.cards {
            let routes = self.routes(card);
            let is_nvidia = card.vendor == Vendor::Nvidia;
            let is_rocms = card.is_accelerator && card.driver.as_deref() == Some("amdgpu");
            let has_all =
                routes.contains(&Api::Vulkan) || (card.is_accelerator && !routes.is_empty());
            if has_all || is_rocms || (is_nvidia && is_explained) {
                continue;
            }
            if !routes.is_empty() || (is_nvidia && self.lacks_nvrtc()) {
                diagnoses
                    .extend(self.without_vulkan(card).map(|diagnosis| diagnosis.note_if(true)));
                continue;
            }
            // An idle integrated GPU, or a server's cards for other jobs, are nothing to mend.
            let is_spare = self.gpus().any(|device| device.kind <= card.likely_kind());
            diagnoses.extend(
                self.out_of_reach(card)
                    .into_iter()
                    .map(|diagnosis| diagnosis.note_if(is_spare).hiding(card.likely_kind())),
            );
        }
        diagnoses.extend(self.variables(None).into_iter().map(|diagnosis| diagnosis.note_if(true)));
        diagnoses.extend(
            self.only_software(diagnoses.iter().any(|diagnosis| diagnosis.hides.is_some())),
        );
        diagnoses.sort_by_key(|diagnosis| diagnosis.finding.severity);
        let mut seen = std::collections::HashSet::new();
        diagnoses.retain(|diagnosis| seen.insert(diagnosis.finding.summary.clone()));
        diagnoses
    }

    pub(super) fn gpus(&self) -> impl Iterator<Item = &DeviceInfo> {
        self.devices.iter().filter(|device| device.kind.is_gpu())
    }

    /// By address, or by vendor for a device whose address is unknown here.
    fn routes(&self, card: &PciCard) -> Vec<Api> {
        let is_on_bus = |device: &DeviceInfo| {
            self.facts.cards.iter().any(|card| Some(&card.address) == device.pci_address.as_ref())
        };
        let is_this = |device: &&DeviceInfo| {
            device.pci_address.as_ref() == Some(&card.address)
                || (!is_on_bus(device)
                    && card.vendor.is_named_in(&format!("{} {}", device.name, device.driver)))
        };
        self.gpus().filter(is_this).flat_map(|device| device.routes.clone()).collect()
    }

    pub fn reaches(&self, card: &PciCard) -> bool {
        !self.routes(card).is_empty()
    }

    /// CUDA's driver sees a card, and only the compiler is wanting.
    pub(super) fn lacks_nvrtc(&self) -> bool {
        self.problems.iter().any(|(_, problem)| matches!(problem.kind, ProblemKind::NoNvrtc { .. }))
    }

    /// The menu in which a hosted notebook's hardware is chosen. Kaggle sets Colab's variable too.
    fn notebook_menu(&self) -> Option<&'static str> {
        let known = [
            ("KAGGLE_KERNEL_RUN_TYPE", "Settings > Accelerator"),
            ("COLAB_RELEASE_TAG", "Runtime > Change runtime type"),
        ];
        known.into_iter().find(|(name, _)| self.variable(name).is_some()).map(|(_, menu)| menu)
    }

    pub(super) fn variable(&self, name: &str) -> Option<&str> {
        self.facts.variables.get(name).map(String::as_str)
    }

    /// A card that is switched off may have left the bus, so this needs none.
    fn switched_off(&self) -> Option<Diagnosis> {
        let diagnosis = if self.gpus().any(|device| device.kind == DeviceKind::Discrete) {
            return None;
        } else if self.facts.bbswitch_is_off {
            let advice = "Start the program through Bumblebee, which switches the card on for it.";
            problem(
                Kind::DiscreteGpuOff,
                "bbswitch has powered the discrete GPU off",
                advice,
                commands(["optirun anygpu doctor"]),
            )
        } else if self.facts.prime_is_off {
            let advice = "Let programs use it on demand, then reboot.";
            problem(
                Kind::DiscreteGpuOff,
                "prime-select has switched the NVIDIA GPU off",
                advice,
                commands(["sudo prime-select on-demand", "sudo reboot"]),
            )
        } else {
            return None;
        };
        Some(diagnosis.hiding(DeviceKind::Discrete))
    }

    /// Places where the GPU, if any, is somebody else's to hand in.
    fn hosted(&self) -> Option<Diagnosis> {
        if self.gpus().next().is_some() || self.lacks_nvrtc() {
            return None;
        }
        if let Some(menu) = self.notebook_menu().filter(|_| self.facts.cards.is_empty()) {
            return Some(problem(
                Kind::NotebookWithoutGpu,
                "this notebook's runtime has no GPU",
                format!("Choose a GPU under {menu}, then run it again."),
                Vec::new(),
            ));
        }
        let was_meant_for_gpus =
            self.facts.cards.is_empty() && self.variable("NVIDIA_VISIBLE_DEVICES").is_some();
        match &self.facts.wsl {
            Some(Wsl { has_gpu_device: true }) => {
                let advice = "Install the GPU's driver on Windows, never inside WSL, and update WSL. NVIDIA cards then come through CUDA. Others need Mesa's Dozen driver, which Arch has as vulkan-dzn, and Debian and Ubuntu do not package.";
                Some(problem(
                    Kind::Wsl,
                    "WSL2 passes a GPU in, but no driver here reaches it",
                    advice,
                    commands(["wsl.exe --update"]),
                ))
            }
            Some(_) if !self.facts.in_container => Some(problem(
                Kind::Wsl,
                "WSL passes no GPU in: there is no /dev/dxg",
                "Install the GPU's driver on Windows. From there, update WSL and move to WSL2.",
                commands(["wsl.exe --update", "wsl.exe --set-version DISTRIBUTION 2"]),
            )),
            wsl => (self.facts.in_container && (wsl.is_some() || was_meant_for_gpus))
                .then(|| container_without_gpu(Vendor::Nvidia).note_if(true)),
        }
    }

    /// The causes for one card, from the kernel upwards. The first that applies hides the rest.
    fn out_of_reach(&self, card: &PciCard) -> Vec<Diagnosis> {
        let name = format!("the {} GPU at {}", card.vendor, card.address);
        let single = match card.driver.as_deref() {
            None => {
                let step = match card.vendor {
                    Vendor::Nvidia => "Install its driver, then reboot",
                    _ => "Load its driver",
                };
                let advice = format!(
                    "{step}. {}If it does not start, `sudo dmesg` says why.",
                    self.facts.distribution.caveat(card.vendor)
                );
                Some(problem(
                    Kind::NoKernelDriver,
                    format!("{name} has no kernel driver"),
                    advice,
                    self.facts.distribution.kernel_driver(card.vendor),
                ))
            }
            Some(driver) if driver.contains("vfio") || driver == "pci-stub" => Some(
                problem(
                    Kind::PassedThrough,
                    format!("{name} is reserved for virtual machines"),
                    "Use it from the virtual machine, or remove it from vfio-pci's ids.",
                    Vec::new(),
                )
                .note_if(true),
            ),
            // A container is often given only some of a host's cards.
            Some(_)
                if self.facts.in_container
                    && (card.device_files.is_empty()
                        || self.gpus().any(|device| card.vendor.is_named_in(&device.name))) =>
            {
                Some(container_without_gpu(card.vendor).note_if(self.gpus().next().is_some()))
            }
            Some(_) => card
                .device_files
                .iter()
                .find(|file| !file.is_usable)
                .map(|file| self.no_permission(file))
                .or_else(|| {
                    self.version_mismatch(
                        card.vendor == Vendor::Nvidia
                            && !self.gpus().any(|device| device.api == Api::Cuda),
                        false,
                    )
                }),
        };
        let mut diagnoses: Vec<_> = single.into_iter().collect();
        if diagnoses.is_empty() {
            diagnoses.extend(self.variables(Some(card)));
            diagnoses.extend(self.without_vulkan(card));
        }
        let is_hybrid = card.vendor == Vendor::Nvidia
            && !card.is_boot_display
            && self.gpus().any(|device| device.kind == DeviceKind::Integrated);
        if diagnoses.is_empty()
            && is_hybrid
            && self.variable("__NV_PRIME_RENDER_OFFLOAD") != Some("1")
        {
            let command =
                "__NV_PRIME_RENDER_OFFLOAD=1 __GLX_VENDOR_LIBRARY_NAME=nvidia anygpu doctor";
            diagnoses.push(problem(
                Kind::DiscreteGpuHidden,
                format!("{name} is not offered to this program"),
                "Ask for PRIME render offload when starting it.",
                commands([command]),
            ));
        }
        if diagnoses.is_empty() {
            let advice = "It may be too old for Vulkan, or its driver may have failed. The loader's log says which.";
            diagnoses.push(problem(
                Kind::Unexplained,
                format!("{name} has a driver, but no API lists it"),
                advice,
                commands(["VK_LOADER_DEBUG=error,warn anygpu devices"]),
            ));
        }
        diagnoses
    }

    pub(super) fn no_permission(&self, file: &DeviceFile) -> Diagnosis {
        let group = file.group.as_deref().filter(|&group| group != "root").unwrap_or("render");
        let (advice, command) = match self.facts.in_container {
            true => (
                "Start the container with the file's group.",
                format!(
                    "docker run {} --group-add $(stat -c %g {}) IMAGE",
                    match file.path.as_str() {
                        "/dev/nvidiactl" => "--gpus all",
                        "/dev/kfd" => "--device /dev/kfd --device /dev/dri",
                        _ => "--device /dev/dri",
                    },
                    file.path
                ),
            ),
            false => {
                ("Join its group, then log in again.", format!("sudo usermod -aG {group} $USER"))
            }
        };
        problem(
            Kind::NoPermission,
            format!("this user may not open {}", file.path),
            advice,
            vec![command],
        )
    }

    /// `is_reported` says that CUDA itself has complained of it.
    fn version_mismatch(&self, is_nvidia: bool, is_reported: bool) -> Option<Diagnosis> {
        let summary = match (&self.facts.nvidia_module_version, &self.facts.nvidia_library_version)
        {
            (Some(module), Some(library)) if is_nvidia && module != library => {
                format!("NVIDIA's kernel module is {module}, but its library is {library}")
            }
            _ if is_reported => {
                "NVIDIA's kernel module and library are of different versions".into()
            }
            _ => return None,
        };
        let advice = "This usually follows an upgrade, while the old module is still loaded. Reboot, and if it persists, reinstall the driver.";
        Some(problem(Kind::DriverVersionMismatch, summary, advice, commands(["sudo reboot"])))
    }

    fn without_vulkan(&self, card: &PciCard) -> Option<Diagnosis> {
        let facts = self.facts;
        let is_proprietary = card.driver.as_deref() == Some("nvidia");
        let is_vendors = |library: &str| match card.vendor {
            Vendor::Nvidia => library.contains(if is_proprietary { "_nvidia" } else { "nouveau" }),
            vendor => vendor.is_named_in(library.rsplit('/').next().unwrap_or(library)),
        };
        let manifests: Vec<_> =
            facts.manifests.iter().filter(|manifest| is_vendors(&manifest.library)).collect();
        let has_driver = manifests.iter().any(|manifest| manifest.library_exists);
        let install = || {
            facts.distribution.vulkan_driver(
                card.vendor,
                facts.nvidia_package_series.as_deref().filter(|_| is_proprietary),
            )
        };
        let diagnosis = if !has_driver
            && is_proprietary
            && facts.in_container
            && self.notebook_menu().is_none()
        {
            let advice = "Start it with that capability. CUDA works without it.";
            let command = "docker run --gpus all -e NVIDIA_DRIVER_CAPABILITIES=compute,utility,graphics IMAGE";
            problem(
                Kind::ContainerWithoutGraphics,
                "this container lacks NVIDIA's `graphics` capability, which Vulkan needs",
                advice,
                commands([command]),
            )
        } else if !facts.has_vulkan_loader {
            let commands = [
                facts.distribution.vulkan_loader(),
                if has_driver { Vec::new() } else { install() },
            ]
            .concat();
            problem(
                Kind::NoVulkanLoader,
                "the Vulkan loader, libvulkan.so.1, is not installed",
                "Install it, and the GPU's Vulkan driver.",
                commands,
            )
        } else if has_driver {
            return None;
        } else if let Some(manifest) = manifests.first() {
            problem(
                Kind::BrokenVulkanManifest,
                format!("{} names {}, which is missing", manifest.path, manifest.library),
                "Install the driver again.",
                packages::again(install()),
            )
        } else {
            problem(
                Kind::NoVulkanManifest,
                format!("no Vulkan driver for {} GPUs is installed", card.vendor),
                "Install it. The loader finds it by its manifest in /usr/share/vulkan/icd.d.",
                install(),
            )
        };
        Some(diagnosis.about(Api::Vulkan))
    }

    fn api_problem(&self, api: Api, Problem { kind, message, .. }: &Problem) -> Option<Diagnosis> {
        let diagnosis = match *kind {
            ProblemKind::Other => return None,
            ProblemKind::Crashed => problem(
                Kind::DriverCrashed,
                format!("{api}: {message}"),
                "Reinstall or remove that driver. Until then, name another API, and this one is never loaded.",
                packages::prefer(self.devices[0].api),
            ),
            ProblemKind::DriverMismatch => self.version_mismatch(true, true)?,
            ProblemKind::FabricNotReady => problem(
                Kind::FabricNotReady,
                "CUDA is not ready (error 802): the switches between the cards have not been set up",
                "On the host, install nvidia-fabricmanager in the driver's own version, and start it.",
                commands(["sudo systemctl enable --now nvidia-fabricmanager"]),
            )
            .hiding(DeviceKind::Discrete),
            ProblemKind::ForwardCompatibility => {
                let advice = "Take cuda-compat off the library path, or update the host's driver.";
                problem(
                    Kind::DriverVersionMismatch,
                    "CUDA's forward-compatibility library is in use, which this GPU does not support",
                    advice,
                    Vec::new(),
                )
            }
            ProblemKind::NoNvrtc { wanted, found_unsuitable } => {
                let kind = if found_unsuitable { Kind::UnsuitableNvrtc } else { Kind::NoNvrtc };
                let advice = format!(
                    "Install NVRTC {wanted}, with pip in an active virtual environment, or name its file or folder in ANYGPU_NVRTC."
                );
                let has_other_route =
                    self.gpus().any(|device| Vendor::Nvidia.is_named_in(&device.name));
                let diagnosis = problem(kind, message, advice, packages::nvrtc(wanted))
                    .note_if(has_other_route);
                if has_other_route { diagnosis } else { diagnosis.hiding(DeviceKind::Discrete) }
            }
        };
        Some(diagnosis.about(api))
    }

    fn only_software(&self, hides_a_gpu: bool) -> Option<Diagnosis> {
        self.devices
            .iter()
            .find(|device| device.kind == DeviceKind::Software && self.gpus().next().is_none())?;
        let advice = match hides_a_gpu {
            true => {
                "They are slower than the native CPU back end, which is used instead. The other findings say why the GPU is missing."
            }
            false => {
                "That is as expected without a GPU. They are slower than the native CPU back end, which is used instead."
            }
        };
        Some(
            problem(
                Kind::OnlySoftwareDrivers,
                "the only drivers that work are software ones, which run on the CPU",
                advice,
                Vec::new(),
            )
            .note_if(!hides_a_gpu),
        )
    }
}

fn container_without_gpu(vendor: Vendor) -> Diagnosis {
    let (advice, command) = match vendor {
        Vendor::Nvidia => (
            "Start it with the GPU. The host needs the NVIDIA Container Toolkit.",
            "docker run --gpus all -e NVIDIA_DRIVER_CAPABILITIES=compute,utility,graphics IMAGE",
        ),
        _ => ("Start it with the GPU's device files.", "docker run --device /dev/dri IMAGE"),
    };
    problem(
        Kind::ContainerWithoutGpu,
        format!("this container was not given the host's {vendor} GPU"),
        advice,
        commands([command]),
    )
}
