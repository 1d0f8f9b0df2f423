//! Copies what indices pick.

use bytemuck::{cast_slice, cast_slice_mut};

use super::{
    addresses::{Addresses, SHORT, Stretch},
    convert::{self, with_bits},
    evaluator::{BLOCK, blocks},
    parallel,
    reader::Reader,
};
use crate::{
    layout::{Run, coalesce},
    op::Gather,
};

/// Elements in a task.
const TASK: usize = 32 * BLOCK;

pub(super) fn run(op: &Gather, output: &mut [u8]) {
    let &Gather { ref source, ref indices, size, stride } = op;
    let (dtype, bytes) = (source.storage.dtype, source.storage.host_bytes());
    let (mut starts, mut picks) = (source.layout.clone(), indices.layout.clone());
    coalesce(&mut [&mut starts, &mut picks]);
    let last = picks.rank() - 1;
    let picks_rows = picks.strides[last] == 0 && picks.shape[last] >= SHORT;
    let addresses = Addresses::new(&starts);
    parallel::for_each(
        parallel::threads_for(picks.len(), 2 * TASK),
        blocks(0..picks.len(), TASK).zip(output.chunks_mut(TASK * dtype.size())),
        || Reader::of(Some(&indices.storage), &picks),
        |reader, (positions, output)| {
            let (first, mut done) = (positions.start, 0);
            if picks_rows {
                let all: &[u32] = cast_slice(indices.storage.host_bytes());
                for run in starts.runs(positions) {
                    if let Some(pick) =
                        Some(all[picks.locate(first + done)] as usize).filter(|&pick| pick < size)
                    {
                        let row = Stretch::Run(Run { offset: run.offset + pick * stride, ..run });
                        convert::copy(dtype, bytes, row, &mut output[done * dtype.size()..]);
                    }
                    done += run.len;
                }
                return;
            }
            for stretch in blocks(positions, BLOCK).flat_map(|block| addresses.stretches(block)) {
                let picks: &[u32] =
                    cast_slice(reader.block(first + done..first + done + stretch.len()));
                with_bits!(dtype, T => {
                    let (source, out): (&[T], &mut [T]) = (cast_slice(bytes), &mut cast_slice_mut(output)[done..]);
                    stretch.zip(out.iter_mut().zip(picks), |(out, &pick), start| {
                        *out = source[start + (pick as usize).min(size - 1) * stride];
                    })
                });
                done += stretch.len();
            }
        },
    );
}
