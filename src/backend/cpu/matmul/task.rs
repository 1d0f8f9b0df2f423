//! A thread's share of a product's output, and the epilogue that its sums go through on their way there.

use std::{borrow::Cow, cell::RefCell};

use bytemuck::{cast_slice, cast_slice_mut};
use ndarray::{ArrayViewMut2, ArrayViewMut3, ArrayViewMut4, Axis};
use smallvec::SmallVec;

use super::{real::Real, tile::ROWS};
use crate::{
    backend::cpu::{
        blocks::{BLOCK, blocks},
        evaluator::Evaluator,
        outputs::OutputBytes,
        simd::Scratch,
    },
    layout::Layout,
    op::{Chain, MatmulSize},
    storage::Storage,
};

/// The most rows in a task with an epilogue, so that its sums are still in the cache when that runs.
pub(super) fn max_fused_rows(columns: usize) -> usize {
    ((64 << 10) / columns).max(384) / ROWS * ROWS
}

/// Whether an epilogue can be seen as rows of so many columns.
pub(in crate::backend::cpu) fn has_columns(epilogue: &Chain, columns: usize) -> bool {
    with_columns(epilogue, columns).is_some()
}

fn with_columns(epilogue: &Chain, columns: usize) -> Option<Cow<'_, Chain>> {
    if epilogue.shape.last() == Some(&columns) {
        return Some(Cow::Borrowed(epilogue));
    }
    epilogue.viewed(&Layout::contiguous(&[epilogue.len() / columns, columns])).map(Cow::Owned)
}

/// How the matrices of a batch lie in a row-major output.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Batches {
    /// One below the other, from an element on.
    Stacked { offset: usize },
    /// As the groups of a convolution do.
    SideBySide,
}

/// Some batches, rows and columns.
pub(super) struct Task<'a, T> {
    /// The batch, row and column of its first element.
    pub origin: [usize; 3],
    target: Target<'a, T>,
}

enum Target<'a, T> {
    Sums(ArrayViewMut3<'a, T>),
    /// The last axis of an output is the bytes of an element.
    Fused {
        epilogue: &'a Chain,
        batch_step: [usize; 2],
        outputs: SmallVec<[ArrayViewMut4<'a, u8>; 2]>,
    },
}

/// Calls `run` with a task for the whole output.
pub(super) fn with_whole<T: Real>(
    MatmulSize { batches, m, n, .. }: MatmulSize,
    arrangement: Batches,
    epilogue: Option<&Chain>,
    outputs: &mut [Storage],
    run: impl FnOnce(Task<'_, T>),
) {
    const FITS: &str = "the output has that many elements";
    let (shape, offset, batch_step) = match arrangement {
        Batches::Stacked { offset } => ([batches, m, n], offset, [m, 0]),
        Batches::SideBySide => ([m, batches, n], 0, [0, n]),
    };
    let batch_axis = usize::from(arrangement == Batches::SideBySide);
    let Some(epilogue) = epilogue else {
        let sums = &mut cast_slice_mut(outputs[0].host_bytes_mut())[offset..][..batches * m * n];
        let mut sums = ArrayViewMut3::from_shape(shape, sums).expect(FITS);
        sums.swap_axes(0, batch_axis);
        return run(Task { origin: [0; 3], target: Target::Sums(sums) });
    };
    let columns = if arrangement == Batches::SideBySide { batches * n } else { n };
    let epilogue = &*with_columns(epilogue, columns).expect("it was accepted for fusion");
    let outputs = outputs.iter_mut().map(|output| {
        let shape = [shape[0], shape[1], shape[2], output.dtype.size()];
        let mut bytes = ArrayViewMut4::from_shape(shape, output.host_bytes_mut()).expect(FITS);
        bytes.swap_axes(0, batch_axis);
        bytes
    });
    let outputs = outputs.collect();
    run(Task { origin: [0; 3], target: Target::Fused { epilogue, batch_step, outputs } })
}

impl<'a, T: Real> Task<'a, T> {
    /// Its batches, rows and columns.
    fn shape(&self) -> [usize; 3] {
        let shape = match &self.target {
            Target::Sums(sums) => sums.shape(),
            Target::Fused { outputs, .. } => outputs[0].shape(),
        };
        [shape[0], shape[1], shape[2]]
    }

    /// Into tasks of at most so many batches, rows and columns.
    pub fn divided(self, [batches, rows, columns]: [usize; 3]) -> impl Iterator<Item = Self> {
        self.split(0, move |_| batches)
            .flat_map(move |task| task.split(1, move |_| rows))
            .flat_map(move |task| task.split(2, move |_| columns))
    }

    /// Along one axis, into parts whose lengths are given by where they start.
    pub fn split(self, axis: usize, len: impl Fn(usize) -> usize) -> impl Iterator<Item = Self> {
        let mut rest = Some(self);
        std::iter::from_fn(move || {
            let task = rest.take()?;
            let len = len(task.origin[axis]);
            if task.shape()[axis] <= len {
                return Some(task);
            }
            let (first, later) = task.target.split_at(Axis(axis), len);
            let mut origin = task.origin;
            origin[axis] += len;
            rest = Some(Self { origin, target: later });
            Some(Self { origin: task.origin, target: first })
        })
    }

    /// Has `multiply` write the sums of each batch, whose number it is given.
    pub fn fill(self, mut multiply: impl FnMut(usize, ArrayViewMut2<'_, T>)) {
        thread_local!(static SUMS: RefCell<Scratch> = RefCell::default());
        let [first_batch, row, column] = self.origin;
        let [batches, rows, columns] = self.shape();
        let (epilogue, [row_step, column_step], mut outputs) = match self.target {
            Target::Sums(mut sums) => {
                for (batch, sums) in (first_batch..).zip(sums.outer_iter_mut()) {
                    multiply(batch, sums);
                }
                return;
            }
            Target::Fused { epilogue, batch_step, outputs } => (epilogue, batch_step, outputs),
        };
        // Batches that lie side by side have a task each.
        let epilogue = some_columns(epilogue, column + first_batch * column_step, columns);
        let mut evaluator = Evaluator::new(&epilogue);
        let mut buffers: SmallVec<[Scratch; 2]> =
            outputs.iter().map(|_| Scratch::default()).collect();
        let mut scratch = SUMS.take();
        let sums = scratch.resized::<T>(rows * columns);
        for batch in 0..batches {
            let view = ArrayViewMut2::from_shape([rows, columns], &mut *sums);
            multiply(first_batch + batch, view.expect("it has that many elements"));
            let first_row = row + (first_batch + batch) * row_step;
            let first = first_row * columns;
            let whole_rows =
                outputs.iter_mut().map(|output| output.index_axis_mut(Axis(0), batch).into_slice());
            if let Some(mut whole_rows) = whole_rows.collect::<Option<OutputBytes<'_>>>() {
                evaluator.store_all(first..first + sums.len(), cast_slice(sums), &mut whole_rows);
                continue;
            }
            for band in blocks(0..rows, (BLOCK / columns).max(1)) {
                let part = band.start * columns..band.end * columns;
                let mut values: OutputBytes<'_> = (buffers.iter_mut().zip(&outputs))
                    .map(|(buffer, output)| buffer.resized(part.len() * output.shape()[3]))
                    .collect();
                evaluator.store_all(
                    first + part.start..first + part.end,
                    cast_slice(&sums[part]),
                    &mut values,
                );
                for (output, values) in outputs.iter_mut().zip(values) {
                    let mut matrix = output.index_axis_mut(Axis(0), batch);
                    for (row, values) in band.clone().zip(values.chunks(values.len() / band.len()))
                    {
                        let out = matrix.index_axis_mut(Axis(0), row).into_slice();
                        out.expect("a row is dense").copy_from_slice(values);
                    }
                }
            }
        }
        SUMS.set(scratch);
    }
}

impl<T> Target<'_, T> {
    fn split_at(self, axis: Axis, len: usize) -> (Self, Self) {
        match self {
            Self::Sums(sums) => {
                let (first, later) = sums.split_at(axis, len);
                (Self::Sums(first), Self::Sums(later))
            }
            Self::Fused { epilogue, batch_step, outputs } => {
                let (first, later) = outputs.into_iter().map(|all| all.split_at(axis, len)).unzip();
                let target = |outputs| Self::Fused { epilogue, batch_step, outputs };
                (target(first), target(later))
            }
        }
    }
}

/// The epilogue of `len` columns of each row.
fn some_columns(epilogue: &Chain, first: usize, len: usize) -> Chain {
    let mut part = epilogue.clone();
    let last = part.shape.len() - 1;
    part.shape[last] = len;
    for input in &mut part.inputs {
        input.layout = input.layout.clone().slice(last, first..first + len);
    }
    part
}
