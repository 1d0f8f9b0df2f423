//! The driver over an OpenCL device: one context, and one in-order queue.

use std::{collections::VecDeque, ops::Range, ptr, sync::Arc, time::Duration};

use opencl3::{
    command_queue::{self, CommandQueue},
    context::Context,
    device::{CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT, Device},
    error_codes::{self, ClError},
    event::{CL_COMPLETE, Event},
    kernel::{self, Kernel},
    memory::{Buffer, CL_MEM_ALLOC_HOST_PTR, CL_MEM_READ_WRITE, ClMem},
    program::Program,
    types::CL_NON_BLOCKING,
};
use parking_lot::{Mutex, RwLock};

use super::{
    read::{Abandoned, Read},
    shuffles::Shuffles,
};
use crate::{
    DeviceKind,
    backend::gpu::driver::{
        Adaptation, Binding, Capabilities, Driver, DriverResult, Fault, Grid, Handle, Span,
    },
    shader::{Doubles, Needs, NumberTypes, Origin, Scope, Shader, Subgroups, c, ir, software},
};

pub(super) struct OpenClDriver {
    /// One that times its commands takes its place at the first timed launch.
    queue: RwLock<CommandQueue>,
    /// The timed launches, once there has been one.
    timed: Mutex<Option<Vec<Event>>>,
    shuffles: Option<Shuffles>,
    context: Context,
    device: Device,
    kind: DeviceKind,
    is_pocl: bool,
    uploads: Mutex<Uploads>,
    abandoned: Arc<Abandoned>,
}

/// Copies of the bytes that queued writes have yet to read, oldest first.
#[derive(Default)]
struct Uploads {
    queued: VecDeque<Upload>,
    bytes: usize,
}

struct Upload {
    event: Event,
    bytes: Vec<u8>,
}

const NVIDIA: u32 = 0x10de;

/// However small, a write holds about this much of a driver's memory.
const UPLOAD_OVERHEAD: usize = 4096;

impl Drop for OpenClDriver {
    fn drop(&mut self) {
        // The queue may still read them, and if it cannot be waited for they must stay.
        let uploads = std::mem::take(&mut self.uploads.get_mut().queued);
        if !uploads.is_empty() && self.queue.read().finish().is_err() {
            std::mem::forget(uploads);
        }
    }
}

struct Compiled {
    /// Arguments are state of the kernel, from setting them until it is queued.
    kernel: Mutex<Kernel>,
    workgroup_size: [usize; 3],
}

impl From<ClError> for Fault {
    fn from(error: ClError) -> Self {
        match error.0 {
            error_codes::CL_MEM_OBJECT_ALLOCATION_FAILURE | error_codes::CL_OUT_OF_HOST_MEMORY => {
                Self::OutOfMemory
            }
            error_codes::CL_DEVICE_NOT_AVAILABLE | error_codes::CL_INVALID_COMMAND_QUEUE => {
                Self::Lost(error.to_string())
            }
            _ => Self::Failed(error.to_string()),
        }
    }
}

/// A wait fails when queued work has, and then no tensor can be trusted.
fn lost(error: ClError) -> Fault {
    Fault::Lost(error.to_string())
}

impl OpenClDriver {
    pub fn open(device: Device, kind: DeviceKind, is_pocl: bool) -> DriverResult<Self> {
        let context = Context::from_device(&device)?;
        let queue = CommandQueue::create_default(&context, 0)?;
        Ok(Self {
            queue: queue.into(),
            timed: Mutex::default(),
            shuffles: Shuffles::of(&device, kind),
            context,
            device,
            kind,
            is_pocl,
            uploads: Mutex::default(),
            abandoned: Arc::default(),
        })
    }

    /// # Safety
    ///
    /// `bytes` must last until the queue has got to it.
    unsafe fn enqueue_write(
        &self,
        buffer: &Buffer<u8>,
        offset: usize,
        bytes: &[u8],
    ) -> Result<Event, ClError> {
        // SAFETY: the handles are live, and the caller vouches for the bytes.
        let event = unsafe {
            command_queue::enqueue_write_buffer(
                self.queue.read().get(),
                buffer.get(),
                CL_NON_BLOCKING,
                offset,
                bytes.len(),
                bytes.as_ptr().cast(),
                0,
                ptr::null(),
            )
        };
        event.map(Event::new).map_err(ClError)
    }
}

impl Driver for OpenClDriver {
    fn capabilities(&self) -> Capabilities {
        let has_doubles = self.device.double_fp_config().is_ok_and(|config| config != 0);
        let f64 = if has_doubles { Doubles::Full } else { Doubles::None };
        Capabilities {
            alignment: 32,
            numbers: NumberTypes { f16: true, i64: true, f64 },
            matrix_units: None,
            // Only NVIDIA's driver tells.
            has_watchdog: self
                .device
                .compute_kernel_exec_timeout_nv()
                .ok()
                .is_none_or(|is_set| is_set != 0),
            bounds_its_queue: false,
            can_wait: true,
            may_cut_loops: false,
            reads_grids: false,
            has_clock: true,
            shuffle_lanes: self.shuffles.map(|shuffles| shuffles.sizes.min),
            subgroups: Subgroups::InUniformFlow(if self.shuffles.is_some() {
                Scope::Subgroup
            } else {
                Scope::Workgroup
            }),
        }
    }

    fn allocate(&self, bytes: u64) -> DriverResult<Handle> {
        let out_of_memory = |error: ClError| {
            if error.0 == error_codes::CL_OUT_OF_RESOURCES {
                Fault::OutOfMemory
            } else {
                error.into()
            }
        };
        // Otherwise PoCL finds the memory at first use, and aborts the process if there is none.
        let flags = CL_MEM_READ_WRITE | if self.kind.is_gpu() { 0 } else { CL_MEM_ALLOC_HOST_PTR };
        // SAFETY: there is no host pointer.
        let buffer =
            unsafe { Buffer::<u8>::create(&self.context, flags, bytes as usize, ptr::null_mut()) }
                .map_err(out_of_memory)?;
        // GPU drivers find the memory at first use. Failing here is what lets the pool make room.
        if self.kind.is_gpu() {
            static WORD: [u8; 4] = [0; 4];
            // SAFETY: the bytes are static.
            unsafe { self.enqueue_write(&buffer, 0, &WORD) }.map_err(out_of_memory)?;
        }
        Ok(Handle::new(buffer))
    }

    /// A blocking write would wait for all that is queued before it.
    fn write(&self, buffer: &Handle, offset: u64, bytes: &[u8]) -> DriverResult<u64> {
        let uploads = &mut *self.uploads.lock();
        let is_done = |upload: &mut Upload| {
            upload.event.command_execution_status().is_ok_and(|status| status.0 == CL_COMPLETE)
        };
        let mut copy = Vec::new();
        while let Some(done) = uploads.queued.pop_front_if(is_done) {
            uploads.bytes -= done.bytes.capacity() + UPLOAD_OVERHEAD;
            copy = if done.bytes.len() == bytes.len() { done.bytes } else { copy };
        }
        copy.clear();
        copy.try_reserve_exact(bytes.len()).map_err(|_| Fault::OutOfMemory)?;
        copy.extend_from_slice(bytes);
        // SAFETY: the copy is kept until the write's event is complete.
        let event = unsafe { self.enqueue_write(buffer.get(), offset as usize, &copy) }?;
        uploads.bytes += copy.capacity() + UPLOAD_OVERHEAD;
        uploads.queued.push_back(Upload { event, bytes: copy });
        self.flush().map(|()| uploads.bytes as u64)
    }

    fn adapt(&self, shader: &Shader, adaptation: Adaptation<'_>) -> crate::Result<Option<Shader>> {
        if software::is_pocl(adaptation.device) {
            software::check_for_pocl(shader, adaptation.device)?;
        }
        Ok(None)
    }

    fn compile(&self, shader: &Shader) -> DriverResult<Handle> {
        let is_exact = self.device.single_fp_config()? & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT != 0;
        // Without `-w`, some drivers print their warnings to the host's standard error.
        let shuffles = self.shuffles.filter(|_| Needs::of(shader).has_subgroups());
        let mut options =
            format!("-w -cl-std=CL{}", shuffles.map_or("1.2", |shuffles| shuffles.language));
        if is_exact {
            options += " -cl-fp32-correctly-rounded-divide-sqrt";
        }
        // Optimised, PoCL drops the stores that follow a barrier which some workgroups skip.
        if self.is_pocl
            && shader.origin != Origin::Builtin
            && (ir::has_barriers(&shader.module) || ir::has_subgroup_calls(&shader.module))
        {
            options += " -cl-opt-disable";
        }
        let program = Program::create_and_build_from_source(
            &self.context,
            &c::write(
                shader,
                if shuffles.is_some() {
                    c::Dialect::OpenClWithShuffles
                } else {
                    c::Dialect::OpenCl
                },
            ),
            &options,
        )
        .map_err(|log| {
            Fault::Failed(format!(
                "`{}` did not compile (ANYGPU_DUMP=DIR keeps the source): {log}",
                shader.name
            ))
        })?;
        let kernel = Mutex::new(Kernel::create(&program, c::KERNEL_NAME)?);
        Ok(Handle::new(Compiled {
            kernel,
            workgroup_size: shader.workgroup_size().map(|size| size as usize),
        }))
    }

    fn max_invocations(&self, kernel: &Handle) -> DriverResult<Option<u32>> {
        let most = kernel.get::<Compiled>().kernel.lock().get_work_group_size(self.device.id())?;
        // NVIDIA's driver says 256 of kernels that it runs with more, and refuses a launch that it must.
        let is_understated = most >= 256 && self.device.vendor_id()? == NVIDIA;
        Ok(u32::try_from(most).ok().filter(|_| !is_understated))
    }

    fn launch(
        &self,
        kernel: &Handle,
        bindings: &[Binding<'_>],
        grid: Grid<'_>,
        is_timed: bool,
    ) -> DriverResult<()> {
        let workgroups = grid.given()?;
        let mut timed = is_timed.then(|| self.timed.lock());
        if let Some(none @ None) = timed.as_deref_mut() {
            let mut queue = self.queue.write();
            queue.finish().map_err(lost)?;
            *queue = CommandQueue::create_default(
                &self.context,
                command_queue::CL_QUEUE_PROFILING_ENABLE,
            )?;
            *none = Some(Vec::new());
        }
        let Compiled { kernel, workgroup_size } = kernel.get();
        let kernel = kernel.lock();
        let mut index = 0..;
        let mut pass = |bytes: &[u8]| {
            // SAFETY: the driver copies this many bytes, and they are what the C writer declared.
            unsafe {
                kernel::set_kernel_arg(
                    kernel.get(),
                    index.next().unwrap_or_default(),
                    bytes.len(),
                    bytes.as_ptr().cast(),
                )
            }
            .map_err(ClError)
        };
        for binding in bindings {
            match binding {
                Binding::Inline(bytes) => pass(bytes)?,
                Binding::Buffer(buffer, range) => {
                    pass(bytemuck::bytes_of(
                        &buffer.get::<Buffer<u8>>().get().expose_provenance(),
                    ))?;
                    pass(bytemuck::bytes_of(&range.start))?;
                    pass(bytemuck::bytes_of(&((range.end - range.start) as u32)))?;
                }
            }
        }
        let global = [0, 1, 2].map(|axis| workgroups[axis] as usize * workgroup_size[axis]);
        // SAFETY: every argument is set, both arrays have three sizes, and the kernel stays within
        // its bindings: by the planner's windows if it is built in, and by its guards otherwise.
        let queued = unsafe {
            self.queue.read().enqueue_nd_range_kernel(
                kernel.get(),
                3,
                ptr::null(),
                global.as_ptr(),
                workgroup_size.as_ptr(),
                &[],
            )
        };
        let event = queued.map_err(|error| match error.0 {
            error_codes::CL_INVALID_WORK_GROUP_SIZE => Fault::Failed(format!(
                "this kernel cannot have workgroups of {workgroup_size:?}; make them smaller"
            )),
            _ => error.into(),
        })?;
        if let Some(Some(events)) = timed.as_deref_mut() {
            events.push(event);
        }
        Ok(())
    }

    fn launch_times(&self) -> DriverResult<Vec<Range<Duration>>> {
        let events = self.timed.lock().as_mut().map(std::mem::take).unwrap_or_default();
        self.sync()?;
        let times = |event: &Event| {
            Ok(Duration::from_nanos(event.profiling_command_start()?)
                ..Duration::from_nanos(event.profiling_command_end()?))
        };
        events.iter().map(times).collect()
    }

    fn start_read(&self, spans: &[Span<'_>]) -> DriverResult<Handle> {
        self.abandoned.free_ended();
        let read = Read::start(&self.queue.read(), spans, self.abandoned.clone())?;
        self.flush()?;
        Ok(Handle::new(read))
    }

    fn poll_read(&self, read: &Handle) -> DriverResult<bool> {
        Ok(read.get::<Read>().bytes().map_err(lost)?.is_some())
    }

    fn wait_for_read(&self, read: &Handle) -> DriverResult<()> {
        read.get::<Read>().wait().map_err(lost)
    }

    fn finish_read(&self, read: &Handle, take: &mut dyn FnMut(&[u8])) -> DriverResult<()> {
        let bytes = read.get::<Read>().bytes().map_err(lost)?;
        take(bytes.ok_or_else(|| Fault::Failed("a read was taken before it had arrived".into()))?);
        Ok(())
    }

    fn flush(&self) -> DriverResult<()> {
        self.queue.read().flush().map_err(lost)
    }

    fn sync(&self) -> DriverResult<()> {
        self.queue.read().finish().map_err(lost)?;
        self.abandoned.free_ended();
        Ok(())
    }
}
