//! Work that constants make needless, or cheaper.

use crate::{
    backend::cpu::interpreter::{
        code::{Action, Node, Value, Values},
        formula::Formula,
        rules,
    },
    shader::scalar::{Kind, Op},
};

/// The node's result, if that is at hand. Otherwise the node may have become a cheaper one.
pub(super) fn fold(node: &mut Node, values: &mut Values) -> Option<Value> {
    let Action::Compute(formula) = node.action else { return None };
    let operands @ [a, b, c] = [0, 1, 2].map(|at| node.operands[at.min(node.operands.len() - 1)]);
    let constants = operands.map(|operand| values[operand].constant);
    if let [Some(a), Some(b), Some(c)] = constants {
        let bits = (rules::rule(formula).uniform)([a, b, c]);
        return Some(values.of_bits(bits, values[node.results[0]].is_wide));
    }
    let (op, on) = match formula {
        Formula::Plain(op, on) if !on.is_float() => (op, on),
        Formula::Sum => (Op::Add, Kind::U32),
        _ => return None,
    };
    match (op, on, constants[0], constants[1]) {
        (Op::Select, _, Some(condition), _) => Some(if condition != 0 { b } else { c }),
        (Op::Add | Op::Sub | Op::Or | Op::Xor | Op::Shl | Op::Shr, _, _, Some(0))
        | (Op::Mul | Op::Div, _, _, Some(1))
        | (Op::And, Kind::Bool, _, Some(1))
        | (Op::And, _, Some(0), _) => Some(a),
        (Op::Add | Op::Or | Op::Xor, _, Some(0), _)
        | (Op::Mul, _, Some(1), _)
        | (Op::And, Kind::Bool, Some(1), _)
        | (Op::And, _, _, Some(0)) => Some(b),
        (Op::Div | Op::Rem, Kind::U32, _, Some(divisor)) if divisor.is_power_of_two() => {
            let (op, operand) = if op == Op::Div {
                (Op::Shr, divisor.ilog2())
            } else {
                (Op::And, divisor as u32 - 1)
            };
            node.action = Action::Compute(Formula::of(op, on));
            node.operands[1] = values.word(operand);
            None
        }
        _ => None,
    }
}
