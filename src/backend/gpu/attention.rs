//! Launches `shaders/attention.wgsl`.

use bytemuck::{Pod, Zeroable, bytes_of};
use smallvec::SmallVec;

use super::{
    Gpu, Launch, Work,
    attention_probe::AttentionUse,
    driver::Binding,
    planner::{Operand, Operands, Piece, Planner, longest},
    stream::MATRIX_SPEEDUP,
};
use crate::{
    DType, Error, Result,
    backend::{Backend, KernelName},
    layout::Layout,
    op::{Attention, MatmulSize, View},
    shader::builtin::{
        Access, AttentionBlocks, AttentionKernel, AttentionPass, BlockKernel, BlockPass,
        BlockShape, Builtin,
    },
    storage::Storage,
};

pub(super) const MAX_FEATURES: usize = 256;
/// With no more queries to a key head, workgroups share the keys.
const FEW_ROWS: usize = 16;
const MAX_PARTS: usize = 32;
/// lavapipe 22 ends an invocation's loops silently after 65,535 steps in all.
pub(super) const MAX_SOFTWARE_STEPS: usize = 60_000;

/// Teams, lanes, rows each and keys each, from the best to the smallest.
const FOR_MANY_ROWS: [[u32; 4]; 7] = [
    [16, 8, 4, 4],
    [16, 8, 4, 2],
    [16, 8, 2, 4],
    [16, 8, 2, 2],
    [8, 16, 2, 1],
    [8, 8, 1, 1],
    [4, 8, 1, 1],
];
const FOR_FEW_ROWS: [[u32; 4]; 3] = [[4, 32, 1, 1], [4, 16, 1, 1], [4, 8, 1, 1]];

/// `Params` in `shaders/attention_common.wgsl`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Params {
    sizes: [u32; 4],
    /// Of the output, the queries, the keys, the values, the mask and the output's gradient.
    pub views: [ViewParams; 6],
    pub gradient_offsets: [u32; 2],
    pub first_group: [u32; 2],
    key_count: u32,
    features: u32,
    width: u32,
    hidden: u32,
    parts: u32,
    scale: f32,
    padding: [u32; 2],
}

impl Params {
    /// For some queries, of which the first is this token. It has no views yet.
    pub fn new(op: &Attention, shape: &[usize], first_token: usize) -> Self {
        Self {
            sizes: std::array::from_fn(|axis| shape[axis] as u32),
            key_count: op.key_count() as u32,
            features: op.queries.layout.shape[4] as u32,
            width: op.output.shape[4] as u32,
            hidden: if op.is_causal { (op.output.shape[3] - 1 - first_token) as u32 } else { 0 },
            parts: 1,
            scale: op.scale,
            ..Self::zeroed()
        }
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct ViewParams {
    strides: [u32; 4],
    inner_stride: u32,
    offset: u32,
    padding: [u32; 2],
}

impl ViewParams {
    pub fn new(operand: &Operand<'_>, offset: u32) -> Self {
        Self {
            strides: operand.strides(&[0, 1, 2, 3]),
            inner_stride: operand.stride(4),
            offset,
            padding: [0; 2],
        }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Plan {
    blocks: AttentionBlocks,
    parts: usize,
    /// If it is there, it takes the place of the others.
    on_matrix_units: Option<BlockShape>,
}

impl Plan {
    /// The queries of a workgroup.
    fn rows(self) -> usize {
        self.on_matrix_units.map_or(self.blocks.rows(), |shape| shape.own) as usize
    }

    fn cost(self, op: &Attention, tile: &[usize]) -> u64 {
        let each = op.key_count() * (op.queries.layout.shape[4] + op.output.shape[4]);
        tile.iter().fold(each as u64, |all, &size| all.saturating_mul(size as u64))
            / speedup(self.on_matrix_units.is_some())
    }
}

/// The softmax between the products keeps matrix units at about half their speed.
pub(super) fn speedup(is_on_matrix_units: bool) -> u64 {
    if is_on_matrix_units { MATRIX_SPEEDUP / 2 } else { 1 }
}

/// An operand over the box `[batch, key head, query head, token]`. The rest of it is overhang.
fn boxed<'a>(storage: &'a Storage, layout: &Layout, tokens: Option<usize>) -> Operand<'a> {
    let mut outer = layout.clone().remove_axis(4);
    if let Some(tokens) = tokens {
        (outer.shape[3], outer.strides[3]) = (tokens, 0);
    }
    Operand { overhang: overhang(layout, tokens), ..Operand::new(storage, outer) }
}

/// An operand that is given `tokens` has the keys for its own, of which every query needs all.
fn overhang(layout: &Layout, tokens: Option<usize>) -> usize {
    let first = if tokens.is_some() { 3 } else { 4 };
    (first..5).map(|axis| (layout.shape[axis] - 1) * layout.strides[axis]).sum()
}

fn inputs(op: &Attention) -> impl Iterator<Item = (&View, Option<usize>)> {
    let tokens = Some(op.output.shape[3]);
    [(&op.queries, None), (&op.keys, tokens), (&op.values, tokens)]
        .into_iter()
        .chain(op.mask.iter().map(|mask| (mask, None)))
}

impl Gpu {
    /// No choice here depends on the number of keys, so that a longer cache compiles nothing.
    pub(super) fn plan_attention(&self, op: &Attention) -> Option<Plan> {
        let limits = self.tuning.limits();
        let shape = &op.output.shape;
        let features = [op.queries.layout.shape[4], shape[4]];
        let rows = shape[2] * shape[3];
        let holds_a_query = |(view, tokens): (&View, _)| {
            overhang(&view.layout, tokens) < self.planner.max_span(view.storage.dtype.size())
        };
        if op.queries.storage.dtype == DType::F64
            || features.iter().any(|&count| count > MAX_FEATURES)
            || op.key_count().max(shape[3]) > i32::MAX as usize
            || inputs(op).count() >= limits.max_bindings as usize
            || !inputs(op).all(holds_a_query)
        {
            return None;
        }
        let quads = features.map(|count| count.div_ceil(4) as u32);
        let choices = if rows <= FEW_ROWS { &FOR_FEW_ROWS[..] } else { &FOR_MANY_ROWS };
        let mut all = choices.iter().map(|&[teams, lanes, rows_each, keys_each]| AttentionBlocks {
            teams,
            lanes,
            rows_each,
            keys_each,
            quads,
        });
        let max_rows_each = if self.tuning.has_few_registers { 2 } else { 4 };
        let blocks =
            all.find(|blocks| blocks.rows_each <= max_rows_each && blocks.fits(&limits))?;

        let workgroups = shape[0] * shape[1] * rows.div_ceil(blocks.rows() as usize);
        let room =
            self.planner.max_span(4) / (shape[0] * shape[1] * rows * 4 * (quads[1] as usize + 1));
        let wanted = if rows <= FEW_ROWS {
            (2 * self.tuning.busy_workgroups()).div_ceil(workgroups)
        } else {
            1
        };
        let parts = wanted.min(MAX_PARTS).min(room).min(limits.max_workgroups[2] as usize).max(1);
        let steps = op.key_count().div_ceil(parts * blocks.keys() as usize)
            * (blocks.keys() + quads[0] + 3) as usize;
        (self.stream.info.kind.is_gpu() || steps <= MAX_SOFTWARE_STEPS).then_some(Plan {
            blocks,
            parts,
            on_matrix_units: None,
        })
    }

    /// For when a driver has lowered the size of workgroups since the operation was accepted.
    pub(super) fn no_room_for_attention(&self) -> Error {
        let reason = "it has no room for attention's workgroups; call it again, and other kernels will serve";
        Error::Driver { device: self.stream.info.to_string(), reason: reason.into() }
    }

    /// The blocks for the matrix units, if the device has any that serve.
    pub(super) fn matrix_blocks(
        &self,
        op: &Attention,
        pass: BlockPass,
    ) -> Result<Option<BlockShape>> {
        let dtype = op.queries.storage.dtype;
        let features = op.max_features() as u32;
        // Any tiles tell which units there are.
        let tiles =
            self.tuning.cooperative_tiles(MatmulSize { batches: 1, m: 1, k: 1, n: 1 }, dtype);
        let blocks = tiles.and_then(|tiles| {
            BlockShape::on_matrix_units(tiles.staging, features, pass, &self.tuning.limits())
        });
        let Some(shape) = blocks else { return Ok(None) };
        Ok(self.trusts_attention(AttentionUse { shape, pass, dtype })?.then_some(shape))
    }

    pub(super) fn attend(&self, op: &Attention, output: &Storage) -> Result<KernelName> {
        let has_many_rows = op.output.shape[2] * op.output.shape[3] > FEW_ROWS;
        let blocks = if has_many_rows { self.matrix_blocks(op, BlockPass::Forward)? } else { None };
        self.attend_in(op, blocks, output)
    }

    pub(super) fn attend_in(
        &self,
        op: &Attention,
        on_matrix_units: Option<BlockShape>,
        output: &Storage,
    ) -> Result<KernelName> {
        let plan = self.plan_attention(op).ok_or_else(|| self.no_room_for_attention())?;
        let plan = Plan { on_matrix_units, ..plan };
        let inputs = inputs(op).map(|(view, tokens)| boxed(&view.storage, &view.layout, tokens));
        let operands: Operands =
            [boxed(output, &op.output, None)].into_iter().chain(inputs).collect();
        let [x, y, _] = self.stream.info.limits.max_workgroups.map(|count| count as usize);
        let tile = self.planner.tile(&operands, |tile| {
            let rows = tile[2] * tile[3];
            let combining = if plan.parts > 1 { rows * plan.blocks.quads[1] as usize } else { 0 };
            if rows.div_ceil(plan.rows()).max(combining.div_ceil(plan.blocks.workgroup() as usize))
                > x.min(1 << 22)
            {
                longest(tile, 2..4)
            } else if tile[0] * tile[1] > y {
                longest(tile, 0..2)
            } else {
                longest(tile, 0..4).filter(|_| plan.cost(op, tile) > self.stream.budget)
            }
        });
        Planner::split(&operands, &tile, |piece| self.attend_piece(op, &piece, plan))?;
        Ok(KernelName::Plain(on_matrix_units.map_or("attention", |_| BlockPass::Forward.name())))
    }

    fn attend_piece(&self, op: &Attention, piece: &Piece<'_, '_>, plan: Plan) -> Result<()> {
        let Plan { blocks, parts, on_matrix_units } = plan;
        let shape = piece.shape();
        let mut buffers = SmallVec::<[_; 5]>::new();
        let mut params = Params { parts: parts as u32, ..Params::new(op, shape, piece.start[3]) };
        let mut access = [Access::Elements; 4];
        let layouts = [(&op.output, None)]
            .into_iter()
            .chain(inputs(op).map(|(view, tokens)| (&view.layout, tokens)));
        let mut bytes = 0;
        for (index, (operand, (whole, tokens))) in piece.operands.iter().zip(layouts).enumerate() {
            let mut layout =
                operand.layout.clone().insert_axis(4, whole.shape[4], whole.strides[4]);
            if tokens.is_some() {
                (layout.shape[3], layout.strides[3]) = (whole.shape[3], whole.strides[3]);
            }
            let window = self.planner.window(operand);
            let full = Operand { layout, overhang: 0, ..*operand };
            params.views[index] = ViewParams::new(&full, window.offset);
            match index {
                0 => access[0] = full.store_access(4, 4),
                1..4 => {
                    access[index] = full.access(4, on_matrix_units.map_or(4, BlockShape::width))
                }
                _ => {}
            }
            buffers.extend(window.binding);
            // Each block of queries reads the keys and the values.
            let passes = tokens.map_or(1, |_| (shape[2] * shape[3]).div_ceil(plan.rows()));
            bytes += full.bytes_for_passes(passes);
        }
        let dtype = op.queries.storage.dtype;
        let mask = op.mask.as_ref().map(|mask| mask.storage.dtype);
        let heads = shape[0] * shape[1];
        let rows = shape[2] * shape[3];
        let launch = |pass, buffers: &[Binding<'_>], workgroups, work| {
            let kernel = Builtin::Attention(AttentionKernel { pass, blocks, dtype, mask, access });
            self.launch_builtin(
                kernel,
                Launch { params: bytes_of(&params), buffers, workgroups, work },
            )
        };
        let workgroups = [rows.div_ceil(plan.rows()), heads, parts];
        let work = Work { cost: plan.cost(op, shape), bytes };
        if let Some(shape) = on_matrix_units {
            let [output, queries, keys, values] = access;
            let access = [output, queries, keys, values, Access::Elements];
            let kernel = BlockKernel { pass: BlockPass::Forward, shape, dtype, mask, access };
            return self.launch_builtin(
                Builtin::BlockAttention(kernel),
                Launch { params: bytes_of(&params), buffers: &buffers, workgroups, work },
            );
        }
        if parts == 1 {
            return launch(AttentionPass::Whole, &buffers, workgroups, work);
        }

        let quads = blocks.quads[1] as usize;
        let partials = self.allocate(DType::F32, heads * rows * parts * 4 * (quads + 1))?;
        let between = self
            .planner
            .window(&Operand::new(&partials, Layout::contiguous(&[partials.len])))
            .binding;
        let (output, inputs) = buffers.split_at(1);
        launch(AttentionPass::Parts, &[between.as_slice(), inputs].concat(), workgroups, work)?;
        let workgroups = [(rows * quads).div_ceil(blocks.workgroup() as usize), heads, 1];
        launch(
            AttentionPass::Combine,
            &[output, between.as_slice()].concat(),
            workgroups,
            Work { cost: partials.len as u64, bytes: 2 * partials.bytes() },
        )
    }
}
