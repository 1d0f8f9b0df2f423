//! The cache-blocked product.
//!
//! A block of the right matrix is packed into panels that stay in L2. A few rows of the left one
//! stay in L1, unpacked, while a tile of results stays in registers.

use std::cell::RefCell;

use ndarray::ArrayViewMut2;
use pulp::{Simd, WithSimd};

use super::{
    matrix::{Dense, Matrix},
    real::Real,
    tile::{PREFETCH_DEPTH, Prefetch, ROWS, Strip, vectors},
};
use crate::backend::cpu::simd::{self, Scratch};

/// Rows of the left matrix that are converted at a time, where it needs that.
const BAND: usize = 8 * ROWS;

/// A packed block leaves half of L2 to what passes through.
pub(in crate::backend::cpu) fn block_bytes() -> usize {
    (*simd::L2_BYTES / 2).clamp(128 << 10, 512 << 10)
}

/// The length of the inner axis in a packed block. The output is read and written once for each.
fn max_depth() -> usize {
    if block_bytes() >= 256 << 10 { 512 } else { 256 }
}

/// The inner axis goes in equal blocks of this length.
pub(super) fn block_depth(k: usize) -> usize {
    k.div_ceil(k.div_ceil(max_depth()))
}

/// The widest output that [`multiply`] takes at full speed.
pub(in crate::backend::cpu) fn max_columns<T>() -> usize {
    block_bytes() / max_depth() / size_of::<T>()
}

thread_local!(pub(in crate::backend::cpu) static SCRATCH: RefCell<[Scratch; 2]> = RefCell::default());

pub(in crate::backend::cpu) fn multiply<T: Real>(
    lhs: Matrix<'_>,
    rhs: Matrix<'_>,
    out: ArrayViewMut2<'_, T>,
) {
    SCRATCH.with_borrow_mut(|[band, panels]| {
        simd::dispatch(Product { lhs, rhs, out, band, panels, packing: Packing::Passing })
    });
}

/// With more rows, packing the right matrix is a small part of the work.
pub(super) const MAX_TRANSPOSED_ROWS: usize = 512;
/// Bounds the packed rows that each thread keeps.
pub(super) const MAX_TRANSPOSED_DEPTH: usize = 1 << 14;

/// Columns in a task of a transposed product.
pub(super) const TRANSPOSED_COLUMNS: usize = BAND;

/// Computes the transpose, so that the left matrix is packed, and the right one is read where it lies.
/// `is_packed` says that this thread's last product was such a one, with the same left matrix.
pub(super) fn multiply_transposed<T: Real>(
    lhs: Matrix<'_>,
    rhs: Matrix<'_>,
    mut out: ArrayViewMut2<'_, T>,
    is_packed: bool,
) {
    thread_local!(static TRANSPOSED: RefCell<[Scratch; 4]> = RefCell::default());
    TRANSPOSED.with_borrow_mut(|[band, panels, sums, rows]| {
        // Each row of sums starts a cache line.
        let m = lhs.rows;
        let n = rhs.columns;
        let stride = lhs.rows.next_multiple_of(16);
        let sums = sums.resized::<T>(n * stride);
        let view = ArrayViewMut2::from_shape([n, stride], &mut *sums).expect("it has that many");
        let packing = if is_packed { Packing::Done } else { Packing::Kept };
        simd::dispatch(Product {
            lhs: rhs.transposed(),
            rhs: lhs.transposed(),
            out: view,
            band,
            panels,
            packing,
        });
        let transposed = Matrix::of_rows(sums, n, m, stride).transposed().dense(rows);
        for (row, out) in out.rows_mut().into_iter().filter_map(|row| row.into_slice()).enumerate()
        {
            out.copy_from_slice(transposed.row(row));
        }
    });
}

/// What becomes of the right matrix's panels.
#[derive(Clone, Copy, PartialEq)]
enum Packing {
    /// Each block takes the place of the one before.
    Passing,
    Kept,
    /// They were kept by an earlier product.
    Done,
}

struct Product<'a, 'b, T> {
    lhs: Matrix<'a>,
    rhs: Matrix<'a>,
    out: ArrayViewMut2<'b, T>,
    band: &'a mut Scratch,
    panels: &'a mut Scratch,
    packing: Packing,
}

impl<T: Real> WithSimd for Product<'_, '_, T> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(mut self, simd: S) {
        let m = self.lhs.rows;
        let k = self.lhs.columns;
        let n = self.rhs.columns;
        let width = vectors::<S>() * T::lanes::<S>();
        let block_depth = block_depth(k);
        for first in (0..k).step_by(block_depth) {
            let inner = first..k.min(first + block_depth);
            let padded = n.next_multiple_of(T::lanes::<S>());
            let start = if self.packing == Packing::Passing { 0 } else { first * padded };
            let panels = &mut self.panels.resized(start + inner.len() * padded)[start..];
            if self.packing != Packing::Done {
                pack(&[self.rhs.block(inner.clone(), 0..n)], width, panels);
            }
            let mut results = self.out.rows_mut().into_iter().filter_map(|row| row.into_slice());
            for top in (0..m).step_by(BAND) {
                let height = BAND.min(m - top);
                let band = self.lhs.block(top..top + height, inner.clone()).dense(self.band);
                for top in (0..height).step_by(ROWS) {
                    let rows = ROWS.min(height - top);
                    let mut strip = Strip {
                        lhs: [&[]; ROWS],
                        offsets: None,
                        out: Default::default(),
                        accumulate: first > 0,
                        prefetch: Prefetch::default(),
                    };
                    for row in 0..ROWS {
                        strip.lhs[row] = band.row(top + row.min(rows - 1));
                    }
                    strip.out[..rows]
                        .iter_mut()
                        .zip(&mut results)
                        .for_each(|(row, result)| *row = result);
                    for (index, panel) in panels.chunks(inner.len() * width).enumerate() {
                        // With few panels, the next rows would be waited for much of the time.
                        if index == 0 && n <= 4 * width && k >= PREFETCH_DEPTH {
                            strip.lhs.iter().for_each(|row| {
                                simd::prefetch_beyond(
                                    &row[..row.len().min(PREFETCH_DEPTH)],
                                    ROWS * band.stride * size_of::<T>(),
                                )
                            });
                        }
                        strip.multiply(
                            simd,
                            rows,
                            index * width..n.min((index + 1) * width),
                            panel,
                        );
                    }
                }
            }
        }
    }
}

/// Lays out `width` columns at a time, row after row, of blocks that are one below the other. The last
/// panel is padded to whole vectors.
#[inline(always)]
pub(super) fn pack<T: Real>(blocks: &[Matrix<'_>], width: usize, panels: &mut [T]) {
    let rows = blocks.iter().map(|block| block.rows).sum::<usize>();
    let n = blocks[0].columns;
    let mut done = 0;
    if let [block] = blocks
        && let Some(dense) = block.as_dense()
    {
        done = n / width;
        pack_dense(dense, rows, width, &mut panels[..done * width * rows]);
    }
    for (index, panel) in panels.chunks_mut(width * rows).enumerate().skip(done) {
        let columns = index * width..n.min((index + 1) * width);
        let padded = panel.len() / rows;
        if columns.len() < padded {
            // Stale values could be subnormal, and slow the arithmetic on lanes that nobody reads.
            panel.fill(T::zeroed());
        }
        blocks.iter().fold(0, |row, block| {
            block.block(0..block.rows, columns.clone()).copy_to(&mut panel[row * padded..], padded);
            row + block.rows
        });
    }
}

#[inline(always)]
fn pack_dense<T: Real>(dense: Dense<'_, T>, rows: usize, width: usize, panels: &mut [T]) {
    for row in 0..rows {
        // Rows are too far apart for the hardware to see the next one coming.
        if rows >= PREFETCH_DEPTH {
            simd::prefetch(dense.row((row + 8).min(rows - 1)));
        }
        for (index, values) in dense.row(row).chunks_exact(width).enumerate() {
            panels[(index * rows + row) * width..][..width].copy_from_slice(values);
        }
    }
}
