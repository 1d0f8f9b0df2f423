//! Keeps indices within arrays of fixed length. OpenGL guards only buffers.

use naga::{Expression, Literal, MathFunction, Module, Scalar, Span, valid::ModuleInfo};

use super::edit;
use crate::shader::ir;

pub(super) fn clamp(module: &mut Module, info: &ModuleInfo) {
    let original = module.clone();
    for (function, info) in edit::functions(module).zip(ir::infos(&original, info)) {
        let length = |(_, expression): (_, &Expression)| {
            let &Expression::Access { base, .. } = expression else { return None };
            let ty = ir::target_type(&original, info[base].ty.inner_with(&original.types));
            ir::sequence(&original, &ty)?.len
        };
        let lengths: Vec<_> = function.expressions.iter().map(length).collect();
        if lengths.iter().all(Option::is_none) {
            continue;
        }
        edit::expressions(function, |old, expression, arena| {
            if let (Expression::Access { index, .. }, Some(len)) =
                (expression, lengths[old.index()])
            {
                let mut add = |expression| arena.append(expression, Span::UNDEFINED);
                let arg = add(Expression::As { expr: *index, target: Scalar::U32 });
                let arg1 = Some(add(Expression::Literal(Literal::U32(len - 1))));
                let fun = MathFunction::Min;
                *index = add(Expression::Math { fun, arg, arg1, arg2: None, arg3: None });
            }
        });
    }
}
