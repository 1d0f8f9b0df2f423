//! The machine that this process runs on, as selection sees it.

use std::sync::{Arc, LazyLock};

use super::{
    devices,
    selection::{self, Machine},
    survey,
};
use crate::{
    Api, Result, Selector,
    backend::{Engine, Route, Survey},
    diagnosis::{self, Case, System, Verdict},
};

/// Selection asks for these after it has listed every API in this process.
pub(super) static VERDICTS: LazyLock<Vec<Verdict>> = LazyLock::new(|| {
    let (facts, problems) = (System::this_machine().facts(), diagnosis::problems(survey));
    Case { facts: &facts, devices: &devices(), problems: &problems }.judge()
});

pub(super) struct ThisMachine;

impl Machine<'static, Arc<Engine>> for ThisMachine {
    fn survey(&self, api: Api) -> &'static Survey {
        survey(api)
    }

    fn open(&self, route: &Route) -> Result<Arc<Engine>> {
        route.open()
    }

    fn diagnose(&self, apis: &[Api]) -> Option<String> {
        diagnosis::cause(&VERDICTS, apis)
    }
}

/// Whether loading drivers is sure to find no GPU.
pub(super) static HAS_NO_GPU: LazyLock<bool> = LazyLock::new(|| {
    cfg!(all(target_os = "linux", target_arch = "x86_64"))
        && survey(Api::Cuda).routes.is_empty()
        && System::this_machine().rules_out_gpu()
});

/// This machine, with no driver loaded.
pub(super) struct OnlyTheCpu;

impl Machine<'static, Arc<Engine>> for OnlyTheCpu {
    fn survey(&self, api: Api) -> &'static Survey {
        static NOTHING: LazyLock<Survey> = LazyLock::new(Survey::default);
        if api == Api::Cpu { survey(api) } else { &NOTHING }
    }

    fn open(&self, route: &Route) -> Result<Arc<Engine>> {
        route.open()
    }

    fn diagnose(&self, _: &[Api]) -> Option<String> {
        None
    }
}

impl Selector {
    /// The same request, for the matching GPU that falls to a machine's `turn`th process.
    pub(crate) fn in_turn(self, turn: usize) -> Self {
        let meant = match &self {
            Self::Auto => selection::from_variable().unwrap_or_default(),
            own => own.clone(),
        };
        if turn == 0 || (meant == Self::Auto && *HAS_NO_GPU) {
            return self;
        }
        selection::in_turn(&ThisMachine, meant, turn).unwrap_or(self)
    }
}
