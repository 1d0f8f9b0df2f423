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

/// Values of a line that are taken at a time: whole cache lines, and whole vectors.
const CHUNK: usize = 32;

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
        let ahead = Ahead::new::<M>(N, lines[0].len(), self.lines.stride);
        for (row, out) in self.out.iter_mut().enumerate() {
            match self.by_columns {
                true => dots(simd, self.vectors.row(row), lines, ahead, &mut out[place..]),
                false => add_scaled(simd, &self.vectors.row(row)[place..], lines, ahead, out),
            }
        }
    }
}

/// Where the next lines lie, in bytes from the first of these. Lines of a few pages end before the CPU has seen
/// that they are streams, so those are asked for early.
#[derive(Clone, Copy)]
struct Ahead {
    start: usize,
    per_chunk: usize,
    per_line: usize,
}

impl Ahead {
    #[inline(always)]
    fn new<M>(count: usize, len: usize, stride: usize) -> Option<Self> {
        let (start, chunk) = (count * stride * size_of::<M>(), size_of::<[M; CHUNK]>());
        // Memory answers fastest in the order that it lies in.
        let in_order = Self { start, per_chunk: count * chunk, per_line: chunk };
        let by_lines = Self { start, per_chunk: chunk, per_line: stride * size_of::<M>() };
        (len * size_of::<M>() <= 4096).then_some(if stride == len { in_order } else { by_lines })
    }

    #[inline(always)]
    fn prefetch<M, const N: usize>(self, chunks: [&[[M; CHUNK]]; N], number: usize) {
        for line in 0..N {
            let distance = self.start + number * self.per_chunk + line * self.per_line;
            simd::prefetch_beyond(&chunks[0][0], distance);
        }
    }
}

/// The first `len` chunks of each line. With equal lengths, the loops over them need no checks.
#[inline(always)]
fn chunks<M, const N: usize>(lines: [&[M]; N], len: usize) -> [&[[M; CHUNK]]; N] {
    let mut all: [&[[M; CHUNK]]; N] = [&[]; N];
    for (chunks, line) in all.iter_mut().zip(lines) {
        *chunks = &line.as_chunks().0[..len];
    }
    all
}

/// `out[i] = vector . lines[i]`
#[inline(always)]
fn dots<T: Real, M: Stored<T>, S: Simd, const N: usize>(
    simd: S,
    vector: &[T],
    lines: [&[M]; N],
    ahead: Option<Ahead>,
    out: &mut [T],
) {
    let lanes = T::lanes::<S>();
    let whole = vector.len() / lanes * lanes;
    let mut sums = [T::Vector::<S>::zeroed(); N];
    let factors = vector.as_chunks::<CHUNK>().0;
    let chunks = chunks(lines, factors.len());
    for (number, factors) in factors.iter().enumerate() {
        if let Some(ahead) = ahead {
            ahead.prefetch(chunks, number);
        }
        for part in 0..CHUNK / lanes {
            let factors = T::load::<S>(&factors[part * lanes..]);
            for i in 0..N {
                let values = M::load_wide::<S>(&chunks[i][number][part * lanes..]);
                sums[i] = T::mul_add(simd, factors, values, sums[i]);
            }
        }
    }
    for at in (factors.len() * CHUNK..whole).step_by(lanes) {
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
    ahead: Option<Ahead>,
    out: &mut [T],
) {
    let lanes = T::lanes::<S>();
    let mut splats = [T::Vector::<S>::zeroed(); N];
    for (splat, &factor) in splats.iter_mut().zip(factors) {
        *splat = T::splat(simd, factor);
    }
    let (sums, rest) = out.as_chunks_mut::<CHUNK>();
    let chunks = chunks(lines, sums.len());
    for (number, sums) in sums.iter_mut().enumerate() {
        if let Some(ahead) = ahead {
            ahead.prefetch(chunks, number);
        }
        for part in 0..CHUNK / lanes {
            let mut sum = T::Vector::<S>::zeroed();
            for i in 0..N {
                let values = M::load_wide::<S>(&chunks[i][number][part * lanes..]);
                sum = T::mul_add(simd, splats[i], values, sum);
            }
            let out = &mut sums[part * lanes..];
            T::store::<S>(T::add(simd, sum, T::load::<S>(out)), out);
        }
    }
    for (line, &factor) in lines.iter().zip(factors) {
        for (out, value) in rest.iter_mut().zip(&line[sums.len() * CHUNK..]) {
            *out += factor * value.widen();
        }
    }
}
