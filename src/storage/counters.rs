//! A device's running counts, shared by its engine, back end and storages.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::Stats;

#[derive(Default)]
pub(crate) struct Counter(AtomicU64);

impl Counter {
    pub fn add(&self, amount: u64) {
        self.0.fetch_add(amount, Relaxed);
    }

    /// Adds one, and returns the sum.
    pub fn next(&self) -> u64 {
        self.0.fetch_add(1, Relaxed) + 1
    }

    pub fn subtract(&self, amount: u64) {
        self.0.fetch_sub(amount, Relaxed);
    }

    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

macro_rules! counters {
    ($($name:ident),*) => {
        /// One for each field of [`Stats`].
        #[derive(Default)]
        pub(crate) struct Counters {
            $(pub $name: Counter,)*
        }

        impl Counters {
            pub fn read(&self) -> Stats {
                Stats { $($name: self.$name.get(),)* }
            }
        }
    };
}

counters!(
    launches,
    compiles,
    submissions,
    uploads,
    downloads,
    copies,
    waits,
    allocations,
    bytes_moved,
    live_bytes,
    reserved_bytes
);
