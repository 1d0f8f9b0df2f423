//! The Llama architecture: RMS norm, rotary positions, grouped heads and a gated feed-forward layer.

use std::{f64::consts::TAU, io, path::Path};

use anygpu::{AttentionOptions, DType, Device, Error, Result, Tensor, TensorFile};
use serde_json::{Value, json};

#[derive(serde::Deserialize)]
pub struct Config {
    hidden_size: usize,
    intermediate_size: usize,
    vocab_size: usize,
    num_hidden_layers: usize,
    num_attention_heads: usize,
    num_key_value_heads: Option<usize>,
    head_dim: Option<usize>,
    max_position_embeddings: usize,
    rms_norm_eps: f64,
    #[serde(default)]
    tie_word_embeddings: bool,
    rope_theta: Option<f64>,
    #[serde(default)]
    rope_parameters: Value,
    #[serde(default)]
    rope_scaling: Value,
}

/// Llama 3 stretches its context by slowing the rotations that have long waves.
#[derive(serde::Deserialize)]
struct Stretch {
    factor: f64,
    low_freq_factor: f64,
    high_freq_factor: f64,
    original_max_position_embeddings: f64,
}

impl Stretch {
    fn apply(&self, frequency: f64) -> f64 {
        let turns = self.original_max_position_embeddings * frequency / TAU;
        let kept = (turns - self.low_freq_factor) / (self.high_freq_factor - self.low_freq_factor);
        let kept = if turns <= self.low_freq_factor { 0.0 } else { kept.min(1.0) };
        frequency * (kept + (1.0 - kept) / self.factor)
    }
}

impl Config {
    pub fn parse(text: &str) -> Result<Self> {
        let refuse = |reason: String| Error::argument("config.json", reason);
        let settings: Value =
            serde_json::from_str(text).map_err(|error| refuse(error.to_string()))?;
        // What each of these must be, if it is set at all.
        let implemented = [
            ("model_type", json!("llama")),
            ("hidden_act", json!("silu")),
            ("attention_bias", json!(false)),
            ("mlp_bias", json!(false)),
            ("rope_interleaved", json!(false)),
            ("rope_parameters/partial_rotary_factor", json!(1.0)),
            ("partial_rotary_factor", json!(1.0)),
            ("sliding_window", Value::Null),
            ("quantization_config", Value::Null),
        ];
        for (name, known) in implemented {
            if let Some(found) = settings
                .pointer(&format!("/{name}"))
                .filter(|found| !found.is_null() && **found != known)
            {
                return Err(refuse(format!(
                    "`{name}` is {found}, and only {known} is implemented; choose another model"
                )));
            }
        }
        let config: Self = serde_json::from_str(text).map_err(|error| refuse(error.to_string()))?;
        config.stretch()?;
        Ok(config)
    }

    fn stretch(&self) -> Result<Option<Stretch>> {
        let (name, rope) = match &self.rope_scaling {
            Value::Null => ("rope_parameters", &self.rope_parameters),
            scaling => ("rope_scaling", scaling),
        };
        let refuse =
            |reason: &str| Error::argument("config.json", format!("`{name}` is {rope}, {reason}"));
        match rope["rope_type"].as_str().or(rope["type"].as_str()) {
            None | Some("default") => Ok(None),
            Some("llama3") => {
                serde_json::from_value(rope.clone()).map_err(|error| refuse(&error.to_string()))
            }
            _ => Err(refuse(
                "and only the types default and llama3 are implemented; choose another model",
            )),
        }
    }

    /// For each pair of a head's features, the angle from one token to the next.
    fn frequencies(&self) -> Result<Vec<f64>> {
        let theta = self.rope_parameters["rope_theta"].as_f64().or(self.rope_theta).unwrap_or(1e4);
        let width = self.head_width();
        let stretch = self.stretch()?;
        let plain = (0..width / 2).map(|pair| theta.powf(-2.0 * pair as f64 / width as f64));
        Ok(plain
            .map(|plain| stretch.as_ref().map_or(plain, |stretch| stretch.apply(plain)))
            .collect())
    }

    /// Of the queries, and of the keys.
    fn heads(&self) -> [usize; 2] {
        [self.num_attention_heads, self.num_key_value_heads.unwrap_or(self.num_attention_heads)]
    }

    fn head_width(&self) -> usize {
        self.head_dim.unwrap_or(self.hidden_size / self.num_attention_heads.max(1))
    }
}

struct Layer {
    attention_gain: Tensor,
    /// The weights of the queries, keys and values, one below the other, so that they are one product.
    qkv: Tensor,
    output: Tensor,
    mlp_gain: Tensor,
    gate_and_up: Tensor,
    down: Tensor,
}

pub struct Llama {
    config: Config,
    words: Tensor,
    layers: Vec<Layer>,
    gain: Tensor,
    head: Tensor,
}

/// What a model remembers of a text.
pub struct Cache {
    /// For each layer, the heads of the keys and then those of the values, as `[1, heads, capacity, width]`.
    layers: Vec<Tensor>,
    /// `[capacity, 2, 2, width / 2]`: for each position, the matrices that rotate pairs of features.
    rotations: Tensor,
    /// For each head of the queries, keys and values, whether it has positions.
    is_rotated: Tensor,
    /// How many tokens it holds. Lower it to forget the last ones.
    pub len: usize,
}

impl Llama {
    /// With no dtype, the checkpoint's own.
    pub fn load(
        config: Config,
        weights: &Path,
        dtype: Option<DType>,
        device: &Device,
    ) -> Result<Self> {
        let refuse = |reason: String| {
            Error::file(weights, io::Error::new(io::ErrorKind::InvalidData, reason))
        };
        let mut file = TensorFile::open(weights)?;
        let mut unused = file.tensors().clone();
        let stored = unused.get("model.embed_tokens.weight").and_then(|info| info.dtype);
        let dtype = dtype.or(stored).unwrap_or(DType::F32);
        let model = Self::new(config, |name, shape| {
            unused.remove(name);
            file.load_weight(name, shape, dtype, device)
        })?;
        match unused
            .keys()
            .find(|name| *name != "lm_head.weight" && !name.ends_with("rotary_emb.inv_freq"))
        {
            Some(name) => {
                Err(refuse(format!("it has `{name}`, which Llama does not; choose another model")))
            }
            None => Ok(model),
        }
    }

    /// `weight` gives the tensor of a name and a shape.
    pub fn new(
        config: Config,
        mut weight: impl FnMut(&str, &[usize]) -> Result<Tensor>,
    ) -> Result<Self> {
        let mut load = |name: &str, shape: &[usize]| weight(&format!("{name}.weight"), shape);
        let hidden = config.hidden_size;
        let wide = config.intermediate_size;
        let [queries, keys] = config.heads().map(|heads| heads.saturating_mul(config.head_width()));
        let layer = |number: usize| -> Result<Layer> {
            let mut load =
                |name: &str, shape: &[usize]| load(&format!("model.layers.{number}.{name}"), shape);
            let qkv = [
                load("self_attn.q_proj", &[queries, hidden])?,
                load("self_attn.k_proj", &[keys, hidden])?,
                load("self_attn.v_proj", &[keys, hidden])?,
            ];
            let gate_and_up =
                [load("mlp.gate_proj", &[wide, hidden])?, load("mlp.up_proj", &[wide, hidden])?];
            Ok(Layer {
                attention_gain: load("input_layernorm", &[hidden])?,
                qkv: Tensor::concatenate(&qkv, 0)?,
                output: load("self_attn.o_proj", &[hidden, queries])?,
                mlp_gain: load("post_attention_layernorm", &[hidden])?,
                gate_and_up: Tensor::concatenate(&gate_and_up, 0)?,
                down: load("mlp.down_proj", &[hidden, wide])?,
            })
        };
        let layers = (0..config.num_hidden_layers).map(layer).collect::<Result<_>>()?;
        let words = load("model.embed_tokens", &[config.vocab_size, hidden])?;
        let gain = load("model.norm", &[hidden])?;
        let head = if config.tie_word_embeddings {
            words.clone()
        } else {
            load("lm_head", words.shape())?
        };
        Ok(Self { config, words, layers, gain, head })
    }

    /// The most tokens that it was trained on.
    pub fn context(&self) -> usize {
        self.config.max_position_embeddings
    }

    /// An empty one, with room for so many tokens.
    pub fn cache(&self, capacity: usize) -> Result<Cache> {
        let config = &self.config;
        let device = self.words.device();
        let cpu = &Device::cpu();
        let width = config.head_width();
        let angles = Tensor::arange(0..capacity as i64, DType::F64, cpu)?.expand_dims(1)?
            * Tensor::from_vec(config.frequencies()?, &[width / 2], cpu)?;
        let rotations =
            Tensor::stack(&[angles.cos(), angles.sin(), -angles.sin(), angles.cos()], 1)?;
        let shape = [1, 2 * config.heads()[1], capacity, width];
        let empty = |_| Tensor::zeros(&shape, self.words.dtype(), device)?.eval();
        let [queries, shared] = config.heads();
        let is_rotated = (0..queries + 2 * shared).map(|head| head < queries + shared);
        Ok(Cache {
            layers: self.layers.iter().map(empty).collect::<Result<_>>()?,
            is_rotated: Tensor::from_vec(
                is_rotated.collect(),
                &[queries + 2 * shared, 1, 1, 1],
                device,
            )?,
            rotations: rotations.unflatten(1, &[2, 2])?.cast(DType::F32).to(device)?.eval()?,
            len: 0,
        })
    }

    /// Reads some more tokens, and gives the logits of the next.
    pub fn forward(&self, tokens: &[u32], cache: &mut Cache) -> Result<Tensor> {
        let start = cache.len;
        let epsilon = self.config.rms_norm_eps;
        let rotations = cache.rotations.slice(0, start..start + tokens.len())?;
        let mut x = self
            .words
            .take(&Tensor::from_vec(tokens.to_vec(), &[tokens.len()], self.words.device())?, 0)?;
        for (layer, remembered) in self.layers.iter().zip(&mut cache.layers) {
            let qkv = x.rms_norm(&layer.attention_gain, epsilon)?.linear(&layer.qkv, None)?;
            let heads = self.rotated_heads(&qkv, &rotations, &cache.is_rotated)?;
            x = self.attend(&heads, remembered, start)?.linear(&layer.output, None)? + x;
            let halves = x
                .rms_norm(&layer.mlp_gain, epsilon)?
                .linear(&layer.gate_and_up, None)?
                .split(2, -1)?;
            x = (halves[0].silu() * &halves[1]).linear(&layer.down, None)? + x;
        }
        cache.len += tokens.len();
        x.at(&[-1])?.rms_norm(&self.gain, epsilon)?.linear(&self.head, None)
    }

    /// `[1, heads, tokens, width]`. Each feature of a head's first half is paired with its like in the second.
    fn rotated_heads(
        &self,
        qkv: &Tensor,
        rotations: &Tensor,
        is_rotated: &Tensor,
    ) -> Result<Tensor> {
        let half_width = self.config.head_width() as isize / 2;
        let halves = qkv.unflatten(1, &[-1, 2, half_width])?.swapaxes(0, 1)?;
        let term = |half: usize| -> Result<Tensor> {
            Ok(halves.slice(2, half..=half)?.broadcast_to(halves.shape())?.cast(DType::F32)
                * rotations.index_axis(1, half as isize)?)
        };
        let rotated = (term(0)? + term(1)?).cast(qkv.dtype());
        is_rotated.select(rotated, &halves).eval()?.flatten_axes(2, 3)?.expand_dims(0)
    }

    fn attend(&self, heads: &Tensor, remembered: &mut Tensor, start: usize) -> Result<Tensor> {
        let [queries, shared] = self.config.heads();
        remembered.assign(&[0, 0, start, 0], &heads.slice(1, queries..)?)?;
        let known = remembered.slice(2, ..start + heads.shape()[2])?;
        let mixed = heads.slice(1, ..queries)?.attention(
            &known.slice(1, ..shared)?,
            &known.slice(1, shared..)?,
            &AttentionOptions::default().causal(),
        )?;
        mixed.at(&[0])?.swapaxes(0, 1)?.flatten_axes(1, 2)
    }
}
