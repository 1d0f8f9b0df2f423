//! Plans one kernel's worth of pending work. Planning computes nothing, and changes nothing.
//!
//! Work is fused unless that would repeat it. So a pending value is stored if broadcasting would compute it
//! many times, if it is seen through two different views, or if it has a user outside the kernel.

use std::sync::Arc;

use smallvec::SmallVec;

use super::{
    Tensor,
    graph::{Edge, Node, Pending, Source, State, nodes},
    product::{self, Product},
};
use crate::{
    DType, Device,
    layout::{Dims, Layout},
    op::{Action, Chain, Input, Primitive, StepList},
    storage::Storage,
};

/// The most buffers that one kernel takes, beside its output.
const MAX_BUFFERS: usize = 16;

/// A product has two operands, and may have to be stored.
const PRODUCT_BUFFERS: usize = 3;

/// Beside a product, so few operations cost less to repeat than to launch. A batch norm's scale has as many.
const MAX_REPEATED_OPERATIONS: u32 = 6;

/// So they do in any kernel of no more elements than this.
const MAX_SMALL_LEN: usize = 2048;

const USUAL_VISITS: usize = 16;

/// One kernel's work.
pub(super) struct Plan {
    /// With a product, this is its epilogue.
    pub chain: Chain,
    pub product: Option<Arc<Product>>,
    /// The nodes of the steps that the chain keeps.
    pub kept: SmallVec<[Arc<Node>; 2]>,
}

/// A node that has to be stored before the work can be planned.
pub(super) struct Blocker(pub Arc<Node>);

type Planned<T> = Result<T, Blocker>;

/// The kernel that stores a node.
#[inline]
pub(super) fn plan_node(node: &Arc<Node>, pending: &Pending) -> Planned<Plan> {
    let mut planner = Planner::new(&pending.shape, node, true);
    let whole = Layout::contiguous(&pending.shape);
    planner.expand(node, pending, &whole)?;
    planner.finish()
}

/// The chain that yields some tensors of one shape, for another operation to take in, and the step of each.
#[inline]
pub(super) fn plan_operands(tensors: &[&Tensor]) -> Planned<(Chain, SmallVec<[usize; 4]>)> {
    let mut planner = Planner::new(&tensors[0].layout.shape, &tensors[0].node, false);
    let mut steps = SmallVec::new();
    for Tensor { node, layout, .. } in tensors {
        steps.push(planner.add(node, layout)?);
        // Unlike the others, this use has yet to be recorded.
        if let Some(visit) = planner.visit_of(node) {
            visit.uses -= 1;
        }
    }
    Ok((planner.finish()?.chain, steps))
}

fn max_buffers(device: &Device) -> usize {
    (device.info().limits.max_bindings as usize).saturating_sub(1).clamp(3, MAX_BUFFERS)
}

struct Planner {
    chain: Chain,
    /// Of each of the chain's inputs.
    input_steps: SmallVec<[usize; 8]>,
    /// Operands come before their users.
    visits: Vec<Visit>,
    /// Whether the kernel is free to start with a product, and to have more outputs.
    owns_kernel: bool,
    may_have_root: bool,
    max_buffers: usize,
    root: Option<Root>,
}

/// Pending work that is in the chain.
struct Visit {
    node: Arc<Node>,
    step: usize,
    /// Within the chain.
    uses: u32,
    /// How it is seen, unless that is all of it in row-major order.
    view: Option<Box<Layout>>,
}

struct Root {
    node: Arc<Node>,
    product: Arc<Product>,
    shape: Dims,
}

impl Planner {
    #[inline(always)]
    fn new(shape: &Dims, result: &Node, owns_kernel: bool) -> Self {
        Self {
            chain: Chain::new(shape.clone()),
            input_steps: SmallVec::new(),
            visits: Vec::new(),
            owns_kernel,
            may_have_root: owns_kernel && result.size().has_product,
            max_buffers: max_buffers(&result.device),
            root: None,
        }
    }

    fn is_small(&self) -> bool {
        self.chain.len() <= MAX_SMALL_LEN
    }

    fn visit_of(&mut self, node: &Arc<Node>) -> Option<&mut Visit> {
        self.visits.iter_mut().rev().find(|visit| Arc::ptr_eq(&visit.node, node))
    }

    /// Adds a view of a node, and returns its step. The view has the chain's shape.
    fn add(&mut self, node: &Arc<Node>, layout: &Layout) -> Planned<usize> {
        let blocked = || Err(Blocker(node.clone()));
        let pending = match node.state() {
            State::Stored(storage) => return Ok(self.add_input(Some(storage), layout)),
            State::Pending(pending) => pending,
        };
        if matches!(pending.source, Source::Constant(_) | Source::Counter) {
            return self.expand(node, &pending, layout);
        }
        let is_whole = layout.as_range() == Some(0..pending.len());
        if let Some(visit) = self.visit_of(node) {
            if !visit.view.as_ref().map_or(is_whole, |view| view.has_same_elements(layout)) {
                return blocked();
            }
            visit.uses += 1;
            return Ok(visit.step);
        }
        let can_fuse = match pending.source {
            Source::Product(_) => {
                is_whole && self.owns_kernel && self.root.is_none() && product::is_latest(node)
            }
            _ if is_whole || !layout.repeats() => true,
            _ => {
                (self.may_have_root || self.is_small())
                    && node.size().operations <= MAX_REPEATED_OPERATIONS
            }
        };
        if !can_fuse || node.is_cut() {
            return blocked();
        }
        let step = self.expand(node, &pending, layout)?;
        let view = (!is_whole).then(|| Box::new(layout.clone()));
        // A lone operation allocates nothing here, and most chains once.
        self.visits.reserve(USUAL_VISITS.saturating_sub(self.visits.len()));
        self.visits.push(Visit { node: node.clone(), step, uses: 1, view });
        Ok(step)
    }

    fn add_input(&mut self, storage: Option<&Arc<Storage>>, layout: &Layout) -> usize {
        let is_same = |input: &Input| {
            input.storage.as_ref().map(Arc::as_ptr) == storage.map(Arc::as_ptr)
                && input.layout.has_same_elements(layout)
        };
        if let Some(earlier) = self.chain.inputs.iter().position(is_same) {
            return self.input_steps[earlier];
        }
        let dtype = storage.map_or(DType::U32, |storage| storage.dtype);
        let step = self
            .chain
            .push_input(Input { storage: storage.cloned(), layout: layout.clone() }, dtype);
        self.input_steps.push(step);
        step
    }

    fn expand(&mut self, node: &Arc<Node>, pending: &Pending, layout: &Layout) -> Planned<usize> {
        let blocker = || Blocker(node.clone());
        let (primitive, operands) = match &pending.source {
            Source::Apply(primitive, operands) => (*primitive, operands),
            Source::Constant(bits) => return Ok(self.chain.push_scalar(*bits, node.dtype)),
            Source::Counter => return Ok(self.add_input(None, layout)),
            Source::Parts(_) => unreachable!("a complex node is never planned"),
            Source::Product(product) => {
                let mut step = self.chain.push(Action::Root, node.dtype.wide());
                if let Some(bias) = &product.bias {
                    let layout = bias.layout.compose(layout).ok_or_else(blocker)?;
                    let bias = self.add_input(Some(&bias.storage), &layout);
                    step = self.chain.push_binary(Primitive::Add, step, bias);
                }
                self.root = Some(Root {
                    node: node.clone(),
                    product: product.clone(),
                    shape: pending.shape.clone(),
                });
                return Ok(self.chain.push_cast(step, node.dtype));
            }
        };
        let mut steps = StepList::default();
        for operand in operands {
            steps.push(match operand {
                Edge::Scalar(bits, dtype) => self.chain.push_scalar(*bits, *dtype),
                Edge::Node(node, None) => self.add(node, layout)?,
                Edge::Node(node, Some(view)) => {
                    let is_plain =
                        layout.shape.iter().eq(&view.shape) && layout.as_range().is_some();
                    match is_plain {
                        true => self.add(node, view)?,
                        false => self.add(node, &view.compose(layout).ok_or_else(blocker)?)?,
                    }
                }
            });
        }
        // With no pending operand here, some node nearer the result has one.
        if self.chain.inputs.len() > self.max_buffers
            && let Some(operand) = nodes(operands).find(|node| node.size().operations > 0)
        {
            return Err(Blocker(operand.clone()));
        }
        Ok(self.chain.push(Action::Apply(primitive, steps), node.dtype))
    }

    #[inline(always)]
    fn finish(mut self) -> Planned<Plan> {
        let mut buffers = self.chain.inputs.len();
        if let Some(Root { node, .. }) = &self.root {
            buffers += PRODUCT_BUFFERS;
            if buffers > self.max_buffers && !self.visits.is_empty() {
                return Err(Blocker(node.clone()));
            }
        }
        let mut kept = SmallVec::<[Arc<Node>; 2]>::new();
        for visit in self.visits.iter().rev() {
            let is_repeated = self.root.is_none()
                && !self.is_small()
                && visit.view.as_ref().is_some_and(|view| view.repeats());
            if !is_repeated && visit.node.uses() <= visit.uses {
                continue;
            }
            buffers += 1;
            if !self.owns_kernel || visit.view.is_some() || buffers > self.max_buffers {
                return Err(Blocker(visit.node.clone()));
            }
            self.chain.kept.push(visit.step);
            kept.push(visit.node.clone());
        }
        let Some(root) = self.root.take() else {
            return Ok(Plan { chain: self.chain, product: None, kept });
        };
        if let Some(step) = self.step_to_spare(&root.node) {
            self.chain.kept.push(step);
            kept.push(root.node.clone());
        }
        if self.chain.shape != root.shape {
            let viewed = self.chain.viewed(&Layout::contiguous(&root.shape));
            self.chain = viewed.ok_or(Blocker(root.node))?;
        }
        Ok(Plan { chain: self.chain, product: Some(root.product), kept })
    }

    /// The product's step, if the program could still ask for it, or for work that is pending on it. It
    /// is then stored too, so that it is never computed twice.
    ///
    /// This alone looks at who holds a tensor. That decides what is stored, and never how it is computed.
    fn step_to_spare(&self, product: &Arc<Node>) -> Option<usize> {
        let first = self.visits.iter().position(|visit| Arc::ptr_eq(&visit.node, product))?;
        let mut needs_product: SmallVec<[bool; 32]> =
            smallvec::smallvec![false; self.chain.steps.len()];
        for visit in &self.visits[first..] {
            let is_product = Arc::ptr_eq(&visit.node, product);
            let takes_it = matches!(self.chain.steps[visit.step].action,
                Action::Apply(_, operands) if operands.iter().any(|step| needs_product[step]));
            needs_product[visit.step] =
                (is_product || takes_it) && !self.chain.kept.contains(&visit.step);
            // Its users in the chain hold it, and so do its visit and the root.
            let known_holders = visit.uses as usize + 1 + usize::from(is_product);
            if needs_product[visit.step] && Arc::strong_count(&visit.node) > known_holders {
                return Some(self.visits[first].step);
            }
        }
        None
    }
}
