//! Linear algebra and Fourier transforms.

use anygpu::{
    Tensor,
    fft::{self, Norm},
    linalg::{self, Diagonal, Eigen, LeastSquares, MatrixNorm, Mode, Qr, Slogdet, Svd, Triangle},
};
use pyo3::prelude::*;

use crate::table::{Input, table, words};

words!(Modes(Mode) { "reduced" => Mode::Reduced, "complete" => Mode::Complete });
words!(Scales(Norm) { "backward" => Norm::Backward, "ortho" => Norm::Ortho, "forward" => Norm::Forward });
words!(MatrixNorms(MatrixNorm) {
    "fro" => MatrixNorm::Frobenius, "nuc" => MatrixNorm::Nuclear, "1" => MatrixNorm::One, "-1" => MatrixNorm::MinusOne,
    "2" => MatrixNorm::Two, "-2" => MatrixNorm::MinusTwo, "inf" => MatrixNorm::Infinity, "-inf" => MatrixNorm::MinusInfinity,
});

fn triangle(is_upper: bool) -> Triangle {
    if is_upper { Triangle::Upper } else { Triangle::Lower }
}

fn diagonal(is_unit: bool) -> Diagonal {
    if is_unit { Diagonal::Unit } else { Diagonal::Stored }
}

fn pairs(Eigen { eigenvalues, eigenvectors, .. }: Eigen) -> [Tensor; 2] {
    [eigenvalues, eigenvectors]
}

fn options(axes: &[isize], lengths: Option<Vec<usize>>, norm: Scales) -> fft::Options {
    let options = fft::Options::along(axes).norm(norm.0);
    match lengths {
        Some(lengths) => options.lengths(&lengths),
        None => options,
    }
}

table! {
    cholesky(a: Input, is_upper: bool) = linalg::cholesky(&a, triangle(is_upper));
    det(a: Input) = linalg::det(&a);
    slogdet(a: Input) = linalg::slogdet(&a).map(|Slogdet { sign, logabsdet, .. }| [sign, logabsdet]);
    eig(a: Input) = linalg::eig(&a).map(pairs);
    eigh(a: Input) = linalg::eigh(&a).map(pairs);
    eigvals(a: Input) = linalg::eigvals(&a);
    eigvalsh(a: Input) = linalg::eigvalsh(&a);
    inv(a: Input) = linalg::inv(&a);
    solve(a: Input, b: Input) = linalg::solve(&a, &b);
    solve_triangular(a: Input, b: Input, is_upper: bool, is_unit: bool) = linalg::solve_triangular(&a, &b, triangle(is_upper), diagonal(is_unit));
    matrix_power(a: Input, power: i64) = linalg::matrix_power(&a, power);
    matrix_norm(a: Input, norm: MatrixNorms) = linalg::matrix_norm(&a, norm.0);
    matrix_rank(a: Input, tolerance: Option<f64>) = linalg::matrix_rank(&a, tolerance);
    pinv(a: Input, tolerance: Option<f64>) = linalg::pinv(&a, tolerance);
    lstsq(a: Input, b: Input, tolerance: Option<f64>) = linalg::lstsq(&a, &b, tolerance)
        .map(|LeastSquares { solution, residuals, rank, singular_values, .. }| [solution, residuals, rank, singular_values]);
    qr(a: Input, mode: Modes) = linalg::qr(&a, mode.0).map(|Qr { q, r, .. }| [q, r]);
    svd(a: Input, mode: Modes) = linalg::svd(&a, mode.0).map(|Svd { u, s, vh, .. }| [u, s, vh]);
    svdvals(a: Input) = linalg::svdvals(&a);

    fftn(x: Input, axes: Vec<isize>, lengths: Option<Vec<usize>>, norm: Scales) = fft::fft(&x, options(&axes, lengths, norm));
    ifftn(x: Input, axes: Vec<isize>, lengths: Option<Vec<usize>>, norm: Scales) = fft::ifft(&x, options(&axes, lengths, norm));
    rfftn(x: Input, axes: Vec<isize>, lengths: Option<Vec<usize>>, norm: Scales) = fft::rfft(&x, options(&axes, lengths, norm));
    irfftn(x: Input, axes: Vec<isize>, lengths: Option<Vec<usize>>, norm: Scales) = fft::irfft(&x, options(&axes, lengths, norm));
    hfftn(x: Input, axes: Vec<isize>, lengths: Option<Vec<usize>>, norm: Scales) = fft::hfft(&x, options(&axes, lengths, norm));
    ihfftn(x: Input, axes: Vec<isize>, lengths: Option<Vec<usize>>, norm: Scales) = fft::ihfft(&x, options(&axes, lengths, norm));
    fftshift(x: Input, axes: Vec<isize>) = fft::fftshift(&x, &axes);
    ifftshift(x: Input, axes: Vec<isize>) = fft::ifftshift(&x, &axes);
}
