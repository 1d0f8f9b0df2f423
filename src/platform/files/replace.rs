//! Replaces a file in one step.

use std::{
    fs::{self, File},
    io,
    path::{Path, PathBuf},
};

use super::partial;

/// Writes beside the target, and renames over it once everything is on the disk.
pub(crate) fn replace<E: From<io::Error>>(
    path: &Path,
    write: impl FnOnce(&mut File) -> Result<(), E>,
) -> Result<(), E> {
    let invalid = |reason: &str| E::from(io::Error::new(io::ErrorKind::InvalidData, reason));
    let old = fs::metadata(path).ok();
    match &old {
        Some(old) if old.is_dir() => return Err(invalid("it is a folder; name a file in it")),
        // A pipe or a device must be written to, not replaced.
        Some(old) if !old.is_file() => return write(&mut File::options().write(true).open(path)?),
        // A rename would not ask whether the file itself may be written.
        Some(_) => _ = File::options().append(true).open(path)?,
        None => {}
    }
    let path = follow_links(path);
    let folder =
        path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    if !folder.is_dir() {
        return Err(invalid(&format!("there is no folder {}; create it first", folder.display())));
    }
    let mut file = partial::create(folder)?;
    if let Some(old) = old {
        keep_owner(file.as_file(), &old);
        file.as_file().set_permissions(old.permissions())?;
    }
    write(file.as_file_mut())?;
    file.as_file().sync_all()?;
    file.persist(&path).map_err(|error| error.error)?;
    Ok(())
}

/// Only root may give a file away, but anyone may keep it in a group of their own.
#[cfg(unix)]
fn keep_owner(file: &File, old: &fs::Metadata) {
    use std::os::unix::fs::{MetadataExt, fchown};
    let _ = fchown(file, Some(old.uid()), Some(old.gid()))
        .or_else(|_| fchown(file, None, Some(old.gid())));
}

#[cfg(not(unix))]
fn keep_owner(_: &File, _: &fs::Metadata) {}

/// A link stays a link, and its target is replaced.
fn follow_links(path: &Path) -> PathBuf {
    let next = |path: &PathBuf| Some(path.parent()?.join(fs::read_link(path).ok()?));
    std::iter::successors(Some(path.to_owned()), next).take(40).last().unwrap_or_default()
}
