//! Joins an operation to the only one that uses its result, where the two have a pass in common.

use rustc_hash::FxHashMap;

use crate::{
    backend::cpu::interpreter::{
        code::{Action, Code, Node},
        formula::{Formula, Fusion},
        rules,
    },
    shader::scalar::Op,
};

pub(super) fn run(code: &mut Code) {
    let mut uses = vec![0u32; code.values.all.len()];
    for operand in code.nodes.iter().flat_map(|node| &node.operands) {
        uses[operand.index()] += 1;
    }
    let mut is_fused = vec![false; code.nodes.len()];
    // Where the results are computed that have one use, since control flow last changed.
    let mut candidates = FxHashMap::default();
    for position in 0..code.nodes.len() {
        let node = &code.nodes[position];
        match node.action {
            Action::Compute(_) => {}
            Action::Load(_) | Action::Pick | Action::Get(_) => continue,
            _ => {
                candidates = FxHashMap::default();
                continue;
            }
        }
        // A running sum is on the left, and the product that is added to it on the right.
        let fused = [1, 0].into_iter().find_map(|side| {
            let inner: usize = *candidates.get(node.operands.get(side)?)?;
            Some((inner, fuse(&code.nodes[inner], node, side)?))
        });
        if let Some((inner, fused)) = fused {
            is_fused[inner] = true;
            code.nodes[position] = fused;
        } else if uses[node.results[0].index()] == 1 {
            candidates.insert(node.results[0], position);
        }
    }
    let mut is_fused = is_fused.into_iter();
    code.nodes.retain(|_| is_fused.next() == Some(false));
}

/// The inner node gives the outer one's operand on that side.
fn fuse(inner: &Node, outer: &Node, side: usize) -> Option<Node> {
    let (
        &Action::Compute(Formula::Plain(first, on)),
        &Action::Compute(Formula::Plain(second, outer_on)),
    ) = (&inner.action, &outer.action)
    else {
        return None;
    };
    let is_right = side == 1 && matches!(second, Op::Sub | Op::Div);
    let fusion = Fusion { inner: first, outer: second, on, is_right };
    rules::fused(fusion).filter(|_| on == outer_on)?;
    let operands = [inner.operands[0], *inner.operands.last()?, outer.operands[1 - side]];
    Some(Node::new(Action::Compute(Formula::Fused(fusion)), &operands, &outer.results))
}
