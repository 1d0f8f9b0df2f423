//! Training steps and convolutions beside PyTorch. `with_torch.py` has the same work.

use std::process::Command;

use anygpu::{
    Device, Result, Tensor, WindowOptions,
    nn::Linear,
    optim::{Adam, AdamW},
    value_and_grad,
};

use crate::{
    game::{Board, COLUMNS},
    harness::{local, on_device, race, random, row},
    network::{Batch, Judgement, Network},
    server::Server,
};

/// How often ResNet-18 has a convolution; its inputs, outputs, window and stride; and its input's side.
const RESNET_18: [[usize; 6]; 11] = [
    [1, 3, 64, 7, 2, 224],
    [4, 64, 64, 3, 1, 56],
    [1, 64, 128, 3, 2, 56],
    [1, 64, 128, 1, 2, 56],
    [3, 128, 128, 3, 1, 28],
    [1, 128, 256, 3, 2, 28],
    [1, 128, 256, 1, 2, 28],
    [3, 256, 256, 3, 1, 14],
    [1, 256, 512, 3, 2, 14],
    [1, 256, 512, 1, 2, 14],
    [3, 512, 512, 3, 1, 7],
];

pub fn run(torch: &Server) {
    row(
        "cpu: training step, residual network",
        "PyTorch",
        race([local(residual_step()), torch.contender("residual", &[256])]),
    );
    row(
        "cpu: training step, MLP",
        "PyTorch",
        race([local(mlp_step()), torch.contender("mlp", &[128])]),
    );
    for batch in [1, 16] {
        let both = [on_device(convolutions(batch)), torch.contender("convolutions", &[batch])];
        row(&format!("cpu: ResNet-18's convolutions, batch {batch}"), "PyTorch", race(both));
    }
}

/// Each side measures in a fresh process.
pub fn compare_memory(torch: &Server) {
    let ours =
        Server::start(Command::new(std::env::current_exe().unwrap()).arg("--training-memory"))
            .answer();
    println!(
        "\nFive steps of the residual network raise the peak memory by {ours} MiB, and by {} MiB in PyTorch.\n",
        torch.ask("memory")
    );
}

pub fn print_memory() {
    let (mut step, before) = (residual_step(), peak_mebibytes());
    (0..5).for_each(|_| drop(step()));
    println!("{}", peak_mebibytes() - before);
}

pub fn peak_mebibytes() -> u64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let kibibytes = status.split_once("VmHWM:").unwrap().1.split_whitespace().next().unwrap();
    kibibytes.parse::<u64>().unwrap() >> 10
}

fn residual_step() -> impl FnMut() -> Tensor {
    let (cpu, mut rng) = (&Device::cpu(), fastrand::Rng::with_seed(0));
    let boards = [0; 256]
        .map(|_| (0..12).fold(Board::default(), |board, _| board.after_random_move(&mut rng)));
    let judgements = [0; 256].map(|_| Judgement { policy: [1.0 / 7.0; COLUMNS], value: rng.f32() });
    let batch = Batch::new(&boards, &judgements, cpu).unwrap();
    let (mut network, mut optimizer) = (Network::new(5, 64, cpu).unwrap(), AdamW::new(1e-3));
    let group = anygpu::Group::join().unwrap();
    move || network.learn(&batch, &mut optimizer, &group).unwrap()
}

fn mlp_step() -> impl FnMut() -> Tensor {
    let (cpu, mut adam) = (&Device::cpu(), Adam::new(1e-5));
    let mut layers = [[784, 512], [512, 512], [512, 10]]
        .map(|[inputs, outputs]| Linear::new(inputs, outputs, 0, cpu).unwrap());
    let (x, labels) = (
        random(&[128, 784], 1, cpu),
        Tensor::randint(0..10, &[128], 2, cpu).unwrap().copy().unwrap(),
    );
    move || {
        let loss = |[a, b, c]: &[Linear; 3]| {
            c.forward(&b.forward(&a.forward(&x)?.relu())?.relu())?.cross_entropy(&labels)
        };
        let (loss, gradients) = value_and_grad(&layers, loss).unwrap();
        adam.step(&mut layers, &gradients).map(|()| loss).unwrap()
    }
}

fn convolutions(batch: usize) -> impl Fn() -> Result<Tensor> {
    let cpu = &Device::cpu();
    let layer = |[_, inputs, outputs, size, stride, side]: [usize; 6]| {
        let (x, weight) = (
            random(&[batch, inputs, side, side], 1, cpu),
            random(&[outputs, inputs, size, size], 2, cpu),
        );
        move || {
            x.conv(&weight, &WindowOptions::default().stride(&[stride]).padding(&[size / 2]))?
                .eval()
        }
    };
    let layers: Vec<_> =
        RESNET_18.into_iter().flat_map(|sizes| vec![sizes; sizes[0]]).map(layer).collect();
    move || layers[1..].iter().try_fold(layers[0]()?, |_, layer| layer())
}
