//! Products that are computed as partial sums along k, for any back end.

use std::sync::Arc;

use super::{Backend, KernelName};
use crate::{
    DType, Result,
    layout::Layout,
    op::{Chain, Elementwise, Matmul, Op, Reduce, Reduction, View},
    storage::Storage,
};

/// Has `fill` write `count` sets of partial sums, one after another. Then adds them up, and goes on
/// with the epilogue.
pub(super) fn through_partials(
    backend: &dyn Backend,
    dtype: DType,
    count: usize,
    epilogue: &Chain,
    outputs: &mut [Storage],
    fill: impl FnOnce(&mut Storage) -> Result<KernelName>,
) -> Result<KernelName> {
    let mut partials = backend.allocate(dtype, count * epilogue.len())?;
    let kernel = fill(&mut partials)?;
    let storage = Arc::new(partials);

    let mut epilogue = epilogue.clone();
    let mut layout = Layout::contiguous(&epilogue.shape);
    epilogue.coalesce(&mut layout);
    if count == 1 {
        let chain = Chain::copy(View { storage, layout: layout.clone() }).followed_by(&epilogue);
        backend.run(Op::Elementwise(&Elementwise::new(chain, layout)).into(), outputs)?;
    } else {
        let layout = layout.insert_axis(0, count, epilogue.len());
        let chain = Chain::copy(View { storage, layout });
        let sum = Reduce { chain, reduction: Reduction::Sum, axis: 0 };
        backend.run(Op::Reduce(&sum).then(&epilogue), outputs)?;
    }
    Ok(kernel)
}

/// Has `multiply` take slices of k that are `depth` long as one more batch axis, and adds them up.
pub(super) fn in_slices(
    backend: &dyn Backend,
    product: &Matmul,
    depth: usize,
    epilogue: &Chain,
    outputs: &mut [Storage],
    multiply: impl Fn(&Matmul, &mut Storage) -> Result<KernelName>,
) -> Result<KernelName> {
    let k = product.size().k;
    let rows = product.output.rank() - 2;
    let depth = depth.min(k);
    let layout = product.output.clone().insert_axis(0, k.div_ceil(depth), product.output.len());
    let fill = |partials: &mut Storage| {
        let mut run = |first: usize, count: usize, len: usize| {
            let sliced = |view: &View, axis: usize| {
                view.map(|layout| {
                    let stride = if count > 1 { depth * layout.strides[axis] } else { 0 };
                    layout
                        .slice(axis, first * depth..first * depth + len)
                        .insert_axis(0, count, stride)
                })
            };
            let slices = Matmul {
                lhs: sliced(&product.lhs, rows + 1),
                rhs: sliced(&product.rhs, rows),
                output: layout.clone().slice(0, first..first + count),
            };
            multiply(&slices.coalesced(), partials)
        };
        let kernel = run(0, k / depth, depth)?;
        if !k.is_multiple_of(depth) {
            run(k / depth, 1, k % depth)?;
        }
        Ok(kernel)
    };
    through_partials(backend, product.dtype().wide(), layout.shape[0], epilogue, outputs, fill)
}
