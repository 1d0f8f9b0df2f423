//! Element types, and the scalars that stand in for tensors in arithmetic.

use std::{fmt, ops::RangeInclusive};

use bytemuck::Pod;
use half::{bf16, f16};
use num_complex::{Complex, Complex64};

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
    /// Signed byte.
    I8,
    /// Signed 16-bit integer.
    I16,
    /// Unsigned 16-bit integer.
    U16,
    /// Unsigned 64-bit integer.
    U64,
    /// Complex number of two f32 parts: NumPy's `complex64`, and [`Complex32`](crate::Complex32) in Rust.
    C64,
    /// Complex number of two f64 parts: NumPy's `complex128`, and [`Complex64`](crate::Complex64) in Rust.
    C128,
}

impl DType {
    /// Bytes per element.
    pub const fn size(self) -> usize {
        match self {
            Self::U8 | Self::I8 | Self::Bool => 1,
            Self::F16 | Self::BF16 | Self::I16 | Self::U16 => 2,
            Self::F32 | Self::I32 | Self::U32 => 4,
            Self::F64 | Self::I64 | Self::U64 | Self::C64 => 8,
            Self::C128 => 16,
        }
    }

    /// Whether this is a real floating-point type.
    pub const fn is_float(self) -> bool {
        matches!(self, Self::F32 | Self::F16 | Self::BF16 | Self::F64)
    }

    /// Whether this is a complex type.
    pub const fn is_complex(self) -> bool {
        matches!(self, Self::C64 | Self::C128)
    }

    /// Whether this is a signed or an unsigned integer type.
    pub const fn is_integer(self) -> bool {
        !self.is_inexact() && !matches!(self, Self::Bool)
    }

    /// Whether this is a real or a complex floating-point type. Only those have gradients.
    pub const fn is_inexact(self) -> bool {
        self.is_float() || self.is_complex()
    }

    /// The type of a complex type's parts. Any other stays as it is.
    pub const fn real(self) -> Self {
        match self {
            Self::C64 => Self::F32,
            Self::C128 => Self::F64,
            other => other,
        }
    }

    /// The complex type with parts of this type, or this one if it is complex.
    pub const fn complex(self) -> Option<Self> {
        match self.real() {
            Self::F32 => Some(Self::C64),
            Self::F64 => Some(Self::C128),
            _ => None,
        }
    }

    /// The dtype in which to combine values of two dtypes. Tensors never promote by themselves.
    ///
    /// Within a kind it is the least that holds both, as in the Python array API standard. A float wins over any
    /// integer, as in PyTorch, and u64 with a signed integer gives f64, as in NumPy.
    ///
    /// ```
    /// use anygpu::DType;
    ///
    /// assert_eq!(DType::U8.promote(DType::I8), DType::I16);
    /// assert_eq!(DType::I64.promote(DType::F32), DType::F32);
    /// ```
    #[must_use]
    pub fn promote(self, other: Self) -> Self {
        if self == other {
            return self;
        }
        let both = [self, other];
        match both.map(Self::is_inexact) {
            [true, false] => self,
            [false, true] => other,
            [true, true] => {
                let real =
                    if both.map(Self::real).contains(&Self::F64) { Self::F64 } else { Self::F32 };
                real.complex().filter(|_| both.into_iter().any(Self::is_complex)).unwrap_or(real)
            }
            [false, false] => {
                let holds = |wide: &Self| {
                    let wide = wide.range();
                    both.map(Self::range)
                        .iter()
                        .all(|own| wide.contains(own.start()) && wide.contains(own.end()))
                };
                let by_size = [
                    Self::U8,
                    Self::I8,
                    Self::U16,
                    Self::I16,
                    Self::U32,
                    Self::I32,
                    Self::U64,
                    Self::I64,
                ];
                by_size.into_iter().find(holds).unwrap_or(Self::F64)
            }
        }
    }

    /// The values of an integer type.
    pub fn integer_range(self) -> Option<RangeInclusive<i128>> {
        self.is_integer().then(|| self.range())
    }

    /// The values of an integer type, or of bools.
    pub(crate) const fn range(self) -> RangeInclusive<i128> {
        let count = 1 << (8 * self.size());
        match self {
            Self::Bool => 0..=1,
            Self::I8 | Self::I16 | Self::I32 | Self::I64 => -count / 2..=count / 2 - 1,
            _ => 0..=count - 1,
        }
    }

    pub(crate) const fn is_unsigned(self) -> bool {
        matches!(self, Self::U8 | Self::U16 | Self::U32 | Self::U64)
    }

    /// Whether a result has to be rounded or wrapped from the wide type.
    pub(crate) const fn is_narrow(self) -> bool {
        self.size() < 4 && !matches!(self, Self::Bool)
    }

    /// The type in which values of this type are computed.
    pub(crate) const fn wide(self) -> Self {
        match self {
            Self::F16 | Self::BF16 => Self::F32,
            Self::U8 | Self::U16 | Self::Bool => Self::U32,
            Self::I8 | Self::I16 => Self::I32,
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
            Self::I8 => "i8",
            Self::I16 => "i16",
            Self::U16 => "u16",
            Self::U64 => "u64",
            Self::C64 => "c64",
            Self::C128 => "c128",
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
        with_element!(@each $dtype, $T, $body, F32: f32, F16: half::f16, BF16: half::bf16, F64: f64,
            I8: i8, I16: i16, I32: i32, I64: i64, U8: u8, U16: u16, U32: u32, U64: u64, Bool: bool,
            C64: num_complex::Complex32, C128: num_complex::Complex64)
    };
    (@each $dtype:expr, $T:ident, $body:expr, $($Variant:ident: $Type:ty),*) => {
        match $dtype {
            $($crate::DType::$Variant => {
                type $T = $Type;
                $body
            })*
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
    /// The element itself, but a byte for `bool`, where not every byte is a value, and a complex number's part.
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
    i8: I8, Int;
    i16: I16, Int;
    u16: U16, Int;
    u64: U64, Int;
}

macro_rules! complex_elements {
    ($($Part:ty: $dtype:ident),*) => {$(
        impl Element for Complex<$Part> {
            const DTYPE: DType = DType::$dtype;
        }

        impl Stored for Complex<$Part> {
            type Plain = $Part;

            fn into_plain(values: Vec<Self>) -> Vec<$Part> {
                bytemuck::cast_vec(values)
            }

            /// A vector that a user has given may have an odd capacity.
            fn from_plain(mut values: Vec<$Part>) -> Vec<Self> {
                values.shrink_to_fit();
                bytemuck::cast_vec(values)
            }

            fn scalar(self) -> Scalar {
                Scalar::Complex(Complex::new(self.re.into(), self.im.into()))
            }
        }
    )*};
}

complex_elements!(f32: C64, f64: C128);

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
    Int(i128),
    Complex(Complex64),
}

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Float(value) => value.fmt(f),
            Self::Int(value) => value.fmt(f),
            Self::Complex(value) => value.fmt(f),
        }
    }
}
