//! Runs a routine on a device, and what else the functions of this module share.

use crate::{
    DType, Device, Error, Result, Tensor,
    layout::joined,
    op::{Linalg, MatrixOutput, Method, NO_FAILURE, Op, Routine},
};

pub(super) const SINGULAR: &str = "is singular; use `lstsq` or `pinv` for such a system";
pub(super) const INDEFINITE: &str =
    "is not positive definite; add to its diagonal, or use `eigh` or `solve`";

/// A tensor's axes, as a batch of matrices.
pub(super) struct Matrices<'a> {
    pub batch: &'a [usize],
    pub rows: usize,
    pub columns: usize,
}

impl<'a> Matrices<'a> {
    /// It has two axes or more.
    pub fn of(a: &'a Tensor) -> Self {
        let (batch, &[rows, columns]) = a.shape().split_last_chunk().expect("it has been checked");
        Self { batch, rows, columns }
    }

    pub fn checked(op: &'static str, a: &'a Tensor) -> Result<Self> {
        if a.dtype().complex().is_none() {
            return Err(Error::dtype(
                op,
                a.dtype(),
                "it needs f32, f64 or complex numbers; convert with `cast(DType::F32)`",
            ));
        }
        if a.ndim() < 2 {
            return Err(Error::shape(
                op,
                a.shape(),
                "it needs a matrix, or a batch of them; `reshape` it",
            ));
        }
        Ok(Self::of(a))
    }

    pub fn square(op: &'static str, a: &'a Tensor) -> Result<Self> {
        let matrices = Self::checked(op, a)?;
        if matrices.rows != matrices.columns {
            return Err(Error::shape(
                op,
                a.shape(),
                "the matrices must be square; `lstsq`, `pinv`, `qr` and `svd` take others",
            ));
        }
        Ok(matrices)
    }
}

/// The outputs of a method, each with the batch's axes and two more, and then any status. It gives `None` where the
/// device has no kernel for it. The inputs have one batch, and are not traced.
pub(super) fn try_run(
    op: &'static str,
    method: Method,
    a: &Tensor,
    b: Option<&Tensor>,
) -> Result<Option<Vec<Tensor>>> {
    let (Matrices { batch, rows, columns }, device) = (Matrices::of(a), a.device());
    let outputs =
        method.outputs(a.dtype(), [rows, columns], b.map_or(0, |b| Matrices::of(b).columns));
    let shape_of = |output: &MatrixOutput| joined([batch, &[output.rows, output.columns]]);
    if a.is_empty() || b.is_some_and(Tensor::is_empty) {
        // What is not empty then is an orthonormal basis, or the sign of a determinant.
        let identity = |own: &MatrixOutput| {
            Tensor::eye_with(own.rows, own.columns, 0, own.dtype, device)?
                .broadcast_to(&shape_of(own))
        };
        let status = method.has_status().then(|| Tensor::full(&[], NO_FAILURE, device));
        return outputs.iter().map(identity).chain(status).collect::<Result<_>>().map(Some);
    }

    let stored = |x: &Tensor| {
        let Matrices { batch, rows, columns } = Matrices::of(x);
        x.reshape(&[batch.iter().product(), rows, columns])?.eval()?.real().stored()
    };
    let linalg =
        Linalg { method, number: a.dtype(), lhs: stored(a)?, rhs: b.map(stored).transpose()? };
    if !device.engine().supports(Op::Linalg(&linalg)) {
        return Ok(None);
    }
    let what = format_args!("{op} {:?}", a.shape());
    let results = device.engine().compute_all(Op::Linalg(&linalg).into(), &what)?;
    let tensors =
        results.into_iter().enumerate().map(|(number, storage)| match outputs.get(number) {
            Some(output) => {
                Tensor::from_storage_of(output.dtype, storage, &shape_of(output), device)
            }
            None => Tensor::from_storage(storage, &[], device),
        });
    Ok(Some(tensors.collect()))
}

/// As [`try_run`], for a routine with `N` outputs.
pub(super) fn try_routine<const N: usize>(
    op: &'static str,
    routine: Routine,
    a: &Tensor,
    b: Option<&Tensor>,
) -> Result<Option<[Tensor; N]>> {
    let outputs = try_run(op, Method::Whole(routine), a, b)?;
    Ok(outputs.map(|outputs| outputs.try_into().expect("that is how many it has")))
}

/// Runs a routine on the device if it has a kernel for it, and otherwise on the CPU, for which it waits.
pub(super) fn run_anywhere(op: &'static str, routine: Routine, a: &Tensor) -> Result<Vec<Tensor>> {
    if let Some(outputs) = try_run(op, Method::Whole(routine), a, None)? {
        return Ok(outputs);
    }
    a.device().engine().backend.check_arithmetic(op, a.dtype().real())?;
    log::debug!(target: "anygpu", "{op} {:?} {} is too large for a workgroup of {}, so the CPU finishes it", a.shape(), a.dtype(), a.device().info());
    let outputs = try_run(op, Method::Whole(routine), &a.to(&Device::cpu())?, None)?;
    outputs
        .expect("the CPU takes any square matrix")
        .iter()
        .map(|output| output.to(a.device()))
        .collect()
}

/// The status of a batch, from whether each entry of each matrix's diagonal is at fault.
pub(super) fn status_of(op: &'static str, is_faulty: &Tensor) -> Result<Tensor> {
    if is_faulty.is_empty() {
        return Tensor::full(&[], NO_FAILURE, is_faulty.device());
    }
    let batch = &is_faulty.shape()[..is_faulty.ndim() - 1];
    let numbers = Tensor::counter(op, &joined([batch, &[1]]), DType::U8, is_faulty.device())?;
    is_faulty.select(numbers, NO_FAILURE).min_all()
}

/// A result whose reads fail if the status names a matrix of the batch.
pub(super) fn checked(
    op: &'static str,
    result: Tensor,
    status: &Tensor,
    batch: &[usize],
    reason: &'static str,
) -> Result<Tensor> {
    let batch = batch.to_vec();
    result.with_check(status, &[NO_FAILURE.into()..=NO_FAILURE.into()], move |status| {
        let index = |axis: usize| {
            status[0] as usize / batch[axis + 1..].iter().product::<usize>() % batch[axis]
        };
        Error::Matrix { op, index: (0..batch.len()).map(index).collect(), reason }
    })
}

/// `(a + a^H) / 2`.
pub(super) fn hermitian_part(a: &Tensor) -> Tensor {
    (a + a.adjoint()) * 0.5
}

/// Whether each entry of a square matrix is on its diagonal.
pub(super) fn is_diagonal(a: &Tensor) -> Result<Tensor> {
    Tensor::eye(Matrices::of(a).columns, DType::Bool, a.device())
}

/// Each column of `a` times its entry of `factors`, which may be real where `a` is not.
pub(super) fn scale_columns(a: &Tensor, factors: &Tensor) -> Result<Tensor> {
    Ok(a * factors.cast(a.dtype()).expand_dims(-2)?)
}

/// `coupling[i, j] / gaps[i, j]` off the diagonal, and 0 on it. Where vectors are not coupled, equal values do no harm.
pub(super) fn over_gaps(coupling: &Tensor, gaps: &Tensor) -> Result<Tensor> {
    let is_idle = is_diagonal(coupling)? | (coupling.equal(0) & gaps.equal(0));
    Ok(is_idle.select(0, coupling) / is_idle.select(1, gaps).cast(coupling.dtype()))
}

/// `values[j] - values[i]` in row `i` and column `j`.
pub(super) fn gaps(values: &Tensor) -> Result<Tensor> {
    Ok(values.expand_dims(-2)? - values.expand_dims(-1)?)
}

pub(super) fn epsilon(dtype: DType) -> f64 {
    if dtype.real() == DType::F64 { f64::EPSILON } else { f32::EPSILON.into() }
}
