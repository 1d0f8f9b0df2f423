//! Reduces an axis: in one launch if the results can fill the device, and otherwise in two.

use std::sync::Arc;

use super::{Gpu, LIGHT_CHAIN, Operand, Walk, instructions};
use crate::{
    Result,
    backend::{
        Backend, KernelName,
        gpu::teams::{IN_FLIGHT, Sums, Teams},
    },
    layout::{Dims, Layout},
    op::{Chain, Reduce, View},
    shader::builtin::Role,
    storage::Storage,
};

impl Gpu {
    pub(in crate::backend::gpu) fn reduce(
        &self,
        op: &Reduce,
        output: &Storage,
    ) -> Result<KernelName> {
        let &Reduce { ref chain, terms, reduction, axis } = op;
        let mut kept = chain.shape.clone();
        kept[axis] = 1;
        let direct = self.reduction_walk(op, chain, output, Layout::contiguous(&kept), None);
        let teams = direct.teams;
        if teams.parts == 1 && self.tile(&direct)[axis] == chain.shape[axis] {
            return self.walk(&direct);
        }

        // A result's parts lie side by side, so that the second launch never has to be cut.
        let mut order: Dims = (0..kept.len()).filter(|&other| other != axis).collect();
        let mut layout = Layout::contiguous(&kept);
        layout.strides.iter_mut().for_each(|stride| *stride *= teams.parts);
        (layout.shape[axis], layout.strides[axis]) = (teams.parts, 1);
        let head = chain.up_to(terms);
        let partials = self.allocate(head.dtype(), layout.len())?;
        let teams = Teams { part_stride: 1, ..teams };
        let kernel =
            self.walk(&self.reduction_walk(op, &head, &partials, layout.clone(), Some(teams)))?;

        let mut chain = chain.after(terms, View { storage: Arc::new(partials), layout });
        order.push(axis);
        chain.permute(&order);
        self.reduce(&Reduce { chain, terms: 0, reduction, axis: order.len() - 1 }, output)?;
        Ok(kernel)
    }

    /// `results` is the output's layout, whatever it says of the axis.
    fn reduction_walk<'a>(
        &self,
        &Reduce { terms, reduction, axis, .. }: &Reduce,
        chain: &'a Chain,
        output: &'a Storage,
        mut results: Layout,
        teams: Option<Teams>,
    ) -> Walk<'a> {
        let (shape, along_columns) = (&chain.shape, axis + 1 == chain.shape.len());
        let overhang = results.shape[axis] - 1;
        (results.shape[axis], results.strides[axis]) = (shape[axis], 0);
        let output = Operand { storage: Some(output), layout: results, overhang };
        let role = |in_flight| Role::Reduce {
            reduction,
            terms,
            along_columns,
            in_flight,
            accumulate: false,
        };
        let mut walk = Walk::new(self, chain, output, role(1), Some(axis));
        let sums = Sums {
            items: walk.items(shape),
            loads: walk.loads(shape),
            abreast: (!along_columns).then(|| shape[walk.last()].div_ceil(walk.width)),
            partial_bytes: chain.steps[terms].dtype.size(),
            max_parts: self.planner.max_span(8) / 2,
        };
        walk.teams = teams.unwrap_or_else(|| Teams::for_sums(sums, &self.tuning.limits()));
        if walk.teams.share(sums.loads) > 1 && instructions(chain) <= LIGHT_CHAIN {
            walk.role = role(IN_FLIGHT as u32);
        }
        walk
    }
}
