//! Reads a transposed matrix a few rows at a time, so that each cache line is fetched once.

use bytemuck::{Pod, cast_slice, cast_slice_mut};

use super::{
    convert::with_bits,
    simd::{self, Scratch},
};
use crate::{layout::Layout, storage::Storage};

/// Of f32 these are two cache lines.
pub(super) const ROWS: usize = 32;

/// With longer rows, the panel would leave the cache before it is used.
const MAX_COLUMNS: usize = 1 << 13;

/// How many columns ahead memory is asked for. The CPU sees no pattern in such strides.
const AHEAD: usize = 16;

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
        ([.., (4..), 32..=MAX_COLUMNS], [.., 1, (2..)])
    )
}

impl Panel {
    /// The bytes of a panel that has the element at some position, and its place there.
    pub fn with(&mut self, position: usize, source: &Storage, layout: &Layout) -> (&[u8], usize) {
        let last = layout.rank() - 1;
        let (height, columns) = (layout.shape[last - 1], layout.shape[last]);
        let row = position / columns;
        if !self.rows.contains(&row) {
            let first = row - row % height % ROWS;
            self.rows = first..first + ROWS.min(height - first % height);
            let out = self.values.resized::<u8>(self.rows.len() * columns * source.dtype.size());
            with_bits!(source.dtype, T => {
                let start = &cast_slice::<u8, T>(source.host_bytes())[layout.locate(first * columns)..];
                turn(start, layout.strides[last], [self.rows.len(), columns], cast_slice_mut(out), columns)
            });
        }
        (self.values.bytes(), position - self.rows.start * columns)
    }
}

/// Copies a matrix whose columns are dense and `stride` apart to one whose rows are `out_stride` apart.
pub(super) fn turn<T: Pod>(
    source: &[T],
    stride: usize,
    [rows, columns]: [usize; 2],
    out: &mut [T],
    out_stride: usize,
) {
    let column = |j: usize| &source[j * stride..][..rows];
    let (full_rows, full_columns) = (rows / 4 * 4, columns / 4 * 4);
    for j in (0..full_columns).step_by(4) {
        let [a, b, c, d] = [j, j + 1, j + 2, j + 3].map(|j| column(j).as_chunks::<4>().0);
        if rows <= ROWS {
            [a, b, c, d]
                .iter()
                .for_each(|line| simd::prefetch_beyond(line, AHEAD * stride * size_of::<T>()));
        }
        for (i, (((a, b), c), d)) in a.iter().zip(b).zip(c).zip(d).enumerate() {
            let out = &mut out[4 * i * out_stride + j..][..3 * out_stride + 4];
            for (row, values) in simd::transpose([*a, *b, *c, *d]).iter().enumerate() {
                out[row * out_stride..][..4].copy_from_slice(values);
            }
        }
    }
    for j in if full_rows == rows { full_columns } else { 0 }..columns {
        for (i, &value) in
            column(j).iter().enumerate().skip(if j < full_columns { full_rows } else { 0 })
        {
            out[i * out_stride + j] = value;
        }
    }
}
