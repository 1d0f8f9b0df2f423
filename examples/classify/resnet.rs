//! ResNet-18 and ResNet-34, with the names that timm and torchvision give their tensors.

use std::path::Path;

use anygpu::{DType, Device, Result, Tensor, TensorFile, WindowOptions};

use crate::support::Outcome;

const EPSILON: f64 = 1e-5;

/// A convolution, with the batch norm after it folded into its weight and a bias.
struct Conv {
    weight: Tensor,
    bias: Tensor,
    options: WindowOptions,
}

impl Conv {
    fn load(
        file: &mut TensorFile,
        [conv, norm]: [String; 2],
        stride: usize,
        device: &Device,
    ) -> Result<Self> {
        let mut load = |name: String| Ok(file.load(&name, device)?.cast(DType::F32));
        let weight = load(format!("{conv}.weight"))?.permute(&[2, 3, 1, 0])?;
        let [gain, bias, mean, variance] = ["weight", "bias", "running_mean", "running_var"]
            .map(|part| load(format!("{norm}.{part}")));
        let scale = gain?.try_mul((variance? + EPSILON).rsqrt())?;
        Ok(Self {
            options: WindowOptions::default().stride(&[stride]).padding(&[weight.shape()[0] / 2]),
            // It is read fastest with the outputs innermost in memory.
            weight: weight.try_mul(&scale)?.copy()?.permute(&[3, 2, 0, 1])?,
            bias: bias?.try_sub(mean?.try_mul(scale)?)?.reshape_signed(&[-1, 1, 1])?.eval()?,
        })
    }

    fn forward(&self, x: &Tensor) -> Result<Tensor> {
        x.conv(&self.weight, &self.options)?.try_add(&self.bias)
    }
}

struct Block {
    first: Conv,
    second: Conv,
    shortcut: Option<Conv>,
}

pub struct ResNet {
    stem: Conv,
    blocks: Vec<Block>,
    weight: Tensor,
    bias: Tensor,
}

impl ResNet {
    pub fn load(architecture: &str, weights: &Path, device: &Device) -> Outcome<Self> {
        let stages = match architecture {
            "resnet18" => [2, 2, 2, 2],
            "resnet34" => [3, 4, 6, 3],
            other => return Err(format!("`architecture` is {other}, and only resnet18 and resnet34 are implemented; choose another model").into()),
        };
        let (file, mut blocks) = (&mut TensorFile::open(weights)?, Vec::new());
        for (stage, count) in (1..).zip(stages) {
            for number in 0..count {
                let mut load = |names: [&str; 2], stride| {
                    Conv::load(
                        file,
                        names.map(|name| format!("layer{stage}.{number}.{name}")),
                        stride,
                        device,
                    )
                };
                let shrinks = stage > 1 && number == 0;
                blocks.push(Block {
                    first: load(["conv1", "bn1"], if shrinks { 2 } else { 1 })?,
                    second: load(["conv2", "bn2"], 1)?,
                    shortcut: shrinks
                        .then(|| load(["downsample.0", "downsample.1"], 2))
                        .transpose()?,
                });
            }
        }
        let [weight, bias] =
            ["fc.weight", "fc.bias"].map(|name| file.load(name, device)?.cast(DType::F32).eval());
        Ok(Self {
            stem: Conv::load(file, ["conv1".into(), "bn1".into()], 2, device)?,
            blocks,
            weight: weight?,
            bias: bias?,
        })
    }

    /// The logits of `[batch, 3, height, width]`.
    pub fn forward(&self, images: &Tensor) -> Result<Tensor> {
        // The greatest value is the same before the bias and ReLU, which then have a quarter of the work.
        let pooled = images
            .conv(&self.stem.weight, &self.stem.options)?
            .max_pool(&[3, 3], &WindowOptions::default().stride(&[2]).padding(&[1]))?;
        let mut x = pooled.try_add(&self.stem.bias)?.relu();
        for Block { first, second, shortcut } in &self.blocks {
            let change = second.forward(&first.forward(&x)?.relu())?;
            x = change
                .try_add(shortcut.as_ref().map_or(Ok(x.clone()), |conv| conv.forward(&x))?)?
                .relu();
        }
        x.mean(&[2, 3])?.linear(&self.weight, Some(&self.bias))
    }
}
