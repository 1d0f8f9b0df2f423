//! The unit in which the CPU goes through elements.

use std::ops::Range;

/// Elements of each input that are located, or converted, at a time.
pub(super) const BLOCK: usize = 1024;

/// A range in parts of at most `len`.
pub(super) fn blocks(all: Range<usize>, len: usize) -> impl Iterator<Item = Range<usize>> {
    let Range { mut start, end } = all;
    std::iter::from_fn(move || {
        let block = start..end.min(start.saturating_add(len));
        start = block.end;
        (!block.is_empty()).then_some(block)
    })
}
