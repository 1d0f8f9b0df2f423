//! Work that is recorded but not yet submitted.
//!
//! A submission costs far more than a dispatch, and so does catching wgpu's errors. So a launch only
//! notes what it needs, and all the calls to wgpu are made at once.

use std::{
    num::NonZeroU64,
    ops::Range,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use wgpu::util::StagingBelt;

use crate::backend::gpu::driver::{DriverResult, Fault};

/// Room for the uniforms of one batch.
pub(super) const ARENA_BYTES: u64 = 256 << 10;

/// Small uploads share staging buffers of this size.
const CHUNK_BYTES: u64 = ARENA_BYTES;

pub(super) struct Pipeline {
    pub pipeline: wgpu::ComputePipeline,
    pub layout: wgpu::BindGroupLayout,
}

/// Bytes of a buffer.
pub(super) struct Slice {
    pub buffer: wgpu::Buffer,
    pub range: Range<u64>,
}

enum Command {
    /// The bindings are some of the batch's.
    Dispatch {
        pipeline: Arc<Pipeline>,
        bindings: Range<usize>,
        workgroups: [u32; 3],
    },
    Copy {
        from: Slice,
        to: wgpu::Buffer,
        offset: u64,
    },
}

pub(super) struct Batch {
    device: wgpu::Device,
    queue: wgpu::Queue,
    arena: wgpu::Buffer,
    uniform_alignment: usize,
    commands: Vec<Command>,
    bindings: Vec<Slice>,
    /// What the arena is to hold while these commands run.
    uniforms: Vec<u8>,
    belt: StagingBelt,
    /// The bytes that this batch uploads.
    staged: u64,
    /// Likewise for those that are submitted, and not yet done.
    in_flight: Arc<AtomicU64>,
}

impl Batch {
    pub fn new(device: wgpu::Device, queue: wgpu::Queue, arena: wgpu::Buffer) -> Self {
        Self {
            uniform_alignment: device.limits().min_uniform_buffer_offset_alignment.max(16) as usize,
            belt: StagingBelt::new(device.clone(), CHUNK_BYTES),
            device,
            queue,
            arena,
            commands: Vec::new(),
            bindings: Vec::new(),
            uniforms: Vec::new(),
            staged: 0,
            in_flight: Arc::default(),
        }
    }

    pub fn staged_bytes(&self) -> u64 {
        self.staged
    }

    pub fn bytes_in_flight(&self) -> u64 {
        self.in_flight.load(Relaxed)
    }

    pub fn has_room_for<'a>(&self, uniforms: impl Iterator<Item = &'a [u8]>) -> bool {
        let room = uniforms.map(|bytes| bytes.len().next_multiple_of(self.uniform_alignment));
        (self.uniforms.len() + room.sum::<usize>()) as u64 <= self.arena.size()
    }

    pub fn bind(&mut self, slice: Slice) {
        self.bindings.push(slice);
    }

    pub fn bind_uniform(&mut self, bytes: &[u8]) {
        let start = self.uniforms.len();
        self.uniforms.extend_from_slice(bytes);
        self.uniforms.resize(self.uniforms.len().next_multiple_of(self.uniform_alignment), 0);
        let range = start as u64..(start + bytes.len().next_multiple_of(16)) as u64;
        self.bind(Slice { buffer: self.arena.clone(), range });
    }

    /// With the last `bindings` that were bound.
    pub fn dispatch(&mut self, pipeline: Arc<Pipeline>, bindings: usize, workgroups: [u32; 3]) {
        let bindings = self.bindings.len() - bindings..self.bindings.len();
        self.commands.push(Command::Dispatch { pipeline, bindings, workgroups });
    }

    pub fn copy(&mut self, from: Slice, to: wgpu::Buffer, offset: u64) {
        self.commands.push(Command::Copy { from, to, offset });
    }

    pub fn upload(&mut self, bytes: &[u8], to: wgpu::Buffer, offset: u64) -> DriverResult<()> {
        let from = self.stage(bytes)?;
        self.copy(from, to, offset);
        self.staged += bytes.len() as u64;
        Ok(())
    }

    /// Forgets the staging buffers, of which one could not be made. Nothing may be staged in them.
    pub fn renew_staging(&mut self) {
        self.belt = StagingBelt::new(self.device.clone(), CHUNK_BYTES);
    }

    /// Whether staging this much would start on another buffer.
    pub fn overflows_chunk(&self, bytes: usize) -> bool {
        self.staged > 0 && self.staged + bytes as u64 > CHUNK_BYTES
    }

    fn stage(&mut self, bytes: &[u8]) -> DriverResult<Slice> {
        // Buffers of a few sizes serve all uploads.
        let size = match bytes.len() as u64 {
            size @ ..=CHUNK_BYTES => size,
            size => size.next_power_of_two(),
        };
        let room =
            self.belt.allocate(NonZeroU64::new(size).unwrap_or(NonZeroU64::MIN), NonZeroU64::MIN);
        let mut view = room.get_mapped_range_mut().map_err(|_| Fault::OutOfMemory)?;
        view.slice(..bytes.len()).copy_from_slice(bytes);
        Ok(Slice {
            buffer: room.buffer().clone(),
            range: room.offset()..room.offset() + bytes.len() as u64,
        })
    }

    pub fn submit(&mut self) -> DriverResult<Option<wgpu::SubmissionIndex>> {
        // The queue runs this copy after earlier submissions, so one arena serves them all.
        if !self.uniforms.is_empty() {
            let mut uniforms = std::mem::take(&mut self.uniforms);
            let from = self.stage(&uniforms)?;
            self.commands.insert(0, Command::Copy { from, to: self.arena.clone(), offset: 0 });
            uniforms.clear();
            self.uniforms = uniforms;
        }
        self.belt.finish();
        let index = self.queue.submit((!self.commands.is_empty()).then(|| self.encode()));
        self.belt.recall();
        self.commands.clear();
        self.bindings.clear();
        if let staged @ 1.. = std::mem::take(&mut self.staged) {
            let in_flight = self.in_flight.clone();
            in_flight.fetch_add(staged, Relaxed);
            self.queue.on_submitted_work_done(move || _ = in_flight.fetch_sub(staged, Relaxed));
        }
        Ok(index)
    }

    fn encode(&self) -> wgpu::CommandBuffer {
        let mut encoder = self.device.create_command_encoder(&Default::default());
        let are_dispatches = |a: &Command, b: &Command| {
            matches!((a, b), (Command::Dispatch { .. }, Command::Dispatch { .. }))
        };
        for run in self.commands.chunk_by(are_dispatches) {
            if let [Command::Copy { from: Slice { buffer, range }, to, offset }] = run {
                encoder.copy_buffer_to_buffer(
                    buffer,
                    range.start,
                    to,
                    *offset,
                    range.end - range.start,
                );
                continue;
            }
            let mut pass = encoder.begin_compute_pass(&Default::default());
            for command in run {
                if let Command::Dispatch { pipeline, bindings, workgroups: [x, y, z] } = command {
                    pass.set_pipeline(&pipeline.pipeline);
                    pass.set_bind_group(
                        0,
                        &self.bind_group(pipeline, &self.bindings[bindings.clone()]),
                        &[],
                    );
                    pass.dispatch_workgroups(*x, *y, *z);
                }
            }
        }
        encoder.finish()
    }

    fn bind_group(&self, pipeline: &Pipeline, slices: &[Slice]) -> wgpu::BindGroup {
        let entries = (0..).zip(slices).map(|(binding, Slice { buffer, range })| {
            let (offset, size) = (range.start, NonZeroU64::new(range.end - range.start));
            let resource =
                wgpu::BindingResource::Buffer(wgpu::BufferBinding { buffer, offset, size });
            wgpu::BindGroupEntry { binding, resource }
        });
        self.device.create_bind_group(&wgpu::BindGroupDescriptor {
            label: None,
            layout: &pipeline.layout,
            entries: &entries.collect::<smallvec::SmallVec<[_; 8]>>(),
        })
    }
}
