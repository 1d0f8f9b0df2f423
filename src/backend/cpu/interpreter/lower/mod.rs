//! Turns a kernel's naga IR into [`Code`]. Calls are inlined, and a value of any type is its scalars.

mod expression;
mod places;
mod statement;
mod subgroups;
mod watch;

use std::{ops::Range, rc::Rc};

use naga::{
    AddressSpace, BuiltIn, Expression, Function, Handle, Span, TypeInner, valid::FunctionInfo,
};
use rustc_hash::FxHashMap;

use self::places::{Pointer, Space};
use super::{
    check::Site,
    code::{Action, Code, Input, Label, Node, Value, Variable},
    formula::Formula,
};
use crate::{
    Result,
    shader::{
        Shader,
        ir::{self, Leaf},
        scalar::{Kind, Op},
    },
};

/// Copying a large value takes a node for each scalar, so a short source can ask for many.
const MAX_NODES: usize = 4_000_000;

struct Lowerer<'a> {
    shader: &'a Shader,
    code: Code,
    sites: Vec<Site>,
    globals: Vec<Pointer<'a>>,
    /// No function calls itself, so all its calls can share their variables.
    storage: FxHashMap<Option<Handle<Function>>, FunctionStorage<'a>>,
    /// How many nodes leave for each label.
    exits: Vec<u32>,
    /// The sum of [`Node::size`].
    size: usize,
}

#[derive(Clone)]
struct FunctionStorage<'a> {
    result: Pointer<'a>,
    locals: Vec<Pointer<'a>>,
    local_scalars: Range<u32>,
}

#[derive(Clone)]
enum Operand<'a> {
    Scalars(Rc<[Value]>),
    Pointer(Pointer<'a>),
}

/// One call of a function.
struct Frame<'a> {
    function: &'a Function,
    info: &'a FunctionInfo,
    arguments: Vec<Operand<'a>>,
    storage: FunctionStorage<'a>,
    values: FxHashMap<Handle<Expression>, Operand<'a>>,
    exits: Exits,
}

/// The block that each way out leaves.
#[derive(Clone, Copy)]
struct Exits {
    on_break: Label,
    on_continue: Label,
    on_return: Label,
}

pub(super) fn lower(shader: &Shader) -> Result<(Code, Vec<Site>)> {
    let module = &shader.module;
    let mut code = Code { inputs: Input::Length(shader.slots.len()).number(), ..Code::default() };
    for _ in 0..code.inputs {
        code.values.fresh(false);
    }
    let mut lowerer = Lowerer {
        shader,
        code,
        sites: Vec::new(),
        globals: Vec::new(),
        storage: FxHashMap::default(),
        exits: Vec::new(),
        size: 0,
    };
    for (handle, _) in module.global_variables.iter() {
        let pointer = lowerer.global(handle);
        lowerer.globals.push(pointer);
    }
    let mut arguments = Vec::new();
    for argument in &shader.entry_point().function.arguments {
        let inputs = ir::inputs(module, argument).into_iter();
        arguments.push(Operand::Scalars(inputs.flat_map(|input| lowerer.input(input)).collect()));
    }
    lowerer.call(None, arguments);
    if lowerer.is_too_long() {
        let message = format!(
            "on the CPU the kernel takes more than {MAX_NODES} instructions; each call and each copy of an array counts, so keep large arrays in a buffer"
        );
        return Err(shader.source.error_at(Span::UNDEFINED, message));
    }
    lowerer.code.labels = lowerer.exits.len() as u32;
    Ok((lowerer.code, lowerer.sites))
}

impl<'a> Lowerer<'a> {
    fn is_too_long(&self) -> bool {
        self.size > MAX_NODES
    }

    fn push(&mut self, action: Action, operands: &[Value], results: &[Value]) {
        let node = Node::new(action, operands, results);
        self.size += node.size();
        self.code.nodes.push(node);
    }

    /// Pushes a node that has one result.
    fn define(&mut self, action: Action, operands: &[Value], kind: Kind) -> Value {
        let result = self.code.values.fresh(kind.bytes() == 8);
        self.push(action, operands, &[result]);
        result
    }

    fn word(&mut self, word: u32) -> Value {
        self.code.values.word(word)
    }

    fn compute(&mut self, op: Op, on: Kind, result: Kind, operands: &[Value]) -> Value {
        match op {
            Op::Bitcast(Kind::F16) => {
                let mask = self.word(0xffff);
                self.compute_word(Op::And, operands[0], mask)
            }
            Op::Bitcast(_) => operands[0],
            Op::Convert(Kind::I32 | Kind::U32)
                if matches!(on, Kind::Bool | Kind::I32 | Kind::U32) =>
            {
                operands[0]
            }
            _ => self.define(Action::Compute(Formula::of(op, on)), operands, result),
        }
    }

    fn compute_word(&mut self, op: Op, a: Value, b: Value) -> Value {
        self.compute(op, Kind::U32, Kind::U32, &[a, b])
    }

    fn leaves(&self, ty: &TypeInner) -> Vec<Leaf> {
        ir::leaves(&self.shader.module, ty)
    }

    fn global(&mut self, handle: Handle<naga::GlobalVariable>) -> Pointer<'a> {
        let Shader { module, slots, .. } = self.shader;
        let global = &module.global_variables[handle];
        let name = global.name.as_deref().unwrap_or_default();
        if let Some(slot) = slots.iter().position(|slot| slot.global == handle) {
            return Pointer::new(name, Space::Memory(slot), 0);
        }
        if global.space == AddressSpace::WorkGroup {
            let fixed = self.code.workgroup_bytes;
            self.code.workgroup_bytes += ir::size_of(module, global.ty).next_multiple_of(16);
            let offset = Some(Input::WorkgroupMemory.value());
            return Pointer { offset, ..Pointer::new(name, Space::Memory(slots.len()), fixed) };
        }
        let pointer = self.variable(name, &self.leaves(&module.types[global.ty].inner));
        let initial =
            global.init.map(|init| ir::constant(module, &module.global_expressions, init));
        self.initialize(&pointer, initial);
        pointer
    }

    fn variable(&mut self, name: &'a str, leaves: &[Leaf]) -> Pointer<'a> {
        let variables = &mut self.code.variables;
        let first = variables.len() as u32;
        variables.extend(
            leaves.iter().map(|leaf| Variable { is_wide: leaf.kind.bytes() == 8, is_kept: false }),
        );
        Pointer::new(name, Space::Variable(first..variables.len() as u32), first)
    }

    /// With no values, a variable starts as zeros.
    fn initialize(&mut self, variable: &Pointer<'a>, values: Option<Vec<ir::Constant>>) {
        let Space::Variable(scalars) = &variable.space else { unreachable!("it is a variable") };
        for (at, scalar) in scalars.clone().enumerate() {
            let bits = values.as_ref().map_or(0, |values| values[at].bits);
            let value =
                self.code.values.of_bits(bits, self.code.variables[scalar as usize].is_wide);
            self.push(Action::Set(scalar), &[value], &[]);
        }
    }

    fn input(&mut self, input: BuiltIn) -> Vec<Value> {
        let vector = |input: fn(usize) -> Input| (0..3).map(|axis| input(axis).value()).collect();
        match input {
            BuiltIn::GlobalInvocationId => vector(Input::GlobalId),
            BuiltIn::LocalInvocationId => vector(Input::LocalId),
            BuiltIn::WorkGroupId => vector(Input::WorkgroupId),
            BuiltIn::NumWorkGroups => vector(Input::WorkgroupCount),
            BuiltIn::LocalInvocationIndex => vec![Input::LocalIndex.value()],
            _ if ir::is_subgroup_input(&input) => vec![self.subgroup_input(input)],
            _ => self.shader.workgroup_size().map(|size| self.word(size)).into(),
        }
    }

    /// Of a function, or else of the entry point. Returns its result.
    fn call(
        &mut self,
        handle: Option<Handle<Function>>,
        arguments: Vec<Operand<'a>>,
    ) -> Vec<Value> {
        let Shader { module, info, .. } = self.shader;
        let (function, info) = match handle {
            Some(handle) => (&module.functions[handle], &info[handle]),
            None => (&self.shader.entry_point().function, info.get_entry_point(0)),
        };
        let result =
            function.result.iter().flat_map(|result| self.leaves(&module.types[result.ty].inner));
        let result: Vec<_> = result.collect();
        let storage = self.storage.get(&handle).cloned().unwrap_or_else(|| {
            let storage = self.storage_for(function, &result);
            self.storage.insert(handle, storage.clone());
            storage
        });
        self.initialize(&storage.result, None);
        for (pointer, (_, local)) in storage.locals.iter().zip(function.local_variables.iter()) {
            self.initialize(
                pointer,
                local.init.map(|init| ir::constant(module, &function.expressions, init)),
            );
        }
        self.scope(|lowerer, on_return| {
            let exits = Exits { on_break: on_return, on_continue: on_return, on_return };
            let values = FxHashMap::default();
            let mut frame =
                Frame { function, info, arguments, storage: storage.clone(), values, exits };
            lowerer.block(&mut frame, &function.body);
        });
        self.push(Action::Forget(storage.local_scalars), &[], &[]);
        self.read(&storage.result, &result)
    }

    fn storage_for(&mut self, function: &'a Function, result: &[Leaf]) -> FunctionStorage<'a> {
        let result = self.variable("", result);
        let first = self.code.variables.len() as u32;
        let mut locals = Vec::new();
        for (_, local) in function.local_variables.iter() {
            let leaves = self.leaves(&self.shader.module.types[local.ty].inner);
            locals.push(self.variable(local.name.as_deref().unwrap_or_default(), &leaves));
        }
        FunctionStorage { result, locals, local_scalars: first..self.code.variables.len() as u32 }
    }
}
