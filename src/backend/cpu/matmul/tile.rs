//! The micro-kernel: a tile of results in registers, from a few rows of the left matrix and a panel of the right one.

use std::{marker::PhantomData, ops::Range};

use bytemuck::{Zeroable, cast_slice};
use pulp::{Simd, WithSimd};

use super::real::Real;
use crate::backend::cpu::simd;

/// Rows in a register tile.
pub(in crate::backend::cpu) const ROWS: usize = if cfg!(web) { 4 } else { 6 };

/// With a shorter inner axis, asking for memory early costs more than it saves.
pub(super) const PREFETCH_DEPTH: usize = 128;

/// Vectors across a register tile.
pub(in crate::backend::cpu) const fn vectors<S: Simd>() -> usize {
    // Wasm has any number of registers, but the processor below it may have 16.
    if S::REGISTER_COUNT >= 32 && !cfg!(web) { 4 } else { 2 }
}

pub(super) fn lanes<T: Real>() -> usize {
    struct Lanes<T>(PhantomData<T>);
    impl<T: Real> WithSimd for Lanes<T> {
        type Output = usize;
        fn with_simd<S: Simd>(self, _: S) -> usize {
            T::lanes::<S>()
        }
    }
    simd::dispatch(Lanes::<T>(PhantomData))
}

/// Columns in a register tile.
pub(in crate::backend::cpu) fn tile_columns<T: Real>() -> usize {
    struct Vectors;
    impl WithSimd for Vectors {
        type Output = usize;
        fn with_simd<S: Simd>(self, _: S) -> usize {
            vectors::<S>()
        }
    }
    simd::dispatch(Vectors) * lanes::<T>()
}

/// Memory that a tile asks for as it computes: an address for each term. The default is none.
#[derive(Clone, Copy, Default)]
pub(in crate::backend::cpu) struct Prefetch {
    pub address: usize,
    pub stride: usize,
}

/// A few rows of the left matrix, and the same rows of the output.
pub(in crate::backend::cpu) struct Strip<'a, T> {
    pub lhs: [&'a [T]; ROWS],
    /// Where in those each term lies, unless they are neighbours.
    pub offsets: Option<&'a [usize]>,
    /// Rows past the edge are empty.
    pub out: [&'a mut [T]; ROWS],
    pub accumulate: bool,
    pub prefetch: Prefetch,
}

impl<T: Real> Strip<'_, T> {
    /// All the products share one copy of the tiles' code.
    #[inline(never)]
    pub fn multiply<S: Simd>(&mut self, simd: S, rows: usize, columns: Range<usize>, panel: &[T]) {
        simd.vectorize(
            #[inline(always)]
            || self.pick_tile(simd, rows, columns, panel),
        );
    }

    /// Picks the smallest tile that covers the rows and the panel.
    #[inline(always)]
    fn pick_tile<S: Simd>(&mut self, simd: S, rows: usize, columns: Range<usize>, panel: &[T]) {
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
        let prefetch = match self.prefetch.address {
            0 => Prefetch { address: panel.as_ptr().addr(), stride: 0 },
            _ => self.prefetch,
        };
        let sums = match self.offsets {
            None => adjacent_sums::<T, S, R, V>(simd, self.lhs, cast_slice(panel), prefetch),
            Some(offsets) => {
                listed_sums::<T, S, R, V>(simd, self.lhs, offsets, cast_slice(panel), prefetch)
            }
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
            let out = row.get_mut(column..).unwrap_or_default();
            let len = out.len().min(width);
            if self.accumulate {
                for (out, &sum) in out.iter_mut().zip(sums) {
                    *out += sum;
                }
            } else {
                out[..len].copy_from_slice(&sums[..len]);
            }
        }
    }
}

#[inline(always)]
fn adjacent_sums<T: Real, S: Simd, const R: usize, const V: usize>(
    simd: S,
    rows: [&[T]; ROWS],
    panel: &[[T::Vector<S>; V]],
    Prefetch { mut address, stride }: Prefetch,
) -> [[T::Vector<S>; V]; R] {
    let (quads, rest) = panel.as_chunks::<4>();
    let mut lhs: [&[[T; 4]]; R] = [&[]; R];
    for (row, whole) in lhs.iter_mut().zip(rows) {
        *row = &whole.as_chunks().0[..quads.len()];
    }
    let mut sums = [[T::Vector::<S>::zeroed(); V]; R];
    for quad in 0..quads.len() {
        for k in 0..4 {
            if k % 2 == 0 {
                simd::prefetch_far(address);
                address = address.wrapping_add(2 * stride);
            }
            prefetch_panel(&quads[quad][k]);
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
    Prefetch { mut address, stride }: Prefetch,
) -> [[T::Vector<S>; V]; R] {
    // With equal lengths, one check of an offset serves all the rows.
    let mut lhs: [&[T]; R] = [&[]; R];
    for (row, whole) in lhs.iter_mut().zip(rows) {
        *row = &whole[..rows[0].len()];
    }
    let mut sums = [[T::Vector::<S>::zeroed(); V]; R];
    for (&offset, &rhs) in offsets.iter().zip(panel) {
        simd::prefetch_far(address);
        address = address.wrapping_add(stride);
        for i in 0..R {
            add_multiple(simd, &mut sums[i], lhs[i][offset], rhs);
        }
    }
    sums
}

/// Where a row of a panel is one cache line, a load from L2 takes longer than its arithmetic.
#[inline(always)]
fn prefetch_panel<V>(row: &V) {
    if size_of::<V>() == size_of::<simd::Line>() {
        simd::prefetch_beyond(std::slice::from_ref(row), 8 * size_of::<V>());
    }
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
