//! Runs a model from its ONNX file. It needs the feature `onnx`.
//!
//! ```no_run
//! use anygpu::{DType, Device, Tensor, onnx::Model};
//!
//! let device = Device::auto();
//! let model = Model::load("resnet.onnx", &device)?;
//! let image = Tensor::zeros(&[1, 3, 224, 224], DType::F32, &device)?;
//! let outputs = model.run([("image", &image)])?;
//! println!("{}", outputs["logits"].argmax_all()?);
//! # Ok::<(), anygpu::Error>(())
//! ```

mod attributes;
mod build;
mod call;
mod file;
mod graph;
mod operators;
mod patterns;
mod run;
mod schedule;
mod settings;
mod signature;
mod value;
mod weights;

use std::{
    borrow::Borrow,
    collections::{BTreeMap, HashMap, HashSet},
    fmt,
    path::Path,
    sync::Arc,
};

pub use self::signature::{Port, Size};
use self::{
    build::Built,
    file::ModelFile,
    graph::{Graph, ValueId},
    run::{Folded, Frame},
    value::Value,
    weights::{Loaded, Weight},
};
use crate::{Api, Device, Error, Frozen, Parameters, Result, Tensor, Visitor};

/// The operators of the standard domain that are implemented, in alphabetical order.
pub fn operators() -> Vec<&'static str> {
    let mut names: Vec<_> = operators::names().chain(["Constant"]).collect();
    names.sort_unstable();
    names
}

/// What a file says of its model. Getting it reads no weights, and needs no device.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Summary {
    /// In the file's order.
    pub inputs: Vec<Port>,
    /// Likewise.
    pub outputs: Vec<Port>,
    /// The version of the standard operators.
    pub opset: i64,
    /// The text that its author has stored in it, such as the names of classes.
    pub metadata: BTreeMap<String, String>,
    /// All that it needs and is not implemented. If there is any, it does not load.
    pub unsupported: Vec<String>,
}

impl Summary {
    /// Of a file.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        Ok(read_structure(&mut ModelFile::open(path.as_ref())?)?.0)
    }

    /// Of a file's contents.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        Ok(read_structure(&mut ModelFile::of_bytes(bytes))?.0)
    }
}

fn read_structure(file: &mut ModelFile<'_>) -> Result<(Summary, Built)> {
    let mut model = file.decode()?;
    let metadata = model.metadata.drain(..).map(|entry| (entry.key, entry.value)).collect();
    let mut built = build::build(model).map_err(|reason| file.invalid(reason))?;
    built.graph.sort().map_err(|reason| file.invalid(reason))?;
    built.graph.remove_identities(&mut HashMap::new());
    // A refused node is not in the graph, so what only it reads would seem unused.
    if built.refusals.is_empty() {
        let needed = built.graph.prune();
        built.constants.retain(|constant| needed.contains(&constant.id));
    }
    built.refusals.extend(weights::refusals(&built.graph, &built.constants));
    let summary = Summary {
        inputs: built.inputs.clone(),
        outputs: built.graph.declared.clone(),
        opset: built.opset,
        metadata,
        unsupported: built.refusals.iter().cloned().collect(),
    };
    Ok((summary, built))
}

/// All of a model but its weights.
struct Program {
    summary: Summary,
    graph: Graph,
    constants: HashMap<ValueId, Value>,
    value_count: usize,
    folded_count: usize,
    host: Device,
}

/// A model and its weights, on a device. Clones share both, and several threads may run one at once.
///
/// Its weights are [`Parameters`], under the file's names, so it can be fine-tuned.
#[derive(Clone)]
pub struct Model {
    program: Arc<Program>,
    device: Device,
    weights: Vec<Weight>,
    /// The constants and the weights, by their numbers.
    fixed: Arc<[Option<Value>]>,
    folded: Arc<[Folded]>,
}

impl Model {
    /// Reads a file, and any external data beside it. If it needs anything that is not implemented, the error
    /// is an [`Error::Unsupported`] that lists all of it.
    pub fn load(path: impl AsRef<Path>, device: &Device) -> Result<Self> {
        Self::read(&mut ModelFile::open(path.as_ref())?, device)
    }

    /// As [`load`](Self::load), from the contents of a file that has no external data.
    pub fn from_bytes(bytes: &[u8], device: &Device) -> Result<Self> {
        Self::read(&mut ModelFile::of_bytes(bytes), device)
    }

    fn read(file: &mut ModelFile<'_>, device: &Device) -> Result<Self> {
        let (summary, Built { mut graph, constants, names, .. }) = read_structure(file)?;
        if !summary.unsupported.is_empty() {
            return Err(Error::unsupported(summary.unsupported));
        }
        let host = if device.info().api == Api::Cpu { device.clone() } else { Device::cpu() };
        let mut fixed: HashSet<_> = constants.iter().map(|constant| constant.id).collect();
        let Loaded { weights, constants } =
            weights::load(file, constants, &graph, &names, [device, &host])?;

        let mut value_count = names.len();
        patterns::fuse(&mut graph, &constants, &fixed, &mut value_count);
        graph.prune();
        let mut folded_count = 0;
        graph.mark_folded(&mut fixed, &mut folded_count);
        let program = Program { summary, graph, constants, value_count, folded_count, host };
        Ok(Self::new(Arc::new(program), weights, device.clone()))
    }

    fn new(program: Arc<Program>, weights: Vec<Weight>, device: Device) -> Self {
        let mut fixed = vec![None; program.value_count];
        for (&id, value) in &program.constants {
            fixed[id] = Some(value.clone());
        }
        for weight in &weights {
            fixed[weight.id] = Some(Value::Device(weight.tensor.clone()));
        }
        let folded = (0..program.folded_count).map(|_| Folded::new()).collect();
        Self { program, device, weights, fixed: fixed.into(), folded }
    }

    /// Its inputs, its outputs and its metadata.
    pub fn summary(&self) -> &Summary {
        &self.program.summary
    }

    /// Where its weights are, and where its inputs must be.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// Leaves the weights whose names are chosen out of training.
    pub fn freeze(&mut self, mut is_chosen: impl FnMut(&str) -> bool) {
        for weight in &mut self.weights {
            weight.is_frozen |= is_chosen(&weight.name);
        }
    }

    /// Computes every output from the named inputs. It waits for the device only where a size, a branch or the end
    /// of a loop depends on a tensor's values.
    pub fn run<N: AsRef<str>, T: Borrow<Tensor>>(
        &self,
        inputs: impl IntoIterator<Item = (N, T)>,
    ) -> Result<BTreeMap<String, Tensor>> {
        let mut named =
            inputs.into_iter().map(|(name, x)| (name.as_ref().to_owned(), x.borrow().clone()));
        self.run_named(&mut named)
    }

    fn run_named(
        &self,
        named: &mut dyn Iterator<Item = (String, Tensor)>,
    ) -> Result<BTreeMap<String, Tensor>> {
        let Program { summary, graph, host, value_count, folded_count, .. } = &*self.program;
        let inputs = signature::arrange(&summary.inputs, named, &self.device)?;
        let hint = signature::disagreement(&summary.inputs, &inputs);
        // What has been folded may depend on a default.
        let replaces_default =
            summary.inputs.iter().zip(&inputs).any(|(port, x)| port.is_optional && x.is_some());
        let fresh: Vec<_> =
            (0..if replaces_default { *folded_count } else { 0 }).map(|_| Folded::new()).collect();
        let mut frame = Frame {
            device: &self.device,
            host,
            fixed: &self.fixed,
            folded: if replaces_default { &fresh } else { &self.folded },
            values: vec![None; *value_count],
        };
        let outputs = frame.run(graph, inputs.into_iter().map(|x| x.map(Value::Device)).collect());
        let outputs = outputs.map_err(|error| match (&error, hint) {
            (Error::Node { .. }, Some(hint)) => Error::argument("run", format!("{hint} ({error})")),
            _ => error,
        })?;
        let named = |(port, value): (&Port, Value)| {
            let tensor = crate::with_label(&*port.name, || value.on(&self.device)?.eval())?;
            Ok((port.name.clone(), tensor))
        };
        summary.outputs.iter().zip(outputs).map(named).collect()
    }
}

impl Parameters for Model {
    fn rebuild(&self, visitor: &mut Visitor<'_>) -> Result<Self> {
        let mut weights = self.weights.clone();
        for Weight { name, tensor, is_frozen, .. } in &mut weights {
            *tensor = match is_frozen {
                true => visitor.field(name, &Frozen(tensor.clone()))?.0,
                false => visitor.field(name, tensor)?,
            };
        }
        let device = weights.first().map_or(&self.device, |weight| weight.tensor.device()).clone();
        Ok(Self::new(self.program.clone(), weights, device))
    }
}

impl fmt::Debug for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Model");
        fields
            .field("summary", self.summary())
            .field("device", &self.device)
            .finish_non_exhaustive()
    }
}
