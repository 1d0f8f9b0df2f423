//! One thread's registers, and the loop that runs instructions on them.

use std::{
    ops::Range,
    sync::atomic::{AtomicU32, Ordering::Relaxed},
};

use bytemuck::{cast_slice, cast_slice_mut};

use super::{
    Program,
    instruction::{ACTIVE, Address, Instruction, Register, Space},
    memory::{GANG, Memory, Words},
    tight::{self, File, TightLoop, Values},
};
use crate::{
    backend::cpu::{
        blocks::blocks,
        simd::{self, Scratch},
    },
    shader::scalar::Kind,
};

pub(super) struct Machine<'a> {
    program: &'a Program,
    memories: &'a [Memory<'a>],
    workgroups: [u32; 3],
    /// How many workgroups run side by side.
    together: usize,
    lanes: usize,
    registers: Scratch,
    constants: Scratch,
    file: Scratch,
    workgroup_memory: Vec<AtomicU32>,
}

/// The registers other than the one being written.
struct Reader<'a> {
    lanes: usize,
    before: &'a [u32],
    after: &'a [u32],
    after_start: usize,
    constants: &'a [u32],
}

impl Register {
    #[inline(always)]
    fn words(self, lanes: usize) -> Range<usize> {
        let start = self.start as usize * lanes;
        start..start + (lanes << usize::from(self.is_wide))
    }
}

impl<'a> Reader<'a> {
    #[inline(always)]
    fn get(&self, register: Register) -> &'a [u32] {
        let words = register.words(self.lanes);
        match register {
            Register { is_constant: true, .. } => &self.constants[words],
            _ if words.start < self.before.len() => &self.before[words],
            _ => &self.after[words.start - self.after_start..words.end - self.after_start],
        }
    }
}

impl<'a> Machine<'a> {
    pub fn new(
        program: &'a Program,
        memories: &'a [Memory<'a>],
        workgroups: [u32; 3],
        together: usize,
    ) -> Self {
        let invocations = program.invocations();
        let inputs = &program.inputs;
        let lanes = (together * invocations).next_multiple_of(GANG);
        let mut constants = Scratch::default();
        // One more, which stays zero, stands in for the varying part of a fixed address.
        for (words, constant) in constants
            .resized::<u32>(2 * lanes * (program.constants.len() + 1))
            .chunks_mut(2 * lanes)
            .zip(&program.constants)
        {
            if constant.kind.bytes() == 8 {
                cast_slice_mut(words).fill(constant.bits)
            } else {
                words.fill(constant.bits as u32)
            }
        }
        let mut registers = Scratch::default();
        let words = registers.resized::<u32>(program.words * lanes);
        let mut fill = |register: Register, value: &dyn Fn(u32) -> u32| {
            (0..)
                .zip(&mut words[register.words(lanes)])
                .for_each(|(lane, word)| *word = value(lane))
        };
        let size = program.workgroup_size;
        let invocations = invocations as u32;
        fill(inputs.local_index, &|lane| lane % invocations);
        fill(inputs.workgroup_memory, &|lane| lane / invocations * program.workgroup_bytes);
        for axis in 0..3 {
            fill(inputs.local_id[axis], &|lane| {
                lane / size[..axis].iter().product::<u32>() % size[axis]
            });
            fill(inputs.workgroup_count[axis], &|_| workgroups[axis]);
        }
        inputs
            .lengths
            .iter()
            .zip(memories)
            .for_each(|(&register, memory)| fill(register, &|_| memory.len));
        let workgroup_memory = (0..together * program.workgroup_bytes as usize / 4)
            .map(|_| AtomicU32::new(0))
            .collect();
        Self {
            program,
            memories,
            workgroups,
            together,
            lanes,
            registers,
            constants,
            file: Scratch::default(),
            workgroup_memory,
        }
    }

    pub fn run(&mut self, workgroups: Range<usize>) {
        let program = self.program;
        let invocations = self.program.invocations();
        let lanes = self.lanes;
        let [columns, rows, _] = self.workgroups.map(|count| count as usize);
        let mut frame = Frame {
            lanes,
            registers: self.registers.resized(program.words * lanes),
            constants: cast_slice(self.constants.bytes()),
            zero: Register {
                start: 2 * program.constants.len() as u32,
                is_wide: false,
                is_constant: true,
            },
            memories: self.memories,
            invocations,
            file: &mut self.file,
            workgroup_memory: Words::Writable(&self.workgroup_memory),
        };
        for first in workgroups.clone().step_by(self.together) {
            let count = self.together.min(workgroups.end - first);
            for (place, group) in (first..first + count).enumerate() {
                for (register, id) in program.inputs.workgroup_id.iter().zip([
                    group % columns,
                    group / columns % rows,
                    group / columns / rows,
                ]) {
                    frame.registers[register.words(lanes)][place * invocations..][..invocations]
                        .fill(id as u32);
                }
            }
            let (active, idle) =
                frame.registers[ACTIVE.words(lanes)].split_at_mut(count * invocations);
            active.fill(1);
            idle.fill(0);
            self.workgroup_memory.iter().for_each(|word| word.store(0, Relaxed));
            frame.run(&program.code);
        }
    }
}

struct Frame<'a> {
    lanes: usize,
    registers: &'a mut [u32],
    constants: &'a [u32],
    zero: Register,
    /// In a workgroup.
    invocations: usize,
    file: &'a mut Scratch,
    memories: &'a [Memory<'a>],
    workgroup_memory: Words<'a>,
}

/// Separates one register from the rest.
#[inline(always)]
fn split<'a>(
    registers: &'a mut [u32],
    constants: &'a [u32],
    lanes: usize,
    to: Register,
) -> (&'a mut [u32], Reader<'a>) {
    let words = to.words(lanes);
    let (before, rest) = registers.split_at_mut(words.start);
    let (out, after) = rest.split_at_mut(words.len());
    (out, Reader { lanes, before, after, after_start: words.end, constants })
}

impl Frame<'_> {
    /// Returns whether any lane reaches the end. Some lane is active at the start.
    ///
    /// This recurses on the caller's stack, so all else is in other functions: inlined, and with no
    /// optimisation, they would take tens of kilobytes for each level.
    fn run(&mut self, code: &[Instruction]) -> bool {
        for instruction in code {
            let goes_on = match *instruction {
                Instruction::If { condition, waiting, ref accept, ref reject } => {
                    self.clear(waiting);
                    let accepted = self.divert(waiting, condition, false) && self.run(accept);
                    let rejected = reject.is_empty() || (self.swap(waiting) && self.run(reject));
                    (accepted || rejected) && self.rejoin(waiting)
                }
                Instruction::Scope { left, ref body } => {
                    self.clear(left);
                    self.run(body);
                    self.rejoin(left)
                }
                Instruction::Leave { left, condition, when } => self.divert(left, condition, when),
                Instruction::Loop(ref body) => {
                    while self.run(body) {}
                    false
                }
                Instruction::TightLoop(ref tight) => {
                    self.run_tight(tight);
                    false
                }
                _ => {
                    self.compute(instruction);
                    true
                }
            };
            if !goes_on {
                return false;
            }
        }
        true
    }

    #[inline]
    fn compute(&mut self, instruction: &Instruction) {
        match *instruction {
            Instruction::Compute { rule, to, from: [a, b, c], .. } => {
                let (out, reader) = split(self.registers, self.constants, self.lanes, to);
                let bytes = |register| cast_slice(reader.get(register));
                rule(cast_slice_mut(out), [bytes(a), bytes(b), bytes(c)]);
            }
            Instruction::Assign { to, from } => {
                let (out, reader) = split(self.registers, self.constants, self.lanes, to);
                let values = reader.get(from);
                let active = reader.get(ACTIVE);
                if to.is_wide {
                    assign::<u64>(cast_slice_mut(out), cast_slice(values), active);
                } else {
                    assign(out, values, active);
                }
            }
            _ => self.access(instruction),
        }
    }

    fn run_tight(&mut self, tight: &TightLoop) {
        let file: &mut File =
            self.file.resized::<Values>(256).try_into().expect("it has that many");
        for lanes in blocks(0..self.lanes, tight::LANES) {
            file[0].0.fill(0);
            for (own, values) in
                tight.registers.iter().zip(&mut *file).filter(|(own, _)| own.is_outer)
            {
                let all = if own.register.is_constant { self.constants } else { &*self.registers };
                values.0[..lanes.len()]
                    .copy_from_slice(&all[own.register.words(self.lanes)][lanes.clone()]);
            }
            if tight::is_any(&file[0]) {
                tight.run(file);
                for (own, values) in tight
                    .registers
                    .iter()
                    .zip(&*file)
                    .filter(|(own, _)| own.is_outer && own.is_written)
                {
                    self.registers[own.register.words(self.lanes)][lanes.clone()]
                        .copy_from_slice(&values.0[..lanes.len()]);
                }
            }
        }
    }

    fn clear(&mut self, mask: Register) {
        self.registers[mask.words(self.lanes)].fill(0);
    }

    /// Moves the active lanes whose condition equals `when` to another mask. Returns whether any stay.
    fn divert(&mut self, to: Register, condition: Register, when: bool) -> bool {
        let (active, rest) = self.registers.split_at_mut(self.lanes);
        let shifted = |register: Register| Register {
            start: register.start - u32::from(!register.is_constant),
            ..register
        };
        let (diverted, reader) = split(rest, self.constants, self.lanes, shifted(to));
        let conditions = reader.get(shifted(condition));
        simd::vectorize(
            #[inline(always)]
            move || {
                let mut any = 0;
                for ((active, diverted), &condition) in
                    active.iter_mut().zip(diverted).zip(conditions)
                {
                    let going = *active & u32::from((condition != 0) == when);
                    *diverted |= going;
                    *active ^= going;
                    any |= *active;
                }
                any != 0
            },
        )
    }

    /// Exchanges the active lanes with a mask's. Returns whether any lane is then active.
    fn swap(&mut self, mask: Register) -> bool {
        let (active, rest) = self.registers.split_at_mut(self.lanes);
        active
            .swap_with_slice(&mut rest[mask.words(self.lanes).start - self.lanes..][..self.lanes]);
        active.iter().fold(0, |any, lane| any | lane) != 0
    }

    /// Makes a mask's lanes active too. Returns whether any lane is.
    fn rejoin(&mut self, mask: Register) -> bool {
        let (active, reader) = split(self.registers, self.constants, self.lanes, ACTIVE);
        let waiting = reader.get(mask);
        simd::vectorize(
            #[inline(always)]
            move || {
                let mut any = 0;
                for (active, &waiting) in active.iter_mut().zip(waiting) {
                    *active |= waiting;
                    any |= *active;
                }
                any != 0
            },
        )
    }

    /// Runs an instruction in which each lane goes its own way through memory or registers.
    fn access(&mut self, instruction: &Instruction) {
        let (lanes, zero) = (self.lanes, self.zero);
        let memory = |address: Address| match address.space {
            Space::Slot(slot) => &self.memories[slot].words,
            Space::Workgroup => &self.workgroup_memory,
        };
        let everything = Reader {
            lanes,
            before: self.registers,
            after: &[],
            after_start: 0,
            constants: self.constants,
        };
        match *instruction {
            Instruction::Load { to, address, kind } => {
                let (out, reader) = split(self.registers, self.constants, lanes, to);
                load(
                    memory(address),
                    reader.get(address.offset.varying.unwrap_or(zero)),
                    address.offset.fixed,
                    kind,
                    out,
                );
            }
            Instruction::Store { from, address, kind } if kind.bytes() == 4 => {
                let offsets = everything.get(address.offset.varying.unwrap_or(zero));
                memory(address).store_lanes(
                    offsets,
                    address.offset.fixed,
                    everything.get(from),
                    everything.get(ACTIVE),
                );
            }
            Instruction::Store { from, address, kind } => {
                let memory = memory(address);
                let values = everything.get(from);
                for_active(&everything, address, zero, |lane, at| match kind.bytes() {
                    8 => (0..2).for_each(|half| {
                        memory.set_word(at.wrapping_add(4 * half), values[2 * lane + half as usize])
                    }),
                    bytes => memory.set_part(at, bytes, values[lane]),
                });
            }
            Instruction::Atomic { to, address, function, is_signed, value, expected } => {
                let (out, reader) = split(self.registers, self.constants, lanes, to);
                let memory = memory(address);
                let values = reader.get(value);
                let expected = reader.get(expected);
                for_active(&reader, address, zero, |lane, at| {
                    out[lane] = memory.atomic(at, function, is_signed, values[lane], expected[lane])
                });
            }
            Instruction::Subgroup(call) => {
                let (out, reader) = split(self.registers, self.constants, lanes, call.to);
                call.run(
                    out,
                    |register| reader.get(register),
                    reader.get(ACTIVE),
                    self.invocations,
                );
            }
            Instruction::Pick { to, ref table, first, index } => {
                let (out, reader) = split(self.registers, self.constants, lanes, to);
                let width = out.len() / lanes;
                for (lane, (&index, _)) in reader
                    .get(index)
                    .iter()
                    .zip(reader.get(ACTIVE))
                    .enumerate()
                    .filter(|(_, (_, active))| **active != 0)
                {
                    let source = reader.get(table[first + index as usize]);
                    (lane * width..(lane + 1) * width).for_each(|word| out[word] = source[word]);
                }
            }
            Instruction::Put { from, ref table, first, index } => {
                let width = 1 + usize::from(from.is_wide);
                for lane in 0..lanes {
                    if self.registers[lane] != 0 {
                        let to = table[first + self.registers[index.words(lanes)][lane] as usize];
                        let (out, reader) = split(self.registers, self.constants, lanes, to);
                        (lane * width..(lane + 1) * width)
                            .for_each(|word| out[word] = reader.get(from)[word]);
                    }
                }
            }
            _ => unreachable!("`run` and `compute` take the rest"),
        }
    }
}

fn assign<T: Copy>(out: &mut [T], values: &[T], active: &[u32]) {
    simd::vectorize(
        #[inline(always)]
        move || {
            for ((out, &value), &active) in out.iter_mut().zip(values).zip(active) {
                *out = std::hint::select_unpredictable(active != 0, value, *out);
            }
        },
    );
}

/// Calls `each` with every active lane and its address.
#[inline(always)]
fn for_active(
    reader: &Reader<'_>,
    address: Address,
    zero: Register,
    mut each: impl FnMut(usize, u32),
) {
    let offsets = reader.get(address.offset.varying.unwrap_or(zero));
    for (lane, (&offset, &active)) in offsets.iter().zip(reader.get(ACTIVE)).enumerate() {
        if active != 0 {
            each(lane, offset.wrapping_add(address.offset.fixed));
        }
    }
}

/// Reading is harmless at any address, so the inactive lanes are not worth skipping.
fn load(memory: &Words<'_>, offsets: &[u32], fixed: u32, kind: Kind, out: &mut [u32]) {
    let addresses = offsets.iter().map(|offset| offset.wrapping_add(fixed));
    match kind.bytes() {
        4 => memory.load_lanes(offsets, fixed, out),
        8 => out
            .as_chunks_mut()
            .0
            .iter_mut()
            .zip(addresses)
            .for_each(|(out, at)| *out = [memory.word(at), memory.word(at.wrapping_add(4))]),
        bytes => out.iter_mut().zip(addresses).for_each(|(out, at)| *out = memory.part(at, bytes)),
    }
}
