//! Reduces an axis: in one launch if the results can fill the device, and otherwise in two.

use std::sync::Arc;

use super::{Gpu, LIGHT_CHAIN, Operand, StridedLaunch};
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
    shader::builtin::KernelKind,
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
        let direct = self.reduction_launch(op, &whole, output, &outputs[1..], None);
        let teams = direct.teams;
        if teams.parts == 1 && self.tile(&direct)[axis] == chain.shape[axis] {
            return self.launch_strided(&direct);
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
        let kernel =
            self.launch_strided(&self.reduction_launch(op, chain, output, &[], Some(teams)))?;

        let last = layout.rank() - 1;
        let layout = layout.remove_axis(axis).insert_axis(last, teams.parts, 1);
        let chain = Chain::copy(View { storage: Arc::new(partials), layout });
        self.reduce(&Reduce { chain, reduction, axis: last }, epilogue, outputs)?;
        Ok(kernel)
    }

    /// `chain` is the operation's, with any epilogue.
    fn reduction_launch<'a>(
        &self,
        op: &Reduce,
        chain: &'a Chain,
        output: Operand<'a>,
        kept: &'a [Storage],
        teams: Option<Teams>,
    ) -> StridedLaunch<'a> {
        let &Reduce { reduction, axis, .. } = op;
        let shape = &chain.shape;
        let along_columns = axis + 1 == shape.len();
        let kind = |in_flight| KernelKind::Reduce {
            reduction,
            along_columns,
            in_flight,
            accumulate: false,
        };
        let mut strided = StridedLaunch::fused(
            self,
            chain,
            Some(op.chain.last()),
            output,
            kept,
            kind(1),
            Some(axis),
        );
        let sums = Sums {
            items: strided.items(shape),
            loads: strided.loads(shape),
            adjacent_items: (!along_columns).then(|| shape[strided.last()].div_ceil(strided.width)),
            partial_bytes: op.chain.dtype().size(),
            max_parts: self.planner.max_span(8) / 2,
        };
        strided.teams = teams.unwrap_or_else(|| Teams::for_sums(sums, &self.tuning.limits()));
        if strided.teams.share(sums.loads) > 1 && op.chain.instructions() <= LIGHT_CHAIN {
            strided.kind = kind(IN_FLIGHT as u32);
        }
        strided
    }
}
