//! Loads the candidates for a library one at a time, and remembers what came of each.

use std::{
    fmt,
    path::{Path, PathBuf},
    sync::OnceLock,
};

use parking_lot::Mutex;

use super::{
    library,
    search::{self, Candidates, Component},
};
use crate::CudaLibrary;

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub(super) struct Version {
    pub major: u32,
    pub minor: u32,
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.major, self.minor)
    }
}

pub(super) trait Loadable: Sized + Sync + 'static {
    const COMPONENT: Component;
    fn load(path: &Path) -> Result<Self, String>;
    fn path(&self) -> &Path;
    fn version(&self) -> Version;
}

pub(super) struct Locator<T> {
    files: Vec<Attempt<T>>,
    searched: Vec<String>,
    outcome: Mutex<Outcome>,
}

struct Attempt<T> {
    path: PathBuf,
    loaded: OnceLock<Result<T, String>>,
}

#[derive(Default)]
struct Outcome {
    chosen: Option<(PathBuf, Version)>,
    rejected: Vec<String>,
}

impl<T: Loadable> Locator<T> {
    pub fn new() -> Self {
        let Candidates { files, searched } = search::candidates(T::COMPONENT);
        Self {
            files: files
                .into_iter()
                .map(|path| Attempt { path, loaded: OnceLock::new() })
                .collect(),
            searched,
            outcome: Mutex::default(),
        }
    }

    /// The first library that `suits`, or else why each one that was found does not.
    pub fn find<U>(&self, suits: impl Fn(&T) -> Result<U, String>) -> Result<(&T, U), Vec<String>> {
        let mut rejected = Vec::new();
        let found = self.files.iter().find_map(|Attempt { path, loaded }| {
            let loaded = loaded.get_or_init(|| {
                // The loader would give it the companion of the same name that is already loaded.
                let is_loaded = |other: &Attempt<T>| {
                    other.path.file_name() == path.file_name()
                        && other.loaded.get().is_some_and(Result::is_ok)
                };
                if T::COMPONENT == Component::Cublas && self.files.iter().any(is_loaded) {
                    return Err(
                        "another of its name is loaded; name this one in ANYGPU_CUBLAS".into()
                    );
                }
                for companion in T::COMPONENT.companions(path).iter() {
                    drop(library::open(companion));
                }
                T::load(path)
            });
            let reason = match loaded.as_ref().map(|library| (library, suits(library))) {
                Ok((library, Ok(value))) => return Some((library, value)),
                Ok((library, Err(reason))) => format!(
                    "{} is version {}, {reason}",
                    library.path().display(),
                    library.version()
                ),
                // That the loader lacks a name is no news.
                Err(reason)
                    if path.is_relative()
                        && reason.starts_with(&format!("{}:", path.display())) =>
                {
                    return None;
                }
                Err(reason) => format!("{} does not load: {reason}", path.display()),
            };
            rejected.extend((!rejected.contains(&reason)).then_some(reason));
            None
        });
        let mut outcome = self.outcome.lock();
        outcome.chosen = outcome
            .chosen
            .take()
            .or(found.as_ref().map(|(library, _)| (library.path().into(), library.version())));
        outcome.rejected.clone_from(&rejected);
        found.ok_or(rejected)
    }

    pub fn report(&self) -> CudaLibrary {
        let outcome = self.outcome.lock();
        CudaLibrary {
            name: T::COMPONENT.name().into(),
            path: outcome.chosen.as_ref().map(|(path, _)| path.display().to_string()),
            version: outcome.chosen.as_ref().map(|(_, version)| version.to_string()),
            rejected: outcome.rejected.clone(),
            searched: self.searched.clone(),
        }
    }
}
