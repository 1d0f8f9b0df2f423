//! The examples' models beside transformers and ONNX Runtime.

use std::path::{Path, PathBuf};

use anygpu::{AttentionOptions, DType, Device};

use crate::{
    bert::{self, Bert},
    harness::{check, local, on_device, race, random, row},
    llama::{Config, Llama},
    resnet::ResNet,
    server::Server,
    support::read_text,
};

/// After a prompt of one token.
const NEW_TOKENS: usize = 32;

fn folder(peer: &Server, model: &str) -> PathBuf {
    peer.ask(&format!("folder {model}")).into()
}

const SMOLLM: &str = "HuggingFaceTB/SmolLM2-135M-Instruct";

fn smollm(folder: &Path, dtype: DType) -> Llama {
    let config = Config::parse(&read_text(&folder.join("config.json")).unwrap()).unwrap();
    Llama::load(config, &folder.join("model.safetensors"), Some(dtype), &Device::cpu()).unwrap()
}

/// The last token of a greedy continuation.
fn generate(model: &Llama, tokens: usize) -> u32 {
    let mut cache = model.cache(tokens).unwrap();
    let next = |token, _| {
        let logits = model.forward(&[token], &mut cache).unwrap();
        logits.argmax_all().unwrap().item::<i64>().unwrap() as u32
    };
    (0..tokens).fold(1000, next)
}

pub fn beside_llama_cpp(peer: &Server) {
    let model = smollm(&folder(peer, SMOLLM), DType::BF16);
    // Each side rounds its own way, so greedy choices soon differ.
    let theirs: Vec<f32> = serde_json::from_str(&peer.ask("logits 1000 2000 3000")).unwrap();
    let ours = model.forward(&[1000, 2000, 3000], &mut model.cache(3).unwrap()).unwrap();
    let ours = ours.cast(DType::F32).to_vec::<f32>().unwrap();
    let error = ours.iter().zip(&theirs).fold(0f32, |most, (a, b)| most.max((a - b).abs()));
    assert!(ours.len() == theirs.len() && error < 1.0, "the logits differ by {error}");
    let both =
        race([local(|| generate(&model, NEW_TOKENS)), peer.contender("generate", &[NEW_TOKENS])]);
    row(
        "cpu: generate, bf16, a token",
        "llama.cpp",
        both.map(|seconds| seconds / NEW_TOKENS as f64),
    );
}

pub fn beside_pytorch(torch: &Server) {
    let cpu = &Device::cpu();
    let folder = folder(torch, SMOLLM);
    let model = smollm(&folder, DType::BF16);
    let as_large =
        random(&[folder.join("model.safetensors").metadata().unwrap().len() as usize / 4], 1, cpu);
    let [ours, theirs, reading] = race([
        local(|| generate(&model, NEW_TOKENS)),
        torch.contender("generate_bf16", &[NEW_TOKENS]),
        on_device(|| as_large.sum_all()),
    ]);
    let each = |seconds: f64| seconds / NEW_TOKENS as f64;
    row("cpu: generate, bf16, a token", "transformers in bf16", [ours, theirs].map(each));
    row("cpu: generate, bf16, a token", "summing as many bytes", [each(ours), reading]);

    let (model, prompt) = (smollm(&folder, DType::F32), Vec::from_iter(1000..1512));
    let ours = on_device(|| model.forward(&prompt, &mut model.cache(prompt.len())?));
    row(
        "cpu: generate, f32, a prompt of 512",
        "transformers",
        race([ours, torch.contender("prompt", &[512])]),
    );

    let [q, k, v] = [1, 2, 3].map(|seed| random(&[1, 12, 1024, 64], seed, cpu));
    let ours = on_device(|| q.attention(&k, &v, &AttentionOptions::default()));
    row(
        "cpu: attention, 12 heads of 64, 1,024 tokens",
        "PyTorch",
        race([ours, torch.contender("attention", &[1024])]),
    );
}

pub fn beside_onnx_runtime(python: &Server) {
    let (cpu, words) = (&Device::cpu(), folder(python, "sentence-transformers/all-MiniLM-L6-v2"));
    let config = bert::Config::read(&words.join("config.json")).unwrap();
    let bert = Bert::load(config, &words.join("model.safetensors"), cpu).unwrap();
    let tokens: Vec<u32> = (1000..1128).collect();
    let theirs: Vec<f64> = serde_json::from_str(&python.ask("embedding")).unwrap();
    let embed = || {
        let mean = bert.encode(&tokens).unwrap().mean(&[0])?;
        Ok(&mean / (&mean * &mean).sum_all()?.sqrt())
    };
    check(&embed().unwrap(), |at| [theirs[at], 1.0]);
    let ours = on_device(embed);
    row("cpu: embed, 128 tokens", "ONNX Runtime", race([ours, python.contender("embed", &[128])]));

    let resnet = ResNet::load(
        "resnet18",
        1000,
        &folder(python, "timm/resnet18.a1_in1k").join("model.safetensors"),
        cpu,
    )
    .unwrap();
    let image = anygpu::Tensor::arange(0..3 * 224 * 224, DType::F32, cpu)
        .unwrap()
        .sin()
        .reshape(&[1, 3, 224, 224])
        .unwrap()
        .eval()
        .unwrap();
    let theirs: Vec<f64> = serde_json::from_str(&python.ask("logits")).unwrap();
    check(&resnet.forward(&image).unwrap(), |at| [theirs[at], 20.0]);
    row(
        "cpu: classify, one image",
        "ONNX Runtime",
        race([on_device(|| resnet.forward(&image)), python.contender("classify", &[224])]),
    );
}
