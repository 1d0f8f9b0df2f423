//! Pending elementwise work: a DAG of bounded size, whose nodes turn into storage.

use std::{
    collections::{HashMap, HashSet},
    ops::RangeInclusive,
    sync::{Arc, OnceLock, atomic::AtomicBool},
};

use parking_lot::Mutex;
use smallvec::SmallVec;

use super::{Tensor, absent::Zeros, fusion};
use crate::{
    DType, Device, Error, Result,
    layout::{Dims, Layout},
    op::Primitive,
    storage::{Checks, Storage},
};

/// Bounds a kernel's length, and the recursion that builds or drops a graph.
const MAX_NODES: usize = 128;

/// Bounds the buffers that a pending tensor keeps alive.
const MAX_INPUTS: usize = 16;

pub(super) struct Node {
    pub device: Device,
    pub dtype: DType,
    /// Whether some kernel has computed this node on the way to another.
    pub was_fused: AtomicBool,
    /// Set before `pending` is let go of, so that a node with values needs no lock.
    outcome: OnceLock<Result<Arc<Storage>, Arc<Error>>>,
    pending: Mutex<Option<Arc<Pending>>>,
    /// While it is pending, at least the size of the graph from here down.
    size: Size,
    /// Integers that its values are known to lie between, which spares indices their check.
    bounds: OnceLock<RangeInclusive<i64>>,
    pub zeros: Option<Zeros>,
    /// Whether its storage has been written in place, as it is likely to be again.
    pub is_written: bool,
}

pub(super) enum State {
    Stored(Arc<Storage>),
    Pending(Arc<Pending>),
    /// Work that had to run to bound the graph failed, in a call that returns no error.
    Failed(Arc<Error>),
}

/// Values in row-major order, not yet computed.
pub(super) struct Pending {
    pub shape: Dims,
    pub source: Source,
}

#[expect(clippy::large_enum_variant, reason = "a box would cost every operation an allocation")]
pub(super) enum Source {
    Constant(u64),
    /// Each element's position, as a u32.
    Counter,
    /// The operands have the result's shape.
    Apply(Primitive, Operands),
}

pub(super) type Operands = SmallVec<[Tensor; 2]>;

#[derive(Clone, Copy)]
struct Size {
    nodes: usize,
    inputs: usize,
}

impl Size {
    const STORED: Self = Self { nodes: 1, inputs: 1 };

    fn fits(self, device: &Device) -> bool {
        self.nodes <= MAX_NODES && self.inputs <= max_inputs(device)
    }
}

/// The most buffers that one kernel may read, beside its output.
pub(super) fn max_inputs(device: &Device) -> usize {
    (device.info().limits.max_bindings as usize).saturating_sub(1).clamp(3, MAX_INPUTS)
}

impl Node {
    fn new(state: State, size: Size, dtype: DType, device: &Device) -> Arc<Self> {
        let (outcome, pending) = match state {
            State::Stored(storage) => (Ok(storage).into(), None),
            State::Failed(error) => (Err(error).into(), None),
            State::Pending(pending) => (OnceLock::new(), Some(pending)),
        };
        let is_zero = |pending: &Arc<Pending>| matches!(pending.source, Source::Constant(0));
        Arc::new(Self {
            zeros: pending.as_ref().is_some_and(is_zero).then_some(Zeros::Plain),
            is_written: false,
            device: device.clone(),
            dtype,
            was_fused: AtomicBool::new(false),
            outcome,
            pending: Mutex::new(pending),
            size,
            bounds: OnceLock::new(),
        })
    }

    pub fn stored(storage: Arc<Storage>, device: &Device) -> Arc<Self> {
        let dtype = storage.dtype;
        Self::new(State::Stored(storage), Size::STORED, dtype, device)
    }

    pub fn state(&self) -> State {
        if self.outcome.get().is_none()
            && let Some(pending) = self.pending.lock().clone()
        {
            return State::Pending(pending);
        }
        self.outcome.wait().clone().map_or_else(State::Failed, State::Stored)
    }

    /// No lock is held meanwhile. Two threads may then both compute a node; the first result stays.
    pub fn evaluate(self: &Arc<Self>) -> Result<Arc<Storage>> {
        if let State::Pending(pending) = self.state() {
            let storage = self.device.engine().elementwise(fusion::of_node(self, &pending)?)?;
            self.outcome.get_or_init(|| Ok(Arc::new(storage)));
            self.pending.lock().take();
        }
        self.outcome.wait().clone().map_err(|error| Error::clone(&error))
    }

    pub fn unshared_storage(node: &mut Arc<Self>) -> Option<&mut Storage> {
        let node = Arc::get_mut(node)?;
        // Its values may be about to change.
        node.bounds.take();
        node.zeros = None;
        node.is_written = true;
        Arc::get_mut(node.outcome.get_mut()?.as_mut().ok()?)
    }

    pub fn bounds(&self) -> Option<RangeInclusive<i64>> {
        self.bounds.get().cloned()
    }

    /// Whether it is made of constants alone, and so lies in no order.
    pub fn is_constant(&self) -> bool {
        self.size().inputs == 0
    }

    fn size(&self) -> Size {
        if self.outcome.get().is_some() { Size::STORED } else { self.size }
    }
}

impl Tensor {
    /// Notes what all the values behind this new tensor lie between.
    pub(super) fn within(self, bounds: Option<RangeInclusive<i64>>) -> Self {
        bounds.into_iter().for_each(|bounds| drop(self.node.bounds.set(bounds)));
        self
    }

    /// Those that its values will carry. This computes nothing.
    pub(super) fn checks(&self) -> Checks {
        let mut checks = Checks::default();
        let (mut unvisited, mut seen) = (vec![self.node.clone()], HashSet::new());
        while let Some(node) = unvisited.pop() {
            match node.state() {
                State::Stored(storage) => checks.inherit(&storage.checks),
                State::Pending(pending) => {
                    if let Source::Apply(_, operands) = &pending.source
                        && seen.insert(Arc::as_ptr(&node))
                    {
                        unvisited.extend(operands.iter().map(|operand| operand.node.clone()));
                    }
                }
                State::Failed(_) => {}
            }
        }
        checks
    }

    /// A tensor whose values are computed when they are needed.
    pub(super) fn pending(source: Source, shape: &[usize], dtype: DType, device: &Device) -> Self {
        let size = match &source {
            Source::Constant(_) => Ok(Size { nodes: 1, inputs: 0 }),
            Source::Counter => Ok(Size { nodes: 1, inputs: 1 }),
            Source::Apply(_, operands) => shrink(operands, device),
        };
        let (state, size) = match size {
            Ok(size) => (State::Pending(Arc::new(Pending { shape: shape.into(), source })), size),
            Err(error) => (State::Failed(Arc::new(error)), Size::STORED),
        };
        let node = Node::new(state, size, dtype, device);
        Self { node, layout: Layout::contiguous(shape), marks: Default::default() }
    }
}

/// Evaluates the largest operands until a node over them is within bounds, and gives its size.
fn shrink(operands: &[Tensor], device: &Device) -> Result<Size> {
    let sizes = || operands.iter().map(|operand| operand.node.size());
    let estimate = Size {
        nodes: 1 + sizes().map(|size| size.nodes).sum::<usize>(),
        inputs: sizes().map(|size| size.inputs).sum(),
    };
    if estimate.fits(device) {
        return Ok(estimate);
    }
    if !measure(operands).fits(device) {
        loop_variables(operands).iter().try_for_each(|node| node.evaluate().map(drop))?;
    }
    loop {
        let size = measure(operands);
        match operands.iter().max_by_key(|operand| operand.node.size().nodes) {
            Some(largest) if !size.fits(device) => drop(largest.node.evaluate()?),
            _ => return Ok(size),
        }
    }
}

/// The pending nodes that have several users, oldest first, if one is also held from outside.
///
/// Such a graph is a loop with several variables, such as an optimiser's. Cutting it at its size would
/// fall somewhere else each time, and need new kernels. Cut at these nodes, every turn is alike.
fn loop_variables(operands: &[Tensor]) -> Vec<Arc<Node>> {
    fn visit(
        operands: &[Tensor],
        uses: &mut HashMap<*const Node, usize>,
        nodes: &mut Vec<Arc<Node>>,
    ) {
        for Tensor { node, .. } in operands {
            if *uses.entry(Arc::as_ptr(node)).and_modify(|count| *count += 1).or_insert(1) == 1
                && let State::Pending(pending) = node.state()
                && let Source::Apply(_, operands) = &pending.source
            {
                visit(operands, uses, nodes);
                nodes.push(node.clone());
            }
        }
    }
    let (mut uses, mut nodes) = (HashMap::new(), Vec::new());
    visit(operands, &mut uses, &mut nodes);
    let holders = |node: &Arc<Node>| Arc::strong_count(node) - 1;
    nodes.retain(|node| {
        holders(node) > 1 && !operands.iter().any(|operand| Arc::ptr_eq(&operand.node, node))
    });
    if !nodes.iter().any(|node| holders(node) > uses[&Arc::as_ptr(node)]) {
        nodes.clear();
    }
    nodes
}

/// Counts what several paths share only once.
fn measure(operands: &[Tensor]) -> Size {
    let (mut nodes, mut inputs) = (HashSet::new(), HashSet::new());
    let mut unvisited = operands.to_vec();
    while let Some(Tensor { node, layout, .. }) = unvisited.pop() {
        let is_new = nodes.insert(Arc::as_ptr(&node));
        let state = node.state();
        match if let State::Pending(pending) = &state { &pending.source } else { &Source::Counter }
        {
            Source::Apply(_, operands) if is_new => unvisited.extend_from_slice(operands),
            Source::Apply(..) | Source::Constant(_) => {}
            Source::Counter => drop(inputs.insert((Arc::as_ptr(&node), layout))),
        }
    }
    Size { nodes: nodes.len() + 1, inputs: inputs.len() }
}
