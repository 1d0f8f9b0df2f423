//! Writes out the first turns of a loop that looks short, ahead of the loop itself.
//!
//! That is right for any loop, so the count need only be a guess. Where it is enough, folding then finds
//! that the loop is never reached, and removes it.

use rustc_hash::FxHashMap;

use crate::{
    backend::cpu::interpreter::{
        code::{Action, Code, Label, Node},
        formula::Formula,
    },
    shader::scalar::Op,
};

const MAX_TURNS: i64 = 32;
/// The most nodes to add for one loop, and for all of them.
const MAX_NODES: usize = 4096;
const MAX_TOTAL_NODES: usize = 16 * MAX_NODES;

pub(super) fn run(code: &mut Code) {
    let mut room = MAX_TOTAL_NODES;
    // The latest constant that each variable was given.
    let mut constants = FxHashMap::default();
    let mut open = Vec::new();
    let nodes = std::mem::take(&mut code.nodes);
    for (position, node) in nodes.iter().enumerate() {
        code.nodes.push(node.clone());
        match node.action {
            Action::Set(variable) => {
                _ = constants.insert(variable, code.values[node.operands[0]].constant)
            }
            Action::Loop(_) => {
                open.push((
                    code.nodes.len() - 1,
                    guess_turns(&nodes[position + 1..], &constants, code),
                ));
            }
            Action::Repeat(_) => {
                let (start, turns) = open.pop().expect("it is open");
                let size = || code.nodes[start..].iter().map(Node::size).sum::<usize>();
                let added = turns.map_or(0, |turns| turns * size());
                if added <= MAX_NODES.min(room) {
                    room -= added;
                    let whole = code.nodes.split_off(start);
                    (0..turns.unwrap_or(0)).for_each(|_| copy(&whole[1..whole.len() - 1], code));
                    code.nodes.extend(whole);
                }
            }
            _ => {}
        }
    }
}

/// For a body that starts by comparing a counter with a constant. The count includes the turn that leaves.
fn guess_turns(
    body: &[Node],
    constants: &FxHashMap<u32, Option<u64>>,
    code: &Code,
) -> Option<usize> {
    let mut body = body.iter().skip_while(|node| matches!(node.action, Action::Block(_)));
    let Action::Get(counter) = body.next()?.action else { return None };
    let test = body.next()?;
    let Action::Compute(Formula::Plain(op @ (Op::Less | Op::LessEqual | Op::NotEqual), _)) =
        test.action
    else {
        return None;
    };
    let bound = test.operands.iter().find_map(|&operand| code.values[operand].constant)?;
    let distance = i64::from(bound as i32) - i64::from((*constants.get(&counter)?)? as i32);
    (distance.abs() <= MAX_TURNS)
        .then(|| distance.unsigned_abs() as usize + 1 + usize::from(op == Op::LessEqual))
}

/// Appends nodes, with values and labels of their own.
fn copy(nodes: &[Node], code: &mut Code) {
    let mut values = FxHashMap::default();
    let mut labels = FxHashMap::default();
    for mut node in nodes.iter().cloned() {
        for operand in &mut node.operands {
            *operand = values.get(operand).copied().unwrap_or(*operand);
        }
        for result in &mut node.results {
            *result =
                *values.entry(*result).or_insert(code.values.fresh(code.values[*result].is_wide));
        }
        if let Action::Block(label) | Action::Loop(label) = node.action {
            labels.insert(label, Label(code.labels));
            code.labels += 1;
        }
        if let Action::Block(label)
        | Action::Leave { label, .. }
        | Action::End(label)
        | Action::Loop(label)
        | Action::Repeat(label) = &mut node.action
        {
            *label = labels.get(label).copied().unwrap_or(*label);
        }
        code.nodes.push(node);
    }
}
