//! The safetensors format, streamed: the crate's own reader and writer want all of it in memory.

use std::io::{Read, Write};

use safetensors::{
    Dtype,
    tensor::{Metadata, TensorInfo},
};

use super::{
    Failure, Input, Named,
    array::{Array, Encoding},
    fp8::Fp8,
    invalid,
    tensor_file::{Contents, Entry, Source},
};
use crate::DType;

/// The format's own limit.
const MAX_HEADER_BYTES: u64 = 100_000_000;

const DTYPES: [(Dtype, Encoding); 18] = [
    (Dtype::F32, Encoding::Same(DType::F32)),
    (Dtype::F16, Encoding::Same(DType::F16)),
    (Dtype::BF16, Encoding::Same(DType::BF16)),
    (Dtype::F64, Encoding::Same(DType::F64)),
    (Dtype::I32, Encoding::Same(DType::I32)),
    (Dtype::U32, Encoding::Same(DType::U32)),
    (Dtype::I64, Encoding::Same(DType::I64)),
    (Dtype::U8, Encoding::Same(DType::U8)),
    (Dtype::BOOL, Encoding::Same(DType::Bool)),
    (Dtype::I8, Encoding::Same(DType::I8)),
    (Dtype::I16, Encoding::Same(DType::I16)),
    (Dtype::U16, Encoding::Same(DType::U16)),
    (Dtype::U64, Encoding::Same(DType::U64)),
    (Dtype::C64, Encoding::Same(DType::C64)),
    (Dtype::F8_E4M3, Encoding::Fp8(Fp8::E4M3)),
    (Dtype::F8_E5M2, Encoding::Fp8(Fp8::E5M2)),
    (Dtype::F8_E4M3FNUZ, Encoding::Fp8(Fp8::E4M3Fnuz)),
    (Dtype::F8_E5M2FNUZ, Encoding::Fp8(Fp8::E5M2Fnuz)),
];

pub(super) fn contents(mut file: Box<dyn Input>, len: u64) -> Result<Contents, Failure> {
    let mut header_len = [0; 8];
    file.read_exact(&mut header_len)?;
    let header_len = u64::from_le_bytes(header_len);
    if header_len > MAX_HEADER_BYTES || header_len + 8 > len {
        return Err(invalid(format!(
            "it is cut off or damaged: its header claims {header_len} of its {len} bytes; copy or download it again"
        )));
    }
    let mut header = vec![0; header_len as usize];
    file.read_exact(&mut header)?;
    // This checks that the tensors lie end to end, each with the size of its shape.
    let metadata: Metadata = serde_json::from_slice(&header).map_err(|error| {
        invalid(format!("its header is damaged ({error}); copy or download it again"))
    })?;
    let needed = metadata.data_len() as u64;
    let available = len - 8 - header_len;
    if needed > available {
        return Err(invalid(format!(
            "it is cut off: its tensors need {needed} bytes, and {available} are there; copy or download it again"
        )));
    }
    let entries =
        metadata.tensors().into_iter().map(|(name, TensorInfo { dtype, shape, data_offsets })| {
            let array = match DTYPES.iter().find(|(known, _)| known == dtype) {
                Some(&(_, encoding)) => Ok(Array {
                    encoding,
                    big_endian: false,
                    fortran_order: false,
                    shape: shape.clone(),
                }),
                None => Err(format!(
                    "its dtype {dtype} is not supported; convert it to float16 or float32 first"
                )),
            };
            (
                name,
                Entry {
                    shape: shape.clone(),
                    array,
                    place: 8 + header_len + data_offsets.0 as u64,
                },
            )
        });
    Ok(Contents {
        entries: entries.collect(),
        metadata: metadata.metadata().clone().into_iter().flatten().collect(),
        source: Source::Plain { file, len },
    })
}

pub(super) fn write(
    file: &mut dyn Write,
    named: &Named,
    mut text: super::Metadata,
) -> Result<(), Failure> {
    if named.contains_key("__metadata__") {
        return Err(invalid(
            "the format keeps the name `__metadata__` for itself; rename that tensor",
        ));
    }
    // The widest first, so that every tensor is aligned for readers that map the file.
    let mut tensors: Vec<_> = named.iter().collect();
    tensors.sort_by_key(|(_, tensor)| std::cmp::Reverse(tensor.dtype().size()));
    let mut infos = Vec::new();
    let mut end = 0usize;
    for (name, tensor) in &tensors {
        tensor.device().engine().check_size(tensor.dtype(), tensor.len())?;
        let known = DTYPES.iter().find(
            |(_, encoding)| matches!(encoding, Encoding::Same(same) if *same == tensor.dtype()),
        );
        let &(dtype, _) = known.ok_or_else(|| {
            invalid(format!(
                "safetensors has no {}, which `{name}` is; save as .npz, or `cast(DType::C64)` first",
                tensor.dtype()
            ))
        })?;
        let start = end;
        end += tensor.len() * tensor.dtype().size();
        infos.push((
            (*name).clone(),
            TensorInfo { dtype, shape: tensor.shape().into(), data_offsets: (start, end) },
        ));
    }
    text.entry("format".into()).or_insert_with(|| "pt".into());
    let metadata = Metadata::new(Some(text.into_iter().collect()), infos)
        .map_err(|error| invalid(error.to_string()))?;
    // Sorted, so that the same tensors always give the same file.
    let mut header = serde_json::to_value(&metadata).map_err(|error| invalid(error.to_string()))?;
    header.sort_all_objects();
    let mut header = header.to_string().into_bytes();
    if header.len() as u64 > MAX_HEADER_BYTES {
        return Err(invalid(format!(
            "its names and metadata take {} bytes, and the format allows {MAX_HEADER_BYTES}; keep large data in tensors",
            header.len()
        )));
    }
    header.resize(header.len().next_multiple_of(8), b' ');
    file.write_all(&[&(header.len() as u64).to_le_bytes(), &header[..]].concat())?;
    tensors.iter().try_for_each(|(_, tensor)| Ok(file.write_all(tensor.to_host()?.bytes())?))
}
