//! Keeps the packed form of a weight from one product to the next.
//!
//! A tensor gets a packed copy when it serves for the second time unchanged, so training makes none. The
//! copy goes when the tensor is written or dropped. Products give the same bits with it as without.

use std::sync::{
    Arc, Weak,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use parking_lot::Mutex;

use crate::{
    backend::cpu::simd::Scratch, layout::Layout, op::View, platform::process::PerProcess,
    storage::Counters,
};

/// A smaller weight is packed in the cache, in no time.
const MIN_BYTES: usize = 32 << 10;
/// With so few rows, a product waits for its weight to come from memory.
pub(super) const FEW_ROWS: usize = 128;
/// Of one storage.
const MAX_VIEWS: usize = 16;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Form {
    Matrix,
    Filters,
    Winograd,
}

pub(in crate::backend::cpu) struct WeightCache {
    /// The copies are its `reserved_bytes`. None is made that would take them past half of what the tensors take.
    counters: Arc<Counters>,
    is_enabled: AtomicBool,
    filled: PerProcess<Mutex<Vec<Weak<Slot>>>>,
}

/// The views of one storage that have served.
type Slot = PerProcess<Mutex<Vec<Entry>>>;

struct Entry {
    form: Form,
    layout: Layout,
    packed: Option<Arc<Packed>>,
}

pub(super) struct Packed {
    pub values: Scratch,
    counters: Arc<Counters>,
}

impl Drop for Packed {
    fn drop(&mut self) {
        self.counters.reserved_bytes.subtract(self.values.bytes().len() as u64);
    }
}

impl WeightCache {
    pub fn new(counters: Arc<Counters>) -> Self {
        Self { counters, is_enabled: AtomicBool::new(true), filled: PerProcess::default() }
    }

    /// A weight in some form, which takes about `bytes` and is made by `pack`. `None` if no copy is kept.
    pub(super) fn get(
        &self,
        weight: &View,
        form: Form,
        bytes: usize,
        pack: impl FnOnce() -> Scratch,
    ) -> Option<Arc<Packed>> {
        if bytes < MIN_BYTES || !self.is_enabled.load(Relaxed) {
            return None;
        }
        let slot = weight.storage.host().derived().get_or_init(|| Arc::new(Slot::default()));
        let slot = slot.clone().downcast::<Slot>().ok()?;
        let is_own = |entry: &&mut Entry| entry.form == form && entry.layout == weight.layout;
        let mut entries = slot.lock();
        match entries.iter_mut().find(is_own) {
            Some(Entry { packed: Some(packed), .. }) => return Some(packed.clone()),
            Some(_) => drop(entries),
            None => {
                if entries.len() < MAX_VIEWS {
                    entries.push(Entry { form, layout: weight.layout.clone(), packed: None });
                }
                return None;
            }
        }
        let Counters { live_bytes, reserved_bytes, .. } = &*self.counters;
        if reserved_bytes.get() + bytes as u64 > live_bytes.get() / 2 {
            return None;
        }

        let values = pack();
        reserved_bytes.add(values.bytes().len() as u64);
        let packed = Arc::new(Packed { values, counters: self.counters.clone() });
        if let Some(entry) = slot.lock().iter_mut().find(is_own) {
            entry.packed = Some(packed.clone());
        }
        let mut filled = self.filled.lock();
        filled.retain(|slot| slot.strong_count() > 0);
        filled.push(Arc::downgrade(&slot));
        Some(packed)
    }

    pub fn release(&self) {
        let filled = std::mem::take(&mut *self.filled.lock());
        for slot in filled.iter().filter_map(Weak::upgrade) {
            slot.lock().clear();
        }
    }

    /// Under a memory limit, all the room is left to tensors.
    pub fn set_enabled(&self, is_enabled: bool) {
        self.is_enabled.store(is_enabled, Relaxed);
        if !is_enabled {
            self.release();
        }
    }
}
