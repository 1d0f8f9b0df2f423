//! Products with a few rows, or a few columns, which are bound by reading the other operand.

use super::{
    Gpu,
    launch::Plan,
    product::{Destination, Product},
};
use crate::{
    Result,
    backend::{
        KernelName,
        gpu::teams::{MAX_STEPS, Sums, Teams},
        slices::through_partials,
    },
    op::{Chain, Matmul, MatmulSize},
    shader::builtin::{Access, MatmulForm, Thin},
    storage::Storage,
};

const MAX_ROWS: usize = 8;

/// A matrix with fewer elements would leave most of its workgroup idle.
const MIN_ELEMENTS: usize = 1024;

pub(super) fn suits(MatmulSize { m, k, n, .. }: MatmulSize) -> bool {
    m.min(n) <= MAX_ROWS && m.max(n) > 1 && m.max(n) * k >= MIN_ELEMENTS
}

/// The product or its transpose, whichever has the fewer rows.
fn with_few_rows<'a>(product: &'a Matmul, to: Destination<'a>) -> Product<'a> {
    let MatmulSize { m, n, .. } = product.size();
    let boxed = Product::of_matmul(product, to);
    if m > n { boxed.transposed() } else { boxed }
}

impl Gpu {
    pub(super) fn multiply_thin(
        &self,
        product: &Matmul,
        epilogue: &Chain,
        outputs: &mut [Storage],
    ) -> Result<KernelName> {
        let whole = with_few_rows(product, Destination::Outputs { epilogue, outputs });
        let mut plan = self.plan_thin(&whole);
        if plan.teams.parts == 1
            && let Some(kernel) = self.launch_finished(&whole, plan)?
        {
            return Ok(kernel);
        }
        drop(whole);
        plan.teams.part_stride = product.output.len();
        let Teams { parts, part_stride, .. } = plan.teams;
        through_partials(self, product.dtype().wide(), parts, epilogue, outputs, |partials| {
            let sums = with_few_rows(product, Destination::Partials(partials));
            self.launch_sums(&sums.with_partial_sets(parts, part_stride), plan)
        })
    }

    fn plan_thin(&self, product: &Product<'_>) -> Plan {
        let Product { axes, dtype, .. } = product;
        let matrix = product.whole().rhs;
        let size = product.size();
        let along_k = matrix.layout.strides[axes.k] == 1;
        let is_packed = matrix.access(if along_k { axes.k } else { axes.n }, 8) == Access::Packed;
        let depth = if dtype.size() == 2 && is_packed { 8 } else { 4 };
        let columns = if along_k { 4 } else { depth };
        let sums = Sums {
            items: size.batches * size.n.div_ceil(columns),
            loads: columns * size.k.div_ceil(depth),
            adjacent_items: (!along_k).then_some(size.n.div_ceil(columns)),
            partial_bytes: 4 * dtype.wide().size(),
            max_parts: self.planner.max_span(8) / 2 / size.outputs(),
        };
        let teams = Teams::for_sums(sums, &self.tuning.limits());
        let thin = Thin {
            rows: size.m.next_power_of_two() as u32,
            depth,
            columns,
            workgroup: teams.workgroup as u32,
            has_lanes: teams.lanes > 1,
        };
        let max_depth = (MAX_STEPS * depth * teams.lanes).saturating_mul(teams.parts).min(1 << 31);
        Plan { form: MatmulForm::Thin(thin), teams, max_depth }
    }
}
