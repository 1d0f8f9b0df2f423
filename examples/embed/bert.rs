//! The encoder of BERT and RoBERTa.

use std::{collections::BTreeMap, path::Path};

use anygpu::{AttentionOptions, Device, Tensor};

use crate::support::{Outcome, read_json};

#[derive(serde::Deserialize)]
pub struct Config {
    model_type: Option<String>,
    num_hidden_layers: usize,
    num_attention_heads: isize,
    max_position_embeddings: Option<usize>,
    layer_norm_eps: Option<f64>,
    hidden_act: Option<String>,
    position_embedding_type: Option<String>,
    pad_token_id: Option<u32>,
    #[serde(default)]
    is_decoder: bool,
}

fn not_implemented(setting: &str, value: &str, known: &str) -> String {
    format!(
        "config.json: `{setting}` is {value}, and only {known} is implemented; choose another model"
    )
}

impl Config {
    /// It refuses what is not implemented, so that no weights are downloaded in vain.
    pub fn read(path: &Path) -> Outcome<Self> {
        // Other kinds of model name their sizes differently.
        let settings: serde_json::Value = read_json(path)?;
        if let Some(other) = settings["model_type"]
            .as_str()
            .filter(|kind| *kind != "bert" && !ROBERTAS.contains(kind))
        {
            return Err(not_implemented(
                "model_type",
                other,
                &format!("bert or {}", ROBERTAS.join(" or ")),
            )
            .into());
        }
        let config: Self = read_json(path)?;
        if let Some(other) =
            config.position_embedding_type.as_deref().filter(|kind| *kind != "absolute")
        {
            return Err(not_implemented("position_embedding_type", other, "absolute").into());
        }
        if config.is_decoder {
            return Err(not_implemented("is_decoder", "true", "false").into());
        }
        config.activation()?;
        Ok(config)
    }

    fn activation(&self) -> Outcome<fn(&Tensor) -> Tensor> {
        Ok(match self.hidden_act.as_deref().unwrap_or("gelu") {
            "gelu" => Tensor::gelu,
            "gelu_new" | "gelu_fast" | "gelu_pytorch_tanh" => Tensor::gelu_tanh,
            "relu" => Tensor::relu,
            "silu" | "swish" => Tensor::silu,
            other => {
                return Err(not_implemented("hidden_act", other, "a GELU, relu or silu").into());
            }
        })
    }

    /// In RoBERTa, the padding token's number is also its position, and the others count on from there.
    fn padding_position(&self) -> Option<u32> {
        let is_roberta = self.model_type.as_deref().is_some_and(|kind| ROBERTAS.contains(&kind));
        is_roberta.then(|| self.pad_token_id.unwrap_or(1))
    }

    fn first_position(&self) -> u32 {
        self.padding_position().map_or(0, |padding| padding.saturating_add(1))
    }

    /// The most tokens that have a position.
    pub fn max_tokens(&self) -> usize {
        self.max_position_embeddings.unwrap_or(512).saturating_sub(self.first_position() as usize)
    }

    fn positions(&self, tokens: &[u32]) -> Vec<u32> {
        let mut next = self.first_position()..;
        let position = |&token| {
            self.padding_position().filter(|&padding| padding == token).or_else(|| next.next())
        };
        tokens.iter().filter_map(position).collect()
    }
}

const ROBERTAS: [&str; 3] = ["roberta", "xlm-roberta", "camembert"];

pub struct Bert {
    config: Config,
    weights: BTreeMap<String, Tensor>,
    device: Device,
}

impl Bert {
    pub fn load(config: Config, path: &Path, device: &Device) -> Outcome<Self> {
        // A model that was saved with a head has a prefix, and the first BERTs have older names.
        let plain_name = |name: &str| {
            let name = name.trim_start_matches("bert.").trim_start_matches("roberta.");
            name.replace("LayerNorm.gamma", "LayerNorm.weight")
                .replace("LayerNorm.beta", "LayerNorm.bias")
        };
        let stored = anygpu::load(path, device)?;
        let weights =
            BTreeMap::from_iter(stored.into_iter().map(|(name, x)| (plain_name(&name), x)));
        let layers = config.num_hidden_layers;
        if let Some(name) =
            weights.keys().find(|name| name.starts_with(&format!("encoder.layer.{layers}.")))
        {
            return Err(format!(
                "`num_hidden_layers` is {layers}, but {} has `{name}`; make the two agree",
                path.display()
            )
            .into());
        }
        Ok(Self { config, weights, device: device.clone() })
    }

    fn weight(&self, name: &str) -> Outcome<&Tensor> {
        Ok(self
            .weights
            .get(name)
            .ok_or_else(|| format!("the model has no `{name}`; give the folder of a BERT model"))?)
    }

    fn linear(&self, name: &str, x: &Tensor) -> Outcome<Tensor> {
        Ok(x.linear(
            self.weight(&format!("{name}.weight"))?,
            Some(self.weight(&format!("{name}.bias"))?),
        )?)
    }

    fn norm(&self, name: &str, x: &Tensor) -> Outcome<Tensor> {
        let [gain, bias] =
            ["weight", "bias"].map(|part| self.weight(&format!("{name}.LayerNorm.{part}")));
        Ok(x.layer_norm_affine(gain?, bias?, self.config.layer_norm_eps.unwrap_or(1e-12))?)
    }

    fn attention(&self, name: &str, x: &Tensor) -> Outcome<Tensor> {
        let by_head = |part: &str| -> Outcome<Tensor> {
            let all = self.linear(&format!("{name}.self.{part}"), x)?;
            Ok(all
                .unflatten(1, &[self.config.num_attention_heads, -1])?
                .swapaxes(0, 1)?
                .expand_dims(0)?)
        };
        let mixed = by_head("query")?.attention(
            &by_head("key")?,
            &by_head("value")?,
            &AttentionOptions::default(),
        )?;
        self.linear(&format!("{name}.output.dense"), &mixed.swapaxes(1, 2)?.reshape(x.shape())?)
    }

    /// A row for each token of one sentence.
    pub fn encode(&self, tokens: &[u32]) -> Outcome<Tensor> {
        let look_up = |table: &str, rows: &[u32]| -> Outcome<Tensor> {
            let rows = Tensor::from_slice(rows, &[rows.len()], &self.device)?;
            Ok(self.weight(&format!("embeddings.{table}_embeddings.weight"))?.take(&rows, 0)?)
        };
        let x = look_up("word", tokens)?
            .try_add(look_up("position", &self.config.positions(tokens))?)?
            .try_add(look_up("token_type", &[0])?)?;
        let activation = self.config.activation()?;
        let mut x = self.norm("embeddings", &x)?;
        for layer in
            (0..self.config.num_hidden_layers).map(|layer| format!("encoder.layer.{layer}"))
        {
            x = self.norm(
                &format!("{layer}.attention.output"),
                &(self.attention(&format!("{layer}.attention"), &x)? + &x),
            )?;
            let wide = activation(&self.linear(&format!("{layer}.intermediate.dense"), &x)?);
            x = self.norm(
                &format!("{layer}.output"),
                &(self.linear(&format!("{layer}.output.dense"), &wide)? + &x),
            )?;
        }
        Ok(x)
    }
}
