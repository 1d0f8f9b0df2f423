//! Elementwise methods on bits, and floor division.

use super::{
    Operand, Tensor,
    elementwise::methods,
    operand::{Value, or_panic},
};
use crate::{DType, Error, Result, dtype::Scalar, op::Primitive};

methods! {
    /// The bits that both have. It takes integers and bools, and is also the operator `&`.
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// assert_eq!(Tensor::from_vec(vec![0b110], &[1], &device)?.bitwise_and(0b011).to_vec::<i32>()?, [0b010]);
    /// # Ok::<(), Error>(())
    /// ```
    fn bitwise_and / try_bitwise_and(x, other) { x.bitwise(Primitive::BitwiseAnd, other) }
    /// The bits that either has, and the operator `|`.
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// assert_eq!(Tensor::from_vec(vec![0b110], &[1], &device)?.bitwise_or(0b011).to_vec::<i32>()?, [0b111]);
    /// # Ok::<(), Error>(())
    /// ```
    fn bitwise_or / try_bitwise_or(x, other) { x.bitwise(Primitive::BitwiseOr, other) }
    /// The bits that just one has, and the operator `^`.
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// assert_eq!(Tensor::from_vec(vec![0b110], &[1], &device)?.bitwise_xor(0b011).to_vec::<i32>()?, [0b101]);
    /// # Ok::<(), Error>(())
    /// ```
    fn bitwise_xor / try_bitwise_xor(x, other) { x.bitwise(Primitive::BitwiseXor, other) }
    /// Every bit flipped, and the operator `!`.
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// assert_eq!(Tensor::from_vec(vec![1u8], &[1], &device)?.bitwise_not().to_vec::<u8>()?, [254]);
    /// # Ok::<(), Error>(())
    /// ```
    fn bitwise_not / try_bitwise_not(x) {
        x.check_bits("bitwise_not")?;
        let (least, most) = x.dtype().range().into_inner();
        x.try_bitwise_xor(Value::Scalar(Scalar::Int(least | most)))
    }
    /// The operator `<<`. A count that is negative, or the width or more, gives 0.
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// assert_eq!(Tensor::from_vec(vec![1, -1], &[2], &device)?.left_shift(3).to_vec::<i32>()?, [8, -8]);
    /// # Ok::<(), Error>(())
    /// ```
    fn left_shift / try_left_shift(x, count) { x.shift(Primitive::LeftShift, count) }
    /// The operator `>>`, which keeps the sign. A count that is negative, or the width or more, leaves only that.
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// assert_eq!(Tensor::from_vec(vec![9, -9], &[2], &device)?.right_shift(2).to_vec::<i32>()?, [2, -3]);
    /// # Ok::<(), Error>(())
    /// ```
    fn right_shift / try_right_shift(x, count) { x.shift(Primitive::RightShift, count) }
    /// The quotient, rounded down, as Python's `//`. An integer divided by 0 gives 0, as in NumPy.
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// assert_eq!(Tensor::from_vec(vec![7, -7], &[2], &device)?.floor_divide(2).to_vec::<i32>()?, [3, -4]);
    /// # Ok::<(), Error>(())
    /// ```
    fn floor_divide / try_floor_divide(x, divisor) { Ok(x.divide("floor_divide", divisor)?.quotient) }
    /// What [`floor_divide`](Self::floor_divide) leaves, with the divisor's sign, as Python's `%`.
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// assert_eq!(Tensor::from_vec(vec![7, -7], &[2], &device)?.remainder(3).to_vec::<i32>()?, [1, 2]);
    /// # Ok::<(), Error>(())
    /// ```
    fn remainder / try_remainder(x, divisor) { Ok(x.divide("remainder", divisor)?.remainder) }
}

/// Both are pending, so only the one that is used is computed.
struct Division {
    quotient: Tensor,
    remainder: Tensor,
}

impl Tensor {
    /// Integers as i64. A u64 that would wrap, and then pass for an index from the end, is the greatest.
    pub(crate) fn saturated_i64(&self) -> Self {
        if self.dtype() == DType::U64 { self.minimum(i64::MAX) } else { self.clone() }
            .cast(DType::I64)
    }

    fn check_bits(&self, op: &'static str) -> Result<()> {
        if self.dtype().is_inexact() {
            return Err(Error::dtype(
                op,
                self.dtype(),
                "it needs integers or bools; `view` gives a float's bits",
            ));
        }
        Ok(())
    }

    fn bitwise(&self, primitive: Primitive, other: impl Operand) -> Result<Self> {
        self.check_bits(primitive.name()).and_then(|()| self.combine(primitive, other))
    }

    fn shift(&self, primitive: Primitive, count: impl Operand) -> Result<Self> {
        self.check_integer(primitive.name()).and_then(|()| self.combine(primitive, count))
    }

    fn divide(&self, op: &'static str, divisor: impl Operand) -> Result<Division> {
        self.check_number(op)?;
        self.check_real(op)?;
        let dtype = self.dtype();
        let primitive = if dtype.is_float() { Primitive::Fmod } else { Primitive::FloorDivide };
        let divisor = self.term(op, divisor)?;
        let shape = self.shape();
        let shape = Self::common_shape(op, [shape, divisor.shape()])?;
        let a = self.broadcast_to(&shape)?.widened();
        let b = divisor.broadcast_to(&shape)?.widened();
        let first = a.combine(primitive, &b)?;
        let (quotient, remainder) = if dtype.is_float() {
            // `first` has the dividend's sign. Being exact, it leaves a whole multiple of the divisor.
            let is_opposed = first.not_equal(0) & (first.less(0) ^ b.less(0));
            let quotient = ((&a - &first) / &b).round() - is_opposed.cast(b.dtype());
            let remainder = is_opposed.select(&first + &b, first);
            // Only a zero can have the wrong sign.
            let signed = remainder.detach().copysign(b.detach()).with_identity_gradient(&remainder);
            let exact = a / &b;
            (b.equal(0).select(&exact, quotient.copysign(exact.detach())), signed)
        } else {
            (first.clone(), b.equal(0).select(0, a - first * b))
        };
        Ok(Division { quotient: quotient.cast(dtype), remainder: remainder.cast(dtype) })
    }
}
