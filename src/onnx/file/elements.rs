//! ONNX's numbers for the types of elements.

use std::fmt;

use crate::DType;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct ElementType(pub i32);

impl ElementType {
    pub const F32: Self = Self(1);
    pub const I64: Self = Self(7);
    pub const U4: Self = Self(21);
    pub const I4: Self = Self(22);

    /// `None` for those that are not implemented.
    pub fn dtype(self) -> Option<DType> {
        Some(match self.0 {
            1 => DType::F32,
            2 => DType::U8,
            3 => DType::I8,
            4 => DType::U16,
            5 => DType::I16,
            6 => DType::I32,
            7 => DType::I64,
            9 => DType::Bool,
            10 => DType::F16,
            11 => DType::F64,
            12 => DType::U32,
            13 => DType::U64,
            16 => DType::BF16,
            _ => return None,
        })
    }

    /// The dtype that 4-bit integers are widened to as they are loaded.
    pub fn widened(self) -> Option<DType> {
        match self {
            Self::U4 => Some(DType::U8),
            Self::I4 => Some(DType::I8),
            _ => None,
        }
    }
}

impl fmt::Display for ElementType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.dtype(), self.0) {
            (Some(dtype), _) => dtype.fmt(f),
            (_, 8) => f.write_str("strings"),
            (_, 14 | 15) => f.write_str("complex numbers"),
            (_, 17..=20 | 24) => f.write_str("8-bit floats"),
            (_, 21 | 22) => f.write_str("4-bit integers"),
            (_, 23) => f.write_str("4-bit floats"),
            (_, 25 | 26) => f.write_str("2-bit integers"),
            (_, 27 | 28) => f.write_str("6-bit floats"),
            (_, other) => write!(f, "elements of type {other}"),
        }
    }
}
