//! What an API must provide. A driver knows buffers and kernels, and nothing of tensors.

use std::{any::Any, ops::Range, time::Duration};

use super::guarded::Guarded;
use crate::{
    DType, DeviceInfo, Result,
    backend::{Exchange, tuning::MatrixUnits},
    shader::{Needs, NumberTypes, Shader, Subgroups},
};

/// A driver's buffer or compiled kernel. Dropping it releases it, once queued work is done with it.
pub(crate) struct Handle(Guarded<Box<dyn Any + Send + Sync>>);

impl Handle {
    #[cfg_attr(not(any(test, cuda, opencl)), expect(dead_code))]
    pub fn new(value: impl Any + Send + Sync) -> Self {
        Self::with_serialization(value, false)
    }

    pub fn with_serialization(value: impl Any + Send + Sync, is_serialized: bool) -> Self {
        Self(Guarded::new(Box::new(value), is_serialized))
    }

    pub fn get<T: Any>(&self) -> &T {
        self.0.downcast_ref().expect("a driver only sees its own handles")
    }
}

/// Why a driver's call failed.
#[derive(Debug)]
pub(crate) enum Fault {
    /// The device stays usable.
    OutOfMemory,
    /// The device will never work again.
    Lost(String),
    Failed(String),
}

impl std::fmt::Display for Fault {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::OutOfMemory => f.write_str("out of memory"),
            Self::Lost(reason) | Self::Failed(reason) => f.write_str(reason),
        }
    }
}

pub(crate) type DriverResult<T> = Result<T, Fault>;

/// What a launch gives a slot.
#[derive(Clone)]
pub(crate) enum Binding<'a> {
    /// Bytes of a buffer. The start is a multiple of [`Capabilities::alignment`].
    Buffer(&'a Handle, Range<u64>),
    Inline(&'a [u8]),
}

/// A launch's workgroups.
#[derive(Clone, Copy)]
pub(crate) enum Grid<'a> {
    Given([u32; 3]),
    /// In a buffer, for a driver that [`Capabilities::reads_grids`].
    Stored(&'a Handle),
}

impl Grid<'_> {
    #[cfg(any(cuda, opencl))]
    pub fn given(self) -> DriverResult<[u32; 3]> {
        match self {
            Self::Given(counts) => Ok(counts),
            Self::Stored(_) => {
                Err(Fault::Failed("it takes no workgroup counts from a buffer".into()))
            }
        }
    }
}

pub(crate) const MAX_TIMED: usize = 1024;
/// The most in one write or read.
pub(crate) const STAGE_BYTES: usize = 4 << 20;
/// How many stages of a read that is waited for are on their way at a time.
pub(crate) const STAGES_AHEAD: usize = 3;

/// Bytes of a buffer.
#[derive(Clone)]
pub(crate) struct Span<'a> {
    pub buffer: &'a Handle,
    pub bytes: Range<u64>,
}

#[cfg(any(test, cuda, opencl))]
impl Span<'_> {
    pub fn len(&self) -> usize {
        (self.bytes.end - self.bytes.start) as usize
    }
}

/// What a driver is told, to make a user's kernel fit for its compiler.
pub(crate) struct Adaptation<'a> {
    pub device: &'a DeviceInfo,
    pub needs: &'a Needs,
    /// What the check at first use has found, if it [`Capabilities::may_cut_loops`].
    pub cuts_loops: bool,
}

/// What a route can do, beyond its limits.
#[derive(Clone, Copy)]
pub(crate) struct Capabilities {
    /// Of the start of a binding, in bytes.
    pub alignment: u64,
    pub numbers: NumberTypes,
    pub matrix_units: Option<MatrixUnits>,
    /// Whether the system may reset the device for a long submission. True where the API does not say.
    pub has_watchdog: bool,
    /// Whether a launch blocks by itself while the queue is full.
    pub bounds_its_queue: bool,
    /// Whether the host may block on it. If not, nothing below the engine does: optional hardware goes
    /// unused, since it cannot be checked, and the queue has no bound.
    pub can_wait: bool,
    /// Whether it is of a kind that has been seen to end long loops silently.
    pub may_cut_loops: bool,
    pub reads_grids: bool,
    /// Whether it can time launches.
    pub has_clock: bool,
    pub subgroups: Subgroups,
    /// The fewest lanes that a subgroup has, if they exchange values without workgroup memory.
    pub shuffle_lanes: Option<u32>,
}

/// A batch of products for a vendor's library: `output = lhs x rhs`, with a row-major output.
/// Offsets and strides count elements.
#[cfg_attr(not(cuda), expect(dead_code, reason = "only cuBLAS reads it"))]
pub(crate) struct VendorMatmul<'a> {
    pub dtype: DType,
    /// The same, or its wide type.
    pub output_dtype: DType,
    pub size: crate::op::MatmulSize,
    pub lhs: VendorMatrix<'a>,
    pub rhs: VendorMatrix<'a>,
    pub output: VendorMatrix<'a>,
}

#[cfg_attr(not(cuda), expect(dead_code, reason = "only cuBLAS reads it"))]
pub(crate) struct VendorMatrix<'a> {
    pub buffer: &'a Handle,
    pub offset: usize,
    pub batch_stride: usize,
    /// From one row to the next, or one column to the next if `column_major`.
    pub leading: usize,
    pub column_major: bool,
}

/// One ordered stream of work on one device, usable from any thread. Nothing is empty.
pub(crate) trait Driver: Send + Sync {
    fn capabilities(&self) -> Capabilities;

    fn allocate(&self, bytes: u64) -> DriverResult<Handle>;

    /// Stages whole words, up to [`STAGE_BYTES`], to be written after
    /// the work queued so far. It does not wait. Returns how many bytes of staging memory the device
    /// has yet to get to.
    fn write(&self, buffer: &Handle, offset: u64, bytes: &[u8]) -> DriverResult<u64>;

    /// A user's kernel as this driver's compiler needs it, if that differs, or why it cannot have it.
    fn adapt(&self, _shader: &Shader, _adaptation: Adaptation<'_>) -> Result<Option<Shader>> {
        Ok(None)
    }

    fn compile(&self, shader: &Shader) -> DriverResult<Handle>;

    /// The largest workgroup that a compiled kernel may have, where that can be below the device's.
    fn max_invocations(&self, _kernel: &Handle) -> DriverResult<Option<u32>> {
        Ok(None)
    }

    /// The device memory that the driver takes for a kernel's variables at its first launch. All kernels
    /// share it, and it stays until [`Self::release_scratch`].
    fn scratch_bytes(&self, _kernel: &Handle) -> DriverResult<u64> {
        Ok(0)
    }

    /// This waits for the queued work.
    fn release_scratch(&self) -> DriverResult<()> {
        Ok(())
    }

    /// If it `is_timed`, its time joins those of [`Self::launch_times`].
    fn launch(
        &self,
        kernel: &Handle,
        bindings: &[Binding<'_>],
        grid: Grid<'_>,
        is_timed: bool,
    ) -> DriverResult<()>;

    /// Waits for the timed launches since the last call, of which there are at most
    /// [`MAX_TIMED`], and gives their times on the device's clock. One that is missing is zero.
    fn launch_times(&self) -> DriverResult<Vec<Range<Duration>>>;

    /// Queues a read of whole words, up to [`STAGE_BYTES`] in all, after the work so far, and starts it
    /// all. It does not wait. A read of no spans arrives when that work has ended.
    fn start_read(&self, spans: &[Span<'_>]) -> DriverResult<Handle>;

    /// Whether a read has arrived. It does not wait.
    fn poll_read(&self, read: &Handle) -> DriverResult<bool>;

    /// Has a task woken when a read may have arrived. Only a driver that cannot wait is asked to.
    fn wake_on_progress(&self, _waker: &std::task::Waker) {}

    fn wait_for_read(&self, read: &Handle) -> DriverResult<()>;

    /// Shows the bytes of a read that has arrived, one span after another. It is called at most once.
    fn finish_read(&self, read: &Handle, take: &mut dyn FnMut(&[u8])) -> DriverResult<()>;

    /// Frees what was put off until the host had waited for a read.
    fn tidy(&self) -> DriverResult<()> {
        Ok(())
    }

    /// Whether starting more work now would wait, within the driver, for the work before it.
    fn is_full(&self) -> DriverResult<bool> {
        Ok(false)
    }

    /// Starts the queued work, without waiting for it.
    fn flush(&self) -> DriverResult<()>;

    fn sync(&self) -> DriverResult<()>;

    /// The name of the vendor's library, if [`Self::vendor_matmul`] takes this dtype.
    fn vendor_library(&self, _dtype: DType) -> Option<&'static str> {
        None
    }

    fn vendor_matmul(&self, _product: &VendorMatmul<'_>, _is_timed: bool) -> DriverResult<()> {
        Err(Fault::Failed("this route has no matmul library".into()))
    }

    /// Copies to or from an application's buffer, if this is wgpu. Returns whether it is.
    fn exchange(
        &self,
        _buffer: &Handle,
        _bytes: u64,
        _exchange: Exchange<'_>,
    ) -> DriverResult<bool> {
        Ok(false)
    }

    /// The device's free memory, where the API tells.
    fn free_bytes(&self) -> DriverResult<Option<u64>> {
        Ok(None)
    }

    /// Why the device is lost, where the API says so between calls.
    fn loss(&self) -> Option<String> {
        None
    }
}
