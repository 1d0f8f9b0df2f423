//! A row times a matrix. Memory is the limit, so the matrix is read once, in the order it lies in.

use bytemuck::{Pod, Zeroable, bytes_of_mut, cast_slice, cast_slice_mut};
use half::{bf16, f16};
use pulp::{Simd, WithSimd};

use super::{
    matrix::{Dense, Matrix},
    real::Real,
};
use crate::backend::cpu::simd::{self, Scratch};

/// Rows of the matrix that are read side by side.
const STREAMS: usize = 8;

pub(super) fn multiply<T: Real>(row: Matrix<'_>, matrix: Matrix<'_>, out: &mut [T]) {
    let (mut for_vector, mut for_lines) = (Scratch::default(), Scratch::default());
    let vector = row.dense(&mut for_vector).row(0);
    let by_columns = matrix.columns == 1 || matrix.row_stride < matrix.column_stride;
    let (all, count) =
        if by_columns { (matrix.transposed(), matrix.columns) } else { (matrix, matrix.rows) };
    out.fill(T::zeroed());
    if let Some(lines) = all.as_dense::<T>() {
        return simd::dispatch(Product { vector, lines, count, by_columns, out });
    }
    if let Some(lines) = all.as_dense::<bf16>() {
        let (vector, out) = (cast_slice(vector), cast_slice_mut(out));
        return simd::dispatch(Product::<f32, _> { vector, lines, count, by_columns, out });
    }
    if let Some(lines) = all.as_dense::<f16>() {
        let (vector, out) = (cast_slice(vector), cast_slice_mut(out));
        if simd::dispatch_with_halves(Product::<f32, _> { vector, lines, count, by_columns, out })
            .is_some()
        {
            return;
        }
    }
    for first in (0..count).step_by(STREAMS) {
        let count = STREAMS.min(count - first);
        let lines = all.block(first..first + count, 0..all.columns).dense::<T>(&mut for_lines);
        let (vector, out) =
            if by_columns { (vector, &mut out[first..]) } else { (&vector[first..], &mut *out) };
        simd::dispatch(Product { vector, lines, count, by_columns, out });
    }
}

/// An element of a matrix, which becomes a `T` as it is loaded.
trait Stored<T: Real>: Pod {
    fn widen(self) -> T;
    fn load_wide<S: Simd>(values: &[Self]) -> T::Vector<S>;
}

impl<T: Real> Stored<T> for T {
    #[inline(always)]
    fn widen(self) -> T {
        self
    }

    #[inline(always)]
    fn load_wide<S: Simd>(values: &[T]) -> T::Vector<S> {
        T::load::<S>(values)
    }
}

impl Stored<f32> for bf16 {
    #[inline(always)]
    fn widen(self) -> f32 {
        f32::from_bits(u32::from(self.to_bits()) << 16)
    }

    #[inline(always)]
    fn load_wide<S: Simd>(values: &[Self]) -> S::f32s {
        let (mut vector, values) = (S::f32s::zeroed(), &values[..S::F32_LANES]);
        let lanes: &mut [f32] = cast_slice_mut(bytes_of_mut(&mut vector));
        for lane in 0..S::F32_LANES {
            lanes[lane] = values[lane].widen();
        }
        vector
    }
}

impl Stored<f32> for f16 {
    #[inline(always)]
    fn widen(self) -> f32 {
        self.to_f32()
    }

    #[inline(always)]
    fn load_wide<S: Simd>(values: &[Self]) -> S::f32s {
        // SAFETY: `multiply` dispatches these only so.
        bytemuck::cast(unsafe { simd::eight_halves(values[..8].as_chunks().0[0]) })
    }
}

/// Adds a product to `out`. The lines are the matrix's columns, or else its rows.
struct Product<'a, T, M> {
    vector: &'a [T],
    lines: Dense<'a, M>,
    count: usize,
    by_columns: bool,
    out: &'a mut [T],
}

impl<T: Real, M: Stored<T>> WithSimd for Product<'_, T, M> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(mut self, simd: S) {
        let whole = self.count / STREAMS * STREAMS;
        for first in (0..whole).step_by(STREAMS) {
            self.take::<S, STREAMS>(simd, first);
        }
        for line in whole..self.count {
            self.take::<S, 1>(simd, line);
        }
    }
}

impl<T: Real, M: Stored<T>> Product<'_, T, M> {
    #[inline(always)]
    fn take<S: Simd, const N: usize>(&mut self, simd: S, first: usize) {
        let lines: [_; N] = std::array::from_fn(|i| self.lines.row(first + i));
        match self.by_columns {
            true => dots(simd, self.vector, lines, &mut self.out[first..]),
            false => add_scaled(simd, &self.vector[first..], lines, self.out),
        }
    }
}

/// `out[i] = vector . lines[i]`
#[inline(always)]
fn dots<T: Real, M: Stored<T>, S: Simd, const N: usize>(
    simd: S,
    vector: &[T],
    lines: [&[M]; N],
    out: &mut [T],
) {
    let lanes = T::lanes::<S>();
    let whole = vector.len() / lanes * lanes;
    let mut sums = [T::Vector::<S>::zeroed(); N];
    for at in (0..whole).step_by(lanes) {
        let factors = T::load::<S>(&vector[at..]);
        for i in 0..N {
            sums[i] = T::mul_add(simd, factors, M::load_wide::<S>(&lines[i][at..]), sums[i]);
        }
    }
    for ((out, sum), line) in out.iter_mut().zip(sums).zip(lines) {
        *out = T::sum(simd, sum);
        for at in whole..vector.len() {
            *out += vector[at] * line[at].widen();
        }
    }
}

/// `out += factors[0] * lines[0] + factors[1] * lines[1] + ..`
#[inline(always)]
fn add_scaled<T: Real, M: Stored<T>, S: Simd, const N: usize>(
    simd: S,
    factors: &[T],
    lines: [&[M]; N],
    out: &mut [T],
) {
    let (lanes, factors) = (T::lanes::<S>(), &factors[..N]);
    let whole = out.len() / lanes * lanes;
    for at in (0..whole).step_by(lanes) {
        let mut sum = T::Vector::<S>::zeroed();
        for i in 0..N {
            sum = T::mul_add(
                simd,
                T::splat(simd, factors[i]),
                M::load_wide::<S>(&lines[i][at..]),
                sum,
            );
        }
        T::store::<S>(T::add(simd, sum, T::load::<S>(&out[at..])), &mut out[at..]);
    }
    for at in whole..out.len() {
        for i in 0..N {
            out[at] += factors[i] * lines[i][at].widen();
        }
    }
}
