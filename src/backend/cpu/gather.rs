//! Copies what indices pick.

use bytemuck::{cast_slice, cast_slice_mut};

use super::{
    addresses::{Addresses, Stretch},
    blocks::{BLOCK, blocks},
    convert::{self, with_bits},
    parallel,
    reader::Reader,
};
use crate::{
    layout::{Run, coalesce},
    op::Gather,
};

/// Elements in a task.
const TASK: usize = 32 * BLOCK;

/// A row of this many is worth finding by itself.
const LONG_ROW: usize = 64;

pub(super) fn run(op: &Gather, output: &mut [u8]) {
    let &Gather { ref source, ref indices, size, stride } = op;
    let dtype = source.storage.dtype;
    let bytes = source.storage.host_bytes();
    let mut starts = source.layout.clone();
    let mut picks = indices.layout.clone();
    coalesce(&mut [&mut starts, &mut picks]);
    let last = picks.rank() - 1;
    let picks_rows = picks.strides[last] == 0 && picks.shape[last] >= LONG_ROW;
    let picks_short_rows =
        picks.strides[..] == [1, 0] && starts.strides[..] == [0, 1] && !picks_rows;
    let task = if picks_short_rows { TASK.next_multiple_of(picks.shape[1]) } else { TASK };
    let addresses = Addresses::new(&starts);
    parallel::for_each(
        parallel::threads_for(picks.len(), 2 * TASK),
        blocks(0..picks.len(), task).zip(output.chunks_mut(task * dtype.size())),
        || Reader::of(Some(&indices.storage), &picks),
        |reader, (positions, output)| {
            let first = positions.start;
            let mut done = 0;
            let all: &[u32] = cast_slice(indices.storage.host_bytes());
            if picks_short_rows {
                let [row, step] = [picks.shape[1], stride].map(|len| len * dtype.size());
                let starts = all[picks.locate(first)..]
                    .iter()
                    .map(|&pick| (pick as usize).min(size - 1) * step);
                return copy_short_rows(
                    &bytes[source.layout.offset * dtype.size()..],
                    starts,
                    row,
                    output,
                );
            }
            if picks_rows {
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
                    match stretch {
                        Stretch::Run(Run { offset, stride: 0, .. }) if stride == 1 => {
                            look_up(&source[offset..][..size], picks, out)
                        }
                        Stretch::Rows { first: Run { offset, stride: 0, len }, step, .. } if stride == 1 => {
                            for (row, (picks, out)) in picks.chunks(len).zip(out.chunks_mut(len)).enumerate() {
                                look_up(&source[offset + row * step..][..size], picks, out);
                            }
                        }
                        _ => stretch.zip(out.iter_mut().zip(picks), |(out, &pick), start| {
                            *out = source[start + (pick as usize).min(size - 1) * stride];
                        }),
                    }
                });
                done += stretch.len();
            }
        },
    );
}

#[inline(always)]
fn look_up<T: Copy>(table: &[T], picks: &[u32], out: &mut [T]) {
    for (out, &pick) in out.iter_mut().zip(picks) {
        if let Some(&value) = table.get(pick as usize) {
            *out = value;
        }
    }
}

/// Copies rows of `len` bytes. One of a fixed length needs no call, and the next row overwrites its excess.
fn copy_short_rows(source: &[u8], starts: impl Iterator<Item = usize>, len: usize, out: &mut [u8]) {
    fn in_moves_of<const N: usize>(
        source: &[u8],
        starts: impl Iterator<Item = usize>,
        len: usize,
        out: &mut [u8],
    ) {
        for (at, start) in (0..out.len()).step_by(len).zip(starts) {
            match (out[at..].first_chunk_mut::<N>(), source[start..].first_chunk::<N>()) {
                (Some(out), Some(row)) if len <= N => *out = *row,
                _ => out[at..][..len].copy_from_slice(&source[start..][..len]),
            }
        }
    }
    match len {
        ..=8 => in_moves_of::<8>(source, starts, len, out),
        9..=16 => in_moves_of::<16>(source, starts, len, out),
        _ => in_moves_of::<32>(source, starts, len, out),
    }
}
