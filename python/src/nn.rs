//! The operations of neural networks.

use anygpu::{AttentionOptions, Frozen, Tensor, WindowOptions, nn};
use pyo3::prelude::*;

use crate::{
    dtype::Dtype,
    table::{Input, table},
};

#[derive(FromPyObject)]
struct Window {
    stride: Option<Vec<usize>>,
    padding: Vec<usize>,
    dilation: Vec<usize>,
    output_padding: Option<Vec<usize>>,
    groups: usize,
}

impl Window {
    fn options(&self) -> WindowOptions {
        let mut options = WindowOptions::default()
            .padding(&self.padding)
            .dilation(&self.dilation)
            .groups(self.groups);
        if let Some(stride) = &self.stride {
            options = options.stride(stride);
        }
        if let Some(output_padding) = &self.output_padding {
            options = options.output_padding(output_padding);
        }
        options
    }
}

#[derive(FromPyObject)]
struct Attention {
    mask: Option<Input>,
    is_causal: bool,
    scale: Option<f64>,
}

impl Attention {
    fn options(&self) -> AttentionOptions {
        let mut options = AttentionOptions::default();
        if self.is_causal {
            options = options.causal();
        }
        if let Some(mask) = &self.mask {
            options = options.mask(mask);
        }
        if let Some(scale) = self.scale {
            options = options.scale(scale);
        }
        options
    }
}

#[derive(FromPyObject)]
struct BatchNorm {
    weight: Input,
    bias: Input,
    running_mean: Input,
    running_var: Input,
    momentum: f64,
    epsilon: f64,
}

impl BatchNorm {
    /// The result, and the running statistics after it.
    fn forward(self, x: &Tensor, is_training: bool) -> anygpu::Result<[Tensor; 3]> {
        let mut layer = nn::BatchNorm {
            weight: self.weight.0,
            bias: self.bias.0,
            running_mean: Frozen(self.running_mean.detach()),
            running_var: Frozen(self.running_var.detach()),
            momentum: self.momentum,
            epsilon: self.epsilon,
            ..nn::BatchNorm::new(0, x.device())?
        };
        let y = if is_training { layer.forward_training(x) } else { layer.forward(x) }?;
        Ok([y, layer.running_mean.0, layer.running_var.0])
    }
}

table! {
    gelu(x: Input) = x.try_gelu();
    gelu_tanh(x: Input) = x.try_gelu_tanh();
    leaky_relu(x: Input, slope: f64) = x.try_leaky_relu(slope);
    softmax(x: Input, axis: isize) = x.softmax(axis);
    log_softmax(x: Input, axis: isize) = x.log_softmax(axis);
    linear(x: Input, weight: Input, bias: Option<Input>) = x.linear(&weight, bias.as_deref());
    one_hot(labels: Input, classes: usize, dtype: Dtype) = labels.one_hot(classes, dtype.0);
    dropout(x: Input, probability: f64, seed: u64) = nn::dropout(&x, probability, seed);

    conv(x: Input, weight: Input, window: Window) = x.conv(&weight, &window.options());
    conv_transpose(x: Input, weight: Input, window: Window) = x.conv_transpose(&weight, &window.options());
    max_pool(x: Input, size: Vec<usize>, window: Window) = x.max_pool(&size, &window.options());
    avg_pool(x: Input, size: Vec<usize>, window: Window) = x.avg_pool(&size, &window.options());
    upsample_nearest(x: Input, factors: Vec<usize>) = x.upsample_nearest(&factors);
    resize_bilinear(x: Input, sizes: Vec<usize>, align_corners: bool) = x.resize_bilinear(&sizes, align_corners);
    attention(queries: Input, keys: Input, values: Input, options: Attention) = queries.attention(&keys, &values, &options.options());

    layer_norm(x: Input, epsilon: f64) = x.layer_norm(-1, epsilon);
    layer_norm_affine(x: Input, weight: Input, bias: Input, epsilon: f64) = x.layer_norm_affine(&weight, &bias, epsilon);
    rms_norm(x: Input, weight: Input, epsilon: f64) = x.rms_norm(&weight, epsilon);
    batch_norm(x: Input, layer: BatchNorm, is_training: bool) = layer.forward(&x, is_training);

    cross_entropy(logits: Input, targets: Input, ignored: Option<i64>) = match ignored {
        Some(ignored) => logits.cross_entropy_ignoring(&targets, ignored),
        None => logits.cross_entropy(&targets),
    };
    cross_entropy_rows(logits: Input, targets: Input, ignored: Option<i64>) = logits.cross_entropy_rows(&targets, ignored);
    binary_cross_entropy(logits: Input, targets: Input) = logits.binary_cross_entropy_with_logits(&targets);
    binary_cross_entropy_each(logits: Input, targets: Input) = logits.binary_cross_entropy_each(&targets);
}
