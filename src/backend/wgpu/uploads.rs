//! Staging buffers for uploads. Unlike wgpu's belt, these stay usable when one more is refused.

use std::sync::Arc;

use parking_lot::Mutex;
use wgpu::BufferUsages;

use super::{bind_groups::Slice, scopes::ScopedDevice};
use crate::{
    backend::gpu::driver::{DriverResult, Fault},
    storage::Pool,
};

/// Small uploads share buffers of this size.
const CHUNK_BYTES: u64 = 256 << 10;

pub(super) struct Uploads {
    device: ScopedDevice,
    /// Those of the next submission, each as far as it is taken.
    open: Vec<Slice>,
    /// Mapped again, by size.
    idle: Arc<Mutex<Pool<u64, wgpu::Buffer>>>,
}

impl Uploads {
    pub fn new(device: ScopedDevice) -> Self {
        Self { device, open: Vec::new(), idle: Arc::new(Mutex::default()) }
    }

    /// Room that can be filled until the next submission.
    pub fn reserve(&mut self, bytes: u64) -> DriverResult<Slice> {
        let taken = bytes.next_multiple_of(wgpu::MAP_ALIGNMENT);
        let fits = |open: &Slice| open.range.end + taken <= open.buffer.size();
        let index = match self.open.iter().rposition(fits) {
            Some(index) => index,
            None => {
                // Buffers of a few sizes serve all uploads.
                let size = taken
                    .next_power_of_two()
                    .max(CHUNK_BYTES.min(self.device.limits().max_buffer_size));
                let idle = self.idle.lock().take(&size);
                let usage = BufferUsages::MAP_WRITE | BufferUsages::COPY_SRC;
                let buffer = idle.map_or_else(|| self.device.try_create_buffer(size, usage), Ok)?;
                self.open.push(Slice { buffer, range: 0..0 });
                self.open.len() - 1
            }
        };
        let Slice { buffer, range } = &mut self.open[index];
        range.end += taken;
        Ok(Slice { buffer: buffer.clone(), range: range.end - taken..range.end - taken + bytes })
    }

    /// Hands the buffers to the device for the length of a submission.
    pub fn lend<T>(&mut self, submit: impl FnOnce() -> T) -> T {
        for open in self.open.iter() {
            open.buffer.unmap();
        }
        let submitted = submit();
        for Slice { buffer, .. } in self.open.drain(..) {
            let idle = Arc::downgrade(&self.idle);
            let mapped = buffer.clone();
            buffer.map_async(wgpu::MapMode::Write, .., move |result| {
                if let (Ok(()), Some(idle)) = (result, idle.upgrade()) {
                    idle.lock().put(mapped.size(), mapped.size(), mapped);
                }
            });
        }
        submitted
    }
}

/// Writes from the start of reserved room.
pub(super) fn fill(room: &Slice, bytes: &[u8]) -> DriverResult<()> {
    let view = room.buffer.get_mapped_range_mut(room.range.clone());
    view.map_err(|error| Fault::Lost(error.to_string()))?
        .slice(..bytes.len())
        .copy_from_slice(bytes);
    Ok(())
}
