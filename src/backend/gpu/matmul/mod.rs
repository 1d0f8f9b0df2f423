//! Picks the kernel for a matrix product.

mod launch;
mod product;
mod thin;
mod tiled;
mod vendor;
mod windows;

pub(super) use self::windows::fuses_into_convolution;
use super::{
    Gpu,
    stream::{MATRIX_SPEEDUP, relative_cost},
};
use crate::{
    DType, Result,
    backend::KernelName,
    op::{Chain, Matmul, MatmulSize},
    storage::Storage,
};

fn cost(size: MatmulSize, dtype: DType, is_on_matrix_units: bool) -> u64 {
    let speedup = if is_on_matrix_units { MATRIX_SPEEDUP } else { 1 };
    size.multiplications().saturating_mul(relative_cost(dtype) as u64) / speedup
}

/// Whether the vendor's library can do all that an epilogue does.
fn suits_vendor(product: &Matmul, epilogue: &Chain) -> bool {
    epilogue.is_identity() || (epilogue.only_casts() && epilogue.dtype() == product.dtype())
}

impl Gpu {
    /// Without a kernel, a product is a fused multiplication and sum, which suits tiny matrices.
    pub(super) fn can_multiply(&self, product: &Matmul) -> bool {
        let MatmulSize { m, n, .. } = product.size();
        product.dtype().is_float()
            && (thin::suits(product.size())
                || (m.min(n) > 1 && m * n > 64)
                || self.vendor_library(product).is_some())
    }

    pub(super) fn fuses_into_matmul(&self, product: &Matmul, epilogue: &Chain) -> bool {
        // For all but a thin product, the library is worth more than the launch that an epilogue would save.
        if !thin::suits(product.size()) && self.vendor_library(product).is_some() {
            return suits_vendor(product, epilogue);
        }
        epilogue.can_be_viewed(&product.output)
    }

    /// The choice does not depend on the epilogue, and so neither do the sums' bits.
    pub(super) fn multiply(
        &self,
        product: &Matmul,
        epilogue: &Chain,
        outputs: &mut [Storage],
    ) -> Result<KernelName> {
        if thin::suits(product.size()) {
            return self.multiply_thin(product, epilogue, outputs);
        }
        if suits_vendor(product, epilogue)
            && let Some(kernel) = self.try_vendor(product, epilogue, outputs)?
        {
            return Ok(kernel);
        }
        self.multiply_tiled(product, epilogue, outputs)
    }
}
