//! Stores a chain's values, turning them on the way if an input lies the other way round.

use super::{Gpu, LIGHT_CHAIN, Operand, Walk};
use crate::{
    Result,
    backend::KernelName,
    layout::with_last,
    op::{Chain, Elementwise},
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
        outputs: &[Storage],
    ) -> Result<KernelName> {
        let Elementwise { chain, place } = op;
        let (output, kept) = (&outputs[0], &outputs[1..]);
        let Some(dense) = turned_axis(chain).filter(|_| kept.is_empty()) else {
            let output = Operand::new(output, place.clone());
            return self.walk(&Walk::fused(
                self,
                chain,
                None,
                output,
                kept,
                Role::Elementwise,
                None,
            ));
        };
        let (mut chain, last) = (chain.clone(), place.rank() - 1);
        let order = with_last(last + 1, dense);
        chain.permute(&order);
        let output = Operand::new(output, place.select_axes(order));
        let mut walk = Walk::new(self, &chain, output, Role::Transpose, Some(last - 1));
        // A block has a copy of the chain for each of its elements.
        if chain.steps.len() > 2 || chain.instructions() > 4 {
            walk.width = 4;
        }
        let blocks = chain.shape[last - 1].div_ceil(walk.width);
        walk.teams.lanes = blocks.next_power_of_two().min(BLOCKS_DOWN).min(walk.teams.workgroup);
        self.walk(&walk)
    }
}

/// The axis along which some input is dense, if it is not dense along the last.
fn turned_axis(chain: &Chain) -> Option<usize> {
    let last = chain.shape.len() - 1;
    if chain.shape[last] <= 4 || chain.len() < MIN_TURNED || chain.instructions() > LIGHT_CHAIN {
        return None;
    }
    let stored = chain.inputs.iter().filter(|input| input.storage.is_some());
    stored
        .filter(|input| input.layout.strides[last] > 1)
        .find_map(|input| input.layout.strides.iter().position(|&stride| stride == 1))
}
