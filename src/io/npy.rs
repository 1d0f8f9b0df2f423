//! NumPy's `.npy`, versions 1 to 3.
//!
//! The header is read here, and not by one of the npy crates, since those allocate and multiply by
//! its numbers before checking them.

use std::io::{Read, Write};

use super::{
    Failure, Input, Metadata,
    array::{Array, Encoding},
    invalid,
    tensor_file::{Contents, Entry, Source},
};
use crate::{DType, Tensor};

const MAGIC: &[u8] = b"\x93NUMPY";
const MAX_HEADER_BYTES: u32 = 1 << 20;

const CODES: [(&str, DType); 14] = [
    ("f2", DType::F16),
    ("f4", DType::F32),
    ("f8", DType::F64),
    ("c8", DType::C64),
    ("c16", DType::C128),
    ("i1", DType::I8),
    ("i2", DType::I16),
    ("i4", DType::I32),
    ("i8", DType::I64),
    ("u1", DType::U8),
    ("u2", DType::U16),
    ("u4", DType::U32),
    ("u8", DType::U64),
    ("b1", DType::Bool),
];

/// As NumPy names an array that has no name.
pub(super) const NAME: &str = "arr_0";

pub(super) fn contents(mut file: Box<dyn Input>, len: u64) -> Result<Contents, Failure> {
    let (array, available) = read_header(&mut file, len)?;
    let entry = Entry { shape: array.shape.clone(), array: Ok(array), place: len - available };
    let source = Source::Plain { file, len };
    let entries = [(NAME.into(), entry)].into();
    Ok(Contents { source, entries, metadata: Metadata::new() })
}

/// `len` is the size of all that `file` gives. Also returns how much of that is left.
pub(super) fn read_header(file: &mut dyn Read, len: u64) -> Result<(Array, u64), Failure> {
    let mut start = [0; 8];
    let mut header_len = [0; 4];
    file.read_exact(&mut start)?;
    let width = match (start.starts_with(MAGIC), start[6]) {
        (false, _) => {
            return Err(invalid("it is not a .npy array; write the archive with `np.savez`"));
        }
        (true, 1) => 2,
        (true, 2 | 3) => 4,
        (true, version) => {
            return Err(invalid(format!(
                "it is .npy version {version}, and 1 to 3 are known; save it again with `np.save`"
            )));
        }
    };
    file.read_exact(&mut header_len[..width])?;
    let header_len = u32::from_le_bytes(header_len);
    let available = len
        .checked_sub(8 + width as u64 + u64::from(header_len))
        .filter(|_| header_len <= MAX_HEADER_BYTES);
    let available = available.ok_or_else(|| invalid(format!("it is cut off or damaged: its header claims {header_len} of its {len} bytes; copy or download it again")))?;
    let mut header = vec![0; header_len as usize];
    file.read_exact(&mut header)?;
    Ok((parse(&String::from_utf8_lossy(&header))?, available))
}

/// Reads a Python dictionary such as `{'descr': '<f4', 'fortran_order': False, 'shape': (2, 3)}`.
fn parse(header: &str) -> Result<Array, Failure> {
    let text: String = header
        .chars()
        .filter(|c| !c.is_whitespace())
        .map(|c| if c == '"' { '\'' } else { c })
        .collect();
    let damaged = || {
        invalid(format!(
            "its header is damaged: {:?}; save it again",
            header.trim().chars().take(100).collect::<String>()
        ))
    };
    let value =
        |key: &str| text.split_once(&format!("'{key}':")).map(|(_, rest)| rest).ok_or_else(damaged);
    let between = |text: &'_ str, open: char, close: char| {
        Some(text.strip_prefix(open)?.split_once(close)?.0.to_owned())
    };

    if value("descr")?.starts_with('[') {
        return Err(invalid(
            "it is a structured array; save its fields apart, or its bytes with `view(np.uint8)`",
        ));
    }
    let descr = between(value("descr")?, '\'', '\'').ok_or_else(damaged)?;
    let code = descr.trim_start_matches(['<', '>', '|', '=']);
    let known = CODES.iter().find(|(known, _)| *known == code);
    let encoding = Encoding::Same(known.ok_or_else(|| unsupported(&descr, code))?.1);
    let fortran_order = value("fortran_order")?.starts_with("True");
    if !fortran_order && !value("fortran_order")?.starts_with("False") {
        return Err(damaged());
    }
    // Python 2 wrote an `L` after each size.
    let sizes = between(value("shape")?, '(', ')').ok_or_else(damaged)?;
    let shape: Vec<usize> = sizes
        .split_terminator(',')
        .map(|size| size.trim_end_matches('L').parse().map_err(|_| damaged()))
        .collect::<Result<_, _>>()?;
    Ok(Array { encoding, big_endian: descr.starts_with('>'), fortran_order, shape })
}

fn unsupported(descr: &str, code: &str) -> Failure {
    invalid(match code.as_bytes() {
        [b'O', ..] => "it is an object array, which is a pickle inside; make it numeric with `np.stack` or `astype(np.float32)`".into(),
        [b'c', ..] => format!("its dtype `{descr}` is not supported; convert it with `astype(np.complex128)`"),
        [b'U' | b'S', ..] => format!("it holds text (`{descr}`); save only the numeric arrays"),
        b"V2" => "it holds raw 2-byte values, as NumPy writes for bfloat16; save it as safetensors, or with `astype(np.float32)`".into(),
        _ => format!("its dtype `{descr}` is not supported; convert it with `astype(np.float32)` or `astype(np.int64)`"),
    })
}

pub(super) fn write(file: &mut dyn Write, tensor: &Tensor) -> Result<(), Failure> {
    let dtype = tensor.dtype();
    let code = CODES.iter().find(|(_, known)| *known == dtype);
    let (code, _) = code.ok_or_else(|| {
        invalid(format!(
            "NumPy has no {dtype}; save it as safetensors, or `cast(DType::F32)` first"
        ))
    })?;
    let order = if dtype.size() == 1 { '|' } else { '<' };
    let sizes: String = tensor.shape().iter().map(|size| format!("{size}, ")).collect();
    let header =
        format!("{{'descr': '{order}{code}', 'fortran_order': False, 'shape': ({sizes}), }}");
    // The data starts on a multiple of 64 bytes, after the magic, the version and the length.
    let len = (10 + header.len() + 1).next_multiple_of(64) - 10;
    let values = tensor.to_host()?;
    file.write_all(&[MAGIC, &[1, 0], &(len as u16).to_le_bytes()].concat())?;
    writeln!(file, "{header:width$}", width = len - 1)?;
    Ok(file.write_all(values.bytes())?)
}
