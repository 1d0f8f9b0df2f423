//! The host's clock.

#[cfg(not(web))]
pub(crate) use std::time::Instant;
use std::{sync::LazyLock, time::Duration};

#[cfg(web)]
pub(crate) use web_time::Instant;

/// The time since an arbitrary origin, for a device that has no clock of its own.
pub(crate) fn host_time() -> Duration {
    static ORIGIN: LazyLock<Instant> = LazyLock::new(Instant::now);
    ORIGIN.elapsed()
}
