//! Running sums along rows that one workgroup each can take.

use super::{Gpu, LIGHT_CHAIN, Operand, StridedLaunch};
use crate::{
    Result,
    backend::{KernelName, gpu::teams::Teams},
    layout::with_last,
    op::{Op, Scan},
    shader::builtin::KernelKind,
    storage::Storage,
};

/// The values that a lane holds in a round.
const HELD: usize = 16;

/// Where there are rows enough to fill the device, a team takes this many rounds.
const ROUNDS: usize = 16;

/// Workgroup memory for each invocation.
const SHARED_BYTES: usize = 8;

impl Gpu {
    pub(in crate::backend::gpu) fn scan_chunk(&self, rows: usize) -> usize {
        let rounds = if rows >= self.tuning.busy_workgroups() { ROUNDS } else { 1 };
        let wanted = rounds * HELD * Teams::max_lanes(&self.tuning.limits(), SHARED_BYTES);
        wanted.min(1 << self.planner.max_span(8).ilog2())
    }

    pub(in crate::backend::gpu) fn can_scan(&self, op: &Scan) -> bool {
        let sources =
            Op::Scan(op).sources().into_iter().map(|(source, layout)| (source.dtype, layout));
        let mut all = sources.chain([(op.chain.dtype(), &op.place)]);
        all.all(|(dtype, layout)| self.holds_line(dtype, layout, op.axis))
    }

    pub(in crate::backend::gpu) fn scan(&self, op: &Scan, output: &Storage) -> Result<KernelName> {
        let mut chain = op.chain.clone();
        let limits = self.tuning.limits();
        let order = with_last(chain.shape.len(), op.axis);
        chain.permute(&order);
        let mut place = op.place.select_axes(order.iter().copied());
        let keys = op
            .keys
            .as_ref()
            .map(|keys| Operand::new(&keys.storage, keys.layout.select_axes(order)));
        if keys.is_none() {
            chain.coalesce_leading(&mut place, 1);
        }
        let last = place.rank() - 1;
        let columns = place.shape[last];
        let is_interleaved = place.strides[last] > 1;
        let held = if columns <= 8 || chain.instructions() > LIGHT_CHAIN { 8 } else { HELD };
        let kind = |packs| KernelKind::Scan { packs, has_keys: op.keys.is_some() };
        let mut strided =
            StridedLaunch::new(self, &chain, Operand::new(output, place), kind(1), Some(last));
        strided.kind = kind((held / strided.width) as u32);
        // Along any axis but the innermost, it is neighbouring rows that read neighbouring memory.
        let most =
            Teams::max_lanes(&limits, SHARED_BYTES).div_ceil(if is_interleaved { 8 } else { 1 });
        let lanes = columns.div_ceil(held).next_power_of_two().min(most);
        strided.teams = Teams { lanes, is_interleaved, ..Teams::single(&limits) };
        strided.operands.extend(keys);
        self.launch_strided(&strided)
    }
}
