//! Where operations run: the native CPU, or a GPU behind a driver.

pub(crate) mod cpu;
#[cfg(cuda)]
pub(crate) mod cuda;
mod download;
mod engine;
pub(crate) mod gpu;
mod hardware;
#[cfg(opencl)]
pub(crate) mod opencl;
pub(crate) mod profiler;
mod reads;
#[cfg(feature = "fft")]
mod recent;
mod reduce;
mod route;
mod slices;
pub(crate) mod tuning;
pub(crate) mod wgpu;

use std::{any::Any, fmt, ops::Range, sync::Arc};

use self::tuning::Tuning;
pub(crate) use self::{
    download::Download,
    engine::{Engine, Outputs},
    reads::{PendingRead, ReadAhead, Source},
    route::{Enumeration, Problem, ProblemKind, Route},
};
use crate::{
    DType, Result,
    op::{Chain, Fused, Op},
    shader::{Shader, builtin::Tiles},
    storage::{Check, HostBuffer, Storage},
};

/// The kernel that ran, for the placement log.
#[derive(Clone, Copy)]
pub(crate) enum KernelName {
    Plain(&'static str),
    Tiled(Tiles),
}

impl fmt::Display for KernelName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Plain(name) => f.write_str(name),
            Self::Tiled(tiles) => tiles.fmt(f),
        }
    }
}

/// Some elements of a storage.
#[derive(Clone)]
pub(crate) struct Part<'a> {
    pub storage: &'a Storage,
    pub range: Range<usize>,
}

impl<'a> Part<'a> {
    pub fn whole(storage: &'a Storage) -> Self {
        Self { storage, range: 0..storage.len }
    }

    pub fn bytes(&self) -> Range<usize> {
        let size = self.storage.dtype.size();
        self.range.start * size..self.range.end * size
    }
}

/// What a user's kernel is given for one of its slots.
pub(crate) enum Argument<'a> {
    Read(&'a Storage, Range<usize>),
    Write(&'a mut Storage),
    Uniform(&'a [u8]),
}

impl Argument<'_> {
    /// Of all the tensors among some.
    pub fn bytes(all: &[Self]) -> u64 {
        all.iter().filter_map(Self::part).map(|part| part.bytes().len() as u64).sum()
    }

    pub fn part(&self) -> Option<Part<'_>> {
        match self {
            Self::Read(storage, range) => Some(Part { storage, range: range.clone() }),
            Self::Write(storage) => Some(Part::whole(storage)),
            Self::Uniform(_) => None,
        }
    }
}

/// How many workgroups a user's kernel runs.
#[derive(Clone, Copy)]
pub(crate) enum Workgroups<'a> {
    Given([u32; 3]),
    /// Three u32 counts, which are within the device's limits.
    Stored(&'a Arc<Storage>),
}

impl Workgroups<'_> {
    /// On a GPU, this waits for stored ones.
    pub fn counts(self, backend: &dyn Backend) -> Result<[u32; 3]> {
        match self {
            Self::Given(counts) => Ok(counts),
            Self::Stored(counts) => Ok(bytemuck::pod_read_unaligned(
                reads::read_whole(backend, counts.clone())?.bytes(),
            )),
        }
    }
}

/// A copy between a tensor and the start of an application's buffer, of a type that only its driver knows.
#[derive(Clone, Copy)]
pub(crate) enum Exchange<'a> {
    Import(&'a dyn Any),
    Export(&'a dyn Any),
}

/// A device. [`Engine`] has checked the arguments, and none of them is empty.
pub(crate) trait Backend: Send + Sync {
    /// Storage with unspecified contents.
    fn allocate(&self, dtype: DType, len: usize) -> Result<Storage>;

    fn upload(&self, values: HostBuffer) -> Result<Storage>;

    /// Starts to read some values, as the work so far leaves them. It does not wait.
    fn start_read(&self, sources: Vec<Source>, ahead: ReadAhead) -> Result<Box<dyn PendingRead>>;

    /// Whether there is a kernel for an operation, and it beats the definition.
    fn supports(&self, op: Op<'_>) -> bool;

    /// Whether that kernel can go on with an epilogue. If not, the epilogue is a pass of its own.
    fn fuses(&self, op: Op<'_>, epilogue: &Chain) -> bool;

    /// Writes the result to the first output, and each kept step to one of the others.
    fn run(&self, fused: Fused<'_>, outputs: &mut [Storage]) -> Result<KernelName>;

    /// Refuses a dtype that the device can store, but not compute with.
    fn check_arithmetic(&self, _op: &'static str, _dtype: DType) -> Result<()> {
        Ok(())
    }

    /// The most that one scan should take of each of so many rows. Longer ones are scanned in chunks.
    fn longest_scan(&self, _rows: usize) -> usize {
        usize::MAX
    }

    /// Runs a user's kernel. The result may have to pass a check before it can be trusted.
    fn dispatch(
        &self,
        shader: &Arc<Shader>,
        arguments: &mut [Argument<'_>],
        workgroups: Workgroups<'_>,
    ) -> Result<Option<Check>>;

    fn profiler(&self) -> &profiler::Profiler;

    /// Refuses to profile where the host may not wait for the times of launches.
    fn check_profiling(&self) -> Result<()> {
        Ok(())
    }

    /// Refuses allocations past this many bytes in all.
    fn limit_memory(&self, bytes: u64) -> Result<()>;

    /// Frees the buffers that are kept for reuse.
    fn release_memory(&self) -> Result<()>;

    /// Starts the queued work.
    fn flush(&self) -> Result<()> {
        Ok(())
    }

    /// Waits for the queued work.
    fn sync(&self) -> Result<()> {
        Ok(())
    }

    /// The error that every call gives once the device is lost.
    fn health(&self) -> Result<()> {
        Ok(())
    }

    /// Where a part that a user's kernel reads may start, in bytes.
    fn alignment(&self) -> usize {
        4
    }

    /// The device's free memory, where the API tells.
    fn free_bytes(&self) -> Result<Option<u64>> {
        Ok(None)
    }

    fn tuning(&self) -> Option<&Tuning> {
        None
    }

    fn has_vendor_library(&self) -> bool {
        false
    }

    /// Returns whether this is a wgpu device, and so made the copy.
    fn exchange(&self, _storage: &Storage, _exchange: Exchange<'_>) -> Result<bool> {
        Ok(false)
    }
}
