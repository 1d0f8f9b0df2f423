//! Normalisations.

use super::common::*;
use crate::WindowOptions;

pub(super) const OPERATORS: &[Operator] = &[
    operator("LayerNormalization", 2..=3, layer_norm).outputs(3),
    operator("RMSNormalization", 2..=2, rms_norm),
    operator("BatchNormalization", 5..=5, batch_norm).outputs(5),
    operator("InstanceNormalization", 3..=3, instance_norm),
    operator("GroupNormalization", 3..=3, group_norm),
    operator("MeanVarianceNormalization", 1..=1, mean_variance_norm),
    operator("LpNormalization", 1..=1, lp_norm),
    operator("LRN", 1..=1, local_response_norm),
];

#[derive(Clone, Copy)]
pub(in crate::onnx) enum Norm {
    Layer,
    Rms,
}

impl Norm {
    /// Along the last axis. A gain and a bias that are vectors run in its kernel.
    pub fn apply(
        self,
        x: &Tensor,
        gain: Option<&Tensor>,
        bias: Option<&Tensor>,
        epsilon: f64,
    ) -> Result<Tensor> {
        let row = [size_along(x, -1)?];
        let fits = |vector: &&Tensor| vector.shape() == row && vector.dtype() == x.dtype();
        let plain = match (self, gain.filter(fits), bias) {
            (Self::Layer, Some(gain), Some(bias)) if fits(&bias) => {
                return x.layer_norm_affine(gain, bias, epsilon);
            }
            (Self::Layer, Some(gain), None) => {
                return x.layer_norm_affine(gain, &gain.zeros_like(), epsilon);
            }
            (Self::Rms, Some(gain), None) => return x.rms_norm(gain, epsilon),
            (Self::Layer, ..) => x.layer_norm(-1, epsilon)?,
            (Self::Rms, ..) => x.rms_norm(&Tensor::ones(&row, x.dtype(), x.device())?, epsilon)?,
        };
        let scaled =
            gain.map_or(Ok(plain.clone()), |gain| plain.cast(gain.dtype()).try_mul(gain))?;
        bias.map_or(Ok(scaled.clone()), |bias| scaled.try_add(bias))
    }

    /// Over all the axes from one on.
    fn apply_from(self, call: &Call<'_, '_>, axis: isize, epsilon: f64) -> Result<Tensor> {
        let x = call.floats(0)?;
        let first = axis_of(&x, axis)?;
        let as_rows = |factor: Tensor| {
            let kept = factor.ndim().max(x.ndim() - first);
            let shape = Tensor::broadcast_shapes(&[factor.shape(), &x.shape()[first..]])?;
            factor.broadcast_to(&shape)?.flatten_axes((kept - (x.ndim() - first)) as isize, -1)
        };
        let (gain, bias) =
            (as_rows(call.tensor(1)?)?, call.optional(2, Call::tensor)?.map(as_rows).transpose()?);
        self.apply(&x.flatten_axes(axis, -1)?, Some(&gain), bias.as_ref(), epsilon)?
            .reshape(x.shape())
    }
}

/// Statistics always have at least 32 bits, whatever `stash_type` allows.
fn read_epsilon(node: &mut Attributes<'_>) -> f64 {
    node.accept("stash_type");
    node.float("epsilon", 1e-5)
}

fn layer_norm(node: &mut Attributes<'_>) -> Built {
    let (axis, epsilon) = (node.axis("axis").unwrap_or(-1), read_epsilon(node));
    let of_statistics = node.dtype("stash_type").unwrap_or(DType::F32);
    many(move |call| {
        let mut results = vec![Norm::Layer.apply_from(call, axis, epsilon)?];
        if call.wants(1) || call.wants(2) {
            let x = widened(&call.tensor(0)?);
            let axes = axes_from(axis_of(&x, axis)?, &x);
            let statistics =
                [x.mean_keepdims(&axes)?, (x.var_keepdims(&axes, 0)? + epsilon).rsqrt()];
            results.extend(statistics.map(|x| x.cast(of_statistics)));
        }
        Ok(results)
    })
}

fn rms_norm(node: &mut Attributes<'_>) -> Built {
    let (axis, epsilon) = (node.axis("axis").unwrap_or(-1), read_epsilon(node));
    one(move |call| Norm::Rms.apply_from(call, axis, epsilon))
}

/// `x * scale + shift`, where the first axis of those two is the channels'.
pub(in crate::onnx) fn scale_channels(
    x: &Tensor,
    scale: &Tensor,
    shift: &Tensor,
) -> Result<Tensor> {
    let wide = widened(x);
    let stretched = |factor: &Tensor| {
        let lined_up =
            (factor.ndim() + 1..x.ndim()).try_fold(factor.clone(), |x, _| x.expand_dims(-1))?;
        lined_up.cast(wide.dtype()).broadcast_to(x.shape())
    };
    Ok(wide.try_mul(stretched(scale)?)?.try_add(stretched(shift)?)?.cast(x.dtype()))
}

/// The scale and the shift, from the gain, the bias, the mean and the variance.
pub(in crate::onnx) fn batch_norm_factors(parts: [Tensor; 4], epsilon: f64) -> Result<[Tensor; 2]> {
    let dtype = if parts.iter().any(|x| x.dtype() == DType::F64) { DType::F64 } else { DType::F32 };
    let [gain, bias, mean, variance] = parts.map(|x| x.cast(dtype));
    let scale = gain.try_div((variance + epsilon).sqrt())?;
    let shift = bias.try_sub(mean.try_mul(&scale)?)?;
    Ok([scale, shift])
}

fn batch_norm(node: &mut Attributes<'_>) -> Built {
    let (epsilon, momentum) = (node.float("epsilon", 1e-5), node.float("momentum", 0.9));
    let is_training = node.flag("training_mode", false);
    // The shapes of the statistics say the same.
    node.accept("spatial");
    if (if is_training { 3 } else { 1 }..5).any(|output| node.has_output(output)) {
        return node.refuse("with the outputs that it had for training before opset 14");
    }
    many(move |call| {
        let x = call.floats(0)?;
        let mut parts = [call.floats(1)?, call.floats(2)?, call.floats(3)?, call.floats(4)?];
        let mut running = Vec::new();
        if is_training {
            let (wide, axes) = (widened(&x), [&[0], &axes_from(2, &x)[..]].concat());
            for (old, own) in parts[2..].iter_mut().zip([wide.mean(&axes)?, wide.var(&axes, 0)?]) {
                let kept = old.cast(own.dtype()) * momentum;
                running.push(kept.try_add(&own * (1.0 - momentum))?.cast(old.dtype()));
                *old = own;
            }
        }
        let [scale, shift] = batch_norm_factors(parts, epsilon)?;
        Ok([vec![scale_channels(&x, &scale, &shift)?], running].concat())
    })
}

/// Without the gain and the bias.
fn normalize_groups(x: &Tensor, groups: usize, epsilon: f64) -> Result<Tensor> {
    let len = product(spatial_sizes(x)?).saturating_mul(x.shape()[1] / groups.max(1));
    widened(x).reshape(&[x.shape()[0], groups, len])?.layer_norm(-1, epsilon)?.reshape(x.shape())
}

fn instance_norm(node: &mut Attributes<'_>) -> Built {
    let epsilon = node.float("epsilon", 1e-5);
    one(move |call| {
        let x = call.floats(0)?;
        let plain = normalize_groups(&x, size_along(&x, 1)?, epsilon)?;
        Ok(scale_channels(&plain, &call.tensor(1)?, &call.tensor(2)?)?.cast(x.dtype()))
    })
}

fn group_norm(node: &mut Attributes<'_>) -> Built {
    let (groups, epsilon) = (node.required("num_groups", Attributes::count)?, read_epsilon(node));
    let has_factors_by_group = node.opset < 21;
    one(move |call| {
        let x = call.floats(0)?;
        let plain = normalize_groups(&x, groups, epsilon)?;
        let repeats = if has_factors_by_group { x.shape()[1] / groups } else { 1 };
        let factor = |position| call.tensor(position)?.repeat(repeats, 0);
        Ok(scale_channels(&plain, &factor(1)?, &factor(2)?)?.cast(x.dtype()))
    })
}

fn mean_variance_norm(node: &mut Attributes<'_>) -> Built {
    let (axes, epsilon) = (node.axes("axes").unwrap_or(vec![0, 2, 3]), node.float("epsilon", 1e-9));
    one(move |call| {
        let x = call.floats(0)?;
        let (wide, axes) =
            (widened(&x), if axes.is_empty() { axes_from(0, &x) } else { axes.clone() });
        Ok(((&wide - wide.mean_keepdims(&axes)?) / (wide.std_keepdims(&axes, 0)? + epsilon))
            .cast(x.dtype()))
    })
}

fn lp_norm(node: &mut Attributes<'_>) -> Built {
    let (axis, order) = (node.axis("axis").unwrap_or(-1), node.count("p").unwrap_or(2));
    one(move |call| {
        let x = call.floats(0)?;
        let norms = widened(&x).vector_norm(order as f64, &[axis])?.expand_dims(axis)?;
        Ok((widened(&x) / norms.equal(0).select(1, &norms)).cast(x.dtype()))
    })
}

fn local_response_norm(node: &mut Attributes<'_>) -> Built {
    let size = node.required("size", Attributes::count)?;
    let (alpha, beta, bias) =
        (node.float("alpha", 1e-4), node.float("beta", 0.75), node.float("bias", 1.0));
    let options =
        WindowOptions::default().stride(&[1]).uneven_padding(&[((size - 1) / 2, size / 2)]);
    one(move |call| {
        let x = call.floats(0)?;
        let means =
            widened(&x).square().swapaxes(1, -1)?.avg_pool(&[size], &options)?.swapaxes(1, -1)?;
        Ok((widened(&x) / (means * alpha + bias).pow(beta)).cast(x.dtype()))
    })
}
