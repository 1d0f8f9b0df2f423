//! Finding, choosing and opening devices.

mod asynchronous;
mod inventory;
mod machine;
mod parse;
pub(crate) mod ranking;
pub(crate) mod selection;
#[cfg(test)]
mod tests;
mod visibility;
#[cfg(web)]
mod web;

use std::{
    fmt,
    hash::{Hash, Hasher},
    sync::{Arc, Once},
};

pub(crate) use self::inventory::enumerate;
pub use self::selection::{Fallback, Selection};
use self::{
    machine::{DIAGNOSES, HAS_NO_GPU, OnlyTheCpu, ThisMachine},
    selection::{Choice, Machine},
};
use crate::{
    Api, DeviceInfo, DeviceKind, Error, Limits, Result, Selector, Stats,
    backend::{self, Engine, Route},
    diagnosis,
};

/// A handle to one opened route to a device. It is cheap to clone, and usable from any thread.
///
/// Handles to the same route are equal and share one ordered queue, however they were chosen.
///
/// ```
/// use anygpu::{Device, Selector};
///
/// let device = Device::prefer(Selector::Discrete);
/// println!("{device}");
/// if let Some(fallback) = &device.selection().fallback {
///     println!("no discrete GPU: {}", fallback.cause);
/// }
/// assert_eq!(Device::auto(), Device::auto());
/// ```
#[derive(Clone)]
pub struct Device(Arc<Chosen>);

struct Chosen {
    engine: Arc<Engine>,
    route: Arc<Route>,
    info: DeviceInfo,
    selection: Selection,
}

/// Every device, best first, without opening any. The native CPU is always among them.
pub fn devices() -> Vec<DeviceInfo> {
    ranking::distinct(&ThisMachine.cards(&Api::ALL)).map(ranking::Card::info).collect()
}

/// Every route, but for those to hidden cards.
pub(crate) fn visible_routes() -> impl Iterator<Item = &'static Arc<Route>> {
    let cards = ThisMachine.cards(&Api::ALL);
    let routes = Api::ALL.into_iter().flat_map(|api| &enumerate(api).routes);
    routes.filter(move |route| !ranking::is_hidden(&cards, route))
}

/// Whether there is a GPU that some API reaches. A software driver does not count, nor does a
/// [hidden](DeviceInfo::hidden) card.
pub fn has_gpu() -> bool {
    devices().iter().any(|device| device.kind.is_gpu() && device.hidden.is_none())
}

impl Device {
    /// The best device: a discrete GPU, then an integrated one, other hardware, and the CPU.
    ///
    /// `ANYGPU_DEVICE`, if set, is a preference that replaces this. A warning is logged if the
    /// machine has a better GPU that is out of reach.
    pub fn auto() -> Self {
        if matches!(selection::from_variable(), Ok(Selector::Auto)) && *HAS_NO_GPU {
            return Self::chosen(selection::auto(&OnlyTheCpu));
        }
        let mut choice = selection::auto(&ThisMachine);
        #[cfg(web)]
        if !web::has_asked() {
            log::warn!("using {}: {}", choice.info, choice.selection.reason);
        }
        if choice.selection.requested == Selector::Auto
            && choice.info.kind != DeviceKind::Discrete
            && let Some(cause) = diagnosis::better_gpu(&DIAGNOSES, choice.info.kind)
        {
            static WARNED: Once = Once::new();
            WARNED.call_once(|| {
                log::warn!("using {}, though the machine has a better GPU: {cause}", choice.info)
            });
            choice.selection.reason = format!("a better GPU is out of reach: {cause}");
        }
        Self::chosen(choice)
    }

    /// The native CPU back end. It loads no driver.
    pub fn cpu() -> Self {
        Self::prefer(Selector::Cpu)
    }

    /// The best match, or else the best device there is, with a logged warning and a
    /// [`Selection::fallback`].
    pub fn prefer(selector: Selector) -> Self {
        match selector {
            Selector::Auto => Self::auto(),
            selector => Self::chosen(selection::prefer(&ThisMachine, &selector)),
        }
    }

    /// The best match, or else an error that gives the likely cause and what was found.
    ///
    /// For [`Selector::Auto`], what `ANYGPU_DEVICE` names is required, if it is set.
    pub fn require(selector: Selector) -> Result<Self> {
        let selector =
            if selector == Selector::Auto { selection::from_variable()? } else { selector };
        match selector {
            Selector::Auto => Ok(Self::auto()),
            selector => selection::require(&ThisMachine, &selector).map(Self::chosen),
        }
    }

    /// Computes on an application's own wgpu device, within that device's limits.
    ///
    /// Its callbacks are left alone. Work is recorded until [`Device::flush`], a read, or a copy to
    /// or from a `wgpu::Buffer`. Each call makes a separate device, so make one and clone it.
    pub fn from_wgpu(device: &wgpu::Device, queue: &wgpu::Queue) -> Result<Self> {
        let route = Arc::new(backend::wgpu::borrowed(device, queue));
        let reason = "the application's own wgpu device".into();
        let selection =
            Selection { requested: Selector::Wgpu, reason, fallback: None, skipped: Vec::new() };
        Self::private("from_wgpu", route.info.clone(), route, selection)
    }

    /// A separate device on the same route, with its own queue, caches and [`Stats`], that keeps to
    /// lower limits. It shows how a program would fare on a lesser GPU.
    ///
    /// Limits above the route's own have no effect.
    pub fn with_limits(&self, limits: Limits) -> Result<Self> {
        let info =
            DeviceInfo { limits: limits.min(&self.0.route.info.limits), ..self.info().clone() };
        Self::private("with_limits", info, self.0.route.clone(), self.selection().clone())
    }

    fn private(
        op: &'static str,
        info: DeviceInfo,
        route: Arc<Route>,
        selection: Selection,
    ) -> Result<Self> {
        info.limits.check_workable().map_err(|reason| Error::InvalidArgument { op, reason })?;
        let engine = Arc::new(route.open_private(info.clone())?);
        Ok(Self(Arc::new(Chosen { engine, route, info, selection })))
    }

    /// One particular route, whatever its rank.
    pub(crate) fn on_route(route: &Arc<Route>) -> Result<Self> {
        let selection = Selection {
            requested: Selector::Auto,
            reason: "one of all routes".into(),
            fallback: None,
            skipped: Vec::new(),
        };
        Ok(Self(Arc::new(Chosen {
            engine: route.open()?,
            route: route.clone(),
            info: route.info.clone(),
            selection,
        })))
    }

    fn chosen(Choice { opened, route, info, selection }: Choice<'_, Arc<Engine>>) -> Self {
        if let Some(caveat) = &info.caveat {
            log::warn!("{info}: {caveat}");
        }
        let device =
            Self(Arc::new(Chosen { engine: opened, route: route.clone(), info, selection }));
        log::info!("using {device}");
        device
    }

    /// Its name, API, kind and limits.
    pub fn info(&self) -> &DeviceInfo {
        &self.0.info
    }

    /// The request, the reason, and any fallback.
    pub fn selection(&self) -> &Selection {
        &self.0.selection
    }

    /// What it has done so far.
    pub fn stats(&self) -> Stats {
        self.0.engine.counters.read()
    }

    /// Holds this device's tensors, and the buffers kept for reuse, to a number of bytes in all.
    /// `None` lifts the limit.
    ///
    /// Work that would pass it fails with [`Error::OutOfMemory`], and the device stays usable. It
    /// applies to every handle to the device. Tensors that are already there stay.
    ///
    /// ```
    /// use anygpu::{DType, Device, Tensor};
    ///
    /// let device = Device::auto();
    /// device.set_memory_limit(Some(1 << 20))?;
    /// assert!(Tensor::ones(&[1 << 20], DType::F32, &device)?.eval().is_err());
    /// device.set_memory_limit(None)?;
    /// # Ok::<(), anygpu::Error>(())
    /// ```
    pub fn set_memory_limit(&self, bytes: Option<u64>) -> Result<()> {
        self.0.engine.backend.limit_memory(bytes.unwrap_or(u64::MAX))
    }

    /// Gives back the buffers that are kept for reuse, so that other programs can have the memory.
    /// On a GPU this waits for the queued work.
    pub fn release_memory(&self) -> Result<()> {
        self.0.engine.backend.release_memory()
    }

    pub(crate) fn engine(&self) -> &Engine {
        &self.0.engine
    }

    pub(crate) fn check_same(&self, other: &Self, op: &'static str) -> Result<()> {
        if self == other {
            return Ok(());
        }
        Err(Error::devices(op, self.info(), other.info()))
    }
}

impl PartialEq for Device {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0.engine, &other.0.engine)
    }
}

impl Eq for Device {}

impl Hash for Device {
    fn hash<H: Hasher>(&self, state: &mut H) {
        Arc::as_ptr(&self.0.engine).hash(state);
    }
}

/// As [`Device::auto`].
impl Default for Device {
    fn default() -> Self {
        Self::auto()
    }
}

/// Its name and API, and why it was chosen.
impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.info(), self.selection())
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Device({})", self.info())
    }
}
