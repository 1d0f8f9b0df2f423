//! Products that are computed as partial sums along k, for any back end.

use std::sync::Arc;

use super::{Backend, KernelName};
use crate::{
    Result,
    layout::Layout,
    op::{Chain, Elementwise, Matmul, Op, Primitive, Reduce, Reduction, View},
    storage::Storage,
};

/// Has `fill` write partial products in the wide type, to a layout that is the output's with one
/// more axis in front. Then adds them up, with the bias.
pub(super) fn through_partials(
    backend: &dyn Backend,
    product: &Matmul,
    count: usize,
    output: &mut Storage,
    fill: impl FnOnce(&mut Storage, &Layout) -> Result<KernelName>,
) -> Result<KernelName> {
    let layout = product.output.clone().insert_axis(0, count, product.output.len());
    let mut partials = backend.allocate(product.dtype().wide(), layout.len())?;
    let kernel = fill(&mut partials, &layout)?;

    let mut chain = Chain::copy(View { storage: Arc::new(partials), layout });
    if let Some(bias) = &product.bias {
        let bias = bias.map(|layout| layout.insert_axis(0, count, 0));
        chain = chain.then(Primitive::Add, |chain| chain.push_view(bias));
    }
    let place = product.output.clone().insert_axis(0, count, 0);
    let sum = Elementwise::new(chain.cast(output.dtype), place);
    if count == 1 {
        backend.run(Op::Elementwise(&sum), output)?;
    } else {
        let sum = Reduce { chain: sum.chain, terms: 0, reduction: Reduction::Sum, axis: 0 };
        backend.run(Op::Reduce(&sum), output)?;
    }
    Ok(kernel)
}

/// Has `multiply` take slices of k that are `depth` long as one more batch axis, and adds them up.
pub(super) fn in_slices(
    backend: &dyn Backend,
    product: &Matmul,
    depth: usize,
    output: &mut Storage,
    multiply: impl Fn(&Matmul, &mut Storage) -> Result<KernelName>,
) -> Result<KernelName> {
    let (k, rows) = (product.size().k, product.output.rank() - 2);
    let depth = depth.min(k);
    through_partials(backend, product, k.div_ceil(depth), output, |partials, layout| {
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
                bias: None,
                output: layout.clone().slice(0, first..first + count),
            };
            multiply(&slices.coalesced(), partials)
        };
        let kernel = run(0, k / depth, depth)?;
        if k % depth > 0 {
            run(k / depth, 1, k % depth)?;
        }
        Ok(kernel)
    })
}
