//! A file that is being written, and gets its name once it is whole.
//!
//! Its writer holds a lock on it. So one with no lock was left by a process that was killed.

use std::{
    collections::BTreeSet,
    fs::{self, File},
    io,
    path::{Path, PathBuf},
    sync::LazyLock,
};

use parking_lot::Mutex;
use tempfile::NamedTempFile;

use crate::platform::process::PerProcess;

const PREFIX: &str = ".anygpu-";
const SUFFIX: &str = ".partial";

pub(super) fn create(folder: &Path) -> io::Result<NamedTempFile> {
    // Only once, so that saving many files does not list their folder for each.
    static SWEPT: LazyLock<PerProcess<Mutex<BTreeSet<PathBuf>>>> =
        LazyLock::new(PerProcess::default);
    if SWEPT.lock().insert(std::path::absolute(folder)?) {
        remove_leftovers(folder);
    }
    tempfile::Builder::new().prefix(PREFIX).suffix(SUFFIX).make_in(folder, |path| {
        // Made as any new file is, where tempfile's own would be private to its owner.
        let file = File::create_new(path)?;
        // Where the file system has no locks, nothing is removed either.
        let _ = file.lock();
        // Another process may have removed it before the lock. This error asks for a new name.
        if path.exists() { Ok(file) } else { Err(io::ErrorKind::AlreadyExists.into()) }
    })
}

/// What cannot be listed or removed stays.
fn remove_leftovers(folder: &Path) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let name = entry.file_name();
        if name.to_str().is_some_and(|name| name.starts_with(PREFIX) && name.ends_with(SUFFIX))
            && entry.file_type().is_ok_and(|kind| kind.is_file())
            && let Ok(file) = File::options().write(true).open(entry.path())
            && file.try_lock().is_ok()
        {
            let _ = fs::remove_file(entry.path());
        }
    }
}
