//! Inverse and hyperbolic functions, and others whose plain formula would overflow or cancel.

use std::f64::consts::{E, LN_2};

use super::{Operand, Tensor, complex, elementwise::methods, operand::or_panic};
use crate::{DType, Result};

/// From here on, 1 is nothing beside `exp(x - 1)`, even in f64.
const LARGE_EXPONENT: f64 = 40.0;
/// From here on, 1 is nothing beside `x`. Its square still fits in f32.
const LARGE_ARGUMENT: f64 = 1e17;

methods! {
    /// The inverse sine, in radians.
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// assert!(Tensor::from_vec(vec![0.5f32], &[1], &device)?.asin().allclose(0.5236, 1e-4, 0.0)?);
    /// # Ok::<(), Error>(())
    /// ```
    fn asin / try_asin(x) {
        x.extended("asin", complex::asin, |x| x.atan2(one_minus_square(x).sqrt()), |x| one_minus_square(x).rsqrt())
    }
    /// The inverse cosine, in radians.
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// assert!(Tensor::from_vec(vec![0.5f32], &[1], &device)?.acos().allclose(1.0472, 1e-4, 0.0)?);
    /// # Ok::<(), Error>(())
    /// ```
    fn acos / try_acos(x) {
        x.extended("acos", complex::acos, |x| one_minus_square(x).sqrt().atan2(x), |x| -one_minus_square(x).rsqrt())
    }
    /// The inverse tangent, in radians.
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// assert!(Tensor::from_vec(vec![2f32], &[1], &device)?.atan().allclose(1.1071, 1e-4, 0.0)?);
    /// # Ok::<(), Error>(())
    /// ```
    fn atan / try_atan(x) { x.extended("atan", complex::atan, |x| x.atan2(1), |x| 1f64 / (x * x + 1)) }
    /// The hyperbolic sine.
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// assert!(Tensor::from_vec(vec![1f32], &[1], &device)?.sinh().allclose(1.1752, 1e-4, 0.0)?);
    /// # Ok::<(), Error>(())
    /// ```
    fn sinh / try_sinh(x) {
        let sinh = |x: &Self| {
            hyperbolic(x, Self::expm1, |grown| (grown + grown / (grown + 1)) * 0.5).copysign(x)
        };
        x.extended("sinh", complex::sinh, sinh, Self::cosh)
    }
    /// The hyperbolic cosine.
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// assert!(Tensor::from_vec(vec![1f32], &[1], &device)?.cosh().allclose(1.5431, 1e-4, 0.0)?);
    /// # Ok::<(), Error>(())
    /// ```
    fn cosh / try_cosh(x) {
        x.extended("cosh", complex::cosh, |x| hyperbolic(x, Self::exp, |grown| (grown + 1f64 / grown) * 0.5), Self::sinh)
    }
    /// The inverse hyperbolic sine.
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// assert!(Tensor::from_vec(vec![1f32], &[1], &device)?.asinh().allclose(0.8814, 1e-4, 0.0)?);
    /// # Ok::<(), Error>(())
    /// ```
    fn asinh / try_asinh(x) {
        let asinh = |x: &Self| {
            let (size, square) = (x.abs(), x * x);
            inverse_hyperbolic(&size, &size + &square / ((&square + 1).sqrt() + 1)).copysign(x)
        };
        x.extended("asinh", complex::asinh, asinh, |x| 1f64 / x.hypot(1))
    }
    /// The inverse hyperbolic cosine.
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// assert!(Tensor::from_vec(vec![2f32], &[1], &device)?.acosh().allclose(1.317, 1e-4, 0.0)?);
    /// # Ok::<(), Error>(())
    /// ```
    fn acosh / try_acosh(x) {
        let root = |x: &Self| (x - 1).sqrt() * (x + 1).sqrt();
        // With fast maths, the root of a negative number need not be NaN.
        let acosh = |x: &Self| x.less(1).select(f64::NAN, inverse_hyperbolic(x, x - 1 + root(x)));
        x.extended("acosh", complex::acosh, acosh, move |x| 1f64 / root(x))
    }
    /// The inverse hyperbolic tangent.
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// assert!(Tensor::from_vec(vec![0.5f32], &[1], &device)?.atanh().allclose(0.5493, 1e-4, 0.0)?);
    /// # Ok::<(), Error>(())
    /// ```
    fn atanh / try_atanh(x) {
        let atanh = |x: &Self| ((x.abs() * 2 / (1f64 - x.abs())).log1p() * 0.5).copysign(x);
        x.extended("atanh", complex::atanh, atanh, |x| 1f64 / one_minus_square(x))
    }
    /// `sqrt(x * x + other * other)`, without overflow or underflow.
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// assert!(Tensor::from_vec(vec![3e30f32], &[1], &device)?.hypot(4e30).allclose(5e30, 1e-4, 0.0)?);
    /// # Ok::<(), Error>(())
    /// ```
    fn hypot / try_hypot(x, other) {
        x.symmetric("hypot", other, hypot, |a, b| {
            let length = a.hypot(b);
            a / length.equal(0).select(1, &length)
        })
    }
    /// `log(exp(x) + exp(other))`, without overflow.
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// assert!(Tensor::from_vec(vec![-1000f32], &[1], &device)?.logaddexp(-1000).allclose(-999.307, 1e-4, 0.0)?);
    /// # Ok::<(), Error>(())
    /// ```
    fn logaddexp / try_logaddexp(x, other) {
        let gap = |a: &Self, b: &Self| (a.isinf() & a.equal(b)).select(0, a - b);
        let logaddexp = |a: &Self, b: &Self| a.maximum(b) + (-gap(a, b).abs()).exp().log1p();
        x.symmetric("logaddexp", other, logaddexp, move |a, b| gap(a, b).sigmoid())
    }
}

impl Tensor {
    /// As [`Self::with_slope`], for a function that extends to complex numbers.
    fn extended(
        &self,
        op: &'static str,
        extension: fn(&Self) -> Self,
        function: impl FnOnce(&Self) -> Self,
        slope: impl Fn(&Self) -> Self + Send + Sync + 'static,
    ) -> Result<Self> {
        if self.dtype().is_complex() {
            Ok(extension(self))
        } else {
            self.with_slope(op, function, slope)
        }
    }

    /// As [`Self::with_slope`], for two arguments whose order does not matter. `slope` is that in the first.
    fn symmetric(
        &self,
        op: &'static str,
        other: impl Operand,
        function: impl FnOnce(&Self, &Self) -> Self,
        slope: impl Fn(&Self, &Self) -> Self + Copy + Send + Sync + 'static,
    ) -> Result<Self> {
        self.check_float(op)?;
        let other = self.term(op, other)?;
        let shape = Self::common_shape(op, [self.shape(), other.shape()])?;
        let (a, b) = (&self.broadcast_to(&shape)?, &other.broadcast_to(&shape)?);
        let result = function(&a.detach().widened(), &b.detach().widened());
        let result = result.cast(self.dtype()).traced_from([a, b]);
        for (own, other) in [(a, b), (b, a)] {
            result.add_gradient(own, [own, other], move |g, [own, other]| {
                Ok(slope(&own.widened(), &other.widened()) * g.widened())
            });
        }
        Ok(result)
    }
}

fn one_minus_square(x: &Tensor) -> Tensor {
    (1f64 - x) * (x + 1)
}

/// `near_zero(grow(|x|))`, or else `exp(|x|) / 2`, which may be finite where `exp(|x|)` is not.
fn hyperbolic(
    x: &Tensor,
    grow: fn(&Tensor) -> Tensor,
    near_zero: impl FnOnce(&Tensor) -> Tensor,
) -> Tensor {
    let size = x.abs();
    let is_large = size.greater(LARGE_EXPONENT);
    let grown = grow(&is_large.select(&size - 1, &size));
    is_large.select(&grown * (E / 2.0), near_zero(&grown))
}

/// `log1p(near_zero)`, or `log(2x)` for a large `x`.
fn inverse_hyperbolic(x: &Tensor, near_zero: Tensor) -> Tensor {
    let is_large = x.greater(LARGE_ARGUMENT);
    let logarithm = is_large.select(x, near_zero).log1p();
    is_large.select(&logarithm + LN_2, &logarithm)
}

/// Extreme operands are scaled by a power of two, which loses nothing.
fn hypot(a: &Tensor, b: &Tensor) -> Tensor {
    let (limit, factor) = if a.dtype() == DType::F64 { (500, 600) } else { (50, 90) };
    let (limit, factor) = (2f64.powi(limit), 2f64.powi(factor));
    let size = a.abs().maximum(b.abs());
    let unless_large = size.less(1.0 / limit).select(factor, size.ones_like());
    let scale = size.greater(limit).select(1.0 / factor, unless_large);
    let length = ((a * &scale).square() + (b * &scale).square()).sqrt() / scale;
    (a.isinf() | b.isinf()).select(f64::INFINITY, length)
}
