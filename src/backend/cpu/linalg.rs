//! Factorisations, by `faer`. Threads share out a batch, or else each large matrix.

use anygpu_routines::linalg::{Matrices, Number, OutOfMemory, Task};
use parking_lot::Mutex;

use super::{outputs, parallel};
use crate::{
    DType, Error, Result,
    op::{Linalg, Method, NO_FAILURE, Routine, View},
    platform::{memory, threads},
    storage::Storage,
};

/// The least multiplications in a task.
const TASK: usize = 1 << 16;

/// What starting on a matrix costs, in multiplications.
const MATRIX_COST: usize = 256;

/// The least multiplications for each of the threads that share one matrix.
const SHARE: usize = 1 << 23;

/// A tall matrix's singular values are found sooner from its `R`.
pub(super) fn supports(op: &Linalg) -> bool {
    let [rows, columns] = op.matrix();
    match op.method {
        Method::Whole(Routine::Svd { .. }) => rows <= (2 * columns).max(32),
        Method::Whole(_) => true,
        Method::Reflections => false,
    }
}

pub(super) fn run(op: &Linalg, outputs: &mut [Storage]) -> Result<()> {
    let Method::Whole(routine) = op.method else { unreachable!("it is not supported") };
    let number = match op.number {
        DType::F32 => Number::F32,
        DType::F64 => Number::F64,
        DType::C64 => Number::C64,
        _ => Number::C128,
    };
    let inputs = &Vec::from_iter(op.inputs().map(|view| matrices(view, op.parts())));
    let (results, status) =
        outputs.split_at_mut(outputs.len() - usize::from(op.method.has_status()));

    let (batch, cost) = (op.batch(), op.multiplications().saturating_add(MATRIX_COST));
    let threads = parallel::threads_for(cost.saturating_mul(batch), TASK);
    let (threads, sharing) =
        if batch >= threads { (threads, 1) } else { (1, parallel::threads_for(cost, SHARE)) };
    let each = if threads == 1 { batch } else { TASK.div_ceil(cost).max(batch / (16 * threads)) };
    let outcome = Mutex::new(Ok(NO_FAILURE));
    parallel::for_each(
        threads,
        outputs::chunks(outputs::bytes_of(results), batch, each),
        || (),
        |(), (matrices, outputs)| {
            let outputs = outputs.into_vec();
            let own = threads::with_private_pool(sharing, |threads| {
                Task { routine, number, inputs, matrices, outputs, threads }.run()
            });
            let mut outcome = outcome.lock();
            match (own, &mut *outcome) {
                (Ok(Some(failure)), Ok(first)) => {
                    *first = (*first).min(failure.min(NO_FAILURE as usize - 1) as u32)
                }
                (Err(error), _) => *outcome = Err(error),
                _ => {}
            }
        },
    );
    let first_failure = outcome.into_inner().map_err(|OutOfMemory { bytes }| {
        Error::out_of_memory(
            "the host",
            bytes as u64,
            memory::TOTAL_BYTES.unwrap_or(isize::MAX as u64),
        )
    })?;
    if let [status] = status {
        status.host_bytes_mut().copy_from_slice(&first_failure.to_ne_bytes());
    }
    Ok(())
}

fn matrices(View { storage, layout }: &View, parts: usize) -> Matrices<'_> {
    Matrices {
        bytes: storage.host_bytes(),
        offset: layout.offset / parts,
        rows: layout.shape[1],
        columns: layout.shape[2],
        strides: [0, 1, 2].map(|axis| layout.strides[axis] / parts),
    }
}
