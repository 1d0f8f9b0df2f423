//! Matrix products: splits the output among threads, and picks the kernel.

pub(super) mod contraction;
mod depthwise;
pub(super) mod matrix;
pub(super) mod packed;
mod padded;
#[cfg(target_arch = "x86_64")]
mod pairs;
mod panels;
pub(super) mod real;
pub(super) mod small;
mod task;
pub(super) mod tile;
mod vector;
mod weights;
mod winograd;

use self::{matrix::Matrix, panels::Panels, real::Real, task::Batches, weights::Form};
pub(super) use self::{task::has_columns, weights::WeightCache};
use super::parallel;
use crate::{
    DType,
    op::{Chain, Matmul, MatmulSize},
    storage::Storage,
};

/// The least multiplications worth a thread.
const THREAD_WORK: usize = 1 << 19;

/// A product with a vector is bound by memory, where a multiplication costs this many times more.
const VECTOR_COST: usize = 16;

/// In a task whose weight is packed already. It bounds the sums that wait for an epilogue.
const MAX_KEPT_COLUMNS: usize = 256;

/// Long inner axes are summed in slices, for accuracy, and so that threads can share them.
pub(super) fn slice_depth(product: &Matmul) -> usize {
    let size = product.size();
    let matrix = Matrix::of(&product.rhs, 0);
    if size.m.min(size.n) > 1 {
        return 1 << 15;
    }
    if size.n >= 64 && matrix.row_stride == 1 {
        return 1 << 13;
    }
    // Memory is fastest when each thread reads one unbroken stretch of a large matrix.
    let threads = parallel::threads_for(size.work() / size.batches, 8 * THREAD_WORK);
    size.k.div_ceil(threads).clamp(512, 1 << 13)
}

/// Whether it is many short rows times a vector, which fill no register one by one.
pub(super) fn has_tiny_sums(product: &Matmul) -> bool {
    let MatmulSize { m, k, n, .. } = product.size();
    n == 1 && (2..=5).contains(&k) && m >= 1024 && product.lhs.layout.as_range().is_some()
}

/// Returns the kernel's name.
pub(super) fn run(
    product: &Matmul,
    epilogue: Option<&Chain>,
    weights: &WeightCache,
    outputs: &mut [Storage],
) -> &'static str {
    if epilogue.is_none() && small::suits(product) {
        small::multiply(product, &mut outputs[0]);
        return "matmul_small";
    }
    match product.dtype() {
        DType::F64 => run_as::<f64>(product, epilogue, weights, outputs),
        _ => run_as::<f32>(product, epilogue, weights, outputs),
    }
}

fn run_as<T: Real>(
    product: &Matmul,
    epilogue: Option<&Chain>,
    weights: &WeightCache,
    outputs: &mut [Storage],
) -> &'static str {
    let size = product.size();
    let MatmulSize { batches, m, n, .. } = size;
    // A layer's weight lies along k, and so can be read as it is, with no packing.
    let is_weight = Matrix::of(&product.rhs, 0).row_stride == 1 && size.k >= 32 && n >= m;
    let is_vector = m == 1 || n == 1 || (is_weight && m <= vector::MAX_ROWS);
    let is_swapped = is_weight
        && !is_vector
        && m <= packed::MAX_TRANSPOSED_ROWS
        && size.k <= packed::MAX_TRANSPOSED_DEPTH;
    let cost = size.work().saturating_mul(if is_vector { VECTOR_COST } else { 1 });
    let threads = parallel::threads_for(cost, THREAD_WORK);

    // Each thread packs the right matrix for itself, so they divide its columns before any rows.
    let shares = threads.div_ceil(batches);
    let widest = if is_vector { n } else { packed::max_columns::<T>() };
    let unit = if is_weight && is_vector { 16 } else { tile::tile_columns::<T>().max(16) };
    let columns = n.div_ceil(n.div_ceil(widest).next_multiple_of(shares)).next_multiple_of(unit);
    let rows = m.div_ceil(shares.div_ceil(n.div_ceil(columns))).next_multiple_of(tile::ROWS);
    let pack = || Panels::<T>::pack(&[Matrix::of(&product.rhs, 0)]);
    // A matrix that lies along n packs quickly, which is a large share of the work only with few rows.
    let has_few_rows =
        !is_vector && m <= weights::FEW_ROWS && n >= m && product.dtype() != DType::BF16;
    let is_worth_keeping = batches == 1 && (is_swapped || has_few_rows);
    let kept = is_worth_keeping
        .then(|| weights.get(&product.rhs, Form::Matrix, Panels::<T>::bytes(size.k, n), pack))
        .flatten();
    let [rows, columns] = if kept.is_some() {
        // Each panel meets all of a task's rows, which are to stay in the cache.
        let parts = (m * size.k * size_of::<T>()).div_ceil(2 * packed::block_bytes());
        let columns = n.div_ceil(n.div_ceil(MAX_KEPT_COLUMNS).next_multiple_of(threads));
        let columns = columns.next_multiple_of(unit);
        [m.div_ceil(parts).next_multiple_of(tile::ROWS), columns]
    } else if is_swapped {
        [m.div_ceil(m.div_ceil(widest)).next_multiple_of(16), packed::TRANSPOSED_COLUMNS]
    } else {
        [rows, columns]
    };
    let rows = if epilogue.is_some() && n > 1 {
        rows.min(task::max_fused_rows(columns).max(packed::MAX_TRANSPOSED_ROWS))
    } else {
        rows
    };
    let batches_per_task = (THREAD_WORK / (cost / batches)).max(1);

    let arrangement = Batches::Stacked { offset: product.output.offset };
    task::with_whole::<T>(size, arrangement, epilogue, outputs, |whole| {
        let tasks = whole.divided([batches_per_task, rows, columns]);
        parallel::for_each(
            threads,
            tasks,
            || None,
            |packed_rows, task| {
                let [_, row, column] = task.origin;
                task.fill(|batch, mut out| {
                    let lhs =
                        Matrix::of(&product.lhs, batch).block(row..row + out.nrows(), 0..size.k);
                    let rhs = Matrix::of(&product.rhs, batch)
                        .block(0..size.k, column..column + out.ncols());
                    if let Some(kept) = &kept {
                        return panels::multiply(
                            lhs,
                            Panels::new(&kept.values, size.k, n),
                            column,
                            out,
                        );
                    }
                    match out.as_slice_mut() {
                        Some(out) if n == 1 && m > 1 => {
                            vector::multiply(rhs.transposed(), lhs.transposed(), &mut [out])
                        }
                        _ if is_vector => {
                            let rows =
                                out.rows_mut().into_iter().filter_map(|row| row.into_slice());
                            vector::multiply(lhs, rhs, &mut rows.collect::<Vec<_>>())
                        }
                        _ if is_swapped => {
                            let is_packed = packed_rows.replace([batch, row]) == Some([batch, row]);
                            packed::multiply_transposed(lhs, rhs, out, is_packed)
                        }
                        _ => {
                            #[cfg(target_arch = "x86_64")]
                            if product.dtype() == DType::BF16 && pairs::multiply(lhs, rhs, &mut out)
                            {
                                return;
                            }
                            packed::multiply(lhs, rhs, out)
                        }
                    }
                })
            },
        )
    });
    if is_vector { "matmul_vector" } else { "matmul_packed" }
}
