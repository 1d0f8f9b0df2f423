//! What every back end shares: size checks, empty tensors, epilogues that a kernel cannot take, and the placement log.

use std::{fmt, slice, sync::Arc};

use parking_lot::Mutex;
use smallvec::SmallVec;

use super::{Argument, Backend, KernelName, Workgroups};
use crate::{
    DType, DeviceInfo, Error, Result,
    layout::Layout,
    op::{Chain, Elementwise, Fused, Op, View},
    platform::process::PerProcess,
    shader::Shader,
    storage::{Check, Counter, Counters, HostBuffer, Memory, Storage},
};

/// An opened device.
pub(crate) struct Engine {
    pub info: DeviceInfo,
    pub counters: Arc<Counters>,
    pub backend: Box<dyn Backend>,
    /// Numbers its large tensors, in the order that they get their values.
    pub stamps: Counter,
    /// Checks whose result no read or sync has reported yet.
    pub(super) unreported: PerProcess<Mutex<Vec<Arc<Check>>>>,
}

/// An operation's result, and then the steps that its chain keeps.
pub(crate) type Outputs = SmallVec<[Storage; 1]>;

impl Engine {
    pub fn new(info: DeviceInfo, counters: Arc<Counters>, backend: impl Backend + 'static) -> Self {
        Self {
            info,
            counters,
            backend: Box::new(backend),
            stamps: Counter::default(),
            unreported: PerProcess::default(),
        }
    }

    /// Refuses a tensor that this device could never hold.
    pub fn check_size(&self, dtype: DType, len: usize) -> Result<()> {
        let requested = (len as u64).saturating_mul(dtype.size() as u64);
        let limit = self.info.limits.max_buffer_bytes;
        if requested > limit {
            return Err(Error::out_of_memory(&self.info, requested, limit));
        }
        self.health()
    }

    /// Storage with unspecified contents.
    #[inline]
    pub fn allocate(&self, dtype: DType, len: usize) -> Result<Storage> {
        self.check_size(dtype, len)?;
        match len {
            0 => self.upload(HostBuffer::allocate(dtype, 0)?),
            _ => self.backend.allocate(dtype, len),
        }
    }

    pub fn upload(&self, values: HostBuffer) -> Result<Storage> {
        self.check_size(values.dtype(), values.len())?;
        match values.len() {
            0 => Ok(Storage::new(values.dtype(), 0, Memory::Host(values), &self.counters)),
            _ => self.backend.upload(values),
        }
    }

    /// Whether there is a kernel for an operation, and it beats the definition.
    pub fn supports(&self, op: Op<'_>) -> bool {
        self.backend.supports(op)
    }

    /// As [`Self::compute`], or `None` if the caller is to compute the definition.
    pub fn try_compute<'a>(
        &self,
        fused: impl Into<Fused<'a>>,
        what: impl fmt::Display,
    ) -> Result<Option<Storage>> {
        let fused = fused.into();
        self.supports(fused.op).then(|| self.compute(fused, what)).transpose()
    }

    /// Runs an operation into storage of its own, and logs it as `what`.
    pub fn compute<'a>(
        &self,
        fused: impl Into<Fused<'a>>,
        what: impl fmt::Display,
    ) -> Result<Storage> {
        Ok(self.compute_all(fused.into(), &what)?.remove(0))
    }

    /// As [`Self::compute`], with the steps that are kept.
    pub fn compute_all(&self, fused: Fused<'_>, what: &dyn fmt::Display) -> Result<Outputs> {
        if let Some(epilogue) = fused.epilogue
            && !self.backend.fuses(fused.op, epilogue)
        {
            return self.compute_in_two_passes(fused.op, epilogue, what);
        }
        let len = fused.op.len();
        let mut outputs = Outputs::new();
        for dtype in fused.output_dtypes() {
            outputs.push(self.allocate(dtype, len)?);
        }
        #[cfg(feature = "linalg")]
        if let Op::Linalg(op) = fused.op {
            for output in &op.outputs()[1..] {
                outputs.push(self.allocate(output.dtype.real(), op.batch() * output.parts())?);
            }
            if op.method.has_status() {
                outputs.push(self.allocate(DType::U32, 1)?);
            }
        }
        let kernel = self.run(fused, &mut outputs)?;
        self.log(what, outputs[0].dtype, kernel);
        Ok(outputs)
    }

    /// Stores an operation's results, and then passes over them with the epilogue.
    fn compute_in_two_passes(
        &self,
        op: Op<'_>,
        epilogue: &Chain,
        what: &dyn fmt::Display,
    ) -> Result<Outputs> {
        // Results that are rounded at once are half as much to store.
        let rounded = epilogue.split_cast().and_then(|(dtype, rest)| {
            let cast = Chain::root(&epilogue.shape, op.dtype()).cast(dtype);
            self.backend.fuses(op, &cast).then_some((cast, rest))
        });
        let (results, rest) = match &rounded {
            Some((cast, rest)) => (self.compute(op.then(cast), what)?, rest),
            None => (self.compute(op, what)?, epilogue),
        };
        let storage = Arc::new(results);
        let layout = Layout::contiguous(&rest.shape);
        let mut chain = Chain::copy(View { storage: storage.clone(), layout }).followed_by(rest);
        let root_output = chain.kept.iter().position(|&step| step == 0);
        chain.kept.retain(|step| *step != 0);
        let mut outputs = self.elementwise_all(chain)?;
        if let Some(number) = root_output {
            outputs.insert(1 + number, Arc::into_inner(storage).expect("the chain is gone"));
        }
        Ok(outputs)
    }

    /// As [`Self::try_compute`], into some of a storage.
    pub fn try_update(
        &self,
        op: Op<'_>,
        output: &mut Storage,
        what: impl fmt::Display,
    ) -> Result<Option<()>> {
        self.supports(op).then(|| self.update(op, output, what)).transpose()
    }

    fn update(&self, op: Op<'_>, output: &mut Storage, what: impl fmt::Display) -> Result<()> {
        let kernel = self.run(op.into(), slice::from_mut(output))?;
        self.log(what, op.dtype(), kernel);
        Ok(())
    }

    pub(super) fn run(&self, fused: Fused<'_>, outputs: &mut [Storage]) -> Result<KernelName> {
        fused.for_each_source(|source, _| {
            for output in &mut *outputs {
                output.checks.inherit(&source.checks);
            }
        });
        if fused.op.len() == 0 {
            return Ok(KernelName::Plain("none"));
        }
        self.backend.run(fused, outputs)
    }

    /// A chain's values, in row-major order.
    pub fn elementwise(&self, chain: Chain) -> Result<Storage> {
        Ok(self.elementwise_all(chain)?.remove(0))
    }

    /// As [`Self::elementwise`], with the steps that are kept.
    #[inline]
    pub fn elementwise_all(&self, chain: Chain) -> Result<Outputs> {
        let shape = chain.shape.clone();
        let op = Elementwise::new(chain, Layout::contiguous(&shape));
        self.compute_all(Op::Elementwise(&op).into(), &format_args!("{} {shape:?}", op.chain))
    }

    /// Writes a chain's values to a part of `output`.
    pub fn write(&self, chain: Chain, output: &mut Storage, place: Layout) -> Result<()> {
        let shape = chain.shape.clone();
        let op = Elementwise::new(chain, place);
        self.update(Op::Elementwise(&op), output, format_args!("{} {shape:?}", op.chain))
    }

    /// A row-major copy of a view, with storage of its own.
    pub fn copy(&self, view: View) -> Result<Storage> {
        self.counters.copies.add(1);
        self.elementwise(Chain::copy(view))
    }

    /// Runs a user's kernel.
    pub fn dispatch(
        &self,
        shader: &Arc<Shader>,
        arguments: &mut [Argument<'_>],
        workgroups: Workgroups<'_>,
    ) -> Result<()> {
        self.health()?;
        let own = self.backend.dispatch(shader, arguments, workgroups)?;
        let mut checks = own.map(|check| self.defer(check)).transpose()?.unwrap_or_default();
        if let Workgroups::Stored(counts) = workgroups {
            checks.inherit(&counts.checks);
        }
        let mut sizes = Vec::new();
        let workgroups = fmt::from_fn(|f| match workgroups {
            Workgroups::Given(counts) => write!(f, "{counts:?}"),
            Workgroups::Stored(_) => f.write_str("as a tensor says"),
        });
        for (slot, argument) in shader.slots.iter().zip(&*arguments) {
            let Some(part) = argument.part() else { continue };
            checks.inherit(&part.storage.checks);
            if log::log_enabled!(target: "anygpu", log::Level::Debug) {
                sizes.push(format!("{} [{}] {}", slot.name, part.range.len(), part.storage.dtype));
            }
        }
        for argument in arguments {
            if let Argument::Write(storage) = argument {
                storage.checks.clone_from(&checks);
            }
        }
        log::debug!(target: "anygpu", "launch {workgroups} with {} on {}, kernel {}", sizes.join(", "), self.info, shader.name);
        Ok(())
    }

    pub fn health(&self) -> Result<()> {
        self.backend.health()
    }

    /// One line of the placement log.
    pub(super) fn log(&self, what: impl fmt::Display, dtype: DType, kernel: KernelName) {
        log::debug!(target: "anygpu", "{what} {dtype} on {}, kernel {kernel}", self.info);
    }
}
