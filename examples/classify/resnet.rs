//! ResNet-18 and ResNet-34, with the names that timm and torchvision give their tensors.

use std::path::Path;

use anygpu::{DType, Device, Error, Result, Tensor, TensorFile, WindowOptions};

const EPSILON: f64 = 1e-5;

/// Gives the tensor of a name and a shape.
type Weights<'a> = dyn FnMut(&str, &[usize]) -> Result<Tensor> + 'a;

/// A convolution, with the batch norm after it folded into its weight and a bias.
struct Conv {
    weight: Tensor,
    bias: Tensor,
    options: WindowOptions,
}

impl Conv {
    fn new(
        weights: &mut Weights<'_>,
        [conv, norm]: [String; 2],
        shape: [usize; 4],
        stride: usize,
    ) -> Result<Self> {
        let weight = weights(&format!("{conv}.weight"), &shape)?.permute(&[2, 3, 1, 0])?;
        let [gain, bias, mean, variance] = ["weight", "bias", "running_mean", "running_var"]
            .map(|part| weights(&format!("{norm}.{part}"), &shape[..1]));
        let scale = gain? * (variance? + EPSILON).rsqrt();
        Ok(Self {
            options: WindowOptions::default().stride(&[stride]).padding(&[weight.shape()[0] / 2]),
            // It is read fastest with the outputs innermost in memory.
            weight: (weight * &scale).copy()?.permute(&[3, 2, 0, 1])?,
            bias: (bias? - mean? * scale).reshape_signed(&[-1, 1, 1])?.eval()?,
        })
    }

    fn forward(&self, x: &Tensor) -> Result<Tensor> {
        Ok(x.conv(&self.weight, &self.options)? + &self.bias)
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
    pub fn load(architecture: &str, classes: usize, path: &Path, device: &Device) -> Result<Self> {
        let mut file = TensorFile::open(path)?;
        Self::new(architecture, classes, &mut |name, shape| {
            file.load_weight(name, shape, DType::F32, device)
        })
    }

    pub fn new(architecture: &str, classes: usize, weights: &mut Weights<'_>) -> Result<Self> {
        let stages = match architecture {
            "resnet18" => [2, 2, 2, 2],
            "resnet34" => [3, 4, 6, 3],
            other => {
                let reason = format!(
                    "`architecture` is {other}, and only resnet18 and resnet34 are implemented; choose another model"
                );
                return Err(Error::argument("config.json", reason));
            }
        };
        let mut blocks = Vec::new();
        for (stage, count) in (1..).zip(stages) {
            for number in 0..count {
                let outputs = 32 << stage;
                let stride = if stage > 1 && number == 0 { 2 } else { 1 };
                let mut conv = |names: [&str; 2], side, stride| {
                    let names = names.map(|name| format!("layer{stage}.{number}.{name}"));
                    Conv::new(weights, names, [outputs, outputs / stride, side, side], stride)
                };
                blocks.push(Block {
                    first: conv(["conv1", "bn1"], 3, stride)?,
                    second: conv(["conv2", "bn2"], 3, 1)?,
                    shortcut: (stride > 1)
                        .then(|| conv(["downsample.0", "downsample.1"], 1, stride))
                        .transpose()?,
                });
            }
        }
        Ok(Self {
            stem: Conv::new(weights, ["conv1".into(), "bn1".into()], [64, 3, 7, 7], 2)?,
            blocks,
            weight: weights("fc.weight", &[classes, 512])?,
            bias: weights("fc.bias", &[classes])?,
        })
    }

    /// The logits of `[batch, 3, height, width]`.
    pub fn forward(&self, images: &Tensor) -> Result<Tensor> {
        // The greatest value is the same before the bias and ReLU, which then have a quarter of the work.
        let pooled = images
            .conv(&self.stem.weight, &self.stem.options)?
            .max_pool(&[3, 3], &WindowOptions::default().stride(&[2]).padding(&[1]))?;
        let mut x = (pooled + &self.stem.bias).relu();
        for Block { first, second, shortcut } in &self.blocks {
            let residual = match shortcut {
                Some(conv) => conv.forward(&x)?,
                None => x.clone(),
            };
            let hidden = first.forward(&x)?.relu();
            x = (second.forward(&hidden)? + residual).relu();
        }
        x.mean(&[2, 3])?.linear(&self.weight, Some(&self.bias))
    }
}
