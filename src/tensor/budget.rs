//! Bounds pending work, by its operations, its inputs and the bytes that it keeps alive.
//!
//! The rules look only at the operations that a program has recorded, and at their order. So the same
//! program is cut at the same places, whichever tensors it happens to hold.

use std::sync::Arc;

use smallvec::SmallVec;

use super::{
    Tensor,
    graph::{Edge, Node, Source, State, nodes},
};
use crate::Device;

/// A graph whose estimate passes these is measured. They bound a kernel's length, and recursion.
const MAX_OPERATIONS: u32 = 96;
const MAX_INPUTS: u32 = 32;

/// It is then cut down to these. The gap keeps a graph from being measured at every operation.
const KEPT_OPERATIONS: u32 = 32;
const KEPT_INPUTS: u32 = 16;

/// Smaller inputs are bounded only by their number.
const LARGE_BYTES: u64 = 64 << 10;

#[derive(Clone, Copy)]
pub(super) struct Size {
    /// These two may count what several paths share more than once.
    pub operations: u32,
    pub inputs: u32,
    /// The [`stamp`] of the newest large input.
    pub newest: u64,
    /// The latest stamp that the device had given when the first operation on a large input was recorded.
    waiting_since: u64,
    /// Whether some input was a pending product when this was recorded.
    pub has_product: bool,
    /// The most failed cuts on a path from here down.
    pub failed_cuts: u32,
}

impl Size {
    pub const CONSTANT: Self = Self {
        operations: 0,
        inputs: 0,
        newest: 0,
        waiting_since: u64::MAX,
        has_product: false,
        failed_cuts: 0,
    };

    pub fn input(stamp: u64) -> Self {
        Self { inputs: 1, newest: stamp, ..Self::CONSTANT }
    }

    pub fn product(stamp: u64) -> Self {
        Self { has_product: true, ..Self::input(stamp) }
    }

    pub fn after_failed_cut(self) -> Self {
        Self { failed_cuts: self.failed_cuts + 1, ..Self::input(0) }
    }

    /// Of an operation on some operands.
    fn over(operands: &[Edge], device: &Device) -> Self {
        let mut all = Self { operations: 1, ..Self::CONSTANT };
        for node in nodes(operands) {
            let own = node.size();
            all.operations += own.operations;
            all.inputs += own.inputs;
            all.newest = all.newest.max(own.newest);
            all.waiting_since = all.waiting_since.min(own.waiting_since);
            all.has_product |= own.has_product;
            all.failed_cuts = all.failed_cuts.max(own.failed_cuts);
        }
        if all.newest > 0 {
            all.waiting_since = all.waiting_since.min(device.engine().stamps.get());
        }
        all
    }
}

/// Tells the order in which a device's large tensors got their values. Small ones have 0.
pub(super) fn stamp(device: &Device, bytes: u64) -> u64 {
    if bytes < LARGE_BYTES { 0 } else { device.engine().stamps.next() }
}

/// Computes as much of the operands as it takes for an operation on them to be within bounds, and gives its size.
pub(super) fn admit(operands: &[Edge], device: &Device) -> Size {
    let mut size = Size::over(operands, device);
    if size.newest > size.waiting_since {
        nodes(operands).filter(|node| is_piling_up(node, size.newest)).for_each(cut);
        size = Size::over(operands, device);
    }
    if size.operations <= MAX_OPERATIONS && size.inputs <= MAX_INPUTS {
        return size;
    }
    let mut graph = Graph::of(nodes(operands));
    if !graph.is_small() && graph.has_other_users() {
        // This is a loop with several variables. Cut by size, it would be cut somewhere else each time,
        // and need new kernels. Cut wherever a value is shared, every turn is alike.
        for seen in graph.work.iter().filter(|seen| seen.node.uses() > 1) {
            cut(&seen.node);
        }
        graph = Graph::of(nodes(operands));
    }
    while !graph.is_small()
        && let Some(largest) = nodes(operands).max_by_key(|node| node.size().operations)
    {
        cut(largest);
        graph = Graph::of(nodes(operands));
    }
    Size {
        operations: graph.operations(),
        inputs: graph.inputs.len() as u32,
        ..Size::over(operands, device)
    }
}

/// Whether work that holds more memory than its result would is to take in an input that was made while
/// it waited. A sum of gradients does that, and a moving average. A formula over given tensors does not.
fn is_piling_up(operand: &Arc<Node>, newest: u64) -> bool {
    let size = operand.size();
    if newest <= size.waiting_since || newest == size.newest {
        return false;
    }
    let held: u64 = Graph::of([operand]).inputs.iter().map(|node| bytes(node)).sum();
    2 * held >= 3 * bytes(operand)
}

/// Of its values, once they are stored.
fn bytes(node: &Node) -> u64 {
    match node.state() {
        State::Stored(storage) => storage.bytes(),
        State::Pending(pending) if matches!(pending.source, Source::Counter) => 0,
        State::Pending(pending) => (pending.len() * node.dtype.size()) as u64,
    }
}

/// Computes a node. The callers return no error, so if that fails it stays pending, and a read tries again.
fn cut(node: &Arc<Node>) {
    // A try goes down through all the failed cuts, so the more there are, the rarer it is.
    let failed = node.size().failed_cuts;
    if (failed > 0 && !failed.is_power_of_two()) || node.evaluate().is_err() {
        node.mark_cut();
    }
}

/// The graph below some operands, with what several paths share counted once.
#[derive(Default)]
struct Graph {
    /// Operands come before their users.
    work: SmallVec<[Seen; 32]>,
    inputs: SmallVec<[Arc<Node>; 16]>,
}

struct Seen {
    node: Arc<Node>,
    /// Within this graph.
    uses: u32,
}

impl Graph {
    fn of<'a>(operands: impl IntoIterator<Item = &'a Arc<Node>>) -> Self {
        let mut graph = Self::default();
        operands.into_iter().for_each(|node| graph.visit(node));
        graph
    }

    fn visit(&mut self, node: &Arc<Node>) {
        let size = node.size();
        if size.operations == 0 {
            if size.inputs > 0 && !self.inputs.iter().any(|input| Arc::ptr_eq(input, node)) {
                self.inputs.push(node.clone());
            }
        } else if node.uses() > 1
            && let Some(seen) =
                self.work.iter_mut().rev().find(|seen| Arc::ptr_eq(&seen.node, node))
        {
            seen.uses += 1;
        } else if let State::Pending(pending) = node.state()
            && let Source::Apply(_, operands) = &pending.source
        {
            nodes(operands).for_each(|operand| self.visit(operand));
            self.work.push(Seen { node: node.clone(), uses: 1 });
        }
    }

    /// With the one that is being recorded.
    fn operations(&self) -> u32 {
        self.work.len() as u32 + 1
    }

    fn is_small(&self) -> bool {
        self.operations() <= KEPT_OPERATIONS && self.inputs.len() as u32 <= KEPT_INPUTS
    }

    fn has_other_users(&self) -> bool {
        self.work.iter().any(|seen| seen.node.uses() > seen.uses)
    }
}

impl Tensor {
    /// Whether a node is among those that computing this tensor would read.
    pub(super) fn has_input(&self, node: &Arc<Node>) -> bool {
        Graph::of([&self.node]).inputs.iter().any(|input| Arc::ptr_eq(input, node))
    }
}
