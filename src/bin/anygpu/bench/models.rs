//! The examples' models, with made-up weights.

#[path = "../../../../examples/generate/llama.rs"]
#[allow(dead_code, reason = "no checkpoint is read")]
mod llama;
#[path = "../../../../examples/classify/resnet.rs"]
#[allow(dead_code, reason = "no checkpoint is read")]
mod resnet;

use std::cell::RefCell;

use anygpu::{Device, Result, Tensor};

use self::{
    llama::{Config, Llama},
    resnet::ResNet,
};
use super::jobs::Work;

type Random<'a> = &'a dyn Fn(&[usize], u64) -> Result<Tensor>;

/// Of the size of SmolLM2-135M.
pub fn small_llama(random: Random<'_>) -> Result<Llama> {
    let config = Config::parse(
        r#"{
            "hidden_size": 576, "intermediate_size": 1536, "vocab_size": 49152, "num_hidden_layers": 30,
            "num_attention_heads": 9, "num_key_value_heads": 3, "max_position_embeddings": 8192,
            "rms_norm_eps": 1e-5, "tie_word_embeddings": true
        }"#,
    )?;
    Llama::new(config, |_, shape| (random(shape, 1)? * 0.1).eval())
}

/// Reads `new` tokens after `past` cached ones, and brings the likeliest next one to the host.
pub fn next_token(new: usize, past: usize, random: Random<'_>) -> Result<Work> {
    let model = small_llama(random)?;
    let cache = RefCell::new(model.cache(past + new)?);
    Ok(Box::new(move || {
        cache.borrow_mut().len = past;
        model.forward(&vec![1; new], &mut cache.borrow_mut())?.argmax_all()?.to(&Device::cpu())
    }))
}

pub fn resnet18(batch: usize, side: usize, random: Random<'_>) -> Result<Work> {
    let model = ResNet::new("resnet18", 1000, &mut |name, shape| {
        (random(shape, 1)? * 0.1 + u8::from(name.ends_with("running_var"))).eval()
    })?;
    let images = random(&[batch, 3, side, side], 2)?;
    Ok(Box::new(move || model.forward(&images)))
}
