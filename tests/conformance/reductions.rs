//! Sums, extremes, their positions, and the normalisations built on them.

use anygpu::{
    DType, Device, Result, Tensor,
    ndarray::{ArrayD, Axis},
};
use fastrand::Rng;

use crate::{
    elementwise::maximum,
    reference::{Pair, assert_close, assert_exact, assert_refused, assert_scaled, dtypes},
};

crate::cases! {
    Driver, Split: long_axes;
    Driver: positions, nan_and_infinity;
    Kernel, Split: any_axes;
    Kernel: few_results, sixteen_bit_means, strided_inputs;
    Host: finishing_costs_no_launch, empty_axes, integers_add_up_in_i64;
    Sweep: normalisations, positions_in_every_dtype, every_dtype;
    Sweep, Large: sums_are_trees;
}

/// Applies `reduce` to the terms of each result, in row-major order.
fn reference(x: &ArrayD<f64>, axes: &[usize], reduce: impl Fn(&[f64]) -> f64) -> ArrayD<f64> {
    let kept: Vec<_> = (0..x.ndim()).filter(|axis| !axes.contains(axis)).collect();
    let values: Vec<_> = x.view().permuted_axes([&kept, axes].concat()).iter().copied().collect();
    let results =
        values.chunks(axes.iter().map(|&axis| x.shape()[axis]).product()).map(reduce).collect();
    ArrayD::from_shape_vec(kept.iter().map(|&axis| x.shape()[axis]).collect::<Vec<_>>(), results)
        .unwrap()
}

fn signed(axes: &[usize]) -> Vec<isize> {
    axes.iter().map(|&axis| axis as isize).collect()
}

fn check_sum(x: &Pair, axes: &[usize]) -> Result<()> {
    let sum = |values: &ArrayD<f64>| reference(values, axes, |terms| terms.iter().sum());
    let expected = sum(&x.values);
    assert_scaled(
        &format!("sum over {axes:?}"),
        &x.tensor.sum(&signed(axes))?,
        &expected,
        &sum(&x.values.abs()),
    );
    Ok(())
}

fn greatest(terms: &[f64]) -> f64 {
    terms.iter().copied().reduce(maximum).unwrap()
}

fn check_extremes(x: &Pair, axes: &[usize]) -> Result<()> {
    assert_exact("max", &x.tensor.max(&signed(axes))?, &reference(&x.values, axes, greatest));
    assert_exact("min", &x.tensor.min(&signed(axes))?, &-reference(&-&x.values, axes, greatest));
    Ok(())
}

fn any_axes(device: &Device) -> Result<()> {
    let x = Pair::random(&mut Rng::with_seed(1), &[7, 9, 13], DType::F32, device);
    for axes in [&[][..], &[0], &[1], &[2], &[0, 1], &[0, 2], &[1, 2], &[0, 1, 2]] {
        check_sum(&x, axes)?;
    }
    assert_eq!(x.tensor.sum_keepdims(&[-1, 0])?.shape(), [1, 9, 1]);
    assert_close("mean", &x.tensor.mean(&[-2])?, &x.values.mean_axis(Axis(1)).unwrap());
    Ok(())
}

fn long_axes(device: &Device) -> Result<()> {
    let mut rng = Rng::with_seed(2);
    for (shape, axis) in [([3, 9001], 1), ([2100, 3], 0), ([3, 2100], 0)] {
        let x = Pair::random(&mut rng, &shape, DType::F32, device);
        check_sum(&x, &[axis])?;
        assert_exact(
            "max",
            &x.tensor.max(&[axis as isize])?,
            &reference(&x.values, &[axis], greatest),
        );
    }
    Ok(())
}

/// Too few to fill a device, so workgroups share each.
fn few_results(device: &Device) -> Result<()> {
    let mut rng = Rng::with_seed(9);
    for (shape, axis) in [([2, 300_001], 1), ([60_000, 8], 0), ([20_000, 3], 0)] {
        let x = Pair::random(&mut rng, &shape, DType::F32, device);
        check_sum(&x, &[axis])?;
        let found = x.tensor.argmax(&[axis as isize])?;
        assert_exact("argmax", &found, &reference(&x.values, &[axis], first_greatest));
    }
    Ok(())
}

fn sixteen_bit_means(device: &Device) -> Result<()> {
    let x = Pair::random(&mut Rng::with_seed(10), &[24, 200], DType::F16, device);
    for axes in [&[0][..], &[1], &[0, 1]] {
        let mean = |values: &ArrayD<f64>| {
            reference(values, axes, |terms| terms.iter().sum::<f64>() / terms.len() as f64)
        };
        assert_scaled(
            "mean",
            &x.tensor.mean(&signed(axes))?,
            &mean(&x.values),
            &mean(&x.values.abs()),
        );
    }
    // The sum is past f16's range, and the mean is not.
    let large = Tensor::ones(&[100], DType::F16, device)? * 60_000;
    assert_eq!(large.mean_all()?.item::<anygpu::f16>()?.to_f32(), 60_000.0);
    Ok(())
}

fn first_greatest(terms: &[f64]) -> f64 {
    let greatest = greatest(terms);
    terms.iter().position(|&term| term.is_nan() || term == greatest).unwrap() as f64
}

fn positions_in_every_dtype(device: &Device) -> Result<()> {
    for dtype in dtypes(device) {
        let values = [1.0, 4e9, -0.0, -4e9, 0.0, 4e9, -4e9, 0.0];
        let x = Pair::list(values.into_iter().chain([0.0, -0.0].repeat(4)), dtype, device)
            .reshape(&[2, 8]);
        assert_exact(
            "argmax",
            &x.tensor.argmax(&[1])?,
            &reference(&x.values, &[1], first_greatest),
        );
        assert_exact(
            "argmin",
            &x.tensor.argmin(&[1])?,
            &reference(&-&x.values, &[1], first_greatest),
        );
    }
    Ok(())
}

fn finishing_costs_no_launch(device: &Device) -> Result<()> {
    let device = &crate::isolated(device);
    let x = Pair::random(&mut Rng::with_seed(11), &[24, 200], DType::F16, device).tensor;
    for result in [x.mean(&[1])?, x.sum(&[0])?, (-&x).argmax(&[1])?] {
        result.eval()?;
    }
    assert_eq!(device.stats().launches, 3);
    Ok(())
}

fn strided_inputs(device: &Device) -> Result<()> {
    let mut rng = Rng::with_seed(3);
    for _ in 0..12 {
        let shape: Vec<_> = (0..rng.usize(1..5)).map(|_| rng.usize(1..8)).collect();
        let axes: Vec<_> = (0..shape.len()).filter(|_| rng.bool()).collect();
        check_sum(&Pair::strided(&mut rng, &shape, DType::F32, device), &axes)?;
    }
    check_sum(&Pair::random(&mut rng, &[5, 1], DType::F32, device).broadcast(&[3, 5, 6]), &[0, 2])
}

fn every_dtype(device: &Device) -> Result<()> {
    for dtype in dtypes(device) {
        let x = Pair::random(&mut Rng::with_seed(4), &[5, 101], dtype, device);
        check_extremes(&x.slice(1, 1..4), &[1])?;
        check_sum(&x, &[1])?;
    }
    Ok(())
}

fn integers_add_up_in_i64(device: &Device) -> Result<()> {
    let bright = Tensor::from_vec(vec![200u8; 256], &[256], device)?;
    assert_eq!(bright.sum_all()?.item::<i64>()?, 51_200);
    assert_eq!(bright.cumsum(0)?.at(&[-1])?.item::<i64>()?, 51_200);
    assert_eq!(bright.greater(0).sum_all()?.item::<i64>()?, 256);
    assert_eq!(bright.slice(0, ..0)?.sum_all()?.item::<i64>()?, 0);
    assert_eq!(
        Tensor::from_vec(vec![i32::MIN, 3], &[2], device)?.prod_all()?.item::<i64>()?,
        -3 << 31
    );
    Ok(())
}

fn with_specials(device: &Device) -> Pair {
    let (nan, infinity) = (f64::NAN, f64::INFINITY);
    Pair::list(
        [
            1., 5., 5., -2., -2., 0., nan, 9., nan, 1., -infinity, -infinity, -infinity, -infinity,
            -infinity, infinity, 1., 2., infinity, 3.,
        ],
        DType::F32,
        device,
    )
    .reshape(&[4, 5])
}

fn positions(device: &Device) -> Result<()> {
    let ties = Pair::random(&mut Rng::with_seed(5), &[4, 300, 3], DType::I32, device);
    for (x, axes) in [(with_specials(device), &[1][..]), (ties.clone(), &[1]), (ties, &[0, 2])] {
        let found = x.tensor.argmax(&signed(axes))?;
        assert_eq!(found.dtype(), DType::I64);
        assert_exact("argmax", &found, &reference(&x.values, axes, first_greatest));
    }
    assert_eq!(with_specials(device).tensor.argmin(&[1])?.to_vec::<i64>()?, [3, 1, 0, 1]);
    Ok(())
}

fn nan_and_infinity(device: &Device) -> Result<()> {
    check_extremes(&with_specials(device), &[1])?;
    check_sum(&with_specials(device), &[1])
}

fn empty_axes(device: &Device) -> Result<()> {
    let empty = Tensor::zeros(&[2, 0], DType::F32, device)?;
    assert_eq!(empty.sum_all()?.item::<f32>()?, 0.0);
    assert_eq!(empty.sum(&[1])?.to_vec::<f32>()?, [0.0; 2]);
    assert!(empty.mean_all()?.item::<f32>()?.is_nan());
    assert_eq!((empty.max(&[0])?.shape(), empty.softmax(1)?.shape()), (&[0][..], &[2, 0][..]));
    assert_refused(empty.max(&[1]), &["max", "[2, 0]"]);
    assert_refused(empty.argmin_all(), &["argmin", "[2, 0]"]);
    Ok(())
}

fn normalisations(device: &Device) -> Result<()> {
    let plain = Pair::random(&mut Rng::with_seed(6), &[5, 37], DType::F32, device).values;
    let mut outlier = Pair::random(&mut Rng::with_seed(7), &[1, 4096], DType::F32, device).values;
    outlier[[0, 0]] = 1e4;
    let mut masked = &plain * 40.0;
    masked[[0, 3]] = f64::NEG_INFINITY;
    let many = Pair::random(&mut Rng::with_seed(8), &[700, 131], DType::F32, device).values;
    let mut spoilt = plain.clone();
    spoilt[[0, 0]] = f64::NAN;
    spoilt[[1, 36]] = f64::NAN;
    spoilt[[2, 9]] = f64::INFINITY;
    spoilt.index_axis_mut(Axis(0), 3).fill(f64::NEG_INFINITY);
    for (values, dtype, axis) in [
        (many.clone(), DType::F32, 1),
        (many, DType::BF16, 1),
        (spoilt, DType::F32, 1),
        (&plain + 10_000.0, DType::F32, 1),
        (masked, DType::F32, 1),
        (outlier, DType::F32, 1),
        (plain.clone(), DType::F32, 0),
        (plain, DType::F16, 1),
    ] {
        let x = Pair::new(values, dtype, device);
        let along = |values: &ArrayD<f64>, reduce: fn(&[f64]) -> f64| {
            reference(values, &[axis], reduce).insert_axis(Axis(axis))
        };
        let shifted = &x.values - along(&x.values, greatest);
        let logarithm = &shifted - along(&shifted.exp(), |terms| terms.iter().sum()).ln();
        assert_close("softmax", &x.tensor.softmax(axis as isize)?, &logarithm.exp());
        assert_close("log_softmax", &x.tensor.log_softmax(axis as isize)?, &logarithm);
        let (pending, flipped) = (-&x.tensor.t(), 1 - axis as isize);
        assert_close("softmax of a chain", &(-pending).softmax(flipped)?.t(), &logarithm.exp());
        assert_close(
            "softmax of a chain",
            &(-(-&x.tensor)).softmax(axis as isize)?,
            &logarithm.exp(),
        );
        let mean = |terms: &[f64]| terms.iter().sum::<f64>() / terms.len() as f64;
        let centred = &x.values - along(&x.values, mean);
        assert_close(
            "layer_norm",
            &x.tensor.layer_norm(axis as isize, 1e-5)?,
            &(&centred / (along(&centred.pow2(), mean) + 1e-5).sqrt()),
        );
    }
    Ok(())
}

fn sums_are_trees(device: &Device) -> Result<()> {
    let ones = Tensor::ones(&[1 << 26], DType::F32, device)?.eval()?;
    assert_eq!(ones.sum_all()?.item::<f32>()?, 67_108_864.0);
    assert_eq!(ones.reshape(&[1 << 25, 2])?.sum(&[0])?.to_vec::<f32>()?, [33_554_432.0; 2]);
    let tenths = (ones * 0.1).mean_all()?.item::<f32>()?;
    assert!((tenths - 0.1).abs() <= 1e-6, "{tenths}");
    Ok(())
}
