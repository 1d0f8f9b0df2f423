//! Moves what is the same throughout a launch to a prologue, which each thread runs once.

use super::is_pure;
use crate::backend::cpu::interpreter::code::{Code, Input, Node};

pub(super) fn run(code: &mut Code, is_constant: &[bool]) {
    let counts = (0..3).map(Input::WorkgroupCount);
    for input in counts.chain((0..is_constant.len()).map(Input::Length)) {
        code.values.all[input.value().index()].is_invariant = true;
    }
    let values = &mut code.values;
    let is_invariant = |node: &mut Node| {
        let is_invariant = is_pure(&node.action, is_constant)
            && node.operands.iter().all(|&operand| values[operand].is_invariant);
        if is_invariant {
            values.all[node.results[0].index()].is_invariant = true;
        }
        is_invariant
    };
    code.prologue = code.nodes.extract_if(.., is_invariant).collect();
}
