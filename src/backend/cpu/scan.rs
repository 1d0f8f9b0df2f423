//! Running sums. Floats are carried in f64, so that a long row loses nothing.

use bytemuck::{Pod, cast_slice, cast_slice_mut};

use super::{
    blocks::{BLOCK, blocks},
    evaluator::Evaluator,
    parallel, simd,
};
use crate::{DType, op::Scan};

/// The least elements in a task.
const TASK: usize = 32 * BLOCK;

pub(super) fn supports(op: &Scan) -> bool {
    op.keys.is_none() && op.place.as_range() == Some(0..op.chain.len())
}

/// With so many, a line's sums fill registers.
const WIDE_COLUMNS: usize = 16;

pub(super) fn run(op: &Scan, output: &mut [u8]) {
    match op.chain.dtype() {
        DType::F32 => scan(op, output, |x: f32| f64::from(x), |a, b| a + b, |sum| sum as f32),
        DType::F64 => scan(op, output, |x: f64| x, |a, b| a + b, |sum| sum),
        DType::I64 | DType::U64 => scan(op, output, |x| x, u64::wrapping_add, |sum| sum),
        _ => scan(op, output, |x| x, u32::wrapping_add, |sum| sum),
    }
}

/// Over `[rows, len, columns]`, of which a task takes whole rows.
fn scan<Sum: Copy + Default, T: Pod + Send>(
    &Scan { ref chain, axis, .. }: &Scan,
    output: &mut [u8],
    widen: impl Fn(T) -> Sum + Sync,
    add: impl Fn(Sum, Sum) -> Sum + Sync,
    narrow: impl Fn(Sum) -> T + Sync,
) {
    let columns: usize = chain.shape[axis + 1..].iter().product();
    let (row, output): (_, &mut [T]) = (chain.shape[axis] * columns, cast_slice_mut(output));
    let per_task = TASK.next_multiple_of(row);

    // Both of these take a block that starts at a place in its row, and `sums` starts with the last line's.
    let by_lines = |sums: &mut [Sum], place: usize, values: &[T], out: &mut [T]| {
        simd::vectorize(
            #[inline(always)]
            || {
                let mut done = 0;
                let mut left = (row - place) % row;
                let mut column = place % columns;
                while done < values.len() {
                    if left == 0 {
                        sums[..columns].fill(Sum::default());
                        left = row;
                    }
                    let len = (columns - column).min(values.len() - done);
                    let line = out[done..][..len].iter_mut().zip(&values[done..]);
                    for ((out, &value), sum) in line.zip(&mut sums[column..]) {
                        *sum = add(*sum, widen(value));
                        *out = narrow(*sum);
                    }
                    (done, left, column) = (done + len, left - len, 0);
                }
            },
        )
    };
    let by_passes = |sums: &mut [Sum], mut place: usize, values: &[T], out: &mut [T]| {
        simd::vectorize(
            #[inline(always)]
            || {
                sums[columns..]
                    .iter_mut()
                    .zip(values)
                    .for_each(|(sum, &value)| *sum = widen(value));
                let mut done = 0;
                while done < values.len() {
                    let len = (row - place).min(values.len() - done);
                    let in_first_line = columns.saturating_sub(place).min(len);
                    accumulate(
                        &mut sums[done + in_first_line..done + len + columns],
                        columns,
                        &add,
                    );
                    (done, place) = (done + len, 0);
                }
                out.iter_mut().zip(&sums[columns..]).for_each(|(out, &sum)| *out = narrow(sum));
                sums.copy_within(done..done + columns, 0);
            },
        )
    };
    parallel::for_each(
        parallel::threads_for(chain.len(), 2 * TASK),
        blocks(0..chain.len(), per_task).zip(output.chunks_mut(per_task)),
        || (Evaluator::new(chain), vec![Sum::default(); columns + BLOCK]),
        |(evaluator, sums), (positions, output)| {
            for (block, out) in blocks(positions, BLOCK).zip(output.chunks_mut(BLOCK)) {
                let place = block.start % row;
                let values = cast_slice(evaluator.block(block));
                match columns {
                    ..WIDE_COLUMNS => by_passes(sums, place, values, out),
                    _ => by_lines(sums, place, values, out),
                }
            }
        },
    );
}

/// Adds to each value the sum that lies `distance` before it.
#[inline(always)]
fn accumulate<Sum: Copy>(sums: &mut [Sum], distance: usize, add: impl Fn(Sum, Sum) -> Sum) {
    let mut done = distance;
    if let (1, [first, rest @ ..]) = (distance, &mut *sums) {
        // Only one addition in four then waits for the one before.
        let mut sum = *first;
        for quad in rest.as_chunks_mut::<4>().0 {
            let pair = add(quad[0], quad[1]);
            let triple = add(pair, quad[2]);
            *quad = [
                add(sum, quad[0]),
                add(sum, pair),
                add(sum, triple),
                add(sum, add(triple, quad[3])),
            ];
            (sum, done) = (quad[3], done + 4);
        }
    }
    for at in done..sums.len() {
        sums[at] = add(sums[at - distance], sums[at]);
    }
}
