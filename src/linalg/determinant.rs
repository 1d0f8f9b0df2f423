//! Determinants, from the LU factorisation.

use super::{
    blocked::Lu,
    routine::{Matrices, epsilon, is_diagonal},
    solve::inverse,
};
use crate::{Result, Tensor};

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
        Ok(self.factors.diagonal(0)?.prod(&[-1])? * self.parity()?)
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
    // A pivot of zero becomes as small as a rounding error. It then cancels, or leaves a term of that size.
    let mut lu = Lu::of("det", a)?;
    let largest = a.abs().max_keepdims(&[-2, -1])?;
    let tiny = (largest.equal(0).select(epsilon(a.dtype()), &largest) * epsilon(a.dtype()))
        .cast(a.dtype());
    lu.factors = (is_diagonal(a)? & lu.factors.equal(0)).select(tiny, &lu.factors).eval()?;
    let identity =
        Tensor::eye(Matrices::of(a).rows, a.dtype(), a.device())?.broadcast_to(a.shape())?;
    Ok(as_matrices(&lu.determinant()?)? * lu.solve("det", &identity)?)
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
