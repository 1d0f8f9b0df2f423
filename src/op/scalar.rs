//! A number as an operand of a given dtype.

use half::{bf16, f16};

use crate::{DType, Error, Result, dtype::Scalar};

impl Scalar {
    /// The bits of this number as `dtype`, held in that dtype's wide type. For a complex dtype it must be
    /// real, and they are its real part's.
    pub(crate) fn bits(self, op: &'static str, dtype: DType) -> Result<u64> {
        let refusal = || {
            let reason = format!(
                "the scalar {self} is not a value of that dtype; `cast` the tensor to one that holds it"
            );
            Error::dtype(op, dtype, reason)
        };
        let (float, single) = match self {
            Self::Float(value) => (value, value as f32),
            Self::Int(value) => (value as f64, value as f32),
            Self::Complex(_) => return Err(refusal()),
        };
        match dtype.real() {
            DType::F64 => return Ok(float.to_bits()),
            DType::F32 => return Ok(single.to_bits().into()),
            DType::F16 => return Ok(f16::from_f32(single).to_f32().to_bits().into()),
            DType::BF16 => return Ok(bf16::from_f32(single).to_f32().to_bits().into()),
            _ => {}
        }
        let whole = match self {
            Self::Int(value) => Some(value),
            _ => (float.fract() == 0.0).then_some(float as i128),
        };
        let held = whole.filter(|value| dtype.range().contains(value));
        held.map(|value| value as u64).ok_or_else(refusal)
    }
}
