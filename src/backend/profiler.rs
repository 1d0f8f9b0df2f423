//! Hands a device's timed launches to whoever is listening.

use std::{
    io::Write,
    path::PathBuf,
    sync::{
        Arc, LazyLock, Once,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use parking_lot::Mutex;

use crate::{
    DeviceInfo, Profile, TimedLaunch,
    platform::{exit, process::PerProcess, variables},
    profile::save_traces,
};

#[derive(Clone)]
pub(crate) struct Listener {
    profile: Arc<Mutex<Profile>>,
    detail: Detail,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Detail {
    Totals,
    EachLaunch,
}

impl Listener {
    pub fn take(&self) -> Profile {
        std::mem::take(&mut self.profile.lock())
    }
}

/// Those that the variables ask for.
static UNTIL_EXIT: LazyLock<PerProcess<Mutex<Vec<Listener>>>> = LazyLock::new(PerProcess::default);

pub(crate) struct Profiler {
    blank: Profile,
    listeners: PerProcess<Mutex<Vec<Listener>>>,
    is_on: AtomicBool,
}

fn variable(name: &str) -> Option<PathBuf> {
    variables::path(name).filter(|value| value.as_os_str() != "0")
}

impl Profiler {
    pub fn new(info: &DeviceInfo, is_timed_by_host: bool) -> Self {
        let blank = Profile { device: info.to_string(), is_timed_by_host, ..Profile::default() };
        let profiler =
            Self { blank, listeners: PerProcess::default(), is_on: AtomicBool::new(false) };
        if variable("ANYGPU_PROFILE").or(variable("ANYGPU_TRACE")).is_some() {
            static REGISTRATION: Once = Once::new();
            REGISTRATION.call_once(|| exit::at_exit(report));
            let detail = variable("ANYGPU_TRACE").map_or(Detail::Totals, |_| Detail::EachLaunch);
            UNTIL_EXIT.lock().push(profiler.listen(detail));
        }
        profiler
    }

    pub fn is_on(&self) -> bool {
        self.is_on.load(Relaxed)
    }

    pub fn listen(&self, detail: Detail) -> Listener {
        let listener = Listener { profile: Arc::new(Mutex::new(self.blank.clone())), detail };
        let mut listeners = self.listeners.lock();
        listeners.push(listener.clone());
        self.is_on.store(true, Relaxed);
        listener
    }

    pub fn dismiss(&self, listener: &Listener) {
        let mut listeners = self.listeners.lock();
        listeners.retain(|other| !Arc::ptr_eq(&other.profile, &listener.profile));
        self.is_on.store(!listeners.is_empty(), Relaxed);
    }

    pub fn record(&self, launch: &TimedLaunch) {
        for listener in &*self.listeners.lock() {
            let mut profile = listener.profile.lock();
            profile.add(launch);
            if listener.detail == Detail::EachLaunch {
                profile.list(launch);
            }
        }
    }

    pub fn record_untimed(&self, launch: &TimedLaunch) {
        for listener in &*self.listeners.lock() {
            listener.profile.lock().add_untimed(launch);
        }
    }
}

/// The user has asked for this output, so it does not go through `log`. Nobody is left to hear if it fails.
extern "C" fn report() {
    let mut profiles: Vec<_> = UNTIL_EXIT.lock().iter().map(Listener::take).collect();
    // A forked child has none, and must not replace its parent's trace.
    if profiles.is_empty() {
        return;
    }
    profiles.retain(|profile| !profile.kernels.is_empty());
    if variable("ANYGPU_PROFILE").is_some() {
        for profile in &profiles {
            let _ = writeln!(std::io::stderr(), "\n{profile}");
        }
    }
    if let Some(path) = variable("ANYGPU_TRACE")
        && let Err(error) = save_traces(&profiles, &path)
    {
        let _ = writeln!(std::io::stderr(), "ANYGPU_TRACE: {error}");
    }
}
