//! Contractions: the tiled kernels with a loader that reads windows, and the depthwise kernel.

use std::{ops::Range, sync::Arc};

use bytemuck::{Pod, Zeroable};

use super::{Axes, Gpu, MatrixParams, Params, Plan, Product};
use crate::{
    DType, Result,
    backend::{
        Backend, KernelName,
        gpu::{
            planner::{Operand, Piece},
            teams::{MAX_STEPS, STARVED, Teams},
        },
    },
    layout::{Dims, Layout},
    op::{Chain, Contraction, Op, Reduce, Reduction, View},
    shader::{
        Doubles,
        builtin::{Access, MatmulForm, MatmulKernel, MatmulOperand, Windows},
    },
    storage::Storage,
};

/// A shorter slice of k would spend too much of its time on writing partial sums.
const MIN_DEPTH: usize = 256;
const MAX_PARTIALS: usize = 1 << 24;

/// `Windows` in `shaders/matmul_windows.wgsl`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct WindowParams {
    m_sizes: [u32; 4],
    k_sizes: [u32; 4],
    lhs_m_strides: [u32; 4],
    lhs_k_strides: [u32; 4],
    rhs_k_strides: [u32; 4],
    output_m_strides: [u32; 4],
    lhs: MatrixParams,
}

impl<'a> Product<'a> {
    fn of_windows(product: &'a Contraction, output: &'a Storage) -> Self {
        let inputs = [&product.lhs, &product.rhs]
            .map(|view| Operand::new(&view.storage, view.layout.clone()));
        Self {
            operands: [Operand::new(output, product.output.clone())]
                .into_iter()
                .chain(inputs)
                .collect(),
            axes: Axes { m: 1, n: product.column, k: product.column + 1 },
            dtype: product.lhs.storage.dtype,
            has_windows: true,
        }
    }

    /// With some slices of k's outermost axis as one more batch axis. Their outputs lie `len` apart.
    fn sliced(mut self, slices: Range<usize>, depth: usize, len: usize) -> Self {
        let Axes { m, n, k } = self.axes;
        for (index, Operand { layout, .. }) in self.operands.iter_mut().enumerate() {
            let (start, stride) =
                (slices.start * depth, if index == 0 { len } else { depth * layout.strides[k] });
            let terms = depth.min(layout.shape[k] - start);
            *layout = layout
                .clone()
                .slice(k, 0..terms)
                .insert_axis(0, slices.end, stride)
                .slice(0, slices.clone());
        }
        Self { axes: Axes { m: m + 1, n: n + 1, k: k + 1 }, ..self }
    }
}

impl Gpu {
    pub(in crate::backend::gpu) fn contract(
        &self,
        product: &Contraction,
        output: &mut Storage,
    ) -> Result<KernelName> {
        if output.dtype == DType::F64 {
            self.require_doubles("conv", Doubles::Arithmetic)?;
        }
        let (product, size) = (&product.in_order_of(&product.lhs), product.size());
        let (whole, teams) =
            (Product::of_windows(product, output), Teams::single(&self.tuning.limits()));
        let (plan, busy) = match product.is_depthwise {
            true => {
                let form = MatmulForm::Depthwise { workgroup: teams.workgroup as u32 };
                (Plan { form, teams, max_depth: MAX_STEPS }, STARVED / teams.workgroup)
            }
            false => (self.plan_tiles(&whole, output.dtype)?, self.tuning.busy_workgroups()),
        };
        // A weight's gradient has few tiles, and a very long k.
        let to_fill = busy.div_ceil(plan.workgroups(size).iter().product()).min(size.k / MIN_DEPTH);
        let slices =
            to_fill.max(size.k.div_ceil(plan.max_depth)).min(MAX_PARTIALS / size.outputs()).max(1);
        let outermost = product.output.shape[whole.axes.k];
        // Slices of a single axis start on whole packs.
        let depth =
            outermost.div_ceil(slices).next_multiple_of(if outermost == size.k { 8 } else { 1 });
        if depth >= outermost {
            return self.launch_product(&whole, plan);
        }
        drop(whole);

        let layout = Layout::contiguous(&[outermost.div_ceil(depth), output.len]);
        let partials = self.allocate(output.dtype, layout.len())?;
        let launch = |slices| {
            self.launch_product(
                &Product::of_windows(product, &partials).sliced(slices, depth, output.len),
                plan,
            )
        };
        let kernel = launch(0..outermost / depth)?;
        if outermost % depth > 0 {
            launch(outermost / depth..layout.shape[0])?;
        }
        let chain = Chain::copy(View { storage: Arc::new(partials), layout });
        self.run(
            Op::Reduce(&Reduce { chain, terms: 0, reduction: Reduction::Sum, axis: 0 }),
            output,
        )?;
        Ok(kernel)
    }
}

/// Turns a launch that was described as a plain product into one over windows.
pub(super) fn describe(
    piece: &Piece<'_>,
    axes: Axes,
    params: &mut Params,
    kernel: &mut MatmulKernel,
) -> WindowParams {
    let (shape, [output, lhs, rhs]) =
        (piece.shape(), [0, 1, 2].map(|index| &piece.operands[index]));
    // From the innermost, which is there whatever its size.
    let listed = |axes: Range<usize>| -> Dims {
        axes.clone().rev().filter(|&axis| shape[axis] > 1 || axis + 1 == axes.end).collect()
    };
    let (m, k, width) = (listed(axes.m..axes.n), listed(axes.k..shape.len()), kernel.form.width());
    let sizes =
        |axes: &Dims| std::array::from_fn(|i| axes.get(i).map_or(1, |&axis| shape[axis] as u32));
    let windows = WindowParams {
        m_sizes: sizes(&m),
        k_sizes: sizes(&k),
        lhs_m_strides: lhs.strides(&m),
        lhs_k_strides: lhs.strides(&k),
        rhs_k_strides: rhs.strides(&k),
        output_m_strides: output.strides(&m),
        lhs: params.lhs,
    };

    let rows = axes.size(shape).m as u32;
    let periods = [0, 1, 2, 3]
        .map(|axis| params.batches[..axis].iter().fold(rows, |all, &size| all.wrapping_mul(size)));
    params.lhs = MatrixParams {
        batch_strides: periods,
        outer_stride: 1,
        inner_stride: 1,
        outer_len: rows,
        offset: 0,
    };
    params.rhs.inner_stride = 1;

    let (n, is_depthwise) =
        (Dims::from_elem(axes.n, 1), matches!(kernel.form, MatmulForm::Depthwise { .. }));
    let reading = |operand: &Operand<'_>, own: &mut MatmulOperand, outer: &Dims| {
        let along = if is_depthwise {
            &n
        } else if own.along_k {
            &k
        } else {
            outer
        };
        let is_even = along.len() == 1 || shape[along[0]].is_multiple_of(width);
        own.access = if is_even { operand.access(along[0], width) } else { Access::Elements };
        is_even
    };
    let is_even = [reading(lhs, &mut kernel.lhs, &m), reading(rhs, &mut kernel.rhs, &n)];
    kernel.windows = Some(Windows { m_axes: m.len() as u32, k_axes: k.len() as u32, is_even });
    windows
}
