//! Eigenvalues and singular values. A matrix that is not finite, or does not converge, gives NaN throughout.
//!
//! As in NumPy, these iterations run in double precision whatever they are given.

use bytemuck::cast_slice_mut;
use faer::{
    Auto, Spec,
    diag::DiagMut,
    dyn_stack::MemStack,
    linalg::{
        evd::{self, ComputeEigenvectors},
        svd::{self, ComputeSvdVectors, SvdParams},
    },
    prelude::*,
    traits::math_utils::{absmax, from_f64, from_real, is_finite, mul_real, nan, real, zero},
};

use super::{
    Outcome, Task,
    matrices::{Scalar, scratch, store_with, zeros},
};

/// Multiplies a matrix by the power of two that brings its largest entry near `size`, and returns the reciprocal.
/// Some of `faer`'s thresholds are absolute. It gives `None` unless all is finite.
fn rescale<T: Scalar<Real = f64>>(a: &mut Mat<T>, size: f64) -> Option<f64> {
    let mut largest = 0f64;
    for column in 0..a.ncols() {
        for value in a.col_as_slice(column) {
            largest = largest.max(if is_finite(value) { absmax(value) } else { f64::INFINITY });
        }
    }
    let power_of_two = |x: f64| f64::from_bits(x.to_bits() & f64::INFINITY.to_bits());
    let unit = (power_of_two(largest) / size).max(f64::MIN_POSITIVE);
    zip!(a).for_each(|unzip!(value)| *value = mul_real(value, &unit.recip()));
    largest.is_finite().then_some(unit)
}

/// Makes each row about as large as its column, by a similarity of powers of two, and returns what each row of the
/// vectors must then be multiplied by. Without it, a badly scaled matrix loses its eigenvalues to rounding.
fn balance<T: Scalar<Real = f64>>(a: &mut Mat<T>) -> Vec<f64> {
    const MAX_SWEEPS: usize = 100;
    const MAX_EXPONENT: f64 = 200.0;
    let mut exponents = vec![0f64; a.nrows()];
    for _ in 0..MAX_SWEEPS {
        let mut is_balanced = true;
        for (index, exponent) in exponents.iter_mut().enumerate() {
            let column: f64 = a.col(index).iter().map(absmax).sum();
            let row: f64 = a.row(index).iter().map(absmax).sum();
            let ideal = ((row.log2() - column.log2()) / 2.0).trunc();
            let change = ideal.clamp(-MAX_EXPONENT - *exponent, MAX_EXPONENT - *exponent);
            if ideal.is_finite() && change != 0.0 {
                let (factor, diagonal) = (2f64.powi(change as i32), a[(index, index)]);
                for other in 0..a.nrows() {
                    a[(other, index)] = mul_real(&a[(other, index)], &factor);
                    a[(index, other)] = mul_real(&a[(index, other)], &factor.recip());
                }
                a[(index, index)] = diagonal;
                *exponent += change;
                is_balanced = false;
            }
        }
        if is_balanced {
            break;
        }
    }
    exponents.into_iter().map(|exponent| 2f64.powi(exponent as i32)).collect()
}

fn fill_with_nan<T: Scalar>(outputs: [&mut [u8]; 3]) -> bool {
    for output in outputs.into_iter().filter(|output| !output.is_empty()) {
        cast_slice_mut::<u8, T::Real>(output).fill(nan());
    }
    true
}

fn diagonal<T>(column: &mut Mat<T>) -> DiagMut<'_, T> {
    column.col_mut(0).as_diagonal_mut()
}

fn store_reals<T: Scalar>(values: &Mat<T::Double>, unit: f64, output: &mut [u8]) {
    store_with(values, output, |value, _, _| from_f64::<T::Real>(real(&value) * unit));
}

fn store_vectors<T: Scalar>(vectors: &Mat<T::Double>, output: &mut [u8]) {
    if !output.is_empty() {
        store_with(vectors, output, |entry, _, _| T::narrow(entry));
    }
}

pub(super) fn eigh<T: Scalar>(task: Task<'_>, has_vectors: bool) -> Outcome {
    let (source, parallelism) = (&task.inputs[0], task.parallelism());
    let size = source.rows;
    let wanted = if has_vectors { ComputeEigenvectors::Yes } else { ComputeEigenvectors::No };
    let (mut a, mut values) = (zeros(size, size)?, zeros(size, 1)?);
    let mut vectors = zeros(size, if has_vectors { size } else { 0 })?;
    let mut scratch = scratch(evd::self_adjoint_evd_scratch::<T::Double>(
        size,
        wanted,
        parallelism,
        Default::default(),
    ))?;
    task.for_each(|matrix, outputs| {
        source.load_with(matrix, &mut a, T::widen);
        for column in 0..size {
            a.col_as_slice_mut(column)[..column].fill(zero());
            a[(column, column)] = from_real(&real(&a[(column, column)]));
        }
        let unit = rescale(&mut a, 1.0).filter(|_| {
            let (vectors, stack) =
                (has_vectors.then(|| vectors.as_mut()), MemStack::new(&mut scratch));
            evd::self_adjoint_evd(
                a.as_ref(),
                diagonal(&mut values),
                vectors,
                parallelism,
                stack,
                Default::default(),
            )
            .is_ok()
        });
        let Some(unit) = unit else { return fill_with_nan::<T>(outputs) };
        store_reals::<T>(&values, unit, outputs[0]);
        store_vectors::<T>(&vectors, outputs[1]);
        true
    })
}

pub(super) fn svd<T: Scalar>(task: Task<'_>, columns: usize) -> Outcome {
    let (source, parallelism) = (&task.inputs[0], task.parallelism());
    let (rows, size, has_vectors) = (source.rows, source.columns, columns > 0);
    let wanted = match columns {
        0 => ComputeSvdVectors::No,
        _ if columns == size => ComputeSvdVectors::Thin,
        _ => ComputeSvdVectors::Full,
    };
    // It would reduce a tall matrix with the QR factorisation that `householder` avoids.
    let settings =
        Spec::new(SvdParams { qr_ratio_threshold: f64::INFINITY, ..Auto::<T::Double>::auto() });
    let (mut a, mut values) = (zeros(rows, size)?, zeros(size, 1)?);
    let (mut u, mut v) = (zeros(rows, columns)?, zeros(size, columns.min(size))?);
    let mut scratch =
        scratch(svd::svd_scratch::<T::Double>(rows, size, wanted, wanted, parallelism, settings))?;
    task.for_each(|matrix, outputs| {
        source.load_with(matrix, &mut a, T::widen);
        let unit = rescale(&mut a, 1.0).filter(|_| {
            let (u, v) = (has_vectors.then(|| u.as_mut()), has_vectors.then(|| v.as_mut()));
            svd::svd(
                a.as_ref(),
                diagonal(&mut values),
                u,
                v,
                parallelism,
                MemStack::new(&mut scratch),
                settings,
            )
            .is_ok()
        });
        let Some(unit) = unit else { return fill_with_nan::<T>(outputs) };
        store_reals::<T>(&values, unit, outputs[0]);
        store_vectors::<T>(&u, outputs[1]);
        store_vectors::<T>(&v, outputs[2]);
        true
    })
}

/// `C` is the complex type with parts of `R`.
pub(super) fn eig_of_reals<R: Scalar<Double = f64>, C: Scalar<Double = c64>>(
    task: Task<'_>,
) -> Outcome {
    let (source, parallelism) = (&task.inputs[0], task.parallelism());
    let size = source.rows;
    let (mut a, mut packed) = (zeros(size, size)?, zeros(size, size)?);
    let (mut reals, mut imaginaries) = (zeros(size, 1)?, zeros(size, 1)?);
    let (mut values, mut vectors) = (zeros(size, 1)?, zeros(size, size)?);
    let (left, right) = (ComputeEigenvectors::No, ComputeEigenvectors::Yes);
    let mut scratch =
        scratch(evd::evd_scratch::<f64>(size, left, right, parallelism, Default::default()))?;
    task.for_each(|matrix, outputs| {
        source.load_with(matrix, &mut a, R::widen);
        let factors = balance(&mut a);
        // `faer` takes two pairs for equal if the square of their gap is below epsilon times the norm. At this
        // size, that is about where the gap itself is.
        let unit = rescale(&mut a, 2f64.powi(64)).filter(|_| {
            let (reals, imaginaries, stack) =
                (diagonal(&mut reals), diagonal(&mut imaginaries), MemStack::new(&mut scratch));
            evd::evd_real(
                a.as_ref(),
                reals,
                imaginaries,
                None,
                Some(packed.as_mut()),
                parallelism,
                stack,
                Default::default(),
            )
            .is_ok()
        });
        let Some(unit) = unit else { return fill_with_nan::<C>(outputs) };
        // A conjugate pair shares two columns: the real part of its first vector, and the imaginary one.
        let mut column = 0;
        while column < size {
            let is_pair = imaginaries[(column, 0)] != 0.0;
            values[(column, 0)] = c64::new(reals[(column, 0)], imaginaries[(column, 0)]);
            for row in 0..size {
                let imaginary = if is_pair { packed[(row, column + 1)] } else { 0.0 };
                vectors[(row, column)] = c64::new(packed[(row, column)], imaginary);
                if is_pair {
                    vectors[(row, column + 1)] = vectors[(row, column)].conj();
                }
            }
            if is_pair {
                values[(column + 1, 0)] = values[(column, 0)].conj();
            }
            column += 1 + usize::from(is_pair);
        }
        store_eigenpairs::<C>(&values, &mut vectors, &factors, unit, outputs)
    })
}

pub(super) fn eig_of_complex<C: Scalar<Double = c64>>(task: Task<'_>) -> Outcome {
    let (source, parallelism) = (&task.inputs[0], task.parallelism());
    let size = source.rows;
    let (mut a, mut values, mut vectors) =
        (zeros(size, size)?, zeros(size, 1)?, zeros(size, size)?);
    let (left, right) = (ComputeEigenvectors::No, ComputeEigenvectors::Yes);
    let mut scratch =
        scratch(evd::evd_scratch::<c64>(size, left, right, parallelism, Default::default()))?;
    task.for_each(|matrix, outputs| {
        source.load_with(matrix, &mut a, C::widen);
        let factors = balance(&mut a);
        let unit = rescale(&mut a, 1.0).filter(|_| {
            let stack = MemStack::new(&mut scratch);
            evd::evd_cplx(
                a.as_ref(),
                diagonal(&mut values),
                None,
                Some(vectors.as_mut()),
                parallelism,
                stack,
                Default::default(),
            )
            .is_ok()
        });
        let Some(unit) = unit else { return fill_with_nan::<C>(outputs) };
        store_eigenpairs::<C>(&values, &mut vectors, &factors, unit, outputs)
    })
}

/// Each vector gets a length of 1. Far down a Jordan block `faer`'s overflow, but they are parallel to the first.
fn store_eigenpairs<C: Scalar<Double = c64>>(
    values: &Mat<c64>,
    vectors: &mut Mat<c64>,
    factors: &[f64],
    unit: f64,
    outputs: [&mut [u8]; 3],
) -> bool {
    for column in 0..vectors.ncols() {
        for (entry, factor) in vectors.col_as_slice_mut(column).iter_mut().zip(factors) {
            *entry *= factor;
        }
    }
    let lengths = Vec::from_iter(vectors.col_iter().map(|vector| vector.norm_l2()));
    let sources = Vec::from_iter((0..lengths.len()).map(|column| {
        let gap = |other: usize| (values[(other, 0)] - values[(column, 0)]).l1_norm();
        let finite = (0..lengths.len()).filter(|&other| lengths[other].is_normal());
        match lengths[column].is_normal() {
            true => column,
            false => finite.min_by(|&a, &b| gap(a).total_cmp(&gap(b))).unwrap_or(column),
        }
    }));
    store_with(values, outputs[0], |value, _, _| C::narrow(value * unit));
    store_with(vectors, outputs[1], |_, row, column| {
        C::narrow(vectors[(row, sources[column])] / lengths[sources[column]])
    });
    true
}
