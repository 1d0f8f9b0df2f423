//! The BERT encoder, with mean pooling, as sentence-transformers uses it.

use std::{collections::BTreeMap, path::Path};

use anygpu::{AttentionOptions, DType, Device, Tensor};

use crate::support::{Outcome, read_json};

#[derive(serde::Deserialize)]
struct Config {
    num_hidden_layers: usize,
    num_attention_heads: isize,
    layer_norm_eps: f64,
}

pub struct Bert {
    config: Config,
    weights: BTreeMap<String, Tensor>,
    device: Device,
}

impl Bert {
    pub fn load(config: &Path, weights: &Path, device: &Device) -> Outcome<Self> {
        Ok(Self {
            config: read_json(config)?,
            weights: anygpu::load(weights, device)?,
            device: device.clone(),
        })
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
        Ok(x.layer_norm_affine(gain?, bias?, self.config.layer_norm_eps)?)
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

    /// The unit vector for one sentence.
    pub fn embed(&self, token_ids: &[u32]) -> Outcome<Tensor> {
        let ids = Tensor::from_vec(token_ids.to_vec(), &[token_ids.len()], &self.device)?;
        let table = |name: &str| self.weight(&format!("embeddings.{name}_embeddings.weight"));
        let x = table("word")?.take(&ids, 0)?
            + table("position")?.slice(0, ..ids.len())?
            + table("token_type")?.slice(0, ..1)?;
        let mut x = self.norm("embeddings", &x)?;
        for layer in
            (0..self.config.num_hidden_layers).map(|layer| format!("encoder.layer.{layer}"))
        {
            x = self.norm(
                &format!("{layer}.attention.output"),
                &(self.attention(&format!("{layer}.attention"), &x)? + &x),
            )?;
            let wide = self.linear(&format!("{layer}.intermediate.dense"), &x)?.gelu();
            x = self.norm(
                &format!("{layer}.output"),
                &(self.linear(&format!("{layer}.output.dense"), &wide)? + &x),
            )?;
        }
        let mean = x.cast(DType::F32).mean(&[0])?;
        Ok(&mean / (&mean * &mean).sum_all()?.sqrt())
    }
}
