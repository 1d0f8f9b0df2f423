//! Pending work: a DAG whose nodes turn into storage.

use std::{
    collections::HashSet,
    ops::RangeInclusive,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::Relaxed},
    },
};

use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};
use smallvec::SmallVec;

use super::{
    Tensor,
    absent::Zeros,
    budget::{self, Size},
    product::Product,
};
use crate::{
    DType, Device,
    layout::{Dims, Layout},
    op::Primitive,
    storage::{Checks, Storage},
};

pub(super) struct Node {
    pub device: Device,
    /// If it is complex, the storage has the parts, interleaved, and the node is never an operand.
    pub dtype: DType,
    /// Set before `pending` is let go of, so that a node with values needs no lock.
    storage: OnceLock<Arc<Storage>>,
    /// Locks are taken from a node down to its operands, and none is held while a kernel runs.
    pending: Mutex<Option<Pending>>,
    /// While it is pending, at least the size of the graph from here down.
    size: Size,
    /// How many operations have taken it as an operand. Clones and views do not count.
    uses: AtomicU32,
    /// Whether it had to be computed to bound the graph, and that failed. It is then never fused.
    is_cut: AtomicBool,
    /// As [`budget::stamp`].
    stamp: AtomicU64,
    /// Integers that its values are known to lie between, which spares indices their check.
    bounds: OnceLock<RangeInclusive<i64>>,
    pub zeros: Option<Zeros>,
    /// Whether its storage has been written in place, as it is likely to be again.
    pub is_written: bool,
}

pub(super) enum State<'a> {
    Stored(&'a Arc<Storage>),
    Pending(MappedMutexGuard<'a, Pending>),
}

/// Values in row-major order, not yet computed.
pub(super) struct Pending {
    pub shape: Dims,
    pub source: Source,
}

pub(super) enum Source {
    /// For a complex dtype it is real.
    Constant(u64),
    /// Each element's position, as a u32.
    Counter,
    Apply(Primitive, Operands),
    Product(Arc<Product>),
    /// The real and imaginary parts of complex numbers, with their shape.
    Parts(Box<[Tensor; 2]>),
}

pub(super) type Operands = SmallVec<[Edge; 2]>;

/// An operand of pending work. It is small, since every operation records some.
pub(super) enum Edge {
    /// Bits, in the dtype's wide type.
    Scalar(u64, DType),
    /// With no view, the node's values are taken in their own order. A view has the result's shape.
    Node(Arc<Node>, Option<Box<Layout>>),
}

impl Edge {
    #[inline(always)]
    pub fn to(node: &Arc<Node>, layout: &Layout) -> Self {
        let is_in_order = layout.as_range().is_some_and(|range| range.start == 0);
        Self::Node(node.clone(), (!is_in_order).then(|| Box::new(layout.clone())))
    }

    pub fn node(&self) -> Option<&Arc<Node>> {
        if let Self::Node(node, _) = self { Some(node) } else { None }
    }
}

pub(super) fn nodes(operands: &[Edge]) -> impl Iterator<Item = &Arc<Node>> {
    operands.iter().filter_map(Edge::node)
}

impl Pending {
    pub fn len(&self) -> usize {
        self.shape.iter().product()
    }
}

impl Node {
    #[inline(always)]
    fn new(pending: Option<Pending>, size: Size, dtype: DType, device: Device) -> Self {
        let is_zero = matches!(pending, Some(Pending { source: Source::Constant(0), .. }));
        Self {
            device,
            dtype,
            storage: OnceLock::new(),
            pending: Mutex::new(pending),
            size,
            uses: AtomicU32::new(0),
            is_cut: AtomicBool::new(false),
            stamp: AtomicU64::new(0),
            bounds: OnceLock::new(),
            zeros: is_zero.then_some(Zeros::Plain),
            is_written: false,
        }
    }

    pub fn stored(storage: Arc<Storage>, device: &Device) -> Arc<Self> {
        let (dtype, stamp) = (storage.dtype, budget::stamp(device, storage.bytes()));
        Self::over(storage, dtype, stamp, device)
    }

    /// Stored complex numbers as their parts, or the reverse.
    pub fn regrouped(&self, dtype: DType) -> Option<Arc<Self>> {
        Some(Self::over(self.storage()?.clone(), dtype, self.stamp.load(Relaxed), &self.device))
    }

    fn over(storage: Arc<Storage>, dtype: DType, stamp: u64, device: &Device) -> Arc<Self> {
        let mut node = Self::new(None, Size::input(0), dtype, device.clone());
        *node.stamp.get_mut() = stamp;
        node.storage = storage.into();
        Arc::new(node)
    }

    pub fn storage(&self) -> Option<&Arc<Storage>> {
        self.storage.get()
    }

    #[inline]
    pub fn state(&self) -> State<'_> {
        if self.storage().is_none()
            && let Ok(pending) = MutexGuard::try_map(self.pending.lock(), Option::as_mut)
        {
            return State::Pending(pending);
        }
        State::Stored(self.storage.wait())
    }

    /// Takes its values, and lets go of its operands. If two threads compute a node, the first result stays.
    pub fn store(&self, storage: Storage) {
        // A product has had its stamp from the start.
        let stamp = match self.size.operations {
            0 if self.size.has_product => self.size.newest,
            _ => budget::stamp(&self.device, storage.bytes()),
        };
        self.stamp.store(stamp, Relaxed);
        self.storage.get_or_init(|| Arc::new(storage));
        let pending = self.pending.lock().take();
        drop(pending);
    }

    pub fn unshared_storage(node: &mut Arc<Self>) -> Option<&mut Storage> {
        let node = Arc::get_mut(node)?;
        let storage = node.storage.get_mut()?;
        // Its values may be about to change.
        node.bounds.take();
        node.zeros = None;
        node.is_written = true;
        *node.stamp.get_mut() = budget::stamp(&node.device, storage.bytes());
        Arc::get_mut(storage)
    }

    pub fn bounds(&self) -> Option<RangeInclusive<i64>> {
        self.bounds.get().cloned()
    }

    /// Whether it is made of constants alone, and so lies in no order.
    pub fn is_constant(&self) -> bool {
        self.size().inputs == 0
    }

    /// Whether computing it takes arithmetic.
    pub fn is_pending_work(&self) -> bool {
        matches!(self.state(), State::Pending(pending) if !matches!(pending.source, Source::Constant(_) | Source::Counter))
    }

    #[inline]
    pub fn size(&self) -> Size {
        if self.storage().is_some() {
            Size::input(self.stamp.load(Relaxed))
        } else if self.is_cut() {
            self.size.after_failed_cut()
        } else {
            self.size
        }
    }

    pub fn uses(&self) -> u32 {
        self.uses.load(Relaxed)
    }

    pub fn add_use(&self) {
        // Only pending work is asked for its uses.
        if self.storage().is_none() {
            self.uses.fetch_add(1, Relaxed);
        }
    }

    pub fn is_cut(&self) -> bool {
        self.is_cut.load(Relaxed)
    }

    pub fn mark_cut(&self) {
        self.is_cut.store(true, Relaxed);
    }

    fn take_operands(&mut self) -> Operands {
        match self.pending.get_mut().take() {
            Some(Pending { source: Source::Apply(_, operands), .. }) => operands,
            _ => Operands::new(),
        }
    }
}

impl Drop for Node {
    /// Below a cut that failed, the graph may be too deep for recursion.
    fn drop(&mut self) {
        if *self.is_cut.get_mut() {
            let mut operands = self.take_operands().into_vec();
            while let Some(operand) = operands.pop() {
                if let Edge::Node(node, _) = operand
                    && let Some(mut node) = Arc::into_inner(node)
                {
                    operands.extend(node.take_operands());
                }
            }
        }
    }
}

impl Tensor {
    /// Notes what all the values behind this new tensor lie between.
    pub(super) fn with_bounds(self, bounds: Option<RangeInclusive<i64>>) -> Self {
        if let Some(bounds) = bounds {
            self.node.bounds.get_or_init(|| bounds);
        }
        self
    }

    pub(crate) fn has_pending_product(&self) -> bool {
        self.node.size().has_product
    }

    /// Those that its values will carry. This computes nothing.
    pub(super) fn checks(&self) -> Checks {
        let mut checks = Checks::default();
        let mut unvisited = vec![self.node.clone()];
        let mut seen = HashSet::new();
        while let Some(node) = unvisited.pop() {
            match node.state() {
                State::Stored(storage) => checks.inherit(&storage.checks),
                State::Pending(pending) => match &pending.source {
                    Source::Apply(_, operands) if seen.insert(Arc::as_ptr(&node)) => {
                        unvisited.extend(nodes(operands).cloned());
                    }
                    Source::Product(product) => {
                        for storage in product.sources() {
                            checks.inherit(&storage.checks);
                        }
                    }
                    Source::Parts(parts) => {
                        unvisited.extend(parts.iter().map(|part| part.node.clone()));
                    }
                    _ => {}
                },
            }
        }
        checks
    }

    /// A tensor whose values are computed when they are needed.
    pub(super) fn pending(source: Source, shape: &[usize], dtype: DType, device: &Device) -> Self {
        let layout = Layout::contiguous(shape);
        let size = match &source {
            Source::Constant(_) => Size::CONSTANT,
            Source::Counter | Source::Parts(_) => Size::input(0),
            Source::Product(_) => {
                Size::product(budget::stamp(device, (layout.len() * dtype.size()) as u64))
            }
            Source::Apply(_, operands) => {
                nodes(operands).for_each(|node| node.add_use());
                budget::admit(operands, device)
            }
        };
        let pending = Pending { shape: layout.shape.clone(), source };
        let node = Arc::new(Node::new(Some(pending), size, dtype, device.clone()));
        Self { node, layout, marks: Default::default() }
    }
}
