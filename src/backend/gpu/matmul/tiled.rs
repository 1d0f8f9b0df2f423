//! Products in tiles, on the matrix units where they serve.

use super::{
    Gpu,
    launch::Plan,
    product::{Destination, Product},
};
use crate::{
    Result,
    backend::{KernelName, gpu::teams::Teams, slices::in_slices},
    op::{Chain, Matmul},
    shader::builtin::MatmulForm,
    storage::Storage,
};

/// The most of k in one launch, which bounds a sum's rounding error.
const MAX_DEPTH: usize = 8192;

/// Likewise for a result that is rounded to 16 bits anyway. It keeps loops far from the 65,535
/// steps at which lavapipe 22 ends them silently.
const MAX_NARROW_DEPTH: usize = 65_536;

impl Gpu {
    pub(super) fn multiply_tiled(
        &self,
        product: &Matmul,
        epilogue: &Chain,
        outputs: &mut [Storage],
    ) -> Result<KernelName> {
        let size = product.size();
        let whole = Product::of_matmul(product, Destination::Outputs { epilogue, outputs });
        let plan = self.plan_tiles(&whole)?;
        // A long product may have too few tiles to keep a device busy, unless k is split too.
        let workgroups = plan.workgroups(size).iter().product();
        let slices = self.tuning.busy_workgroups().div_ceil(workgroups).min(size.k / 1024).max(1);
        if slices == 1
            && let Some(kernel) = self.launch_finished(&whole, plan)?
        {
            return Ok(kernel);
        }
        drop(whole);
        let depth = size.k.div_ceil(slices).next_multiple_of(32);
        in_slices(self, product, depth, epilogue, outputs, |slices, partials| {
            self.launch_sums(&Product::of_matmul(slices, Destination::Partials(partials)), plan)
        })
    }

    pub(super) fn plan_tiles(&self, product: &Product<'_>) -> Result<Plan> {
        let (size, dtype) = (product.size(), product.dtype);
        let [lhs_along_k, rhs_along_k] = product.is_along_k();
        let is_transposed = [!lhs_along_k, rhs_along_k];
        let tiles = match self.tuning.cooperative_tiles(size, dtype) {
            Some(tiles)
                if self.tuning.is_forced()
                    || self.trusts_matrix_units(tiles, dtype, is_transposed)? =>
            {
                tiles
            }
            _ => self.tuning.tiles(size, dtype),
        };
        Ok(Plan {
            form: MatmulForm::Tiled(tiles),
            teams: Teams::single(&self.tuning.limits()),
            max_depth: if dtype.size() == 2 { MAX_NARROW_DEPTH } else { MAX_DEPTH },
        })
    }
}
