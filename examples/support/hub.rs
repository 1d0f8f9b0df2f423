//! A model's files: from a folder, or from Hugging Face, once.

use std::{
    env, fs, io,
    path::{Path, PathBuf},
};

use indicatif::{ProgressBar, ProgressStyle};

use crate::support::Outcome;

pub struct Model {
    folder: PathBuf,
    /// Where its files come from, unless it is the user's own folder.
    address: Option<String>,
}

impl Model {
    /// `name` is a folder, or a name on the hub such as `timm/resnet18.a1_in1k`.
    pub fn find(name: &Path) -> Outcome<Self> {
        if name.is_dir() {
            return Ok(Self { folder: name.into(), address: None });
        }
        let is_word = |word: &str| {
            word.starts_with(char::is_alphanumeric)
                && word.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        };
        let name = (name.to_str())
            .filter(|name| name.split('/').count() <= 2 && name.split('/').all(is_word))
            .ok_or_else(|| {
                format!("{} is no folder, and no name such as `owner/model`", name.display())
            })?;
        let variable =
            |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let system = variable("XDG_CACHE_HOME").or_else(|| Some(env::home_dir()?.join(".cache")));
        let cache = variable("ANYGPU_CACHE").or(system.map(|system| system.join("anygpu")));
        let folder =
            cache.ok_or("there is no home folder; set ANYGPU_CACHE")?.join("models").join(name);
        let hub = env::var("HF_ENDPOINT").unwrap_or_else(|_| "https://huggingface.co".into());
        Ok(Self { folder, address: Some(format!("{hub}/{name}/resolve/main")) })
    }

    pub fn file(&self, name: &str) -> Outcome<PathBuf> {
        let source = self.address.clone().unwrap_or(self.folder.display().to_string());
        Ok(self
            .optional_file(name)?
            .ok_or_else(|| format!("{source} has no {name}; check --model"))?)
    }

    pub fn optional_file(&self, name: &str) -> Outcome<Option<PathBuf>> {
        // The second records that the hub lacks it, so that a model that is whole needs no network.
        let (path, absence) = (self.folder.join(name), self.folder.join(format!("{name}.absent")));
        let Some(address) = self.address.as_ref().filter(|_| !path.exists() && !absence.exists())
        else {
            return Ok(path.exists().then_some(path));
        };
        let response = match ureq::get(&format!("{address}/{name}")).call() {
            Err(ureq::Error::Status(404, _)) => {
                if self.folder.exists() {
                    fs::write(absence, "")?;
                }
                return Ok(None);
            }
            other => other.map_err(|error| {
                format!("{error}; download the model yourself, and pass --model FOLDER")
            })?,
        };
        eprintln!("downloading {address}/{name}");
        let progress = (response.header("Content-Length").and_then(|bytes| bytes.parse().ok()))
            .map_or_else(ProgressBar::no_length, ProgressBar::new)
            .with_style(ProgressStyle::with_template(
                "{wide_bar} {bytes} of {total_bytes}, {eta} left",
            )?);
        fs::create_dir_all(&self.folder)?;
        // Under its own name only once it is whole.
        let mut file = tempfile::NamedTempFile::new_in(&self.folder)?;
        io::copy(&mut progress.wrap_read(response.into_reader()), &mut file)?;
        file.persist(&path)?;
        Ok(Some(path))
    }

    /// The one file of weights, or the index of the shards, which are then all there.
    pub fn weights(&self) -> Outcome<PathBuf> {
        if let Some(whole) = self.optional_file("model.safetensors")? {
            return Ok(whole);
        }
        let Some(index) = self.optional_file("model.safetensors.index.json")? else {
            return self.file("model.safetensors");
        };
        let shards: serde_json::Value = crate::support::read_json(&index)?;
        let names = shards["weight_map"]
            .as_object()
            .into_iter()
            .flat_map(|map| map.values())
            .filter_map(|name| name.as_str());
        // Loading refuses a name that leads elsewhere.
        for name in names.filter(|name| Path::new(name).file_name() == Some(name.as_ref())) {
            self.file(name)?;
        }
        Ok(index)
    }
}
