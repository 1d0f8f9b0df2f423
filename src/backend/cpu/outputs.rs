//! The memory that an operation writes: its result, and then the steps that its chain keeps.

use std::ops::Range;

use smallvec::SmallVec;

use super::blocks::blocks;
use crate::storage::Storage;

/// The same positions of each output.
pub(super) type OutputBytes<'a> = SmallVec<[&'a mut [u8]; 2]>;

pub(super) fn bytes_of(outputs: &mut [Storage]) -> OutputBytes<'_> {
    outputs.iter_mut().map(Storage::host_bytes_mut).collect()
}

/// Divides outputs of `len` elements into parts of at most `each`, with their positions.
pub(super) fn chunks(
    mut outputs: OutputBytes<'_>,
    len: usize,
    each: usize,
) -> impl Iterator<Item = (Range<usize>, OutputBytes<'_>)> {
    blocks(0..len, each).map(move |positions| {
        let take = |rest: &mut &mut [u8]| rest.len() / (len - positions.start) * positions.len();
        let parts = outputs.iter_mut().map(|rest| {
            let bytes = take(rest);
            rest.split_off_mut(..bytes).expect("they have not been taken")
        });
        let parts = parts.collect();
        (positions, parts)
    })
}
