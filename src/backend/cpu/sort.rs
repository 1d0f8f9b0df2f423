//! Sorts rows of i64.

use bytemuck::cast_slice_mut;

use super::{
    blocks::{BLOCK, blocks},
    evaluator::Evaluator,
    parallel,
};
use crate::{DType, Result, op::Sort, storage::HostBuffer};

/// The least items in a task.
const TASK: usize = 4 * BLOCK;

/// A longer row is itself shared among threads.
const LONG: usize = 1 << 17;

pub(super) fn run(op: &Sort, output: &mut [u8]) -> Result<()> {
    let chain = &op.chain;
    let columns = op.columns();
    let keep = op.keep;
    let rows = TASK.div_ceil(columns).min(op.rows());
    let threads = if columns >= LONG { 1 } else { parallel::threads_for(chain.len(), TASK) };
    // Rows that are kept whole are sorted where they are to stay.
    let scratch =
        |_| HostBuffer::allocate(DType::I64, if keep < columns { rows * columns } else { 0 });
    let spare = parking_lot::Mutex::new((0..threads).map(scratch).collect::<Result<Vec<_>>>()?);
    parallel::for_each(
        threads,
        blocks(0..chain.len(), rows * columns)
            .zip(cast_slice_mut::<u8, i64>(output).chunks_mut(rows * keep)),
        || (Evaluator::new(chain), spare.lock().pop().expect("there is one for each thread")),
        |(evaluator, scratch), (positions, output)| {
            if keep == columns {
                evaluator.fill(positions, cast_slice_mut(output));
                return output.chunks_mut(columns).for_each(sort);
            }
            let items = &mut scratch.bytes_mut()[..8 * positions.len()];
            evaluator.fill(positions, items);
            for (row, out) in
                cast_slice_mut::<u8, i64>(items).chunks_mut(columns).zip(output.chunks_mut(keep))
            {
                out.copy_from_slice(row.select_nth_unstable(keep).0);
                sort(out);
            }
        },
    );
    Ok(())
}

fn sort(items: &mut [i64]) {
    match items.len() {
        // Exchanges of neighbours take no branch that could be mispredicted.
        len @ ..=8 => {
            for at in (1..len).flat_map(|end| (0..end).rev()) {
                (items[at], items[at + 1]) =
                    (items[at].min(items[at + 1]), items[at].max(items[at + 1]));
            }
        }
        LONG.. => sort_on_threads(items),
        _ => items.sort_unstable(),
    }
}

/// Partitions the items into a piece for each thread. Rayon's own sort would wait for its workers, which may
/// be waiting for the caller.
fn sort_on_threads(items: &mut [i64]) {
    let threads = parallel::threads_for(items.len(), TASK);
    let levels = threads.next_power_of_two().ilog2();
    let piece = items.len().div_ceil(1 << levels);
    for half in (0..levels).rev().map(|level| piece << level) {
        let halves = items.chunks_mut(2 * half).filter(|part| part.len() > half);
        parallel::for_each(threads, halves, || (), |(), part| _ = part.select_nth_unstable(half));
    }
    parallel::for_each(threads, items.chunks_mut(piece), || (), |(), part| part.sort_unstable());
}
