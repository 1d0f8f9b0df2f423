//! Every gradient rule, to second order, against finite differences in f64. The rules are the same on
//! every device, so this runs on the CPU.

use anygpu::{
    AttentionOptions, DType, Device, Indexing, PadMode, Region, Result, Subscript, Tensor,
    WindowOptions, custom_gradient, nn, value_and_grad,
};
use fastrand::Rng;

crate::tests! {
    Nothing: rules_match_finite_differences, every_operation_is_in_the_table;
}

/// The shapes of some inputs, whose values lie in 0.2..1.8, and a function of them.
struct Row {
    text: &'static str,
    shapes: &'static [&'static [usize]],
    function: fn(&[Tensor]) -> Result<Tensor>,
}

macro_rules! table {
    ($($($x:ident $shape:tt)+: $($function:expr),+;)+) => {
        [$(table!(@rows ($($x $shape)+) $($function),+)),+].into_iter().flatten().collect()
    };
    (@rows $inputs:tt $($function:expr),+) => { vec![$(table!(@row $inputs $function)),+] };
    (@row ($($x:ident $shape:tt)+) $function:expr) => {
        Row {
            text: stringify!($function),
            shapes: &[$(&$shape),+],
            function: |inputs| {
                let [$($x),+] = inputs else { unreachable!() };
                let result = $function;
                Ok(result)
            },
        }
    };
}

fn indices(values: &[i32], shape: &[usize]) -> Tensor {
    Tensor::from_vec(values.to_vec(), shape, &Device::cpu()).unwrap()
}

fn picks() -> Subscript {
    Subscript::Tensor(indices(&[1, 0, 1], &[3]))
}

fn changed(x: &Tensor, change: impl FnOnce(&mut Tensor) -> Result<()>) -> Result<Tensor> {
    let mut x = x * 2;
    change(&mut x).map(|()| x)
}

fn window() -> WindowOptions {
    WindowOptions::default()
}

fn batch_norm(gain: &Tensor, bias: &Tensor) -> Result<nn::BatchNorm> {
    let layer =
        anygpu::Parameters::to_dtype(&nn::BatchNorm::new(gain.len(), gain.device())?, DType::F64)?;
    Ok(nn::BatchNorm { weight: gain.clone(), bias: bias.clone(), ..layer })
}

fn rows() -> Vec<Row> {
    let mut rows: Vec<Row> = table! {
        x [2, 3]: x.try_neg()?, (x - 1).abs(), x.sqrt(), x.exp(), x.log(), x.sin(), x.cos(), (x - 1).tan(), x.tanh(),
            x.log1p(), x.expm1(), x.rsqrt(), x.erf(), (x - 1).silu(), (x - 1).gelu(), (x - 1).gelu_tanh(), x.sigmoid(),
            (x - 1).softplus(), (x - 1).leaky_relu(0.3), x.resize_bilinear(&[3, 2], false)?,
            x.pad_with(&[(1, 3), (2, 0)], PadMode::Reflect)?, x.pad_with(&[(0, 0), (2, 1)], PadMode::Edge)?,
            (x - 1).relu(), x.pow(2), x.pow(3), x.pow(-1.5), x.clamp(0.7, 1.3), x.floor() * x, x.ceil() * x, x.round() * x,
            (x - 1).sign() * x, x.cast(DType::I32).cast(DType::F64) * x, x.eval()?, x.t().copy()?, x.t().contiguous()?,
            x.to(&x.device().with_limits(x.device().info().limits)?)?.exp().to(x.device())?,
            x.reshape(&[3, 2])?, x.t().reshape_signed(&[-1])?, x.t().flatten()?, x.t().exp(), x.slice(1, 1..)?,
            x.slice_signed(1, ..-1)?, x.step_by(1, 2)?, x.at(&[-1])?, x.index_axis(1, 1)?, x.diagonal(1)?,
            x.broadcast_to(&[2, 2, 3])?, x.expand_dims(1)?.exp().squeeze(1)?, x.split(3, 1)?[2].exp() * x,
            x.split_at(&[1], 1)?.remove(1), x.flip(&[0, 1])?, x.roll(1, 1)?, x.tile(&[2, 1, 2])?, x.repeat(2, 0)?,
            x.pad(&[(1, 0), (2, 1)], 5)?, x.tril(0)?, x.triu(1)?, x.upsample_nearest(&[2, 3])?, x.cumsum(1)?,
            x.sorted(1)?, x.top_k(2, 1)?.0, x.extract(&x.greater(1))?, x.compress(&indices(&[1, 0, 1], &[3]).greater(0), 1)?,
            x.take(&indices(&[2, 0, 2, -1], &[2, 2]), 1)?, x.take_along_axis(&indices(&[2, 2, 0, 1], &[2, 2]), 1)?,
            x.slice(0, ..1)?.take_along_axis(&indices(&[2, 2, 0, 1], &[2, 2]), 1)?, nn::dropout(x, 0.5, 3)?,
            x.cross_entropy(&indices(&[2, 0], &[2]))?, x.cross_entropy_ignoring(&indices(&[-100, 1], &[2]), -100)?,
            x.cross_entropy_rows(&indices(&[2, 1], &[2]), None)?,
            custom_gradient(x, |x| Ok(x.sin()), |x, _, g| Ok(x.cos() * g))?;
        x [2, 3]: x.log2(), x.log10(), x.reciprocal(), x.square(), x.trunc() * x, (x - 1).asin(), (x - 1).acos(), (x - 1).atan(),
            (x - 1).sinh(), (x - 1).cosh(), (x - 1).asinh(), (x + 1).acosh(), (x - 1).atanh(), x.logaddexp(x), x.trace(1)?,
            x.diff(2, 1)?, x.unstack(1)?[2].exp(), x.unique()?, x.unique_all()?.values,
            x.repeat_interleave(&indices(&[2, 0, 1], &[3]), 1)?;
        x [2, 7]: x.cumprod(1)?, (x - x.at(&[0, 2])?).cumprod(1)?, x.norm(&[1])?, x.median(&[0])?, x.quantile(&[0.0, 0.3], &[1])?,
            (x - 1).vector_norm(1.0, &[1])?, (x - 1).vector_norm(3.0, &[0])?, x.vector_norm(-1.5, &[0, 1])?,
            (x - 1).vector_norm(f64::INFINITY, &[1])?, x.vector_norm(0.0, &[1])? * x.sum(&[1])?;
        x [2, 3] y [3]: x.hypot(y), x.logaddexp(y), (x - 1).copysign(y - 1), x.dot(y)?, x.outer(y)?, x.vecdot(y, -1)?,
            x.cross(y, -1)?, x.tensordot(&x.outer(y)?, &[1], &[1])?, x.interp(&y.sorted(0)?, &y.exp())?,
            Tensor::broadcast_arrays(&[x, y])?.remove(1), Tensor::meshgrid(&[&x.flatten()?, y], Indexing::Xy)?.remove(1);
        x [2, 3, 2]: x.sum(&[0, 2])?, x.mean(&[1])?, x.prod(&[1, 2])?, (x - x.at(&[0, 0, 0])?).prod(&[1])?, x.max(&[1])?,
            x.min(&[0, 2])?, x.logsumexp(&[1])?, x.var(&[1], 1)?, x.std(&[0, 1], 0)?, x.sum_all()?, x.softmax(1)?,
            x.log_softmax(-1)?, x.layer_norm(1, 1e-3)?, x.permute(&[2, 0, 1])?, x.swapaxes(0, 1)?, x.flatten_axes(0, 1)?,
            x.unflatten(1, &[-1, 1])?, x.moveaxis(&[0], &[2])?, Tensor::einsum("iji->j", &[x])?;
        x [2, 3] y [3]: x.try_add(y)?, y.try_sub(x)?, x.try_mul(y)?, y.try_div(x)?, x.pow(y), x.atan2(y), x.minimum(y),
            y.maximum(x), x.clamp(y * 0.8, y), x.greater(1).select(x, y), x.remainder(y * 0.4), x.floor_divide(y) * y,
            x.matmul(y)?, y.matmul(&x.t())?, x.rms_norm(y, 1e-3)?, x.layer_norm_affine(y, &y.exp(), 1e-3)?,
            Tensor::concatenate(&[x, &y.expand_dims(0)?, x], 0)?, Tensor::stack(&[y, &x.at(&[1])?], 1)?,
            changed(x, |x| x.assign(&[1, 0], y))?, changed(x, |x| x.assign(&[0, 1], &x.slice(1, ..2)?.exp()))? + y,
            changed(x, |x| x.index_add(&indices(&[2, 0, 2], &[3]), y, 1))?,
            changed(x, |x| x.put_along_axis(&indices(&[1, 0, 1, 2, 2, 2], &[2, 3]), y, 1))?;
        x [2, 3] y [2, 3]: x.cross_entropy(y)?, (x - 1).binary_cross_entropy_with_logits(y)?, x.binary_cross_entropy_each(y)?;
        x [2, 1, 2, 3] y [2, 3, 2]: x.matmul(y)?, y.at(&[0])?.matmul(x)?, Tensor::einsum("abij,cjk->ik", &[x, y])?;
        x [2, 2, 3] w [2, 3] b [2]: x.linear(w, Some(b))?, batch_norm(b, &w.sum(&[1])?)?.forward_training(x)?,
            batch_norm(b, &w.sum(&[1])?)?.forward(x)?;
        q [1, 4, 2, 2] k [1, 2, 3, 2] m [2, 3]: q.attention(k, &k.exp(), &AttentionOptions::default().mask(m))?,
            q.attention(k, k, &AttentionOptions::default().causal().mask(&m.greater(0.5)).scale(2.0))?;
        x [2, 2, 4, 3]: x.max_pool(&[2, 2], &window())?, x.max_pool(&[3, 2], &window().stride(&[1]).padding(&[1]))?,
            x.avg_pool(&[2, 3], &window().stride(&[1, 2]).padding(&[1]))?, x.avg_pool(&[2], &window().dilation(&[2]))?;
        x [1, 20]: x.max_pool(&[8], &window().stride(&[1]).padding(&[2]))?;
        x [2, 2, 4, 3] w [2, 2, 2, 2]: x.conv(w, &window().padding(&[1]))?, x.conv(w, &window().stride(&[3, 2]).dilation(&[2, 1]))?,
            x.conv_transpose(w, &window().stride(&[2]).padding(&[1, 0]).output_padding(&[1]))?,
            x.conv(&w.slice(1, ..1)?, &window().groups(2))?, x.conv_transpose(w, &window().groups(2))?;
        x [2, 3]: x.nextafter(0)?, x.index(&[Subscript::REVERSED, (1..).into()])?, x.t().index(&[picks()])?,
            x.index(&[picks(), picks()])?, x.index(&[(&x.greater(1)).into()])?,
            x.index_region(&Region::whole(&[2, 3])?.diagonal(1)?.broadcast_to(&[3, 2])?, &[])?;
        x [2, 3] y [3]: changed(x, |x| x.assign_index(&[picks()], y))?, changed(x, |x| x.assign_index(&[picks(), picks()], y))?,
            changed(x, |x| x.assign_index(&[(&x.greater(2)).into()], &y.at(&[0])?))?,
            changed(x, |x| x.assign_index(&[], &(&*x * y)))?,
            changed(x, |x| x.assign_region(&Region::whole(&[2, 3])?.permute(&[1, 0])?, &[Subscript::REVERSED, 1.into()], y))?;
    };
    rows.extend(complex_rows());
    #[cfg(feature = "fft")]
    rows.extend(fourier_rows());
    #[cfg(feature = "linalg")]
    rows.extend(linalg_rows());
    rows
}

/// Complex numbers in all four quadrants.
fn z(x: &Tensor, y: &Tensor) -> Tensor {
    Tensor::complex(&(x - 1), y - 1).unwrap()
}

fn complex_rows() -> Vec<Row> {
    table! {
        x [2, 3] y [2, 3]: Tensor::complex(x, y.at(&[0])?)?, z(x, y).real(), z(x, y).imag(), z(x, y).conj(), z(x, y).adjoint(),
            z(x, y).abs(), z(x, y).angle(), z(x, y).sign(), z(x, y) * z(y, x).exp(), z(x, y) / (z(y, x) + 2), 2f64 - z(x, y),
            z(x, y).sqrt(), z(x, y).log(), z(x, y).log1p(), z(x, y).expm1(), z(x, y).sin(), z(x, y).cos(), z(x, y).tan(),
            z(x, y).tanh(), z(x, y).asin(), z(x, y).acos(), z(x, y).atan(), z(x, y).asinh(), z(x, y).acosh(), z(x, y).atanh(),
            z(x, y).pow(z(y, x)), x.cast(DType::C128) * z(x, y), z(x, y).cast(DType::F64), x.greater(1).select(z(x, y), 2),
            z(x, y).t().view_as_real()?, Tensor::stack(&[x, y], -1)?.view_as_complex()?, z(x, y).mean(&[0])?, z(x, y).prod(&[1])?,
            z(x, y).cumsum(1)?, z(x, y).var(&[1], 0)?, z(x, y).norm(&[1])?, z(x, y).matmul(&z(y, x).t())?,
            z(x, y).t().matmul(&z(y, x))?, z(x, y).take(&indices(&[2, 0, 2], &[3]), 1)?, z(x, y).roll(1, 1)?,
            changed(&z(x, y), |own| own.assign(&[1, 0], &z(y, x).at(&[0])?))?;
    }
}

#[cfg(feature = "fft")]
fn fourier_rows() -> Vec<Row> {
    use anygpu::fft::*;
    table! {
        x [2, 5] y [2, 5]: fft(&z(x, y), [0, 1])?, ifft(&z(x, y), Options::along(&[1]).lengths(&[3]).norm(Norm::Ortho))?,
            rfft(&(x * y), [0, 1])?, rfft(&(x * y), Options::along(&[1]).lengths(&[8]))?, irfft(&z(x, y), 1)?,
            irfft(&z(x, y), Options::along(&[0, 1]).lengths(&[3, 5]))?, hfft(&z(x, y), 1)?, ihfft(&(x * y), 1)?, fftshift(&(x * y), &[1])?;
    }
}

#[cfg(feature = "linalg")]
fn linalg_rows() -> Vec<Row> {
    use anygpu::linalg::*;

    /// Well conditioned, and with distinct eigenvalues and singular values.
    fn spread(a: &Tensor) -> Tensor {
        let &[rows, columns] = a.shape().last_chunk().unwrap();
        let diagonal = Tensor::arange(1..columns as i64 + 1, a.dtype(), a.device()).unwrap() * 3;
        a + Tensor::eye_with(rows, columns, 0, a.dtype(), a.device()).unwrap() * diagonal
    }

    fn hermitian(a: &Tensor) -> Tensor {
        spread(a) + spread(a).adjoint()
    }

    /// Functions of the vectors that do not depend on their phases.
    fn of_eigen(Eigen { eigenvalues, eigenvectors }: Eigen) -> Result<Tensor> {
        (&eigenvectors * eigenvalues.cast(eigenvectors.dtype()).sqrt())
            .matmul(&eigenvectors.adjoint())
    }

    fn of_svd(Svd { u, s, vh }: Svd) -> Result<Tensor> {
        (u.slice(1, ..s.len())? * s.sqrt().cast(u.dtype())).matmul(&vh.slice(0, ..s.len())?)
    }

    table! {
        a [2, 3, 3] b [3, 2]: solve(&spread(a), b)?, solve(&spread(&a.at(&[0])?), &a.matmul(b)?)?,
            solve_triangular(&spread(a), b, Triangle::Lower, Diagonal::Unit)?;
        x [3, 3] y [3, 3]: solve(&spread(&z(x, y)), &z(y, x).at(&[0])?)?, inv(&spread(&z(x, y)))? * 9,
            solve_triangular(&spread(&z(x, y)), &z(y, x), Triangle::Upper, Diagonal::Stored)?, det(&(x * y))?, det(&z(x, y))?,
            slogdet(&spread(&(x * y)))?.logabsdet, slogdet(&spread(&z(x, y)))?.logabsdet, slogdet(&spread(&z(x, y)))?.sign,
            cholesky(&hermitian(&(x * y)), Triangle::Lower)?, cholesky(&hermitian(&z(x, y)), Triangle::Upper)?,
            of_eigen(eigh(&hermitian(&(x * y)))?)?, of_eigen(eigh(&hermitian(&z(x, y)))?)?, eigvalsh(&hermitian(&z(x, y)))?,
            of_eigen(eig(&spread(&z(x, y)))?)?, of_eigen(eig(&spread(&(x - y)))?)?, eigvals(&(x - y))?.exp().sum_all()?,
            matrix_power(&(x - y), 3)?, matrix_norm(&z(x, y), MatrixNorm::Nuclear)?;
        x [4, 2] y [4, 2]: qr(&(x * y), Mode::Reduced)?.q, qr(&z(x, y), Mode::Reduced)?.q, qr(&z(x, y), Mode::Reduced)?.r,
            qr(&z(x, y).t(), Mode::Complete)?.r, svdvals(&z(x, y))?, of_svd(svd(&(x * y), Mode::Complete)?)?,
            of_svd(svd(&z(x, y), Mode::Reduced)?)?, of_svd(svd(&z(x, y).t(), Mode::Reduced)?)?, pinv(&z(x, y), None)?,
            pinv(&(x - y).t(), None)?, lstsq(&z(x, y), &z(y, x), None)?.solution, lstsq(x, &y.index_axis(1, 0)?, None)?.residuals;
    }
}

/// These make tensors, read them, or give no floats.
const WITHOUT_GRADIENT: &str = "as_bytes as_bytes_mut is_traced verify
    shape ndim len is_empty dtype device detach is_absent from_vec from_slice from_reader from_ndarray to_vec into_vec to_ndarray into_ndarray item to_vec_async try_take wait
    from_wgpu_buffer copy_to_wgpu_buffer zeros ones full arange linspace zeros_like ones_like full_like eye uniform
    normal randint permutation choice one_hot view equal not_equal less less_equal greater greater_equal logical_and
    logical_or logical_xor logical_not isnan isinf isfinite isclose allclose bitwise_and bitwise_or bitwise_xor
    bitwise_not left_shift right_shift any all argmax argmin argsort searchsorted bincount nonzero flatnonzero
    signbit count_nonzero histogram isin eye_with broadcast_shapes
    stride padding uneven_padding dilation output_padding groups causal mask scale";

fn every_operation_is_in_the_table() {
    let table: String = rows().iter().flat_map(|row| row.text.split_whitespace()).collect();
    let mut count = 0;
    for file in std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/src/tensor")).unwrap() {
        let path = file.unwrap().path();
        let source =
            std::fs::read_to_string(if path.is_dir() { path.join("mod.rs") } else { path })
                .unwrap();
        let mut is_public = true;
        for line in source.lines() {
            if line.starts_with("impl") {
                is_public = ["Tensor", "Options", "Reading"].iter().any(|name| line.contains(name));
            }
            let line = line.trim();
            // The second form is that of the macros, which also define a method's twins.
            let declared = line.strip_prefix("pub fn ").or(line
                .strip_prefix("fn ")
                .filter(|rest| rest.split('(').next().unwrap().contains(" / ")));
            let Some(name) = declared.and_then(|rest| rest.split(['(', '<', ' ']).next()) else {
                continue;
            };
            let is_internal = name.starts_with('$') || !is_public;
            let is_listed = WITHOUT_GRADIENT.split_whitespace().any(|known| known == name);
            let is_tested =
                [".", "::"].iter().any(|before| table.contains(&format!("{before}{name}(")));
            assert!(
                is_internal || is_listed || is_tested,
                "`{name}` has no row in the table of gradients"
            );
            count += 1;
        }
    }
    assert!(count > 150, "only {count} operations were found");
}

/// A different weight for each element, and a curve, so that a second derivative has something to show.
fn summary(x: &Tensor) -> Result<Tensor> {
    let x = &if x.dtype().is_complex() { x.view_as_real()? } else { x.clone() };
    let weights =
        Tensor::arange(1..x.len() as i64 + 1, DType::F64, x.device())?.sin().reshape(x.shape())?;
    ((x * 0.3 + 0.5).sin() * weights).sum_all()
}

fn check(
    what: &str,
    inputs: &Vec<Tensor>,
    function: impl Fn(&Vec<Tensor>) -> Result<Tensor>,
) -> Result<()> {
    const STEP: f64 = 1e-6;
    let (_, gradients) = value_and_grad(inputs, &function)?;
    for (number, (input, gradient)) in inputs.iter().zip(gradients).enumerate() {
        assert_eq!(gradient.shape(), input.shape(), "{what}");
        for (at, found) in gradient.to_vec::<f64>()?.into_iter().enumerate() {
            let moved = |step: f64| {
                let (mut values, mut inputs) = (input.to_vec::<f64>()?, inputs.clone());
                values[at] += step;
                inputs[number] = Tensor::from_vec(values, input.shape(), input.device())?;
                function(&inputs)?.item::<f64>()
            };
            let expected = (moved(STEP)? - moved(-STEP)?) / (2.0 * STEP);
            assert!(
                (found - expected).abs() < 1e-6 * (1.0 + expected.abs()),
                "{what}: element {at} of input {number} has {found}, not {expected}"
            );
        }
    }
    Ok(())
}

fn rules_match_finite_differences() {
    let mut rng = Rng::with_seed(1);
    for Row { text, shapes, function } in rows() {
        let random = |shape: &&[usize]| {
            let values = (0..shape.iter().product()).map(|_| 0.2 + 1.6 * rng.f64()).collect();
            Tensor::from_vec(values, shape, &Device::cpu()).unwrap()
        };
        let inputs: Vec<_> = shapes.iter().map(random).collect();
        let first = |inputs: &Vec<Tensor>| summary(&function(inputs)?);
        let second = |inputs: &Vec<Tensor>| {
            let gradients = value_and_grad(inputs, first)?.1;
            summary(&Tensor::concatenate(
                &gradients.iter().map(Tensor::flatten).collect::<Result<Vec<_>>>()?,
                0,
            )?)
        };
        let checked = check(text, &inputs, first)
            .and_then(|()| check(&format!("second order of {text}"), &inputs, second));
        checked.unwrap_or_else(|error| panic!("{text}: {error}"));
    }
}
