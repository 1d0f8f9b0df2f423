//! Products of every shape, layout and dtype, and with every configuration that tuning may pick.

use anygpu::{
    DType, Device, Result, Tensor,
    internals::Configuration,
    ndarray::{ArrayD, Axis, Dimension},
};
use fastrand::Rng;

use crate::{
    isolated,
    reference::{Pair, assert_scaled, dtypes},
};

crate::cases! {
    Driver, Split: odd_sizes, thin_products;
    Driver: sixteen_bit_tiles, infinities_stay_in_their_rows;
    Kernel, Split: vectors, batches, sixteen_bit_operands, linear_layers, long_sixteen_bit_products;
    Kernel: layouts, tiny_matrices;
    Kernel, Large: blocked_sizes, awkward_row_distances, long_thin_products, many_small_batches,
        long_inner_axis;
    Host: thin_products_take_one_launch, transposes_are_not_copied, empty_products;
    Sweep, Large: every_configuration;
    Sweep: every_dtype, thin_layouts_and_dtypes;
}

/// NumPy's rules, as plain loops.
fn reference(a: &ArrayD<f64>, b: &ArrayD<f64>) -> ArrayD<f64> {
    if a.ndim() == 1 {
        let product = reference(&a.clone().insert_axis(Axis(0)), b);
        return product.index_axis(Axis(product.ndim() - b.ndim().min(2)), 0).to_owned();
    }
    if b.ndim() == 1 {
        let product = reference(a, &b.clone().insert_axis(Axis(1)));
        return product.index_axis(Axis(product.ndim() - 1), 0).to_owned();
    }
    let ([a_batch @ .., m, k], [b_batch @ .., _, n]) = (a.shape(), b.shape()) else {
        unreachable!()
    };
    let batch = (ArrayD::<f64>::zeros(a_batch) + ArrayD::<f64>::zeros(b_batch)).raw_dim();
    let flat = |x: &ArrayD<f64>, sizes: [usize; 2]| {
        x.broadcast([batch.slice(), &sizes].concat()).unwrap().iter().copied().collect::<Vec<_>>()
    };
    let (a, b) = (flat(a, [*m, *k]), flat(b, [*k, *n]));
    let mut product = vec![0.0; batch.size() * m * n];
    for row in 0..batch.size() * m {
        for inner in 0..*k {
            let factors = &b[(row / m * k + inner) * n..][..*n];
            product[row * n..][..*n]
                .iter_mut()
                .zip(factors)
                .for_each(|(sum, factor)| *sum += a[row * k + inner] * factor);
        }
    }
    ArrayD::from_shape_vec([batch.slice(), &[*m, *n]].concat(), product).unwrap()
}

#[track_caller]
fn check(a: &Pair, b: &Pair) {
    let what = format!("{:?} x {:?}", a.tensor, b.tensor);
    let product = a.tensor.matmul(&b.tensor).unwrap_or_else(|error| panic!("{what}: {error}"));
    let expected = reference(&a.values, &b.values).mapv(|sum| match product.dtype() {
        DType::U8 => sum % 256.0,
        DType::I8 => (sum as i64 as i8).into(),
        DType::Bool => sum.min(1.0),
        _ => sum,
    });
    assert_eq!(product.dtype(), a.tensor.dtype());
    assert_scaled(&what, &product, &expected, &reference(&a.values.abs(), &b.values.abs()));
}

fn check_shapes(shapes: &[[&[usize]; 2]], dtype: DType, device: &Device) {
    let mut rng = Rng::with_seed(1);
    for [a, b] in shapes {
        check(&Pair::random(&mut rng, a, dtype, device), &Pair::random(&mut rng, b, dtype, device));
    }
}

fn laid_out(
    rng: &mut Rng,
    shape: [usize; 2],
    is_transposed: bool,
    dtype: DType,
    device: &Device,
) -> Pair {
    match is_transposed {
        true => Pair::random(rng, &[shape[1], shape[0]], dtype, device).permute(&[1, 0]),
        false => Pair::random(rng, &shape, dtype, device),
    }
}

/// With the right operand in either layout.
fn check_both_ways([m, k, n]: [usize; 3], dtype: DType, device: &Device) {
    let mut rng = Rng::with_seed(8);
    for is_transposed in [false, true] {
        let a = Pair::random(&mut rng, &[m, k], dtype, device);
        check(&a, &laid_out(&mut rng, [k, n], is_transposed, dtype, device));
    }
}

fn thin_products(device: &Device) -> Result<()> {
    check_both_ways([3, 37, 30], DType::F32, device);
    check_both_ways([1, 64, 24], DType::F16, device);
    Ok(())
}

fn thin_layouts_and_dtypes(device: &Device) -> Result<()> {
    check_both_ways([8, 264, 136], DType::F16, device);
    check_both_ways([2, 131, 67], DType::BF16, device);
    check_both_ways([90, 100, 2], DType::F32, device);
    check_shapes(&[[&[3, 1, 70], &[3, 70, 33]]], DType::F32, device);
    if crate::reference::has_f64(device) {
        check_shapes(&[[&[2, 70], &[70, 33]]], DType::F64, device);
    }
    // What lies past the end of k must not count, even as zero times infinity.
    let mut rng = Rng::with_seed(9);
    let [mut a, mut b] =
        [[2, 40], [32, 40]].map(|shape| Pair::random(&mut rng, &shape, DType::F32, device).values);
    (a[[0, 38]], b[[5, 37]], b[[6, 36]]) = (f64::INFINITY, f64::NAN, f64::INFINITY);
    let [a, b] = [a, b].map(|values| Pair::new(values, DType::F32, device).slice(1, 0..37));
    check(&a, &b.permute(&[1, 0]));
    Ok(())
}

/// Too few columns to fill a device, so k is split.
fn long_thin_products(device: &Device) -> Result<()> {
    check_both_ways([2, 70_003, 12], DType::F32, device);
    check_both_ways([1, 65_536, 16], DType::F16, device);
    Ok(())
}

fn thin_products_take_one_launch(device: &Device) -> Result<()> {
    let (device, mut rng) = (&isolated(device), Rng::with_seed(10));
    let [x, weight, bias] = [&[8, 264][..], &[136, 264], &[136]]
        .map(|shape| Pair::random(&mut rng, shape, DType::F16, device).tensor);
    x.linear(&weight, Some(&bias))?.eval()?;
    assert_eq!(device.stats().launches, 1);
    Ok(())
}

/// Where bindings are small, k is cut, and the sum must not be rounded on the way.
fn long_sixteen_bit_products(device: &Device) -> Result<()> {
    for rows in [2, 9] {
        let steps = (0..rows * 1100).map(|at| if at % 1100 == 0 { 2048.0 } else { 1.0 / 1024.0 });
        let a = Pair::list(steps, DType::F16, device).tensor.reshape(&[rows, 1100])?;
        let product = a.matmul(&Tensor::ones(&[9, 1100], DType::F16, device)?.t())?;
        assert_eq!(product.cast(DType::F32).to_vec::<f32>()?, vec![2050.0; rows * 9]);
    }
    Ok(())
}

/// On the matrix units, where those are the default.
fn sixteen_bit_tiles(device: &Device) -> Result<()> {
    check_both_ways([40, 72, 48], DType::F16, device);
    check_both_ways([35, 50, 41], DType::BF16, device);
    Ok(())
}

fn linear_layers(device: &Device) -> Result<()> {
    let mut rng = Rng::with_seed(11);
    for (dtype, rows, [outputs, inputs]) in [
        (DType::F32, &[][..], [3, 5]),
        (DType::F32, &[2], [30, 700]),
        (DType::F16, &[2, 9], [20, 24]),
        (DType::F32, &[300], [3, 8]),
        (DType::I32, &[4], [9, 3]),
        (DType::F32, &[2], [3, 0]),
    ] {
        let [x, weight, bias] = [&[rows, &[inputs]].concat()[..], &[outputs, inputs], &[outputs]]
            .map(|shape| Pair::random(&mut rng, shape, dtype, device));
        let matrix = weight.values.t().to_owned();
        let (product, scale) =
            (reference(&x.values, &matrix), reference(&x.values.abs(), &matrix.abs()));
        assert_scaled("no bias", &x.tensor.linear(&weight.tensor, None)?, &product, &scale);
        let found = x.tensor.linear(&weight.tensor, Some(&bias.tensor))?;
        assert_scaled("linear", &found, &(product + &bias.values), &(scale + bias.values.abs()));
    }
    Ok(())
}

fn odd_sizes(device: &Device) -> Result<()> {
    check_shapes(
        &[[&[2, 3], &[3, 2]], [&[9, 1], &[1, 9]], [&[37, 21], &[21, 35]], [&[36, 24], &[24, 40]]],
        DType::F32,
        device,
    );
    Ok(())
}

fn vectors(device: &Device) -> Result<()> {
    check_shapes(
        &[
            [&[601], &[601]],
            [&[37], &[37, 19]],
            [&[19, 37], &[37]],
            [&[5], &[2, 5, 3]],
            [&[2, 3, 5], &[5]],
        ],
        DType::F32,
        device,
    );
    Ok(())
}

fn batches(device: &Device) -> Result<()> {
    check_shapes(
        &[
            [&[3, 9, 5], &[3, 5, 11]],
            [&[2, 1, 9, 5], &[3, 5, 11]],
            [&[4, 9, 5], &[5, 11]],
            [&[2, 1, 2, 1, 2, 9, 3], &[2, 1, 2, 1, 3, 9]],
        ],
        DType::F32,
        device,
    );
    Ok(())
}

fn sixteen_bit_operands(device: &Device) -> Result<()> {
    let mut rng = Rng::with_seed(2);
    let [a, b] =
        [[13, 31], [30, 15]].map(|shape| Pair::random(&mut rng, &shape, DType::F16, device));
    check(&a.slice(1, 1..31), &b);
    check_shapes(&[[&[12, 20], &[20, 16]]], DType::BF16, device);
    Ok(())
}

fn layouts(device: &Device) -> Result<()> {
    let mut rng = Rng::with_seed(3);
    let x = Pair::random(&mut rng, &[20, 20], DType::F32, device);
    let transposed = x.permute(&[1, 0]);
    for (a, b) in [
        (&transposed, &x),
        (&x, &transposed),
        (&transposed, &transposed),
        (&x.slice(0, 3..4).broadcast(&[20, 20]), &x),
        (&x.slice(0, 3..4), &transposed),
    ] {
        check(a, b);
    }
    for _ in 0..6 {
        let [batch, m, k, n] = [1..3, 9..30, 2..30, 9..30].map(|range| rng.usize(range));
        check(
            &Pair::strided(&mut rng, &[batch, m, k], DType::F32, device),
            &Pair::strided(&mut rng, &[batch, k, n], DType::F32, device),
        );
    }
    Ok(())
}

fn transposes_are_not_copied(device: &Device) -> Result<()> {
    let device = &isolated(device);
    let x = Tensor::from_vec(vec![1f32; 400], &[20, 20], device)?;
    assert_eq!(x.t().matmul(&x.t())?.to_vec::<f32>()?, [20.0; 400]);
    assert_eq!((device.stats().launches, device.stats().copies), (1, 0));
    Ok(())
}

fn every_dtype(device: &Device) -> Result<()> {
    dtypes(device)
        .into_iter()
        .for_each(|dtype| check_shapes(&[[&[11, 7], &[7, 13]]], dtype, device));
    // An f16 sum would stop growing at 2048.
    let ones = Tensor::ones(&[9, 4096], DType::F16, device)?;
    assert_eq!(
        ones.matmul(&ones.t())?.to_vec::<anygpu::f16>()?,
        [anygpu::f16::from_f32(4096.0); 81]
    );
    Ok(())
}

fn empty_products(device: &Device) -> Result<()> {
    check_shapes(
        &[[&[0, 3], &[3, 2]], [&[2, 0], &[0, 3]], [&[0, 2, 3], &[3, 2]], [&[0], &[0]]],
        DType::F32,
        device,
    );
    Ok(())
}

/// Padding a ragged edge with zeros must not turn a neighbour's infinity into NaN.
fn infinities_stay_in_their_rows(device: &Device) -> Result<()> {
    let mut rng = Rng::with_seed(4);
    let [mut a, mut b] =
        [[12, 12]; 2].map(|shape| Pair::random(&mut rng, &shape, DType::F32, device).values);
    (a[[3, 10]], a[[4, 8]], a[[5, 0]], b[[9, 2]]) =
        (f64::INFINITY, f64::INFINITY, f64::NAN, f64::NAN);
    check(
        &Pair::new(a, DType::F32, device).slice(1, 0..9),
        &Pair::new(b, DType::F32, device).slice(0, 0..9),
    );
    Ok(())
}

fn blocked_sizes(device: &Device) -> Result<()> {
    check_shapes(
        &[[&[261, 600], &[600, 300]], [&[1, 700], &[700, 1100]], [&[1100, 700], &[700, 1]]],
        DType::F32,
        device,
    );
    let mut rng = Rng::with_seed(5);
    let [a, b] = [[530, 101], [75, 530]]
        .map(|shape| Pair::random(&mut rng, &shape, DType::F32, device).permute(&[1, 0]));
    check(&a, &b);
    Ok(())
}

/// Unaligned, or a large power of two.
fn awkward_row_distances(device: &Device) -> Result<()> {
    check_shapes(&[[&[2, 256, 257], &[2, 257, 256]]], DType::F32, device);
    let mut rng = Rng::with_seed(7);
    let [a, b] =
        [[257, 260], [256, 259]].map(|shape| Pair::random(&mut rng, &shape, DType::F16, device));
    check(&a.slice(1, 1..257), &b);
    Ok(())
}

fn long_inner_axis(device: &Device) -> Result<()> {
    for (size, inner) in [(1, 100_000), (1, 5_000_000), (9, 2_000_003), (140, 20_000)] {
        let ones = |shape: &[usize]| Tensor::from_vec(vec![1f32; size * inner], shape, device);
        assert_eq!(
            ones(&[size, inner])?.matmul(&ones(&[inner, size])?)?.to_vec::<f32>()?,
            vec![inner as f32; size * size]
        );
    }
    check_shapes(&[[&[10, 70_001], &[70_001, 9]]], DType::F32, device);
    Ok(())
}

fn tiny_matrices(device: &Device) -> Result<()> {
    let mut rng = Rng::with_seed(9);
    let sizes = if device.info().api == anygpu::Api::Cpu { 1..=4 } else { 3..=3 };
    for k in sizes.clone() {
        for n in sizes.clone() {
            let dtype = [DType::F32, DType::BF16, DType::F16][(k + n) % 3];
            let a = Pair::strided(&mut rng, &[5, 7, k + 1, k], dtype, device);
            check(&a, &Pair::strided(&mut rng, &[7, k, n], dtype, device));
        }
    }
    Ok(())
}

fn many_small_batches(device: &Device) -> Result<()> {
    for size in [1, 9] {
        let filled = |value: f32, shape: &[usize]| {
            Tensor::from_vec(vec![value; 70_000 * size], shape, device)
        };
        assert_eq!(
            filled(2.0, &[70_000, size, 1])?
                .matmul(&filled(3.0, &[70_000, 1, size])?)?
                .to_vec::<f32>()?,
            vec![6.0; 70_000 * size * size]
        );
    }
    Ok(())
}

/// The defaults for hardware and for software are among them. The layouts take turns.
fn every_configuration(device: &Device) -> Result<()> {
    let (device, mut rng) = (&isolated(device), Rng::with_seed(6));
    for (turn, configuration) in Configuration::all(device).into_iter().enumerate() {
        configuration.force(device);
        let dtype = configuration.dtype();
        let [m, k, n] = match dtype {
            DType::F16 if turn % 3 > 0 => [136, 72, 144],
            _ => {
                [[140, 44, 136], [133, 37, 131]][usize::from(turn % 5 == 1 || dtype == DType::F16)]
            }
        };
        let mut operand =
            |shape, is_transposed| laid_out(&mut rng, shape, is_transposed, dtype, device);
        log::info!("trying {configuration}");
        check(&operand([m, k], turn % 4 >= 2), &operand([k, n], turn % 2 == 1));
    }
    check_shapes(&[[&[20, 20], &[20, 20]]], DType::F32, device);
    Ok(())
}
