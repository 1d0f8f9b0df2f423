//! Factorisations of batches of matrices.

mod elimination;
mod householder;
mod matrices;
mod spectral;

use std::ops::Range;

use faer::{Par, c32, c64};

pub use self::matrices::Matrices;
use self::matrices::Scalar;

/// What is computed from an m x n matrix `A`, and for a solver from an n x k matrix `B` too. Each lists its
/// outputs, which are row-major.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Routine {
    /// For m >= n: `L` and `U` in one matrix, the row of `A` that each row came from as a u32, and the
    /// real sign of that permutation.
    Lu,
    /// `X` in `AX = B`. It fails at a pivot of zero.
    Solve,
    /// Likewise, reading only one triangle of `A`.
    SolveTriangular { is_upper: bool, has_unit_diagonal: bool },
    /// `L`, from the lower triangle. It fails at a pivot that is not positive.
    Cholesky,
    /// `Q`, which has so many columns, and `R`.
    Qr { columns: usize },
    /// The real eigenvalues in ascending order, from the lower triangle, and perhaps the vectors.
    Eigh { has_vectors: bool },
    /// The complex eigenvalues and vectors.
    Eig,
    /// For m >= n: the real singular values in descending order. Unless `columns` is 0, also `U`, which has
    /// so many, and `V`.
    Svd { columns: usize },
}

#[derive(Clone, Copy)]
pub enum Number {
    F32,
    F64,
    C64,
    C128,
}

/// Some matrices of a batch.
pub struct Task<'a> {
    pub routine: Routine,
    pub number: Number,
    pub inputs: &'a [Matrices<'a>],
    pub matrices: Range<usize>,
    /// Of these matrices alone.
    pub outputs: Vec<&'a mut [u8]>,
    /// Those of the current rayon pool that share each matrix.
    pub threads: usize,
}

pub struct OutOfMemory {
    pub bytes: usize,
}

/// The first matrix for which the routine failed, if any.
pub type Outcome = Result<Option<usize>, OutOfMemory>;

impl Task<'_> {
    pub fn run(self) -> Outcome {
        match self.number {
            Number::F32 => self.run_as::<f32>(spectral::eig_of_reals::<f32, c32>),
            Number::F64 => self.run_as::<f64>(spectral::eig_of_reals::<f64, c64>),
            Number::C64 => self.run_as::<c32>(spectral::eig_of_complex::<c32>),
            Number::C128 => self.run_as::<c64>(spectral::eig_of_complex::<c64>),
        }
    }

    fn run_as<T: Scalar>(self, eig: fn(Self) -> Outcome) -> Outcome {
        match self.routine {
            Routine::Lu => elimination::lu::<T>(self),
            Routine::Solve => elimination::solve::<T>(self),
            Routine::SolveTriangular { is_upper, has_unit_diagonal } => {
                elimination::solve_triangular::<T>(self, is_upper, has_unit_diagonal)
            }
            Routine::Cholesky => elimination::cholesky::<T>(self),
            Routine::Qr { columns } => householder::qr::<T>(self, columns),
            Routine::Eigh { has_vectors } => spectral::eigh::<T>(self, has_vectors),
            Routine::Eig => eig(self),
            Routine::Svd { columns } => spectral::svd::<T>(self, columns),
        }
    }

    fn parallelism(&self) -> Par {
        match self.threads {
            #[cfg(not(target_arch = "wasm32"))]
            2.. => Par::rayon(self.threads),
            _ => Par::Seq,
        }
    }

    /// Calls `compute` with each matrix's number and its share of the outputs. It returns whether it succeeded.
    fn for_each(mut self, mut compute: impl FnMut(usize, [&mut [u8]; 3]) -> bool) -> Outcome {
        let count = self.matrices.len();
        let mut outputs = self.outputs.iter_mut().map(|all| {
            let each = all.len() / count;
            all.chunks_exact_mut(each)
        });
        let mut outputs = [(); 3].map(|()| outputs.next());
        let mut first_failure = None;
        for matrix in self.matrices {
            let own = outputs
                .each_mut()
                .map(|all| all.as_mut().and_then(Iterator::next).unwrap_or_default());
            if !compute(matrix, own) {
                first_failure.get_or_insert(matrix);
            }
        }
        Ok(first_failure)
    }
}
