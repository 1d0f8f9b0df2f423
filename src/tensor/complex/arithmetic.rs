//! The primitives of complex numbers, and their matrix product.

use std::f64::consts::{LOG2_E, LOG10_E};

use super::functions::{self, holomorphic};
use crate::{DType, Result, Tensor, op::Primitive};

/// Those that compare, and those of integers, have none.
pub(in crate::tensor) fn has_rule(primitive: Primitive) -> bool {
    use Primitive::*;
    matches!(primitive, Neg | Abs | Add | Sub | Mul | Div | Pow | Equal | Select | Cast)
        || matches!(primitive, Sqrt | Exp | Expm1 | Log | Log2 | Log10 | Log1p)
        || matches!(primitive, Sin | Cos | Tan | Tanh | Floor | Ceil | Round)
}

/// The operands have one shape. They or the result are complex.
pub(in crate::tensor) fn apply(primitive: Primitive, operands: &[&Tensor], dtype: DType) -> Tensor {
    use Primitive::*;
    let [a, b, c] = [0, 1, 2].map(|index| operands[index.min(operands.len() - 1)]);
    match primitive {
        Cast if dtype == DType::Bool => a.real().cast(dtype) | a.imag().cast(dtype),
        Cast if !dtype.is_complex() => a.real().cast(dtype),
        Cast if a.dtype().is_complex() => a.by_parts(|part| part.cast(dtype.real())),
        Cast => {
            let real = a.cast(dtype.real());
            Tensor::from_parts(real.clone(), real.zeros_like())
        }
        Neg | Floor | Ceil | Round => a.by_parts(|part| part.map(primitive, part.dtype())),
        Abs => a.real().hypot(a.imag()),
        Equal => a.real().equal(b.real()) & a.imag().equal(b.imag()),
        Select => Tensor::from_parts(a.select(b.real(), c.real()), a.select(b.imag(), c.imag())),
        Add => Tensor::from_parts(a.real() + b.real(), a.imag() + b.imag()),
        Sub => Tensor::from_parts(a.real() - b.real(), a.imag() - b.imag()),
        Mul => {
            let product = multiply(a.untraced_parts(), b.untraced_parts()).traced_from([a, b]);
            product.add_gradient(a, [b], |g, [b]| Ok(g * b.conj()));
            product.add_gradient(b, [a], |g, [a]| Ok(g * a.conj()));
            product
        }
        Div => {
            let quotient = divide(a.untraced_parts(), b.untraced_parts()).traced_from([a, b]);
            quotient.add_gradient(a, [b], |g, [b]| Ok(g / b.conj()));
            quotient.add_gradient(b, [&quotient, b], |g, [y, b]| Ok(-g * (y / b).conj()));
            quotient
        }
        Pow => {
            // 0 has no logarithm, but it has powers.
            let is_zero = a.equal(0) & (b.real().greater(0) | b.equal(0));
            let at_zero = b.equal(1).select(a, b.equal(0).cast(dtype));
            is_zero.select(at_zero, (is_zero.select(1, a).log() * b).exp())
        }
        Sqrt => holomorphic(a, functions::sqrt, |z| 0.5 / z.sqrt()),
        Exp => holomorphic(a, functions::exp, Tensor::exp),
        Expm1 => holomorphic(a, functions::expm1, Tensor::exp),
        Log => holomorphic(a, functions::log, Tensor::reciprocal),
        Log2 => a.log() * LOG2_E,
        Log10 => a.log() * LOG10_E,
        Log1p => holomorphic(a, functions::log1p, |z| (z + 1).reciprocal()),
        Sin => functions::mirrored(a, functions::sinh),
        Cos => functions::cosh(&a.times_i()),
        Tan => functions::mirrored(a, Tensor::tanh),
        Tanh => holomorphic(a, functions::tanh, |z| 1f64 - z.tanh().square()),
        _ => unreachable!("tensors refuse {primitive:?} on complex numbers"),
    }
}

/// A factor that is known to be real takes half the work, and makes no NaN of an infinite part.
fn multiply([a, b]: [Tensor; 2], [c, d]: [Tensor; 2]) -> Tensor {
    match (b.is_known_zero(), d.is_known_zero()) {
        (_, true) => Tensor::from_parts(a * &c, b * c),
        (true, _) => Tensor::from_parts(&a * c, a * d),
        _ => Tensor::from_parts(&a * &c - &b * &d, a * d + b * c),
    }
}

/// By Smith's method, which squares nothing, and so overflows early only for parts near the largest float.
fn divide([a, b]: [Tensor; 2], [c, d]: [Tensor; 2]) -> Tensor {
    if d.is_known_zero() {
        return Tensor::from_parts(a / &c, b / c);
    }
    let is_steep = c.abs().less(d.abs());
    let (large, small) = (is_steep.select(&d, &c), is_steep.select(&c, &d));
    let (first, second) = (is_steep.select(&b, &a), is_steep.select(&a, &b));
    let ratio = &small / large.equal(0).select(1, &large);
    let divisor = large + small * &ratio;
    let imaginary = (&second - &first * &ratio) / &divisor;
    Tensor::from_parts((first + second * ratio) / divisor, is_steep.select(-&imaginary, &imaginary))
}

/// By repeated squaring, which is exact where the parts are small whole numbers.
pub(in crate::tensor) fn whole_power(z: &Tensor, exponent: i32) -> Tensor {
    let Some(bits) = exponent.unsigned_abs().checked_ilog2() else {
        return z.ones_like().flat_in(&[z]);
    };
    let base = if exponent < 0 { z.reciprocal() } else { z.clone() };
    (0..bits).rev().fold(base.clone(), |power, bit| match exponent.unsigned_abs() >> bit & 1 {
        0 => power.square(),
        _ => power.square() * &base,
    })
}

pub(in crate::tensor) fn sign(z: &Tensor) -> Tensor {
    let size = z.abs();
    let is_zero = size.equal(0);
    let divisor = is_zero.select(1, &size);
    z.by_parts(|part| is_zero.select(0, part / &divisor))
}

/// Of matrices that are not empty, as one real product that gives interleaved parts.
pub(in crate::tensor) fn matmul(lhs: &Tensor, rhs: &Tensor) -> Result<Tensor> {
    let interleaved = |z: &Tensor| z.as_reals()?.flatten_axes(-2, -1);
    let paired = |x: Tensor| x.unflatten(-1, &[-1, 2])?.view_as_complex();
    let &[rows, depth] = lhs.shape().last_chunk().expect("it is a matrix");
    // Either the right operand or the result is doubled on the way, whichever is smaller.
    if rows >= depth {
        let doubled = Tensor::stack(&[rhs.clone(), rhs.times_i()], -2)?.flatten_axes(-3, -2)?;
        return paired(interleaved(lhs)?.matmul(&interleaved(&doubled)?)?);
    }
    let parts = Tensor::concatenate(&[lhs.real(), lhs.imag()], -2)?;
    let both = paired(parts.matmul(&interleaved(rhs)?)?)?;
    Ok(both.slice(-2, ..rows)? + both.slice(-2, rows..)?.times_i())
}
