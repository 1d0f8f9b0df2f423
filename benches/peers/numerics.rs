//! Linear algebra beside NumPy, and Fourier transforms beside `scipy.fft`.

use anygpu::{
    DType, Device, Result, Tensor, fft,
    linalg::{self, Eigen, Mode, Qr, Svd, Triangle},
};

use crate::{
    harness::{geometric_mean, on_device, race, random, row},
    server::Server,
};

fn assert_near(found: &Tensor, expected: &Tensor, tolerance: f64) {
    let error = (found - expected).norm_all().unwrap() / expected.norm_all().unwrap();
    assert!(error.less(tolerance).item::<bool>().unwrap(), "it is off by {error}");
}

/// Checks its result by what that gives back, and returns the speed ratio.
fn factorisation(name: &str, count: usize, size: usize, python: &Server) -> Result<f64> {
    let doubles =
        |shape: &[usize], seed| random(shape, seed, &Device::cpu()).cast(DType::F64).eval();
    let (a, b) = (&doubles(&[count, size, size], 1)?, &doubles(&[count, size, 1], 2)?);
    let definite = &(a.matmul(&a.t())? + Tensor::eye(size, DType::F64, a.device())?).eval()?;
    let check = |found: Tensor, expected: &Tensor| assert_near(&found, expected, 1e-9);
    let ours = match name {
        "solve" => {
            check(a.matmul(&linalg::solve(a, b)?)?, b);
            on_device(|| linalg::solve(a, b))
        }
        "det" => {
            check(linalg::det(a)?.abs(), &linalg::svdvals(a)?.prod(&[-1])?);
            on_device(|| linalg::det(a))
        }
        "cholesky" => {
            let factor = linalg::cholesky(definite, Triangle::Lower)?;
            check(factor.matmul(&factor.t())?, definite);
            on_device(|| linalg::cholesky(definite, Triangle::Lower))
        }
        "qr" => {
            let Qr { q, r } = linalg::qr(a, Mode::Reduced)?;
            check(q.matmul(&r)?, a);
            on_device(|| Ok(linalg::qr(a, Mode::Reduced)?.q))
        }
        "eigh" => {
            let Eigen { eigenvalues, eigenvectors } = linalg::eigh(definite)?;
            check(
                (&eigenvectors * eigenvalues.expand_dims(1)?).matmul(&eigenvectors.t())?,
                definite,
            );
            on_device(|| Ok(linalg::eigh(definite)?.eigenvectors))
        }
        _ => {
            let Svd { u, s, vh } = linalg::svd(a, Mode::Complete)?;
            check((u * s.expand_dims(1)?).matmul(&vh)?, a);
            on_device(|| Ok(linalg::svd(a, Mode::Complete)?.u))
        }
    };
    let batch = if count == 1 { String::new() } else { format!("{count} of ") };
    let theirs = python.contender(&format!("linalg_{name}"), &[count, size]);
    Ok(row(&format!("cpu: {name} in f64, {batch}{size} x {size}"), "NumPy", race([ours, theirs])))
}

pub fn linear_algebra(python: &Server) {
    let ratios = ["solve", "cholesky", "qr", "eigh", "svd"]
        .map(|name| factorisation(name, 1, 1024, python).unwrap());
    geometric_mean("cpu: factorisations", "NumPy", &ratios);
    for name in ["solve", "det", "eigh"] {
        for size in [3, 8] {
            factorisation(name, 100_000, size, python).unwrap();
        }
    }
}

pub fn transforms(python: &Server) {
    let cpu = &Device::cpu();
    for shape @ [rows, len] in [[4096, 1024], [1, 1 << 20], [1, 1_000_003], [1024, 1009]] {
        let z = Tensor::complex(&random(&shape, 1, cpu), random(&shape, 2, cpu))
            .unwrap()
            .eval()
            .unwrap();
        assert_near(&fft::ifft(&fft::fft(&z, -1).unwrap(), -1).unwrap(), &z, 2e-6);
        let times = race([on_device(|| fft::fft(&z, -1)), python.contender("fft_fft", &shape)]);
        row(&format!("cpu: fft, {rows} of {len}"), "scipy.fft", times);
    }
    let x = random(&[1024, 1024], 1, cpu);
    assert_near(&fft::irfft(&fft::rfft(&x, [0, 1]).unwrap(), [0, 1]).unwrap(), &x, 2e-6);
    let times =
        race([on_device(|| fft::rfft(&x, [0, 1])), python.contender("fft_rfft2", x.shape())]);
    row("cpu: real fft, 1024 x 1024", "scipy.fft", times);
}
