//! The cache-blocked product.
//!
//! A block of the right matrix is packed into panels that stay in L2. A few rows of the left one
//! stay in L1, unpacked, while a tile of results stays in registers.

use std::{cell::RefCell, marker::PhantomData, ops::Range};

use bytemuck::{Zeroable, cast_slice};
use ndarray::ArrayViewMut2;
use pulp::{Simd, WithSimd};

use super::{
    matrix::{Dense, Matrix},
    real::Real,
};
use crate::backend::cpu::simd::{self, Scratch};

/// Rows in a register tile.
pub(in crate::backend::cpu) const ROWS: usize = 6;

/// Rows of the left matrix that are converted at a time, where it needs that.
const BAND: usize = 8 * ROWS;

/// With a shorter inner axis, asking for memory early costs more than it saves.
const PREFETCH_DEPTH: usize = 128;

/// Vectors across a register tile.
pub(in crate::backend::cpu) const fn vectors<S: Simd>() -> usize {
    if S::REGISTER_COUNT >= 32 { 4 } else { 2 }
}

/// A packed block leaves half of L2 to what passes through.
pub(in crate::backend::cpu) fn block_bytes() -> usize {
    (*simd::L2_BYTES / 2).clamp(128 << 10, 512 << 10)
}

/// The length of the inner axis in a packed block. The output is read and written once for each.
fn max_depth() -> usize {
    if block_bytes() >= 256 << 10 { 512 } else { 256 }
}

/// The widest output that [`multiply`] takes at full speed.
pub(in crate::backend::cpu) fn max_columns<T>() -> usize {
    block_bytes() / max_depth() / size_of::<T>()
}

/// Columns in a register tile.
pub(in crate::backend::cpu) fn tile_columns<T: Real>() -> usize {
    struct Columns<T>(PhantomData<T>);
    impl<T: Real> WithSimd for Columns<T> {
        type Output = usize;
        fn with_simd<S: Simd>(self, _: S) -> usize {
            vectors::<S>() * T::lanes::<S>()
        }
    }
    simd::dispatch(Columns::<T>(PhantomData))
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
        let block_depth = k.div_ceil(k.div_ceil(max_depth()));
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

/// A few rows of the left matrix, and the same rows of the output.
pub(in crate::backend::cpu) struct Strip<'a, T> {
    pub lhs: [&'a [T]; ROWS],
    /// Where in those each term lies, unless they are neighbours.
    pub offsets: Option<&'a [usize]>,
    /// Rows past the edge are empty.
    pub out: [&'a mut [T]; ROWS],
    pub accumulate: bool,
}

impl<T: Real> Strip<'_, T> {
    /// Picks the smallest tile that covers the rows and the panel.
    #[inline(always)]
    pub fn multiply<S: Simd>(&mut self, simd: S, rows: usize, columns: Range<usize>, panel: &[T]) {
        let column = columns.start;
        macro_rules! tile {
            ($rows:expr) => {
                match columns.len().div_ceil(T::lanes::<S>()) {
                    4 if vectors::<S>() == 4 => self.tile::<S, $rows, 4>(simd, column, panel),
                    3 if vectors::<S>() == 4 => self.tile::<S, $rows, 3>(simd, column, panel),
                    2 => self.tile::<S, $rows, 2>(simd, column, panel),
                    _ => self.tile::<S, $rows, 1>(simd, column, panel),
                }
            };
        }
        match rows {
            1 | 2 => tile!(2),
            3 | 4 => tile!(4),
            _ => tile!(ROWS),
        }
    }

    #[inline(always)]
    fn tile<S: Simd, const R: usize, const V: usize>(
        &mut self,
        simd: S,
        column: usize,
        panel: &[T],
    ) {
        let (lanes, width) = (T::lanes::<S>(), V * T::lanes::<S>());
        let is_whole = self.out[R - 1].len() >= column + width;
        if is_whole && self.lhs[0].len() >= PREFETCH_DEPTH {
            for row in &self.out[..R] {
                // A row that is not aligned ends on one more cache line.
                simd::prefetch(&row[column..][..width]);
                simd::prefetch(&row[column + width - 1..][..1]);
            }
        }
        let sums = match self.offsets {
            None => adjacent_sums::<T, S, R, V>(simd, self.lhs, cast_slice(panel)),
            Some(offsets) => listed_sums::<T, S, R, V>(simd, self.lhs, offsets, cast_slice(panel)),
        };

        if !is_whole {
            // A copy, since indexing the sums at run time would keep them out of registers.
            let finished = sums;
            return self.store_edge(column, cast_slice(&finished), width);
        }
        for (row, sums) in self.out.iter_mut().zip(sums) {
            for (out, sum) in row[column..][..width].chunks_exact_mut(lanes).zip(sums) {
                let sum = if self.accumulate { T::add(simd, sum, T::load::<S>(out)) } else { sum };
                T::store::<S>(sum, out);
            }
        }
    }

    #[inline(never)]
    fn store_edge(&mut self, column: usize, sums: &[T], width: usize) {
        for (row, sums) in self.out.iter_mut().zip(sums.chunks(width)) {
            for (out, &sum) in row.iter_mut().skip(column).zip(sums) {
                if self.accumulate { *out += sum } else { *out = sum }
            }
        }
    }
}

#[inline(always)]
fn adjacent_sums<T: Real, S: Simd, const R: usize, const V: usize>(
    simd: S,
    rows: [&[T]; ROWS],
    panel: &[[T::Vector<S>; V]],
) -> [[T::Vector<S>; V]; R] {
    let (quads, rest) = panel.as_chunks::<4>();
    let mut lhs: [&[[T; 4]]; R] = [&[]; R];
    for (row, whole) in lhs.iter_mut().zip(rows) {
        *row = &whole.as_chunks().0[..quads.len()];
    }
    let mut sums = [[T::Vector::<S>::zeroed(); V]; R];
    for quad in 0..quads.len() {
        for k in 0..4 {
            for i in 0..R {
                add_multiple(simd, &mut sums[i], lhs[i][quad][k], quads[quad][k]);
            }
        }
    }
    for (k, &rhs) in (4 * quads.len()..).zip(rest) {
        for (sums, lhs) in sums.iter_mut().zip(rows) {
            add_multiple(simd, sums, lhs[k], rhs);
        }
    }
    sums
}

#[inline(always)]
fn listed_sums<T: Real, S: Simd, const R: usize, const V: usize>(
    simd: S,
    rows: [&[T]; ROWS],
    offsets: &[usize],
    panel: &[[T::Vector<S>; V]],
) -> [[T::Vector<S>; V]; R] {
    // With equal lengths, one check of an offset serves all the rows.
    let mut lhs: [&[T]; R] = [&[]; R];
    for (row, whole) in lhs.iter_mut().zip(rows) {
        *row = &whole[..rows[0].len()];
    }
    let mut sums = [[T::Vector::<S>::zeroed(); V]; R];
    for (&offset, &rhs) in offsets.iter().zip(panel) {
        for i in 0..R {
            add_multiple(simd, &mut sums[i], lhs[i][offset], rhs);
        }
    }
    sums
}

#[inline(always)]
fn add_multiple<T: Real, S: Simd, const V: usize>(
    simd: S,
    sums: &mut [T::Vector<S>; V],
    factor: T,
    values: [T::Vector<S>; V],
) {
    let factor = T::splat(simd, factor);
    for j in 0..V {
        sums[j] = T::mul_add(simd, factor, values[j], sums[j]);
    }
}
