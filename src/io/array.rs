//! Reads one array's bytes into a tensor, whichever file they are in.

use std::io::Read;

use half::f16;

use super::{Failure, Target, fp8::Fp8, invalid};
use crate::{
    DType, Tensor,
    layout::{MAX_RANK, element_count},
    storage::HostBuffer,
};

/// How elements are written in a file.
#[derive(Clone, Copy)]
pub(super) enum Encoding {
    Same(DType),
    Fp8(Fp8),
}

impl Encoding {
    fn size(self) -> usize {
        match self {
            Self::Same(dtype) => dtype.size(),
            Self::Fp8(_) => 1,
        }
    }

    pub fn dtype(self) -> DType {
        match self {
            Self::Same(dtype) => dtype,
            Self::Fp8(_) => DType::F16,
        }
    }
}

pub(super) struct Array {
    pub encoding: Encoding,
    pub big_endian: bool,
    /// Whether the first axis varies fastest.
    pub fortran_order: bool,
    pub shape: Vec<usize>,
}

impl Array {
    /// `available` is the most that `file` can still give. Nothing is allocated past that.
    pub fn read(
        &self,
        file: &mut dyn Read,
        available: u64,
        Target { device, widens }: Target<'_>,
    ) -> Result<Tensor, Failure> {
        let Self { encoding, shape, .. } = self;
        let len = element_count(shape).ok_or_else(|| {
            invalid(format!(
                "its header gives the impossible shape {:?}; the file is damaged",
                &shape[..shape.len().min(MAX_RANK + 1)]
            ))
        })?;
        let (size, dtype) = (encoding.size(), encoding.dtype());
        if (len * size) as u64 > available {
            return Err(invalid(format!(
                "it is cut off, or its header is wrong: shape {shape:?} needs {} bytes, and {available} are there; copy or download it again",
                len * size
            )));
        }
        if matches!(encoding, Encoding::Fp8(_)) && !widens {
            return Err(invalid(
                "a kernel cannot take float8; save it with `astype(np.float16)`, or with `view(np.uint8)` to give its bytes",
            ));
        }
        device.engine().check_size(dtype, len)?;
        let mut values = HostBuffer::allocate(dtype, len)?;
        let bytes = values.bytes_mut();
        file.read_exact(&mut bytes[..len * size])?;
        if self.big_endian {
            bytes.chunks_exact_mut(dtype.real().size()).for_each(<[u8]>::reverse);
        }
        match encoding {
            Encoding::Same(DType::Bool) => {
                bytes.iter_mut().for_each(|byte| *byte = u8::from(*byte != 0))
            }
            Encoding::Same(_) => {}
            Encoding::Fp8(format) => widen(bytes, *format),
        }
        if !self.fortran_order {
            return Ok(Tensor::from_host(values, shape, device)?);
        }
        let stored: Vec<_> = shape.iter().rev().copied().collect();
        let reversed: Vec<_> = (0..shape.len() as isize).rev().collect();
        Ok(Tensor::from_host(values, &stored, device)?.permute(&reversed)?)
    }
}

/// Spreads the fp8 values in the first half of `bytes` over all of it, last first.
fn widen(bytes: &mut [u8], format: Fp8) {
    let table: [f16; 256] = std::array::from_fn(|bits| format.widen(bits as u8));
    for index in (0..bytes.len() / 2).rev() {
        let value = table[usize::from(bytes[index])];
        bytes[2 * index..][..2].copy_from_slice(&value.to_le_bytes());
    }
}
