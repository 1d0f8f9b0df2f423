//! Tells a file's format by its first bytes.

use super::{Failure, invalid};

pub(super) const SIGNATURE_BYTES: u64 = 64;

pub(super) const PICKLE: &str = "it is a Python pickle, as `torch.save` writes, which only Python can open safely; \
                                 convert it with `safetensors.torch.save_file` or `np.save`";

pub(super) enum Format {
    Npy,
    Npz,
    Safetensors,
    /// Of a sharded checkpoint, or else some other JSON.
    Index,
}

impl Format {
    pub fn of(start: &[u8]) -> Result<Self, Failure> {
        let text = encoding_rs::UTF_8.decode(start).0;
        let is_text = text.chars().all(|c| !c.is_control() || c.is_ascii_whitespace());
        let reason = match start {
            [0x93, b'N', b'U', b'M', b'P', b'Y', ..] => return Ok(Self::Npy),
            // This goes before the others, since its first bytes are a length, and can be anything.
            [_, _, _, _, 0, 0, 0, 0, b'{', ..] => return Ok(Self::Safetensors),
            [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] => return Ok(Self::Npz),
            [0x80, 2..=5, ..]
            | [b'c', b'n', b'u', b'm', b'p', b'y', ..]
            | [b'(', b'd' | b'l', b'p', ..] => PICKLE,
            _ if is_text && text.trim_start().starts_with('{') => return Ok(Self::Index),
            [_, _, _, _, _, _, _, _, b'{', b'"', ..] => return Ok(Self::Safetensors),
            [] => "it is empty; copy or download it again",
            [0x1f, 0x8b, ..] => "it is compressed with gzip; unpack it first",
            [0x89, b'H', b'D', b'F', ..] => "it is HDF5; convert it to .npz or safetensors",
            [b'G', b'G', b'U', b'F', ..] => "it is GGUF; get the model's safetensors file instead",
            _ if start.starts_with(b"version https://git-lfs") => {
                "it is a Git LFS pointer, not the data; run `git lfs pull`"
            }
            _ if start.trim_ascii_start().starts_with(b"<") => {
                "it is a web page, not the data; download the file itself, not the page about it"
            }
            _ if is_text && text.contains(|c: char| c.is_ascii_digit() || ",;\t\n".contains(c)) => {
                "it is text, such as CSV, and not a .npy, .npz or safetensors file; \
                 convert it with `np.save(FILE, np.loadtxt(TEXT, delimiter=\",\"))`"
            }
            _ if start.len() < 9 => {
                "it is cut off within its first bytes; copy or download it again"
            }
            _ => "it is not a .npy, .npz or safetensors file; write one with `np.save`",
        };
        Err(invalid(reason))
    }
}
