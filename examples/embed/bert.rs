//! The BERT encoder, with mean pooling, as sentence-transformers uses it.

use std::{collections::BTreeMap, path::Path};

use anygpu::{DType, Device, Tensor};

use crate::support::Outcome;

#[derive(serde::Deserialize)]
struct Config {
    num_hidden_layers: usize,
    num_attention_heads: usize,
    layer_norm_eps: f64,
}

pub struct Bert {
    config: Config,
    weights: BTreeMap<String, Tensor>,
    device: Device,
}

impl Bert {
    pub fn load(folder: &Path, device: &Device) -> Outcome<Self> {
        let path = folder.join("config.json");
        let config = std::fs::read(&path)
            .and_then(|json| Ok(serde_json::from_slice(&json)?))
            .map_err(|error| format!("{}: {error}", path.display()))?;
        let mut weights = anygpu::load(folder.join("model.safetensors"), device)?;
        // PyTorch keeps a layer's weights as [outputs, inputs]. Products are fastest the other way.
        for (_, weight) in weights
            .iter_mut()
            .filter(|(name, weight)| name.starts_with("encoder") && weight.ndim() == 2)
        {
            *weight = weight.t().contiguous()?;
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
        Ok(x.matmul(self.weight(&format!("{name}.weight"))?)?
            .try_add(self.weight(&format!("{name}.bias"))?)?)
    }

    fn norm(&self, name: &str, x: &Tensor) -> Outcome<Tensor> {
        let [gain, bias] =
            ["weight", "bias"].map(|part| self.weight(&format!("{name}.LayerNorm.{part}")));
        Ok(x.layer_norm_affine(gain?, bias?, self.config.layer_norm_eps)?)
    }

    fn attention(&self, name: &str, x: &Tensor) -> Outcome<Tensor> {
        let (tokens, heads) = (x.shape()[0], self.config.num_attention_heads);
        let width = x.shape()[1] / heads.max(1);
        let by_head = |part: &str| -> Outcome<Tensor> {
            Ok(self
                .linear(&format!("{name}.self.{part}"), x)?
                .reshape(&[tokens, heads, width])?
                .permute(&[1, 0, 2])?)
        };
        let scores = (by_head("query")? / (width as f64).sqrt()).matmul(&by_head("key")?.t())?;
        let mixed = scores.softmax(-1)?.matmul(&by_head("value")?)?;
        self.linear(
            &format!("{name}.output.dense"),
            &mixed.permute(&[1, 0, 2])?.reshape(x.shape())?,
        )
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
