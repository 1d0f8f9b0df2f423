//! Reads a transposed matrix a few rows at a time, so that each cache line is fetched once.

use bytemuck::{cast_slice, cast_slice_mut};

use super::{convert::with_bits, simd::Scratch, transpose::transpose};
use crate::{
    layout::{Layout, Run},
    storage::Storage,
};

/// In a panel. Of f32 even the fewest are two cache lines.
pub(super) fn rows(columns: usize) -> usize {
    (4096 / columns).next_power_of_two().max(32)
}

/// With longer rows, the panel would leave the cache before it is used.
const MAX_COLUMNS: usize = 1 << 13;

/// A row-major copy of some neighbouring rows.
#[derive(Default)]
pub(super) struct Panel {
    /// Counted through all the leading axes.
    rows: std::ops::Range<usize>,
    values: Scratch,
}

pub(super) fn suits(layout: &Layout) -> bool {
    matches!(
        (&layout.shape[..], &layout.strides[..]),
        ([.., (4..), 8..=MAX_COLUMNS], [.., 1, (2..)])
    )
}

impl Panel {
    /// The bytes of a panel that has the element at some position, and the elements from there on.
    pub fn from(&mut self, position: usize, source: &Storage, layout: &Layout) -> (&[u8], Run) {
        let last = layout.rank() - 1;
        let height = layout.shape[last - 1];
        let columns = layout.shape[last];
        let row = position / columns;
        if !self.rows.contains(&row) {
            let first = row - row % height % rows(columns);
            self.rows = first..first + rows(columns).min(height - first % height);
            let out = self.values.resized::<u8>(self.rows.len() * columns * source.dtype.size());
            with_bits!(source.dtype, T => {
                let start = &cast_slice::<u8, T>(source.host_bytes())[layout.locate(first * columns)..];
                transpose(start, layout.strides[last], [self.rows.len(), columns], cast_slice_mut(out), columns)
            });
        }
        let run = Run {
            offset: position - self.rows.start * columns,
            stride: 1,
            len: self.rows.end * columns - position,
        };
        (self.values.bytes(), run)
    }
}
