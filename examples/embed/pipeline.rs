//! What sentence-transformers does before and after the encoder.

use anygpu::{DType, Tensor};
use serde_json::Value;

use crate::{
    hub::Model,
    support::{Outcome, read_json},
};

#[derive(Clone, Copy)]
enum Pooling {
    First,
    Max,
    Mean,
    MeanTimesRoot,
    Last,
}

/// Each kind's name in `pooling_mode`, and its own older flag, in the order that those are joined.
const POOLINGS: [(&str, &str, Option<Pooling>); 6] = [
    ("cls", "pooling_mode_cls_token", Some(Pooling::First)),
    ("max", "pooling_mode_max_tokens", Some(Pooling::Max)),
    ("mean", "pooling_mode_mean_tokens", Some(Pooling::Mean)),
    ("mean_sqrt_len_tokens", "pooling_mode_mean_sqrt_len_tokens", Some(Pooling::MeanTimesRoot)),
    ("weightedmean", "pooling_mode_weightedmean_tokens", None),
    ("lasttoken", "pooling_mode_lasttoken", Some(Pooling::Last)),
];

#[derive(serde::Deserialize)]
struct Module {
    #[serde(rename = "type")]
    class: String,
    path: String,
}

pub struct Pipeline {
    /// If the model has a limit of its own.
    pub max_tokens: Option<usize>,
    prompt: String,
    is_lowercase: bool,
    poolings: Vec<Pooling>,
    is_normalised: bool,
}

impl Pipeline {
    /// A model with no list of modules gives unit vectors, by default of the mean.
    pub fn read(model: &Model) -> Outcome<Self> {
        let settings =
            |name: &str| Outcome::Ok(model.optional_json::<Value>(name)?.unwrap_or_default());
        let (pooling, is_normalised) = match model.decisive_file("modules.json")? {
            None => (settings("1_Pooling/config.json")?, true),
            Some(path) => {
                let modules: Vec<Module> = read_json(&path)?;
                let classes = Vec::from_iter(
                    modules.iter().filter_map(|module| module.class.rsplit('.').next()),
                );
                if !matches!(
                    classes[..],
                    ["Transformer", "Pooling"] | ["Transformer", "Pooling", "Normalize"]
                ) {
                    return Err(format!("modules.json has {classes:?}, and only Transformer, Pooling and Normalize are implemented; choose another model").into());
                }
                let path = model.file(&format!("{}/config.json", modules[1].path))?;
                (read_json(&path)?, classes.len() == 3)
            }
        };
        let prompts = settings("config_sentence_transformers.json")?;
        let prompt = prompts["default_prompt_name"]
            .as_str()
            .and_then(|name| prompts["prompts"][name].as_str())
            .unwrap_or_default();
        if !prompt.is_empty() && pooling["include_prompt"] == false {
            return Err(
                "`include_prompt` is false, which is not implemented; choose another model".into(),
            );
        }
        let encoder = settings("sentence_bert_config.json")?;
        let max_tokens = match encoder["max_seq_length"].as_u64() {
            None => settings("tokenizer_config.json")?["model_max_length"].as_u64(),
            own => own,
        };
        Ok(Self {
            max_tokens: max_tokens.and_then(|tokens| tokens.try_into().ok()),
            prompt: prompt.into(),
            is_lowercase: encoder["do_lower_case"] == true,
            poolings: poolings(&pooling)?,
            is_normalised,
        })
    }

    pub fn prepare(&self, sentence: &str) -> String {
        let text = format!("{}{sentence}", self.prompt);
        if self.is_lowercase { text.trim().to_lowercase() } else { text.trim().into() }
    }

    /// One vector, from a row for each token.
    pub fn pool(&self, rows: &Tensor) -> anygpu::Result<Tensor> {
        let rows = rows.cast(DType::F32).eval()?;
        let part = |pooling: &Pooling| match pooling {
            Pooling::First => rows.at(&[0]),
            Pooling::Max => rows.max(&[0]),
            Pooling::Mean => rows.mean(&[0]),
            Pooling::MeanTimesRoot => Ok(rows.sum(&[0])? / (rows.shape()[0] as f64).sqrt()),
            Pooling::Last => rows.at(&[-1]),
        };
        let parts = self.poolings.iter().map(part).collect::<anygpu::Result<Vec<_>>>()?;
        let vector = Tensor::concatenate(&parts, 0)?;
        if self.is_normalised { unit_vectors(&vector) } else { Ok(vector) }
    }
}

/// Along the last axis.
pub fn unit_vectors(x: &Tensor) -> anygpu::Result<Tensor> {
    Ok(x / x.pow(2).sum_keepdims(&[-1])?.sqrt().maximum(1e-12))
}

fn poolings(settings: &Value) -> Outcome<Vec<Pooling>> {
    let mut names = match &settings["pooling_mode"] {
        Value::Null => Vec::from_iter(
            POOLINGS.iter().filter(|(_, flag, _)| settings[flag] == true).map(|(name, ..)| *name),
        ),
        Value::Array(names) => names.iter().map(|name| name.as_str().unwrap_or_default()).collect(),
        name => vec![name.as_str().unwrap_or_default()],
    };
    if names.is_empty() {
        names.push("mean");
    }
    let find = |name: &str| {
        let pooling =
            POOLINGS.iter().find(|(known, ..)| *known == name).and_then(|(.., pooling)| *pooling);
        Ok(pooling.ok_or_else(|| {
            format!("`pooling_mode` is {name}, which is not implemented; choose another model")
        })?)
    };
    names.into_iter().map(find).collect()
}
