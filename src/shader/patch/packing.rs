//! Clamps before `pack4xI8Clamp` does.
//!
//! naga's SPIR-V gives the signed clamp unsigned types. A driver that folds it with SPIRV-Tools, as SwiftShader
//! does, then makes every constant component 127.

use naga::{Expression, Literal, MathFunction, Module, Span, VectorSize};

use super::edit;

pub(super) fn clamp_first(module: &mut Module) {
    let is_affected = |expression: &Expression| {
        matches!(expression, Expression::Math { fun: MathFunction::Pack4xI8Clamp, .. })
    };
    for function in edit::functions(module) {
        if !function.expressions.iter().any(|(_, expression)| is_affected(expression)) {
            continue;
        }
        edit::expressions(function, |_, expression, arena| {
            let Expression::Math { fun: fun @ MathFunction::Pack4xI8Clamp, arg, .. } = expression
            else {
                return;
            };
            let mut add = |expression| arena.append(expression, Span::UNDEFINED);
            let [arg1, arg2] = [i8::MIN, i8::MAX].map(|bound| {
                let value = add(Expression::Literal(Literal::I32(bound.into())));
                Some(add(Expression::Splat { size: VectorSize::Quad, value }))
            });
            *arg = add(Expression::Math {
                fun: MathFunction::Clamp,
                arg: *arg,
                arg1,
                arg2,
                arg3: None,
            });
            *fun = MathFunction::Pack4xI8;
        });
    }
}
