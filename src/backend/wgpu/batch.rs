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

use wgpu::BufferUsages;

use super::{
    clock::{self, Clock},
    errors::{create_buffer, scoped},
    receipt::{Counter, Receipt},
    uploads::{self, Uploads},
};
use crate::backend::gpu::driver::DriverResult;

/// Room for the uniforms of one batch.
const ARENA_BYTES: u64 = 256 << 10;

pub(super) struct Pipeline {
    pub pipeline: wgpu::ComputePipeline,
    pub layout: wgpu::BindGroupLayout,
    /// Whether its last slot is a [`Signal`](crate::shader::SlotKind::Signal).
    pub has_signal: bool,
}

/// Bytes of a buffer.
pub(super) struct Slice {
    pub buffer: wgpu::Buffer,
    pub range: Range<u64>,
}

pub(super) enum Counts {
    Given([u32; 3]),
    Stored(wgpu::Buffer),
}

enum Command {
    /// The bindings are some of the batch's.
    Dispatch {
        pipeline: Arc<Pipeline>,
        bindings: Range<usize>,
        signal: Option<wgpu::TextureView>,
        workgroups: Counts,
        /// Its number among the passes that are timed. It then starts one of its own.
        timed: Option<u32>,
    },
    Count,
    /// Of so many passes.
    ResolveTimes(u32),
    Copy {
        from: Slice,
        to: wgpu::Buffer,
        offset: u64,
    },
    CopySignal {
        from: wgpu::Texture,
        to: Slice,
    },
}

impl Command {
    fn is_in_pass(&self) -> bool {
        matches!(self, Self::Dispatch { .. } | Self::Count)
    }

    fn timed(&self) -> Option<u32> {
        if let Self::Dispatch { timed, .. } = *self { timed } else { None }
    }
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
    /// Found at the first launch, since a submission that fails loses the device.
    room_for_uniforms: Option<Slice>,
    counter: Counter,
    /// Made at the first timed launch.
    clock: Option<Clock>,
    /// Whether the counter will vouch for every command so far.
    is_counted: bool,
    uploads: Uploads,
    /// The bytes that this batch uploads.
    staged: u64,
    /// Likewise for those that are submitted, and not yet done.
    in_flight: Arc<AtomicU64>,
}

impl Batch {
    pub fn new(device: wgpu::Device, queue: wgpu::Queue) -> DriverResult<Self> {
        let (limits, usage) = (device.limits(), BufferUsages::UNIFORM | BufferUsages::COPY_DST);
        Ok(Self {
            arena: create_buffer(&device, ARENA_BYTES.min(limits.max_buffer_size), usage)?,
            uniform_alignment: limits.min_uniform_buffer_offset_alignment.max(16) as usize,
            counter: Counter::new(&device)?,
            clock: None,
            is_counted: true,
            uploads: Uploads::new(device.clone()),
            device,
            queue,
            commands: Vec::new(),
            bindings: Vec::new(),
            uniforms: Vec::new(),
            room_for_uniforms: None,
            staged: 0,
            in_flight: Arc::default(),
        })
    }

    pub fn prepare_uniforms(&mut self) -> DriverResult<()> {
        if self.room_for_uniforms.is_none() {
            self.room_for_uniforms = Some(self.uploads.reserve(self.arena.size())?);
        }
        Ok(())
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
    pub fn dispatch(
        &mut self,
        pipeline: Arc<Pipeline>,
        bindings: usize,
        workgroups: Counts,
        is_timed: bool,
    ) -> DriverResult<()> {
        if is_timed && self.clock.is_none() {
            self.clock = Some(Clock::new(&self.device)?);
        }
        let first = self.bindings.len() - bindings;
        let texture = pipeline.has_signal.then(|| self.create_signal()).transpose()?;
        let copy = texture.clone().zip(self.bindings.pop_if(|_| pipeline.has_signal));
        let signal = texture.map(|texture| texture.create_view(&Default::default()));
        let timed = self.clock.as_mut().filter(|_| is_timed).map(|clock| {
            clock.passes += 1;
            clock.passes - 1
        });
        self.push(Command::Dispatch {
            pipeline,
            bindings: first..self.bindings.len(),
            signal,
            workgroups,
            timed,
        });
        copy.into_iter().for_each(|(from, to)| self.push(Command::CopySignal { from, to }));
        Ok(())
    }

    fn create_signal(&self) -> DriverResult<wgpu::Texture> {
        let descriptor = wgpu::TextureDescriptor {
            label: Some("anygpu"),
            size: wgpu::Extent3d { width: 2, ..Default::default() },
            mip_level_count: 1,
            sample_count: 1,
            dimension: wgpu::TextureDimension::D2,
            format: wgpu::TextureFormat::R32Uint,
            usage: wgpu::TextureUsages::STORAGE_BINDING | wgpu::TextureUsages::COPY_SRC,
            view_formats: &[],
            texture_binding_view_dimension: None,
        };
        scoped(&self.device, || self.device.create_texture(&descriptor))
    }

    pub fn copy(&mut self, from: Slice, to: wgpu::Buffer, offset: u64) {
        self.push(Command::Copy { from, to, offset });
    }

    /// Returns how many bytes of uploads the device has yet to get to.
    pub fn upload(&mut self, bytes: &[u8], to: wgpu::Buffer, offset: u64) -> DriverResult<u64> {
        let room = self.uploads.reserve(bytes.len() as u64)?;
        uploads::fill(&room, bytes)?;
        self.copy(room, to, offset);
        self.staged += bytes.len() as u64;
        Ok(self.staged + self.in_flight.load(Relaxed))
    }

    fn push(&mut self, command: Command) {
        // A pass may fail by itself, so each counts.
        let ends_a_pass = !command.is_in_pass() || command.timed().is_some();
        if ends_a_pass && self.commands.last().is_some_and(Command::is_in_pass) {
            self.count();
        }
        self.commands.push(command);
        self.is_counted = false;
    }

    /// Has the counter vouch for the commands so far.
    pub fn count(&mut self) {
        if !std::mem::replace(&mut self.is_counted, true) {
            self.commands.push(Command::Count);
            self.counter.expect_one_more();
        }
    }

    /// Copies the counter. Since it has just gone up, a stale staging buffer cannot pass for it.
    pub fn copy_count(&mut self, to: wgpu::Buffer, offset: u64) -> Receipt {
        self.is_counted = false;
        self.count();
        self.commands.push(Command::Copy { from: self.counter.slice(), to, offset });
        self.counter.expected
    }

    /// Where the timed passes' results will be, and a tick's nanoseconds.
    pub fn resolve_times(&mut self) -> Option<(Slice, f32)> {
        let clock = self.clock.as_mut()?;
        let (passes, buffer) = (std::mem::take(&mut clock.passes), clock.results.clone());
        self.push(Command::ResolveTimes(passes));
        Some((
            Slice { buffer, range: 0..u64::from(passes) * clock::PASS_BYTES },
            self.queue.get_timestamp_period(),
        ))
    }

    /// As a device does that fails in silence.
    #[cfg(test)]
    pub fn drop_commands(&mut self) {
        self.count();
        self.commands.clear();
    }

    pub fn submit(&mut self) -> DriverResult<Option<wgpu::SubmissionIndex>> {
        // The queue runs this copy after earlier submissions, so one arena serves them all.
        if let Some(mut from) = self.room_for_uniforms.take().filter(|_| !self.uniforms.is_empty())
        {
            from.range.end = from.range.start + self.uniforms.len() as u64;
            uploads::fill(&from, &self.uniforms)?;
            self.commands.insert(0, Command::Copy { from, to: self.arena.clone(), offset: 0 });
            self.uniforms.clear();
        }
        let encoded = (!self.commands.is_empty()).then(|| self.encode());
        let index = self.uploads.lend(|| self.queue.submit(encoded));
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
        for run in
            self.commands.chunk_by(|a, b| a.is_in_pass() && b.is_in_pass() && b.timed().is_none())
        {
            match run {
                [Command::Copy { from: Slice { buffer, range }, to, offset }] => encoder
                    .copy_buffer_to_buffer(
                        buffer,
                        range.start,
                        to,
                        *offset,
                        range.end - range.start,
                    ),
                [Command::CopySignal { from, to: Slice { buffer, range } }] => {
                    let layout =
                        wgpu::TexelCopyBufferLayout { offset: range.start, ..Default::default() };
                    let to = wgpu::TexelCopyBufferInfo { buffer, layout };
                    encoder.copy_texture_to_buffer(from.as_image_copy(), to, Default::default());
                }
                [Command::ResolveTimes(passes)] => {
                    self.clock.iter().for_each(|clock| clock.resolve(*passes, &mut encoder))
                }
                _ => {
                    let timestamp_writes = self
                        .clock
                        .as_ref()
                        .zip(run[0].timed())
                        .map(|(clock, pass)| clock.writes(pass));
                    self.encode_pass(
                        run,
                        encoder.begin_compute_pass(&wgpu::ComputePassDescriptor {
                            label: None,
                            timestamp_writes,
                        }),
                    )
                }
            }
        }
        encoder.finish()
    }

    fn encode_pass(&self, commands: &[Command], mut pass: wgpu::ComputePass<'_>) {
        for command in commands {
            let Command::Dispatch { pipeline, bindings, signal, workgroups, .. } = command else {
                self.counter.add_one(&mut pass);
                continue;
            };
            let buffers = self.bindings[bindings.clone()].iter().map(|Slice { buffer, range }| {
                let (offset, size) = (range.start, NonZeroU64::new(range.end - range.start));
                wgpu::BindingResource::Buffer(wgpu::BufferBinding { buffer, offset, size })
            });
            let resources = buffers.chain(signal.iter().map(wgpu::BindingResource::TextureView));
            let entries = (0..)
                .zip(resources)
                .map(|(binding, resource)| wgpu::BindGroupEntry { binding, resource });
            let group = self.device.create_bind_group(&wgpu::BindGroupDescriptor {
                label: None,
                layout: &pipeline.layout,
                entries: &entries.collect::<smallvec::SmallVec<[_; 8]>>(),
            });
            pass.set_pipeline(&pipeline.pipeline);
            pass.set_bind_group(0, &group, &[]);
            match workgroups {
                &Counts::Given([x, y, z]) => pass.dispatch_workgroups(x, y, z),
                Counts::Stored(buffer) => pass.dispatch_workgroups_indirect(buffer, 0),
            }
        }
    }
}
