//! Reduces an axis: in one launch if the results can fill the device, and otherwise in two.

use std::sync::Arc;

use super::{Gpu, LIGHT_CHAIN, Operand, Walk};
use crate::{
    Result,
    backend::{
        Backend, KernelName,
        gpu::{
            ACCEPTED,
            teams::{IN_FLIGHT, Sums, Teams},
        },
    },
    op::{Chain, Reduce, View},
    shader::builtin::Role,
    storage::Storage,
};

impl Gpu {
    pub(in crate::backend::gpu) fn reduce(
        &self,
        op: &Reduce,
        epilogue: &Chain,
        outputs: &[Storage],
    ) -> Result<KernelName> {
        let &Reduce { ref chain, reduction, axis } = op;
        let results = op.results();
        let whole = chain.clone().followed_by(&epilogue.viewed(&results).expect(ACCEPTED));
        let output = Operand::new(&outputs[0], results.clone());
        let direct = self.reduction_walk(op, &whole, output, &outputs[1..], None);
        let teams = direct.teams;
        if teams.parts == 1 && self.tile(&direct)[axis] == chain.shape[axis] {
            return self.walk(&direct);
        }

        // A result's parts lie side by side, so that the second launch never has to be cut.
        let mut layout = results;
        for stride in &mut layout.strides {
            *stride *= teams.parts;
        }
        let partials = self.allocate(chain.dtype(), epilogue.len() * teams.parts)?;
        let output =
            Operand { overhang: teams.parts - 1, ..Operand::new(&partials, layout.clone()) };
        let teams = Teams { part_stride: 1, ..teams };
        let kernel = self.walk(&self.reduction_walk(op, chain, output, &[], Some(teams)))?;

        let last = layout.rank() - 1;
        let layout = layout.remove_axis(axis).insert_axis(last, teams.parts, 1);
        let chain = Chain::copy(View { storage: Arc::new(partials), layout });
        self.reduce(&Reduce { chain, reduction, axis: last }, epilogue, outputs)?;
        Ok(kernel)
    }

    /// `chain` is the operation's, with any epilogue.
    fn reduction_walk<'a>(
        &self,
        op: &Reduce,
        chain: &'a Chain,
        output: Operand<'a>,
        kept: &'a [Storage],
        teams: Option<Teams>,
    ) -> Walk<'a> {
        let &Reduce { reduction, axis, .. } = op;
        let shape = &chain.shape;
        let along_columns = axis + 1 == shape.len();
        let role =
            |in_flight| Role::Reduce { reduction, along_columns, in_flight, accumulate: false };
        let mut walk =
            Walk::fused(self, chain, Some(op.chain.last()), output, kept, role(1), Some(axis));
        let sums = Sums {
            items: walk.items(shape),
            loads: walk.loads(shape),
            abreast: (!along_columns).then(|| shape[walk.last()].div_ceil(walk.width)),
            partial_bytes: op.chain.dtype().size(),
            max_parts: self.planner.max_span(8) / 2,
        };
        walk.teams = teams.unwrap_or_else(|| Teams::for_sums(sums, &self.tuning.limits()));
        if walk.teams.share(sums.loads) > 1 && op.chain.instructions() <= LIGHT_CHAIN {
            walk.role = role(IN_FLIGHT as u32);
        }
        walk
    }
}
