//! Tells a forked child from its parent.
//!
//! A child has a copy of its parent's memory, but only the thread that forked. A lock that another
//! thread held stays held for good, and drivers have lost their threads.

use std::sync::{
    OnceLock,
    atomic::{AtomicU32, Ordering::Relaxed},
};

/// How many forks lie between this process and the first that used the library.
static FORKS: AtomicU32 = AtomicU32::new(0);

/// The process in which something was made.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Process(u32);

impl Process {
    pub fn current() -> Self {
        #[cfg(unix)]
        {
            static REGISTRATION: std::sync::Once = std::sync::Once::new();
            extern "C" fn count_fork() {
                FORKS.fetch_add(1, Relaxed);
            }
            REGISTRATION.call_once(|| {
                // SAFETY: the handler only adds to an atomic, which is allowed right after a fork.
                unsafe { libc::pthread_atfork(None, None, Some(count_fork)) };
            });
        }
        Self(FORKS.load(Relaxed))
    }

    pub fn is_current(self) -> bool {
        self.0 == FORKS.load(Relaxed)
    }

    pub fn is_forked(self) -> bool {
        self.0 > 0
    }
}

impl Default for Process {
    fn default() -> Self {
        Self::current()
    }
}

/// State that a forked child starts anew, and so cannot find locked or half changed.
#[derive(Default)]
pub(crate) struct PerProcess<T> {
    value: T,
    owner: Process,
    child: OnceLock<Box<Self>>,
}

impl<T: Default> std::ops::Deref for PerProcess<T> {
    type Target = T;

    fn deref(&self) -> &T {
        if self.owner.is_current() { &self.value } else { self.child.get_or_init(Box::default) }
    }
}
