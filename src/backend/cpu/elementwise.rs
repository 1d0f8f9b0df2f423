//! Writes a chain's values to memory, in one pass.

use std::ops::Range;

use super::{
    addresses::Addresses,
    convert,
    evaluator::{BLOCK, Evaluator, blocks},
    panel, parallel,
    simd::Scratch,
};
use crate::{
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
    let (len, dtype, size) = (chain.len(), chain.dtype(), chain.dtype().size());
    // Two tasks would each read the panel that they share.
    let turned = chain.inputs.iter().find(|input| panel::suits(&input.layout));
    let unit = turned.map_or(1, |input| panel::ROWS * input.layout.shape[input.layout.rank() - 1]);
    let mut rest = &mut output[place.offset * size..];
    let tasks = blocks(0..len, TASK.next_multiple_of(unit)).map(|positions| {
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
        parallel::threads_for(len.saturating_mul(chain.steps.len()), 8 * TASK),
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
