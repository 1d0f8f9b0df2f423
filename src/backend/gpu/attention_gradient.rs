//! Launches the three kernels of attention's gradient.

use bytemuck::bytes_of;

use super::{
    Bindings, Gpu, Launch, Work,
    attention::{MAX_FEATURES, MAX_SOFTWARE_STEPS, Params, ViewParams, speedup},
    planner::Operand,
};
use crate::{
    DType, Result,
    backend::{Backend, KernelName},
    layout::Layout,
    op::{Attention, AttentionGradient, Op},
    shader::builtin::{Access, BlockKernel, BlockPass, BlockShape, Builtin},
    storage::Storage,
};

/// Numbers that the first launch finds for each query.
const STATISTICS: usize = 4;

/// How many key heads there are in all the batches, and how many queries each has.
fn heads_and_rows(op: &Attention) -> [usize; 2] {
    let shape = &op.output.shape;
    [shape[0] * shape[1], shape[2] * shape[3]]
}

/// Of three products of a workgroup's own lines with some others.
fn cost(shape: BlockShape, others: usize, features: usize) -> u64 {
    (3 * u64::from(shape.own) * features as u64).saturating_mul(others as u64)
        / speedup(shape.is_cooperative())
}

impl Gpu {
    fn plain_gradient_blocks(&self, op: &Attention) -> Option<BlockShape> {
        let features = op.max_features();
        (features <= MAX_FEATURES)
            .then(|| BlockShape::in_f32(features as u32, &self.tuning.limits()))
            .flatten()
    }

    /// Every key meets every query, so each operand has to be bound whole.
    pub(super) fn can_differentiate_attention(&self, gradient: &AttentionGradient) -> bool {
        let op = &gradient.forward;
        let Some(shape) = self.plain_gradient_blocks(op) else { return false };
        let [heads, rows] = heads_and_rows(op);
        let dtype = gradient.gradient.dtype;
        let sources = Op::AttendGradient(gradient).sources();
        let fits = |len: usize, dtype: DType| len <= self.planner.max_span(dtype.size());
        let features = op.max_features();
        let steps = rows.max(op.key_count()).div_ceil(shape.others as usize)
            * (features + 2 * shape.others as usize);
        // A workgroup cannot be split, so a watchdog has to leave room for enough of them.
        let at_once = self.tuning.busy_workgroups().div_ceil(8) as u64;
        let longest = cost(shape, 2 * rows.max(op.key_count()), features);
        dtype != DType::F64
            && longest.saturating_mul(at_once) <= self.stream.budget
            && sources.len() + 2 <= self.stream.info.limits.max_bindings as usize
            && sources.iter().all(|(storage, layout)| fits(layout.span(), storage.dtype))
            && fits(gradient.len(), dtype)
            && fits(STATISTICS * heads * rows, DType::F32)
            && (self.stream.info.kind.is_gpu() || steps <= MAX_SOFTWARE_STEPS)
    }

    pub(super) fn differentiate_attention(
        &self,
        gradient: &AttentionGradient,
        output: &Storage,
    ) -> Result<KernelName> {
        let blocks = self.matrix_blocks(&gradient.forward, BlockPass::KeyGradient)?;
        self.differentiate_in(gradient, blocks, output)
    }

    pub(super) fn differentiate_in(
        &self,
        gradient: &AttentionGradient,
        on_matrix_units: Option<BlockShape>,
        output: &Storage,
    ) -> Result<KernelName> {
        let op = &gradient.forward;
        let blocks = on_matrix_units.or_else(|| self.plain_gradient_blocks(op));
        let shape = blocks.ok_or_else(|| self.no_room_for_attention())?;
        let [heads, rows] = heads_and_rows(op);
        let statistics = self.allocate(DType::F32, STATISTICS * heads * rows)?;

        let places = gradient.places();
        let whole = |storage| {
            self.planner.window(&Operand::new(storage, Layout::contiguous(&[storage.len]))).binding
        };
        let mut params = Params::new(op, &op.output.shape, 0);
        params.views[0] = ViewParams::new(&Operand::new(output, places[0].clone()), 0);
        params.gradient_offsets = [1, 2].map(|number| places[number].offset as u32);
        let is_packed = places.iter().all(|place| place.shape[4].is_multiple_of(4));
        let mut access = [if is_packed { Access::Packed } else { Access::Elements }; 5];
        let mut buffers = Bindings::from_iter(whole(output));
        let views = [Some(&op.queries), Some(&op.keys), Some(&op.values), op.mask.as_ref()];
        let inputs = views
            .into_iter()
            .map(|view| view.map(|view| Operand::new(&view.storage, view.layout.clone())));
        let inputs: Vec<_> =
            inputs.chain([Some(Operand::new(&gradient.gradient, op.output.clone()))]).collect();
        for (view, input) in params.views[1..].iter_mut().zip(&inputs) {
            if let Some(input) = input {
                let window = self.planner.window(input);
                *view = ViewParams::new(input, window.offset);
                buffers.extend(window.binding);
            }
        }
        buffers.extend(whole(&statistics));
        let [queries, keys, values, outer] = [0, 1, 2, 4]
            .map(|number| inputs[number].as_ref().expect("only the mask may be absent"));
        for (access, input) in access[1..].iter_mut().zip([queries, keys, values, outer]) {
            *access = input.access(4, shape.width());
        }

        let mask = op.mask.as_ref().map(|mask| mask.storage.dtype);
        for pass in [BlockPass::Statistics, BlockPass::QueryGradient, BlockPass::KeyGradient] {
            let is_by_keys = pass == BlockPass::KeyGradient;
            let ([own, others], held, passing) = if is_by_keys {
                ([op.key_count(), rows], [keys, values], [queries, outer])
            } else {
                ([rows, op.key_count()], [queries, outer], [keys, values])
            };
            let grid = [own.div_ceil(shape.own as usize), heads, 1 + usize::from(is_by_keys)];
            let bytes = |operands: [&Operand<'_>; 2], passes: usize| -> u64 {
                operands.iter().map(|operand| operand.bytes_for_passes(passes)).sum()
            };
            let written = match pass {
                BlockPass::Statistics => statistics.bytes() as usize,
                BlockPass::QueryGradient => places[0].len() * output.dtype.size(),
                _ => (places[1].len() + places[2].len()) * output.dtype.size(),
            };
            let features = op.max_features();
            let work = Work {
                cost: cost(shape, grid[2] * others, features),
                bytes: bytes(held, grid[2]) + bytes(passing, grid[0] * grid[2]) + written as u64,
            };
            let kernel = BlockKernel { pass, shape, dtype: output.dtype, mask, access };
            // The first pass writes only the statistics.
            let buffers = &buffers[usize::from(pass == BlockPass::Statistics)..];
            self.launch_blocks(kernel, params, buffers, grid, work)?;
        }
        Ok(KernelName::Plain(BlockPass::KeyGradient.name()))
    }

    /// In one launch, unless the grid is past the device's limits or its watchdog's budget. The cost of `work` is that
    /// of one place along x and y, and its bytes are those of them all.
    fn launch_blocks(
        &self,
        kernel: BlockKernel,
        mut params: Params,
        buffers: &[super::Binding<'_>],
        [groups, heads, sides]: [usize; 3],
        work: Work,
    ) -> Result<()> {
        let [x, y, _] = self.stream.info.limits.max_workgroups.map(|count| count as usize);
        let affordable =
            usize::try_from(self.stream.budget / work.cost.max(1)).unwrap_or(usize::MAX);
        let groups_each = groups.min(x).min(affordable).max(1);
        let heads_each = heads.min(y).min(affordable / groups_each).max(1);
        for head in (0..heads).step_by(heads_each) {
            for group in (0..groups).step_by(groups_each) {
                params.first_group = [group as u32, head as u32];
                let workgroups =
                    [groups_each.min(groups - group), heads_each.min(heads - head), sides];
                let work = Work {
                    cost: work.cost.saturating_mul((workgroups[0] * workgroups[1]) as u64),
                    bytes: if params.first_group == [0; 2] { work.bytes } else { 0 },
                };
                self.launch_builtin(
                    Builtin::BlockAttention(kernel),
                    Launch { params: bytes_of(&params), buffers, workgroups, work },
                )?;
            }
        }
        Ok(())
    }
}
