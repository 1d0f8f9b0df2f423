//! Turns a branch whose arms compute little, and do nothing else, into selects.

use crate::{
    backend::cpu::interpreter::{
        code::{Action, Code, Node, Values},
        formula::Formula,
    },
    shader::scalar::{Kind, Op},
};

/// In both arms together. All lanes then run them, even where all would have gone one way.
const MAX_WORK: usize = 4;

pub(super) fn run(code: &mut Code) {
    for node in std::mem::take(&mut code.nodes) {
        let ends_block = matches!(node.action, Action::End(_));
        code.nodes.push(node);
        if ends_block {
            convert_last_block(&mut code.nodes, &code.values);
        }
    }
}

fn is_work(node: &Node) -> bool {
    matches!(node.action, Action::Compute(_))
}

fn convert_last_block(nodes: &mut Vec<Node>, values: &Values) -> Option<()> {
    let end = nodes.last()?;
    let Action::End(label) = end.action else { return None };
    let len = 1 + nodes
        .iter()
        .rev()
        .take(MAX_WORK + 7)
        .position(|node| node.action == Action::Block(label))?;
    let start = nodes.len() - len;
    let flow: Vec<_> =
        nodes[start + 1..nodes.len() - 1].iter().filter(|node| !is_work(node)).collect();
    let target = |node: &Node| match node.action {
        Action::Leave { label, .. } => Some(label),
        _ => None,
    };
    let always_leaves =
        |node: &Node| target(node) == Some(label) && values[node.operands[0]].constant.is_some();

    // `fork` has the condition. `taken` has the results where it jumps, and `left` those where it does not.
    let (fork, taken, left) = match flow[..] {
        [fork, left] if target(fork) == Some(label) => (fork, fork, left),
        [open, fork, left, close, taken]
            if always_leaves(taken)
                && open.action == Action::Block(target(fork)?)
                && close.action == Action::End(target(fork)?)
                && close.results.is_empty() =>
        {
            (fork, taken, left)
        }
        _ => return None,
    };
    if !always_leaves(left) || len - 2 - flow.len() > MAX_WORK {
        return None;
    }
    let is_taken_if_true = fork.action == Action::Leave { label: target(fork)?, when: true };
    let (accept, reject) = if is_taken_if_true { (taken, left) } else { (left, taken) };
    let select = |(at, &result)| {
        let kind = if values[result].is_wide { Kind::U64 } else { Kind::U32 };
        let operands = [fork.operands[0], accept.operands[at], reject.operands[at]];
        Node::new(Action::Compute(Formula::of(Op::Select, kind)), &operands, &[result])
    };
    let selects: Vec<_> = (1..).zip(&end.results).map(select).collect();
    let work: Vec<_> = nodes.drain(start..).filter(is_work).collect();
    nodes.extend(work.into_iter().chain(selects));
    Some(())
}
