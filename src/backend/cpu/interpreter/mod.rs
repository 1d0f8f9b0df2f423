//! Runs a user's kernel with no driver and no compiler.
//!
//! The kernel becomes a tree of instructions over registers, each of which has a lane for every
//! invocation of a few workgroups. An instruction is a SIMD loop over all lanes, so the cost of
//! interpreting is spread thin. A mask says which lanes are on the current path. Lanes move in step,
//! so a barrier has nothing to do.

mod compile;
mod expression;
mod instruction;
mod machine;
mod memory;
mod rules;
mod subgroups;
mod tight;

use self::{
    instruction::{Instruction, Register},
    machine::Machine,
    memory::Memory,
};
use super::parallel;
use crate::{
    Error, Result,
    backend::Argument,
    shader::{
        Shader,
        ir::{Constant, RuntimeArray},
    },
};

/// More lanes spread the cost further, but wait longer for each other's branches.
const LANES: usize = 128;

/// The most register memory for one thread.
const MAX_REGISTER_BYTES: usize = 1 << 30;

pub(crate) struct Program {
    code: Vec<Instruction>,
    constants: Vec<Constant>,
    /// The register file's size, in words for each lane.
    words: usize,
    inputs: Inputs,
    workgroup_size: [u32; 3],
    workgroup_bytes: u32,
    tails: Vec<Option<RuntimeArray>>,
    /// A guess at an invocation's cost, in instructions.
    cost: usize,
}

/// The registers that the machine fills in.
#[derive(Default)]
struct Inputs {
    local_id: [Register; 3],
    local_index: Register,
    workgroup_id: [Register; 3],
    workgroup_count: [Register; 3],
    /// Where each lane's workgroup memory starts.
    workgroup_memory: Register,
    /// The length of each slot's runtime array.
    lengths: Vec<Register>,
}

impl Program {
    pub fn compile(shader: &Shader) -> Result<Self> {
        shader.source.with_stack(|| compile::program(shader))
    }

    fn invocations(&self) -> usize {
        self.workgroup_size.iter().product::<u32>() as usize
    }

    pub fn run(&self, arguments: &mut [Argument<'_>], workgroups: [u32; 3]) -> Result<()> {
        let total: usize = workgroups.iter().map(|&count| count as usize).product();
        let threads =
            parallel::threads_for(total.saturating_mul(self.invocations() * self.cost), 1 << 19)
                .min(total);
        let together = (LANES / self.invocations()).clamp(1, total.div_ceil(threads));
        let bytes = 4 * (self.words + 2 * self.constants.len()) * together * self.invocations();
        if bytes > MAX_REGISTER_BYTES {
            return Err(Error::kernel(format!(
                "a workgroup's values take {bytes} bytes, and the CPU's limit is {MAX_REGISTER_BYTES}; use smaller workgroups"
            )));
        }
        let memories = arguments
            .iter_mut()
            .zip(&self.tails)
            .map(|(argument, tail)| Memory::of(argument, *tail))
            .collect::<Result<Vec<_>>>()?;
        let per_task = (total / (64 * threads)).max(1).next_multiple_of(together);
        let tasks = (0..total).step_by(per_task).map(|first| first..total.min(first + per_task));
        parallel::for_each(
            threads,
            tasks,
            || Machine::new(self, &memories, workgroups, together),
            Machine::run,
        );
        Ok(())
    }
}
