//! Running sums. Floats are carried in f64, so that a long row loses nothing.

use bytemuck::{Pod, cast_slice, cast_slice_mut};

use super::{
    evaluator::{BLOCK, Evaluator, blocks},
    parallel, simd,
};
use crate::{DType, op::Scan};

/// The least elements in a task.
const TASK: usize = 32 * BLOCK;

pub(super) fn supports(op: &Scan) -> bool {
    op.keys.is_none() && op.place.as_range() == Some(0..op.chain.len())
}

pub(super) fn run(op: &Scan, output: &mut [u8]) {
    match op.chain.dtype() {
        DType::F32 => scan(op, output, |sum: f64, x: f32| sum + f64::from(x), |sum| sum as f32),
        DType::F64 => scan(op, output, |sum: f64, x: f64| sum + x, |sum| sum),
        DType::I64 => scan(op, output, u64::wrapping_add, |sum| sum),
        _ => scan(op, output, u32::wrapping_add, |sum| sum),
    }
}

/// Over `[rows, len, columns]`, of which a task takes whole rows.
fn scan<Sum: Copy + Default, T: Pod + Send>(
    &Scan { ref chain, axis, .. }: &Scan,
    output: &mut [u8],
    add: impl Fn(Sum, T) -> Sum + Sync,
    narrow: impl Fn(Sum) -> T + Sync,
) {
    let columns: usize = chain.shape[axis + 1..].iter().product();
    let (row, output): (_, &mut [T]) = (chain.shape[axis] * columns, cast_slice_mut(output));
    let per_task = TASK.next_multiple_of(row);
    parallel::for_each(
        parallel::threads_for(chain.len(), 2 * TASK),
        blocks(0..chain.len(), per_task).zip(output.chunks_mut(per_task)),
        || (Evaluator::new(chain), vec![Sum::default(); columns]),
        |(evaluator, sums), (positions, output)| {
            for (block, out) in blocks(positions, BLOCK).zip(output.chunks_mut(BLOCK)) {
                let (mut left, mut column) =
                    ((row - block.start % row) % row, block.start % columns);
                let values: &[T] = cast_slice(evaluator.block(block));
                if let [carried] = &mut sums[..] {
                    let mut sum = *carried;
                    for (out, &value) in out.iter_mut().zip(values) {
                        (sum, left) = if left == 0 { (Sum::default(), row) } else { (sum, left) };
                        (sum, left) = (add(sum, value), left - 1);
                        *out = narrow(sum);
                    }
                    *carried = sum;
                    continue;
                }
                simd::vectorize(
                    #[inline(always)]
                    || {
                        let mut done = 0;
                        while done < values.len() {
                            if left == 0 {
                                sums.fill(Sum::default());
                                left = row;
                            }
                            let len = (columns - column).min(values.len() - done);
                            let line = out[done..][..len].iter_mut().zip(&values[done..]);
                            for ((out, &value), sum) in line.zip(&mut sums[column..]) {
                                *sum = add(*sum, value);
                                *out = narrow(*sum);
                            }
                            (done, left, column) = (done + len, left - len, 0);
                        }
                    },
                );
            }
        },
    );
}
