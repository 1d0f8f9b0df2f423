//! The driver over a CUDA device: one context, and one stream.

use std::{
    ffi::CString,
    ops::Range,
    sync::{Arc, OnceLock},
    time::Duration,
};

use parking_lot::Mutex;
use smallvec::SmallVec;

use super::{
    Card,
    api::{Attribute, Cuda, DevicePointer, LIMIT_STACK_SIZE, LOCAL_SIZE_BYTES, Opaque, call},
    clock::Clock,
    context::{Buffer, Context, Resource, address},
    cublas::Cublas,
    locate::Loadable,
    nvrtc::{Nvrtc, Target},
    pinned::{Stage, Transfers},
};
use crate::{
    DType,
    backend::{
        gpu::driver::{
            Binding, Capabilities, Driver, DriverResult, Fault, Grid, Handle, Span, VendorMatmul,
        },
        tuning::MatrixUnits,
    },
    platform::exit,
    shader::{Doubles, NumberTypes, Shader, Subgroups, c},
};

/// The first architectures with `ldmatrix` and `mma`, and with those for bf16.
const FIRST_WITH_MATRIX_UNITS: u32 = 75;
const FIRST_WITH_BF16: u32 = 80;

/// The smaller chips of sm_75 take the instructions, but run them several times slower than f32.
fn has_matrix_units(architecture: u32, name: &str) -> bool {
    let is_small_chip = name.split(' ').any(|word| {
        let is_quadro =
            word.strip_prefix('T').is_some_and(|rest| rest.parse().is_ok_and(|n: u32| n >= 400));
        word == "GTX" || word.starts_with("MX") || is_quadro
    });
    architecture > FIRST_WITH_MATRIX_UNITS
        || (architecture == FIRST_WITH_MATRIX_UNITS && !is_small_chip)
}

/// What every context has for each thread from the start.
const DEFAULT_STACK_BYTES: usize = 1024;

struct Kernel {
    context: Arc<Context>,
    module: Opaque,
    function: Opaque,
    workgroup_size: [u32; 3],
}

impl Drop for Kernel {
    fn drop(&mut self) {
        self.context.retire(Resource::Module(self.module));
    }
}

struct Blas {
    context: Arc<Context>,
    library: &'static Cublas,
    handle: Mutex<Opaque>,
}

impl Drop for Blas {
    fn drop(&mut self) {
        let handle = *self.handle.get_mut();
        // SAFETY: this is the handle's one owner. The call waits for the stream by itself.
        let destroy = |_: &Cuda| unsafe { call!(self.library, cublasDestroy_v2(handle)) };
        if let Err(fault) = self.context.current(destroy) {
            log::debug!(target: "anygpu::cuda", "while closing cuBLAS: {fault}");
        }
    }
}

pub(super) struct CudaDriver {
    context: Arc<Context>,
    card: Card,
    nvrtc: &'static Nvrtc,
    target: Target,
    has_watchdog: bool,
    has_matrix_units: bool,
    transfers: Transfers,
    clock: Clock,
    /// Loaded at the first product, since it is large.
    library: OnceLock<Option<&'static Cublas>>,
    blas: OnceLock<Blas>,
    /// How often it has been wanted without being there.
    blas_misses: Mutex<u64>,
}

impl CudaDriver {
    pub fn open(
        card: Card,
        name: &str,
        nvrtc: &'static Nvrtc,
        target: Target,
    ) -> DriverResult<Self> {
        let context = Arc::new(Context::create(card.cuda, card.device)?);
        Ok(Self {
            has_watchdog: card.attribute(Attribute::KernelExecTimeout)? != 0,
            has_matrix_units: has_matrix_units(target.architecture, name),
            transfers: Transfers::new(context.clone()),
            clock: Clock::new(context.clone()),
            context,
            card,
            nvrtc,
            target,
            library: OnceLock::new(),
            blas: OnceLock::new(),
            blas_misses: Mutex::default(),
        })
    }

    fn blas(&self) -> Option<&Blas> {
        let create = |library: &'static Cublas| {
            self.context.current(|_| {
                let mut handle = Opaque::default();
                // SAFETY: the context is current, and the handle is ours alone.
                unsafe {
                    call!(library, cublasCreate_v2(&mut handle))?;
                    let blas =
                        Blas { context: self.context.clone(), library, handle: Mutex::new(handle) };
                    call!(
                        library,
                        cublasSetMathMode(handle, super::cublas::SUM_IN_FULL_PRECISION)
                    )?;
                    call!(library, cublasSetStream_v2(handle, self.context.stream)).map(|()| blas)
                }
            })
        };
        if let Some(blas) = self.blas.get() {
            return Some(blas);
        }
        let _running = exit::enter();
        let library = (*self.library.get_or_init(|| self.card.cublas()))?;
        // It may only have lacked memory, so it is tried again, ever more rarely.
        let mut misses = self.blas_misses.lock();
        *misses += 1;
        if misses.is_power_of_two() && self.blas.get().is_none() {
            match create(library) {
                Ok(blas) => _ = self.blas.set(blas),
                Err(fault) => log::warn!(
                    "{} does not start, so matmul uses anygpu's kernel for now: {fault}",
                    library.path().display()
                ),
            }
        }
        self.blas.get()
    }
}

impl Driver for CudaDriver {
    fn capabilities(&self) -> Capabilities {
        let units = MatrixUnits {
            size: 16,
            subgroup: 32,
            takes_bf16: self.target.architecture >= FIRST_WITH_BF16,
            takes_vectors: true,
        };
        Capabilities {
            alignment: 32,
            numbers: NumberTypes { f16: true, i64: true, f64: Doubles::Full },
            matrix_units: self.has_matrix_units.then_some(units),
            has_watchdog: self.has_watchdog,
            bounds_its_queue: true,
            can_wait: true,
            may_cut_loops: false,
            reads_grids: false,
            has_clock: true,
            subgroups: Subgroups::Anywhere,
            shuffle_lanes: Some(32),
        }
    }

    fn allocate(&self, bytes: u64) -> DriverResult<Handle> {
        let mut address = 0;
        self.context.current(|cuda| {
            // SAFETY: this only writes the address.
            unsafe { call!(cuda, cuMemAlloc_v2(&mut address, bytes as usize)) }
        })?;
        Ok(Handle::new(Buffer { context: self.context.clone(), address }))
    }

    fn write(&self, buffer: &Handle, offset: u64, bytes: &[u8]) -> DriverResult<u64> {
        self.transfers.upload(address(buffer) + offset, bytes)
    }

    fn compile(&self, shader: &Shader) -> DriverResult<Handle> {
        let image = self.nvrtc.compile(&c::write(shader, c::Dialect::Cuda), self.target)?;
        let name =
            CString::new(c::KERNEL_NAME).map_err(|error| Fault::Failed(error.to_string()))?;
        let mut module = Opaque::default();
        // SAFETY: the image is NVRTC's own output, or a cached copy that matches its checksum.
        self.context.current(|cuda| unsafe {
            call!(cuda, cuModuleLoadData(&mut module, image.as_ptr()))
        })?;
        let mut kernel = Kernel {
            context: self.context.clone(),
            module,
            function: Opaque::default(),
            workgroup_size: shader.workgroup_size(),
        };
        // SAFETY: the module is loaded, and the name ends in a zero.
        self.context.current(|cuda| unsafe {
            call!(cuda, cuModuleGetFunction(&mut kernel.function, module, name.as_ptr()))
        })?;
        Ok(Handle::new(kernel))
    }

    fn launch(
        &self,
        kernel: &Handle,
        bindings: &[Binding<'_>],
        grid: Grid<'_>,
        is_timed: bool,
    ) -> DriverResult<()> {
        let [x, y, z] = grid.given()?;
        let &Kernel { function, workgroup_size: [width, height, depth], .. } = kernel.get();
        let mut windows = SmallVec::<[(DevicePointer, u32); 8]>::new();
        for binding in bindings {
            windows.push(match binding {
                Binding::Buffer(buffer, range) => {
                    (address(buffer) + range.start, (range.end - range.start) as u32)
                }
                Binding::Inline(_) => (0, 0),
            });
        }
        let mut arguments = SmallVec::<[_; 16]>::new();
        for (binding, (start, size)) in bindings.iter().zip(&windows) {
            match binding {
                Binding::Buffer(..) => {
                    arguments.push(bytemuck::bytes_of(start).as_ptr());
                    arguments.push(bytemuck::bytes_of(size).as_ptr());
                }
                Binding::Inline(bytes) => arguments.push(bytes.as_ptr()),
            }
        }
        // SAFETY: the arguments are those that the C writer declared, and the kernel stays within
        // its bindings: by the planner's windows if it is built in, and by its guards otherwise.
        let launch = |cuda: &Cuda| unsafe {
            call!(
                cuda,
                cuLaunchKernel(
                    function,
                    x,
                    y,
                    z,
                    width,
                    height,
                    depth,
                    0,
                    self.context.stream,
                    arguments.as_ptr(),
                    std::ptr::null()
                )
            )
        };
        self.clock.around(is_timed, || self.context.current(launch))
    }

    fn launch_times(&self) -> DriverResult<Vec<Range<Duration>>> {
        self.clock.take_times()
    }

    fn start_read(&self, spans: &[Span<'_>]) -> DriverResult<Handle> {
        let stage = self.transfers.start_read(spans)?;
        self.context.start()?;
        Ok(Handle::new(stage))
    }

    fn poll_read(&self, read: &Handle) -> DriverResult<bool> {
        read.get::<Stage>().has_arrived()
    }

    fn wait_for_read(&self, read: &Handle) -> DriverResult<()> {
        read.get::<Stage>().wait()
    }

    fn finish_read(&self, read: &Handle, take: &mut dyn FnMut(&[u8])) -> DriverResult<()> {
        take(read.get::<Stage>().bytes()?);
        Ok(())
    }

    fn tidy(&self) -> DriverResult<()> {
        self.transfers.trim();
        self.context.flush()
    }

    fn flush(&self) -> DriverResult<()> {
        self.context.flush()
    }

    fn sync(&self) -> DriverResult<()> {
        self.transfers.trim();
        self.context.sync()
    }

    /// CUDA keeps a kernel's variables in memory for as many threads as the card can ever run at once,
    /// however small the launch is.
    fn scratch_bytes(&self, kernel: &Handle) -> DriverResult<u64> {
        let function = kernel.get::<Kernel>().function;
        let mut bytes = 0;
        // SAFETY: this only writes the number.
        self.context.current(|cuda| unsafe {
            call!(cuda, cuFuncGetAttribute(&mut bytes, LOCAL_SIZE_BYTES, function))
        })?;
        let threads = self.card.attribute(Attribute::MultiprocessorCount)?
            * self.card.attribute(Attribute::MaxThreadsPerMultiprocessor)?;
        Ok((bytes as u64).saturating_sub(DEFAULT_STACK_BYTES as u64) * u64::from(threads))
    }

    fn release_scratch(&self) -> DriverResult<()> {
        // SAFETY: the driver waits for the stream, and makes the stack larger again for a kernel that needs it.
        self.context.current(|cuda| unsafe {
            call!(cuda, cuCtxSetLimit(LIMIT_STACK_SIZE, DEFAULT_STACK_BYTES))
        })
    }

    fn vendor_library(&self, dtype: DType) -> Option<&'static str> {
        let least_capability = if dtype == DType::BF16 { 8 } else { 5 };
        (self.card.capability.major >= least_capability && self.blas().is_some())
            .then_some("cublas")
    }

    fn vendor_matmul(&self, product: &VendorMatmul<'_>, is_timed: bool) -> DriverResult<()> {
        let blas = self.blas().ok_or_else(|| Fault::Failed("cuBLAS is not loaded".into()))?;
        // SAFETY: the context is current, the handle is locked, and the matrices are views of tensors.
        let multiply =
            |_: &Cuda| unsafe { blas.library.multiply(*blas.handle.lock(), product, address) };
        self.clock.around(is_timed, || self.context.current(multiply))
    }

    fn free_bytes(&self) -> DriverResult<Option<u64>> {
        let mut free = 0;
        let mut total = 0;
        self.context.current(|cuda| {
            // SAFETY: this only writes the two numbers.
            unsafe { call!(cuda, cuMemGetInfo_v2(&mut free, &mut total)) }
        })?;
        Ok(Some(free as u64))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_larger_turing_chips_have_matrix_units() {
        for name in ["Tesla T4", "NVIDIA GeForce RTX 2060", "Quadro RTX 4000", "NVIDIA TITAN RTX"] {
            assert!(has_matrix_units(75, name), "{name}");
        }
        for name in [
            "NVIDIA GeForce GTX 1650 Ti",
            "NVIDIA GeForce MX450",
            "Quadro T1000",
            "NVIDIA T400 4GB",
        ] {
            assert!(!has_matrix_units(75, name), "{name}");
        }
    }
}
