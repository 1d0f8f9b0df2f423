//! The driver over a wgpu device.

use std::{
    borrow::Cow,
    ops::Range,
    sync::{Arc, OnceLock},
    time::Duration,
};

use parking_lot::Mutex;
use wgpu::BufferUsages;

use super::{
    batch::{Batch, Counts, Pipeline, Slice},
    errors::{create_buffer, scoped},
    receipt::{self, Receipt},
};
use crate::{
    backend::{
        Exchange,
        gpu::{
            driver::{
                Binding, Capabilities, Download, Driver, DriverResult, Fault, Grid, Handle, Span,
            },
            staging::{self, STAGE_BYTES, STAGES_AHEAD, StagedCopy, Stages, Started},
        },
        tuning::MatrixUnits,
    },
    shader::{Doubles, NumberTypes, Origin, Shader, SlotKind, Subgroups},
    storage::Pool,
};

pub(super) struct WgpuDriver {
    device: wgpu::Device,
    pub batch: Mutex<Batch>,
    /// Staging buffers for reads, by size.
    readable: Mutex<Pool<u64, wgpu::Buffer>>,
    is_opengl: bool,
    pub matrix_units: Option<MatrixUnits>,
    pub lost: Arc<OnceLock<String>>,
}

fn buffer_of(handle: &Handle) -> wgpu::Buffer {
    handle.get::<wgpu::Buffer>().clone()
}

impl WgpuDriver {
    pub fn new(device: wgpu::Device, queue: wgpu::Queue) -> DriverResult<Self> {
        Ok(Self {
            batch: Mutex::new(Batch::new(device.clone(), queue)?),
            is_opengl: device.adapter_info().backend == wgpu::Backend::Gl,
            device,
            readable: Mutex::new(Pool::new()),
            matrix_units: None,
            lost: Arc::default(),
        })
    }

    /// A failed submission drops work that other tensors count on, so it ends the device.
    fn submit(&self, batch: &mut Batch) -> DriverResult<wgpu::SubmissionIndex> {
        batch.count();
        let index = scoped(&self.device, || batch.submit()).flatten();
        let index = index.map_err(|fault| Fault::Lost(format!("a submission failed: {fault}")))?;
        index.ok_or_else(|| Fault::Lost("it no longer accepts work".into()))
    }

    fn wait(&self, index: wgpu::SubmissionIndex) -> DriverResult<()> {
        let status =
            self.device.poll(wgpu::PollType::Wait { submission_index: Some(index), timeout: None });
        status.map(drop).map_err(|error| Fault::Lost(error.to_string()))
    }
}

pub(super) struct Stage {
    buffer: wgpu::Buffer,
    bytes: u64,
    receipt: Receipt,
    submission: wgpu::SubmissionIndex,
    mapped: Arc<OnceLock<Result<(), wgpu::BufferAsyncError>>>,
}

impl Stages for WgpuDriver {
    type Stage = Stage;

    fn start(&self, copies: &[StagedCopy<'_>], bytes: usize, _: bool) -> DriverResult<Stage> {
        let size = bytes.next_power_of_two().max(4096) as u64 + receipt::BYTES;
        let bytes = bytes.next_multiple_of(8) as u64 + receipt::BYTES;
        let idle = self.readable.lock().take(&size);
        let usage = BufferUsages::MAP_READ | BufferUsages::COPY_DST;
        let buffer = idle.map_or_else(|| create_buffer(&self.device, size, usage), Ok)?;
        let mut batch = self.batch.lock();
        for copy in copies {
            let from = Slice { buffer: buffer_of(copy.buffer), range: copy.from.clone() };
            batch.copy(from, buffer.clone(), copy.to as u64);
        }
        let receipt = batch.copy_count(buffer.clone(), bytes - receipt::BYTES);
        let submission = self.submit(&mut batch)?;
        drop(batch);
        let mapped = Arc::new(OnceLock::new());
        let outcome = mapped.clone();
        scoped(&self.device, || {
            buffer.map_async(wgpu::MapMode::Read, ..bytes, move |result| drop(outcome.set(result)))
        })?;
        Ok(Stage { buffer, bytes, receipt, submission, mapped })
    }

    fn is_done(&self, stage: &Stage) -> DriverResult<bool> {
        self.device.poll(wgpu::PollType::Poll).map_err(|error| Fault::Lost(error.to_string()))?;
        Ok(stage.mapped.get().is_some())
    }

    fn finish(&self, stage: Stage, take: impl FnOnce(&[u8])) -> DriverResult<()> {
        let Stage { buffer, bytes, receipt, submission, mapped } = stage;
        let lost = |error: &dyn std::error::Error| Fault::Lost(format!("a read failed: {error}"));
        // Another thread's poll may be the one that runs the callback, a moment later.
        let result = loop {
            self.wait(submission.clone())?;
            match mapped.get() {
                Some(result) => break result.clone(),
                None => std::thread::sleep(Duration::from_micros(20)),
            }
        };
        result.map_err(|error| lost(&error))?;
        let view = buffer.get_mapped_range(..bytes).map_err(|error| lost(&error))?;
        receipt.check(&view)?;
        take(&view);
        drop(view);
        scoped(&self.device, || buffer.unmap())?;
        let mut readable = self.readable.lock();
        readable.put(buffer.size(), buffer.size(), buffer);
        drop(readable.shrink_to((2 * STAGES_AHEAD * STAGE_BYTES) as u64));
        Ok(())
    }
}

impl Driver for WgpuDriver {
    fn capabilities(&self) -> Capabilities {
        let has = |feature| self.device.features().contains(feature);
        Capabilities {
            alignment: self.device.limits().min_storage_buffer_offset_alignment.into(),
            numbers: NumberTypes {
                f16: has(wgpu::Features::SHADER_F16),
                i64: has(wgpu::Features::SHADER_INT64),
                f64: if has(wgpu::Features::SHADER_F64) {
                    Doubles::Arithmetic
                } else {
                    Doubles::None
                },
            },
            matrix_units: self.matrix_units,
            has_watchdog: true,
            bounds_its_queue: false,
            reads_grids: true,
            has_clock: has(wgpu::Features::TIMESTAMP_QUERY),
            subgroups: if has(wgpu::Features::SUBGROUP) {
                Subgroups::Anywhere
            } else {
                Subgroups::Nowhere
            },
        }
    }

    fn allocate(&self, bytes: u64) -> DriverResult<Handle> {
        let usage = BufferUsages::STORAGE
            | BufferUsages::UNIFORM
            | BufferUsages::INDIRECT
            | BufferUsages::COPY_SRC
            | BufferUsages::COPY_DST;
        // A handle to a device lists its buffers, and scans the list as each is dropped. So each gets
        // a handle of its own.
        let own = self.device.as_core().map(wgpu::Device::from_core);
        create_buffer(own.as_ref().unwrap_or(&self.device), bytes, usage)
            .map(|buffer| Handle::taking_turns(buffer, self.is_opengl))
    }

    fn write(&self, buffer: &Handle, offset: u64, bytes: &[u8]) -> DriverResult<u64> {
        let mut batch = self.batch.lock();
        batch.upload(bytes, buffer_of(buffer), offset)
    }

    fn read(&self, downloads: &mut [Download<'_>]) -> DriverResult<()> {
        staging::read(self, downloads)
    }

    fn compile(&self, shader: &Shader) -> DriverResult<Handle> {
        let is_user = shader.origin != Origin::Builtin;
        let checks = if is_user {
            wgpu::ShaderRuntimeChecks::checked()
        } else {
            wgpu::ShaderRuntimeChecks::unchecked()
        };
        let (label, source) = (
            Some(shader.name.as_str()),
            wgpu::ShaderSource::Naga(Cow::Owned(shader.module.clone())),
        );
        scoped(&self.device, || {
            // SAFETY: only built-in kernels go unchecked. Their loops end, their divisors are not
            // zero, and the planner gives them windows that hold all that they touch.
            let module = unsafe {
                self.device.create_shader_module_trusted(
                    wgpu::ShaderModuleDescriptor { label, source },
                    checks,
                )
            };
            let entries: Vec<_> = (0..)
                .zip(&shader.slots)
                .map(|(binding, slot)| layout_entry(binding, slot.kind))
                .collect();
            let layout = self.device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor {
                label,
                entries: &entries,
            });
            let layouts = wgpu::PipelineLayoutDescriptor {
                label,
                bind_group_layouts: &[Some(&layout)],
                immediate_size: 0,
            };
            let pipeline = self.device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
                label,
                layout: Some(&self.device.create_pipeline_layout(&layouts)),
                module: &module,
                entry_point: None,
                compilation_options: wgpu::PipelineCompilationOptions {
                    zero_initialize_workgroup_memory: shader.needs_cleared_memory,
                    ..Default::default()
                },
                cache: None,
            });
            let has_signal = shader.slots.last().is_some_and(|slot| slot.kind == SlotKind::Signal);
            Handle::taking_turns(
                Arc::new(Pipeline { pipeline, layout, has_signal }),
                self.is_opengl,
            )
        })
    }

    fn launch(
        &self,
        kernel: &Handle,
        bindings: &[Binding<'_>],
        grid: Grid<'_>,
        is_timed: bool,
    ) -> DriverResult<()> {
        let uniforms = bindings.iter().filter_map(|binding| match binding {
            Binding::Inline(bytes) => Some(*bytes),
            Binding::Buffer(..) => None,
        });
        let mut batch = self.batch.lock();
        if !batch.has_room_for(uniforms) {
            self.submit(&mut batch)?;
        }
        batch.prepare_uniforms()?;
        for binding in bindings {
            match binding {
                Binding::Buffer(buffer, range) => {
                    batch.bind(Slice { buffer: buffer_of(buffer), range: range.clone() })
                }
                Binding::Inline(bytes) => batch.bind_uniform(bytes),
            }
        }
        let counts = match grid {
            Grid::Given(counts) => Counts::Given(counts),
            Grid::Stored(buffer) => Counts::Stored(buffer_of(buffer)),
        };
        batch.dispatch(kernel.get::<Arc<Pipeline>>().clone(), bindings.len(), counts, is_timed)
    }

    fn launch_times(&self) -> DriverResult<Vec<Range<Duration>>> {
        // Metal resolves timestamps that it has yet to write, unless the work has ended (wgpu#9414).
        self.sync()?;
        let Some((Slice { buffer, range }, period)) = self.batch.lock().resolve_times() else {
            return Ok(Vec::new());
        };
        let (buffer, mut results) =
            (&Handle::taking_turns(buffer, self.is_opengl), vec![0; range.end as usize]);
        self.read(&mut [Download { buffer, offset: 0, out: &mut results }])?;
        Ok(super::clock::times(&results, period))
    }

    fn start_read(&self, spans: &[Span<'_>]) -> DriverResult<Handle> {
        Ok(Handle::taking_turns(Started::new(self, spans)?, self.is_opengl))
    }

    fn poll_read(&self, read: &mut Handle) -> DriverResult<Option<Vec<u8>>> {
        read.get_mut::<Started<Stage>>().poll(self)
    }

    /// Submits at once, which puts the copy in order with the application's own submissions.
    fn exchange(&self, buffer: &Handle, bytes: u64, exchange: Exchange<'_>) -> DriverResult<bool> {
        let (from, to) = match exchange {
            Exchange::Import(theirs) => (theirs.clone(), buffer_of(buffer)),
            Exchange::Export(theirs) => (buffer_of(buffer), theirs.clone()),
        };
        let mut batch = self.batch.lock();
        self.submit(&mut batch)?;
        // Alone in its submission, so that a bad buffer fails nothing else.
        batch.copy(Slice { buffer: from, range: 0..bytes }, to, 0);
        scoped(&self.device, || batch.submit()).flatten().map(|_| true)
    }

    fn flush(&self) -> DriverResult<()> {
        self.submit(&mut self.batch.lock()).map(drop)
    }

    fn sync(&self) -> DriverResult<()> {
        self.finish(self.start(&[], 0, true)?, |_| ())
    }

    fn loss(&self) -> Option<String> {
        self.lost.get().cloned()
    }
}

fn layout_entry(binding: u32, kind: SlotKind) -> wgpu::BindGroupLayoutEntry {
    let buffer =
        |ty| wgpu::BindingType::Buffer { ty, has_dynamic_offset: false, min_binding_size: None };
    let ty = match kind {
        SlotKind::Read | SlotKind::Write => {
            buffer(wgpu::BufferBindingType::Storage { read_only: kind == SlotKind::Read })
        }
        SlotKind::InlineUniform | SlotKind::Uniform => buffer(wgpu::BufferBindingType::Uniform),
        SlotKind::Signal => wgpu::BindingType::StorageTexture {
            access: wgpu::StorageTextureAccess::WriteOnly,
            format: wgpu::TextureFormat::R32Uint,
            view_dimension: wgpu::TextureViewDimension::D2,
        },
    };
    wgpu::BindGroupLayoutEntry { binding, visibility: wgpu::ShaderStages::COMPUTE, ty, count: None }
}
