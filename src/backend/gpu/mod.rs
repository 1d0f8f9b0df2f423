//! What the GPU drivers share: pooling, planning, caching, and the launch of every kernel.

mod attention;
mod attention_gradient;
mod attention_probe;
#[cfg(all(test, opencl, feature = "fft", feature = "linalg"))]
mod catalog;
pub(crate) mod driver;

#[cfg(feature = "fft")]
mod fft;
mod guarded;
#[cfg(feature = "linalg")]
mod linalg;
mod matmul;
mod memory;
#[cfg(test)]
mod mock;
mod planner;
mod probes;
mod read;
mod sort;
mod stream;
mod strided;
mod teams;
#[cfg(test)]
mod tests;
mod timing;
mod user;
mod waiter;

use std::{
    borrow::Cow,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Arc, OnceLock},
};

use smallvec::SmallVec;

use self::{
    driver::{Binding, Driver, DriverResult, Grid, Handle},
    memory::{Allocator, handle},
    planner::Planner,
    probes::MatrixUse,
    stream::{Stream, Work},
};
use super::{
    Argument, Backend, Engine, Exchange, KernelName, PendingRead, ReadAhead, Route, Source,
    Workgroups, profiler::Profiler, tuning::Tuning,
};
use crate::{
    DType, DeviceInfo, Error, Result,
    op::{Chain, Fused, Op, Repeats},
    platform::exit,
    shader::{
        Doubles, Origin, Shader, ShaderCache, SlotKind,
        builtin::{Builtin, F16Mode},
    },
    storage::{Check, HostBuffer, Memory, Storage},
};

struct Gpu {
    stream: Arc<Stream>,
    allocator: Arc<Allocator>,
    planner: Planner,
    builtins: ShaderCache<Builtin, Kernel>,
    user_kernels: ShaderCache<user::Variant, Kernel>,
    tuning: Tuning,
    /// What the checks at first use have found.
    f16_mode: OnceLock<F16Mode>,
    matrix_trust: ShaderCache<MatrixUse, bool>,
    vendor_trust: ShaderCache<DType, bool>,
    cuts_loops: OnceLock<bool>,
    shuffle_bits: OnceLock<Option<u32>>,
    attention_trust: ShaderCache<attention_probe::AttentionUse, bool>,
    #[cfg(feature = "fft")]
    fft_tables: fft::Tables,
    /// Goes before the names of its built-in kernels.
    prefix: &'static str,
}

struct Kernel {
    name: String,
    handle: Handle,
    slots: Vec<SlotKind>,
    /// The size that its first slot is declared with.
    params_bytes: usize,
    /// As [`Driver::scratch_bytes`].
    scratch_bytes: u64,
}

/// Why an epilogue fits its operation.
const ACCEPTED: &str = "`fuses` has accepted it";

type Bindings<'a> = SmallVec<[Binding<'a>; 8]>;

/// One launch of a built-in kernel.
struct Launch<'a> {
    params: &'a [u8],
    buffers: &'a [Binding<'a>],
    workgroups: [usize; 3],
    work: Work,
}

/// A route whose engine is a [`Gpu`] over the driver that `open` gives.
pub(crate) fn route<D: Driver + 'static>(
    info: DeviceInfo,
    open: impl Fn() -> DriverResult<D> + Send + Sync + 'static,
) -> Route {
    Route::new(info, move |info| {
        let _entered = guarded::enter(stream::is_serialized(&info));
        let opened = catch_unwind(AssertUnwindSafe(&open));
        let driver = opened
            .unwrap_or_else(|_| Err(driver::Fault::Failed("it crashed while opening".into())));
        let driver = driver.map_err(|fault| Error::Driver {
            device: info.to_string(),
            reason: fault.to_string(),
        })?;
        let gpu = Gpu::new(Stream::new(Box::new(driver), info.clone()));
        Ok(Engine::new(info, gpu.stream.counters.clone(), gpu))
    })
}

impl Gpu {
    fn new(stream: Arc<Stream>) -> Self {
        let info = &stream.info;
        let capabilities = stream.capabilities;
        Self {
            allocator: Allocator::new(stream.clone()),
            planner: Planner {
                max_binding_bytes: info.limits.max_binding_bytes,
                alignment: capabilities.alignment,
                whole: None,
            },
            builtins: ShaderCache::default(),
            user_kernels: ShaderCache::default(),
            tuning: Tuning::load(info, capabilities.matrix_units),
            f16_mode: OnceLock::new(),
            matrix_trust: ShaderCache::default(),
            vendor_trust: ShaderCache::default(),
            cuts_loops: OnceLock::new(),
            shuffle_bits: OnceLock::new(),
            attention_trust: ShaderCache::default(),
            #[cfg(feature = "fft")]
            fft_tables: fft::Tables::default(),
            prefix: "",
            stream,
        }
    }

    /// The same device with counts and kernels of its own, to check a feature on.
    fn probe(&self, f16_mode: F16Mode) -> Self {
        Self { f16_mode: f16_mode.into(), prefix: "probe_", ..Self::new(self.stream.sibling()) }
    }

    fn compile(&self, shader: &Shader) -> Result<Kernel> {
        shader.dump("wgsl", &shader.source.text);
        self.stream.counters.compiles.add(1);
        // A compiler works on nothing but its kernel, so the device outlives its panic.
        let compile = |driver: &dyn Driver| {
            catch_unwind(AssertUnwindSafe(|| driver.compile(shader))).ok().transpose()
        };
        let handle = self.allocator.retrying(|| self.stream.call(0, compile))?;
        exit::register();
        let (name, device) = (&shader.name, &self.stream.info);
        let handle = handle.ok_or_else(|| {
            Error::kernel(format!("the compiler of {device} crashed on `{name}`; simplify the kernel or choose another device, and please report it"))
        })?;
        let invocations = shader.invocations();
        let most = self.stream.call(0, |driver| driver.max_invocations(&handle))?;
        if let Some(most) = most.filter(|&most| most < invocations) {
            if shader.origin == Origin::Builtin {
                self.tuning.limit_workgroups(most);
            }
            return Err(Error::kernel(format!(
                "`{name}` has workgroups of {invocations} invocations, but {device} has room for {most} of this kernel's; make them smaller"
            )));
        }
        Ok(Kernel {
            name: name.clone(),
            scratch_bytes: self.stream.call(0, |driver| driver.scratch_bytes(&handle))?,
            handle,
            params_bytes: shader.slots.first().map_or(0, |slot| slot.min_bytes as usize),
            slots: shader.slots.iter().map(|slot| slot.kind).collect(),
        })
    }

    fn launch_builtin(&self, builtin: Builtin, launch: Launch<'_>) -> Result<()> {
        let kernel = self.builtins.get_or_compile(&builtin, || {
            let f16_mode =
                if builtin.computes(DType::F16) { self.f16_mode()? } else { F16Mode::Integer };
            self.compile(&builtin.shader([self.prefix, builtin.name()].concat(), f16_mode)?)
        })?;
        let Launch { params, buffers, workgroups, work } = launch;
        // Rust and WGSL each spell out the parameters, and a driver would read past ones that are too short.
        if params.len() != kernel.params_bytes {
            return Err(Error::kernel(format!(
                "`{}` declares {} bytes of parameters, but was given {}; please report it",
                kernel.name,
                kernel.params_bytes,
                params.len()
            )));
        }
        let mut bindings = Bindings::new();
        bindings.push(Binding::Inline(params));
        for buffer in buffers {
            bindings.push(buffer.clone());
        }
        self.launch(&kernel, &bindings, Grid::Given(workgroups.map(|count| count as u32)), work)
    }

    fn launch(
        &self,
        kernel: &Kernel,
        bindings: &[Binding<'_>],
        grid: Grid<'_>,
        work: Work,
    ) -> Result<()> {
        // Uniforms too large to travel with the launch go through buffers.
        let mut spilled = Vec::new();
        for (slot, binding) in bindings.iter().enumerate() {
            if let (SlotKind::Uniform, Binding::Inline(bytes)) = (kernel.slots[slot], binding) {
                let buffer = self.allocator.allocate(bytes.len() as u64)?;
                self.allocator.retrying(|| self.stream.write(handle(&buffer), bytes))?;
                spilled.push((slot, buffer, bytes.len().next_multiple_of(16) as u64));
            }
        }
        let mut bindings = Cow::Borrowed(bindings);
        for (slot, buffer, bytes) in &spilled {
            bindings.to_mut()[*slot] = Binding::Buffer(handle(buffer), 0..*bytes);
        }
        self.allocator.retrying(|| {
            self.allocator.reserve_scratch(&kernel.name, kernel.scratch_bytes)?;
            self.stream.launch(&kernel.name, work, |driver, is_timed| {
                driver.launch(&kernel.handle, &bindings, grid, is_timed)
            })
        })
    }

    /// Why a plan that was there may be gone: a kernel has since lowered the limit on workgroups.
    #[cfg(any(feature = "fft", feature = "linalg"))]
    fn limits_have_shrunk(&self, op: &'static str) -> Error {
        Error::argument(
            op,
            format!(
                "{} has room for smaller workgroups than it claims; call it again",
                self.stream.info
            ),
        )
    }

    fn require_doubles(&self, op: &'static str, needed: Doubles) -> Result<()> {
        let device = &self.stream.info;
        let others = "or compute on `Device::cpu()`, CUDA or OpenCL";
        let reason = match self.stream.capabilities.numbers.f64 {
            offered if offered >= needed => return Ok(()),
            Doubles::None => format!(
                "{device} only stores f64; `cast(DType::F32)` on the CPU before moving the tensor here, {others}"
            ),
            _ => format!("{device} would lose precision; `cast(DType::F32)` first, {others}"),
        };
        Err(Error::dtype(op, DType::F64, reason))
    }

    /// As [`Backend::upload`], for values that are no tensor of the user's.
    fn store(&self, dtype: DType, bytes: &[u8]) -> Result<Storage> {
        let storage = self.allocate(dtype, bytes.len() / dtype.size())?;
        self.allocator.retrying(|| self.stream.write(handle(storage.lease()), bytes))?;
        Ok(storage)
    }
}

impl Backend for Gpu {
    fn allocate(&self, dtype: DType, len: usize) -> Result<Storage> {
        let lease = self.allocator.allocate((len * dtype.size()) as u64)?;
        Ok(Storage::new(dtype, len, Memory::Device(lease), &self.stream.counters))
    }

    fn upload(&self, values: HostBuffer) -> Result<Storage> {
        let storage = self.store(values.dtype(), values.bytes())?;
        self.stream.counters.uploads.add(1);
        values.discard();
        Ok(storage)
    }

    fn start_read(&self, sources: Vec<Source>, ahead: ReadAhead) -> Result<Box<dyn PendingRead>> {
        self.stream.health()?;
        let read = read::Read::start(&self.stream, &self.allocator, sources, ahead)?;
        self.stream.counters.downloads.add(1);
        Ok(Box::new(read))
    }

    fn supports(&self, op: Op<'_>) -> bool {
        // Planning may call the driver. The work fails as it allocates its result.
        if !self.stream.process.is_current() {
            return true;
        }
        match op {
            Op::Elementwise(_)
            | Op::Reduce(_)
            | Op::Gather(_)
            | Op::Convolve(_)
            | Op::Contract(_) => true,
            Op::Interleave(op) => self.can_interleave(op),
            Op::Attend(op) => self.plan_attention(op).is_some(),
            Op::AttendGradient(op) => self.can_differentiate_attention(op),
            Op::Scatter(op) => op.repeats == Repeats::Absent,
            Op::Scan(op) => self.can_scan(op),
            Op::Sort(op) => self.can_sort(op),
            Op::ArgSearch(_) => false,
            Op::Normalize(op) => self.can_normalize(op, None),
            Op::Matmul(product) => self.can_multiply(product),
            #[cfg(feature = "fft")]
            Op::Fft(op) => self.plan_fft(op).is_some(),
            #[cfg(feature = "linalg")]
            Op::Linalg(op) => self.plan_linalg(op).is_some(),
        }
    }

    fn fuses(&self, op: Op<'_>, epilogue: &Chain) -> bool {
        if !self.stream.process.is_current() {
            return true;
        }
        let mut buffers = 1 + epilogue.kept.len();
        op.then(epilogue).for_each_source(|_, _| buffers += 1);
        buffers <= self.stream.info.limits.max_bindings as usize
            && match op {
                Op::Reduce(op) => epilogue.can_be_viewed(&op.results()),
                Op::Normalize(op) => self.can_normalize(op, Some(epilogue)),
                Op::Matmul(product) => self.fuses_into_matmul(product, epilogue),
                Op::Convolve(op) => matmul::fuses_into_convolution(op, epilogue),
                _ => false,
            }
    }

    fn check_arithmetic(&self, op: &'static str, dtype: DType) -> Result<()> {
        if dtype == DType::F64 { self.require_doubles(op, Doubles::Arithmetic) } else { Ok(()) }
    }

    fn run(&self, fused: Fused<'_>, outputs: &mut [Storage]) -> Result<KernelName> {
        self.stream.check_process()?;
        let epilogue = || fused.epilogue_or_identity();
        loop {
            let limits = self.tuning.limits();
            let outcome = match fused.op {
                Op::Elementwise(op) => self.elementwise(op, outputs),
                Op::Interleave(op) => self.interleave(op, &outputs[0]),
                Op::Reduce(op) => self.reduce(op, &epilogue(), outputs),
                Op::Gather(op) => self.gather(op, &outputs[0]),
                Op::Scatter(op) => self.scatter(op, &outputs[0]),
                Op::Scan(op) => self.scan(op, &outputs[0]),
                Op::Sort(op) => self.sort(op, &outputs[0]),
                Op::ArgSearch(_) => unreachable!("it is not supported"),
                Op::Normalize(op) => self.normalize(op, fused.epilogue, outputs),
                Op::Matmul(product) => self.multiply(product, &epilogue(), outputs),
                Op::Convolve(op) => self.convolve(op, &epilogue(), outputs),
                Op::Contract(product) => self.contract(product, &epilogue(), outputs),
                Op::Attend(op) => self.attend(op, &outputs[0]),
                Op::AttendGradient(op) => self.differentiate_attention(op, &outputs[0]),
                #[cfg(feature = "fft")]
                Op::Fft(op) => self.fft(op, &outputs[0]),
                #[cfg(feature = "linalg")]
                Op::Linalg(op) => self.linalg(op, outputs),
            };
            // A kernel that needs smaller workgroups has lowered the limit, and the work starts over.
            if outcome.is_ok() || self.tuning.limits() == limits {
                return outcome;
            }
        }
    }

    fn longest_scan(&self, rows: usize) -> usize {
        self.scan_chunk(rows)
    }

    fn dispatch(
        &self,
        shader: &Arc<Shader>,
        arguments: &mut [Argument<'_>],
        workgroups: Workgroups<'_>,
    ) -> Result<Option<Check>> {
        self.run_user_kernel(shader, arguments, workgroups)
    }

    fn profiler(&self) -> &Profiler {
        &self.stream.timing.profiler
    }

    fn check_profiling(&self) -> Result<()> {
        if self.stream.capabilities.can_wait { Ok(()) } else { Err(self.stream.would_block()) }
    }

    fn limit_memory(&self, bytes: u64) -> Result<()> {
        self.stream.check_process()?;
        self.allocator.set_limit(bytes)
    }

    fn release_memory(&self) -> Result<()> {
        self.stream.check_process()?;
        #[cfg(feature = "fft")]
        self.fft_tables.clear();
        self.allocator.release()
    }

    fn flush(&self) -> Result<()> {
        self.stream.flush()
    }

    fn sync(&self) -> Result<()> {
        self.stream.sync()
    }

    fn health(&self) -> Result<()> {
        self.stream.health()
    }

    fn alignment(&self) -> usize {
        self.stream.capabilities.alignment as usize
    }

    fn free_bytes(&self) -> Result<Option<u64>> {
        self.stream.call(0, |driver| driver.free_bytes())
    }

    fn tuning(&self) -> Option<&Tuning> {
        Some(&self.tuning)
    }

    fn has_vendor_library(&self) -> bool {
        self.stream.driver.vendor_library(DType::F32).is_some()
    }

    fn exchange(&self, storage: &Storage, exchange: Exchange<'_>) -> Result<bool> {
        let bytes = storage.bytes().next_multiple_of(4);
        self.stream.call(0, |driver| driver.exchange(handle(storage.lease()), bytes, exchange))
    }
}
