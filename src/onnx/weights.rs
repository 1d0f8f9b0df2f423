//! Sorts a model's tensors into weights, which are on the device and may be trained, and small constants.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::{
    build::Constant,
    file::ModelFile,
    graph::{Graph, ValueId},
    settings::Settings,
    value::{MAX_HOST_LEN, Value},
};
use crate::{Api, DType, Device, Result, Tensor};

#[derive(Clone)]
pub(super) struct Weight {
    pub id: ValueId,
    pub name: String,
    pub tensor: Tensor,
    pub is_frozen: bool,
}

/// One of a node's inputs.
#[derive(Clone, Copy)]
struct Use {
    operator: &'static str,
    position: usize,
}

fn uses(graph: &Graph) -> HashMap<ValueId, Vec<Use>> {
    let mut uses = HashMap::<_, Vec<_>>::new();
    graph.for_each_node(&mut |node| {
        for (position, input) in node.inputs.iter().enumerate() {
            if let Some(id) = input {
                uses.entry(*id).or_default().push(Use { operator: node.operator, position });
            }
        }
    });
    uses
}

/// For the constants whose elements are not implemented.
pub(super) fn refusals(graph: &Graph, constants: &[Constant]) -> BTreeSet<String> {
    let uses = uses(graph);
    let refusal = |Constant { id, stored, .. }: &Constant| {
        let elements = stored.element_type();
        // Any other operator could tell that they have been widened.
        let is_dequantized = uses
            .get(id)
            .is_some_and(|uses| uses.iter().all(|own| own.operator == "DequantizeLinear"));
        match elements.widened() {
            Some(_) => (!is_dequantized).then(|| format!("{elements} outside DequantizeLinear")),
            None => elements.dtype().is_none().then(|| format!("tensors of {elements}")),
        }
    };
    constants.iter().filter_map(refusal).collect()
}

pub(super) struct Loaded {
    pub weights: Vec<Weight>,
    pub constants: HashMap<ValueId, Value>,
}

pub(super) fn load(
    file: &mut ModelFile<'_>,
    constants: Vec<Constant>,
    graph: &Graph,
    names: &[String],
    [device, host]: [&Device; 2],
) -> Result<Loaded> {
    let uses = uses(graph);
    let settings = Settings::of(graph);
    let inputs: HashSet<_> = graph.inputs.iter().collect();
    let mut loaded = Loaded { weights: Vec::new(), constants: HashMap::new() };
    let mut taken_names = HashSet::new();
    for Constant { id, stored, is_initializer } in constants {
        let len = stored.len();
        let is_float = stored.element_type().dtype().is_some_and(DType::is_float);
        let is_vector = is_initializer && is_float && !stored.shape().is_empty();
        let is_statistic = is_vector
            && uses.get(&id).into_iter().flatten().any(|own| own.operator == "BatchNormalization");
        let is_trained = is_vector && !settings.contains(id, len);
        if !is_trained && !is_statistic && len <= MAX_HOST_LEN as u64 && !inputs.contains(&id) {
            loaded.constants.insert(id, Value::host(file.read(&names[id], stored, host)?));
            continue;
        }
        let mut tensor = file.read(&names[id], stored, device)?;
        let is_filter = uses
            .get(&id)
            .is_some_and(|uses| uses.iter().all(|own| own.operator == "Conv" && own.position == 1));
        if is_filter && tensor.ndim() > 2 && device.info().api == Api::Cpu {
            // The CPU reads filters fastest with their outputs innermost.
            tensor =
                tensor.moveaxis(&[0, 1], &[-1, -2])?.contiguous()?.moveaxis(&[-1, -2], &[0, 1])?;
            // Or the pool would keep each original.
            device.release_memory()?;
        }
        // Two branches may use one name.
        let mut name = names[id].clone();
        while !taken_names.insert(name.clone()) {
            name = format!("{name}#{id}");
        }
        loaded.weights.push(Weight { id, name, tensor, is_frozen: !is_trained });
    }
    Ok(loaded)
}
