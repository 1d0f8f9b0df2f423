//! Makes each `atomic<f32>` an `atomic<u32>` of its bits, and each sum a compare-and-swap loop.

use std::collections::HashSet;

use naga::{
    Arena, AtomicFunction, BinaryOperator, Block, Expression, Function, Handle, LocalVariable,
    Module, PredeclaredType, Scalar, Span, Statement, Type, TypeInner,
    valid::{FunctionInfo, ModuleInfo},
};

use super::edit;
use crate::shader::{ir, types};

type Value = Handle<Expression>;

#[derive(Clone, Copy)]
struct Types {
    float: Handle<Type>,
    bits: Handle<Type>,
    /// What `atomicCompareExchangeWeak` gives.
    outcome: Handle<Type>,
}

pub(super) fn emulate(module: &mut Module, info: &ModuleInfo) {
    let [float, bits] = [Scalar::F32, Scalar::U32].map(|scalar| {
        module.types.insert(Type { name: None, inner: TypeInner::Scalar(scalar) }, Span::UNDEFINED)
    });
    let outcome = module
        .generate_predeclared_type(PredeclaredType::AtomicCompareExchangeWeakResult(Scalar::U32));
    let pointers: Vec<_> = (ir::functions(module).zip(ir::infos(module, info)))
        .map(|(function, info)| float_pointers(module, function, info))
        .collect();
    for (function, pointers) in edit::functions(module).zip(pointers) {
        if !pointers.is_empty() {
            rewrite(function, &pointers, Types { float, bits, outcome });
        }
    }
    types::amend(module, |ty| {
        if ty.inner == TypeInner::Atomic(Scalar::F32) {
            ty.inner = TypeInner::Atomic(Scalar::U32);
        }
    });
}

fn float_pointers(module: &Module, function: &Function, info: &FunctionInfo) -> HashSet<Value> {
    let target = |handle: Value| ir::target_type(module, info[handle].ty.inner_with(&module.types));
    let all = function.expressions.iter().map(|(handle, _)| handle);
    all.filter(|&handle| target(handle) == TypeInner::Atomic(Scalar::F32)).collect()
}

fn rewrite(function: &mut Function, pointers: &HashSet<Value>, types: Types) {
    let original = function.clone();
    let variable = LocalVariable { name: Some("anygpu_seen".into()), ty: types.bits, init: None };
    let seen = function.local_variables.append(variable, Span::UNDEFINED);
    // What gave a float now gives its bits, from memory or from that variable, and they are cast.
    let moved = edit::expressions(function, |old, expression, arena| {
        let bits = match original.expressions[old] {
            Expression::Load { pointer } if pointers.contains(&pointer) => expression.clone(),
            Expression::AtomicResult { ty, .. } if ty == types.float => Expression::Load {
                pointer: arena.append(Expression::LocalVariable(seen), Span::UNDEFINED),
            },
            _ => return,
        };
        *expression =
            Expression::Bitcast { expr: arena.append(bits, Span::UNDEFINED), ty: types.float };
    });
    let pointers: HashSet<_> = pointers.iter().map(|pointer| moved[pointer.index()]).collect();
    let Function { expressions, body, .. } = function;
    let seen = expressions.append(Expression::LocalVariable(seen), Span::UNDEFINED);
    edit::statements(body, &mut |statement| {
        let mut writer = Writer { expressions, statements: Vec::new(), types, seen };
        match statement {
            Statement::Store { pointer, value } if pointers.contains(&pointer) => {
                let value = writer.compute(Expression::Bitcast { expr: value, ty: types.bits });
                writer.statements.push(Statement::Store { pointer, value });
            }
            Statement::Atomic { pointer, fun, value, result } if pointers.contains(&pointer) => {
                match fun {
                    AtomicFunction::Add => writer.combine(pointer, BinaryOperator::Add, value),
                    AtomicFunction::Subtract => {
                        writer.combine(pointer, BinaryOperator::Subtract, value)
                    }
                    _ => writer.exchange(pointer, value),
                }
                if let Some(result) = result {
                    let loaded = ir::operands(&writer.expressions[result])[0];
                    writer.statements.extend([loaded, result].map(edit::emit));
                }
            }
            other => writer.statements.push(other),
        }
        writer.statements
    });
}

struct Writer<'a> {
    expressions: &'a mut Arena<Expression>,
    statements: Vec<Statement>,
    types: Types,
    /// The variable that is left with the bits that were in memory.
    seen: Value,
}

impl Writer<'_> {
    fn compute(&mut self, expression: Expression) -> Value {
        let value = self.expressions.append(expression, Span::UNDEFINED);
        self.statements.push(edit::emit(value));
        value
    }

    fn note_seen(&mut self, value: Value) {
        self.statements.push(Statement::Store { pointer: self.seen, value });
    }

    /// Writes a float, if memory has the bits that are expected.
    fn swap(&mut self, pointer: Value, float: Value, compare: Option<Value>) -> Value {
        let value = self.compute(Expression::Bitcast { expr: float, ty: self.types.bits });
        let ty = if compare.is_some() { self.types.outcome } else { self.types.bits };
        let result = Expression::AtomicResult { ty, comparison: compare.is_some() };
        let result = self.expressions.append(result, Span::UNDEFINED);
        let fun = AtomicFunction::Exchange { compare };
        self.statements.push(Statement::Atomic { pointer, fun, value, result: Some(result) });
        result
    }

    fn exchange(&mut self, pointer: Value, value: Value) {
        let old = self.swap(pointer, value, None);
        self.note_seen(old);
    }

    fn combine(&mut self, pointer: Value, op: BinaryOperator, right: Value) {
        let first = self.compute(Expression::Load { pointer });
        self.note_seen(first);
        let before = std::mem::take(&mut self.statements);

        let expected = self.compute(Expression::Load { pointer: self.seen });
        let left = self.compute(Expression::Bitcast { expr: expected, ty: self.types.float });
        let combined = self.compute(Expression::Binary { op, left, right });
        let base = self.swap(pointer, combined, Some(expected));
        let [old, is_exchanged] =
            [0, 1].map(|index| self.compute(Expression::AccessIndex { base, index }));
        self.note_seen(old);
        let accept = Block::from_vec(vec![Statement::Break]);
        self.statements.push(Statement::If {
            condition: is_exchanged,
            accept,
            reject: Block::new(),
        });

        let body = Block::from_vec(std::mem::replace(&mut self.statements, before));
        self.statements.push(Statement::Loop { body, continuing: Block::new(), break_if: None });
    }
}
