//! A factorisation of each matrix in a batch.

pub(crate) use anygpu_routines::linalg::Routine;

use super::View;
use crate::DType;

/// The status of a batch in which no matrix has failed. Otherwise it is the number of the first that has.
pub(crate) const NO_FAILURE: u32 = u32::MAX;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Method {
    Whole(Routine),
    /// The panel of a blocked QR factorisation, for m >= n: the Householder vectors, as an m x n matrix, and `R`.
    /// A vector starts with 1 on the diagonal, or is all zeros where there is nothing to reflect.
    Reflections,
}

pub(crate) struct Linalg {
    pub method: Method,
    /// Of the inputs. It may be complex.
    pub number: DType,
    /// The real parts, as `[batch, rows, columns]`. Each imaginary part comes just after its own.
    pub lhs: View,
    /// A solver's right-hand sides, likewise.
    pub rhs: Option<View>,
}

/// What each matrix of a batch has in one output.
#[derive(Clone, Copy)]
pub(crate) struct MatrixOutput {
    pub dtype: DType,
    pub rows: usize,
    pub columns: usize,
}

impl MatrixOutput {
    /// How many elements of the storage it takes.
    pub fn parts(self) -> usize {
        self.rows * self.columns * self.dtype.size() / self.dtype.real().size()
    }
}

impl Method {
    /// For m x n matrices, with `sides` right-hand sides.
    pub fn outputs(self, number: DType, [m, n]: [usize; 2], sides: usize) -> Vec<MatrixOutput> {
        let of = |dtype, rows, columns| MatrixOutput { dtype, rows, columns };
        let (real, complex) = (number.real(), number.complex().expect("it is f32 or f64"));
        let Self::Whole(routine) = self else { return vec![of(number, m, n), of(number, n, n)] };
        match routine {
            Routine::Lu => vec![of(number, m, n), of(DType::U32, m, 1), of(real, 1, 1)],
            Routine::Solve | Routine::SolveTriangular { .. } => vec![of(number, n, sides)],
            Routine::Cholesky => vec![of(number, n, n)],
            Routine::Qr { columns } => vec![of(number, m, columns), of(number, columns, n)],
            Routine::Eigh { has_vectors: false } | Routine::Svd { columns: 0 } => {
                vec![of(real, 1, n)]
            }
            Routine::Eigh { .. } => vec![of(real, 1, n), of(number, n, n)],
            Routine::Eig => vec![of(complex, 1, n), of(complex, n, n)],
            Routine::Svd { columns } => {
                vec![of(real, 1, n), of(number, m, columns), of(number, n, n)]
            }
        }
    }

    /// Whether a u32 status follows the other outputs.
    pub fn has_status(self) -> bool {
        matches!(self, Self::Whole(Routine::Solve | Routine::Cholesky))
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Whole(Routine::Lu) => "lu",
            Self::Whole(Routine::Solve) => "solve",
            Self::Whole(Routine::SolveTriangular { .. }) => "solve_triangular",
            Self::Whole(Routine::Cholesky) => "cholesky",
            Self::Whole(Routine::Qr { .. }) => "qr",
            Self::Whole(Routine::Eigh { .. }) => "eigh",
            Self::Whole(Routine::Eig) => "eig",
            Self::Whole(Routine::Svd { .. }) => "svd",
            Self::Reflections => "reflections",
        }
    }
}

impl Linalg {
    pub fn batch(&self) -> usize {
        self.lhs.layout.shape[0]
    }

    pub fn matrix(&self) -> [usize; 2] {
        [self.lhs.layout.shape[1], self.lhs.layout.shape[2]]
    }

    pub fn sides(&self) -> usize {
        self.rhs.as_ref().map_or(0, |rhs| rhs.layout.shape[2])
    }

    /// How many real numbers make an element.
    pub fn parts(&self) -> usize {
        if self.number.is_complex() { 2 } else { 1 }
    }

    pub fn inputs(&self) -> impl Iterator<Item = &View> {
        std::iter::once(&self.lhs).chain(&self.rhs)
    }

    pub fn outputs(&self) -> Vec<MatrixOutput> {
        self.method.outputs(self.number, self.matrix(), self.sides())
    }

    /// About how many multiplications a matrix takes.
    pub fn multiplications(&self) -> usize {
        let [m, n] = self.matrix();
        let passes = match self.method {
            Method::Whole(Routine::SolveTriangular { .. }) => {
                return (n * n).saturating_mul(self.sides());
            }
            Method::Whole(Routine::Eigh { .. } | Routine::Eig | Routine::Svd { .. }) => 16,
            _ => 1,
        };
        (m * m.min(n)).saturating_mul((n + self.sides()) * passes * self.parts().pow(2))
    }
}
