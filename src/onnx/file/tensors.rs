//! A model's tensors, wherever their values are: in the message, in raw bytes, or in another file.

use std::{
    io::{self, Read, Seek, SeekFrom},
    path::{Component, Path, PathBuf},
};

use super::{ElementType, ModelFile, open_regular, proto};
use crate::{DType, Device, Error, Result, Tensor};

/// A tensor that has yet to be read.
pub enum Stored {
    Dense(Box<proto::Tensor>),
    Sparse(Box<proto::SparseTensor>),
}

impl Stored {
    pub fn of(fields: proto::TensorFields) -> Self {
        Self::Dense(Box::new(proto::Tensor { fields, raw: None }))
    }

    pub fn fields(&self) -> &proto::TensorFields {
        match self {
            Self::Dense(tensor) => &tensor.fields,
            Self::Sparse(tensor) => &tensor.values.fields,
        }
    }

    pub fn element_type(&self) -> ElementType {
        ElementType(self.fields().element_type)
    }

    pub fn shape(&self) -> &[i64] {
        match self {
            Self::Dense(tensor) => &tensor.fields.shape,
            Self::Sparse(tensor) => &tensor.shape,
        }
    }

    /// It saturates where the shape is impossible, which reading it reports.
    pub fn len(&self) -> u64 {
        self.shape().iter().fold(1, |len, &size| len.saturating_mul(size as u64))
    }
}

impl ModelFile<'_> {
    pub fn read(&mut self, name: &str, stored: Stored, device: &Device) -> Result<Tensor> {
        match stored {
            Stored::Dense(tensor) => self.read_dense(name, *tensor, device),
            Stored::Sparse(tensor) => self.read_sparse(name, *tensor, device),
        }
    }

    fn read_sparse(
        &mut self,
        name: &str,
        sparse: proto::SparseTensor,
        device: &Device,
    ) -> Result<Tensor> {
        let shape = self.shape(name, &sparse.shape)?;
        let values = self.read_dense(name, sparse.values, device)?;
        let mut places = self.read_dense(name, sparse.indices, device)?;
        if places.ndim() == 2 {
            let strides = (1..=shape.len()).map(|axis| shape[axis..].iter().product::<usize>());
            let strides = strides.map(|stride| stride as i64).collect();
            places = places.matmul(&Tensor::from_vec(strides, &[shape.len()], device)?)?;
        }
        let mut dense = Tensor::zeros(&shape, values.dtype(), device)?.flatten()?;
        dense.put_along_axis(&places, &values, 0)?;
        dense.reshape(&shape)
    }

    fn shape(&self, name: &str, sizes: &[i64]) -> Result<Vec<usize>> {
        let shape: Option<Vec<usize>> = sizes.iter().map(|&size| size.try_into().ok()).collect();
        shape.filter(|shape| Tensor::broadcast_shapes(&[shape]).is_ok()).ok_or_else(|| {
            let start = &sizes[..sizes.len().min(8)];
            self.invalid(format!(
                "`{name}` has the impossible shape {start:?}; the file is damaged"
            ))
        })
    }

    fn read_dense(&mut self, name: &str, tensor: proto::Tensor, device: &Device) -> Result<Tensor> {
        let proto::Tensor { fields, raw } = tensor;
        let shape = self.shape(name, &fields.shape)?;
        let len: usize = shape.iter().product();
        let element_type = ElementType(fields.element_type);
        if let Some(dtype) = element_type.widened() {
            let shape_of_pairs = vec![len.div_ceil(2) as i64];
            let fields = proto::TensorFields { shape: shape_of_pairs, element_type: 2, ..fields };
            let pairs = self.read_dense(name, proto::Tensor { fields, raw }, device)?;
            let high_bits = Tensor::stack(&[&pairs << 4, pairs], 1)?.cast(dtype);
            return (high_bits >> 4).flatten()?.slice(0, ..len)?.reshape(&shape)?.eval();
        }
        let dtype = element_type.dtype();
        let dtype = dtype.ok_or_else(|| self.invalid(format!("`{name}` has {element_type}")))?;
        let needed = len as u64 * dtype.size() as u64;
        let check = |file: &Self, found: u64, needed: u64, unit: &str| {
            match found == needed {
            true => Ok(()),
            false => Err(file.invalid(format!(
                "`{name}` has {found} {unit}, where {dtype} {shape:?} needs {needed}; the file is damaged"
            ))),
        }
        };

        if fields.is_external {
            let External { path, offset, len } = self.external(name, &fields.external)?;
            check(self, len.unwrap_or(needed), needed, "bytes")?;
            let file = open_part(&path, offset, needed).map_err(|cause| {
                let reason = format!("{cause}. It is the model's external data, for `{name}`");
                Error::file(&path, io::Error::new(cause.kind(), reason))
            })?;
            return Tensor::from_reader(file, &shape, dtype, device);
        }
        if let Some(proto::Span { from_end, len }) = raw {
            check(self, len.min(from_end), needed, "bytes")?;
            let start = SeekFrom::Start(self.len - from_end);
            self.reader.seek(start).map_err(|cause| self.failure(cause))?;
            return Tensor::from_reader(&mut self.reader, &shape, dtype, device);
        }

        let found = match dtype {
            DType::F32 => fields.floats.len(),
            DType::F64 => fields.doubles.len(),
            DType::I64 => fields.longs.len(),
            DType::U32 | DType::U64 => fields.unsigned_longs.len(),
            _ => fields.ints.len(),
        };
        check(self, found as u64, len as u64, "values")?;
        let host = &Device::cpu();
        match dtype {
            DType::F32 => Tensor::from_vec(fields.floats, &shape, device),
            DType::F64 => Tensor::from_vec(fields.doubles, &shape, device),
            DType::I64 => Tensor::from_vec(fields.longs, &shape, device),
            DType::U32 | DType::U64 => {
                Tensor::from_vec(fields.unsigned_longs, &shape, host)?.cast(dtype).to(device)
            }
            DType::F16 | DType::BF16 => Tensor::from_vec(fields.ints, &shape, host)?
                .cast(DType::U16)
                .view(dtype)?
                .to(device),
            _ => Tensor::from_vec(fields.ints, &shape, host)?.cast(dtype).to(device),
        }?
        .eval()
    }

    /// Links are followed, since Hugging Face's cache is made of them. Only a name can lead astray.
    fn external(&self, name: &str, entries: &[proto::Entry]) -> Result<External> {
        let entry = |key| entries.iter().find(|entry| entry.key == key).map(|entry| &*entry.value);
        let location = entry("location").unwrap_or_default();
        let Some(model) = &self.path else {
            return Err(self.invalid(format!(
                "`{name}` is in the file `{location}`; load the model by its path, or save it without external data"
            )));
        };
        // A model that was saved on Windows has backslashes.
        let relative = PathBuf::from(location.replace('\\', "/"));
        let stays_inside = |part| matches!(part, Component::Normal(_) | Component::CurDir);
        if location.is_empty() || !relative.components().all(stays_inside) {
            return Err(self.invalid(format!(
                "`{name}` is in `{location}`, which is not within the model's folder; save its external data beside it"
            )));
        }
        let number = |key| {
            let damaged = |_| self.invalid(format!("the {key} of `{name}` is no number of bytes"));
            entry(key).map(str::parse::<u64>).transpose().map_err(damaged)
        };
        let offset = number("offset")?.unwrap_or(0);
        Ok(External { path: model.with_file_name(relative), offset, len: number("length")? })
    }
}

struct External {
    path: PathBuf,
    offset: u64,
    len: Option<u64>,
}

fn open_part(path: &Path, offset: u64, len: u64) -> io::Result<impl Read + use<>> {
    const POINTER: &[u8] = b"version https://git-lfs";
    let invalid = |reason: String| Err(io::Error::new(io::ErrorKind::InvalidData, reason));
    let (mut file, available) = open_regular(path)?;
    let mut start = Vec::new();
    file.by_ref().take(POINTER.len() as u64).read_to_end(&mut start)?;
    if start == POINTER {
        return invalid("it is a Git LFS pointer, not the data; run `git lfs pull`".into());
    }
    let end = offset.saturating_add(len);
    if end > available {
        return invalid(format!(
            "it is cut off, with {available} bytes where {end} are needed; copy or download it again"
        ));
    }
    file.seek(SeekFrom::Start(offset))?;
    Ok(file)
}
