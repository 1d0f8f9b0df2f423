//! Finds the exporters' spellings of operations that anygpu has a kernel for.
//!
//! Shapes and dtypes are known only in a run. So a fused node keeps the nodes that it stands for as its body, and
//! runs those if its kernel does not fit.

mod attention;
mod layers;
mod matcher;

use std::collections::{HashMap, HashSet};

use self::matcher::Matcher;
use super::{
    attributes::Attribute,
    call::Call,
    graph::{Graph, Node, ValueId},
    operators::{Function, batch_norm_factors, scale_channels},
    value::Value,
};
use crate::{Result, Tensor};

type Kernel = Box<dyn Fn(&Call<'_, '_>) -> Result<Option<Tensor>> + Send + Sync>;

struct Fusion {
    name: &'static str,
    /// Where the pattern ends, apart from constants.
    inputs: Vec<Option<ValueId>>,
    /// It gives `None` where it does not fit.
    kernel: Kernel,
}

/// Each is asked about a node's result.
const PATTERNS: [fn(&Matcher<'_>, ValueId) -> Option<Fusion>; 7] = [
    attention::attention,
    layers::with_bias,
    layers::with_gain,
    layers::norm,
    layers::log_softmax,
    layers::gelu,
    layers::linear,
];

/// `stored` has the weights and the constants.
pub(super) fn fuse(
    graph: &mut Graph,
    constants: &HashMap<ValueId, Value>,
    stored: &HashSet<ValueId>,
    value_count: &mut usize,
) {
    for body in graph.bodies_mut() {
        fuse(body, constants, stored, value_count);
    }
    let matcher = Matcher::new(graph, constants, stored);
    let mut owners = vec![None; graph.nodes.len()];
    let mut fusions = HashMap::new();
    // From the end, so that a larger pattern wins over one within it.
    for (root, node) in graph.nodes.iter().enumerate().rev() {
        let (None, &[Some(result)]) = (owners[root], &node.outputs[..]) else { continue };
        for fusion in PATTERNS.iter().filter_map(|pattern| pattern(&matcher, result)) {
            let Some(members) = matcher.members(root, &fusion.inputs) else { continue };
            for member in members {
                owners[member] = Some(root);
            }
            fusions.insert(root, fusion);
            break;
        }
    }

    let mut bodies = HashMap::<usize, Vec<Node>>::new();
    for (index, node) in std::mem::take(&mut graph.nodes).into_iter().enumerate() {
        match (owners[index], fusions.remove(&index)) {
            (None, _) => graph.nodes.extend(split_batch_norm(node, value_count)),
            (Some(root), None) => bodies.entry(root).or_default().push(node),
            (Some(_), Some(fusion)) => {
                graph.nodes.push(fused(fusion, bodies.remove(&index).unwrap_or_default(), node))
            }
        }
    }
}

fn fused(Fusion { name, inputs, kernel }: Fusion, mut nodes: Vec<Node>, root: Node) -> Node {
    let function: Function = Box::new(move |call| match kernel(call)? {
        Some(result) => Ok(vec![Value::Device(result)]),
        None => call.run_body(0, Vec::new()),
    });
    let outputs = root.outputs.clone();
    nodes.push(root);
    // A product is what users look for in a profile.
    let namesake = nodes.iter().rfind(|node| node.operator == "MatMul").or(nodes.last());
    let node = Node::new(
        namesake.map(|node| node.name.clone()).unwrap_or_default(),
        name,
        inputs,
        outputs,
        function,
    );
    let body = Graph { nodes, outputs: node.defined().collect(), ..Graph::default() };
    Node { bodies: vec![body], ..node }
}

/// Its factors then depend only on weights, and are folded. What is left runs in the convolution's kernel.
fn split_batch_norm(node: Node, value_count: &mut usize) -> Vec<Node> {
    let is_training = matches!(node.attribute("training_mode"), Some(Attribute::Int(1..)));
    if node.operator != "BatchNormalization" || is_training {
        return vec![node];
    }
    let epsilon = if let Some(&Attribute::Float(epsilon)) = node.attribute("epsilon") {
        epsilon
    } else {
        1e-5
    };
    let factors = vec![Some(*value_count), Some(*value_count + 1)];
    *value_count += 2;
    let find: Function = Box::new(move |call| {
        let parts = [call.floats(0)?, call.floats(1)?, call.floats(2)?, call.floats(3)?];
        Ok(batch_norm_factors(parts, epsilon.into())?.map(|factor| call.result(factor)).into())
    });
    let apply: Function = Box::new(|call| {
        Ok(vec![call.result(scale_channels(&call.floats(0)?, &call.tensor(1)?, &call.tensor(2)?)?)])
    });
    let inputs = [&node.inputs[..1], &factors].concat();
    vec![
        Node::new(node.name.clone(), node.operator, node.inputs[1..].into(), factors, find),
        Node::new(node.name, node.operator, inputs, node.outputs, apply),
    ]
}
