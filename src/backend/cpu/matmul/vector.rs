//! A few rows times a matrix. Memory is the limit, so the matrix is read once, in the order it lies in.

use bytemuck::{Pod, Zeroable, bytes_of_mut, cast_slice_mut};
use half::{bf16, f16};
use pulp::{Simd, WithSimd};

use super::{
    matrix::{Dense, Matrix},
    real::Real,
};
use crate::backend::cpu::{
    blocks::blocks,
    simd::{self, Scratch},
};

/// Rows of the matrix that are read side by side.
const STREAMS: usize = 8;

/// With more, the arithmetic takes longer than the memory.
pub(super) const MAX_ROWS: usize = 8;

pub(super) fn multiply<T: Real>(rows: Matrix<'_>, matrix: Matrix<'_>, out: &mut [&mut [T]]) {
    let mut for_vectors = Scratch::default();
    let mut for_lines = Scratch::default();
    let vectors = rows.dense::<T>(&mut for_vectors);
    let by_columns = matrix.columns == 1 || matrix.row_stride < matrix.column_stride;
    let (all, count) =
        if by_columns { (matrix.transposed(), matrix.columns) } else { (matrix, matrix.rows) };
    out.iter_mut().for_each(|out| out.fill(T::zeroed()));
    if let Some(lines) = all.as_dense::<T>() {
        return simd::dispatch(Product { vectors, lines, places: 0..count, by_columns, out });
    }
    if let Some(singles) = vectors.cast::<f32>() {
        let out = &mut out.iter_mut().map(|out| cast_slice_mut(out)).collect::<Vec<_>>();
        if let Some(lines) = all.as_dense::<bf16>() {
            return simd::dispatch(Product {
                vectors: singles,
                lines,
                places: 0..count,
                by_columns,
                out,
            });
        }
        if let Some(lines) = all.as_dense::<f16>()
            && simd::dispatch_with_halves(Product {
                vectors: singles,
                lines,
                places: 0..count,
                by_columns,
                out,
            })
            .is_some()
        {
            return;
        }
    }
    for places in blocks(0..count, STREAMS) {
        let lines = all.block(places.clone(), 0..all.columns).dense::<T>(&mut for_lines);
        simd::dispatch(Product { vectors, lines, places, by_columns, out });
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
        let mut vector = S::f32s::zeroed();
        let values = &values[..S::F32_LANES];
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

/// Adds a product to `out`. The lines are some of the matrix's columns, or else of its rows.
struct Product<'a, 'b, T, M> {
    vectors: Dense<'a, T>,
    lines: Dense<'a, M>,
    places: std::ops::Range<usize>,
    by_columns: bool,
    out: &'a mut [&'b mut [T]],
}

impl<T: Real, M: Stored<T>> WithSimd for Product<'_, '_, T, M> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(mut self, simd: S) {
        let whole = self.places.len() / STREAMS * STREAMS;
        for first in (0..whole).step_by(STREAMS) {
            self.take::<S, STREAMS>(simd, first);
        }
        for line in whole..self.places.len() {
            self.take::<S, 1>(simd, line);
        }
    }
}

impl<T: Real, M: Stored<T>> Product<'_, '_, T, M> {
    /// The lines stay in the cache from one vector to the next.
    #[inline(always)]
    fn take<S: Simd, const N: usize>(&mut self, simd: S, first: usize) {
        let (lines, place): ([_; N], _) =
            (std::array::from_fn(|i| self.lines.row(first + i)), self.places.start + first);
        // Lines of a few pages end before the CPU has seen that they are streams.
        let ahead = if size_of_val(lines[0]) <= 8192 {
            N * self.lines.stride * size_of::<M>()
        } else {
            1024
        };
        for (row, out) in self.out.iter_mut().enumerate() {
            match self.by_columns {
                true => dots(simd, self.vectors.row(row), lines, ahead, &mut out[place..]),
                false => add_scaled(simd, &self.vectors.row(row)[place..], lines, ahead, out),
            }
        }
    }
}

/// Of a position that moves on by `lanes`.
#[inline(always)]
fn starts_cache_line<M>(at: usize, lanes: usize) -> bool {
    let per_line = size_of::<simd::Line>() / size_of::<M>();
    lanes >= per_line || at.is_multiple_of(per_line)
}

/// `out[i] = vector . lines[i]`
#[inline(always)]
fn dots<T: Real, M: Stored<T>, S: Simd, const N: usize>(
    simd: S,
    vector: &[T],
    lines: [&[M]; N],
    ahead: usize,
    out: &mut [T],
) {
    let lanes = T::lanes::<S>();
    let whole = vector.len() / lanes * lanes;
    let mut sums = [T::Vector::<S>::zeroed(); N];
    let lines = lines.map(|line| &line[..vector.len()]);
    for at in (0..whole).step_by(lanes) {
        let prefetches = starts_cache_line::<M>(at, lanes);
        let factors = T::load::<S>(&vector[at..]);
        for i in 0..N {
            if prefetches {
                simd::prefetch_beyond(&lines[i][at..=at], ahead);
            }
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
    ahead: usize,
    out: &mut [T],
) {
    let (lanes, factors) = (T::lanes::<S>(), &factors[..N]);
    let whole = out.len() / lanes * lanes;
    // With equal lengths, one check of a position serves all the lines.
    let lines = lines.map(|line| &line[..out.len()]);
    for at in (0..whole).step_by(lanes) {
        let prefetches = starts_cache_line::<M>(at, lanes);
        let mut sum = T::Vector::<S>::zeroed();
        for i in 0..N {
            if prefetches {
                simd::prefetch_beyond(&lines[i][at..=at], ahead);
            }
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
