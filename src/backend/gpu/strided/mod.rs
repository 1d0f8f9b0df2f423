//! Launches the kernels that take in a chain, which are built on `shaders/strided.wgsl`.

mod elementwise;
mod indexed;
mod normalize;
mod reduce;
mod scan;

use bytemuck::{Pod, Zeroable, bytes_of};
use smallvec::SmallVec;

use super::{
    Bindings, Gpu, Launch, Work,
    planner::{Operand, Operands, Piece, Planner, longest, surplus_axis},
    stream::relative_cost,
    teams::{MAX_STEPS, TeamParams, Teams},
};
use crate::{
    DType, Result,
    backend::KernelName,
    layout::{Dims, Layout},
    op::{Action, Chain, Class},
    shader::{
        Doubles,
        builtin::{Access, Builtin, Formula, KernelKind, RowPass, StridedKernel},
    },
    storage::Storage,
};

/// What an element's trip through memory costs, in multiplications of a matmul.
const MEMORY_COST: usize = 32;

/// A chain of more instructions is not copied for several packs: it is bound by arithmetic anyway.
const LIGHT_CHAIN: usize = 128;

/// The start of `Params` in `shaders/strided.wgsl`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Header {
    rows: [u32; 4],
    teams: TeamParams,
    columns: u32,
    items: u32,
    axis_start: u32,
    axis_len: u32,
    zero: u32,
    epsilon: f32,
    padding: [u32; 2],
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct ViewParams {
    row_strides: [u32; 4],
    column_stride: u32,
    offset: u32,
    padding: [u32; 2],
}

/// How a kernel crosses its box of indices, whose last axis is the columns.
struct StridedLaunch<'a> {
    chain: &'a Chain,
    /// As [`Formula::middle`].
    middle: Option<usize>,
    kind: KernelKind,
    /// The output, the chain's inputs, its kept steps, and any buffer of the kernel's own.
    operands: Operands<'a>,
    /// The kernel's own axis, which is not simply divided among teams.
    axis: Option<usize>,
    width: usize,
    teams: Teams,
    epsilon: f32,
}

impl<'a> StridedLaunch<'a> {
    /// Of a chain that keeps no steps, and has no epilogue.
    fn new(
        gpu: &Gpu,
        chain: &'a Chain,
        output: Operand<'a>,
        kind: KernelKind,
        axis: Option<usize>,
    ) -> Self {
        Self::fused(gpu, chain, kind.combines().then(|| chain.last()), output, &[], kind, axis)
    }

    /// The kept steps lie as the output does.
    #[inline]
    fn fused(
        gpu: &Gpu,
        chain: &'a Chain,
        middle: Option<usize>,
        output: Operand<'a>,
        kept: &'a [Storage],
        kind: KernelKind,
        axis: Option<usize>,
    ) -> Self {
        let mut operands = Operands::with_capacity(2 + chain.inputs.len() + kept.len());
        operands.push(output);
        operands.extend(chain.inputs.iter().map(Operand::of_input));
        for storage in kept {
            operands.push(Operand::new(storage, operands[0].layout.clone()));
        }
        let teams = Teams::single(&gpu.tuning.limits());
        let mut strided =
            Self { chain, middle, kind, operands, axis, width: 4, teams, epsilon: 0.0 };
        if strided.gains_from_wide_packs() {
            strided.width = 8;
        }
        strided
    }

    /// Whether packs of eight fill the loads of some 16-bit operand, and cost no other its vector loads.
    fn gains_from_wide_packs(&self) -> bool {
        // The width orders a team's sums, so an epilogue has no say in it.
        let deciding = match self.middle {
            Some(_) => 1..1 + self.inputs_before_epilogue(),
            None => 0..self.operands.len(),
        };
        let access = |index: usize, width| self.access(index, &self.operands[index], width);
        let gains = |index: usize| {
            self.operands[index].element_bytes() == 2
                && matches!(access(index, 8), Access::Packed | Access::Shifted)
        };
        deciding.clone().any(gains)
            && deciding.into_iter().all(|index| access(index, 8) == access(index, 4))
    }

    fn inputs_before_epilogue(&self) -> usize {
        let steps = &self.chain.steps[..=self.middle.unwrap_or(self.chain.last())];
        steps.iter().filter(|step| matches!(step.action, Action::Input(_))).count()
    }

    fn last(&self) -> usize {
        self.chain.shape.len() - 1
    }

    fn access(&self, index: usize, operand: &Operand<'_>, width: usize) -> Access {
        match (index, self.kind, self.axis) {
            (0, KernelKind::Transpose, Some(axis)) => operand.store_access(axis, width),
            (0, ..) => operand.store_access(self.last(), width),
            _ if index > self.chain.inputs.len() => operand.store_access(self.last(), width),
            (_, KernelKind::Transpose, _) => operand.access(self.last(), width),
            _ => operand.row_access(self.last(), width),
        }
    }

    /// The other axes that rows lie along.
    fn row_axes(&self) -> impl DoubleEndedIterator<Item = usize> + Clone {
        (0..self.last()).filter(|&axis| Some(axis) != self.axis)
    }

    /// The axis that is the row's x, whatever its size.
    fn first_row_axis(&self) -> Option<usize> {
        self.axis.filter(|&axis| axis < self.last())
    }

    /// How many teams a piece needs.
    fn items(&self, shape: &[usize]) -> usize {
        let packs = shape[self.last()].div_ceil(self.width);
        let per_row = match (self.kind, self.axis) {
            (KernelKind::Transpose, Some(axis)) => {
                packs * shape[axis].div_ceil(self.width * self.teams.lanes)
            }
            (_, Some(axis)) if axis == self.last() => 1,
            _ => packs,
        };
        self.row_axes().map(|axis| shape[axis]).product::<usize>().saturating_mul(per_row)
    }

    /// The loads that a team makes of each input, along the kernel's own axis.
    fn loads(&self, shape: &[usize]) -> usize {
        match self.axis {
            Some(axis) if axis == self.last() => shape[axis].div_ceil(self.width),
            axis => axis.map_or(1, |axis| shape[axis]),
        }
    }

    /// How many values of the chain a piece computes.
    fn values(&self, shape: &[usize]) -> usize {
        let picked =
            self.axis.filter(|_| matches!(self.kind, KernelKind::Gather | KernelKind::Scatter));
        (0..shape.len()).filter(|&axis| Some(axis) != picked).map(|axis| shape[axis]).product()
    }

    fn cost(&self, shape: &[usize]) -> u64 {
        let each =
            self.chain.steps.iter().map(|step| relative_cost(step.dtype) * step.instructions());
        (self.values(shape) as u64).saturating_mul((MEMORY_COST + each.sum::<usize>()) as u64)
    }

    fn bytes_moved(&self, piece: &Piece<'_, '_>, kind: KernelKind) -> u64 {
        let values = self.values(piece.shape());
        let output = &piece.operands[0];
        let inputs = &piece.operands[1..];
        let (first, later) = inputs.split_at(self.inputs_before_epilogue());
        let read = |operands: &[Operand<'_>], values: usize| -> u64 {
            operands.iter().map(|operand| operand.bytes_for(values as u64)).sum()
        };
        let first = read(first, values);
        let results = output.layout.distinct();
        let results = if kind == KernelKind::Scatter { values } else { results };
        let written = (results * output.element_bytes()) as u64;
        match kind {
            KernelKind::Reduce { accumulate, .. } => {
                let passes = self.teams.parts * (1 + usize::from(accumulate));
                first + read(later, results) + written * passes as u64
            }
            KernelKind::Normalize { pass: RowPass::SummarizeParts, .. } => first,
            KernelKind::Normalize { pass: RowPass::ReadTwice, .. } => {
                2 * first + read(later, values) + written
            }
            KernelKind::Interleave => first + 2 * written,
            _ => first + read(later, values) + written,
        }
    }
}

impl Gpu {
    /// The sizes of the pieces that a launch is cut into.
    fn tile(&self, strided: &StridedLaunch<'_>) -> Dims {
        // A row that is normalised or scanned has to be seen whole.
        let whole = strided.axis.filter(|_| {
            matches!(strided.kind, KernelKind::Normalize { .. } | KernelKind::Scan { .. })
        });
        let own = strided.axis.filter(|_| whole.is_none());
        let is_reduction = matches!(strided.kind, KernelKind::Reduce { .. });
        let max_workgroups = (self.stream.info.limits.max_workgroups[0] as usize).min(1 << 22);
        let too_long = |tile: &[usize]| {
            let divided =
                (0..tile.len()).filter(|&axis| Some(axis) != strided.axis && tile[axis] > 1);
            let room = 4 - usize::from(strided.first_row_axis().is_some());
            if own.is_some_and(|axis| tile[axis] > 1 << 31)
                || (is_reduction && strided.teams.share(strided.loads(tile)) > MAX_STEPS)
            {
                own
            } else if let Some(axis) = surplus_axis(tile, strided.row_axes(), room) {
                Some(axis)
            } else if strided.teams.workgroups(strided.items(tile)) > max_workgroups
                || strided.cost(tile) > self.stream.budget
            {
                longest(tile, divided).or(own)
            } else {
                None
            }
        };
        Planner { whole, ..self.planner }.tile(&strided.operands, too_long)
    }

    /// Whether a window holds the elements along one axis.
    fn holds_line(&self, dtype: DType, layout: &Layout, axis: usize) -> bool {
        (layout.shape[axis] - 1) * layout.strides[axis] < self.planner.max_span(dtype.size())
    }

    fn launch_strided(&self, strided: &StridedLaunch<'_>) -> Result<KernelName> {
        // A copy or a fill only moves bits.
        if strided.chain.steps.len() > 1 || strided.middle.is_some() {
            self.check_doubles(strided.chain)?;
        }
        Planner::split(&strided.operands, &self.tile(strided), |piece| {
            self.launch_piece(strided, &piece)
        })?;
        Ok(KernelName::Plain(strided.kind.name()))
    }

    fn launch_piece(&self, strided: &StridedLaunch<'_>, piece: &Piece<'_, '_>) -> Result<()> {
        let shape = piece.shape();
        let first_axis = strided.first_row_axis();
        let others = strided.row_axes().rev().filter(|&axis| shape[axis] > 1);
        let row_axes: Dims = first_axis.into_iter().chain(others).collect();
        let axis_start = strided.axis.map_or(0, |axis| piece.start[axis]);
        let mut kind = strided.kind;
        if let KernelKind::Reduce { accumulate, .. } = &mut kind {
            *accumulate = axis_start > 0;
        }
        let access = |index: usize| strided.access(index, &piece.operands[index], strided.width);
        let others = (1..piece.operands.len()).map(access);
        let has_lanes = strided.teams.lanes > 1 && kind.combines();
        // Not every device can shuffle an f64.
        let has_doubles =
            strided.middle.is_some_and(|step| strided.chain.steps[step].dtype == DType::F64);
        let can_shuffle = has_lanes && !has_doubles && !matches!(kind, KernelKind::Scan { .. });
        let shuffle_bits = if can_shuffle { self.shuffle_bits()? } else { None };
        let mut formula = Formula::new(strided.chain, strided.middle, strided.width, others);
        if kind == KernelKind::Interleave {
            formula.interleaved = Some(strided.chain.kept[0]);
        }
        let kernel = StridedKernel {
            kind,
            formula,
            output: access(0),
            row_axes: row_axes.len() as u32,
            workgroup: strided.teams.workgroup as u32,
            has_lanes,
            shuffle_bits: shuffle_bits.filter(|&bits| 1 << bits <= strided.teams.workgroup),
        };
        let header = Header {
            rows: std::array::from_fn(|i| {
                let axis = row_axes.get(i).filter(|&&axis| Some(axis) != first_axis);
                axis.map_or(1, |&axis| shape[axis] as u32)
            }),
            teams: strided.teams.params(),
            columns: shape[strided.last()] as u32,
            items: strided.items(shape) as u32,
            axis_start: axis_start.min(u32::MAX as usize) as u32,
            axis_len: strided.axis.map_or(0, |axis| shape[axis] as u32),
            zero: 0,
            epsilon: strided.epsilon,
            padding: [0; 2],
        };
        let mut params = SmallVec::<[u8; 512]>::from_slice(bytes_of(&header));
        let mut buffers = Bindings::new();
        for operand in piece.operands {
            let window = self.planner.window(operand);
            params.extend_from_slice(bytes_of(&ViewParams {
                row_strides: operand.strides(&row_axes),
                column_stride: operand.stride(strided.last()),
                offset: window.offset,
                padding: [0; 2],
            }));
            if let Some(binding) = window.binding {
                buffers.push(binding);
            }
        }
        params.extend_from_slice(&kernel.formula.scalar_bytes(&strided.chain.scalars));
        let workgroups = [strided.teams.workgroups(strided.items(shape)), strided.teams.parts, 1];
        let work = Work { cost: strided.cost(shape), bytes: strided.bytes_moved(piece, kind) };
        self.launch_builtin(
            Builtin::Strided(kernel),
            Launch { params: &params, buffers: &buffers, workgroups, work },
        )
    }

    pub(super) fn check_doubles(&self, chain: &Chain) -> Result<()> {
        chain.steps.iter().filter(|step| step.dtype == DType::F64).try_for_each(|step| {
            match step.primitive().filter(|primitive| primitive.class() == Class::Transcendental) {
                Some(primitive) => self.require_doubles(primitive.name(), Doubles::Full),
                None => self.require_doubles("arithmetic", Doubles::Arithmetic),
            }
        })
    }
}
