//! Compares sentences by their embeddings from sentence-transformers/all-MiniLM-L6-v2.
//!
//!     cargo run --example embed --features embed -- "The cat sleeps." "A kitten naps."

mod bert;
#[path = "../support/hub.rs"]
mod hub;
#[path = "../support/mod.rs"]
mod support;

use std::{path::PathBuf, process::ExitCode};

use anygpu::{Device, Tensor};
use clap::Parser;
use support::Outcome;
use tokenizers::{Tokenizer, TruncationParams};

/// The model was published with this limit.
const MAX_TOKENS: usize = 256;

#[derive(Parser)]
struct Options {
    #[command(flatten)]
    adapter: support::Adapter,
    /// A name on Hugging Face, or a folder with config.json, tokenizer.json and model.safetensors
    #[arg(long, default_value = "sentence-transformers/all-MiniLM-L6-v2")]
    model: PathBuf,
    /// Print the vectors, as an array of arrays
    #[arg(long)]
    json: bool,
    #[arg(required = true)]
    sentences: Vec<String>,
}

fn main() -> ExitCode {
    let options = Options::parse();
    options.adapter.run(|device| {
        eprintln!("device: {device}");
        let vectors = embed(&options, device)?;
        if options.json {
            println!(
                "{}",
                serde_json::to_string(
                    &vectors.iter().map(Tensor::to_vec::<f32>).collect::<Result<Vec<_>, _>>()?
                )?
            );
            return Ok(());
        }
        let vectors = Tensor::stack(&vectors, 0)?;
        let similarities = vectors.matmul(&vectors.t())?.to_vec::<f32>()?;
        for (row, sentence) in similarities.chunks(options.sentences.len()).zip(&options.sentences)
        {
            row.iter().for_each(|similarity| print!("{similarity:6.3} "));
            println!(" {sentence}");
        }
        Ok(())
    })
}

fn embed(options: &Options, device: &Device) -> Outcome<Vec<Tensor>> {
    let model = hub::Model::find(&options.model)?;
    let path = model.file("tokenizer.json")?;
    let mut tokenizer = support::read_text(&path)?
        .parse::<Tokenizer>()
        .map_err(|error| format!("{}: {error}", path.display()))?;
    tokenizer
        .with_padding(None)
        .with_truncation(Some(TruncationParams { max_length: MAX_TOKENS, ..Default::default() }))?;
    let bert = bert::Bert::load(&model.file("config.json")?, &model.weights()?, device)?;
    let each = options.sentences.iter().enumerate().map(|(index, sentence)| {
        let encoding = tokenizer.encode(sentence.as_str(), true)?;
        if !encoding.get_overflowing().is_empty() {
            eprintln!(
                "warning: only the first {MAX_TOKENS} tokens of sentence {} count",
                index + 1
            );
        }
        bert.embed(encoding.get_ids())
    });
    each.collect()
}
