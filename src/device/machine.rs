//! The machine that this process runs on, as selection sees it.

use std::sync::{Arc, LazyLock};

use super::{
    devices, enumerate,
    selection::{self, Machine},
};
use crate::{
    Api, Result, Selector,
    backend::{Engine, Enumeration, Route},
    diagnosis::{self, Case, Diagnosis, Facts, System},
};

static FACTS: LazyLock<Facts> = LazyLock::new(|| System::this_machine().facts());

/// Selection asks for these after it has listed every API in this process.
pub(super) static DIAGNOSES: LazyLock<Vec<Diagnosis>> = LazyLock::new(|| {
    let problems = diagnosis::problems(enumerate);
    Case { facts: &FACTS, devices: &devices(), problems: &problems }.diagnose()
});

pub(super) struct ThisMachine;

impl Machine<'static, Arc<Engine>> for ThisMachine {
    fn enumerate(&self, api: Api) -> &'static Enumeration {
        enumerate(api)
    }

    fn open(&self, route: &Route) -> Result<Arc<Engine>> {
        route.open()
    }

    fn diagnose(&self, apis: &[Api]) -> Option<String> {
        diagnosis::cause(&DIAGNOSES, apis)
    }

    #[cfg(web)]
    fn why_no_gpu(&self) -> Option<String> {
        super::web::absence()
    }
}

/// Whether loading drivers is sure to find no GPU.
pub(super) static HAS_NO_GPU: LazyLock<bool> = LazyLock::new(|| {
    cfg!(all(target_os = "linux", target_arch = "x86_64"))
        && enumerate(Api::Cuda).routes.is_empty()
        && System::this_machine().rules_out_gpu(&FACTS)
});

/// This machine, with no driver loaded.
pub(super) struct OnlyTheCpu;

impl Machine<'static, Arc<Engine>> for OnlyTheCpu {
    fn enumerate(&self, api: Api) -> &'static Enumeration {
        static NOTHING: LazyLock<Enumeration> = LazyLock::new(Enumeration::default);
        if api == Api::Cpu { enumerate(api) } else { &NOTHING }
    }

    fn open(&self, route: &Route) -> Result<Arc<Engine>> {
        route.open()
    }

    fn diagnose(&self, _: &[Api]) -> Option<String> {
        None
    }
}

impl Selector {
    /// The same request, for the matching GPU that falls to a machine's process of this rank.
    pub(crate) fn for_local_rank(self, local_rank: usize) -> Self {
        let meant = match &self {
            Self::Auto => selection::from_variable().unwrap_or_default(),
            own => own.clone(),
        };
        if local_rank == 0 || (meant == Self::Auto && *HAS_NO_GPU) {
            return self;
        }
        selection::for_local_rank(&ThisMachine, meant, local_rank).unwrap_or(self)
    }
}
