//! Notices when lavapipe 22 has ended a loop early.
//!
//! It allows an invocation 65,535 loop steps in all, and then leaves every loop after one step. A last
//! loop, whose bound is only known at run time, then comes up short. It says so through a slot of its
//! own, after the user's.

use naga::{Block, Expression, Module, Span, Statement};

use super::{edit, named};
use crate::{
    Result,
    shader::{Origin, Shader, Source},
};

pub(super) const FUNCTIONS: &str = include_str!("../../../shaders/canary.wgsl");

/// A kernel that runs more steps than such a driver allows.
pub(crate) fn probe() -> Result<Shader> {
    let source = Source::new("canary", FUNCTIONS);
    let module = source.parse()?;
    Shader::new("canary".into(), source, module, Origin::Builtin)
}

pub(super) fn call_at_each_end(module: &mut Module) {
    let Some(function) = named(module, "anygpu_canary") else { return };
    let call = Statement::Call { function, arguments: Vec::new(), result: None };
    let body = &mut module.entry_points[0].function.body;
    edit::statements(body, &mut |statement| match statement {
        Statement::Return { .. } => vec![call.clone(), statement],
        _ => vec![statement],
    });
    body.push(call, Span::UNDEFINED);
}

/// llvmpipe fills up each row of a workgroup to its SIMD width, with lanes that read only zeros. They
/// keep a loop going until its steps are used up, so they are made to return at once.
pub(super) fn dismiss_spare_lanes(module: &mut Module) {
    let Some(function) = named(module, "anygpu_is_spare") else { return };
    let entry = &mut module.entry_points[0].function;
    let condition = entry.expressions.append(Expression::CallResult(function), Span::UNDEFINED);
    let accept = Block::from_vec(vec![Statement::Return { value: None }]);
    let start = vec![
        Statement::Call { function, arguments: Vec::new(), result: Some(condition) },
        Statement::If { condition, accept, reject: Block::new() },
    ];
    entry.body.splice(..0, Block::from_vec(start));
}
