//! Contractions, in the tiles of the packed product. The left operand, which has the windows, is read
//! through a table of offsets, and is never unfolded.

use std::ops::Range;

use bytemuck::cast_slice;
use ndarray::ArrayViewMut2;
use pulp::{Simd, WithSimd};

use super::{
    THREAD_WORK, VECTOR_COST,
    matrix::Matrix,
    packed::{self, ROWS, Strip},
    padded::Padded,
    real::Real,
    task::{self, Batches, MAX_FUSED_ROWS},
};
use crate::{
    DType,
    backend::cpu::{
        blocks::blocks,
        parallel,
        simd::{self, Scratch},
    },
    layout::{Layout, Run},
    op::{Chain, Contraction, Convolution, MatmulSize},
    storage::Storage,
};

/// The most terms that are added in turn.
const MAX_DEPTH: usize = 1152;
/// Likewise for a depthwise sum, whose operands are to stay in the cache from one row to the next.
const DEPTHWISE_DEPTH: usize = 256;
const MANY_ROWS: usize = 512;

/// Both of these return the kernel's name.
pub(in crate::backend::cpu) fn convolve(
    op: &Convolution,
    epilogue: Option<&Chain>,
    outputs: &mut [Storage],
) -> &'static str {
    let padded = Padded::of(op);
    let input = padded.as_ref().map_or_else(|| op.grouped_input(), Padded::layout);
    run(op.contraction(&input), padded.as_ref(), epilogue, outputs)
}

/// The left operand has the wide dtype.
pub(in crate::backend::cpu) fn contract(
    product: &Contraction,
    outputs: &mut [Storage],
) -> &'static str {
    run(product.clone(), None, None, outputs)
}

/// If there is a padded copy, the left operand's layout is within that.
fn run(
    product: Contraction,
    padded: Option<&Padded<'_>>,
    epilogue: Option<&Chain>,
    outputs: &mut [Storage],
) -> &'static str {
    let product = &product.in_order_of_rhs();
    match product.lhs.storage.dtype {
        DType::F64 => run_as::<f64>(product, padded, epilogue, outputs),
        _ => run_as::<f32>(product, padded, epilogue, outputs),
    }
    if product.is_depthwise { "conv_depthwise" } else { "conv_packed" }
}

fn run_as<T: Real>(
    product: &Contraction,
    padded: Option<&Padded<'_>>,
    epilogue: Option<&Chain>,
    outputs: &mut [Storage],
) {
    let size @ MatmulSize { batches, m, n, .. } = product.size();
    let cost =
        size.multiplications().saturating_mul(if product.is_depthwise { VECTOR_COST } else { 1 });
    let threads = parallel::threads_for(cost, THREAD_WORK);
    // Each task packs for itself, so threads divide the columns if there are more of those than rows.
    let unit = packed::tile_columns::<T>().max(16);
    let shares = threads.div_ceil(batches);
    let widest = if product.is_depthwise { n } else { packed::max_columns::<T>() };
    let columns = n
        .div_ceil(n.div_ceil(widest).next_multiple_of(if n > m { shares } else { 1 }))
        .next_multiple_of(unit);
    let parts = shares.div_ceil(n.div_ceil(columns));
    // Many rows are worth their packing, and with more tasks a thread that is held up delays less.
    let rows = m
        .div_ceil(parts * (m / parts / MANY_ROWS).clamp(1, 8))
        .next_multiple_of(if m > 4 * ROWS { ROWS } else { 1 });

    let rows = if padded.is_some() || epilogue.is_some() { rows.min(MAX_FUSED_ROWS) } else { rows };

    task::with_whole::<T>(size, Batches::SideBySide, epilogue, outputs, |whole| {
        parallel::for_each(
            threads,
            whole.divided([1, rows, columns]),
            || (),
            |(), task| {
                let origin = task.origin;
                task.fill(|_, out| {
                    packed::SCRATCH.with_borrow_mut(|[copy, panels]| {
                        let mut block = Block::new(product, origin, out, panels);
                        match padded {
                            Some(padded) => block.read_from(padded, copy),
                            None => block.lhs = cast_slice(product.lhs.storage.host_bytes()),
                        }
                        simd::dispatch(block)
                    })
                })
            },
        )
    });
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
            lhs: &[],
            starts: offsets(&lhs.select_axes(1..product.column), row..row + out.nrows()),
            inner: [
                Layout { offset: 0, ..lhs.select_axes(product.inner()) },
                rhs.select_axes(product.inner()).coalesced(),
            ],
            out,
            panels,
        }
    }

    /// Makes the part of a padded input that these rows reach.
    fn read_from(&mut self, padded: &Padded<'_>, copy: &'a mut Scratch) {
        let first = self.starts[0];
        let columns = if self.product.is_depthwise { self.out.ncols() } else { 1 };
        let end = self.starts[self.starts.len() - 1] + self.inner[0].span() + columns - 1;
        self.lhs = padded.fill(first..end, copy);
        for start in &mut self.starts {
            *start -= first;
        }
    }

    #[inline(always)]
    fn multiply<S: Simd>(&mut self, simd: S, terms: Range<usize>) {
        let n = self.out.ncols();
        let width = packed::vectors::<S>() * T::lanes::<S>();
        let rhs = &self.product.rhs.storage;
        let stride = self.product.rhs.layout.strides[self.product.column];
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
        let (n, lanes) = (self.out.ncols(), T::lanes::<S>());
        let rhs = self.panels.resized::<T>(terms.len() * n);
        let mut done = 0;
        for run in self.inner[1].runs(terms.clone()) {
            Matrix::of_run(&self.product.rhs.storage, run, n, 1).copy_to(&mut rhs[done * n..], n);
            done += run.len;
        }
        let left = offsets(&self.inner[0], terms.clone());
        let right = Vec::from_iter((0..terms.len()).map(|term| term * n));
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
        let k = self.inner[0].len();
        let is_depthwise = self.product.is_depthwise;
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
