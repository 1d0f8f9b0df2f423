//! The loop that runs instructions on one thread.

use super::{
    Program,
    batches::Batch,
    code::Input,
    instruction::{Instruction, Leave, Move},
    mask::{CHUNK, Mask},
    memory::{Access, Memory},
    registers::{Form, Register, Registers},
};
use crate::{
    Result,
    backend::cpu::{parallel::Stop, simd},
};

/// How many batches and steps of loops go between two looks for an interruption.
const STEPS_PER_CHECK: u32 = 1024;

pub(super) struct Machine<'a> {
    program: &'a Program,
    registers: Registers,
    /// The slots, and then workgroup memory.
    memories: Vec<Memory<'a>>,
    /// All the lanes of the batch, and those that are on the current path.
    all: Mask,
    active: Mask,
    /// At the end of each block around it.
    waiting: Vec<Mask>,
    leaving: Mask,
    stop: &'a Stop,
    steps: u32,
}

/// What the active lanes have for the operands of a site.
pub(super) struct Observation<'a> {
    pub site: usize,
    pub active: &'a Mask,
    registers: &'a Registers,
    operands: &'a [Register],
}

impl Observation<'_> {
    pub fn get(&self, operand: usize, lane: usize) -> u64 {
        self.registers.get(self.operands[operand], lane)
    }
}

pub(super) type Observer<'a> = dyn FnMut(Observation<'_>) -> Result<()> + 'a;

impl<'a> Machine<'a> {
    pub fn new(
        program: &'a Program,
        lanes: usize,
        memories: Vec<Memory<'a>>,
        stop: &'a Stop,
    ) -> Self {
        Self {
            program,
            registers: Registers::new(&program.code.registers, lanes.div_ceil(CHUNK)),
            memories,
            all: Mask::default(),
            active: Mask::default(),
            waiting: vec![Mask::default(); program.code.depth],
            leaving: Mask::default(),
            stop,
            steps: 0,
        }
    }

    /// Takes the inputs that all batches share, and computes what follows from them.
    pub fn start(&mut self, inputs: impl Iterator<Item = (Input, u32)>) {
        for (input, value) in inputs {
            self.registers.set_uniform(Register(input.number()), value.into());
        }
        self.execute(&self.program.code.prologue, &mut |_| Ok(()))
            .expect("it has no loops or sites");
    }

    /// It fails only if the observer does, or by an interruption.
    pub fn run(&mut self, batch: &Batch, observer: &mut Observer<'_>) -> Result<()> {
        if batch.extent != self.registers.extent() {
            self.registers.set_extent(batch.extent);
            self.all = Mask::first(batch.extent.iter().product::<u32>() as usize);
        }
        for &(input, value) in &batch.inputs {
            self.registers.set_affine(Register(input.number()), value);
        }
        self.active = self.all.clone();
        self.memories.last().expect("there is workgroup memory").clear();
        self.count_step()?;
        self.execute(&self.program.code.instructions, observer)
    }

    #[inline(always)]
    fn count_step(&mut self) -> Result<()> {
        self.steps = self.steps.wrapping_add(1);
        if self.steps.is_multiple_of(STEPS_PER_CHECK) { self.stop.check() } else { Ok(()) }
    }

    fn execute(&mut self, code: &[Instruction], observer: &mut Observer<'_>) -> Result<()> {
        let mut next = 0;
        while let Some(instruction) = code.get(next) {
            next += 1;
            let Self { registers, active, .. } = &*self;
            match *instruction {
                Instruction::Compute { ref formula, ref rule, to, from } => {
                    registers.compute(formula, rule, to, from, active.chunks);
                }
                Instruction::Select { ref rule, to, from } => match registers.uniform(from[0]) {
                    Some(holds) => {
                        registers.copy(to, from[if holds != 0 { 1 } else { 2 }], active.chunks)
                    }
                    None => registers.compute_lanes(rule, to, from, active.chunks),
                },
                Instruction::Move(Move { to, from }) => registers.copy(to, from, active.chunks),
                Instruction::Load { to, place, offset } => {
                    self.memories[place.memory]
                        .load(Access { registers, active, place, offset }, to);
                }
                Instruction::Leave(ref leave) => {
                    self.leave(leave);
                    if self.active.is_empty() {
                        next = leave.otherwise;
                    }
                }
                Instruction::Join { depth, otherwise } => {
                    self.active.clone_from(&self.waiting[depth]);
                    self.waiting[depth].clear();
                    if self.active.is_empty() {
                        next = otherwise;
                    }
                }
                Instruction::Jump(target) => {
                    self.count_step()?;
                    next = target;
                }
                Instruction::Observe { site, ref from } => {
                    observer(Observation { site, active, registers, operands: from })?;
                }
                _ => self.run_rarer(instruction),
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn leave(&mut self, leave: &Leave) {
        match self.registers.uniform(leave.condition) {
            Some(bits) if (bits != 0) != leave.when => {}
            Some(_) => {
                leave.carry(&self.registers, &self.active, &mut self.waiting);
                self.active.clear();
            }
            None => {
                self.split(leave);
                if !self.leaving.is_empty() {
                    leave.carry(&self.registers, &self.leaving, &mut self.waiting);
                }
            }
        }
    }

    #[inline(never)]
    fn split(&mut self, leave: &Leave) {
        let Self { registers, active, leaving, .. } = self;
        let conditions = registers.lanes(leave.condition, active.chunks);
        let flip = if leave.when { 0 } else { u32::MAX };
        simd::vectorize(
            #[inline(always)]
            move || {
                active.split(
                    leaving,
                    #[inline(always)]
                    |chunk| {
                        let conditions: [u32; CHUNK] = conditions.read(chunk);
                        let mut word = 0;
                        for (lane, holds) in conditions.into_iter().enumerate() {
                            word |= (holds & 1) << lane;
                        }
                        word ^ flip
                    },
                );
            },
        );
    }

    #[inline(never)]
    fn run_rarer(&self, instruction: &Instruction) {
        let Self { registers, active, memories, .. } = self;
        match *instruction {
            Instruction::Store { from, place, offset } => {
                let access = Access { registers, active, place, offset };
                memories[place.memory].store(access, from, active.has_same_lanes(&self.all));
            }
            Instruction::Atomic { to, atomic, from: [offset, value, expected] } => {
                let access = Access { registers, active, place: atomic.place, offset };
                memories[atomic.place.memory].update(access, atomic, [value, expected], to);
            }
            Instruction::Subgroup { to, exchange, from } => {
                exchange.run(registers, to, from, active, self.program.invocations());
            }
            Instruction::Pick { to, index, ref table } => {
                self.pick(to, index, |index| table.get(index as usize).copied());
            }
            Instruction::Get { to, first, offset: None } => {
                registers.copy(to, first, active.chunks)
            }
            Instruction::Get { to, first, offset: Some(offset) } => {
                self.pick(to, offset, |offset| first.past(offset));
            }
            Instruction::Set { from, first, offset } => self.set(from, first, offset),
            _ => unreachable!("`run` takes the rest"),
        }
    }

    /// Each lane reads the register of its choice, or zero.
    fn pick(&self, to: Register, index: Register, chosen: impl Fn(u32) -> Option<Register>) {
        let Self { registers, active, .. } = self;
        if let Some(index) = registers.uniform(index) {
            return match chosen(index as u32) {
                Some(from) => registers.copy(to, from, active.chunks),
                None => registers.set_uniform(to, 0),
            };
        }
        let indices = registers.lanes(index, active.chunks).words();
        registers.output(to);
        active.lanes().for_each(|lane| {
            let from = chosen(indices[lane].get());
            registers.set(to, lane, from.map_or(0, |from| registers.get(from, lane)));
        });
    }

    fn set(&self, from: Register, first: Register, offset: Option<Register>) {
        let Self { registers, active, all, .. } = self;
        if let Some(offset) = offset.filter(|&offset| registers.form(offset) != Form::Uniform) {
            let offsets = registers.lanes(offset, active.chunks).words();
            return active.lanes().for_each(|lane| {
                if let Some(to) = first.past(offsets[lane].get()) {
                    registers.make_varying(to, all.chunks);
                    registers.set(to, lane, registers.get(from, lane));
                }
            });
        }
        match first.past(offset.map_or(0, |offset| registers.affine(offset).first)) {
            Some(to) if active.has_same_lanes(all) => registers.copy(to, from, all.chunks),
            Some(to) => registers.blend(to, from, active, all.chunks),
            None => {}
        }
    }
}

impl Leave {
    /// Takes some lanes, with their values, to wait at the block's end.
    fn carry(&self, registers: &Registers, leaving: &Mask, waiting: &mut [Mask]) {
        let waiting = &mut waiting[self.depth];
        for &Move { to, from } in &self.carried {
            match waiting.is_empty() {
                true => registers.copy(to, from, leaving.chunks),
                false => registers.blend(to, from, leaving, waiting.chunks),
            }
        }
        waiting.add(leaving);
    }
}
