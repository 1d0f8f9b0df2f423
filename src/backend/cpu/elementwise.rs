//! Writes a chain's values to memory, in one pass.

use std::ops::Range;

use bytemuck::{cast_slice, cast_slice_mut};
use smallvec::SmallVec;

use super::{
    addresses::Addresses,
    blocks::{BLOCK, blocks},
    convert::{self, with_bits},
    evaluator::Evaluator,
    outputs::{self, OutputBytes},
    panel, parallel,
    program::Program,
    simd::{self, Scratch},
};
use crate::{
    DType,
    layout::{Layout, Run},
    op::Chain,
};

/// Elements in a task.
const TASK: usize = 32 * BLOCK;

struct Task<'a> {
    positions: Range<usize>,
    /// The output from the first position's element up to the next task's.
    output: &'a mut [u8],
}

pub(super) fn run(chain: &Chain, output: &mut [u8], place: &Layout) {
    let len = chain.len();
    if len <= 2 * BLOCK
        && let Some(range) = place.as_range()
    {
        let size = chain.dtype().size();
        return run_block(chain, &mut output[range.start * size..range.end * size]);
    }
    let dtype = chain.dtype();
    let size = dtype.size();
    // Two tasks would each read the panel that they share.
    let transposed = chain.inputs.iter().find(|input| panel::suits(&input.layout));
    let unit = transposed.map_or(1, |input| input.layout.shape[input.layout.rank() - 1]);
    let unit = if transposed.is_some() { panel::rows(unit) * unit } else { BLOCK };
    let mut rest = &mut output[place.offset * size..];
    let tasks =
        blocks(0..len, (len / 8).clamp(4 * BLOCK, TASK).next_multiple_of(unit)).map(|positions| {
            let bytes = match positions.end {
                end if end == len => rest.len(),
                end => (place.locate(end) - place.locate(positions.start)) * size,
            };
            let (output, later) = std::mem::take(&mut rest).split_at_mut(bytes);
            rest = later;
            Task { positions, output }
        });
    let addresses = Addresses::new(place);
    parallel::for_each(
        parallel::threads_for(len.saturating_mul(chain.steps.len()), 2 * TASK),
        tasks,
        || (Evaluator::new(chain), Scratch::default()),
        |(evaluator, scratch), Task { positions, output }| {
            let mut position = positions.start;
            let origin = place.locate(positions.start);
            if addresses.has_dense_rows() {
                for Run { offset, len, .. } in addresses.layout.runs(positions) {
                    evaluator.store(
                        position..position + len,
                        &mut output[(offset - origin) * size..][..len * size],
                    );
                    position += len;
                }
                return;
            }
            for stretch in blocks(positions, BLOCK).flat_map(|block| addresses.stretches(block)) {
                let values = scratch.room(stretch.len() * size);
                evaluator.store(position..position + stretch.len(), values);
                convert::spread(dtype, values, stretch, origin, output);
                position += stretch.len();
            }
        },
    );
}

/// A chain so short that setting up its readers and tasks would take longer than it does.
fn run_block(chain: &Chain, output: &mut [u8]) {
    let is_wide = |dtype: DType| dtype.size() == convert::wide_size(dtype);
    let mut inputs = SmallVec::<[&[u8]; 8]>::new();
    for (storage, layout) in chain.sources() {
        if let Some(range) = layout.as_range().filter(|_| is_wide(storage.dtype)) {
            let size = storage.dtype.size();
            inputs.push(&storage.host_bytes()[range.start * size..range.end * size]);
        }
    }
    if inputs.len() == chain.inputs.len() && is_wide(chain.dtype()) && chain.as_copy().is_none() {
        Program::new(chain).run(&inputs, output, |_, _, _| ());
    } else {
        Evaluator::new(chain).store(0..chain.len(), output);
    }
}

/// Writes the result and each kept step to a row-major output. An epilogue is given its root's values.
pub(super) fn run_all(chain: &Chain, root: &[u8], mut outputs: OutputBytes<'_>) {
    let len = chain.len();
    if len <= BLOCK {
        return Evaluator::new(chain).store_all(0..len, root, &mut outputs);
    }
    let root_size = root.len() / len;
    parallel::for_each(
        parallel::threads_for(len.saturating_mul(chain.steps.len()), 2 * TASK),
        outputs::chunks(outputs, len, TASK),
        || Evaluator::new(chain),
        |evaluator, (positions, mut outputs)| {
            let root = &root[positions.start * root_size..positions.end * root_size];
            evaluator.store_all(positions, root, &mut outputs);
        },
    );
}

/// Writes the result and the kept step in turn.
pub(super) fn interleave(chain: &Chain, output: &mut [u8]) {
    let (len, dtype) = (chain.len(), chain.dtype());
    let pair_size = 2 * dtype.size();
    parallel::for_each(
        parallel::threads_for(len.saturating_mul(chain.steps.len()), 2 * TASK),
        blocks(0..len, TASK).zip(output.chunks_mut(TASK * pair_size)),
        || (Evaluator::new(chain), Scratch::default()),
        |(evaluator, scratch), (positions, output)| {
            for (block, out) in blocks(positions, BLOCK).zip(output.chunks_mut(BLOCK * pair_size)) {
                let (firsts, seconds) = scratch.room(out.len()).split_at_mut(out.len() / 2);
                evaluator.store_all(block, &[], &mut [firsts, seconds]);
                with_bits!(dtype, T => simd::vectorize(
                    #[inline(always)]
                    || {
                        let values = cast_slice::<u8, T>(firsts).iter().zip(cast_slice(seconds));
                        for (pair, (&first, &second)) in cast_slice_mut::<u8, [T; 2]>(out).iter_mut().zip(values) {
                            *pair = [first, second];
                        }
                    },
                ));
            }
        },
    );
}
