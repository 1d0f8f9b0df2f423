//! The elementary functions of `x + iy`. The inverse ones follow Kahan's "Branch cuts for complex elementary
//! functions", so on a cut the sign of a zero chooses the side. Infinities and NaNs give the values of C's annex G.

use std::f64::consts::FRAC_PI_2;

use crate::Tensor;

/// Past this, `tanh` is 1 even in f64. The squares of its formula still fit in f32.
const FLAT_TANH: f64 = 20.0;

type Parts = [Tensor; 2];

/// A function of the parts, with the gradient that its derivative gives.
pub(super) fn holomorphic(
    z: &Tensor,
    function: fn(&Tensor, &Tensor) -> Parts,
    derivative: fn(&Tensor) -> Tensor,
) -> Tensor {
    let [x, y] = z.untraced_parts();
    let [real, imaginary] = function(&x, &y);
    Tensor::from_parts(real, imaginary)
        .with_gradient(z, [z], move |g, [z]| Ok(g * derivative(z).conj()))
}

/// With the parts exchanged before and after, which makes `sin` of `sinh`, and so on.
pub(super) fn mirrored(z: &Tensor, function: fn(&Tensor) -> Tensor) -> Tensor {
    let exchanged = |z: &Tensor| Tensor::from_parts(z.imag(), z.real());
    exchanged(&function(&exchanged(z)))
}

/// A product in which zero beats infinity, so that a real argument has a real result.
fn times(large: Tensor, factor: Tensor) -> Tensor {
    factor.equal(0).select(factor.ones_like().copysign(&large), large) * factor
}

/// The parts of `special` where the condition holds.
fn unless(usual: Parts, condition: &Tensor, special: Parts) -> Parts {
    [0, 1].map(|part| condition.select(&special[part], &usual[part]))
}

fn with_sign(size: f64, sign: &Tensor) -> Tensor {
    (sign.ones_like() * size).copysign(sign)
}

pub(super) fn exp(x: &Tensor, y: &Tensor) -> Parts {
    let size = x.exp();
    let real = (x.isinf() & !y.isfinite()).select(&size, &size * y.cos());
    [real, imaginary_exp(x, y, size)]
}

pub(super) fn expm1(x: &Tensor, y: &Tensor) -> Parts {
    // Adding 0 drops the sign of a zero.
    let size = x.expm1() + 0;
    let real = &size * y.cos() - (y * 0.5).sin().square() * 2;
    [(x.isinf() & !y.isfinite()).select(size, real), imaginary_exp(x, y, x.exp())]
}

fn imaginary_exp(x: &Tensor, y: &Tensor, size: Tensor) -> Tensor {
    (x.equal(f64::NEG_INFINITY) & !y.isfinite()).select(0, times(size, y.sin()))
}

pub(super) fn log(x: &Tensor, y: &Tensor) -> Parts {
    [x.hypot(y).log(), y.atan2(x)]
}

pub(super) fn log1p(x: &Tensor, y: &Tensor) -> Parts {
    let [far, angle] = log(&(x + 1), y);
    let near = ((x + 2) * x + y * y).log1p() * 0.5;
    [x.abs().maximum(y.abs()).less(0.5).select(near, far), angle]
}

pub(super) fn sqrt(x: &Tensor, y: &Tensor) -> Parts {
    let larger = (x.abs() * 0.5 + (x * 0.5).hypot(y * 0.5)).sqrt();
    let smaller = y.abs() * 0.5 / larger.equal(0).select(1, &larger);
    let is_infinite = y.isinf();
    let [larger, smaller] = [larger, smaller].map(|size| is_infinite.select(f64::INFINITY, size));
    let is_left = x.less(0);
    [is_left.select(&smaller, &larger), is_left.select(larger, smaller).copysign(y)]
}

pub(super) fn tanh(x: &Tensor, y: &Tensor) -> Parts {
    let (sinh, tan) = (x.clamp(-FLAT_TANH, FLAT_TANH).sinh(), y.tan());
    let scaled = (tan.square() + 1) * &sinh;
    let divisor = &scaled * &sinh + 1;
    let real = x.equal(0).select(x, scaled * (sinh.square() + 1).sqrt() / &divisor);
    let imaginary = y.equal(0).select(y, tan / divisor);
    unless([real, imaginary], &x.isinf(), [with_sign(1.0, x), with_sign(0.0, y)])
}

pub(in crate::tensor) fn sinh(z: &Tensor) -> Tensor {
    let function = |x: &Tensor, y: &Tensor| {
        let is_limit = (x.equal(0) | x.isinf()) & !y.isfinite();
        [is_limit.select(x, x.sinh() * y.cos()), times(x.cosh(), y.sin())]
    };
    holomorphic(z, function, cosh)
}

pub(in crate::tensor) fn cosh(z: &Tensor) -> Tensor {
    let function = |x: &Tensor, y: &Tensor| {
        let has_no_angle = !y.isfinite();
        let real = (x.isinf() & &has_no_angle).select(f64::INFINITY, x.cosh() * y.cos());
        [real, (x.equal(0) & has_no_angle).select(0, times(x.sinh(), y.sin()))]
    };
    holomorphic(z, function, sinh)
}

pub(in crate::tensor) fn asin(z: &Tensor) -> Tensor {
    let function = |x: &Tensor, y: &Tensor| {
        let ([a, b], [c, d]) = (sqrt(&(1f64 - x), &-y), sqrt(&(x + 1), y));
        let usual = [x.equal(0).select(x, x.atan2(&a * &c - &b * &d)), (a * d - b * c).asinh()];
        unless(usual, &(x.isinf() | y.isinf()), [x.atan2(y.abs()), with_sign(f64::INFINITY, y)])
    };
    holomorphic(z, function, asin_derivative)
}

pub(in crate::tensor) fn acos(z: &Tensor) -> Tensor {
    let function = |x: &Tensor, y: &Tensor| {
        let ([a, b], [c, d]) = (sqrt(&(1f64 - x), &-y), sqrt(&(x + 1), y));
        let usual = [x.equal(0).select(FRAC_PI_2, a.atan2(&c) * 2), (b * c - a * d).asinh()];
        unless(usual, &(x.isinf() | y.isinf()), [y.abs().atan2(x), -with_sign(f64::INFINITY, y)])
    };
    holomorphic(z, function, |z| -asin_derivative(z))
}

fn asin_derivative(z: &Tensor) -> Tensor {
    ((1f64 - z).sqrt() * (z + 1).sqrt()).reciprocal()
}

pub(in crate::tensor) fn acosh(z: &Tensor) -> Tensor {
    let function = |x: &Tensor, y: &Tensor| {
        let ([a, b], [c, d]) = (sqrt(&(x - 1), y), sqrt(&(x + 1), y));
        let usual =
            [(a * &c + &b * d).asinh(), x.equal(0).select(with_sign(FRAC_PI_2, y), b.atan2(c) * 2)];
        unless(usual, &(x.isinf() | y.isinf()), [x.ones_like() * f64::INFINITY, y.atan2(x)])
    };
    holomorphic(z, function, |z| ((z - 1).sqrt() * (z + 1).sqrt()).reciprocal())
}

pub(in crate::tensor) fn atanh(z: &Tensor) -> Tensor {
    let function = |x: &Tensor, y: &Tensor| {
        let ([a, b], [c, d]) = (log1p(x, y), log1p(&-x, &-y));
        let usual = [x.equal(0).select(x, (a - c) * 0.5), (b - d) * 0.5];
        let far = [with_sign(0.0, x), y.isnan().select(y, with_sign(FRAC_PI_2, y))];
        unless(usual, &(x.isinf() | y.isinf()), far)
    };
    holomorphic(z, function, |z| ((1f64 - z) * (z + 1)).reciprocal())
}

pub(in crate::tensor) fn asinh(z: &Tensor) -> Tensor {
    mirrored(z, asin)
}

pub(in crate::tensor) fn atan(z: &Tensor) -> Tensor {
    mirrored(z, atanh)
}
