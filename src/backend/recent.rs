//! A small cache, for the plans and the tables of Fourier transforms.

use parking_lot::Mutex;

use crate::{Result, platform::process::PerProcess};

/// The latest value stays whatever its size. The others go once they pass either of these.
const MAX_VALUES: usize = 32;
const MAX_BYTES: usize = 64 << 20;

/// The values that were used last.
pub(super) struct Recent<K, V>(PerProcess<Mutex<Vec<Entry<K, V>>>>);

struct Entry<K, V> {
    key: K,
    value: V,
    bytes: usize,
}

impl<K, V> Default for Recent<K, V> {
    fn default() -> Self {
        Self(PerProcess::default())
    }
}

impl<K: PartialEq, V: Clone> Recent<K, V> {
    /// `make` runs with no lock held, so two threads may both make a value.
    pub fn get(&self, key: K, bytes: usize, make: impl FnOnce() -> Result<V>) -> Result<V> {
        let found =
            self.0.lock().iter().find(|entry| entry.key == key).map(|entry| entry.value.clone());
        let value = found.map_or_else(make, Ok)?;
        let mut entries = self.0.lock();
        entries.retain(|entry| entry.key != key);
        while entries.len() >= MAX_VALUES
            || entries.iter().map(|entry| entry.bytes).sum::<usize>() > MAX_BYTES
        {
            entries.remove(0);
        }
        entries.push(Entry { key, value: value.clone(), bytes });
        Ok(value)
    }

    pub fn clear(&self) {
        self.0.lock().clear();
    }
}
