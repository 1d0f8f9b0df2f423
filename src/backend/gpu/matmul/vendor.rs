//! Products through the vendor's library.

use super::{
    Gpu, cost,
    product::{Axes, Destination, Parts, Product},
};
use crate::{
    Error, Result,
    backend::{
        KernelName,
        gpu::{
            Work,
            driver::{VendorMatmul, VendorMatrix},
            memory::handle,
            planner::{Operand, Planner, longest, surplus_axis},
        },
        slices::in_slices,
    },
    op::{Chain, Matmul},
    storage::Storage,
};

/// The most of k in one call, which bounds a sum's rounding error.
const MAX_DEPTH: usize = 1 << 16;

impl Gpu {
    /// The library's name, if there is one that takes such operands.
    pub(super) fn vendor_library(&self, product: &Matmul) -> Option<&'static str> {
        let rows = product.output.rank() - 2;
        let is_taken = [&product.lhs, &product.rhs].into_iter().all(|view| {
            let operand = Operand::new(&view.storage, view.layout.clone());
            matrix(&operand, 0, rows, rows + 1).is_some()
        });
        (is_taken && product.size().n <= i32::MAX as usize && self.tuning.allows_vendor())
            .then(|| self.stream.driver.vendor_library(product.dtype()))
            .flatten()
    }

    /// `None` if our own kernel must do it: there is no library, or it is wrong, or it refuses.
    pub(super) fn try_vendor(
        &self,
        product: &Matmul,
        epilogue: &Chain,
        outputs: &mut [Storage],
    ) -> Result<Option<KernelName>> {
        let Some(library) = self.vendor_library(product) else { return Ok(None) };
        if !self.trusts_vendor(library, product.dtype())? {
            return Ok(None);
        }
        match self.multiply_by_vendor(library, product, epilogue, outputs) {
            Err(Error::Driver { device, reason }) => {
                log::warn!(
                    "{device} uses anygpu's own kernel in place of {library} from now on: {reason}"
                );
                self.tuning.avoid_vendor();
                Ok(None)
            }
            other => other.map(Some),
        }
    }

    pub(in crate::backend::gpu) fn multiply_by_vendor(
        &self,
        library: &'static str,
        product: &Matmul,
        epilogue: &Chain,
        outputs: &mut [Storage],
    ) -> Result<KernelName> {
        if product.size().k <= MAX_DEPTH {
            let to = Destination::Outputs { epilogue, outputs };
            return self.call_vendor(library, &Product::of_matmul(product, to));
        }
        in_slices(self, product, MAX_DEPTH, epilogue, outputs, |slices, partials| {
            self.call_vendor(library, &Product::of_matmul(slices, Destination::Partials(partials)))
        })
    }

    fn call_vendor(&self, library: &'static str, whole: &Product<'_>) -> Result<KernelName> {
        let Product { operands, axes, dtype, .. } = whole;
        // The library has its own addressing, so only the watchdog and its one batch axis matter.
        let planner = Planner { max_binding_bytes: u64::MAX, ..self.planner };
        let is_on_matrix_units =
            self.stream.capabilities.matrix_units.is_some_and(|units| units.takes(*dtype));
        let cost = |size| cost(size, *dtype, is_on_matrix_units);
        let too_long = |tile: &[usize]| match axes.size(tile) {
            // Some versions of cuBLAS fail past a grid's height.
            size if size.batches > 65_535 => longest(tile, 0..axes.m),
            size if cost(size) > self.stream.budget || size.outputs() > i32::MAX as usize => {
                longest(tile, 0..axes.k)
            }
            _ => surplus_axis(tile, 0..axes.m, 1),
        };
        Planner::split(operands, &planner.tile(operands, too_long), |piece| {
            let product = describe(whole.parts(piece.operands), *axes)
                .expect("a piece has the strides of the whole");
            // How often the library reads an operand is not known.
            let once = |operand: &Operand<'_>| operand.bytes_for_passes(1);
            let work =
                Work { cost: cost(product.size), bytes: piece.operands.iter().map(once).sum() };
            self.allocator.retrying(|| {
                self.stream.launch(library, work, |driver, is_timed| {
                    driver.vendor_matmul(&product, is_timed)
                })
            })
        })?;
        Ok(KernelName::Plain(library))
    }
}

fn describe<'a>(
    Parts { output, lhs, rhs, .. }: Parts<'_, 'a>,
    axes: Axes,
) -> Option<VendorMatmul<'a>> {
    Some(VendorMatmul {
        dtype: lhs.storage?.dtype,
        output_dtype: output.storage?.dtype,
        size: axes.size(&output.layout.shape),
        output: matrix(output, axes.m, axes.m, axes.n)?,
        lhs: matrix(lhs, axes.m, axes.m, axes.k)?,
        rhs: matrix(rhs, axes.m, axes.k, axes.n)?,
    })
}

/// `None` where the strides are not of a kind that BLAS libraries take.
fn matrix<'a>(
    operand: &Operand<'a>,
    batch_axes: usize,
    rows: usize,
    columns: usize,
) -> Option<VendorMatrix<'a>> {
    let shape = &operand.layout.shape;
    let strides = &operand.layout.strides;
    let leading = |major: usize, minor: usize| {
        let leading = if shape[major] == 1 { shape[minor] } else { strides[major] };
        let is_dense = shape[minor] == 1 || strides[minor] == 1;
        (is_dense && (shape[minor]..=i32::MAX as usize).contains(&leading)).then_some(leading)
    };
    Some(VendorMatrix {
        buffer: handle(operand.storage?.lease()),
        offset: operand.layout.offset,
        batch_stride: (0..batch_axes).find(|&axis| shape[axis] > 1).map_or(0, |axis| strides[axis]),
        leading: leading(rows, columns).or(leading(columns, rows))?,
        column_major: leading(rows, columns).is_none(),
    })
}
