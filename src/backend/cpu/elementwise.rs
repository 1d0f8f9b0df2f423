//! Writes a chain's values to memory, in one pass.

use std::ops::Range;

use super::{
    addresses::Addresses,
    convert,
    evaluator::{BLOCK, Evaluator, blocks},
    panel, parallel,
    program::Program,
    reader::Reader,
    simd::Scratch,
};
use crate::{
    layout::{Layout, Run},
    op::{Chain, Fork},
};

/// Elements in a task.
const TASK: usize = 32 * BLOCK;

struct Task<'a> {
    positions: Range<usize>,
    /// The output from the first position's element up to the next task's.
    output: &'a mut [u8],
}

pub(super) fn run(chain: &Chain, output: &mut [u8], place: &Layout) {
    let (len, dtype, size) = (chain.len(), chain.dtype(), chain.dtype().size());
    // Two tasks would each read the panel that they share.
    let turned = chain.inputs.iter().find(|input| panel::suits(&input.layout));
    let unit = turned.map_or(1, |input| input.layout.shape[input.layout.rank() - 1]);
    let unit = if turned.is_some() { panel::rows(unit) * unit } else { BLOCK };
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
            let (mut position, origin) = (positions.start, place.locate(positions.start));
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
                let values = scratch.resized(stretch.len() * size);
                evaluator.store(position..position + stretch.len(), values);
                convert::spread(dtype, values, stretch, origin, output);
                position += stretch.len();
            }
        },
    );
}

pub(super) fn fork(Fork { chain, branches }: &Fork, output: &mut [u8]) {
    let steps: Vec<_> = branches.iter().map(|branch| branch.step).collect();
    let dtypes: Vec<_> = steps.iter().map(|&step| chain.steps[step].dtype).collect();
    let mut storages: Vec<_> = branches.iter().map(|branch| branch.output.lock()).collect();
    let mut parts: Vec<_> = (storages.iter_mut().zip(&dtypes))
        .map(|(storage, dtype)| storage.host_bytes_mut().chunks_mut(TASK * dtype.size()))
        .collect();
    let (dtype, wide) = (chain.dtype(), convert::wide_size(chain.dtype()));
    let tasks = blocks(0..chain.len(), TASK)
        .zip(output.chunks_mut(TASK * dtype.size()))
        .map(|task| (task, parts.iter_mut().flat_map(Iterator::next).collect::<Vec<_>>()));
    parallel::for_each(
        parallel::threads_for(chain.len().saturating_mul(chain.steps.len()), 2 * TASK),
        tasks,
        || {
            (
                Program::keeping(chain, &steps),
                Vec::from_iter(chain.inputs.iter().map(Reader::new)),
                Scratch::default(),
            )
        },
        |(program, readers, scratch), ((positions, output), mut beside)| {
            for block in blocks(positions.clone(), BLOCK) {
                let (done, values) =
                    (block.start - positions.start, scratch.resized(block.len() * wide));
                program.run_and_keep(readers, block.clone(), values, |branch, strip, values| {
                    let size = dtypes[branch].size();
                    let out =
                        &mut beside[branch][(done + strip.start) * size..(done + strip.end) * size];
                    convert::narrow(dtypes[branch], values, out);
                });
                convert::narrow(
                    dtype,
                    values,
                    &mut output[done * dtype.size()..][..block.len() * dtype.size()],
                );
            }
        },
    );
}
