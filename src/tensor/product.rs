//! A matrix product or a convolution that has yet to run, so that the elementwise work after it can be its epilogue.
//!
//! A thread leaves only its latest product pending. So operands are not kept alive for long, and a sync
//! knows what to queue.

use std::{
    cell::RefCell,
    fmt,
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use super::{
    Tensor,
    graph::{Node, Source},
};
use crate::{
    DType, Device, Result,
    backend::Outputs,
    layout::Dims,
    op::{Chain, Convolution, Matmul, Op, View},
    profile::{Label, current_label, under_label},
    storage::Storage,
};

thread_local!(static LATEST: RefCell<Weak<Node>> = const { RefCell::new(Weak::new()) });

pub(super) struct Product {
    kind: ProductKind,
    /// With the result's shape. It is added before the sums are rounded.
    pub bias: Option<View>,
    dtype: DType,
    device: Device,
    /// These two are for the placement log.
    name: &'static str,
    operand_shapes: [Dims; 2],
    /// For the profiler.
    label: Label,
    has_run: AtomicBool,
}

pub(super) enum ProductKind {
    Matmul(Matmul),
    Convolution(Convolution),
}

impl ProductKind {
    fn op(&self) -> Op<'_> {
        match self {
            Self::Matmul(product) => Op::Matmul(product),
            Self::Convolution(op) => Op::Convolve(op),
        }
    }
}

impl Product {
    pub fn new(
        name: &'static str,
        kind: ProductKind,
        operands: [&Tensor; 2],
        bias: Option<View>,
    ) -> Result<Self> {
        let dtype = operands[0].dtype();
        let device = operands[0].device();
        device.engine().check_size(dtype, kind.op().len())?;
        device.engine().backend.check_arithmetic(name, dtype)?;
        Ok(Self {
            kind,
            bias,
            dtype,
            device: device.clone(),
            name,
            operand_shapes: operands.map(|operand| operand.layout.shape.clone()),
            label: current_label(),
            has_run: AtomicBool::new(false),
        })
    }

    pub fn sources(&self) -> impl Iterator<Item = &Storage> {
        let operands = self.kind.op().sources().into_iter().map(|(storage, _)| storage);
        operands.chain(self.bias.iter().map(|bias| &*bias.storage))
    }

    pub fn compute(&self, epilogue: &Chain) -> Result<Outputs> {
        self.has_run.store(true, Relaxed);
        let Self { name, operand_shapes: [lhs, rhs], .. } = self;
        let between = if matches!(self.kind, ProductKind::Matmul(_)) { "x" } else { "with" };
        // The bias and the rounding go without saying.
        let own_steps =
            1 + 2 * usize::from(self.bias.is_some()) + usize::from(self.dtype != self.dtype.wide());
        let then = fmt::from_fn(|f| match epilogue.steps.len() > own_steps {
            true => write!(f, "{}", epilogue.as_epilogue()),
            false => Ok(()),
        });
        let what = format_args!("{name} {lhs:?} {between} {rhs:?}{then}");
        let op = self.kind.op().then(epilogue);
        under_label(self.label.clone(), || self.device.engine().compute_all(op, &what))
    }

    /// The pending tensor of its row-major results.
    pub fn record(self, shape: &[usize]) -> Tensor {
        let (dtype, device) = (self.dtype, &self.device.clone());
        if let Some(earlier) = latest() {
            // If it fails, it stays pending, and the error goes to whatever needs it.
            let _ = earlier.evaluate();
        }
        let result = Tensor::pending(Source::Product(Arc::new(self)), shape, dtype, device);
        // It fails only while this thread is ending.
        let _ = LATEST.try_with(|latest| latest.replace(Arc::downgrade(&result.node)));
        result
    }
}

impl Drop for Product {
    /// A product runs even if nothing wants it, or a loop that times one would measure nothing.
    fn drop(&mut self) {
        if !*self.has_run.get_mut() && !std::thread::panicking() {
            let rounding = Chain::root(&[self.kind.op().len()], self.dtype.wide()).cast(self.dtype);
            // Nobody is left to hear of a failure.
            let _ = self.compute(&rounding);
        }
    }
}

fn latest() -> Option<Arc<Node>> {
    LATEST.try_with(|latest| latest.borrow().upgrade()).ok().flatten()
}

/// Only that one is fused, so that no thread's kernels depend on how far another has come.
pub(super) fn is_latest(node: &Arc<Node>) -> bool {
    LATEST.try_with(|latest| latest.borrow().as_ptr() == Arc::as_ptr(node)).unwrap_or(false)
}

/// Of a node that has been stored. While it is remembered, it could not be written in place.
pub(super) fn forget(node: &Arc<Node>) {
    if is_latest(node) {
        LATEST.take();
    }
}

/// Queues this thread's pending product, if it is on this device.
pub(super) fn queue_latest(device: &Device) -> Result<()> {
    match latest() {
        Some(node) if node.device == *device => node.evaluate().map(drop),
        _ => Ok(()),
    }
}

impl Tensor {
    /// Stores this tensor now, if that takes no launch but the one that a pending product needs anyway.
    pub(super) fn eval_if_epilogue(&self) -> Result<()> {
        let follows_product = self.node.size().has_product
            && latest().is_some_and(|product| self.has_input(&product));
        if follows_product && !self.layout.repeats() {
            self.node.evaluate()?;
        }
        Ok(())
    }
}
