//! Models from their ONNX files, beside ONNX Runtime on the same files.

use std::{collections::BTreeMap, path::Path, process::Command};

use anygpu::{Device, Tensor, onnx::Model};

use crate::{
    harness::{local, race, row},
    server::Server,
    training::peak_mebibytes,
};

fn load(path: &str, inputs: &Path) -> impl Fn() -> Tensor + use<> {
    let cpu = &Device::cpu();
    let (model, inputs): (_, BTreeMap<_, _>) =
        (Model::load(path, cpu).unwrap(), anygpu::load(inputs, cpu).unwrap());
    move || model.run(&inputs).unwrap().pop_first().unwrap().1
}

/// The growth of the peak, in MiB, from loading a model and running it.
pub fn print_memory(path: &str, inputs: &str) {
    let before = peak_mebibytes();
    let run = load(path, inputs.as_ref());
    (0..5).for_each(|_| drop(run()));
    println!("{}", peak_mebibytes() - before);
}

pub fn run(python: &dyn Fn() -> Server) {
    let folder = tempfile::tempdir().unwrap();
    let [inputs, output] = ["inputs.npz", "output.npy"].map(|name| folder.path().join(name));
    for (name, title) in
        [("minilm", "MiniLM, 128 tokens"), ("resnet50", "ResNet-50"), ("vit", "ViT-B/16")]
    {
        let python = python();
        let answer = python.ask(&format!("open {name} {}", folder.path().display()));
        let (their_memory, path) = answer.split_once(' ').unwrap();
        let run = load(path, &inputs);
        assert!(
            run().allclose(Tensor::load_npy(&output, &Device::cpu()).unwrap(), 0.0, 1e-3).unwrap()
        );
        let times = race([local(run), python.contender(&format!("file_{name}"), &[])]);
        row(&format!("cpu: {title}, from its ONNX file"), "ONNX Runtime", times);

        let mut child = Command::new(std::env::current_exe().unwrap());
        let ours = child.args(["--onnx-memory", path]).arg(&inputs).output().unwrap().stdout;
        println!(
            "peak memory: {} MiB, and {their_memory} in ONNX Runtime",
            String::from_utf8(ours).unwrap().trim()
        );
    }
}
