//! Square systems of equations.

use super::{
    Triangle,
    blocked::{Lu, substitute},
    routine::{Matrices, SINGULAR, checked, status_of, try_routine},
};
use crate::{
    Error, Result, Tensor,
    layout::{broadcast_shapes, joined},
    op::Routine,
};

/// What a triangular matrix has on its diagonal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Diagonal {
    /// The tensor's own values.
    Stored,
    /// Ones, whatever the tensor has there.
    Unit,
}

/// The `x` for which `a.matmul(&x)` is `b`. That is one vector, or matrices whose batch broadcasts with `a`'s.
///
/// ```
/// # use anygpu::*;
/// # let device = Device::auto();
/// let a = Tensor::from_vec(vec![2f32, 0., 1., 4.], &[2, 2], &device)?;
/// let b = Tensor::from_vec(vec![2f32, 9.], &[2], &device)?;
/// assert_eq!(linalg::solve(&a, &b)?.round().to_vec::<f32>()?, [1., 2.]);
/// # Ok::<(), Error>(())
/// ```
pub fn solve(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    Matrices::square("solve", a)?;
    with_sides("solve", a, b, |b| System::General.solve("solve", a, b))
}

/// As [`solve`], for a matrix of which only one triangle is read.
///
/// ```
/// # use anygpu::*;
/// # let device = Device::auto();
/// use linalg::{Diagonal, Triangle};
///
/// let a = Tensor::from_vec(vec![2f32, 99., 1., 4.], &[2, 2], &device)?;
/// let b = Tensor::from_vec(vec![2f32, 9.], &[2], &device)?;
/// let x = linalg::solve_triangular(&a, &b, Triangle::Lower, Diagonal::Stored)?;
/// assert_eq!(x.round().to_vec::<f32>()?, [1., 2.]);
/// # Ok::<(), Error>(())
/// ```
pub fn solve_triangular(
    a: &Tensor,
    b: &Tensor,
    triangle: Triangle,
    diagonal: Diagonal,
) -> Result<Tensor> {
    const OP: &str = "solve_triangular";
    Matrices::square(OP, a)?;
    with_sides(OP, a, b, |b| System::Triangular(triangle, diagonal).solve(OP, a, b))
}

/// The inverse. To apply it, [`solve`] is faster and more exact.
///
/// ```
/// # use anygpu::*;
/// # let device = Device::auto();
/// let a = Tensor::from_vec(vec![1f32, 2., 0., 1.], &[2, 2], &device)?;
/// assert_eq!(linalg::inv(&a)?.round().to_vec::<f32>()?, [1., -2., 0., 1.]);
/// # Ok::<(), Error>(())
/// ```
pub fn inv(a: &Tensor) -> Result<Tensor> {
    inverse("inv", a)
}

pub(super) fn inverse(op: &'static str, a: &Tensor) -> Result<Tensor> {
    let size = Matrices::square(op, a)?.rows;
    let inverse = System::General
        .solve(op, &a.detach(), &Tensor::eye(size, a.dtype(), a.device())?)?
        .traced_from([a]);
    inverse.add_gradient(a, [&inverse], |g, [inverse]| {
        Ok(-inverse.adjoint().matmul(g)?.matmul(&inverse.adjoint())?)
    });
    Ok(inverse)
}

/// A square matrix times itself, by repeated squaring. A negative power is one of the inverse.
///
/// ```
/// # use anygpu::*;
/// # let device = Device::auto();
/// let a = Tensor::from_vec(vec![1, 1, 1, 0], &[2, 2], &device)?;
/// assert_eq!(linalg::matrix_power(&a, 10)?.to_vec::<i32>()?, [89, 55, 55, 34]);
/// # Ok::<(), Error>(())
/// ```
pub fn matrix_power(a: &Tensor, power: i64) -> Result<Tensor> {
    const OP: &str = "matrix_power";
    let Some(&[size, _]) = a.shape().last_chunk().filter(|[rows, columns]| rows == columns) else {
        return Err(Error::shape(
            OP,
            a.shape(),
            "it needs square matrices; `slice` or `reshape` it",
        ));
    };
    if power == 0 {
        return Ok(Tensor::eye(size, a.dtype(), a.device())?
            .broadcast_to(a.shape())?
            .flat_in(&[a]));
    }
    let base = if power < 0 { inverse(OP, a)? } else { a.clone() };
    let mut result = base.clone();
    for bit in (0..power.unsigned_abs().ilog2()).rev() {
        result = result.matmul(&result)?;
        if power.unsigned_abs() >> bit & 1 == 1 {
            result = result.matmul(&base)?;
        }
    }
    Ok(result)
}

/// Checks right-hand sides, and lets `solve` see a vector as one column.
pub(super) fn with_sides(
    op: &'static str,
    a: &Tensor,
    b: &Tensor,
    solve: impl FnOnce(&Tensor) -> Result<Tensor>,
) -> Result<Tensor> {
    a.check_compatible(op, b)?;
    let columns = if b.ndim() == 1 { &b.expand_dims(1)? } else { b };
    let own = Matrices::of(a);
    let fits = |sides: Matrices<'_>| {
        sides.rows == own.rows && broadcast_shapes(own.batch, sides.batch).is_some()
    };
    if b.ndim() == 0 || !fits(Matrices::of(columns)) {
        let reason = format!(
            "the second must be one vector of {0}, or matrices of {0} rows whose batch broadcasts; for a batch of vectors use `expand_dims(-1)`",
            own.rows
        );
        return Err(Error::shapes(op, a.shape(), b.shape(), reason));
    }
    let x = solve(columns)?;
    if b.ndim() == 1 { x.squeeze(-1) } else { Ok(x) }
}

#[derive(Clone, Copy)]
pub(super) enum System {
    General,
    Triangular(Triangle, Diagonal),
}

impl System {
    pub const UPPER: Self = Self::Triangular(Triangle::Upper, Diagonal::Stored);

    /// Of matrices that fit together.
    pub fn solve(self, op: &'static str, a: &Tensor, b: &Tensor) -> Result<Tensor> {
        let x = self.solve_untraced(op, &a.detach(), &b.detach())?.traced_from([a, b]);
        x.add_rule(&[a, b], [a, &x], move |g, [a, x], totals| {
            let of_sides = self.adjoint().solve(op, &a.adjoint(), g)?;
            totals.add(0, || self.entries(&-of_sides.matmul(&x.adjoint())?))?;
            totals.add(1, || Ok(of_sides))
        });
        Ok(x)
    }

    fn adjoint(self) -> Self {
        match self {
            Self::General => self,
            Self::Triangular(Triangle::Lower, diagonal) => {
                Self::Triangular(Triangle::Upper, diagonal)
            }
            Self::Triangular(Triangle::Upper, diagonal) => {
                Self::Triangular(Triangle::Lower, diagonal)
            }
        }
    }

    /// With zeros where such a system reads nothing.
    fn entries(self, a: &Tensor) -> Result<Tensor> {
        match self {
            Self::General => Ok(a.clone()),
            Self::Triangular(Triangle::Lower, diagonal) => {
                a.tril(-isize::from(diagonal == Diagonal::Unit))
            }
            Self::Triangular(Triangle::Upper, diagonal) => {
                a.triu(isize::from(diagonal == Diagonal::Unit))
            }
        }
    }

    fn solve_untraced(self, op: &'static str, a: &Tensor, b: &Tensor) -> Result<Tensor> {
        let (own, sides) = (Matrices::of(a), Matrices::of(b));
        // One matrix is factorised once, for all the sides of a batch.
        if own.batch.is_empty() && !sides.batch.is_empty() && !b.is_empty() {
            let rows_first = b.moved(b.ndim() - 2, 0);
            let x = self.solve_untraced(op, a, &rows_first.flatten_axes(1, -1)?)?;
            return Ok(x.reshape(rows_first.shape())?.moved(0, b.ndim() - 2));
        }
        let batch = broadcast_shapes(own.batch, sides.batch).expect("they fit together");
        let a = &a.broadcast_to(&joined([&batch, &[own.rows, own.columns]]))?;
        let b = &b.broadcast_to(&joined([&batch, &[sides.rows, sides.columns]]))?;
        let zero_pivots = |factors: &Tensor| status_of(op, &factors.diagonal(0)?.equal(0));
        let [x, status] = match self {
            Self::Triangular(triangle, Diagonal::Unit) => {
                return substitute(op, a, b, triangle, Diagonal::Unit);
            }
            Self::Triangular(triangle, diagonal) => {
                [substitute(op, a, b, triangle, diagonal)?, zero_pivots(a)?]
            }
            Self::General => match try_routine(op, Routine::Solve, a, Some(b))? {
                Some(outputs) => outputs,
                None => {
                    let lu = Lu::of(op, a)?;
                    [lu.solve(op, b)?, zero_pivots(&lu.factors)?]
                }
            },
        };
        checked(op, x, &status, &batch, SINGULAR)
    }
}
