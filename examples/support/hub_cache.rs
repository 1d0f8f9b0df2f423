//! Downloads from Hugging Face into the cache that its own libraries use, with their variables and token.
//!
//! The `hf-hub` crate cannot serve. Its version 0.5 has no time-out, and ignores the system's certificates.
//! Version 1 does not resume a plain download, and brings 200 crates, among them a C library to build.

use std::{
    env, fmt,
    fs::{self, File},
    io::{self, Seek},
    path::{Path, PathBuf},
    time::Duration,
};

use indicatif::{ProgressBar, ProgressStyle};
use ureq::{AgentBuilder, RedirectAuthHeaders, Response};

use crate::support::Outcome;

/// Every model has it, so it tells the latest commit.
const CONFIG: &str = "config.json";
const MAX_REDIRECTS: u32 = 5;

/// A model at one commit.
pub struct Snapshot {
    name: String,
    /// The model's folder in the cache.
    folder: PathBuf,
    commit: String,
    /// Or why there is only the cache.
    hub: Result<Hub, String>,
}

impl Snapshot {
    /// The main branch as it is now, or as it last was if the hub does not answer.
    pub fn latest(name: &str) -> Outcome<Self> {
        let cache = variable("HF_HUB_CACHE")
            .map_or_else(|| Ok(home()?.join("hub")), |path| Outcome::Ok(path.into()))?;
        let folder =
            std::path::absolute(cache)?.join(format!("models--{}", name.replace('/', "--")));
        let reference = folder.join("refs/main");
        let asked = Hub::new().and_then(|hub| {
            let config = hub.describe(&format!("{name}/resolve/main/{CONFIG}"))?;
            let config = config.ok_or_else(|| format!("the hub's {name} has no {CONFIG}"))?;
            Ok((hub, identifier(&config, "x-repo-commit")?))
        });
        let (hub, commit) = match asked {
            Ok((hub, commit)) => (Ok(hub), commit),
            Err(error) => match fs::read_to_string(&reference) {
                Ok(commit) => (Err(error.to_string()), commit.trim().into()),
                Err(_) => return Err(format!("{name} is not in the cache, and cannot be downloaded: {error}. With a copy of your own, pass --model FOLDER").into()),
            },
        };
        if hub.is_ok() && fs::read_to_string(&reference).ok().as_ref() != Some(&commit) {
            create_parent(&reference)?;
            fs::write(&reference, &commit)?;
        }
        Ok(Self { name: name.into(), folder, commit, hub })
    }

    /// Whether there is no hub to ask, and the cache does not say if the file exists.
    pub fn is_unknown(&self, name: &str) -> bool {
        self.hub.is_err() && !self.places(name).iter().any(|place| place.exists())
    }

    /// Of the file, and of the record that there is none.
    fn places(&self, name: &str) -> [PathBuf; 2] {
        ["snapshots", ".no_exist"].map(|kind| self.folder.join(kind).join(&self.commit).join(name))
    }

    /// `None` if this commit has no such file, or only the cache is there and lacks it.
    pub fn file(&self, name: &str) -> Outcome<Option<PathBuf>> {
        let [path, absence] = self.places(name);
        if path.exists() {
            return Ok(Some(path));
        }
        let Ok(hub) = &self.hub else { return Ok(None) };
        let address = format!("{}/resolve/{}/{name}", self.name, self.commit);
        let Some(description) = hub.describe(&address)? else {
            // Only a later run with no hub needs this, and a cache may be read-only.
            let _ = create_parent(&absence).and_then(|()| fs::write(&absence, ""));
            return Ok(None);
        };
        let etag = identifier(&description, "x-linked-etag")
            .or_else(|_| identifier(&description, "etag"))?;
        let _lock = self.lock(&etag)?;
        let blob = self.folder.join("blobs").join(&etag);
        if !path.exists() {
            if !blob.exists() {
                eprintln!("downloading {name} of {}", self.name);
                hub.download(&address, &blob)
                    .map_err(|error| format!("{name}: {error}; run this again to resume"))?;
            }
            create_parent(&path)?;
            #[cfg(unix)]
            std::os::unix::fs::symlink(
                format!("{}blobs/{etag}", "../".repeat(1 + name.split('/').count())),
                &path,
            )?;
            #[cfg(not(unix))]
            fs::hard_link(&blob, &path)?;
        }
        Ok(Some(path))
    }

    /// Waits for any other process that is downloading the same contents.
    fn lock(&self, etag: &str) -> io::Result<File> {
        let locks =
            self.folder.with_file_name(".locks").join(self.folder.file_name().unwrap_or_default());
        fs::create_dir_all(&locks)?;
        let file = File::create(locks.join(format!("{etag}.lock")))?;
        file.lock().map(|()| file)
    }
}

impl fmt::Display for Snapshot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.hub {
            Ok(_) => write!(f, "{} at commit {}", self.name, self.commit),
            Err(reason) => {
                write!(f, "the cache of {}, which is all there is ({reason}),", self.name)
            }
        }
    }
}

struct Hub {
    endpoint: String,
    token: Option<String>,
    timeout: Duration,
}

impl Hub {
    fn new() -> Outcome<Self> {
        let is_true = |value: String| ["1", "on", "yes", "true"].contains(&&*value.to_lowercase());
        if variable("HF_HUB_OFFLINE").is_some_and(is_true) {
            return Err("HF_HUB_OFFLINE is set".into());
        }
        let token_file = variable("HF_TOKEN_PATH")
            .map(PathBuf::from)
            .or_else(|| Some(home().ok()?.join("token")));
        let token = variable("HF_TOKEN").or_else(|| fs::read_to_string(token_file?).ok());
        let seconds = variable("HF_HUB_DOWNLOAD_TIMEOUT").map_or(Ok(10), |text| text.parse());
        Ok(Self {
            endpoint: variable("HF_ENDPOINT")
                .as_deref()
                .unwrap_or("https://huggingface.co")
                .trim_end_matches('/')
                .into(),
            // An error about a header's characters would print it.
            token: token.map(|token| token.trim().to_owned()).filter(|token| {
                !token.is_empty() && token.bytes().all(|byte| byte.is_ascii_graphic())
            }),
            timeout: Duration::from_secs(
                seconds.map_err(|_| "HF_HUB_DOWNLOAD_TIMEOUT must be whole seconds")?,
            ),
        })
    }

    fn request(&self, method: &str, address: &str, redirects: u32) -> ureq::Request {
        let agent = AgentBuilder::new()
            .timeout_connect(self.timeout)
            .timeout_read(self.timeout)
            .redirects(redirects)
            .redirect_auth_headers(RedirectAuthHeaders::SameHost)
            .build();
        let request = agent.request(method, &format!("{}/{address}", self.endpoint));
        match &self.token {
            Some(token) => request.set("Authorization", &format!("Bearer {token}")),
            None => request,
        }
    }

    /// The hub's own headers for a file, if it has one. A redirect to another host is not followed, since
    /// the answer there lacks them.
    fn describe(&self, address: &str) -> Outcome<Option<Response>> {
        let mut address = address.to_owned();
        for _ in 0..MAX_REDIRECTS {
            let response = match self.request("HEAD", &address, 0).call() {
                Err(ureq::Error::Status(404, _)) => return Ok(None),
                Err(error @ ureq::Error::Status(401 | 403, _)) => {
                    return Err(format!(
                        "{error}; check the name, and for a gated model set HF_TOKEN"
                    )
                    .into());
                }
                other => other?,
            };
            match response.header("Location").and_then(|location| location.strip_prefix('/')) {
                Some(moved) => address = moved.into(),
                None => return Ok(Some(response)),
            }
        }
        Err(format!("{address} is redirected too often").into())
    }

    /// The file gets its name once it is whole.
    fn download(&self, address: &str, blob: &Path) -> Outcome {
        create_parent(blob)?;
        let partial = blob.with_extension("incomplete");
        // The last byte is asked for again, since a range may not be empty.
        let start = fs::metadata(&partial).map_or(0, |file| file.len().saturating_sub(1));
        let response = self
            .request("GET", address, MAX_REDIRECTS)
            .set("Range", &format!("bytes={start}-"))
            .call()?;
        let start = if response.status() == 206 { start } else { 0 };
        let mut file = File::options().create(true).write(true).truncate(false).open(&partial)?;
        file.set_len(start)?;
        file.seek(io::SeekFrom::End(0))?;
        let progress = (response.header("Content-Length").and_then(|bytes| bytes.parse().ok()))
            .map_or_else(ProgressBar::no_length, ProgressBar::new)
            .with_style(ProgressStyle::with_template(
                "{wide_bar} {bytes} of {total_bytes}, {eta} left",
            )?);
        io::copy(&mut progress.wrap_read(response.into_reader()), &mut file)?;
        Ok(fs::rename(partial, blob)?)
    }
}

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

fn home() -> Outcome<PathBuf> {
    let caches = variable("XDG_CACHE_HOME")
        .map(PathBuf::from)
        .or_else(|| Some(env::home_dir()?.join(".cache")));
    let home =
        variable("HF_HOME").map(PathBuf::from).or(caches.map(|caches| caches.join("huggingface")));
    Ok(home.ok_or("there is no home folder; set HF_HOME")?)
}

/// A header's hash, which becomes the name of a file.
fn identifier(response: &Response, header: &str) -> Outcome<String> {
    let value =
        response.header(header).map(|value| value.trim_start_matches("W/").trim_matches('"'));
    let is_hash = |value: &&str| {
        !value.is_empty() && value.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
    };
    Ok(value
        .filter(is_hash)
        .ok_or_else(|| format!("{} gives no valid `{header}`", response.get_url()))?
        .into())
}

fn create_parent(path: &Path) -> io::Result<()> {
    fs::create_dir_all(path.parent().unwrap_or(path))
}
