//! Copies from where indices point, or to there.

use smallvec::SmallVec;

use super::{Gpu, Operand, StridedLaunch};
use crate::{
    Result,
    backend::KernelName,
    layout::{Layout, coalesce},
    op::{Chain, Gather, Scatter},
    shader::builtin::KernelKind,
    storage::Storage,
};

/// The axis that indices count along. It is the source's in a gather, and the output's in a scatter.
struct Picked {
    kind: KernelKind,
    size: usize,
    stride: usize,
}

impl Gpu {
    pub(in crate::backend::gpu) fn gather(
        &self,
        op: &Gather,
        output: &Storage,
    ) -> Result<KernelName> {
        let &Gather { ref source, ref indices, size, stride } = op;
        self.copy_indexed(
            Chain::copy(source.clone()),
            Operand::new(output, Layout::contiguous(&source.layout.shape)),
            Operand::new(&indices.storage, indices.layout.clone()),
            Picked { kind: KernelKind::Gather, size, stride },
        )
    }

    pub(in crate::backend::gpu) fn scatter(
        &self,
        op: &Scatter,
        output: &Storage,
    ) -> Result<KernelName> {
        let &Scatter { ref values, axis, ref indices, size, .. } = op;
        let mut shape = values.shape.clone();
        shape[axis] = size;
        let whole = Layout::contiguous(&shape);
        let picked = Picked { kind: KernelKind::Scatter, size, stride: whole.strides[axis] };
        let place = whole.remove_axis(axis).insert_axis(axis, values.shape[axis], 0);
        let strides = (0..shape.len()).map(|other| usize::from(other == axis)).collect();
        let layout = Layout { shape: values.shape.clone(), strides, offset: indices.layout.offset };
        self.copy_indexed(
            values.clone(),
            Operand::new(output, place),
            Operand::new(&indices.storage, layout),
            picked,
        )
    }

    /// The box of indices is `[the picked axis, the chain's axes]`.
    fn copy_indexed(
        &self,
        mut chain: Chain,
        mut output: Operand<'_>,
        mut indices: Operand<'_>,
        Picked { kind, size, stride }: Picked,
    ) -> Result<KernelName> {
        let inputs = chain.inputs.iter_mut().map(|input| &mut input.layout);
        let mut layouts: SmallVec<[_; 8]> =
            [&mut output.layout, &mut indices.layout].into_iter().chain(inputs).collect();
        coalesce(&mut layouts);
        // A pack has one index, so where each element has its own, a pack is one element.
        let rank = layouts[1].rank();
        if layouts[1].strides[rank - 1] != 0 {
            for layout in layouts.iter_mut() {
                **layout = layout.clone().insert_axis(rank, 1, 0);
            }
        }
        let indexed = if kind == KernelKind::Scatter { 0 } else { 2 };
        for (number, layout) in layouts.into_iter().enumerate() {
            *layout =
                layout.clone().insert_axis(0, size, if number == indexed { stride } else { 0 });
        }
        chain.shape.clone_from(&output.layout.shape);
        let mut strided = StridedLaunch::new(self, &chain, output, kind, Some(0));
        strided.operands.push(indices);
        self.launch_strided(&strided)
    }
}
