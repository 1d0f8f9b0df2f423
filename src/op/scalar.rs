//! A number as an operand of a given dtype.

use half::{bf16, f16};

use crate::{DType, Error, Result, dtype::Scalar};

impl Scalar {
    /// The bits of this number as `dtype`, held in that dtype's wide type.
    pub(crate) fn bits(self, op: &'static str, dtype: DType) -> Result<u64> {
        let (float, single) = match self {
            Self::Float(value) => (value, value as f32),
            Self::Int(value) => (value as f64, value as f32),
        };
        let range = match dtype {
            DType::F64 => return Ok(float.to_bits()),
            DType::F32 => return Ok(single.to_bits().into()),
            DType::F16 => return Ok(f16::from_f32(single).to_f32().to_bits().into()),
            DType::BF16 => return Ok(bf16::from_f32(single).to_f32().to_bits().into()),
            DType::I64 => i64::MIN..=i64::MAX,
            DType::I32 => i32::MIN.into()..=i32::MAX.into(),
            DType::U32 => 0..=u32::MAX.into(),
            DType::U8 => 0..=255,
            DType::Bool => 0..=1,
        };
        let whole = match self {
            Self::Int(value) => Some(value),
            Self::Float(value) if value.fract() == 0.0 => i64::try_from(value as i128).ok(),
            Self::Float(_) => None,
        };
        whole.filter(|value| range.contains(value)).map(|value| value as u64).ok_or_else(|| {
            let reason = format!("the scalar {self} is not a value of that dtype; `cast` the tensor to one that holds it");
            Error::dtype(op, dtype, reason)
        })
    }
}
