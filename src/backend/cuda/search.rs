//! Where NVIDIA's libraries may be. Only known places are listed, and never the working directory.

use std::{
    ffi::OsString,
    path::{Path, PathBuf},
};

use crate::platform::{files, variables};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Component {
    Driver,
    Nvrtc,
    Cublas,
}

/// The major versions whose libraries have the functions that we call, newest first.
const MAJORS: [u32; 4] = [14, 13, 12, 11];

impl Component {
    pub fn name(self) -> &'static str {
        match self {
            Self::Driver => "CUDA driver",
            Self::Nvrtc => "NVRTC",
            Self::Cublas => "cuBLAS",
        }
    }

    /// The variable that names a file or a folder to use in place of the search.
    pub fn variable(self) -> Option<&'static str> {
        match self {
            Self::Driver => None,
            Self::Nvrtc => Some("ANYGPU_NVRTC"),
            Self::Cublas => Some("ANYGPU_CUBLAS"),
        }
    }

    /// Versioned names only: the unversioned link is often absent, and in a toolkit it may be a stub.
    fn file_names(self, windows: bool) -> Vec<String> {
        let each = |name: fn(u32) -> String| MAJORS.map(name).into();
        match (self, windows) {
            (Self::Driver, false) => vec!["libcuda.so.1".into()],
            (Self::Driver, true) => vec!["nvcuda.dll".into()],
            (Self::Nvrtc, false) => {
                each(|major| format!("libnvrtc.so.{major}{}", if major == 11 { ".2" } else { "" }))
            }
            (Self::Nvrtc, true) => {
                each(|major| format!("nvrtc64_{major}{}_0.dll", if major == 11 { 2 } else { 0 }))
            }
            (Self::Cublas, false) => each(|major| format!("libcublas.so.{major}")),
            (Self::Cublas, true) => each(|major| format!("cublas64_{major}.dll")),
        }
    }

    /// What a library loads by name, and would not find outside the loader's path.
    pub fn companions(self, library: &Path) -> Vec<PathBuf> {
        let name = library.file_name().unwrap_or_default().to_string_lossy();
        let pattern = match self {
            Self::Driver => return Vec::new(),
            Self::Nvrtc if name.starts_with("lib") => "libnvrtc-builtins.so.*".into(),
            Self::Nvrtc => "nvrtc-builtins64_*".into(),
            Self::Cublas => name.replace("cublas", "cublasLt"),
        };
        library
            .parent()
            .filter(|folder| folder.is_absolute())
            .map_or(Vec::new(), |folder| expand(folder, &pattern))
    }
}

/// A machine, real or made up.
pub(super) struct Places<'a> {
    pub windows: bool,
    pub root: &'a Path,
    pub variable: &'a dyn Fn(&str) -> Option<OsString>,
    /// Where the Python that this runs in has its packages.
    pub packages: &'a [PathBuf],
}

pub(super) struct Candidates {
    /// In order of preference. A bare name is for the loader to find.
    pub files: Vec<PathBuf>,
    /// The places that were looked in.
    pub searched: Vec<String>,
}

pub(super) fn candidates(component: Component) -> Candidates {
    Places {
        windows: cfg!(windows),
        root: Path::new("/"),
        variable: &variables::raw,
        packages: variables::python_path(),
    }
    .candidates(component)
}

impl Places<'_> {
    fn path(&self, variable: &str) -> Option<PathBuf> {
        (self.variable)(variable).filter(|value| !value.is_empty()).map(PathBuf::from)
    }

    fn paths(&self, variable: &str) -> Vec<PathBuf> {
        std::env::split_paths(&(self.variable)(variable).unwrap_or_default())
            .filter(|path| path.is_absolute())
            .collect()
    }

    pub fn candidates(&self, component: Component) -> Candidates {
        let names = component.file_names(self.windows);
        let within = |folder: &Path| {
            names
                .iter()
                .map(|name| folder.join(name))
                .filter(|file| file.is_file())
                .collect::<Vec<_>>()
        };
        if let Some((variable, path)) =
            component.variable().and_then(|variable| Some((variable, self.path(variable)?)))
        {
            let searched = vec![format!("{variable}={}", path.display())];
            let files = match std::path::absolute(&path) {
                Ok(_) if path.as_os_str().eq_ignore_ascii_case("off") => Vec::new(),
                Ok(folder) if folder.is_dir() => within(&folder),
                file => file.into_iter().collect(),
            };
            return Candidates { files, searched };
        }
        let mut found = Candidates { files: Vec::new(), searched: Vec::new() };
        // Windows' loader would try the working directory, so its path is walked here instead.
        if !self.windows {
            found.files.extend(names.iter().map(PathBuf::from));
            found.searched.push("the loader's path".into());
        }
        for (base, pattern) in self.folders(component) {
            let place = base.join(&pattern).display().to_string();
            if !found.searched.contains(&place) {
                found
                    .files
                    .extend(expand(&base, &pattern).iter().flat_map(|folder| within(folder)));
                found.searched.push(place);
            }
        }
        found
    }

    /// Each is a folder, and a pattern below it.
    fn folders(&self, component: Component) -> Vec<(PathBuf, String)> {
        let mut folders = Vec::new();
        let mut add = |bases: &[PathBuf], patterns: &[&str]| {
            folders.extend(bases.iter().flat_map(|base| {
                patterns.iter().map(|pattern| (base.clone(), pattern.to_string()))
            }))
        };
        let named = |variables: &[&str]| {
            variables
                .iter()
                .filter_map(|name| self.path(name))
                .filter(|path| path.is_absolute())
                .collect::<Vec<_>>()
        };
        let root = [self.root.to_owned()];
        if component == Component::Driver {
            if self.windows {
                add(&named(&["SystemRoot"]), &["System32"]);
            } else {
                add(
                    &root,
                    &[
                        "usr/lib/wsl/lib",
                        "usr/lib/*-linux-gnu/nvidia/current",
                        "usr/lib64-nvidia",
                        "usr/local/nvidia/lib64",
                        "run/opengl-driver/lib",
                    ],
                );
            }
            return folders;
        }
        let toolkits = named(&["CUDA_PATH", "CUDA_HOME"]);
        let environments = named(&["VIRTUAL_ENV", "CONDA_PREFIX"]);
        let programs = self.paths("PATH");
        // An environment that is on the path counts without being activated.
        let on_path = programs
            .iter()
            .filter(|folder| folder.join("python3").exists() || folder.join("python.exe").exists());
        let prefixes = on_path.filter_map(|folder| {
            match folder.ends_with("bin") || folder.ends_with("Scripts") {
                true => folder.parent(),
                false => self.windows.then_some(folder.as_path()),
            }
        });
        let pythons: Vec<_> =
            environments.iter().cloned().chain(prefixes.map(PathBuf::from)).collect();
        let package = if component == Component::Nvrtc { "cuda_nvrtc" } else { "cublas" };
        let wheels = |bases: &[PathBuf], site: &str| {
            let inner = if self.windows {
                [format!("{package}/bin"), "cu1*/bin/x86_64".into()]
            } else {
                [format!("{package}/lib"), "cu1*/lib".into()]
            };
            folders_of(bases, site, &inner)
        };
        let mut in_wheels = wheels(&[self.packages, &self.paths("PYTHONPATH")].concat(), "");
        if self.windows {
            add(&toolkits, &["bin", "bin/x64"]);
            add(
                &files::executable()
                    .ok()
                    .and_then(|program| Some(program.parent()?.to_owned()))
                    .into_iter()
                    .chain(programs.clone())
                    .collect::<Vec<_>>(),
                &[""],
            );
            add(
                &named(&["ProgramFiles"]),
                &[
                    "NVIDIA GPU Computing Toolkit/CUDA/v*/bin",
                    "NVIDIA GPU Computing Toolkit/CUDA/v*/bin/x64",
                ],
            );
            add(&environments, &["Library/bin", "Library/bin/x64", "Lib/site-packages/torch/lib"]);
            in_wheels.extend(
                [
                    wheels(&pythons, "Lib/site-packages/"),
                    wheels(&named(&["APPDATA"]), "Python/Python3*/site-packages/"),
                ]
                .concat(),
            );
        } else {
            add(&toolkits, &["lib64", "lib", "targets/*/lib"]);
            add(&environments, &["lib", "targets/*/lib"]);
            add(
                &root,
                &[
                    "usr/local/cuda*/lib64",
                    "usr/local/cuda*/targets/*/lib",
                    "opt/cuda/lib64",
                    "usr/lib/*-linux-gnu",
                    "usr/lib/cuda/lib64",
                ],
            );
            in_wheels.extend(wheels(&pythons, "lib/python3*/site-packages/"));
            in_wheels.extend(wheels(&named(&["HOME"]), ".local/lib/python3*/site-packages/"));
            in_wheels
                .extend(wheels(&named(&["HOME"]), ".pyenv/versions/*/lib/python3*/site-packages/"));
            in_wheels.extend(wheels(&root, "usr/local/lib/python3*/*-packages/"));
        }
        [folders, in_wheels].concat()
    }
}

fn folders_of(bases: &[PathBuf], site: &str, inner: &[String]) -> Vec<(PathBuf, String)> {
    bases
        .iter()
        .flat_map(|base| {
            inner.iter().map(move |inner| (base.clone(), format!("{site}nvidia/{inner}")))
        })
        .collect()
}

/// The paths below `base` that match a pattern with at most one `*` in each part, newest first.
fn expand(base: &Path, pattern: &str) -> Vec<PathBuf> {
    pattern.split('/').filter(|part| !part.is_empty()).fold(vec![base.to_owned()], |paths, part| {
        let Some((start, end)) = part.split_once('*') else {
            return paths.iter().map(|path| path.join(part)).filter(|path| path.exists()).collect();
        };
        let name =
            |path: &PathBuf| path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let mut matches: Vec<_> = paths.iter().flat_map(|path| files::list(path)).collect();
        matches.retain(|path| name(path).starts_with(start) && name(path).ends_with(end));
        let numbers = |name: String| {
            name.split(|c: char| !c.is_ascii_digit())
                .filter_map(|number| number.parse().ok())
                .collect::<Vec<u32>>()
        };
        matches.sort_by_cached_key(|path| std::cmp::Reverse(numbers(name(path))));
        matches
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The files found on a machine that has just these, relative to its root.
    fn found(
        windows: bool,
        component: Component,
        files: &[&str],
        variables: &[(&str, &str)],
    ) -> Vec<String> {
        let root = tempfile::tempdir().unwrap();
        for file in files.iter().map(|file| root.path().join(file)) {
            std::fs::create_dir_all(file.parent().unwrap()).unwrap();
            std::fs::write(file, "").unwrap();
        }
        let variable = |name: &str| {
            variables
                .iter()
                .find(|(known, _)| *known == name)
                .map(|(_, value)| value.replace('~', root.path().to_str().unwrap()).into())
        };
        let files = Places { windows, root: root.path(), variable: &variable, packages: &[] }
            .candidates(component)
            .files;
        files
            .iter()
            .filter_map(|file| {
                Some(file.strip_prefix(root.path()).ok()?.to_str()?.replace('\\', "/"))
            })
            .collect()
    }

    #[test]
    fn finds_each_known_layout() {
        let variables = [
            ("CUDA_HOME", "~/toolkit"),
            ("CUDA_PATH", "~/kit"),
            ("CONDA_PREFIX", "~/conda"),
            ("VIRTUAL_ENV", "~/venv"),
            ("HOME", "~/home"),
            ("ProgramFiles", "~/programs"),
            ("SystemRoot", "~/windows"),
        ];
        for (component, file) in [
            (Component::Driver, "usr/lib/wsl/lib/libcuda.so.1"),
            (Component::Driver, "usr/lib/x86_64-linux-gnu/nvidia/current/libcuda.so.1"),
            (Component::Driver, "windows/System32/nvcuda.dll"),
            (Component::Nvrtc, "toolkit/lib64/libnvrtc.so.12"),
            (Component::Nvrtc, "usr/local/cuda-12.4/targets/x86_64-linux/lib/libnvrtc.so.12"),
            (Component::Nvrtc, "usr/lib/x86_64-linux-gnu/libnvrtc.so.11.2"),
            (Component::Nvrtc, "conda/lib/libnvrtc.so.13"),
            (
                Component::Nvrtc,
                "venv/lib/python3.12/site-packages/nvidia/cuda_nvrtc/lib/libnvrtc.so.12",
            ),
            (
                Component::Nvrtc,
                "home/.local/lib/python3.11/site-packages/nvidia/cu13/lib/libnvrtc.so.13",
            ),
            (
                Component::Cublas,
                "usr/local/lib/python3.12/dist-packages/nvidia/cublas/lib/libcublas.so.12",
            ),
            (Component::Nvrtc, "kit/bin/nvrtc64_120_0.dll"),
            (
                Component::Nvrtc,
                "programs/NVIDIA GPU Computing Toolkit/CUDA/v13.0/bin/x64/nvrtc64_130_0.dll",
            ),
            (Component::Nvrtc, "venv/Lib/site-packages/nvidia/cuda_nvrtc/bin/nvrtc64_120_0.dll"),
            (Component::Cublas, "conda/Library/bin/cublas64_12.dll"),
        ] {
            assert_eq!(found(file.ends_with(".dll"), component, &[file], &variables), [file]);
        }
    }

    #[test]
    fn prefers_newer_toolkits_and_obeys_an_override() {
        let files = [
            "usr/local/cuda-12.10/lib64/libnvrtc.so.12",
            "usr/local/cuda-12.4/lib64/libnvrtc.so.12",
            "own/libnvrtc.so.12",
        ];
        assert_eq!(found(false, Component::Nvrtc, &files, &[]), files[..2]);
        assert_eq!(
            found(false, Component::Nvrtc, &files, &[("ANYGPU_NVRTC", "~/own")]),
            files[2..]
        );
        assert!(found(false, Component::Nvrtc, &files, &[("ANYGPU_NVRTC", "off")]).is_empty());
    }

    #[test]
    fn never_looks_in_the_working_directory() {
        for windows in [false, true] {
            let places = Places {
                windows,
                root: Path::new("/nowhere"),
                variable: &|name| (!name.starts_with("ANYGPU")).then(|| ".".into()),
                packages: &[],
            };
            let searched = places.candidates(Component::Nvrtc).searched;
            assert!(
                !searched.is_empty() && searched.iter().all(|place| !place.starts_with('.')),
                "{searched:?}"
            );
        }
    }
}
