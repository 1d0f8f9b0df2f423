//! Matrices with known properties, and the checks of their factors. All is computed in f64 by plain loops.

use anygpu::{
    Complex64, DType, Device, Result, Tensor,
    linalg::{self, Eigen, Mode, Qr, Svd, Triangle},
    ndarray::{Array1, Array2, Axis, stack},
};
use fastrand::Rng;

use crate::complex_reference::{download, random, rounded, upload};

pub type Matrix = Array2<Complex64>;

pub fn adjoint(a: &Matrix) -> Matrix {
    a.t().mapv(|z| z.conj())
}

pub fn norm(a: &Matrix) -> f64 {
    let largest = a.iter().map(|z| z.norm()).fold(f64::MIN_POSITIVE, f64::max);
    largest * a.iter().map(|z| z.unscale(largest).norm_sqr()).sum::<f64>().sqrt()
}

pub fn random_matrix(rng: &mut Rng, [rows, columns]: [usize; 2], dtype: DType) -> Matrix {
    random(rng, &[rows, columns], dtype).into_dimensionality().unwrap()
}

/// Orthonormal columns, by Gram and Schmidt's method, twice.
pub fn orthonormal(rng: &mut Rng, shape: [usize; 2], dtype: DType) -> Matrix {
    let mut q = random_matrix(rng, shape, dtype);
    for column in 0..shape[1] {
        for earlier in (0..column).chain(0..column) {
            let known = q.column(earlier).to_owned();
            let overlap = known.mapv(|z| z.conj()).dot(&q.column(column));
            q.column_mut(column).scaled_add(-overlap, &known);
        }
        let length = q.column(column).iter().map(Complex64::norm_sqr).sum::<f64>().sqrt();
        q.column_mut(column).mapv_inplace(|z| z / length);
    }
    q
}

/// From 1 down to `1 / condition`, in equal ratios.
pub fn graded(count: usize, condition: f64) -> Array1<Complex64> {
    Array1::from_shape_fn(count, |at| {
        condition.powf(-(at as f64) / (count.max(2) - 1) as f64).into()
    })
}

pub fn epsilon(dtype: DType) -> f64 {
    if dtype.real() == DType::F64 { f64::EPSILON } else { f32::EPSILON.into() }
}

/// Each matrix of a tensor. A vector is one row.
pub fn unbatched(tensor: &Tensor) -> Result<Vec<Matrix>> {
    let all = download(tensor)?;
    let all = if all.ndim() == 2 { all.insert_axis(Axis(1)) } else { all };
    Ok(all.outer_iter().map(|matrix| matrix.to_owned().into_dimensionality().unwrap()).collect())
}

/// A batch, with the values that its dtype holds.
pub struct Batch {
    pub tensor: Tensor,
    pub matrices: Vec<Matrix>,
}

impl Batch {
    pub fn new(matrices: impl IntoIterator<Item = Matrix>, dtype: DType, device: &Device) -> Self {
        let matrices = Vec::from_iter(matrices);
        let all = stack(Axis(0), &Vec::from_iter(matrices.iter().map(|matrix| matrix.view())))
            .unwrap()
            .into_dyn();
        let held = rounded(&all, dtype);
        let matrices = held
            .outer_iter()
            .map(|matrix| matrix.to_owned().into_dimensionality().unwrap())
            .collect();
        Self { tensor: upload(&held, dtype, device), matrices }
    }

    /// A random matrix, and two with a condition number near the reciprocal of the dtype's epsilon.
    pub fn general(shape @ [rows, columns]: [usize; 2], dtype: DType, device: &Device) -> Self {
        let (rng, rank) = (&mut Rng::with_seed(1), rows.min(columns));
        let plain = random_matrix(rng, shape, dtype);
        let ill = [1e-3, 1e-1].map(|share| {
            let left = orthonormal(rng, [rows, rank], dtype) * graded(rank, share / epsilon(dtype));
            left.dot(&adjoint(&orthonormal(rng, [columns, rank], dtype)))
        });
        Self::new([plain].into_iter().chain(ill), dtype, device)
    }

    /// Positive definite, with good and bad condition numbers.
    pub fn definite(size: usize, dtype: DType, device: &Device) -> Self {
        let rng = &mut Rng::with_seed(2);
        let matrices = [10.0, 1e-2 / epsilon(dtype)].map(|condition| {
            let vectors = orthonormal(rng, [size, size], dtype);
            let a = (&vectors * &graded(size, condition)).dot(&adjoint(&vectors));
            (&a + &adjoint(&a)).mapv(|z| z * 0.5)
        });
        Self::new(matrices, dtype, device)
    }

    /// The bound of `docs/linalg.md`. LAPACK's own tests allow `30 n` epsilons.
    #[track_caller]
    pub fn assert_small(&self, what: &str, residual: Matrix, scale: f64) {
        let size = self.tensor.shape()[1..].iter().min().unwrap();
        let epsilons = norm(&residual) / scale / epsilon(self.tensor.dtype());
        let bound = 8.0 + 3.0 * (*size as f64).sqrt();
        assert!(
            norm(&residual) == 0.0 || epsilons <= bound,
            "{what} of {:?} is off by {epsilons:.1} epsilons, not {bound:.1}",
            self.tensor
        );
    }

    #[track_caller]
    fn assert_orthonormal(&self, what: &str, q: &Matrix) {
        self.assert_small(
            what,
            adjoint(q).dot(q) - Matrix::eye(q.ncols()),
            (q.ncols() as f64).sqrt(),
        );
    }

    pub fn check_solve(&self, sides: usize) -> Result<()> {
        let (a, rng) = (&self.tensor, &mut Rng::with_seed(3));
        let b = self.matrices.iter().map(|own| random_matrix(rng, [own.nrows(), sides], a.dtype()));
        let b = Self::new(b, a.dtype(), a.device());
        for ((a, b), x) in
            self.matrices.iter().zip(&b.matrices).zip(unbatched(&linalg::solve(a, &b.tensor)?)?)
        {
            self.assert_small("solve", a.dot(&x) - b, norm(a) * norm(&x));
        }
        Ok(())
    }

    pub fn check_cholesky(&self) -> Result<()> {
        for (a, l) in
            self.matrices.iter().zip(unbatched(&linalg::cholesky(&self.tensor, Triangle::Lower)?)?)
        {
            assert!(l.indexed_iter().all(|((row, column), z)| column < row
                || (z.im == 0.0 && (z.re > 0.0) == (row == column) && z.re >= 0.0)));
            self.assert_small("cholesky", l.dot(&adjoint(&l)) - a, norm(a));
        }
        Ok(())
    }

    pub fn check_qr(&self, mode: Mode) -> Result<()> {
        let Qr { q, r } = linalg::qr(&self.tensor, mode)?;
        for ((a, q), r) in self.matrices.iter().zip(unbatched(&q)?).zip(unbatched(&r)?) {
            assert_eq!(
                q.ncols(),
                if mode == Mode::Complete { a.nrows() } else { a.nrows().min(a.ncols()) }
            );
            assert!(r.indexed_iter().all(|((row, column), z)| column > row
                || (z.im == 0.0 && (column == row || z.re == 0.0))));
            self.assert_small("qr", q.dot(&r) - a, norm(a));
            self.assert_orthonormal("Q", &q);
        }
        Ok(())
    }

    pub fn check_eigh(&self) -> Result<()> {
        let Eigen { eigenvalues, eigenvectors } = linalg::eigh(&self.tensor)?;
        let values =
            unbatched(&eigenvalues)?.into_iter().zip(unbatched(&linalg::eigvalsh(&self.tensor)?)?);
        for ((a, vectors), (values, alone)) in
            self.matrices.iter().zip(unbatched(&eigenvectors)?).zip(values)
        {
            assert!(values.iter().map(|z| z.re).is_sorted());
            self.assert_small("eigh", a.dot(&vectors) - &vectors * &values, norm(a));
            self.assert_small("eigvalsh", alone - values, norm(a));
            self.assert_orthonormal("the eigenvectors", &vectors);
        }
        Ok(())
    }

    pub fn check_eig(&self) -> Result<()> {
        let Eigen { eigenvalues, eigenvectors } = linalg::eig(&self.tensor)?;
        for ((a, vectors), values) in
            self.matrices.iter().zip(unbatched(&eigenvectors)?).zip(unbatched(&eigenvalues)?)
        {
            self.assert_small("eig", a.dot(&vectors) - &vectors * &values, norm(a));
            let lengths =
                vectors.mapv(|z| Complex64::from(z.norm_sqr())).sum_axis(Axis(0)) - Complex64::ONE;
            self.assert_small(
                "the lengths",
                lengths.insert_axis(Axis(0)),
                (a.nrows() as f64).sqrt(),
            );
            // No eigenvalue is left out for another that comes twice.
            self.assert_small(
                "their sum",
                Matrix::from_elem([1, 1], values.sum() - a.diag().sum()),
                norm(a) * (a.nrows() as f64).sqrt(),
            );
        }
        Ok(())
    }

    pub fn check_svd(&self, mode: Mode) -> Result<()> {
        let Svd { u, s, vh } = linalg::svd(&self.tensor, mode)?;
        let values = unbatched(&s)?.into_iter().zip(unbatched(&linalg::svdvals(&self.tensor)?)?);
        let vectors = unbatched(&u)?.into_iter().zip(unbatched(&vh)?);
        for ((a, (u, vh)), (s, alone)) in self.matrices.iter().zip(vectors).zip(values) {
            let count = a.nrows().min(a.ncols());
            assert_eq!(
                (u.ncols(), vh.nrows()),
                if mode == Mode::Complete { a.dim() } else { (count, count) }
            );
            assert!(s.iter().map(|z| -z.re).chain([0.0]).is_sorted());
            let scaled = &u.view().split_at(Axis(1), count).0 * &s;
            self.assert_small(
                "svd",
                scaled.dot(&vh.view().split_at(Axis(0), count).0) - a,
                norm(a),
            );
            self.assert_small("svdvals", alone - s, norm(a));
            self.assert_orthonormal("U", &u);
            self.assert_orthonormal("V", &adjoint(&vh));
        }
        Ok(())
    }
}
