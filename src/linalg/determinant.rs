//! Determinants, from the LU factorisation.

use super::{
    blocked::Lu,
    routine::{Matrices, is_diagonal},
    solve::inverse,
};
use crate::{Api, Error, Result, Tensor};

/// A determinant as `sign * exp(logabsdet)`, from [`slogdet`].
#[derive(Clone, Debug)]
pub struct Slogdet {
    /// 1 or -1, or a complex number of magnitude 1. It is 0 for a singular matrix.
    pub sign: Tensor,
    /// It is real, and minus infinity for a singular matrix.
    pub logabsdet: Tensor,
}

impl Lu {
    /// The sign of the permutation, with the batch's shape and the factors' dtype.
    fn parity(&self) -> Result<Tensor> {
        Ok(self.sign.squeeze(-1)?.squeeze(-1)?.cast(self.factors.dtype()))
    }

    fn determinant(&self) -> Result<Tensor> {
        let pivots = self.factors.diagonal(0)?;
        let mut product = pivots.prod(&[-1])?;
        // It may leave the dtype's range on its way to a result that is within it. Only the CPU can tell at no cost.
        let is_in_range = product.isfinite() & product.not_equal(0);
        if pivots.device().info().api != Api::Cpu || !is_in_range.all_all()?.item::<bool>()? {
            let size = pivots.abs().log().sum(&[-1])?.exp();
            product =
                is_in_range.select(product, pivots.sign().prod(&[-1])? * size.cast(pivots.dtype()));
        }
        Ok(product * self.parity()?)
    }
}

/// The determinant. It has a gradient at singular matrices too.
///
/// ```
/// # use anygpu::*;
/// # let device = Device::auto();
/// let a = Tensor::from_vec(vec![1f32, 2., 3., 4.], &[2, 2], &device)?;
/// assert_eq!(linalg::det(&a)?.round().item::<f32>()?, -2.);
/// # Ok::<(), Error>(())
/// ```
pub fn det(a: &Tensor) -> Result<Tensor> {
    Matrices::square("det", a)?;
    let determinant = Lu::of("det", &a.detach())?.determinant()?;
    Ok(determinant.with_gradient(a, [a], |g, [a]| Ok(as_matrices(g)? * adjugate(a)?.adjoint())))
}

/// The determinant times the inverse.
fn adjugate(a: &Tensor) -> Result<Tensor> {
    if a.is_traced() || a.is_empty() {
        return Ok(as_matrices(&det(a)?)? * inverse("det", a)?);
    }
    let mut lu = Lu::of("det", a)?;
    let of_upper = triangular_adjugate(&lu.factors)?;
    let identity = is_diagonal(a)?.cast(a.dtype()).broadcast_to(a.shape())?;
    lu.factors = (lu.factors.tril(-1)? + &identity).eval()?;
    Ok(of_upper.matmul(&lu.solve("det", &identity)?)? * as_matrices(&lu.parity()?)?)
}

/// Of an upper triangle, with no division, so that a pivot may be zero. Blocks along the diagonal are joined in pairs:
/// the adjugate of `[A, B; 0, C]` is `[det(C) adj(A), -adj(A) B adj(C); 0, det(A) adj(C)]`.
fn triangular_adjugate(upper: &Tensor) -> Result<Tensor> {
    let size = Matrices::of(upper).rows;
    let whole = size.next_power_of_two();
    let mut padded = Tensor::eye(whole, upper.dtype(), upper.device())?
        .broadcast_to(&[Matrices::of(upper).batch, &[whole, whole]].concat())?;
    padded.assign(&vec![0; upper.ndim()], upper)?;

    let mut determinants = as_matrices(&padded.diagonal(0)?)?;
    let mut adjugates = determinants.ones_like();
    for side in (0..whole.ilog2()).map(|level| 1 << level) {
        let pairs =
            |x: &Tensor| Ok::<_, Error>([x.step_by(-3, 2)?, x.slice(-3, 1..)?.step_by(-3, 2)?]);
        let ([det_a, det_c], [adj_a, adj_c]) = (pairs(&determinants)?, pairs(&adjugates)?);
        let grid = [(whole / (2 * side)) as isize, 2 * side as isize];
        let blocks = padded.unflatten(-2, &grid)?.unflatten(-1, &grid)?;
        let blocks = blocks.moveaxis(&[-4, -2], &[-2, -1])?.diagonal(0)?.moveaxis(&[-1], &[-3])?;
        let corner =
            -adj_a.matmul(&blocks.slice(-2, ..side)?.slice(-1, side..)?)?.matmul(&adj_c)?;
        let top = Tensor::concatenate(&[&adj_a * &det_c, corner], -1)?;
        let bottom = Tensor::concatenate(&[adj_c.zeros_like(), adj_c * &det_a], -1)?;
        adjugates = Tensor::concatenate(&[top, bottom], -2)?;
        determinants = det_a * det_c;
    }
    adjugates.squeeze(-3)?.slice(-2, ..size)?.slice(-1, ..size)
}

/// The determinant's sign and logarithm, which do not overflow where [`det`] would.
///
/// ```
/// # use anygpu::*;
/// # let device = Device::auto();
/// let linalg::Slogdet { sign, logabsdet } = linalg::slogdet(&(Tensor::eye(101, DType::F32, &device)? * -10))?;
/// assert_eq!([sign.item::<f32>()?, logabsdet.round().item()?], [-1., 233.]);
/// # Ok::<(), Error>(())
/// ```
pub fn slogdet(a: &Tensor) -> Result<Slogdet> {
    const OP: &str = "slogdet";
    Matrices::square(OP, a)?;
    let lu = Lu::of(OP, &a.detach())?;
    let pivots = lu.factors.diagonal(0)?;
    let logabsdet = pivots.abs().log().sum(&[-1])?.with_gradient(a, [a], |g, [a]| {
        Ok(as_matrices(&g.cast(a.dtype()))? * inverse(OP, a)?.adjoint())
    });
    let sign = pivots.sign().prod(&[-1])? * lu.parity()?;
    if !a.dtype().is_complex() {
        return Ok(Slogdet { sign: sign.flat_in(&[a]), logabsdet });
    }
    let sign = sign.traced_from([a]);
    sign.add_gradient(a, [a, &sign], |g, [a, sign]| {
        let of_angle = (g * sign.conj()).imag().cast(a.dtype()).times_i();
        Ok(as_matrices(&of_angle)? * inverse(OP, a)?.adjoint())
    });
    Ok(Slogdet { sign, logabsdet })
}

/// One number for each matrix, as a matrix of 1x1.
fn as_matrices(numbers: &Tensor) -> Result<Tensor> {
    numbers.expand_dims(-1)?.expand_dims(-1)
}
