//! Matrix products: picks the kernel, and launches those that are built on `shaders/matmul.wgsl`.

mod thin;
mod tiled;
mod vendor;
mod windows;

use bytemuck::{Pod, Zeroable, bytes_of};
use smallvec::SmallVec;

use super::{
    Gpu, Launch, Work,
    planner::{Operand, Operands, Piece, Planner, longest, surplus_axis},
    stream::relative_cost,
    teams::{TeamParams, Teams},
};
use crate::{
    DType, Result,
    backend::KernelName,
    layout::{Dims, Layout},
    op::{Matmul, MatmulSize},
    shader::{
        Doubles,
        builtin::{Builtin, MatmulForm, MatmulKernel, MatmulOperand, Staging},
    },
    storage::Storage,
};

/// `Params` in `shaders/matmul.wgsl`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Params {
    batches: [u32; 4],
    teams: TeamParams,
    lhs: MatrixParams,
    rhs: MatrixParams,
    output: MatrixParams,
    bias: MatrixParams,
    k: u32,
    padding: [u32; 3],
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct MatrixParams {
    batch_strides: [u32; 4],
    outer_stride: u32,
    inner_stride: u32,
    outer_len: u32,
    offset: u32,
}

/// A product's box of indices is `[batch axes.., m.., n, k..]`. These are where the last three start.
/// Only windows have several axes for m or k.
#[derive(Clone, Copy)]
struct Axes {
    m: usize,
    n: usize,
    k: usize,
}

impl Axes {
    fn size(self, shape: &[usize]) -> MatmulSize {
        MatmulSize {
            batches: shape[..self.m].iter().product(),
            m: shape[self.m..self.n].iter().product(),
            k: shape[self.k..].iter().product(),
            n: shape[self.n],
        }
    }
}

/// A product as layouts over its box.
struct Product<'a> {
    /// The output, the left and right operands, and any bias.
    operands: Operands<'a>,
    axes: Axes,
    dtype: DType,
    has_windows: bool,
}

impl<'a> Product<'a> {
    /// Whether an operand's packs lie along k.
    fn is_along_k(&self, operand: usize) -> bool {
        self.operands[operand].layout.strides.last() == Some(&1)
    }

    fn new(product: &'a Matmul, output: &'a Storage) -> Self {
        let (Matmul { lhs, rhs, bias, .. }, size) = (product, product.size());
        let m = product.output.rank() - 2;
        let axes = Axes { m, n: m + 1, k: m + 2 };
        let result = |layout: &Layout| layout.clone().insert_axis(axes.k, size.k, 0);
        let transposed = rhs.layout.select_axes((0..m).chain([m + 1, m]));
        let operands = [
            Operand::new(output, result(&product.output)),
            Operand::new(&lhs.storage, lhs.layout.clone().insert_axis(axes.n, size.n, 0)),
            Operand::new(&rhs.storage, transposed.insert_axis(axes.m, size.m, 0)),
        ];
        let bias = bias.iter().map(|bias| Operand::new(&bias.storage, result(&bias.layout)));
        Self {
            operands: operands.into_iter().chain(bias).collect(),
            axes,
            dtype: product.dtype(),
            has_windows: false,
        }
    }
}

fn cost(size: MatmulSize, dtype: DType) -> u64 {
    size.multiplications().saturating_mul(relative_cost(dtype)) as u64
}

/// How one of our kernels divides a product.
#[derive(Clone, Copy)]
struct Plan {
    form: MatmulForm,
    teams: Teams,
    /// The most of k in one launch.
    max_depth: usize,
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

    fn workgroups(self, size: MatmulSize) -> [usize; 3] {
        let [rows, columns] = self.extent();
        match self.form {
            MatmulForm::Depthwise { .. } => {
                [self.teams.workgroups(size.m * size.n.div_ceil(columns)), 1, size.batches]
            }
            _ => [size.n.div_ceil(columns), size.m.div_ceil(rows) * self.teams.parts, size.batches],
        }
    }
}

impl Gpu {
    /// Without a kernel, a product is a fused multiplication and sum, which suits tiny matrices.
    pub(super) fn can_multiply(&self, product: &Matmul) -> bool {
        let MatmulSize { m, n, .. } = product.size();
        product.dtype().is_float()
            && (thin::suits(product.size())
                || match self.vendor_library(product) {
                    // The library is worth more than the launch that a bias might save.
                    Some(_) => product.bias.is_none(),
                    None => m.min(n) > 1 && m * n > 64,
                })
    }

    pub(super) fn multiply(&self, product: &Matmul, output: &mut Storage) -> Result<KernelName> {
        if product.dtype() == DType::F64 {
            self.require_doubles("matmul", Doubles::Arithmetic)?;
        }
        if product.bias.is_none()
            && let Some(kernel) = self.try_vendor(product, output)?
        {
            return Ok(kernel);
        }
        match thin::suits(product.size()) {
            true => self.multiply_thin(product, output),
            false => self.multiply_tiled(product, output),
        }
    }

    /// The size of the pieces that a product is cut into.
    fn cut(&self, Product { operands, axes, dtype, .. }: &Product<'_>, plan: Plan) -> Dims {
        let [x, y, z] = self.stream.info.limits.max_workgroups.map(|count| count as usize);
        self.planner.tile(operands, |tile| {
            let size = axes.size(tile);
            let outermost = |mut axes: std::ops::Range<usize>| axes.find(|&axis| tile[axis] > 1);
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
                    longest(tile, 0..axes.k).filter(|_| cost(size, *dtype) > self.stream.budget)
                }),
            }
        })
    }

    /// Whether later launches would have to add to what a narrow output has already rounded.
    fn needs_wide_output(&self, product: &Product<'_>, plan: Plan) -> bool {
        let (output, k) = (&product.operands[0], product.axes.k);
        output.element_bytes() < 4 && self.cut(product, plan)[k] < output.layout.shape[k]
    }

    fn launch_product(&self, product: &Product<'_>, plan: Plan) -> Result<KernelName> {
        Planner::split(&product.operands, &self.cut(product, plan), |piece| {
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
        piece: &Piece<'_>,
        plan: Plan,
    ) -> Result<()> {
        let (&Product { axes, dtype, .. }, shape) = (product, piece.shape());
        let [output, lhs, rhs] = [0, 1, 2].map(|index| &piece.operands[index]);
        let (size, accumulate) =
            (axes.size(shape), piece.start[axes.k..].iter().any(|&start| start > 0));
        let bias = piece.operands.get(3).filter(|_| !accumulate);
        let batch_axes: Dims = (0..axes.m).rev().filter(|&axis| shape[axis] > 1).collect();
        let mut all = SmallVec::<[u8; 512]>::new();
        let mut buffers = SmallVec::new();
        let mut matrix = |operand, outer: usize, inner: usize| {
            let window = self.planner.window(operand);
            buffers.extend(window.binding);
            MatrixParams {
                batch_strides: operand.strides(&batch_axes),
                outer_stride: operand.stride(outer),
                inner_stride: operand.stride(inner),
                outer_len: shape[outer] as u32,
                offset: window.offset,
            }
        };
        let mut params = Params {
            batches: std::array::from_fn(|i| {
                batch_axes.get(i).map_or(1, |&axis| shape[axis] as u32)
            }),
            teams: plan.teams.params(),
            output: matrix(output, axes.m, axes.n),
            lhs: matrix(lhs, axes.m, axes.k),
            rhs: matrix(rhs, axes.n, axes.k),
            bias: bias.map_or(Zeroable::zeroed(), |bias| matrix(bias, axes.m, axes.n)),
            k: size.k as u32,
            padding: [0; 3],
        };
        let is_thin = matches!(plan.form, MatmulForm::Thin(_));
        let reading = |operand: &Operand<'_>, along_k: bool, outer: usize| MatmulOperand {
            along_k,
            access: operand.access(if along_k { axes.k } else { outer }, plan.form.width()),
        };
        let [lhs_along_k, rhs_along_k] = [1, 2].map(|operand| product.is_along_k(operand));
        let mut kernel = MatmulKernel {
            form: plan.form,
            dtype,
            lhs: reading(lhs, lhs_along_k || is_thin, axes.m),
            rhs: reading(rhs, rhs_along_k, axes.n),
            bias: bias.map(|bias| bias.access(axes.n, 4)),
            output: output.store_access(axes.n, 4),
            output_dtype: output.storage.map_or(dtype, |storage| storage.dtype),
            accumulate,
            ragged: matches!(plan.form, MatmulForm::Tiled(tiles) if tiles.staging == Staging::Direct)
                && !size.k.is_multiple_of(4),
            windows: None,
        };
        let windows =
            product.has_windows.then(|| windows::describe(piece, axes, &mut params, &mut kernel));
        all.extend_from_slice(bytes_of(&params));
        all.extend_from_slice(windows.as_ref().map_or(&[], bytes_of));
        let [rows, columns] = plan.extent();
        let written = size.outputs() * plan.teams.parts * (1 + usize::from(accumulate));
        // In a depthwise convolution each column has values of its own.
        let lhs_passes = match plan.form {
            MatmulForm::Depthwise { .. } => size.n,
            _ => size.n.div_ceil(columns),
        };
        let bytes = lhs.bytes_for(size.batches * size.m * size.k * lhs_passes)
            + rhs.bytes_for(size.batches * size.n * size.k * size.m.div_ceil(rows))
            + bias.map_or(0, |bias| bias.bytes_for(size.outputs()))
            + (written * output.element_bytes()) as u64;
        let (workgroups, work) = (plan.workgroups(size), Work { cost: cost(size, dtype), bytes });
        self.launch_builtin(
            Builtin::Matmul(kernel),
            Launch { params: &all, buffers, workgroups, work },
        )
    }
}
