//! Cuts a product into launches of the kernels that are built on `shaders/matmul.wgsl`.

use std::ops::Range;

use bytemuck::{Pod, Zeroable, bytes_of};
use smallvec::SmallVec;

use super::{
    cost,
    product::{Parts, Product},
    windows,
};
use crate::{
    DType, Result,
    backend::{
        KernelName,
        gpu::{
            Bindings, Gpu, Launch, Work,
            planner::{Operand, Piece, Planner, longest, surplus_axis},
            teams::{TeamParams, Teams},
        },
    },
    layout::Dims,
    op::MatmulSize,
    shader::builtin::{Builtin, Formula, MatmulForm, MatmulKernel, MatmulOperand, Staging},
};

/// The start of `Params` in `shaders/matmul.wgsl`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Header {
    pub batches: [u32; 4],
    teams: TeamParams,
    pub lhs: MatrixParams,
    pub rhs: MatrixParams,
    k: u32,
    zero: u32,
    padding: [u32; 2],
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct MatrixParams {
    pub batch_strides: [u32; 4],
    pub outer_stride: u32,
    pub inner_stride: u32,
    pub outer_len: u32,
    pub offset: u32,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct ViewParams {
    batch_strides: [u32; 4],
    m_strides: [u32; 4],
    column_stride: u32,
    offset: u32,
    padding: [u32; 2],
}

/// The axes of a piece that a kernel sees, each list from the innermost.
pub(super) struct ListedAxes {
    pub batch: Dims,
    pub m: Dims,
    pub k: Dims,
}

/// How one of our kernels divides a product.
#[derive(Clone, Copy)]
pub(super) struct Plan {
    pub form: MatmulForm,
    pub teams: Teams,
    /// The most of k in one launch.
    pub max_depth: usize,
}

impl Plan {
    /// The results that share each value of the right operand, and of the left one.
    fn extent(self) -> [usize; 2] {
        match self.form {
            MatmulForm::Tiled(tiles) => tiles.extent(),
            MatmulForm::Thin(thin) => {
                [thin.rows as usize, thin.columns * self.teams.workgroup / self.teams.lanes]
            }
            MatmulForm::Depthwise { .. } => [1, 4],
        }
    }

    fn cost(self, size: MatmulSize, dtype: DType) -> u64 {
        cost(size, dtype, matches!(self.form, MatmulForm::Tiled(tiles) if tiles.is_cooperative()))
    }

    pub fn workgroups(self, size: MatmulSize) -> [usize; 3] {
        let [rows, columns] = self.extent();
        match self.form {
            MatmulForm::Depthwise { .. } => {
                [self.teams.workgroups(size.m * size.n.div_ceil(columns)), 1, size.batches]
            }
            _ => [size.n.div_ceil(columns), size.m.div_ceil(rows) * self.teams.parts, size.batches],
        }
    }

    fn bytes_moved(self, parts: &Parts<'_, '_>, size: MatmulSize, accumulate: bool) -> u64 {
        let [rows, columns] = self.extent();
        let written = size.outputs() * self.teams.parts * (1 + usize::from(accumulate));
        // In a depthwise convolution each column has values of its own.
        let lhs_passes = match self.form {
            MatmulForm::Depthwise { .. } => size.n,
            _ => size.n.div_ceil(columns),
        };
        let beside = parts.inputs.iter().chain(parts.kept);
        // These pass 32 bits long before any tensor does.
        let reads = |lines: usize, passes: usize| {
            [size.batches, lines, size.k, passes]
                .map(|count| count as u64)
                .into_iter()
                .fold(1, u64::saturating_mul)
        };
        parts.lhs.bytes_for(reads(size.m, lhs_passes))
            + parts.rhs.bytes_for(reads(size.n, size.m.div_ceil(rows)))
            + beside.map(|operand| operand.bytes_for(size.outputs() as u64)).sum::<u64>()
            + (written * parts.output.element_bytes()) as u64
    }
}

impl Gpu {
    /// The size of the pieces that a product is cut into.
    fn cut(&self, Product { operands, axes, dtype, .. }: &Product<'_>, plan: Plan) -> Dims {
        let [x, y, z] = self.stream.info.limits.max_workgroups.map(|count| count as usize);
        self.planner.tile(operands, |tile| {
            let size = axes.size(tile);
            let outermost = |mut axes: Range<usize>| axes.find(|&axis| tile[axis] > 1);
            let is_flat = matches!(plan.form, MatmulForm::Depthwise { .. });
            match plan.workgroups(size) {
                _ if size.k > plan.max_depth => outermost(axes.k..tile.len()),
                [all, ..] if is_flat && all > x.min(1 << 22) => outermost(axes.m..axes.k),
                [columns, ..] if columns > x => Some(axes.n),
                [_, rows, _] if rows > y => outermost(axes.m..axes.n),
                // Windows count their rows through all the batches.
                _ if size.batches * size.m > u32::MAX as usize => outermost(0..axes.n),
                [.., batches] if batches > z => longest(tile, 0..axes.m),
                _ => surplus_axis(tile, 0..axes.m, 4).or_else(|| {
                    longest(tile, 0..axes.k)
                        .filter(|_| plan.cost(size, *dtype) > self.stream.budget)
                }),
            }
        })
    }

    /// `None` if k takes several launches, and later ones could not add to what the epilogue has left.
    pub(super) fn launch_finished(
        &self,
        product: &Product<'_>,
        plan: Plan,
    ) -> Result<Option<KernelName>> {
        let tile = self.cut(product, plan);
        let k = product.axes.k;
        if tile[k..] != product.shape()[k..] && !product.epilogue.is_identity() {
            return Ok(None);
        }
        self.check_doubles(&product.epilogue)?;
        self.launch_pieces(product, &tile, plan).map(Some)
    }

    /// Of a product that has no epilogue.
    pub(super) fn launch_sums(&self, product: &Product<'_>, plan: Plan) -> Result<KernelName> {
        self.launch_pieces(product, &self.cut(product, plan), plan)
    }

    fn launch_pieces(
        &self,
        product: &Product<'_>,
        tile: &[usize],
        plan: Plan,
    ) -> Result<KernelName> {
        Planner::split(&product.operands, tile, |piece| {
            self.launch_product_piece(product, &piece, plan)
        })?;
        Ok(match plan.form {
            MatmulForm::Tiled(tiles) => KernelName::Tiled(tiles),
            form => KernelName::Plain(form.name()),
        })
    }

    fn launch_product_piece(
        &self,
        product: &Product<'_>,
        piece: &Piece<'_, '_>,
        plan: Plan,
    ) -> Result<()> {
        let &Product { axes, dtype, .. } = product;
        let parts = product.parts(piece.operands);
        let shape = piece.shape();
        let size = axes.size(shape);
        let accumulate = piece.start[axes.k..].iter().any(|&start| start > 0);
        // The innermost is there whatever its size.
        let list = |axes: Range<usize>| -> Dims {
            axes.clone().rev().filter(|&axis| shape[axis] > 1 || axis + 1 == axes.end).collect()
        };
        let listed = ListedAxes {
            batch: (0..axes.m).rev().filter(|&axis| shape[axis] > 1).collect(),
            m: list(axes.m..axes.n),
            k: list(axes.k..shape.len()),
        };

        let mut buffers = Bindings::new();
        let mut bind = |operand| {
            let window = self.planner.window(operand);
            if let Some(binding) = window.binding {
                buffers.push(binding);
            }
            window.offset
        };
        let view = |operand: &Operand<'_>, offset| ViewParams {
            batch_strides: operand.strides(&listed.batch),
            m_strides: operand.strides(&listed.m),
            column_stride: operand.stride(axes.n),
            offset,
            padding: [0; 2],
        };
        let matrix = |operand: &Operand<'_>, outer: usize, offset| MatrixParams {
            batch_strides: operand.strides(&listed.batch),
            outer_stride: operand.stride(outer),
            inner_stride: operand.stride(axes.k),
            outer_len: shape[outer] as u32,
            offset,
        };
        let mut views = SmallVec::<[ViewParams; 4]>::new();
        views.push(view(parts.output, bind(parts.output)));
        let mut header = Header {
            batches: piece.sizes(&listed.batch),
            teams: plan.teams.params(),
            lhs: matrix(parts.lhs, axes.m, bind(parts.lhs)),
            rhs: matrix(parts.rhs, axes.n, bind(parts.rhs)),
            k: size.k as u32,
            zero: 0,
            padding: [0; 2],
        };
        for operand in parts.inputs.iter().chain(parts.kept) {
            views.push(view(operand, bind(operand)));
        }

        let reading = |operand: &Operand<'_>, along_k: bool, outer: usize| MatmulOperand {
            along_k,
            access: operand.access(if along_k { axes.k } else { outer }, plan.form.width()),
        };
        let [lhs_along_k, rhs_along_k] = product.is_along_k();
        let is_thin = matches!(plan.form, MatmulForm::Thin(_));
        let is_direct =
            matches!(plan.form, MatmulForm::Tiled(tiles) if tiles.staging == Staging::Direct);
        let access = (parts.inputs.iter().map(|input| input.access(axes.n, 4)))
            .chain(parts.kept.iter().map(|kept| kept.store_access(axes.n, 4)));
        let mut kernel = MatmulKernel {
            form: plan.form,
            dtype,
            lhs: reading(parts.lhs, lhs_along_k || is_thin, axes.m),
            rhs: reading(parts.rhs, rhs_along_k, axes.n),
            epilogue: Formula::new(&product.epilogue, Some(0), 4, access),
            output: parts.output.store_access(axes.n, 4),
            accumulate,
            ragged: is_direct && !size.k.is_multiple_of(4),
            windows: None,
        };
        let windows = match product.windows {
            Some(_) => &windows::describe(product, piece, &listed, &mut header, &mut kernel)[..],
            None => &[0; 16],
        };
        let mut params = SmallVec::<[u8; 512]>::from_slice(bytes_of(&header));
        params.extend_from_slice(windows);
        params.extend_from_slice(bytemuck::cast_slice(&views));
        params.extend_from_slice(&kernel.epilogue.scalar_bytes(&product.epilogue.scalars));
        let work = Work {
            cost: plan.cost(size, dtype),
            bytes: plan.bytes_moved(&parts, size, accumulate),
        };
        let launch =
            Launch { params: &params, buffers: &buffers, workgroups: plan.workgroups(size), work };
        self.launch_builtin(Builtin::Matmul(kernel), launch)
    }
}
