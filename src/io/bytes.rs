//! Files as bytes, for a browser or a network.

use std::{borrow::Borrow, collections::BTreeMap, path::Path};

use super::{FileFormat, Metadata, Named, Target, TensorFile, by_name};
use crate::{Device, Result, Tensor};

/// What errors call a file that has no path.
pub(super) const NAME: &str = "the bytes";

/// As [`load`](crate::load), from the contents of a file.
pub fn load_bytes(bytes: impl Into<Vec<u8>>, device: &Device) -> Result<BTreeMap<String, Tensor>> {
    TensorFile::from_bytes(bytes)?.read_all(Target { device, widens: true })
}

/// As [`save`](crate::save), but it gives the contents of the file.
///
/// ```
/// # use anygpu::*;
/// # let device = Device::auto();
/// let bytes = save_bytes(FileFormat::Npz, [("x", Tensor::eye(2, DType::I32, &device)?)])?;
/// assert_eq!(load_bytes(bytes, &device)?["x"].to_vec::<i32>()?, [1, 0, 0, 1]);
/// # Ok::<(), Error>(())
/// ```
pub fn save_bytes<N: AsRef<str>, T: Borrow<Tensor>>(
    format: FileFormat,
    tensors: impl IntoIterator<Item = (N, T)>,
) -> Result<Vec<u8>> {
    let named = by_name(Path::new(NAME), tensors)?;
    encode(format, &named).map_err(|error| error.with_async_form("save_bytes_async"))
}

/// As [`save_bytes`], on every target.
pub async fn save_bytes_async<N: AsRef<str>, T: Borrow<Tensor>>(
    format: FileFormat,
    tensors: impl IntoIterator<Item = (N, T)>,
) -> Result<Vec<u8>> {
    let mut named = by_name(Path::new(NAME), tensors)?;
    let host = Device::cpu();
    for tensor in named.values_mut() {
        *tensor = tensor.detach().to_async(&host).await?;
    }
    encode(format, &named)
}

fn encode(format: FileFormat, named: &Named) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let written = format.write(&mut bytes, named, Metadata::new());
    written.map(|()| bytes).map_err(|failure| failure.at(Path::new(NAME)))
}
