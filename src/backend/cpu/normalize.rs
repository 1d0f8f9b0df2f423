//! Softmax and the norms in one pass over memory, since a row stays in the cache.

use std::ops::RangeInclusive;

use bytemuck::{cast_slice, cast_slice_mut};

use super::{
    convert,
    evaluator::Evaluator,
    math,
    outputs::{self, OutputBytes},
    parallel,
    simd::{self, Scratch},
};
use crate::{
    DType,
    op::{Chain, Normalization, Normalize},
};

/// Shorter rows do not fill a vector, and longer ones are better divided among threads.
const COLUMNS: RangeInclusive<usize> = 16..=1 << 15;

/// The least elements that are evaluated before their rows are normalised.
const GROUP: usize = 2048;

/// The least elements in a task.
const TASK: usize = 8 * GROUP;

/// Running results kept side by side.
const LANES: usize = 16;

pub(super) fn supports(op: &Normalize) -> bool {
    op.chain.dtype().wide() == DType::F32
        && COLUMNS.contains(&op.columns())
        && op.place.as_range().is_some()
}

pub(super) fn run(op: &Normalize, epilogue: &Chain, outputs: OutputBytes<'_>) {
    let &Normalize { ref chain, normalization, .. } = op;
    let columns = op.columns();
    let group = GROUP.next_multiple_of(columns);
    parallel::for_each(
        parallel::threads_for(chain.len(), TASK),
        outputs::chunks(outputs, chain.len(), TASK.next_multiple_of(group)),
        || (Evaluator::new(chain), Evaluator::new(epilogue), Scratch::default()),
        |(evaluator, finisher, scratch), (task, outputs)| {
            for (part, mut outputs) in outputs::chunks(outputs, task.len(), group) {
                let positions = task.start + part.start..task.start + part.end;
                let values: &mut [f32] = scratch.resized(part.len());
                evaluator.fill(positions.clone(), cast_slice_mut(values));
                let next = evaluator.stored(positions.end..chain.len().min(positions.end + group));
                if simd::has_fma() {
                    rows::<true>(normalization, values, columns, [next, outputs[0]]);
                } else {
                    rows::<false>(normalization, values, columns, [next, outputs[0]]);
                }
                if epilogue.only_casts() && epilogue.dtype().wide() == DType::F32 {
                    convert::narrow(epilogue.dtype(), cast_slice(values), outputs[0]);
                } else {
                    finisher.store_all(positions, cast_slice(values), &mut outputs);
                }
            }
        },
    );
}

/// `upcoming` is memory to fetch meanwhile, about as long as `values`.
fn rows<const FUSED: bool>(
    normalization: Normalization,
    values: &mut [f32],
    columns: usize,
    upcoming: [&[u8]; 2],
) {
    let mut fetched = 0;
    let mut fetch = || {
        for bytes in upcoming {
            simd::prefetch(bytes.get(fetched..=fetched).unwrap_or_default());
        }
        fetched += size_of::<[f32; LANES]>();
    };
    simd::vectorize(
        #[inline(always)]
        || {
            for row in values.chunks_exact_mut(columns) {
                match normalization {
                    Normalization::Softmax => softmax::<FUSED>(row, &mut fetch),
                    Normalization::LogSoftmax => log_softmax::<FUSED>(row, &mut fetch),
                    Normalization::Layer { epsilon } => {
                        standardize::<true>(row, epsilon, &mut fetch)
                    }
                    Normalization::Rms { epsilon } => {
                        standardize::<false>(row, epsilon, &mut fetch)
                    }
                }
            }
        },
    );
}

#[inline(always)]
fn softmax<const FUSED: bool>(row: &mut [f32], fetch: impl FnMut()) {
    let max = greatest(row);
    let total = sum(
        row,
        #[inline(always)]
        |x| {
            *x = math::exp::<FUSED>(*x - max);
            *x
        },
        fetch,
    );
    let scale = 1.0 / total;
    row.iter_mut().for_each(|x| *x *= scale);
}

#[inline(always)]
fn log_softmax<const FUSED: bool>(row: &mut [f32], fetch: impl FnMut()) {
    let max = greatest(row);
    let total = sum(
        row,
        #[inline(always)]
        |x| math::exp::<FUSED>(*x - max),
        fetch,
    );
    let logarithm = total.ln();
    row.iter_mut().for_each(|x| *x = (*x - max) - logarithm);
}

/// Layer norm, or RMS norm if the values are not `CENTRED`.
#[inline(always)]
fn standardize<const CENTRED: bool>(row: &mut [f32], epsilon: f64, fetch: impl FnMut()) {
    let len = row.len() as f32;
    // A rounded mean is a good origin. What remains of the true one is then small, and exact.
    let origin = if CENTRED { sum(row, |x| *x, || ()) / len } else { 0.0 };
    let offset = if CENTRED { sum(row, |x| *x - origin, || ()) / len } else { 0.0 };
    let square = |x: &mut f32| ((*x - origin) - offset) * ((*x - origin) - offset);
    let variance = sum(row, square, fetch) / len + epsilon as f32;
    if !(1e-30..=f32::MAX).contains(&variance) {
        return standardize_in_doubles(row, CENTRED, epsilon);
    }
    let scale = 1.0 / variance.sqrt();
    row.iter_mut().for_each(|x| *x = ((*x - origin) - offset) * scale);
}

/// For values whose squares are out of f32's range.
#[cold]
fn standardize_in_doubles(row: &mut [f32], is_centred: bool, epsilon: f64) {
    let mean_of = |term: &dyn Fn(f64) -> f64| {
        row.iter().map(|&x| term(x.into())).sum::<f64>() / row.len() as f64
    };
    let mean = if is_centred { mean_of(&|x| x) } else { 0.0 };
    let deviation = (mean_of(&|x| (x - mean) * (x - mean)) + epsilon).sqrt();
    row.iter_mut().for_each(|x| *x = ((f64::from(*x) - mean) / deviation) as f32);
}

/// It may pass over a NaN, which then spoils the sum instead.
#[inline(always)]
fn greatest(row: &[f32]) -> f32 {
    let greater = |a: f32, b: f32| if a > b { a } else { b };
    // The last vector overlaps the one before it.
    let mut lanes: [f32; LANES] = *row.last_chunk().expect("a row fills a vector");
    for values in row.as_chunks::<LANES>().0 {
        for lane in 0..LANES {
            lanes[lane] = greater(lanes[lane], values[lane]);
        }
    }
    reduce_lanes(lanes, greater)
}

/// Adds up a term for each value, in two levels so that the error stays small.
#[inline(always)]
fn sum(row: &mut [f32], mut term: impl FnMut(&mut f32) -> f32, mut fetch: impl FnMut()) -> f32 {
    let (vectors, rest) = row.as_chunks_mut::<LANES>();
    let mut totals = [0.0; LANES];
    for (total, x) in totals.iter_mut().zip(rest) {
        *total = term(x);
    }
    for part in vectors.chunks_mut(32) {
        let mut sums = [0.0; LANES];
        for values in part {
            fetch();
            for lane in 0..LANES {
                sums[lane] += term(&mut values[lane]);
            }
        }
        for lane in 0..LANES {
            totals[lane] += sums[lane];
        }
    }
    reduce_lanes(totals, |a, b| a + b)
}

#[inline(always)]
fn reduce_lanes(mut lanes: [f32; LANES], combine: impl Fn(f32, f32) -> f32) -> f32 {
    for half in [8, 4, 2, 1] {
        for lane in 0..half {
            lanes[lane] = combine(lanes[lane], lanes[lane + half]);
        }
    }
    lanes[0]
}
