//! Gives each value a register, by a linear scan, and turns nodes into instructions.

use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use super::{
    code::{Action, Code, Label, Node, Value, ValueInfo},
    formula::Formula,
    instruction::{Instruction, Leave, Move},
    registers::Register,
    rules,
};
use crate::shader::scalar::Op;

#[derive(Default)]
pub(super) struct Allocated {
    pub prologue: Vec<Instruction>,
    pub instructions: Vec<Instruction>,
    pub registers: Vec<ValueInfo>,
    /// Of the deepest block.
    pub depth: usize,
}

struct Allocator<'a> {
    code: &'a Code,
    done: Allocated,
    /// For each label, the position of its `End` or `Repeat`.
    ends: Vec<usize>,
    last_uses: Vec<usize>,
    /// The registers that are given up at each position.
    expiring: FxHashMap<usize, Vec<Register>>,
    /// Narrow ones and wide ones. The latest is taken first, while it is in the cache.
    free: [Vec<Register>; 2],
    homes: Vec<Option<Register>>,
    variables: Vec<Register>,
    /// For a value that a loop goes on with, the value that it takes the place of.
    successors: FxHashMap<Value, Value>,
    blocks: Vec<OpenBlock>,
    loops: Vec<OpenLoop<'a>>,
}

struct OpenBlock {
    label: Label,
    /// The instructions that go to its end if no lane is active.
    skips: Vec<usize>,
}

struct OpenLoop<'a> {
    start: usize,
    values: &'a [Value],
}

pub(super) fn allocate(code: &Code) -> Allocated {
    let mut ends = vec![0; code.labels as usize];
    for (position, node) in code.nodes.iter().enumerate() {
        if let Action::End(label) | Action::Repeat(label) = node.action {
            ends[label.index()] = position;
        }
    }
    let mut allocator = Allocator {
        code,
        done: Allocated::default(),
        last_uses: last_uses(code, &ends),
        ends,
        expiring: FxHashMap::default(),
        free: Default::default(),
        homes: vec![None; code.values.all.len()],
        variables: Vec::new(),
        successors: FxHashMap::default(),
        blocks: Vec::new(),
        loops: Vec::new(),
    };
    for input in 0..code.inputs {
        allocator.register(Value(input));
    }
    for variable in &code.variables {
        let info = ValueInfo::varying(variable.is_wide);
        let register = if variable.is_kept { allocator.declare(info) } else { Register(0) };
        allocator.variables.push(register);
    }
    for node in &code.prologue {
        allocator.node(0, node);
    }
    allocator.done.prologue = std::mem::take(&mut allocator.done.instructions);
    for (position, node) in code.nodes.iter().enumerate() {
        allocator.node(position, node);
        allocator.release(position);
    }
    allocator.done
}

/// A value that enters a loop is needed until that loop ends.
fn last_uses(code: &Code, ends: &[usize]) -> Vec<usize> {
    let mut definitions = vec![0; code.values.all.len()];
    let mut last_uses = definitions.clone();
    let mut loops: Vec<Range<usize>> = Vec::new();
    for (position, node) in code.nodes.iter().enumerate() {
        for operand in &node.operands {
            let outside = loops.partition_point(|open| open.start <= definitions[operand.index()]);
            let until = loops.get(outside).map_or(position, |entered| entered.end);
            last_uses[operand.index()] = until.max(last_uses[operand.index()]);
        }
        for result in &node.results {
            definitions[result.index()] = position;
            last_uses[result.index()] = position;
        }
        match node.action {
            Action::Loop(label) => loops.push(position..ends[label.index()]),
            Action::Repeat(_) => _ = loops.pop(),
            _ => {}
        }
    }
    last_uses
}

impl<'a> Allocator<'a> {
    fn declare(&mut self, info: ValueInfo) -> Register {
        self.done.registers.push(info);
        Register(self.done.registers.len() as u32 - 1)
    }

    /// An input, or a value that is the same throughout a launch, gets a register for good.
    fn register(&mut self, value: Value) -> Register {
        let register =
            self.homes[value.index()].unwrap_or_else(|| self.declare(self.code.values[value]));
        *self.homes[value.index()].insert(register)
    }

    fn take(&mut self, is_wide: bool, until: usize) -> Register {
        let free = self.free[usize::from(is_wide)].pop();
        let register = free.unwrap_or_else(|| self.declare(ValueInfo::varying(is_wide)));
        self.expiring.entry(until).or_default().push(register);
        register
    }

    fn define(&mut self, value: Value, until: usize) -> Register {
        let register = self.take(self.code.values[value].is_wide, until);
        *self.homes[value.index()].insert(register)
    }

    fn result(&mut self, node: &Node) -> Register {
        let result = node.results[0];
        match self.code.values[result].is_invariant {
            true => self.register(result),
            false => self.define(result, self.last_uses[result.index()]),
        }
    }

    fn release(&mut self, position: usize) {
        for register in self.expiring.remove(&position).unwrap_or_default() {
            let is_wide = self.done.registers[register.0 as usize].is_wide;
            self.free[usize::from(is_wide)].push(register);
        }
    }

    fn push(&mut self, instruction: Instruction) {
        self.done.instructions.push(instruction);
    }

    /// Pushes an instruction after which no lane may be active.
    fn push_skipping(&mut self, instruction: Instruction) {
        if let Some(block) = self.blocks.last_mut() {
            block.skips.push(self.done.instructions.len());
        }
        self.push(instruction);
    }

    fn node(&mut self, position: usize, node: &'a Node) {
        let from: Vec<_> = node.operands.iter().map(|&value| self.register(value)).collect();
        let padded = |at: usize| from[at.min(from.len() - 1)];
        let instruction = match node.action {
            Action::Compute(formula @ Formula::Plain(Op::Select, _)) => Instruction::Select {
                rule: rules::rule(formula),
                to: self.in_place(position, node),
                from: [0, 1, 2].map(padded),
            },
            Action::Compute(formula) => Instruction::Compute {
                formula,
                rule: rules::rule(formula),
                to: self.in_place(position, node),
                from: [0, 1, 2].map(padded),
            },
            Action::Pick => {
                Instruction::Pick { to: self.result(node), index: from[0], table: from[1..].into() }
            }
            Action::Get(variable) => Instruction::Get {
                to: self.result(node),
                first: self.variables[variable as usize],
                offset: from.first().copied(),
            },
            Action::Set(variable) => Instruction::Set {
                from: from[0],
                first: self.variables[variable as usize],
                offset: from.get(1).copied(),
            },
            Action::Load(place) => {
                Instruction::Load { to: self.result(node), place, offset: from[0] }
            }
            Action::Store(place) => Instruction::Store { from: from[1], place, offset: from[0] },
            Action::Atomic(atomic) => Instruction::Atomic {
                to: (!node.results.is_empty()).then(|| self.result(node)),
                atomic,
                from: [0, 1, 2].map(padded),
            },
            Action::Subgroup(exchange) => {
                Instruction::Subgroup { to: self.result(node), exchange, from: [0, 1].map(padded) }
            }
            Action::Observe(site) => Instruction::Observe { site, from: from.into() },
            Action::Block(label) => return self.open_block(label),
            Action::Leave { label, when } => return self.leave(label, when, &from),
            Action::End(_) => return self.end_block(),
            Action::Loop(label) => return self.open_loop(label, &node.results, &from),
            Action::Repeat(_) => return self.repeat(position, &from),
            Action::Forget(_) => return,
        };
        self.push(instruction);
    }

    /// The register for what is computed lane by lane, and so may overwrite an operand. If it can, it
    /// goes where the next turn of its loop expects it.
    fn in_place(&mut self, position: usize, node: &Node) -> Register {
        self.release(position);
        let result = node.results[0];
        match self.successors.get(&result) {
            Some(&replaced) if self.last_uses[replaced.index()] <= position => {
                let register = self.register(replaced);
                *self.homes[result.index()].insert(register)
            }
            _ => self.result(node),
        }
    }

    fn results_of(&self, label: Label) -> &'a [Value] {
        &self.code.nodes[self.ends[label.index()]].results
    }

    fn open_block(&mut self, label: Label) {
        for &result in self.results_of(label) {
            self.define(result, self.last_uses[result.index()]);
        }
        self.blocks.push(OpenBlock { label, skips: Vec::new() });
        self.done.depth = self.done.depth.max(self.blocks.len());
    }

    fn leave(&mut self, label: Label, when: bool, from: &[Register]) {
        let depth = self.blocks.iter().rposition(|block| block.label == label).expect("it is open");
        let carried = self.moves(self.results_of(label), &from[1..]).into();
        let leave = Leave { condition: from[0], when, depth, carried, otherwise: usize::MAX };
        self.push_skipping(Instruction::Leave(leave));
    }

    fn end_block(&mut self) {
        let end = self.done.instructions.len();
        for skip in self.blocks.pop().expect("it is open").skips {
            if let Instruction::Leave(Leave { otherwise, .. })
            | Instruction::Join { otherwise, .. } = &mut self.done.instructions[skip]
            {
                *otherwise = end;
            }
        }
        self.push_skipping(Instruction::Join { depth: self.blocks.len(), otherwise: usize::MAX });
    }

    fn moves(&mut self, to: &[Value], from: &[Register]) -> Vec<Move> {
        let all = to.iter().zip(from).map(|(&to, &from)| Move { to: self.register(to), from });
        all.filter(|step| step.to != step.from).collect()
    }

    fn open_loop(&mut self, label: Label, values: &'a [Value], initial: &[Register]) {
        let end = self.ends[label.index()];
        for (&value, &next) in values.iter().zip(&self.code.nodes[end].operands) {
            self.define(value, end);
            self.successors.insert(next, value);
        }
        for step in self.moves(values, initial) {
            self.push(Instruction::Move(step));
        }
        self.loops.push(OpenLoop { start: self.done.instructions.len(), values });
    }

    /// The moves are meant to be at once, so what one of them overwrites is first set aside.
    fn repeat(&mut self, position: usize, next: &[Register]) {
        let OpenLoop { start, values } = self.loops.pop().expect("it is open");
        let mut moves = self.moves(values, next);
        let overwritten: FxHashSet<_> = moves.iter().map(|step| step.to).collect();
        for step in moves.iter_mut().filter(|step| overwritten.contains(&step.from)) {
            let aside = self.take(self.done.registers[step.from.0 as usize].is_wide, position);
            self.push(Instruction::Move(Move { to: aside, from: step.from }));
            step.from = aside;
        }
        for step in moves {
            self.push(Instruction::Move(step));
        }
        self.push(Instruction::Jump(start));
    }
}
