//! Element types, and the scalars that stand in for tensors in arithmetic.

use std::fmt;

use bytemuck::Pod;
use half::{bf16, f16};

/// The type of a tensor's elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum DType {
    /// Single precision.
    F32,
    /// Half precision: 16 bits in memory, computed in f32.
    F16,
    /// Brain float: 16 bits in memory, computed in f32.
    BF16,
    /// Double precision. Stored anywhere, and computed where the device can do it right.
    F64,
    /// Signed 32-bit integer.
    I32,
    /// Unsigned 32-bit integer.
    U32,
    /// Signed 64-bit integer.
    I64,
    /// Byte.
    U8,
    /// Truth value, a byte each.
    Bool,
}

impl DType {
    /// Bytes per element.
    pub const fn size(self) -> usize {
        match self {
            Self::U8 | Self::Bool => 1,
            Self::F16 | Self::BF16 => 2,
            Self::F32 | Self::I32 | Self::U32 => 4,
            Self::F64 | Self::I64 => 8,
        }
    }

    /// Whether this is a floating-point type.
    pub const fn is_float(self) -> bool {
        matches!(self, Self::F32 | Self::F16 | Self::BF16 | Self::F64)
    }

    pub(crate) const fn is_integer(self) -> bool {
        matches!(self, Self::I32 | Self::U32 | Self::I64 | Self::U8)
    }

    /// The type in which values of this type are computed.
    pub(crate) const fn wide(self) -> Self {
        match self {
            Self::F16 | Self::BF16 => Self::F32,
            Self::U8 | Self::Bool => Self::U32,
            other => other,
        }
    }

    pub(crate) const fn name(self) -> &'static str {
        match self {
            Self::F32 => "f32",
            Self::F16 => "f16",
            Self::BF16 => "bf16",
            Self::F64 => "f64",
            Self::I32 => "i32",
            Self::U32 => "u32",
            Self::I64 => "i64",
            Self::U8 => "u8",
            Self::Bool => "bool",
        }
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// Evaluates `$body` with `$T` as the Rust type of a dtype.
macro_rules! with_element {
    ($dtype:expr, $T:ident => $body:expr) => {
        match $dtype {
            $crate::DType::F32 => {
                type $T = f32;
                $body
            }
            $crate::DType::F16 => {
                type $T = half::f16;
                $body
            }
            $crate::DType::BF16 => {
                type $T = half::bf16;
                $body
            }
            $crate::DType::F64 => {
                type $T = f64;
                $body
            }
            $crate::DType::I32 => {
                type $T = i32;
                $body
            }
            $crate::DType::U32 => {
                type $T = u32;
                $body
            }
            $crate::DType::I64 => {
                type $T = i64;
                $body
            }
            $crate::DType::U8 => {
                type $T = u8;
                $body
            }
            $crate::DType::Bool => {
                type $T = bool;
                $body
            }
        }
    };
}
pub(crate) use with_element;

/// A Rust type that a tensor can hold: one for each [`DType`].
pub trait Element:
    Stored + Copy + fmt::Debug + fmt::Display + PartialEq + Send + Sync + 'static
{
    /// The matching dtype.
    const DTYPE: DType;
}

/// How an element lies in memory. Not exported, which seals [`Element`].
pub trait Stored: Sized {
    /// The element itself, except for `bool`, where not every byte is a value.
    type Plain: Pod + Send + Sync;
    fn into_plain(values: Vec<Self>) -> Vec<Self::Plain>;
    fn from_plain(values: Vec<Self::Plain>) -> Vec<Self>;
    fn scalar(self) -> Scalar;
}

macro_rules! elements {
    ($($T:ty: $dtype:ident, $kind:ident;)*) => {$(
        impl Element for $T {
            const DTYPE: DType = DType::$dtype;
        }

        impl Stored for $T {
            type Plain = Self;
            fn into_plain(values: Vec<Self>) -> Vec<Self> { values }
            fn from_plain(values: Vec<Self>) -> Vec<Self> { values }
            fn scalar(self) -> Scalar { Scalar::$kind(self.into()) }
        }
    )*};
}

elements! {
    f32: F32, Float;
    f16: F16, Float;
    bf16: BF16, Float;
    f64: F64, Float;
    i32: I32, Int;
    u32: U32, Int;
    i64: I64, Int;
    u8: U8, Int;
}

impl Element for bool {
    const DTYPE: DType = DType::Bool;
}

impl Stored for bool {
    type Plain = u8;

    fn into_plain(values: Vec<Self>) -> Vec<u8> {
        values.into_iter().map(u8::from).collect()
    }

    fn from_plain(values: Vec<u8>) -> Vec<Self> {
        values.into_iter().map(|byte| byte != 0).collect()
    }

    fn scalar(self) -> Scalar {
        Scalar::Int(self.into())
    }
}

/// A number that has not yet taken a tensor's dtype.
#[derive(Clone, Copy, Debug)]
pub enum Scalar {
    Float(f64),
    Int(i64),
}

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Float(value) => value.fmt(f),
            Self::Int(value) => value.fmt(f),
        }
    }
}
