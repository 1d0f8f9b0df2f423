//! Softmax and the norms, in every form of their kernels.

use anygpu::{
    DType, Device, Result, Tensor,
    ndarray::{ArrayD, Axis},
};
use fastrand::Rng;

use crate::{
    elementwise::maximum,
    isolated,
    reference::{Pair, assert_close, assert_scaled, has_f64},
};

crate::cases! {
    Driver, Split: short_rows;
    Driver: huge_and_tiny_values, constant_rows;
    Kernel, Split: gain_and_bias;
    Kernel: rows_in_registers, long_rows, other_axes, masked_chunks, no_workgroup_memory, doubles;
}

fn along(values: &ArrayD<f64>, axis: usize, reduce: impl Fn(&[f64]) -> f64) -> ArrayD<f64> {
    values.map_axis(Axis(axis), |row| reduce(&row.to_vec())).insert_axis(Axis(axis))
}

fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

fn root_mean_square(x: &ArrayD<f64>, axis: usize, epsilon: f64) -> ArrayD<f64> {
    x / (along(&x.pow2(), axis, mean) + epsilon).sqrt()
}

fn layer_norm(x: &ArrayD<f64>, axis: usize, epsilon: f64) -> ArrayD<f64> {
    root_mean_square(&(x - along(x, axis, mean)), axis, epsilon)
}

fn log_softmax(x: &ArrayD<f64>, axis: usize) -> ArrayD<f64> {
    let shifted = x - along(x, axis, |row| row.iter().copied().reduce(maximum).unwrap());
    &shifted - along(&shifted.exp(), axis, |row| row.iter().sum()).ln()
}

fn check(x: &Pair, axis: usize) -> Result<()> {
    // Unlike the values themselves, their multiple is not hidden by the absolute tolerance.
    let len = x.values.shape()[axis] as f64;
    let softmax = x.tensor.softmax(axis as isize)?;
    let expected = log_softmax(&x.values, axis).exp();
    assert_close("softmax", &softmax, &expected);
    if x.tensor.dtype() == DType::F32 {
        assert_close("softmax, scaled", &(softmax * len), &(expected * len));
    }
    let norm = x.tensor.layer_norm(axis as isize, 1e-5)?;
    assert_close("layer_norm", &norm, &layer_norm(&x.values, axis, 1e-5));
    Ok(())
}

fn check_shapes(shapes: &[[usize; 2]], dtype: DType, device: &Device) -> Result<()> {
    let mut rng = Rng::with_seed(1);
    shapes.iter().try_for_each(|shape| check(&Pair::random(&mut rng, shape, dtype, device), 1))
}

fn short_rows(device: &Device) -> Result<()> {
    check_shapes(&[[70, 1], [70, 3], [37, 40], [3, 401]], DType::F32, device)
}

fn rows_in_registers(device: &Device) -> Result<()> {
    check_shapes(&[[300, 16], [9, 768], [3, 4096], [2, 4100], [2, 8192]], DType::F32, device)?;
    check_shapes(&[[40, 128], [3, 1000]], DType::F16, device)
}

/// Read twice, and then shared among workgroups.
fn long_rows(device: &Device) -> Result<()> {
    check_shapes(&[[3, 8193], [2, 50_257], [1, 1_200_000]], DType::F32, device)?;
    let rising = Pair::list((0..40_000).map(|at| 1e4 + f64::from(at) / 400.0), DType::F32, device);
    assert_close("log_softmax", &rising.tensor.log_softmax(0)?, &log_softmax(&rising.values, 0));
    assert_close(
        "layer_norm",
        &rising.tensor.layer_norm(0, 0.0)?,
        &layer_norm(&rising.values, 0, 0.0),
    );
    Ok(())
}

fn other_axes(device: &Device) -> Result<()> {
    let mut rng = Rng::with_seed(2);
    check(&Pair::random(&mut rng, &[3, 100, 21], DType::F32, device), 1)?;
    check(&Pair::random(&mut rng, &[1500, 9], DType::F32, device), 0)?;
    check(&Pair::strided(&mut rng, &[5, 6, 70], DType::BF16, device), 2)
}

fn gain_and_bias(device: &Device) -> Result<()> {
    let mut rng = Rng::with_seed(3);
    for (dtype, columns) in [(DType::F32, 37), (DType::F16, 96), (DType::F32, 600)] {
        let [x, gain, bias] = [&[2, 3, columns][..], &[columns], &[columns]]
            .map(|shape| Pair::random(&mut rng, shape, dtype, device));
        let scaled = layer_norm(&x.values, 2, 1e-5) * &gain.values;
        assert_scaled(
            "layer_norm_affine",
            &x.tensor.layer_norm_affine(&gain.tensor, &bias.tensor, 1e-5)?,
            &(&scaled + &bias.values),
            &(scaled.abs() + bias.values.abs()),
        );
        let expected = root_mean_square(&-&x.values, 2, 0.5) * &gain.values;
        assert_close("rms_norm", &(-&x.tensor).rms_norm(&gain.tensor, 0.5)?, &expected);
    }
    Ok(())
}

/// A whole chunk of -inf adds nothing, and one NaN or infinity spoils its row alone.
fn masked_chunks(device: &Device) -> Result<()> {
    for columns in [9000, 40_000] {
        let mut values =
            Pair::random(&mut Rng::with_seed(4), &[5, columns], DType::F32, device).values;
        (0..columns - 7).for_each(|column| values[[0, column]] = f64::NEG_INFINITY);
        values.index_axis_mut(Axis(0), 1).fill(f64::NEG_INFINITY);
        (values[[2, 5000]], values[[3, 8999]]) = (f64::NAN, f64::INFINITY);
        check(&Pair::new(values, DType::F32, device), 1)?;
    }
    Ok(())
}

/// Their squares, or their sums, are out of f32's range.
fn huge_and_tiny_values(device: &Device) -> Result<()> {
    for (scale, epsilon) in [(1e25, 1e-5), (1e38, 1e-5), (1e-25, 0.0), (1e-25, 1e-5)] {
        for len in [4, 400, 40_000] {
            let values = [1.0, -1.0, 3.0, 0.0].into_iter().cycle().take(len).map(|x| x * scale);
            let (x, ones) =
                (Pair::list(values, DType::F32, device), Tensor::ones(&[len], DType::F32, device)?);
            assert_close(
                "layer_norm",
                &x.tensor.layer_norm(0, epsilon)?,
                &layer_norm(&x.values, 0, epsilon),
            );
            assert_close(
                "rms_norm",
                &x.tensor.rms_norm(&ones, epsilon)?,
                &root_mean_square(&x.values, 0, epsilon),
            );
        }
    }
    Ok(())
}

fn constant_rows(device: &Device) -> Result<()> {
    for len in [4, 777] {
        for value in [1e8, -3.3e30, 0.0] {
            let x = Pair::list(vec![value; len], DType::F32, device);
            assert_close(
                "log_softmax",
                &x.tensor.log_softmax(0)?,
                &x.values.mapv(|_| -(len as f64).ln()),
            );
            assert_close("layer_norm", &x.tensor.layer_norm(0, 1e-5)?, &x.values.mapv(|_| 0.0));
        }
    }
    Ok(())
}

fn no_workgroup_memory(device: &Device) -> Result<()> {
    let mut limits = device.info().limits;
    limits.max_workgroup_bytes = 0;
    check_shapes(&[[3, 100], [2, 5000]], DType::F32, &device.with_limits(limits)?)
}

/// These take the definition.
fn doubles(device: &Device) -> Result<()> {
    let device = &isolated(device);
    let x = Pair::list([1.0, -1.0, 3.0, 0.0], DType::F64, device);
    if !has_f64(device) {
        crate::reference::assert_refused(x.tensor.layer_norm(0, 0.0), &["f64"]);
        return Ok(());
    }
    for scale in [1.0, 1e300, 1e-300] {
        assert_close(
            "layer_norm",
            &(&x.tensor * scale).layer_norm(0, 0.0)?,
            &layer_norm(&x.values, 0, 0.0),
        );
    }
    Ok(())
}
