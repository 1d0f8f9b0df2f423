//! Runs pending work.

use std::sync::Arc;

use smallvec::SmallVec;

use super::{
    Tensor,
    fusion::{self, Blocker, Plan},
    graph::{Node, State},
    product,
};
use crate::{Result, op::Chain, storage::Storage};

impl Node {
    /// Its storage, which is computed if it is pending.
    #[inline]
    pub fn evaluate(self: &Arc<Self>) -> Result<&Arc<Storage>> {
        self.storage().map_or_else(|| self.compute(), Ok)
    }

    fn compute(self: &Arc<Self>) -> Result<&Arc<Storage>> {
        if self.dtype.is_complex() {
            return self.interleave();
        }
        // Each is needed by the one before it. After failed cuts there may be too many for recursion.
        let mut blockers = SmallVec::<[Arc<Self>; 4]>::new();
        loop {
            let node = blockers.last().unwrap_or(self);
            let State::Pending(pending) = node.state() else {
                if blockers.pop().is_none() {
                    return Ok(self.storage().expect("it is stored"));
                }
                continue;
            };
            let planned = fusion::plan_node(node, &pending);
            drop(pending);
            match planned {
                Ok(plan) => node.run(plan)?,
                Err(Blocker(blocker)) => blockers.push(blocker),
            }
        }
    }

    #[inline]
    fn run(self: &Arc<Self>, Plan { chain, product, kept }: Plan) -> Result<()> {
        let outputs = match &product {
            Some(product) => product.compute(&chain)?,
            None => self.device.engine().elementwise_all(chain)?,
        };
        for (node, storage) in std::iter::once(self).chain(&kept).zip(outputs) {
            node.store(storage);
            if product.is_some() {
                product::forget(node);
            }
        }
        Ok(())
    }
}

/// As [`fusion::plan_operands`], having stored what is in the way.
pub(super) fn operand_chain(tensors: &[&Tensor]) -> Result<(Chain, SmallVec<[usize; 4]>)> {
    for tensor in tensors {
        tensor.check_untraced()?;
        tensor.check_real("this operation")?;
    }
    loop {
        match fusion::plan_operands(tensors) {
            Ok(planned) => return Ok(planned),
            Err(Blocker(node)) => _ = node.evaluate()?,
        }
    }
}

impl Tensor {
    /// The chain that yields this tensor's values, for an operation to take in.
    pub(super) fn chain(&self) -> Result<Chain> {
        let (chain, _) = operand_chain(&[self])?;
        self.node.add_use();
        Ok(chain)
    }

    /// As [`Self::chain`], for an operation that the device may have no kernel for. If `run` gives
    /// `None`, the chain has not been used, and the definition can take it in instead.
    pub(super) fn try_with_chain<T>(
        &self,
        run: impl FnOnce(Chain) -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        let result = run(operand_chain(&[self])?.0)?;
        if result.is_some() {
            self.node.add_use();
        }
        Ok(result)
    }

    /// Evaluates tensors of one shape, of which each may build on those before it. Where the device
    /// allows, one kernel writes them all, in row-major order.
    pub(crate) fn eval_together(tensors: &mut [Self]) -> Result<()> {
        let device = &tensors[0].device().clone();
        if !tensors.iter().any(Self::is_traced) {
            let (mut chain, mut steps) = operand_chain(&Vec::from_iter(&*tensors))?;
            let are_distinct_results = steps.is_sorted_by(|a, b| a < b)
                && steps.iter().all(|&step| chain.steps[step].primitive().is_some());
            let buffers = chain.inputs.len() + steps.len();
            if are_distinct_results && buffers <= device.info().limits.max_bindings as usize {
                steps.pop();
                chain.kept.extend(steps);
                let mut outputs = device.engine().elementwise_all(chain)?;
                outputs.rotate_left(1);
                for (tensor, storage) in tensors.iter_mut().zip(outputs) {
                    *tensor = Self::from_storage(storage, tensor.shape(), device);
                }
            }
        }
        for tensor in tensors {
            *tensor = tensor.contiguous()?.eval()?;
        }
        Ok(())
    }
}
