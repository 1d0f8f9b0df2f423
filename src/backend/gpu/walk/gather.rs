//! Copies the rows that indices pick.

use super::{Gpu, Operand, Walk};
use crate::{
    Result,
    backend::KernelName,
    layout::Layout,
    op::{Chain, Gather},
    shader::builtin::Role,
    storage::Storage,
};

impl Gpu {
    /// The box of indices is `[rows, indices, what they pick from, columns]`.
    pub(in crate::backend::gpu) fn gather(
        &self,
        gather: &Gather,
        output: &Storage,
    ) -> Result<KernelName> {
        let Gather { source, indices } = gather;
        let ([rows, count, columns], picks) = (gather.output_shape(), source.layout.shape[1]);
        let chain = Chain::copy(source.map(|layout| layout.insert_axis(1, count, 0)));
        let place = Layout::contiguous(&[rows, count, columns]).insert_axis(2, picks, 0);
        let mut walk = Walk::new(self, &chain, Operand::new(output, place), Role::Gather, Some(2));
        let layout = indices.layout.clone().insert_axis(0, rows, 0);
        let layout = layout.insert_axis(2, picks, 0).insert_axis(3, columns, 0);
        walk.operands.push(Operand::new(&indices.storage, layout));
        self.walk(&walk)
    }
}
