//! Complex numbers, against `num_complex`.

use std::f64::consts::{FRAC_PI_2, PI};

use anygpu::{
    Complex32, Complex64, DType, Device, Kernel, Parameters, Result, Tensor, TensorFile,
    ndarray::{Array1, Axis, Ix2, Zip, concatenate, s},
    optim::Adam,
    value_and_grad,
};
use fastrand::Rng;

use crate::{
    complex_reference::{
        Numbers, assert_near, assert_same, complex_dtypes, download, random, rounded, upload,
    },
    isolated,
    reference::{assert_refused, assert_within, vector},
};

crate::cases! {
    Driver, Split: arithmetic, moving_and_writing;
    Kernel: extreme_magnitudes, sums_and_products;
    Host: elementary_functions, branch_cuts, a_chain_is_one_launch, order, parts_and_printing, refusals, in_kernels, training,
        whole_powers, checkpoints;
    Sweep: inverse_functions;
}

fn c(re: f64, im: f64) -> Complex64 {
    Complex64::new(re, im)
}

fn list(values: &[Complex64]) -> Numbers {
    Array1::from(values.to_vec()).into_dyn()
}

fn arithmetic(device: &Device) -> Result<()> {
    let rng = &mut Rng::with_seed(1);
    for dtype in complex_dtypes(device) {
        let (a, b) = (random(rng, &[37, 21], dtype), random(rng, &[21], dtype));
        let (x, y) = (upload(&a, dtype, device), upload(&b, dtype, device));
        let found = (&x * &y - x.conj()) / &y + Complex32::new(0.5, -1.0) * -&x;
        let expected = (&a * &b - a.mapv(|z| z.conj())) / &b - &a * c(0.5, -1.0);
        assert_near("arithmetic", &found, &expected, |z| z.norm() + 8.0);
        assert_near("abs", &x.abs(), &a.mapv(|z| z.norm().into()), Complex64::norm);
    }
    Ok(())
}

/// Every device can do this, with or without arithmetic in f64.
fn moving_and_writing(device: &Device) -> Result<()> {
    for dtype in [DType::C64, DType::C128] {
        let mut a = random(&mut Rng::with_seed(2), &[19, 23], dtype);
        let mut x = upload(&a, dtype, device);
        assert_same("moved", &x.t().to(&Device::cpu())?.to(device)?, &a.t().to_owned());
        assert_same(
            "a part",
            &x.slice(1, 3..)?.imag(),
            &a.slice(s![.., 3..]).mapv(|z| z.im.into()).into_dyn(),
        );
        let joined = concatenate![Axis(1), a, a.select(Axis(1), &[22, 0])];
        assert_same(
            "joined",
            &Tensor::concatenate(&[&x, &x.take(&vector(&[-1, 0], device), 1)?], 1)?,
            &joined,
        );
        let exchanged = Tensor::complex(&x.imag().t(), x.real().t())?.flatten()?;
        assert_same(
            "from parts",
            &exchanged,
            &Array1::from_iter(a.t().iter().map(|z| c(z.im, z.re))).into_dyn(),
        );

        let (before, old) = (x.clone(), a.clone());
        x.assign(&[2, 1], &x.slice(0, ..3)?.slice(1, 5..9)?)?;
        a.slice_mut(s![2..5, 1..5]).assign(&old.slice(s![..3, 5..9]));
        x.put_along_axis(
            &Tensor::full(&[1, 1], 7, device)?,
            &x.full_like(c(0.5, 2.0))?.at(&[0, 0])?,
            0,
        )?;
        a.slice_mut(s![7, ..]).fill(c(0.5, 2.0));
        assert_same("written", &x, &a);
        assert_same("its clone", &before, &old);
    }
    Ok(())
}

fn extreme_magnitudes(device: &Device) -> Result<()> {
    let z = vector(&[Complex32::new(-501.0, -1e20)], device);
    for unit in [&z / z.abs().cast(DType::C64), z.sign()] {
        assert_within(&unit.view_as_real()?, &[-5.01e-18, -1.0], [1e-5, 0.0]);
    }
    let z = vector(&[Complex32::new(3e30, 4e30), Complex32::new(4e-30, -3e-30)], device);
    assert_within(&(&z / z.conj()).view_as_real()?, &[-0.28, 0.96, 0.28, -0.96], [1e-5, 0.0]);
    assert_within(
        &z.sqrt().view_as_real()?,
        &[2e15, 1e15, 2.121_320_3e-15, -7.071_068e-16],
        [1e-5, 0.0],
    );
    let infinite = vector(&[Complex32::new(f32::INFINITY, 1.0)], device);
    assert_same("scaled", &(&infinite * 2), &list(&[c(f64::INFINITY, 2.0)]));
    assert_eq!(
        [infinite.isinf(), infinite.isfinite(), infinite.isnan()]
            .map(|is| is.item::<bool>().unwrap()),
        [true, false, false]
    );
    assert_same(
        "exp",
        &vector(&[Complex32::new(200.0, 0.0)], device).exp(),
        &list(&[c(f64::INFINITY, 0.0)]),
    );
    Ok(())
}

type Function = (&'static str, fn(&Tensor) -> Tensor, fn(Complex64) -> Complex64);

/// Through wgpu, f64 has none of these.
fn check_functions(functions: &[Function], device: &Device) {
    let has_doubles = Tensor::ones(&[], DType::F64, device).unwrap().exp().eval().is_ok();
    for dtype in [DType::C64, DType::C128].into_iter().take(1 + usize::from(has_doubles)) {
        let values = random(&mut Rng::with_seed(3), &[300], dtype);
        let z = upload(&values, dtype, device);
        for (name, ours, reference) in functions {
            assert_near(name, &ours(&z), &values.mapv(reference), Complex64::norm);
        }
    }
}

fn elementary_functions(device: &Device) -> Result<()> {
    let functions: [Function; _] = [
        ("sqrt", Tensor::sqrt, Complex64::sqrt),
        ("exp", Tensor::exp, Complex64::exp),
        ("expm1", Tensor::expm1, |z| z.exp() - 1.0),
        ("log10", Tensor::log10, Complex64::log10),
        ("log1p", Tensor::log1p, |z| (z + 1.0).ln()),
        ("sin", Tensor::sin, Complex64::sin),
        ("cos", Tensor::cos, Complex64::cos),
        ("tan", Tensor::tan, |z| z.sin() / z.cos()),
        ("pow", |z| z.pow(Complex32::new(0.5, -1.5)), |z| z.powc(c(0.5, -1.5))),
        ("angle", Tensor::angle, |z| z.arg().into()),
        ("round", Tensor::round, |z| c(z.re.round_ties_even(), z.im.round_ties_even())),
    ];
    check_functions(&functions, device);
    let tiny = vector(&[Complex32::new(1e-20, -2e-20)], device);
    for near_zero in [tiny.expm1(), tiny.log1p()] {
        assert_within(&near_zero.view_as_real()?, &[1e-20, -2e-20], [1e-5, 0.0]);
    }
    let zero = Tensor::zeros(&[2], DType::C64, device)?;
    assert_same(
        "powers of 0",
        &zero.pow(vector(&[Complex32::ZERO, Complex32::new(0.5, 1.0)], device)),
        &list(&[c(1.0, 0.0), c(0.0, 0.0)]),
    );
    Ok(())
}

fn inverse_functions(device: &Device) -> Result<()> {
    let functions: [Function; _] = [
        ("asin", Tensor::asin, Complex64::asin),
        ("acos", Tensor::acos, Complex64::acos),
        ("atan", Tensor::atan, Complex64::atan),
        ("asinh", Tensor::asinh, Complex64::asinh),
        ("acosh", Tensor::acosh, Complex64::acosh),
        ("atanh", Tensor::atanh, Complex64::atanh),
        ("sinh", Tensor::sinh, Complex64::sinh),
        ("cosh", Tensor::cosh, Complex64::cosh),
        ("tanh", Tensor::tanh, |z| z.sinh() / z.cosh()),
        ("log2", Tensor::log2, Complex64::log2),
        ("reciprocal", Tensor::reciprocal, |z| z.inv()),
    ];
    check_functions(&functions, device);
    Ok(())
}

fn branch_cuts(device: &Device) -> Result<()> {
    let both_sides = |re: f64| upload(&list(&[c(re, 0.0), c(re, -0.0)]), DType::C64, device);
    let check = |name, found: Tensor, above: Complex64| {
        assert_near(name, &found, &list(&[above, above.conj()]), Complex64::norm)
    };
    check("sqrt", both_sides(-4.0).sqrt(), c(0.0, 2.0));
    check("log", both_sides(-1.0).log(), c(0.0, PI));
    check("asin", both_sides(2.0).asin(), c(FRAC_PI_2, 2f64.acosh()));
    Ok(())
}

fn sums_and_products(device: &Device) -> Result<()> {
    let (rng, dtype) = (&mut Rng::with_seed(4), DType::C64);
    let a = random(rng, &[7, 33], dtype);
    let x = upload(&a, dtype, device);
    assert_near("mean", &x.mean(&[1])?, &(a.sum_axis(Axis(1)) / c(33.0, 0.0)), |_| 2.0);
    assert_near("prod", &x.prod(&[0])?, &a.product_axis(Axis(0)), Complex64::norm);
    let mut sums = a.clone();
    sums.accumulate_axis_inplace(Axis(1), |&before, own| *own += before);
    assert_near("cumsum", &x.cumsum(1)?, &sums, |_| 66.0);
    let squares = |a: &Numbers| a.mapv(|z| Complex64::from(z.norm_sqr())).sum_axis(Axis(0));
    assert_near("vecdot", &x.vecdot(&x, 0)?, &squares(&a), Complex64::norm);
    assert_near("norm", &x.norm(&[0])?, &squares(&a).mapv(Complex64::sqrt), Complex64::norm);
    let deviations = &a - a.sum_axis(Axis(0)) / c(7.0, 0.0);
    assert_near("var", &x.var(&[0], 1)?, &(squares(&deviations) / c(6.0, 0.0)), Complex64::norm);
    assert_eq!(x.var(&[0], 1)?.dtype(), DType::F32);

    // A wide left operand and a tall one are multiplied in different ways.
    let b = random(rng, &[33, 7], dtype);
    let y = upload(&b, dtype, device);
    let [a, b] = [a, b].map(|matrix| matrix.into_dimensionality::<Ix2>().unwrap());
    assert_near("wide", &x.matmul(&y)?, &a.dot(&b).into_dyn(), |_| 100.0);
    assert_near("tall", &y.matmul(&x)?, &b.dot(&a).into_dyn(), |_| 20.0);
    assert_near(
        "a vector",
        &x.at(&[0])?.matmul(&x.adjoint())?,
        &a.row(0).dot(&a.t().mapv(|z| z.conj())).into_dyn(),
        |_| 100.0,
    );
    Ok(())
}

fn a_chain_is_one_launch(device: &Device) -> Result<()> {
    let device = &isolated(device);
    let [a, b] = [1, 2].map(|seed| {
        upload(&random(&mut Rng::with_seed(seed), &[5000], DType::C64), DType::C64, device)
    });
    let before = device.stats();
    ((&a * &b + &a).conj() * &b * 0.5).eval()?;
    let after = device.stats();
    assert_eq!(
        [after.launches - before.launches, after.bytes_moved - before.bytes_moved],
        [1, 3 * 8 * 5000]
    );
    Ok(())
}

fn order(device: &Device) -> Result<()> {
    let z =
        upload(&list(&[c(1.0, 2.0), c(-3.0, 5.0), c(1.0, -1.0), c(1.0, 2.0)]), DType::C64, device);
    assert_same("unique", &z.unique()?, &list(&[c(-3.0, 5.0), c(1.0, -1.0), c(1.0, 2.0)]));
    assert_eq!(z.isin(&z.slice(0, 1..3)?)?.to_vec::<bool>()?, [false, true, true, false]);
    assert_eq!(z.equal(c(1.0, 2.0)).to_vec::<bool>()?, [true, false, false, true]);
    Ok(())
}

fn parts_and_printing(device: &Device) -> Result<()> {
    let x = vector(&[1f32, -2.5, 0.0, 4.0, 5.0], device);
    assert_eq!(x.slice(0, ..4)?.reshape(&[2, 2])?.view_as_complex()?.to_string(), "[1-2.5i, 0+4i]");
    let shifted = x.slice(0, 1..)?.reshape(&[2, 2])?.view_as_complex()?;
    assert_eq!(format!("{shifted:.1}"), "[-2.5+0.0i, 4.0+5.0i]");
    assert_eq!(
        shifted.view(DType::F32)?.view(DType::C64)?.into_vec::<Complex32>()?,
        shifted.to_vec_async()?.wait()?
    );
    assert_eq!(shifted.cast(DType::I32).to_vec::<i32>()?, [-2, 4]);
    assert_eq!(
        (x.cast(DType::C64) * Complex32::I).cast(DType::Bool).to_vec::<bool>()?,
        [true, true, false, true, true]
    );
    Ok(())
}

fn refusals(device: &Device) -> Result<()> {
    let z = Tensor::ones(&[2, 2], DType::C64, device)?;
    let refused = [
        z.try_less(0),
        z.try_relu(),
        z.try_erf(),
        z.try_sigmoid(),
        z.try_remainder(2),
        z.max(&[0]),
        z.argmax(&[0]),
        z.softmax(0),
        z.median(&[0]),
    ];
    for outcome in refused {
        assert_refused(outcome, &["c64", "real()"]);
    }
    assert_refused(z.try_add(z.real()), &["c64", "f32", "cast"]);
    assert_refused(z.real().try_mul(Complex32::I), &["0+1i", "f32", "cast"]);
    assert_refused(Tensor::complex(&z.cast(DType::F16), 0), &["f16", "cast"]);
    assert_refused(z.real().slice(1, ..1)?.view_as_complex(), &["last axis"]);
    assert_refused(value_and_grad(&z, |z| z.sum_all()), &["only one float"]);
    Ok(())
}

fn in_kernels(device: &Device) -> Result<()> {
    let kernel = Kernel::new(
        "@group(0) @binding(0) var<storage, read> given: array<vec2<f32>>;
        @group(0) @binding(1) var<storage, read_write> sums: array<vec2<f32>>;
        @compute @workgroup_size(2) fn main(@builtin(global_invocation_id) id: vec3<u32>) { sums[id.x] += given[id.x].yx; }",
    )?;
    let given = upload(&list(&[c(9.0, 9.0), c(1.0, 2.0), c(3.0, 4.0)]), DType::C64, device)
        .slice(0, 1..)?;
    let mut sums = &given * 10;
    kernel.launch().read("given", &given).write("sums", &mut sums).elements(2)?;
    assert_same("sums", &sums, &list(&[c(12.0, 21.0), c(34.0, 43.0)]));
    Ok(())
}

/// The gradient of `|z - w|^2` is `2 (z - w)`, and Adam's first step moves each part by the rate.
fn training(device: &Device) -> Result<()> {
    let start = rounded(&list(&[c(1.0, -2.0), c(-0.5, 3.0)]), DType::C64);
    let mut z = upload(&start, DType::C64, device);
    let (_, gradient) = value_and_grad(&z, |z| (z - Complex32::I).abs().square().sum_all())?;
    assert_near(
        "the gradient",
        &gradient,
        &((&start - Complex64::I) * c(2.0, 0.0)),
        Complex64::norm,
    );
    Adam::new(0.25).step(&mut z, &gradient)?;
    let moved = Zip::from(&start)
        .and(&download(&gradient)?)
        .map_collect(|z, g| z - c(g.re.signum(), g.im.signum()) * 0.25);
    assert_near("the step", &z, &moved, Complex64::norm);
    Ok(())
}

fn whole_powers(device: &Device) -> Result<()> {
    let z = vector(&[Complex32::new(1., 1.), Complex32::new(0., 2.)], device);
    assert_eq!(
        z.pow(5).to_vec::<Complex32>()?,
        [Complex32::new(-4., -4.), Complex32::new(0., 32.)]
    );
    assert_eq!(z.pow(0.0).to_vec::<Complex32>()?, [Complex32::ONE; 2]);
    assert_near("-4", &z.pow(-4), &list(&[c(-0.25, 0.), c(0.0625, 0.)]), Complex64::norm);
    let loss = |z: &Tensor| (z.pow(1) + z.pow(z.ones_like().detach())).real().sum_all();
    assert_eq!(
        value_and_grad(&z.zeros_like(), loss)?.1.to_vec::<Complex32>()?,
        [Complex32::new(2., 0.); 2]
    );
    Ok(())
}

fn checkpoints(device: &Device) -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("checkpoint.safetensors");
    let step = |model: &mut Vec<Tensor>, adam: &mut Adam| {
        let (_, gradients) = value_and_grad(model, |model| model[0].abs().sum_all())?;
        adam.step(model, &gradients)
    };
    let (mut model, mut adam) =
        (vec![vector(&[Complex32::new(1., -2.); 3], device)], Adam::new(0.1));
    step(&mut model, &mut adam)?;
    adam.save_checkpoint(&path, &model)?;
    let (mut restored, mut other) = (vec![model[0].zeros_like()], Adam::new(0.1));
    other.load_checkpoint(&path, &mut restored)?;
    let weight = TensorFile::open(&path)?.load_weight("0", &[3], DType::C64, device)?;
    assert_eq!(weight.to_vec::<Complex32>()?, model[0].to_vec::<Complex32>()?);
    step(&mut model, &mut adam)?;
    step(&mut restored, &mut other)?;
    assert_eq!(restored[0].to_vec::<Complex32>()?, model[0].to_vec::<Complex32>()?);
    assert_eq!(model.to_device(&Device::cpu())?.to_dtype(DType::F64)?[0].dtype(), DType::C128);
    Ok(())
}
