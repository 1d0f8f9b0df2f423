//! The file system.

pub(crate) mod cache;
mod partial;
mod replace;

pub(crate) use std::fs::{File, metadata, read_to_string};
use std::{
    fs, io,
    path::{Path, PathBuf},
};

pub(crate) use self::replace::replace;

/// What is in a folder, or nothing if it cannot be listed.
pub(crate) fn list(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

/// Writes a file, and makes its folder if need be.
pub(crate) fn write_in(folder: &Path, name: &str, contents: &[u8]) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    fs::write(folder.join(name), contents)
}

/// The program's own file.
#[cfg(cuda)]
pub(crate) fn executable() -> io::Result<PathBuf> {
    std::env::current_exe()
}

/// Asks the kernel, since a desktop grants access by ACL. Opening the file would wake the GPU.
#[cfg(unix)]
pub(crate) fn may_use(path: &Path) -> bool {
    let path = std::ffi::CString::new(path.as_os_str().as_encoded_bytes());
    // SAFETY: the path ends in a zero, and outlives the call.
    path.is_ok_and(|path| unsafe { libc::access(path.as_ptr(), libc::R_OK | libc::W_OK) } == 0)
}

#[cfg(unix)]
pub(crate) fn group_id(metadata: &fs::Metadata) -> Option<u32> {
    Some(std::os::unix::fs::MetadataExt::gid(metadata))
}

#[cfg(not(unix))]
pub(crate) fn may_use(_: &Path) -> bool {
    true
}

#[cfg(not(unix))]
pub(crate) fn group_id(_: &fs::Metadata) -> Option<u32> {
    None
}
