//! Files that only save time. Any of them may be missing, damaged or unwritable at no other cost.

use std::{
    env, fs,
    io::{self, Write},
    path::{Path, PathBuf},
};

use super::partial;
use crate::platform::variables;

/// The most entries in a section. Past it, the older half goes.
const MAX_ENTRIES: usize = 4096;

/// FNV-1a in 128 bits: stable across releases and platforms, which the standard hasher is not.
pub(crate) fn digest(parts: &[&[u8]]) -> u128 {
    let bytes = parts
        .iter()
        .flat_map(|part| (part.len() as u64).to_le_bytes().into_iter().chain(part.iter().copied()));
    bytes.fold(0x6c62_272e_07bb_0142_62b8_2175_6295_c58d, |hash, byte| {
        (hash ^ u128::from(byte)).wrapping_mul((1 << 88) + 0x13b)
    })
}

/// One file of the cache: a checksum, then the contents.
pub(crate) struct Entry(Option<PathBuf>);

impl Entry {
    /// The entry in a section for a key, which holds all that the contents depend on.
    pub fn new(section: &str, key: &[&[u8]]) -> Self {
        Self(root().map(|root| root.join(section).join(format!("{:032x}", digest(key)))))
    }

    pub fn read(&self) -> Option<Vec<u8>> {
        let bytes = fs::read(self.0.as_ref()?).ok()?;
        let (checksum, contents) = bytes.split_first_chunk()?;
        (u128::from_le_bytes(*checksum) == digest(&[contents])).then(|| contents.to_vec())
    }

    /// Replaces the entry in one step, so that concurrent readers and writers see whole files.
    pub fn write(&self, contents: &[u8]) -> io::Result<&Path> {
        let path = self
            .0
            .as_deref()
            .ok_or_else(|| io::Error::other("there is no cache folder; set ANYGPU_CACHE"))?;
        let folder = path.parent().unwrap_or(path);
        fs::create_dir_all(folder)?;
        prune(folder)?;
        let mut file = partial::create(folder)?;
        file.write_all(&digest(&[contents]).to_le_bytes())?;
        file.write_all(contents)?;
        file.persist(path)?;
        Ok(path)
    }
}

fn root() -> Option<PathBuf> {
    let system = if cfg!(windows) {
        variables::path("LOCALAPPDATA")
    } else if cfg!(target_os = "macos") {
        env::home_dir().map(|home| home.join("Library/Caches"))
    } else {
        variables::path("XDG_CACHE_HOME").or_else(|| Some(env::home_dir()?.join(".cache")))
    };
    variables::path("ANYGPU_CACHE").or(system.map(|system| system.join("anygpu")))
}

fn prune(folder: &Path) -> io::Result<()> {
    // The folder is the user's choice, so only names like ours are ours to remove.
    let is_ours = |entry: &fs::DirEntry| {
        entry
            .file_name()
            .to_str()
            .is_some_and(|name| name.len() == 32 && u128::from_str_radix(name, 16).is_ok())
    };
    let mut entries: Vec<_> = fs::read_dir(folder)?.flatten().filter(is_ours).collect();
    if entries.len() >= MAX_ENTRIES {
        entries.sort_by_cached_key(|entry| {
            entry.metadata().and_then(|metadata| metadata.modified()).ok()
        });
        for entry in &entries[..MAX_ENTRIES / 2] {
            // Another process may have removed it first.
            let _ = fs::remove_file(entry.path());
        }
    }
    Ok(())
}
