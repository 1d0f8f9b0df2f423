//! Factorisations of any size. What is too large for a device's kernel is split in two, with products between
//! the halves, so nothing waits for the device. No tensor here is traced, and nothing is checked.

use super::{
    Diagonal, Triangle,
    routine::{Matrices, is_diagonal, try_routine, try_run},
};
use crate::{
    Error, Result, Tensor,
    layout::joined,
    op::{Method, Routine},
};

/// Halves are multiples of this, so that most kernels get whole panels.
const PANEL: usize = 32;

/// The fewest rows in each of the chunks that a very tall matrix is factorised in.
const CHUNK_ROWS: usize = 1024;

/// Where a matrix's columns are split.
fn half(op: &'static str, a: &Tensor) -> Result<usize> {
    match Matrices::of(a).columns {
        1 => Err(Error::shape(
            op,
            a.shape(),
            format!("one column is past the limits of {}; use `Device::cpu()`", a.device().info()),
        )),
        columns @ ..=PANEL => Ok(columns / 2),
        columns => Ok((columns / 2).next_multiple_of(PANEL)),
    }
}

fn split(a: &Tensor, axis: isize, at: usize) -> Result<[Tensor; 2]> {
    Ok([a.slice(axis, ..at)?, a.slice(axis, at..)?])
}

fn beside(left: Tensor, right: Tensor) -> Result<Tensor> {
    Tensor::concatenate(&[left, right], -1)
}

fn above(top: Tensor, bottom: Tensor) -> Result<Tensor> {
    Tensor::concatenate(&[top, bottom], -2)
}

fn with_zeros_above(a: &Tensor, rows: usize) -> Result<Tensor> {
    a.pad_axis(a.ndim() - 2, (rows, 0), 0)
}

/// `a` and `b` have one batch.
pub(super) fn substitute(
    op: &'static str,
    a: &Tensor,
    b: &Tensor,
    triangle: Triangle,
    diagonal: Diagonal,
) -> Result<Tensor> {
    let routine = Routine::SolveTriangular {
        is_upper: triangle == Triangle::Upper,
        has_unit_diagonal: diagonal == Diagonal::Unit,
    };
    if let Some([x]) = try_routine(op, routine, a, Some(b))? {
        return Ok(x);
    }
    let half = half(op, a)?;
    let [top, bottom] = split(a, -2, half)?;
    let ([a11, a12], [a21, a22]) = (split(&top, -1, half)?, split(&bottom, -1, half)?);
    let [b1, b2] = split(b, -2, half)?;
    let solve = |a: &Tensor, b: &Tensor| substitute(op, a, b, triangle, diagonal);
    if triangle == Triangle::Lower {
        let x1 = solve(&a11, &b1)?;
        let x2 = solve(&a22, &(b2 - a21.matmul(&x1)?))?;
        return above(x1, x2);
    }
    let x2 = solve(&a22, &b2)?;
    above(solve(&a11, &(b1 - a12.matmul(&x2)?))?, x2)
}

/// As [`Routine::Lu`] gives them.
pub(super) struct Lu {
    pub factors: Tensor,
    pub order: Tensor,
    pub sign: Tensor,
}

impl Lu {
    pub fn of(op: &'static str, a: &Tensor) -> Result<Self> {
        if let Some([factors, order, sign]) = try_routine(op, Routine::Lu, a, None)? {
            return Ok(Self { factors, order, sign });
        }
        let half = half(op, a)?;
        let [left, right] = split(a, -1, half)?;
        let first = Self::of(op, &left)?;
        let [l11, l21] = split(&first.factors, -2, half)?;
        let [a12, a22] = split(&first.permute(op, &right)?, -2, half)?;
        let u12 = substitute(op, &l11, &a12, Triangle::Lower, Diagonal::Unit)?;
        let second = Self::of(op, &(a22 - l21.matmul(&u12)?))?;

        let [top_order, bottom_order] = split(&first.order, -2, half)?;
        Ok(Self {
            order: above(top_order, second.permute(op, &bottom_order)?)?,
            factors: above(beside(l11, u12)?, beside(second.permute(op, &l21)?, second.factors)?)?,
            sign: first.sign * second.sign,
        })
    }

    fn permute(&self, op: &'static str, rows: &Tensor) -> Result<Tensor> {
        rows.pick(op, &self.order, rows.ndim() - 2)
    }

    pub fn solve(&self, op: &'static str, b: &Tensor) -> Result<Tensor> {
        let y =
            substitute(op, &self.factors, &self.permute(op, b)?, Triangle::Lower, Diagonal::Unit)?;
        substitute(op, &self.factors, &y, Triangle::Upper, Diagonal::Stored)
    }
}

/// For a matrix that is too large for the kernel. Where it is indefinite, the diagonal is not positive.
pub(super) fn cholesky_by_halves(op: &'static str, a: &Tensor) -> Result<Tensor> {
    let cholesky = |a: &Tensor| match try_routine(op, Routine::Cholesky, a, None)? {
        Some([factor, _]) => Ok(factor),
        None => cholesky_by_halves(op, a),
    };
    let half = half(op, a)?;
    let [top, bottom] = split(a, -2, half)?;
    let [a21, a22] = split(&bottom, -1, half)?;
    let l11 = cholesky(&top.slice(-1, ..half)?)?;
    let u12 = substitute(op, &l11, &a21.adjoint(), Triangle::Lower, Diagonal::Stored)?;
    let l21 = u12.adjoint().eval()?;
    let l22 = cholesky(&(a22 - l21.matmul(&u12)?))?;
    beside(above(l11, l21)?, with_zeros_above(&l22, half)?)
}

/// `Q`, which has so many columns, and `R`.
pub(super) fn qr(op: &'static str, a: &Tensor, q_columns: usize) -> Result<[Tensor; 2]> {
    if let Some(factors) = try_routine(op, Routine::Qr { columns: q_columns }, a, None)? {
        return Ok(factors);
    }
    let Matrices { batch, rows, columns } = Matrices::of(a);
    if rows < columns {
        let [square, rest] = split(a, -1, rows)?;
        let [q, r] = qr(op, &square, rows)?;
        let rest = q.adjoint().matmul(&rest)?;
        return Ok([q, beside(r, rest)?]);
    }
    let chunk = CHUNK_ROWS.max(4 * columns);
    if q_columns == columns && rows >= 2 * chunk {
        return qr_in_chunks(op, a, chunk);
    }
    let [vectors, r] = reflections(op, a)?;
    let identity = Tensor::eye_with(rows, q_columns, 0, a.dtype(), a.device())?;
    let q = reflect(
        op,
        &vectors,
        &identity.broadcast_to(&joined([batch, &[rows, q_columns]]))?,
        Triangle::Upper,
    )?;
    Ok([q, r.pad_axis(a.ndim() - 2, (0, q_columns - columns), 0)?])
}

/// One workgroup takes a panel, so chunks of rows are a batch, and their `R`s are factorised again (TSQR).
fn qr_in_chunks(op: &'static str, a: &Tensor, chunk: usize) -> Result<[Tensor; 2]> {
    let Matrices { rows, columns, .. } = Matrices::of(a);
    let count = rows / chunk;
    let [chunks, rest] = split(a, -2, count * chunk)?;
    let [chunk_q, chunk_r] = qr(op, &chunks.unflatten(-2, &[count as isize, -1])?, columns)?;
    let [q, r] = qr(op, &above(chunk_r.flatten_axes(-3, -2)?, rest)?, columns)?;
    let [mixing, rest_q] = split(&q, -2, count * columns)?;
    let top_q = chunk_q.matmul(&mixing.unflatten(-2, &[count as isize, -1])?)?;
    Ok([above(top_q.flatten_axes(-3, -2)?, rest_q)?, r])
}

/// As [`Method::Reflections`].
fn reflections(op: &'static str, a: &Tensor) -> Result<[Tensor; 2]> {
    if let Some(outputs) = try_run(op, Method::Reflections, a, None)? {
        return Ok(outputs.try_into().expect("it has two"));
    }
    let half = half(op, a)?;
    let [left, right] = split(a, -1, half)?;
    let [v1, r11] = reflections(op, &left)?;
    let [r12, a22] = split(&reflect(op, &v1, &right, Triangle::Lower)?.eval()?, -2, half)?;
    let [v2, r22] = reflections(op, &a22)?;
    let r11 = r11.pad_axis(a.ndim() - 2, (0, Matrices::of(a).columns - half), 0)?;
    Ok([beside(v1, with_zeros_above(&v2, half)?)?, beside(r11, above(r12, r22)?)?])
}

/// The product of the reflections is `Q = I - V S^-1 V^H`, where `S` is the upper triangle of `V^H V` with its diagonal
/// halved. This gives `Q b`, or with the lower triangle `Q^H b`.
fn reflect(op: &'static str, vectors: &Tensor, b: &Tensor, triangle: Triangle) -> Result<Tensor> {
    let adjoint = vectors.adjoint().eval()?;
    let gram = adjoint.matmul(vectors)?;
    // A vector of zeros reflects nothing, whatever its weight.
    let halved = (gram.real() * 0.5).maximum(0.5).cast(gram.dtype());
    let weights = is_diagonal(&gram)?.select(halved, &gram);
    Ok(b - vectors.matmul(&substitute(
        op,
        &weights,
        &adjoint.matmul(b)?,
        triangle,
        Diagonal::Stored,
    )?)?)
}
