//! Norms of matrices.

use super::{routine::Matrices, svd};
use crate::{Result, Tensor};

/// NumPy's `ord`, for [`matrix_norm`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MatrixNorm {
    /// The Euclidean norm of all the entries: `"fro"`.
    Frobenius,
    /// The sum of the singular values: `"nuc"`.
    Nuclear,
    /// The greatest sum of a column's magnitudes: 1.
    One,
    /// The least such sum: -1.
    MinusOne,
    /// The greatest singular value: 2.
    Two,
    /// The least singular value: -2.
    MinusTwo,
    /// The greatest sum of a row's magnitudes: `inf`.
    Infinity,
    /// The least such sum: `-inf`.
    MinusInfinity,
}

/// A norm of each matrix, which is real. Those of singular values may wait for the device, as [`svd`](super::svd()) does.
///
/// ```
/// # use anygpu::*;
/// # let device = Device::auto();
/// let a = Tensor::from_vec(vec![1f32, -2., 3., 4.], &[2, 2], &device)?;
/// assert_eq!(linalg::matrix_norm(&a, linalg::MatrixNorm::One)?.item::<f32>()?, 6.);
/// # Ok::<(), Error>(())
/// ```
pub fn matrix_norm(a: &Tensor, norm: MatrixNorm) -> Result<Tensor> {
    use MatrixNorm::*;
    const OP: &str = "matrix_norm";
    Matrices::checked(OP, a)?;
    let sizes = match norm {
        Frobenius => return a.norm(&[-2, -1]),
        Nuclear | Two | MinusTwo => svd::values(OP, a)?,
        One | MinusOne => a.abs().sum(&[-2])?,
        Infinity | MinusInfinity => a.abs().sum(&[-1])?,
    };
    match norm {
        MinusOne | MinusTwo | MinusInfinity => sizes.min(&[-1]),
        _ if norm == Nuclear || sizes.is_empty() => sizes.sum(&[-1]),
        _ => sizes.max(&[-1]),
    }
}
