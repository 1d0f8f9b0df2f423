//! A model as it runs: nodes in order, over numbered values.

use std::sync::Arc;

use super::{attributes::Attribute, operators::Function, signature::Port};

/// Values are numbered throughout a model, so a body reads those around it as it does its own.
pub(super) type ValueId = usize;

#[derive(Default)]
pub(super) struct Graph {
    pub inputs: Vec<ValueId>,
    pub nodes: Vec<Node>,
    pub outputs: Vec<ValueId>,
    /// Of the outputs, where the file has them.
    pub declared: Vec<Port>,
}

pub(super) struct Node {
    pub name: Arc<str>,
    pub operator: &'static str,
    /// 0 for a node that is not from the file.
    pub opset: i64,
    pub inputs: Vec<Option<ValueId>>,
    pub outputs: Vec<Option<ValueId>>,
    pub attributes: Vec<(String, Attribute)>,
    /// Branches, a loop's body, or the nodes that a fused one stands for.
    pub bodies: Vec<Graph>,
    pub function: Function,
    /// The values that nothing needs after it.
    pub last_uses: Vec<ValueId>,
    /// Where its results are kept, if they depend on no input of the model.
    pub folded: Option<usize>,
}

impl Node {
    pub fn new(
        name: Arc<str>,
        operator: &'static str,
        inputs: Vec<Option<ValueId>>,
        outputs: Vec<Option<ValueId>>,
        function: Function,
    ) -> Self {
        let (attributes, bodies, last_uses) = Default::default();
        Self {
            name,
            operator,
            opset: 0,
            inputs,
            outputs,
            attributes,
            bodies,
            function,
            last_uses,
            folded: None,
        }
    }

    pub fn input(&self, position: usize) -> Option<ValueId> {
        self.inputs.get(position).copied().flatten()
    }

    pub fn attribute(&self, name: &str) -> Option<&Attribute> {
        self.attributes.iter().find(|(own, _)| own == name).map(|(_, value)| value)
    }

    pub fn defined(&self) -> impl Iterator<Item = ValueId> {
        self.outputs.iter().flatten().copied()
    }

    /// Its inputs, and all that its bodies read. A value may come several times.
    pub fn reads(&self) -> Vec<ValueId> {
        let mut values: Vec<_> = self.inputs.iter().flatten().copied().collect();
        for body in &self.bodies {
            values.extend(body.nodes.iter().flat_map(Self::reads));
            values.extend(&body.outputs);
        }
        values
    }
}

impl Graph {
    /// Visits the nodes of its bodies too.
    pub fn for_each_node<'a>(&'a self, visit: &mut impl FnMut(&'a Node)) {
        for node in &self.nodes {
            visit(node);
            for body in &node.bodies {
                body.for_each_node(visit);
            }
        }
    }

    pub fn bodies_mut(&mut self) -> impl Iterator<Item = &mut Self> {
        self.nodes.iter_mut().flat_map(|node| &mut node.bodies)
    }
}
