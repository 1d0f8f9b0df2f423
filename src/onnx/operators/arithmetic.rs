//! Elementwise arithmetic, comparisons, logic and casts.

use super::common::*;

pub(super) const OPERATORS: &[Operator] = &[
    operator("Add", 2..=2, |_| binary(|a, b| a.try_add(b))),
    operator("Sub", 2..=2, |_| binary(|a, b| a.try_sub(b))),
    operator("Mul", 2..=2, |_| binary(|a, b| a.try_mul(b))),
    operator("Div", 2..=2, |_| binary(divide)),
    operator("Pow", 2..=2, |_| one(power)),
    operator("Mod", 2..=2, modulo),
    operator("Cast", 1..=1, cast),
    operator("CastLike", 2..=2, cast_like),
    operator("BitCast", 1..=1, bit_cast),
    operator("Neg", 1..=1, |_| unary(Tensor::try_neg)),
    operator("Abs", 1..=1, |_| unary(Tensor::try_abs)),
    operator("Sign", 1..=1, |_| unary(Tensor::try_sign)),
    operator("Reciprocal", 1..=1, |_| unary(Tensor::try_reciprocal)),
    operator("Sqrt", 1..=1, |_| unary(Tensor::try_sqrt)),
    operator("Exp", 1..=1, |_| unary(Tensor::try_exp)),
    operator("Expm1", 1..=1, |_| unary(Tensor::try_expm1)),
    operator("Log", 1..=1, |_| unary(Tensor::try_log)),
    operator("Log1p", 1..=1, |_| unary(Tensor::try_log1p)),
    operator("Erf", 1..=1, |_| unary(Tensor::try_erf)),
    operator("Sin", 1..=1, |_| unary(Tensor::try_sin)),
    operator("Cos", 1..=1, |_| unary(Tensor::try_cos)),
    operator("Tan", 1..=1, |_| unary(Tensor::try_tan)),
    operator("Asin", 1..=1, |_| unary(Tensor::try_asin)),
    operator("Acos", 1..=1, |_| unary(Tensor::try_acos)),
    operator("Atan", 1..=1, |_| unary(Tensor::try_atan)),
    operator("Sinh", 1..=1, |_| unary(Tensor::try_sinh)),
    operator("Cosh", 1..=1, |_| unary(Tensor::try_cosh)),
    operator("Tanh", 1..=1, |_| unary(Tensor::try_tanh)),
    operator("Asinh", 1..=1, |_| unary(Tensor::try_asinh)),
    operator("Acosh", 1..=1, |_| unary(Tensor::try_acosh)),
    operator("Atanh", 1..=1, |_| unary(Tensor::try_atanh)),
    operator("Floor", 1..=1, |_| unary(|x| Ok(x.floor()))),
    operator("Ceil", 1..=1, |_| unary(|x| Ok(x.ceil()))),
    operator("Round", 1..=1, |_| unary(|x| Ok(x.round()))),
    operator("Clip", 1..=3, clip),
    operator("Max", 1..=ANY, |_| one(|call| fold(call, |a, b| a.try_maximum(b)))),
    operator("Min", 1..=ANY, |_| one(|call| fold(call, |a, b| a.try_minimum(b)))),
    operator("Sum", 1..=ANY, |_| one(|call| fold(call, |a, b| a.try_add(b)))),
    operator("Mean", 1..=ANY, |_| one(mean)),
    operator("Equal", 2..=2, |_| binary(|a, b| a.try_equal(b))),
    operator("Less", 2..=2, |_| binary(|a, b| a.try_less(b))),
    operator("LessOrEqual", 2..=2, |_| binary(|a, b| a.try_less_equal(b))),
    operator("Greater", 2..=2, |_| binary(|a, b| a.try_greater(b))),
    operator("GreaterOrEqual", 2..=2, |_| binary(|a, b| a.try_greater_equal(b))),
    operator("IsNaN", 1..=1, |_| unary(|x| Ok(x.isnan()))),
    operator("IsInf", 1..=1, is_infinite),
    operator("Not", 1..=1, |_| unary(|x| Ok(x.logical_not()))),
    operator("And", 2..=2, |_| binary(|a, b| a.try_logical_and(b))),
    operator("Or", 2..=2, |_| binary(|a, b| a.try_logical_or(b))),
    operator("Xor", 2..=2, |_| binary(|a, b| a.try_logical_xor(b))),
    operator("Where", 3..=3, |_| {
        one(|call| call.tensor(0)?.try_select(call.tensor(1)?, call.tensor(2)?))
    }),
    operator("BitwiseNot", 1..=1, |_| unary(Tensor::try_bitwise_not)),
    operator("BitwiseAnd", 2..=2, |_| binary(|a, b| a.try_bitwise_and(b))),
    operator("BitwiseOr", 2..=2, |_| binary(|a, b| a.try_bitwise_or(b))),
    operator("BitwiseXor", 2..=2, |_| binary(|a, b| a.try_bitwise_xor(b))),
    operator("BitShift", 2..=2, shift),
];

/// Integers round towards zero.
pub(super) fn divide(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    if !a.dtype().is_integer() {
        return a.try_div(b);
    }
    let floor = a.try_floor_divide(b)?;
    let was_rounded_down = (a.less(0) ^ b.less(0)) & (&floor * b).not_equal(a) & b.not_equal(0);
    Ok(floor + was_rounded_down.cast(a.dtype()))
}

/// The two may have different dtypes, and the result has the base's.
fn power(call: &Call<'_, '_>) -> Result<Tensor> {
    let (base, exponent) = (call.tensor(0)?, call.tensor(1)?);
    let fits_base = |exponent: &f64| {
        base.dtype().is_float() || (exponent.fract() == 0.0 && (0.0..64.0).contains(exponent))
    };
    if let Some(known) = call.known(1).filter(fits_base)
        && exponent.ndim() <= base.ndim()
    {
        return base.try_pow(known);
    }
    let is_mixed = base.dtype().is_integer() && exponent.dtype().is_float();
    let wide = if is_mixed { base.cast(DType::F64) } else { widened(&base) };
    Ok(wide.try_pow(exponent.cast(wide.dtype()))?.cast(base.dtype()))
}

fn modulo(node: &mut Attributes<'_>) -> Built {
    let is_truncated = node.flag("fmod", false);
    binary(move |a, b| match (is_truncated, a.dtype().is_float()) {
        (false, false) => a.try_remainder(b),
        (false, true) => Ok(a.try_remainder(b)?.copysign(b)),
        (true, false) => a.try_sub(divide(a, b)?.try_mul(b)?),
        (true, true) => Ok(a.abs().try_remainder(b.try_abs()?)?.copysign(a)),
    })
}

/// These bear only on 8-bit floats, which are refused.
fn accept_rounding(node: &mut Attributes<'_>) {
    node.accept("saturate");
    node.accept("round_mode");
}

fn cast(node: &mut Attributes<'_>) -> Built {
    accept_rounding(node);
    let dtype = node.required("to", Attributes::dtype)?;
    unary(move |x| Ok(x.cast(dtype)))
}

fn cast_like(node: &mut Attributes<'_>) -> Built {
    accept_rounding(node);
    values(|call| {
        let dtype = call.peek(1)?.dtype();
        Ok(vec![match call.value(0)? {
            host @ Value::Host(_) => Value::host(host.tensor()?.cast(dtype)),
            other => Value::Device(other.tensor()?.cast(dtype)),
        }])
    })
}

fn bit_cast(node: &mut Attributes<'_>) -> Built {
    let dtype = node.required("to", Attributes::dtype)?;
    unary(move |x| match dtype {
        _ if dtype.size() != x.dtype().size() => {
            Err(bad_input(format!("{} and {dtype} differ in size", x.dtype())))
        }
        DType::Bool => Ok(x.cast(dtype)),
        _ => x.view(dtype),
    })
}

fn clip(node: &mut Attributes<'_>) -> Built {
    if node.is_before(11, 1) {
        let (low, high) = (node.float("min", f32::MIN), node.float("max", f32::MAX));
        return unary(move |x| x.try_clamp(low, high));
    }
    one(|call| {
        let x = call.tensor(0)?;
        match (call.optional(1, Call::tensor)?, call.optional(2, Call::tensor)?) {
            (Some(low), Some(high)) => x.try_clamp(low, high),
            (Some(low), None) => x.try_maximum(low),
            (None, Some(high)) => x.try_minimum(high),
            (None, None) => Ok(x),
        }
    })
}

fn fold(call: &Call<'_, '_>, combine: fn(&Tensor, &Tensor) -> Result<Tensor>) -> Result<Tensor> {
    (1..call.input_count())
        .try_fold(call.tensor(0)?, |all, next| combine(&all, &call.tensor(next)?))
}

fn mean(call: &Call<'_, '_>) -> Result<Tensor> {
    let sum = fold(call, |a, b| widened(a).try_add(widened(b)))?;
    Ok(sum.try_div(call.input_count() as f64)?.cast(call.peek(0)?.dtype()))
}

fn is_infinite(node: &mut Attributes<'_>) -> Built {
    let (negative, positive) =
        (node.flag("detect_negative", true), node.flag("detect_positive", true));
    unary(move |x| Ok(x.isinf() & ((x.less(0) & negative) | (x.greater(0) & positive))))
}

fn shift(node: &mut Attributes<'_>) -> Built {
    node.required("direction", Attributes::text)?;
    match node.choice("direction", &[("LEFT", true), ("RIGHT", false)]) {
        true => binary(|x, count| x.try_left_shift(count)),
        false => binary(|x, count| x.try_right_shift(count)),
    }
}
