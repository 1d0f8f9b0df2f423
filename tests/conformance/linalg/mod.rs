//! Linear algebra, by its residuals and by known answers.

mod matrices;

use anygpu::{
    Complex64, DType, Device, Error, Result, Tensor,
    linalg::{self, Diagonal, LeastSquares, MatrixNorm, Mode, Slogdet, Triangle},
    value_and_grad,
};
use fastrand::Rng;

use self::matrices::{Batch, Matrix, adjoint, graded, norm, orthonormal, random_matrix, unbatched};
use crate::{
    complex_reference::{assert_near, complex_dtypes},
    isolated,
    reference::{assert_refused, assert_within, vector},
};

crate::cases! {
    Driver, Split: small_matrices, blocked_factorisations;
    Kernel: complex_matrices, sizes_at_the_edges, degenerate_matrices, extreme_magnitudes, values_that_are_not_finite,
        failures_name_their_matrix, badly_scaled_eigenvalues;
    Host: determinants, determinants_at_the_edges, singular_vectors_of_any_size, triangles, least_squares, very_tall_matrices, large_spectra, norms_and_powers, shapes, refusals;
    Host, GpuOnly: launches_and_waits;
    Sweep: doubles;
    Sweep, Large: large_matrices;
}

const CLOSE: [f64; 2] = [1e-5, 1e-6];

fn matrix<const N: usize>(rows: &[[f32; N]], device: &Device) -> Tensor {
    Tensor::from_vec(rows.concat(), &[rows.len(), N], device).unwrap()
}

fn check_all(size: usize, dtype: DType, device: &Device) -> Result<()> {
    check_direct(size, dtype, device)?;
    Batch::definite(size, dtype, device).check_eigh()?;
    Batch::general([size, size], dtype, device).check_eig()?;
    Batch::general([size + 2, size], dtype, device).check_svd(Mode::Complete)
}

/// The factorisations that take no iteration.
fn check_direct(size: usize, dtype: DType, device: &Device) -> Result<()> {
    Batch::general([size, size], dtype, device).check_solve(3)?;
    Batch::definite(size, dtype, device).check_cholesky()?;
    Batch::general([size + 3, size], dtype, device).check_qr(Mode::Reduced)
}

fn small_matrices(device: &Device) -> Result<()> {
    check_all(5, DType::F32, device)?;
    // Enough to fill several workgroups, and to leave the last partly empty.
    let rng = &mut Rng::with_seed(4);
    let many =
        Batch::new((0..301).map(|_| random_matrix(rng, [3, 3], DType::F32)), DType::F32, device);
    many.check_solve(1)?;
    many.check_svd(Mode::Reduced)
}

fn blocked_factorisations(device: &Device) -> Result<()> {
    let is_tight = device.info().limits.max_binding_bytes < 1 << 20;
    check_direct(if is_tight { 24 } else { 70 }, DType::F32, device)
}

fn complex_matrices(device: &Device) -> Result<()> {
    check_all(6, DType::C64, device)?;
    check_direct(66, DType::C64, device)
}

fn doubles(device: &Device) -> Result<()> {
    if complex_dtypes(device).contains(&DType::C128) {
        for dtype in [DType::F64, DType::C128] {
            check_all(7, dtype, device)?;
            check_all(66, dtype, device)?;
        }
    }
    Ok(())
}

fn sizes_at_the_edges(device: &Device) -> Result<()> {
    for size in [1, 2, 12, 17, 32, 44, 64] {
        check_all(size, DType::F32, device)?;
    }
    for shape in [[1, 4], [4, 1], [3, 9], [40, 3], [40, 90], [150, 33]] {
        let batch = Batch::general(shape, DType::F32, device);
        for mode in [Mode::Reduced, Mode::Complete] {
            batch.check_qr(mode)?;
            batch.check_svd(mode)?;
        }
    }
    Batch::general([5, 5], DType::F32, device).check_solve(2000)
}

fn large_matrices(device: &Device) -> Result<()> {
    check_all(300, DType::F32, device)
}

fn very_tall_matrices(device: &Device) -> Result<()> {
    let batch = Batch::general([10_007, 6], DType::F32, device);
    batch.check_qr(Mode::Reduced)?;
    batch.check_svd(Mode::Reduced)
}

/// These are finished on the CPU, and come back.
fn large_spectra(device: &Device) -> Result<()> {
    let batch = Batch::definite(80, DType::F32, device);
    assert_eq!(linalg::eigh(&batch.tensor)?.eigenvectors.device(), device);
    batch.check_eigh()?;
    Batch::general([30, 30], DType::C64, device).check_eig()?;
    Batch::general([170, 70], DType::F32, device).check_svd(Mode::Reduced)
}

fn degenerate_matrices(device: &Device) -> Result<()> {
    let ones = |shape| Matrix::from_elem(shape, Complex64::ONE);
    let wide = Batch::new([ones([3, 5]), Matrix::zeros([3, 5])], DType::F32, device);
    assert_within(&linalg::svdvals(&wide.tensor)?, &[15f64.sqrt(), 0., 0., 0., 0., 0.], CLOSE);
    wide.check_svd(Mode::Complete)?;
    wide.check_qr(Mode::Reduced)?;
    let rng = &mut Rng::with_seed(8);
    let rank_one =
        random_matrix(rng, [90, 1], DType::F32).dot(&random_matrix(rng, [1, 70], DType::F32));
    Batch::new([rank_one, Matrix::zeros([90, 70])], DType::F32, device).check_qr(Mode::Reduced)?;

    let shift = |wraps: bool| {
        Matrix::from_shape_fn([6, 6], |(row, column)| {
            f64::from(row + 1 == column || (wraps && row == column + 5)).into()
        })
    };
    Batch::new(
        [
            shift(true),
            shift(false),
            shift(false).reversed_axes(),
            ones([6, 6]),
            Matrix::zeros([6, 6]),
        ],
        DType::F32,
        device,
    )
    .check_eig()?;
    Batch::new([ones([6, 6]), Matrix::eye(6), Matrix::zeros([6, 6])], DType::F32, device)
        .check_eigh()?;

    let jordan =
        Matrix::from_shape_fn([30, 30], |(row, column)| f64::from(row + 1 == column).into());
    Batch::new([jordan], DType::F32, device).check_eig()?;

    let thrice = Tensor::eye(3, DType::F32, device)? * 3;
    assert_within(&linalg::eigvalsh(&thrice)?, &[3.; 3], CLOSE);
    let identity = [1., 0., 0., 0., 1., 0., 0., 0., 1.];
    assert_within(
        &value_and_grad(&thrice, |a| linalg::eigh(a)?.eigenvalues.sum_all())?.1,
        &identity,
        CLOSE,
    );
    assert_within(
        &value_and_grad(&thrice, |a| linalg::eigvals(a)?.real().sum_all())?.1,
        &identity,
        CLOSE,
    );
    Ok(())
}

/// The squares of these are out of range.
fn extreme_magnitudes(device: &Device) -> Result<()> {
    let [general, definite] =
        [Batch::general([5, 5], DType::F32, device), Batch::definite(5, DType::F32, device)].map(
            |batch| {
                Batch::new(
                    [1e-25, 1e25].map(|scale| batch.matrices[0].mapv(|z| z * scale)),
                    DType::F32,
                    device,
                )
            },
        );
    general.check_solve(1)?;
    general.check_qr(Mode::Reduced)?;
    general.check_svd(Mode::Reduced)?;
    general.check_eig()?;
    definite.check_cholesky()?;
    definite.check_eigh()
}

fn values_that_are_not_finite(device: &Device) -> Result<()> {
    let device = &isolated(device);
    for (size, spoiler) in [(3, f32::INFINITY), (3, f32::NAN), (70, f32::NAN)] {
        // The first matrix is all ones, and is not to suffer from its neighbour.
        let mut values = vec![1f32; 2 * size * size];
        values[size * size + size] = spoiler;
        let a = Tensor::from_vec(values, &[2, size, size], device)?;
        let svd = linalg::svd(&a, Mode::Reduced)?;
        for found in [
            svd.s,
            svd.u,
            linalg::eigh(&a)?.eigenvalues,
            linalg::eigvals(&a)?,
            linalg::pinv(&a, None)?,
        ] {
            assert!(
                found.at(&[0])?.isfinite().all_all()?.item::<bool>()?
                    && found.at(&[1])?.isnan().all_all()?.item()?,
                "{found}"
            );
        }
        assert!(!linalg::qr(&a, Mode::Reduced)?.r.at(&[1])?.isfinite().all_all()?.item::<bool>()?);
        let regular = a.at(&[1])? + Tensor::eye(size, DType::F32, device)?;
        assert!(!linalg::det(&regular)?.isfinite().item::<bool>()?);
        assert_refused(
            linalg::cholesky(&regular, Triangle::Lower)?.to_vec::<f32>(),
            &["positive definite"],
        );
    }
    Ok(())
}

fn failures_name_their_matrix(device: &Device) -> Result<()> {
    let device = &isolated(device);
    let indefinite = linalg::cholesky(&matrix(&[[1., 2.], [2., 1.]], device), Triangle::Lower)?;
    assert_refused(indefinite.to_vec::<f32>(), &["cholesky: the matrix is not positive definite"]);
    let ones = Tensor::ones(&[2, 2], DType::F32, device)?;
    assert_refused(
        linalg::solve(&ones, &ones.at(&[0])?)?.to_vec::<f32>(),
        &["solve: the matrix is singular", "lstsq"],
    );

    for size in [2, 70] {
        let mut a = Tensor::eye(size, DType::F32, device)?.broadcast_to(&[2, 3, size, size])?;
        let zero = Tensor::zeros(&[], DType::F32, device)?;
        a.assign(&[1, 2, 0, 0], &zero)?;
        a.assign(&[1, 0, size - 1, size - 1], &zero)?;
        let results = [
            linalg::inv(&a)?,
            linalg::cholesky(&a, Triangle::Upper)?,
            linalg::solve_triangular(&a, &a, Triangle::Lower, Diagonal::Stored)?,
        ];
        for result in results {
            let error = (result + 1).sum_all()?.item::<f32>().unwrap_err();
            assert!(matches!(&error, Error::Matrix { index, .. } if index == &[1, 0]), "{error}");
        }
        linalg::inv(&a)?;
        assert_refused(device.sync(), &["inv: the matrix at [1, 0] in the batch is singular"]);
        assert_eq!(linalg::inv(&a.at(&[0])?)?.sum_all()?.item::<f32>()?, 3.0 * size as f32);
    }
    Ok(())
}

fn determinants(device: &Device) -> Result<()> {
    let rng = &mut Rng::with_seed(5);
    for (size, dtype) in [(4, DType::C64), (71, DType::F32)] {
        // Similar to a diagonal matrix, and with two rows exchanged.
        let vectors = orthonormal(rng, [size, size], dtype);
        let values = graded(size, 2.0)
            * if dtype.is_complex() { Complex64::new(0.6, 0.8) } else { Complex64::from(-1.5) };
        let mut a = (&vectors * &values).dot(&adjoint(&vectors));
        (0..size).for_each(|column| a.swap([0, column], [size - 1, column]));
        let (a, expected) = (Batch::new([a], dtype, device).tensor.squeeze(0)?, -values.product());
        let number = |z: Complex64| anygpu::ndarray::arr0(z).into_dyn();
        assert_near("det", &linalg::det(&a)?, &number(expected), Complex64::norm);
        let Slogdet { sign, logabsdet } = linalg::slogdet(&a)?;
        assert_near("sign", &sign, &number(expected / expected.norm()), Complex64::norm);
        assert_near("logabsdet", &logabsdet, &number(expected.norm().ln().into()), |z| {
            z.norm() + 1.0
        });
    }

    let singular = matrix(&[[1., 2., 3.], [2., 4., 6.], [2., 4., 7.]], device);
    let Slogdet { sign, logabsdet } = linalg::slogdet(&singular)?;
    assert_eq!([sign.item::<f32>()?, logabsdet.item()?], [0.0, f32::NEG_INFINITY]);
    let (determinant, cofactors) = value_and_grad(&singular, linalg::det)?;
    assert_eq!(determinant.item::<f32>()?, 0.0);
    assert_within(&cofactors, &[4., -2., 0., -2., 1., 0., 0., 0., 0.], [1e-5, 1e-5]);
    Ok(())
}

/// What lies outside the named triangle is never read.
fn triangles(device: &Device) -> Result<()> {
    let rng = &mut Rng::with_seed(6);
    for (size, triangle, diagonal) in [
        (5, Triangle::Lower, Diagonal::Unit),
        (40, Triangle::Upper, Diagonal::Stored),
        (40, Triangle::Upper, Diagonal::Unit),
    ] {
        let is_outside = |row: usize, column: usize| {
            if triangle == Triangle::Lower { column > row } else { column < row }
        };
        let filled = |a: &Matrix, outside: Complex64, on_diagonal: Option<Complex64>| {
            let entry = |(row, column)| {
                if is_outside(row, column) {
                    outside
                } else {
                    on_diagonal.filter(|_| row == column).unwrap_or(a[[row, column]])
                }
            };
            Batch::new([Matrix::from_shape_fn(a.dim(), entry)], DType::C64, device)
        };
        let (a, nan) = (Batch::definite(size, DType::C64, device), Complex64::from(f64::NAN));
        let unit = |value| (diagonal == Diagonal::Unit).then_some(value);
        let b = Batch::new([random_matrix(rng, [size, 2], DType::C64)], DType::C64, device);
        let x = linalg::solve_triangular(
            &filled(&a.matrices[0], nan, unit(nan)).tensor,
            &b.tensor,
            triangle,
            diagonal,
        )?;
        let (meant, x) = (
            &filled(&a.matrices[0], Complex64::ZERO, unit(Complex64::ONE)).matrices[0],
            &unbatched(&x)?[0],
        );
        a.assert_small("solve_triangular", meant.dot(x) - &b.matrices[0], norm(meant) * norm(x));

        let half = filled(&a.matrices[0], nan, None).tensor;
        let factor = unbatched(&linalg::cholesky(&half, triangle)?)?.remove(0);
        let lower = if triangle == Triangle::Lower { factor } else { adjoint(&factor) };
        a.assert_small(
            "cholesky",
            lower.dot(&adjoint(&lower)) - &a.matrices[0],
            norm(&a.matrices[0]),
        );
        let values = linalg::eigvalsh(&if triangle == Triangle::Lower { half } else { half.t() })?;
        assert_within(
            &values,
            &Vec::from_iter(graded(size, 10.0).iter().rev().map(|z| z.re)),
            CLOSE,
        );
    }
    Ok(())
}

fn least_squares(device: &Device) -> Result<()> {
    // The third column repeats the second, so the two share the slope.
    let a = matrix(&[[1., 0., 0.], [1., 1., 1.], [1., 2., 2.], [1., 3., 3.]], device);
    let LeastSquares { solution, residuals, rank, singular_values } =
        linalg::lstsq(&a, &vector(&[1f32, 3., 4., 8.], device), None)?;
    assert_within(&solution, &[0.7, 1.1, 1.1], CLOSE);
    assert_within(&residuals, &[1.8], CLOSE);
    assert_eq!((rank.item::<i64>()?, singular_values.shape()), (2, &[3][..]));
    assert_eq!(linalg::matrix_rank(&a, Some(0.5))?.item::<i64>()?, 1);

    let rng = &mut Rng::with_seed(7);
    let (u, v, values) = (
        orthonormal(rng, [5, 3], DType::C64),
        orthonormal(rng, [8, 3], DType::C64),
        graded(3, 4.0),
    );
    let a = Batch::new([(&u * &values).dot(&adjoint(&v))], DType::C64, device).tensor.squeeze(0)?;
    assert_near(
        "pinv",
        &linalg::pinv(&a, None)?,
        &(&v / &values).dot(&adjoint(&u)).into_dyn(),
        |_| 4.0,
    );
    Ok(())
}

fn norms_and_powers(device: &Device) -> Result<()> {
    use MatrixNorm::*;
    // Its singular values are 3 and 1 times the root of 5.
    let (a, root) = (matrix(&[[3., 0.], [-4., 5.]], device), 5f64.sqrt());
    let expected = [
        (Frobenius, 50f64.sqrt()),
        (Nuclear, 4.0 * root),
        (One, 7.0),
        (MinusOne, 5.0),
        (Two, 3.0 * root),
        (MinusTwo, root),
        (Infinity, 9.0),
        (MinusInfinity, 3.0),
    ];
    for (norm, value) in expected {
        assert_within(&linalg::matrix_norm(&a, norm)?, &[value], CLOSE);
    }
    let shear = matrix(&[[1., 2.], [0., 1.]], device);
    for power in [0, 1, 6, -5] {
        assert_within(
            &linalg::matrix_power(&shear, power)?,
            &[1., 2.0 * power as f64, 0., 1.],
            CLOSE,
        );
    }
    Ok(())
}

fn shapes(device: &Device) -> Result<()> {
    let a = matrix(&[[0., 2.], [4., 0.]], device);
    let b = Tensor::arange(0..12, DType::F32, device)?.reshape(&[3, 2, 2])?;
    assert_within(
        &a.matmul(&linalg::solve(&a, &b)?)?,
        &Vec::from_iter((0..12).map(f64::from)),
        CLOSE,
    );
    let both = Tensor::stack(&[a.clone(), a.t()], 0)?;
    assert_within(&linalg::solve(&both, &vector(&[4f32, 8.], device))?, &[2., 2., 4., 1.], CLOSE);
    assert_eq!(linalg::solve(&both.expand_dims(1)?, &b)?.shape(), [2, 3, 2, 2]);

    let zeros = |shape: &[usize]| Tensor::zeros(shape, DType::F32, device).unwrap();
    assert_eq!(linalg::det(&zeros(&[2, 0, 0]))?.to_vec::<f32>()?, [1., 1.]);
    assert_eq!(linalg::inv(&zeros(&[0, 3, 3]))?.to_ndarray::<f32>()?.shape(), [0, 3, 3]);
    assert_eq!(linalg::qr(&zeros(&[2, 0]), Mode::Complete)?.q.to_vec::<f32>()?, [1., 0., 0., 1.]);
    let svd = linalg::svd(&zeros(&[0, 3]), Mode::Reduced)?;
    assert_eq!([svd.u.shape(), svd.s.shape(), svd.vh.shape()], [&[0, 0][..], &[0], &[0, 3]]);
    assert_eq!(
        linalg::lstsq(&zeros(&[0, 2]), &zeros(&[0]), None)?.solution.to_vec::<f32>()?,
        [0., 0.]
    );
    assert_eq!(linalg::eigh(&zeros(&[0, 0]))?.eigenvalues.shape(), [0]);
    Ok(())
}

fn refusals(device: &Device) -> Result<()> {
    let a = Tensor::ones(&[3, 2], DType::F32, device)?;
    assert_refused(linalg::inv(&a), &["inv", "[3, 2]", "square", "pinv"]);
    assert_refused(linalg::svdvals(&a.cast(DType::I32)), &["svdvals", "i32", "cast"]);
    assert_refused(linalg::det(&a.at(&[0])?), &["det", "matrix"]);
    assert_refused(linalg::lstsq(&a, &a.t(), None), &["lstsq", "[2, 3]", "3 rows"]);
    assert_refused(linalg::pinv(&a, Some(-1.0)), &["tolerance is -1"]);
    assert_refused(
        value_and_grad(&a, |a| linalg::qr(a, Mode::Complete)?.q.sum_all()),
        &["Mode::Reduced"],
    );
    Ok(())
}

fn launches_and_waits(device: &Device) -> Result<()> {
    let device = &isolated(device);
    let factorisations: [fn(&Tensor) -> Result<Tensor>; _] = [
        |a| linalg::solve(a, a),
        |a| linalg::cholesky(a, Triangle::Lower),
        |a| Ok(linalg::qr(a, Mode::Reduced)?.q),
        |a| Ok(linalg::eigh(a)?.eigenvectors),
        |a| Ok(linalg::svd(a, Mode::Reduced)?.u),
        |a| Ok(linalg::eig(a)?.eigenvectors),
    ];
    let identities = |count, size| {
        Tensor::eye(size, DType::F32, device)?.broadcast_to(&[count, size, size])?.copy()
    };
    let small = identities(500, 8)?;
    for factorize in factorisations {
        let before = device.stats();
        factorize(&small)?.eval()?;
        assert_eq!(
            [device.stats().launches - before.launches, device.stats().waits - before.waits],
            [1, 0]
        );
    }
    let large = identities(1, 70)?;
    for factorize in &factorisations[..3] {
        // The checks of optional hardware wait, once.
        factorize(&large)?.eval()?;
        let before = device.stats().waits;
        factorize(&large)?.eval()?;
        assert_eq!(device.stats().waits, before);
    }
    Ok(())
}

fn badly_scaled_eigenvalues(device: &Device) -> Result<()> {
    let sorted = |x: Tensor| x.sorted(0);
    let rotation = linalg::eigvals(&matrix(&[[0., 1e8], [-1., 0.]], device))?;
    assert_within(&sorted(rotation.imag())?, &[-1e4, 1e4], CLOSE);
    let small_block =
        linalg::eigvals(&matrix(&[[1e6, 0., 0.], [0., 0., 1.], [0., -1., 0.]], device))?;
    assert_within(&sorted(small_block.imag())?, &[-1., 0., 1.], CLOSE);

    // Its eigenvalues are the roots of (x - 2^17) (x - 2 * 2^17) (x - 3 * 2^17) (x - 4 * 2^17).
    let unit = 2f32.powi(17);
    let first = [10. * unit, -35. * unit.powi(2), 50. * unit.powi(3), -24. * unit.powi(4)];
    let companion = matrix(&[first, [1., 0., 0., 0.], [0., 1., 0., 0.], [0., 0., 1., 0.]], device);
    let linalg::Eigen { eigenvalues, eigenvectors } = linalg::eig(&companion)?;
    assert_within(&sorted(eigenvalues.real() / unit)?, &[1., 2., 3., 4.], [1e-4, 0.]);
    let ratios = eigenvectors.at(&[0])? / eigenvectors.at(&[1])? / eigenvalues;
    assert_within(&ratios.real(), &[1.; 4], [1e-4, 0.]);
    Ok(())
}

fn determinants_at_the_edges(device: &Device) -> Result<()> {
    let diagonal = |values: &[f32]| {
        Ok::<_, Error>(Tensor::eye(values.len(), DType::F32, device)? * vector(values, device))
    };
    let gradient = |a: Tensor| value_and_grad(&a, linalg::det).map(|(_, gradient)| gradient);
    assert_within(&linalg::det(&diagonal(&[1e30, 1e30, -1e-30, 1e-30])?)?, &[-1.], [1e-4, 0.]);
    assert_within(&linalg::det(&diagonal(&[1e30, 1e30, 1e30, 0.])?)?, &[0.], CLOSE);
    assert!(linalg::det(&matrix(&[[0., 1.], [f32::NAN, 1.]], device))?.item::<f32>()?.is_nan());

    for (values, cofactors) in
        [([1e8, 1., 0.], [0., 0., 1e8]), ([1e-15; 3], [1e-30; 3]), ([1e15; 3], [1e30; 3])]
    {
        assert_within(&gradient(diagonal(&values)?)?.sum(&[0])?, &cofactors, [1e-6, 0.]);
    }
    let shift = gradient(Tensor::eye_with(9, 9, 1, DType::F32, device)?)?;
    assert_eq!(
        shift.to_vec::<f32>()?,
        Tensor::eye_with(9, 9, -8, DType::F32, device)?.to_vec::<f32>()?
    );
    Ok(())
}

/// The nearest rotation to `[a, b; c, d]` has the angle `atan2(c - b, a + d)`, and this loss is minus its sine.
fn singular_vectors_of_any_size(device: &Device) -> Result<()> {
    for scale in [1e-30, 1e30] {
        let loss = |a: &Tensor| {
            linalg::svd(a, Mode::Reduced).and_then(|svd| svd.u.matmul(&svd.vh)?.at(&[0, 1]))
        };
        let (_, gradient) = value_and_grad(&(matrix(&[[2., 1.], [0., 1.]], device) * scale), loss)?;
        let expected = [-3., 9., -9., -3.].map(|entry| entry / 10f64.powf(1.5));
        assert_within(&(gradient * scale), &expected, CLOSE);
    }
    Ok(())
}
