//! Contractions, in the tiles of the packed product. The left operand, which has the windows, is read
//! where it lies, through a table of offsets.

use std::ops::Range;

use bytemuck::{cast_slice, cast_slice_mut};
use ndarray::{ArrayViewMut2, ArrayViewMut3};
use pulp::{Simd, WithSimd};

use super::{
    THREAD_WORK, Task, VECTOR_COST,
    matrix::Matrix,
    packed::{self, ROWS, Strip},
    real::Real,
    split,
};
use crate::{
    DType,
    backend::cpu::{
        evaluator::blocks,
        parallel,
        simd::{self, Scratch},
    },
    layout::{Layout, Run},
    op::{Contraction, MatmulSize},
};

/// The most terms that are added in turn.
const MAX_DEPTH: usize = 1152;
/// Likewise for a depthwise sum, whose operands are to stay in the cache from one row to the next.
const DEPTHWISE_DEPTH: usize = 256;
const MANY_ROWS: usize = 512;

/// Returns the kernel's name.
pub(in crate::backend::cpu) fn run(product: &Contraction, output: &mut [u8]) -> &'static str {
    let product = &product.in_order_of(&product.rhs);
    match product.lhs.storage.dtype {
        DType::F64 => run_as::<f64>(product, cast_slice_mut(output)),
        _ => run_as::<f32>(product, cast_slice_mut(output)),
    }
    if product.is_depthwise { "conv_depthwise" } else { "conv_packed" }
}

fn run_as<T: Real>(product: &Contraction, output: &mut [T]) {
    let size @ MatmulSize { batches, m, n, .. } = product.size();
    let cost =
        size.multiplications().saturating_mul(if product.is_depthwise { VECTOR_COST } else { 1 });
    let threads = parallel::threads_for(cost, THREAD_WORK);
    // Each task packs for itself, so threads divide the columns if there are more of those than rows.
    let (unit, shares) = (packed::tile_columns::<T>().max(16), threads.div_ceil(batches));
    let widest = if product.is_depthwise { n } else { packed::max_columns::<T>() };
    let columns = n
        .div_ceil(n.div_ceil(widest).next_multiple_of(if n > m { shares } else { 1 }))
        .next_multiple_of(unit);
    let parts = shares.div_ceil(n.div_ceil(columns));
    // Many rows are worth their packing, and with more tasks a thread that is held up delays less.
    let rows = m
        .div_ceil(parts * (m / parts / MANY_ROWS).clamp(1, 8))
        .next_multiple_of(if m > 4 * ROWS { ROWS } else { 1 });

    let output =
        ArrayViewMut3::from_shape([m, batches, n], output).expect("it has that many elements");
    let tasks = split(Task { origin: [0; 3], output: output.permuted_axes([1, 0, 2]) }, 0, 1)
        .flat_map(|task| split(task, 1, rows))
        .flat_map(|task| split(task, 2, columns));
    parallel::for_each(
        threads,
        tasks,
        || (),
        |(), Task { origin, output }| {
            packed::SCRATCH.with_borrow_mut(|[_, panels]| {
                simd::dispatch(Block::new(
                    product,
                    origin,
                    output.index_axis_move(ndarray::Axis(0), 0),
                    panels,
                ))
            })
        },
    );
}

/// Some rows and columns of one group.
struct Block<'a, 'b, T> {
    product: &'a Contraction,
    /// The left operand, and where each row starts in it.
    lhs: &'a [T],
    starts: Vec<usize>,
    /// The inner axes of both operands. The right one's start at the first column.
    inner: [Layout; 2],
    out: ArrayViewMut2<'b, T>,
    panels: &'a mut Scratch,
}

fn offsets(layout: &Layout, positions: Range<usize>) -> Vec<usize> {
    let mut all = Vec::with_capacity(positions.len());
    for Run { offset, stride, len } in layout.runs(positions) {
        all.extend((0..len).map(|index| offset + index * stride));
    }
    all
}

impl<'a, 'b, T: Real> Block<'a, 'b, T> {
    fn new(
        product: &'a Contraction,
        [group, row, column]: [usize; 3],
        out: ArrayViewMut2<'b, T>,
        panels: &'a mut Scratch,
    ) -> Self {
        let [lhs, rhs] = [&product.lhs, &product.rhs].map(|view| {
            view.layout.clone().slice(0, group..group + 1).slice(product.column, column..column + 1)
        });
        Self {
            product,
            lhs: cast_slice(product.lhs.storage.host_bytes()),
            starts: offsets(&lhs.select_axes(1..product.column), row..row + out.nrows()),
            inner: [
                Layout { offset: 0, ..lhs.select_axes(product.inner()) },
                rhs.select_axes(product.inner()).coalesced(),
            ],
            out,
            panels,
        }
    }

    #[inline(always)]
    fn multiply<S: Simd>(&mut self, simd: S, terms: Range<usize>) {
        let (n, width) = (self.out.ncols(), packed::vectors::<S>() * T::lanes::<S>());
        let (rhs, stride) =
            (&self.product.rhs.storage, self.product.rhs.layout.strides[self.product.column]);
        let panels = self.panels.resized::<T>(terms.len() * n.next_multiple_of(T::lanes::<S>()));
        let runs: Vec<_> = self.inner[1]
            .runs(terms.clone())
            .map(|run| Matrix::of_run(rhs, run, n, stride))
            .collect();
        packed::pack(&runs, width, panels);

        let offsets = offsets(&self.inner[0], terms.clone());
        let span = offsets.iter().max().map_or(0, |last| last + 1);
        let mut results = self.out.rows_mut().into_iter().filter_map(|row| row.into_slice());
        for starts in self.starts.chunks(ROWS) {
            let mut strip = Strip {
                lhs: [&[]; ROWS],
                offsets: Some(&offsets),
                out: Default::default(),
                accumulate: terms.start > 0,
            };
            for row in 0..ROWS {
                strip.lhs[row] = &self.lhs[starts[row.min(starts.len() - 1)]..][..span];
            }
            strip.out[..starts.len()]
                .iter_mut()
                .zip(&mut results)
                .for_each(|(row, result)| *row = result);
            for (columns, panel) in blocks(0..n, width).zip(panels.chunks(width * terms.len())) {
                strip.multiply(simd, starts.len(), columns, panel);
            }
        }
    }

    /// Each column has operands of its own, so the columns are the lanes.
    #[inline(always)]
    fn multiply_depthwise<S: Simd>(&mut self, simd: S, terms: Range<usize>) {
        let rhs: &[T] = cast_slice(self.product.rhs.storage.host_bytes());
        let [left, right] = [0, 1].map(|side| offsets(&self.inner[side], terms.clone()));
        let (n, lanes) = (self.out.ncols(), T::lanes::<S>());
        let results = self.out.rows_mut().into_iter().filter_map(|row| row.into_slice());
        for (&start, out) in self.starts.iter().zip(results) {
            if terms.start == 0 {
                out.fill(T::zeroed());
            }
            for first in (0..n / lanes * lanes).step_by(lanes) {
                let mut sum = T::splat(simd, T::zeroed());
                for (a, b) in left.iter().zip(&right) {
                    sum = T::mul_add(
                        simd,
                        T::load::<S>(&self.lhs[start + a + first..]),
                        T::load::<S>(&rhs[b + first..]),
                        sum,
                    );
                }
                T::store::<S>(T::add(simd, sum, T::load::<S>(&out[first..])), &mut out[first..]);
            }
            for (column, out) in out.iter_mut().enumerate().skip(n / lanes * lanes) {
                let mut sum = T::zeroed();
                left.iter()
                    .zip(&right)
                    .for_each(|(a, b)| sum += self.lhs[start + a + column] * rhs[b + column]);
                *out += sum;
            }
        }
    }
}

impl<T: Real> WithSimd for Block<'_, '_, T> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(mut self, simd: S) {
        let (k, is_depthwise) = (self.inner[0].len(), self.product.is_depthwise);
        let fitting =
            (packed::block_bytes() / size_of::<T>() / self.out.ncols()).clamp(64, MAX_DEPTH);
        let most = if is_depthwise { DEPTHWISE_DEPTH } else { fitting };
        for terms in blocks(0..k, k.div_ceil(k.div_ceil(most))) {
            if is_depthwise {
                self.multiply_depthwise(simd, terms)
            } else {
                self.multiply(simd, terms)
            }
        }
    }
}
