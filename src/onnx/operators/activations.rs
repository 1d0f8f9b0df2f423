//! Activations, and softmax.

use super::common::*;

pub(super) const OPERATORS: &[Operator] = &[
    operator("Relu", 1..=1, |_| unary(Tensor::try_relu)),
    operator("Sigmoid", 1..=1, |_| unary(Tensor::try_sigmoid)),
    operator("Softplus", 1..=1, |_| unary(Tensor::try_softplus)),
    operator("Softsign", 1..=1, |_| formula(softsign)),
    operator("Mish", 1..=1, |_| formula(|x| x * x.softplus().tanh())),
    operator("HardSwish", 1..=1, |_| formula(|x| x * hard_sigmoid(x, 1.0 / 6.0, 0.5))),
    operator("PRelu", 2..=2, |_| binary(|x, slope| x.less(0).try_select(x.try_mul(slope)?, x))),
    operator("LeakyRelu", 1..=1, |node| {
        let slope = node.float("alpha", 0.01);
        formula(move |x| x.leaky_relu(slope))
    }),
    operator("ThresholdedRelu", 1..=1, |node| {
        let threshold = node.float("alpha", 1.0);
        formula(move |x| x.greater(threshold).select(x, 0))
    }),
    operator("Elu", 1..=1, |node| {
        let alpha = node.float("alpha", 1.0);
        formula(move |x| elu(x, alpha))
    }),
    operator("Celu", 1..=1, |node| {
        let alpha = node.float("alpha", 1.0);
        formula(move |x| x.maximum(0) + ((x / alpha).expm1() * alpha).minimum(0))
    }),
    operator("Selu", 1..=1, |node| {
        let (alpha, gamma) = (node.float("alpha", 1.673_263_2), node.float("gamma", 1.050_701));
        formula(move |x| elu(x, alpha) * gamma)
    }),
    operator("HardSigmoid", 1..=1, |node| {
        let (alpha, beta) = (node.float("alpha", 0.2), node.float("beta", 0.5));
        formula(move |x| hard_sigmoid(x, alpha, beta))
    }),
    operator("Shrink", 1..=1, shrink),
    operator("Gelu", 1..=1, |node| formula(gelu(node))),
    operator("Swish", 1..=1, |node| formula(swish(node))),
    operator("GeGLU", 2..=2, |node| gated(gelu(node))),
    operator("SwiGLU", 2..=2, |node| gated(swish(node))),
    operator("Softmax", 1..=1, |node| over_rows(node, Tensor::softmax)),
    operator("LogSoftmax", 1..=1, |node| over_rows(node, log_softmax)),
    operator("Hardmax", 1..=1, |node| over_rows(node, hardmax)),
];

pub(super) fn softsign(x: &Tensor) -> Tensor {
    x / (x.abs() + 1)
}

pub(super) fn hard_sigmoid(x: &Tensor, alpha: f64, beta: f64) -> Tensor {
    (x * alpha + beta).clamp(0, 1)
}

pub(super) fn elu(x: &Tensor, alpha: f64) -> Tensor {
    // The minimum keeps the other branch's gradient finite.
    x.less(0).select(x.minimum(0).expm1() * alpha, x)
}

fn shrink(node: &mut Attributes<'_>) -> Built {
    let (bias, limit) = (node.float("bias", 0.0), node.float("lambd", 0.5));
    unary(move |x| {
        let wide = if x.dtype().is_float() { widened(x) } else { x.cast(DType::F64) };
        let above = wide.greater(limit).select(&wide - bias, 0);
        Ok(wide.less(-limit).select(&wide + bias, above).cast(x.dtype()))
    })
}

fn gelu(node: &mut Attributes<'_>) -> fn(&Tensor) -> Tensor {
    node.choice::<fn(&Tensor) -> Tensor>(
        "approximate",
        &[("none", Tensor::gelu), ("tanh", Tensor::gelu_tanh)],
    )
}

fn swish(node: &mut Attributes<'_>) -> impl Fn(&Tensor) -> Tensor + use<> {
    let alpha = node.float("alpha", 1.0);
    move |x| if alpha == 1.0 { x.silu() } else { x * (x * alpha).sigmoid() }
}

fn gated(activation: impl Fn(&Tensor) -> Tensor + Send + Sync + 'static) -> Built {
    one(move |call| {
        let (gate, values) = (call.floats(0)?, call.tensor(1)?);
        check_shape(&values, "the values", gate.shape())?;
        Ok(activation(&widened(&gate)).try_mul(widened(&values))?.cast(gate.dtype()))
    })
}

/// Until opset 13 a row had all the axes from the given one on.
fn over_rows(node: &mut Attributes<'_>, function: fn(&Tensor, isize) -> Result<Tensor>) -> Built {
    if node.opset >= 13 {
        let axis = node.axis("axis").unwrap_or(-1);
        return unary(move |x| function(x, axis));
    }
    let axis = node.axis("axis").unwrap_or(1);
    unary(move |x| function(&x.flatten_axes(axis, -1)?, -1)?.reshape(x.shape()))
}

/// ONNX asks that a result near zero keep its digits, so there it is found from the other entries' share.
pub(in crate::onnx) fn log_softmax(x: &Tensor, axis: isize) -> Result<Tensor> {
    let logs = widened(x).log_softmax(axis)?;
    let is_dominant = logs.greater(-0.1);
    let others = is_dominant.select(0, logs.exp()).sum_keepdims(&[axis])?;
    Ok(is_dominant.select((-others.minimum(0.5)).log1p(), &logs).cast(x.dtype()))
}

fn hardmax(x: &Tensor, axis: isize) -> Result<Tensor> {
    if x.is_empty() {
        return Ok(x.clone());
    }
    let places = along(&counter(size_along(x, axis)?, x.device())?, axis_of(x, axis)?, x.ndim())?;
    Ok(x.argmax_keepdims(&[axis])?.equal(places).cast(x.dtype()))
}
