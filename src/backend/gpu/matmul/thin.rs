//! Products with a few rows, or a few columns, which are bound by reading the other operand.

use super::{Gpu, Plan, Product};
use crate::{
    Result,
    backend::{
        KernelName,
        gpu::teams::{MAX_STEPS, Sums, Teams},
        slices::through_partials,
    },
    op::{Matmul, MatmulSize},
    shader::builtin::{Access, MatmulForm, Thin},
    storage::Storage,
};

const MAX_ROWS: usize = 8;

/// A matrix with fewer elements would leave most of its workgroup idle.
const MIN_ELEMENTS: usize = 1024;

pub(super) fn suits(MatmulSize { m, k, n, .. }: MatmulSize) -> bool {
    m.min(n) <= MAX_ROWS && m.max(n) > 1 && m.max(n) * k >= MIN_ELEMENTS
}

impl<'a> Product<'a> {
    /// The product or its transpose, whichever has the fewer rows.
    fn with_few_rows(product: &'a Matmul, output: &'a Storage) -> Self {
        let (mut boxed, size) = (Self::new(product, output), product.size());
        if size.m > size.n {
            boxed.operands.swap(1, 2);
            for operand in &mut boxed.operands {
                operand.layout.shape.swap(boxed.axes.m, boxed.axes.n);
                operand.layout.strides.swap(boxed.axes.m, boxed.axes.n);
            }
        }
        boxed
    }
}

impl Gpu {
    pub(super) fn multiply_thin(
        &self,
        product: &Matmul,
        output: &mut Storage,
    ) -> Result<KernelName> {
        let whole = Product::with_few_rows(product, output);
        let mut plan = self.plan_thin(&whole);
        if plan.teams.parts == 1 && !self.needs_wide_output(&whole, plan) {
            return self.launch_product(&whole, plan);
        }
        drop(whole);
        plan.teams.part_stride = product.output.len();
        through_partials(self, product, plan.teams.parts, output, |partials, _| {
            let mut parts = Product::with_few_rows(product, partials);
            parts.operands.truncate(3);
            parts.operands[0].overhang = (plan.teams.parts - 1) * plan.teams.part_stride;
            self.launch_product(&parts, plan)
        })
    }

    fn plan_thin(&self, Product { operands, axes, dtype, .. }: &Product<'_>) -> Plan {
        let (matrix, size) = (&operands[2], axes.size(&operands[0].layout.shape));
        let along_k = matrix.layout.strides[axes.k] == 1;
        let is_packed = matrix.access(if along_k { axes.k } else { axes.n }, 8) == Access::Packed;
        let depth = if dtype.size() == 2 && is_packed { 8 } else { 4 };
        let columns = if along_k { 4 } else { depth };
        let sums = Sums {
            items: size.batches * size.n.div_ceil(columns),
            loads: columns * size.k.div_ceil(depth),
            abreast: (!along_k).then_some(size.n.div_ceil(columns)),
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
