//! Products that take the right matrix a panel at a time, and fetch the next one meanwhile. That suits a
//! weight, which comes from memory and meets few rows.

use std::ops::Range;

use bytemuck::cast_slice;
use ndarray::ArrayViewMut2;
use pulp::{Simd, WithSimd};

use super::{
    matrix::Matrix,
    packed,
    real::Real,
    tile::{self, Prefetch, ROWS, Strip},
};
use crate::backend::cpu::{
    blocks::blocks,
    simd::{self, Line, Scratch},
};

/// A whole matrix as [`packed::pack`] lays it out.
#[derive(Clone, Copy)]
pub(super) struct Panels<'a, T> {
    values: &'a [T],
    depth: usize,
    columns: usize,
}

fn padded<T: Real>(columns: usize) -> usize {
    columns.next_multiple_of(tile::lanes::<T>())
}

impl<'a, T: Real> Panels<'a, T> {
    pub fn bytes(depth: usize, columns: usize) -> usize {
        depth * padded::<T>(columns) * size_of::<T>()
    }

    /// Of blocks that lie one below the other.
    pub fn pack(blocks: &[Matrix<'_>]) -> Scratch {
        let depth = blocks.iter().map(|block| block.rows).sum::<usize>();
        let mut values = Scratch::default();
        packed::pack::<T>(
            blocks,
            tile::tile_columns::<T>(),
            values.resized(depth * padded::<T>(blocks[0].columns)),
        );
        values
    }

    pub fn new(packed: &'a Scratch, depth: usize, columns: usize) -> Self {
        Self { values: cast_slice(packed.bytes()), depth, columns }
    }

    /// Some rows of the panel that starts at a column.
    pub fn part(self, column: usize, terms: &Range<usize>) -> &'a [T] {
        let width = padded::<T>(self.columns - column).min(tile::tile_columns::<T>());
        &self.values[column * self.depth..][terms.start * width..terms.end * width]
    }
}

/// The memory that will be read after a panel.
#[derive(Clone, Copy)]
pub(super) enum Upcoming {
    Nothing,
    Bytes {
        address: usize,
        len: usize,
    },
    /// Rows of `len` bytes that lie `stride` bytes apart.
    Rows {
        address: usize,
        len: usize,
        stride: usize,
        count: usize,
    },
}

impl Upcoming {
    pub fn of<T>(values: &[T]) -> Self {
        Self::Bytes { address: values.as_ptr().addr(), len: size_of_val(values) }
    }

    /// What is left once some strips have asked for their shares.
    pub fn after_strips(self, strips: usize) -> Self {
        match self {
            Self::Rows { address, len, stride, count } if count > strips => Self::Rows {
                address: address + strips * stride,
                len,
                stride,
                count: count - strips,
            },
            _ => Self::Nothing,
        }
    }

    /// As many bytes as a panel has, right behind it.
    pub fn after<T>(panel: &[T]) -> Self {
        Self::Bytes { address: panel.as_ptr_range().end.addr(), len: size_of_val(panel) }
    }
}

/// The rows of a left matrix.
pub(super) struct Rows<'a, T, Start> {
    pub values: &'a [T],
    /// Gives the place of a row's first term.
    pub start: Start,
    /// From there to the end of its last.
    pub span: usize,
    /// As in [`Strip`].
    pub offsets: Option<&'a [usize]>,
}

impl<T: Real, Start: Fn(usize) -> usize> Rows<'_, T, Start> {
    /// Fills or adds to some columns of each row of `out`.
    #[inline(always)]
    pub fn multiply<S: Simd>(
        &self,
        simd: S,
        panel: &[T],
        upcoming: Upcoming,
        out: &mut [&mut [T]],
        columns: Range<usize>,
        accumulate: bool,
    ) {
        // Half a line for each term is about as fast as memory can answer.
        const STRIDE: usize = size_of::<Line>() / 2;
        let depth = self.offsets.map_or(self.span, <[usize]>::len);

        for (number, out) in out.chunks_mut(ROWS).enumerate() {
            let prefetch = match upcoming {
                Upcoming::Bytes { address, len } if number * depth * STRIDE < len => {
                    Prefetch { address: address + number * depth * STRIDE, stride: STRIDE }
                }
                Upcoming::Rows { address, len, stride, count } if number < count => {
                    Prefetch { address: address + number * stride, stride: len.div_ceil(depth) }
                }
                _ => Prefetch::default(),
            };
            let rows = out.len();
            let mut strip = Strip {
                lhs: [&[]; ROWS],
                offsets: self.offsets,
                out: Default::default(),
                accumulate,
                prefetch,
            };
            for row in 0..ROWS {
                strip.lhs[row] =
                    &self.values[(self.start)(number * ROWS + row.min(rows - 1))..][..self.span];
            }
            for (row, out) in strip.out.iter_mut().zip(out) {
                *row = out;
            }
            strip.multiply(simd, rows, columns.clone(), panel);
        }
    }
}

pub(super) fn rows_of<'a, T>(out: &'a mut ArrayViewMut2<'_, T>) -> Vec<&'a mut [T]> {
    out.rows_mut().into_iter().filter_map(|row| row.into_slice()).collect()
}

/// `lhs` times the columns of `rhs` from `first_column` on.
pub(super) fn multiply<T: Real>(
    lhs: Matrix<'_>,
    rhs: Panels<'_, T>,
    first_column: usize,
    mut out: ArrayViewMut2<'_, T>,
) {
    struct Product<'a, 'b, T> {
        lhs: &'a [T],
        stride: usize,
        rhs: Panels<'a, T>,
        first_column: usize,
        out: Vec<&'b mut [T]>,
    }

    impl<T: Real> WithSimd for Product<'_, '_, T> {
        type Output = ();

        #[inline(always)]
        fn with_simd<S: Simd>(mut self, simd: S) {
            let k = self.rhs.depth;
            for columns in blocks(0..self.out[0].len(), tile::tile_columns::<T>()) {
                for terms in blocks(0..k, packed::block_depth(k)) {
                    let rows = Rows {
                        values: &self.lhs[terms.start..],
                        start: |row| row * self.stride,
                        span: terms.len(),
                        offsets: None,
                    };
                    let panel = self.rhs.part(self.first_column + columns.start, &terms);
                    rows.multiply(
                        simd,
                        panel,
                        Upcoming::after(panel),
                        &mut self.out,
                        columns.clone(),
                        terms.start > 0,
                    );
                }
            }
        }
    }

    packed::SCRATCH.with_borrow_mut(|[converted, _]| {
        let lhs = lhs.dense::<T>(converted);
        simd::dispatch(Product {
            lhs: lhs.values,
            stride: lhs.stride,
            rhs,
            first_column,
            out: rows_of(&mut out),
        });
    });
}
