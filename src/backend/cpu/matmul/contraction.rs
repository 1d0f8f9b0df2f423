//! Contractions, in the tiles of the packed product. The left operand, which has the windows, is read
//! through a table of offsets, and is never unfolded.

use std::ops::Range;

use bytemuck::cast_slice;
use ndarray::ArrayViewMut2;
use pulp::{Simd, WithSimd};

use super::{
    THREAD_WORK, VECTOR_COST, depthwise,
    matrix::Matrix,
    packed,
    padded::Padded,
    panels::{self, Panels, Rows, Upcoming},
    real::Real,
    task::{self, Batches},
    tile::{self, ROWS},
    weights::{FEW_ROWS, Form, WeightCache},
    winograd,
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

/// The most terms that are added in turn. Their panel stays in the cache, beside the next one.
const MAX_DEPTH: usize = 576;
/// With few rows, a weight has to come from memory in long stretches, and so in few terms at a time.
const SHORT_DEPTH: usize = 128;
const MANY_ROWS: usize = 512;
/// In a task. With more, its sums would leave the cache.
const MAX_COLUMNS: usize = 256;

/// Both of these return the kernel's name.
pub(in crate::backend::cpu) fn convolve(
    op: &Convolution,
    epilogue: Option<&Chain>,
    weights: &WeightCache,
    outputs: &mut [Storage],
) -> &'static str {
    let padded = Padded::of(op);
    let input = padded.as_ref().map_or_else(|| op.grouped_input(), Padded::layout);
    let product = &op.contraction(&input).in_order_of_rhs();
    let direct = Direct { product, padded: padded.as_ref(), packed: None };
    if winograd::convolve(op, direct, epilogue, weights, outputs) {
        return "conv_winograd";
    }
    let MatmulSize { m, k, n, .. } = product.size();
    // A weight with its outputs innermost is packed about as fast as a copy of it could be read.
    let is_worth_keeping = op.groups == 1
        && m <= 8 * MANY_ROWS
        && product.rhs.layout.strides[product.column] != 1
        && op.input.storage.dtype != DType::F64;
    let pack = || Panels::<f32>::pack(&rhs_blocks(product, &inner_axes(product, 0, 0)[1], 0..k, n));
    let kept = is_worth_keeping
        .then(|| weights.get(&op.weight, Form::Filters, Panels::<f32>::bytes(k, n), pack))
        .flatten();
    Direct { packed: kept.as_ref().map(|kept| &kept.values), ..direct }.run(epilogue, outputs)
}

/// The left operand has the wide dtype.
pub(in crate::backend::cpu) fn contract(
    product: &Contraction,
    outputs: &mut [Storage],
) -> &'static str {
    if winograd::weight_gradient(product, &mut outputs[0]) {
        return "conv_winograd_gradient";
    }
    Direct { product: &product.clone().in_order_of_rhs(), padded: None, packed: None }
        .run(None, outputs)
}

/// A contraction that is computed term by term.
#[derive(Clone, Copy)]
pub(super) struct Direct<'a> {
    product: &'a Contraction,
    /// If there is a padded copy, the left operand's layout is within that.
    pub padded: Option<&'a Padded<'a>>,
    /// The right operand as [`Panels`], if that is at hand.
    packed: Option<&'a Scratch>,
}

impl Direct<'_> {
    fn run(self, epilogue: Option<&Chain>, outputs: &mut [Storage]) -> &'static str {
        match self.product.lhs.storage.dtype {
            DType::F64 => self.run_as::<f64>(epilogue, outputs),
            _ => self.run_as::<f32>(epilogue, outputs),
        }
        if self.product.is_depthwise { "conv_depthwise" } else { "conv_packed" }
    }

    fn run_as<T: Real>(self, epilogue: Option<&Chain>, outputs: &mut [Storage]) {
        let size @ MatmulSize { batches, m, n, .. } = self.product.size();
        let is_depthwise = self.product.is_depthwise;
        let cost = size.work().saturating_mul(if is_depthwise { VECTOR_COST } else { 1 });
        let threads = parallel::threads_for(cost, THREAD_WORK);
        // Each task reads all the weights of its columns, so threads divide those if there are more of them than rows.
        let unit = tile::tile_columns::<T>().max(16);
        let shares = threads.div_ceil(batches);
        let column_parts = if is_depthwise {
            1
        } else {
            n.div_ceil(MAX_COLUMNS).next_multiple_of(if n > m { shares } else { 1 })
        };
        let columns = n.div_ceil(column_parts).next_multiple_of(unit);
        let parts = shares.div_ceil(n.div_ceil(columns));
        // Many rows are worth their packing, and with more tasks a thread that is held up delays less.
        let is_in_scratch = self.padded.is_some() || epilogue.is_some();
        let fitting = if is_in_scratch { m.div_ceil(task::max_fused_rows(columns)) } else { 1 };
        let parts =
            (parts * (m / parts / MANY_ROWS).clamp(1, 8)).max(fitting.next_multiple_of(parts));
        let rows = m.div_ceil(parts).next_multiple_of(if m > 4 * ROWS { ROWS } else { 1 });
        task::with_whole::<T>(size, Batches::SideBySide, epilogue, outputs, |whole| {
            parallel::for_each(
                threads,
                whole.divided([1, rows, columns]),
                || (),
                |(), task| {
                    let origin = task.origin;
                    task.fill(|_, out| self.fill(origin, out))
                },
            )
        });
    }

    /// Writes the sums from a group, a row and a column on.
    pub fn fill<T: Real>(self, [group, row, column]: [usize; 3], mut out: ArrayViewMut2<'_, T>) {
        let product = self.product;
        let inner = inner_axes(product, group, column);
        let rows =
            first_of(product, &product.lhs.layout, group, column).select_axes(1..product.column);
        let mut starts = offsets(&rows, row..row + out.nrows());
        packed::SCRATCH.with_borrow_mut(|[copy, scratch]| {
            let lhs = match self.padded {
                None => cast_slice(product.lhs.storage.host_bytes()),
                Some(padded) => {
                    let first = starts[0];
                    let columns = if product.is_depthwise { out.ncols() } else { 1 };
                    let end = starts[starts.len() - 1] + inner[0].span() + columns - 1;
                    for start in &mut starts {
                        *start -= first;
                    }
                    padded.fill(first..end, copy)
                }
            };
            let out = panels::rows_of(&mut out);
            simd::dispatch(Block {
                direct: self,
                lhs,
                starts,
                inner,
                first_column: column,
                out,
                scratch,
            })
        });
    }
}

/// An operand's layout at one group and one column.
fn first_of(product: &Contraction, layout: &Layout, group: usize, column: usize) -> Layout {
    layout.clone().slice(0, group..group + 1).slice(product.column, column..column + 1)
}

/// Those of the left operand count from a row's start, and those of the right one start at this column.
fn inner_axes(product: &Contraction, group: usize, column: usize) -> [Layout; 2] {
    let rhs = first_of(product, &product.rhs.layout, group, column);
    [
        Layout { offset: 0, ..product.lhs.layout.select_axes(product.inner()) },
        rhs.select_axes(product.inner()).coalesced(),
    ]
}

/// Some terms of the right operand, as matrices that lie one below the other.
fn rhs_blocks<'a>(
    product: &'a Contraction,
    inner: &Layout,
    terms: Range<usize>,
    columns: usize,
) -> Vec<Matrix<'a>> {
    let stride = product.rhs.layout.strides[product.column];
    inner
        .runs(terms)
        .map(|run| Matrix::of_run(&product.rhs.storage, run, columns, stride))
        .collect()
}

fn offsets(layout: &Layout, positions: Range<usize>) -> Vec<usize> {
    let mut all = Vec::with_capacity(positions.len());
    for Run { offset, stride, len } in layout.runs(positions) {
        all.extend((0..len).map(|index| offset + index * stride));
    }
    all
}

/// Some rows and columns of one group.
struct Block<'a, 'b, T> {
    direct: Direct<'a>,
    /// The left operand, and where each row starts in it.
    lhs: &'a [T],
    starts: Vec<usize>,
    /// As [`inner_axes`].
    inner: [Layout; 2],
    first_column: usize,
    out: Vec<&'b mut [T]>,
    scratch: &'a mut Scratch,
}

impl<T: Real> WithSimd for Block<'_, '_, T> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(mut self, simd: S) {
        let product = self.direct.product;
        let k = self.inner[0].len();
        let n = self.out[0].len();
        let depth = k.div_ceil(k.div_ceil(max_depth(product.size())));
        for terms in blocks(0..k, depth) {
            let offsets = offsets(&self.inner[0], terms.clone());
            let span = offsets.iter().max().map_or(0, |last| last + 1);
            let rhs = rhs_blocks(product, &self.inner[1], terms.clone(), n);
            let accumulate = terms.start > 0;
            if product.is_depthwise {
                let filters = self.scratch.resized::<T>(terms.len() * n);
                let mut done = 0;
                for block in rhs {
                    block.copy_to(&mut filters[done * n..], n);
                    done += block.rows;
                }
                depthwise::multiply(
                    simd,
                    self.lhs,
                    &self.starts,
                    &offsets,
                    filters,
                    &mut self.out,
                    accumulate,
                );
                continue;
            }
            let rows = Rows {
                values: self.lhs,
                start: |row| self.starts[row],
                span,
                offsets: Some(&offsets),
            };
            let width = tile::tile_columns::<T>();
            if let Some(packed) = self.direct.packed {
                let all = Panels::<T>::new(packed, k, product.output.shape[product.column]);
                for columns in blocks(0..n, width) {
                    let (column, terms_then) = following(&columns, n, &terms, k);
                    let next = Upcoming::of(all.part(self.first_column + column, &terms_then));
                    let panel = all.part(self.first_column + columns.start, &terms);
                    rows.multiply(simd, panel, next, &mut self.out, columns, accumulate);
                }
                continue;
            }
            // The packed panels stay in the cache, beside what the next ones are packed from.
            let group_len =
                (packed::block_bytes() / 2 / (depth * size_of::<T>())).next_multiple_of(width);
            for group in blocks(0..n, group_len) {
                let padded = group.len().next_multiple_of(T::lanes::<S>());
                let panels = self.scratch.resized::<T>(terms.len() * padded);
                let parts = Vec::from_iter(
                    rhs.iter().map(|block| block.block(0..block.rows, group.clone())),
                );
                packed::pack(&parts, width, panels);
                let (column, terms_then) = following(&group, n, &terms, k);
                let mut upcoming = upcoming_rows(
                    product,
                    &self.inner[1],
                    terms_then,
                    column..n.min(column + group_len),
                );
                for (columns, panel) in blocks(group, width).zip(panels.chunks(terms.len() * width))
                {
                    rows.multiply(simd, panel, upcoming, &mut self.out, columns, accumulate);
                    upcoming = upcoming.after_strips(self.out.len().div_ceil(ROWS));
                }
            }
        }
    }
}

/// A weight's gradient has few rows too, but so many terms that short blocks would add to its rounding error.
fn max_depth(MatmulSize { m, k, .. }: MatmulSize) -> usize {
    if m <= FEW_ROWS && (MAX_DEPTH + 1..=1 << 16).contains(&k) { SHORT_DEPTH } else { MAX_DEPTH }
}

/// The first column and the terms of the block after this one, in a matrix of `n` columns and `k` terms.
fn following(
    columns: &Range<usize>,
    n: usize,
    terms: &Range<usize>,
    k: usize,
) -> (usize, Range<usize>) {
    match columns.end < n {
        true => (columns.end, terms.clone()),
        false => (0, terms.end..k.min(terms.end + terms.len())),
    }
}

/// Where some panels are to be packed from, if their columns are neighbours.
fn upcoming_rows(
    product: &Contraction,
    inner: &Layout,
    terms: Range<usize>,
    columns: Range<usize>,
) -> Upcoming {
    if product.rhs.layout.strides[product.column] != 1 || inner.rank() > 1 || terms.is_empty() {
        return Upcoming::Nothing;
    }
    let size = product.rhs.storage.dtype.size();
    let first = inner.locate(terms.start) + columns.start;
    Upcoming::Rows {
        address: product.rhs.storage.host_bytes().as_ptr().addr() + first * size,
        len: columns.len() * size,
        stride: inner.strides[0] * size,
        count: terms.len(),
    }
}
