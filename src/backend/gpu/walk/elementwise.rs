//! Stores a chain's values, turning them on the way if an input lies the other way round.

use super::{Gpu, LIGHT_CHAIN, Operand, Walk, instructions};
use crate::{
    Result,
    backend::KernelName,
    layout::{Layout, with_last},
    op::{Chain, Elementwise, Fork},
    shader::builtin::Role,
    storage::Storage,
};

/// With this many blocks one below the other, a team writes whole sectors of any dtype.
const BLOCKS_DOWN: usize = 8;

/// Anything smaller is a few cache lines, however it is read.
const MIN_TURNED: usize = 256;

impl Gpu {
    pub(in crate::backend::gpu) fn elementwise(
        &self,
        op: &Elementwise,
        output: &Storage,
    ) -> Result<KernelName> {
        let Elementwise { chain, place } = op;
        let Some(dense) = turned_axis(chain) else {
            let output = Operand::new(output, place.clone());
            return self.walk(&Walk::new(self, chain, output, Role::Elementwise, None));
        };
        let (mut chain, last) = (chain.clone(), place.rank() - 1);
        let order = with_last(last + 1, dense);
        chain.permute(&order);
        let output = Operand::new(output, place.select_axes(order));
        let mut walk = Walk::new(self, &chain, output, Role::Transpose, Some(last - 1));
        // A block has a copy of the chain for each of its elements.
        if chain.steps.len() > 2 || instructions(&chain) > 4 {
            walk.width = 4;
        }
        let blocks = chain.shape[last - 1].div_ceil(walk.width);
        walk.teams.lanes = blocks.next_power_of_two().min(BLOCKS_DOWN).min(walk.teams.workgroup);
        self.walk(&walk)
    }

    pub(in crate::backend::gpu) fn can_fork(&self, Fork { chain, branches }: &Fork) -> bool {
        chain.steps.len() <= u128::BITS as usize
            && chain.inputs.len() + branches.len() < self.stream.info.limits.max_bindings as usize
    }

    pub(in crate::backend::gpu) fn fork(
        &self,
        Fork { chain, branches }: &Fork,
        output: &Storage,
    ) -> Result<KernelName> {
        let (place, kept) = (
            Layout::contiguous(&chain.shape),
            branches.iter().map(|branch| 1 << branch.step).sum(),
        );
        let outputs: Vec<_> = branches.iter().map(|branch| branch.output.lock()).collect();
        let mut walk =
            Walk::new(self, chain, Operand::new(output, place.clone()), Role::Fork { kept }, None);
        walk.operands.extend(outputs.iter().map(|output| Operand::new(output, place.clone())));
        self.walk(&walk)
    }
}

/// The axis along which some input is dense, if it is not dense along the last.
fn turned_axis(chain: &Chain) -> Option<usize> {
    let last = chain.shape.len() - 1;
    if chain.shape[last] <= 4 || chain.len() < MIN_TURNED || instructions(chain) > LIGHT_CHAIN {
        return None;
    }
    let stored = chain.inputs.iter().filter(|input| input.storage.is_some());
    stored
        .filter(|input| input.layout.strides[last] > 1)
        .find_map(|input| input.layout.strides.iter().position(|&stride| stride == 1))
}
