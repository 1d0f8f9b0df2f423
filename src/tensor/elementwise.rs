//! Elementwise methods. Each is recorded, and fused with its neighbours.

use std::f64::consts::{FRAC_1_SQRT_2, PI};

use super::{
    Operand, Tensor, complex,
    operand::{Value, or_panic},
};
use crate::{DType, Error, Result, dtype::Scalar, op::Primitive};

/// Defines each method, and its twin that returns the error.
macro_rules! methods {
    ($($(#[$doc:meta])* fn $name:ident / $try_name:ident($x:ident $(, $operand:ident)*) $body:block)*) => {
        impl Tensor {$(
            $(#[$doc])*
            #[must_use]
            #[track_caller]
            pub fn $name(&self $(, $operand: impl Operand)*) -> Self {
                or_panic(self.$try_name($($operand),*))
            }

            #[doc = concat!("As [`", stringify!($name), "`](Self::", stringify!($name), "), but returns the error.")]
            pub fn $try_name(&self $(, $operand: impl Operand)*) -> Result<Self> {
                let $x = self;
                $body
            }
        )*}
    };
}
pub(super) use methods;

methods! {
    /// The magnitude, which is real for complex numbers too.
    fn abs / try_abs(x) { x.check_number("abs").map(|()| x.map(Primitive::Abs, x.dtype().real())) }
    /// The square root.
    fn sqrt / try_sqrt(x) { x.function(Primitive::Sqrt) }
    /// `e` to the power of each element.
    fn exp / try_exp(x) { x.function(Primitive::Exp) }
    /// The natural logarithm.
    fn log / try_log(x) { x.function(Primitive::Log) }
    /// The logarithm to base 2.
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// assert_eq!(Tensor::from_vec(vec![0.25f32, 1024.], &[2], &device)?.log2().to_vec::<f32>()?, [-2., 10.]);
    /// # Ok::<(), Error>(())
    /// ```
    fn log2 / try_log2(x) { x.function(Primitive::Log2) }
    /// The logarithm to base 10.
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// assert_eq!(Tensor::from_vec(vec![1f32, 1000.], &[2], &device)?.log10().to_vec::<f32>()?, [0., 3.]);
    /// # Ok::<(), Error>(())
    /// ```
    fn log10 / try_log10(x) { x.function(Primitive::Log10) }
    /// The sine, of radians.
    fn sin / try_sin(x) { x.function(Primitive::Sin) }
    /// The cosine, of radians.
    fn cos / try_cos(x) { x.function(Primitive::Cos) }
    /// The hyperbolic tangent.
    fn tanh / try_tanh(x) { x.function(Primitive::Tanh) }
    /// The tangent, of radians.
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// assert_eq!(Tensor::from_vec(vec![1.5f32], &[1], &device)?.tan().round().to_vec::<f32>()?, [14.]);
    /// # Ok::<(), Error>(())
    /// ```
    fn tan / try_tan(x) { x.function(Primitive::Tan) }
    /// The angle in radians of the point `(x, y)`, where this tensor is `y`.
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// assert_eq!(Tensor::from_vec(vec![1f32, -1.], &[2], &device)?.atan2(-1).round().to_vec::<f32>()?, [2., -2.]);
    /// # Ok::<(), Error>(())
    /// ```
    fn atan2 / try_atan2(y, x) { y.check_float("atan2").and_then(|()| y.combine(Primitive::Atan2, x)) }
    /// `log(1 + x)`, which stays exact near 0.
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// assert_eq!(Tensor::from_vec(vec![1e-20f32], &[1], &device)?.log1p().to_vec::<f32>()?, [1e-20]);
    /// # Ok::<(), Error>(())
    /// ```
    fn log1p / try_log1p(x) { x.function(Primitive::Log1p) }
    /// `exp(x) - 1`, which stays exact near 0.
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// assert_eq!(Tensor::from_vec(vec![1e-20f32], &[1], &device)?.expm1().to_vec::<f32>()?, [1e-20]);
    /// # Ok::<(), Error>(())
    /// ```
    fn expm1 / try_expm1(x) { x.function(Primitive::Expm1) }
    /// `1 / sqrt(x)`.
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// assert_eq!(Tensor::from_vec(vec![0.01f32], &[1], &device)?.rsqrt().round().to_vec::<f32>()?, [10.]);
    /// # Ok::<(), Error>(())
    /// ```
    fn rsqrt / try_rsqrt(x) { x.analytic("rsqrt", |x| 1f64 / x.sqrt()) }
    /// `1 / x`.
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// assert_eq!(Tensor::from_vec(vec![4f32], &[1], &device)?.reciprocal().to_vec::<f32>()?, [0.25]);
    /// # Ok::<(), Error>(())
    /// ```
    fn reciprocal / try_reciprocal(x) { x.analytic("reciprocal", |x| 1f64 / x) }
    /// `x * x`.
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// assert_eq!(Tensor::from_vec(vec![-3], &[1], &device)?.square().to_vec::<i32>()?, [9]);
    /// # Ok::<(), Error>(())
    /// ```
    fn square / try_square(x) { x.check_number("square").map(|()| x * x) }
    /// The magnitude of `x` with the sign of `other`. Zeros have signs too.
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// assert_eq!(Tensor::from_vec(vec![1f32, -2.], &[2], &device)?.copysign(-0.0).to_vec::<f32>()?, [-1., -2.]);
    /// # Ok::<(), Error>(())
    /// ```
    fn copysign / try_copysign(x, other) { x.check_float("copysign").and_then(|()| x.combine(Primitive::Copysign, other)) }
    /// Whether the sign bit of each float is set.
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// assert_eq!(Tensor::from_vec(vec![-0f32, 0., -2.], &[3], &device)?.signbit().to_vec::<bool>()?, [true, false, true]);
    /// # Ok::<(), Error>(())
    /// ```
    fn signbit / try_signbit(x) { x.check_float("signbit").map(|()| x.ones_like().copysign(x.detach()).less(0)) }
    /// -1, 0 or 1, or NaN for NaN. A complex number other than 0 gives `x / abs(x)`.
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// assert_eq!(Tensor::from_vec(vec![-5, 0, 7], &[3], &device)?.sign().to_vec::<i32>()?, [-1, 0, 1]);
    /// # Ok::<(), Error>(())
    /// ```
    fn sign / try_sign(x) {
        x.check_number("sign")?;
        if x.dtype().is_unsigned() {
            return Ok(x.minimum(1));
        }
        if x.dtype().is_complex() {
            return Ok(complex::sign(x));
        }
        Ok(x.greater(0).select(1, x.less(0).select(-1, x.detach().abs())).flat_in(&[x]))
    }
    /// `x * sigmoid(x)`.
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// assert_eq!(Tensor::from_vec(vec![0f32, 30.], &[2], &device)?.silu().round().to_vec::<f32>()?, [0., 30.]);
    /// # Ok::<(), Error>(())
    /// ```
    fn silu / try_silu(x) {
        x.with_slope("silu", |x| x * x.sigmoid(), |x| {
            let gate = x.sigmoid();
            ((1f64 - &gate) * x + 1) * gate
        })
    }
    /// GELU as GPT-2 has it, `x * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x^3))) / 2`.
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// assert_eq!(Tensor::from_vec(vec![-9f32, 9.], &[2], &device)?.gelu_tanh().round().to_vec::<f32>()?, [0., 9.]);
    /// # Ok::<(), Error>(())
    /// ```
    fn gelu_tanh / try_gelu_tanh(x) {
        // As a sigmoid, it has no terms that cancel.
        let gate = |x: &Self| ((x * x * 0.044715 + 1.0) * x * (8.0 / PI).sqrt()).sigmoid();
        x.with_slope("gelu_tanh", |x| x * gate(x), move |x| {
            // Further out the gate is flat, and the cube could overflow.
            let x = &x.clamp(-30, 30);
            let gate = gate(x);
            ((1f64 - &gate) * (x * x * (3.0 * 0.044715) + 1.0) * x * (8.0 / PI).sqrt() + 1) * gate
        })
    }
    /// The error function.
    fn erf / try_erf(x) { x.function(Primitive::Erf) }
    /// `1 / (1 + exp(-x))`.
    fn sigmoid / try_sigmoid(x) {
        let y = x.detach().composite("sigmoid", |x| 1f64 / ((-x).exp() + 1.0))?.traced_from([x]);
        y.add_gradient(x, [&y], |g, [y]| Ok((1f64 - y.widened()) * y.widened() * g.widened()));
        Ok(y)
    }
    /// The exact GELU, `x * (1 + erf(x / sqrt(2))) / 2`.
    fn gelu / try_gelu(x) {
        x.with_slope("gelu", |x| x * 0.5 * ((x * FRAC_1_SQRT_2).erf() + 1.0), |x| {
            ((x * FRAC_1_SQRT_2).erf() + 1.0) * 0.5 + (x * x * -0.5).exp() * x / (2.0 * PI).sqrt()
        })
    }
    /// `maximum(x, 0)`.
    fn relu / try_relu(x) {
        let y = x.detach().try_maximum(0)?.traced_from([x]);
        y.add_gradient(x, [&y], |g, [y]| Ok(y.less_equal(0).select(0, g)));
        Ok(y)
    }
    /// `log(1 + exp(x))`, without overflow.
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// assert_eq!(Tensor::from_vec(vec![-200f32, 200.], &[2], &device)?.softplus().to_vec::<f32>()?, [0., 200.]);
    /// # Ok::<(), Error>(())
    /// ```
    fn softplus / try_softplus(x) {
        x.with_slope("softplus", |x| x.maximum(0) + (-x.abs()).exp().log1p(), Self::sigmoid)
    }
    /// `x` where that is positive, and `x * slope` elsewhere.
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// assert_eq!(Tensor::from_vec(vec![-8f32, 3.], &[2], &device)?.leaky_relu(0.25).to_vec::<f32>()?, [-2., 3.]);
    /// # Ok::<(), Error>(())
    /// ```
    fn leaky_relu / try_leaky_relu(x, slope) {
        x.check_float("leaky_relu")?;
        x.greater(0).try_select(x, x.try_mul(slope)?)
    }
    /// Each element to a power, with C's and NumPy's special cases. Integers wrap, and a negative exponent
    /// gives the power's whole part, as in PyTorch.
    fn pow / try_pow(x, exponent) {
        x.check_number("pow")?;
        match exponent.into_value() {
            Value::Scalar(Scalar::Int(2) | Scalar::Float(2.0)) => Ok(x * x),
            Value::Scalar(Scalar::Int(3) | Scalar::Float(3.0)) if x.dtype().is_inexact() => x.analytic("pow", |x| x * x * x),
            Value::Scalar(Scalar::Int(whole @ -100..=100)) if x.dtype().is_complex() => Ok(complex::whole_power(x, whole as i32)),
            Value::Scalar(Scalar::Float(whole @ -100.0..=100.0)) if x.dtype().is_complex() && whole.fract() == 0.0 => x.try_pow(whole as i32),
            exponent => x.combine(Primitive::Pow, exponent),
        }
    }
    /// The lesser of each pair, or NaN if either is.
    fn minimum / try_minimum(x, other) { x.combine(Primitive::Minimum, other) }
    /// The greater of each pair, or NaN if either is.
    fn maximum / try_maximum(x, other) { x.combine(Primitive::Maximum, other) }
    /// `minimum(maximum(x, low), high)`, as NumPy's `clip`.
    fn clamp / try_clamp(x, low, high) {
        let low = x.term("maximum", low)?;
        let high = x.term("minimum", high)?;
        let y = x.detach().try_maximum(low.detach())?.try_minimum(high.detach())?;
        if ![x, &low, &high].into_iter().any(Self::is_traced) {
            return Ok(y);
        }
        // At a bound the whole gradient goes to `x`, where `maximum` would share it.
        let raised = x.less(&low).select(&low, x);
        Ok(y.with_identity_gradient(&raised.greater(&high).select(&high, &raised)))
    }

    /// `x == other`, as a bool tensor.
    fn equal / try_equal(x, other) { compare("equal", Primitive::Equal, x.clone(), x.coerce("equal", other)?) }
    /// `x != other`, as a bool tensor.
    fn not_equal / try_not_equal(x, other) { Ok(compare("not_equal", Primitive::Equal, x.clone(), x.coerce("not_equal", other)?)?.logical_not()) }
    /// `x < other`, as a bool tensor.
    fn less / try_less(x, other) { compare("less", Primitive::Less, x.clone(), x.coerce("less", other)?) }
    /// `x <= other`, as a bool tensor.
    fn less_equal / try_less_equal(x, other) { compare("less_equal", Primitive::LessEqual, x.clone(), x.coerce("less_equal", other)?) }
    /// `x > other`, as a bool tensor.
    fn greater / try_greater(x, other) { compare("greater", Primitive::Less, x.coerce("greater", other)?, x.clone()) }
    /// `x >= other`, as a bool tensor.
    fn greater_equal / try_greater_equal(x, other) { compare("greater_equal", Primitive::LessEqual, x.coerce("greater_equal", other)?, x.clone()) }
    /// Whether both are non-zero.
    fn logical_and / try_logical_and(x, other) { x.logical("logical_and", Primitive::Minimum, other) }
    /// Whether either is non-zero.
    fn logical_or / try_logical_or(x, other) { x.logical("logical_or", Primitive::Maximum, other) }
    /// Whether exactly one is non-zero.
    fn logical_xor / try_logical_xor(x, other) { Ok(x.logical("logical_xor", Primitive::Equal, other)?.logical_not()) }
    /// `accept` where this bool tensor is true and `reject` elsewhere, as NumPy's `where`. At least
    /// one of them is a tensor, which gives the dtype.
    fn select / try_select(mask, accept, reject) { select(mask, accept.into_value(), reject.into_value()) }
}

impl Tensor {
    /// The same values in another dtype.
    ///
    /// Floats round to the nearest. Into integers they lose their fraction and saturate, and NaN
    /// gives 0. Integers wrap. Anything but zero is true. Into other real dtypes, a complex number gives its real part.
    #[must_use]
    pub fn cast(&self, dtype: DType) -> Self {
        if dtype == self.dtype() {
            return self.clone();
        }
        let holds = |bound: &i64| dtype.range().contains(&i128::from(*bound));
        let bounds = self.node.bounds().filter(|_| dtype.is_integer());
        self.map(Primitive::Cast, dtype)
            .with_bounds(bounds.filter(|bounds| holds(bounds.start()) && holds(bounds.end())))
    }

    /// Rounds down.
    #[must_use]
    pub fn floor(&self) -> Self {
        self.to_whole(Primitive::Floor)
    }

    /// Rounds up.
    #[must_use]
    pub fn ceil(&self) -> Self {
        self.to_whole(Primitive::Ceil)
    }

    /// Rounds towards zero.
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// assert_eq!(Tensor::from_vec(vec![-1.7f32, 1.7], &[2], &device)?.trunc().to_vec::<f32>()?, [-1., 1.]);
    /// # Ok::<(), Error>(())
    /// ```
    #[must_use]
    pub fn trunc(&self) -> Self {
        self.by_parts(|x| match x.dtype().is_float() {
            true => x.less(0).select(x.ceil(), x.floor()),
            false => x.clone(),
        })
    }

    /// Rounds to the nearest whole number, and ties to the even one.
    #[must_use]
    pub fn round(&self) -> Self {
        self.to_whole(Primitive::Round)
    }

    /// Whether each element is zero.
    #[must_use]
    pub fn logical_not(&self) -> Self {
        self.equal(0)
    }

    /// Whether each element is NaN.
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// assert_eq!(Tensor::from_vec(vec![1f32, f32::NAN], &[2], &device)?.isnan().to_vec::<bool>()?, [false, true]);
    /// # Ok::<(), Error>(())
    /// ```
    #[must_use]
    pub fn isnan(&self) -> Self {
        self.not_equal(self)
    }

    /// Whether each element is infinite.
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// assert_eq!(Tensor::from_vec(vec![1f32, f32::NEG_INFINITY], &[2], &device)?.isinf().to_vec::<bool>()?, [false, true]);
    /// # Ok::<(), Error>(())
    /// ```
    #[must_use]
    pub fn isinf(&self) -> Self {
        match self.dtype() {
            dtype if dtype.is_complex() => self.real().isinf() | self.imag().isinf(),
            dtype if dtype.is_float() => self.abs().equal(f64::INFINITY),
            _ => self.isnan(),
        }
    }

    /// Whether each element is neither infinite nor NaN.
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// assert_eq!(Tensor::from_vec(vec![1f32, f32::NAN], &[2], &device)?.isfinite().to_vec::<bool>()?, [true, false]);
    /// # Ok::<(), Error>(())
    /// ```
    #[must_use]
    pub fn isfinite(&self) -> Self {
        match self.dtype() {
            dtype if dtype.is_complex() => self.real().isfinite() & self.imag().isfinite(),
            dtype if dtype.is_float() => self.abs().less(f64::INFINITY),
            _ => self.equal(self),
        }
    }

    fn to_whole(&self, primitive: Primitive) -> Self {
        if self.dtype().is_inexact() { self.map(primitive, self.dtype()) } else { self.clone() }
    }

    fn function(&self, primitive: Primitive) -> Result<Self> {
        self.check_inexact(primitive.name())?;
        Self::record(primitive.name(), primitive, &[self], self.dtype())
    }

    /// A function made of several primitives, which rounds to a 16-bit dtype only once.
    fn composite(&self, op: &'static str, function: impl FnOnce(&Self) -> Self) -> Result<Self> {
        self.check_real(op).and_then(|()| self.analytic(op, function))
    }

    /// A composite whose formula holds for complex numbers too.
    fn analytic(&self, op: &'static str, function: impl FnOnce(&Self) -> Self) -> Result<Self> {
        self.check_inexact(op).map(|()| function(&self.widened()).cast(self.dtype()))
    }

    /// A composite with a derivative of its own, for which only the argument is saved.
    pub(super) fn with_slope(
        &self,
        op: &'static str,
        function: impl FnOnce(&Self) -> Self,
        slope: impl Fn(&Self) -> Self + Send + Sync + 'static,
    ) -> Result<Self> {
        let y = self.detach().composite(op, function)?;
        Ok(y.with_gradient(self, [self], move |g, [x]| Ok(slope(&x.widened()) * g.widened())))
    }

    pub(crate) fn widened(&self) -> Self {
        self.cast(self.dtype().wide())
    }

    fn logical(&self, op: &'static str, primitive: Primitive, other: impl Operand) -> Result<Self> {
        compare(op, primitive, self.cast(DType::Bool), self.coerce(op, other)?.cast(DType::Bool))
    }
}

fn compare(op: &'static str, primitive: Primitive, lhs: Tensor, rhs: Tensor) -> Result<Tensor> {
    Tensor::record(op, primitive, &[&lhs, &rhs], DType::Bool)
}

fn select(mask: &Tensor, accept: Value, reject: Value) -> Result<Tensor> {
    if mask.dtype() != DType::Bool {
        return Err(Error::dtype(
            "select",
            mask.dtype(),
            "the mask must be bool; make one with a comparison or `cast`",
        ));
    }
    let ((Value::Tensor(model), _) | (_, Value::Tensor(model))) = (&accept, &reject) else {
        return Err(Error::dtype(
            "select",
            DType::Bool,
            "two scalars give no dtype; make one a tensor with `Tensor::full`, or `cast` the mask",
        ));
    };
    let model = model.clone();
    mask.device().check_same(model.device(), "select")?;
    let operands = [mask, &model.coerce("select", accept)?, &model.coerce("select", reject)?];
    Tensor::record("select", Primitive::Select, &operands, model.dtype())
}
