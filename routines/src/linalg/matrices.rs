//! Moves matrices between anygpu's buffers and the column-major ones that `faer` is fastest on.

use std::ops::Range;

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use faer::{
    Mat, c64,
    complex::Complex,
    dyn_stack::{MemBuffer, StackReq},
    traits::{ComplexField, math_utils::zero},
};

use super::OutOfMemory;

pub(super) trait Scalar: ComplexField<Real: Pod> + Pod {
    /// The same kind of number in double precision.
    type Double: Scalar<Real = f64>;
    fn widen(self) -> Self::Double;
    fn narrow(double: Self::Double) -> Self;
}

macro_rules! scalars {
    ($($Real:ty),*) => {$(
        impl Scalar for $Real {
            type Double = f64;

            fn widen(self) -> f64 {
                self.into()
            }

            fn narrow(double: f64) -> Self {
                double as Self
            }
        }

        impl Scalar for Complex<$Real> {
            type Double = c64;

            fn widen(self) -> c64 {
                c64::new(self.re.widen(), self.im.widen())
            }

            fn narrow(double: c64) -> Self {
                Self::new(Scalar::narrow(double.re), Scalar::narrow(double.im))
            }
        }
    )*};
}

scalars!(f32, f64);

/// A transposing copy takes so many rows at a time, whose lines stay in the cache even if they share a set.
const STRIP: usize = 8;

/// A batch of matrices. The offset and the strides count elements.
#[derive(Clone, Copy)]
pub struct Matrices<'a> {
    pub bytes: &'a [u8],
    pub offset: usize,
    pub rows: usize,
    pub columns: usize,
    /// Between matrices, rows and columns.
    pub strides: [usize; 3],
}

impl Matrices<'_> {
    pub(super) fn load<T: Scalar>(&self, matrix: usize, into: &mut Mat<T>) {
        self.load_with(matrix, into, |value: T| value);
    }

    #[inline(always)]
    pub(super) fn load_with<T: Pod, U>(
        &self,
        matrix: usize,
        into: &mut Mat<U>,
        convert: impl Fn(T) -> U,
    ) {
        let [matrix_stride, row_stride, column_stride] = self.strides;
        let values = &cast_slice::<u8, T>(self.bytes)[self.offset + matrix * matrix_stride..];
        in_strips(self.rows, self.columns, |rows, column| {
            for (row, entry) in rows.clone().zip(&mut into.col_as_slice_mut(column)[rows]) {
                *entry = convert(values[row * row_stride + column * column_stride]);
            }
        });
    }
}

/// Writes the first rows of a matrix, as many as fill the output, in row-major order. `convert` is also given the
/// row and the column.
#[inline(always)]
pub(super) fn store_with<T: Copy, U: Pod>(
    from: &Mat<T>,
    output: &mut [u8],
    convert: impl Fn(T, usize, usize) -> U,
) {
    let (output, columns) = (cast_slice_mut::<u8, U>(output), from.ncols());
    in_strips(output.len() / columns, columns, |rows, column| {
        for (row, &entry) in rows.clone().zip(&from.col_as_slice(column)[rows]) {
            output[row * columns + column] = convert(entry, row, column);
        }
    });
}

pub(super) fn store<T: Scalar>(from: &Mat<T>, output: &mut [u8]) {
    store_with(from, output, |entry, _, _| entry);
}

#[inline(always)]
fn in_strips(rows: usize, columns: usize, mut visit: impl FnMut(Range<usize>, usize)) {
    for top in (0..rows).step_by(STRIP) {
        for column in 0..columns {
            visit(top..rows.min(top + STRIP), column);
        }
    }
}

pub(super) fn zeros<T: Scalar>(rows: usize, columns: usize) -> Result<Mat<T>, OutOfMemory> {
    let mut matrix = Mat::new();
    matrix
        .try_reserve(rows, columns)
        .map_err(|_| OutOfMemory { bytes: rows * columns * size_of::<T>() })?;
    matrix.resize_with(rows, columns, |_, _| zero());
    Ok(matrix)
}

pub(super) fn scratch(needed: StackReq) -> Result<MemBuffer, OutOfMemory> {
    MemBuffer::try_new(needed).map_err(|_| OutOfMemory { bytes: needed.size_bytes() })
}
