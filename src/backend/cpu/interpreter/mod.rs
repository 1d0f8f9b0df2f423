//! Runs a user's kernel with no driver and no compiler.
//!
//! Hundreds of invocations run in step, one to a lane, so an instruction is a SIMD loop and the cost of
//! interpreting is spread thin. A mask says which lanes are on the current path, and a barrier has nothing
//! to do. Values that are the same in all lanes, or rise evenly across them, are computed once.

mod affine;
mod allocate;
mod batches;
mod buffers;
mod check;
mod code;
mod formula;
mod instruction;
mod lower;
mod machine;
mod mask;
mod memory;
mod optimize;
mod registers;
mod rules;
mod subgroups;
mod words;

use naga::{AtomicFunction, BuiltIn};

use self::{
    allocate::Allocated,
    batches::{Batches, Workgroup},
    buffers::{Buffer, Words},
    check::Checker,
    code::{Action, Code, Input},
    machine::Machine,
    mask::{CHUNK, MAX_CHUNKS},
    memory::Memory,
};
use super::{
    blocks::blocks,
    parallel::{self, Stop},
};
use crate::{
    Error, Result,
    backend::Argument,
    shader::{
        Shader,
        ir::{self, RuntimeArray},
        scalar::Kind,
    },
};

/// More lanes spread the cost of an instruction further, until the registers leave the cache.
const MAX_LANES: usize = MAX_CHUNKS * CHUNK;
const MIN_LANES: usize = 128;
/// For a batch. Most registers are uniform or affine, and never touch theirs.
const REGISTER_BYTES: usize = 384 << 10;
const WORKGROUP_BYTES: usize = 128 << 10;

/// The most register memory for one thread.
const MAX_REGISTER_BYTES: usize = 1 << 30;
/// The most words in all the threads' copies of a buffer that is only added to.
const MAX_TOTALS: usize = 1 << 24;

/// What an instruction in a loop is taken to cost, against one outside.
const LOOP_COST: usize = 256;

pub(crate) struct Program {
    code: Allocated,
    workgroup: Workgroup,
    /// Whether its invocations work together, or ask where in a workgroup they are.
    knows_workgroups: bool,
    slots: Vec<Slot>,
    /// A guess at an invocation's cost, in instructions.
    cost: usize,
    /// What its instructions show to the checker.
    sites: Vec<check::Site>,
}

struct Slot {
    tail: Option<RuntimeArray>,
    /// The type of its atomics, if the kernel adds to those and does nothing else with it.
    summed: Option<Kind>,
}

impl Program {
    pub fn compile(shader: &Shader) -> Result<Self> {
        let (mut code, sites) = shader.source.with_stack(|| lower::lower(shader))?;
        optimize::optimize(&mut code, shader);
        let slots = shader.slots.iter().enumerate();
        Ok(Self {
            code: allocate::allocate(&code),
            workgroup: Workgroup { size: shader.workgroup_size(), bytes: code.workgroup_bytes },
            knows_workgroups: code.workgroup_bytes > 0 || knows_workgroups(shader),
            slots: slots
                .map(|(at, slot)| Slot { tail: slot.tail, summed: summed(&code, at) })
                .collect(),
            cost: cost(&code),
            sites,
        })
    }

    fn invocations(&self) -> usize {
        self.workgroup.size.iter().product::<u32>() as usize
    }

    fn register_bytes(&self, lanes: usize) -> usize {
        let words = self.code.registers.iter().flat_map(|info| info.words(lanes.div_ceil(CHUNK)));
        4 * words.sum::<usize>()
    }

    fn batches(&self, workgroups: [usize; 3], per_thread: usize) -> Batches {
        let lane_bytes = 4 * self.code.registers.iter().filter(|info| !info.is_invariant).count();
        let fitting = 1 << (REGISTER_BYTES / lane_bytes).clamp(MIN_LANES, MAX_LANES).ilog2();
        let lanes = per_thread.min(fitting).next_multiple_of(CHUNK);
        if !self.knows_workgroups {
            let whole = [0, 1, 2].map(|axis| workgroups[axis] * self.workgroup.size[axis] as usize);
            return Batches::of_invocations(whole, lanes);
        }
        let with_room = WORKGROUP_BYTES / (self.workgroup.bytes as usize).max(1);
        Batches::of_workgroups(
            workgroups,
            self.workgroup,
            with_room.min(lanes / self.invocations()),
        )
    }

    pub fn run(
        &self,
        shader: &Shader,
        arguments: &mut [Argument<'_>],
        workgroups: [u32; 3],
    ) -> Result<()> {
        let counts = workgroups.map(|count| count as usize);
        let invocations = counts.into_iter().fold(self.invocations(), usize::saturating_mul);
        let threads = parallel::threads_for(invocations.saturating_mul(self.cost), 1 << 19);
        let batches = match shader.check() {
            Some(_) => Batches::of_workgroups(counts, self.workgroup, 1),
            None => self.batches(counts, invocations.div_ceil(threads)),
        };
        let bytes = self.register_bytes(batches.lanes());
        if bytes > MAX_REGISTER_BYTES {
            return Err(Error::kernel(format!(
                "a workgroup's values take {bytes} bytes, and the CPU's limit is {MAX_REGISTER_BYTES}; use smaller workgroups"
            )));
        }
        let buffers = (arguments.iter_mut().zip(&self.slots))
            .map(|(argument, slot)| Buffer::of(argument, slot.tail))
            .collect::<Result<Vec<_>>>()?;
        // A copy for each thread pays if the kernel has more to do than clearing it.
        let max_totals = (MAX_TOTALS / threads).min(invocations.saturating_mul(self.cost) / 16);
        let stop = Stop::default();
        let machine = || self.machine(&buffers, &batches, workgroups, max_totals, &stop);

        if let Some(options) = shader.check() {
            let mut machine = machine();
            let mut checker = Checker::new(shader, options, &self.sites, workgroups);
            for number in 0..batches.len() {
                checker.start_workgroup(number as u64);
                machine.run(&batches.get(number), &mut |seen| checker.observe(&seen))?;
            }
            return Ok(());
        }
        let tasks = blocks(0..batches.len(), (batches.len() / (64 * threads)).max(1));
        let threads = threads.min(batches.len());
        parallel::for_each_until_stopped(threads, tasks, &stop, machine, |machine, mut numbers| {
            numbers.try_for_each(|number| machine.run(&batches.get(number), &mut |_| Ok(())))
        })
    }

    fn machine<'a>(
        &'a self,
        buffers: &'a [Buffer<'_>],
        batches: &Batches,
        workgroups: [u32; 3],
        max_totals: usize,
        stop: &'a Stop,
    ) -> Machine<'a> {
        let view = |(buffer, slot): (&'a Buffer<'_>, &Slot)| match (&buffer.words, slot.summed) {
            (Words::ReadOnly(words), _) => Memory::ReadOnly(words),
            (Words::Writable(words), Some(kind)) if words.len() <= max_totals => {
                Memory::totals(words, kind)
            }
            (Words::Writable(words), _) => Memory::Shared(words),
        };
        let slots = buffers.iter().zip(&self.slots).map(view);
        let memories = slots.chain([Memory::own(batches.workgroup_bytes())]).collect();
        let mut machine = Machine::new(self, batches.lanes(), memories, stop);
        let counts = (0..3).map(Input::WorkgroupCount).zip(workgroups);
        let lengths = (0..).map(Input::Length).zip(buffers.iter().map(|buffer| buffer.len));
        machine.start(counts.chain(lengths));
        machine
    }
}

fn knows_workgroups(shader: &Shader) -> bool {
    let module = &shader.module;
    let arguments = &shader.entry_point().function.arguments;
    let mut inputs = arguments.iter().flat_map(|argument| ir::inputs(module, argument));
    inputs.any(|input| !matches!(input, BuiltIn::GlobalInvocationId | BuiltIn::NumWorkGroups))
        || ir::has_barriers(module)
        || ir::has_subgroup_calls(module)
}

/// As [`Slot::summed`].
fn summed(code: &Code, slot: usize) -> Option<Kind> {
    let mut summed = None;
    for node in &code.nodes {
        match node.action {
            Action::Load(place) | Action::Store(place) if place.memory == slot => return None,
            Action::Atomic(atomic) if atomic.place.memory == slot => {
                let adds =
                    matches!(atomic.function, AtomicFunction::Add | AtomicFunction::Subtract);
                if !adds
                    || !node.results.is_empty()
                    || *summed.get_or_insert(atomic.kind) != atomic.kind
                {
                    return None;
                }
            }
            _ => {}
        }
    }
    summed
}

fn cost(code: &Code) -> usize {
    let mut loops = 0;
    let mut cost = 1;
    for node in &code.nodes {
        match node.action {
            Action::Loop(_) => loops += 1,
            Action::Repeat(_) => loops -= 1,
            _ => cost += if loops > 0 { LOOP_COST } else { 1 },
        }
    }
    cost
}
