//! Puts nodes in order, drops those that do nothing, and plans when values are kept and released.

use std::{
    cmp::Reverse,
    collections::{BinaryHeap, HashMap, HashSet},
};

use super::{
    build::Invalid,
    graph::{Graph, Node, ValueId},
};

impl Graph {
    /// A file that is in order keeps it, since its exporter's order holds few values at a time.
    pub(super) fn sort(&mut self) -> Result<(), Invalid> {
        for body in self.bodies_mut() {
            body.sort()?;
        }
        let producers = self.producers();
        let mut consumers = vec![Vec::new(); self.nodes.len()];
        let mut waiting = vec![0usize; self.nodes.len()];
        for (index, node) in self.nodes.iter().enumerate() {
            for &producer in node.reads().iter().filter_map(|value| producers.get(value)) {
                consumers[producer].push(index);
                waiting[index] += 1;
            }
        }
        let mut ready: BinaryHeap<_> =
            (0..waiting.len()).filter(|&index| waiting[index] == 0).map(Reverse).collect();
        let mut unsorted: Vec<_> = self.nodes.drain(..).map(Some).collect();
        while let Some(Reverse(index)) = ready.pop() {
            self.nodes.extend(unsorted[index].take());
            for &consumer in &consumers[index] {
                waiting[consumer] -= 1;
                if waiting[consumer] == 0 {
                    ready.push(Reverse(consumer));
                }
            }
        }
        match unsorted.iter().flatten().next() {
            Some(node) => Err(format!(
                "its graph has a cycle, at or before the node `{}`; export it again",
                node.name
            )),
            None => Ok(()),
        }
    }

    /// The index of the node that gives each value.
    pub(super) fn producers(&self) -> HashMap<ValueId, usize> {
        let outputs = |(index, node)| Node::defined(node).map(move |value| (value, index));
        self.nodes.iter().enumerate().flat_map(outputs).collect()
    }

    /// `sources` gains what each removed node's output stands for.
    pub(super) fn remove_identities(&mut self, sources: &mut HashMap<ValueId, ValueId>) {
        self.nodes.retain_mut(|node| {
            for input in node.inputs.iter_mut().flatten() {
                *input = *sources.get(input).unwrap_or(input);
            }
            for body in &mut node.bodies {
                body.remove_identities(sources);
            }
            let ("Identity", &[Some(input)], &[Some(output)]) =
                (node.operator, &node.inputs[..], &node.outputs[..])
            else {
                return true;
            };
            sources.insert(output, input);
            false
        });
        for output in &mut self.outputs {
            *output = *sources.get(output).unwrap_or(output);
        }
    }

    /// Removes the nodes that no output depends on, and notes each value's last use. Returns all that is read.
    pub(super) fn prune(&mut self) -> HashSet<ValueId> {
        let mut own: HashSet<_> = self.producers().into_keys().collect();
        own.extend(&self.inputs);
        let mut needed: HashSet<_> = self.outputs.iter().copied().collect();
        let mut kept = Vec::new();
        for mut node in self.nodes.drain(..).rev() {
            if !node.defined().any(|value| needed.contains(&value)) {
                continue;
            }
            for output in &mut node.outputs {
                output.take_if(|value| !needed.contains(value));
            }
            let mut reads: Vec<_> = node.inputs.iter().flatten().copied().collect();
            reads.extend(node.bodies.iter_mut().flat_map(Self::prune));
            reads.retain(|&value| needed.insert(value) && own.contains(&value));
            node.last_uses = reads;
            kept.push(node);
        }
        self.nodes.extend(kept.into_iter().rev());
        needed
    }

    /// Numbers the nodes that depend only on `fixed` values, and adds their outputs to those.
    pub(super) fn mark_folded(&mut self, fixed: &mut HashSet<ValueId>, count: &mut usize) {
        for node in &mut self.nodes {
            for body in &mut node.bodies {
                body.mark_folded(fixed, count);
            }
            let has_fixed_inputs = node.inputs.iter().flatten().all(|value| fixed.contains(value));
            if has_fixed_inputs && node.bodies.is_empty() && !is_random(node) {
                fixed.extend(node.defined());
                node.folded = Some(*count);
                *count += 1;
            }
        }
    }
}

fn is_random(node: &Node) -> bool {
    node.operator.starts_with("Random")
        || matches!(node.operator, "Bernoulli" | "Multinomial" | "Dropout")
}
