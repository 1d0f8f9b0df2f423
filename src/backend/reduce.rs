//! A reduction over any axes, as passes over one axis each.

use std::{cmp::Reverse, fmt, slice, sync::Arc};

use super::Engine;
use crate::{
    Result,
    layout::{Dims, Layout, inverse},
    op::{Chain, Elementwise, Op, Reduce, Reduction, View},
};

/// A pass leaves no more partial results than this, unless the final result is larger.
const MAX_PARTIALS: usize = 1 << 24;

impl Engine {
    /// As [`Reduce`], over any axes of a chain that is not empty. They stay, with size 1.
    ///
    /// `finish` adds the epilogue's steps, which take no inputs.
    pub fn reduce(
        &self,
        mut chain: Chain,
        reduction: Reduction,
        axes: &[usize],
        finish: impl FnOnce(Chain) -> Chain,
        what: impl fmt::Display,
    ) -> Result<View> {
        let order = memory_order(&chain);
        let kept_size = |axis: &usize| if axes.contains(axis) { 1 } else { chain.shape[*axis] };
        let kept = Layout::contiguous(&order.iter().map(kept_size).collect::<Dims>());
        let epilogue = finish(Chain::root(&[kept.len()], chain.dtype()));
        self.check_size(epilogue.dtype(), kept.len())?;
        let layout = kept.select_axes(inverse(&order));

        chain.permute(&order);
        // Where each term ends up. Its stride is 0 on just the axes that are still to be reduced.
        let mut target = kept.broadcast(&chain.shape).expect("only sizes of 1 differ");
        let result = loop {
            chain.coalesce(&mut target);
            let Some(axis) = next_axis(&target) else {
                let op = Elementwise::new(chain.followed_by(&epilogue), target);
                break self.compute(Op::Elementwise(&op), what)?;
            };
            let pass = Reduce { chain, reduction, axis };
            let op = Op::Reduce(&pass);
            if op.len() == kept.len() {
                break self.compute(op.then(&epilogue), what)?;
            }
            let mut partials = self.allocate(op.dtype(), op.len())?;
            self.run(op.into(), slice::from_mut(&mut partials))?;
            target.shape[axis] = 1;
            let layout = Layout::contiguous(&target.shape);
            chain = Chain::copy(View { storage: Arc::new(partials), layout });
        };
        Ok(View { storage: Arc::new(result), layout })
    }
}

/// The innermost is the fastest, unless it would leave a great many partial results.
fn next_axis(target: &Layout) -> Option<usize> {
    let reduced = (0..target.rank()).filter(|&axis| target.strides[axis] == 0);
    let leaves_few = |axis: &usize| target.len() / target.shape[*axis] <= MAX_PARTIALS;
    let innermost = reduced.clone().next_back().filter(leaves_few);
    innermost.or_else(|| reduced.max_by_key(|&axis| target.shape[axis]))
}

/// The axes from outermost to innermost in memory, going by the inputs that span all of them.
fn memory_order(chain: &Chain) -> Dims {
    let mut order: Dims = (0..chain.shape.len()).collect();
    let stored = chain.inputs.iter().filter(|input| input.storage.is_some());
    if let Some(layout) = stored.map(|input| &input.layout).find(|layout| !layout.repeats()) {
        order.sort_by_key(|&axis| Reverse(layout.strides[axis]));
    }
    order
}
