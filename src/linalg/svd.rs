//! The singular value decomposition. A matrix that is not finite gives NaN.

use super::{
    Mode, blocked,
    routine::{Matrices, gaps, is_diagonal, over_gaps, run_anywhere, scale_columns, try_run},
};
use crate::{
    Result, Tensor,
    op::{Method, Routine},
};

/// A matrix as `U diag(s) V^H`, from [`svd`]. The vectors' signs or phases are arbitrary, and may differ between devices.
#[derive(Clone, Debug)]
pub struct Svd {
    /// Its columns are orthonormal.
    pub u: Tensor,
    /// The singular values, which are real, in descending order.
    pub s: Tensor,
    /// Its rows are orthonormal.
    pub vh: Tensor,
}

/// The singular value decomposition. The columns that `Mode::Complete` adds have no gradient.
///
/// **On a GPU, a matrix that is too large for a workgroup is reduced to a square one there.** If that is still too
/// large, it is finished on the CPU, which waits for the device.
///
/// ```
/// # use anygpu::*;
/// # let device = Device::auto();
/// let a = Tensor::normal(&[3, 5], 0, &device)?;
/// let linalg::Svd { u, s, vh } = linalg::svd(&a, linalg::Mode::Reduced)?;
/// assert!((u * s).matmul(&vh)?.allclose(&a, 1e-5, 1e-5)?);
/// # Ok::<(), Error>(())
/// ```
pub fn svd(a: &Tensor, mode: Mode) -> Result<Svd> {
    decompose("svd", a, mode)
}

pub(super) fn decompose(op: &'static str, a: &Tensor, mode: Mode) -> Result<Svd> {
    let Matrices { rows, columns, .. } = Matrices::checked(op, a)?;
    if rows < columns {
        let Svd { u, s, vh } = decompose(op, &a.t(), mode)?;
        return Ok(Svd { u: vh.t(), s, vh: u.t() });
    }
    let [s, u, v] = match if mode == Mode::Complete { rows } else { columns } {
        0 => [a.real().sum(&[-2])?, a.clone(), a.slice(-2, ..0)?].map(|empty| empty.detach()),
        u_columns => {
            let outputs = of_tall(op, &a.detach(), u_columns)?;
            [outputs[0].squeeze(-2)?, outputs[1].clone(), outputs[2].clone()]
        }
    }
    .map(|x| x.traced_from([a]));
    if a.is_traced() {
        let thin = u.slice(-1, ..columns)?;
        s.add_gradient(a, [&thin, &v], |g, [u, v]| scale_columns(u, g)?.matmul(&v.adjoint()));
        u.add_gradient(a, [&thin, &s, &v], move |g, [u, s, v]| {
            gradient(&g.slice(-1, ..columns)?, u, s, v)
        });
        v.add_gradient(a, [&thin, &s, &v], |g, [u, s, v]| Ok(gradient(g, v, s, u)?.adjoint()));
    }
    Ok(Svd { u, s, vh: v.adjoint() })
}

/// The singular values of [`svd`], which are faster to find alone.
///
/// ```
/// # use anygpu::*;
/// # let device = Device::auto();
/// let a = Tensor::from_vec(vec![0f32, -3., 4., 0.], &[2, 2], &device)?;
/// assert_eq!(linalg::svdvals(&a)?.round().to_vec::<f32>()?, [4., 3.]);
/// # Ok::<(), Error>(())
/// ```
pub fn svdvals(a: &Tensor) -> Result<Tensor> {
    values("svdvals", a)
}

pub(super) fn values(op: &'static str, a: &Tensor) -> Result<Tensor> {
    let Matrices { rows, columns, .. } = Matrices::checked(op, a)?;
    if a.is_traced() {
        return Ok(decompose(op, a, Mode::Reduced)?.s);
    }
    of_tall(op, &if rows < columns { a.t() } else { a.clone() }, 0)?[0].squeeze(-2)
}

/// The outputs of [`Routine::Svd`].
fn of_tall(op: &'static str, a: &Tensor, u_columns: usize) -> Result<Vec<Tensor>> {
    let Matrices { rows, columns, .. } = Matrices::of(a);
    if rows == columns {
        return run_anywhere(op, Routine::Svd { columns: u_columns }, a);
    }
    if let Some(outputs) = try_run(op, Method::Whole(Routine::Svd { columns: u_columns }), a, None)?
    {
        return Ok(outputs);
    }
    let [q, r] = blocked::qr(op, a, u_columns.max(columns))?;
    let mut outputs = of_tall(op, &r.slice(-2, ..columns)?, u_columns.min(columns))?;
    if let [s, u, ..] = &mut outputs[..] {
        *u = q.slice(-1, ..columns)?.matmul(u)?;
        if u_columns > columns {
            let others = s.isnan().any_keepdims(&[-1])?.select(f64::NAN, q.slice(-1, columns..)?);
            *u = Tensor::concatenate(&[u.clone(), others], -1)?;
        }
    }
    Ok(outputs)
}

/// That of `U diag(s) V^H`, from the gradient `g` of `U`.
fn gradient(g: &Tensor, u: &Tensor, s: &Tensor, v: &Tensor) -> Result<Tensor> {
    let projection = u.adjoint().matmul(g)?;
    let skew = &projection - projection.adjoint();
    // This is `s[j] / (s[j]^2 - s[i]^2)` with no squares, which could leave the dtype's range.
    let sums = s.expand_dims(-2)? + s.expand_dims(-1)?;
    let shares = s.expand_dims(-2)? / sums.equal(0).select(1, &sums);
    let mut inner = over_gaps(&skew, &gaps(s)?)? * shares.cast(skew.dtype());
    if g.dtype().is_complex() {
        // `U` and `V` share each phase, and so each takes half of its gradient.
        inner += is_diagonal(&skew)?.select(over_values(&(&skew * 0.25), s)?, 0);
    }
    let mut left = u.matmul(&inner)?;
    let Matrices { rows, columns, .. } = Matrices::of(u);
    if rows > columns {
        left += over_values(&(g - u.matmul(&projection)?), s)?;
    }
    left.matmul(&v.adjoint())
}

/// Each column over its singular value. A value of zero does no harm to a column that has no gradient.
fn over_values(a: &Tensor, s: &Tensor) -> Result<Tensor> {
    let s = s.expand_dims(-2)?;
    Ok(a / (a.equal(0) & s.equal(0)).select(1, s).cast(a.dtype()))
}
