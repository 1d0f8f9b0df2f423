//! The native back end: SIMD chosen at run time, on all cores, with no driver.

mod addresses;
mod attention;
mod blocks;
mod convert;

mod arg_search;
mod elementwise;
mod evaluator;
#[cfg(feature = "fft")]
mod fft;
mod gather;
mod interpreter;
#[cfg(feature = "linalg")]
mod linalg;
mod math;
mod math64;
mod matmul;
mod normalize;
mod outputs;
mod panel;
mod parallel;
mod primitives;
mod program;
mod reader;
mod reduce;
mod scan;
mod scatter;
mod simd;
mod sort;
mod transpose;

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

pub(crate) use self::interpreter::Program;
use super::{
    Argument, Backend, Engine, Enumeration, KernelName, PendingRead, ReadAhead, Route, Source,
    Workgroups, profiler::Profiler, slices,
};
use crate::{
    Api, DType, DeviceInfo, DeviceKind, Error, Limits, Result, TimedLaunch,
    layout::Layout,
    op::{Chain, Fused, Matmul, Op, Reduce, View},
    platform::{clock::host_time, memory, threads},
    shader::{Shader, ShaderCache},
    storage::{Check, Counters, HostBuffer, Memory, Storage, host},
};

pub(crate) fn enumerate() -> Enumeration {
    let limits = Limits {
        max_buffer_bytes: memory::TOTAL_BYTES.unwrap_or(isize::MAX as u64),
        max_binding_bytes: Limits::ADDRESSABLE_BYTES,
        max_uniform_bytes: 64 << 10,
        max_bindings: 64,
        max_workgroups: [i32::MAX as u32, 65_535, 65_535],
        max_workgroup_size: [1024; 3],
        max_workgroup_invocations: 1024,
        max_workgroup_bytes: 256 << 10,
    };
    let cores = threads::cores();
    let name = format!("CPU ({cores} core{}, {})", if cores == 1 { "" } else { "s" }, simd::name());
    let driver = concat!("anygpu ", env!("CARGO_PKG_VERSION"));
    let mut info = DeviceInfo::new(&name, DeviceKind::Cpu, Api::Cpu, driver, limits);
    info.memory_bytes = *memory::TOTAL_BYTES;
    let route = Route::new(info, |info| {
        let counters = Arc::<Counters>::default();
        let cpu = Cpu {
            info: info.clone(),
            weights: matmul::WeightCache::new(counters.clone()),
            counters,
            programs: ShaderCache::default(),
            #[cfg(feature = "fft")]
            fft_plans: fft::Plans::default(),
            profiler: Profiler::new(&info, false),
            memory_limit: AtomicU64::new(u64::MAX),
        };
        Ok(Engine::new(info, cpu.counters.clone(), cpu))
    });
    Enumeration::of([route])
}

struct Cpu {
    info: DeviceInfo,
    counters: Arc<Counters>,
    programs: ShaderCache<u64, Program>,
    memory_limit: AtomicU64,
    profiler: Profiler,
    weights: matmul::WeightCache,
    #[cfg(feature = "fft")]
    fft_plans: fft::Plans,
}

impl Cpu {
    fn check_room(&self, bytes: usize) -> Result<()> {
        let requested = bytes as u64;
        let limit = self.memory_limit.load(Relaxed);
        if self.counters.live_bytes.get().saturating_add(requested) > limit {
            return Err(Error::out_of_memory(&self.info, requested, limit));
        }
        Ok(())
    }

    /// As a tree of passes, each of which leaves a few partial results along the axis.
    fn reduce(&self, op: &Reduce, epilogue: Option<&Chain>, outputs: &mut [Storage]) -> Result<()> {
        let &Reduce { ref chain, reduction, axis } = op;
        let parts = reduce::parts(&chain.shape, axis);
        if parts == 1 && epilogue.is_none() {
            reduce::run(chain, reduction, axis, 1, outputs[0].host_bytes_mut());
            return Ok(());
        }
        let mut shape = chain.shape.clone();
        shape[axis] = parts;
        let layout = Layout::contiguous(&shape);
        let mut partials = self.allocate(chain.dtype(), layout.len())?;
        reduce::run(chain, reduction, axis, parts, partials.host_bytes_mut());
        match epilogue {
            Some(epilogue) if parts == 1 => {
                let results = partials.host_bytes();
                let outputs = outputs::bytes_of(outputs);
                elementwise::run_all(epilogue, results, outputs);
                Ok(())
            }
            _ => {
                let chain = Chain::copy(View { storage: Arc::new(partials), layout });
                self.reduce(&Reduce { chain, reduction, axis }, epilogue, outputs)
            }
        }
    }

    /// Sums slices of k apart, and then adds those up.
    fn matmul_in_slices(
        &self,
        product: &Matmul,
        depth: usize,
        epilogue: &Chain,
        outputs: &mut [Storage],
    ) -> Result<KernelName> {
        slices::in_slices(self, product, depth, epilogue, outputs, |slices, partials| {
            let start = self.start();
            let fused = Op::Matmul(slices).into();
            let kernel = matmul::run(slices, None, &self.weights, std::slice::from_mut(partials));
            self.count(fused, kernel, start);
            Ok(KernelName::Plain(kernel))
        })
    }

    /// The time, if launches are being timed.
    fn start(&self) -> Option<Duration> {
        self.profiler.is_on().then(host_time)
    }

    fn finish(&self, kernel: &str, bytes: u64, start: Option<Duration>) {
        self.counters.launches.add(1);
        self.counters.bytes_moved.add(bytes);
        if let Some(start) = start {
            self.profiler.record(&TimedLaunch {
                kernel: kernel.into(),
                label: crate::profile::current_label(),
                start,
                time: host_time() - start,
                bytes,
            });
        }
    }

    fn count(&self, fused: Fused<'_>, kernel: &str, start: Option<Duration>) {
        let written = fused.op.len() * fused.output_dtypes().map(DType::size).sum::<usize>();
        let mut read = 0;
        match fused.op {
            Op::Gather(gather) => read = written + 4 * gather.indices.layout.distinct(),
            // Windows overlap.
            _ => fused.for_each_source(|source, layout| {
                read += layout.distinct().min(source.len) * source.dtype.size();
            }),
        }
        self.finish(kernel, (read + written) as u64, start);
    }
}

impl Backend for Cpu {
    fn allocate(&self, dtype: DType, len: usize) -> Result<Storage> {
        self.check_room(len * dtype.size())?;
        let values = HostBuffer::allocate(dtype, len).or_else(|_| {
            self.weights.release();
            HostBuffer::allocate(dtype, len)
        });
        Ok(Storage::new(dtype, len, Memory::Host(values?), &self.counters))
    }

    fn upload(&self, values: HostBuffer) -> Result<Storage> {
        self.check_room(values.bytes().len())?;
        Ok(Storage::new(values.dtype(), values.len(), Memory::Host(values), &self.counters))
    }

    fn start_read(&self, sources: Vec<Source>, _: ReadAhead) -> Result<Box<dyn PendingRead>> {
        let copy = |source: &Source| {
            let Source { storage, .. } = source;
            HostBuffer::from_bytes(storage.dtype, &storage.host_bytes()[source.part().bytes()])
        };
        Ok(Box::new(sources.iter().map(copy).collect::<Result<Vec<_>>>()?))
    }

    fn supports(&self, op: Op<'_>) -> bool {
        match op {
            Op::Elementwise(_) | Op::Reduce(_) | Op::Gather(_) | Op::Scatter(_) | Op::Sort(_) => {
                true
            }
            Op::Convolve(_) | Op::Interleave(_) => true,
            Op::AttendGradient(_) => false,
            Op::Attend(_) => op.dtype().wide() == DType::F32,
            Op::Contract(product) => product.lhs.storage.dtype == op.dtype(),
            Op::Scan(op) => scan::supports(op),
            Op::ArgSearch(op) => arg_search::supports(op),
            Op::Normalize(op) => normalize::supports(op),
            Op::Matmul(product) => product.dtype().is_float() && !matmul::has_tiny_sums(product),
            #[cfg(feature = "fft")]
            Op::Fft(_) => true,
            #[cfg(feature = "linalg")]
            Op::Linalg(op) => linalg::supports(op),
        }
    }

    fn fuses(&self, op: Op<'_>, epilogue: &Chain) -> bool {
        match op {
            Op::Reduce(_) | Op::Normalize(_) => true,
            Op::Matmul(product) => {
                !matmul::small::suits(product) && matmul::has_columns(epilogue, product.size().n)
            }
            Op::Convolve(op) => matmul::has_columns(epilogue, op.weight.layout.shape[0]),
            _ => false,
        }
    }

    fn run(&self, fused: Fused<'_>, outputs: &mut [Storage]) -> Result<KernelName> {
        let start = self.start();
        let output = outputs[0].host_bytes_mut();
        let kernel = match fused.op {
            Op::Elementwise(op) if op.chain.kept.is_empty() => {
                elementwise::run(&op.chain, output, &op.place);
                "elementwise"
            }
            Op::Elementwise(op) => {
                elementwise::run_all(&op.chain, &[], outputs::bytes_of(outputs));
                "elementwise"
            }
            Op::Interleave(op) => {
                elementwise::interleave(&op.chain, output);
                "elementwise"
            }
            Op::Reduce(op) => {
                self.reduce(op, fused.epilogue, outputs)?;
                "reduce"
            }
            Op::Normalize(op) => {
                normalize::run(op, &fused.epilogue_or_identity(), outputs::bytes_of(outputs));
                "normalize"
            }
            Op::Matmul(product) => {
                let depth = matmul::slice_depth(product);
                if depth < product.size().k {
                    let epilogue = fused.epilogue_or_identity();
                    return self.matmul_in_slices(product, depth, &epilogue, outputs);
                }
                matmul::run(product, fused.epilogue, &self.weights, outputs)
            }
            Op::Convolve(op) => {
                matmul::contraction::convolve(op, fused.epilogue, &self.weights, outputs)
            }
            Op::Contract(product) => matmul::contraction::contract(product, outputs),
            Op::Attend(op) => {
                attention::run(op, output);
                "attention"
            }
            Op::AttendGradient(_) => unreachable!("it is not supported"),
            Op::Gather(op) => {
                gather::run(op, output);
                "gather"
            }
            Op::Scatter(op) => {
                scatter::run(op, output)?;
                "scatter"
            }
            Op::Sort(op) => {
                sort::run(op, output)?;
                "sort"
            }
            Op::Scan(op) => {
                scan::run(op, output);
                "scan"
            }
            Op::ArgSearch(op) => {
                arg_search::run(op, output);
                "arg_search"
            }
            #[cfg(feature = "fft")]
            Op::Fft(op) => {
                fft::run(op, &self.fft_plans, output)?;
                "rustfft"
            }
            #[cfg(feature = "linalg")]
            Op::Linalg(op) => {
                linalg::run(op, outputs)?;
                "faer"
            }
        };
        self.count(fused, kernel, start);
        Ok(KernelName::Plain(kernel))
    }

    fn limit_memory(&self, bytes: u64) -> Result<()> {
        self.memory_limit.store(bytes, Relaxed);
        self.weights.set_enabled(bytes == u64::MAX);
        Ok(())
    }

    fn release_memory(&self) -> Result<()> {
        self.weights.release();
        #[cfg(feature = "fft")]
        self.fft_plans.clear();
        host::release();
        Ok(())
    }

    fn dispatch(
        &self,
        shader: &Arc<Shader>,
        arguments: &mut [Argument<'_>],
        workgroups: Workgroups<'_>,
    ) -> Result<Option<Check>> {
        let program = self.programs.get_or_compile(&shader.id, || {
            self.counters.compiles.add(1);
            Program::compile(shader)
        })?;
        let counts = workgroups.counts(self)?;
        let start = self.start();
        if !counts.contains(&0) {
            program.run(shader, arguments, counts)?;
        }
        self.finish(&shader.name, Argument::bytes(arguments), start);
        Ok(None)
    }

    fn profiler(&self) -> &Profiler {
        &self.profiler
    }
}
