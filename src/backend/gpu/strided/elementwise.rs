//! Stores a chain's values, transposing them on the way if an input lies the other way round.

use super::{Gpu, LIGHT_CHAIN, Operand, StridedLaunch};
use crate::{
    Result,
    backend::KernelName,
    layout::{Layout, with_last},
    op::{Chain, Elementwise, Interleave},
    shader::builtin::KernelKind,
    storage::Storage,
};

/// With this many blocks one below the other, a team writes whole sectors of any dtype.
const BLOCKS_DOWN: usize = 8;

/// Anything smaller is a few cache lines, however it is read.
const MIN_TRANSPOSED: usize = 256;

impl Gpu {
    pub(in crate::backend::gpu) fn elementwise(
        &self,
        op: &Elementwise,
        outputs: &[Storage],
    ) -> Result<KernelName> {
        let Elementwise { chain, place } = op;
        let (output, kept) = (&outputs[0], &outputs[1..]);
        let Some(dense) = transposed_axis(chain).filter(|_| kept.is_empty()) else {
            let output = Operand::new(output, place.clone());
            return self.launch_strided(&StridedLaunch::fused(
                self,
                chain,
                None,
                output,
                kept,
                KernelKind::Elementwise,
                None,
            ));
        };
        let mut chain = chain.clone();
        let last = place.rank() - 1;
        let order = with_last(last + 1, dense);
        chain.permute(&order);
        let output = Operand::new(output, place.select_axes(order));
        let mut strided =
            StridedLaunch::new(self, &chain, output, KernelKind::Transpose, Some(last - 1));
        // A block has a copy of the chain for each of its elements.
        if chain.steps.len() > 2 || chain.instructions() > 4 {
            strided.width = 4;
        }
        let blocks = chain.shape[last - 1].div_ceil(strided.width);
        strided.teams.lanes =
            blocks.next_power_of_two().min(BLOCKS_DOWN).min(strided.teams.workgroup);
        self.launch_strided(&strided)
    }

    /// A device that only stores f64 can still copy each part to its place.
    pub(in crate::backend::gpu) fn can_interleave(
        &self,
        Interleave { chain }: &Interleave,
    ) -> bool {
        chain.sources().count() < self.stream.info.limits.max_bindings as usize
            && self.check_doubles(chain).is_ok()
    }

    pub(in crate::backend::gpu) fn interleave(
        &self,
        Interleave { chain }: &Interleave,
        output: &Storage,
    ) -> Result<KernelName> {
        let firsts = Layout::contiguous(&chain.shape).of_parts().remove_axis(chain.shape.len());
        let output = Operand { overhang: 1, ..Operand::new(output, firsts) };
        self.launch_strided(&StridedLaunch::new(self, chain, output, KernelKind::Interleave, None))
    }
}

/// The axis along which some input is dense, if it is not dense along the last.
fn transposed_axis(chain: &Chain) -> Option<usize> {
    let last = chain.shape.len() - 1;
    if chain.shape[last] <= 4 || chain.len() < MIN_TRANSPOSED || chain.instructions() > LIGHT_CHAIN
    {
        return None;
    }
    let stored = chain.inputs.iter().filter(|input| input.storage.is_some());
    stored
        .filter(|input| input.layout.strides[last] > 1)
        .find_map(|input| input.layout.strides.iter().position(|&stride| stride == 1))
}
