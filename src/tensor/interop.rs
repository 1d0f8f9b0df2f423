//! Copies between tensors and a wgpu application's buffers, which stay on the GPU.

use super::{Tensor, checked_len};
use crate::{DType, Device, Error, Result, backend::Exchange, storage::Storage};

impl Tensor {
    /// Copies row-major values from the start of a buffer that has `COPY_SRC` usage.
    ///
    /// `device` is from [`Device::from_wgpu`]. The copy sees all that the application has submitted
    /// so far, and does not wait.
    pub fn from_wgpu_buffer(
        buffer: &wgpu::Buffer,
        shape: &[usize],
        dtype: DType,
        device: &Device,
    ) -> Result<Self> {
        if dtype.is_complex() {
            let shape = [shape, &[2]].concat();
            return Ok(Self::from_wgpu_buffer(buffer, &shape, dtype.real(), device)?.paired());
        }
        // Any byte but zero counts as true, and a bool tensor holds only 0 and 1.
        let stored = if dtype == DType::Bool { DType::U8 } else { dtype };
        let storage = device.engine().allocate(stored, checked_len("from_wgpu_buffer", shape)?)?;
        exchange("from_wgpu_buffer", &storage, buffer, Exchange::Import(buffer), device)?;
        Ok(Self::from_storage(storage, shape, device).cast(dtype))
    }

    /// Copies the values, in row-major order, to the start of a buffer that has `COPY_DST` usage.
    ///
    /// The tensor is on a device from [`Device::from_wgpu`]. What the application submits next sees
    /// the values. This does not wait, unless a `take` on the way has indices still to be checked.
    pub fn copy_to_wgpu_buffer(&self, buffer: &wgpu::Buffer) -> Result<()> {
        let engine = self.device().engine();
        let view = self.detach().as_reals()?.padded_to_words()?.stored()?;
        let storage = match view.layout.as_range() {
            Some(range) if range == (0..view.storage.len) => view.storage,
            _ => engine.copy(view)?.into(),
        };
        engine.verify(&storage.checks)?;
        exchange("copy_to_wgpu_buffer", &storage, buffer, Exchange::Export(buffer), self.device())
    }

    /// This tensor, or its values followed by zeros if they do not fill their last 32-bit word.
    pub(crate) fn padded_to_words(&self) -> Result<Self> {
        match self.len().next_multiple_of((4 / self.dtype().size()).max(1)) - self.len() {
            0 => Ok(self.clone()),
            missing => {
                self.device().engine().counters.copies.add(1);
                let zeros = Self::zeros(&[missing], self.dtype(), self.device())?;
                Self::concatenate(&[self.reshape(&[self.len()])?, zeros], 0)
            }
        }
    }
}

fn exchange(
    op: &'static str,
    storage: &Storage,
    buffer: &wgpu::Buffer,
    exchange: Exchange<'_>,
    device: &Device,
) -> Result<()> {
    let bytes = storage.bytes().next_multiple_of(4);
    let usage = match exchange {
        Exchange::Import(_) => wgpu::BufferUsages::COPY_SRC,
        Exchange::Export(_) => wgpu::BufferUsages::COPY_DST,
    };
    if buffer.size() < bytes || !buffer.usage().contains(usage) {
        let reason = format!(
            "the buffer has {} bytes and {:?}; it needs {bytes} bytes and {usage:?}",
            buffer.size(),
            buffer.usage()
        );
        return Err(Error::InvalidArgument { op, reason });
    }
    if bytes == 0 || device.engine().backend.exchange(storage, exchange)? {
        return Ok(());
    }
    Err(Error::DeviceMismatch {
        op,
        lhs: device.info().to_string(),
        rhs: "a wgpu device (see `Device::from_wgpu`)".into(),
    })
}
