//! The driver over a wgpu device.

use std::{
    borrow::Cow,
    ops::Range,
    sync::{Arc, OnceLock},
    task::Waker,
    time::Duration,
};

use parking_lot::Mutex;
use wgpu::BufferUsages;

use super::{
    batch::{Argument, Batch, Counts, Pipeline},
    bind_groups::{OwnedBuffer, Slice},
    clock, quirks,
    reads::Reads,
    scopes::ScopedDevice,
};
use crate::{
    Result,
    backend::{
        Exchange,
        gpu::driver::{
            Adaptation, Binding, Capabilities, Driver, DriverResult, Grid, Handle, Span,
        },
        tuning::MatrixUnits,
    },
    shader::{Doubles, NumberTypes, Origin, Shader, SlotKind, Subgroups},
};

pub(super) struct WgpuDriver {
    pub device: ScopedDevice,
    pub batch: Mutex<Batch>,
    reads: Reads,
    is_opengl: bool,
    is_software: bool,
    pub matrix_units: Option<MatrixUnits>,
    pub lost: Arc<OnceLock<String>>,
}

fn buffer_of(handle: &Handle) -> wgpu::Buffer {
    handle.get::<OwnedBuffer>().buffer.clone()
}

fn slice_of(handle: &Handle, range: &Range<u64>) -> Slice {
    Slice { buffer: buffer_of(handle), range: range.clone() }
}

impl WgpuDriver {
    fn min_subgroup(&self) -> u32 {
        let adapter = self.device.adapter_info();
        // For Metal wgpu gives the range of all Macs.
        let known = self.matrix_units.filter(|_| adapter.backend == wgpu::Backend::Metal);
        known.map_or(adapter.subgroup_min_size, |units| units.subgroup)
    }

    pub fn new(device: wgpu::Device, queue: wgpu::Queue) -> DriverResult<Self> {
        let adapter = device.adapter_info();
        let device = ScopedDevice::new(device);
        Ok(Self {
            batch: Mutex::new(Batch::new(device.clone(), queue)?),
            reads: Reads::new(device.clone()),
            is_opengl: adapter.backend == wgpu::Backend::Gl,
            is_software: super::kind(&adapter) == crate::DeviceKind::Software,
            device,
            matrix_units: None,
            lost: Arc::default(),
        })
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
            can_wait: !cfg!(web),
            // A browser's software adapter is SwiftShader or WARP, and neither does.
            may_cut_loops: self.is_software && !cfg!(web),
            reads_grids: true,
            shuffle_lanes: has(wgpu::Features::SUBGROUP).then(|| self.min_subgroup()),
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
        let buffer = self.device.with_own_handle().try_create_buffer(bytes, usage)?;
        let freed = self.batch.lock().bind_groups.freed.clone();
        Ok(Handle::with_serialization(OwnedBuffer { buffer, freed }, self.is_opengl))
    }

    fn write(&self, buffer: &Handle, offset: u64, bytes: &[u8]) -> DriverResult<u64> {
        let mut batch = self.batch.lock();
        batch.upload(bytes, buffer_of(buffer), offset)
    }

    fn adapt(&self, shader: &Shader, adaptation: Adaptation<'_>) -> Result<Option<Shader>> {
        quirks::adapt(shader, adaptation, self.device.features()).map(Some)
    }

    fn compile(&self, shader: &Shader) -> DriverResult<Handle> {
        let is_user = shader.origin != Origin::Builtin;
        let checks = if is_user {
            wgpu::ShaderRuntimeChecks::checked()
        } else {
            wgpu::ShaderRuntimeChecks::unchecked()
        };
        let label = Some(shader.name.as_str());
        #[cfg(not(web))]
        let source = wgpu::ShaderSource::Naga(Cow::Owned(shader.module.clone()));
        #[cfg(web)]
        let source = wgpu::ShaderSource::Wgsl(Cow::Owned(super::web::source(shader)?));
        let most_dynamic =
            self.device.limits().max_dynamic_uniform_buffers_per_pipeline_layout as usize;
        let mut dynamic_slots = 0;
        let mut entries = Vec::new();
        for (binding, slot) in (0..).zip(&shader.slots) {
            let is_dynamic = slot.kind == SlotKind::InlineUniform && dynamic_slots < most_dynamic;
            dynamic_slots += usize::from(is_dynamic);
            entries.push(layout_entry(binding, slot.kind, is_dynamic));
        }
        self.device.scoped(|| {
            // SAFETY: only built-in kernels go unchecked. Their loops end, their divisors are not
            // zero, and the planner gives them windows that hold all that they touch.
            let module = unsafe {
                self.device.create_shader_module_trusted(
                    wgpu::ShaderModuleDescriptor { label, source },
                    checks,
                )
            };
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
            Handle::with_serialization(
                Arc::new(Pipeline { pipeline, layout, has_signal, dynamic_slots }),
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
        let arguments = bindings.iter().map(|binding| match binding {
            Binding::Buffer(buffer, range) => Argument::Buffer(slice_of(buffer, range)),
            Binding::Inline(bytes) => Argument::Inline(bytes),
        });
        let counts = match grid {
            Grid::Given(counts) => Counts::Given(counts),
            Grid::Stored(buffer) => Counts::Stored(buffer_of(buffer)),
        };
        let pipeline = kernel.get::<Arc<Pipeline>>().clone();
        self.batch.lock().dispatch(pipeline, arguments.collect(), counts, is_timed)
    }

    fn launch_times(&self) -> DriverResult<Vec<Range<Duration>>> {
        // Metal resolves timestamps that it has yet to write, unless the work has ended (wgpu#9414).
        self.sync()?;
        let Some((results, period)) = self.batch.lock().resolve_times() else {
            return Ok(Vec::new());
        };
        let len = results.len() as usize;
        let mut times = Vec::new();
        self.reads.read(&self.batch, vec![results], |bytes| {
            times = clock::times(&bytes[..len], period)
        })?;
        Ok(times)
    }

    fn start_read(&self, spans: &[Span<'_>]) -> DriverResult<Handle> {
        let slices = spans.iter().map(|span| slice_of(span.buffer, &span.bytes)).collect();
        Ok(Handle::with_serialization(self.reads.start(&self.batch, slices)?, self.is_opengl))
    }

    fn poll_read(&self, read: &Handle) -> DriverResult<bool> {
        self.reads.poll(read.get())
    }

    fn wake_on_progress(&self, waker: &Waker) {
        self.device.tasks.add(waker);
    }

    fn wait_for_read(&self, read: &Handle) -> DriverResult<()> {
        self.reads.wait(read.get())
    }

    fn finish_read(&self, read: &Handle, take: &mut dyn FnMut(&[u8])) -> DriverResult<()> {
        self.reads.finish(read.get(), take)
    }

    /// Submits at once, which puts the copy in order with the application's own submissions.
    fn exchange(&self, buffer: &Handle, bytes: u64, exchange: Exchange<'_>) -> DriverResult<bool> {
        let (Exchange::Import(theirs) | Exchange::Export(theirs)) = exchange;
        let Some(theirs) = theirs.downcast_ref::<wgpu::Buffer>().cloned() else { return Ok(false) };
        let (from, to) = match exchange {
            Exchange::Import(_) => (theirs, buffer_of(buffer)),
            Exchange::Export(_) => (buffer_of(buffer), theirs),
        };
        let mut batch = self.batch.lock();
        batch.submit()?;
        // Alone in its submission, so that a bad buffer fails nothing else.
        batch.copy(Slice { buffer: from, range: 0..bytes }, to, 0);
        batch.try_submit().map(|_| true)
    }

    /// lavapipe 22 takes one submission at a time.
    fn is_full(&self) -> DriverResult<bool> {
        Ok(self.is_software
            && !cfg!(web)
            && self.device.poll(wgpu::PollType::Poll).is_ok_and(|status| !status.is_queue_empty()))
    }

    fn flush(&self) -> DriverResult<()> {
        self.batch.lock().submit().map(drop)
    }

    fn sync(&self) -> DriverResult<()> {
        self.reads.read(&self.batch, Vec::new(), |_| ())
    }

    fn loss(&self) -> Option<String> {
        self.lost.get().cloned()
    }
}

fn layout_entry(
    binding: u32,
    kind: SlotKind,
    has_dynamic_offset: bool,
) -> wgpu::BindGroupLayoutEntry {
    let buffer = |ty| wgpu::BindingType::Buffer { ty, has_dynamic_offset, min_binding_size: None };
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
