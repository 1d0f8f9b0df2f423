//! Turns a file's graph into a [`Graph`]: it resolves names, inlines functions, and lists what is not implemented.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use prost::Message;

use super::{
    attributes::{Attribute, Attributes},
    file::{
        ElementType, Stored,
        proto::{self, AttributeKind},
    },
    graph::{Graph, Node, ValueId},
    operators,
    signature::Port,
};

pub(super) const OPSETS: std::ops::RangeInclusive<i64> = 7..=29;

/// Of bodies and calls together.
const MAX_DEPTH: usize = 32;
/// Functions that call each other can stand for any amount of work.
const MAX_INLINED_BYTES: usize = 256 << 20;
/// What a node, an attribute or a value takes in memory, beside its bytes in the file.
const ITEM_BYTES: usize = 256;

/// Why a file is no valid model.
pub(super) type Invalid = String;

pub(super) struct Constant {
    pub id: ValueId,
    pub stored: Stored,
    pub is_initializer: bool,
}

/// A model whose tensors have yet to be read.
pub(super) struct Built {
    pub graph: Graph,
    pub inputs: Vec<Port>,
    pub constants: Vec<Constant>,
    /// Of each value.
    pub names: Vec<String>,
    pub opset: i64,
    pub refusals: BTreeSet<String>,
}

pub(super) fn build(model: proto::Model) -> Result<Built, Invalid> {
    let mut graph = model.graph.ok_or("it has no graph, and so is no ONNX model")?;
    if model.opsets.is_empty() {
        return Err("it names no opset, so it is cut off or very old; export it again".into());
    }
    let opset = standard_opset(&model.opsets);
    let mut builder = Builder {
        functions: model.functions.iter().map(|own| (FunctionName::of(own), own)).collect(),
        ..Builder::default()
    };

    if model.ir_version < 4 {
        unlist_initializers(&mut graph);
    }
    let initializers: BTreeSet<_> = graph.initializers.iter().map(|own| &own.fields.name).collect();
    let input = |info: &proto::ValueInfo| Port {
        is_optional: initializers.contains(&info.name),
        ..Port::of(info)
    };
    let inputs = graph.inputs.iter().map(input).collect();
    for info in graph.inputs.iter().chain(&graph.outputs) {
        builder.check_port(info);
    }

    let context = Context { scope: None, opset, arguments: &HashMap::new(), prefix: "", depth: 0 };
    let graph = builder.graph(graph, context)?;
    let Builder { constants, names, refusals, .. } = builder;
    Ok(Built { graph, inputs, constants, names, opset: opset.unwrap_or(0), refusals })
}

/// Until version 4, every initializer had to be listed as an input.
fn unlist_initializers(graph: &mut proto::Graph) {
    let initializers: BTreeSet<_> = graph.initializers.iter().map(|own| &own.fields.name).collect();
    graph.inputs.retain(|input| !initializers.contains(&input.name));
}

fn is_standard(domain: &str) -> bool {
    matches!(domain, "" | "ai.onnx")
}

fn standard_opset(opsets: &[proto::Opset]) -> Option<i64> {
    opsets.iter().rfind(|opset| is_standard(&opset.domain)).map(|opset| opset.version)
}

#[derive(PartialEq, Eq, Hash)]
struct FunctionName {
    domain: String,
    name: String,
    overload: String,
}

impl FunctionName {
    fn of(function: &proto::Function) -> Self {
        let proto::Function { domain, name, overload, .. } = function;
        Self { domain: domain.clone(), name: name.clone(), overload: overload.clone() }
    }

    fn called_by(node: &proto::Node) -> Self {
        let proto::Node { domain, operator, overload, .. } = node;
        Self { domain: domain.clone(), name: operator.clone(), overload: overload.clone() }
    }
}

/// The names of one graph or function. A function's input that the caller has left out is `None`.
#[derive(Default)]
struct Scope<'a> {
    values: HashMap<String, Option<ValueId>>,
    outer: Option<&'a Self>,
}

#[derive(Clone, Copy)]
struct Context<'a> {
    scope: Option<&'a Scope<'a>>,
    opset: Option<i64>,
    /// The attributes of the function that is being inlined.
    arguments: &'a HashMap<&'a str, &'a proto::Attribute>,
    /// Of the names within a function. It is empty outside one.
    prefix: &'a str,
    depth: usize,
}

impl Context<'_> {
    fn find(self, name: &str) -> Result<Option<ValueId>, Invalid> {
        if name.is_empty() {
            return Ok(None);
        }
        let mut scopes = std::iter::successors(self.scope, |scope| scope.outer);
        let found = scopes.find_map(|scope| scope.values.get(name).copied());
        found.ok_or_else(|| {
            format!("`{name}` is used, but nothing defines it; export the model again")
        })
    }

    fn find_all(self, names: &[String]) -> Result<Vec<Option<ValueId>>, Invalid> {
        names.iter().map(|name| self.find(name)).collect()
    }

    fn deeper(self) -> Result<usize, Invalid> {
        if self.depth == MAX_DEPTH {
            return Err(format!(
                "its graphs and functions are nested more than {MAX_DEPTH} deep, or a function calls itself"
            ));
        }
        Ok(self.depth + 1)
    }
}

#[derive(Default)]
struct Builder<'a> {
    functions: HashMap<FunctionName, &'a proto::Function>,
    inlined_bytes: usize,
    names: Vec<String>,
    constants: Vec<Constant>,
    refusals: BTreeSet<String>,
}

impl Builder<'_> {
    fn check_port(&mut self, info: &proto::ValueInfo) {
        let Some(kind) = &info.kind else { return };
        let what = match kind.tensor.as_ref().map(|tensor| ElementType(tensor.element_type)) {
            Some(elements) if elements.dtype().is_some() || elements.0 == 0 => return,
            Some(elements) => elements.to_string(),
            None => "sequences, maps and optional values".into(),
        };
        self.refusals.insert(format!("{what} as inputs or outputs"));
    }

    fn new_value(&mut self, name: String) -> ValueId {
        self.names.push(name);
        self.names.len() - 1
    }

    fn define(
        &mut self,
        scope: &mut Scope<'_>,
        prefix: &str,
        name: &str,
    ) -> Result<ValueId, Invalid> {
        self.count_copy(prefix, ITEM_BYTES + prefix.len())?;
        let id = self.new_value(format!("{prefix}{name}"));
        match scope.values.insert(name.into(), Some(id)) {
            None => Ok(id),
            Some(_) => Err(format!("`{name}` is defined twice; export the model again")),
        }
    }

    /// All come first, since a file need not list its nodes in order.
    fn define_outputs(
        &mut self,
        scope: &mut Scope<'_>,
        prefix: &str,
        nodes: &[proto::Node],
    ) -> Result<(), Invalid> {
        for name in nodes.iter().flat_map(|node| &node.outputs).filter(|name| !name.is_empty()) {
            self.define(scope, prefix, name)?;
        }
        Ok(())
    }

    fn add_constant(&mut self, prefix: &str, constant: Constant) -> Result<(), Invalid> {
        self.count_copy(prefix, constant.stored.len().try_into().unwrap_or(usize::MAX))?;
        self.constants.push(constant);
        Ok(())
    }

    fn graph(&mut self, graph: proto::Graph, outer: Context<'_>) -> Result<Graph, Invalid> {
        let mut scope = Scope { outer: outer.scope, ..Scope::default() };
        let dense = graph.initializers.into_iter().map(|own| Stored::Dense(own.into()));
        let sparse = graph.sparse_initializers.into_iter().map(|own| Stored::Sparse(own.into()));
        let inputs =
            graph.inputs.iter().map(|input| self.define(&mut scope, outer.prefix, &input.name));
        let inputs: Vec<_> = inputs.collect::<Result<_, _>>()?;
        let mut undefaulted = scope.values.clone();
        for stored in dense.chain(sparse) {
            let id = match undefaulted.remove(&stored.fields().name).flatten() {
                Some(input) => input,
                None => self.define(&mut scope, outer.prefix, &stored.fields().name)?,
            };
            self.add_constant(outer.prefix, Constant { id, stored, is_initializer: true })?;
        }
        self.define_outputs(&mut scope, outer.prefix, &graph.nodes)?;

        let context = Context { scope: Some(&scope), depth: outer.deeper()?, ..outer };
        let mut nodes = Vec::new();
        for node in graph.nodes {
            self.node(node, context, &mut nodes)?;
        }
        let output = |info: &proto::ValueInfo| {
            context.find(&info.name)?.ok_or_else(|| "a graph's output has no value".to_owned())
        };
        let outputs = graph.outputs.iter().map(output).collect::<Result<_, _>>()?;
        Ok(Graph { inputs, nodes, outputs, declared: graph.outputs.iter().map(Port::of).collect() })
    }

    fn node(
        &mut self,
        mut node: proto::Node,
        context: Context<'_>,
        nodes: &mut Vec<Node>,
    ) -> Result<(), Invalid> {
        let items = 1 + node.attributes.len();
        self.count_copy(context.prefix, items * ITEM_BYTES + context.prefix.len())?;
        let mut inputs = context.find_all(&node.inputs)?;
        let outputs = context.find_all(&node.outputs)?;
        for (name, _) in node.inputs.iter_mut().zip(&inputs).filter(|(_, id)| id.is_none()) {
            name.clear();
        }
        let own_name = [&node.name].into_iter().chain(&node.outputs).find(|name| !name.is_empty());
        let name: Arc<str> =
            format!("{}{}", context.prefix, own_name.unwrap_or(&node.operator)).into();
        let given = self.substitute(std::mem::take(&mut node.attributes), context)?;

        let operator = operators::find(&node.operator).filter(|_| is_standard(&node.domain));
        if let Some(&function) = self.functions.get(&FunctionName::called_by(&node))
            && operator.is_none()
        {
            let results = self.inline(function, &name, inputs, given, context, nodes)?;
            if outputs.len() > results.len() {
                return Err(format!("`{name}` takes more outputs than its function has"));
            }
            let copy = |(result, output)| operators::identity(name.clone(), result, output);
            nodes.extend(results.into_iter().zip(outputs).map(copy));
            return Ok(());
        }
        if is_standard(&node.domain) && node.operator == "Constant" {
            let constant = self.constant(given, &outputs);
            return constant.map_or(Ok(()), |constant| self.add_constant(context.prefix, constant));
        }

        // The bodies of what is refused may have more to refuse.
        let mut bodies = Vec::new();
        let convert = |own: proto::Attribute| {
            Ok((own.name.clone(), self.attribute(own, context, &mut inputs, &mut bodies)?))
        };
        let attributes: Vec<_> = given.into_iter().map(convert).collect::<Result<_, Invalid>>()?;
        let Some(operator) = operator else {
            let domain = if is_standard(&node.domain) { String::new() } else { node.domain + "." };
            self.refusals.insert(format!("the operator {domain}{}", node.operator));
            return Ok(());
        };
        let opset = context.opset.ok_or("it names no opset for the standard operators")?;
        if !OPSETS.contains(&opset) {
            let (first, last) = OPSETS.into_inner();
            self.refusals.insert(format!("opset {opset} (convert it to one of {first} to {last})"));
            return Ok(());
        }
        match operator.build(Attributes::new(opset, &node.inputs, &node.outputs, &attributes)) {
            Ok(function) => {
                let node = Node::new(name, operator.name, inputs, outputs, function);
                nodes.push(Node { opset, attributes, bodies, ..node });
            }
            Err(refusals) => self.refusals.extend(refusals),
        }
        Ok(())
    }

    /// Replaces references to a function's attributes. Where the caller has given none, the attribute goes.
    fn substitute(
        &mut self,
        attributes: Vec<proto::Attribute>,
        context: Context<'_>,
    ) -> Result<Vec<proto::Attribute>, Invalid> {
        let mut substituted = Vec::new();
        for own in attributes {
            if own.reference.is_empty() {
                substituted.push(own);
            } else if let Some(&argument) = context.arguments.get(&*own.reference) {
                self.count_copy(context.prefix, argument.encoded_len())?;
                substituted.push(proto::Attribute { name: own.name, ..argument.clone() });
            }
        }
        Ok(substituted)
    }

    /// Counts what inlining makes. Outside functions, the file's own size is the limit.
    fn count_copy(&mut self, prefix: &str, bytes: usize) -> Result<(), Invalid> {
        if prefix.is_empty() {
            return Ok(());
        }
        self.inlined_bytes = self.inlined_bytes.saturating_add(bytes);
        if self.inlined_bytes > MAX_INLINED_BYTES {
            let limit = MAX_INLINED_BYTES >> 20;
            return Err(format!(
                "its functions expand to more than {limit} MiB of nodes; call them in a `Loop`"
            ));
        }
        Ok(())
    }

    /// Returns the function's results.
    fn inline(
        &mut self,
        function: &proto::Function,
        name: &str,
        inputs: Vec<Option<ValueId>>,
        given: Vec<proto::Attribute>,
        caller: Context<'_>,
        nodes: &mut Vec<Node>,
    ) -> Result<Vec<Option<ValueId>>, Invalid> {
        let prefix = &format!("{name}/");
        self.count_copy(prefix, function.encoded_len() + ITEM_BYTES * function.outputs.len())?;
        if inputs.len() > function.inputs.len() {
            return Err(format!("`{name}` has more inputs than its function takes"));
        }
        let inputs = inputs.into_iter().chain(std::iter::repeat(None));
        let mut scope =
            Scope { values: function.inputs.iter().cloned().zip(inputs).collect(), outer: None };
        self.define_outputs(&mut scope, prefix, &function.nodes)?;
        let arguments =
            function.defaults.iter().chain(&given).map(|own| (&*own.name, own)).collect();

        let opset = standard_opset(&function.opsets).or(caller.opset);
        let context = Context {
            scope: Some(&scope),
            opset,
            arguments: &arguments,
            prefix,
            depth: caller.deeper()?,
        };
        for node in &function.nodes {
            self.node(node.clone(), context, nodes)?;
        }
        context.find_all(&function.outputs)
    }

    fn attribute(
        &mut self,
        own: proto::Attribute,
        context: Context<'_>,
        inputs: &mut Vec<Option<ValueId>>,
        bodies: &mut Vec<Graph>,
    ) -> Result<Attribute, Invalid> {
        let text = |bytes: &Vec<u8>| String::from_utf8_lossy(bytes).into_owned();
        Ok(match own.kind() {
            AttributeKind::Int => Attribute::Int(own.int),
            AttributeKind::Float => Attribute::Float(own.float),
            AttributeKind::Text => Attribute::Text(text(&own.text)),
            AttributeKind::Ints => Attribute::Ints(own.ints),
            AttributeKind::Floats => Attribute::Floats(own.floats),
            AttributeKind::Texts => Attribute::Texts(own.texts.iter().map(text).collect()),
            AttributeKind::Graph => {
                let mut body = *own.graph.unwrap_or_default();
                unlist_initializers(&mut body);
                bodies.push(self.graph(body, context)?);
                Attribute::Body(bodies.len() - 1)
            }
            AttributeKind::Tensor => {
                let id = self.new_value(own.name);
                let stored = Stored::Dense(own.tensor.unwrap_or_default());
                self.add_constant(context.prefix, Constant { id, stored, is_initializer: false })?;
                inputs.push(Some(id));
                Attribute::Tensor(inputs.len() - 1)
            }
            AttributeKind::SparseTensor | AttributeKind::Undefined => Attribute::Other,
        })
    }

    fn constant(
        &mut self,
        attributes: Vec<proto::Attribute>,
        outputs: &[Option<ValueId>],
    ) -> Option<Constant> {
        let floats = |floats: Vec<f32>, shape| {
            Stored::of(proto::TensorFields {
                element_type: ElementType::F32.0,
                shape,
                floats,
                ..Default::default()
            })
        };
        let longs = |longs: Vec<i64>, shape| {
            Stored::of(proto::TensorFields {
                element_type: ElementType::I64.0,
                shape,
                longs,
                ..Default::default()
            })
        };
        let (Ok([own]), &[Some(id)]) = (<[_; 1]>::try_from(attributes), outputs) else {
            self.refusals.insert("Constant with other than one attribute and one output".into());
            return None;
        };
        let list_shape = vec![own.floats.len().max(own.ints.len()) as i64];
        let stored = match own.kind() {
            AttributeKind::Tensor => Stored::Dense(own.tensor.unwrap_or_default()),
            AttributeKind::SparseTensor => Stored::Sparse(own.sparse_tensor.unwrap_or_default()),
            AttributeKind::Float => floats(vec![own.float], vec![]),
            AttributeKind::Floats => floats(own.floats, list_shape),
            AttributeKind::Int => longs(vec![own.int], vec![]),
            AttributeKind::Ints => longs(own.ints, list_shape),
            _ => {
                self.refusals.insert(format!("Constant with the attribute `{}`", own.name));
                return None;
            }
        };
        Some(Constant { id, stored, is_initializer: false })
    }
}
