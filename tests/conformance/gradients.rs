//! Gradients at awkward points, with PyTorch's values; and how tapes behave.

use anygpu::{
    DType, Device, Kernel, Result, Tensor, WindowOptions, custom_gradient, custom_gradient_with,
    value_and_grad,
};

use crate::{
    isolated,
    reference::{assert_refused, vector},
};

crate::cases! {
    Host: awkward_points, through_windows, kernels_need_a_gradient, none_goes_missing,
        sixteen_bits_add_up_in_f32, several_results, saved_values_are_released, threads_are_independent;
    Host, Large: a_long_tape;
}

/// Of the sum of the result.
fn gradient(x: &Tensor, function: impl FnOnce(&Tensor) -> Result<Tensor>) -> Result<Tensor> {
    Ok(value_and_grad(x, |x| function(x)?.sum_all())?.1)
}

#[track_caller]
fn assert_near(found: Tensor, expected: &[f32]) {
    let found = found.to_vec::<f32>().unwrap();
    assert!(
        found.len() == expected.len()
            && found.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-6),
        "{found:?}, not {expected:?}"
    );
}

fn awkward_points(device: &Device) -> Result<()> {
    let of = |values: &[f32]| vector(values, device);
    assert_near(gradient(&of(&[0., -2.]), |x| Ok(x.abs()))?, &[0., -1.]);
    assert_near(gradient(&of(&[0., 1.]), |x| Ok(x.relu()))?, &[0., 1.]);
    assert_near(gradient(&of(&[0., 1., 2.]), |x| Ok(x.clamp(0, 1)))?, &[1., 1., 0.]);
    assert_near(gradient(&of(&[0., 2.]), |a| Ok(a.pow(of(&[1., 1.]))))?, &[1., 1.]);
    assert_near(gradient(&of(&[1., 1.]), |b| Ok(of(&[0., 2.]).pow(b)))?, &[0., 2.0 * 2f32.ln()]);
    assert_near(gradient(&of(&[-100., 0., 100.]), |x| Ok(x.sigmoid()))?, &[0., 0.25, 0.]);
    assert_near(gradient(&of(&[3., 1., 3.]), Tensor::max_all)?, &[0.5, 0., 0.5]);
    assert_near(
        gradient(&of(&[5., 6., 7.]), |x| x.take(&vector(&[0, 2, 0], device), 0))?,
        &[2., 0., 1.],
    );
    assert_near(
        gradient(&of(&[0., 0.]), |x| x.binary_cross_entropy_each(&of(&[0., 1.])))?,
        &[0.5, -0.5],
    );
    assert_near(gradient(&of(&[0., 0.]), |x| Ok(x.at(&[0])?.atan2(x.at(&[1])?)))?, &[0., 0.]);
    assert_near(gradient(&of(&[0.]), |y| Ok(y.atan2(1e-30) * 1e-30))?, &[1.]);
    assert_near(gradient(&of(&[0., -1.]), |x| Ok(x.leaky_relu(0.25)))?, &[0.25, 0.25]);
    let label = Tensor::zeros(&[], DType::I64, device)?;
    let (loss, slopes) =
        value_and_grad(&of(&[1000., f32::NEG_INFINITY, 1000.]), |x| x.cross_entropy(&label))?;
    assert_near(loss, &[2f32.ln()]);
    assert_near(slopes, &[-0.5, 0., 0.5]);
    Ok(())
}

fn through_windows(device: &Device) -> Result<()> {
    let (of, plain) = (
        |values: &[f32], shape: &[usize]| vector(values, device).reshape(shape),
        WindowOptions::default,
    );
    let (x, overlapping) =
        (of(&[-5., -1., -3., -4.], &[1, 1, 4])?, plain().stride(&[1]).padding(&[1]));
    assert_near(x.max_pool(&[3], &overlapping)?, &[-1., -1., -1., -3.]);
    assert_near(gradient(&x, |x| x.max_pool(&[3], &overlapping))?, &[0., 3., 1., 0.]);
    assert_near(
        gradient(&x, |x| gradient(x, |x| Ok(x.max_pool(&[3], &overlapping)?.pow(2))))?,
        &[0., 6., 2., 0.],
    );
    assert_near(
        gradient(&of(&[0., 1., 1., 1.], &[2, 2])?, |x| x.max_pool(&[2, 2], &plain()))?,
        &[0., 1., 0., 0.],
    );

    let lowest = |len: usize| of(&vec![f32::NEG_INFINITY; len], &[1, 1, len]);
    assert_near(gradient(&lowest(3)?, |x| x.max_pool(&[3], &overlapping))?, &[2., 1., 0.]);
    // So many overlap that the gradient is scattered.
    assert_near(
        gradient(&lowest(12)?, |x| x.max_pool(&[9], &plain().stride(&[1]).padding(&[4])))?,
        &[5., 1., 1., 1., 1., 1., 1., 1., 0., 0., 0., 0.],
    );

    let (x, w, strided) = (
        of(&[1., 2., 3., 4., 5., 6.], &[1, 1, 6])?,
        of(&[1., 10., 100.], &[1, 1, 3])?,
        plain().stride(&[2]),
    );
    assert_near(x.conv(&w, &strided)?, &[321., 543.]);
    assert_near(gradient(&x, |x| x.conv(&w, &strided))?, &[1., 10., 101., 10., 100., 0.]);
    assert_near(gradient(&w, |w| x.conv(w, &strided))?, &[4., 6., 8.]);
    let (x, w) = (x.reshape(&[1, 2, 3])?, of(&[1., 1., 1., -1.], &[2, 1, 2])?);
    assert_near(x.conv(&w, &plain().groups(2))?, &[3., 5., -1., -1.]);
    assert_near(gradient(&w, |w| x.conv(w, &plain().groups(2)))?, &[3., 5., 9., 11.]);
    Ok(())
}

fn kernels_need_a_gradient(device: &Device) -> Result<()> {
    let kernel = Kernel::new(
        "@group(0) @binding(0) var<storage, read_write> values: array<f32>;
         @compute @workgroup_size(1) fn square(@builtin(global_invocation_id) id: vec3<u32>) { values[id.x] *= values[id.x]; }",
    )?;
    let square = |x: &Tensor| {
        let mut y = x.clone();
        kernel.launch().write("values", &mut y).elements(x.len()).map(|()| y)
    };
    let x = vector(&[3f32, -1.], device);
    assert_refused(gradient(&x, square), &["`values`", "custom_gradient"]);
    assert_near(gradient(&x, |x| custom_gradient(x, square, |x, _, g| Ok(x * g * 2)))?, &[6., -2.]);
    assert_refused(
        gradient(&x, |x| custom_gradient(x, square, |_, _, g| g.sum_all())),
        &["gradients.rs", "[]", "[2]"],
    );
    assert_refused(
        gradient(&x, |x| custom_gradient(&(), |()| Ok(x * 2), |(), _, _| Ok(()))),
        &["not among the inputs"],
    );
    Ok(())
}

fn sixteen_bits_add_up_in_f32(device: &Device) -> Result<()> {
    let x = vector(&[1f32], device).cast(DType::BF16);
    let check = |function: &dyn Fn(&Tensor) -> Result<Tensor>, expected: f32| {
        let found = gradient(&x, function).unwrap();
        assert_eq!(found.dtype(), DType::BF16);
        assert_near(found.cast(DType::F32), &[expected]);
    };
    check(&|x| Ok((1..1000).fold(x.clone(), |sum, _| sum + x)), 1000.);
    check(&|x| Tensor::concatenate(&[x; 400], 0), 400.);
    check(&|x| Tensor::stack(&(0..400).map(|_| x.at(&[0])).collect::<Result<Vec<_>>>()?, 0), 400.);
    Ok(())
}

fn several_results(device: &Device) -> Result<()> {
    let x = vector(&[3f32, -1.], device);
    let powers = |x: &Tensor| {
        custom_gradient(
            x,
            |x| Ok([x * x, x * x * x]),
            |x, [square, _], [a, b]| Ok(x * a * 2 + square * b * 3),
        )
    };
    assert_near(gradient(&x, |x| powers(x).map(|[square, cube]| square + cube))?, &[33., 1.]);
    assert_near(gradient(&x, |x| powers(x).map(|[_, cube]| cube))?, &[27., 3.]);
    assert_near(gradient(&x, |x| gradient(x, |x| powers(x).map(|[_, cube]| cube)))?, &[18., -6.]);

    let square =
        |x: &Tensor| custom_gradient_with(x, |x| Ok((x * x, x * 2)), |_, slope, g| Ok(slope * g));
    assert_near(gradient(&x, square)?, &[6., -2.]);
    assert_refused(gradient(&x, |x| gradient(x, square)), &["gradients.rs", "saved value"]);
    Ok(())
}

fn none_goes_missing(device: &Device) -> Result<()> {
    let x = vector(&[3f32, -1.], device);
    assert_refused(value_and_grad(&x, |x| Ok(x * 2)), &["gradients.rs", "[2]", "sum_all"]);
    assert_refused(gradient(&x, |x| x.view(DType::F16)), &["no gradient", "detach"]);
    assert_refused(gradient(&x, |_| Ok(&x * 2)), &["gradients.rs", "none of its parameters"]);
    // These depend on it, though they are flat.
    assert_near(gradient(&x, |x| Ok(x.round() + x.sign()))?, &[0., 0.]);
    assert_near(gradient(&x, |x| gradient(x, |x| Ok(x * 2)))?, &[0., 0.]);
    assert_near(gradient(&x, |x| x.slice(0, ..0))?, &[0., 0.]);
    let no_indices = vector::<i32>(&[], device);
    let nothing_added = |x: &Tensor| {
        let mut sums = x.zeros_like();
        sums.index_add(&no_indices, &x.take(&no_indices, 0)?, 0).map(|()| sums)
    };
    assert!(!gradient(&x, nothing_added)?.is_absent());
    let (_, (used, unused)) =
        value_and_grad(&(x.clone(), x.clone()), |(a, _)| (a * a.to_vec::<f32>()?[0]).sum_all())?;
    assert_near(used, &[3., 3.]);
    assert_near(unused, &[0., 0.]);
    // The inner gradient is 1 whatever the outer variable is, though the two are the same tensor.
    assert_near(
        gradient(&x, |outer| Ok(outer * gradient(outer, |inner| Ok(outer + inner))?))?,
        &[1., 1.],
    );
    assert_near(
        gradient(&x, |x| x.to(&Device::cpu())?.cast(DType::F16).pow(2).to(device))?,
        &[6., -2.],
    );
    Ok(())
}

fn saved_values_are_released(device: &Device) -> Result<()> {
    let device = &isolated(device);
    let x = Tensor::ones(&[1000], DType::F32, device)?.eval()?;
    let layers = |x: Tensor| (0..40).fold(x, |x, _| x.tanh()).sum_all();
    let (loss, slopes) = value_and_grad(&x, |x| {
        // This rule runs last.
        layers(custom_gradient(
            x,
            |x| Ok(x.clone()),
            |x, _, g| g.eval().inspect(|_| assert!(x.device().stats().live_bytes < 3 * 4000)),
        )?)
    })?;
    drop((loss, slopes));
    assert_refused(value_and_grad(&x, |x| layers(x.clone())?.reshape(&[2])), &["reshape"]);
    assert_eq!(device.stats().live_bytes, 4000);
    Ok(())
}

fn threads_are_independent(device: &Device) -> Result<()> {
    let x = &vector(&[1f32, 2.], device);
    std::thread::scope(|scope| {
        for factor in [1f32, 2., 3., 4.] {
            scope.spawn(move || {
                (0..10).for_each(|_| {
                    assert_near(
                        gradient(x, |x| Ok(x * x * factor)).unwrap(),
                        &[2. * factor, 4. * factor],
                    )
                })
            });
        }
    });
    Ok(())
}

fn a_long_tape(device: &Device) -> Result<()> {
    let x = vector(&[1f32, 2.], device);
    let long =
        move || gradient(&x, |x| Ok((0..50_000).fold(x.clone(), |x, _| x.flatten().unwrap() + 1)));
    assert_near(
        std::thread::Builder::new().stack_size(2 << 20).spawn(long).unwrap().join().unwrap()?,
        &[1., 1.],
    );
    Ok(())
}
