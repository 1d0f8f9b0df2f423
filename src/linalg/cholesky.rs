//! The Cholesky factorisation.

use super::{
    Triangle,
    blocked::cholesky_by_halves,
    routine::{INDEFINITE, Matrices, checked, hermitian_part, is_diagonal, status_of, try_routine},
    solve::System,
};
use crate::{Result, Tensor, op::Routine};

const OP: &str = "cholesky";

/// The lower `L` with `a = L L^H`, or the upper `U` with `a = U^H U`, of a positive definite matrix. Only that
/// triangle of `a` is read, and its gradient is Hermitian.
///
/// ```
/// # use anygpu::*;
/// # let device = Device::auto();
/// let a = Tensor::from_vec(vec![4f32, 2., 2., 10.], &[2, 2], &device)?;
/// assert_eq!(linalg::cholesky(&a, linalg::Triangle::Lower)?.round().to_vec::<f32>()?, [2., 0., 1., 3.]);
/// # Ok::<(), Error>(())
/// ```
pub fn cholesky(a: &Tensor, triangle: Triangle) -> Result<Tensor> {
    let batch = Matrices::square(OP, a)?.batch;
    if triangle == Triangle::Upper {
        // The transpose is the conjugate, and so is its factor.
        return Ok(cholesky(&a.t(), Triangle::Lower)?.t());
    }
    let [factor, status] = match try_routine(OP, Routine::Cholesky, &a.detach(), None)? {
        Some(outputs) => outputs,
        None => {
            let factor = cholesky_by_halves(OP, &a.detach())?;
            let status = status_of(OP, &!factor.diagonal(0)?.real().greater(0))?;
            [factor, status]
        }
    };
    let factor = checked(OP, factor, &status, batch, INDEFINITE)?.traced_from([a]);
    factor.add_gradient(a, [&factor], |g, [factor]| {
        let adjoint = factor.adjoint();
        let product = adjoint.matmul(g)?.tril(0)?;
        let middle = is_diagonal(&product)?.select(&product * 0.5, &product);
        let left = System::UPPER.solve(OP, &adjoint, &middle)?;
        Ok(hermitian_part(&System::UPPER.solve(OP, &adjoint, &left.adjoint())?))
    });
    Ok(factor)
}
