//! A file whose tensors are listed at once, and read only when they are asked for.

use std::{
    collections::BTreeMap,
    fmt,
    io::{self, BufReader, Cursor, Read, Seek, SeekFrom},
    path::{Path, PathBuf},
};

use super::{
    Failure, Input, Metadata, Target,
    array::Array,
    format::{self, Format},
    invalid, npy, npz, safetensors, shards,
};
use crate::platform::files::File;
use crate::{DType, Device, Error, Result, Tensor};

/// An opened file of any kind that [`load`](crate::load) takes. Opening reads only the headers.
///
/// ```
/// use anygpu::{DType, Device, Tensor, TensorFile};
///
/// # let folder = tempfile::tempdir().unwrap();
/// # let path = folder.path().join("model.safetensors");
/// let weights = Tensor::eye(2, DType::F32, &Device::cpu())?;
/// anygpu::save_with_metadata(&path, [("a", &weights), ("b", &weights)], [("step", "7")])?;
///
/// let mut file = TensorFile::open(&path)?;
/// assert_eq!(file.tensors().keys().collect::<Vec<_>>(), ["a", "b"]);
/// assert_eq!((&file.tensors()["b"].shape[..], &file.metadata()["step"][..]), (&[2, 2][..], "7"));
/// assert_eq!(file.load("b", &Device::auto())?.to_vec::<f32>()?, [1., 0., 0., 1.]);
/// # Ok::<(), anygpu::Error>(())
/// ```
pub struct TensorFile {
    path: PathBuf,
    /// One, unless this is a sharded checkpoint.
    shards: Vec<Shard>,
    tensors: BTreeMap<String, TensorInfo>,
    metadata: Metadata,
    is_npy: bool,
}

/// What a file's header says of a tensor.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TensorInfo {
    /// The size of each axis.
    pub shape: Vec<usize>,
    /// The dtype that it loads as, or `None` if it cannot be loaded.
    pub dtype: Option<DType>,
}

/// One file on the disk.
pub(super) struct Shard {
    pub path: PathBuf,
    pub contents: Contents,
}

/// What a format's reader finds in a file.
pub(super) struct Contents {
    pub source: Source,
    pub entries: BTreeMap<String, Entry>,
    pub metadata: Metadata,
}

pub(super) enum Source {
    Plain { file: Box<dyn Input>, len: u64 },
    Archive(npz::Archive),
}

pub(super) struct Entry {
    pub shape: Vec<usize>,
    /// Or why it cannot be read, which matters only if it is asked for.
    pub array: Result<Array, String>,
    /// Where its data starts in a plain file, or its number in an archive.
    pub place: u64,
}

impl TensorFile {
    /// Opens a safetensors, `.npz` or `.npy` file, or the index of a sharded checkpoint.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let (file, len) = open_input(path).map_err(|failure| failure.at(path))?;
        Self::from_input(path, file, len)
    }

    /// As [`open`](Self::open), for the contents of a file.
    pub fn from_bytes(bytes: impl Into<Vec<u8>>) -> Result<Self> {
        let bytes = bytes.into();
        let len = bytes.len() as u64;
        Self::from_input(Path::new(super::bytes::NAME), Box::new(Cursor::new(bytes)), len)
    }

    fn from_input(path: &Path, mut file: Box<dyn Input>, len: u64) -> Result<Self> {
        let here = |failure: Failure| failure.at(path);
        let format = format_of(&mut file).map_err(here)?;
        let is_npy = matches!(format, Format::Npy);
        let (shards, mut metadata) = match format {
            Format::Index => shards::open(path, &mut file)?,
            format => {
                let contents = contents(format, file, len).map_err(here)?;
                (vec![Shard { path: path.into(), contents }], Metadata::new())
            }
        };
        let mut tensors = BTreeMap::new();
        for Shard { contents, .. } in &shards {
            metadata.extend(contents.metadata.clone());
            tensors.extend(contents.entries.iter().map(|(name, Entry { shape, array, .. })| {
                let dtype = array.as_ref().ok().map(|array| array.encoding.dtype());
                (name.clone(), TensorInfo { shape: shape.clone(), dtype })
            }));
        }
        Ok(Self { path: path.into(), shards, tensors, metadata, is_npy })
    }

    /// The error for contents that do not suit the caller.
    pub(crate) fn refusal(&self, reason: impl Into<String>) -> Error {
        invalid(reason).at(&self.path)
    }

    /// Whether it is a `.npy` file, whose one tensor has no name but `arr_0`.
    pub fn is_npy(&self) -> bool {
        self.is_npy
    }

    /// Every tensor, by name.
    pub fn tensors(&self) -> &BTreeMap<String, TensorInfo> {
        &self.tensors
    }

    /// The text that a safetensors file carries beside its tensors. Other formats have none.
    pub fn metadata(&self) -> &BTreeMap<String, String> {
        &self.metadata
    }

    /// Reads one tensor, and no other.
    pub fn load(&mut self, name: &str, device: &Device) -> Result<Tensor> {
        self.read(name, Target { device, widens: true })
    }

    /// Reads a model's weight, which must be floats of this shape, and converts it to `dtype`.
    ///
    /// ```
    /// # use anygpu::*;
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let path = folder.path().join("model.safetensors");
    /// # let device = Device::auto();
    /// anygpu::save(&path, [("bias", Tensor::ones(&[3], DType::BF16, &device)?)])?;
    /// let mut file = TensorFile::open(&path)?;
    /// assert_eq!(file.load_weight("bias", &[3], DType::F32, &device)?.to_vec::<f32>()?, [1.; 3]);
    /// assert!(file.load_weight("bias", &[4], DType::F32, &device).is_err());
    /// # Ok::<(), Error>(())
    /// ```
    pub fn load_weight(
        &mut self,
        name: &str,
        shape: &[usize],
        dtype: DType,
        device: &Device,
    ) -> Result<Tensor> {
        let tensor = self.load(name, device)?;
        let is_convertible =
            tensor.dtype().is_float() || (tensor.dtype().is_complex() && dtype.is_complex());
        if tensor.shape() != shape || !is_convertible {
            let reason = format!(
                "`{name}` is {tensor:?}, but the model needs floats of shape {shape:?}; use the file that goes with its settings"
            );
            return Err(super::invalid(reason).at(&self.path));
        }
        tensor.cast(dtype).eval()
    }

    pub(super) fn read(&mut self, name: &str, target: Target<'_>) -> Result<Tensor> {
        let has_it = |shard: &&mut Shard| shard.contents.entries.contains_key(name);
        match self.shards.iter_mut().find(has_it) {
            Some(shard) => shard.read(name, target),
            None => Err(self.unknown(name)),
        }
    }

    /// In the order that they lie on the disk.
    pub(super) fn read_all(&mut self, target: Target<'_>) -> Result<BTreeMap<String, Tensor>> {
        let mut named = BTreeMap::new();
        for shard in &mut self.shards {
            let mut names: Vec<_> = shard.contents.entries.keys().cloned().collect();
            names.sort_by_cached_key(|name| shard.contents.entries[name].place);
            for name in names {
                named.insert(name.clone(), shard.read(&name, target)?);
            }
        }
        Ok(named)
    }

    fn unknown(&self, name: &str) -> Error {
        let nearest = self.tensors.keys().min_by_key(|known| strsim::levenshtein(name, known));
        let hint = nearest.map(|known| format!("; the nearest is `{known}`")).unwrap_or_default();
        let reason = format!("none of its {} tensors is named `{name}`{hint}", self.tensors.len());
        Failure::File { kind: io::ErrorKind::NotFound, reason }.at(&self.path)
    }
}

impl fmt::Debug for TensorFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "TensorFile({}, {} tensors)", self.path.display(), self.tensors.len())
    }
}

impl Shard {
    fn read(&mut self, name: &str, target: Target<'_>) -> Result<Tensor> {
        let Contents { source, entries, .. } = &mut self.contents;
        let Entry { array, place, .. } = &entries[name];
        let tensor = array.as_ref().map_err(invalid).and_then(|array| match source {
            Source::Archive(archive) => archive.read(*place as usize, target),
            Source::Plain { file, len } => {
                file.seek(SeekFrom::Start(*place))?;
                array.read(file, *len - place, target)
            }
        });
        let is_alone = name == npy::NAME && entries.len() == 1;
        tensor.map_err(|failure| {
            if is_alone { failure } else { failure.of_tensor(name) }.at(&self.path)
        })
    }
}

pub(super) fn open_input(path: &Path) -> Result<(Box<dyn Input>, u64), Failure> {
    // Windows would only say that access to it is denied.
    if path.is_dir() {
        let reason = "it is a folder; name a file in it";
        return Err(io::Error::new(io::ErrorKind::IsADirectory, reason).into());
    }
    let mut file = File::open(path)?;
    let metadata = file.metadata()?;
    if metadata.is_file() {
        return Ok((Box::new(BufReader::new(file)), metadata.len()));
    }
    // A pipe has no length to check its header against, until it has been read.
    let mut bytes = Vec::new();
    file.by_ref().take(format::SIGNATURE_BYTES).read_to_end(&mut bytes)?;
    Format::of(&bytes)?;
    let len = bytes.len() + file.read_to_end(&mut bytes)?;
    Ok((Box::new(Cursor::new(bytes)), len as u64))
}

pub(super) fn format_of(file: &mut Box<dyn Input>) -> Result<Format, Failure> {
    let mut start = Vec::new();
    file.take(format::SIGNATURE_BYTES).read_to_end(&mut start)?;
    file.rewind()?;
    Format::of(&start)
}

pub(super) fn contents(
    format: Format,
    file: Box<dyn Input>,
    len: u64,
) -> Result<Contents, Failure> {
    match format {
        Format::Npy => npy::contents(file, len),
        Format::Npz => npz::contents(file, len),
        Format::Safetensors => safetensors::contents(file, len),
        Format::Index => Err(invalid("it is JSON, and not a shard; download the checkpoint again")),
    }
}
