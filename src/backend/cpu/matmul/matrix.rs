//! An operand of a product: any float dtype, with any strides.

use std::ops::Range;

use bytemuck::{Pod, cast_slice, cast_slice_mut};

use super::real::Real;
use crate::{
    DType, Element,
    backend::cpu::{
        addresses::Stretch,
        convert,
        simd::{self, Scratch},
        transpose::transpose,
    },
    layout::Run,
    op::View,
    storage::Storage,
};

#[derive(Clone, Copy)]
pub(in crate::backend::cpu) struct Matrix<'a> {
    bytes: &'a [u8],
    dtype: DType,
    offset: usize,
    pub rows: usize,
    pub columns: usize,
    pub row_stride: usize,
    pub column_stride: usize,
}

/// Rows of plain values, `stride` apart.
#[derive(Clone, Copy)]
pub(in crate::backend::cpu) struct Dense<'a, T> {
    pub values: &'a [T],
    pub stride: usize,
    columns: usize,
}

impl<'a, T> Dense<'a, T> {
    /// The same rows, if they are of that type.
    pub fn cast<U: Element + Pod>(self) -> Option<Dense<'a, U>>
    where
        T: Element + Pod,
    {
        (T::DTYPE == U::DTYPE).then(|| Dense {
            values: cast_slice(self.values),
            stride: self.stride,
            columns: self.columns,
        })
    }

    #[inline(always)]
    pub fn row(&self, row: usize) -> &'a [T] {
        &self.values[row * self.stride..][..self.columns]
    }

    /// From a column's first value to that in the last of some rows.
    #[inline(always)]
    pub fn column(&self, column: usize, rows: usize) -> &'a [T] {
        &self.values[column..=column + (rows - 1) * self.stride]
    }
}

impl<'a> Matrix<'a> {
    /// One of a view's matrices, counting through the batch axes.
    pub fn of(View { storage, layout }: &'a View, batch: usize) -> Self {
        let axis = layout.rank() - 2;
        let rows = layout.shape[axis];
        let columns = layout.shape[axis + 1];
        Self {
            bytes: storage.host_bytes(),
            dtype: storage.dtype,
            offset: layout.locate(batch * rows * columns),
            rows,
            columns,
            row_stride: layout.strides[axis],
            column_stride: layout.strides[axis + 1],
        }
    }

    pub fn of_rows<T: Real>(
        values: &'a [T],
        rows: usize,
        columns: usize,
        row_stride: usize,
    ) -> Self {
        Self {
            bytes: cast_slice(values),
            dtype: T::DTYPE,
            offset: 0,
            rows,
            columns,
            row_stride,
            column_stride: 1,
        }
    }

    /// A run of a storage's elements as the rows, each with `columns` that lie `column_stride` apart.
    pub fn of_run(storage: &'a Storage, run: Run, columns: usize, column_stride: usize) -> Self {
        let bytes = storage.host_bytes();
        let dtype = storage.dtype;
        Self {
            bytes,
            dtype,
            offset: run.offset,
            rows: run.len,
            columns,
            row_stride: run.stride,
            column_stride,
        }
    }

    pub fn block(self, rows: Range<usize>, columns: Range<usize>) -> Self {
        let offset =
            self.offset + rows.start * self.row_stride + columns.start * self.column_stride;
        Self { offset, rows: rows.len(), columns: columns.len(), ..self }
    }

    pub fn transposed(self) -> Self {
        Self {
            rows: self.columns,
            columns: self.rows,
            row_stride: self.column_stride,
            column_stride: self.row_stride,
            ..self
        }
    }

    /// The rows where they lie, if they need no conversion.
    pub fn as_dense<T: Element + Pod>(self) -> Option<Dense<'a, T>> {
        (self.dtype == T::DTYPE && (self.column_stride == 1 || self.columns == 1)).then(|| Dense {
            values: &cast_slice(self.bytes)[self.offset..],
            stride: self.row_stride,
            columns: self.columns,
        })
    }

    /// The rows where they lie, or else converted into `scratch`.
    pub fn dense<T: Real>(self, scratch: &'a mut Scratch) -> Dense<'a, T> {
        self.as_dense().unwrap_or_else(|| {
            let values = scratch.resized(self.rows * self.columns);
            self.copy_to(values, self.columns);
            Dense { values, stride: self.columns, columns: self.columns }
        })
    }

    /// Writes the rows to `out`, `stride` apart.
    pub fn copy_to<T: Real>(self, out: &mut [T], stride: usize) {
        match self.transposed().as_dense::<T>().filter(|_| self.column_stride != 1) {
            Some(columns) => {
                transpose(columns.values, columns.stride, [self.rows, self.columns], out, stride)
            }
            None => match self.as_dense::<T>() {
                Some(dense) => simd::vectorize(
                    #[inline(always)]
                    || {
                        for row in 0..self.rows {
                            out[row * stride..]
                                .iter_mut()
                                .zip(dense.row(row))
                                .for_each(|(out, &value)| *out = value);
                        }
                    },
                ),
                None => self.convert_to(out, stride),
            },
        }
    }

    fn convert_to<T: Real>(self, out: &mut [T], stride: usize) {
        for row in 0..self.rows {
            let run = Run {
                offset: self.offset + row * self.row_stride,
                stride: self.column_stride,
                len: self.columns,
            };
            convert::widen(
                self.dtype,
                self.bytes,
                Stretch::Run(run),
                cast_slice_mut(&mut out[row * stride..]),
            );
        }
    }
}
