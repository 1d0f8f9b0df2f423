//! Work that is recorded but not yet submitted.
//!
//! A submission costs far more than a dispatch, and so does catching wgpu's errors. So a launch only
//! notes what it needs, and all the calls to wgpu are made at once.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering::Relaxed},
};

use smallvec::SmallVec;
use wgpu::BufferUsages;

use super::{
    bind_groups::{BindGroups, Bindings, Slice},
    clock::{self, Clock},
    receipt::{Counter, Receipt},
    scopes::ScopedDevice,
    uploads::{self, Uploads},
};
use crate::backend::gpu::driver::{DriverResult, Fault};

/// Room for the uniforms of one batch.
const ARENA_BYTES: u64 = 256 << 10;

pub(super) struct Pipeline {
    pub pipeline: wgpu::ComputePipeline,
    pub layout: wgpu::BindGroupLayout,
    /// Whether its last slot is a [`Signal`](crate::shader::SlotKind::Signal).
    pub has_signal: bool,
    /// How many of its inline uniforms, from the first, take a dynamic offset.
    pub dynamic_slots: usize,
}

pub(super) enum Counts {
    Given([u32; 3]),
    Stored(wgpu::Buffer),
}

/// What a launch gives a slot.
pub(super) enum Argument<'a> {
    Buffer(Slice),
    Inline(&'a [u8]),
}

struct Dispatch {
    pipeline: Arc<Pipeline>,
    bindings: Bindings,
    dynamic_offsets: SmallVec<[u32; 2]>,
    signal: Option<wgpu::TextureView>,
    workgroups: Counts,
    /// Its number among the passes that are timed. It then starts one of its own.
    timed: Option<u32>,
}

enum Command {
    Dispatch(Box<Dispatch>),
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
        matches!(self, Self::Dispatch(_) | Self::Count)
    }

    fn timed(&self) -> Option<u32> {
        if let Self::Dispatch(dispatch) = self { dispatch.timed } else { None }
    }
}

pub(super) struct Batch {
    device: ScopedDevice,
    queue: wgpu::Queue,
    arena: wgpu::Buffer,
    uniform_alignment: usize,
    commands: Vec<Command>,
    pub bind_groups: BindGroups,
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
    pub fn new(device: ScopedDevice, queue: wgpu::Queue) -> DriverResult<Self> {
        let limits = device.limits();
        let usage = BufferUsages::UNIFORM | BufferUsages::COPY_DST;
        Ok(Self {
            arena: device.try_create_buffer(ARENA_BYTES.min(limits.max_buffer_size), usage)?,
            uniform_alignment: limits.min_uniform_buffer_offset_alignment.max(16) as usize,
            counter: Counter::new(&device)?,
            clock: None,
            is_counted: true,
            uploads: Uploads::new(device.clone()),
            device,
            queue,
            commands: Vec::new(),
            bind_groups: BindGroups::default(),
            uniforms: Vec::new(),
            room_for_uniforms: None,
            staged: 0,
            in_flight: Arc::default(),
        })
    }

    /// The bytes of the arena that a uniform takes.
    fn room_for(&self, argument: &Argument<'_>) -> usize {
        match argument {
            Argument::Inline(bytes) => bytes.len().next_multiple_of(self.uniform_alignment),
            Argument::Buffer(_) => 0,
        }
    }

    pub fn dispatch(
        &mut self,
        pipeline: Arc<Pipeline>,
        arguments: SmallVec<[Argument<'_>; 8]>,
        workgroups: Counts,
        is_timed: bool,
    ) -> DriverResult<()> {
        let needed: usize = arguments.iter().map(|argument| self.room_for(argument)).sum();
        if (self.uniforms.len() + needed) as u64 > self.arena.size() {
            self.submit()?;
        }
        if self.room_for_uniforms.is_none() {
            self.room_for_uniforms = Some(self.uploads.reserve(self.arena.size())?);
        }
        if is_timed && self.clock.is_none() {
            self.clock = Some(Clock::new(&self.device)?);
        }
        let texture = pipeline.has_signal.then(|| self.create_signal()).transpose()?;

        let mut slices = SmallVec::new();
        let mut dynamic_offsets = SmallVec::new();
        for argument in arguments {
            let end = self.uniforms.len() + self.room_for(&argument);
            slices.push(match argument {
                Argument::Buffer(slice) => slice,
                Argument::Inline(bytes) => {
                    let mut start = self.uniforms.len() as u64;
                    self.uniforms.extend_from_slice(bytes);
                    self.uniforms.resize(end, 0);
                    if dynamic_offsets.len() < pipeline.dynamic_slots {
                        dynamic_offsets.push(std::mem::take(&mut start) as u32);
                    }
                    Slice {
                        buffer: self.arena.clone(),
                        range: start..start + bytes.len().next_multiple_of(16) as u64,
                    }
                }
            });
        }
        // The signal's slot is a texture, which is copied to the last argument afterwards.
        let signal_target = if pipeline.has_signal { slices.pop() } else { None };
        let signal = texture.as_ref().map(|texture| texture.create_view(&Default::default()));
        let timed = self.clock.as_mut().filter(|_| is_timed).map(|clock| {
            clock.passes += 1;
            clock.passes - 1
        });
        let bindings = Bindings { layout: pipeline.layout.clone(), slices };
        self.push(Command::Dispatch(Box::new(Dispatch {
            pipeline,
            bindings,
            dynamic_offsets,
            signal,
            workgroups,
            timed,
        })));
        if let Some((from, to)) = texture.zip(signal_target) {
            self.push(Command::CopySignal { from, to });
        }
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
        self.device.scoped(|| self.device.create_texture(&descriptor))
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
        let passes = std::mem::take(&mut clock.passes);
        let buffer = clock.results.clone();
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

    /// A failed submission drops work that other tensors count on, so it ends the device.
    /// A browser gives it no index.
    pub fn submit(&mut self) -> DriverResult<Option<wgpu::SubmissionIndex>> {
        self.count();
        let index = self
            .try_submit()
            .map_err(|fault| Fault::Lost(format!("a submission failed: {fault}")))?;
        if index.is_none() && !cfg!(web) {
            return Err(Fault::Lost("it no longer accepts work".into()));
        }
        Ok(index)
    }

    /// As [`Self::submit`], for commands that nothing else counts on.
    pub fn try_submit(&mut self) -> DriverResult<Option<wgpu::SubmissionIndex>> {
        self.device.clone().scoped(|| self.submit_unscoped()).flatten()
    }

    fn submit_unscoped(&mut self) -> DriverResult<Option<wgpu::SubmissionIndex>> {
        // The queue runs this copy after earlier submissions, so one arena serves them all.
        if let Some(mut from) = self.room_for_uniforms.take().filter(|_| !self.uniforms.is_empty())
        {
            from.range.end = from.range.start + self.uniforms.len() as u64;
            uploads::fill(&from, &self.uniforms)?;
            self.commands.insert(0, Command::Copy { from, to: self.arena.clone(), offset: 0 });
            self.uniforms.clear();
        }
        let mut commands = std::mem::take(&mut self.commands);
        let encoded = (!commands.is_empty()).then(|| self.encode(&commands));
        let index = self.uploads.lend(|| self.queue.submit(encoded));
        commands.clear();
        self.commands = commands;
        self.bind_groups.release_freed_buffers();
        if let staged @ 1.. = std::mem::take(&mut self.staged) {
            let in_flight = self.in_flight.clone();
            in_flight.fetch_add(staged, Relaxed);
            self.queue.on_submitted_work_done(move || _ = in_flight.fetch_sub(staged, Relaxed));
        }
        Ok(index)
    }

    fn encode(&mut self, commands: &[Command]) -> wgpu::CommandBuffer {
        let mut encoder = self.device.create_command_encoder(&Default::default());
        for run in commands.chunk_by(|a, b| a.is_in_pass() && b.is_in_pass() && b.timed().is_none())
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
                    if let Some(clock) = &self.clock {
                        clock.resolve(*passes, &mut encoder);
                    }
                }
                _ => {
                    let timestamp_writes = self
                        .clock
                        .as_ref()
                        .zip(run[0].timed())
                        .map(|(clock, pass)| clock.writes(pass));
                    let descriptor = wgpu::ComputePassDescriptor { label: None, timestamp_writes };
                    let pass = encoder.begin_compute_pass(&descriptor);
                    self.encode_pass(run, pass);
                }
            }
        }
        encoder.finish()
    }

    fn encode_pass(&mut self, commands: &[Command], mut pass: wgpu::ComputePass<'_>) {
        for command in commands {
            let Command::Dispatch(dispatch) = command else {
                self.counter.add_one(&mut pass);
                continue;
            };
            let group = match &dispatch.signal {
                None => self.bind_groups.get(&self.device, &dispatch.bindings),
                Some(signal) => dispatch.bindings.create(&self.device, Some(signal)),
            };
            pass.set_pipeline(&dispatch.pipeline.pipeline);
            pass.set_bind_group(0, &group, &dispatch.dynamic_offsets);
            match &dispatch.workgroups {
                &Counts::Given([x, y, z]) => pass.dispatch_workgroups(x, y, z),
                Counts::Stored(buffer) => pass.dispatch_workgroups_indirect(buffer, 0),
            }
        }
    }
}
