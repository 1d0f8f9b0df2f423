//! Single kernels beside NumPy and PyTorch. `peers.py` and `with_torch.py` have the same work.

use anygpu::{DType, Device, Tensor, WindowOptions};

use crate::{
    harness::{check, on_device, race, random, row},
    server::Server,
};

pub fn doubles(python: &Server) {
    type Function = (&'static str, fn(&Tensor) -> Tensor, fn(f64) -> f64);
    let functions: [Function; 4] = [
        ("exp", Tensor::exp, f64::exp),
        ("log", Tensor::log, f64::ln),
        ("tanh", Tensor::tanh, f64::tanh),
        ("sin", Tensor::sin, f64::sin),
    ];
    let len = 1 << 20;
    let x = (random(&[len], 1, &Device::cpu()).cast(DType::F64).abs() + 0.01).eval().unwrap();
    let values = x.to_vec::<f64>().unwrap();
    for (name, ours, exact) in functions {
        check(&ours(&x).cast(DType::F32), |at| [exact(values[at]), exact(values[at]).abs()]);
        row(
            &format!("cpu: {name} in f64, 2^20"),
            "NumPy",
            race([on_device(|| Ok(ours(&x))), python.contender(&format!("double_{name}"), &[len])]),
        );
    }
}

/// MobileNetV2's blocks: how many; their inputs and outputs; and their stride.
const MOBILENET: [[usize; 4]; 11] = [
    [1, 16, 24, 2],
    [1, 24, 24, 1],
    [1, 24, 32, 2],
    [2, 32, 32, 1],
    [1, 32, 64, 2],
    [3, 64, 64, 1],
    [1, 64, 96, 1],
    [2, 96, 96, 1],
    [1, 96, 160, 2],
    [2, 160, 160, 1],
    [1, 160, 320, 1],
];

pub fn beside_pytorch(torch: &Server) {
    let cpu = &Device::cpu();
    let [a, b] = [1, 2].map(|seed| random(&[50_000, 3, 3], seed, cpu));
    row(
        "cpu: 50,000 products of 3 x 3",
        "PyTorch",
        race([on_device(|| a.matmul(&b)), torch.contender("small_products", &[50_000])]),
    );
    let [a, b] = [1, 2].map(|seed| random(&[1024; 2], seed, cpu).cast(DType::BF16).eval().unwrap());
    row(
        "cpu: matmul in bf16, 1024 cubed",
        "PyTorch",
        race([on_device(|| a.matmul(&b)), torch.contender("matmul_bf16", &[1024])]),
    );

    let block = |[_, inputs, outputs, stride]: [usize; 4]| {
        let wide = 6 * inputs;
        let weight =
            |shape: [usize; 4]| (random(&shape, 1, cpu) / (shape[1] as f64).sqrt()).eval().unwrap();
        let [expand, filters, project] =
            [[wide, inputs, 1, 1], [wide, 1, 3, 3], [outputs, wide, 1, 1]].map(weight);
        let plain = WindowOptions::default();
        let depthwise = plain.clone().groups(wide).stride(&[stride]).padding(&[1]);
        move |x: Tensor| {
            let x = x.conv(&expand, &plain)?.clamp(0, 6);
            let x = x.conv(&filters, &depthwise)?.clamp(0, 6);
            x.conv(&project, &plain)
        }
    };
    let blocks: Vec<_> =
        MOBILENET.into_iter().flat_map(|sizes| vec![sizes; sizes[0]]).map(block).collect();
    let image = random(&[1, 112, 112, 16], 1, cpu).permute(&[0, 3, 1, 2]).unwrap();
    let ours = on_device(|| blocks.iter().try_fold(image.clone(), |x, block| block(x)));
    row(
        "cpu: MobileNetV2's blocks, channels last",
        "PyTorch",
        race([ours, torch.contender("mobilenet", &[112])]),
    );
}
