//! Each situation, from a small made-up system tree through to the advice.

// PCI addresses are not legal file names on Windows.
#![cfg(unix)]

use std::{fs, path::Path};

use super::{
    Finding,
    FindingKind::{self, *},
    Severity,
    facts::System,
    rules::Case,
};
use crate::{
    Api, DeviceInfo, DeviceKind,
    backend::{Problem, ProblemKind},
};

const NVIDIA: &str = "0000:01:00.0";
const INTEL: &str = "0000:00:02.0";
const LOADER: &str = "usr/lib/libvulkan.so.1";
const NVIDIA_MANIFEST: &str = "usr/share/vulkan/icd.d/nvidia_icd.json";

struct Machine {
    root: tempfile::TempDir,
    variables: Vec<(&'static str, &'static str)>,
    devices: Vec<DeviceInfo>,
    problems: Vec<(Api, Problem)>,
}

impl Machine {
    /// Ubuntu, with the Vulkan loader and no GPU.
    fn new() -> Self {
        let machine = Self {
            root: tempfile::tempdir().unwrap(),
            variables: Vec::new(),
            devices: Vec::new(),
            problems: Vec::new(),
        };
        machine.file("etc/os-release", "ID=ubuntu\nID_LIKE=debian").file(LOADER, "").reaches(
            "CPU",
            DeviceKind::Cpu,
            &[Api::Cpu],
            "",
        )
    }

    fn file(self, path: &str, contents: &str) -> Self {
        let path = self.root.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, contents).unwrap();
        self
    }

    fn without(self, path: &str) -> Self {
        fs::remove_file(self.root.path().join(path)).unwrap();
        self
    }

    fn variable(mut self, name: &'static str, value: &'static str) -> Self {
        self.variables.push((name, value));
        self
    }

    fn card(self, address: &str, vendor: &str, driver: &str) -> Self {
        let folder = format!("sys/bus/pci/devices/{address}");
        let uevent = if driver.is_empty() { String::new() } else { format!("DRIVER={driver}\n") };
        self.file(&format!("{folder}/class"), "0x030000\n")
            .file(&format!("{folder}/vendor"), vendor)
            .file(&format!("{folder}/uevent"), &uevent)
    }

    fn manifest(self, path: &str, library: &str) -> Self {
        self.file(path, &format!(r#"{{"ICD": {{"library_path": "{library}"}}}}"#))
            .file(&format!("usr/lib/{library}"), "")
    }

    /// A card with all of its driver installed.
    fn nvidia(self) -> Self {
        let version = "NVRM version: NVIDIA UNIX x86_64 Kernel Module  550.54.14  Thu Feb 22\nGCC version:  gcc version 12.2.0";
        self.card(NVIDIA, "0x10de", "nvidia")
            .file("dev/nvidiactl", "")
            .file("dev/nvidia-uvm", "")
            .file("proc/driver/nvidia/version", version)
            .manifest(NVIDIA_MANIFEST, "libGLX_nvidia.so.0")
    }

    fn intel(self) -> Self {
        let folder = format!("sys/bus/pci/devices/{INTEL}");
        let machine = self
            .card(INTEL, "0x8086", "i915")
            .file(&format!("{folder}/boot_vga"), "1")
            .file(&format!("{folder}/drm/renderD128/dev"), "");
        machine
            .file("dev/dri/renderD128", "")
            .manifest("usr/share/vulkan/icd.d/intel_icd.json", "libvulkan_intel.so")
    }

    fn reaches(mut self, name: &str, kind: DeviceKind, routes: &[Api], address: &str) -> Self {
        let mut info =
            DeviceInfo::new(name, kind, routes[0], "", crate::Device::cpu().info().limits);
        (info.routes, info.pci_address) =
            (routes.into(), Some(address.to_owned()).filter(|address| !address.is_empty()));
        self.devices.insert(0, info);
        self
    }

    fn with_working_intel(self) -> Self {
        self.intel().reaches("Intel(R) UHD Graphics", DeviceKind::Integrated, &[Api::Vulkan], "")
    }

    fn with_working_nvidia(self, routes: &[Api]) -> Self {
        self.nvidia().reaches("NVIDIA RTX 3080", DeviceKind::Discrete, routes, NVIDIA)
    }

    fn with_lavapipe(self) -> Self {
        self.reaches("llvmpipe", DeviceKind::Software, &[Api::Vulkan], "")
    }

    fn cuda_says(mut self, kind: ProblemKind, message: &str) -> Self {
        self.problems.push((Api::Cuda, Problem::new(kind, message)));
        self
    }

    fn system(&self) -> System {
        let variables =
            self.variables.iter().map(|&(name, value)| (name.into(), value.into())).collect();
        let may_use = |path: &Path| fs::read(path).unwrap() != b"forbidden";
        System { root: self.root.path().into(), variables, may_use }
    }

    fn diagnoses(&self) -> Vec<super::Diagnosis> {
        Case { facts: &self.system().facts(), devices: &self.devices, problems: &self.problems }
            .diagnose()
    }

    fn findings(&self, severity: Severity) -> Vec<Finding> {
        self.diagnoses()
            .into_iter()
            .map(|diagnosis| diagnosis.finding)
            .filter(|finding| finding.severity == severity)
            .collect()
    }

    /// There is just this problem, and its text has these parts.
    #[track_caller]
    fn has(&self, kind: FindingKind, parts: &[&str]) {
        Self::is_only(&self.findings(Severity::Problem), kind, parts);
    }

    #[track_caller]
    fn notes(&self, kind: FindingKind, parts: &[&str]) {
        assert_eq!(self.findings(Severity::Problem), []);
        Self::is_only(&self.findings(Severity::Note), kind, parts);
    }

    #[track_caller]
    fn is_only(findings: &[Finding], kind: FindingKind, parts: &[&str]) {
        assert_eq!(
            findings.iter().map(|finding| finding.kind).collect::<Vec<_>>(),
            [kind],
            "{findings:#?}"
        );
        let text = [
            findings[0].summary.clone(),
            findings[0].advice.clone(),
            findings[0].commands.join("\n"),
        ]
        .join("\n");
        assert!(parts.iter().all(|part| text.contains(part)), "{parts:?} are not all in: {text}");
    }
}

#[test]
fn healthy_machines_get_no_finding() {
    for machine in [
        Machine::new(),
        Machine::new().without(LOADER).file(".dockerenv", "").variable("CUDA_VISIBLE_DEVICES", ""),
        Machine::new().card("0000:03:00.0", "0x1a03", "ast"),
        Machine::new()
            .with_working_intel()
            .variable("DRI_PRIME", "1")
            .file("etc/prime-discrete", "off"),
        Machine::new()
            .with_working_intel()
            .with_working_nvidia(&[Api::Cuda, Api::Vulkan])
            .with_lavapipe(),
        Machine::new().file("proc/sys/kernel/osrelease", "5.15-microsoft-standard-WSL2").reaches(
            "NVIDIA RTX",
            DeviceKind::Discrete,
            &[Api::Cuda],
            NVIDIA,
        ),
    ] {
        assert_eq!(
            machine.diagnoses().into_iter().map(|diagnosis| diagnosis.finding).collect::<Vec<_>>(),
            []
        );
    }
}

#[test]
fn spare_cards_are_only_notes() {
    let server = Machine::new().with_working_nvidia(&[Api::Cuda, Api::Vulkan]).card(
        "0000:02:00.0",
        "0x10de",
        "nvidia",
    );
    server
        .variable("CUDA_VISIBLE_DEVICES", "0")
        .notes(HiddenByVariable, &["CUDA_VISIBLE_DEVICES=0"]);
    Machine::new()
        .with_working_nvidia(&[Api::Vulkan])
        .card(INTEL, "0x8086", "")
        .notes(NoKernelDriver, &["Intel"]);
    Machine::new().card(NVIDIA, "0x10de", "vfio-pci").notes(PassedThrough, &[NVIDIA]);
}

#[test]
fn a_card_with_no_driver() {
    let bare = || Machine::new().card(NVIDIA, "0x10de", "");
    bare().has(NoKernelDriver, &[NVIDIA, "sudo ubuntu-drivers install"]);
    bare()
        .file("etc/os-release", "ID=fedora")
        .has(NoKernelDriver, &["RPM Fusion", "sudo dnf install akmod-nvidia"]);
}

#[test]
fn missing_parts_of_vulkan() {
    Machine::new().intel().without(LOADER).has(NoVulkanLoader, &["sudo apt install libvulkan1"]);
    Machine::new()
        .nvidia()
        .without(NVIDIA_MANIFEST)
        .has(NoVulkanManifest, &["sudo apt install libnvidia-gl-550"]);
    Machine::new().intel().without("usr/lib/libvulkan_intel.so").has(
        BrokenVulkanManifest,
        &["intel_icd.json", "libvulkan_intel.so", "--reinstall mesa-vulkan-drivers"],
    );
}

#[test]
fn only_software_drivers() {
    Machine::new().with_lavapipe().notes(OnlySoftwareDrivers, &["as expected"]);
    let kinds: Vec<_> = Machine::new()
        .with_lavapipe()
        .card(NVIDIA, "0x10de", "")
        .findings(Severity::Problem)
        .iter()
        .map(|finding| finding.kind)
        .collect();
    assert_eq!(kinds, [NoKernelDriver, OnlySoftwareDrivers]);
}

#[test]
fn hybrid_laptops() {
    let laptop = || Machine::new().with_working_intel();
    laptop()
        .card(NVIDIA, "0x10de", "")
        .file("proc/acpi/bbswitch", "0000:01:00.0 OFF\n")
        .has(DiscreteGpuOff, &["optirun"]);
    laptop()
        .file("etc/prime-discrete", "off\n")
        .file("usr/bin/prime-select", "")
        .has(DiscreteGpuOff, &["sudo prime-select on-demand"]);
    laptop().nvidia().has(DiscreteGpuHidden, &["__NV_PRIME_RENDER_OFFLOAD=1"]);
}

#[test]
fn auto_hears_only_of_a_better_gpu() {
    let diagnoses = Machine::new().with_working_intel().card(NVIDIA, "0x10de", "").diagnoses();
    let line = super::better_gpu(&diagnoses, DeviceKind::Integrated).unwrap();
    assert_eq!(
        line,
        "the NVIDIA GPU at 0000:01:00.0 has no kernel driver; try `sudo ubuntu-drivers install`"
    );
    assert_eq!(super::better_gpu(&diagnoses, DeviceKind::Discrete), None);
}

#[test]
fn no_permission_on_the_render_node() {
    Machine::new()
        .intel()
        .file("dev/dri/renderD128", "forbidden")
        .has(NoPermission, &["/dev/dri/renderD128", "sudo usermod -aG"]);
}

#[test]
fn containers() {
    Machine::new()
        .card(NVIDIA, "0x10de", "nvidia")
        .file(".dockerenv", "")
        .has(ContainerWithoutGpu, &["--gpus all"]);
    Machine::new()
        .intel()
        .without("dev/dri/renderD128")
        .file("run/.containerenv", "")
        .has(ContainerWithoutGpu, &["--device /dev/dri"]);
    let cuda_only = Machine::new()
        .with_working_nvidia(&[Api::Cuda])
        .without(NVIDIA_MANIFEST)
        .file(".dockerenv", "");
    cuda_only.notes(
        ContainerWithoutGraphics,
        &["`graphics`", "NVIDIA_DRIVER_CAPABILITIES=compute,utility,graphics"],
    );
}

#[test]
fn notebooks_without_a_gpu() {
    Machine::new()
        .variable("COLAB_RELEASE_TAG", "1")
        .has(NotebookWithoutGpu, &["Change runtime type"]);
    Machine::new()
        .variable("COLAB_RELEASE_TAG", "1")
        .variable("KAGGLE_KERNEL_RUN_TYPE", "Interactive")
        .has(NotebookWithoutGpu, &["Accelerator"]);
}

#[test]
fn wsl() {
    let wsl =
        || Machine::new().file("proc/sys/kernel/osrelease", "5.15.167.4-microsoft-standard-WSL2");
    wsl().has(Wsl, &["/dev/dxg", "on Windows"]);
    wsl().file("dev/dxg", "").has(Wsl, &["never inside WSL", "Dozen"]);
}

#[test]
fn module_and_library_of_different_versions() {
    let machine = Machine::new().nvidia().file("usr/lib/libcuda.so.560.35.03", "");
    std::os::unix::fs::symlink(
        "libcuda.so.560.35.03",
        machine.root.path().join("usr/lib/libcuda.so.1"),
    )
    .unwrap();
    machine
        .cuda_says(ProblemKind::DriverMismatch, "803")
        .has(DriverVersionMismatch, &["550.54.14", "560.35.03", "reboot"]);
}

#[test]
fn missing_or_unsuitable_nvrtc() {
    let headless = || Machine::new().nvidia().without(LOADER);
    headless()
        .cuda_says(ProblemKind::NoNvrtc { wanted: 13, found_unsuitable: false }, "none")
        .has(NoNvrtc, &["nvidia-cuda-nvrtc==13.*"]);
    let too_new = ProblemKind::NoNvrtc { wanted: 12, found_unsuitable: true };
    headless()
        .cuda_says(too_new, "13.0 is too new")
        .has(UnsuitableNvrtc, &["13.0 is too new", "pip install nvidia-cuda-nvrtc-cu12"]);
    Machine::new()
        .with_working_nvidia(&[Api::Vulkan])
        .cuda_says(too_new, "")
        .notes(UnsuitableNvrtc, &["cu12"]);
}

#[test]
fn variables_that_hide_devices() {
    for (name, value) in [
        ("CUDA_VISIBLE_DEVICES", ""),
        ("VK_DRIVER_FILES", "/lvp.json"),
        ("OCL_ICD_VENDORS", "/x"),
        ("WGPU_BACKEND", "gl"),
        ("DRI_PRIME", "0!"),
        ("MESA_VK_DEVICE_SELECT", "8086:3e9b!"),
    ] {
        Machine::new()
            .with_working_intel()
            .nvidia()
            .variable(name, value)
            .has(HiddenByVariable, &[&format!("{name}={value}")]);
    }
}

#[test]
fn a_named_manifest_is_judged_with_nothing_on_the_bus() {
    let broken =
        || Machine::new().manifest("opt/icd/gpu.json", "libgpu.so").without("usr/lib/libgpu.so");
    for (name, value) in
        [("VK_DRIVER_FILES", "/opt/icd/gpu.json"), ("VK_ICD_FILENAMES", "/opt/icd")]
    {
        broken()
            .variable(name, value)
            .has(BrokenVulkanManifest, &[name, "/opt/icd/gpu.json", "libgpu.so"]);
    }
    Machine::new()
        .variable("VK_DRIVER_FILES", "/typo.json")
        .notes(BrokenVulkanManifest, &["/typo.json"]);
}

#[test]
fn accelerators_and_their_device_files() {
    let accelerator = |vendor, driver| {
        Machine::new()
            .card(NVIDIA, vendor, driver)
            .file(&format!("sys/bus/pci/devices/{NVIDIA}/class"), "0x120000")
    };
    accelerator("0x1002", "").has(NoKernelDriver, &["AMD", NVIDIA]);
    accelerator("0x1002", "amdgpu").has(NoDeviceFile, &["/dev/kfd"]);
    accelerator("0x1002", "amdgpu").file("dev/kfd", "forbidden").has(NoPermission, &["/dev/kfd"]);
    Machine::new().file("dev/kfd", "").has(NoOpenClDriver, &["/dev/kfd", "ROCm"]);
    let working = accelerator("0x1002", "amdgpu").reaches(
        "AMD Instinct",
        DeviceKind::Discrete,
        &[Api::OpenCl],
        NVIDIA,
    );
    assert!(
        working.diagnoses().is_empty() && accelerator("0x8086", "intel_vpu").diagnoses().is_empty()
    );
}

#[test]
fn cuda_without_its_device_file_or_its_fabric() {
    let sandbox = Machine::new().file("dev/nvidiactl", "").file("usr/lib/libcuda.so.1", "");
    sandbox.has(NoDeviceFile, &["/dev/nvidia-uvm", "nvidia-modprobe"]);
    Machine::new()
        .nvidia()
        .cuda_says(ProblemKind::FabricNotReady, "")
        .has(FabricNotReady, &["802", "fabricmanager"]);
}

#[test]
fn only_a_plain_machine_rules_out_a_gpu() {
    let plain = || {
        Machine::new()
            .file("dev/null", "")
            .file("etc/OpenCL/vendors/pocl.icd", "libpocl.so.2\n")
            .manifest("usr/share/vulkan/icd.d/lvp_icd.json", "libvulkan_lvp.so")
            .manifest("usr/share/vulkan/icd.d/radeon_icd.json", "libvulkan_radeon.so")
            .manifest("usr/share/glvnd/egl_vendor.d/50_mesa.json", "libEGL_mesa.so.0")
    };
    let rules_out_gpu = |system: System| system.rules_out_gpu(&system.facts());
    assert!(rules_out_gpu(plain().system()));
    let doubtful = [
        plain().card(NVIDIA, "0x10de", ""),
        plain().file("dev/dri/renderD128", ""),
        plain().file("dev/dxg", ""),
        plain().file("dev/kfd", ""),
        plain().file("dev/nvidia0", ""),
        plain().without("dev/null"),
        plain().file("usr/lib/libcuda.so.1", ""),
        plain().file("proc/sys/kernel/osrelease", "5.15-microsoft-standard-WSL2"),
        plain().file("etc/OpenCL/vendors/remote.icd", "libremote.so"),
        plain().manifest(NVIDIA_MANIFEST, "libGLX_nvidia.so.0"),
        plain().manifest("usr/share/glvnd/egl_vendor.d/10_nvidia.json", "libEGL_nvidia.so.0"),
        plain().variable("VK_ADD_DRIVER_FILES", "driver.json"),
        plain().variable("POCL_DEVICES", "remote"),
        plain().variable("LD_LIBRARY_PATH", "/opt/lib").file("opt/lib/libOpenCL.so.1", ""),
    ];
    for (number, machine) in doubtful.iter().enumerate() {
        assert!(!rules_out_gpu(machine.system()), "machine {number}");
    }
}
