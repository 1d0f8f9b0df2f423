//! A request for a device, and its text form.

use std::fmt;

use crate::{Api, DeviceInfo, DeviceKind};

/// Which device is wanted. It parses from text, in any letter case.
///
/// ```
/// use anygpu::Selector;
///
/// assert_eq!("Discrete".parse::<Selector>()?, Selector::Discrete);
/// assert_eq!("cuda:1".parse::<Selector>()?, Selector::Cuda.nth(1));
/// assert_eq!("name:RTX".parse::<Selector>()?, Selector::Name("RTX".into()));
/// # Ok::<(), anygpu::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Selector {
    /// The best device there is, or what `ANYGPU_DEVICE` prefers.
    #[default]
    Auto,
    /// Any GPU. A software driver is never one.
    Gpu,
    /// A GPU with its own memory.
    Discrete,
    /// A GPU that shares the host's memory.
    Integrated,
    /// The native CPU back end.
    Cpu,
    /// Anything that wgpu reaches. This and the other APIs may select a software driver.
    Wgpu,
    /// Vulkan, through wgpu.
    Vulkan,
    /// Metal, through wgpu.
    Metal,
    /// Direct3D 12, through wgpu.
    Dx12,
    /// OpenGL, through wgpu.
    Gl,
    /// A browser's WebGPU.
    WebGpu,
    /// CUDA.
    Cuda,
    /// OpenCL.
    OpenCl,
    /// A device whose name contains this, in any letter case.
    Name(String),
    /// One of another selector's matches, counted by rank from 0. Text cannot give an index to a name.
    Nth(Box<Selector>, usize),
}

impl Selector {
    pub(crate) const WORDS: [Self; 13] = [
        Self::Auto,
        Self::Gpu,
        Self::Discrete,
        Self::Integrated,
        Self::Cpu,
        Self::Wgpu,
        Self::Vulkan,
        Self::Metal,
        Self::Dx12,
        Self::Gl,
        Self::WebGpu,
        Self::Cuda,
        Self::OpenCl,
    ];

    /// One of this selector's matches, counted by rank from 0.
    #[must_use]
    pub fn nth(self, index: usize) -> Self {
        match self {
            Self::Nth(inner, _) => Self::Nth(inner, index),
            other => Self::Nth(Box::new(other), index),
        }
    }

    /// The APIs that a match could come from.
    pub(crate) fn apis(&self) -> &'static [Api] {
        match self {
            Self::Cpu => &[Api::Cpu],
            Self::Wgpu => &Api::WGPU,
            Self::Vulkan => &[Api::Vulkan],
            Self::Metal => &[Api::Metal],
            Self::Dx12 => &[Api::Dx12],
            Self::Gl => &[Api::Gl],
            Self::WebGpu => &[Api::WebGpu],
            Self::Cuda => &[Api::Cuda],
            Self::OpenCl => &[Api::OpenCl],
            Self::Nth(inner, _) => inner.apis(),
            _ => &Api::ALL,
        }
    }

    /// Whether it asks for a sort of device, and names neither an API nor a card.
    pub(crate) fn passes_over_hidden(&self) -> bool {
        match self {
            Self::Nth(inner, _) => inner.passes_over_hidden(),
            _ => matches!(self, Self::Auto | Self::Gpu | Self::Discrete | Self::Integrated),
        }
    }

    /// Whether a route, from one of [`Self::apis`], to a device of this kind matches.
    pub(crate) fn accepts(&self, kind: DeviceKind, route: &DeviceInfo) -> bool {
        match self {
            Self::Gpu => kind.is_gpu(),
            Self::Discrete => kind == DeviceKind::Discrete,
            Self::Integrated => kind == DeviceKind::Integrated,
            Self::Name(part) => route.name.to_lowercase().contains(&part.to_lowercase()),
            Self::Nth(inner, _) => inner.accepts(kind, route),
            _ => true,
        }
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Auto => f.write_str("auto"),
            Self::Gpu => f.write_str("gpu"),
            Self::Discrete => f.write_str("discrete"),
            Self::Integrated => f.write_str("integrated"),
            Self::Wgpu => f.write_str("wgpu"),
            Self::Name(part) => write!(f, "name:{part}"),
            Self::Nth(inner, index) => write!(f, "{inner}:{index}"),
            api => api.apis()[0].fmt(f),
        }
    }
}
