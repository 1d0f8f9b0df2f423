//! Products in tiles, on the matrix units where they serve.

use super::{Gpu, Plan, Product};
use crate::{
    Result,
    backend::{KernelName, gpu::teams::Teams, slices::in_slices},
    op::Matmul,
    shader::builtin::{MatmulForm, Tiles},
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
        output: &mut Storage,
    ) -> Result<KernelName> {
        let (size, tiles) = (product.size(), self.tiles_for(product)?);
        let plan = Plan {
            form: MatmulForm::Tiled(tiles),
            teams: Teams::single(&self.tuning.limits()),
            max_depth: if product.dtype().size() == 2 { MAX_NARROW_DEPTH } else { MAX_DEPTH },
        };
        // A long product may have too few tiles to keep a device busy, unless k is split too.
        let workgroups = plan.workgroups(size).iter().product();
        let slices = self.tuning.busy_workgroups().div_ceil(workgroups).min(size.k / 1024).max(1);
        let whole = Product::new(product, output);
        if slices == 1 && !self.needs_wide_output(&whole, plan) {
            return self.launch_product(&whole, plan);
        }
        drop(whole);
        let depth = size.k.div_ceil(slices).next_multiple_of(32);
        in_slices(self, product, depth, output, |slices, partials| {
            self.launch_product(&Product::new(slices, partials), plan)
        })
    }

    fn tiles_for(&self, product: &Matmul) -> Result<Tiles> {
        let (size, dtype) = (product.size(), product.dtype());
        match self.tuning.cooperative_tiles(size, dtype) {
            Some(tiles)
                if self.tuning.is_forced() || self.trusts_matrix_units(tiles, product)? =>
            {
                Ok(tiles)
            }
            _ => Ok(self.tuning.tiles(size, dtype)),
        }
    }
}
