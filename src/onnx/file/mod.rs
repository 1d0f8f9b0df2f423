//! Reads a model's structure, and then its tensors one at a time.

mod elements;
pub(super) mod proto;
mod tensors;

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Cursor, Read, Seek},
    path::{Path, PathBuf},
};

use prost::{Message, bytes::Buf};

pub(super) use self::{elements::ElementType, tensors::Stored};
use crate::{Error, Result};

trait Input: Read + Seek {}
impl<T: Read + Seek> Input for T {}

pub(super) struct ModelFile<'a> {
    reader: BufReader<Box<dyn Input + 'a>>,
    len: u64,
    /// `None` for bytes in memory.
    path: Option<PathBuf>,
}

impl<'a> ModelFile<'a> {
    pub fn open(path: &Path) -> Result<Self> {
        let (file, len) = open_regular(path).map_err(|error| Error::file(path, error))?;
        Ok(Self { reader: BufReader::new(Box::new(file)), len, path: Some(path.into()) })
    }

    pub fn of_bytes(bytes: &'a [u8]) -> Self {
        let reader = BufReader::new(Box::new(Cursor::new(bytes)) as Box<dyn Input>);
        Self { reader, len: bytes.len() as u64, path: None }
    }

    /// The error for contents that are at fault.
    pub fn invalid(&self, reason: impl Into<String>) -> Error {
        self.failure(io::Error::new(io::ErrorKind::InvalidData, reason.into()))
    }

    fn failure(&self, cause: io::Error) -> Error {
        Error::file(self.path.as_deref().unwrap_or(Path::new("the model's bytes")), cause)
    }

    pub fn decode(&mut self) -> Result<proto::Model> {
        let start = self.reader.fill_buf().map(other_format);
        if let Some(reason) = start.map_err(|error| self.failure(error))? {
            return Err(self.invalid(reason));
        }
        let remaining = usize::try_from(self.len)
            .map_err(|_| self.invalid("it is too large for this system; use external data"))?;
        let mut stream = Stream { reader: &mut self.reader, remaining, failure: None };
        let model = proto::Model::decode(&mut stream);
        if let Some(cause) = stream.failure {
            return Err(self.failure(cause));
        }
        model.map_err(|error| {
            let error = error.to_string();
            // The rest lists every enclosing message.
            let cause = error.rsplit(": ").next().unwrap_or_default();
            self.invalid(match cause {
                "recursion limit reached" => {
                    "its graphs are nested too deeply; nest them at most 30 deep".into()
                }
                "buffer underflow" => {
                    "it is cut off, or is no ONNX model; copy or download it again".into()
                }
                _ => format!("it is damaged, or is no ONNX model ({cause}); export it again"),
            })
        })
    }
}

/// With its length. Opening a pipe could wait for ever, and its weights could not be read later.
fn open_regular(path: &Path) -> io::Result<(File, u64)> {
    let metadata = path.metadata()?;
    if !metadata.is_file() {
        let reason = "it is a folder, a pipe or a device; name a regular file";
        return Err(io::Error::new(io::ErrorKind::InvalidInput, reason));
    }
    Ok((File::open(path)?, metadata.len()))
}

/// What people have in place of a model.
fn other_format(start: &[u8]) -> Option<&'static str> {
    let text = start.strip_prefix(b"\xef\xbb\xbf").unwrap_or(start).trim_ascii_start();
    Some(match start {
        [] => "it is empty; copy or download it again",
        [b'P', b'K', 3, 4, ..] | [0x80, 2..=5, ..] => {
            "it is a zip archive or a pickle, as `torch.save` writes; use `torch.onnx.export`"
        }
        [0x1f, 0x8b, ..] => "it is compressed with gzip; unpack it first",
        [_, _, _, _, b'O', b'R', b'T', b'M', ..] => {
            "it is in ONNX Runtime's own format; use the .onnx file that it was made from"
        }
        [b'G', b'G', b'U', b'F', ..] | [_, _, _, _, 0, 0, 0, 0, b'{', b'"', ..] => {
            "it is GGUF or safetensors, which hold weights and no graph; get the model's .onnx file"
        }
        _ if text.starts_with(b"version https://git-lfs") => {
            "it is a Git LFS pointer, not the model; run `git lfs pull`"
        }
        _ if text.starts_with(b"<") => {
            "it is a web page or other text, not the model; download the .onnx file itself"
        }
        _ if text.starts_with(b"{") => "it is JSON; name the .onnx file, in ONNX's binary form",
        _ => return None,
    })
}

/// Lets `prost` decode from a file. What it skips is never read.
struct Stream<'a, R> {
    reader: &'a mut BufReader<R>,
    remaining: usize,
    failure: Option<io::Error>,
}

impl<R: Read + Seek> Stream<'_, R> {
    fn skip(&mut self, count: usize) -> io::Result<()> {
        self.reader.seek_relative(count as i64)?;
        if self.remaining > 0 && self.reader.fill_buf()?.is_empty() {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        Ok(())
    }
}

impl<R: Read + Seek> Buf for Stream<'_, R> {
    fn remaining(&self) -> usize {
        self.remaining
    }

    fn chunk(&self) -> &[u8] {
        // A `Buf` cannot fail, but zeros are no valid field, and so end the decoding.
        let bytes = if self.failure.is_some() { &[0; 64] } else { self.reader.buffer() };
        &bytes[..bytes.len().min(self.remaining)]
    }

    fn advance(&mut self, count: usize) {
        self.remaining -= count;
        if self.failure.is_none() {
            self.failure = self.skip(count).err();
        }
    }
}
