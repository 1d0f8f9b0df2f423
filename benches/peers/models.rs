//! The examples' models beside transformers and ONNX Runtime.

use std::path::PathBuf;

use anygpu::{AttentionOptions, DType, Device};

use crate::{
    bert::Bert,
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

pub fn beside_pytorch(torch: &Server) {
    let (cpu, folder) = (&Device::cpu(), folder(torch, "HuggingFaceTB/SmolLM2-135M-Instruct"));
    let weights = folder.join("model.safetensors");
    let load = |dtype| {
        Llama::load(
            Config::parse(&read_text(&folder.join("config.json")).unwrap()).unwrap(),
            &weights,
            Some(dtype),
            cpu,
        )
        .unwrap()
    };
    let model = load(DType::BF16);
    let generate = local(|| {
        let mut cache = model.cache(NEW_TOKENS).unwrap();
        let next = |token, _| {
            model
                .forward(&[token], &mut cache)
                .unwrap()
                .argmax_all()
                .unwrap()
                .item::<i64>()
                .unwrap() as u32
        };
        (0..NEW_TOKENS).fold(1000, next)
    });
    let as_large = random(&[weights.metadata().unwrap().len() as usize / 4], 1, cpu);
    let [in_bf16, in_f32] =
        ["generate_bf16", "generate_f32"].map(|work| torch.contender(work, &[NEW_TOKENS]));
    let [ours, in_bf16, in_f32, reading] =
        race([generate, in_bf16, in_f32, on_device(|| as_large.sum_all())]);
    let peer = format!("transformers in {}", if in_bf16 < in_f32 { "bf16" } else { "f32" });
    let each = |seconds: f64| seconds / NEW_TOKENS as f64;
    row("cpu: generate, bf16, a token", &peer, [ours, in_bf16.min(in_f32)].map(each));
    row("cpu: generate, bf16, a token", "summing as many bytes", [each(ours), reading]);

    let (model, prompt) = (load(DType::F32), Vec::from_iter(1000..1512));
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
    let bert =
        Bert::load(&words.join("config.json"), &words.join("model.safetensors"), cpu).unwrap();
    let tokens: Vec<u32> = (1000..1128).collect();
    let theirs: Vec<f64> = serde_json::from_str(&python.ask("embedding")).unwrap();
    check(&bert.embed(&tokens).unwrap(), |at| [theirs[at], 1.0]);
    let ours = on_device(|| Ok(bert.embed(&tokens).unwrap()));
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
