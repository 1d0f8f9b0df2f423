//! anygpu beside other libraries, each of which runs in a process of its own. `run` starts this.

#[allow(dead_code)]
#[path = "../../examples/embed/bert.rs"]
mod bert;
mod ceilings;
#[path = "../../examples/alphazero/game.rs"]
#[allow(dead_code, reason = "nothing plays here")]
mod game;
#[path = "../support/mod.rs"]
mod harness;
mod interpreter;
mod kernels;
#[path = "../../examples/generate/llama.rs"]
#[allow(dead_code, reason = "no text here is long")]
mod llama;
mod loops;
mod models;
#[path = "../../examples/alphazero/network.rs"]
#[allow(dead_code, reason = "nothing plays here")]
mod network;
mod numerics;
mod onnx_files;
#[path = "../../examples/classify/resnet.rs"]
mod resnet;
mod server;
#[path = "../../examples/support/mod.rs"]
#[allow(dead_code, reason = "only the models need it")]
mod support;
mod sweep;
mod training;

use std::{env, process::Command, time::Instant};

use anygpu::{DType, Device, Selector, Tensor};
use harness::{Contender, on_device, race, row, wants};
use server::Server;

const SHAPES: [[usize; 3]; 8] = [
    [64; 3],
    [256; 3],
    [512; 3],
    [1024; 3],
    [2048; 3],
    [1000, 999, 1001],
    [1, 4096, 4096],
    [128, 768, 3072],
];

fn variable(name: &str) -> String {
    env::var(name)
        .unwrap_or_else(|_| panic!("{name} is not set; start this with benches/peers/run"))
}

fn main() {
    if env::args().any(|argument| argument == "--first-product") {
        let x =
            Tensor::from_vec(vec![1f32; 256], &[16, 16], &Device::require(Selector::Wgpu).unwrap())
                .unwrap();
        assert_eq!(x.matmul(&x).unwrap().to_vec::<f32>().unwrap(), [16.0; 256]);
        return println!("done");
    }
    if env::args().any(|argument| argument == "--training-memory") {
        return training::print_memory();
    }
    if let [_, flag, path, inputs] = &env::args().collect::<Vec<_>>()[..]
        && flag == "--onnx-memory"
    {
        return onnx_files::print_memory(path, inputs);
    }
    let torch =
        || Server::start(Command::new(variable("PEERS_TORCH")).arg("benches/peers/with_torch.py"));
    let python =
        || Server::start(Command::new(variable("PEERS_PYTHON")).arg("benches/peers/peers.py"));
    let sections: [(&str, &dyn Fn()); 19] = [
        ("linalg", &|| numerics::linear_algebra(&python())),
        ("fft", &|| numerics::transforms(&python())),
        ("kernels", &|| kernels::beside_pytorch(&torch())),
        ("doubles", &|| kernels::doubles(&python())),
        ("llama", &|| {
            let mut command = Command::new(variable("PEERS_PYTHON"));
            models::beside_llama_cpp(&Server::start(command.arg("benches/peers/with_llama_cpp.py")))
        }),
        ("numba", &|| {
            let mut command = Command::new(variable("PEERS_PYTHON"));
            interpreter::run(&Server::start(command.arg("benches/peers/with_numba.py")))
        }),
        ("models", &|| models::beside_pytorch(&torch())),
        ("training", &|| training::run(&torch())),
        ("memory", &|| training::compare_memory(&torch())),
        ("openblas", &|| openblas(&python())),
        ("numpy", &|| numpy(&python())),
        ("loops", &|| loops::run(&python())),
        ("long", &|| sweep::long_rows(&python())),
        ("sweep", &|| sweep::run(&python())),
        ("gemm", &|| gemm(&Server::start(&mut Command::new(variable("PEERS_GEMM"))))),
        ("onnx", &|| models::beside_onnx_runtime(&python())),
        ("files", &|| onnx_files::run(&python)),
        ("clblast", &|| clblast(&python())),
        ("burn", &burn),
    ];
    harness::heading();
    sections.iter().filter(|(name, _)| wants(name)).for_each(|(_, section)| section());
}

fn named([m, k, n]: [usize; 3]) -> String {
    if m == k && k == n { format!("{m} cubed") } else { format!("{m} x {k} x {n}") }
}

fn openblas(python: &Server) {
    // Operands come from files, as a model's do.
    let folder = tempfile::tempdir().unwrap();
    let loaded = |shape: [usize; 2], seed| {
        let path = folder.path().join("operand.npy");
        harness::random(&shape, seed, &Device::cpu()).save_npy(&path).unwrap();
        Tensor::load_npy(&path, &Device::cpu()).unwrap()
    };
    let compare = |shape @ [m, k, n]: [usize; 3]| {
        row(
            &format!("cpu: matmul, {}", named(shape)),
            "OpenBLAS",
            race([
                harness::product(loaded([m, k], 1), loaded([k, n], 2)),
                python.contender("matmul", &shape),
            ]),
        )
    };
    harness::geometric_mean("cpu: matmul", "OpenBLAS", &SHAPES.map(compare));
    row(
        "cpu: matmul, 2048 cubed",
        "FMA peak",
        race([harness::matmul([2048; 3], &Device::cpu()), ceilings::multiplications(1 << 33)]),
    );
}

fn numpy(python: &Server) {
    let (cpu, len) = (&Device::cpu(), 1 << 24);
    let [ours, theirs, copy] =
        race([harness::chain(len, cpu), python.contender("chain", &[len]), ceilings::copy(len)]);
    row("cpu: chain, 2^24", "NumPy", [ours, theirs]);
    // The chain reads three arrays and writes one.
    row("cpu: chain, 2^24", "copying as many bytes", [ours, 2.0 * copy]);
    row(
        "cpu: softmax, 4096 x 4096",
        "NumPy",
        race([harness::softmax(4096, cpu), python.contender("softmax", &[4096])]),
    );
    row("cpu: sum, 2^24", "NumPy", race([harness::sum(len, cpu), python.contender("sum", &[len])]));
}

fn gemm(rust: &Server) {
    row(
        "cpu: matmul, 1024 cubed",
        "gemm crate",
        race([harness::matmul([1024; 3], &Device::cpu()), rust.contender("gemm", &[1024])]),
    );
}

fn clblast(python: &Server) {
    let device = Device::require(Selector::OpenCl).unwrap();
    for shape in [[1024; 3], [1000, 999, 1001]] {
        row(
            &format!("opencl: matmul, {}", named(shape)),
            "CLBlast",
            race([harness::matmul(shape, &device), python.contender("clblast", &shape)]),
        );
    }
}

fn burn() {
    let (device, program) = (Device::require(Selector::Wgpu).unwrap(), variable("PEERS_BURN"));
    let burn = Server::start(&mut Command::new(&program));
    let compare = |work: &str, ours, theirs| {
        row(&format!("wgpu ({}): {work}", device.info().driver), "Burn", race([ours, theirs]))
    };
    compare(
        "matmul, 1024 cubed",
        harness::matmul([1024; 3], &device),
        burn.contender("matmul", &[1024]),
    );
    compare("chain, 2^24", harness::chain(1 << 24, &device), burn.contender("chain", &[1 << 24]));
    compare(
        "softmax, 4096 x 4096",
        harness::softmax(4096, &device),
        burn.contender("softmax", &[4096]),
    );
    let start = Tensor::zeros(&[256], DType::F32, &device).unwrap().eval().unwrap();
    let steps = || (0..1000).fold(start.clone(), |x, _| x + 1.0);
    harness::check(&steps(), |_| [1000.0; 2]);
    compare(
        "recording and fusing a chain of 1,000 additions",
        on_device(|| Ok(steps())),
        burn.contender("steps", &[1000]),
    );
    compare(
        "start to first product",
        cold_start(env::current_exe().unwrap().into()),
        cold_start(program.into()),
    );
}

/// The time until a new process has its first product, with every cache empty.
fn cold_start(program: std::ffi::OsString) -> Contender<'static> {
    Box::new(move |_| {
        let (home, start) = (tempfile::tempdir().unwrap(), Instant::now());
        let mut command = Command::new(&program);
        command
            .arg("--first-product")
            .current_dir(&home)
            .envs(["HOME", "XDG_CACHE_HOME", "ANYGPU_CACHE"].map(|name| (name, home.path())));
        let child = Server::start(&mut command);
        assert_eq!(child.answer(), "done");
        start.elapsed().as_secs_f64()
    })
}
