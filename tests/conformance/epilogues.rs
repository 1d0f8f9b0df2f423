//! Elementwise work that runs in the kernel of the product or the convolution before it.

use anygpu::{
    DType, Device, Result, Tensor, WindowOptions,
    ndarray::{ArrayD, Ix2, indices},
    nn::BatchNorm,
};
use fastrand::Rng;

use crate::{
    fusion::launches,
    isolated,
    reference::{Pair, assert_exact, assert_scaled, download, dtypes},
};

crate::cases! {
    Driver, Split: after_a_product, after_a_convolution;
    Host: a_layer_is_one_launch, a_convolution_block_is_one_launch, a_product_is_computed_once,
        views_of_a_pending_product, a_product_is_never_left_out, a_bias_is_added_before_rounding;
    Sweep: every_form_of_product, every_form_of_convolution;
}

/// Small whole numbers, whose sums every dtype holds, so that results are exact.
fn whole(rng: &mut Rng, shape: &[usize], dtype: DType, device: &Device) -> Pair {
    Pair::new(ArrayD::from_shape_simple_fn(shape, || rng.i32(-1..2).into()), dtype, device)
}

fn product_of(a: &Pair, b: &Pair) -> ArrayD<f64> {
    let [a, b] = [a, b].map(|x| x.values.view().into_dimensionality::<Ix2>().unwrap());
    a.dot(&b).into_dyn()
}

/// Goes on from a pending product with inputs of every kind, and checks the product too, which is held meanwhile.
fn check_epilogue(product: Pair, scale_shape: &[usize], rng: &mut Rng) {
    let (dtype, device, shape) =
        (product.tensor.dtype(), product.tensor.device(), product.tensor.shape());
    let (scale, residual) =
        (whole(rng, scale_shape, dtype, device), whole(rng, shape, dtype, device));
    let result = ((&product.tensor * &scale.tensor + 1).relu() - &residual.tensor).cast(DType::I32);
    let expected = (&product.values * &scale.values + 1.0).mapv(|x| x.max(0.0)) - &residual.values;
    assert_exact(&format!("the epilogue of {shape:?} {dtype}"), &result, &expected);
    assert_exact(&format!("the product of {shape:?} {dtype}"), &product.tensor, &product.values);
}

fn check_product([m, k, n]: [usize; 3], dtype: DType, device: &Device) -> Result<()> {
    let rng = &mut Rng::with_seed(k as u64);
    let [x, weight, bias] =
        [&[m, k][..], &[n, k], &[n]].map(|shape| whole(rng, shape, dtype, device));
    let values = product_of(&x, &weight.permute(&[1, 0])) + &bias.values;
    let tensor = x.tensor.linear(&weight.tensor, Some(&bias.tensor))?;
    check_epilogue(Pair { tensor, values }, &[m, 1], rng);
    Ok(())
}

fn after_a_product(device: &Device) -> Result<()> {
    check_product([19, 24, 21], DType::F16, device)?;
    check_product([2, 40, 36], DType::F32, device)
}

fn every_form_of_product(device: &Device) -> Result<()> {
    let sizes = [
        [1, 64, 300],
        [300, 64, 1],
        [70, 40, 3],
        [70, 48, 600],
        [1700, 9, 20],
        [2, 70_000, 3],
        [12, 9000, 12],
    ];
    for dtype in dtypes(device).into_iter().filter(|dtype| dtype.is_float()) {
        // Long sums are past the whole numbers that 16 bits hold.
        for size in sizes.into_iter().filter(|size| dtype.size() > 2 || size[1] < 100) {
            check_product(size, dtype, device)?;
        }
    }
    let rng = &mut Rng::with_seed(1);
    let [a, b] = [[3, 2, 10, 7], [3, 1, 7, 12]].map(|shape| whole(rng, &shape, DType::F32, device));
    let values = ArrayD::from_shape_fn(&[3, 2, 10, 12][..], |at| {
        (0..7).map(|k| a.values[[at[0], at[1], at[2], k]] * b.values[[at[0], 0, k, at[3]]]).sum()
    });
    for scale_shape in [&[2, 1, 12][..], &[10, 12], &[3, 1, 1, 1]] {
        check_epilogue(
            Pair { tensor: a.tensor.matmul(&b.tensor)?, values: values.clone() },
            scale_shape,
            rng,
        );
    }
    Ok(())
}

/// With 3x3 windows and a padding of 1.
fn convolution_of(x: &Pair, weight: &Pair, groups: usize) -> Result<Pair> {
    let (&[batch, _, height, width], &[outputs, inputs, ..]) =
        (x.values.shape(), weight.values.shape())
    else {
        unreachable!("they have four axes")
    };
    let values = ArrayD::from_shape_fn(&[batch, outputs, height, width][..], |at| {
        let term = |(channel, dy, dx): (usize, usize, usize)| {
            let [row, column] = [(at[2] + dy).wrapping_sub(1), (at[3] + dx).wrapping_sub(1)];
            let value =
                x.values.get([at[0], at[1] / (outputs / groups) * inputs + channel, row, column]);
            value.unwrap_or(&0.0) * weight.values[[at[1], channel, dy, dx]]
        };
        indices((inputs, 3, 3)).into_iter().map(term).sum()
    });
    let options = WindowOptions::default().padding(&[1]).groups(groups);
    Ok(Pair { tensor: x.tensor.conv(&weight.tensor, &options)?, values })
}

/// The channels are those of one group.
fn check_convolution(
    [side, groups, inputs, outputs]: [usize; 4],
    dtype: DType,
    device: &Device,
) -> Result<()> {
    let rng = &mut Rng::with_seed(side as u64);
    let x = whole(rng, &[2, side, side + 1, groups * inputs], dtype, device).permute(&[0, 3, 1, 2]);
    let weight = whole(rng, &[groups * outputs, inputs, 3, 3], dtype, device);
    check_epilogue(convolution_of(&x, &weight, groups)?, &[groups * outputs, 1, 1], rng);
    Ok(())
}

fn after_a_convolution(device: &Device) -> Result<()> {
    check_convolution([5, 1, 8, 12], DType::F32, device)
}

fn every_form_of_convolution(device: &Device) -> Result<()> {
    for dtype in [DType::F32, DType::F16] {
        for size in [[6, 3, 4, 5], [6, 20, 1, 1], [7, 1, 1, 9], [30, 1, 3, 4], [3, 1, 96, 300]] {
            check_convolution(size, dtype, device)?;
        }
    }
    Ok(())
}

/// Counts of launches are for our own kernels.
fn without_library(device: &Device) -> Device {
    anygpu::internals::without_vendor_library(device).unwrap()
}

fn a_layer_is_one_launch(device: &Device) -> Result<()> {
    let (device, rng) = (&without_library(device), &mut Rng::with_seed(2));
    for (rows, dtype) in [(1, DType::F32), (20, DType::F16)] {
        let [x, weight, bias, residual] = [&[2, rows, 48][..], &[40, 48], &[40], &[2, rows, 40]]
            .map(|shape| Pair::random(rng, shape, dtype, device).tensor);
        let mut fused = residual.clone();
        let layer =
            || (x.linear(&weight, Some(&bias))?.gelu() + &residual).eval().map(|y| fused = y);
        assert_eq!(launches(device, layer), 1);
        let stepwise = x.linear(&weight, Some(&bias))?.eval()?.gelu().eval()? + &residual;
        let expected = download(&stepwise)?;
        assert_scaled("fused", &fused, &expected, &(expected.abs() + 2.0));
    }
    Ok(())
}

fn a_convolution_block_is_one_launch(device: &Device) -> Result<()> {
    let (device, rng) = (&isolated(device), &mut Rng::with_seed(3));
    let [x, weight] =
        [[2, 8, 6, 7], [8, 8, 3, 3]].map(|shape| whole(rng, &shape, DType::F32, device));
    let [gain, bias, mean, root] = [0; 4].map(|_| Pair::random(rng, &[8], DType::F32, device));
    let mut norm = BatchNorm::new(8, device)?;
    (norm.weight, norm.bias) = (gain.tensor.clone(), bias.tensor.clone());
    *norm.running_mean = mean.tensor.clone();
    *norm.running_var = (&root.tensor * &root.tensor + 1).eval()?;

    let convolved = convolution_of(&x, &weight, 1)?.values;
    let [gain, bias, mean, root] =
        [gain, bias, mean, root].map(|vector| vector.reshape(&[8, 1, 1]).values);
    let scale = gain / (&root * &root + 1.0 + 1e-5).sqrt();
    let expected = ((convolved - mean) * scale + bias + &x.values).mapv(|x| x.max(0.0));
    for residual_is_first in [false, true] {
        let mut result = x.tensor.clone();
        let block = || {
            let y = norm.forward(
                &x.tensor.conv(&weight.tensor, &WindowOptions::default().padding(&[1]))?,
            )?;
            let sum = if residual_is_first { &x.tensor + y } else { y + &x.tensor };
            sum.relu().eval().map(|y| result = y)
        };
        assert_eq!(launches(device, block), 1);
        assert_scaled("the block", &result, &expected, &(expected.abs() + 4.0));
    }
    Ok(())
}

fn a_product_is_computed_once(device: &Device) -> Result<()> {
    let (device, rng) = (&without_library(device), &mut Rng::with_seed(4));
    let x = whole(rng, &[16, 16], DType::F32, device);
    let square = product_of(&x, &x);
    let programs: [fn(Tensor) -> Result<Tensor>; 5] = [
        |y| Ok(y.relu() + y.minimum(0)),
        |y| Ok(y.relu().eval()? + y.minimum(0).eval()?),
        |y| {
            let parts = [y.relu(), y.minimum(0)];
            drop(y);
            Ok(parts[0].eval()? + parts[1].eval()?)
        },
        |y| {
            let shifted = y + 1;
            (&shifted * 2).eval().map(|_| shifted - 1)
        },
        |y| Ok(y.abs().sum_all()?.minimum(0) + y),
    ];
    for (number, program) in programs.into_iter().enumerate() {
        let (result, profile) = device.profile(|| program(x.tensor.matmul(&x.tensor)?)?.eval())?;
        let products = profile.launches.iter().filter(|launch| launch.kernel.starts_with("matmul"));
        assert_eq!(products.count(), 1, "program {number}");
        assert_exact("the result", &result, &square);
    }

    // One that nothing holds is not stored.
    let pending = x.tensor.matmul(&x.tensor)?.relu();
    let before = device.stats().bytes_moved;
    pending.eval()?;
    assert_eq!(device.stats().bytes_moved - before, 3 * 1024);
    Ok(())
}

fn views_of_a_pending_product(device: &Device) -> Result<()> {
    let rng = &mut Rng::with_seed(5);
    let [x, bias] = [&[12, 12][..], &[12]].map(|shape| whole(rng, shape, DType::F32, device));
    let values = product_of(&x, &x.permute(&[1, 0])) + &bias.values;
    let product = || Pair {
        tensor: x.tensor.linear(&x.tensor, Some(&bias.tensor)).unwrap(),
        values: values.clone(),
    };
    let views: [fn(Pair) -> Pair; 6] = [
        |y| y.reshape(&[12, 3, 4]),
        |y| y.reshape(&[144]),
        |y| y.reshape(&[9, 16]),
        |y| y.permute(&[1, 0]),
        |y| y.slice(1, 2..7),
        |y| y.broadcast(&[2, 12, 12]),
    ];
    for view in views {
        let y = view(product());
        let last = whole(rng, &y.values.shape()[y.values.ndim() - 1..], DType::F32, device);
        assert_exact("a view", &(y.tensor * last.tensor), &(y.values * last.values));
    }
    Ok(())
}

fn a_product_is_never_left_out(device: &Device) -> Result<()> {
    let device = &isolated(device);
    let x = Tensor::from_vec(vec![1f32; 256], &[16, 16], device)?;
    let held = x.matmul(&x)?;
    assert_eq!(launches(device, || device.sync()), 1);
    assert_eq!(launches(device, || held.eval()), 0);
    assert_eq!(launches(device, || x.matmul(&x)), 1, "one that is dropped");
    assert_eq!(
        launches(device, || x.matmul(&x)?.relu().eval()),
        1 + u64::from(anygpu::internals::has_vendor_library(device))
    );
    Ok(())
}

fn a_bias_is_added_before_rounding(device: &Device) -> Result<()> {
    // The sums are 2049, which is no f16.
    for rows in [1, 3, 40] {
        let x = Tensor::from_vec([2048f32, 1.0].repeat(rows), &[rows, 2], device)?.cast(DType::F16);
        let weight = Tensor::ones(&[20, 2], DType::F16, device)?;
        let bias = Tensor::full(&[20], -2048f32, device)?.cast(DType::F16);
        assert_exact("linear", &x.linear(&weight, Some(&bias))?, &ArrayD::ones(&[rows, 20][..]));
    }
    Ok(())
}
