//! Users' kernels on the CPU, beside the same loops in Numba. `with_numba.py` has those, and makes the inputs.

use anygpu::{DType, Device, Kernel, Result, Tensor, internals};

use crate::{
    harness::{geometric_mean, on_device, race, row},
    server::Server,
};

/// A file in `wgsl/`, what it does, and its grid.
const WORK: [(&str, &str, [usize; 2]); 7] = [
    ("blur", "a 5 x 5 blur, 2048 x 2048", [2048, 2048]),
    ("gravity", "gravity of 4,096 bodies", [4096, 1]),
    ("julia", "a Julia set, 1024 x 1024", [1024, 1024]),
    ("monte_carlo", "Monte Carlo, 2^24 points", [1 << 16, 1]),
    ("product", "a tiled product, 512 cubed", [512, 512]),
    ("histogram", "a histogram of 2^23", [1 << 23, 1]),
    ("neighbours", "neighbours of 2^18 points", [1 << 18, 1]),
];

pub fn run(numba: &Server) {
    let ratios = WORK.map(|(name, work, grid)| {
        let times = compare(name, grid, numba).unwrap();
        row(&format!("cpu: {work}"), "Numba", times)
    });
    geometric_mean("cpu: users' kernels", "Numba", &ratios);
}

fn compare(name: &str, [width, height]: [usize; 2], numba: &Server) -> Result<[f64; 2]> {
    let file = tempfile::Builder::new().suffix(".npz").tempfile().unwrap();
    numba.ask(&format!("save {name} {}", file.path().display()));
    let mut inputs = anygpu::load(file.path(), &Device::cpu())?;
    let expected = inputs.remove("result").expect("the peer saves its own");
    let kernel = Kernel::from_file(format!("benches/peers/wgsl/{name}.wgsl"))?;
    let work = || -> Result<Tensor> {
        let mut inputs = inputs.clone();
        let mut launch = kernel.launch().on(expected.device());
        for (name, tensor) in &mut inputs {
            launch = internals::bind_as_declared(launch, name, tensor)?;
        }
        launch.output("result", expected.shape(), expected.dtype()).grid([width, height, 1])
    };
    // On average, since a point at the edge of a Julia set escapes when rounding has it.
    let [found, exact] = [&work()?, &expected].map(|x| x.cast(DType::F64));
    let error = ((found - &exact).abs().sum_all()? / exact.abs().sum_all()?).item::<f64>()?;
    assert!(error < if name == "julia" { 1e-2 } else { 1e-5 }, "{name} is off by {error}");
    Ok(race([on_device(work), numba.contender(name, &[])]))
}
