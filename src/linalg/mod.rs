//! Linear algebra in f32 and f64, real and complex. It needs the feature `linalg`.
//!
//! The last two axes are the matrices, and the others are a batch. Names and meanings are those of the Python array API
//! standard, and gradients follow PyTorch. Products, norms of vectors, `diagonal` and `trace` are methods of [`Tensor`](crate::Tensor).
//!
//! A singular or indefinite matrix is an [`Error::Matrix`](crate::Error::Matrix). So that nothing waits for the device, that comes
//! at the next sync, and at every read of what is computed from the result.

mod blocked;
mod cholesky;
mod determinant;
mod eigen;
mod least_squares;
mod norms;
mod qr;
mod routine;
mod solve;
mod svd;

pub use self::{
    cholesky::cholesky,
    determinant::{Slogdet, det, slogdet},
    eigen::{Eigen, eig, eigh, eigvals, eigvalsh},
    least_squares::{LeastSquares, lstsq, matrix_rank, pinv},
    norms::{MatrixNorm, matrix_norm},
    qr::{Qr, qr},
    solve::{Diagonal, inv, matrix_power, solve, solve_triangular},
    svd::{Svd, svd, svdvals},
};

/// One half of a matrix, with the diagonal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Triangle {
    /// On the diagonal and below.
    Lower,
    /// On the diagonal and above.
    Upper,
}

/// How many columns the orthonormal factor of an m x n matrix has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// The lesser of m and n.
    Reduced,
    /// Enough to make it square. This is `full_matrices` in NumPy's `svd`.
    Complete,
}
