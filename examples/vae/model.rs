//! A small variational autoencoder, and its training.

use std::collections::BTreeMap;

use anygpu::{DType, Device, Result, Tensor, optim::Adam, value_and_grad};

pub const SIDE: usize = 12;
const PIXELS: usize = SIDE * SIDE;
const HIDDEN: usize = 64;
const LATENT: usize = 2;
const BATCH: usize = 64;

/// Each layer's name, inputs and outputs.
const LAYERS: [(&str, usize, usize); 5] = [
    ("encode", PIXELS, HIDDEN),
    ("mean", HIDDEN, LATENT),
    ("log_variance", HIDDEN, LATENT),
    ("expand", LATENT, HIDDEN),
    ("draw", HIDDEN, PIXELS),
];

/// By `LAYER.weight` and `LAYER.bias`.
pub type Parameters = BTreeMap<String, Tensor>;

/// Its weights are `[inputs, outputs]`.
pub struct Model(pub Parameters);

/// A batch of pictures, each of a soft blob in a random place.
fn blobs(seed: u64, device: &Device) -> Result<Tensor> {
    let centres = Tensor::uniform(&[2, BATCH, 1], seed, device)? * (SIDE - 5) as f32 + 2.0;
    let distances = Tensor::arange(0..SIDE as i64, DType::F32, device)? - centres;
    let falloff = (&distances * &distances * -0.2).exp();
    let rows = falloff.slice(0, ..1)?.reshape(&[BATCH, SIDE, 1])?;
    (rows * falloff.slice(0, 1..)?.reshape(&[BATCH, 1, SIDE])?).reshape(&[BATCH, PIXELS])
}

impl Model {
    pub fn random(device: &Device) -> Result<Self> {
        let mut parameters = Parameters::new();
        for (seed, (name, inputs, outputs)) in (0..).zip(LAYERS) {
            parameters.insert(
                format!("{name}.weight"),
                Tensor::normal(&[inputs, outputs], seed, device)? / (inputs as f32).sqrt(),
            );
            parameters
                .insert(format!("{name}.bias"), Tensor::zeros(&[outputs], DType::F32, device)?);
        }
        Ok(Self(parameters))
    }

    /// `None` if the tensors are not those of this model.
    pub fn from_parameters(parameters: Parameters) -> Option<Self> {
        let has = |name: String, shape: &[usize]| {
            parameters
                .get(&name)
                .is_some_and(|tensor| tensor.shape() == shape && tensor.dtype() == DType::F32)
        };
        let is_whole = LAYERS.iter().all(|&(name, inputs, outputs)| {
            has(format!("{name}.weight"), &[inputs, outputs])
                && has(format!("{name}.bias"), &[outputs])
        });
        is_whole.then_some(Self(parameters))
    }

    fn layer(&self, name: &str, input: &Tensor) -> Result<Tensor> {
        Ok(input.matmul(&self.0[&format!("{name}.weight")])? + &self.0[&format!("{name}.bias")])
    }

    /// The loss for each picture, on average.
    fn loss(&self, pictures: &Tensor, noise: &Tensor) -> Result<Tensor> {
        let encoded = self.layer("encode", pictures)?.tanh();
        let mean = self.layer("mean", &encoded)?;
        let log_variance = self.layer("log_variance", &encoded)?;
        let code = &mean + (&log_variance * 0.5).exp() * noise;
        let logits = self.layer("draw", &self.layer("expand", &code)?.tanh())?;
        let divergence = (log_variance.exp() + mean.pow(2) - 1.0 - &log_variance) * 0.5;
        Ok((logits.binary_cross_entropy_each(pictures)?.sum_all()? + divergence.sum_all()?)
            / BATCH as f32)
    }

    /// One picture of the decodings of a grid of codes.
    pub fn decode_grid(&self, cells: usize, device: &Device) -> Result<Tensor> {
        let steps =
            (Tensor::arange(0..cells as i64, DType::F32, device)? / (cells - 1) as f32 - 0.5) * 3.0;
        let across = steps.broadcast_to(&[cells, cells])?;
        let codes = Tensor::stack(&[across.t(), across], -1)?;
        let pictures = self.layer("draw", &self.layer("expand", &codes)?.tanh())?.sigmoid();
        pictures
            .reshape(&[cells, cells, SIDE, SIDE])?
            .permute(&[0, 2, 1, 3])?
            .reshape(&[cells * SIDE, cells * SIDE])
    }
}

pub struct Trainer {
    pub model: Model,
    adam: Adam,
    device: Device,
}

impl Trainer {
    pub fn new(device: &Device) -> Result<Self> {
        Ok(Self {
            model: Model::random(device)?,
            adam: Adam::new(0.01).betas(0.9, 0.99),
            device: device.clone(),
        })
    }

    /// Learns from one batch, and returns its loss. Nothing here waits for the device.
    pub fn step(&mut self) -> Result<Tensor> {
        let seed = 1000 + 2 * self.adam.steps();
        let pictures = blobs(seed, &self.device)?;
        let noise = Tensor::normal(&[BATCH, LATENT], seed + 1, &self.device)?;
        let (loss, gradients) =
            value_and_grad(&self.model.0, |traced| Model(traced.clone()).loss(&pictures, &noise))?;
        self.adam.step(&mut self.model.0, &gradients).map(|()| loss)
    }
}
