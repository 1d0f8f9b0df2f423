//! A device as one API offers it, before it is opened.

use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::Engine;
use crate::{Api, DeviceInfo, Error, Result, platform::process::Process};

type Opener = dyn Fn(DeviceInfo) -> Result<Engine> + Send + Sync;

pub(crate) struct Route {
    pub info: DeviceInfo,
    /// Tells cards apart across APIs, where the API has one.
    pub uuid: Option<[u8; 16]>,
    /// Whether the system names this device as its high-performance one.
    pub high_performance: bool,
    opener: Box<Opener>,
    shared: Mutex<Option<Arc<Engine>>>,
    /// The CPU's engine is never lost, so it needs no lock that a fork could leave held.
    permanent: OnceLock<Arc<Engine>>,
    process: Process,
}

/// What asking one API for its devices gave.
#[derive(Default)]
pub(crate) struct Enumeration {
    pub routes: Vec<Arc<Route>>,
    /// Why the API, or one of its platforms or devices, is of no use.
    pub problems: Vec<Problem>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Problem {
    pub kind: ProblemKind,
    pub message: String,
    /// The card that it is about, if the API lists one.
    pub pci_address: Option<String>,
}

/// What the doctor has particular advice for.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) enum ProblemKind {
    Other,
    /// NVIDIA's kernel module and library are of different versions.
    DriverMismatch,
    /// A forward-compatibility library is in use, on a card that does not support one.
    ForwardCompatibility,
    /// The switches between NVIDIA's cards have not been set up.
    FabricNotReady,
    /// A card needs an NVRTC of this major version, and none was found.
    NoNvrtc {
        wanted: u32,
        found_unsuitable: bool,
    },
    /// The driver hung or crashed.
    Crashed,
}

impl Problem {
    pub fn new(kind: ProblemKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), pci_address: None }
    }

    pub fn other(message: impl Into<String>) -> Self {
        Self::new(ProblemKind::Other, message)
    }
}

impl Enumeration {
    pub fn of(routes: impl IntoIterator<Item = Route>) -> Self {
        Self { routes: routes.into_iter().map(Arc::new).collect(), problems: Vec::new() }
    }

    pub fn failed(problem: impl Into<String>) -> Self {
        Self { routes: Vec::new(), problems: vec![Problem::other(problem)] }
    }
}

impl Route {
    pub fn new(
        info: DeviceInfo,
        opener: impl Fn(DeviceInfo) -> Result<Engine> + Send + Sync + 'static,
    ) -> Self {
        Self {
            info,
            uuid: None,
            high_performance: false,
            opener: Box::new(opener),
            shared: Mutex::default(),
            permanent: OnceLock::new(),
            process: Process::current(),
        }
    }

    /// The process's engine for this route, opened anew if there is none or it was lost.
    pub fn open(&self) -> Result<Arc<Engine>> {
        if let Some(engine) = self.permanent.get() {
            return Ok(engine.clone());
        }
        if self.info.api == Api::Cpu {
            let engine = self.open_private(self.info.clone())?;
            return Ok(self.permanent.get_or_init(|| Arc::new(engine)).clone());
        }
        self.check_process()?;
        let mut shared = self.shared.lock();
        match shared.as_ref().filter(|engine| engine.health().is_ok()) {
            Some(engine) => Ok(engine.clone()),
            None => Ok(shared.insert(Arc::new(self.open_private(self.info.clone())?)).clone()),
        }
    }

    /// An engine that nobody else has, which keeps to the limits in `info`.
    pub fn open_private(&self, info: DeviceInfo) -> Result<Engine> {
        self.check_process()?;
        (self.opener)(info)
    }

    fn check_process(&self) -> Result<()> {
        if self.process.is_current() || self.info.api == Api::Cpu {
            return Ok(());
        }
        Err(Error::Forked { device: self.info.to_string() })
    }
}
