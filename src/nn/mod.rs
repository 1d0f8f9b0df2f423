//! Layers: plain structs of tensors, with PyTorch's names and initial values.
//!
//! They start in f32. [`Parameters::to_dtype`](crate::Parameters::to_dtype) converts them. Give each
//! layer a seed of its own.

mod batch_norm;
mod recurrent;

pub use self::{
    batch_norm::BatchNorm,
    recurrent::{Gru, Lstm, LstmState, RecurrentOptions, RecurrentWeights},
};
use crate::{DType, Device, Error, Result, Tensor, WindowOptions, parameters};

/// A weight, and a bias with an entry for each of `outputs`, within `1 / sqrt(inputs)` of zero.
fn initial(
    shape: &[usize],
    outputs: usize,
    seed: u64,
    device: &Device,
) -> Result<(Tensor, Option<Tensor>)> {
    let inputs: f64 = shape[1..].iter().map(|&size| size as f64).product();
    let draw = |shape, seed| {
        ((Tensor::uniform(shape, seed, device)? * 2 - 1) / inputs.max(1.0).sqrt()).eval()
    };
    Ok((draw(shape, seed)?, Some(draw(&[outputs], !seed)?)))
}

/// `x @ weight.T + bias`.
///
/// ```
/// # use anygpu::*;
/// # let device = Device::auto();
/// let layer = nn::Linear::new(3, 2, 0, &device)?;
/// assert_eq!(layer.forward(&Tensor::ones(&[5, 3], DType::F32, &device)?)?.shape(), [5, 2]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Linear {
    /// `[outputs, inputs]`.
    pub weight: Tensor,
    /// `[outputs]`.
    pub bias: Option<Tensor>,
}

parameters!(Linear { weight, bias });

impl Linear {
    /// With random values.
    pub fn new(inputs: usize, outputs: usize, seed: u64, device: &Device) -> Result<Self> {
        initial(&[outputs, inputs], outputs, seed, device)
            .map(|(weight, bias)| Self { weight, bias })
    }

    /// The same layer with no bias.
    #[must_use]
    pub fn without_bias(self) -> Self {
        Self { bias: None, ..self }
    }

    /// Applies it to the last axis.
    pub fn forward(&self, x: &Tensor) -> Result<Tensor> {
        x.linear(&self.weight, self.bias.as_ref())
    }
}

/// Defines a layer around one of the convolutions.
macro_rules! convolution {
    ($(#[$doc:meta])* $Layer:ident, $method:ident, |$inputs:ident, $outputs:ident| $channels:expr) => {
        $(#[$doc])*
        #[derive(Clone, Debug)]
        pub struct $Layer {
            #[doc = concat!("As [`Tensor::", stringify!($method), "`] takes it.")]
            pub weight: Tensor,
            /// `[outputs]`.
            pub bias: Option<Tensor>,
            /// How its windows slide.
            pub options: WindowOptions,
        }

        parameters!($Layer { weight, bias; options });

        impl $Layer {
            /// With random values. `size` has the window's one to three sizes.
            pub fn new($inputs: usize, $outputs: usize, size: &[usize], options: WindowOptions, seed: u64, device: &Device) -> Result<Self> {
                let ([whole, divided], groups) = ($channels, options.group_count());
                if groups == 0 || !whole.is_multiple_of(groups) || !divided.is_multiple_of(groups) {
                    let reason = format!("{} inputs and {} outputs cannot be divided into {groups} groups; choose a divisor of both", $inputs, $outputs);
                    return Err(Error::argument(stringify!($method), reason));
                }
                let (weight, bias) = initial(&[&[whole, divided / groups], size].concat(), $outputs, seed, device)?;
                Ok(Self { weight, bias, options })
            }

            /// The same layer with no bias.
            #[must_use]
            pub fn without_bias(self) -> Self {
                Self { bias: None, ..self }
            }

            /// Applies it to `[batch, channels, sizes..]`.
            pub fn forward(&self, x: &Tensor) -> Result<Tensor> {
                let y = x.$method(&self.weight, &self.options)?;
                self.bias.iter().try_fold(y, |y, bias| y.try_add(for_channels(bias, self.weight.ndim())?))
            }
        }
    };
}

convolution! {
    /// A convolution in one to three dimensions, and a bias.
    ///
    /// ```
    /// # use anygpu::*;
    /// # let device = Device::auto();
    /// let layer = nn::Conv::new(3, 8, &[3, 3], WindowOptions::default().padding(&[1]), 0, &device)?;
    /// let boards = Tensor::ones(&[2, 3, 6, 7], DType::F32, &device)?;
    /// assert_eq!(layer.forward(&boards)?.shape(), [2, 8, 6, 7]);
    /// # Ok::<(), Error>(())
    /// ```
    Conv, conv, |inputs, outputs| [outputs, inputs]
}

convolution! {
    /// A transposed convolution in one to three dimensions, and a bias.
    ConvTranspose, conv_transpose, |inputs, outputs| [inputs, outputs]
}

/// A vector, as it broadcasts along axis 1 of so many.
fn for_channels(vector: &Tensor, rank: usize) -> Result<Tensor> {
    (2..rank).try_fold(vector.clone(), |vector, _| vector.expand_dims(-1))
}

/// A table of vectors.
///
/// ```
/// # use anygpu::*;
/// # let device = Device::auto();
/// let table = nn::Embedding::new(10, 4, 0, &device)?;
/// assert_eq!(table.forward(&Tensor::from_slice(&[7, 0, 7], &[3], &device)?)?.shape(), [3, 4]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Embedding {
    /// `[entries, features]`.
    pub weight: Tensor,
}

parameters!(Embedding { weight });

impl Embedding {
    /// With standard normal values.
    pub fn new(entries: usize, features: usize, seed: u64, device: &Device) -> Result<Self> {
        Ok(Self { weight: Tensor::normal(&[entries, features], seed, device)?.eval()? })
    }

    /// The vector of each index.
    pub fn forward(&self, indices: &Tensor) -> Result<Tensor> {
        self.weight.take(indices, 0)
    }
}

/// [`Tensor::layer_norm_affine`].
#[derive(Clone, Debug)]
pub struct LayerNorm {
    /// The gain.
    pub weight: Tensor,
    /// Added last.
    pub bias: Tensor,
    /// At first 1e-5.
    pub epsilon: f64,
}

parameters!(LayerNorm { weight, bias; epsilon });

impl LayerNorm {
    /// With a gain of 1 and a bias of 0.
    pub fn new(features: usize, device: &Device) -> Result<Self> {
        let weight = Tensor::ones(&[features], DType::F32, device)?;
        Ok(Self { bias: weight.zeros_like(), weight, epsilon: 1e-5 })
    }

    /// Applies it to the last axis.
    pub fn forward(&self, x: &Tensor) -> Result<Tensor> {
        x.layer_norm_affine(&self.weight, &self.bias, self.epsilon)
    }
}

/// [`Tensor::rms_norm`].
#[derive(Clone, Debug)]
pub struct RmsNorm {
    /// The gain.
    pub weight: Tensor,
    /// At first `f32::EPSILON`.
    pub epsilon: f64,
}

parameters!(RmsNorm { weight; epsilon });

impl RmsNorm {
    /// With a gain of 1.
    pub fn new(features: usize, device: &Device) -> Result<Self> {
        Ok(Self {
            weight: Tensor::ones(&[features], DType::F32, device)?,
            epsilon: f32::EPSILON.into(),
        })
    }

    /// Applies it to the last axis.
    pub fn forward(&self, x: &Tensor) -> Result<Tensor> {
        x.rms_norm(&self.weight, self.epsilon)
    }
}

/// Zeroes each element with some probability, and scales the others so that the mean stays. A seed
/// drops the same elements on every device, so give each step and each layer its own.
///
/// ```
/// # use anygpu::*;
/// # let device = Device::auto();
/// let kept = nn::dropout(&Tensor::ones(&[100], DType::F32, &device)?, 0.75, 1)?;
/// assert!(kept.to_vec::<f32>()?.iter().all(|x| [0., 4.].contains(x)));
/// # Ok::<(), Error>(())
/// ```
pub fn dropout(x: &Tensor, probability: f64, seed: u64) -> Result<Tensor> {
    if !(0.0..=1.0).contains(&probability) {
        return Err(Error::argument(
            "dropout",
            format!("the probability is {probability}; use 0 to 1"),
        ));
    }
    let scaled = x.try_div(if probability < 1.0 { 1.0 - probability } else { 1.0 })?;
    // The seed's own numbers may have made `x`.
    let seed = seed ^ 0x9e37_79b9_7f4a_7c15;
    Tensor::uniform(x.shape(), seed, x.device())?.less(probability).try_select(0, scaled)
}
