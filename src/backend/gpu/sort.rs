//! Sorts rows: tiles of them in workgroup memory, and then by merging, a launch for each doubling.

use bytemuck::{Pod, Zeroable, bytes_of};

use super::{
    Bindings, Gpu, Launch, Work,
    planner::{Operand, Planner},
    teams::Teams,
};
use crate::{
    DType, Result,
    backend::{Backend, KernelName},
    layout::Layout,
    op::{Elementwise, Sort},
    shader::builtin::{Builtin, SortKernel, SortPass},
    storage::Storage,
};

/// `Params` in `shaders/sort.wgsl`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Params {
    rows: u32,
    columns: u32,
    run: u32,
    keep: u32,
    source_offset: u32,
    output_offset: u32,
    output_stride: u32,
    padding: u32,
}

/// What an item's way through a pass costs, in multiplications of a matmul.
const ITEM_COST: usize = 1024;

/// A pass, and the length of the sorted runs that it leaves.
#[derive(Clone, Copy)]
struct Stage {
    pass: SortPass,
    run: usize,
}

impl Gpu {
    /// A row must fit a window, and the workgroups of one launch.
    pub(super) fn can_sort(&self, op: &Sort) -> bool {
        let fits = |stage: Stage| self.sort_workgroups(op, stage, 1) <= self.max_sort_workgroups();
        op.columns() <= self.planner.max_span(8) && self.stages(op.columns()).all(fits)
    }

    pub(super) fn sort(&self, op: &Sort, output: &Storage) -> Result<KernelName> {
        let mut source = self.allocate(DType::I64, op.chain.len())?;
        self.elementwise(
            &Elementwise::new(op.chain.clone(), Layout::contiguous(&op.chain.shape)),
            std::slice::from_ref(&source),
        )?;
        let mut stages = self.stages(op.columns()).peekable();
        let mut spare = None;
        while let Some(stage) = stages.next() {
            if stages.peek().is_none() {
                self.sort_stage(op, stage, &source, output)?;
                break;
            }
            let runs = spare.take().map_or_else(|| self.allocate(DType::I64, source.len), Ok)?;
            self.sort_stage(op, stage, &source, &runs)?;
            spare = Some(std::mem::replace(&mut source, runs));
        }
        Ok(KernelName::Plain("sort"))
    }

    fn stages(&self, columns: usize) -> impl Iterator<Item = Stage> {
        let merge = |run: usize| Stage { pass: SortPass::Merge { each: run.min(8) as u32 }, run };
        let each = SortPass::Tiles.each();
        let first = match Teams::max_lanes(&self.tuning.limits(), 8 * each) {
            1 => merge(2),
            lanes => Stage {
                pass: SortPass::Tiles,
                run: (each * lanes).min(columns.next_power_of_two()),
            },
        };
        std::iter::successors(Some(first), move |last| {
            (last.run < columns).then(|| merge(2 * last.run))
        })
    }

    fn sort_workgroups(&self, op: &Sort, Stage { pass, run }: Stage, rows: usize) -> usize {
        let workgroup = Teams::single(&self.tuning.limits()).workgroup;
        ((rows - 1) * op.columns().next_multiple_of(run) + op.columns())
            .div_ceil(pass.each() * workgroup)
    }

    fn max_sort_workgroups(&self) -> usize {
        (self.stream.info.limits.max_workgroups[0] as usize).min(1 << 20)
    }

    fn sort_stage(
        &self,
        op: &Sort,
        stage: Stage,
        source: &Storage,
        output: &Storage,
    ) -> Result<()> {
        let (rows, columns) = (op.rows(), op.columns());
        let operands = [output, source].map(|storage| {
            let stride = storage.len / rows;
            let layout = Layout::contiguous(&[rows, stride]).remove_axis(1);
            Operand { overhang: stride - 1, ..Operand::new(storage, layout) }
        });
        let cost = |rows: usize| ((rows * columns) as u64).saturating_mul(ITEM_COST as u64);
        let too_long = |tile: &[usize]| {
            let is_too_wide = self.sort_workgroups(op, stage, tile[0]) > self.max_sort_workgroups();
            (is_too_wide || cost(tile[0]) > self.stream.budget).then_some(0)
        };
        Planner::split(&operands, &self.planner.tile(&operands, too_long), |piece| {
            let [output, source] = [0, 1].map(|index| self.planner.window(&piece.operands[index]));
            let rows = piece.shape()[0];
            let params = Params {
                rows: rows as u32,
                columns: columns as u32,
                run: stage.run as u32,
                keep: op.keep as u32,
                source_offset: source.offset,
                output_offset: output.offset,
                output_stride: piece.operands[0].stride(0),
                padding: 0,
            };
            let kept = columns.min(columns.div_ceil(stage.run) * op.keep);
            let read = match stage.pass {
                SortPass::Tiles => columns,
                // Two heads for each item, and two items at each step of an invocation's search.
                SortPass::Merge { each } => {
                    let steps = stage.run.min(op.keep).div_ceil(8).ilog2() as usize;
                    2 * kept + 2 * steps * kept.div_ceil(each as usize)
                }
            };
            let launch = Launch {
                params: bytes_of(&params),
                buffers: &Bindings::from_iter(output.binding.into_iter().chain(source.binding)),
                workgroups: [self.sort_workgroups(op, stage, rows), 1, 1],
                work: Work { cost: cost(rows), bytes: (8 * rows * (read + kept)) as u64 },
            };
            let workgroup = Teams::single(&self.tuning.limits()).workgroup as u32;
            self.launch_builtin(Builtin::Sort(SortKernel { pass: stage.pass, workgroup }), launch)
        })
    }
}
