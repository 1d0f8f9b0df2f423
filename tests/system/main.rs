//! Tests that need a process of their own, or a particular driver: the command, the examples, a
//! wgpu application, and the CUDA stand-in with its faults.

mod application;
mod command;
mod counts;
mod cuda;
mod derivatives;
mod forks;
mod heap;
mod lifetime;
#[cfg(feature = "onnx")]
mod onnx;
#[cfg(feature = "onnx")]
mod onnx_text;
mod opencl;
mod process;
#[path = "../support/routes.rs"]
mod routes;
mod scarcity;
mod stand_in;
mod traffic;
mod training;
mod validation;
mod waits;

use std::sync::LazyLock;

use anygpu::{Device, Selector};
use libtest_mimic::{Arguments, Trial};

/// What a test needs of the machine.
#[derive(Clone, Copy)]
pub enum Need {
    Nothing,
    /// Variables can hide every driver.
    Linux,
    Wgpu,
    /// Under both Vulkan and OpenGL.
    Llvmpipe,
    Pocl,
    StandIn,
    MatrixUnits,
    /// Khronos's layer, as `.ci/run` sets it up.
    Validation,
}

pub struct Test {
    name: String,
    need: Need,
    run: fn(),
}

macro_rules! tests {
    ($($need:ident: $($test:ident),+;)+) => {
        pub fn tests() -> Vec<crate::Test> {
            let topic = module_path!().rsplit("::").next().unwrap();
            vec![$($(crate::Test { name: format!("{topic}::{}", stringify!($test)), need: crate::Need::$need, run: $test }),+),+]
        }
    };
}
use tests;

/// The name by which `ANYGPU_TEST_REQUIRE` knows a need, if it is not met.
fn lack(need: Need) -> Option<&'static str> {
    static WGPU: LazyLock<Option<Device>> = LazyLock::new(|| Device::require(Selector::Wgpu).ok());
    let is_cooperative = |configuration: &anygpu::internals::Configuration| {
        configuration.to_string().contains("cooperative")
    };
    let is = |selector, part: &str| {
        let info = Device::require(selector).map(|device| device.info().clone());
        cfg!(target_os = "linux")
            && info.is_ok_and(|info| info.name.contains(part) || info.driver.contains(part))
    };
    match need {
        Need::Nothing => None,
        Need::Linux => (!cfg!(target_os = "linux")).then_some("linux"),
        Need::Wgpu => WGPU.is_none().then_some("wgpu"),
        Need::Llvmpipe => (!(is(Selector::Vulkan, "llvmpipe") && is(Selector::Gl, "llvmpipe")))
            .then_some("llvmpipe"),
        Need::Pocl => (!is(Selector::OpenCl, "Portable Computing Language")).then_some("pocl"),
        Need::StandIn => (!is(Selector::Cuda, "stand-in")).then_some("stand-in"),
        Need::Validation => {
            std::env::var_os("VK_LAYER_SETTINGS_PATH").is_none().then_some("validation")
        }
        Need::MatrixUnits => WGPU
            .as_ref()
            .is_none_or(|device| {
                !anygpu::internals::Configuration::all(device).iter().any(is_cooperative)
            })
            .then_some("matrix-units"),
    }
}

fn main() {
    let tests = [
        command::tests,
        training::tests,
        application::tests,
        cuda::tests,
        derivatives::tests,
        counts::tests,
        #[cfg(target_os = "linux")]
        forks::tests,
        lifetime::tests,
        #[cfg(feature = "onnx")]
        onnx::tests,
        opencl::tests,
        #[cfg(target_os = "linux")]
        scarcity::tests,
        #[cfg(target_os = "linux")]
        traffic::tests,
        #[cfg(target_os = "linux")]
        validation::tests,
        #[cfg(target_os = "linux")]
        waits::tests,
    ]
    .into_iter()
    .flat_map(|tests| tests());
    if let Ok(name) = std::env::var(process::CHILD) {
        return tests.into_iter().filter(|test| test.name == name).for_each(|test| (test.run)());
    }
    let trials = tests.map(|Test { name, need, run }| match lack(need) {
        Some(what) => routes::absent(what, &name),
        None => Trial::test(name.clone(), move || {
            process::CURRENT.set(name);
            run();
            Ok(())
        }),
    });
    libtest_mimic::run(&Arguments::from_args(), trials.collect()).exit();
}
