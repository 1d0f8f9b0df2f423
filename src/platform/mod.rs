//! All that the library takes from the operating system, apart from the GPU drivers themselves.

pub(crate) mod child;
pub(crate) mod clock;
pub(crate) mod exit;
pub(crate) mod files;
pub(crate) mod memory;
pub(crate) mod process;
pub(crate) mod spin_pool;
pub(crate) mod threads;
pub(crate) mod variables;
