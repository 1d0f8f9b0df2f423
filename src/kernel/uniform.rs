//! Whether the numbers in a uniform's value are those that the kernel will see.

use std::any::type_name;

use half::{bf16, f16};
use naga::{Module, TypeInner};

use crate::shader::{ir, scalar::Kind};

/// A Rust type of number.
#[derive(Clone, Copy)]
pub(super) struct Number {
    name: &'static str,
    bytes: usize,
    class: Class,
    read: fn(&[u8]) -> f64,
}

#[derive(Clone, Copy, PartialEq)]
enum Class {
    Float,
    Signed,
    Unsigned,
}

macro_rules! number {
    ($T:ty, $class:ident, |$x:ident| $value:expr) => {
        Number {
            name: type_name::<$T>(),
            bytes: size_of::<$T>(),
            class: Class::$class,
            read: |bytes| {
                let $x: $T = bytemuck::pod_read_unaligned(&bytes[..size_of::<$T>()]);
                $value
            },
        }
    };
    ($T:ty, $class:ident) => {
        number!($T, $class, |x| x as f64)
    };
}

impl Number {
    /// The type itself or that of its elements, if it is a number or arrays of them. Bytes are not.
    pub fn within<T>() -> Option<Self> {
        // Only the name tells the elements of an array of any length and depth.
        let name = type_name::<T>().trim_start_matches('[').split(';').next()?;
        let shared = [Kind::F32, Kind::U32, Kind::I32, Kind::F64, Kind::F16, Kind::U64, Kind::I64];
        let others = [
            number!(bf16, Float, |x| x.into()),
            number!(usize, Unsigned),
            number!(isize, Signed),
            number!(u128, Unsigned),
            number!(i128, Signed),
            number!(u16, Unsigned),
            number!(i16, Signed),
            number!(i8, Signed),
        ];
        shared.into_iter().map(Self::of).chain(others).find(|number| number.name == name)
    }

    fn of(kind: Kind) -> Self {
        match kind {
            Kind::F16 => number!(f16, Float, |x| x.into()),
            Kind::F32 => number!(f32, Float, |x| x.into()),
            Kind::F64 => number!(f64, Float, |x| x),
            Kind::I32 => number!(i32, Signed),
            Kind::I64 => number!(i64, Signed),
            Kind::U64 => number!(u64, Unsigned),
            Kind::U32 | Kind::Bool => number!(u32, Unsigned),
        }
    }

    fn short_name(self) -> &'static str {
        self.name.rsplit("::").next().unwrap_or(self.name)
    }
}

/// A value, and the variable that it is for.
struct Uniform<'a> {
    given: Number,
    bytes: &'a [u8],
    declared_bytes: usize,
    has_floats: bool,
}

impl Uniform<'_> {
    /// Whether a `value` that the kernel takes for another is meant as the bits of that one.
    fn is_meant_as_bits(&self, value: f64, declared: Number, seen: f64) -> bool {
        let given = self.given;
        let is_lone = self.bytes.len() == self.given.bytes;
        match (given.class, declared.class) {
            (Class::Float | Class::Signed, Class::Float) => false,
            // A count, taken for a float, is tiny.
            (Class::Unsigned, Class::Float) => {
                let least = if is_lone { 1e-19 } else { f32::MIN_POSITIVE.into() };
                seen == 0.0 || seen.is_nan() || seen.abs() >= least
            }
            // Packed halves, or an integer among floats that makes no sense as one of them.
            (Class::Float, _) => {
                given.bytes == 2 || (self.has_floats && !(1e-30..1e30).contains(&value.abs()))
            }
            // Narrow integers packed in words, or a wide one spread over them.
            _ if given.bytes != declared.bytes => {
                given.bytes < declared.bytes || self.bytes.len() == self.declared_bytes
            }
            (class, _) => class == Class::Unsigned && !is_lone,
        }
    }
}

/// Says what is wrong, in words that follow the variable's name. `bytes` may have any length.
pub(super) fn check_numbers(
    module: &Module,
    ty: &TypeInner,
    given: Number,
    bytes: &[u8],
) -> Result<(), String> {
    let leaves = ir::leaves(module, ty);
    let has_floats = leaves.iter().any(|leaf| leaf.kind.is_float());
    let uniform =
        Uniform { given, bytes, declared_bytes: ty.size(module.to_ctx()) as usize, has_floats };
    for leaf in leaves.iter().take_while(|leaf| (leaf.offset as usize) < bytes.len()) {
        let declared = Number::of(leaf.kind);
        let offset = leaf.offset as usize;
        let value = (given.read)(&bytes[offset / given.bytes * given.bytes..]);
        let seen = bytes.get(offset..offset + declared.bytes).map(declared.read);
        let is_right = |seen: f64| {
            (seen == value && offset.is_multiple_of(given.bytes))
                || uniform.is_meant_as_bits(value, declared, seen)
        };
        if declared.name != given.name && !seen.is_some_and(is_right) {
            let wanted = declared.short_name();
            let name = given.short_name();
            return Err(format!(
                "holds {wanted}, but is given the {name} {value}, which the kernel would misread; give it as {wanted}"
            ));
        }
    }
    Ok(())
}
