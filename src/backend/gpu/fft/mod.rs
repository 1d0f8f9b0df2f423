//! Launches the passes of `shaders/fft.wgsl`.

mod plan;
mod tables;

use bytemuck::{Pod, Zeroable, bytes_of};

pub(super) use self::tables::Tables;
use self::{
    plan::{Plan, radices},
    tables::{Table, fine_bits},
};
use super::{
    Bindings, Gpu, Launch, Work,
    planner::{Operand, Planner},
    stream::relative_cost,
    teams::Teams,
};
use crate::{
    DType, Result,
    backend::{Backend, KernelName},
    layout::Layout,
    op::{Fft, FftKind},
    shader::builtin::{Builtin, FftKernel},
    storage::Storage,
};

// The flags of `shaders/fft.wgsl`.
const MIRRORS: u32 = 1;
const CONJUGATES_SOURCE: u32 = 2;
const CHIRPS_SOURCE: u32 = 4;
const FILTERS: u32 = 8;
const TRANSFORMS_BACK: u32 = 16;
const CHIRPS_OUTPUT: u32 = 32;
const CONJUGATES_OUTPUT: u32 = 64;
const READS_ACROSS: u32 = 128;
const WRITES_ACROSS: u32 = 256;

/// What a point's way through a pass costs, in multiplications of a matmul.
const POINT_COST: usize = 512;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct ViewParams {
    offset: u32,
    /// Along the outer axis, the line and the inner axis.
    strides: [u32; 3],
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Params {
    source: ViewParams,
    output: ViewParams,
    first: u32,
    end: u32,
    inner: u32,
    flags: u32,
    len: u32,
    signal_len: u32,
    points: u32,
    done: u32,
    source_points: u32,
    output_points: u32,
    radices: u32,
    fine_bits: u32,
    /// The bits of an f32 or an f64.
    scale: u64,
    padding: u64,
}

/// Points as `[outer, points, inner]`. The layout is that of their real parts.
struct Lines<'a> {
    storage: &'a Storage,
    layout: Layout,
    parts: usize,
}

impl<'a> Lines<'a> {
    /// Over `[outer, inner]`, with each line as an overhang.
    fn operand(&self) -> Operand<'a> {
        let overhang = (self.layout.shape[1] - 1) * self.layout.strides[1] + self.parts - 1;
        Operand { overhang, ..Operand::new(self.storage, self.layout.clone().remove_axis(1)) }
    }
}

struct Pass {
    points: usize,
    /// The product of the earlier passes' points.
    done: usize,
    flags: u32,
    scale: f64,
}

/// A convolution that does not fit a tile takes all its passes twice.
fn passes(op: &Fft, plan: &Plan) -> Vec<Pass> {
    let is_convolution = plan.len > op.len;
    let rounds = if is_convolution && plan.passes.len() > 1 { 2 } else { 1 };
    let mut all = Vec::new();
    for _ in 0..rounds {
        let mut done = 1;
        for &points in &plan.passes {
            all.push(Pass { points, done, flags: 0, scale: 1.0 });
            done *= points;
        }
    }
    let last = all.len() - 1;
    all[last].scale = op.scale;
    if op.kind == FftKind::ToReal {
        all[0].flags |= MIRRORS;
    }
    if matches!(op.kind, FftKind::Inverse | FftKind::ToReal) {
        all[0].flags |= CONJUGATES_SOURCE;
        all[last].flags |= CONJUGATES_OUTPUT;
    }
    if is_convolution {
        all[0].flags |= CHIRPS_SOURCE;
        all[plan.passes.len() - 1].flags |= if rounds == 2 { FILTERS } else { TRANSFORMS_BACK };
        all[last].flags |= CHIRPS_OUTPUT;
    }
    all
}

impl Gpu {
    pub(super) fn fft(&self, op: &Fft, output: &Storage) -> Result<KernelName> {
        let dtype = output.dtype;
        self.check_arithmetic("fft", dtype)?;
        let plan = self.plan_fft(op).ok_or_else(|| self.limits_have_shrunk("fft"))?;
        let shape = &op.source.layout.shape;
        let between = Layout::contiguous(&[shape[0], plan.len, shape[2], 2]).remove_axis(3);
        let passes = passes(op, &plan);
        let allocate = |_| self.allocate(dtype, 2 * between.len());
        let spare: Vec<Storage> = (1..passes.len().min(3)).map(allocate).collect::<Result<_>>()?;

        let mut source = Lines {
            storage: &op.source.storage,
            layout: op.source.layout.clone(),
            parts: op.kind.source_parts(),
        };
        for (number, pass) in passes.iter().enumerate() {
            let destination = match number + 1 == passes.len() {
                true => {
                    Lines { storage: output, layout: op.output(), parts: op.kind.output_parts() }
                }
                false => Lines { storage: &spare[number % 2], layout: between.clone(), parts: 2 },
            };
            self.launch_pass(op, &plan, pass, [&destination, &source])?;
            source = destination;
        }
        Ok(KernelName::Plain("fft"))
    }

    fn launch_pass(
        &self,
        op: &Fft,
        plan: &Plan,
        pass: &Pass,
        lines @ [output, source]: [&Lines<'_>; 2],
    ) -> Result<()> {
        let (&Pass { points, done, mut flags, scale }, dtype) = (pass, output.storage.dtype);
        let roots = self.table(Table::Roots { points, len: plan.len }, dtype)?;
        let chirp = match plan.len > op.len {
            true => self.table(Table::Chirp { signal_len: op.len, len: plan.len }, dtype)?,
            false => roots.clone(),
        };
        let (per_line, has_inner) = (plan.len / points, output.layout.shape[2] > 1);
        let next_line = source.layout.strides[if has_inner { 2 } else { 0 }];
        if per_line > 1 || next_line < source.layout.strides[1] {
            flags |= READS_ACROSS;
        }
        if has_inner || done > 1 {
            flags |= WRITES_ACROSS;
        }
        let kernel = FftKernel {
            dtype,
            has_real_source: source.parts == 1,
            has_real_output: output.parts == 1,
            workgroup: Teams::single(&self.tuning.limits()).workgroup as u32,
            tile: plan.tile as u32,
        };
        let per_workgroup = plan.tile / points;
        let workgroup_cost = (plan.tile * POINT_COST * relative_cost(dtype)) as u64;
        let most = u64::from(self.stream.info.limits.max_workgroups[0])
            .min(self.stream.budget / workgroup_cost);
        let per_launch = most.clamp(1, 1 << 20) as usize * per_workgroup;

        let operands = lines.map(Lines::operand);
        Planner::split(&operands, &self.planner.tile(&operands, |_| None), |piece| {
            let mut buffers = Bindings::new();
            let [output_view, source_view] = [0, 1].map(|index| {
                let (operand, Lines { layout, parts, .. }) = (&piece.operands[index], lines[index]);
                let window = self.planner.window(operand);
                buffers.extend(window.binding);
                let strides = [operand.stride(0), layout.strides[1] as u32, operand.stride(1)];
                ViewParams {
                    offset: window.offset / *parts as u32,
                    strides: strides.map(|stride| stride / *parts as u32),
                }
            });
            for table in [&roots, &chirp] {
                buffers.extend(
                    self.planner
                        .window(&Operand::new(table, Layout::contiguous(&[table.len])))
                        .binding,
                );
            }
            let count = piece.shape()[0] * per_line * piece.shape()[1];
            let line_bytes = lines
                .map(|lines| lines.layout.shape[1] * lines.parts * dtype.size())
                .iter()
                .sum::<usize>();
            for first in (0..count).step_by(per_launch) {
                let end = count.min(first + per_launch);
                let params = Params {
                    source: source_view,
                    output: output_view,
                    first: first as u32,
                    end: end as u32,
                    inner: piece.shape()[1] as u32,
                    flags,
                    len: plan.len as u32,
                    signal_len: op.len as u32,
                    points: points as u32,
                    done: done as u32,
                    source_points: source.layout.shape[1] as u32,
                    output_points: output.layout.shape[1] as u32,
                    radices: packed_radices(points),
                    fine_bits: fine_bits(plan.len),
                    scale: if dtype == DType::F64 {
                        scale.to_bits()
                    } else {
                        (scale as f32).to_bits().into()
                    },
                    padding: 0,
                };
                let workgroups = (end - first).div_ceil(per_workgroup);
                let work = Work {
                    cost: workgroups as u64 * workgroup_cost,
                    bytes: ((end - first) * line_bytes / per_line) as u64,
                };
                let launch = Launch {
                    params: bytes_of(&params),
                    buffers: &buffers,
                    workgroups: [workgroups, 1, 1],
                    work,
                };
                self.launch_builtin(Builtin::Fft(kernel), launch)?;
            }
            Ok(())
        })
    }
}

/// No length that fits a tile has more than eight.
fn packed_radices(points: usize) -> u32 {
    let radices = radices(points).expect("a pass has small factors");
    radices.iter().rev().fold(0, |packed, &radix| packed << 4 | radix as u32)
}
