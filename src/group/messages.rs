//! Packs small tensors into large messages, and cuts large ones, since MPI counts in 32 bits.

use super::{ReduceOp, link::Link};
use crate::{DType, Device, Result, Tensor, storage::HostBuffer};

/// Large enough that latency does not count, and small enough to need little more memory.
const MESSAGE_BYTES: usize = 16 << 20;

/// Lets `exchange` change all the buffers' bytes, a message at a time. It may add padding.
fn in_messages(buffers: &mut [&mut HostBuffer], mut exchange: impl FnMut(&mut Vec<u8>)) {
    let mut pieces = buffers
        .iter_mut()
        .flat_map(|buffer| buffer.bytes_mut().chunks_mut(MESSAGE_BYTES))
        .peekable();
    let mut message = Vec::new();
    while pieces.peek().is_some() {
        let mut packed = Vec::new();
        message.clear();
        while let Some(piece) = pieces.next_if(|piece| message.len() + piece.len() <= MESSAGE_BYTES)
        {
            let start = message.len();
            message.extend_from_slice(piece);
            packed.push((start, piece));
        }
        exchange(&mut message);
        for (start, piece) in packed {
            piece.copy_from_slice(&message[start..][..piece.len()]);
        }
    }
}

pub(super) fn broadcast(link: &dyn Link, mut buffers: Vec<&mut HostBuffer>, root: usize) {
    in_messages(&mut buffers, |message| link.broadcast(message, root));
}

/// Each rank combines one share of a message, and tells the others. Unlike MPI's own reductions, that
/// serves every dtype and adds in a fixed order, for the same traffic.
pub(super) fn all_reduce(
    link: &dyn Link,
    mut buffers: Vec<&mut HostBuffer>,
    op: ReduceOp,
) -> Result<()> {
    let mut outcome = Ok(());
    let mut shares = Vec::new();
    buffers.sort_by_key(|buffer| buffer.dtype().name());
    for alike in buffers.chunk_by_mut(|a, b| a.dtype() == b.dtype()) {
        let dtype = alike[0].dtype();
        in_messages(alike, |message| {
            message.resize(message.len().next_multiple_of(link.size() * dtype.size()), 0);
            shares.resize(message.len(), 0);
            link.all_to_all(message, &mut shares);
            match combine(&shares, dtype, link.size(), op) {
                Ok(own) => link.all_gather(own.bytes(), message),
                // The others wait for a share, and learn afterwards that it was wrong.
                Err(error) => {
                    outcome = Err(error);
                    link.all_gather(&shares[..shares.len() / link.size()], message);
                }
            }
        });
    }
    outcome
}

fn combine(shares: &[u8], dtype: DType, ranks: usize, op: ReduceOp) -> Result<HostBuffer> {
    let values = HostBuffer::from_bytes(dtype, shares)?;
    let shape = [ranks, values.len() / ranks];
    op.apply(&Tensor::from_host(values, &shape, &Device::cpu())?)?.cast(dtype).to_host()
}

pub(super) fn all_gather(link: &dyn Link, own: &[u8], all: &mut [u8]) {
    let piece_bytes = MESSAGE_BYTES.div_ceil(link.size());
    let mut message = Vec::new();
    for (number, piece) in own.chunks(piece_bytes).enumerate() {
        message.resize(piece.len() * link.size(), 0);
        link.all_gather(piece, &mut message);
        for (row, received) in all.chunks_mut(own.len()).zip(message.chunks(piece.len())) {
            row[number * piece_bytes..][..piece.len()].copy_from_slice(received);
        }
    }
}
