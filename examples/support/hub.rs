//! A model's files: from a folder, or from Hugging Face.

#[path = "hub_cache.rs"]
mod hub_cache;

use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;

use self::hub_cache::Snapshot;
use crate::support::{Outcome, read_json};

pub enum Model {
    Folder(PathBuf),
    Hub(Snapshot),
}

impl Model {
    /// `name` is a folder, or a name on the hub such as `timm/resnet18.a1_in1k`.
    pub fn find(name: &Path) -> Outcome<Self> {
        if name.is_dir() {
            return Ok(Self::Folder(name.into()));
        }
        let name = (name.to_str())
            .filter(|name| name.split('/').count() <= 2 && is_plain_path(name))
            .ok_or_else(|| {
                format!("{} is no folder, and no name such as `owner/model`", name.display())
            })?;
        Ok(Self::Hub(Snapshot::latest(name)?))
    }

    pub fn file(&self, name: &str) -> Outcome<PathBuf> {
        let source = match self {
            Self::Folder(folder) => folder.display().to_string(),
            Self::Hub(snapshot) => snapshot.to_string(),
        };
        Ok(self
            .optional_file(name)?
            .ok_or_else(|| format!("{source} has no {name}; check --model"))?)
    }

    pub fn optional_file(&self, name: &str) -> Outcome<Option<PathBuf>> {
        if !is_plain_path(name) {
            return Err(format!(
                "the model names the file {name:?}, which is not within its folder"
            )
            .into());
        }
        match self {
            Self::Folder(folder) => Ok(Some(folder.join(name)).filter(|path| path.exists())),
            Self::Hub(snapshot) => snapshot.file(name),
        }
    }

    /// As [`Self::optional_file`], where it would be wrong to guess that a file does not exist.
    #[allow(dead_code, reason = "not every example reads any")]
    pub fn decisive_file(&self, name: &str) -> Outcome<Option<PathBuf>> {
        match self {
            Self::Hub(snapshot) if snapshot.is_unknown(name) => self.file(name).map(Some),
            _ => self.optional_file(name),
        }
    }

    #[allow(dead_code, reason = "not every example reads any")]
    pub fn optional_json<T: DeserializeOwned>(&self, name: &str) -> Outcome<Option<T>> {
        self.optional_file(name)?.map(|path| read_json(&path)).transpose()
    }

    /// The one file of weights, or the index of the shards, which are then all there.
    pub fn weights(&self) -> Outcome<PathBuf> {
        const WHOLE: &str = "model.safetensors";
        if let Some(whole) = self.optional_file(WHOLE)? {
            return Ok(whole);
        }
        let Some(index) = self.optional_file("model.safetensors.index.json")? else {
            return self.file(WHOLE);
        };
        let shards: serde_json::Value = read_json(&index)?;
        let names = shards["weight_map"].as_object().into_iter().flat_map(|map| map.values());
        for name in names.filter_map(|name| name.as_str()) {
            self.file(name)?;
        }
        Ok(index)
    }
}

/// Whether it stays below a folder, and means the same in a URL.
fn is_plain_path(path: &str) -> bool {
    path.split('/').all(|part| {
        part.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_')
            && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
    })
}
