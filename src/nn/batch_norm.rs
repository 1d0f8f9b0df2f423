//! Batch normalisation.

use super::for_channels;
use crate::{DType, Device, Error, Frozen, Parameters, Result, Tensor, Visitor};

/// Normalises each channel of `[batch, channels, sizes..]` over all the other axes.
///
/// ```
/// # use anygpu::*;
/// # let device = Device::auto();
/// let mut norm = nn::BatchNorm::new(1, &device)?;
/// norm.forward_training(&Tensor::from_slice(&[10f32, 30.], &[2, 1], &device)?)?;
/// assert_eq!(norm.running_mean.item::<f32>()?, 2.0);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct BatchNorm {
    /// The gain.
    pub weight: Tensor,
    /// Added last.
    pub bias: Tensor,
    /// What [`forward`](Self::forward) takes for the mean. It has at least 32 bits.
    pub running_mean: Frozen,
    /// Likewise for the variance.
    pub running_var: Frozen,
    /// How many batches those have seen, as PyTorch's files have it.
    pub num_batches_tracked: Frozen,
    /// The share that a batch gets in the running statistics, at first 0.1.
    pub momentum: f64,
    /// At first 1e-5.
    pub epsilon: f64,
}

impl Parameters for BatchNorm {
    fn rebuild(&self, visitor: &mut Visitor<'_>) -> Result<Self> {
        Ok(Self {
            weight: visitor.field("weight", &self.weight)?,
            bias: visitor.field("bias", &self.bias)?,
            // A variance soon overflows f16, and a running mean in bf16 stops moving.
            running_mean: visitor.wide_field("running_mean", &self.running_mean)?,
            running_var: visitor.wide_field("running_var", &self.running_var)?,
            num_batches_tracked: visitor.field("num_batches_tracked", &self.num_batches_tracked)?,
            ..*self
        })
    }
}

impl BatchNorm {
    /// With a gain and a variance of 1, and a bias and a mean of 0.
    pub fn new(channels: usize, device: &Device) -> Result<Self> {
        let ones = Tensor::ones(&[channels], DType::F32, device)?;
        Ok(Self {
            bias: ones.zeros_like(),
            running_mean: Frozen(ones.zeros_like()),
            running_var: Frozen(ones.clone()),
            num_batches_tracked: Frozen(Tensor::zeros(&[], DType::I64, device)?),
            weight: ones,
            momentum: 0.1,
            epsilon: 1e-5,
        })
    }

    /// Normalises by the running statistics, as for inference.
    pub fn forward(&self, x: &Tensor) -> Result<Tensor> {
        let [gain, bias, mean, variance] = self.vectors_for(x)?;
        Ok(((x.widened() - mean) * (gain * (variance + self.epsilon).rsqrt()) + bias)
            .cast(x.dtype()))
    }

    /// Normalises by the batch's own statistics, and moves the running ones towards them.
    ///
    /// To differentiate it, use [`value_and_grad_mut`](crate::value_and_grad_mut).
    pub fn forward_training(&mut self, x: &Tensor) -> Result<Tensor> {
        let ([gain, bias, ..], x, epsilon) = (self.vectors_for(x)?, &x.eval()?, self.epsilon);
        let count = x.len() / x.shape()[1].max(1);
        if count < 2 {
            let reason =
                "a variance needs two values in each channel; use a larger batch, or `forward`";
            return Err(Error::shape("batch_norm", x.shape(), reason));
        }
        let [mean, variance] = statistics(&x.detach())?;
        let scale = gain.detach() * (&variance + epsilon).rsqrt();
        let y = ((x.detach().widened() - &mean) * scale + bias.detach()).cast(x.dtype());
        let y = y.traced_from([x, &gain, &bias]);
        y.add_rule(
            &[x, &gain, &bias],
            [x, &gain, &mean, &variance],
            move |g, [x, gain, mean, variance], totals| {
                // An outer gradient must see how they depend on `x`.
                let [mean, variance] =
                    if x.is_traced() { statistics(x)? } else { [mean.clone(), variance.clone()] };
                let g = g.eval()?;
                let axes = other_axes(x);
                let inverse = (variance + epsilon).rsqrt().eval()?;
                let deviations = || x.widened() - &mean;
                let plain = g.widened().sum_keepdims(&axes)?;
                let weighted = (deviations() * g.widened()).sum_keepdims(&axes)?;
                totals.add(0, || {
                    let slope = &weighted * &inverse * &inverse / -(count as f64);
                    Ok((deviations() * slope + g.widened() - &plain / count as f64)
                        * (gain * &inverse))
                })?;
                totals.add(1, || Ok(&weighted * &inverse))?;
                totals.add(2, || Ok(plain))
            },
        );

        let blend = |old: &Tensor, new: Tensor| {
            let blended = old.widened() * (1.0 - self.momentum)
                + new.flatten()?.cast(old.dtype().wide()) * self.momentum;
            blended.eval().map(Frozen)
        };
        let unbiased = variance * (count as f64 / (count - 1) as f64);
        (self.running_mean, self.running_var) =
            (blend(&self.running_mean, mean)?, blend(&self.running_var, unbiased)?);
        *self.num_batches_tracked = self.num_batches_tracked.try_add(1)?.eval()?;
        Ok(y)
    }

    /// The gain, the bias and the running statistics, in the wide dtype, and ready to broadcast.
    fn vectors_for(&self, x: &Tensor) -> Result<[Tensor; 4]> {
        x.check_float("batch_norm")?;
        let fitted = |vector: &Tensor| {
            x.device().check_same(vector.device(), "batch_norm")?;
            if x.shape().get(1..2) != Some(vector.shape()) {
                let reason = "the input must be [batch, channels, sizes..], with as many channels as the layer";
                return Err(Error::shapes("batch_norm", x.shape(), vector.shape(), reason));
            }
            x.widened().check_compatible("batch_norm", &vector.widened())?;
            for_channels(&vector.widened(), x.ndim())
        };
        Ok([
            fitted(&self.weight)?,
            fitted(&self.bias)?,
            fitted(&self.running_mean)?,
            fitted(&self.running_var)?,
        ])
    }
}

fn other_axes(x: &Tensor) -> Vec<isize> {
    (0..x.ndim() as isize).filter(|&axis| axis != 1).collect()
}

/// The mean and the variance of each channel.
fn statistics(x: &Tensor) -> Result<[Tensor; 2]> {
    let axes = Vec::from_iter((0..x.ndim()).filter(|&axis| axis != 1));
    let mean = x.centre(&axes)?.eval()?;
    let variance = (x.widened() - &mean).pow(2).mean_keepdims(&other_axes(x))?;
    Ok([mean, variance])
}
