//! Matrix products: splits the output among threads, and picks the kernel.

pub(super) mod contraction;
pub(super) mod matrix;
pub(super) mod packed;
pub(super) mod real;
mod vector;

use ndarray::{ArrayViewMut3, Axis};

use self::{matrix::Matrix, real::Real};
use super::parallel;
use crate::{
    DType,
    op::{Matmul, MatmulSize},
};

/// The least multiplications worth a thread.
const THREAD_WORK: usize = 1 << 19;

/// A product with a vector is bound by memory, where a multiplication costs this many times more.
const VECTOR_COST: usize = 16;

/// Long inner axes are summed in slices, for accuracy, and so that threads can share them.
pub(super) fn slice_depth(product: &Matmul) -> usize {
    let (size, matrix) = (product.size(), Matrix::of(&product.rhs, 0));
    if size.m.min(size.n) > 1 {
        return 1 << 15;
    }
    if size.n >= 64 && matrix.row_stride == 1 {
        return 1 << 13;
    }
    // Memory is fastest when each thread reads one unbroken stretch of a large matrix.
    let threads = parallel::threads_for(size.multiplications() / size.batches, 8 * THREAD_WORK);
    size.k.div_ceil(threads).clamp(512, 1 << 13)
}

/// Whether it is many short rows times a vector, which fill no register one by one.
pub(super) fn has_tiny_sums(product: &Matmul) -> bool {
    let MatmulSize { m, k, n, .. } = product.size();
    n == 1 && (2..=5).contains(&k) && m >= 1024 && product.lhs.layout.as_range().is_some()
}

/// Returns the kernel's name.
pub(super) fn run(product: &Matmul, output: &mut [u8]) -> &'static str {
    match product.lhs.storage.dtype {
        DType::F64 => run_as::<f64>(product, bytemuck::cast_slice_mut(output)),
        _ => run_as::<f32>(product, bytemuck::cast_slice_mut(output)),
    }
}

struct Task<'a, T> {
    /// The batch, row and column of the output's first element.
    origin: [usize; 3],
    output: ArrayViewMut3<'a, T>,
}

fn run_as<T: Real>(product: &Matmul, output: &mut [T]) -> &'static str {
    let size = product.size();
    let MatmulSize { batches, m, n, .. } = size;
    // A layer's weight lies along k, and so can be read as it is, with no packing.
    let is_weight = Matrix::of(&product.rhs, 0).row_stride == 1 && size.k >= 32 && n >= m;
    let is_vector = m == 1 || n == 1 || (is_weight && m <= vector::MAX_ROWS);
    let is_turned = is_weight
        && !is_vector
        && m <= packed::MAX_TURNED_ROWS
        && size.k <= packed::MAX_TURNED_DEPTH;
    let cost = size.multiplications().saturating_mul(if is_vector { VECTOR_COST } else { 1 });
    let threads = parallel::threads_for(cost, THREAD_WORK);

    // Each thread packs the right matrix for itself, so they divide its columns before any rows.
    let shares = threads.div_ceil(batches);
    let widest = if is_vector { n } else { packed::max_columns::<T>() };
    let unit = if is_weight && is_vector { 16 } else { packed::tile_columns::<T>().max(16) };
    let columns = n.div_ceil(n.div_ceil(widest).next_multiple_of(shares)).next_multiple_of(unit);
    let rows = m.div_ceil(shares.div_ceil(n.div_ceil(columns))).next_multiple_of(packed::ROWS);
    let [rows, columns] = if is_turned {
        [m.div_ceil(m.div_ceil(widest)).next_multiple_of(16), packed::TURNED_COLUMNS]
    } else {
        [rows, columns]
    };
    let batches_per_task = (THREAD_WORK / (cost / batches)).max(1);

    let output = &mut output[product.output.offset..][..size.outputs()];
    let output = ArrayViewMut3::from_shape([batches, m, n], output)
        .expect("the slice has that many elements");
    let tasks = split(Task { origin: [0; 3], output }, 0, batches_per_task)
        .flat_map(|task| split(task, 1, rows))
        .flat_map(|task| split(task, 2, columns));
    parallel::for_each(
        threads,
        tasks,
        || None,
        |packed_rows, Task { origin: [first, row, column], mut output }| {
            for (batch, mut out) in (first..).zip(output.outer_iter_mut()) {
                let lhs = Matrix::of(&product.lhs, batch).block(row..row + out.nrows(), 0..size.k);
                let rhs =
                    Matrix::of(&product.rhs, batch).block(0..size.k, column..column + out.ncols());
                match out.as_slice_mut() {
                    Some(out) if n == 1 && m > 1 => {
                        vector::multiply(rhs.transposed(), lhs.transposed(), &mut [out])
                    }
                    _ if is_vector => {
                        let rows = out.rows_mut().into_iter().filter_map(|row| row.into_slice());
                        vector::multiply(lhs, rhs, &mut rows.collect::<Vec<_>>())
                    }
                    _ if is_turned => packed::multiply_turned(
                        lhs,
                        rhs,
                        out,
                        packed_rows.replace([batch, row]) == Some([batch, row]),
                    ),
                    _ => packed::multiply(lhs, rhs, out),
                }
            }
        },
    );
    if is_vector { "matmul_vector" } else { "matmul_packed" }
}

fn split<T>(task: Task<'_, T>, axis: usize, len: usize) -> impl Iterator<Item = Task<'_, T>> {
    let mut rest = Some(task);
    std::iter::from_fn(move || {
        let Task { origin, output } = rest.take()?;
        if output.len_of(Axis(axis)) <= len {
            return Some(Task { origin, output });
        }
        let (output, later) = output.split_at(Axis(axis), len);
        let mut next = origin;
        next[axis] += len;
        rest = Some(Task { origin: next, output: later });
        Some(Task { origin, output })
    })
}
