//! Continues a prompt with a Llama-family language model.
//!
//!     cargo run --example generate --features generate -- "Why is the sky blue?"

#[path = "../support/hub.rs"]
mod hub;
mod llama;
#[path = "../support/mod.rs"]
mod support;

use std::{
    io::{Write, stdout},
    path::PathBuf,
    process::ExitCode,
    time::Instant,
};

use anygpu::{DType, Device, Tensor};
use clap::{Parser, ValueEnum};
use serde_json::{Value, json};
use support::{Outcome, read_text};
use tokenizers::Tokenizer;

#[derive(Parser)]
struct Options {
    #[command(flatten)]
    adapter: support::Adapter,
    /// A name on Hugging Face, or a folder
    #[arg(long, default_value = "HuggingFaceTB/SmolLM2-135M-Instruct")]
    model: PathBuf,
    /// The most new tokens
    #[arg(long, default_value_t = 256)]
    tokens: usize,
    /// By default the checkpoint's own
    #[arg(long)]
    dtype: Option<Precision>,
    /// 0 always takes the likeliest token
    #[arg(long, default_value_t = 0.0, value_parser = temperature)]
    temperature: f64,
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// Continue the text itself, with no chat template
    #[arg(long)]
    raw: bool,
    /// Print one object, whose "tokens" are the new tokens' numbers
    #[arg(long)]
    json: bool,
    prompt: String,
}

#[derive(Clone, Copy, ValueEnum)]
enum Precision {
    F32,
    F16,
    Bf16,
}

fn temperature(text: &str) -> Outcome<f64> {
    Ok(Some(text.parse()?)
        .filter(|value| (0.0..f64::INFINITY).contains(value))
        .ok_or("use 0 or more")?)
}

fn main() -> ExitCode {
    let options = Options::parse();
    options.adapter.run(|device| generate(&options, device))
}

fn generate(options: &Options, device: &Device) -> Outcome {
    eprintln!("device: {device}");
    let files = hub::Model::find(&options.model)?;
    let dtype = options.dtype.map(|precision| match precision {
        Precision::F32 => DType::F32,
        Precision::F16 => DType::F16,
        Precision::Bf16 => DType::BF16,
    });
    let config = llama::Config::parse(&read_text(&files.file("config.json")?)?)?;
    let path = files.file("tokenizer.json")?;
    let mut tokenizer = read_text(&path)?
        .parse::<Tokenizer>()
        .map_err(|error| format!("{}: {error}", path.display()))?;
    tokenizer.with_padding(None).with_truncation(None)?;
    let text = if options.raw { options.prompt.clone() } else { as_chat(&options.prompt, &files)? };
    let prompt = tokenizer.encode(text, options.raw)?.get_ids().to_vec();
    let ends = end_tokens(&files)?;
    // The weights come last, so a cache that has them has the rest too.
    let model = llama::Llama::load(config, &files.weights()?, dtype, device)?;
    if !(1..model.context()).contains(&prompt.len()) {
        return Err(format!(
            "the prompt has {} tokens; give 1 to {}",
            prompt.len(),
            model.context().saturating_sub(1)
        )
        .into());
    }
    let most = options.tokens.min(model.context() - prompt.len());

    let mut cache = model.cache(prompt.len() + most)?;
    let mut stream = tokenizer.decode_stream(true);
    let mut tokens = Vec::new();
    let mut rng = fastrand::Rng::with_seed(options.seed);
    let mut times = vec![Instant::now()];
    while tokens.len() < most && !tokens.last().is_some_and(|last| ends.contains(last)) {
        let logits =
            model.forward(tokens.last().map_or(&prompt[..], std::slice::from_ref), &mut cache)?;
        let token = choose(&logits, options.temperature, rng.u64(..))?;
        tokens.push(token);
        times.push(Instant::now());
        if !options.json {
            let mut out = stdout();
            write!(out, "{}", stream.step(token)?.unwrap_or_default())
                .and_then(|()| out.flush())?;
        }
    }
    if tokens.len() == most && most < options.tokens {
        eprintln!("\nwarning: the model's context of {} tokens is full", model.context());
    }

    // The first token's time is the prompt's, unless there is no other.
    let timed = &times[usize::from(times.len() > 2)..];
    let rate =
        (timed.len() - 1) as f64 / (timed[timed.len() - 1] - timed[0]).as_secs_f64().max(1e-9);
    match options.json {
        true => writeln!(
            stdout(),
            "{}",
            json!({"tokens": tokens, "text": tokenizer.decode(&tokens, true)?, "prompt_tokens": prompt.len(), "tokens_per_second": rate})
        ),
        false => writeln!(stdout(), "\n\n{} tokens, {rate:.1} tokens a second", tokens.len()),
    }?;
    Ok(())
}

/// On the device, so that only one number comes back.
fn choose(logits: &Tensor, temperature: f64, seed: u64) -> anygpu::Result<u32> {
    let chosen = match temperature {
        // So cold that no other token has a chance.
        ..1e-6 => logits.argmax_all()?,
        _ => (logits.cast(DType::F32) / temperature).softmax(-1)?.choice(1, seed)?,
    };
    Ok(chosen.item::<i64>()? as u32)
}

/// The prompt as a user's message, in the model's own template.
fn as_chat(prompt: &str, files: &hub::Model) -> Outcome<String> {
    let settings: Value = files.optional_json("tokenizer_config.json")?.unwrap_or_default();
    let template = match files.optional_file("chat_template.jinja")? {
        Some(path) => read_text(&path)?,
        None => {
            let own = &settings["chat_template"];
            let named =
                own.as_array().into_iter().flatten().find(|entry| entry["name"] == "default");
            let template = named.map_or(own, |entry| &entry["template"]).as_str();
            template.ok_or("the model has no chat template; pass --raw")?.into()
        }
    };
    let mut jinja = minijinja::Environment::new();
    jinja.set_trim_blocks(true);
    jinja.set_lstrip_blocks(true);
    jinja.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
    let special = |name: &str| {
        settings[name].get("content").unwrap_or(&settings[name]).as_str().unwrap_or_default()
    };
    let context = json!({
        "messages": [{"role": "user", "content": prompt}],
        "add_generation_prompt": true,
        "bos_token": special("bos_token"),
        "eos_token": special("eos_token"),
    });
    Ok(jinja
        .render_str(&template, context)
        .map_err(|error| format!("the chat template fails: {error}; pass --raw"))?)
}

fn end_tokens(files: &hub::Model) -> Outcome<Vec<u32>> {
    let read = |name| {
        Outcome::Ok(files.optional_json::<Value>(name)?.unwrap_or_default()["eos_token_id"].clone())
    };
    let ends = match read("generation_config.json")? {
        Value::Null => read("config.json")?,
        own => own,
    };
    Ok(ends
        .as_array()
        .map_or(std::slice::from_ref(&ends), Vec::as_slice)
        .iter()
        .filter_map(|end| end.as_u64()?.try_into().ok())
        .collect())
}
