//! A store of released buffers.

use std::collections::{BTreeMap, VecDeque};

/// Gives out the item of a kind that has the highest priority, and lets go of the oldest first.
pub(crate) struct Pool<K, T> {
    /// An empty shelf stays, so that a steady loop allocates nothing here.
    shelves: BTreeMap<K, VecDeque<Entry<T>>>,
    bytes: u64,
    clock: u64,
}

struct Entry<T> {
    released: u64,
    priority: u64,
    bytes: u64,
    item: T,
}

/// With more shelves than this, the empty ones go.
const MANY_SHELVES: usize = 1024;

impl<K, T> Default for Pool<K, T> {
    fn default() -> Self {
        Self { shelves: BTreeMap::new(), bytes: 0, clock: 0 }
    }
}

impl<K: Ord, T> Pool<K, T> {
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    pub fn take(&mut self, key: &K) -> Option<T> {
        let entry = self.shelves.get_mut(key)?.pop_back()?;
        self.bytes -= entry.bytes;
        Some(entry.item)
    }

    /// The newest item has the highest priority.
    pub fn put(&mut self, key: K, bytes: u64, item: T) {
        self.put_with_priority(key, bytes, self.clock, item);
    }

    pub fn put_with_priority(&mut self, key: K, bytes: u64, priority: u64, item: T) {
        if self.shelves.len() > MANY_SHELVES && !self.shelves.contains_key(&key) {
            self.shelves.retain(|_, shelf| !shelf.is_empty());
        }
        self.bytes += bytes;
        self.clock += 1;
        let shelf = self.shelves.entry(key).or_default();
        let place = shelf.partition_point(|entry| entry.priority < priority);
        shelf.insert(place, Entry { released: self.clock, priority, bytes, item });
    }

    /// Returns what no longer fits, to be dropped outside the pool's lock: freeing can block.
    #[must_use]
    pub fn shrink_to(&mut self, bytes: u64) -> Vec<T> {
        let mut evicted = Vec::new();
        while self.bytes > bytes
            && let Some(oldest) = (self.shelves.values_mut())
                .min_by_key(|shelf| shelf.front().map_or(u64::MAX, |entry| entry.released))
                .and_then(VecDeque::pop_front)
        {
            self.bytes -= oldest.bytes;
            evicted.push(oldest.item);
        }
        evicted
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gives_out_the_newest_and_evicts_the_oldest() {
        let mut pool = Pool::default();
        for (key, bytes, item) in [(2, 30, 'a'), (1, 60, 'b'), (2, 30, 'c'), (2, 30, 'd')] {
            pool.put(key, bytes, item);
        }
        assert_eq!(pool.shrink_to(100), ['a', 'b']);
        assert_eq!((pool.take(&1), pool.take(&2), pool.bytes()), (None, Some('d'), 30));
    }
}
