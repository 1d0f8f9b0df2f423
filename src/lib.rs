#![doc = include_str!("../README.md")]
#![warn(missing_docs, clippy::undocumented_unsafe_blocks)]

mod autodiff;
mod backend;
mod custom_gradient;
mod device;
mod diagnosis;

mod doctor;
mod dtype;
mod error;
#[cfg(feature = "fft")]
pub mod fft;
mod group;
mod info;
#[doc(hidden)]
#[allow(missing_docs)]
pub mod internals;
mod interrupt;
mod io;
mod kernel;
mod layout;
#[cfg(feature = "linalg")]
pub mod linalg;
pub mod nn;
#[cfg(feature = "onnx")]
pub mod onnx;
mod op;
pub mod optim;
mod parameters;
mod platform;
mod profile;
mod selector;
mod shader;
mod storage;
mod tensor;
mod trial;
mod tune;

pub use bytemuck;
pub use half::{bf16, f16};
pub use ndarray;
pub use num_complex::{self, Complex32, Complex64};
pub use wgpu;

pub use crate::{
    autodiff::{value_and_grad, value_and_grad_mut, value_and_grad_with},
    custom_gradient::{custom_gradient, custom_gradient_with},
    device::{Device, Fallback, Selection, devices, has_gpu},
    diagnosis::{Finding, FindingKind, Severity, Vendor},
    doctor::{
        AutoChoice, Card, DeviceReport, Report, RouteReport, SelfTest, Unavailable, diagnose,
    },
    dtype::{DType, Element},
    error::{Error, Result},
    group::{Group, ReduceOp},
    info::{Api, CudaLibrary, DeviceInfo, DeviceKind, Limits, Stats, SubgroupSizes},
    interrupt::interruptible,
    io::{
        FileFormat, TensorFile, TensorInfo, load, load_bytes, save, save_bytes, save_bytes_async,
        save_with_metadata,
    },
    kernel::{FieldValue, Kernel, Launch, VariableKind},
    parameters::{Frozen, LoadOptions, LoadReport, Parameters, Visitor},
    profile::{KernelTotals, Profile, TimedLaunch, with_label},
    selector::Selector,
    shader::CheckOptions,
    tensor::{
        AttentionOptions, Indexing, Operand, PadMode, Profiling, Reading, Region, Side, Subscript,
        Tensor, Unique, WindowOptions,
    },
    tune::{TuneReport, TuneTrial, tune},
};

#[cfg(doctest)]
#[doc = include_str!("../docs/kernels.md")]
struct KernelsPage;

#[cfg(doctest)]
#[doc = include_str!("../docs/training.md")]
struct TrainingPage;

#[cfg(doctest)]
#[doc = include_str!("../docs/browser.md")]
struct BrowserPage;

#[cfg(doctest)]
#[doc = include_str!("../docs/scaling.md")]
struct ScalingPage;

#[cfg(all(doctest, feature = "fft", feature = "linalg"))]
#[doc = include_str!("../docs/linalg.md")]
struct LinalgPage;

#[cfg(all(doctest, feature = "onnx"))]
#[doc = include_str!("../docs/onnx.md")]
struct OnnxPage;

#[cfg(target_endian = "big")]
compile_error!("anygpu needs a little-endian host, as GPUs and tensor files are");

/// On Windows, asks the drivers of a hybrid laptop to give this program the discrete GPU.
///
/// Write it once, in an executable's `main.rs`. It exports `NvOptimusEnablement` and
/// `AmdPowerXpressRequestHighPerformance`, and does nothing on other systems.
///
/// ```
/// anygpu::request_high_performance_gpu!();
/// ```
#[macro_export]
macro_rules! request_high_performance_gpu {
    () => {
        #[cfg(windows)]
        const _: () = {
            #[unsafe(no_mangle)]
            #[used]
            static NvOptimusEnablement: u32 = 1;
            #[unsafe(no_mangle)]
            #[used]
            static AmdPowerXpressRequestHighPerformance: u32 = 1;

            // An executable exports nothing unless the linker is told to, which this section does.
            #[unsafe(link_section = ".drectve")]
            #[used]
            #[cfg(target_env = "msvc")]
            static DIRECTIVES: [u8; 84] = *b" /EXPORT:NvOptimusEnablement,DATA /EXPORT:AmdPowerXpressRequestHighPerformance,DATA ";
            #[unsafe(link_section = ".drectve")]
            #[used]
            #[cfg(not(target_env = "msvc"))]
            static DIRECTIVES: [u8; 84] = *b" -export:NvOptimusEnablement,data -export:AmdPowerXpressRequestHighPerformance,data ";
        };
    };
}
