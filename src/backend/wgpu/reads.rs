//! Reads, through staging buffers that the host can map.

use std::{
    sync::{Arc, OnceLock},
    task::Wake,
    time::Duration,
};

use parking_lot::Mutex;
use wgpu::BufferUsages;

use super::{
    batch::Batch,
    bind_groups::Slice,
    receipt::{self, Receipt},
    scopes::ScopedDevice,
};
use crate::{
    backend::gpu::driver::{DriverResult, Fault, STAGE_BYTES, STAGES_AHEAD},
    platform::threads,
    storage::Pool,
};

pub(super) struct Reads {
    device: ScopedDevice,
    /// Staging buffers, by size.
    idle: Mutex<Pool<u64, wgpu::Buffer>>,
}

pub(super) struct Stage {
    buffer: wgpu::Buffer,
    bytes: u64,
    receipt: Receipt,
    submission: Option<wgpu::SubmissionIndex>,
    mapped: Arc<OnceLock<Result<(), wgpu::BufferAsyncError>>>,
}

fn lost(error: impl std::fmt::Display) -> Fault {
    Fault::Lost(format!("a read failed: {error}"))
}

impl Reads {
    pub fn new(device: ScopedDevice) -> Self {
        Self { device, idle: Mutex::default() }
    }

    /// Submits the batch, with copies of these slices at its end.
    pub fn start(&self, batch: &Mutex<Batch>, slices: Vec<Slice>) -> DriverResult<Stage> {
        let len: u64 = slices.iter().map(Slice::len).sum();
        let size = len.next_power_of_two().max(4096) + receipt::BYTES;
        let bytes = len.next_multiple_of(8) + receipt::BYTES;
        let idle = self.idle.lock().take(&size);
        let usage = BufferUsages::MAP_READ | BufferUsages::COPY_DST;
        let buffer = idle.map_or_else(|| self.device.try_create_buffer(size, usage), Ok)?;

        let mut batch = batch.lock();
        let mut offset = 0;
        for slice in slices {
            let len = slice.len();
            batch.copy(slice, buffer.clone(), offset);
            offset += len;
        }
        let receipt = batch.copy_count(buffer.clone(), bytes - receipt::BYTES);
        let submission = batch.submit()?;
        drop(batch);

        let mapped = Arc::new(OnceLock::new());
        let outcome = mapped.clone();
        let tasks = self.device.tasks.clone();
        let note = move |result| {
            outcome.get_or_init(|| result);
            tasks.wake();
        };
        self.device.scoped(|| buffer.map_async(wgpu::MapMode::Read, ..bytes, note))?;
        Ok(Stage { buffer, bytes, receipt, submission, mapped })
    }

    pub fn poll(&self, stage: &Stage) -> DriverResult<bool> {
        self.device.poll(wgpu::PollType::Poll).map_err(lost)?;
        self.has_arrived(stage)
    }

    pub fn wait(&self, stage: &Stage) -> DriverResult<()> {
        loop {
            let submission_index = stage.submission.clone();
            self.device
                .poll(wgpu::PollType::Wait { submission_index, timeout: None })
                .map_err(lost)?;
            if self.has_arrived(stage)? {
                return Ok(());
            }
            // Another thread's poll may be the one that runs the callback, a moment later.
            threads::sleep(Duration::from_micros(20));
        }
    }

    fn has_arrived(&self, stage: &Stage) -> DriverResult<bool> {
        let is_mapped = stage.mapped.get().cloned().transpose().map_err(lost)?.is_some();
        Ok(self.device.poll_scopes()? && is_mapped)
    }

    pub fn finish(&self, stage: &Stage, take: impl FnOnce(&[u8])) -> DriverResult<()> {
        let Stage { buffer, bytes, receipt, .. } = stage;
        let view = buffer.get_mapped_range(..*bytes).map_err(lost)?;
        receipt.check(&view)?;
        take(&view);
        drop(view);
        self.device.scoped(|| buffer.unmap())?;
        let mut idle = self.idle.lock();
        idle.put(buffer.size(), buffer.size(), buffer.clone());
        drop(idle.shrink_to((2 * STAGES_AHEAD * STAGE_BYTES) as u64));
        Ok(())
    }

    /// Starts a read, and waits for it.
    pub fn read(
        &self,
        batch: &Mutex<Batch>,
        slices: Vec<Slice>,
        take: impl FnOnce(&[u8]),
    ) -> DriverResult<()> {
        let stage = self.start(batch, slices)?;
        self.wait(&stage)?;
        self.finish(&stage, take)
    }
}
