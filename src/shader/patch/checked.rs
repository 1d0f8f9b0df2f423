//! Turns the expressions that a driver gets wrong into calls of functions that do not.

use naga::{
    BinaryOperator, Expression, Function, Handle, MathFunction, Module, Statement,
    valid::FunctionInfo,
};

use super::{Patches, edit, named};
use crate::{
    Result,
    shader::{
        Source, ir,
        scalar::{Kind, Shape},
    },
};

const INTEGERS: &str = include_str!("../../../shaders/checked_integers.wgsl");
const DOUBLES: &str = concat!(
    include_str!("../../../shaders/checked_doubles.wgsl"),
    include_str!("../../../shaders/round_f64.wgsl")
);

pub(super) fn functions(patches: Patches) -> String {
    let wanted = [patches.glsl.then_some(INTEGERS), patches.doubles.then_some(DOUBLES)];
    wanted.into_iter().flatten().map(for_each_size).collect()
}

pub(super) fn call(module: &mut Module, source: &Source) -> Result<()> {
    let original = module.clone();
    let info = source.validate(module)?;
    for (function, info) in edit::functions(module).zip(ir::infos(&original, &info)) {
        if !function.name.as_ref().is_some_and(|name| name.starts_with("anygpu_")) {
            call_checked(&original, function, info);
        }
    }
    Ok(())
}

/// A template's copies for scalars and for each size of vector.
fn for_each_size(template: &str) -> String {
    const TYPES: [(&str, &str); 6] = [
        ("Signed", "i32"),
        ("Unsigned", "u32"),
        ("Float", "f32"),
        ("Long", "i64"),
        ("Ulong", "u64"),
        ("Double", "f64"),
    ];
    let copy = |(shape, rows): (&&str, u32)| {
        TYPES.iter().fold(template.replace("_N", &format!("_{rows}")), |text, (name, scalar)| {
            text.replace(name, &shape.replace('#', scalar))
        })
    };
    ["#", "vec2<#>", "vec3<#>", "vec4<#>"].iter().zip(1..).map(copy).collect()
}

/// Replaces each expression that the module has a checking function for.
fn call_checked(module: &Module, function: &mut Function, info: &FunctionInfo) {
    let shape = |handle: Handle<Expression>| Shape::of(info[handle].ty.inner_with(&module.types));
    let replacement = |handle, expression: &Expression| {
        let action = match *expression {
            Expression::Binary { op: BinaryOperator::Divide, .. } => "divide",
            Expression::Binary { op: BinaryOperator::Modulo, .. } => "remainder",
            Expression::As { expr, .. } if shape(expr)?.kind == Kind::F32 => "convert",
            Expression::As { expr, .. } if shape(expr)?.kind == Kind::F64 => "whole",
            Expression::Math { fun: MathFunction::Abs, .. } => "abs",
            Expression::Math { fun: MathFunction::Round, .. } => "round",
            Expression::Math { fun: MathFunction::Trunc, .. } => "trunc",
            _ => return None,
        };
        named(
            module,
            &format!("anygpu_{action}_{}_{}", shape(handle)?.kind.name(), shape(handle)?.rows),
        )
    };
    let Function { expressions, body, .. } = function;
    edit::statements(body, &mut |statement| {
        let Statement::Emit(range) = statement else { return vec![statement] };
        let each = range.map(|handle| match replacement(handle, &expressions[handle]) {
            Some(function) => {
                let arguments = ir::operands(&std::mem::replace(
                    &mut expressions[handle],
                    Expression::CallResult(function),
                ))
                .into_vec();
                Statement::Call { function, arguments, result: Some(handle) }
            }
            None => edit::emit(handle),
        });
        each.collect()
    });
}
