//! Reads one array's bytes into a tensor, whichever file they are in.

use std::io::Read;

use bytemuck::Pod;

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
    I8,
    I16,
    U16,
    /// Read as i64, if every value is one.
    U64,
    Fp8(Fp8),
}

impl Encoding {
    fn size(self) -> usize {
        match self {
            Self::Same(dtype) => dtype.size(),
            Self::I8 | Self::Fp8(_) => 1,
            Self::I16 | Self::U16 => 2,
            Self::U64 => 8,
        }
    }

    /// NumPy's name for elements that have no dtype here.
    fn foreign_name(self) -> Option<&'static str> {
        match self {
            Self::Same(_) => None,
            Self::I8 => Some("int8"),
            Self::I16 => Some("int16"),
            Self::U16 => Some("uint16"),
            Self::U64 => Some("uint64"),
            Self::Fp8(_) => Some("float8"),
        }
    }

    pub fn dtype(self) -> DType {
        match self {
            Self::Same(dtype) => dtype,
            Self::I8 | Self::I16 => DType::I32,
            Self::U16 => DType::U32,
            Self::U64 => DType::I64,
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
        if let Some(own) = encoding.foreign_name().filter(|_| !widens) {
            let nearest =
                dtype.to_string().replace('i', "int").replace('u', "uint").replace('f', "float");
            return Err(invalid(format!(
                "a kernel cannot take {own}; save it with `astype(np.{nearest})`, or with `view(np.uint8)` to give its bytes"
            )));
        }
        device.engine().check_size(dtype, len)?;
        let mut values = HostBuffer::allocate(dtype, len)?;
        let bytes = values.bytes_mut();
        file.read_exact(&mut bytes[..len * size])?;
        if self.big_endian {
            bytes[..len * size].chunks_exact_mut(size).for_each(<[u8]>::reverse);
        }
        match encoding {
            Encoding::Same(DType::Bool) => {
                bytes.iter_mut().for_each(|byte| *byte = u8::from(*byte != 0))
            }
            Encoding::Same(_) => {}
            Encoding::I8 => widen(bytes, <i32 as From<i8>>::from),
            Encoding::I16 => widen(bytes, <i32 as From<i16>>::from),
            Encoding::U16 => widen(bytes, <u32 as From<u16>>::from),
            Encoding::Fp8(format) => {
                let table: [_; 256] = std::array::from_fn(|bits| format.widen(bits as u8));
                widen(bytes, |bits: u8| table[usize::from(bits)])
            }
            Encoding::U64 => {
                if let Some(value) = bytemuck::cast_slice::<u8, u64>(bytes)
                    .iter()
                    .find(|&&value| value > i64::MAX as u64)
                {
                    return Err(invalid(format!(
                        "it holds the uint64 {value}, which no dtype here can; save it with `view(np.int64)` or `astype(np.float64)`"
                    )));
                }
            }
        }
        if !self.fortran_order {
            return Ok(Tensor::from_host(values, shape, device)?);
        }
        let stored: Vec<_> = shape.iter().rev().copied().collect();
        let reversed: Vec<_> = (0..shape.len() as isize).rev().collect();
        Ok(Tensor::from_host(values, &stored, device)?.permute(&reversed)?)
    }
}

/// Spreads narrow numbers from the start of `bytes` over all of it, last first.
fn widen<Narrow: Pod, Wide: Pod>(bytes: &mut [u8], convert: impl Fn(Narrow) -> Wide) {
    let [narrow, wide] = [size_of::<Narrow>(), size_of::<Wide>()];
    for index in (0..bytes.len() / wide).rev() {
        let value = convert(bytemuck::pod_read_unaligned(&bytes[index * narrow..][..narrow]));
        bytes[index * wide..][..wide].copy_from_slice(bytemuck::bytes_of(&value));
    }
}
