//! Each scalar operation as a loop over lanes. No rule may panic, whatever the inactive lanes hold.

use half::f16;

use crate::{
    DType,
    backend::cpu::primitives::{self, Rule, lanes},
    op::Primitive,
    shader::scalar::{Function, Kind, Op},
};

/// Matches an operation against the given arms, and then against those that every number has.
macro_rules! number_rules {
    ($op:expr, $T:ty, $($arms:tt)*) => {
        match $op {
            $($arms)*
            Op::Min => lanes!(|a: $T, b: $T| -> $T { a.min(b) }),
            Op::Max => lanes!(|a: $T, b: $T| -> $T { a.max(b) }),
            Op::Equal => lanes!(|a: $T, b: $T| -> u32 { u32::from(a == b) }),
            Op::NotEqual => lanes!(|a: $T, b: $T| -> u32 { u32::from(a != b) }),
            Op::Less => lanes!(|a: $T, b: $T| -> u32 { u32::from(a < b) }),
            Op::LessEqual => lanes!(|a: $T, b: $T| -> u32 { u32::from(a <= b) }),
            Op::Convert(Kind::I32) => lanes!(|a: $T| -> i32 { a as i32 }),
            Op::Convert(Kind::U32) => lanes!(|a: $T| -> u32 { a as u32 }),
            Op::Convert(Kind::I64) => lanes!(|a: $T| -> i64 { a as i64 }),
            Op::Convert(Kind::U64) => lanes!(|a: $T| -> u64 { a as u64 }),
            Op::Convert(Kind::F32) => lanes!(|a: $T| -> f32 { a as f32 }),
            Op::Convert(Kind::F64) => lanes!(|a: $T| -> f64 { a as f64 }),
            other => unreachable!("no recipe has {other:?} on {}", stringify!($T)),
        }
    };
}

macro_rules! integer_rules {
    ($op:expr, $T:ty) => {
        number_rules! {
            $op, $T,
            Op::Add => lanes!(|a: $T, b: $T| -> $T { a.wrapping_add(b) }),
            Op::Sub => lanes!(|a: $T, b: $T| -> $T { a.wrapping_sub(b) }),
            Op::Mul => lanes!(|a: $T, b: $T| -> $T { a.wrapping_mul(b) }),
            Op::Div => lanes!(|a: $T, b: $T| -> $T { a.checked_div(b).unwrap_or(0) }),
            Op::Rem => lanes!(|a: $T, b: $T| -> $T { a.checked_rem(b).unwrap_or(0) }),
            Op::And => lanes!(|a: $T, b: $T| -> $T { a & b }),
            Op::Or => lanes!(|a: $T, b: $T| -> $T { a | b }),
            Op::Xor => lanes!(|a: $T, b: $T| -> $T { a ^ b }),
            Op::Not => lanes!(|a: $T| -> $T { !a }),
            Op::Shl => lanes!(|a: $T, b: u32| -> $T { a.wrapping_shl(b) }),
            Op::Shr => lanes!(|a: $T, b: u32| -> $T { a.wrapping_shr(b) }),
            Op::LeadingZeros => lanes!(|a: $T| -> $T { a.leading_zeros() as $T }),
            Op::CountOnes => lanes!(|a: $T| -> $T { a.count_ones() as $T }),
        }
    };
}

macro_rules! float_rules {
    ($op:expr, $T:ty, $dtype:expr, $ldexp:path, $ilogb:path) => {{
        macro_rules! built_in {
            ($primitive:ident) => {
                primitives::rule(Primitive::$primitive, $dtype, $dtype)
            };
        }
        number_rules! {
            $op, $T,
            Op::Add => lanes!(|a: $T, b: $T| -> $T { a + b }),
            Op::Sub => lanes!(|a: $T, b: $T| -> $T { a - b }),
            Op::Mul => lanes!(|a: $T, b: $T| -> $T { a * b }),
            Op::Div => built_in!(Div),
            Op::Neg => built_in!(Neg),
            Op::Float(function) => match function {
                Function::Fabs => built_in!(Abs),
                Function::Floor => built_in!(Floor),
                Function::Ceil => built_in!(Ceil),
                Function::Rint => built_in!(Round),
                Function::Sqrt => built_in!(Sqrt),
                Function::Exp => built_in!(Exp),
                Function::Log => built_in!(Log),
                Function::Pow => built_in!(Pow),
                Function::Sin => built_in!(Sin),
                Function::Cos => built_in!(Cos),
                Function::Tanh => built_in!(Tanh),
                Function::Trunc => lanes!(|a: $T| -> $T { a.trunc() }),
                Function::Fma => lanes!(|a: $T, b: $T, c: $T| -> $T { a.mul_add(b, c) }),
                Function::Exp2 => lanes!(|a: $T| -> $T { a.exp2() }),
                Function::Log2 => lanes!(|a: $T| -> $T { a.log2() }),
                Function::Tan => lanes!(|a: $T| -> $T { a.tan() }),
                Function::Asin => lanes!(|a: $T| -> $T { a.asin() }),
                Function::Acos => lanes!(|a: $T| -> $T { a.acos() }),
                Function::Atan => lanes!(|a: $T| -> $T { a.atan() }),
                Function::Atan2 => lanes!(|a: $T, b: $T| -> $T { a.atan2(b) }),
                Function::Sinh => lanes!(|a: $T| -> $T { a.sinh() }),
                Function::Cosh => lanes!(|a: $T| -> $T { a.cosh() }),
                Function::Asinh => lanes!(|a: $T| -> $T { a.asinh() }),
                Function::Acosh => lanes!(|a: $T| -> $T { a.acosh() }),
                Function::Atanh => lanes!(|a: $T| -> $T { a.atanh() }),
                Function::Ldexp => lanes!(|a: $T, b: i32| -> $T { $ldexp(a, b) }),
                Function::Ilogb => lanes!(|a: $T| -> i32 { $ilogb(a) }),
            },
        }
    }};
}

pub(super) fn rule(op: Op, on: Kind) -> Rule {
    match (op, on) {
        (Op::Select, _) if on.bytes() == 8 => {
            lanes!(|a: u32, b: u64, c: u64| -> u64 { if a != 0 { b } else { c } })
        }
        (Op::Select, _) => lanes!(|a: u32, b: u32, c: u32| -> u32 { if a != 0 { b } else { c } }),
        (Op::Bitcast(Kind::F16), _) => lanes!(|a: u32| -> u32 { a & 0xffff }),
        (Op::Bitcast(_), _) => primitives::COPY,
        (Op::Convert(Kind::F16), _) => {
            lanes!(|a: f32| -> u32 { f16::from_f32(a).to_bits().into() })
        }
        (_, Kind::F16) => lanes!(|a: u32| -> f32 { f16::from_bits(a as u16).to_f32() }),
        (Op::Not, Kind::Bool) => lanes!(|a: u32| -> u32 { a ^ 1 }),
        (_, Kind::Bool | Kind::U32) => integer_rules!(op, u32),
        (_, Kind::I32) => integer_rules!(op, i32),
        (_, Kind::U64) => integer_rules!(op, u64),
        (_, Kind::I64) => integer_rules!(op, i64),
        (_, Kind::F32) => float_rules!(op, f32, DType::F32, libm::ldexpf, libm::ilogbf),
        (_, Kind::F64) => float_rules!(op, f64, DType::F64, libm::ldexp, libm::ilogb),
    }
}
