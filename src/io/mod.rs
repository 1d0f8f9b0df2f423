//! Files that hold values only, and so open on any device: safetensors, `.npy` and `.npz`.

mod array;
mod bytes;
mod format;
mod fp8;
mod npy;
mod npz;
mod safetensors;
mod shards;
mod tensor_file;

use std::{
    borrow::Borrow,
    collections::BTreeMap,
    io::{self, Read, Seek, Write},
    path::Path,
};

pub use self::{
    bytes::{load_bytes, save_bytes, save_bytes_async},
    tensor_file::{TensorFile, TensorInfo},
};
use crate::{Device, Error, Result, Tensor, platform::files};

type Named = BTreeMap<String, Tensor>;
type Metadata = BTreeMap<String, String>;

/// A kind of file that [`save_bytes`] writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FileFormat {
    /// NumPy's file of one array, whose name is not kept.
    Npy,
    /// NumPy's archive.
    Npz,
    /// safetensors.
    Safetensors,
}

impl FileFormat {
    fn write(self, sink: &mut dyn Write, named: &Named, metadata: Metadata) -> Result<(), Failure> {
        match (self, &Vec::from_iter(named.values())[..]) {
            (Self::Npy, [only]) => npy::write(sink, only),
            (Self::Npy, all) => Err(misused(format!(
                "a .npy file holds one tensor, not {}; use another format",
                all.len()
            ))),
            (Self::Npz, _) => npz::write(sink, named),
            (Self::Safetensors, _) => safetensors::write(sink, named, metadata),
        }
    }
}

/// Where a file's arrays go.
#[derive(Clone, Copy)]
pub(crate) struct Target<'a> {
    pub device: &'a Device,
    /// Whether fp8, which has no dtype here, is widened. If not, it is refused.
    pub widens: bool,
}

/// Loads every tensor in a safetensors or `.npz` file, one at a time.
///
/// The contents decide the format, not the name. A `.npy` file gives one tensor, `arr_0`, and the
/// index of a sharded checkpoint gives those of all its shards. fp8 is widened to f16
/// without loss. [`TensorFile`] lists a file, and loads only some of it.
///
/// ```
/// use anygpu::{DType, Device, Tensor};
///
/// # let folder = tempfile::tempdir().unwrap();
/// # let path = folder.path().join("model.safetensors");
/// let weights = Tensor::eye(2, DType::F32, &Device::auto())?;
/// anygpu::save(&path, [("weights", &weights)])?;
/// let loaded = anygpu::load(&path, &Device::cpu())?;
/// assert_eq!(loaded["weights"].to_vec::<f32>()?, [1., 0., 0., 1.]);
/// # Ok::<(), anygpu::Error>(())
/// ```
pub fn load(path: impl AsRef<Path>, device: &Device) -> Result<BTreeMap<String, Tensor>> {
    TensorFile::open(path)?.read_all(Target { device, widens: true })
}

/// Saves named tensors: as NumPy's archive if the name ends in `.npz`, and otherwise as safetensors.
///
/// The file is replaced in one step, so a failure leaves the old one whole.
pub fn save<N: AsRef<str>, T: Borrow<Tensor>>(
    path: impl AsRef<Path>,
    tensors: impl IntoIterator<Item = (N, T)>,
) -> Result<()> {
    save_with_metadata(path, tensors, Metadata::new())
}

/// As [`save`], with text that [`TensorFile::metadata`] gives back. Only safetensors can hold any.
///
/// Its `format` is `pt` unless that is given, since transformers may refuse a file without it.
pub fn save_with_metadata<N: AsRef<str>, T: Borrow<Tensor>>(
    path: impl AsRef<Path>,
    tensors: impl IntoIterator<Item = (N, T)>,
    metadata: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>,
) -> Result<()> {
    let path = path.as_ref();
    let metadata: Metadata = (metadata.into_iter())
        .map(|(key, value)| (key.as_ref().into(), value.as_ref().into()))
        .collect();
    let named = by_name(path, tensors)?;
    let format = match path.extension().map(std::ffi::OsStr::to_ascii_lowercase) {
        Some(extension) if extension == "npy" => Err(misused(
            "a .npy file has no names; use `save_npy`, or end the name in .npz or .safetensors",
        )),
        Some(extension) if extension == "npz" && !metadata.is_empty() => {
            Err(misused("a .npz file has no place for metadata; end the name in .safetensors"))
        }
        Some(extension) if extension == "npz" => Ok(FileFormat::Npz),
        _ => Ok(FileFormat::Safetensors),
    };
    format
        .and_then(|format| files::replace(path, |file| format.write(file, &named, metadata)))
        .map_err(|failure| failure.at(path))
}

fn by_name<N: AsRef<str>, T: Borrow<Tensor>>(
    path: &Path,
    tensors: impl IntoIterator<Item = (N, T)>,
) -> Result<Named> {
    let mut named = Named::new();
    for (name, tensor) in tensors {
        if named.insert(name.as_ref().into(), tensor.borrow().clone()).is_some() {
            return Err(
                misused(format!("two tensors are named `{}`; rename one", name.as_ref())).at(path)
            );
        }
    }
    Ok(named)
}

impl Tensor {
    /// Loads a `.npy` file, or any file that [`load`] takes if it holds just one tensor.
    pub fn load_npy(path: impl AsRef<Path>, device: &Device) -> Result<Self> {
        load_one(path.as_ref(), Target { device, widens: true })
    }

    /// Saves the values as a `.npy` file. It is replaced in one step, so a failure leaves the old
    /// one whole.
    pub fn save_npy(&self, path: impl AsRef<Path>) -> Result<()> {
        files::replace(path.as_ref(), |file| npy::write(file, self))
            .map_err(|failure| failure.at(path.as_ref()))
    }
}

pub(crate) fn load_one(path: &Path, target: Target<'_>) -> Result<Tensor> {
    let mut file = TensorFile::open(path)?;
    let names: Vec<_> = file.tensors().keys().take(8).cloned().collect();
    match &names[..] {
        [only] => file.read(only, target),
        _ => Err(invalid(format!(
            "it holds {} tensors, such as {names:?}; use `anygpu::load`, or save one by itself",
            file.tensors().len()
        ))
        .at(path)),
    }
}

/// `name` stands for the sink in errors.
pub(crate) fn write_npy(sink: &mut dyn Write, name: &str, tensor: &Tensor) -> Result<()> {
    let written = npy::write(sink, tensor).and_then(|()| Ok(sink.flush()?));
    written.map_err(|failure| failure.at(Path::new(name)))
}

trait Input: Read + Seek + Send + Sync {}
impl<T: Read + Seek + Send + Sync> Input for T {}

/// An error that has yet to learn which file it is about.
pub(crate) enum Failure {
    File { kind: io::ErrorKind, reason: String },
    Device(Error),
}

fn invalid(reason: impl Into<String>) -> Failure {
    Failure::File { kind: io::ErrorKind::InvalidData, reason: reason.into() }
}

fn misused(reason: impl Into<String>) -> Failure {
    Failure::File { kind: io::ErrorKind::InvalidInput, reason: reason.into() }
}

impl Failure {
    fn at(self, path: &Path) -> Error {
        match self {
            Self::File { kind, reason } => Error::File { path: path.into(), kind, reason },
            Self::Device(error) => error,
        }
    }

    fn of_tensor(self, name: &str) -> Self {
        self.explained(&format!("`{name}`"))
    }

    /// Says first what it is about.
    fn explained(self, subject: &str) -> Self {
        match self {
            Self::File { kind, reason } => {
                Self::File { kind, reason: format!("{subject}: {reason}") }
            }
            device => device,
        }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Device(error)
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::UnexpectedEof => invalid("it is cut off; copy or download it again"),
            kind => Self::File { kind, reason: error.to_string() },
        }
    }
}
