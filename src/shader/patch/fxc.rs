//! Rewrites the assignments that FXC refuses, or crashes on. wgpu uses FXC wherever DXC is not installed.
//!
//! Outside buffers, it cannot assign to a vector's component or a matrix's column through a computed
//! index, so a `switch` picks among constant ones. Nor can it assign so to an array within a struct, in
//! an invocation's own variables. That array is copied out, and back.

use naga::{
    AddressSpace, Arena, Block, Expression, Handle, LocalVariable, Module, Span, Statement,
    SwitchCase, SwitchValue, Type, TypeInner,
    valid::{FunctionInfo, ModuleInfo},
};

use super::edit;
use crate::shader::ir;

type Value = Handle<Expression>;

/// One access on the way from a variable to a part of it. Computed indices are u32, and in range.
#[derive(Clone, Copy)]
enum Step {
    Constant(u32),
    Computed(Value),
    Switched { index: Value, len: u32 },
    ThroughCopy { index: Value, array: Handle<Type> },
}

/// The module's indices have been clamped.
pub(super) fn rewrite_assignments(module: &mut Module, info: &ModuleInfo) {
    let original = module.clone();
    for (function, info) in edit::functions(module).zip(ir::infos(&original, info)) {
        let mut builder =
            Builder { arena: &mut function.expressions, locals: &mut function.local_variables };
        edit::statements(&mut function.body, &mut |statement| {
            let Statement::Store { pointer, value } = statement else { return vec![statement] };
            let (variable, steps) = path(&original, info, builder.arena, pointer);
            match steps.iter().all(|step| matches!(step, Step::Constant(_) | Step::Computed(_))) {
                true => vec![statement],
                false => builder.assign(variable, &steps, value),
            }
        });
    }
}

/// The variable that a pointer leads into, and the way from there.
fn path(
    module: &Module,
    info: &FunctionInfo,
    arena: &Arena<Expression>,
    pointer: Value,
) -> (Value, Vec<Step>) {
    let (Expression::Access { base, .. } | Expression::AccessIndex { base, .. }) = arena[pointer]
    else {
        return (pointer, Vec::new());
    };
    let (variable, mut steps) = path(module, info, arena, base);
    let type_of = |value: Value| info[value].ty.inner_with(&module.types);
    let is_in_struct = || {
        let outer =
            std::iter::successors(Some(base), |&part| ir::operands(&arena[part]).first().copied());
        outer.skip(1).any(|whole| {
            matches!(ir::target_type(module, type_of(whole)), TypeInner::Struct { .. })
        })
    };
    steps.push(match (&arena[pointer], type_of(base)) {
        (&Expression::AccessIndex { index, .. }, _) => Step::Constant(index),
        (&Expression::Access { index, .. }, ty) => match (ir::target_type(module, ty), ty) {
            _ if matches!(ty.pointer_space(), Some(AddressSpace::Storage { .. })) => {
                Step::Computed(index)
            }
            (TypeInner::Vector { size: len, .. } | TypeInner::Matrix { columns: len, .. }, _) => {
                Step::Switched { index, len: len as u32 }
            }
            (_, &TypeInner::Pointer { base: array, space })
                if space != AddressSpace::WorkGroup && is_in_struct() =>
            {
                Step::ThroughCopy { index, array }
            }
            _ => Step::Computed(index),
        },
        _ => unreachable!("it is an access"),
    });
    (variable, steps)
}

struct Builder<'a> {
    arena: &'a mut Arena<Expression>,
    locals: &'a mut Arena<LocalVariable>,
}

impl Builder<'_> {
    fn assign(&mut self, base: Value, steps: &[Step], value: Value) -> Vec<Statement> {
        let Some((&step, rest)) = steps.split_first() else {
            return vec![Statement::Store { pointer: base, value }];
        };
        match step {
            Step::Constant(index) => {
                self.assign_to(Expression::AccessIndex { base, index }, rest, value)
            }
            Step::Computed(index) => {
                self.assign_to(Expression::Access { base, index }, rest, value)
            }
            Step::Switched { index: selector, len } => {
                let case = |index| SwitchCase {
                    value: if index + 1 < len {
                        SwitchValue::U32(index)
                    } else {
                        SwitchValue::Default
                    },
                    body: Block::from_vec(self.assign_to(
                        Expression::AccessIndex { base, index },
                        rest,
                        value,
                    )),
                    fall_through: false,
                };
                vec![Statement::Switch { selector, cases: (0..len).map(case).collect() }]
            }
            Step::ThroughCopy { index, array } => {
                let local = LocalVariable { name: None, ty: array, init: None };
                let copy = Expression::LocalVariable(self.locals.append(local, Span::UNDEFINED));
                let copy = self.arena.append(copy, Span::UNDEFINED);
                let assignment =
                    self.assign_to(Expression::Access { base: copy, index }, rest, value);
                [self.copy(base, copy), assignment, self.copy(copy, base)].concat()
            }
        }
    }

    fn assign_to(&mut self, part: Expression, rest: &[Step], value: Value) -> Vec<Statement> {
        let part = self.arena.append(part, Span::UNDEFINED);
        [vec![edit::emit(part)], self.assign(part, rest, value)].concat()
    }

    fn copy(&mut self, from: Value, pointer: Value) -> Vec<Statement> {
        let value = self.arena.append(Expression::Load { pointer: from }, Span::UNDEFINED);
        vec![edit::emit(value), Statement::Store { pointer, value }]
    }
}
