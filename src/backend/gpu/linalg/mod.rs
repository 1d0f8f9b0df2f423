//! Launches the kernels in `shaders/linalg/`.

mod plan;

use std::sync::Arc;

use bytemuck::{Pod, Zeroable, bytes_of};

use super::{
    Bindings, Gpu, Launch, Work, handle,
    planner::{Operand, Planner, longest},
    stream::relative_cost,
};
use crate::{
    Result,
    backend::{Backend, KernelName},
    layout::Layout,
    op::{Chain, Elementwise, Linalg, Method, NO_FAILURE, Routine, View},
    shader::builtin::{Algorithm, Builtin},
    storage::Storage,
};

/// What a multiplication between barriers costs, against one of a matmul.
const STEP_COST: usize = 64;

#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
struct ViewParams {
    offset: u32,
    /// Between matrices, rows and columns.
    strides: [u32; 3],
}

/// `Params` in `shaders/linalg/params.wgsl`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Params {
    inputs: [ViewParams; 2],
    outputs: [ViewParams; 3],
    matrices: u32,
    first_matrix: u32,
    rows: u32,
    columns: u32,
    extra: u32,
    lanes_across: u32,
    lanes_down: u32,
    tile_stride: u32,
    tile_share: u32,
    is_upper: u32,
    has_unit_diagonal: u32,
    padding: u32,
}

/// Elements as `[batch, rows, columns]`. The layout is that of their real parts.
struct Matrices<'a> {
    storage: &'a Storage,
    layout: Layout,
    parts: usize,
    /// Whether its columns are right-hand sides that can be launched apart.
    has_sides: bool,
}

impl<'a> Matrices<'a> {
    /// Over `[batch, sides]`, with the rest as an overhang.
    fn operand(&self, sides: usize) -> Operand<'a> {
        let inner = self.layout.select_axes(if self.has_sides { 1..2 } else { 1..3 });
        let stride = if self.has_sides { self.layout.strides[2] } else { 0 };
        let layout = self.layout.select_axes([0]).insert_axis(1, sides, stride);
        Operand { overhang: inner.span() + self.parts - 2, ..Operand::new(self.storage, layout) }
    }
}

impl Gpu {
    pub(super) fn linalg(&self, op: &Linalg, outputs: &[Storage]) -> Result<KernelName> {
        let name = op.method.name();
        self.check_arithmetic(name, op.number.real())?;
        let plan = self.plan_linalg(op).ok_or_else(|| self.limits_have_shrunk(name))?;
        let status = outputs.last().filter(|_| op.method.has_status());
        if let Some(status) = status {
            self.allocator
                .retrying(|| self.stream.write(handle(status.lease()), bytes_of(&NO_FAILURE)))?;
        }
        let inputs: Vec<View> = op
            .inputs()
            .map(|view| self.within_a_window(view, op.parts()))
            .collect::<Result<_>>()?;

        let has_sides = plan.kernel.algorithm == Algorithm::Triangular;
        let sides = if has_sides { op.sides() } else { 1 };
        let mut all = Vec::new();
        for (storage, output) in outputs.iter().zip(op.outputs()) {
            let parts = if output.dtype.is_complex() { 2 } else { 1 };
            let layout = Layout::contiguous(&[op.batch(), output.rows, output.columns, parts])
                .remove_axis(3);
            all.push(Matrices { storage, layout, parts, has_sides });
        }
        let results = all.len();
        for (number, View { storage, layout }) in inputs.iter().enumerate() {
            all.push(Matrices {
                storage,
                layout: layout.clone(),
                parts: op.parts(),
                has_sides: has_sides && number == 1,
            });
        }

        let operands = Vec::from_iter(all.iter().map(|matrices| matrices.operand(sides)));
        let each_cost = op.multiplications() / sides * STEP_COST * relative_cost(op.number.real());
        let cost =
            |shape: &[usize]| ((shape[0] * shape[1]) as u64).saturating_mul(each_cost as u64);
        let max_workgroups = (self.stream.info.limits.max_workgroups[0] as usize).min(1 << 22);
        let too_long = |shape: &[usize]| {
            let is_too_long = plan.workgroups(shape[0], shape[1]) > max_workgroups
                || cost(shape) > self.stream.budget;
            longest(shape, 0..2).filter(|_| is_too_long)
        };
        let (is_upper, has_unit_diagonal) = match op.method {
            Method::Whole(Routine::SolveTriangular { is_upper, has_unit_diagonal }) => {
                (is_upper, has_unit_diagonal)
            }
            _ => (false, false),
        };
        let bytes: usize =
            all.iter().map(|own| own.layout.len() * own.parts * own.storage.dtype.size()).sum();
        Planner::split(&operands, &self.planner.tile(&operands, too_long), |piece| {
            let &[matrices, own_sides] = piece.shape() else { unreachable!("it has two axes") };
            let mut params = Params {
                matrices: matrices as u32,
                first_matrix: piece.start[0] as u32,
                rows: op.matrix()[0] as u32,
                columns: op.matrix()[1] as u32,
                extra: if has_sides { own_sides } else { plan.extra } as u32,
                lanes_across: plan.lanes_across as u32,
                lanes_down: plan.lanes_down as u32,
                tile_stride: plan.tile_stride as u32,
                tile_share: plan.tile_share as u32,
                is_upper: is_upper.into(),
                has_unit_diagonal: has_unit_diagonal.into(),
                ..Params::zeroed()
            };
            let mut buffers = Bindings::new();
            let views = params.outputs[..results].iter_mut().chain(&mut params.inputs);
            for ((view, operand), Matrices { layout, parts, .. }) in
                views.zip(piece.operands).zip(&all)
            {
                let window = self.planner.window(operand);
                let strides = [0, 1, 2].map(|axis| (layout.strides[axis] / parts) as u32);
                *view = ViewParams { offset: window.offset / *parts as u32, strides };
                buffers.extend(window.binding);
            }
            if let Some(binding) = status.and_then(|status| {
                self.planner.window(&Operand::new(status, Layout::contiguous(&[]))).binding
            }) {
                buffers.insert(results, binding);
            }
            let work = Work {
                cost: cost(piece.shape()),
                bytes: (bytes / op.batch() * matrices / sides * own_sides) as u64,
            };
            let workgroups = [plan.workgroups(matrices, own_sides), 1, 1];
            self.launch_builtin(
                Builtin::Linalg(plan.kernel),
                Launch { params: bytes_of(&params), buffers: &buffers, workgroups, work },
            )
        })?;
        Ok(KernelName::Plain(plan.kernel.algorithm.name()))
    }

    /// The same matrices, copied if they are parts of larger ones that no window holds.
    fn within_a_window(&self, view: &View, parts: usize) -> Result<View> {
        let dtype = view.storage.dtype;
        if view.layout.select_axes(1..3).span() + parts - 1 <= self.planner.max_span(dtype.size()) {
            return Ok(view.clone());
        }
        let source = view.map(|layout| layout.insert_axis(3, parts, 1));
        let place = Layout::contiguous(&source.layout.shape);
        let copy = self.allocate(dtype, place.len())?;
        self.elementwise(
            &Elementwise::new(Chain::copy(source), place.clone()),
            std::slice::from_ref(&copy),
        )?;
        Ok(View { storage: Arc::new(copy), layout: place.remove_axis(3) })
    }
}
