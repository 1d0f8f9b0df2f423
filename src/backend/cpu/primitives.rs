//! The CPU's rule for each primitive, over a block of wide values.

use bytemuck::{Pod, cast_slice};
use ndarray::NdFloat;

use super::{
    math, math64,
    simd::{self, map_lanes},
};
use crate::{DType, op::Primitive};

/// Fills the output from up to three operands with as many values. Unused ones are empty.
pub(super) type Rule = fn(&mut [u8], [&[u8]; 3]);

/// The [`Rule`] that applies a closure to each lane.
macro_rules! lanes {
    (|$($x:ident: $T:ty),+| -> $R:ty $body:block) => {
        |out, [$($x),+, ..]| $crate::backend::cpu::simd::map_lanes!(out, |$($x: $T),+| -> $R $body)
    };
}

pub(super) const COPY: Rule = |out, [a, ..]| out.copy_from_slice(a);

/// Rounds twice, as the two primitives do.
pub(super) const MULTIPLY_THEN_ADD: Rule = lanes!(|a: f32, b: f32, c: f32| -> f32 { a * b + c });

/// `from` is the dtype of the last operand, and `to` that of the result.
pub(super) fn rule(primitive: Primitive, from: DType, to: DType) -> Rule {
    match primitive {
        Primitive::Cast => cast(from, to),
        Primitive::Select => match super::convert::wide_size(to) {
            1 => lanes!(|a: u8, b: u8, c: u8| -> u8 { if a != 0 { b } else { c } }),
            4 => lanes!(|a: u8, b: u32, c: u32| -> u32 { if a != 0 { b } else { c } }),
            _ => lanes!(|a: u8, b: u64, c: u64| -> u64 { if a != 0 { b } else { c } }),
        },
        Primitive::Rank => rank(from.wide()),
        Primitive::Position => lanes!(|a: u32, b: i64| -> u32 {
            let from_start = b.wrapping_add(if b < 0 { a.into() } else { 0 });
            if (from_start as u64) < a.into() { from_start as u32 } else { u32::MAX }
        }),
        Primitive::RandomLow => {
            lanes!(|a: u32, b: u32, c: u32| -> u32 { math::threefry(a, b, c)[0] })
        }
        Primitive::RandomHigh => {
            lanes!(|a: u32, b: u32, c: u32| -> u32 { math::threefry(a, b, c)[1] })
        }
        _ if from == DType::Bool => logical(primitive),
        _ => match from.wide() {
            DType::F32 if simd::has_fma() => single::<true>(primitive),
            DType::F32 => single::<false>(primitive),
            DType::F64 if simd::has_fma() => double_with_fma(primitive),
            DType::F64 => double(primitive),
            DType::I32 => signed(primitive),
            DType::I64 => long(primitive),
            DType::U64 => unsigned_long(primitive),
            _ => unsigned(primitive),
        },
    }
}

/// The dtype that a rule's wide results must then be rounded to, if any.
pub(super) fn rounding(primitive: Primitive, to: DType) -> Option<DType> {
    (to.is_narrow() && primitive != Primitive::Select).then_some(to)
}

/// Defines the rules for one type: those given, and the comparisons.
macro_rules! rules {
    ($name:ident: $T:ty, |$a:ident, $b:ident|, unary { $($unary:ident => $one:expr,)* } binary { $($binary:ident => $two:expr,)* }) => {
        fn $name(primitive: Primitive) -> Rule {
            match primitive {
                $(Primitive::$unary => lanes!(|$a: $T| -> $T { $one }),)*
                $(Primitive::$binary => lanes!(|$a: $T, $b: $T| -> $T { $two }),)*
                Primitive::Equal => lanes!(|$a: $T, $b: $T| -> u8 { u8::from($a == $b) }),
                Primitive::Less => lanes!(|$a: $T, $b: $T| -> u8 { u8::from($a < $b) }),
                Primitive::LessEqual => lanes!(|$a: $T, $b: $T| -> u8 { u8::from($a <= $b) }),
                _ => unreachable!("tensors refuse {primitive:?} on {}", stringify!($T)),
            }
        }
    };
}

macro_rules! float_rules {
    ($name:ident: $T:ty, |$a:ident, $b:ident|, unary { $($unary:tt)* } binary { $($binary:tt)* }) => {
        rules! {
            $name: $T, |$a, $b|,
            unary {
                Neg => -$a,
                Abs => $a.abs(),
                Sqrt => $a.sqrt(),
                Floor => $a.floor(),
                Ceil => $a.ceil(),
                Round => $a.round_ties_even(),
                $($unary)*
            }
            binary {
                Add => $a + $b,
                Sub => $a - $b,
                Mul => $a * $b,
                Div => $a / $b,
                Fmod => $a % $b,
                Copysign => $a.copysign($b),
                Minimum => if $a < $b || $a.is_nan() { $a } else { $b },
                Maximum => if $a > $b || $a.is_nan() { $a } else { $b },
                $($binary)*
            }
        }
    };
}

macro_rules! integer_rules {
    ($name:ident: $T:ty, $floor_divide:expr) => {
        rules! {
            $name: $T, |a, b|,
            unary {
                Neg => a.wrapping_neg(),
                Abs => a.abs_diff(0) as $T,
            }
            binary {
                Add => a.wrapping_add(b),
                Sub => a.wrapping_sub(b),
                Mul => a.wrapping_mul(b),
                Minimum => a.min(b),
                Maximum => a.max(b),
                FloorDivide => if b == 0 { 0 } else { $floor_divide(a, b) },
                Pow => math::wrapping_pow(a as i64, b.into()) as $T,
                BitwiseAnd => a & b,
                BitwiseOr => a | b,
                BitwiseXor => a ^ b,
                LeftShift => if (0..<$T>::BITS as $T).contains(&b) { a << b } else { 0 },
                RightShift => if (0..<$T>::BITS as $T).contains(&b) { a >> b } else { a >> (<$T>::BITS - 1) >> 1 },
            }
        }
    };
}

rules! {
    logical: u8, |a, b|,
    unary {}
    binary {
        Minimum => a & b,
        Maximum => a | b,
        BitwiseAnd => a & b,
        BitwiseOr => a | b,
        BitwiseXor => a ^ b,
    }
}

float_rules!(single_arithmetic: f32, |a, b|, unary {} binary {});

float_rules! {
    double: f64, |a, b|,
    unary {
        Exp => a.exp(),
        Log => a.ln(),
        Log2 => a.log2(),
        Log10 => a.log10(),
        Sin => a.sin(),
        Cos => a.cos(),
        Tanh => a.tanh(),
        Tan => a.tan(),
        Log1p => a.ln_1p(),
        Expm1 => a.exp_m1(),
        Erf => libm::erf(a),
    }
    binary {
        Pow => a.powf(b),
        Atan2 => a.atan2(b),
    }
}

integer_rules!(signed: i32, |a: i32, b: i32| math::floor_divide(a.into(), b.into()) as i32);
integer_rules!(unsigned: u32, |a: u32, b: u32| math::floor_divide(a.into(), b.into()));
integer_rules!(unsigned_long: u64, |a: u64, b: u64| a / b);
integer_rules!(long: i64, |a: i64, b: i64| a.wrapping_div(b) - i64::from((a ^ b) < 0 && a.wrapping_rem(b) != 0));

fn single<const FUSED: bool>(primitive: Primitive) -> Rule {
    match primitive {
        Primitive::Exp => lanes!(|a: f32| -> f32 { math::exp::<FUSED>(a) }),
        Primitive::Log => lanes!(|a: f32| -> f32 { math::log::<FUSED>(a) }),
        Primitive::Log2 => lanes!(|a: f32| -> f32 { math::log2::<FUSED>(a) }),
        Primitive::Log10 => lanes!(|a: f32| -> f32 { math::log10::<FUSED>(a) }),
        Primitive::Sin => |out, [a, ..]| {
            map_lanes!(out, |a: f32| -> f32 { math::sin::<FUSED>(a) });
            redo_large_angles(out, a, math::MAX_FAST_ANGLE, f32::sin);
        },
        Primitive::Cos => |out, [a, ..]| {
            map_lanes!(out, |a: f32| -> f32 { math::cos::<FUSED>(a) });
            redo_large_angles(out, a, math::MAX_FAST_ANGLE, f32::cos);
        },
        Primitive::Tan => |out, [a, ..]| {
            map_lanes!(out, |a: f32| -> f32 { math::sin::<FUSED>(a) / math::cos::<FUSED>(a) });
            redo_large_angles(out, a, math::MAX_FAST_TANGENT, f32::tan);
        },
        Primitive::Log1p => lanes!(|a: f32| -> f32 { math::log1p::<FUSED>(a) }),
        Primitive::Expm1 => lanes!(|a: f32| -> f32 { math::expm1::<FUSED>(a) }),
        Primitive::Atan2 => lanes!(|a: f32, b: f32| -> f32 { math::atan2::<FUSED>(a, b) }),
        Primitive::Tanh => lanes!(|a: f32| -> f32 { math::tanh::<FUSED>(a) }),
        Primitive::Erf => lanes!(|a: f32| -> f32 { math::erf::<FUSED>(a) }),
        Primitive::Pow => lanes!(|a: f32, b: f32| -> f32 { math::pow::<FUSED>(a, b) }),
        _ => single_arithmetic(primitive),
    }
}

fn double_with_fma(primitive: Primitive) -> Rule {
    match primitive {
        Primitive::Exp => lanes!(|a: f64| -> f64 { math64::exp(a) }),
        Primitive::Expm1 => lanes!(|a: f64| -> f64 { math64::expm1(a) }),
        Primitive::Log => lanes!(|a: f64| -> f64 { math64::log(a) }),
        Primitive::Log1p => lanes!(|a: f64| -> f64 { math64::log1p(a) }),
        Primitive::Tanh => lanes!(|a: f64| -> f64 { math64::tanh(a) }),
        Primitive::Sin => |out, [a, ..]| {
            map_lanes!(out, |a: f64| -> f64 { math64::sin_cos(a)[0] });
            redo_large_angles(out, a, math64::MAX_FAST_ANGLE, f64::sin);
        },
        Primitive::Cos => |out, [a, ..]| {
            map_lanes!(out, |a: f64| -> f64 { math64::sin_cos(a)[1] });
            redo_large_angles(out, a, math64::MAX_FAST_ANGLE, f64::cos);
        },
        Primitive::Tan => |out, [a, ..]| {
            map_lanes!(out, |a: f64| -> f64 {
                let [sine, cosine] = math64::sin_cos(a);
                sine / cosine
            });
            redo_large_angles(out, a, math64::MAX_FAST_ANGLE, f64::tan);
        },
        _ => double(primitive),
    }
}

fn redo_large_angles<T: NdFloat + Pod>(out: &mut [u8], angles: &[u8], most: T, exact: fn(T) -> T) {
    let angles: &[T] = cast_slice(angles);
    let is_large = |angle: T| angle.abs() > most;
    if simd::vectorize(
        #[inline(always)]
        || angles.iter().fold(false, |any, &angle| any | is_large(angle)),
    ) {
        let results = bytemuck::cast_slice_mut::<u8, T>(out).iter_mut().zip(angles);
        results
            .filter(|&(_, &angle)| is_large(angle))
            .for_each(|(out, &angle)| *out = exact(angle));
    }
}

fn rank(from: DType) -> Rule {
    #[inline(always)]
    fn key(order: i32, position: u32) -> i64 {
        i64::from(order) << 32 | i64::from(position)
    }
    match from {
        DType::F32 => lanes!(|a: u32, b: f32| -> i64 {
            let size = b.abs().to_bits() as i32;
            key(
                if b.is_nan() {
                    i32::MIN
                } else if b < 0.0 {
                    -size
                } else {
                    size
                },
                a,
            )
        }),
        DType::I32 => lanes!(|a: u32, b: i32| -> i64 { key(b, a) }),
        _ => lanes!(|a: u32, b: i32| -> i64 { key(b ^ i32::MIN, a) }),
    }
}

/// Rust's `as` is the rule: floats saturate into integers, NaN gives 0, and integers wrap.
fn cast(from: DType, to: DType) -> Rule {
    macro_rules! from {
        ($T:ty) => {
            match to {
                DType::F32 | DType::F16 | DType::BF16 => {
                    lanes!(|a: $T| -> f32 { a as f32 })
                }
                DType::F64 => lanes!(|a: $T| -> f64 { a as f64 }),
                DType::I32 => lanes!(|a: $T| -> i32 { a as i32 }),
                DType::U32 => lanes!(|a: $T| -> u32 { a as u32 }),
                DType::I64 => lanes!(|a: $T| -> i64 { a as i64 }),
                DType::U64 => lanes!(|a: $T| -> u64 { a as u64 }),
                DType::U8 => lanes!(|a: $T| -> u32 { u32::from(a as u8) }),
                DType::U16 => lanes!(|a: $T| -> u32 { u32::from(a as u16) }),
                DType::I8 => lanes!(|a: $T| -> i32 { i32::from(a as i8) }),
                DType::I16 => lanes!(|a: $T| -> i32 { i32::from(a as i16) }),
                DType::C64 | DType::C128 => unreachable!("tensors take complex numbers apart"),
                DType::Bool => lanes!(|a: $T| -> u8 { u8::from(a != <$T>::default()) }),
            }
        };
    }
    match from.wide() {
        _ if from == DType::Bool => from!(u8),
        DType::F32 => from!(f32),
        DType::F64 => from!(f64),
        DType::I32 => from!(i32),
        DType::I64 => from!(i64),
        DType::U64 => from!(u64),
        _ => from!(u32),
    }
}
