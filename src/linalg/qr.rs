//! The QR factorisation.

use super::{
    Mode, blocked,
    routine::{Matrices, is_diagonal, scale_columns},
    solve::System,
};
use crate::{DType, Error, Result, Tensor};

const OP: &str = "qr";

/// A matrix as `q.matmul(&r)`, from [`qr`].
#[derive(Clone, Debug)]
pub struct Qr {
    /// Its columns are orthonormal.
    pub q: Tensor,
    /// It is upper triangular, with a real diagonal.
    pub r: Tensor,
}

/// The QR factorisation, by Householder's reflections. Its gradient needs the first columns to be independent, and
/// a tall matrix's mode to be `Reduced`.
///
/// ```
/// # use anygpu::*;
/// # let device = Device::auto();
/// let a = Tensor::normal(&[5, 3], 0, &device)?;
/// let linalg::Qr { q, r } = linalg::qr(&a, linalg::Mode::Reduced)?;
/// assert!(q.matmul(&r)?.allclose(&a, 1e-5, 1e-5)?);
/// # Ok::<(), Error>(())
/// ```
pub fn qr(a: &Tensor, mode: Mode) -> Result<Qr> {
    let Matrices { rows, columns, .. } = Matrices::checked(OP, a)?;
    if a.is_traced() && rows < columns {
        let Qr { q, r } = qr(&a.slice(-1, ..rows)?, mode)?;
        let rest = q.adjoint().matmul(&a.slice(-1, rows..)?)?;
        return Ok(Qr { q, r: Tensor::concatenate(&[r, rest], -1)? });
    }
    let q_columns = if mode == Mode::Complete { rows } else { rows.min(columns) };
    let [mut q, mut r] = blocked::qr(OP, &a.detach(), q_columns)?;
    if a.dtype().is_complex() {
        let diagonal = r.diagonal(0)?;
        let phases = diagonal
            .equal(0)
            .select(1, diagonal.real().less(0).select(-&diagonal, &diagonal).sign());
        let phases =
            phases.pad_axis(phases.ndim() - 1, (0, q_columns - rows.min(columns)), 1)?.eval()?;
        q = scale_columns(&q, &phases)?;
        r *= phases.conj().expand_dims(-1)?;
        let is_diagonal = Tensor::eye_with(q_columns, columns, 0, DType::Bool, a.device())?;
        r = is_diagonal.select(r.real().cast(a.dtype()), &r);
    }

    let (q, r) = (q.traced_from([a]), r.traced_from([a]));
    q.add_gradient(a, [&q, &r], |g, [q, r]| gradient(q, r, Some(g), &-q.adjoint().matmul(g)?));
    r.add_gradient(a, [&q, &r], |g, [q, r]| gradient(q, r, None, &g.matmul(&r.adjoint())?));
    Ok(Qr { q, r })
}

/// `(gQ + Q M) R^-H`, where `M` is the Hermitian matrix with the upper triangle of `coupling = gR R^H - Q^H gQ`.
fn gradient(q: &Tensor, r: &Tensor, of_q: Option<&Tensor>, coupling: &Tensor) -> Result<Tensor> {
    let Matrices { rows, columns, .. } = Matrices::of(r);
    if rows > columns {
        return Err(Error::argument(
            OP,
            "the complete factors of a tall matrix have no gradient; use `Mode::Reduced`",
        ));
    }
    let above = coupling.triu(1)?;
    let hermitian =
        is_diagonal(r)?.select(coupling.real().cast(r.dtype()), &above + above.adjoint());
    let mut sum = q.matmul(&hermitian)?;
    if let Some(of_q) = of_q {
        sum += of_q;
    }
    Ok(System::UPPER.solve(OP, r, &sum.adjoint())?.adjoint())
}
