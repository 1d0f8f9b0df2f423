//! Each function's values, over its whole range and at its special points.

use anygpu::{DType, Device, Result, Tensor, ndarray::Zip};
use fastrand::Rng;

use crate::reference::{
    Pair, assert_close, assert_exact, assert_refused, assert_within, has_f64, vector,
};

crate::cases! {
    Driver, Split: broadcasting;
    Driver: unary_functions, binary_functions, near_zeros_and_poles, angles_and_remainders, powers,
        inverse_and_hyperbolic_functions, logarithms_of_powers, signs, comparisons,
        reported_values, doubles, sixteen_bit_floats;
    Kernel, Split: many_axes;
    Host: scalars, empty_tensors;
}

const SPECIAL: [f64; 19] = [
    0.0,
    -0.0,
    1.0,
    -1.0,
    0.5,
    -0.5,
    2.0,
    -2.0,
    3.0,
    -3.0,
    2.5,
    1e-30,
    -1e30,
    1e10,
    16_777_216.0,
    3e38,
    f64::INFINITY,
    f64::NEG_INFINITY,
    f64::NAN,
];

/// Every magnitude, with more points near 1 and where functions bend.
fn samples() -> Vec<f64> {
    let mut rng = Rng::with_seed(1);
    let kinds = (0..1500).map(|index| match index % 5 {
        0 => 2f64.powf(250.0 * rng.f64() - 125.0),
        1 => 1.0 + (rng.f64() - 0.5) * 10f64.powf(-6.0 * rng.f64()),
        2 => 100.0 * rng.f64(),
        _ => 10.0 * rng.f64(),
    });
    kinds.enumerate().map(|(index, x)| if index % 3 == 0 { -x } else { x }).chain(SPECIAL).collect()
}

type Unary = (&'static str, fn(&Tensor) -> Tensor, fn(f64) -> f64);

const ARITHMETIC: [Unary; 14] = [
    ("reciprocal", Tensor::reciprocal, f64::recip),
    ("square", Tensor::square, |x| x * x),
    ("trunc", Tensor::trunc, f64::trunc),
    ("rsqrt", Tensor::rsqrt, |x| 1.0 / x.sqrt()),
    ("sign", Tensor::sign, |x| if x == 0.0 { x } else { x.signum() }),
    (
        "isnan, isinf, isfinite",
        |x| {
            (x.isnan().cast(DType::U8)
                + x.isinf().cast(DType::U8) * 2
                + x.isfinite().cast(DType::U8) * 4)
                .cast(x.dtype())
        },
        |x| {
            f64::from(x.is_nan())
                + 2.0 * f64::from(x.is_infinite())
                + 4.0 * f64::from(x.is_finite())
        },
    ),
    ("neg", |x| -x, |x| -x),
    ("abs", Tensor::abs, f64::abs),
    ("sqrt", Tensor::sqrt, f64::sqrt),
    ("floor", Tensor::floor, f64::floor),
    ("ceil", Tensor::ceil, f64::ceil),
    ("round", Tensor::round, f64::round_ties_even),
    ("relu", Tensor::relu, |x| maximum(x, 0.0)),
    ("leaky_relu", |x| x.leaky_relu(0.25), |x| if x > 0.0 { x } else { 0.25 * x }),
];

const TRANSCENDENTAL: [Unary; 14] = [
    ("tan", Tensor::tan, f64::tan),
    ("log1p", Tensor::log1p, f64::ln_1p),
    ("expm1", Tensor::expm1, f64::exp_m1),
    ("softplus", Tensor::softplus, |x| if x > 40.0 { x } else { x.exp().ln_1p() }),
    ("silu", Tensor::silu, |x| x / (1.0 + (-x).exp())),
    ("gelu_tanh", Tensor::gelu_tanh, |x| {
        0.5 * x * (1.0 + ((2.0 / std::f64::consts::PI).sqrt() * (x + 0.044715 * x.powi(3))).tanh())
    }),
    ("exp", Tensor::exp, f64::exp),
    ("log", Tensor::log, f64::ln),
    ("sin", Tensor::sin, f64::sin),
    ("cos", Tensor::cos, f64::cos),
    ("tanh", Tensor::tanh, f64::tanh),
    ("erf", Tensor::erf, libm::erf),
    ("sigmoid", Tensor::sigmoid, |x| 1.0 / (1.0 + (-x).exp())),
    ("gelu", Tensor::gelu, |x| 0.5 * x * libm::erfc(-x / 2f64.sqrt())),
];

/// The first five are close to their argument near 0.
const INVERSE_AND_HYPERBOLIC: [Unary; 10] = [
    ("asin", Tensor::asin, f64::asin),
    ("atan", Tensor::atan, f64::atan),
    ("sinh", Tensor::sinh, f64::sinh),
    ("asinh", Tensor::asinh, libm::asinh),
    ("atanh", Tensor::atanh, libm::atanh),
    ("acos", Tensor::acos, f64::acos),
    ("cosh", Tensor::cosh, f64::cosh),
    // libm's gives numbers for some negative arguments.
    ("acosh", Tensor::acosh, |x| if x < 1.0 { f64::NAN } else { libm::acosh(x) }),
    ("log2", Tensor::log2, f64::log2),
    ("log10", Tensor::log10, f64::log10),
];

pub fn maximum(a: f64, b: f64) -> f64 {
    if a.is_nan() || b.is_nan() { f64::NAN } else { a.max(b) }
}

fn check_unary(functions: &[Unary], dtype: DType, device: &Device) {
    let x = Pair::list(samples(), dtype, device);
    for (name, function, reference) in functions {
        assert_close(name, &function(&x.tensor), &x.values.mapv(reference));
    }
}

fn unary_functions(device: &Device) -> Result<()> {
    check_unary(&ARITHMETIC, DType::F32, device);
    check_unary(&TRANSCENDENTAL, DType::F32, device);
    Ok(())
}

type Binary = (&'static str, fn(&Tensor, &Tensor) -> Tensor, fn(f64, f64) -> f64);

/// Checks each function on every pair of special values.
fn check_binary(functions: &[Binary], dtype: DType, device: &Device) {
    let b = Pair::list(SPECIAL, dtype, device);
    let a = b.reshape(&[SPECIAL.len(), 1]);
    for (name, function, reference) in functions {
        let expected = Zip::from(&a.broadcast(&[SPECIAL.len(); 2]).values)
            .and_broadcast(&b.values)
            .map_collect(|&a, &b| reference(a, b));
        assert_close(name, &function(&a.tensor, &b.tensor), &expected);
    }
}

const OPERATORS: [Binary; 7] = [
    ("add", |a, b| a + b, |a, b| a + b),
    ("sub", |a, b| a - b, |a, b| a - b),
    ("mul", |a, b| a * b, |a, b| a * b),
    ("div", |a, b| a / b, |a, b| a / b),
    ("maximum", |a, b| a.maximum(b), maximum),
    ("minimum", |a, b| a.minimum(b), |a, b| -maximum(-a, -b)),
    ("hypot", |a, b| a.hypot(b), f64::hypot),
];

const LOGADDEXP: Binary = (
    "logaddexp",
    |a, b| a.logaddexp(b),
    |a, b| match maximum(a, b) {
        most if most.is_infinite() => most,
        most => most + ((a - most).exp() + (b - most).exp()).ln(),
    },
);

const POW: Binary = ("pow", |a, b| a.pow(b), f64::powf);

fn binary_functions(device: &Device) -> Result<()> {
    check_binary(&OPERATORS, DType::F32, device);
    check_binary(
        &[("clamp", |a, b| a.clamp(b, 2.0), |a, b| -maximum(-maximum(a, b), -2.0))],
        DType::F32,
        device,
    );
    Ok(())
}

/// The absolute tolerance would hide an error in these.
fn near_zeros_and_poles(device: &Device) -> Result<()> {
    let small =
        Pair::list((1..30).flat_map(|n| [0.2f64.powi(n), -0.3f64.powi(n)]), DType::F32, device);
    for (name, function, reference) in
        TRANSCENDENTAL[..3].iter().chain(&INVERSE_AND_HYPERBOLIC[..5])
    {
        assert_close(
            name,
            &(function(&small.tensor) / &small.tensor),
            &small.values.mapv(|x| reference(x) / x),
        );
    }
    let poles = Pair::list(
        (0..2000).map(|n| f64::from(2 * n * n + 1) * std::f64::consts::FRAC_PI_2),
        DType::F32,
        device,
    );
    assert_close("tan", &poles.tensor.tan(), &poles.values.mapv(f64::tan));
    Ok(())
}

fn inverse_and_hyperbolic_functions(device: &Device) -> Result<()> {
    check_unary(&INVERSE_AND_HYPERBOLIC, DType::F32, device);
    check_binary(&[LOGADDEXP], DType::F32, device);
    // Here `exp` overflows, and half of it does not.
    let edge = Pair::list([89.0, -89.4, 89.5], DType::F32, device);
    assert_close("sinh", &edge.tensor.sinh(), &edge.values.mapv(f64::sinh));
    assert_close("cosh", &edge.tensor.cosh(), &edge.values.mapv(f64::cosh));
    let tiny = vector(&[3e-30f32], device);
    assert_within(&tiny.hypot(4e-30), &[5e-30], [1e-5, 0.0]);
    assert_within(&tiny.cast(DType::F16).logaddexp(-1e5), &[0.0], [0.0; 2]);
    assert_refused(vector(&[1], device).try_hypot(1), &["hypot", "floats"]);
    Ok(())
}

/// People take the floor of these.
fn logarithms_of_powers(device: &Device) -> Result<()> {
    let list = |values: &[f64]| Pair::list(values.to_vec(), DType::F32, device).tensor;
    let exponents: Vec<_> = (-126..128).map(f64::from).collect();
    let powers: Vec<_> = exponents.iter().map(|n| n.exp2()).collect();
    assert_within(&list(&powers).log2(), &exponents, [0.0; 2]);
    assert_within(&list(&[1023.0, 1048575.0]).log2().floor(), &[9.0, 19.0], [0.0; 2]);
    let exponents: Vec<_> = (-37..39).map(f64::from).collect();
    let powers: Vec<_> = exponents.iter().map(|&n| 10f64.powf(n)).collect();
    assert_within(&list(&powers).log10(), &exponents, [0.0; 2]);
    Ok(())
}

fn signs(device: &Device) -> Result<()> {
    for dtype in crate::reference::dtypes(device).into_iter().filter(|dtype| dtype.is_float()) {
        check_binary(&[("copysign", |a, b| a.copysign(b), f64::copysign)], dtype, device);
        let x = Pair::list(SPECIAL, dtype, device);
        let expected = x.values.mapv(|x| f64::from(x.is_sign_negative()));
        assert_exact("signbit", &x.tensor.signbit(), &expected);
    }
    Ok(())
}

/// Python's `%`.
fn remainder(a: f64, b: f64) -> f64 {
    if a % b != 0.0 && (a % b < 0.0) != (b < 0.0) { a % b + b } else { a % b }
}

const NEED_A_LIBRARY: [Binary; 3] = [
    ("atan2", |a, b| a.atan2(b), f64::atan2),
    ("remainder", |a, b| a.remainder(b), remainder),
    (
        "floor_divide",
        |a, b| a.floor_divide(b),
        |a, b| match b {
            0.0 => a / b,
            _ if b.is_infinite() && a.is_finite() => -f64::from(remainder(a, b) != a),
            _ => ((a - remainder(a, b)) / b).round(),
        },
    ),
];

fn angles_and_remainders(device: &Device) -> Result<()> {
    check_binary(&NEED_A_LIBRARY, DType::F32, device);
    let a = Pair::list(samples(), DType::F32, device);
    let b =
        Pair::list(samples().into_iter().cycle().skip(7).take(a.values.len()), DType::F32, device);
    for (name, function, reference) in &NEED_A_LIBRARY[..2] {
        let expected = Zip::from(&a.values).and(&b.values).map_collect(|&a, &b| reference(a, b));
        assert_close(name, &function(&a.tensor, &b.tensor), &expected);
    }
    Ok(())
}

/// Results from the least f32 to the greatest, where the exponent magnifies the logarithm's error.
fn powers(device: &Device) -> Result<()> {
    check_binary(&[POW], DType::F32, device);
    let mut rng = Rng::with_seed(2);
    let bases = Pair::list(samples().into_iter().map(f64::abs), DType::F32, device);
    let exponents = Pair::list(
        bases.values.iter().map(|base| (170.0 * rng.f64() - 85.0) / base.ln()),
        DType::F32,
        device,
    );
    assert_close(
        "pow",
        &bases.tensor.pow(&exponents.tensor),
        &Zip::from(&bases.values).and(&exponents.values).map_collect(|a, &b| a.powf(b)),
    );
    Ok(())
}

/// All at once, as the bits of a number.
fn comparisons(device: &Device) -> Result<()> {
    let all = |a: &Tensor, b: &Tensor| {
        let tests = [
            a.equal(b),
            a.not_equal(b),
            a.less(b),
            a.less_equal(b),
            a.greater(b),
            a.greater_equal(b),
            a.logical_and(b),
            a.logical_or(b),
            a.logical_xor(b),
            a.logical_not(),
        ];
        tests.iter().map(|test| test.cast(DType::U32)).reduce(|bits, test| bits * 2 + test).unwrap()
    };
    let reference = |a: f64, b: f64| {
        let (p, q) = (a != 0.0, b != 0.0);
        [a == b, a != b, a < b, a <= b, a > b, a >= b, p && q, p || q, p != q, !p]
            .iter()
            .fold(0.0, |bits, &test| 2.0 * bits + f64::from(test))
    };
    for dtype in crate::reference::dtypes(device).into_iter().filter(|&dtype| dtype != DType::I64) {
        check_binary(&[("comparisons", all, reference)], dtype, device);
    }
    check_binary(
        &[("select", |a, b| a.less(b).select(a, 7.0), |a, b| if a < b { a } else { 7.0 })],
        DType::F32,
        device,
    );
    Ok(())
}

/// Inputs that other runtimes got wrong.
fn reported_values(device: &Device) -> Result<()> {
    let list = |values: &[f32]| Tensor::from_vec(values.to_vec(), &[values.len()], device).unwrap();
    assert_eq!((list(&[1., 2.]) + list(&[3., 4.])).to_vec::<f32>()?, [4., 6.]);
    let (special, large) = (list(&[f32::INFINITY, f32::NAN]), list(&[1e8; 2]));
    assert!((&special - special.clone()).to_vec::<f32>()?.iter().all(|value| value.is_nan()));
    assert_eq!((list(&[1., 2.]) + &large - &large).to_vec::<f32>()?, [0., 0.]);
    assert_eq!(list(&[44., 45., -1000.]).tanh().to_vec::<f32>()?, [1., 1., -1.]);
    assert_eq!(list(&[-13.24, 20.625]).gelu().to_vec::<f32>()?, [0., 20.625]);
    let powers = list(&[-1., -2., 0., -2.]).pow(list(&[1., 2., 0., 0.5])).to_vec::<f32>()?;
    assert!(powers[..3] == [-1., 4., 1.] && powers[3].is_nan(), "{powers:?}");
    Ok(())
}

fn scalars(device: &Device) -> Result<()> {
    let x = Pair::list([1.0, 2.0, 4.0], DType::F32, device);
    let mut y: Tensor = 1.0 - 8 / &x.tensor * 0.5f32 + 3;
    let before = y.clone();
    y += 1;
    y *= &x.tensor;
    y -= x.tensor.clone();
    y /= 2.0;
    assert_close("scalars", &y, &x.values.mapv(|x| ((5.0 - 4.0 / x) * x - x) / 2.0));
    assert_close("a clone", &before, &x.values.mapv(|x| 4.0 - 4.0 / x));
    assert_eq!((Tensor::full(&[], 2f32, device)? * 3).item::<f32>()?, 6.0);
    Ok(())
}

fn empty_tensors(device: &Device) -> Result<()> {
    let empty = Tensor::from_vec(Vec::<f32>::new(), &[2, 1, 1, 0], device)?;
    let compared = empty.less(&empty);
    assert_eq!((compared.shape(), compared.to_vec::<bool>()?), (&[2, 1, 1, 0][..], vec![]));
    let product = empty.reshape(&[0])? * Tensor::ones(&[1], DType::F32, device)?;
    assert_eq!((product.shape(), product.to_vec::<f32>()?), (&[0][..], vec![]));
    let sliced = Tensor::ones(&[3, 3], DType::F32, device)?.exp().slice(0, 3..)?.t();
    assert_eq!(
        (sliced.to(&Device::cpu())?.shape(), sliced.to_string().as_str()),
        (&[3, 0][..], "[]")
    );
    Ok(())
}

fn broadcasting(device: &Device) -> Result<()> {
    let mut rng = Rng::with_seed(3);
    for shapes in [
        [&[1031][..], &[1031]],
        [&[37, 1], &[41]],
        [&[5, 36], &[36]],
        [&[3, 1, 7], &[50, 1]],
        [&[], &[700]],
    ] {
        let [a, b] = shapes.map(|shape| Pair::random(&mut rng, shape, DType::F32, device));
        assert_close("broadcast", &(&a.tensor - &b.tensor), &(&a.values - &b.values));
    }
    let [a, b] = [0; 2].map(|_| Pair::random(&mut rng, &[45, 45], DType::F32, device));
    assert_close("transposed", &(&a.tensor - b.tensor.t()), &(&a.values - &b.values.t()));
    Ok(())
}

fn many_axes(device: &Device) -> Result<()> {
    let x = Pair::random(&mut Rng::with_seed(4), &[2, 3, 2, 3, 2, 3, 5], DType::F32, device)
        .permute(&[6, 4, 2, 0, 5, 3, 1]);
    assert_exact("permuted", &x.tensor, &x.values);
    Ok(())
}

/// Right to f64's own precision, or refused with the way out.
fn doubles(device: &Device) -> Result<()> {
    let x = Tensor::from_vec(vec![0.1], &[1], device)?;
    if !has_f64(device) {
        assert_refused((x + 1.0).eval(), &["f64", "cast", "cpu"]);
        return Ok(());
    }
    assert_eq!((&x + 0.2).item::<f64>()?, 0.1 + 0.2);
    let large = Tensor::from_vec(vec![1e17], &[1], device)?;
    assert_eq!(((&large + 1) - &large).item::<f64>()?, 0.0);
    check_unary(&ARITHMETIC, DType::F64, device);
    check_binary(&OPERATORS, DType::F64, device);
    if crate::family(device.info().api) == "wgpu" {
        TRANSCENDENTAL.iter().chain(&INVERSE_AND_HYPERBOLIC).for_each(|(_, function, _)| {
            assert_refused(function(&x).eval(), &["f64", "cast", "cpu"])
        });
        assert_refused(x.pow(&x).eval(), &["pow", "f64", "cast"]);
    } else {
        check_unary(&TRANSCENDENTAL, DType::F64, device);
        check_unary(&INVERSE_AND_HYPERBOLIC, DType::F64, device);
        check_binary(&[POW, LOGADDEXP], DType::F64, device);
        check_binary(&NEED_A_LIBRARY, DType::F64, device);
    }
    Ok(())
}

fn sixteen_bit_floats(device: &Device) -> Result<()> {
    for dtype in [DType::F16, DType::BF16] {
        check_unary(&TRANSCENDENTAL[12..], dtype, device);
        check_binary(&OPERATORS[2..3], dtype, device);
        let quotients = Pair::list([1000.0, 0.0], dtype, device).tensor / 1e5;
        assert_close(
            "a scalar past f16's range",
            &quotients,
            &Pair::list([0.01, 0.0], DType::F64, &Device::cpu()).values,
        );
        // Each step rounds as if it were stored, so fusing changes nothing.
        let large = Pair::list([4096.0], dtype, device).tensor;
        assert_exact(
            "rounding",
            &(&large + 1.0 - &large),
            &Pair::list([0.0], dtype, device).values,
        );
    }
    Ok(())
}
