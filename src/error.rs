//! The library's one error type.

use std::{fmt, io, path::PathBuf};

use crate::{DType, DeviceInfo};

/// The result of any call that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed. Each message gives the values involved and the way out.
///
/// `Debug` prints the message too, so that `unwrap` and `fn main() -> Result<()>` read well.
#[derive(Clone, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message shows what its fields mean")]
pub enum Error {
    /// Two shapes do not fit together.
    #[error("{op}: shapes {lhs:?} and {rhs:?} do not fit: {reason}")]
    #[non_exhaustive]
    ShapeMismatch { op: &'static str, lhs: Vec<usize>, rhs: Vec<usize>, reason: String },

    /// An axis, range or size does not suit a tensor's shape.
    #[error("{op} on shape {shape:?}: {reason}")]
    #[non_exhaustive]
    InvalidShape { op: &'static str, shape: Vec<usize>, reason: String },

    /// Some other argument cannot be used.
    #[error("{op}: {reason}")]
    #[non_exhaustive]
    InvalidArgument { op: &'static str, reason: String },

    /// Two dtypes differ.
    #[error("{op}: dtypes {lhs} and {rhs} differ, and tensors never promote; convert with `cast`")]
    #[non_exhaustive]
    DTypeMismatch { op: &'static str, lhs: DType, rhs: DType },

    /// An operation is not offered for a dtype, or not on this device.
    #[error("{op} on {dtype}: {reason}")]
    #[non_exhaustive]
    UnsupportedDType { op: &'static str, dtype: DType, reason: String },

    /// Operands live on different devices.
    #[error("{op}: one operand is on {lhs} and the other on {rhs}; move one with `.to(&device)`")]
    #[non_exhaustive]
    DeviceMismatch { op: &'static str, lhs: String, rhs: String },

    /// An index is outside its axis.
    #[error("{op}: index {index} is out of range for an axis of size {size}; use -{size}..{size}")]
    #[non_exhaustive]
    IndexOutOfRange { op: &'static str, index: i64, size: usize },

    /// A matrix is singular, or not positive definite. `index` is its place in the batch.
    #[error("{op}: the matrix{} {reason}", in_batch(index))]
    #[non_exhaustive]
    Matrix { op: &'static str, index: Vec<usize>, reason: &'static str },

    /// Text is not a [`Selector`](crate::Selector).
    #[error(
        "`{text}` is not a device selector; use auto, gpu, discrete, integrated, cpu, wgpu, vulkan, \
         metal, dx12, gl, webgpu, cuda or opencl, any of those with an index (cuda:1), or name:TEXT"
    )]
    #[non_exhaustive]
    InvalidSelector { text: String },

    /// No device that can be opened matches a requirement.
    #[error(
        "no device matches `{requested}`: {cause}. Found: {}. Choose one of those, or run \
         `anygpu doctor`",
        found.join(", ")
    )]
    #[non_exhaustive]
    NoDevice { requested: crate::Selector, found: Vec<String>, cause: String },

    /// A device cannot hold what was asked of it. It stays usable.
    #[error("out of memory on {device}: {}", shortage(*requested, *limit, kernel.as_deref()))]
    #[non_exhaustive]
    OutOfMemory {
        device: String,
        requested: u64,
        limit: u64,
        /// The kernel whose variables need the memory, if it is not for a tensor.
        kernel: Option<String>,
    },

    /// A device stopped working, and its tensors are gone.
    #[error("{device} was lost ({reason}); its tensors are gone, so open the device again")]
    #[non_exhaustive]
    DeviceLost { device: String, reason: String },

    /// A forked child has used a device of its parent's, other than the CPU.
    #[error(
        "{device} belongs to the process that this one was forked from, and drivers do not survive a fork; use the CPU here, fork before choosing a device, or start a new process (`spawn` in Python's multiprocessing)"
    )]
    #[non_exhaustive]
    Forked { device: String },

    /// A call would have to wait for a GPU, in a browser. The device stays usable.
    #[error("this would wait for {device}, which a browser does not allow; {}", way_out(*async_form))]
    #[non_exhaustive]
    WouldBlock { device: String, async_form: Option<&'static str> },

    /// The program asked for a wait to end, within [`interruptible`](crate::interruptible).
    #[error("the wait was interrupted")]
    Interrupted,

    /// A driver refused a call.
    #[error("the driver of {device} failed: {reason}; `anygpu doctor` tests each route")]
    #[non_exhaustive]
    Driver { device: String, reason: String },

    /// A kernel's source, bindings or launch cannot be accepted.
    #[error("{message}")]
    #[non_exhaustive]
    Kernel { message: String },

    /// A file cannot be read or written. `kind` is `InvalidData` where its contents are at fault.
    #[error("{}: {reason}", path.display())]
    #[non_exhaustive]
    File { path: PathBuf, kind: io::ErrorKind, reason: String },

    /// A model needs what is not implemented. `missing` lists all of that.
    #[error(
        "the model needs what anygpu does not implement: {}. Export it with the standard operators alone, and without a runtime's own optimisations",
        missing.join("; ")
    )]
    #[non_exhaustive]
    Unsupported { missing: Vec<String> },

    /// A node of a model has failed.
    #[error("in the node `{name}` ({operator}), {cause}")]
    #[non_exhaustive]
    Node { name: String, operator: &'static str, cause: Box<Error> },

    /// The ranks of a [`Group`](crate::Group) disagree, or another has failed or left.
    #[error("{op}: {reason}")]
    #[non_exhaustive]
    Group { op: &'static str, reason: String },
}

fn in_batch(index: &[usize]) -> String {
    if index.is_empty() { String::new() } else { format!(" at {index:?} in the batch") }
}

fn way_out(async_form: Option<&str>) -> String {
    let on_the_cpu = "move the operands to the CPU with `to_async`";
    match async_form {
        // The read may be one that an operation makes for itself.
        Some(name) => format!("await `{name}` or, if an operation reads for itself, {on_the_cpu}"),
        None => on_the_cpu.into(),
    }
}

fn shortage(requested: u64, limit: u64, kernel: Option<&str>) -> String {
    match kernel {
        None => format!(
            "asked for {requested} bytes, where one tensor may have at most {limit} and others may be in the way; free tensors, or work in smaller parts"
        ),
        Some(kernel) => format!(
            "the variables of `{kernel}` take {requested} bytes, since the driver makes room for every thread that the device can run, and there are {limit}; keep large arrays in a buffer"
        ),
    }
}

/// For a library's own checks. `op` names the call, and `reason` should give the way out.
///
/// ```
/// let error = anygpu::Error::shape("rope", &[4, 7], "the last size is odd; pad it");
/// assert_eq!(error.to_string(), "rope on shape [4, 7]: the last size is odd; pad it");
/// ```
impl Error {
    /// A [`ShapeMismatch`](Self::ShapeMismatch).
    pub fn shapes(
        op: &'static str,
        lhs: &[usize],
        rhs: &[usize],
        reason: impl Into<String>,
    ) -> Self {
        Self::ShapeMismatch { op, lhs: lhs.to_vec(), rhs: rhs.to_vec(), reason: reason.into() }
    }

    /// An [`InvalidShape`](Self::InvalidShape).
    pub fn shape(op: &'static str, shape: &[usize], reason: impl Into<String>) -> Self {
        Self::InvalidShape { op, shape: shape.to_vec(), reason: reason.into() }
    }

    /// An [`InvalidArgument`](Self::InvalidArgument).
    pub fn argument(op: &'static str, reason: impl Into<String>) -> Self {
        Self::InvalidArgument { op, reason: reason.into() }
    }

    /// A [`DTypeMismatch`](Self::DTypeMismatch).
    pub fn dtypes(op: &'static str, lhs: DType, rhs: DType) -> Self {
        Self::DTypeMismatch { op, lhs, rhs }
    }

    /// An [`UnsupportedDType`](Self::UnsupportedDType).
    pub fn dtype(op: &'static str, dtype: DType, reason: impl Into<String>) -> Self {
        Self::UnsupportedDType { op, dtype, reason: reason.into() }
    }

    /// A [`DeviceMismatch`](Self::DeviceMismatch).
    pub fn devices(op: &'static str, lhs: &DeviceInfo, rhs: &DeviceInfo) -> Self {
        let (lhs, rhs) = (lhs.to_string(), rhs.to_string());
        let rhs = if lhs == rhs { format!("a separately opened {rhs}") } else { rhs };
        Self::DeviceMismatch { op, lhs, rhs }
    }

    /// A [`File`](Self::File).
    pub fn file(path: impl Into<PathBuf>, cause: io::Error) -> Self {
        Self::File { path: path.into(), kind: cause.kind(), reason: cause.to_string() }
    }

    /// An [`Unsupported`](Self::Unsupported).
    pub fn unsupported(missing: Vec<String>) -> Self {
        Self::Unsupported { missing }
    }

    /// A [`Node`](Self::Node).
    pub fn node(name: impl Into<String>, operator: &'static str, cause: Self) -> Self {
        Self::Node { name: name.into(), operator, cause: Box::new(cause) }
    }

    pub(crate) fn out_of_memory(device: impl fmt::Display, requested: u64, limit: u64) -> Self {
        Self::OutOfMemory { device: device.to_string(), requested, limit, kernel: None }
    }

    /// Has a [`WouldBlock`](Self::WouldBlock) name the call to use instead.
    pub(crate) fn with_async_form(self, name: &'static str) -> Self {
        match self {
            Self::WouldBlock { device, .. } => Self::WouldBlock { device, async_form: Some(name) },
            other => other,
        }
    }

    pub(crate) fn kernel(message: impl Into<String>) -> Self {
        // naga starts its messages so, and whoever prints ours adds the same.
        let message: String = message.into();
        Self::Kernel { message: message.strip_prefix("error: ").unwrap_or(&message).into() }
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
