//! Eigenvalues and eigenvectors. A matrix that is not finite gives NaN.

use super::{
    routine::{
        Matrices, gaps, hermitian_part, is_diagonal, over_gaps, run_anywhere, scale_columns,
    },
    solve::System,
};
use crate::{Result, Tensor, op::Routine};

/// Eigenvalues and their vectors, from [`eigh`] or [`eig`].
#[derive(Clone, Debug)]
pub struct Eigen {
    /// Along the last axis.
    pub eigenvalues: Tensor,
    /// A column of length 1 for each eigenvalue. Its sign or phase is arbitrary, and may differ between devices.
    pub eigenvectors: Tensor,
}

fn decompose(op: &'static str, routine: Routine, a: &Tensor) -> Result<Eigen> {
    Matrices::square(op, a)?;
    let outputs = run_anywhere(op, routine, &a.detach())?;
    Ok(Eigen {
        eigenvalues: outputs[0].squeeze(-2)?.traced_from([a]),
        eigenvectors: outputs[1].clone().traced_from([a]),
    })
}

/// The real eigenvalues of a symmetric or Hermitian matrix, in ascending order, and its orthonormal vectors. Only the
/// lower triangle is read.
///
/// **On a GPU, a matrix that is too large for a workgroup is finished on the CPU,** which waits for the device.
///
/// ```
/// # use anygpu::*;
/// # let device = Device::auto();
/// let a = Tensor::from_vec(vec![2f32, 1., 1., 2.], &[2, 2], &device)?;
/// let linalg::Eigen { eigenvalues, eigenvectors } = linalg::eigh(&a)?;
/// assert!(a.matmul(&eigenvectors)?.allclose(eigenvectors * eigenvalues, 1e-5, 0.0)?);
/// # Ok::<(), Error>(())
/// ```
pub fn eigh(a: &Tensor) -> Result<Eigen> {
    let eigen = decompose("eigh", Routine::Eigh { has_vectors: true }, a)?;
    let Eigen { eigenvalues: values, eigenvectors: vectors } = &eigen;
    values.add_gradient(a, [vectors], |g, [v]| scale_columns(v, g)?.matmul(&v.adjoint()));
    vectors.add_gradient(a, [values, vectors], |g, [values, v]| {
        let coupling = v.adjoint().matmul(g)?;
        let skew = &coupling - hermitian_part(&coupling);
        v.matmul(&over_gaps(&skew, &gaps(values)?)?)?.matmul(&v.adjoint())
    });
    Ok(eigen)
}

/// The eigenvalues of [`eigh`], which are faster to find alone.
///
/// ```
/// # use anygpu::*;
/// # let device = Device::auto();
/// let a = Tensor::from_vec(vec![2f32, 1., 1., 2.], &[2, 2], &device)?;
/// assert_eq!(linalg::eigvalsh(&a)?.round().to_vec::<f32>()?, [1., 3.]);
/// # Ok::<(), Error>(())
/// ```
pub fn eigvalsh(a: &Tensor) -> Result<Tensor> {
    Matrices::square("eigvalsh", a)?;
    if a.is_traced() {
        return Ok(eigh(a)?.eigenvalues);
    }
    run_anywhere("eigvalsh", Routine::Eigh { has_vectors: false }, a)?[0].squeeze(-2)
}

/// The eigenvalues and vectors of any square matrix. They are complex, and in no particular order.
///
/// **On a GPU, a matrix of more than 12 rows is finished on the CPU,** which waits for the device.
///
/// ```
/// # use anygpu::*;
/// # let device = Device::auto();
/// let a = Tensor::from_vec(vec![0f32, -1., 1., 0.], &[2, 2], &device)?;
/// let linalg::Eigen { eigenvalues, eigenvectors } = linalg::eig(&a)?;
/// assert!(a.cast(DType::C64).matmul(&eigenvectors)?.allclose(eigenvectors * eigenvalues, 1e-5, 0.0)?);
/// # Ok::<(), Error>(())
/// ```
pub fn eig(a: &Tensor) -> Result<Eigen> {
    let eigen = decompose("eig", Routine::Eig, a)?;
    let Eigen { eigenvalues: values, eigenvectors: vectors } = &eigen;
    // From the gradient in the basis of the vectors.
    let transformed = |v: &Tensor, inner: Tensor| {
        System::General.solve("eig", &v.adjoint(), &inner.matmul(&v.adjoint())?)
    };
    values.add_gradient(a, [vectors], move |g, [v]| {
        transformed(v, is_diagonal(v)?.select(g.expand_dims(-2)?, 0))
    });
    vectors.add_gradient(a, [values, vectors], move |g, [values, v]| {
        let coupling = v.adjoint().matmul(g)?;
        // A vector's length is fixed.
        let along = v.adjoint().matmul(&scale_columns(v, &coupling.diagonal(0)?.real())?)?;
        transformed(v, over_gaps(&(coupling - along), &gaps(values)?.conj())?)
    });
    Ok(eigen)
}

/// The eigenvalues of [`eig`].
///
/// ```
/// # use anygpu::*;
/// # let device = Device::auto();
/// let a = Tensor::from_vec(vec![0f32, -4., 1., 0.], &[2, 2], &device)?;
/// assert_eq!(linalg::eigvals(&a)?.imag().sorted(0)?.round().to_vec::<f32>()?, [-2., 2.]);
/// # Ok::<(), Error>(())
/// ```
pub fn eigvals(a: &Tensor) -> Result<Tensor> {
    Matrices::square("eigvals", a)?;
    Ok(eig(a)?.eigenvalues)
}
