//! NumPy's `.npz`: a zip archive of `.npy` files.

use std::{
    collections::BTreeMap,
    io::{self, BufWriter, Read, Write},
};

use zip::{CompressionMethod, ZipArchive, ZipWriter, result::ZipError, write::SimpleFileOptions};

use super::{
    Failure, Input, Metadata, Named, Target,
    array::Array,
    format::PICKLE,
    invalid, npy,
    tensor_file::{Contents, Entry, Source},
};
use crate::Tensor;

/// Deflate cannot do better, so a larger claim is a lie.
const MAX_COMPRESSION: u64 = 1032;

impl From<ZipError> for Failure {
    fn from(error: ZipError) -> Self {
        match error {
            ZipError::Io(error) => error.into(),
            ZipError::InvalidArchive(_) => {
                invalid(format!("it is cut off or damaged ({error}); copy or download it again"))
            }
            error => invalid(format!("{error}; write it with `np.savez` or `np.savez_compressed`")),
        }
    }
}

pub(super) struct Archive {
    zip: ZipArchive<Box<dyn Input>>,
    len: u64,
}

pub(super) fn contents(file: Box<dyn Input>, len: u64) -> Result<Contents, Failure> {
    let mut archive = Archive { zip: ZipArchive::new(file)?, len };
    let mut names = Vec::new();
    for index in 0..archive.zip.len() {
        names.push(
            String::from_utf8_lossy(archive.zip.by_index_raw(index)?.name_raw()).into_owned(),
        );
    }
    if names.iter().any(|name| name.ends_with("data.pkl")) {
        return Err(invalid(PICKLE));
    }
    let mut entries = BTreeMap::new();
    for (index, name) in names.iter().enumerate().filter(|(_, name)| !is_litter(name)) {
        // An array that cannot be read, such as one of text, keeps nobody from the others.
        let array =
            archive.with_array(index, |array, _, _| Ok(array)).map_err(|failure| match failure {
                Failure::File { reason, .. } => reason,
                Failure::Device(error) => error.to_string(),
            });
        let shape = array.as_ref().map(|array| array.shape.clone()).unwrap_or_default();
        let name = name.strip_suffix(".npy").unwrap_or(name);
        entries.insert(name.into(), Entry { shape, array, place: index as u64 });
    }
    Ok(Contents { source: Source::Archive(archive), entries, metadata: Metadata::new() })
}

/// Folders, and what macOS and Windows leave in them, hold no arrays.
fn is_litter(path: &str) -> bool {
    let name = path.rsplit('/').next().unwrap_or(path);
    path.split('/').any(|folder| folder == "__MACOSX")
        || ["", ".DS_Store", "Thumbs.db", "desktop.ini"].contains(&name)
}

impl Archive {
    pub fn read(&mut self, index: usize, target: Target<'_>) -> Result<Tensor, Failure> {
        self.with_array(index, |array, data, available| {
            let tensor = array.read(data, available, target)?;
            // The checksum is only tested at the end of the entry.
            io::copy(data, &mut io::sink())?;
            Ok(tensor)
        })
    }

    /// Gives an entry's header, its data, and the most bytes that there can be of that.
    fn with_array<T>(
        &mut self,
        index: usize,
        read: impl FnOnce(Array, &mut dyn Read, u64) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        let mut entry = self.zip.by_index(index)?;
        let ratio =
            if entry.compression() == CompressionMethod::Stored { 1 } else { MAX_COMPRESSION };
        let len = entry.size().min(entry.compressed_size().min(self.len).saturating_mul(ratio));
        let header = npy::read_header(&mut entry, len);
        header.and_then(|(array, available)| read(array, &mut entry, available)).map_err(as_damage)
    }
}

/// The decompressor calls a damaged stream an invalid input.
fn as_damage(failure: Failure) -> Failure {
    match failure {
        Failure::File { kind: io::ErrorKind::InvalidInput, reason } => {
            invalid(format!("it is damaged ({reason}); copy or download it again"))
        }
        other => other,
    }
}

pub(super) fn write(file: &mut dyn Write, named: &Named) -> Result<(), Failure> {
    // As a stream, so that a failed write cannot fail again, and loudly, when the writer is dropped.
    let mut sink = FirstError { file: BufWriter::new(file), error: None };
    let mut archive = ZipWriter::new_stream(&mut sink);
    for (name, tensor) in named {
        let is_large = (tensor.len() * tensor.dtype().size()) as u64 >= 1 << 31;
        archive.start_file(
            format!("{name}.npy"),
            SimpleFileOptions::default()
                .compression_method(CompressionMethod::Stored)
                .large_file(is_large),
        )?;
        npy::write(&mut archive, tensor).map_err(|failure| failure.of_tensor(name))?;
    }
    archive.finish()?;
    Ok(sink.error.map_or_else(|| sink.file.flush(), Err)?)
}

/// Keeps the first error for later, and drops what is written after it.
struct FirstError<W> {
    file: W,
    error: Option<io::Error>,
}

impl<W: Write> Write for FirstError<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.error.is_none() {
            self.error = self.file.write_all(bytes).err();
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
