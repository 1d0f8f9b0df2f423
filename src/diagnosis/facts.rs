//! Reads what the system says about its GPUs. It draws no conclusion, loads no driver and writes nothing.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use super::Vendor;
use crate::{
    DeviceKind,
    platform::{files, variables},
};

/// A machine's files and variables, real or made up.
pub(crate) struct System {
    pub root: PathBuf,
    pub variables: BTreeMap<String, String>,
    /// Whether this user may read and write a file.
    pub may_use: fn(&Path) -> bool,
}

pub(crate) struct Facts {
    pub variables: BTreeMap<String, String>,
    pub cards: Vec<PciCard>,
    pub distribution: Distribution,
    pub has_vulkan_loader: bool,
    pub manifests: Vec<Manifest>,
    /// Those that variables give the loader.
    pub named_manifests: Vec<NamedManifest>,
    pub has_cuda_library: bool,
    pub has_nvidia_control: bool,
    /// CUDA needs `/dev/nvidia-uvm`, which a module of its own provides.
    pub has_nvidia_uvm: bool,
    /// `/dev/kfd`, through which ROCm reaches AMD's GPUs.
    pub amd_compute_file: Option<DeviceFile>,
    pub in_container: bool,
    pub wsl: Option<Wsl>,
    pub nvidia_module_version: Option<String>,
    /// As in Ubuntu's package names: `550` or `550-server`.
    pub nvidia_package_series: Option<String>,
    pub nvidia_library_version: Option<String>,
    /// `prime-select intel` is in force.
    pub prime_is_off: bool,
    pub bbswitch_is_off: bool,
}

pub(crate) struct PciCard {
    pub address: String,
    pub vendor: Vendor,
    pub driver: Option<String>,
    /// The firmware's display, which on a hybrid laptop is the integrated GPU.
    pub is_boot_display: bool,
    /// It has no graphics, so no Vulkan is to be expected.
    pub is_accelerator: bool,
    pub device_files: Vec<DeviceFile>,
}

impl PciCard {
    /// The bus does not say, so this goes by where such GPUs usually are.
    pub fn likely_kind(&self) -> DeviceKind {
        match self.vendor {
            Vendor::Intel if self.address.contains(":00:") => DeviceKind::Integrated,
            Vendor::Amd if self.is_boot_display => DeviceKind::Integrated,
            _ => DeviceKind::Discrete,
        }
    }
}

pub(crate) struct DeviceFile {
    pub path: String,
    pub is_usable: bool,
    pub group: Option<String>,
}

/// A Vulkan driver's entry in the loader's list.
pub(crate) struct Manifest {
    pub path: String,
    pub library: String,
    pub library_exists: bool,
}

pub(crate) struct NamedManifest {
    pub variable: &'static str,
    pub path: String,
    /// `None` if there is no such manifest.
    pub found: Option<Manifest>,
}

pub(crate) struct Wsl {
    /// Windows passes GPUs in through `/dev/dxg`.
    pub has_gpu_device: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Distribution {
    Ubuntu,
    Debian,
    Fedora,
    Arch,
    Other,
}

impl System {
    pub fn this_machine() -> Self {
        Self { root: "/".into(), variables: variables::all().collect(), may_use: files::may_use }
    }

    fn path(&self, path: &str) -> PathBuf {
        self.root.join(path.trim_start_matches('/'))
    }

    pub(super) fn read(&self, path: &str) -> String {
        files::read_to_string(self.path(path)).unwrap_or_default().trim().to_owned()
    }

    fn exists(&self, path: &str) -> bool {
        self.path(path).exists()
    }

    pub(super) fn list(&self, folder: &str) -> Vec<String> {
        let mut names: Vec<_> = files::list(&self.path(folder))
            .filter_map(|path| Some(path.file_name()?.to_str()?.to_owned()))
            .collect();
        names.sort();
        names
    }

    pub(super) fn variable_list(&self, name: &str) -> impl Iterator<Item = String> {
        self.variables
            .get(name)
            .into_iter()
            .flat_map(|value| value.split(':'))
            .filter(|entry| !entry.is_empty())
            .map(String::from)
    }

    pub fn facts(&self) -> Facts {
        let folders = self.library_folders();
        let version = |word: &str| {
            word.contains('.') && word.split('.').all(|part| part.parse::<u32>().is_ok())
        };
        let cuda =
            self.find_library(&folders, "libcuda.so.1").and_then(|path| path.canonicalize().ok());
        let module = self
            .read("/proc/driver/nvidia/version")
            .split_whitespace()
            .find(|word| version(word))
            .map(String::from);
        Facts {
            variables: self.variables.clone(),
            cards: self
                .list("/sys/bus/pci/devices")
                .into_iter()
                .filter_map(|address| self.card(address))
                .collect(),
            distribution: self.distribution(),
            has_vulkan_loader: self.find_library(&folders, "libvulkan.so.1").is_some(),
            manifests: self.manifests(&folders),
            named_manifests: self.named_manifests(&folders),
            has_cuda_library: cuda.is_some(),
            has_nvidia_control: self.exists("/dev/nvidiactl"),
            has_nvidia_uvm: self.exists("/dev/nvidia-uvm"),
            amd_compute_file: self.device_file("/dev/kfd".into()),
            in_container: self.exists("/.dockerenv")
                || self.exists("/run/.containerenv")
                || ["container", "KUBERNETES_SERVICE_HOST"]
                    .iter()
                    .any(|name| self.variables.contains_key(*name)),
            wsl: self
                .read("/proc/sys/kernel/osrelease")
                .to_lowercase()
                .contains("microsoft")
                .then(|| Wsl { has_gpu_device: self.exists("/dev/dxg") }),
            nvidia_package_series: module
                .as_ref()
                .and_then(|version| version.split('.').next())
                .map(|series| {
                    let is_server = self
                        .exists(&format!("/usr/share/doc/nvidia-kernel-common-{series}-server"));
                    format!("{series}{}", if is_server { "-server" } else { "" })
                }),
            nvidia_module_version: module,
            nvidia_library_version: cuda.and_then(|path| {
                Some(
                    path.file_name()?
                        .to_str()?
                        .strip_prefix("libcuda.so.")
                        .filter(|rest| version(rest))?
                        .to_owned(),
                )
            }),
            prime_is_off: self.read("/etc/prime-discrete") == "off"
                && self.exists("/usr/bin/prime-select"),
            bbswitch_is_off: self.read("/proc/acpi/bbswitch").ends_with("OFF"),
        }
    }

    /// A server's management chip and a virtual machine's display are not GPUs to compute on.
    fn card(&self, address: String) -> Option<PciCard> {
        let folder = format!("/sys/bus/pci/devices/{address}");
        let value = |name: &str| self.read(&format!("{folder}/{name}"));
        let is_accelerator = value("class").starts_with("0x12");
        let vendor = match (is_accelerator || value("class").starts_with("0x03"))
            .then(|| value("vendor"))?
            .as_str()
        {
            "0x10de" => Vendor::Nvidia,
            "0x1002" => Vendor::Amd,
            // Intel's accelerators are neural processors.
            "0x8086" if !is_accelerator => Vendor::Intel,
            _ => return None,
        };
        let driver =
            value("uevent").lines().find_map(|line| line.strip_prefix("DRIVER=")).map(String::from);
        let paths: Vec<_> = match driver.as_deref() {
            Some("nvidia") => vec!["/dev/nvidiactl".into()],
            _ => self
                .list(&format!("{folder}/drm"))
                .iter()
                .filter(|name| name.starts_with("renderD"))
                .map(|name| format!("/dev/dri/{name}"))
                .collect(),
        };
        let device_files = paths.into_iter().filter_map(|path| self.device_file(path)).collect();
        Some(PciCard {
            is_boot_display: value("boot_vga") == "1",
            is_accelerator,
            address,
            vendor,
            driver,
            device_files,
        })
    }

    fn device_file(&self, path: String) -> Option<DeviceFile> {
        self.exists(&path).then(|| DeviceFile {
            is_usable: (self.may_use)(&self.path(&path)),
            group: self.group(&path),
            path,
        })
    }

    fn group(&self, path: &str) -> Option<String> {
        let id = files::group_id(&files::metadata(self.path(path)).ok()?)?.to_string();
        let names = self.read("/etc/group");
        Some(
            names
                .lines()
                .find(|line| line.split(':').nth(2) == Some(&id))
                .and_then(|line| line.split(':').next())
                .unwrap_or(&id)
                .to_owned(),
        )
    }

    fn distribution(&self) -> Distribution {
        let release = self.read("/etc/os-release");
        let ids: String = release
            .lines()
            .filter(|line| line.starts_with("ID=") || line.starts_with("ID_LIKE="))
            .collect();
        let known = [
            ("ubuntu", Distribution::Ubuntu),
            ("debian", Distribution::Debian),
            ("fedora", Distribution::Fedora),
            ("arch", Distribution::Arch),
        ];
        known
            .into_iter()
            .find(|(id, _)| ids.contains(id))
            .map_or(Distribution::Other, |(_, distribution)| distribution)
    }

    fn library_folders(&self) -> Vec<String> {
        let configured = self
            .list("/etc/ld.so.conf.d")
            .into_iter()
            .map(|file| self.read(&format!("/etc/ld.so.conf.d/{file}")))
            .collect::<Vec<_>>()
            .join("\n");
        let standard = [
            &format!("/usr/lib/{}-linux-gnu", std::env::consts::ARCH),
            "/usr/lib64",
            "/usr/lib",
            "/run/opengl-driver/lib",
        ]
        .map(String::from);
        self.variable_list("LD_LIBRARY_PATH")
            .chain(configured.lines().filter(|line| line.starts_with('/')).map(String::from))
            .chain(standard)
            .collect()
    }

    fn find_library(&self, folders: &[String], name: &str) -> Option<PathBuf> {
        folders.iter().map(|folder| self.path(folder).join(name)).find(|path| path.exists())
    }

    /// Those that the loader would find if no variable replaced its search.
    fn manifests(&self, library_folders: &[String]) -> Vec<Manifest> {
        let mut bases: Vec<_> = ["/etc/xdg", "/etc", "/usr/local/share", "/usr/share"]
            .map(String::from)
            .into_iter()
            .chain(
                ["XDG_CONFIG_HOME", "XDG_CONFIG_DIRS", "XDG_DATA_HOME", "XDG_DATA_DIRS"]
                    .iter()
                    .flat_map(|name| self.variable_list(name)),
            )
            .chain(
                self.variable_list("HOME")
                    .flat_map(|home| [format!("{home}/.config"), format!("{home}/.local/share")]),
            )
            .collect();
        bases.sort();
        bases.dedup();
        let folders =
            bases.iter().map(|base| format!("{}/vulkan/icd.d", base.trim_end_matches('/')));
        let paths = folders.flat_map(|folder| self.files_in(&folder));
        paths.filter_map(|path| self.manifest(path, library_folders)).collect()
    }

    pub(super) fn files_in(&self, folder: &str) -> Vec<String> {
        self.list(folder).iter().map(|name| format!("{folder}/{name}")).collect()
    }

    /// An entry is a manifest, a folder of them, or a bare name that the loader looks for itself.
    fn named_manifests(&self, library_folders: &[String]) -> Vec<NamedManifest> {
        let mut all = Vec::new();
        for variable in ["VK_DRIVER_FILES", "VK_ICD_FILENAMES", "VK_ADD_DRIVER_FILES"] {
            for entry in self.variable_list(variable).filter(|entry| entry.starts_with('/')) {
                let mut paths = self.files_in(&entry);
                paths.retain(|path| path.ends_with(".json"));
                for path in if paths.is_empty() { vec![entry] } else { paths } {
                    all.push(NamedManifest {
                        variable,
                        found: self.manifest(path.clone(), library_folders),
                        path,
                    });
                }
            }
        }
        all
    }

    pub(super) fn manifest(&self, path: String, library_folders: &[String]) -> Option<Manifest> {
        let json: serde_json::Value = serde_json::from_str(&self.read(&path)).ok()?;
        let (library, (folder, _)) =
            (json["ICD"]["library_path"].as_str()?.to_owned(), path.rsplit_once('/')?);
        let library_exists = match library.find('/') {
            Some(0) => self.exists(&library),
            Some(_) => self.exists(&format!("{folder}/{library}")),
            None => self.find_library(library_folders, &library).is_some(),
        };
        Some(Manifest { path, library, library_exists })
    }
}
