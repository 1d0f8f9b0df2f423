//! Passes a pointer to a part of a variable as one to a copy, which is written back after the call.
//!
//! WGSL lets nothing else reach what a function writes through a pointer, so none can tell.

use naga::{
    AddressSpace, Arena, Expression, GlobalVariable, Handle, LocalVariable, Module, Span,
    Statement, TypeInner,
};

use super::edit;
use crate::shader::ir;

fn is_part(expressions: &Arena<Expression>, argument: Handle<Expression>) -> bool {
    matches!(expressions[argument], Expression::Access { .. } | Expression::AccessIndex { .. })
}

pub(super) fn passes_parts(module: &Module) -> bool {
    ir::functions(module).any(|caller| {
        ir::statements(&caller.body).iter().any(|nested| {
            let Statement::Call { function, arguments, .. } = nested.statement else {
                return false;
            };
            module.functions[*function].arguments.iter().zip(arguments).any(|(declared, &given)| {
                module.types[declared.ty].inner.pointer_space().is_some()
                    && is_part(&caller.expressions, given)
            })
        })
    })
}

pub(super) fn copy_parts(module: &mut Module) {
    let signature = |(_, function): (_, &naga::Function)| {
        function.arguments.iter().map(|argument| module.types[argument.ty].inner.clone()).collect()
    };
    let signatures: Vec<Vec<TypeInner>> = module.functions.iter().map(signature).collect();
    let mut globals = module.global_variables.take();
    for naga::Function { body, expressions, local_variables, .. } in edit::functions(module) {
        edit::statements(body, &mut |mut statement| {
            let (mut before, mut after) = (Vec::new(), Vec::new());
            let Statement::Call { function, arguments, .. } = &mut statement else {
                return vec![statement];
            };
            for (declared, argument) in signatures[function.index()].iter().zip(arguments) {
                let &TypeInner::Pointer { base: ty, space } = declared else { continue };
                if !is_part(expressions, *argument) {
                    continue;
                }
                let variable = if space == AddressSpace::Function {
                    let local = LocalVariable { name: None, ty, init: None };
                    Expression::LocalVariable(local_variables.append(local, Span::UNDEFINED))
                } else {
                    let (binding, memory_decorations) = (None, naga::MemoryDecorations::empty());
                    let global = GlobalVariable {
                        name: None,
                        space,
                        binding,
                        ty,
                        init: None,
                        memory_decorations,
                    };
                    Expression::GlobalVariable(globals.append(global, Span::UNDEFINED))
                };
                let copy = expressions.append(variable, Span::UNDEFINED);
                let part = std::mem::replace(argument, copy);
                for (statements, from, to) in [(&mut before, part, copy), (&mut after, copy, part)]
                {
                    let value =
                        expressions.append(Expression::Load { pointer: from }, Span::UNDEFINED);
                    statements.extend([edit::emit(value), Statement::Store { pointer: to, value }]);
                }
            }
            [before, vec![statement], after].concat()
        });
    }
    module.global_variables = globals;
}
