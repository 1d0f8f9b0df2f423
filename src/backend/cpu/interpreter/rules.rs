//! Each formula as code. No rule may panic, whatever the inactive lanes hold.

use bytemuck::{Pod, bytes_of, bytes_of_mut, cast_slice, cast_slice_mut};
use half::f16;

use super::{
    formula::{Formula, Fusion, NOWHERE},
    mask::{CHUNK, Chunks},
    registers::Lanes,
};
use crate::{
    DType,
    backend::cpu::{primitives, simd},
    op::Primitive,
    shader::scalar::{Function, Kind, Op},
};

#[derive(Clone, Copy)]
pub(super) struct Rule {
    /// Of bits, for operands that are the same in every lane.
    pub uniform: fn([u64; 3]) -> u64,
    pub lanes: fn(&Pass<'_>),
}

/// The result may lie where an operand does.
pub(super) struct Pass<'a> {
    pub chunks: Chunks,
    pub to: Lanes<'a>,
    pub from: [Lanes<'a>; 3],
}

#[inline(always)]
fn from_bits<T: Pod>(bits: u64) -> T {
    bytemuck::pod_read_unaligned(&bits.to_le_bytes()[..size_of::<T>()])
}

#[inline(always)]
fn to_bits<T: Pod>(value: T) -> u64 {
    let mut bytes = [0; 8];
    bytes[..size_of::<T>()].copy_from_slice(bytes_of(&value));
    u64::from_le_bytes(bytes)
}

/// The [`Rule`] that applies a closure to each lane.
macro_rules! rule {
    (|$($x:ident: $T:ty),+| -> $R:ty $body:block) => {
        Rule {
            uniform: |[$($x),+, ..]| {
                $(let $x: $T = from_bits($x);)+
                to_bits::<$R>($body)
            },
            lanes: |pass| simd::vectorize(
                #[inline(always)]
                move || {
                    let &Pass { chunks, to, from: [$($x),+, ..] } = pass;
                    for chunk in chunks {
                        $(let $x: [$T; CHUNK] = $x.read(chunk);)+
                        let mut results = [<$R>::default(); CHUNK];
                        for lane in 0..CHUNK {
                            $(let $x = $x[lane];)+
                            results[lane] = $body;
                        }
                        to.write(chunk, results);
                    }
                },
            ),
        }
    };
}

/// The rule that tensors have for a primitive.
macro_rules! built_in {
    ($primitive:ident, $T:ty, $dtype:expr) => {
        Rule {
            uniform: |bits| {
                apply_once::<$T>(primitives::rule(Primitive::$primitive, $dtype, $dtype), bits)
            },
            lanes: |pass| {
                apply::<$T>(primitives::rule(Primitive::$primitive, $dtype, $dtype), pass)
            },
        }
    };
}

fn apply_once<T: Pod>(rule: primitives::Rule, operands: [u64; 3]) -> u64 {
    let [a, b, _] = operands.map(from_bits::<T>);
    let mut result = a;
    rule(bytes_of_mut(&mut result), [bytes_of(&a), bytes_of(&b), &[]]);
    to_bits(result)
}

fn apply<T: Pod>(rule: primitives::Rule, pass: &Pass<'_>) {
    simd::vectorize(
        #[inline(always)]
        move || {
            for chunk in pass.chunks {
                let a: [T; CHUNK] = pass.from[0].read(chunk);
                let b: [T; CHUNK] = pass.from[1].read(chunk);
                let mut results = a;
                rule(cast_slice_mut(&mut results), [cast_slice(&a), cast_slice(&b), &[]]);
                pass.to.write(chunk, results);
            }
        },
    );
}

/// Matches an operation against the given arms, and then against those that every number has.
macro_rules! number_rules {
    ($op:expr, $T:ty, $($arms:tt)*) => {
        match $op {
            $($arms)*
            Op::Min => rule!(|a: $T, b: $T| -> $T { a.min(b) }),
            Op::Max => rule!(|a: $T, b: $T| -> $T { a.max(b) }),
            Op::Less => rule!(|a: $T, b: $T| -> u32 { u32::from(a < b) }),
            Op::LessEqual => rule!(|a: $T, b: $T| -> u32 { u32::from(a <= b) }),
            Op::Convert(Kind::I32) => rule!(|a: $T| -> i32 { a as i32 }),
            Op::Convert(Kind::U32) => rule!(|a: $T| -> u32 { a as u32 }),
            Op::Convert(Kind::I64) => rule!(|a: $T| -> i64 { a as i64 }),
            Op::Convert(Kind::U64) => rule!(|a: $T| -> u64 { a as u64 }),
            Op::Convert(Kind::F32) => rule!(|a: $T| -> f32 { a as f32 }),
            Op::Convert(Kind::F64) => rule!(|a: $T| -> f64 { a as f64 }),
            other => unreachable!("no recipe has {other:?} on {}", stringify!($T)),
        }
    };
}

macro_rules! signed_rules {
    ($op:expr, $T:ty, $($arms:tt)*) => {
        number_rules! {
            $op, $T,
            $($arms)*
            Op::Shr => rule!(|a: $T, b: u32| -> $T { a.wrapping_shr(b) }),
        }
    };
}

/// [`Formula::of`] sends signed numbers here too, where their sign makes no difference.
macro_rules! unsigned_rules {
    ($op:expr, $T:ty, $($arms:tt)*) => {
        signed_rules! {
            $op, $T,
            $($arms)*
            Op::Add => rule!(|a: $T, b: $T| -> $T { a.wrapping_add(b) }),
            Op::Sub => rule!(|a: $T, b: $T| -> $T { a.wrapping_sub(b) }),
            Op::Mul => rule!(|a: $T, b: $T| -> $T { a.wrapping_mul(b) }),
            Op::And => rule!(|a: $T, b: $T| -> $T { a & b }),
            Op::Or => rule!(|a: $T, b: $T| -> $T { a | b }),
            Op::Xor => rule!(|a: $T, b: $T| -> $T { a ^ b }),
            Op::Not => rule!(|a: $T| -> $T { !a }),
            Op::Shl => rule!(|a: $T, b: u32| -> $T { a.wrapping_shl(b) }),
            Op::Equal => rule!(|a: $T, b: $T| -> u32 { u32::from(a == b) }),
            Op::NotEqual => rule!(|a: $T, b: $T| -> u32 { u32::from(a != b) }),
            Op::Select => rule!(|a: u32, b: $T, c: $T| -> $T { std::hint::select_unpredictable(a != 0, b, c) }),
            Op::LeadingZeros => rule!(|a: $T| -> $T { a.leading_zeros() as $T }),
            Op::CountOnes => rule!(|a: $T| -> $T { a.count_ones() as $T }),
        }
    };
}

macro_rules! float_rules {
    ($op:expr, $T:ty, $dtype:expr, $ldexp:path, $ilogb:path) => {
        number_rules! {
            $op, $T,
            Op::Add => rule!(|a: $T, b: $T| -> $T { a + b }),
            Op::Sub => rule!(|a: $T, b: $T| -> $T { a - b }),
            Op::Mul => rule!(|a: $T, b: $T| -> $T { a * b }),
            Op::Div => rule!(|a: $T, b: $T| -> $T { a / b }),
            Op::Neg => rule!(|a: $T| -> $T { -a }),
            Op::Equal => rule!(|a: $T, b: $T| -> u32 { u32::from(a == b) }),
            Op::NotEqual => rule!(|a: $T, b: $T| -> u32 { u32::from(a != b) }),
            Op::Float(function) => match function {
                Function::Fabs => rule!(|a: $T| -> $T { a.abs() }),
                Function::Floor => rule!(|a: $T| -> $T { a.floor() }),
                Function::Trunc => rule!(|a: $T| -> $T { a.trunc() }),
                Function::Sqrt => rule!(|a: $T| -> $T { a.sqrt() }),
                Function::Fma => rule!(|a: $T, b: $T, c: $T| -> $T { a.mul_add(b, c) }),
                Function::Ceil => built_in!(Ceil, $T, $dtype),
                Function::Rint => built_in!(Round, $T, $dtype),
                Function::Ldexp => rule!(|a: $T, b: i32| -> $T { $ldexp(a, b) }),
                Function::Ilogb => rule!(|a: $T| -> i32 { $ilogb(a) }),
                other => transcendental(other),
            },
        }
    };
}

/// Kernels have these only in f32.
fn transcendental(function: Function) -> Rule {
    match function {
        Function::Exp => built_in!(Exp, f32, DType::F32),
        Function::Log => built_in!(Log, f32, DType::F32),
        Function::Pow => built_in!(Pow, f32, DType::F32),
        Function::Sin => built_in!(Sin, f32, DType::F32),
        Function::Cos => built_in!(Cos, f32, DType::F32),
        Function::Tanh => built_in!(Tanh, f32, DType::F32),
        Function::Exp2 => rule!(|a: f32| -> f32 { a.exp2() }),
        Function::Log2 => rule!(|a: f32| -> f32 { a.log2() }),
        Function::Tan => rule!(|a: f32| -> f32 { a.tan() }),
        Function::Asin => rule!(|a: f32| -> f32 { a.asin() }),
        Function::Acos => rule!(|a: f32| -> f32 { a.acos() }),
        Function::Atan => rule!(|a: f32| -> f32 { a.atan() }),
        Function::Atan2 => rule!(|a: f32, b: f32| -> f32 { a.atan2(b) }),
        Function::Sinh => rule!(|a: f32| -> f32 { a.sinh() }),
        Function::Cosh => rule!(|a: f32| -> f32 { a.cosh() }),
        Function::Asinh => rule!(|a: f32| -> f32 { a.asinh() }),
        Function::Acosh => rule!(|a: f32| -> f32 { a.acosh() }),
        Function::Atanh => rule!(|a: f32| -> f32 { a.atanh() }),
        other => unreachable!("{other:?} is not transcendental"),
    }
}

/// The low word of a float's whole part, which is below 2^51. `as` would take the lanes one by one.
#[inline(always)]
fn whole_part(value: f64) -> u32 {
    const SHIFT: f64 = (3u64 << 51) as f64;
    (value.trunc() + SHIFT).to_bits() as u32
}

/// No processor divides vectors of integers, and an f64 holds the quotient closely enough.
#[inline(always)]
fn quotient(a: impl Into<f64>, b: impl Into<f64>) -> u32 {
    whole_part(a.into() / b.into())
}

fn plain(op: Op, on: Kind) -> Rule {
    match (op, on) {
        (Op::Convert(Kind::F16), _) => rule!(|a: f32| -> u32 { f16::from_f32(a).to_bits().into() }),
        (_, Kind::F16) => rule!(|a: u32| -> f32 { f16::from_bits(a as u16).to_f32() }),
        (Op::Not, Kind::Bool) => rule!(|a: u32| -> u32 { a ^ 1 }),
        (_, Kind::Bool | Kind::U32) => unsigned_rules! {
            op, u32,
            Op::Div => rule!(|a: u32, b: u32| -> u32 { quotient(a, b) }),
            Op::Rem => rule!(|a: u32, b: u32| -> u32 { a.wrapping_sub(b.wrapping_mul(quotient(a, b))) }),
        },
        (_, Kind::I32) => signed_rules! {
            op, i32,
            Op::Div => rule!(|a: i32, b: i32| -> u32 { quotient(a, b) }),
            Op::Rem => rule!(|a: i32, b: i32| -> i32 { a.wrapping_sub(b.wrapping_mul(quotient(a, b) as i32)) }),
        },
        (_, Kind::U64) => unsigned_rules! {
            op, u64,
            Op::Div => rule!(|a: u64, b: u64| -> u64 { a.checked_div(b).unwrap_or(0) }),
            Op::Rem => rule!(|a: u64, b: u64| -> u64 { a.checked_rem(b).unwrap_or(0) }),
        },
        (_, Kind::I64) => signed_rules! {
            op, i64,
            Op::Div => rule!(|a: i64, b: i64| -> i64 { a.checked_div(b).unwrap_or(0) }),
            Op::Rem => rule!(|a: i64, b: i64| -> i64 { a.checked_rem(b).unwrap_or(0) }),
        },
        (Op::Convert(Kind::I32 | Kind::U32), Kind::F32) => {
            rule!(|a: f32| -> u32 { whole_part(a.into()) })
        }
        (Op::Convert(Kind::I32 | Kind::U32), Kind::F64) => rule!(|a: f64| -> u32 { whole_part(a) }),
        (_, Kind::F32) => float_rules!(op, f32, DType::F32, libm::ldexpf, libm::ilogbf),
        (_, Kind::F64) => float_rules!(op, f64, DType::F64, libm::ldexp, libm::ilogb),
    }
}

macro_rules! fused_float_rules {
    ($fusion:expr, $T:ty) => {
        match ($fusion.inner, $fusion.outer, $fusion.is_right) {
            (Op::Mul, Op::Add | Op::Sub, _) if !simd::has_fma() => return None,
            (Op::Mul, Op::Add, _) => plain(Op::Float(Function::Fma), $fusion.on),
            (Op::Mul, Op::Sub, false) => rule!(|a: $T, b: $T, c: $T| -> $T { a.mul_add(b, -c) }),
            (Op::Mul, Op::Sub, true) => rule!(|a: $T, b: $T, c: $T| -> $T { (-a).mul_add(b, c) }),
            (Op::Mul, Op::Mul, _) => rule!(|a: $T, b: $T, c: $T| -> $T { a * b * c }),
            (Op::Add, Op::Add, _) => rule!(|a: $T, b: $T, c: $T| -> $T { a + b + c }),
            (Op::Sub, Op::Add, _) => rule!(|a: $T, b: $T, c: $T| -> $T { a - b + c }),
            (Op::Add, Op::Mul, _) => rule!(|a: $T, b: $T, c: $T| -> $T { (a + b) * c }),
            (Op::Max, Op::Min, _) => rule!(|a: $T, b: $T, c: $T| -> $T { a.max(b).min(c) }),
            (Op::Float(Function::Sqrt), Op::Div, true) => {
                rule!(|a: $T, _b: $T, c: $T| -> $T { c / a.sqrt() })
            }
            _ => return None,
        }
    };
}

/// `None` unless the two operations have a pass in common.
pub(super) fn fused(fusion: Fusion) -> Option<Rule> {
    Some(match (fusion.on, fusion.inner, fusion.outer) {
        (Kind::F32, ..) => fused_float_rules!(fusion, f32),
        (Kind::F64, ..) => fused_float_rules!(fusion, f64),
        (Kind::U32, Op::Mul, Op::Add) => {
            rule!(|a: u32, b: u32, c: u32| -> u32 { a.wrapping_mul(b).wrapping_add(c) })
        }
        (Kind::U32, Op::Xor, Op::Mul) => {
            rule!(|a: u32, b: u32, c: u32| -> u32 { (a ^ b).wrapping_mul(c) })
        }
        (Kind::U32, Op::Shr, Op::Xor) => {
            rule!(|a: u32, b: u32, c: u32| -> u32 { a.wrapping_shr(b) ^ c })
        }
        (Kind::U32, Op::Shl, Op::Xor) => {
            rule!(|a: u32, b: u32, c: u32| -> u32 { a.wrapping_shl(b) ^ c })
        }
        (Kind::I32, Op::Max, Op::Min) => rule!(|a: i32, b: i32, c: i32| -> i32 { a.max(b).min(c) }),
        _ => return None,
    })
}

pub(super) fn rule(formula: Formula) -> Rule {
    match formula {
        Formula::Plain(op, on) => plain(op, on),
        Formula::Fused(fusion) => fused(fusion).expect("only those with a rule are made"),
        Formula::Offset => rule!(|index: u32, len: u32, stride: u32| -> u32 {
            std::hint::select_unpredictable(index < len, index.wrapping_mul(stride), NOWHERE)
        }),
        Formula::Sum => rule!(|a: u32, b: u32| -> u32 { a.saturating_add(b) }),
        Formula::Pair => {
            rule!(|low: u32, high: u32| -> u64 { u64::from(high) << 32 | u64::from(low) })
        }
    }
}
