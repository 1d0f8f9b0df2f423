//! Turns statements into instructions. Calls are inlined, and registers are handed out as a stack.

use std::{collections::HashMap, sync::Arc};

use naga::{
    AddressSpace, AtomicFunction, Block, BuiltIn, Expression, Function, Handle, Statement,
    SwitchCase, SwitchValue, TypeInner, valid::FunctionInfo,
};

use super::{
    Inputs, Program,
    expression::{Pointer, Value},
    instruction::{Address, Instruction, Offset, Register, Space},
    rules,
    tight::TightLoop,
};
use crate::{
    Result,
    shader::{
        Shader,
        ir::{self, Constant},
        scalar::{Kind, Op},
    },
};

/// Copying a large value takes an instruction for each scalar, so a short source can ask for many.
const MAX_INSTRUCTIONS: usize = 4_000_000;

/// What an instruction in a loop is taken to cost, against one outside.
const LOOP_COST: usize = 32;

pub(super) struct Compiler<'a> {
    pub shader: &'a Shader,
    pub inputs: Inputs,
    pub globals: Vec<Pointer>,
    code: Vec<Instruction>,
    constants: HashMap<Constant, Register>,
    /// The first free word of the register file, and the most that it has been.
    pub top: u32,
    words: u32,
    instructions: usize,
    loops: usize,
    cost: usize,
}

/// One call of a function.
pub(super) struct Frame<'a> {
    pub function: &'a Function,
    pub info: &'a FunctionInfo,
    pub arguments: Vec<Value>,
    pub locals: Vec<Pointer>,
    pub values: HashMap<Handle<Expression>, Value>,
    result: Vec<Register>,
    exits: Exits,
}

/// Where the lanes go that meet each way out.
#[derive(Clone, Copy, Default)]
struct Exits {
    on_break: Register,
    on_continue: Register,
    on_return: Register,
}

pub(super) fn program(shader: &Shader) -> Result<Program> {
    let module = &shader.module;
    let entry = shader.entry_point();
    let mut compiler = Compiler {
        shader,
        inputs: Inputs::default(),
        globals: Vec::new(),
        code: Vec::new(),
        constants: HashMap::new(),
        top: 1,
        words: 1,
        instructions: 0,
        loops: 0,
        cost: 0,
    };
    let mut word = || compiler.register(Kind::U32);
    compiler.inputs = Inputs {
        local_id: [(); 3].map(|()| word()),
        local_index: word(),
        workgroup_id: [(); 3].map(|()| word()),
        workgroup_count: [(); 3].map(|()| word()),
        workgroup_memory: word(),
        lengths: shader.slots.iter().map(|_| word()).collect(),
    };
    let mut workgroup_bytes = 0;
    for (handle, global) in module.global_variables.iter() {
        let pointer = match shader.slots.iter().position(|slot| slot.global == handle) {
            Some(slot) => {
                Pointer::Memory(Address { space: Space::Slot(slot), offset: Offset::default() })
            }
            None if global.space == AddressSpace::WorkGroup => {
                let offset = Offset {
                    fixed: workgroup_bytes,
                    varying: Some(compiler.inputs.workgroup_memory),
                    guard: None,
                };
                workgroup_bytes += ir::size_of(module, global.ty).next_multiple_of(16);
                Pointer::Memory(Address { space: Space::Workgroup, offset })
            }
            None => compiler.variable(
                &module.types[global.ty].inner,
                global.init.map(|init| ir::constant(module, &module.global_expressions, init)),
            ),
        };
        compiler.globals.push(pointer);
    }
    let arguments = (entry.function.arguments.iter())
        .map(|argument| {
            Value::Scalars(
                ir::inputs(module, argument)
                    .into_iter()
                    .flat_map(|input| compiler.input(input))
                    .collect(),
            )
        })
        .collect();
    compiler.call(&entry.function, shader.info.get_entry_point(0), arguments);
    if compiler.is_too_long() {
        let message = format!(
            "on the CPU the kernel takes more than {MAX_INSTRUCTIONS} instructions; copy fewer large arrays by value"
        );
        return Err(shader.source.error_at(naga::Span::UNDEFINED, message));
    }
    let mut constants: Vec<_> = compiler.constants.into_iter().collect();
    constants.sort_by_key(|(_, register)| register.start);
    Ok(Program {
        code: compiler.code,
        constants: constants.into_iter().map(|(constant, _)| constant).collect(),
        words: compiler.words as usize,
        inputs: compiler.inputs,
        workgroup_size: entry.workgroup_size,
        workgroup_bytes,
        tails: shader.slots.iter().map(|slot| slot.tail).collect(),
        cost: compiler.cost,
    })
}

impl<'a> Compiler<'a> {
    fn is_too_long(&self) -> bool {
        self.instructions > MAX_INSTRUCTIONS
    }

    pub fn push(&mut self, instruction: Instruction) {
        self.instructions += 1;
        self.cost += if self.loops > 0 { LOOP_COST } else { 1 };
        self.code.push(instruction);
    }

    pub fn register(&mut self, kind: Kind) -> Register {
        let register = Register { start: self.top, is_wide: kind.bytes() == 8, is_constant: false };
        self.top += kind.bytes().div_ceil(4);
        self.words = self.words.max(self.top);
        register
    }

    pub fn constant(&mut self, constant: Constant) -> Register {
        let start = 2 * self.constants.len() as u32;
        *self.constants.entry(constant).or_insert(Register {
            start,
            is_wide: constant.kind.bytes() == 8,
            is_constant: true,
        })
    }

    pub fn word(&mut self, value: u32) -> Register {
        self.constant(Constant { kind: Kind::U32, bits: value.into() })
    }

    pub fn compute(&mut self, op: Op, on: Kind, result: Kind, operands: &[Register]) -> Register {
        let to = self.register(result);
        self.push(Instruction::Compute {
            rule: rules::rule(op, on),
            meaning: (op, on),
            to,
            from: [0, 1, 2].map(|index| operands[index.min(operands.len() - 1)]),
        });
        to
    }

    pub fn compute_word(&mut self, op: Op, a: Register, b: Register) -> Register {
        self.compute(op, Kind::U32, Kind::U32, &[a, b])
    }

    pub fn copy(&mut self, from: Register) -> Register {
        let kind = if from.is_wide { Kind::U64 } else { Kind::U32 };
        self.compute(Op::Bitcast(kind), kind, kind, &[from])
    }

    fn variable(&mut self, ty: &TypeInner, initial: Option<Vec<Constant>>) -> Pointer {
        let zeros = || {
            ir::leaves(&self.shader.module, ty)
                .iter()
                .map(|leaf| Constant { kind: leaf.kind, bits: 0 })
                .collect()
        };
        let registers = initial.unwrap_or_else(zeros).into_iter().map(|constant| {
            let value = self.constant(constant);
            self.copy(value)
        });
        Pointer::Variable { table: registers.collect::<Arc<[_]>>(), offset: Offset::default() }
    }

    fn input(&mut self, input: BuiltIn) -> Vec<Register> {
        let size = self.shader.workgroup_size().map(|size| self.word(size));
        match input {
            BuiltIn::LocalInvocationId => self.inputs.local_id.into(),
            BuiltIn::LocalInvocationIndex => vec![self.inputs.local_index],
            BuiltIn::WorkGroupId => self.inputs.workgroup_id.into(),
            BuiltIn::NumWorkGroups => self.inputs.workgroup_count.into(),
            BuiltIn::GlobalInvocationId => (0..3)
                .map(|axis| {
                    let first =
                        self.compute_word(Op::Mul, self.inputs.workgroup_id[axis], size[axis]);
                    self.compute_word(Op::Add, first, self.inputs.local_id[axis])
                })
                .collect(),
            _ if ir::is_subgroup_input(&input) => vec![self.subgroup_input(input)],
            _ => size.into(),
        }
    }

    /// Collects the instructions of `contents`, whose registers are free again afterwards.
    fn nested(&mut self, contents: impl FnOnce(&mut Self)) -> Vec<Instruction> {
        let outer = std::mem::take(&mut self.code);
        let top = self.top;
        contents(self);
        self.top = top;
        std::mem::replace(&mut self.code, outer)
    }

    /// Runs `contents` in the lanes that a guard lets through.
    pub fn guarded(&mut self, guard: Option<Register>, contents: impl FnOnce(&mut Self)) {
        let Some(condition) = guard else { return contents(self) };
        let waiting = self.register(Kind::Bool);
        let accept = self.nested(contents);
        self.push(Instruction::If { condition, waiting, accept, reject: Vec::new() });
    }

    /// A value, or zero in the lanes that a guard stops.
    pub fn or_zero(&mut self, guard: Option<Register>, value: Register, kind: Kind) -> Register {
        let Some(guard) = guard else { return value };
        let zero = self.constant(Constant { kind, bits: 0 });
        self.compute(Op::Select, kind, kind, &[guard, value, zero])
    }

    fn scope(&mut self, contents: impl FnOnce(&mut Self, Register)) {
        let left = self.register(Kind::Bool);
        let body = self.nested(|compiler| contents(compiler, left));
        self.push(Instruction::Scope { left, body });
    }

    fn leave(&mut self, left: Register) {
        let condition = self.word(1);
        self.push(Instruction::Leave { left, condition, when: true });
    }

    fn call(
        &mut self,
        function: &'a Function,
        info: &'a FunctionInfo,
        arguments: Vec<Value>,
    ) -> Value {
        let module = &self.shader.module;
        let leaves = function
            .result
            .iter()
            .flat_map(|result| ir::leaves(module, &module.types[result.ty].inner));
        let result: Vec<_> = leaves.map(|leaf| self.register(leaf.kind)).collect();
        self.scope(|compiler, on_return| {
            let locals = (function.local_variables.iter())
                .map(|(_, local)| {
                    compiler.variable(
                        &module.types[local.ty].inner,
                        local.init.map(|init| ir::constant(module, &function.expressions, init)),
                    )
                })
                .collect();
            let exits = Exits { on_return, ..Exits::default() };
            compiler.block(
                &mut Frame {
                    function,
                    info,
                    arguments,
                    locals,
                    values: HashMap::new(),
                    result: result.clone(),
                    exits,
                },
                &function.body,
            );
        });
        Value::Scalars(result)
    }

    fn block(&mut self, frame: &mut Frame<'a>, block: &'a Block) {
        for (expressions, statement) in ir::steps(block) {
            if !self.is_too_long() {
                self.emit(frame, &expressions);
                if let Some(statement) = statement {
                    self.statement(frame, statement);
                }
            }
        }
    }

    fn statement(&mut self, frame: &mut Frame<'a>, statement: &'a Statement) {
        match *statement {
            Statement::Block(ref block) => {
                let mut code = self.nested(|compiler| compiler.block(frame, block));
                self.code.append(&mut code);
            }
            Statement::If { condition, ref accept, ref reject } => {
                self.branch(frame, condition, accept, reject)
            }
            Statement::Switch { selector, ref cases } => self.switch(frame, selector, cases),
            Statement::Loop { ref body, ref continuing, break_if } => {
                self.repeat(frame, body, continuing, break_if)
            }
            Statement::Break => self.leave(frame.exits.on_break),
            Statement::Continue => self.leave(frame.exits.on_continue),
            Statement::Return { value } => {
                let values = value.map_or(Vec::new(), |value| self.scalars(frame, value));
                for (&to, from) in frame.result.iter().zip(values) {
                    self.push(Instruction::Assign { to, from });
                }
                self.leave(frame.exits.on_return);
            }
            Statement::Store { pointer, value } => self.store(frame, pointer, value),
            Statement::WorkGroupUniformLoad { pointer, result } => {
                let value = self.load(frame, pointer);
                frame.values.insert(result, Value::Scalars(value));
            }
            Statement::Atomic { pointer, fun, value, result } => {
                let outcome = self.atomic(frame, pointer, fun, value);
                frame.values.extend(result.map(|result| (result, Value::Scalars(outcome))));
            }
            Statement::Call { function, ref arguments, result } => {
                let arguments =
                    arguments.iter().map(|&argument| self.value(frame, argument)).collect();
                let value = self.call(
                    &self.shader.module.functions[function],
                    &self.shader.info[function],
                    arguments,
                );
                frame.values.extend(result.map(|result| (result, value)));
            }
            Statement::ControlBarrier(_) | Statement::MemoryBarrier(_) => {}
            _ => self.subgroup_call(frame, statement),
        }
    }

    fn branch(
        &mut self,
        frame: &mut Frame<'a>,
        condition: Handle<Expression>,
        accept: &'a Block,
        reject: &'a Block,
    ) {
        let condition = self.scalars(frame, condition)[0];
        let exit = |only: &Block, other: &Block| match only[..] {
            [Statement::Break] if other.is_empty() => Some(frame.exits.on_break),
            [Statement::Continue] if other.is_empty() => Some(frame.exits.on_continue),
            [Statement::Return { value: None }] if other.is_empty() => Some(frame.exits.on_return),
            _ => None,
        };
        if let Some(left) = exit(accept, reject).or(exit(reject, accept)) {
            return self.push(Instruction::Leave { left, condition, when: reject.is_empty() });
        }
        let waiting = self.register(Kind::Bool);
        let [accept, reject] =
            [accept, reject].map(|arm| self.nested(|compiler| compiler.block(frame, arm)));
        self.push(Instruction::If { condition, waiting, accept, reject });
    }

    /// Each clause takes its lanes and leaves, so that the default can take all that remain.
    fn switch(
        &mut self,
        frame: &mut Frame<'a>,
        selector: Handle<Expression>,
        cases: &'a [SwitchCase],
    ) {
        let selector = self.scalars(frame, selector)[0];
        let outer = frame.exits;
        let mut clauses: Vec<_> = cases.split_inclusive(|case| !case.fall_through).collect();
        clauses.sort_by_key(|clause| clause.iter().any(|case| case.value == SwitchValue::Default));
        self.scope(|compiler, on_break| {
            frame.exits.on_break = on_break;
            for clause in clauses {
                let condition = clause.iter().fold(compiler.word(0), |any, case| {
                    let value = match case.value {
                        SwitchValue::I32(value) => compiler.word(value as u32),
                        SwitchValue::U32(value) => compiler.word(value),
                        SwitchValue::Default => selector,
                    };
                    let matches = compiler.compute_word(Op::Equal, selector, value);
                    compiler.compute_word(Op::Or, any, matches)
                });
                let waiting = compiler.register(Kind::Bool);
                let accept = compiler.nested(|compiler| {
                    for case in clause.iter() {
                        compiler.block(frame, &case.body);
                    }
                    compiler.leave(on_break);
                });
                compiler.push(Instruction::If { condition, waiting, accept, reject: Vec::new() });
            }
        });
        frame.exits = outer;
    }

    fn repeat(
        &mut self,
        frame: &mut Frame<'a>,
        body: &'a Block,
        continuing: &'a Block,
        break_if: Option<Handle<Expression>>,
    ) {
        let outer = frame.exits;
        self.loops += 1;
        self.scope(|compiler, on_break| {
            let iteration = compiler.nested(|compiler| {
                let on_continue = compiler.register(Kind::Bool);
                frame.exits = Exits { on_break, on_continue, ..outer };
                // `continuing` sees the body's values, so their registers stay taken.
                let before = compiler.code.len();
                compiler.block(frame, body);
                if ir::statements(body)
                    .iter()
                    .any(|nested| matches!(nested.statement, Statement::Continue))
                {
                    let body = compiler.code.split_off(before);
                    compiler.push(Instruction::Scope { left: on_continue, body });
                }
                compiler.block(frame, continuing);
                if let Some(condition) =
                    break_if.map(|condition| compiler.scalars(frame, condition)[0])
                {
                    compiler.push(Instruction::Leave { left: on_break, condition, when: true });
                }
            });
            compiler.push(
                TightLoop::of(&iteration)
                    .map_or(Instruction::Loop(iteration), Instruction::TightLoop),
            );
        });
        self.loops -= 1;
        frame.exits = outer;
    }

    fn atomic(
        &mut self,
        frame: &Frame<'a>,
        pointer: Handle<Expression>,
        function: AtomicFunction,
        value: Handle<Expression>,
    ) -> Vec<Register> {
        let Value::Pointer(Pointer::Memory(address)) = self.value(frame, pointer) else {
            unreachable!("atomics are in memory")
        };
        let is_signed = self.type_of(frame, value).scalar_kind() == Some(naga::ScalarKind::Sint);
        let value = self.scalars(frame, value)[0];
        let expected = if let AtomicFunction::Exchange { compare: Some(compare) } = function {
            Some(self.scalars(frame, compare)[0])
        } else {
            None
        };
        let to = self.register(Kind::U32);
        self.guarded(address.offset.guard, |compiler| {
            let expected = expected.unwrap_or(value);
            compiler.push(Instruction::Atomic { to, address, function, is_signed, value, expected })
        });
        let to = self.or_zero(address.offset.guard, to, Kind::U32);
        [to].into_iter()
            .chain(expected.map(|expected| self.compute_word(Op::Equal, to, expected)))
            .collect()
    }
}
