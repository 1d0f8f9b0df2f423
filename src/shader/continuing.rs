//! What a loop's `continuing` block takes from its body.

use naga::{Block, Expression, Function, Handle, Statement};
use rustc_hash::FxHashSet;

use super::ir;

/// Whether it is a loop whose `continuing` block reads a `let` of its body.
pub(super) fn reads_body(function: &Function, statement: &Statement) -> bool {
    matches!(statement, Statement::Loop { body, continuing, break_if }
        if reads(function, continuing, *break_if, body))
}

/// Whether it is a loop whose `continuing` block reads a `let` that a `continue` can skip. WGSL forbids
/// that, but naga does not.
pub(super) fn reads_skipped(function: &Function, statement: &Statement) -> bool {
    let Statement::Loop { body, continuing, break_if } = statement else { return false };
    let first_continue = body.iter().position(can_continue);
    first_continue.is_some_and(|at| reads(function, continuing, *break_if, &body[at + 1..]))
}

fn can_continue(statement: &Statement) -> bool {
    match statement {
        Statement::Continue => true,
        Statement::Loop { .. } => false,
        _ => ir::children(statement).into_iter().flatten().any(can_continue),
    }
}

fn reads(
    function: &Function,
    continuing: &Block,
    break_if: Option<Handle<Expression>>,
    source: &[Statement],
) -> bool {
    let defined: FxHashSet<_> = source.iter().flat_map(results).collect();
    let from_source = |operand| defined.contains(&operand);
    break_if.is_some_and(from_source)
        || ir::statements(continuing).iter().any(|nested| match nested.statement {
            Statement::Emit(range) => range
                .clone()
                .flat_map(|handle| ir::operands(&function.expressions[handle]))
                .any(from_source),
            other => ir::statement_operands(other).into_iter().any(from_source),
        })
}

fn results(statement: &Statement) -> Vec<Handle<Expression>> {
    match *statement {
        Statement::Emit(ref range) => range.clone().collect(),
        Statement::Call { result, .. } | Statement::Atomic { result, .. } => Vec::from_iter(result),
        Statement::WorkGroupUniformLoad { result, .. }
        | Statement::SubgroupBallot { result, .. }
        | Statement::SubgroupGather { result, .. }
        | Statement::SubgroupCollectiveOperation { result, .. } => vec![result],
        _ => Vec::new(),
    }
}
