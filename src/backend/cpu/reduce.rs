//! One pass of a reduction, fed by a chain.

use std::ops::Range;

use bytemuck::{Pod, cast_slice, cast_slice_mut};

use super::{
    blocks::{BLOCK, blocks},
    evaluator::Evaluator,
    parallel, simd,
};
use crate::{
    DType,
    op::{Chain, Reduction},
};

/// Running results kept side by side when terms are neighbours in memory.
const LANES: usize = 64;

/// The most terms that one running result takes in turn, which bounds its rounding error.
const CHAIN: usize = 128;

/// Terms in a task.
const TASK: usize = 1 << 16;

/// Bounds the memory for partial results, where the terms themselves take none.
const MAX_PARTIALS: usize = 1 << 24;

/// How many partial results one pass leaves along the axis.
pub(super) fn parts(shape: &[usize], axis: usize) -> usize {
    let results = shape.iter().product::<usize>() / shape[axis];
    let parts = shape[axis].div_ceil(if axis + 1 == shape.len() { CHAIN * LANES } else { CHAIN });
    parts.min(MAX_PARTIALS / results).max(1)
}

pub(super) fn run(
    chain: &Chain,
    reduction: Reduction,
    axis: usize,
    parts: usize,
    output: &mut [u8],
) {
    let pass = Pass {
        chain,
        terms: chain.shape[axis],
        parts,
        columns: chain.shape[axis + 1..].iter().product(),
    };
    macro_rules! of {
        ($T:ty, $add:expr, $multiply:expr, $lowest:expr, $highest:expr, $is_nan:expr) => {
            match reduction {
                Reduction::Sum => pass.run::<$T>(0 as $T, $add, output),
                Reduction::Product => pass.run::<$T>(1 as $T, $multiply, output),
                Reduction::Max => {
                    pass.run($lowest, |a: $T, b| if a > b || $is_nan(a) { a } else { b }, output)
                }
                Reduction::Min => {
                    pass.run($highest, |a: $T, b| if a < b || $is_nan(a) { a } else { b }, output)
                }
            }
        };
    }
    match chain.dtype() {
        DType::F32 => {
            of!(f32, |a, b| a + b, |a, b| a * b, f32::NEG_INFINITY, f32::INFINITY, f32::is_nan)
        }
        DType::F64 => {
            of!(f64, |a, b| a + b, |a, b| a * b, f64::NEG_INFINITY, f64::INFINITY, f64::is_nan)
        }
        DType::I32 => of!(i32, i32::wrapping_add, i32::wrapping_mul, i32::MIN, i32::MAX, |_| false),
        DType::I64 => of!(i64, i64::wrapping_add, i64::wrapping_mul, i64::MIN, i64::MAX, |_| false),
        DType::U64 => of!(u64, u64::wrapping_add, u64::wrapping_mul, u64::MIN, u64::MAX, |_| false),
        _ => of!(u32, u32::wrapping_add, u32::wrapping_mul, u32::MIN, u32::MAX, |_| false),
    }
}

/// Reduces `[rows, terms, columns]` to `[rows, parts, columns]`.
struct Pass<'a> {
    chain: &'a Chain,
    terms: usize,
    parts: usize,
    columns: usize,
}

/// Folds whole rows of values into results, or an equal share of the values into each result.
type Fold<'a> = dyn Fn(&mut [u8], &[u8]) + Sync + 'a;

impl Pass<'_> {
    fn run<T: Pod + Sync>(
        &self,
        identity: T,
        combine: impl Fn(T, T) -> T + Sync,
        output: &mut [u8],
    ) {
        let fold_rows = |results: &mut [u8], values: &[u8]| {
            let (results, values): (&mut [T], &[T]) = (cast_slice_mut(results), cast_slice(values));
            simd::vectorize(
                #[inline(always)]
                || {
                    let mut values = values;
                    // With a length that the compiler knows, the results stay in registers.
                    if let Ok(lanes) = <&mut [T; LANES]>::try_from(&mut *results) {
                        let (mut running, (rows, rest)) = (*lanes, values.as_chunks::<LANES>());
                        for row in rows {
                            for lane in 0..LANES {
                                running[lane] = combine(running[lane], row[lane]);
                            }
                        }
                        (*lanes, values) = (running, rest);
                    }
                    for row in values.chunks(results.len()) {
                        for (result, &value) in results.iter_mut().zip(row) {
                            *result = combine(*result, value);
                        }
                    }
                },
            );
        };
        let fold_all = |results: &mut [u8], values: &[u8]| {
            let (results, values): (&mut [T], &[T]) = (cast_slice_mut(results), cast_slice(values));
            simd::vectorize(
                #[inline(always)]
                || match values.len() / results.len() {
                    // With a length that the compiler knows, it folds several rows at once.
                    2 => fold_each(results, values.as_chunks::<2>().0, &combine),
                    3 => fold_each(results, values.as_chunks::<3>().0, &combine),
                    4 => fold_each(results, values.as_chunks::<4>().0, &combine),
                    5 => fold_each(results, values.as_chunks::<5>().0, &combine),
                    len => fold_each(results, values.chunks_exact(len), &combine),
                },
            );
        };
        self.run_untyped(bytemuck::bytes_of(&[identity; LANES]), &fold_rows, &fold_all, output);
    }

    /// Kept apart from the element type, so that it is compiled once.
    fn run_untyped(
        &self,
        identities: &[u8],
        fold_rows: &Fold<'_>,
        fold_all: &Fold<'_>,
        output: &mut [u8],
    ) {
        let size = identities.len() / LANES;
        let per_task = (TASK / self.terms.div_ceil(self.parts))
            .max(1)
            .next_multiple_of(self.columns.min(8 * BLOCK));
        let threads = parallel::threads_for(self.chain.len(), TASK);
        let tasks = output.chunks_mut(per_task * size).enumerate();
        parallel::for_each(
            threads,
            tasks,
            || Evaluator::new(self.chain),
            |evaluator, (task, mut results)| {
                for block in results.chunks_mut(identities.len()) {
                    block.copy_from_slice(&identities[..block.len()]);
                }
                let mut first = task * per_task;
                while !results.is_empty() {
                    let is_short = self.columns == 1 && self.parts == 1 && self.terms <= LANES;
                    let most = if is_short {
                        BLOCK / self.terms
                    } else {
                        self.columns - first % self.columns
                    };
                    let count = most.min(results.len() / size);
                    let (now, later) = results.split_at_mut(count * size);
                    if is_short {
                        let values =
                            evaluator.block(first * self.terms..(first + count) * self.terms);
                        fold_all(now, values);
                    } else if self.columns == 1 {
                        let mut lanes = [0u64; LANES];
                        let lanes = &mut cast_slice_mut(&mut lanes)[..LANES * size];
                        lanes.copy_from_slice(&identities[..LANES * size]);
                        blocks(self.rows(first), BLOCK)
                            .for_each(|block| fold_rows(lanes, evaluator.block(block)));
                        let (few, rest) = lanes.split_at_mut(8 * size);
                        fold_rows(few, rest);
                        fold_all(now, few);
                    } else {
                        self.fold_columns(evaluator, first..first + count, now, fold_rows);
                    }
                    (first, results) = (first + count, later);
                }
            },
        );
    }

    /// The rows of `[rows * terms, columns]` that make up one row of the output.
    fn rows(&self, output_row: usize) -> Range<usize> {
        let row = output_row / self.parts;
        let part = output_row % self.parts;
        let each = self.terms / self.parts;
        let longer = self.terms % self.parts;
        let start = |part: usize| row * self.terms + part * each + part.min(longer);
        start(part)..start(part + 1)
    }

    /// Computes outputs that lie in one row.
    fn fold_columns(
        &self,
        evaluator: &mut Evaluator<'_>,
        outputs: Range<usize>,
        results: &mut [u8],
        fold_rows: &Fold<'_>,
    ) {
        let columns = self.columns;
        let size = results.len() / outputs.len();
        let rows = self.rows(outputs.start / columns);
        if outputs.len() == columns && columns <= BLOCK {
            let all = rows.start * columns..rows.end * columns;
            return blocks(all, BLOCK / columns * columns)
                .for_each(|block| fold_rows(results, evaluator.block(block)));
        }
        for row in rows {
            let start = row * columns + outputs.start % columns;
            for (block, results) in
                blocks(start..start + outputs.len(), BLOCK).zip(results.chunks_mut(BLOCK * size))
            {
                fold_rows(results, evaluator.block(block));
            }
        }
    }
}

#[inline(always)]
fn fold_each<T: Copy>(
    results: &mut [T],
    rows: impl IntoIterator<Item: AsRef<[T]>>,
    combine: &impl Fn(T, T) -> T,
) {
    for (result, row) in results.iter_mut().zip(rows) {
        *result = row.as_ref().iter().fold(*result, |result, &value| combine(result, value));
    }
}
