//! Asks each API for its devices, once, and only when that API matters.

use std::{
    panic::catch_unwind,
    sync::{LazyLock, OnceLock},
};

use crate::{
    Api,
    backend::{self, Enumeration},
    platform::{exit, process::Process},
};

struct Slot {
    asked_by: OnceLock<Process>,
    answer: OnceLock<Enumeration>,
}

/// Devices are shared by the whole process, so they stay here for good.
pub(crate) fn enumerate(api: Api) -> &'static Enumeration {
    static SLOTS: [Slot; Api::ALL.len()] =
        [const { Slot { asked_by: OnceLock::new(), answer: OnceLock::new() } }; Api::ALL.len()];
    static INTERRUPTED: LazyLock<Enumeration> = LazyLock::new(|| {
        Enumeration::failed("this process was forked while its parent loaded the driver")
    });
    #[cfg(web)]
    if api == Api::WebGpu {
        return super::web::enumerate();
    }
    let Slot { asked_by, answer } = &SLOTS[api as usize];
    if !asked_by.get_or_init(Process::current).is_current() && api != Api::Cpu {
        return answer.get().unwrap_or(&INTERRUPTED);
    }
    answer.get_or_init(|| {
        let _running = exit::enter();
        let found = catch_unwind(|| ask(api))
            .unwrap_or_else(|_| Enumeration::failed("its driver crashed while listing devices"));
        exit::register();
        for problem in &found.problems {
            log::debug!(target: "anygpu::device", "{api}: {}", problem.message);
        }
        found
    })
}

fn ask(api: Api) -> Enumeration {
    match api {
        Api::Cpu => backend::cpu::enumerate(),
        #[cfg(not(web))]
        Api::Vulkan | Api::Metal | Api::Dx12 | Api::Gl => backend::wgpu::native::enumerate(api),
        #[cfg(cuda)]
        Api::Cuda => backend::cuda::enumerate(),
        #[cfg(opencl)]
        Api::OpenCl => backend::opencl::enumerate(),
        _ if cfg!(web) || api == Api::WebGpu => Enumeration::default(),
        _ => {
            Enumeration::failed(format!("this program was built without anygpu's `{api}` feature"))
        }
    }
}
