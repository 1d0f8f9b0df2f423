//! Finds the values that are operators' settings or statistics, which training must leave alone.

use std::collections::{HashMap, HashSet};

use super::graph::{Graph, Node, ValueId};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Setting {
    /// Such as an exponent or a bound. More than one of those are learned.
    IfSingle,
    Always,
}

pub(super) struct Settings(HashMap<ValueId, Setting>);

impl Settings {
    pub fn of(graph: &Graph) -> Self {
        let mut nodes = Vec::new();
        graph.for_each_node(&mut |node| nodes.push(node));
        let quantizers = nodes.iter().filter(|node| node.operator == "DynamicQuantizeLinear");
        let scales: HashSet<_> = quantizers.flat_map(|node| node.defined()).collect();

        let mut settings = HashMap::new();
        for node in nodes.into_iter().rev() {
            let inherited = match node.operator {
                // Dynamic quantisation multiplies its own scale by the weights'.
                "Mul" if node.inputs.iter().flatten().any(|id| scales.contains(id)) => {
                    Some(Setting::Always)
                }
                _ if only_moves_values(node) => {
                    node.defined().filter_map(|id| settings.get(&id).copied()).max()
                }
                _ => None,
            };
            for (position, &input) in node.inputs.iter().enumerate() {
                let setting = direct_setting(node, position).max(inherited);
                if let (Some(id), Some(setting)) = (input, setting) {
                    let known = settings.entry(id).or_insert(setting);
                    *known = setting.max(*known);
                }
            }
        }
        Self(settings)
    }

    /// Of a value with `len` elements.
    pub fn contains(&self, id: ValueId, len: u64) -> bool {
        self.0.get(&id).is_some_and(|&setting| setting == Setting::Always || len == 1)
    }
}

fn only_moves_values(node: &Node) -> bool {
    matches!(
        node.operator,
        "Cast"
            | "Concat"
            | "Expand"
            | "Flatten"
            | "Gather"
            | "Reshape"
            | "Slice"
            | "Split"
            | "Squeeze"
            | "Tile"
            | "Transpose"
            | "Unsqueeze"
    )
}

fn direct_setting(node: &Node, position: usize) -> Option<Setting> {
    match (node.operator, position) {
        ("BatchNormalization", 3..)
        | ("RotaryEmbedding" | "GridSample" | "STFT", 1..)
        | ("Resize" | "Upsample" | "Pad" | "OneHot" | "Dropout" | "RoiAlign", 1..)
        | ("QuantizeLinear" | "DequantizeLinear" | "QLinearConv" | "QLinearMatMul", 1..)
        | ("Range" | "NonMaxSuppression" | "MelWeightMatrix", _)
        | ("NegativeLogLikelihoodLoss" | "SoftmaxCrossEntropyLoss", 2) => Some(Setting::Always),
        ("Where" | "Clip" | "Pow" | "Div" | "Max" | "Min", _) => Some(Setting::IfSingle),
        _ => None,
    }
}
