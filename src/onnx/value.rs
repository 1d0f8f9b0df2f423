//! What flows along a graph's edges.

use std::sync::{Arc, OnceLock};

use crate::{DType, Device, Error, Result, Tensor};

/// The most elements of a value on the host. It is enough for any shape.
pub(super) const MAX_HOST_LEN: usize = 64;

#[derive(Clone)]
pub(super) enum Value {
    Device(Tensor),
    /// A shape, a small constant, or what is computed from those alone. It can be read without waiting.
    Host(Arc<HostTensor>),
    Sequence(Arc<Vec<Value>>),
    /// An optional value that has none.
    Nothing,
}

pub(super) struct HostTensor {
    tensor: Tensor,
    copy: OnceLock<Tensor>,
}

impl Value {
    pub fn host(tensor: Tensor) -> Self {
        Self::Host(Arc::new(HostTensor { tensor, copy: OnceLock::new() }))
    }

    /// Wherever it is.
    pub fn tensor(&self) -> Result<&Tensor> {
        match self {
            Self::Device(tensor) => Ok(tensor),
            Self::Host(host) => Ok(&host.tensor),
            _ => Err(bad_input("it needs a tensor, and has a sequence or an empty optional value")),
        }
    }

    pub fn on(&self, device: &Device) -> Result<Tensor> {
        let Self::Host(host) = self else { return self.tensor().cloned() };
        if let Some(copy) = host.copy.get().filter(|copy| copy.device() == device) {
            return Ok(copy.clone());
        }
        let copy = copied(&host.tensor, device)?;
        host.copy.get_or_init(|| copy.clone());
        Ok(copy)
    }

    /// A single number that can be read without waiting, and has no gradient.
    pub fn known(&self) -> Option<f64> {
        let Self::Host(host) = self else { return None };
        host.tensor.cast(DType::F64).item().ok()
    }
}

/// A single value becomes an argument of the kernels that use it, and takes no upload.
fn copied(tensor: &Tensor, device: &Device) -> Result<Tensor> {
    if tensor.len() != 1 {
        return tensor.to(device);
    }
    let model = Tensor::zeros(tensor.shape(), tensor.dtype(), device)?;
    match tensor.dtype() {
        DType::U64 => model.full_like(tensor.item::<u64>()?),
        dtype if dtype.is_float() => model.full_like(tensor.cast(DType::F64).item::<f64>()?),
        _ => model.full_like(tensor.cast(DType::I64).item::<i64>()?),
    }
}

/// The error of a node whose inputs do not suit it. The node's name is added later.
pub(super) fn bad_input(reason: impl Into<String>) -> Error {
    Error::argument("bad input", reason)
}
