//! A bounded cache of compiled things.

use std::{hash::Hash, sync::Arc};

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::{Result, platform::process::PerProcess};

/// Keeps the most recently used entries.
pub(crate) struct ShaderCache<K, V>(PerProcess<Mutex<State<K, V>>>);

struct State<K, V> {
    entries: FxHashMap<K, Entry<V>>,
    clock: u64,
}

struct Entry<V> {
    value: Arc<V>,
    last_used: u64,
}

const CAPACITY: usize = 512;

impl<K, V> Default for ShaderCache<K, V> {
    fn default() -> Self {
        Self(PerProcess::default())
    }
}

impl<K, V> Default for State<K, V> {
    fn default() -> Self {
        Self { entries: FxHashMap::default(), clock: 0 }
    }
}

impl<K: Clone + Eq + Hash, V> ShaderCache<K, V> {
    /// Compiles outside the lock, so that other threads' hits never wait for a compiler.
    pub fn get_or_compile(&self, key: &K, compile: impl FnOnce() -> Result<V>) -> Result<Arc<V>> {
        let now = {
            let state = &mut *self.0.lock();
            state.clock += 1;
            if let Some(entry) = state.entries.get_mut(key) {
                entry.last_used = state.clock;
                return Ok(entry.value.clone());
            }
            state.clock
        };
        let value = Arc::new(compile()?);
        let mut state = self.0.lock();
        let oldest = state
            .entries
            .iter()
            .min_by_key(|(_, entry)| entry.last_used)
            .map(|(key, _)| key.clone());
        let evicted = oldest
            .filter(|_| state.entries.len() >= CAPACITY)
            .map(|key| state.entries.remove(&key));
        let replaced =
            state.entries.insert(key.clone(), Entry { value: value.clone(), last_used: now });
        // Releasing a program calls its driver, which may wait for the device.
        drop(state);
        drop((evicted, replaced));
        Ok(value)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stays_bounded_and_keeps_what_is_used() {
        let cache = ShaderCache::default();
        for key in 0..3 * CAPACITY {
            cache.get_or_compile(&key, || Ok(key)).unwrap();
            assert_eq!(*cache.get_or_compile(&0, || Ok(99)).unwrap(), 0);
        }
        assert_eq!(cache.0.lock().entries.len(), CAPACITY);
    }
}
