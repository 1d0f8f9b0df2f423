//! Runs a graph's nodes in order, each on the host or on the device.

use std::sync::OnceLock;

use super::{
    call::Call,
    graph::{Graph, Node, ValueId},
    value::{MAX_HOST_LEN, Value, bad_input},
};
use crate::{Device, Error, Result, with_label};

/// A larger result is computed in each run, so that a model does not hold its weights twice.
const MAX_FOLDED_BYTES: usize = 1 << 20;

/// The results of a node that depends on no input, from the first run that came to it.
pub(super) type Folded = OnceLock<Vec<Value>>;

/// The state of one run.
pub(super) struct Frame<'a> {
    pub device: &'a Device,
    pub host: &'a Device,
    /// Constants and weights, by their numbers.
    pub fixed: &'a [Option<Value>],
    pub folded: &'a [Folded],
    pub values: Vec<Option<Value>>,
}

impl Frame<'_> {
    pub fn value(&self, id: ValueId) -> Result<&Value> {
        let value = self.values[id].as_ref().or(self.fixed[id].as_ref());
        value.ok_or_else(|| bad_input("a value that it needs was left out"))
    }

    /// An input that is `None` has its default.
    pub fn run(&mut self, graph: &Graph, inputs: Vec<Option<Value>>) -> Result<Vec<Value>> {
        if inputs.len() != graph.inputs.len() {
            let (taken, given) = (graph.inputs.len(), inputs.len());
            return Err(bad_input(format!("its body takes {taken} inputs, and is given {given}")));
        }
        for (&id, value) in graph.inputs.iter().zip(inputs) {
            self.values[id] = value;
        }
        for node in &graph.nodes {
            let results = self.results(node).map_err(|error| match error {
                Error::OutOfMemory { .. } | Error::DeviceLost { .. } | Error::Node { .. } => error,
                error => Error::node(&*node.name, node.operator, error),
            })?;
            for &id in &node.last_uses {
                self.values[id] = None;
            }
            for (&output, value) in node.outputs.iter().zip(results) {
                if let Some(id) = output {
                    self.values[id] = Some(value);
                }
            }
        }
        let outputs = graph.outputs.iter().map(|&id| self.value(id).cloned()).collect();
        for id in graph.nodes.iter().flat_map(Node::defined).chain(graph.inputs.iter().copied()) {
            self.values[id] = None;
        }
        outputs
    }

    fn results(&mut self, node: &Node) -> Result<Vec<Value>> {
        let folded = node.folded.map(|index| &self.folded[index]);
        if let Some(results) = folded.and_then(OnceLock::get) {
            return Ok(results.clone());
        }
        with_label(node.name.clone(), || {
            let results = self.compute(node)?;
            let is_small = |value: &Value| {
                value.tensor().is_ok_and(|x| x.len() * x.dtype().size() <= MAX_FOLDED_BYTES)
            };
            if let Some(folded) = folded
                && results.iter().all(is_small)
            {
                for value in &results {
                    value.tensor()?.eval()?;
                }
                folded.get_or_init(|| results.clone());
            }
            Ok(results)
        })
    }

    /// A node runs on the host if all that it takes is there, and what it gives is as small.
    fn compute(&mut self, node: &Node) -> Result<Vec<Value>> {
        let is_on_host = |&id: &ValueId| matches!(self.value(id), Ok(Value::Host(_)));
        if node.bodies.is_empty() && node.inputs.iter().flatten().all(is_on_host) {
            // Operators that make much from little mostly leave their work pending, so a wasted try is cheap.
            let results = (node.function)(&mut Call::new(node, self, true))?;
            if results.iter().all(|value| value.tensor().is_ok_and(|x| x.len() <= MAX_HOST_LEN)) {
                return Ok(results);
            }
        }
        (node.function)(&mut Call::new(node, self, false))
    }
}
