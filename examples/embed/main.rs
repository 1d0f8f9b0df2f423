//! Compares sentences by their embeddings from one of sentence-transformers' BERT or RoBERTa models.
//!
//!     cargo run --example embed --features embed -- "The cat sleeps." "A kitten naps."

mod bert;
#[path = "../support/hub.rs"]
mod hub;
mod pipeline;
#[path = "../support/mod.rs"]
mod support;

use std::{path::PathBuf, process::ExitCode};

use anygpu::{Device, Tensor};
use clap::Parser;
use support::Outcome;
use tokenizers::{Tokenizer, TruncationParams};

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
        let vectors = pipeline::unit_vectors(&Tensor::stack(&vectors, 0)?)?;
        let similarities = vectors.matmul(&vectors.t())?.to_vec::<f32>()?;
        for (row, sentence) in similarities.chunks(options.sentences.len()).zip(&options.sentences)
        {
            for similarity in row.iter() {
                print!("{similarity:6.3} ");
            }
            println!(" {sentence}");
        }
        Ok(())
    })
}

fn embed(options: &Options, device: &Device) -> Outcome<Vec<Tensor>> {
    let model = hub::Model::find(&options.model)?;
    let config = bert::Config::read(&model.file("config.json")?)?;
    let pipeline = pipeline::Pipeline::read(&model)?;
    let max_length = pipeline.max_tokens.unwrap_or(usize::MAX).min(config.max_tokens());
    if max_length < 3 {
        return Err(format!("the model takes {max_length} tokens, which leaves no room for text; check `max_seq_length`").into());
    }
    let path = model.file("tokenizer.json")?;
    let mut tokenizer = support::read_text(&path)?
        .parse::<Tokenizer>()
        .map_err(|error| format!("{}: {error}", path.display()))?;
    tokenizer
        .with_padding(None)
        .with_truncation(Some(TruncationParams { max_length, ..Default::default() }))?;
    let bert = bert::Bert::load(config, &model.weights()?, device)?;
    let each = options.sentences.iter().enumerate().map(|(index, sentence)| {
        let encoding = tokenizer.encode(pipeline.prepare(sentence), true)?;
        if !encoding.get_overflowing().is_empty() {
            eprintln!(
                "warning: only the first {max_length} tokens of sentence {} count",
                index + 1
            );
        }
        Ok(pipeline.pool(&bert.encode(encoding.get_ids())?)?)
    });
    each.collect()
}
