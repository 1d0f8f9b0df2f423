//! Removes the values that nothing with an effect depends on.

use crate::backend::cpu::interpreter::code::{Action, Code, Node, Value, ValueList};

pub(super) fn run(code: &mut Code) {
    let mut results_of = vec![ValueList::new(); code.labels as usize];
    for node in &code.nodes {
        if let Action::End(label) | Action::Loop(label) = node.action {
            results_of[label.index()] = node.results.clone();
        }
    }
    // The results that a node's last operands become.
    let carried_to = |node: &Node| match node.action {
        Action::Leave { label, .. } | Action::Loop(label) | Action::Repeat(label) => {
            &results_of[label.index()][..]
        }
        _ => &[],
    };

    let mut sources = vec![ValueList::new(); code.values.all.len()];
    let mut needed = Vec::new();
    for node in &code.nodes {
        let results = carried_to(node);
        let (own, carried) = node.operands.split_at(node.operands.len() - results.len());
        for (result, &value) in results.iter().zip(carried) {
            sources[result.index()].push(value);
        }
        match node.action.is_removable() {
            true => sources[node.results[0].index()] = own.into(),
            false => needed.extend(own),
        }
    }
    let mut is_live = vec![false; sources.len()];
    while let Some(value) = needed.pop() {
        is_live[Value::index(value)] = true;
        needed.extend(std::mem::take(&mut sources[value.index()]));
    }

    code.nodes.retain_mut(|node| {
        let results = carried_to(node);
        let carried: ValueList =
            node.operands.drain(node.operands.len() - results.len()..).collect();
        let live = results.iter().zip(carried).filter(|(result, _)| is_live[result.index()]);
        node.operands.extend(live.map(|(_, value)| value));
        node.results.retain(|result| is_live[result.index()]);
        !(node.action.is_removable() && node.results.is_empty())
    });
}
