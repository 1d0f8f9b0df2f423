//! A transform of the last axis from shorter ones, for lines that are too long for a device's kernel to bind.

use std::f64::consts::TAU;

use super::transform::Transform;
use crate::{DType, Device, Result, Tensor, op::FftKind};

/// Up to this length, a transform is a product with a matrix.
const SHORT: usize = 16;

pub(super) fn transform(transform: Transform, x: &Tensor) -> Result<Tensor> {
    let Transform { op, kind, len, scale } = transform;
    let last = x.ndim() - 1;
    let mut z = x.cast(x.dtype().complex().expect("it has been checked"));
    if kind == FftKind::ToReal {
        z = transform.has_mirror_image(&z, last)?.select(&z * 2, z.real().cast(z.dtype()));
    }
    let z = z.pad_axis(last, (0, len - x.shape()[last]), 0)?;
    Ok(match kind {
        FftKind::Forward | FftKind::FromReal => {
            forward(op, &z)?.part(last, 0..kind.output_points(len))
        }
        FftKind::Inverse => forward(op, &z.conj())?.conj(),
        FftKind::ToReal => forward(op, &z.conj())?.real(),
    } * scale)
}

fn forward(op: &'static str, z: &Tensor) -> Result<Tensor> {
    let (last, cpu) = (z.ndim() - 1, &Device::cpu());
    let len = z.shape()[last];
    let along = |z: &Tensor, axis: usize, len: usize| {
        Transform { op, kind: FftKind::Forward, len, scale: 1.0 }.apply(z, axis)
    };
    let indices = |count: usize| Tensor::arange(0..count as i64, DType::I64, cpu);
    // exp(-2 pi i powers / period), which the CPU computes in f64.
    let roots = |powers: Tensor, period: usize| {
        let angles = powers.remainder(period as i64).cast(DType::F64) * (-TAU / period as f64);
        Tensor::complex(&angles.cos(), angles.sin())?.cast(z.dtype()).to(z.device())
    };
    if len <= SHORT {
        return z.matmul(&roots(indices(len)?.outer(&indices(len)?)?, len)?);
    }
    // Cooley and Tukey's method, on the line as a matrix.
    if let Some(rows) = (2..=len.isqrt()).rev().find(|&rows| len.is_multiple_of(rows)) {
        let columns = len / rows;
        let twiddles = roots(indices(rows)?.outer(&indices(columns)?)?, len)?;
        let matrix = along(&z.unflatten(-1, &[rows as isize, -1])?, last, rows)? * twiddles;
        return along(&matrix, last + 1, columns)?.t().flatten_axes(-2, -1);
    }
    // Bluestein's method.
    let padded = (2 * len - 1).next_power_of_two();
    let chirp = roots(indices(len)?.square(), 2 * len)?;
    let distances = indices(padded)?.minimum(-indices(padded)? + padded as i64);
    let filter = along(&roots(-distances.square(), 2 * len)?, 0, padded)?;
    let spectrum = along(&(z * &chirp), last, padded)? * filter;
    Ok(along(&spectrum.conj(), last, padded)?.part(last, 0..len).conj() * chirp / padded as f64)
}
