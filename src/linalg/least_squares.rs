//! What follows from the singular values: the rank, the pseudo-inverse and least squares.

use super::{
    Mode, Svd,
    routine::{Matrices, epsilon, scale_columns},
    solve::with_sides,
    svd,
};
use crate::{Error, Result, Tensor};

/// The result of [`lstsq`].
#[derive(Clone, Debug)]
pub struct LeastSquares {
    /// Of all that fit best, the one with the least norm.
    pub solution: Tensor,
    /// The squared norm of `b - a x`, for each right-hand side.
    pub residuals: Tensor,
    /// As [`matrix_rank`].
    pub rank: Tensor,
    /// As [`svdvals`](super::svdvals).
    pub singular_values: Tensor,
}

/// Whether each singular value counts as zero.
fn is_negligible(
    op: &'static str,
    a: &Tensor,
    s: &Tensor,
    tolerance: Option<f64>,
) -> Result<Tensor> {
    let Matrices { rows, columns, .. } = Matrices::of(a);
    let tolerance = tolerance.unwrap_or(rows.max(columns) as f64 * epsilon(a.dtype()));
    if tolerance.is_nan() || tolerance < 0.0 {
        return Err(Error::argument(
            op,
            format!("the tolerance is {tolerance}; use 0 or more, or `None`"),
        ));
    }
    Ok(s.less_equal(s.slice_signed(-1, ..1)? * tolerance))
}

/// `V diag(1 / s)`, with zeros for the negligible values.
fn over_values(Svd { s, vh, .. }: &Svd, is_negligible: &Tensor) -> Result<Tensor> {
    scale_columns(&vh.adjoint().detach(), &is_negligible.select(0, s.detach().reciprocal()))
}

/// How many singular values are greater than `tolerance` times the largest, as i64. The default is the dtype's
/// epsilon times the longer side, as in NumPy. It may wait for the device, as [`svd`](super::svd()) does.
///
/// ```
/// # use anygpu::*;
/// # let device = Device::auto();
/// assert_eq!(linalg::matrix_rank(&Tensor::ones(&[3, 4], DType::F32, &device)?, None)?.item::<i64>()?, 1);
/// # Ok::<(), Error>(())
/// ```
pub fn matrix_rank(a: &Tensor, tolerance: Option<f64>) -> Result<Tensor> {
    const OP: &str = "matrix_rank";
    (!is_negligible(OP, a, &svd::values(OP, &a.detach())?, tolerance)?).count_nonzero(&[-1])
}

/// Moore and Penrose's pseudo-inverse. Singular values count as they do in [`matrix_rank`].
///
/// ```
/// # use anygpu::*;
/// # let device = Device::auto();
/// let a = Tensor::ones(&[2, 4], DType::F32, &device)?;
/// assert!(linalg::pinv(&a, None)?.allclose(0.125, 1e-5, 0.0)?);
/// # Ok::<(), Error>(())
/// ```
pub fn pinv(a: &Tensor, tolerance: Option<f64>) -> Result<Tensor> {
    let factors = svd::decompose("pinv", &a.detach(), Mode::Reduced)?;
    pseudo_inverse(a, &factors, &is_negligible("pinv", a, &factors.s, tolerance)?)
}

/// Its gradient is Golub and Pereyra's, which holds where singular values repeat, unlike that of the vectors.
fn pseudo_inverse(a: &Tensor, factors: &Svd, is_negligible: &Tensor) -> Result<Tensor> {
    let inverse = over_values(factors, is_negligible)?
        .matmul(&factors.u.adjoint().detach())?
        .traced_from([a]);
    inverse.add_gradient(a, [a, &inverse], |g, [a, p]| {
        let Matrices { rows, columns, .. } = Matrices::of(a);
        match rows < columns {
            true => Ok(gradient(&g.t(), &a.t(), &p.t())?.t()),
            false => gradient(g, a, p),
        }
    });
    Ok(inverse)
}

/// For a tall `a` with the pseudo-inverse `p`. No product is larger than they are.
fn gradient(g: &Tensor, a: &Tensor, p: &Tensor) -> Result<Tensor> {
    let (gh, ph) = (g.adjoint(), p.adjoint());
    let left = gh.matmul(&p.matmul(&ph)?)?;
    let right = p.matmul(&gh)?;
    let inner = &right - right.matmul(&p.matmul(a)?)? - g.matmul(&ph)?;
    Ok(&left - a.matmul(&p.matmul(&left)?)? + ph.matmul(&inner)?)
}

/// The `x` that brings `a.matmul(&x)` nearest to `b`, which is shaped as for [`solve`](super::solve()). Singular values count
/// as they do in [`matrix_rank`].
///
/// ```
/// # use anygpu::*;
/// # let device = Device::auto();
/// let a = Tensor::from_vec(vec![1f32, 0., 1., 1., 1., 2.], &[3, 2], &device)?;
/// let b = Tensor::from_vec(vec![1f32, 3., 5.], &[3], &device)?;
/// assert_eq!(linalg::lstsq(&a, &b, None)?.solution.round().to_vec::<f32>()?, [1., 2.]);
/// # Ok::<(), Error>(())
/// ```
pub fn lstsq(a: &Tensor, b: &Tensor, tolerance: Option<f64>) -> Result<LeastSquares> {
    const OP: &str = "lstsq";
    let factors = svd::decompose(OP, a, Mode::Reduced)?;
    let is_negligible = is_negligible(OP, a, &factors.s, tolerance)?;
    let solution = with_sides(OP, a, b, |b| {
        // The factors leave a smaller residual than their product does.
        let x = over_values(&factors, &is_negligible)?
            .matmul(&factors.u.adjoint().detach().matmul(b)?)?;
        match a.is_traced() {
            true => Ok(x
                .detach()
                .with_identity_gradient(&pseudo_inverse(a, &factors, &is_negligible)?.matmul(b)?)),
            false => Ok(x),
        }
    })?;
    let residuals = match b.ndim() {
        1 => (b - a.matmul(&solution.expand_dims(-1)?)?.squeeze(-1)?)
            .squared_magnitude()
            .sum(&[-1])?,
        _ => (b - a.matmul(&solution)?).squared_magnitude().sum(&[-2])?,
    };
    Ok(LeastSquares {
        solution,
        residuals,
        rank: (!is_negligible).count_nonzero(&[-1])?,
        singular_values: factors.s,
    })
}
