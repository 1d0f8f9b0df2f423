//! Elementwise functions. They are native all the way, since small ones are called most often.

use anygpu::{DType, Tensor};
use pyo3::{exceptions::PyTypeError, prelude::*};

use crate::{
    array::Array,
    call::{is_brief, run_sized},
    operand::{tensor_of, with_scalar},
    promotion::{Binary, Domain, Value},
};

fn map(
    x: &Bound<'_, PyAny>,
    domain: Domain,
    function: fn(&Tensor) -> anygpu::Result<Tensor>,
) -> PyResult<Array> {
    let tensor = tensor_of(x)?;
    let work = || function(&tensor.cast(domain.dtype(tensor.dtype())));
    run_sized(x.py(), is_brief(&tensor), work).map(Array::from)
}

macro_rules! functions {
    (
        $(#[doc = $doc:literal] $name:ident($x:ident: $domain:ident) = $body:expr;)*
        ---
        $(#[doc = $doc2:literal] $name2:ident, $CONSTANT:ident($domain2:ident) = $method:ident;)*
    ) => {
        $(
            #[doc = $doc]
            #[pyfunction]
            #[pyo3(signature = (x, /))]
            pub fn $name(x: &Bound<'_, PyAny>) -> PyResult<Array> {
                map(x, Domain::$domain, |$x| $body)
            }
        )*
        $(
            pub const $CONSTANT: Binary = Binary {
                domain: Domain::$domain2,
                function: |x, other| match other {
                    Value::Tensor(other) => x.$method(other),
                    Value::Scalar(other) => with_scalar!(other, value => x.$method(value)),
                },
            };

            #[doc = $doc2]
            #[pyfunction]
            #[pyo3(signature = (x1, x2, /))]
            fn $name2(x1: &Bound<'_, PyAny>, x2: &Bound<'_, PyAny>) -> PyResult<Array> {
                $CONSTANT.call(x1, x2)?.ok_or_else(|| not_operands(x1, x2))
            }
        )*

        pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
            $(module.add_function(wrap_pyfunction!(self::$name, module)?)?;)*
            $(module.add_function(wrap_pyfunction!($name2, module)?)?;)*
            Ok(())
        }
    };
}

fn not_operands(x1: &Bound<'_, PyAny>, x2: &Bound<'_, PyAny>) -> PyErr {
    PyTypeError::new_err(format!(
        "expected arrays or numbers, but got {} and {}",
        x1.get_type(),
        x2.get_type()
    ))
}

functions! {
    /// The magnitude of each element.
    abs(x: Same) = if x.dtype() == DType::Bool { Ok(x.clone()) } else { x.try_abs() };
    /// The inverse cosine, in radians.
    acos(x: Inexact) = x.try_acos();
    /// The inverse hyperbolic cosine.
    acosh(x: Inexact) = x.try_acosh();
    /// The angle in the complex plane, in radians.
    angle(x: Inexact) = x.try_angle();
    /// The inverse sine, in radians.
    asin(x: Inexact) = x.try_asin();
    /// The inverse hyperbolic sine.
    asinh(x: Inexact) = x.try_asinh();
    /// The inverse tangent, in radians.
    atan(x: Inexact) = x.try_atan();
    /// The inverse hyperbolic tangent.
    atanh(x: Inexact) = x.try_atanh();
    /// Every bit flipped: `~x`.
    bitwise_invert(x: Same) = x.try_bitwise_not();
    /// The least whole number that is not below each element.
    ceil(x: Same) = Ok(x.ceil());
    /// The complex conjugate.
    conj(x: Same) = Ok(x.conj());
    /// The cosine of radians.
    cos(x: Inexact) = x.try_cos();
    /// The hyperbolic cosine.
    cosh(x: Inexact) = x.try_cosh();
    /// The error function.
    erf(x: Inexact) = x.try_erf();
    /// `e` to the power of each element.
    exp(x: Inexact) = x.try_exp();
    /// `exp(x) - 1`, which stays accurate near zero.
    expm1(x: Inexact) = x.try_expm1();
    /// The greatest whole number that is not above each element.
    floor(x: Same) = Ok(x.floor());
    /// Whether each element is neither infinite nor NaN.
    isfinite(x: Same) = Ok(x.isfinite());
    /// Whether each element is infinite.
    isinf(x: Same) = Ok(x.isinf());
    /// Whether each element is NaN.
    isnan(x: Same) = Ok(x.isnan());
    /// The natural logarithm.
    log(x: Inexact) = x.try_log();
    /// `log(1 + x)`, which stays accurate near zero.
    log1p(x: Inexact) = x.try_log1p();
    /// The logarithm to base 2.
    log2(x: Inexact) = x.try_log2();
    /// The logarithm to base 10.
    log10(x: Inexact) = x.try_log10();
    /// Whether each element is zero.
    logical_not(x: Truth) = Ok(x.logical_not());
    /// `-x`.
    negative(x: Same) = x.try_neg();
    /// `+x`, which is a copy.
    positive(x: Same) = Ok(x.clone());
    /// `1 / x`.
    reciprocal(x: Inexact) = x.try_reciprocal();
    /// `max(x, 0)`.
    relu(x: Same) = x.try_relu();
    /// The nearest whole number, and the even one of two.
    rint(x: Same) = Ok(x.round());
    /// `1 / sqrt(x)`.
    rsqrt(x: Inexact) = x.try_rsqrt();
    /// `1 / (1 + exp(-x))`.
    sigmoid(x: Inexact) = x.try_sigmoid();
    /// -1, 0 or 1, and `x / abs(x)` for a complex number.
    sign(x: Same) = x.try_sign();
    /// Whether the sign bit is set, as it is in -0.0.
    signbit(x: Inexact) = x.try_signbit();
    /// `x * sigmoid(x)`.
    silu(x: Inexact) = x.try_silu();
    /// The sine of radians.
    sin(x: Inexact) = x.try_sin();
    /// The hyperbolic sine.
    sinh(x: Inexact) = x.try_sinh();
    /// `log(1 + exp(x))`, without overflow.
    softplus(x: Inexact) = x.try_softplus();
    /// The square root.
    sqrt(x: Inexact) = x.try_sqrt();
    /// `x * x`.
    square(x: Same) = x.try_square();
    /// The tangent of radians.
    tan(x: Inexact) = x.try_tan();
    /// The hyperbolic tangent.
    tanh(x: Inexact) = x.try_tanh();
    /// The whole part.
    trunc(x: Same) = Ok(x.trunc());
    ---
    /// `x1 + x2`.
    add, ADD(Arithmetic) = try_add;
    /// The angle of the point `(x2, x1)`, in radians.
    atan2, ATAN2(Inexact) = try_atan2;
    /// `x1 & x2`.
    bitwise_and, AND(Same) = try_bitwise_and;
    /// `x1 << x2`.
    bitwise_left_shift, LEFT_SHIFT(Same) = try_left_shift;
    /// `x1 | x2`.
    bitwise_or, OR(Same) = try_bitwise_or;
    /// `x1 >> x2`, which keeps the sign.
    bitwise_right_shift, RIGHT_SHIFT(Same) = try_right_shift;
    /// `x1 ^ x2`.
    bitwise_xor, XOR(Same) = try_bitwise_xor;
    /// The magnitude of `x1` with the sign of `x2`.
    copysign, COPYSIGN(Inexact) = try_copysign;
    /// `x1 / x2`.
    divide, DIVIDE(Inexact) = try_div;
    /// `x1 == x2`.
    equal, EQUAL(Order) = try_equal;
    /// `x1 // x2`. An integer divided by 0 gives 0.
    floor_divide, FLOOR_DIVIDE(Same) = try_floor_divide;
    /// `x1 > x2`.
    greater, GREATER(Order) = try_greater;
    /// `x1 >= x2`.
    greater_equal, GREATER_EQUAL(Order) = try_greater_equal;
    /// `sqrt(x1**2 + x2**2)`, without overflow.
    hypot, HYPOT(Inexact) = try_hypot;
    /// `x1 < x2`.
    less, LESS(Order) = try_less;
    /// `x1 <= x2`.
    less_equal, LESS_EQUAL(Order) = try_less_equal;
    /// `log(exp(x1) + exp(x2))`, without overflow.
    logaddexp, LOGADDEXP(Inexact) = try_logaddexp;
    /// Whether both are not zero.
    logical_and, LOGICAL_AND(Truth) = try_logical_and;
    /// Whether either is not zero.
    logical_or, LOGICAL_OR(Truth) = try_logical_or;
    /// Whether just one is not zero.
    logical_xor, LOGICAL_XOR(Truth) = try_logical_xor;
    /// The greater of each pair, or NaN if either is.
    maximum, MAXIMUM(Same) = try_maximum;
    /// The lesser of each pair, or NaN if either is.
    minimum, MINIMUM(Same) = try_minimum;
    /// `x1 * x2`.
    multiply, MULTIPLY(Arithmetic) = try_mul;
    /// The next float after `x1` in the direction of `x2`.
    nextafter, NEXTAFTER(Inexact) = nextafter;
    /// `x1 != x2`.
    not_equal, NOT_EQUAL(Order) = try_not_equal;
    /// `x1 ** x2`.
    pow, POW(Power) = try_pow;
    /// `x1 % x2`, with the sign of `x2`.
    remainder, REMAINDER(Same) = try_remainder;
    /// `x1 - x2`.
    subtract, SUBTRACT(Same) = try_sub;
}
