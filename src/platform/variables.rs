//! Environment variables.

use std::{env, ffi::OsString, path::PathBuf, sync::OnceLock};

static PYTHON_PATH: OnceLock<Vec<PathBuf>> = OnceLock::new();

/// A variable's value, even an empty one.
pub(crate) fn raw(name: &str) -> Option<OsString> {
    env::var_os(name)
}

/// A variable's value, unless it is empty.
pub(crate) fn text(name: &str) -> Option<String> {
    path(name).map(|value| value.to_string_lossy().into_owned())
}

/// As [`text`], for a value that need not be Unicode.
pub(crate) fn path(name: &str) -> Option<PathBuf> {
    raw(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

pub(crate) fn all() -> impl Iterator<Item = (String, String)> {
    let text = |text: OsString| text.to_string_lossy().into_owned();
    // A browser has none, and asking panics there.
    let all = (!cfg!(web)).then(env::vars_os).into_iter().flatten();
    all.map(move |(name, value)| (text(name), text(value)))
}

/// For a Python interpreter to tell where its packages are, which no variable says. The first call counts.
pub(crate) fn extend_python_path(folders: Vec<PathBuf>) {
    PYTHON_PATH.get_or_init(|| folders);
}

#[cfg(cuda)]
pub(crate) fn python_path() -> &'static [PathBuf] {
    PYTHON_PATH.get().map_or(&[], Vec::as_slice)
}
