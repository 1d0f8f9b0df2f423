//! Writes or adds values at indices, in the order that they come in.

use std::{collections::HashMap, ops::Range};

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use half::{bf16, f16};

use super::{
    blocks::{BLOCK, blocks},
    convert::with_bits,
    evaluator::Evaluator,
    parallel,
    simd::{self, Scratch},
};
use crate::{
    DType, Result,
    op::{Repeats, Scatter},
    storage::HostBuffer,
};

/// The least values in a task.
const TASK: usize = 32 * BLOCK;

/// Values of `[rows, indices, columns]`, on their way into `[rows, size, columns]`.
#[derive(Clone, Copy)]
struct Updates<'a> {
    op: &'a Scatter,
    indices: &'a [u32],
    size: usize,
    columns: usize,
}

pub(super) fn run(op: &Scatter, output: &mut [u8]) -> Result<()> {
    let first = op.indices.layout.offset;
    let indices = &cast_slice(op.indices.storage.host_bytes())[first..][..op.values.shape[op.axis]];
    let updates = Updates {
        op,
        indices,
        size: op.size,
        columns: op.values.shape[op.axis + 1..].iter().product(),
    };
    match op.values.dtype() {
        dtype if op.repeats != Repeats::Add => {
            with_bits!(dtype, T => updates.apply(cast_slice_mut(output), |_: T, value: T| value))
        }
        DType::F32 => updates.add(output, f64::from, |sum| sum as f32)?,
        DType::F16 => updates.add(output, f16::to_f64, f16::from_f64)?,
        DType::BF16 => updates.add(output, bf16::to_f64, bf16::from_f64)?,
        DType::F64 => updates.add(output, |x: f64| x, |sum| sum)?,
        dtype => with_bits!(dtype, T => updates.apply(cast_slice_mut(output), T::wrapping_add)),
    }
    Ok(())
}

impl Updates<'_> {
    /// Sums in f64, since many values in turn would lose their low bits.
    fn add<T: Pod + Sync>(
        self,
        output: &mut [u8],
        widen: impl Fn(T) -> f64 + Sync,
        narrow: impl Fn(f64) -> T,
    ) -> Result<()> {
        // Few updates of a long axis get sums only for the entries that they touch.
        let mut targets = Vec::new();
        let mut slots = Vec::new();
        let summed = if self.size <= 4 * self.indices.len() {
            targets.extend(0..self.size);
            self
        } else {
            let mut known = HashMap::new();
            slots.extend(self.indices.iter().map(|&index| match index as usize {
                index if index >= self.size => u32::MAX,
                index => *known.entry(index).or_insert_with(|| {
                    targets.push(index);
                    targets.len() as u32 - 1
                }),
            }));
            Updates { indices: &slots, size: targets.len().max(1), ..self }
        };
        let (output, columns): (&mut [T], _) = (cast_slice_mut(output), self.columns);
        let mut sums = HostBuffer::allocate(DType::F64, output.len() / self.size * summed.size)?;
        let sums: &mut [f64] = cast_slice_mut(sums.bytes_mut());
        // Adding this changes no value, not even a zero's sign.
        sums.fill(-0.0);
        summed.apply(sums, |sum, value| sum + widen(value));
        for (row, sums) in
            output.chunks_mut(self.size * columns).zip(sums.chunks(summed.size * columns))
        {
            for (target, sums) in targets.iter().zip(sums.chunks(columns)) {
                row[target * columns..]
                    .iter_mut()
                    .zip(sums)
                    .for_each(|(old, sum)| *old = narrow(widen(*old) + sum));
            }
        }
        Ok(())
    }

    fn apply<Target: Copy + Send, T: Pod>(
        self,
        output: &mut [Target],
        update: impl Fn(Target, T) -> Target + Sync,
    ) {
        let values = &self.op.values;
        let per_row = self.indices.len() * self.columns;
        let rows = TASK.div_ceil(per_row);
        parallel::for_each(
            parallel::threads_for(values.len(), 2 * TASK),
            blocks(0..values.len(), rows * per_row)
                .zip(output.chunks_mut(rows * self.size * self.columns)),
            || (Evaluator::new(values), Scratch::default()),
            |(evaluator, scratch), (positions, output)| {
                for block in blocks(positions.clone(), BLOCK) {
                    let values = scratch.resized::<T>(block.len());
                    evaluator.store(block.clone(), cast_slice_mut(values));
                    let within = block.start - positions.start..block.end - positions.start;
                    simd::vectorize(
                        #[inline(always)]
                        || self.apply_block(within, values, output, &update),
                    );
                }
            },
        );
    }

    #[inline(always)]
    fn apply_block<Target: Copy, T: Copy>(
        self,
        positions: Range<usize>,
        mut values: &[T],
        output: &mut [Target],
        update: &impl Fn(Target, T) -> Target,
    ) {
        let Self { indices, size, columns, .. } = self;
        let line = positions.start / columns;
        let mut column = positions.start % columns;
        let mut row = line / indices.len();
        let mut next = line % indices.len();
        while !values.is_empty() {
            let targets = &mut output[row * size * columns..][..size * columns];
            let now = &indices[next..];
            if columns == 1 {
                for (&index, &value) in now.iter().zip(values) {
                    targets
                        .get_mut(index as usize)
                        .into_iter()
                        .for_each(|target| *target = update(*target, value));
                }
                values = &values[now.len().min(values.len())..];
            } else {
                for &index in now.iter().take((column + values.len()).div_ceil(columns)) {
                    let (line, rest) = values.split_at((columns - column).min(values.len()));
                    if (index as usize) < size {
                        let targets = targets[index as usize * columns + column..].iter_mut();
                        targets
                            .zip(line)
                            .for_each(|(target, &value)| *target = update(*target, value));
                    }
                    (values, column) = (rest, 0);
                }
            }
            (row, next) = (row + 1, 0);
        }
    }
}
