//! Turns pending work into one chain, and decides what is better computed apart.

use std::{
    cell::RefCell,
    sync::{Arc, atomic::Ordering::Relaxed},
};

use smallvec::SmallVec;

use super::{
    Tensor,
    graph::{Node, Pending, Source, State, max_inputs},
};
use crate::{
    Result,
    layout::{Dims, Layout},
    op::{Action, Branch, Chain, Fork, Input, Op, View},
    storage::Storage,
};

/// The chain that computes all of a node.
pub(super) fn of_node(node: &Arc<Node>, pending: &Pending) -> Result<Chain> {
    let layout = Layout::contiguous(&pending.shape);
    // A node that is computed for the second time takes along what was fused with it the first.
    fuse(&layout.shape, node.was_fused.load(Relaxed), |fusion| {
        fusion.expand(node, pending, &layout)
    })
}

impl Tensor {
    /// The chain that yields this tensor's values, for an operation to take in.
    pub(super) fn chain(&self) -> Result<Chain> {
        self.check_untraced()?;
        fuse(self.shape(), false, |fusion| fusion.add(&self.node, &self.layout))
    }
}

impl Tensor {
    /// Evaluates tensors of one shape, of which each may build on those before it. Where the device
    /// allows, one kernel writes them all, in row-major order.
    pub(crate) fn eval_together(tensors: &mut [&mut Self]) -> Result<()> {
        if let Some(outputs) = Self::fork(tensors)? {
            for (tensor, storage) in tensors.iter_mut().zip(outputs) {
                **tensor = Self::from_storage(storage, tensor.shape(), tensor.device());
            }
        }
        tensors
            .iter_mut()
            .try_for_each(|tensor| tensor.contiguous()?.eval().map(|dense| **tensor = dense))
    }

    fn fork(tensors: &[&mut Self]) -> Result<Option<Vec<Storage>>> {
        let (first, steps) = (&tensors[0], RefCell::new(Vec::new()));
        if first.is_empty() || tensors.iter().any(|tensor| tensor.is_traced()) {
            return Ok(None);
        }
        let mut chain = fuse(first.shape(), false, |fusion| {
            *steps.borrow_mut() =
                tensors.iter().map(|x| fusion.add(&x.node, &x.layout)).collect::<Result<_, _>>()?;
            Ok(fusion.chain.last())
        })?;
        let (steps, engine) = (steps.into_inner(), first.device().engine());
        if !steps.is_sorted_by(|a, b| a < b)
            || steps.iter().any(|&step| chain.steps[step].primitive().is_none())
        {
            return Ok(None);
        }
        chain.coalesce(&mut Layout::contiguous(first.shape()));
        let branch = |&step: &usize| {
            Ok(Branch {
                step,
                output: engine.allocate(chain.steps[step].dtype, chain.len())?.into(),
            })
        };
        let fork = Fork {
            branches: steps[..steps.len() - 1].iter().map(branch).collect::<Result<_>>()?,
            chain,
        };
        if !engine.supports(Op::Fork(&fork)) {
            return Ok(None);
        }
        let last =
            engine.compute(Op::Fork(&fork), format_args!("{} {:?}", fork.chain, first.shape()))?;
        let mut outputs: Vec<_> =
            fork.branches.into_iter().map(|branch| branch.output.into_inner()).collect();
        outputs.iter_mut().for_each(|output| output.checks.inherit(&last.checks));
        outputs.push(last);
        Ok(Some(outputs))
    }
}

/// A step's number, or else a node that has to be evaluated before fusing can go on.
type Fused = Result<usize, Arc<Node>>;

fn fuse(shape: &[usize], recompute: bool, root: impl Fn(&mut Fusion) -> Fused) -> Result<Chain> {
    loop {
        let mut fusion = Fusion {
            chain: Chain { shape: shape.into(), ..Chain::default() },
            visited: SmallVec::new(),
            recompute,
        };
        match root(&mut fusion) {
            Ok(_) => {
                fusion.visited.iter().for_each(|visit| visit.node.was_fused.store(true, Relaxed));
                return Ok(fusion.chain);
            }
            Err(node) => drop(node.evaluate()?),
        }
    }
}

struct Fusion {
    chain: Chain,
    visited: SmallVec<[Visit; 6]>,
    recompute: bool,
}

struct Visit {
    node: Arc<Node>,
    layout: Layout,
    step: usize,
}

impl Fusion {
    /// Adds a view of a node. The view has the chain's shape.
    fn add(&mut self, node: &Arc<Node>, layout: &Layout) -> Fused {
        let mut earlier =
            self.visited.iter().filter(|visit| Arc::ptr_eq(&visit.node, node)).peekable();
        let has_other_view = earlier.peek().is_some();
        if let Some(visit) = earlier.find(|visit| visit.layout.has_same_elements(layout)) {
            return Ok(visit.step);
        }
        let step = match node.state() {
            State::Stored(storage) => {
                self.chain.push_view(View { storage, layout: layout.clone() })
            }
            State::Failed(_) => return Err(node.clone()),
            State::Pending(pending) => {
                let is_work = matches!(pending.source, Source::Apply(..));
                let is_repeated = has_other_view
                    || layout.repeats()
                    || (node.was_fused.load(Relaxed) && !self.recompute);
                if is_work && is_repeated {
                    return Err(node.clone());
                }
                self.expand(node, &pending, layout)?
            }
        };
        self.visited.push(Visit { node: node.clone(), layout: layout.clone(), step });
        Ok(step)
    }

    fn expand(&mut self, node: &Arc<Node>, pending: &Pending, layout: &Layout) -> Fused {
        let (primitive, operands) = match &pending.source {
            Source::Apply(primitive, operands) => (*primitive, operands),
            Source::Counter => {
                let counter = Input { storage: None, layout: layout.clone() };
                return Ok(self.chain.push_input(counter, node.dtype));
            }
            Source::Constant(bits) => return Ok(self.chain.push_scalar(*bits, node.dtype)),
        };
        let is_whole = layout.shape == pending.shape && layout.as_range().is_some();
        let mut steps = Dims::new();
        for operand in operands {
            let composed = if is_whole {
                Some(operand.layout.clone())
            } else {
                operand.layout.compose(layout)
            };
            steps.push(self.add(&operand.node, &composed.ok_or_else(|| node.clone())?)?);
        }
        // Evaluating nodes apart can leave a graph with more inputs than it was built with. With no
        // pending operand here, some node nearer the root has one.
        if self.chain.inputs.len() > max_inputs(&node.device)
            && let Some(operand) = operands.iter().find(|operand| operand.is_pending_work())
        {
            return Err(operand.node.clone());
        }
        Ok(self.chain.push(Action::Apply(primitive, steps), node.dtype))
    }
}

impl Tensor {
    pub(super) fn is_pending_work(&self) -> bool {
        matches!(self.node.state(), State::Pending(pending) if matches!(pending.source, Source::Apply(..)))
    }
}
