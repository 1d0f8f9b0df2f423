//! Questions about how a value was computed.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::super::{
    attributes::Attribute,
    file::ElementType,
    graph::{Graph, Node, ValueId},
    value::Value,
};
use crate::DType;

/// No pattern has more nodes.
const MAX_MEMBERS: usize = 64;

pub(super) struct Matcher<'a> {
    nodes: &'a [Node],
    producers: HashMap<ValueId, usize>,
    /// How often each value is read.
    reads: HashMap<ValueId, usize>,
    constants: &'a HashMap<ValueId, Value>,
    stored: &'a HashSet<ValueId>,
}

impl<'a> Matcher<'a> {
    pub fn new(
        graph: &'a Graph,
        constants: &'a HashMap<ValueId, Value>,
        stored: &'a HashSet<ValueId>,
    ) -> Self {
        let mut reads = HashMap::new();
        for value in graph.nodes.iter().flat_map(Node::reads).chain(graph.outputs.iter().copied()) {
            *reads.entry(value).or_default() += 1;
        }
        Self { nodes: &graph.nodes, producers: graph.producers(), reads, constants, stored }
    }

    /// The nodes between some inputs and a root. `None` if any but the root is also needed elsewhere.
    pub fn members(&self, root: usize, inputs: &[Option<ValueId>]) -> Option<BTreeSet<usize>> {
        let mut members = BTreeSet::from([root]);
        let mut reads = HashMap::<ValueId, usize>::new();
        let mut unvisited = vec![root];
        while let Some(index) = unvisited.pop() {
            for &value in
                self.nodes[index].inputs.iter().filter(|input| !inputs.contains(input)).flatten()
            {
                let Some(&producer) = self.producers.get(&value) else { continue };
                *reads.entry(value).or_default() += 1;
                if members.insert(producer) {
                    unvisited.push(producer);
                }
            }
            if members.len() > MAX_MEMBERS {
                return None;
            }
        }
        let inner = members.iter().filter(|&&member| member != root);
        let mut values = inner.flat_map(|&member| self.nodes[member].defined());
        values.all(|value| self.reads.get(&value) == reads.get(&value)).then_some(members)
    }

    pub fn node(&self, value: ValueId, operator: &str) -> Option<&'a Node> {
        Some(&self.nodes[*self.producers.get(&value)?]).filter(|node| node.operator == operator)
    }

    /// The inputs of the node that gives a value, if it is of this operator.
    pub fn inputs<const N: usize>(&self, value: ValueId, operator: &str) -> Option<[ValueId; N]> {
        self.node(value, operator)?
            .inputs
            .iter()
            .copied()
            .collect::<Option<Vec<_>>>()?
            .try_into()
            .ok()
    }

    /// The operands of a commutative operator, in both orders.
    pub fn either(
        &self,
        value: ValueId,
        operator: &str,
    ) -> impl Iterator<Item = [ValueId; 2]> + use<> {
        self.inputs(value, operator).into_iter().flat_map(|[a, b]| [[a, b], [b, a]])
    }

    /// Whether it is a weight or a constant.
    pub fn is_stored(&self, value: ValueId) -> bool {
        self.stored.contains(&value)
    }

    /// A constant that broadcasting cannot tell from a scalar, where the other operand has an axis.
    pub fn scalar(&self, value: ValueId) -> Option<f64> {
        self.constants.get(&value).filter(|own| own.tensor().is_ok_and(|x| x.ndim() <= 1))?.known()
    }

    /// To within the rounding of its dtype.
    pub fn is(&self, value: ValueId, number: f64) -> bool {
        let tolerance = match self
            .constants
            .get(&value)
            .and_then(|own| own.tensor().ok())
            .map(crate::Tensor::dtype)
        {
            Some(DType::F16) => 5e-4,
            Some(DType::BF16) => 4e-3,
            _ => 1e-7,
        };
        self.scalar(value).is_some_and(|own| (own - number).abs() <= tolerance * number.abs())
    }

    /// The other operand of a commutative operator, if one is this number.
    pub fn beside(&self, value: ValueId, operator: &str, number: f64) -> Option<ValueId> {
        self.either(value, operator)
            .find(|&[_, constant]| self.is(constant, number))
            .map(|[other, _]| other)
    }

    /// What was cast, and to which dtype. Any other value stays as it is.
    pub fn uncast(&self, value: ValueId) -> (ValueId, Option<DType>) {
        let cast = || {
            let node = self.node(value, "Cast")?;
            let &Attribute::Int(code) = node.attribute("to")? else { return None };
            Some((node.input(0)?, ElementType(code.try_into().ok()?).dtype()))
        };
        cast().unwrap_or((value, None))
    }

    /// What was reduced over one axis, which stays, and that axis.
    pub fn reduced(&self, value: ValueId, operator: &str) -> Option<(ValueId, i64)> {
        let node = self.node(value, operator)?;
        let axis = match (node.attribute("axes"), node.input(1)) {
            _ if matches!(node.attribute("keepdims"), Some(Attribute::Int(0))) => return None,
            (Some(Attribute::Ints(axes)), _) if axes.len() == 1 => axes[0],
            (None, Some(axes)) => self.scalar(axes)? as i64,
            _ => return None,
        };
        Some((node.input(0)?, axis))
    }

    /// The base of a square or a cube, however that is written.
    pub fn base(&self, value: ValueId, exponent: u8) -> Option<ValueId> {
        if exponent == 1 {
            return Some(value);
        }
        let as_power = self.inputs(value, "Pow").filter(|&[_, own]| self.is(own, exponent.into()));
        let as_product = || {
            self.either(value, "Mul").find(|&[x, rest]| self.base(rest, exponent - 1) == Some(x))
        };
        as_power.or_else(as_product).map(|[x, _]| x)
    }
}

/// Whether an axis is the last of so many.
pub(super) fn is_last(axis: i64, rank: usize) -> bool {
    rank > 0 && (axis == -1 || axis == rank as i64 - 1)
}
