//! Questions about naga IR that more than one pass asks.

use naga::proc::IndexableLength;
use naga::{
    Arena, ArraySize, AtomicFunction, Block, Expression, Handle, Literal, Module, Span, Statement,
    Type, TypeInner,
};
use smallvec::{SmallVec, smallvec};

use super::scalar::Kind;

pub(crate) type Operands = SmallVec<[Handle<Expression>; 4]>;

pub(crate) fn size_of(module: &Module, ty: Handle<Type>) -> u32 {
    module.types[ty].inner.try_size(module.to_ctx()).unwrap_or(u32::MAX)
}

/// The array at the end of a buffer, whose length the buffer's size decides.
#[derive(Clone, Copy)]
pub(crate) struct RuntimeArray {
    pub offset: u32,
    pub stride: u32,
}

pub(crate) fn runtime_array(module: &Module, ty: Handle<Type>) -> Option<RuntimeArray> {
    match &module.types[ty].inner {
        &TypeInner::Array { size: ArraySize::Dynamic, stride, .. } => {
            Some(RuntimeArray { offset: 0, stride })
        }
        TypeInner::Struct { members, .. } => {
            let last = members.last()?;
            runtime_array(module, last.ty)
                .map(|array| RuntimeArray { offset: last.offset, ..array })
        }
        _ => None,
    }
}

/// What a vector, a matrix and an array have in common.
pub(crate) struct Sequence {
    pub element: TypeInner,
    /// `None` for a runtime-sized array.
    pub len: Option<u32>,
    pub stride: u32,
}

pub(crate) fn sequence(module: &Module, ty: &TypeInner) -> Option<Sequence> {
    Some(match *ty {
        TypeInner::Vector { size, scalar } => Sequence {
            element: TypeInner::Scalar(scalar),
            len: Some(size as u32),
            stride: scalar.width.into(),
        },
        TypeInner::Matrix { columns, rows, scalar } => {
            let stride = (rows as u32).next_power_of_two() * u32::from(scalar.width);
            Sequence {
                element: TypeInner::Vector { size: rows, scalar },
                len: Some(columns as u32),
                stride,
            }
        }
        TypeInner::Array { base, size, stride } => {
            let len = match size.resolve(module.to_ctx()) {
                Ok(IndexableLength::Known(len)) => Some(len),
                _ => None,
            };
            Sequence { element: module.types[base].inner.clone(), len, stride }
        }
        _ => return None,
    })
}

/// One scalar of a value.
#[derive(Clone, Copy)]
pub(crate) struct Leaf {
    pub kind: Kind,
    pub offset: u32,
}

/// The scalars of a type of fixed size, in order.
pub(crate) fn leaves(module: &Module, ty: &TypeInner) -> Vec<Leaf> {
    let shifted = |leaves: &[Leaf], by: u32| {
        leaves.iter().map(|leaf| Leaf { offset: leaf.offset + by, ..*leaf }).collect::<Vec<_>>()
    };
    match (ty, sequence(module, ty)) {
        (TypeInner::Scalar(scalar) | TypeInner::Atomic(scalar), _) => {
            vec![Leaf { kind: Kind::of(*scalar), offset: 0 }]
        }
        (TypeInner::Struct { members, .. }, _) => members
            .iter()
            .flat_map(|member| {
                shifted(&leaves(module, &module.types[member.ty].inner), member.offset)
            })
            .collect(),
        (_, Some(Sequence { element, len, stride, .. })) => {
            let each = leaves(module, &element);
            (0..len.unwrap_or(0)).flat_map(|index| shifted(&each, index * stride)).collect()
        }
        _ => Vec::new(),
    }
}

/// How many [`leaves`] a type has.
pub(crate) fn leaf_count(module: &Module, ty: &TypeInner) -> u32 {
    match (ty, sequence(module, ty)) {
        (TypeInner::Scalar(_) | TypeInner::Atomic(_), _) => 1,
        (TypeInner::Struct { members, .. }, _) => {
            members.iter().map(|member| leaf_count(module, &module.types[member.ty].inner)).sum()
        }
        (_, Some(Sequence { element, len, .. })) => len.unwrap_or(0) * leaf_count(module, &element),
        _ => 0,
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Constant {
    pub kind: Kind,
    pub bits: u64,
}

impl Constant {
    pub fn of(literal: Literal) -> Self {
        let bits = match literal {
            Literal::F64(value) | Literal::AbstractFloat(value) => value.to_bits(),
            Literal::F32(value) => value.to_bits().into(),
            Literal::F16(value) => value.to_bits().into(),
            Literal::U16(value) => value.into(),
            Literal::I16(value) => (value as u16).into(),
            Literal::U32(value) => value.into(),
            Literal::I32(value) => (value as u32).into(),
            Literal::U64(value) => value,
            Literal::I64(value) | Literal::AbstractInt(value) => value as u64,
            Literal::Bool(value) => value.into(),
        };
        Self { kind: Kind::of(literal.scalar()), bits }
    }
}

/// The scalars of a constant expression, which naga has already folded.
pub(crate) fn constant(
    module: &Module,
    arena: &Arena<Expression>,
    expression: Handle<Expression>,
) -> Vec<Constant> {
    match &arena[expression] {
        Expression::Literal(literal) => vec![Constant::of(*literal)],
        Expression::Constant(handle) => {
            constant(module, &module.global_expressions, module.constants[*handle].init)
        }
        Expression::ZeroValue(ty) => leaves(module, &module.types[*ty].inner)
            .iter()
            .map(|leaf| Constant { kind: leaf.kind, bits: 0 })
            .collect(),
        Expression::Compose { components, .. } => {
            components.iter().flat_map(|&part| constant(module, arena, part)).collect()
        }
        Expression::Splat { size, value } => constant(module, arena, *value).repeat(*size as usize),
        other => unreachable!("{other:?} is not a folded constant"),
    }
}

/// Whether an access into `len` elements is in range, whatever the values are. A runtime-sized array
/// has at least one element.
pub(crate) fn stays_in_range(
    module: &Module,
    function: &naga::Function,
    access: Handle<Expression>,
    len: Option<u32>,
) -> bool {
    use naga::{BinaryOperator as Op, MathFunction};
    let arena = &function.expressions;
    let known = |value| match arena[value] {
        Expression::Literal(_) | Expression::Constant(_) => {
            match constant(module, arena, value)[..] {
                [Constant { kind: Kind::U32, bits }] => Some(bits as u32),
                _ => None,
            }
        }
        _ => None,
    };
    let greatest = match arena[access] {
        Expression::AccessIndex { index, .. } => Some(index),
        Expression::Access { index, .. } => match arena[index] {
            Expression::Binary { op: Op::Modulo, right, .. } => {
                known(right).map(|count| count.saturating_sub(1))
            }
            Expression::Binary { op: Op::And, right: bound, .. }
            | Expression::Math { fun: MathFunction::Min, arg1: Some(bound), .. } => known(bound),
            _ => known(index),
        },
        _ => None,
    };
    greatest.is_some_and(|greatest| greatest < len.unwrap_or(1))
}

/// What a compute expression is computed from.
pub(crate) fn operands(expression: &Expression) -> Operands {
    use Expression as E;
    match *expression {
        E::Compose { ref components, .. } => components[..].into(),
        E::Access { base: a, index: b } | E::Binary { left: a, right: b, .. } => smallvec![a, b],
        E::AccessIndex { base: a, .. }
        | E::Splat { value: a, .. }
        | E::Swizzle { vector: a, .. }
        | E::Load { pointer: a }
        | E::Unary { expr: a, .. }
        | E::Relational { argument: a, .. }
        | E::As { expr: a, .. }
        | E::Bitcast { expr: a, .. }
        | E::ArrayLength(a) => smallvec![a],
        E::Select { condition, accept, reject } => smallvec![condition, accept, reject],
        E::CooperativeLoad { data, .. } => smallvec![data.pointer, data.stride],
        E::CooperativeMultiplyAdd { a, b, c } => smallvec![a, b, c],
        E::Math { arg, arg1, arg2, arg3, .. } => {
            [Some(arg), arg1, arg2, arg3].into_iter().flatten().collect()
        }
        _ => Operands::new(),
    }
}

/// The expressions that a statement reads before it has any effect.
pub(crate) fn statement_operands(statement: &Statement) -> Operands {
    match *statement {
        Statement::If { condition: a, .. }
        | Statement::Switch { selector: a, .. }
        | Statement::Return { value: Some(a) } => smallvec![a],
        Statement::Store { pointer, value } => smallvec![pointer, value],
        Statement::Atomic {
            fun: AtomicFunction::Exchange { compare: Some(compare) },
            pointer,
            value,
            ..
        } => smallvec![pointer, value, compare],
        Statement::Atomic { pointer, value, .. } => smallvec![pointer, value],
        Statement::SubgroupBallot { predicate, .. } => predicate.into_iter().collect(),
        Statement::SubgroupCollectiveOperation { argument, .. } => smallvec![argument],
        Statement::SubgroupGather { mut mode, argument, .. } => {
            [argument].into_iter().chain(gather_index(&mut mode).copied()).collect()
        }
        Statement::Call { ref arguments, .. } | Statement::DebugPrintf { ref arguments, .. } => {
            arguments[..].into()
        }
        Statement::CooperativeStore { target, data } => {
            smallvec![target, data.pointer, data.stride]
        }
        _ => Operands::new(),
    }
}

/// The value by which each invocation picks another.
pub(crate) fn gather_index(mode: &mut naga::GatherMode) -> Option<&mut Handle<Expression>> {
    use naga::GatherMode::*;
    match mode {
        Broadcast(index) | Shuffle(index) | ShuffleDown(index) | ShuffleUp(index)
        | ShuffleXor(index) | QuadBroadcast(index) => Some(index),
        BroadcastFirst | QuadSwap(_) => None,
    }
}

/// Whether the invocations of a subgroup take part in it together.
pub(crate) fn is_subgroup_call(statement: &Statement) -> bool {
    use Statement::*;
    matches!(
        statement,
        SubgroupBallot { .. }
            | SubgroupGather { .. }
            | SubgroupCollectiveOperation { .. }
            | ControlBarrier(naga::Barrier::SUB_GROUP)
    )
}

pub(crate) fn is_subgroup_input(input: &naga::BuiltIn) -> bool {
    use naga::BuiltIn::*;
    matches!(input, NumSubgroups | SubgroupId | SubgroupInvocationId | SubgroupSize)
}

pub(crate) fn has_subgroup_calls(module: &Module) -> bool {
    functions(module).any(|function| {
        statements(&function.body).iter().any(|nested| is_subgroup_call(nested.statement))
    })
}

/// The blocks directly inside a statement.
pub(crate) fn children(statement: &Statement) -> SmallVec<[&Block; 2]> {
    match statement {
        Statement::Block(block) => smallvec![block],
        Statement::If { accept, reject, .. } => smallvec![accept, reject],
        Statement::Loop { body, continuing, .. } => smallvec![body, continuing],
        Statement::Switch { cases, .. } => cases.iter().map(|case| &case.body).collect(),
        _ => SmallVec::new(),
    }
}

/// A statement, with its position and how many blocks are around it.
pub(crate) struct Nested<'a> {
    pub statement: &'a Statement,
    pub span: Span,
    pub depth: usize,
}

/// Every statement in a block, however deep, in no particular order.
pub(crate) fn statements(block: &Block) -> Vec<Nested<'_>> {
    let within = |block, depth| {
        Block::span_iter(block).map(move |(statement, &span)| Nested { statement, span, depth })
    };
    let mut all: Vec<_> = within(block, 0).collect();
    let mut next = 0;
    while let Some(&Nested { statement, depth, .. }) = all.get(next) {
        all.extend(children(statement).into_iter().flat_map(|child| within(child, depth + 1)));
        next += 1;
    }
    all
}

/// A module's functions, callees first, and then its entry points.
pub(crate) fn functions(module: &Module) -> impl Iterator<Item = &naga::Function> {
    module
        .functions
        .iter()
        .map(|(_, function)| function)
        .chain(module.entry_points.iter().map(|entry| &entry.function))
}

/// What validation found of each of [`functions`].
pub(crate) fn infos<'a>(
    module: &'a Module,
    info: &'a naga::valid::ModuleInfo,
) -> impl Iterator<Item = &'a naga::valid::FunctionInfo> {
    let called = module.functions.iter().map(|(handle, _)| &info[handle]);
    called.chain((0..module.entry_points.len()).map(|index| info.get_entry_point(index)))
}

pub(crate) fn has_barriers(module: &Module) -> bool {
    let is_barrier = |nested: &Nested<'_>| {
        matches!(
            nested.statement,
            Statement::ControlBarrier(_) | Statement::WorkGroupUniformLoad { .. }
        )
    };
    functions(module).any(|function| statements(&function.body).iter().any(is_barrier))
}

/// The built-in values in an entry point's argument: its own, or one for each member of its struct.
pub(crate) fn inputs(module: &Module, argument: &naga::FunctionArgument) -> Vec<naga::BuiltIn> {
    let bindings = match &module.types[argument.ty].inner {
        TypeInner::Struct { members, .. } => members.iter().map(|member| &member.binding).collect(),
        _ => vec![&argument.binding],
    };
    bindings
        .into_iter()
        .filter_map(|binding| {
            if let Some(naga::Binding::BuiltIn(input)) = binding { Some(*input) } else { None }
        })
        .collect()
}

/// The type itself, or what it points to.
pub(crate) fn target_type(module: &Module, ty: &TypeInner) -> TypeInner {
    ty.pointer_base_type().map_or_else(|| ty.clone(), |base| base.inner_with(&module.types).clone())
}

/// A block as runs of expressions to evaluate, each followed by a statement unless the block ends.
/// naga breaks such a run at every literal, though nothing happens in between.
#[cfg(any(cuda, opencl))]
pub(crate) fn steps(
    block: &Block,
) -> impl Iterator<Item = (Vec<Handle<Expression>>, Option<&Statement>)> {
    let emitted = |statement: &Statement| {
        if let Statement::Emit(range) = statement { Some(range.clone()) } else { None }
    };
    block.split_inclusive(move |statement| emitted(statement).is_none()).map(move |run| {
        (
            run.iter().filter_map(emitted).flatten().collect(),
            run.last().filter(|last| emitted(last).is_none()),
        )
    })
}
