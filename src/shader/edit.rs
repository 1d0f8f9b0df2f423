//! Changes to naga IR that more than one pass makes.

use naga::{
    Arena, AtomicFunction, Block, BuiltIn, Expression, Function, Handle, Module, Range, Span,
    Statement,
};

/// In the order of [`ir::functions`](crate::shader::ir::functions).
pub(super) fn functions(module: &mut Module) -> impl Iterator<Item = &mut Function> {
    let called = module.functions.iter_mut().map(|(_, function)| function);
    called.chain(module.entry_points.iter_mut().map(|entry| &mut entry.function))
}

pub(super) fn emit(expression: Handle<Expression>) -> Statement {
    Statement::Emit(Range::new_from_bounds(expression, expression))
}

/// Replaces every statement in a block, however deep.
pub(super) fn statements(block: &mut Block, replace: &mut dyn FnMut(Statement) -> Vec<Statement>) {
    for (mut statement, span) in std::mem::take(block).span_into_iter() {
        match &mut statement {
            Statement::Block(inner) => statements(inner, replace),
            Statement::If { accept: first, reject: second, .. }
            | Statement::Loop { body: first, continuing: second, .. } => {
                statements(first, replace);
                statements(second, replace);
            }
            Statement::Switch { cases, .. } => {
                cases.iter_mut().for_each(|case| statements(&mut case.body, replace))
            }
            _ => {}
        }
        for statement in replace(statement) {
            block.push(statement, span);
        }
    }
}

/// Lets `amend` change each expression, and put new ones ahead of it, where operands must be. It is
/// given the old handle, and the expression with its operands renumbered. Returns the new handles.
pub(super) fn expressions(
    function: &mut Function,
    mut amend: impl FnMut(Handle<Expression>, &mut Expression, &mut Arena<Expression>),
) -> Vec<Handle<Expression>> {
    let mut arena = Arena::new();
    let mut moved = Vec::new();
    let mut runs = Vec::new();
    // What takes the place of an argument is computed as the function starts.
    let mut opening = Vec::new();
    for (handle, mut expression, span) in function.expressions.drain() {
        let start = arena.len();
        for operand in operands(&mut expression) {
            *operand = moved[operand.index()];
        }
        let is_ready = expression.needs_pre_emit();
        amend(handle, &mut expression, &mut arena);
        moved.push(arena.append(expression, span));
        runs.push(arena.range_from(start));
        opening.extend(
            arena
                .range_from(start)
                .filter(|&handle| is_ready && !arena[handle].needs_pre_emit())
                .map(emit),
        );
    }
    let renumber = |handle: &mut Handle<Expression>| *handle = moved[handle.index()];
    statements(&mut function.body, &mut |mut statement| {
        if let Statement::Emit(range) = statement {
            let all = range.flat_map(|handle| runs[handle.index()].clone());
            return all.filter(|&handle| !arena[handle].needs_pre_emit()).map(emit).collect();
        }
        mentions(&mut statement).into_iter().for_each(renumber);
        vec![statement]
    });
    function.body.splice(..0, Block::from_vec(opening));
    let locals = function.local_variables.iter_mut();
    locals.filter_map(|(_, local)| local.init.as_mut()).for_each(renumber);
    let names = function.named_expressions.drain(..);
    function.named_expressions = names.map(|(old, name)| (moved[old.index()], name)).collect();
    function.expressions = arena;
    moved
}

fn operands(expression: &mut Expression) -> Vec<&mut Handle<Expression>> {
    use Expression as E;
    match expression {
        E::Compose { components, .. } => components.iter_mut().collect(),
        E::Access { base: a, index: b } | E::Binary { left: a, right: b, .. } => vec![a, b],
        E::AccessIndex { base: a, .. }
        | E::Splat { value: a, .. }
        | E::Swizzle { vector: a, .. }
        | E::Load { pointer: a }
        | E::Unary { expr: a, .. }
        | E::Relational { argument: a, .. }
        | E::As { expr: a, .. }
        | E::Bitcast { expr: a, .. }
        | E::ArrayLength(a) => vec![a],
        E::Select { condition, accept, reject } => vec![condition, accept, reject],
        E::Math { arg, arg1, arg2, arg3, .. } => {
            [arg].into_iter().chain(arg1).chain(arg2).chain(arg3).collect()
        }
        _ => Vec::new(),
    }
}

/// The expressions that a statement reads or gives a value.
fn mentions(statement: &mut Statement) -> Vec<&mut Handle<Expression>> {
    use Statement as S;
    match statement {
        S::If { condition: a, .. } | S::Switch { selector: a, .. } => vec![a],
        S::Return { value: a } | S::Loop { break_if: a, .. } => a.iter_mut().collect(),
        S::Store { pointer, value: a } | S::WorkGroupUniformLoad { pointer, result: a } => {
            vec![pointer, a]
        }
        S::Atomic { pointer, fun, value, result } => {
            let compare = match fun {
                AtomicFunction::Exchange { compare } => compare.as_mut(),
                _ => None,
            };
            [pointer, value].into_iter().chain(result).chain(compare).collect()
        }
        S::SubgroupBallot { result, predicate } => [result].into_iter().chain(predicate).collect(),
        S::SubgroupCollectiveOperation { argument, result, .. } => vec![argument, result],
        S::SubgroupGather { mode, argument, result } => {
            [argument, result].into_iter().chain(super::ir::gather_index(mode)).collect()
        }
        S::DebugPrintf { arguments, .. } => arguments.iter_mut().collect(),
        S::Call { arguments, result, .. } => arguments.iter_mut().chain(result).collect(),
        _ => Vec::new(),
    }
}

/// Appends an expression.
type Add<'a> = &'a mut dyn FnMut(Expression) -> Handle<Expression>;

/// Replaces each built-in input of the entry point, given which it is and its value.
pub(super) fn inputs(
    module: &mut Module,
    replace: impl Fn(BuiltIn, Handle<Expression>, Add<'_>) -> Handle<Expression>,
) {
    let arguments = module.entry_points[0].function.arguments.clone();
    let inputs: Vec<_> =
        arguments.iter().map(|argument| super::ir::inputs(module, argument)).collect();
    expressions(&mut module.entry_points[0].function, |_, expression, arena| {
        let Expression::FunctionArgument(number) = *expression else { return };
        let argument = &arguments[number as usize];
        let inputs = &inputs[number as usize];
        let mut add = |expression| arena.append(expression, Span::UNDEFINED);
        let base = add(expression.clone());
        *expression = if argument.binding.is_some() {
            let replaced = replace(inputs[0], base, &mut add);
            arena[replaced].clone()
        } else {
            let member = |(index, &input)| {
                replace(input, add(Expression::AccessIndex { base, index }), &mut add)
            };
            Expression::Compose {
                ty: argument.ty,
                components: (0..).zip(inputs).map(member).collect(),
            }
        };
    });
}
