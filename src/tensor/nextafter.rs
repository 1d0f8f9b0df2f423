//! A float's neighbours, found from its bits.

use super::{Operand, Tensor, operand::Value};
use crate::{DType, Result, dtype::Scalar};

impl Tensor {
    /// The next value of this dtype in the direction of `target`, or the target where the two are equal.
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// assert_eq!(Tensor::from_vec(vec![1f32], &[1], &device)?.nextafter(2)?.to_vec::<f32>()?, [1. + f32::EPSILON]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn nextafter(&self, target: impl Operand) -> Result<Self> {
        const OP: &str = "nextafter";
        self.check_float(OP)?;
        let target = self.coerce(OP, target)?;
        Self::common_shape(OP, [self.shape(), target.shape()])?;
        let integers = match self.dtype().size() {
            2 => DType::I16,
            4 => DType::I32,
            _ => DType::I64,
        };
        // All bits but the sign's, which are also those of a NaN.
        let magnitude = || Value::Scalar(Scalar::Int(*integers.range().end()));
        // Floats would not do, since a GPU may take subnormals for zero.
        let ordered = |bits: &Self| bits.less(0).select(-(bits & magnitude()), bits);
        let (bits, target_bits) = (self.view(integers)?, target.view(integers)?);
        let (from, to) = (ordered(&bits), ordered(&target_bits));

        let grows = from.less(&to) ^ bits.less(0);
        let moved = grows.select(&bits + 1, &bits - 1);
        let least = target_bits
            .less(0)
            .select(Value::Scalar(Scalar::Int(integers.range().start() + 1)), moved.ones_like());
        let next = from.equal(&to).select(&target_bits, from.equal(0).select(least, moved));
        let next = (self.isnan() | target.isnan()).select(magnitude(), next);
        Ok(next.view(self.dtype())?.with_identity_gradient(self))
    }
}
