//! Makes a read out of range give zero, and a write do nothing.
//!
//! WGSL lets a driver clamp the index instead, as Metal and some Vulkan drivers do, and OpenGL checks
//! only buffers. Here each index is clamped too, so that reading a scalar or a vector needs no branch.

use std::collections::HashMap;

use naga::{
    Arena, AtomicFunction, BinaryOperator, Block, Expression, Function, Handle, Literal,
    LocalVariable, MathFunction, Module, Scalar, Span, Statement, Type, TypeInner,
    valid::{FunctionInfo, ModuleInfo},
};

use super::edit;
use crate::shader::ir;

type Value = Handle<Expression>;

pub(super) fn guard(module: &mut Module, info: &ModuleInfo) {
    let twins = nameable_twins(module);
    let original = module.clone();
    let originals = ir::functions(&original).zip(ir::infos(&original, info));
    for (function, (unguarded, info)) in edit::functions(module).zip(originals) {
        let mut guards = Guards {
            module: &original,
            function: unguarded,
            info,
            twins: &twins,
            sources: sources(unguarded),
            locals: unguarded.local_variables.clone(),
            conditions: HashMap::new(),
            reads: HashMap::new(),
        };
        let moved = edit::expressions(function, |old, expression, arena| {
            guards.amend(old, expression, arena)
        });
        for (_, local) in guards.locals.iter().skip(function.local_variables.len()) {
            function.local_variables.append(local.clone(), Span::UNDEFINED);
        }
        let mut branches = Branches {
            module: &original,
            arena: &mut function.expressions,
            conditions: renumbered(guards.conditions, &moved),
            reads: renumbered(guards.reads, &moved),
        };
        edit::statements(&mut function.body, &mut |statement| branches.around(statement));
    }
}

/// WGSL cannot name the struct that `atomicCompareExchangeWeak` returns, so a variable that naga is to
/// write back needs another with the same members.
fn nameable_twins(module: &mut Module) -> HashMap<Handle<Type>, Handle<Type>> {
    let mut twins = HashMap::new();
    for &ty in module.special_types.predeclared_types.values() {
        let twin = Type { name: Some("AnygpuOutcome".into()), ..module.types[ty].clone() };
        twins.insert(ty, module.types.insert(twin, Span::UNDEFINED));
    }
    twins
}

fn renumbered<T>(map: HashMap<Value, T>, moved: &[Value]) -> HashMap<Value, T> {
    map.into_iter().map(|(old, value)| (moved[old.index()], value)).collect()
}

/// The pointer that each load and each atomic's result comes from.
fn sources(function: &Function) -> HashMap<Value, Value> {
    let loads = function.expressions.iter().filter_map(|(handle, expression)| match *expression {
        Expression::Load { pointer } => Some((handle, pointer)),
        _ => None,
    });
    let statements = ir::statements(&function.body);
    let results = statements.iter().filter_map(|nested| match *nested.statement {
        Statement::Atomic { pointer, result: Some(result), .. }
        | Statement::WorkGroupUniformLoad { pointer, result } => Some((result, pointer)),
        _ => None,
    });
    loads.chain(results).collect()
}

/// A read that `select` cannot guard. A branch puts its value, or zero, in a variable.
struct Read {
    unguarded: Expression,
    condition: Value,
    variable: Value,
    ty: Handle<Type>,
}

/// The first pass, over expressions. Its keys are their handles before the pass.
struct Guards<'a> {
    module: &'a Module,
    function: &'a Function,
    info: &'a FunctionInfo,
    twins: &'a HashMap<Handle<Type>, Handle<Type>>,
    sources: HashMap<Value, Value>,
    locals: Arena<LocalVariable>,
    /// Whether a pointer is in range, for those that may not be.
    conditions: HashMap<Value, Value>,
    reads: HashMap<Value, Read>,
}

fn add(arena: &mut Arena<Expression>, expression: Expression) -> Value {
    arena.append(expression, Span::UNDEFINED)
}

fn zero(arena: &mut Arena<Expression>, scalar: Scalar) -> Value {
    let literal = Literal::zero(scalar).expect("a value in memory has a concrete type");
    add(arena, Expression::Literal(literal))
}

impl Guards<'_> {
    fn type_of(&self, old: Value) -> &TypeInner {
        self.info[old].ty.inner_with(&self.module.types)
    }

    fn amend(&mut self, old: Value, expression: &mut Expression, arena: &mut Arena<Expression>) {
        let condition = match self.function.expressions[old] {
            Expression::Access { base, .. } | Expression::AccessIndex { base, .. } => {
                let outer = self.conditions.get(&base).copied();
                match (outer, self.clamp(old, base, expression, arena)) {
                    (Some(left), Some(right)) => {
                        let op = BinaryOperator::And;
                        Some(add(arena, Expression::Binary { op, left, right }))
                    }
                    (outer, own) => outer.or(own),
                }
            }
            _ => self.sources.get(&old).and_then(|pointer| self.conditions.get(pointer)).copied(),
        };
        let Some(condition) = condition else { return };
        if self.type_of(old).pointer_space().is_some() {
            self.conditions.insert(old, condition);
        } else {
            *expression = self.or_zero(old, expression.clone(), condition, arena);
        }
    }

    /// Clamps an access's index, and returns whether that was in range. `None` if it always is.
    fn clamp(
        &self,
        old: Value,
        old_base: Value,
        access: &mut Expression,
        arena: &mut Arena<Expression>,
    ) -> Option<Value> {
        let whole = ir::target_type(self.module, self.type_of(old_base));
        let len = ir::sequence(self.module, &whole)?.len;
        if ir::stays_in_range(self.module, self.function, old, len) {
            return None;
        }
        let mut add = |expression| add(arena, expression);
        let (base, index) = match *access {
            Expression::Access { base, index } => {
                (base, add(Expression::As { expr: index, target: Scalar::U32 }))
            }
            Expression::AccessIndex { base, index } => {
                (base, add(Expression::Literal(Literal::U32(index))))
            }
            _ => unreachable!("the caller has an access"),
        };
        let last = match len {
            Some(len) => add(Expression::Literal(Literal::U32(len - 1))),
            None => {
                let left = add(Expression::ArrayLength(base));
                let right = add(Expression::Literal(Literal::U32(1)));
                add(Expression::Binary { op: BinaryOperator::Subtract, left, right })
            }
        };
        let fun = MathFunction::Min;
        let clamped =
            Expression::Math { fun, arg: index, arg1: Some(last), arg2: None, arg3: None };
        *access = Expression::Access { base, index: add(clamped) };
        Some(add(Expression::Binary { op: BinaryOperator::LessEqual, left: index, right: last }))
    }

    fn or_zero(
        &mut self,
        old: Value,
        unguarded: Expression,
        condition: Value,
        arena: &mut Arena<Expression>,
    ) -> Expression {
        let is_of_statement = matches!(
            unguarded,
            Expression::AtomicResult { .. } | Expression::WorkGroupUniformLoadResult { .. }
        );
        let reject = match *self.type_of(old) {
            TypeInner::Scalar(scalar) if !is_of_statement => zero(arena, scalar),
            TypeInner::Vector { size, scalar } if !is_of_statement => {
                let value = zero(arena, scalar);
                add(arena, Expression::Splat { size, value })
            }
            _ => {
                let ty = self.info[old].ty.handle().expect("the module lists such a type");
                // The user's own variable or array may be given the whole struct.
                let is_element = |(_, array): (_, &naga::Type)| matches!(array.inner, TypeInner::Array { base, .. } if base == ty);
                let is_stored =
                    self.function.local_variables.iter().any(|(_, local)| local.ty == ty)
                        || self.module.types.iter().any(is_element);
                let ty = self
                    .twins
                    .get(&ty)
                    .filter(|_| is_of_statement && !is_stored)
                    .copied()
                    .unwrap_or(ty);
                let local = LocalVariable { name: None, ty, init: None };
                let local = self.locals.append(local, Span::UNDEFINED);
                let variable = add(arena, Expression::LocalVariable(local));
                self.reads.insert(old, Read { unguarded, condition, variable, ty });
                return Expression::Load { pointer: variable };
            }
        };
        Expression::Select { condition, accept: add(arena, unguarded), reject }
    }
}

/// The second pass, over statements.
struct Branches<'a> {
    module: &'a Module,
    arena: &'a mut Arena<Expression>,
    conditions: HashMap<Value, Value>,
    reads: HashMap<Value, Read>,
}

impl Branches<'_> {
    fn around(&mut self, mut statement: Statement) -> Vec<Statement> {
        let result = match &statement {
            Statement::Emit(range) => range.first_and_last().map(|(only, _)| only),
            Statement::Atomic { result, .. } => *result,
            Statement::WorkGroupUniformLoad { result, .. } => Some(*result),
            _ => None,
        };
        if let Some((result, read)) = result.and_then(|result| self.reads.remove_entry(&result)) {
            let mut statements = self.fill(read, statement);
            statements.push(edit::emit(result));
            return statements;
        }
        if let Statement::Store { pointer, .. } | Statement::Atomic { pointer, .. } = statement
            && let Some(&condition) = self.conditions.get(&pointer)
        {
            let accept = Block::from_vec(vec![statement]);
            statement = Statement::If { condition, accept, reject: Block::new() };
        }
        vec![statement]
    }

    /// Statements that fill a read's variable, given the one that would have made its value.
    fn fill(&mut self, read: Read, mut source: Statement) -> Vec<Statement> {
        let Read { unguarded, condition, variable: pointer, ty } = read;
        let mut value = add(self.arena, unguarded);
        let mut before = Vec::new();
        let mut accept = Vec::new();
        let mut reject = Vec::new();
        let mut otherwise = add(self.arena, Expression::ZeroValue(ty));
        match &mut source {
            Statement::Atomic { result, fun, .. } => {
                *result = Some(value);
                let fun = *fun;
                accept.push(source);
                if let AtomicFunction::Exchange { compare: Some(compare) } = fun {
                    let [old, is_equal] =
                        [0, 1].map(|index| Expression::AccessIndex { base: value, index });
                    let members = [old, is_equal].map(|member| self.emit(member, &mut accept));
                    value = self
                        .emit(Expression::Compose { ty, components: members.into() }, &mut accept);
                    otherwise = self.exchange_with_zero(compare, ty, &mut reject);
                }
            }
            // It is a barrier, so it stays outside the branch.
            Statement::WorkGroupUniformLoad { result, .. } => {
                *result = value;
                before.push(source);
            }
            _ => accept.push(edit::emit(value)),
        }
        accept.push(Statement::Store { pointer, value });
        reject.push(Statement::Store { pointer, value: otherwise });
        let [accept, reject] = [accept, reject].map(Block::from_vec);
        before.push(Statement::If { condition, accept, reject });
        before
    }

    /// What `atomicCompareExchangeWeak` gives where memory holds zero. A loop that retries it then ends.
    fn exchange_with_zero(
        &mut self,
        compare: Value,
        ty: Handle<Type>,
        block: &mut Vec<Statement>,
    ) -> Value {
        let old = ir::leaves(self.module, &self.module.types[ty].inner)[0].kind;
        let scalar = if old.is_signed() { Scalar::I32 } else { Scalar::U32 };
        let left = zero(self.arena, scalar);
        let is_equal = Expression::Binary { op: BinaryOperator::Equal, left, right: compare };
        let is_equal = self.emit(is_equal, block);
        self.emit(Expression::Compose { ty, components: vec![left, is_equal] }, block)
    }

    fn emit(&mut self, expression: Expression, block: &mut Vec<Statement>) -> Value {
        let value = add(self.arena, expression);
        block.push(edit::emit(value));
        value
    }
}
